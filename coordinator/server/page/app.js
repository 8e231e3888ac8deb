// The frame around the views: navigation, the health line, and drawing.

import { h, morph } from "./dom.js";
import { guardingGestures } from "./gestures.js";
import { fleet, follow, forgetUnused } from "./link.js";
import { machines } from "./machines.js";
import { overview } from "./overview.js";
import { actionButton, isWorking, prose } from "./parts.js";
import { quota } from "./quota.js";
import { runs } from "./runs.js";
import { scans } from "./scans.js";
import { ticket } from "./ticket.js";
import { tickets } from "./tickets.js";
import { capitalised, counted, readable, span } from "./words.js";

/** @type {Record<string, (status: Status, subject: string) => Child>} */
const VIEWS = { overview, tickets, machines, quota, runs, scans, ticket };
const TABS = Object.keys(VIEWS).filter((name) => name !== "ticket");

function route() {
  const [, name, subject = ""] = location.hash.split("/");
  return { name: Object.hasOwn(VIEWS, name) ? name : "overview", subject: decodeURIComponent(subject) };
}

/** @returns {[Tone, string]} */
function verdict() {
  const { link, status, fault, heardAt } = fleet;
  const staleness = status ? ` What you see is ${span(Date.now() - heardAt)} old.` : "";
  if (link === "refused") return ["bad", "This page's token no longer works. `agbctl dashboard` gives the address."];
  if (link === "lost") return ["bad", `The link to the coordinator is lost. Trying again.${staleness}`];
  if (fault) return ["bad", capitalised(fault)];
  if (link === "opening" || !status) return ["idle", "Connecting…"];
  if (status.health !== "green")
    return [status.health === "red" ? "bad" : "warn", capitalised(readable(status.problems[0]))];
  if (status.coordinator.role === "standby") return ["idle", "This is a standby, and it follows its primary."];
  if (status.coordinator.state !== "ACTIVE")
    return ["warn", `The pool is ${status.coordinator.state.toLowerCase()}. Nothing new starts.`];
  const online = status.agents.filter((agent) => agent.online).length;
  if (online === 0) return ["warn", "No machine is online. Start `agb-agent`."];
  const working = [...fleet.tickets.values()].filter(isWorking).length;
  const work = working > 0 ? `${counted(working, "ticket")} under way` : "Nothing is under way";
  return ["good", `All is well. ${work}, with ${counted(online, "machine")} online.`];
}

function health() {
  const [tone, text] = verdict();
  const status = fleet.link === "live" ? fleet.status : null;
  const more = status ? [...status.problems.slice(fleet.fault ? 0 : 1), ...status.notices] : [];
  const isTripped = status?.breakers.some((it) => it.tripped || Object.keys(it.benched).length > 0);
  return h(
    `div.health.${tone}`,
    h("p", { role: "status" }, prose(text)),
    isTripped && actionButton("Clear the breaker", ["clear-breaker", {}, "The breaker is cleared"]),
    status?.coordinator.state === "PAUSED" && actionButton("Resume", ["pause", { paused: false }, "The pool is active"]),
    more.length > 0 &&
      h(
        "ul",
        more.map((line) => h("li", prose(capitalised(readable(line))))),
      ),
  );
}

const draw = () => guardingGestures(render);

function render() {
  const [{ name, subject }, { status, outcome, link }] = [route(), fleet];
  const needing = [...fleet.tickets.values()].filter((it) => it.needs).length;
  const tab = (/** @type {string} */ it) =>
    h("a", { href: `#/${it}`, "aria-current": name.startsWith(it.slice(0, -1)) && "page" }, capitalised(it));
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
          `div.view${link === "live" ? "" : ".stale"}`,
          { "data-key": `${name} ${subject}` },
          status && VIEWS[name](status, subject),
        ),
        h(
          "div.outcome",
          { role: "status" },
          outcome &&
            h(`p.${outcome.isError ? "bad" : "good"}`, prose(capitalised(outcome.text.replace(/^(?=\d)/, "ticket ")))),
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
  fleet.outcome = null;
  draw();
  document.querySelector("main")?.focus();
  scrollTo(0, 0);
});
draw();
follow();
