// What landed, what needs the owner, what is stuck and why, and how much quota is left.

import {
  empty,
  isStuck,
  isWorking,
  nameOf,
  pageOf,
  pagedList,
  phaseBadge,
  reasonOf,
  section,
  ticketRow,
} from "./components.js";
import { h } from "./dom.js";
import { NEEDS, PHASES, RUN_STATES } from "./enums.js";
import { HOUR_MS, age, counted, formatCount, money, percent } from "./format.js";
import { entryRow } from "./inbox.js";
import { machineSummary } from "./machines.js";
import { poolSummary, quotaTone, readingOf, resetOf } from "./quota.js";
import { store } from "./store.js";

/** @param {LiveStatus} status */
export function overview(status) {
  const all = [...store.tickets.values()];
  const isRecent = (/** @type {TicketView} */ ticket) => age(ticket.since) < 24 * HOUR_MS;
  const live = new Set(status.runs.filter((run) => !RUN_STATES[run.state].isFinished).map((run) => run.id));
  const entries = status.inbox.flatMap((place) => {
    const ticket = store.tickets.get(place.fullId);
    return ticket ? [{ ...place, ticket }] : [];
  });
  const needing = entries.map(({ ticket }) => ticket);
  const working = all.filter(isWorking);
  const landed = all
    .filter((ticket) => ticket.phase === "merged" && isRecent(ticket))
    .sort((a, b) => (a.since < b.since ? 1 : -1));
  const idle = all.filter((ticket) => !ticket.needs && (live.has(ticket.runId) || isRecent(ticket)));
  const stuck = idle.filter(isStuck);
  const waiting = idle.filter(({ phase }) => PHASES[phase].group === "waiting" && !PHASES[phase].isStuck);
  const [tightest] = status.pools
    .filter((pool) => pool.remainingPct !== null || pool.state === "depleted")
    .sort((a, b) => Number(a.cap > 0) - Number(b.cap > 0) || Number(a.remainingPct) - Number(b.remainingPct));
  const spent = status.spentTodayUsd > 0 && `${money(status.spentTodayUsd)} of calls today`;

  return [
    h(
      "div.tiles",
      tile(
        "tickets?phase=landed",
        "Landed",
        formatCount(landed.length),
        "in the last 24 hours",
        landed.length > 0 ? "good" : "idle",
      ),
      tile(
        "inbox",
        "Needs you",
        formatCount(needing.length),
        summariseNeeds(needing) || "nothing to do",
        needing.length > 0 ? "warn" : "idle",
      ),
      tile(
        "tickets?phase=stuck",
        "Stuck",
        formatCount(stuck.length),
        `${formatCount(waiting.length)} waiting their turn`,
        stuck.length > 0 ? "bad" : "idle",
      ),
      tightest
        ? tile(
            "quota",
            "Quota left",
            tightest.remainingPct === null ? "None" : percent(tightest.remainingPct),
            [tightest.window ?? tightest.name, tightest.isStale ? readingOf(tightest) : resetOf(tightest)]
              .filter(Boolean)
              .join(", "),
            quotaTone(tightest),
          )
        : tile("quota", "Quota left", "–", "no reading", "idle"),
    ),
    h(
      "div.columns",
      h(
        "div",
        all.length === 0 &&
          empty(
            "No tickets yet. Label an issue `ready-for-agent` and run `agbctl burn`, or run a plan with `agbctl run plan.json`.",
          ),
        needing.length > 0 &&
          section(
            "Needs you",
            h("a.button.primary", { href: "#/inbox" }, "Go through them"),
            pagedList("card.rows.entries", entries, 5, (entry) => entryRow(entry)),
          ),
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
 * @param {string} view
 * @param {string} label
 * @param {string} value
 * @param {string} detail
 * @param {Tone} tone
 */
const tile = (view, label, value, detail, tone) =>
  h(`a.card.tile.${tone}`, { href: `#/${view}` }, h("p.title", label), h("p.value", value), h("p.dim", detail));

/**
 * Thousands of tickets may wait for one thing, which is then said once.
 * @param {string} name
 * @param {TicketView[]} tickets
 */
function byReason(name, tickets) {
  const groups = [...Map.groupBy(tickets, (ticket) => `${ticket.phase} ${ticket.reason} ${ticket.blockedBy}`).values()];
  return pagedList(
    `card.rows.${name}`,
    groups.sort((a, b) => b.length - a.length),
    5,
    (group) =>
      group.length === 1
        ? ticketRow(group[0])
        : h(
            "li.row.group",
            { "data-key": `${group[0].reason} ${group[0].blockedBy}` },
            h(
              "div.what",
              h("p.title", reasonOf(group[0])),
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
