// What a ticket needs of its owner, with all that it takes to decide.

import { h } from "./dom.js";
import { diffOf, evidenceSummary, explanationOf } from "./evidence.js";
import { act } from "./link.js";
import { actionButton, badge, button, choice, prose, pullLink, ticketLink } from "./parts.js";
import { ago, capitalised, readable } from "./words.js";

const LABELS = { approval: "approve", answer: "question", retry: "parked", look: "pull request" };

/** @param {Ticket} ticket */
export const need = (ticket) =>
  h(
    "li.card.need",
    { "data-key": ticket.fullId },
    h(
      "div.top",
      ticketLink(ticket),
      h("div.state", badge("warn", LABELS[ticket.needs ?? "look"]), h("span.dim", ago(ticket.since))),
    ),
    decision(ticket, true),
  );

/**
 * @param {Ticket} ticket
 * @param {boolean} isAlone Whether it must bring the reason and the evidence itself.
 */
export function decision(ticket, isAlone) {
  if (ticket.needs === "answer") return question(ticket);
  const [isOpen, setOpen] = choice(`diff ${ticket.fullId}`, false);
  const { fullId, pull, needs, since } = ticket;
  return [
    isAlone && h("p.dim", prose(capitalised(readable(ticket.reason)))),
    isAlone && pull && evidenceSummary(explanationOf(ticket)?.evidence, pull.isUnchecked),
    h(
      "div.actions",
      needs === "approval" &&
        actionButton("Approve", ["approve", { ticket: fullId, head: pull?.head, base: pull?.base }], { class: "primary" }),
      needs === "retry" && actionButton("Retry", ["retry", { ticket: fullId, since }], { class: "primary" }),
      isAlone &&
        pull &&
        button(isOpen ? "Hide the diff" : "Show the diff", () => setOpen(!isOpen), { "aria-expanded": String(isOpen) }),
      pullLink(ticket),
    ),
    isAlone && isOpen && diffOf(ticket),
  ];
}

/** @param {Ticket} ticket */
function question({ fullId, question }) {
  const [text, setText] = choice(`answer ${fullId} ${question}`, "");
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    // `text` is as of the last frame, and lacks what has been typed since.
    const typed = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("text");
    act("answer", { ticket: fullId, question, text: typed });
  };
  const oninput = (/** @type {{ target: HTMLTextAreaElement }} */ event) => setText(event.target.value);
  return [
    h("blockquote", capitalised(question?.replace(/^agent asks: /, "") ?? "")),
    h(
      "form.answer",
      { onsubmit },
      h(
        "textarea",
        { name: "text", rows: 1, required: true, "aria-label": "Your answer", placeholder: "Your answer", oninput },
        text,
      ),
      h("button.primary", { "data-action": `answer ${fullId} ${question}` }, "Answer"),
    ),
  ];
}
