// One ticket: where it stands, its attempts, its log, its evidence and its cost.

import { logOf, store } from "./api.js";
import { empty, isWorking, nameOf, phaseBadge, prose, pullLink, reasonOf, section, strip } from "./components.js";
import { h } from "./dom.js";
import { diffOf, evidenceInFull, explanationOf } from "./evidence.js";
import { age, capitalised, clock, counted, duration, formatCount, money, plain, withLocalTimes } from "./format.js";
import { decision } from "./needs.js";
import { picturesOf } from "./pictures.js";

/**
 * @param {LiveStatus} _
 * @param {string} fullId
 */
export function ticketPage(_, fullId) {
  const ticket = store.tickets.get(fullId);
  if (!ticket) return empty("This ticket is no longer on record.");
  const why = explanationOf(ticket);
  const log = plain(logOf(ticket));
  const facts = [
    `for ${duration(age(ticket.since))}`,
    counted(ticket.attempts, "attempt"),
    ticket.strikes > 0 && counted(ticket.strikes, "strike"),
  ];
  return [
    h(
      "div.card.need.summary",
      h(
        "div.top",
        h("h2", h("span.id", nameOf(ticket)), " ", ticket.title !== ticket.id && ticket.title),
        phaseBadge(ticket),
      ),
      strip(ticket, true),
      ticket.needs !== "answer" && ticket.needs !== "consent" && h("p", prose(capitalised(reasonOf(ticket)))),
      h(
        "p.dim.names",
        h("span", capitalised(facts.filter(Boolean).join(" · "))),
        h("a", { href: `#/runs/${ticket.runId}` }, "Its run"),
        !ticket.needs && pullLink(ticket),
      ),
      ticket.needs && decision(ticket, false),
    ),
    h(
      "div.columns",
      h(
        "div",
        why?.account && section("Its builder says", null, h("div.card.text", h("p", why.account))),
        why?.evidence?.artifacts && section("Pictures", null, picturesOf(fullId, why.evidence.artifacts)),
        section("Log", isWorking(ticket) && "live", log ? output("Log", log) : empty("Nothing has been printed yet.")),
        why?.failureDetail && section("Last failure", null, output("Last failure", plain(why.failureDetail))),
        why?.design &&
          section(
            "Design",
            null,
            h(
              "div.card.text",
              h("p", why.design.text),
              h(
                "ul",
                why.design.tasks.map((task) => h("li", task)),
              ),
            ),
          ),
        ticket.attempts > 0 && section("Change", null, diffOf(ticket)),
      ),
      why &&
        h(
          "div",
          why.evidence && section("Evidence", null, evidenceInFull(why.evidence, ticket.pull?.isUnchecked ?? false)),
          section(
            "Attempts",
            null,
            why.history.length > 0 ? h("ol.card.history", why.history.map(note)) : empty("None yet."),
          ),
          why.calls.length > 0 && section("Cost", money(why.costUsd), h("ul.card.facts", why.calls.map(call))),
        ),
    ),
  ];
}

/**
 * Shows a text that stays scrolled to its end, unless the reader scrolls up.
 * @param {string} label
 * @param {string} text
 */
const output = (label, text) =>
  h("div.card.log", { tabindex: 0, role: "group", "aria-label": `${label} text` }, h("pre", text));

/** @param {Note} note */
const note = ({ at, text, startsAttempt }) =>
  h(startsAttempt ? "li.start" : "li", h("time.dim", clock(at, true)), h("span", withLocalTimes(text)));

/** @param {CallView} call */
const call = ({ role, pool, model, inputTokens, outputTokens, costUsd, cause }) =>
  h(
    "li",
    h("div.top", h("span", `${capitalised(role)} · ${pool}/${model}`), h("span", money(costUsd))),
    h("p.dim", cause?.replaceAll("_", " ") ?? `${formatCount(inputTokens)} tokens in, ${formatCount(outputTokens)} out`),
  );
