// What a ticket needs of its owner, with all that it takes to decide.

import { act } from "./api.js";
import { actionButton, badge, button, choice, prose, pullLink, reasonOf, ticketLink } from "./components.js";
import { h } from "./dom.js";
import { NEEDS } from "./enums.js";
import { diffOf, evidenceSummary, explanationOf } from "./evidence.js";
import { ago, capitalised } from "./format.js";

/**
 * The coordinator's answer to an action starts with the ticket's id, and a bare number reads badly.
 * @param {TicketView} ticket
 */
const wordingFor = ({ id }) => ({ prefix: /^\d/.test(id) ? "ticket " : "" });

/** @param {TicketView} ticket */
export const need = (ticket) =>
  h(
    "li.card.need",
    { "data-key": ticket.fullId },
    h(
      "div.top",
      ticketLink(ticket),
      h("div.state", badge("warn", NEEDS[ticket.needs ?? "look"].badge), h("span.dim", ago(ticket.since))),
    ),
    decision(ticket, true),
  );

/**
 * @param {TicketView} ticket
 * @param {boolean} isAlone Whether it is shown outside the ticket's page, and so needs the reason and the evidence.
 */
export function decision(ticket, isAlone) {
  return ticket.needs && FORMS[ticket.needs](ticket, isAlone);
}

/** @type {Record<Need, (ticket: TicketView, isAlone: boolean) => Child>} */
const FORMS = {
  answer: questionForm,
  approval: (ticket, isAlone) => {
    const request = { ticket: ticket.fullId, head: ticket.pull?.head, base: ticket.pull?.base };
    return reviewForm(ticket, isAlone, actionButton("Approve", ["approve", request], { class: "primary" }));
  },
  consent: consentForm,
  retry: (ticket, isAlone) => {
    const request = { ticket: ticket.fullId, since: ticket.since };
    const retry = actionButton("Retry", ["retry", request, wordingFor(ticket)], { class: "primary" });
    return reviewForm(ticket, isAlone, retry);
  },
  look: (ticket, isAlone) => reviewForm(ticket, isAlone, null),
};

/**
 * @param {TicketView} ticket
 * @param {boolean} isAlone
 * @param {Child} primaryButton
 */
function reviewForm(ticket, isAlone, primaryButton) {
  const [isOpen, setOpen] = choice(`diff ${ticket.fullId}`, false);
  const { pull } = ticket;
  return [
    isAlone && h("p.dim", prose(capitalised(reasonOf(ticket)))),
    isAlone && pull && evidenceSummary(explanationOf(ticket)?.evidence, pull.isUnchecked),
    h(
      "div.actions",
      primaryButton,
      isAlone && pull && diffButton(isOpen, setOpen),
      pullLink(ticket),
    ),
    isAlone && isOpen && diffOf(ticket),
  ];
}

/**
 * The button names the commit whose items are shown, so that it can allow no other.
 * @param {TicketView} ticket
 * @param {boolean} isAlone
 */
function consentForm(ticket, isAlone) {
  const evidence = explanationOf(ticket)?.evidence;
  if (!evidence?.consent) return h("p.dim", "Reading what it needs…");
  const [isOpen, setOpen] = choice(`diff ${ticket.fullId}`, true);
  const request = { ticket: ticket.fullId, commit: evidence.commit };
  return [
    h(
      "ul",
      evidence.consent.items.map(({ what }) => h("li", capitalised(what))),
    ),
    h("blockquote", evidence.consent.reason || "Its builder gave no reason."),
    isAlone && evidenceSummary(evidence, false),
    h(
      "div.actions",
      actionButton("Allow", ["allow", request, wordingFor(ticket)], { class: "primary" }),
      isAlone && diffButton(isOpen, setOpen),
    ),
    isAlone && isOpen && diffOf(ticket),
  ];
}

/**
 * @param {boolean} isOpen
 * @param {(isOpen: boolean) => void} setOpen
 */
const diffButton = (isOpen, setOpen) =>
  button(isOpen ? "Hide the diff" : "Show the diff", () => setOpen(!isOpen), { "aria-expanded": String(isOpen) });

/** @param {TicketView} ticket */
function questionForm(ticket) {
  const { fullId, question, questionText } = ticket;
  const [text, setText] = choice(`answer ${fullId} ${question}`, "");
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    // `text` is as of the last frame, and lacks what has been typed since.
    const typed = new FormData(/** @type {HTMLFormElement} */ (event.target)).get("text");
    act(["answer", { ticket: fullId, question, text: String(typed) }, wordingFor(ticket)]);
  };
  const oninput = (/** @type {{ target: HTMLTextAreaElement }} */ event) => setText(event.target.value);
  return [
    h("blockquote", capitalised(questionText ?? "")),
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
