// The runs, and the dependency graph of one.

import { h } from "./dom.js";
import { fleet } from "./link.js";
import { badge, empty, meter, nameOf, pageOf, section, some, toneOf } from "./parts.js";
import { ago, capitalised, figure, money } from "./words.js";

const MAX_NODES = 120;
const NODE = { width: 190, height: 50, across: 240, down: 62 };

/**
 * @param {Status} status
 * @param {string} id
 */
export function runs(status, id) {
  const all = status.runs.toReversed();
  const chosen = all.find((run) => run.id === id) ?? all[0];
  if (!chosen) return section("Runs", null, empty("No runs yet. `agbctl run plan.json` or `agbctl burn` starts one."));
  const tickets = [...fleet.tickets.values()].filter((it) => it.runId === chosen.id);
  const shown =
    tickets.length > MAX_NODES ? tickets.filter((it) => it.phase !== "merged").slice(0, MAX_NODES) : tickets;
  const extent = shown.length < tickets.length && `the next ${figure(shown.length)} of ${figure(tickets.length)}`;
  return [
    section(
      "Runs",
      null,
      some("card.rows.runs", all, 4, (run) => row(run, run === chosen)),
    ),
    section(
      "Dependencies",
      extent || chosen.id,
      shown.length > 0 ? graph(shown) : empty("It has no ticket left to show."),
    ),
  ];
}

/**
 * @param {Run} run
 * @param {boolean} isChosen
 */
function row({ id, state, reason, source, repo, startedAt, total, delivered, abandoned, costUsd }, isChosen) {
  const tone = state === "running" ? "busy" : state === "finished" && abandoned === 0 ? "good" : "warn";
  const facts = [
    `${figure(delivered)} of ${figure(total)} done`,
    abandoned > 0 && `${figure(abandoned)} stopped`,
    costUsd > 0 && money(costUsd),
    reason,
  ];
  const last = (/** @type {string} */ path) => (path.startsWith("/") ? path.replace(/.*\//, "") : capitalised(path));
  return h(
    `li.row${isChosen ? ".chosen" : ""}`,
    { "data-key": id },
    h(
      "div.what",
      h(
        "a.title",
        { href: `#/runs/${id}`, "aria-current": isChosen },
        h("span.id", repo.replace(/.*\//, "")),
        " ",
        last(source),
      ),
      h("p.dim", facts.filter(Boolean).join(" · ")),
    ),
    meter(delivered / (total || 1), tone),
    h("div.state", badge(tone, state), h("span.dim", ago(startedAt))),
  );
}

/**
 * Each ticket stands one column to the right of its last predecessor, and about level with them.
 * @param {Ticket[]} tickets
 */
function layOut(tickets) {
  const byId = new Map(tickets.map((it) => [it.fullId, it]));
  /** @type {Map<string, { column: number, row: number }>} */
  const places = new Map();
  /** @type {Set<string>} */
  const taken = new Set();
  /** @type {(ticket: Ticket) => { column: number, row: number }} */
  const place = (ticket) => {
    const known = places.get(ticket.fullId);
    if (known) return known;
    const before = ticket.after.flatMap((id) => byId.get(id) ?? []).map(place);
    const own = {
      column: Math.max(-1, ...before.map((it) => it.column)) + 1,
      row: Math.min(before[0]?.row ?? 0, ...before.map((it) => it.row)),
    };
    while (taken.has(`${own.column} ${own.row}`)) own.row += 1;
    taken.add(`${own.column} ${own.row}`);
    places.set(ticket.fullId, own);
    return own;
  };
  tickets.filter((it) => it.after.length > 0).forEach(place);
  tickets.forEach(place);
  return places;
}

/** @param {Ticket[]} tickets */
function graph(tickets) {
  const places = new Map(
    [...layOut(tickets)].map(([id, it]) => [id, { x: it.column * NODE.across + 2, y: it.row * NODE.down + 2 }]),
  );
  const all = [...places.values()];
  const size = {
    width: Math.max(...all.map((it) => it.x)) + NODE.width + 2,
    height: Math.max(...all.map((it) => it.y)) + NODE.down,
  };
  const cut = (/** @type {string} */ text, /** @type {number} */ room) =>
    [...text].length > room ? `${[...text].slice(0, room - 1).join("")}…` : text;
  const placed = tickets.map((ticket) => ({ ticket, x: 0, y: 0, ...places.get(ticket.fullId) }));
  const edges = placed.flatMap(({ ticket, x, y }) =>
    ticket.after
      .flatMap((id) => places.get(id) ?? [])
      .map((from) => {
        const [start, rise, level] = [from.x + NODE.width, from.y + NODE.height / 2, y + NODE.height / 2];
        // One that skips a column runs between the rows, so that it passes behind no ticket.
        const [gap, lane] = [NODE.across - NODE.width, y + (NODE.height + NODE.down) / 2];
        /** @type {(left: number, from: number, to: number) => string} */
        const bend = (left, from, to) => `C${left + gap / 2} ${from} ${left + gap / 2} ${to} ${left + gap} ${to}`;
        const way =
          x - start > gap
            ? `${bend(start, rise, lane)} H${x - gap} ${bend(x - gap, lane, level)}`
            : bend(start, rise, level);
        return h("path.edge", { d: `M${start} ${rise} ${way}` });
      }),
  );
  const nodes = placed.map(({ ticket, x, y }) => {
    const link = document.createElementNS("http://www.w3.org/2000/svg", "a");
    link.setAttribute("href", pageOf(ticket.fullId));
    link.append(
      h(
        `g.node.${toneOf(ticket)}`,
        { transform: `translate(${x} ${y})` },
        h("title", `${ticket.title}: ${ticket.reason}`),
        h("rect", { width: NODE.width, height: NODE.height, rx: 8 }),
        h("text.name", { x: 12, y: 21 }, cut(ticket.title, 24)),
        h("text.phase", { x: 12, y: 38 }, `${cut(nameOf(ticket), 14)} · ${ticket.phase}`),
      ),
    );
    return link;
  });
  return h("div.card.figure.scrolls", h("svg.graph", size, edges, nodes));
}
