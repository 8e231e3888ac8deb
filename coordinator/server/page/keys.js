// The keyboard's shortcuts. Each presses the control that names it in `aria-keyshortcuts`.

import { h } from "./dom.js";

const LEGEND = [
  ["a", "approve, allow or answer"],
  ["s", "approve the stack"],
  ["1–9", "choose an option"],
  ["c", "go to the diff, where ↑ ↓ and Enter comment on a line"],
  ["f", "ask for a fix"],
  ["r", "retry"],
  ["x", "close"],
  ["u", "undo"],
  ["j k", "next and previous"],
  ["Ctrl Enter", "send what you have typed"],
];

export const legend = () =>
  h(
    "dl.keys.dim",
    LEGEND.map(([keys, meaning]) => [h("dt", h("kbd", keys)), h("dd", meaning)]),
  );

/** @param {string} selector */
const last = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]).at(-1);

/** A box may go while the owner types in it. The keys that follow with no pause are still text. */
const TYPING_PAUSE_MS = 1500;
let typedAt = -Infinity;

/** @param {KeyboardEvent} event */
function onKeyDown(event) {
  const target = /** @type {HTMLElement} */ (event.target);
  const isTyping =
    target.matches("textarea") || (target === document.body && event.timeStamp - typedAt < TYPING_PAUSE_MS);
  typedAt = isTyping && event.key !== "Escape" ? event.timeStamp : -Infinity;
  if (target.matches("textarea") && event.key === "Escape") return target.blur();
  const isSending = target.matches("textarea") && event.key === "Enter" && (event.ctrlKey || event.metaKey);
  const isPlain = !isTyping && !target.matches("input") && !event.ctrlKey && !event.metaKey && !event.altKey;
  if (event.repeat || !(isSending || isPlain)) return;
  if (event.key === "c") return /** @type {HTMLElement | null} */ (document.querySelector(".line[tabindex]"))?.focus();
  const control = isSending
    ? last('[data-decision="fix"], [data-decision="Answer"], [data-decision="Retry"]')
    : last(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  // A key that is struck twice must not decide the next ticket too. One in a ticket's own box cannot.
  if (isSending) control.onclick?.(new PointerEvent("click"));
  else if (control.getAttribute("aria-disabled") !== "true") control.click();
}

addEventListener("keydown", onKeyDown);
