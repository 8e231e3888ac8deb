// The machines against their guards, their controls, and what each has worked on.

import { axis, timeline } from "./charts.js";
import { actionButton, badge, empty, meter, pagedList, section } from "./components.js";
import { h } from "./dom.js";
import { DISPATCH_STATES, ENDING_TONES, TASK_TONES } from "./enums.js";
import { HOUR_MS, ago, capitalised, clock, counted, money } from "./format.js";
import { sentence } from "./text.js";

const DRAIN_GRACE_MS = 5000;
const LANE_HEIGHT = 20;
const MAX_CHARTED = 24;

/** @param {LiveStatus} status */
export function machines({ agents, coordinator: { parallel, state } }) {
  const { known, control } = timeline("leases", HOUR_MS);
  const takesWork = (/** @type {{ state: DispatchState }} */ part) => DISPATCH_STATES[part.state].takesWork;
  const isPoolActive = takesWork({ state });
  const controls = h(
    "div.actions",
    actionButton(
      "Parallel dispatch",
      ["parallel", { parallel: !parallel }],
      `Parallel dispatch is ${parallel ? "off" : "on"}`,
      {
        role: "switch",
        "aria-checked": String(parallel),
      },
    ),
    isPoolActive &&
      (agents.length === 0 || agents.some(takesWork)) &&
      actionButton("Pause all", ["pause", { paused: true }]),
    !(isPoolActive && agents.every(takesWork)) && actionButton("Resume all", ["pause", { paused: false, all: true }]),
  );
  return [
    section(
      "Machines",
      controls,
      agents.length > 0
        ? pagedList("grid", agents, 12, machine)
        : empty("None yet. Start `agb-agent` here, or add a worker with `agbctl join-token`."),
    ),
    section(
      "Leases",
      control,
      known && (known.leases.length > 0 ? leases(known) : empty("No machine had a lease in this period.")),
    ),
  ];
}

/** @param {AgentView} agent */
function stateOf({ online, state, reason, slotsInUse }) {
  if (!online) return badge("bad", "offline");
  const { takesWork, label } = DISPATCH_STATES[state];
  if (!takesWork) return badge("warn", label);
  if (reason) return badge("warn", "held back");
  return slotsInUse > 0 ? badge("busy", "working") : badge("idle", "idle");
}

/** @param {AgentView} agent */
export const machineSummary = (agent) =>
  h(
    "li",
    { "data-key": agent.name },
    h("div.top", h("a.title", { href: "#/machines" }, agent.name), stateOf(agent)),
    meter(agent.slotsInUse / (agent.slots || 1), "busy"),
    h("p.dim", hindranceOf(agent) || `${agent.slotsInUse} of ${counted(agent.slots, "slot")} in use`),
  );

/** @param {AgentView} agent */
function hindranceOf({ online, lastSeen, reason }) {
  if (online) return reason && sentence(reason);
  return lastSeen ? `Last seen ${ago(lastSeen)}, at ${clock(lastSeen)}` : "Not seen since the coordinator started";
}

/** @param {CreditView} credit */
const creditGauges = ({ provider, slots, slotsInUse, spentTodayUsd: spent, dailyUsd: limit, reason }) => [
  gauge(`Credit slots (${provider})`, `${slotsInUse} of ${slots}`, slotsInUse / (slots || 1), "busy"),
  gauge("Credit today", `${money(spent)} of ${money(limit)}`, spent / limit, toneAt(spent / limit)),
  reason && h("p.dim", sentence(reason)),
];

/** @param {AgentView} agent */
function machine(agent) {
  const { name, diskFreeGb: disk, minDiskGb: minDisk } = agent;
  const isActive = DISPATCH_STATES[agent.state].takesWork;
  const drain = { agent: name, graceMs: DRAIN_GRACE_MS, hold: true };
  return h(
    "li.card.need",
    { "data-key": name, "aria-label": name },
    h("div.top", h("h3", name), stateOf(agent)),
    h("p.dim", [...agent.tags, agent.version && `agb ${agent.version}`].filter(Boolean).join(" · ")),
    gauge("Slots", `${agent.slotsInUse} of ${agent.slots}`, agent.slotsInUse / (agent.slots || 1), "busy"),
    agent.credit && creditGauges(agent.credit),
    limitGauge("Memory at peak", agent.peakMemoryGb, agent.maxMemoryGb, " GB"),
    limitGauge("Coding CLIs at peak", agent.peakProcesses, agent.maxProcesses, ""),
    disk !== null &&
      minDisk !== null &&
      gauge("Disk", `${disk} GB free, stops at ${minDisk}`, minDisk / disk, toneAt(minDisk / disk)),
    hindranceOf(agent) && h("p.dim", hindranceOf(agent)),
    h(
      "div.actions",
      actionButton(isActive ? "Pause" : "Resume", ["pause", { agent: name, paused: isActive }]),
      actionButton("Drain", ["drain", drain], `${name} is drained, and stays paused`, {
        title: "Stop its work, keep what that has made, and pause it",
      }),
    ),
  );
}

/** @type {(share: number) => Tone} */
const toneAt = (share) => (share >= 1 ? "bad" : share > 0.8 ? "warn" : "good");

/** @type {(label: string, used: number | null, limit: number | null, unit: string) => Child} */
const limitGauge = (label, used, limit, unit) =>
  used !== null && limit !== null && gauge(label, `${used} of ${limit}${unit}`, used / limit, toneAt(used / limit));

/** @type {(label: string, text: string, share: number, tone: Tone) => Child} */
const gauge = (label, text, share, tone) =>
  h("div.gauge", h("div.top", h("span", label), h("span.dim", text)), meter(share || 0, tone));

/** @param {Timeline} timeline */
function leases({ since, until, leases }) {
  const end = Date.parse(until);
  const { x, chart } = axis(Math.max(Date.parse(since), Date.parse(leases[0].from) - 1000), end, 0);
  const byAgent = [...Map.groupBy(leases, (lease) => lease.agent)].sort(([a], [b]) => a.localeCompare(b));
  let top = 0;
  const rows = byAgent.slice(0, MAX_CHARTED).map(([agent, own]) => {
    /** @type {number[]} When each lane is free again. */
    const lanes = [];
    const bars = own.map(({ ticketName: name, task, from, to, ending }) => {
      const start = Date.parse(from);
      const stop = to ? Date.parse(to) : end;
      const lane = [...lanes, 0].findIndex((free) => free <= start);
      lanes[lane] = stop;
      const width = Math.max(2, x(stop) - x(start) - 1);
      const y = top + 20 + lane * LANE_HEIGHT;
      const tone = (ending && ENDING_TONES[ending]) ?? TASK_TONES[task];
      return h(
        `g.lease.${tone}`,
        h("title", `${capitalised(task)} of ${name}, from ${clock(from, true)}: ${ending ?? "live"}`),
        h("rect", { x: x(start), y, width, height: LANE_HEIGHT - 3, rx: 3 }),
        width > name.length * 7 + 10 && h("text", { x: x(start) + 5, y: y + 12.5 }, name),
      );
    });
    const label = h("text.name", { x: 0, y: top + 13 }, agent);
    top += 30 + lanes.length * LANE_HEIGHT;
    return [label, bars];
  });
  return h(
    "div.card.figure",
    chart(`${counted(leases.length, "lease")} on ${counted(byAgent.length, "machine")}`, top, rows),
    h("p.badges", badge("busy", "build"), badge("good", "check"), badge("warn", "stopped"), badge("bad", "lost")),
  );
}
