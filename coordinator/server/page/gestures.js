// One gesture does one thing, to what was on screen when it began.
//
// The page changes by itself, and at once after an action. So the second half of a double click, or
// a click that was aimed a moment ago, may meet another card's button or a switch that has flipped.
// A button that acts says what it does in `data-action`, and ignores such clicks.

import { redraw } from "./store.js";

/** Longer than a double click, and than it takes to notice a change and hold back. */
const SETTLE_MS = 1000;

/** @typedef {{ element: HTMLElement, meaning: string, box: DOMRect, scrolledTo?: number }} Target */

/** @type {Set<Target>} What was drawn until a moment ago, and has since moved or gone. */
const displaced = new Set();
/** @type {Set<{ action: string }>} What was done a moment ago. */
const done = new Set();
/** @type {{ control: HTMLElement, action: string | undefined } | null} What the pointer went down on, and could do. */
let pressed = null;

/**
 * @template T
 * @param {Set<T>} set
 * @param {T[]} items
 */
function keepBriefly(set, items) {
  if (items.length === 0) return;
  items.forEach((item) => set.add(item));
  setTimeout(() => (items.forEach((item) => set.delete(item)), redraw()), SETTLE_MS);
}

/** @returns {Target[]} */
function targets() {
  const elements = /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("button, main a"));
  return [...elements].map((element) => ({
    element,
    meaning: element.dataset.action ?? "",
    box: element.getBoundingClientRect(),
  }));
}

/** @type {(a: DOMRect, b: DOMRect) => boolean} */
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/**
 * Whether a button's action was not just done, and the button has not just taken the place of another.
 * @param {HTMLElement} button
 * @param {boolean} isByPointer A key goes to the button with the focus, wherever that is drawn.
 */
function isSettled(button, isByPointer) {
  const action = button.dataset.action;
  const box = button.getBoundingClientRect();
  // Whoever has scrolled since then has taken new aim.
  const isInView = (/** @type {Target} */ old) => old.scrolledTo === scrollY || button.closest(".dock");
  const isInPlaceOf = (/** @type {Target} */ old) =>
    old.element === button || (isByPointer && isInView(old) && overlap(old.box, box));
  return (
    ![...done].some((earlier) => earlier.action === action) &&
    ![...displaced].some((old) => old.meaning !== action && isInPlaceOf(old))
  );
}

/**
 * Changes the page, and notes which buttons and links that has displaced.
 * @param {() => void} change
 */
export function guardingGestures(change) {
  const before = targets();
  change();
  const after = new Map(targets().map((target) => [target.element, target]));
  const hasStayed = (/** @type {Target} */ old) => {
    const now = after.get(old.element);
    return now?.meaning === old.meaning && now.box.x === old.box.x && now.box.y === old.box.y;
  };
  keepBriefly(
    displaced,
    before.filter((old) => !hasStayed(old)).map((old) => ({ ...old, scrolledTo: scrollY })),
  );
  for (const { element, meaning } of after.values()) {
    if (meaning && !isSettled(element, true)) element.setAttribute("aria-disabled", "true");
  }
}

/** @param {Event} event */
const controlOf = (event) =>
  /** @type {HTMLElement | null} */ (/** @type {Element} */ (event.target).closest("button, a"));

/** @param {Event} event */
function ignore(event) {
  event.preventDefault();
  event.stopPropagation();
}

/** @param {PointerEvent} event */
function onPointerDown(event) {
  const control = controlOf(event);
  pressed = control && { control, action: isSettled(control, true) ? control.dataset.action : undefined };
}

/** @param {MouseEvent} event Its `detail` counts the clicks of one gesture, and is 0 for a key. */
function onClick(event) {
  const control = controlOf(event);
  if (control && event.detail > 1) return ignore(event);
  const action = control?.dataset.action;
  if (!control || !action) return;
  const isByPointer = event.detail > 0;
  const isMeant =
    isByPointer && pressed?.control === control ? pressed.action === action : isSettled(control, isByPointer);
  pressed = null;
  if (!isMeant) return ignore(event);
  keepBriefly(done, [{ action }]);
  redraw();
}

/** @param {KeyboardEvent} event A key that is held down would press its button over and over. */
function onKeyDown(event) {
  if (event.repeat && event.key === "Enter" && controlOf(event)) ignore(event);
}

addEventListener("pointerdown", onPointerDown, { capture: true });
addEventListener("click", onClick, { capture: true });
addEventListener("keydown", onKeyDown, { capture: true });
