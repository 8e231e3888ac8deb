// The line that says how the fleet is doing, and whether the page can still tell.

import { actionButton, isWorking } from "./components.js";
import { h } from "./dom.js";
import { DISPATCH_STATES, HEALTH, ROLES, RUN_STATES } from "./enums.js";
import { clock, counted, duration, formatCount } from "./format.js";
import { isOffline, store } from "./store.js";
import { sentence } from "./text.js";

/** @returns {[Tone, string] | undefined} */
function linkHeadline() {
  const { connection, status, fault, heardAt } = store;
  const staleness = status ? ` What you see is ${duration(Date.now() - heardAt)} old, and the buttons are off.` : "";
  if (connection === "refused")
    return ["bad", "This page's token no longer works. `agbctl dashboard` gives the address."];
  if (connection === "ended" && status) return endHeadline(status);
  if (connection === "lost" && isOffline()) return ["warn", `This device is offline.${staleness}`];
  if (connection === "lost" && status?.coordinator.embedded) {
    return [
      "warn",
      `The command that served this page has ended, or does not answer.${staleness} \`agbctl status\` has the rest.`,
    ];
  }
  if (connection === "lost") return ["bad", `The coordinator does not answer. Trying again.${staleness}`];
  if (fault) return ["bad", fault];
  if (connection === "opening" || !status) return ["idle", "Connecting…"];
}

/**
 * @param {LiveStatus} status
 * @returns {[Tone, string]}
 */
function endHeadline({ coordinator, runs }) {
  const run = runs.at(-1);
  if (!coordinator.embedded || !run) {
    return ["warn", `The coordinator was stopped at ${clock(store.heardAt)}. The buttons are off until it is back.`];
  }
  const isFinished = RUN_STATES[run.state].isFinished;
  const verb = isFinished ? "finished" : `stopped (${run.reason})`;
  const tally = `${formatCount(run.delivered)} of ${formatCount(run.total)} done`;
  return [
    isFinished && run.abandoned === 0 ? "good" : "warn",
    `The run has ${verb}, with ${tally}. This is its final state, and its command has ended.`,
  ];
}

/**
 * @param {LiveStatus} status
 * @returns {[Tone, string]}
 */
function fleetHeadline({ health, problems, coordinator, agents, scanner }) {
  const { tone, hasProblem } = HEALTH[health];
  if (hasProblem) return [tone, problems[0]];
  const role = ROLES[coordinator.role];
  if (role.headline) return ["idle", role.headline];
  const dispatch = DISPATCH_STATES[coordinator.state];
  if (!dispatch.takesWork) return ["warn", `The pool is ${dispatch.label}. Nothing new starts.`];
  if (scanner?.state === "paused")
    return ["warn", "The scanner is paused. No issue starts, and nothing merges, without a burn."];
  const online = agents.filter((agent) => agent.online);
  if (online.length === 0) return ["warn", "No machine is online. Start `agb-agent`."];
  const working = [...store.tickets.values()].filter(isWorking).length;
  if (working === 0 && online.every((agent) => agent.reason))
    return ["warn", `No machine takes work: ${online[0].reason}`];
  const work = working > 0 ? `${counted(working, "ticket")} under way` : "Nothing is under way";
  return ["good", `All is well. ${work}, with ${counted(online.length, "machine")} online.`];
}

/** Says beside the buttons why they are off, since the health line may be out of view. */
export function linkToast() {
  const [tone, text] = linkHeadline() ?? ["idle", ""];
  return tone !== "idle" && h(`div.toast.${tone}`, h("p", sentence(text)));
}

/** @param {boolean} isBrief Whether it keeps to one line, so that it moves nothing that is being read or typed. */
export function health(isBrief) {
  const ofLink = linkHeadline();
  const status = store.connection === "live" ? store.status : null;
  const [tone, text] = ofLink ?? fleetHeadline(/** @type {LiveStatus} */ (status));
  const more = status ? [...status.problems.slice(ofLink ? 0 : 1), ...status.notices] : [];
  const line = h("p", { role: "status" }, sentence(text));
  if (isBrief) {
    return h(
      `a.health.brief.${tone}`,
      { href: "#/overview" },
      line,
      more.length > 0 && h("span.dim", `${more.length} more`),
    );
  }
  const isTripped = status?.breakers.some((breaker) => breaker.tripped || Object.keys(breaker.benched).length > 0);
  const isPaused = (/** @type {{ state: DispatchState }} */ { state }) => DISPATCH_STATES[state].offersResume;
  const online = status?.agents.filter((agent) => agent.online) ?? [];
  const areAllPaused = online.length > 0 && online.every(isPaused);
  return h(
    `div.health.${tone}`,
    line,
    isTripped && actionButton("Clear the breaker", ["clear-breaker", {}], "The breaker is cleared"),
    status &&
      (isPaused(status.coordinator) || areAllPaused) &&
      actionButton("Resume", ["pause", { paused: false, all: areAllPaused }]),
    status?.scanner?.state === "paused" &&
      actionButton("Resume scanning", ["pause-scanner", { paused: false }], "The scanner is running"),
    more.length > 0 &&
      h(
        "ul",
        more.map((message) => h("li", sentence(message))),
      ),
  );
}
