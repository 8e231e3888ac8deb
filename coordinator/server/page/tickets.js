// Every ticket on record.

import { h } from "./dom.js";
import { fleet } from "./link.js";
import { choice, chooser, empty, isWorking, section, some, ticketRow } from "./parts.js";
import { counted } from "./words.js";

/** @type {Record<string, (ticket: Ticket) => boolean>} */
const FILTERS = {
  All: () => true,
  "Under way": isWorking,
  Waiting: (it) => ["pending", "paused", "in-review"].includes(it.phase),
  Stopped: (it) => ["failed", "blocked", "parked", "cancelled"].includes(it.phase),
  Landed: (it) => it.phase === "merged",
};

export function tickets() {
  const [filter, [search, setSearch]] = [choice("filter", "All"), choice("search", "")];
  const words = search.toLowerCase().split(/\s+/).filter(Boolean);
  const isSought = (/** @type {Ticket} */ it) =>
    words.every((word) => `${it.fullId} ${it.title} ${it.phase} ${it.reason}`.toLowerCase().includes(word));
  const rank = (/** @type {Ticket} */ it) => (it.needs ? 0 : isWorking(it) ? 1 : it.phase === "merged" ? 3 : 2);
  const found = [...fleet.tickets.values()]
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
      ? some("card.rows.all", found, 50, ticketRow)
      : empty(
          fleet.tickets.size > 0
            ? "No ticket matches."
            : "No tickets yet. `agbctl burn` or `agbctl run plan.json` makes some.",
        ),
  );
}
