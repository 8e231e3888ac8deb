// The pieces that several views have.

import { h } from "./dom.js";
import { act, redraw } from "./link.js";
import { age, ago, figure, readable, span } from "./words.js";

const STAGES = ["claimed", "plan", "build", "gate", "review", "pull", "merge", "done"];
const WORKING = ["planning", "building", "gating", "reviewing", "merging"];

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

/** @param {Ticket} ticket */
export const isWorking = (ticket) => WORKING.includes(ticket.phase);

/** @param {Ticket} ticket */
export const isIssue = (ticket) => ticket.fullId.includes("#");

/** @param {Ticket} ticket */
export const nameOf = (ticket) => (isIssue(ticket) ? ticket.fullId.replace(/.*\//, "") : ticket.id);

/** @param {string} fullId */
export const pageOf = (fullId) => `#/ticket/${encodeURIComponent(fullId)}`;

/**
 * @param {Ticket} ticket
 * @returns {Tone}
 */
export function toneOf(ticket) {
  if (["failed", "blocked"].includes(ticket.phase)) return "bad";
  if (ticket.stalled || ticket.needs || ["parked", "paused"].includes(ticket.phase)) return "warn";
  if (ticket.phase === "merged") return "good";
  return isWorking(ticket) || ticket.phase === "in-review" ? "busy" : "idle";
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h(`span.badge.${tone}`, text);

/** @param {Ticket} ticket */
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
 * @param {Parameters<typeof act>} action
 * @param {Record<string, unknown>} [more]
 */
export const actionButton = (label, action, more) =>
  button(label, () => act(...action), { "data-action": JSON.stringify(action), ...more });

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
 * @param {string} name Its classes, which also tell it from others.
 * @param {T[]} items
 * @param {number} step
 * @param {(item: T) => Child} show
 */
export function some(name, items, step, show) {
  const [count, setCount] = choice(`count ${name}`, step);
  const left = items.length - count;
  return [
    h(`ul.${name}`, items.slice(0, count).map(show)),
    left > 0 && button(`Show more (${figure(left)} left)`, () => setCount(count + step * 2), { class: "more" }),
  ];
}

/**
 * @param {number} share From 0 to 1.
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
 * A ticket's way from claimed to done.
 * @param {Ticket} ticket
 * @param {boolean} [isLabelled]
 */
export function strip(ticket, isLabelled = false) {
  const stages = STAGES.filter((stage) => isIssue(ticket) || !["plan", "pull"].includes(stage));
  const place = stages.indexOf(ticket.stage);
  const label = `Stage: ${ticket.stage}${ticket.stalled ? ", stalled" : ""}`;
  return h(
    `div.strip.${toneOf(ticket)}${isLabelled ? ".labelled" : ""}`,
    { role: "img", "aria-label": label },
    stages.map((stage, index) => {
      const name = stage === "pull" ? "PR" : stage;
      return h(
        `span.${index < place ? "past" : index === place ? "here" : "ahead"}`,
        { title: name },
        isLabelled && name,
      );
    }),
  );
}

/** @param {Ticket} ticket */
export const ticketLink = (ticket) =>
  h(
    "a.title",
    { href: pageOf(ticket.fullId) },
    h("span.id", nameOf(ticket)),
    " ",
    ticket.title !== ticket.id && ticket.title,
  );

/** @param {Ticket} ticket */
export const pullLink = ({ pull }) =>
  pull &&
  /^https?:/.test(pull.url) &&
  h("a", { href: pull.url, target: "_blank", rel: "noreferrer" }, `Pull request ${pull.number} ↗`);

/** @param {Ticket} ticket */
export const ticketRow = (ticket) =>
  h(
    "li.row",
    { "data-key": ticket.fullId },
    h("div.what", ticketLink(ticket), h("p.dim", prose(readable(ticket.reason)))),
    strip(ticket),
    h(
      "div.state",
      phaseBadge(ticket),
      h("span.dim", ticket.phase === "merged" ? ago(ticket.since) : span(age(ticket.since))),
    ),
  );
