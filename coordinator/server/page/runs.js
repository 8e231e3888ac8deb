// The runs, what holds one of them up, and its dependency graph.

import {
  badge,
  button,
  choice,
  empty,
  hasLanded,
  isWorking,
  meter,
  nameOf,
  notFound,
  pageOf,
  pagedList,
  section,
  ticketRow,
  toneOf,
} from "./components.js";
import { h } from "./dom.js";
import { RUN_STATES } from "./enums.js";
import { ago, capitalised, clock, counted, formatCount, money } from "./format.js";
import { graph } from "./graph.js";
import { addressOf } from "./route.js";
import { store } from "./store.js";
import { sentence } from "./text.js";

const MAX_NODES = 120;
const MAX_HOLD_UPS = 5;

/**
 * @param {LiveStatus} status
 * @param {string} id
 */
export function runs(status, id) {
  const all = status.runs.toReversed();
  const chosen = id ? all.find((run) => run.id === id) : all[0];
  if (!chosen && id) return notFound("No such run is on record.", "runs");
  if (!chosen) return section("Runs", null, empty("No runs yet. `agbctl run plan.json` or `agbctl burn` starts one."));
  const tickets = [...store.tickets.values()].filter((ticket) => ticket.runId === chosen.id);
  const waitingFor = dependents(tickets);
  const holdUps = status.holdUps.flatMap(({ fullId, tickets: count }) => {
    const ticket = store.tickets.get(fullId);
    return ticket?.runId === chosen.id ? [{ ticket, count }] : [];
  });
  const worst = holdUps.slice(0, MAX_HOLD_UPS).map(({ ticket }) => ticket);
  const isNotable = (/** @type {TicketView} */ ticket) =>
    isWorking(ticket) || (toneOf(ticket) === "bad" && !ticket.blockedBy);
  const byWeight = new Set([
    ...worst,
    ...worst.flatMap((ticket) => waitingFor(ticket).slice(0, MAX_NODES / 2 / worst.length)),
    ...tickets.filter(isNotable),
    ...tickets.filter((ticket) => tickets.length <= MAX_NODES || !hasLanded(ticket)),
  ]);
  const shown = [...byWeight].slice(0, MAX_NODES);
  const extent =
    shown.length < tickets.length && `${formatCount(shown.length)} of its ${formatCount(tickets.length)} tickets`;
  return [
    section(
      "Runs",
      null,
      pagedList("card.rows.runs", all, Math.max(4, all.indexOf(chosen) + 1), (run) => row(run, run === chosen)),
    ),
    holdUps.length > 0 &&
      section(
        "What holds it up",
        null,
        pagedList("needs", holdUps, MAX_HOLD_UPS, ({ ticket, count }) => holdUp(ticket, count, waitingFor(ticket))),
      ),
    section(
      "Dependencies",
      extent || chosen.id,
      shown.length > 0 ? graph(shown, worst) : empty("It has no ticket left to show."),
    ),
  ];
}

/**
 * @param {RunView} run
 * @param {boolean} isChosen
 */
function row(run, isChosen) {
  const { id, state, reason, source, planName, repoName, startedAt, endedAt, total, delivered, abandoned, costUsd } =
    run;
  const tone = RUN_STATES[state].isFinished && abandoned > 0 ? "warn" : RUN_STATES[state].tone;
  const facts = [
    `${formatCount(delivered)} of ${formatCount(total)} done`,
    abandoned > 0 && `${formatCount(abandoned)} stopped`,
    costUsd > 0 && money(costUsd),
    endedAt ? `ended ${clock(endedAt)}` : `started ${clock(startedAt)}`,
  ];
  return h(
    `li.row${isChosen ? ".chosen" : ""}`,
    { "data-key": id },
    h(
      "div.what",
      h(
        "a.title",
        { href: addressOf("runs", id), "aria-current": isChosen },
        h("span.id", repoName),
        " ",
        planName ?? capitalised(source),
      ),
      h("p.dim", facts.filter(Boolean).join(" · ")),
      reason && h("p.dim", sentence(reason)),
    ),
    meter(delivered / (total || 1), tone),
    h("div.state", badge(tone, state), h("span.dim", ago(endedAt ?? startedAt))),
  );
}

/**
 * Returns a function that lists all that wait for a ticket, the nearest first.
 * @param {TicketView[]} tickets
 * @returns {(ticket: TicketView) => TicketView[]}
 */
function dependents(tickets) {
  const edges = tickets.flatMap((ticket) => ticket.after.map((earlier) => ({ earlier, ticket })));
  const byEarlier = Map.groupBy(edges, (edge) => edge.earlier);
  return (root) => {
    const found = new Set([root]);
    for (const { fullId } of found) byEarlier.get(fullId)?.forEach(({ ticket }) => found.add(ticket));
    return [...found].slice(1).filter((ticket) => !hasLanded(ticket));
  };
}

/**
 * @param {TicketView} ticket
 * @param {number} count
 * @param {TicketView[]} waiting
 */
function holdUp(ticket, count, waiting) {
  const [isOpen, setOpen] = choice(`hold-up ${ticket.fullId}`, false);
  const label = `Holds up ${counted(count, "ticket")}`;
  return h(
    `li.card.hold-up.${toneOf(ticket)}`,
    { "data-key": ticket.fullId },
    h("ul.rows", ticketRow(ticket)),
    h(
      "div.held",
      waiting.length > 0
        ? button(label, () => setOpen(!isOpen), { class: "fold", "aria-expanded": String(isOpen) })
        : label,
      isOpen &&
        pagedList("names", waiting, 20, (other) => h("li", h("a", { href: pageOf(other.fullId) }, nameOf(other)))),
    ),
  );
}
