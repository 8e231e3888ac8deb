// The frame around the views: navigation, the health line, and drawing.

import { follow, forgetUnused, store } from "./api.js";
import { actionButton, isWorking, prose } from "./components.js";
import { h, morph } from "./dom.js";
import { DISPATCH_STATES, HEALTH, ROLES } from "./enums.js";
import { capitalised, counted, duration, withLocalTimes } from "./format.js";
import { guardingGestures } from "./gestures.js";
import { machines } from "./machines.js";
import { overview } from "./overview.js";
import { quota } from "./quota.js";
import { runs } from "./runs.js";
import { scans } from "./scans.js";
import { ticketPage } from "./ticket.js";
import { tickets } from "./tickets.js";

/** @type {Record<string, (status: LiveStatus, subject: string) => Child>} */
const VIEWS = { overview, tickets, machines, quota, runs, scans, ticket: ticketPage };
const TABS = Object.keys(VIEWS).filter((name) => name !== "ticket");

function route() {
  const [, name, subject = ""] = location.hash.split("/");
  return { name: Object.hasOwn(VIEWS, name) ? name : "overview", subject: decodeURIComponent(subject) };
}

/** @returns {[Tone, string]} */
function headline() {
  const { connection, status, fault, heardAt } = store;
  const staleness = status ? ` What you see is ${duration(Date.now() - heardAt)} old.` : "";
  if (connection === "refused") return ["bad", "This page's token no longer works. `agbctl dashboard` gives the address."];
  if (connection === "lost") return ["bad", `The link to the coordinator is lost. Trying again.${staleness}`];
  if (fault) return ["bad", capitalised(fault)];
  if (connection === "opening" || !status) return ["idle", "Connecting…"];
  const { tone, hasProblem } = HEALTH[status.health];
  if (hasProblem) return [tone, capitalised(withLocalTimes(status.problems[0]))];
  const role = ROLES[status.coordinator.role];
  if (role.headline) return ["idle", role.headline];
  const dispatch = DISPATCH_STATES[status.coordinator.state];
  if (!dispatch.takesWork) return ["warn", `The pool is ${dispatch.label}. Nothing new starts.`];
  const online = status.agents.filter((agent) => agent.online).length;
  if (online === 0) return ["warn", "No machine is online. Start `agb-agent`."];
  const working = [...store.tickets.values()].filter(isWorking).length;
  const work = working > 0 ? `${counted(working, "ticket")} under way` : "Nothing is under way";
  return ["good", `All is well. ${work}, with ${counted(online, "machine")} online.`];
}

function health() {
  const [tone, text] = headline();
  const status = store.connection === "live" ? store.status : null;
  const more = status ? [...status.problems.slice(store.fault ? 0 : 1), ...status.notices] : [];
  const isTripped = status?.breakers.some((breaker) => breaker.tripped || Object.keys(breaker.benched).length > 0);
  const offersResume = status && DISPATCH_STATES[status.coordinator.state].offersResume;
  return h(
    `div.health.${tone}`,
    h("p", { role: "status" }, prose(text)),
    isTripped && actionButton("Clear the breaker", ["clear-breaker", {}, { done: "The breaker is cleared" }]),
    offersResume && actionButton("Resume", ["pause", { paused: false }, { done: "The pool is active" }]),
    more.length > 0 &&
      h(
        "ul",
        more.map((line) => h("li", prose(capitalised(withLocalTimes(line))))),
      ),
  );
}

const draw = () => guardingGestures(render);

function render() {
  const { name, subject } = route();
  const { status, outcome, connection } = store;
  const currentTab = name === "ticket" ? "tickets" : name;
  const needing = [...store.tickets.values()].filter((ticket) => ticket.needs).length;
  const tab = (/** @type {string} */ tabName) =>
    h("a", { href: `#/${tabName}`, "aria-current": tabName === currentTab && "page" }, capitalised(tabName));
  document.title = `${needing > 0 ? `(${needing}) ` : ""}${capitalised(name)} · agb`;
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  morph(
    /** @type {Element} */ (document.getElementById("app")),
    h(
      "div",
      h("header", h("div.bar", h("h1", "agb"), h("nav", TABS.map(tab)))),
      h(
        "main",
        { tabindex: -1 },
        health(),
        h(
          `div.view${connection === "live" ? "" : ".stale"}`,
          { "data-key": `${name} ${subject}` },
          status && VIEWS[name](status, subject),
        ),
        h(
          "div.outcome",
          { role: "status" },
          outcome && h(`p.${outcome.isError ? "bad" : "good"}`, prose(capitalised(outcome.text))),
        ),
      ),
    ),
  );
  // An element that is moved in its list loses the focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  forgetUnused();
}

let frame = 0;
function drawSoon() {
  cancelAnimationFrame(frame);
  frame = requestAnimationFrame(draw);
}

addEventListener("redraw", drawSoon);
addEventListener("resize", drawSoon);
addEventListener("hashchange", () => {
  store.outcome = null;
  draw();
  document.querySelector("main")?.focus();
  scrollTo(0, 0);
});
draw();
follow();
