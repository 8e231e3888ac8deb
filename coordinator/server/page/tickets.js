// Every ticket on record. The search and the filter are in the address.

import { button, chooser, empty, hasLanded, isStuck, isWorking, pagedList, section, ticketRow } from "./components.js";
import { h } from "./dom.js";
import { PHASES } from "./enums.js";
import { counted, formatCount } from "./format.js";
import { route, setParameter } from "./route.js";
import { store } from "./store.js";

/** @type {Map<string, { label: string, has: (ticket: TicketView) => boolean }>} */
const GROUPS = new Map([
  ["", { label: "All", has: () => true }],
  ["under-way", { label: "Under way", has: isWorking }],
  ["waiting", { label: "Waiting", has: (ticket) => PHASES[ticket.phase].group === "waiting" }],
  ["stuck", { label: "Stuck", has: isStuck }],
  ["landed", { label: "Landed", has: (ticket) => ticket.phase === "merged" }],
]);

export function tickets() {
  const { parameters } = route();
  const [phase, search] = [parameters.get("phase") ?? "", parameters.get("q") ?? ""];
  const choose = (/** @type {string} */ value) => setParameter("phase", value);
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const sought = [...store.tickets.values()].filter((ticket) => words.every((word) => textOf(ticket).includes(word)));
  const found = sought
    .filter(GROUPS.get(phase)?.has ?? ((ticket) => ticket.phase === phase))
    .map((ticket) => ({ ticket, rank: closeness(ticket, words) * 4 + urgency(ticket) }))
    .sort((a, b) => a.rank - b.rank || (hasLanded(a.ticket) ? b.ticket.since.localeCompare(a.ticket.since) : 0))
    .map(({ ticket }) => ticket);

  const byPhase = Map.groupBy(sought, (ticket) => /** @type {string} */ (ticket.phase));
  const phaseButton = (/** @type {string} */ name) =>
    (byPhase.has(name) || name === phase) &&
    button(`${name} ${formatCount(byPhase.get(name)?.length ?? 0)}`, () => choose(name === phase ? "" : name), {
      "data-key": name,
      "aria-pressed": String(name === phase),
    });
  const oninput = (/** @type {{ target: HTMLInputElement }} */ event) => setParameter("q", event.target.value);
  return section(
    "Tickets",
    counted(found.length, "ticket"),
    h(
      "div.tools",
      h("input", {
        type: "search",
        value: search,
        placeholder: "Search by words, #issue or #pull request",
        "aria-label": "Search the tickets",
        oninput,
      }),
      chooser(
        "Which tickets",
        [...GROUPS].map(([name, { label }]) => [label, name]),
        [phase, choose],
      ),
    ),
    h("div.tools.chips", { role: "group", "aria-label": "Which phase" }, Object.keys(PHASES).map(phaseButton)),
    found.length > 0
      ? pagedList("card.rows.all", found, 50, ticketRow)
      : empty(
          store.tickets.size > 0
            ? "No ticket matches."
            : "No tickets yet. `agbctl burn` or `agbctl run plan.json` makes some.",
        ),
  );
}

/** @param {TicketView} ticket */
function textOf({ id, fullId, issueName, title, phase, summary, reason, pull, pastPull }) {
  const last = pull ?? pastPull;
  const request = last ? `pr pull request #${last.number} ${last.url}` : "";
  return `${issueName ? fullId : id} ${title} ${phase} ${summary ?? reason} ${request}`.toLowerCase();
}

/**
 * Puts the ticket that a word names first, then the one whose pull request it names, and then titles.
 * @param {TicketView} ticket
 * @param {string[]} words
 */
function closeness({ id, fullId, issueName, title, pull, pastPull }, words) {
  const number = (pull ?? pastPull)?.number;
  const isAmong = (/** @type {unknown[]} */ names) => names.some((name) => words.includes(String(name).toLowerCase()));
  const namesPull = number !== undefined && isAmong([number, `#${number}`]);
  if (namesPull && isAmong(["pr", "pull"])) return 0;
  if (isAmong([id, `#${id}`, fullId, issueName ?? id])) return 1;
  if (namesPull) return 2;
  return words.every((word) => title.toLowerCase().includes(word)) ? 3 : 4;
}

/** @param {TicketView} ticket */
const urgency = (ticket) => (ticket.needs ? 0 : isWorking(ticket) ? 1 : hasLanded(ticket) ? 3 : 2);
