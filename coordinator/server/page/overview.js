// What landed, what needs the owner, what is stuck and why, and how much quota is left.

import { store } from "./api.js";
import {
  empty,
  hasLanded,
  isWorking,
  nameOf,
  pageOf,
  pagedList,
  phaseBadge,
  prose,
  reasonOf,
  section,
  ticketRow,
} from "./components.js";
import { h } from "./dom.js";
import { NEEDS, PHASES, RUN_STATES } from "./enums.js";
import { HOUR_MS, age, capitalised, counted, formatCount, money } from "./format.js";
import { machineSummary } from "./machines.js";
import { need } from "./needs.js";
import { poolSummary, quotaTone, resetOf } from "./quota.js";

/** @param {LiveStatus} status */
export function overview(status) {
  const all = [...store.tickets.values()];
  const isRecent = (/** @type {TicketView} */ ticket) => age(ticket.since) < 24 * HOUR_MS;
  const live = new Set(status.runs.filter((run) => !RUN_STATES[run.state].isFinished).map((run) => run.id));
  const needing = Object.keys(NEEDS).flatMap((kind) => all.filter((ticket) => ticket.needs === kind));
  const working = all.filter(isWorking);
  const landed = all
    .filter((ticket) => hasLanded(ticket) && isRecent(ticket))
    .sort((a, b) => (a.since < b.since ? 1 : -1));
  const idle = all.filter((ticket) => !ticket.needs && (live.has(ticket.runId) || isRecent(ticket)));
  const stuck = idle.filter((ticket) => ticket.stalled || PHASES[ticket.phase].isStuck);
  const waiting = idle.filter(({ phase }) => PHASES[phase].group === "waiting" && !PHASES[phase].isStuck);
  const [tightest] = status.pools
    .filter((pool) => pool.remainingPct !== null)
    .sort((a, b) => Number(a.remainingPct) - Number(b.remainingPct));
  const spent = status.spentTodayUsd > 0 && `${money(status.spentTodayUsd)} of calls today`;

  return [
    h(
      "dl.tiles",
      tile("Landed", formatCount(landed.length), "in the last 24 hours", landed.length > 0 ? "good" : "idle"),
      tile(
        "Needs you",
        formatCount(needing.length),
        summariseNeeds(needing) || "nothing to do",
        needing.length > 0 ? "warn" : "idle",
      ),
      tile(
        "Stuck",
        formatCount(stuck.length),
        `${formatCount(waiting.length)} waiting their turn`,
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
        needing.length > 0 && section("Needs you", null, pagedList("needs", needing, 5, need)),
        stuck.length > 0 && section("Stuck", null, byReason("stuck", stuck)),
        all.length > 0 &&
          section(
            "Under way",
            null,
            working.length > 0
              ? pagedList("card.rows.working", working, 12, ticketRow)
              : empty("Nothing is being built."),
          ),
        landed.length > 0 && section("Landed", null, pagedList("card.rows.landed", landed, 6, ticketRow)),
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
            ? pagedList("card.facts.machines", status.agents, 8, machineSummary)
            : empty("None yet. Start `agb-agent`."),
        ),
      ),
    ),
  ];
}

/** @param {TicketView[]} needing */
const summariseNeeds = (needing) =>
  [...Map.groupBy(needing, (ticket) => NEEDS[ticket.needs ?? "look"].task)]
    .map(([task, all]) => `${formatCount(all.length)} ${task}`)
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
 * @param {TicketView[]} tickets
 */
function byReason(name, tickets) {
  const groups = [...Map.groupBy(tickets, (ticket) => `${ticket.phase} ${ticket.reason}`).values()];
  return pagedList(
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
              h("p.title", prose(capitalised(reasonOf(group[0])))),
              h(
                "p.dim.names",
                group.slice(0, 4).map((ticket) => h("a", { href: pageOf(ticket.fullId) }, nameOf(ticket))),
                group.length > 4 && `and ${formatCount(group.length - 4)} more`,
              ),
            ),
            h("div.state", phaseBadge(group[0]), h("span.dim", counted(group.length, "ticket"))),
          ),
  );
}
