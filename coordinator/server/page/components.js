// The components that several views share.

import { act, canAct } from "./api.js";
import { h } from "./dom.js";
import { PHASES, STAGES } from "./enums.js";
import { age, ago, duration, formatCount } from "./format.js";
import { addressOf } from "./route.js";
import { redraw, store } from "./store.js";
import { outwardLink, prose, sentence } from "./text.js";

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
export const reasonOf = (ticket) => {
  const blocker = store.tickets.get(ticket.blockedBy ?? "");
  return sentence(blocker ? `${ticket.reason} ${nameOf(blocker)}` : (ticket.summary ?? ticket.reason));
};

/** @param {string} fullId */
export const pageOf = (fullId) => addressOf("ticket", fullId);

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

/**
 * @param {string} text
 * @param {string} tab
 */
export const notFound = (text, tab) =>
  section("Not found", null, h("p.card.empty", `${text} `, h("a", { href: `#/${tab}` }, `Go to the ${tab}`)));

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {Record<string, unknown>} [more]
 */
export const button = (label, onclick, more) => h("button", { type: "button", onclick, ...more }, label);

/**
 * A button that asks something of the coordinator. Every such button is one of these, so that
 * `gestures.js` guards it, and so that it shows when it is waiting or off.
 * @param {string} label
 * @param {string} name What it does, and to which version of what.
 * @param {(() => void) | false} send It is false while there is nothing to send.
 * @param {Record<string, unknown>} [more]
 */
export function sendButton(label, name, send, more) {
  const isOff = !send || !canAct();
  return button(label, () => send && canAct() && send(), {
    "data-action": name,
    "data-off": isOff,
    "aria-disabled": isOff,
    "aria-busy": store.pending === name,
    ...more,
  });
}

/**
 * @param {string} label
 * @param {Action} action
 * @param {string} [done] What to show if the coordinator answers with no message.
 * @param {Record<string, unknown>} [more]
 */
export function actionButton(label, action, done, more) {
  const name = JSON.stringify(action);
  return sendButton(label, name, () => act([action], { name, done }), more);
}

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
export const titleOf = (ticket) => [
  h("span.id", nameOf(ticket)),
  " ",
  ticket.title !== ticket.id && prose(ticket.title),
];

/** @param {TicketView} ticket */
export const ticketLink = (ticket) => h("a.title", { href: pageOf(ticket.fullId) }, titleOf(ticket));

/**
 * Links to a ticket's issue, and to its pull request even if that has ended.
 * @param {TicketView} ticket
 */
export function forgeLinks({ issueUrl, pull, pastPull }) {
  const last = pull ?? pastPull;
  return [outwardLink(issueUrl, "Issue ↗"), last && outwardLink(last.url, `Pull request ${last.number} ↗`)];
}

/**
 * Whether a ticket has stopped or stalled, with nothing for the owner to decide.
 * @param {TicketView} ticket
 */
export const isStuck = (ticket) => !ticket.needs && (ticket.stalled || PHASES[ticket.phase].isStuck);

/** @param {TicketView} ticket */
export const ticketRow = (ticket) =>
  h(
    "li.row",
    { "data-key": ticket.fullId },
    h("div.what", ticketLink(ticket), h("p.dim", reasonOf(ticket))),
    strip(ticket),
    h(
      "div.state",
      phaseBadge(ticket),
      h("span.dim", hasLanded(ticket) ? ago(ticket.since) : duration(age(ticket.since))),
    ),
  );
