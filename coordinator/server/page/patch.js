// Reads one file's patch into lines that can be shown and commented on.

import { visible } from "./format.js";
import { highlight, markEdit } from "./highlight.js";

/**
 * @typedef {{ kind: "added" | "removed" | "same", number: number, text: string }} Line
 * @typedef {{ heading: string, lines: Line[] }} Hunk
 * @typedef {{ notes: string[], hunks: Hunk[], added: number, removed: number }} Patch
 */

const KINDS = /** @type {const} */ ({ "+": "added", "-": "removed", " ": "same" });
export const SIGNS = { added: "+", removed: "-", same: " " };

/** @type {WeakMap<FileDiff, Patch>} */
const parsed = new WeakMap();

/**
 * A removed line has its number in the old file, and any other its number in the new one.
 * @param {FileDiff} file
 */
export function patchOf(file) {
  const known = parsed.get(file);
  if (known) return known;
  /** @type {Patch} */
  const patch = { notes: [], hunks: [], added: 0, removed: 0 };
  let [old, fresh] = [0, 0];
  for (const row of visible(file.patch.replaceAll("\r\n", "\n")).split("\n")) {
    const start = row.match(/^@@ -(\d+)\S* \+(\d+)\S* @@ ?(.*)/);
    const hunk = patch.hunks.at(-1);
    const kind = KINDS[/** @type {keyof typeof KINDS} */ (row[0])];
    if (start) {
      [old, fresh] = [Number(start[1]), Number(start[2])];
      patch.hunks.push({ heading: start[3], lines: [] });
    } else if (hunk && kind) {
      hunk.lines.push({ kind, number: kind === "removed" ? old : fresh, text: row.slice(1) });
      old += Number(kind !== "added");
      fresh += Number(kind !== "removed");
      if (kind !== "same") patch[kind] += 1;
    } else if (row && !/^(diff --git|index|---|\+\+\+) /.test(row)) {
      patch.notes.push(row.replace(/^\\ /, "").replace(" mode 100644", ""));
    }
  }
  parsed.set(file, patch);
  return patch;
}

/**
 * Returns the tokens of each of a hunk's lines, with the edits within lines marked.
 * @param {string} path
 * @param {Hunk} hunk
 */
export function tokensOf(path, { lines }) {
  /** @type {Map<Line, Token[]>} */
  const tokens = new Map();
  for (const otherSide of ["added", "removed"]) {
    const side = lines.filter((line) => line.kind !== otherSide);
    const texts = side.map((line) => line.text);
    highlight(path, texts).forEach((own, index) => side[index] && tokens.set(side[index], own));
  }
  const signs = lines.map((line) => SIGNS[line.kind]).join("");
  for (const { 1: removed, 2: added, index } of signs.matchAll(/(-+)(\+*)/g)) {
    for (let place = 0; removed.length === added.length && place < added.length; place += 1) {
      const [old, fresh] = [lines[index + place], lines[index + removed.length + place]];
      tokens.set(old, markEdit(tokens.get(old) ?? [], fresh.text));
      tokens.set(fresh, markEdit(tokens.get(fresh) ?? [], old.text));
    }
  }
  return lines.map((line) => tokens.get(line) ?? []);
}
