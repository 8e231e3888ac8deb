// What landed, what needs the owner, what is stuck and why, and how much quota is left.

import { h } from "./dom.js";
import { fleet } from "./link.js";
import { machineSummary } from "./machines.js";
import { need } from "./needs.js";
import { empty, isWorking, nameOf, pageOf, phaseBadge, prose, section, some, ticketRow } from "./parts.js";
import { poolSummary, quotaTone, resetOf } from "./quota.js";
import { HOUR_MS, age, capitalised, counted, figure, money, readable } from "./words.js";

/** Each need, the most urgent first. */
const DEEDS = { answer: "to answer", approval: "to approve", retry: "to retry", look: "to look at" };

/** @param {Status} status */
export function overview(status) {
  const all = [...fleet.tickets.values()];
  const isRecent = (/** @type {Ticket} */ it) => age(it.since) < 24 * HOUR_MS;
  const live = new Set(status.runs.filter((run) => run.state !== "finished").map((run) => run.id));
  const needing = Object.keys(DEEDS).flatMap((kind) => all.filter((it) => it.needs === kind));
  const working = all.filter(isWorking);
  const landed = all.filter((it) => it.phase === "merged" && isRecent(it)).sort((a, b) => (a.since < b.since ? 1 : -1));
  const idle = all.filter((it) => !it.needs && (live.has(it.runId) || isRecent(it)));
  const stuck = idle.filter((it) => it.stalled || ["failed", "blocked", "parked", "paused"].includes(it.phase));
  const waiting = idle.filter((it) => ["pending", "in-review"].includes(it.phase));
  const [tightest] = status.pools
    .filter((it) => it.remainingPct !== null)
    .sort((a, b) => Number(a.remainingPct) - Number(b.remainingPct));
  const spent = status.spentTodayUsd > 0 && `${money(status.spentTodayUsd)} of calls today`;

  return [
    h(
      "dl.tiles",
      tile("Landed", figure(landed.length), "in the last 24 hours", landed.length > 0 ? "good" : "idle"),
      tile(
        "Needs you",
        figure(needing.length),
        kinds(needing) || "nothing to do",
        needing.length > 0 ? "warn" : "idle",
      ),
      tile(
        "Stuck",
        figure(stuck.length),
        `${figure(waiting.length)} waiting their turn`,
        stuck.length > 0 ? "bad" : "idle",
      ),
      tightest
        ? tile(
            "Quota left",
            `${Math.round(Number(tightest.remainingPct))}%`,
            resetOf(tightest) || tightest.name,
            quotaTone(tightest),
          )
        : tile("Quota left", "–", "no reading", "idle"),
    ),
    h(
      "div.columns",
      h(
        "div",
        all.length === 0 &&
          empty(
            "No tickets yet. Label an issue `ready-for-agent` and run `agbctl burn`, or run a plan with `agbctl run plan.json`.",
          ),
        needing.length > 0 && section("Needs you", null, some("needs", needing, 5, need)),
        stuck.length > 0 && section("Stuck", null, byReason("stuck", stuck)),
        all.length > 0 &&
          section(
            "Under way",
            null,
            working.length > 0 ? some("card.rows.working", working, 12, ticketRow) : empty("Nothing is being built."),
          ),
        landed.length > 0 && section("Landed", null, some("card.rows.landed", landed, 6, ticketRow)),
        waiting.length > 0 && section("Waiting", null, byReason("waiting", waiting)),
      ),
      h(
        "div",
        section(
          "Quota",
          spent,
          status.pools.length > 0
            ? h("ul.card.facts", status.pools.map(poolSummary))
            : empty("No machine has a coding CLI yet. `agbctl doctor` says why."),
        ),
        section(
          "Machines",
          null,
          status.agents.length > 0
            ? some("card.facts.machines", status.agents, 8, machineSummary)
            : empty("None yet. Start `agb-agent`."),
        ),
      ),
    ),
  ];
}

/** @param {Ticket[]} needing */
const kinds = (needing) =>
  [...Map.groupBy(needing, (it) => DEEDS[it.needs ?? "look"])]
    .map(([deed, all]) => `${figure(all.length)} ${deed}`)
    .join(", ");

/**
 * @param {string} label
 * @param {string} value
 * @param {string} detail
 * @param {Tone} tone
 */
const tile = (label, value, detail, tone) =>
  h(`div.card.tile.${tone}`, h("dt", label), h("dd.value", value), h("dd.dim", detail));

/**
 * Thousands of tickets may wait for one thing, which is then said once.
 * @param {string} name
 * @param {Ticket[]} tickets
 */
function byReason(name, tickets) {
  const groups = [...Map.groupBy(tickets, (it) => `${it.phase} ${it.reason}`).values()];
  return some(
    `card.rows.${name}`,
    groups.sort((a, b) => b.length - a.length),
    5,
    (group) =>
      group.length === 1
        ? ticketRow(group[0])
        : h(
            "li.row.group",
            { "data-key": group[0].reason },
            h(
              "div.what",
              h("p.title", prose(capitalised(readable(group[0].reason)))),
              h(
                "p.dim.names",
                group.slice(0, 4).map((it) => h("a", { href: pageOf(it.fullId) }, nameOf(it))),
                group.length > 4 && `and ${figure(group.length - 4)} more`,
              ),
            ),
            h("div.state", phaseBadge(group[0]), h("span.dim", counted(group.length, "ticket"))),
          ),
  );
}
