// What the two charts over time share.

import { every, query } from "./api.js";
import { choice, chooser } from "./components.js";
import { h } from "./dom.js";
import { HOUR_MS, clock } from "./format.js";

/** @type {[string, number][]} */
const PERIODS = [
  ["10 min", HOUR_MS / 6],
  ["1 h", HOUR_MS],
  ["6 h", 6 * HOUR_MS],
  ["24 h", 24 * HOUR_MS],
  ["7 days", 168 * HOUR_MS],
];
const TICKS_MS = [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 5760].map((minutes) => minutes * 60_000);
/** The pixels of padding that the page and a card put around a chart. */
const MARGINS = 66;
const PAGE_WIDTH = 1120;

/**
 * Returns the timeline of the period that the reader has chosen, and the control for that.
 * @param {string} name
 * @param {number} defaultMs
 */
export function timeline(name, defaultMs) {
  const period = choice(`period ${name}`, defaultMs);
  const known = query("timeline", { periodMs: period[0] }, every(period[0] > HOUR_MS ? 15 : 2)).value;
  return { known, control: chooser("Period", PERIODS, period) };
}

/**
 * Makes a time axis as wide as the page.
 * @param {number} from
 * @param {number} to
 * @param {number} left The room for labels.
 */
export function axis(from, to, left) {
  const width = Math.min(document.documentElement.clientWidth, PAGE_WIDTH) - MARGINS;
  const x = (/** @type {number} */ time) =>
    left + (Math.max(0, Math.min(time, to) - from) / (to - from)) * (width - left);
  const step = TICKS_MS.find((tick) => ((width - left) * tick) / (to - from) > 85) ?? to - from;
  const offset = new Date(from).getTimezoneOffset() * 60_000;
  const first = Math.ceil((from - offset) / step) * step + offset;
  const ticks = Array.from({ length: Math.floor((to - first) / step) + 1 }, (_, index) => first + index * step);
  /**
   * @param {string} label
   * @param {number} height The height without the axis.
   * @param {...Child} marks
   */
  const chart = (label, height, ...marks) =>
    h(
      "svg.chart",
      { viewBox: `0 0 ${width} ${height + 20}`, role: "img", "aria-label": label },
      ticks.map((time) => [
        h("line.grid", { x1: x(time), x2: x(time), y1: 0, y2: height }),
        x(time) < width - 20 && h("text", { x: x(time), y: height + 16, "text-anchor": "middle" }, clock(time)),
      ]),
      marks,
    );
  return { width, x, chart };
}
