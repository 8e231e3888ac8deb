// One ticket: where it stands, its attempts, its log, its evidence and its cost.

import { h } from "./dom.js";
import { diffOf, evidenceInFull, explanationOf } from "./evidence.js";
import { fleet, logOf } from "./link.js";
import { decision } from "./needs.js";
import { empty, isWorking, nameOf, phaseBadge, prose, pullLink, section, strip } from "./parts.js";
import { age, capitalised, clock, counted, figure, money, plain, readable, span } from "./words.js";

/**
 * @param {Status} _
 * @param {string} fullId
 */
export function ticket(_, fullId) {
  const it = fleet.tickets.get(fullId);
  if (!it) return empty("This ticket is no longer on record.");
  const [why, log] = [explanationOf(it), plain(logOf(it))];
  const facts = [
    `for ${span(age(it.since))}`,
    counted(it.attempts, "attempt"),
    it.strikes > 0 && counted(it.strikes, "strike"),
  ];
  return [
    h(
      "div.card.need.summary",
      h("div.top", h("h2", h("span.id", nameOf(it)), " ", it.title !== it.id && it.title), phaseBadge(it)),
      strip(it, true),
      it.needs !== "answer" && h("p", prose(capitalised(readable(it.reason)))),
      h(
        "p.dim.names",
        h("span", capitalised(facts.filter(Boolean).join(" · "))),
        h("a", { href: `#/runs/${it.runId}` }, "Its run"),
        !it.needs && pullLink(it),
      ),
      it.needs && decision(it, false),
    ),
    h(
      "div.columns",
      h(
        "div",
        section("Log", isWorking(it) && "live", log ? output("Log", log) : empty("Nothing has been printed yet.")),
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
        it.attempts > 0 && section("Change", null, diffOf(it)),
      ),
      why &&
        h(
          "div",
          why.evidence && section("Evidence", null, evidenceInFull(why.evidence, it.pull?.isUnchecked ?? false)),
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
 * It keeps to its end, unless the reader scrolls up.
 * @param {string} label
 * @param {string} text
 */
const output = (label, text) =>
  h("div.card.log", { tabindex: 0, role: "group", "aria-label": `${label} text` }, h("pre", text));

/** @param {Explanation["history"][0]} note */
const note = ({ at, text }) =>
  h(text.startsWith("attempt ") ? "li.start" : "li", h("time.dim", clock(at, true)), h("span", readable(text)));

/** @param {Call} call */
const call = ({ role, pool, model, inputTokens, outputTokens, costUsd, cause }) =>
  h(
    "li",
    h("div.top", h("span", `${capitalised(role)} · ${pool}/${model}`), h("span", money(costUsd))),
    h("p.dim", cause?.replaceAll("_", " ") ?? `${figure(inputTokens)} tokens in, ${figure(outputTokens)} out`),
  );
