// What the owner can decide about a ticket: the buttons at the foot of the page, and what they send.

import { act } from "./api.js";
import { button, sendButton } from "./components.js";
import { diffOf } from "./diff.js";
import { h } from "./dom.js";
import { draftOf, dropDraft, editDraft, writtenLines } from "./drafts.js";
import { explanationOf } from "./evidence.js";
import { visit } from "./route.js";
import { drawAndFocus, redraw, store } from "./store.js";
import { prose, sentence } from "./text.js";

/** @typedef {(decided: TicketView[]) => void} Then What follows a decision that the coordinator has accepted. */

/** The version that the open ticket had when its page was opened, or when the owner last looked again. */
let opened = { key: "", version: "" };

/**
 * Whether there is something else to decide than what the owner began to read.
 * @param {TicketView} ticket
 */
function hasChanged({ fullId, version, pull }) {
  const present = { key: `${visit()} ${fullId}`, version: `${version} ${pull?.isUnchecked}` };
  if (opened.key !== present.key) opened = present;
  return opened.version !== present.version;
}

/** @param {TicketView[]} tickets The highest of a stack goes first, so that none of them merges meanwhile. */
export const takeBack = (tickets) =>
  act(
    tickets.toReversed().map(({ fullId }) => /** @type {Action} */ (["take-back", { ticket: fullId }])),
    { name: "take back", summary: tickets.length > 1 ? `Took that back for all ${tickets.length}` : undefined },
  ).then((isDone) => isDone && dispatchEvent(new CustomEvent("taken-back", { detail: tickets })));

/**
 * A button that makes one decision about `tickets`.
 * @param {string} label
 * @param {TicketView[]} tickets
 * @param {(() => Action | null) | false} request It is called at the click, and so has all that is typed by then.
 * @param {Then} then
 * @param {{ key?: string, isPrimary?: boolean, canUndo?: boolean, name?: string }} options
 */
function decide(label, tickets, request, then, { key, isPrimary, canUndo, name = label }) {
  const meaning = `${name} ${tickets.map(({ fullId, version }) => `${fullId} ${version}`)}`;
  const send = async () => {
    const action = request && request();
    if (!action) return drawAndFocus(".note textarea");
    const undo = canUndo ? () => takeBack(tickets) : undefined;
    if (!(await act([action], { name: meaning, undo }))) return;
    if ("text" in action[1]) {
      dropDraft(tickets[0].fullId);
      document.querySelectorAll("textarea").forEach((box) => (box.value = ""));
    }
    then(tickets);
  };
  const more = { class: isPrimary && "primary", "aria-keyshortcuts": key, "data-decision": name };
  return sendButton(label, meaning, request && !hasChanged(tickets[0]) && send, more);
}

/**
 * An open pull request takes them even while it needs nothing, so that no box goes from under a hand.
 * @param {TicketView} ticket
 */
export const takesComments = ({ needs, pull }) =>
  needs ? needs === "approval" || needs === "consent" || needs === "look" : pull !== null;

/**
 * The options of a question, each of which answers it with one tap.
 * @param {TicketView} ticket
 * @param {Then} then
 */
export function optionButtons(ticket, then) {
  const option = (/** @type {string} */ text, /** @type {number} */ index) => {
    const request = () => {
      const note = draftOf(ticket.fullId).text;
      return answer(ticket, note.trim() ? `${text}; ${note}` : text);
    };
    const own = decide("", [ticket], request, then, {
      key: index < 9 ? `${index + 1}` : undefined,
      name: `option ${index}`,
    });
    own.append(h("span", prose(text)));
    return own;
  };
  return ticket.options.length > 0 && h("div.options", ticket.options.map(option));
}

/** @type {(ticket: TicketView, text: string) => Action} */
const answer = ({ fullId, question }, text) => ["answer", { ticket: fullId, question, text }];

const FIX_LABEL = "What to fix. Tap a line of the diff to comment on it";
/** @type {Partial<Record<Need, string>>} */
const NOTE_LABELS = {
  answer: "Your answer",
  retry: "What its builder should know, if you retry it",
  confirmation: "What is missing, if you retry it",
};

/**
 * The box in which the owner writes to a ticket's builder. One with a draft stays, whatever happens to the ticket.
 * @param {TicketView} ticket
 */
export function noteBox(ticket) {
  const { fullId, needs } = ticket;
  const label = takesComments(ticket) ? FIX_LABEL : NOTE_LABELS[needs ?? "look"];
  const { text } = draftOf(fullId);
  const oninput = (/** @type {{ target: HTMLTextAreaElement }} */ { target }) =>
    editDraft(fullId, (draft) => (draft.text = target.value));
  return (
    (label || text) &&
    h(
      "label.note",
      { "data-key": "note" },
      h("span.dim", label ?? "You had written this, and it was not sent"),
      h("textarea", { rows: 2, oninput }, text),
    )
  );
}

/**
 * The bar at the foot of a ticket's page.
 * @param {TicketView} ticket
 * @param {Then} then
 * @param {{ skip?: () => void, stack?: TicketView[] }} inbox `stack` has the others of its stack that wait.
 */
