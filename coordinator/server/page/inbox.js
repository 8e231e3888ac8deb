// Everything that waits for the owner, one ticket at a time.

import {
  badge,
  button,
  choice,
  empty,
  forgeLinks,
  notFound,
  pageOf,
  pagedList,
  phaseBadge,
  reasonOf,
  section,
  sendButton,
  titleOf,
} from "./components.js";
import { dock, takeBack, takesComments } from "./decisions.js";
import { diffOf } from "./diff.js";
import { h } from "./dom.js";
import { NEEDS } from "./enums.js";
import { explanationOf } from "./evidence.js";
import { counted, formatCount } from "./format.js";
import { evidenceSection, request, riskBadge, story } from "./item.js";
import { legend } from "./keys.js";
import { addressOf, replaceAddress, route, visit } from "./route.js";
import { beginSitting, isAhead, isSkipped, nextAfter, pass, sitting } from "./sitting.js";
import { store } from "./store.js";

/** @typedef {InboxPlace & { ticket: TicketView }} Entry */

let lastVisit = -1;

/**
 * Without a ticket in its address, the inbox opens on the first that is ahead, or else lists the rest.
 * @param {LiveStatus} _
 * @param {string} fullId
 */
export function inbox(_, fullId) {
  const isOpening = lastVisit !== visit() && !fullId && !route().parameters.has("list");
  lastVisit = visit();
  if (isOpening) {
    beginSitting();
    const first = sitting().find(({ ticket }) => isAhead(ticket));
    return void replaceAddress(first ? addressOf("inbox", first.fullId) : "#/inbox?list");
  }
  if (!fullId) return list(sitting());
  const ticket = store.tickets.get(fullId);
  return ticket ? item(ticket, sitting()) : notFound("No such ticket is on record.", "inbox");
}

/**
 * @param {TicketView} ticket
 * @param {Entry[]} entries
 */
function item(ticket, entries) {
  const index = entries.findIndex((entry) => entry.ticket === ticket);
  /** @type {Entry | undefined} */
  const entry = entries[index];
  const stack = entries.filter((other) => entry?.stack && other.stack === entry.stack && other.ticket.needs);
  const others = stack.map((member) => member.ticket).filter((other) => other !== ticket);
  const decided = (/** @type {TicketView[]} */ tickets) => route().subject === ticket.fullId && pass(tickets, false);
  const [isListOpen, setListOpen] = choice(`list ${visit()}`, false);
  prefetch(nextAfter(ticket));

  const left = entries.filter((other) => other.ticket.needs).length;
  const facts = [
    entry && entry.frees > 0 && ticket.needs && h("span", `Frees ${counted(entry.frees, "ticket")}`),
    forgeLinks(ticket),
    h("a", { href: pageOf(ticket.fullId) }, "Log and history"),
  ];
  return h(
    "div.inbox",
    h(
      `aside.queue${isListOpen ? ".open" : ""}`,
      { "aria-label": "The queue" },
      h(
        "div.top",
        button(
          `${entry ? `${index + 1} of ${formatCount(entries.length)} · ` : ""}${formatCount(left)} left`,
          () => setListOpen(!isListOpen),
          {
            class: "fold",
            "aria-expanded": String(isListOpen),
          },
        ),
        index > 0 &&
          h("a", { href: addressOf("inbox", entries[index - 1].fullId), "aria-keyshortcuts": "k" }, "Previous"),
      ),
      pagedList("card.rows.entries", entries, Math.max(50, index + 10), (other) => entryRow(other, other === entry)),
      legend(),
    ),
    h(
      "article",
      h(
        "div.card.need.summary",
        h("div.top", h("h2", titleOf(ticket)), stateBadge(ticket)),
        h("p.dim.names", facts),
        request(ticket, decided),
        others.length > 0 && stackFold(stack, ticket),
      ),
      story(ticket),
      evidenceSection(ticket),
    ),
    dock(ticket, decided, { skip: () => pass([ticket], Boolean(ticket.needs)), stack: others }),
  );
}

/**
 * Asks for what the next ticket will show, so that it is there at once.
 * @param {TicketView | undefined} ticket
 */
function prefetch(ticket) {
  if (ticket) explanationOf(ticket);
  if (ticket && takesComments(ticket)) diffOf(ticket);
}

/** @param {TicketView} ticket */
function stateBadge(ticket) {
  if (isSkipped(ticket)) return badge("idle", "skipped");
  if (ticket.needs && ticket.needs !== "retry") return badge("warn", NEEDS[ticket.needs].badge);
  if (ticket.phase === "in-review" && ticket.pull?.isApproved) return badge("good", "approved");
  return ticket.canTakeBack && !ticket.pull?.isApproved ? badge("idle", "closing") : phaseBadge(ticket);
}

/**
 * @param {Entry} entry
 * @param {boolean} [isOpen]
 */
export function entryRow({ ticket, fullId, frees, stack }, isOpen = false) {
  const facts = [stack && "in a stack", frees > 0 && `frees ${formatCount(frees)}`].filter(Boolean).join(" · ");
  return h(
    `li.entry${isOpen ? ".chosen" : ""}${ticket.needs ? "" : ".decided"}`,
    { "data-key": fullId },
    h("a.title", { href: addressOf("inbox", fullId), "aria-current": isOpen }, titleOf(ticket)),
    h("p.badges", stateBadge(ticket), ticket.needs && h("span.dim", facts)),
  );
}

/**
 * @param {Entry[]} stack Those of its pull requests that still wait, lowest first.
 * @param {TicketView} current
 */
function stackFold(stack, current) {
  const [isOpen, setOpen] = choice("stack", false);
  const risky = stack.filter(({ ticket }) => ticket.pull?.risk?.isLow === false).length;
  const row = (/** @type {Entry} */ { ticket, fullId }) =>
    h(
      "li.top",
      { "data-key": fullId },
      h("a.title", { href: addressOf("inbox", fullId), "aria-current": ticket === current }, titleOf(ticket)),
      riskBadge(ticket.pull?.risk ?? null),
    );
  const label = `${stack.length} of its stack wait for you${risky > 0 ? `, and ${risky} ${risky === 1 ? "needs" : "need"} care` : ""}`;
  return h(
    "div.stack",
    button(label, () => setOpen(!isOpen), { class: "fold", "aria-expanded": String(isOpen) }),
    isOpen && h("ol", stack.map(row)),
  );
}

/** @param {Entry[]} entries */
function list(entries) {
  const waiting = entries.filter(({ ticket }) => ticket.needs);
  const known = new Set(entries.map(({ ticket }) => ticket));
  const decided = [...store.tickets.values()].filter(
    (ticket) => !ticket.needs && (known.has(ticket) || ticket.canTakeBack),
  );
  const decidedRow = (/** @type {TicketView} */ ticket) =>
    h(
      "li.top",
      { "data-key": ticket.fullId },
      h("div.what", h("a.title", { href: pageOf(ticket.fullId) }, titleOf(ticket)), h("p.dim", reasonOf(ticket))),
      ticket.canTakeBack
        ? sendButton("Take back", `take back ${ticket.fullId}`, () => takeBack([ticket]))
        : stateBadge(ticket),
    );
  return [
    section(
      "Inbox",
      waiting.length > 0 && counted(waiting.length, "ticket"),
      waiting.length > 0
        ? pagedList("card.rows.entries", waiting, 50, (entry) => entryRow(entry))
        : empty("Nothing waits for you."),
    ),
    decided.length > 0 && section("Decided", null, pagedList("card.rows.settled", decided, 50, decidedRow)),
  ];
}
