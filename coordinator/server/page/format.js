// Formats numbers, times and texts for people.

import { now } from "./store.js";

export const HOUR_MS = 3_600_000;

/** @param {number} count */
export const formatCount = (count) => count.toLocaleString("en");

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number} dollars */
export const money = (dollars) => `$${dollars.toFixed(2)}`;

/**
 * Rounds down, so that what is under a threshold never looks as if it were on it.
 * @param {number} share From 0 to 100.
 */
export const percent = (share) => `${Math.floor(share * 10 + 1e-6) / 10}%`;

/** @param {string} text One of the page's own words, and never a name. */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} ms */
export function duration(ms) {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return `${Math.max(0, Math.floor(ms / 1000))} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${Math.floor(minutes / 60 / 24)} days`;
}

/** @param {number} ms */
export const took = (ms) => (ms < 1000 ? `${ms} ms` : ms < 10_000 ? `${(ms / 1000).toFixed(1)} s` : duration(ms));

/** @param {string} time */
export const age = (time) => now() - Date.parse(time);

/** @param {string} time */
export const ago = (time) => `${duration(age(time))} ago`;

/**
 * @param {string | number} time
 * @param {boolean} [isExact]
 */
export function clock(time, isExact = false) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date(now()).toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString("en", { month: "short", day: "numeric" })} `;
  return day + date.toTimeString().slice(0, isExact ? 8 : 5);
}

/**
 * Shows each RFC 3339 time in a text in the reader's time zone, which only the browser knows.
 * @param {string} text
 */
export const withLocalTimes = (text) => text.replace(/\d{4}-\d\d-\d\dT[\d:]{8}Z/g, (time) => clock(time));

/**
 * Removes the colours from a program's output, and marks whatever else could hide or reorder text.
 * @param {string} text
 */
export const plain = (text) => visible(text.replace(/\x1b\[[0-?]*[ -/]*[@-~]/g, "").replace(/\r\n?/g, "\n"));

/** @param {string} text */
export const visible = (text) => text.replace(/[^\P{Cc}\n\t]|\p{Bidi_Control}/gu, "\ufffd");
