// The frame around the views: navigation and drawing.

import { forgetUnused } from "./api.js";
import { notFound } from "./components.js";
import { outcomeToast } from "./decisions.js";
import { reportSeen } from "./diff.js";
import { h, morph } from "./dom.js";
import { capitalised, formatCount } from "./format.js";
import { guardingGestures } from "./gestures.js";
import { health, linkToast } from "./health.js";
import { inbox } from "./inbox.js";
import { follow, followLog } from "./live.js";
import { machines } from "./machines.js";
import { overview } from "./overview.js";
import { quota } from "./quota.js";
import { route, visit } from "./route.js";
import { runs } from "./runs.js";
import { scans } from "./scans.js";
import { store } from "./store.js";
import { ticketPage } from "./ticket.js";
import { tickets } from "./tickets.js";

/** @type {Record<string, (status: LiveStatus, subject: string) => Child>} */
const VIEWS = { overview, inbox, tickets, machines, quota, runs, scans, ticket: ticketPage };
const TABS = Object.keys(VIEWS).filter((name) => name !== "ticket");

const draw = () => guardingGestures(render);

function render() {
  const { name, subject } = route();
  const { status, connection } = store;
  const isFound = Object.hasOwn(VIEWS, name) && subject !== null;
  const isAboutTicket = isFound && subject !== "" && (name === "ticket" || name === "inbox");
  followLog(isAboutTicket && name === "ticket" ? subject : null);

  const currentTab = name === "ticket" ? "tickets" : name;
  const waiting = status?.inbox.length ?? 0;
  const tab = (/** @type {string} */ tabName) =>
    h(
      "a",
      { href: `#/${tabName}`, "aria-current": tabName === currentTab && "page" },
      capitalised(tabName),
      tabName === "inbox" && waiting > 0 && h("span.count", waiting > 99 ? "99+" : waiting),
    );
  document.title = `${waiting > 0 ? `(${formatCount(waiting)}) ` : ""}${isFound ? capitalised(name) : "Not found"} · agb`;
  const focused = /** @type {HTMLElement | null} */ (document.activeElement);
  morph(
    /** @type {Element} */ (document.getElementById("app")),
    h(
      "div",
      h("header", h("div.bar", h("h1", "agb"), h("nav", TABS.map(tab)))),
      h(
        "main",
        { tabindex: -1 },
        health(isAboutTicket),
        h(
          `div.view${connection === "live" ? ".live" : connection === "ended" ? "" : ".stale"}`,
          { "data-key": `${visit()} ${name} ${subject}` },
          isFound ? status && VIEWS[name](status, subject) : notFound("Nothing is at this address.", "overview"),
        ),
        h(
          "div.outcome",
          { role: "status" },
          (!store.outcome?.isError && isAboutTicket && linkToast()) || outcomeToast(),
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
  frame = requestAnimationFrame(() => (draw(), reportSeen()));
}

addEventListener("redraw", drawSoon);
addEventListener("redraw-now", draw);
addEventListener("resize", drawSoon);
addEventListener("scroll", reportSeen);
addEventListener("hashchange", () => {
  guardingGestures(() => (render(), scrollTo(0, 0)));
  document.querySelector("main")?.focus({ preventScroll: true });
});
draw();
follow();
