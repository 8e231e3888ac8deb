// Shows what the coordinator, a person or a model has written.

import { h } from "./dom.js";
import { visible, withLocalTimes } from "./format.js";

/** A sentence may start with a name, which must stay as it is. These words start one, and are none. */
const OPENERS = new Set(
  `a an the it its no nothing is has was waits needs rests lands landing being ready tries attempt merged blocked
  cancelled approved allowed closing giving took ticket run there another today's parallel quota with could found
  read fetched up`.split(/\s+/),
);

/**
 * Sets what stands between backticks as code.
 * @param {string} text
 */
export const prose = (text) =>
  visible(text)
    .split(/`+([^`]+)`+/)
    .map((part, index) => (index % 2 ? h("code", part) : part));

/**
 * Shows one of the coordinator's reasons or messages, with its times in the reader's time zone.
 * @param {string} text
 */
export function sentence(text) {
  const starts = OPENERS.has(text.split(/[ ,;]/, 1)[0]);
  return prose(withLocalTimes(starts ? text[0].toUpperCase() + text.slice(1) : text));
}

/**
 * A link that leaves the dashboard. Any address but one on the web makes none.
 * @param {string | undefined} url
 * @param {...Child} label
 */
export const outwardLink = (url, ...label) =>
  url !== undefined && /^https?:/.test(url) && h("a", { href: url, target: "_blank", rel: "noreferrer" }, label);

/**
 * Makes the elements of Markdown that the coordinator has parsed.
 * @param {Markup[]} steps
 */
export function markup(steps) {
  const open = [h("div.markup")];
  for (const step of steps) {
    const parent = open[open.length - 1];
    if (step === "close") open.pop();
    else if ("text" in step) parent.append(visible(step.text));
    else open.push(parent.appendChild("open" in step ? h(step.open) : outwardLink(step.link) || h("span")));
  }
  return open[0];
}
