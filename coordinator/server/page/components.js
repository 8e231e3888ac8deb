// The components that several views share.

import { act, redraw } from "./api.js";
import { h } from "./dom.js";
import { PHASES, STAGES } from "./enums.js";
import { age, ago, duration, formatCount, withLocalTimes } from "./format.js";

/** @type {Map<string, any>} What the reader has opened, chosen or typed. */
const choices = new Map();

/**
 * @template T
 * @param {string} key
 * @param {T} initial
 * @returns {[T, (value: T) => void]}
 */
export function choice(key, initial) {
  return [choices.get(key) ?? initial, (value) => (choices.set(key, value), redraw())];
}

/** @param {TicketView} ticket */
export const isWorking = (ticket) => PHASES[ticket.phase].group === "working";

/** @param {TicketView} ticket */
export const hasLanded = (ticket) => PHASES[ticket.phase].group === "landed";

/** @param {TicketView} ticket */
export const nameOf = (ticket) => ticket.issueName ?? ticket.id;

/**
 * Returns a ticket's reason for the page, which has a link in place of a pull request's address.
 * @param {TicketView} ticket
 */
export const reasonOf = (ticket) => withLocalTimes(ticket.summary ?? ticket.reason);

/** @param {string} fullId */
export const pageOf = (fullId) => `#/ticket/${encodeURIComponent(fullId)}`;

/**
 * @param {TicketView} ticket
 * @returns {Tone}
 */
export function toneOf(ticket) {
  const { tone } = PHASES[ticket.phase];
  const wantsAttention = ticket.stalled || ticket.needs;
  return wantsAttention && tone !== "bad" ? "warn" : tone;
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** @param {TicketView} ticket */
export const phaseBadge = (ticket) => badge(toneOf(ticket), ticket.stalled ? "stalled" : ticket.phase);

/**
 * @param {string} title
 * @param {Child} aside
 * @param {...Child} content
 */
export const section = (title, aside, ...content) =>
  h(
    "section",
    { "data-key": title, "aria-label": title },
    h("div.heading", h("h2", title), h("div.aside", aside)),
    content,
  );

/**
 * Says what would be here, and how to get it.
 * @param {string} text Backticks mark commands.
 */
export const empty = (text) => h("p.card.empty", prose(text));

/** @param {string} text */
export const prose = (text) => text.split("`").map((part, index) => (index % 2 ? h("code", part) : part));

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {Record<string, unknown>} [more]
 */
export const button = (label, onclick, more) => h("button", { type: "button", onclick, ...more }, label);

/**
 * A button that asks something of the coordinator. Every such button is one of these, so that
 * `gestures.js` guards it.
 * @param {string} label
 * @param {Action} action
 * @param {Record<string, unknown>} [more]
 */
export const actionButton = (label, action, more) =>
  button(label, () => act(action), { "data-action": JSON.stringify(action), ...more });

/**
 * @template T
 * @param {string} label
 * @param {[string, T][]} options
 * @param {[T, (value: T) => void]} chosen
 */
export const chooser = (label, options, [current, choose]) =>
  h(
    "div.chooser",
    { role: "group", "aria-label": label },
    options.map(([name, value]) => button(name, () => choose(value), { "aria-pressed": String(value === current) })),
  );

/**
 * A list that shows its first few, and more on request, so that the page stays small.
 * @template T
 * @param {string} name The list's classes, which also identify it.
 * @param {T[]} items
 * @param {number} step
 * @param {(item: T) => Child} show
 */
export function pagedList(name, items, step, show) {
  const [count, setCount] = choice(`count ${name}`, step);
  const left = items.length - count;
  return [
    h(`ul.${name}`, items.slice(0, count).map(show)),
    left > 0 && button(`Show more (${formatCount(left)} left)`, () => setCount(count + step * 2), { class: "more" }),
  ];
}

/**
 * @param {number} share How full the meter is, from 0 to 1.
 * @param {Tone} tone
 */
export const meter = (share, tone) =>
  h(
    `svg.meter.${tone}`,
    { "aria-hidden": true },
    h("rect.track", { width: "100%", height: "100%", rx: 3 }),
    h("rect.fill", { width: `${Math.max(0, Math.min(share, 1)) * 100}%`, height: "100%", rx: 3 }),
  );

/**
 * Draws a ticket's progress from claimed to done.
 * @param {TicketView} ticket
 * @param {boolean} [isLabelled]
 */
export function strip(ticket, isLabelled = false) {
  const stages = Object.values(STAGES).filter((stage) => ticket.issueName || !stage.isOnlyForIssues);
  const current = STAGES[ticket.stage];
  const place = current.hasStarted ? stages.indexOf(current) : -1;
  const label = `Stage: ${ticket.stage}${ticket.stalled ? ", stalled" : ""}`;
  return h(
    `div.strip.${toneOf(ticket)}${isLabelled ? ".labelled" : ""}`,
    { role: "img", "aria-label": label },
    stages.map(({ label: name }, index) => {
      return h(
        `span.${index < place ? "past" : index === place ? "here" : "ahead"}`,
        { title: name },
        isLabelled && name,
      );
    }),
  );
}

/** @param {TicketView} ticket */
export const ticketLink = (ticket) =>
  h(
    "a.title",
    { href: pageOf(ticket.fullId) },
    h("span.id", nameOf(ticket)),
    " ",
    ticket.title !== ticket.id && ticket.title,
  );

/** @param {TicketView} ticket */
export const pullLink = ({ pull }) =>
  pull &&
  /^https?:/.test(pull.url) &&
  h("a", { href: pull.url, target: "_blank", rel: "noreferrer" }, `Pull request ${pull.number} ↗`);

/** @param {TicketView} ticket */
export const ticketRow = (ticket) =>
  h(
    "li.row",
    { "data-key": ticket.fullId },
    h("div.what", ticketLink(ticket), h("p.dim", prose(reasonOf(ticket)))),
    strip(ticket),
    h(
      "div.state",
      phaseBadge(ticket),
      h("span.dim", hasLanded(ticket) ? ago(ticket.since) : duration(age(ticket.since))),
    ),
  );