export function dock(ticket, then, { skip, stack = [] }) {
  const { fullId, needs, version, since, canTakeBack } = ticket;
  const draft = () => draftOf(fullId);
  const hasDraft = Boolean(draft().text.trim()) || (takesComments(ticket) && writtenLines(draft()).length > 0);
  const lookAgain = () => ((opened.key = ""), scrollTo(0, 0), redraw());

  /** @type {(label: string, request: (() => Action | null) | false, options: Parameters<typeof decide>[4]) => Child} */
  const one = (label, request, options) => decide(label, [ticket], request, then, options);
  const close = (isPrimary = false) => {
    const label = ticket.pull ? "Close PR" : ticket.issueName ? "Close issue" : "Give up";
    const request = () => /** @type {Action} */ (["close", { ticket: fullId, version, grace: true }]);
    return one(label, request, { key: "x", isPrimary, canUndo: true, name: "close" });
  };
  const fix = () => {
    /** @returns {Action | null} */
    const request = () => {
      const [text, lines] = [draft().text, writtenLines(draft())];
      return text.trim() || lines.length > 0 ? ["tell", { ticket: fullId, text, lines, version }] : null;
    };
    return one(hasDraft ? "Send fix" : "Fix", request, { key: "f", isPrimary: hasDraft, name: "fix" });
  };
  const retry = (/** @type {boolean} */ isPrimary) =>
    one("Retry", () => ["retry", { ticket: fullId, since, text: draft().text }], { key: "r", isPrimary });

  /** @type {Record<Need, () => Child>} */
  const buttons = {
    answer: () => {
      const request = () => (draft().text.trim() ? answer(ticket, draft().text) : null);
      return [close(), one("Answer", request, { key: "a", isPrimary: true })];
    },
    approval: () => [close(), fix(), approveButtons(ticket, stack, !hasDraft && !ticket.pull?.obstacle, then)],
    consent: () => {
      // The button names the commit whose items are shown, so that it can allow no other.
      const commit = explanationOf(ticket)?.why.evidence?.commit;
      const isShown = commit !== undefined && diffOf(ticket).diff?.commit === commit;
      const request = () => /** @type {Action} */ (["allow", { ticket: fullId, commit }]);
      return [close(), fix(), one("Allow", isShown && request, { key: "a", isPrimary: !hasDraft })];
    },
    look: () => [close(), fix()],
    retry: () => [close(), retry(true)],
    confirmation: () => [retry(hasDraft), close(!hasDraft)],
  };
  const hasNews = hasChanged(ticket) && (needs || (hasDraft && takesComments(ticket)));
  const all = [
    skip && button(needs ? "Skip" : "Next", skip, { "aria-keyshortcuts": "j" }),
    canTakeBack && sendButton("Take back", "take back", () => takeBack([ticket]), { "aria-keyshortcuts": "u" }),
    ticket.phase === "cancelled" && ticket.pastPull && !hasChanged(ticket) && retry(false),
    hasNews
      ? button("It has changed. Look again", lookAgain, { class: "primary", "aria-keyshortcuts": "l" })
      : needs
        ? buttons[needs]()
        : hasDraft && takesComments(ticket) && fix(),
  ];
  const isEmpty = all.every((part) => !part);
  return !isEmpty && h("div.dock", { role: "group", "aria-label": "Your decision" }, h("div", all));
}

/**
 * An approval is of the diff that the page shows, so there is none before that has come.
 * @param {TicketView} ticket
 * @param {TicketView[]} stack
 * @param {boolean} isPrimary
 * @param {Then} then
 */
function approveButtons(ticket, stack, isPrimary, then) {
  const { diff } = diffOf(ticket);
  /** @type {(others: TicketView[]) => (() => Action) | false} */
  const request = (others) =>
    diff !== undefined &&
    (() => {
      const seen = others.map(({ fullId, pull }) => ({
        ticket: fullId,
        head: pull?.head ?? "",
        base: pull?.base ?? null,
      }));
      return ["approve", { ticket: ticket.fullId, head: diff.commit, base: diff.base, others: seen, grace: true }];
    });
  // What somebody else has pushed is never approved unseen.
  const others = stack.filter((other) => other.needs === "approval" && !other.pull?.isUnchecked);
  const label = `Approve stack (${others.length + 1})`;
  return [
    others.length > 0 &&
      decide(label, [ticket, ...others], request(others), then, { key: "s", canUndo: true, name: "stack" }),
    decide("Approve", [ticket], request([]), then, { key: "a", isPrimary, canUndo: true }),
  ];
}

/** What came of the last action, with a way to undo it. */
export function outcomeToast() {
  const { outcome } = store;
  return (
    outcome &&
    h(
      `div.toast.${outcome.isError ? "bad" : "good"}`,
      h("p", sentence(outcome.text)),
      outcome.undo && sendButton("Undo", "take back", outcome.undo, { "aria-keyshortcuts": "u" }),
    )
  );
}
