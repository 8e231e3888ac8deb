// What the owner has typed about each ticket, and not sent. The browser keeps it across reloads.

import { redraw } from "./store.js";

const PREFIX = "draft ";
const KEPT_MS = 30 * 24 * 3_600_000;

/**
 * @param {string} fullId
 * @returns {Draft}
 */
export const draftOf = (fullId) => JSON.parse(localStorage.getItem(PREFIX + fullId) ?? '{"text": "", "lines": []}');

/**
 * @param {string} fullId
 * @param {(draft: Draft) => void} change
 */
export function editDraft(fullId, change) {
  const draft = draftOf(fullId);
  change(draft);
  localStorage.setItem(PREFIX + fullId, JSON.stringify({ ...draft, editedAt: Date.now() }));
  redraw();
}

/** @param {string} fullId */
export const dropDraft = (fullId) => localStorage.removeItem(PREFIX + fullId);

/**
 * The comments on lines that have any text.
 * @param {Draft} draft
 */
export const writtenLines = ({ lines }) => lines.filter((line) => line.text.trim());

for (const key of Object.keys(localStorage).filter((key) => key.startsWith(PREFIX))) {
  if (Date.now() - JSON.parse(localStorage[key]).editedAt > KEPT_MS) localStorage.removeItem(key);
}
