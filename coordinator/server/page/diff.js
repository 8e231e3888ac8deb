// A ticket's change, file by file, with the comments that the owner is writing on its lines.

import { canAct, post, query } from "./api.js";
import { badge, button, choice, chooser, section } from "./components.js";
import { h, lazy } from "./dom.js";
import { draftOf, editDraft } from "./drafts.js";
import { counted, visible } from "./format.js";
import { SIGNS, patchOf, tokensOf } from "./patch.js";
import { drawAndFocus, store } from "./store.js";
import { sentence } from "./text.js";

/** @import { Hunk, Line } from "./patch.js" */

/** Beyond this many lines, further files start folded, so that the page stays quick. */
const MAX_OPEN_LINES = 1500;
const QUOTED_LINES = 4;

/** @type {Map<string, Diff>} The diffs of the versions on show. One stays while its rebase is read. */
const shown = new Map();
/** @type {Set<string>} The versions that the coordinator knows to have been seen. */
const reported = new Set();

/**
 * A change that awaits consent is not in its pull request yet.
 * @param {TicketView} ticket
 */
const publishedIn = ({ pull, phase }) => (phase === "awaiting-consent" ? null : pull);

/**
 * @param {TicketView} ticket
 * @param {boolean} sinceSeen
 * @returns {{ diff?: Diff, error?: string }}
 */
function load(ticket, sinceSeen) {
  const { fullId, version, attempts, stage } = ticket;
  const pull = publishedIn(ticket);
  const state = pull ? `${pull.head} ${pull.base}` : `${stage} ${attempts} ${version}`;
  const { value, error } = query("diff", { ticket: fullId, sinceSeen }, state);
  if (!pull?.head) return { diff: value, error };
  const key = `${fullId} ${version ?? pull.head} ${sinceSeen}`;
  if (value?.commit === pull.head && value.base === pull.base) shown.set(key, value);
  if (shown.size > 8) shown.delete([...shown.keys()][0]);
  return { diff: shown.get(key), error };
}

/** @param {TicketView} ticket */
const extentOf = (ticket) => choice(`since ${ticket.fullId} ${ticket.version}`, true);

/**
 * Returns the diff that a ticket's page shows. That is only what is new, if the owner has seen the rest.
 * @param {TicketView} ticket
 */
export function diffOf(ticket) {
  if (!publishedIn(ticket)?.hasChangedSinceSeen || !extentOf(ticket)[0]) return load(ticket, false);
  const news = load(ticket, true);
  const isEmpty = news.diff?.files.length === 0 && news.diff.leftOut.length === 0;
  return isEmpty ? { ...load(ticket, false), isUnchanged: true } : news;
}

/**
 * @param {TicketView} ticket
 * @param {boolean} takesComments
 */
export function changeSection(ticket, takesComments) {
  const { diff, error, ...rest } = diffOf(ticket);
  const hasHistory = publishedIn(ticket)?.hasChangedSinceSeen;
  const patches = diff?.files.map(patchOf) ?? [];
  const sum = (/** @type {"added" | "removed"} */ kind) => patches.reduce((total, patch) => total + patch[kind], 0);
  const extent = extentOf(ticket);
  const waiting = store.connection === "live" ? "Reading the diff…" : "The diff needs the coordinator.";
  return section(
    "Change",
    diff && [counted(diff.files.length + diff.leftOut.length, "file"), " ", counts(sum("added"), sum("removed"))],
    hasHistory &&
      h(
        "div.tools",
        "isUnchanged" in rest
          ? h("p.dim", "Nothing in it has changed since you last looked.")
          : extent[0] && diff?.isSinceSeen === false
            ? h("p.dim", "It has changed since you last looked, but what you saw is no longer kept.")
            : chooser(
                "Which changes",
                [
                  ["Since you looked", true],
                  ["The whole change", false],
                ],
                extent,
              ),
      ),
    diff ? files(ticket, diff, takesComments) : h("p.dim", error ? sentence(error) : waiting),
  );
}

/** @type {(added: number, removed: number) => Child} */
const counts = (added, removed) => h("span.counts", h("span.good", `+${added}`), " ", h("span.bad", `−${removed}`));

/**
 * @param {TicketView} ticket
 * @param {Diff} diff
 * @param {boolean} takesComments
 */
function files(ticket, diff, takesComments) {
  const { fullId } = ticket;
  const comments = draftOf(fullId).lines;
  const unplaced = new Set(comments);
  let room = MAX_OPEN_LINES;
  const file = (/** @type {FileDiff} */ own) => {
    const { path, isGenerated } = own;
    const { notes, hunks, added, removed } = patchOf(own);
    const lines = hunks.flatMap((hunk) => hunk.lines);
    const fits = !isGenerated && lines.length <= room;
    room -= fits ? lines.length : 0;
    const [isOpen, setOpen] = choice(`file ${fullId} ${path}`, fits);
    const placed = comments.filter(
      (comment) => isOpen && comment.path === path && lines.some((line) => anchorOf(path, line) === comment.anchor),
    );
    placed.forEach((comment) => unplaced.delete(comment));
    const anchors = placed.map((comment) => comment.anchor);
    const version = JSON.stringify([
      diff.commit,
      diff.base,
      diff.isSinceSeen,
      own.patch.length,
      takesComments,
      anchors,
    ]);
    return h(
      "div.file",
      { "data-key": path },
      h(
        "div.top",
        button(visible(path), () => setOpen(!isOpen), { class: "fold", "aria-expanded": String(isOpen) }),
        h("span.dim", isGenerated ? "generated " : !fits && "large ", counts(added, removed)),
      ),
      isOpen && notes.map((note) => h("p.hunk", note)),
      isOpen &&
        lazy("div.code", version, () =>
          hunks.map((hunk, index) => rows({ fullId, path, diff, takesComments }, hunk, index === 0)),
        ),
    );
  };
  return h(
    "div.diff",
    diff.files.map(file),
    diff.leftOut.length > 0 && h("p", badge("warn", `Too large to show here: ${diff.leftOut.join(", ")}`)),
    takesComments && [...unplaced].filter((comment) => comment.text).map((comment) => commentBox(fullId, comment)),
    h("div.diff-end", { "data-ticket": fullId }),
  );
}

