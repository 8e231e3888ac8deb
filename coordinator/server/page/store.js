// All that the page has received from the coordinator, and how its requests are going.

export const store = {
  /** @type {LiveStatus | null} */
  status: null,
  /** @type {Map<string, TicketView>} The tickets by full id, in the order of their runs. */
  tickets: new Map(),
  /** @type {"opening" | "live" | "lost" | "ended" | "refused"} A coordinator that has ended has sent its final state. */
  connection: "opening",
  /** @type {string | null} */
  fault: null,
  heardAt: 0,
  /** How far the coordinator's clock is ahead of this one. */
  skewMs: 0,
  /** @type {string | null} The action that has been sent, and has no answer yet. */
  pending: null,
  /** @type {{ text: string, isError: boolean, undo?: () => void } | null} What came of the last action. */
  outcome: null,
};

export const now = () => Date.now() + store.skewMs;
/** A coordinator on this very device needs no network. */
export const isOffline = () => !navigator.onLine && !["localhost", "127.0.0.1", "[::1]"].includes(location.hostname);
export const redraw = () => void dispatchEvent(new Event("redraw"));

/**
 * Draws at once, and gives the focus to what `selector` then finds. A phone opens its keyboard only
 * if that happens within the tap.
 * @param {string} selector
 */
export function drawAndFocus(selector) {
  dispatchEvent(new Event("redraw-now"));
  const element = /** @type {HTMLElement | null} */ (document.querySelector(selector));
  element?.focus();
  element?.scrollIntoView({ block: "nearest" });
}
