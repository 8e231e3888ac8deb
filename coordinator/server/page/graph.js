// The dependency graph of some of a run's tickets.

import { nameOf, pageOf, toneOf } from "./components.js";
import { h } from "./dom.js";

const NODE = { width: 190, height: 50, across: 240, down: 62 };

/**
 * Each ticket stands one column to the right of its last predecessor, and about level with them.
 * @param {TicketView[]} tickets
 * @param {TicketView[]} first
 */
function layOut(tickets, first) {
  const byId = new Map(tickets.map((ticket) => [ticket.fullId, ticket]));
  /** @type {Map<string, { column: number, row: number }>} */
  const places = new Map();
  /** @type {Set<string>} */
  const taken = new Set();
  /** @type {(ticket: TicketView) => { column: number, row: number }} */
  const place = (ticket) => {
    const known = places.get(ticket.fullId);
    if (known) return known;
    // Issues may block each other in a circle.
    places.set(ticket.fullId, { column: -1, row: 0 });
    const before = ticket.after.flatMap((id) => byId.get(id) ?? []).map(place);
    const own = {
      column: Math.max(-1, ...before.map((earlier) => earlier.column)) + 1,
      row: Math.min(before[0]?.row ?? 0, ...before.map((earlier) => earlier.row)),
    };
    while (taken.has(`${own.column} ${own.row}`)) own.row += 1;
    taken.add(`${own.column} ${own.row}`);
    places.set(ticket.fullId, own);
    return own;
  };
  first.forEach(place);
  tickets.filter((ticket) => ticket.after.length > 0).forEach(place);
  tickets.forEach(place);
  return places;
}

/**
 * @param {TicketView[]} tickets
 * @param {TicketView[]} holdUps Those of them that go at the top, and stand out.
 */
export function graph(tickets, holdUps) {
  const places = new Map(
    [...layOut(tickets, holdUps)].map(([id, { column, row }]) => [
      id,
      { x: column * NODE.across + 2, y: row * NODE.down + 2 },
    ]),
  );
  const all = [...places.values()];
  const size = {
    width: Math.max(...all.map((place) => place.x)) + NODE.width + 2,
    height: Math.max(...all.map((place) => place.y)) + NODE.down,
  };
  const cut = (/** @type {string} */ text, /** @type {number} */ room) =>
    [...text].length > room ? `${[...text].slice(0, room - 1).join("")}…` : text;
  const placed = tickets.map((ticket) => ({ ticket, x: 0, y: 0, ...places.get(ticket.fullId) }));
  const edges = placed.flatMap(({ ticket, x, y }) =>
    ticket.after
      .flatMap((id) => places.get(id) ?? [])
      .map((from) => {
        const startX = from.x + NODE.width;
        const startY = from.y + NODE.height / 2;
        const endY = y + NODE.height / 2;
        // An edge that skips a column runs between the rows, so that it passes behind no ticket.
        const gap = NODE.across - NODE.width;
        const gutterY = y + (NODE.height + NODE.down) / 2;
        /** @type {(left: number, from: number, to: number) => string} */
        const bend = (left, from, to) => `C${left + gap / 2} ${from} ${left + gap / 2} ${to} ${left + gap} ${to}`;
        const way =
          x - startX > gap
            ? `${bend(startX, startY, gutterY)} H${x - gap} ${bend(x - gap, gutterY, endY)}`
            : bend(startX, startY, endY);
        return h("path.edge", { d: `M${startX} ${startY} ${way}` });
      }),
  );
  const nodes = placed.map(({ ticket, x, y }) => {
    const link = document.createElementNS("http://www.w3.org/2000/svg", "a");
    link.setAttribute("href", pageOf(ticket.fullId));
    link.append(
      h(
        `g.node.${ticket.blockedBy ? "idle" : toneOf(ticket)}${holdUps.includes(ticket) ? ".hold-up" : ""}`,
        { transform: `translate(${x} ${y})` },
        h("title", `${ticket.title}: ${ticket.reason}`),
        h("rect", { width: NODE.width, height: NODE.height, rx: 8 }),
        h("text.name", { x: 12, y: 21 }, cut(ticket.title.replaceAll("`", ""), 24)),
        h("text.phase", { x: 12, y: 38 }, `${cut(nameOf(ticket), 14)} · ${ticket.phase}`),
      ),
    );
    return link;
  });
  return h("div.card.figure.scrolls", h("svg.graph", size, edges, nodes));
}