/** @type {(path: string, line: Line) => string} */
const anchorOf = (path, { kind, number, text }) =>
  JSON.stringify([path, kind === "removed", number, text.slice(0, 200)]);

/**
 * @param {{ fullId: string, path: string, diff: Diff, takesComments: boolean }} file
 * @param {Hunk} hunk
 * @param {boolean} isFirst
 */
function rows({ fullId, path, diff, takesComments }, hunk, isFirst) {
  const tokens = tokensOf(path, hunk);
  const comments = new Map(draftOf(fullId).lines.map((comment) => [comment.anchor, comment]));
  const row = (/** @type {Line} */ line, /** @type {number} */ index) => {
    const anchor = anchorOf(path, line);
    const comment = takesComments && comments.get(anchor);
    const onclick = () => {
      const quoted = hunk.lines.slice(Math.max(0, index + 1 - QUOTED_LINES), index + 1);
      const code = quoted.map(({ kind, text }) => SIGNS[kind] + text.slice(0, 400)).join("\n");
      const isOnBase = line.kind === "removed";
      // What an earlier version had is on no line of the base.
      const number = isOnBase && diff.isSinceSeen ? null : line.number;
      const place = { path, number, isOnBase: isOnBase && number !== null, code };
      if (getSelection()?.isCollapsed !== false) toggleComment(fullId, { ...place, anchor, text: "" });
    };
    return [
      h(
        `div.line.${line.kind}`,
        takesComments
          ? { role: "button", tabindex: isFirst && index === 0 ? 0 : -1, onclick, onkeydown: onLineKey }
          : {},
        h("span.gutter", line.number),
        h(
          "span.source",
          h("span.sign", SIGNS[line.kind]),
          tokens[index].map(([text, kind]) => (kind ? h("span", { class: kind }, text) : text)),
        ),
      ),
      comment && commentBox(fullId, comment),
    ];
  };
  return [(hunk.heading || !isFirst) && h("p.hunk", `⋯ ${hunk.heading}`), hunk.lines.map(row)];
}

/**
 * Opens a box under a line, or closes it if it is empty. Any other empty box closes too.
 * @param {string} fullId
 * @param {Draft["lines"][0]} comment
 */
function toggleComment(fullId, comment) {
  editDraft(fullId, (draft) => {
    const isNew = draft.lines.every((known) => known.anchor !== comment.anchor);
    draft.lines = [...draft.lines.filter((known) => known.text), ...(isNew ? [comment] : [])];
  });
  drawAndFocus(`.comment-box[data-key="${CSS.escape(comment.anchor)}"] textarea`);
}

/**
 * @param {string} fullId
 * @param {Draft["lines"][0]} comment
 */
function commentBox(fullId, comment) {
  const { anchor, path, number, text } = comment;
  const others = (/** @type {Draft} */ draft) => draft.lines.filter((known) => known.anchor !== anchor);
  const oninput = (/** @type {{ target: HTMLTextAreaElement }} */ { target }) =>
    editDraft(fullId, (draft) => {
      const own = draft.lines.find((known) => known.anchor === anchor);
      if (own) own.text = target.value;
      else draft.lines.push({ ...comment, text: target.value });
    });
  const label = `Comment on ${path}${number === null ? "" : `:${number}`}`;
  return h(
    "div.comment-box",
    { "data-key": anchor },
    h("label", h("span.dim", label), h("textarea", { rows: 2, oninput }, text)),
    button("Remove", () => editDraft(fullId, (draft) => (draft.lines = others(draft)))),
  );
}

/** @param {KeyboardEvent} event */
function onLineKey(event) {
  const line = /** @type {HTMLElement} */ (event.currentTarget);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step && event.key !== "Enter") return;
  event.preventDefault();
  if (!step) return line.click();
  const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".line[tabindex]")]);
  all[all.indexOf(line) + step]?.focus();
}

/** Tells the coordinator of a pull request whose diff has been scrolled through to its end. */
export function reportSeen() {
  const end = /** @type {HTMLElement | null} */ (document.querySelector(".diff-end"));
  const ticket = store.tickets.get(end?.dataset.ticket ?? "");
  const key = `${ticket?.fullId} ${ticket?.version}`;
  if (!end || !ticket?.needs || !publishedIn(ticket) || reported.has(key) || !canAct()) return;
  const { diff } = diffOf(ticket);
  if (!diff || document.hidden || end.getBoundingClientRect().top > innerHeight) return;
  reported.add(key);
  post(["seen", { ticket: ticket.fullId, head: diff.commit, base: diff.base }]).catch(() => {});
}
