// All that it takes to decide about one ticket. The inbox and the ticket's own page both show this.

import { badge, button, choice, nameOf, pageOf, reasonOf, section } from "./components.js";
import { noteBox, optionButtons, takesComments } from "./decisions.js";
import { changeSection } from "./diff.js";
import { h } from "./dom.js";
import { evidenceInFull, evidenceSummary, explanationOf } from "./evidence.js";
import { plain } from "./format.js";
import { picturesOf } from "./pictures.js";
import { store } from "./store.js";
import { markup, prose, sentence } from "./text.js";

/** @import { Then } from "./decisions.js" */

/** A longer text starts folded, so that the change is near. */
const MAX_UNFOLDED_CHARS = 500;
const SHOWN_REMARKS = 8;

/**
 * What a ticket asks, or why it waits. A ticket with no diff to read has its box for the owner's words here.
 * @param {TicketView} ticket
 * @param {Then} then
 */
export function request(ticket, then) {
  const { needs, pull, questionText } = ticket;
  const evidence = explanationOf(ticket)?.why.evidence;
  const blocker = store.tickets.get(ticket.blockedBy ?? "");
  const isUpForApproval = needs === "approval" || needs === "look";
  return [
    needs === "answer" && [h("blockquote.question", prose(questionText ?? "")), optionButtons(ticket, then)],
    needs === "consent" &&
      evidence?.consent && [
        h("p", "Only you can allow these things in it:"),
        h(
          "ul.bullets",
          evidence.consent.items.map(({ what }) => h("li", prose(what))),
        ),
        h("blockquote", prose(evidence.consent.reason || "Its builder gave no reason.")),
      ],
    needs === "confirmation" && [
      h("p", "Its builder has found the work done already:"),
      h("blockquote", prose(ticket.reason)),
    ],
    blocker &&
      h("p", "Blocked by ", h("a", { href: pageOf(blocker.fullId) }, nameOf(blocker)), ": ", reasonOf(blocker)),
    !blocker && (!needs || needs === "retry" || (needs === "look" && !pull?.obstacle)) && h("p", reasonOf(ticket)),
    needs === "approval" && pull?.obstacle && h("p.callout.warn", "Even if you approve, ", prose(pull.obstacle)),
    needs === "look" && pull?.obstacle && h("p.callout.warn", sentence(pull.obstacle)),
    pull?.isIssueEdited &&
      h(
        "p.callout.warn",
        "Its issue has been edited since this was built. The text below is the one that it was built from.",
      ),
    needs === "approval" &&
      ticket.restsOn.length > 0 &&
      h("p", `Rests on ${ticket.restsOn.map((id) => `#${id}`).join(", ")}.`),
    isUpForApproval && pull && risk(pull),
    takesComments(ticket) && evidenceSummary(evidence, needs !== "consent" && Boolean(pull?.isUnchecked)),
    !takesComments(ticket) && noteBox(ticket),
  ];
}

/** @param {PullView} pull */
const risk = ({ risk }) =>
  h("p.risk", riskBadge(risk), h("span.dim", risk ? sentence(risk.reason) : "The next scan judges its latest push"));

/** @param {RiskView | null} risk */
export const riskBadge = (risk) =>
  !risk ? badge("idle", "risk unknown") : risk.isLow ? badge("good", "low risk") : badge("warn", "needs care");

/**
 * What was asked for, what the builder says of its work, and what that work is.
 * @param {TicketView} ticket
 */
export function story(ticket) {
  const page = explanationOf(ticket);
  if (!page) return h("p.dim.foot", store.connection === "live" ? "Reading…" : "The rest needs the coordinator.");
  const { why, text, account, doubts } = page;
  const hasWork = ticket.pull || why.keptWork || ticket.phase === "merged" || ticket.needs === "consent";
  const background = [
    doubts.length > 0 && section("Its builder's doubts", null, h("div.card.text.doubts", markup(doubts))),
    text.length > 0 &&
      section(ticket.issueName ? "The issue" : "The ticket", null, folded(`text ${ticket.fullId}`, text)),
    account.length > 0 && section("Its builder says", null, folded(`account ${ticket.fullId}`, account)),
  ];
  const work = [
    why.remarks.length > 0 &&
      section("Comments", null, h("ul.card.facts", why.remarks.slice(-SHOWN_REMARKS).map(remark))),
    why.failureDetail && section("Last failure", null, output("Last failure", plain(why.failureDetail))),
    why.evidence?.artifacts && section("Pictures", null, picturesOf(ticket.fullId, why.evidence.artifacts)),
    hasWork && changeSection(ticket, takesComments(ticket)),
    takesComments(ticket) && noteBox(ticket),
  ];
  // On a second look, what is new comes first.
  return ticket.pull?.hasChangedSinceSeen ? [work, background] : [background, work];
}

/** @param {TicketView} ticket */
export function evidenceSection(ticket) {
  const evidence = explanationOf(ticket)?.why.evidence;
  const isUnchecked = ticket.needs !== "consent" && Boolean(ticket.pull?.isUnchecked);
  return evidence && section("Evidence", null, evidenceInFull(evidence, isUnchecked));
}

/**
 * @param {string} key
 * @param {Markup[]} steps
 */
function folded(key, steps) {
  const content = markup(steps);
  const isLong = content.textContent.length > MAX_UNFOLDED_CHARS;
  const [isOpen, setOpen] = choice(key, false);
  return h(
    `div.card.text${isLong && !isOpen ? ".clipped" : ""}`,
    content,
    isLong &&
      button(isOpen ? "Show less" : "Show all", () => setOpen(!isOpen), {
        class: "more",
        "aria-expanded": String(isOpen),
      }),
  );
}

/** @param {RemarkView} remark */
const remark = ({ author, text, place, reply }) =>
  h(
    "li",
    h("p.dim", author, place && [" on ", h("code", place)]),
    h("p.written", prose(text)),
    reply && h("blockquote.reply", h("span.dim", "Its builder: "), prose(reply)),
  );

/**
 * Shows a text that stays scrolled to its end, unless the reader scrolls up.
 * @param {string} label
 * @param {string} text
 */
export const output = (label, text) =>
  h("div.card.log", { tabindex: 0, role: "group", "aria-label": `${label} text` }, h("pre", text));
