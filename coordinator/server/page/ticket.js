// One ticket: where it stands, what it asks for, its change, its log, its attempts and its cost.

import { empty, forgeLinks, isWorking, notFound, phaseBadge, section, strip, titleOf } from "./components.js";
import { dock } from "./decisions.js";
import { h } from "./dom.js";
import { explanationOf } from "./evidence.js";
import { age, capitalised, clock, counted, duration, formatCount, money, plain, withLocalTimes } from "./format.js";
import { evidenceSection, output, request, story } from "./item.js";
import { followedLog } from "./live.js";
import { addressOf } from "./route.js";
import { redraw, store } from "./store.js";
import { prose } from "./text.js";

/**
 * @param {LiveStatus} _
 * @param {string} fullId
 */
export function ticketPage(_, fullId) {
  const ticket = store.tickets.get(fullId);
  if (!ticket) return notFound("No such ticket is on record.", "tickets");
  const why = explanationOf(ticket)?.why;
  const facts = [
    `For ${duration(age(ticket.since))}`,
    counted(ticket.attempts, "attempt"),
    ticket.strikes > 0 && counted(ticket.strikes, "strike"),
  ];
  return [
    h(
      "div.card.need.summary",
      h("div.top", h("h2", titleOf(ticket)), phaseBadge(ticket)),
      strip(ticket, true),
      h(
        "p.dim.names",
        h("span", facts.filter(Boolean).join(" · ")),
        forgeLinks(ticket),
        h("a", { href: addressOf("runs", ticket.runId) }, "Its run"),
      ),
      request(ticket, redraw),
    ),
    h(
      "div.columns",
      h(
        "div",
        logSection(ticket),
        story(ticket),
        why?.design &&
          section(
            "Design",
            null,
            h(
              "div.card.text",
              h("p.written", prose(why.design.text)),
              h(
                "ul.bullets",
                why.design.tasks.map((task) => h("li", prose(task))),
              ),
            ),
          ),
      ),
      why &&
        h(
          "div",
          evidenceSection(ticket),
          section(
            "Attempts",
            null,
            why.history.length > 0 ? h("ol.card.history", why.history.map(note)) : empty("None yet."),
          ),
          why.calls.length > 0 && section("Cost", money(why.costUsd), h("ul.card.facts", why.calls.map(call))),
        ),
    ),
    dock(ticket, redraw, {}),
  ];
}

/** @param {TicketView} ticket */
function logSection(ticket) {
  const { text, isCut } = followedLog();
  const name = ticket.issueName ?? ticket.id;
  return section(
    "Log",
    isWorking(ticket) && store.connection === "live" && "live",
    text ? output("Log", plain(text)) : empty("Nothing has been printed yet."),
    isCut && h("p.dim.foot", prose(`This is only its end. \`agbctl logs ${name}\` prints all of it.`)),
  );
}

/** @param {Note} note */
const note = ({ at, text, startsAttempt }) =>
  h(startsAttempt ? "li.start" : "li", h("time.dim", clock(at, true)), h("span", prose(withLocalTimes(text))));

/** @param {CallView} call */
const call = ({ role, pool, model, inputTokens, outputTokens, costUsd, cause }) =>
  h(
    "li",
    h("div.top", h("span", `${capitalised(role)} · ${pool}/${model}`), h("span", money(costUsd))),
    h(
      "p.dim",
      cause?.replaceAll("_", " ") ?? `${formatCount(inputTokens)} tokens in, ${formatCount(outputTokens)} out`,
    ),
  );
