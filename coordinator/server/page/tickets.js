// Every ticket on record.

import { store } from "./api.js";
import { choice, chooser, empty, hasLanded, isWorking, pagedList, section, ticketRow } from "./components.js";
import { h } from "./dom.js";
import { PHASES } from "./enums.js";
import { counted } from "./format.js";

/** @type {Record<string, (ticket: TicketView) => boolean>} */
const FILTERS = {
  All: () => true,
  "Under way": isWorking,
  Waiting: (ticket) => PHASES[ticket.phase].group === "waiting",
  Stopped: (ticket) => PHASES[ticket.phase].group === "stopped",
  Landed: hasLanded,
};

export function tickets() {
  const filter = choice("filter", "All");
  const [search, setSearch] = choice("search", "");
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const isSought = (/** @type {TicketView} */ { fullId, title, phase, reason }) =>
    words.every((word) => `${fullId} ${title} ${phase} ${reason}`.toLowerCase().includes(word));
  const rank = (/** @type {TicketView} */ ticket) =>
    ticket.needs ? 0 : isWorking(ticket) ? 1 : hasLanded(ticket) ? 3 : 2;
  const found = [...store.tickets.values()]
    .filter(FILTERS[filter[0]])
    .filter(isSought)
    .sort((a, b) => rank(a) - rank(b));
  const oninput = (/** @type {{ target: HTMLInputElement }} */ event) => setSearch(event.target.value);
  return section(
    "Tickets",
    counted(found.length, "ticket"),
    h(
      "div.tools",
      h("input", { type: "search", value: search, placeholder: "Search", "aria-label": "Search the tickets", oninput }),
      chooser(
        "Which tickets",
        Object.keys(FILTERS).map((name) => [name, name]),
        filter,
      ),
    ),
    found.length > 0
      ? pagedList("card.rows.all", found, 50, ticketRow)
      : empty(
          store.tickets.size > 0
            ? "No ticket matches."
            : "No tickets yet. `agbctl burn` or `agbctl run plan.json` makes some.",
        ),
  );
}
