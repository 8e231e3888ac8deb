// One pass through the inbox. Its order is fixed when it begins, so that nothing moves while the
// owner reads or types. What comes later joins its stack, or else the end.

import { addressOf } from "./route.js";
import { store } from "./store.js";

/** @type {InboxPlace[]} */
let order = [];
/** @type {Map<string, { version: string | undefined, isSkipped: boolean }>} What the owner has been through. */
const passed = new Map();

/** A ticket that was decided and waits again, as after a decision was taken back, is ahead again. */
export function beginSitting() {
  order = [];
  passed.forEach(({ isSkipped }, fullId) => isSkipped || passed.delete(fullId));
}

/** Returns the sitting's tickets, with those that have been decided. */
export function sitting() {
  const places = new Map(order.map((place) => [place.fullId, place]));
  for (const place of store.status?.inbox ?? []) {
    const known = places.get(place.fullId);
    const lastOfStack = place.stack ? order.findLastIndex((other) => other.stack === place.stack) : -1;
    if (known) Object.assign(known, place);
    else order.splice(lastOfStack < 0 ? order.length : lastOfStack + 1, 0, { ...place });
  }
  return order.flatMap((place) => {
    const ticket = store.tickets.get(place.fullId);
    if (!ticket?.needs) passed.delete(place.fullId);
    return ticket ? [{ ...place, ticket }] : [];
  });
}

/**
 * Whether the owner has yet to come to a ticket, as it is now.
 * @param {TicketView} ticket
 */
export const isAhead = ({ fullId, needs, version }) => needs !== null && passed.get(fullId)?.version !== version;

/** @param {TicketView} ticket */
export const isSkipped = (ticket) => ticket.needs && !isAhead(ticket) && passed.get(ticket.fullId)?.isSkipped;

/**
 * Goes on from some tickets to the next that is ahead, or to the list if there is none.
 * @param {TicketView[]} tickets
 * @param {boolean} isSkipped
 */
export function pass(tickets, isSkipped) {
  tickets.forEach(({ fullId, version }) => passed.set(fullId, { version, isSkipped }));
  const next = nextAfter(tickets[0]);
  location.hash = next ? addressOf("inbox", next.fullId) : "#/inbox?list";
}

/** @param {TicketView} ticket */
export function nextAfter({ fullId }) {
  const all = sitting().map(({ ticket }) => ticket);
  const start = all.findIndex((ticket) => ticket.fullId === fullId) + 1;
  return [...all.slice(start), ...all.slice(0, start)].find((ticket) => ticket.fullId !== fullId && isAhead(ticket));
}

addEventListener("taken-back", (event) => {
  /** @type {TicketView[]} */
  const tickets = /** @type {CustomEvent} */ (event).detail;
  tickets.forEach(({ fullId }) => passed.delete(fullId));
  if (location.hash.startsWith("#/inbox")) location.hash = addressOf("inbox", tickets[0].fullId);
});
