// Each project's last scans, step by step.

import { every, query } from "./api.js";
import { badge, button, choice, empty, pagedList, section } from "./components.js";
import { h } from "./dom.js";
import { clock, counted, took } from "./format.js";
import { prose, sentence } from "./text.js";

export function scans() {
  const scanner = query("scanner", {}, every(2)).value;
  if (scanner?.projects.length === 0) {
    return section(
      "Scans",
      null,
      empty("No project is scanned. `agbctl project add` adds one, and `dispatch = true` builds its ready issues."),
    );
  }
  return scanner?.projects.map(({ repo, dispatch, openPrs, maxOpenPrs, budgetPct, scans }) => {
    const facts = [
      `Scanner ${scanner.state}`,
      !dispatch && "dispatch off",
      `${openPrs} of ${counted(maxOpenPrs, "pull request")} open`,
      budgetPct !== null && `${budgetPct}% of requests left`,
    ];
    return section(
      repo,
      facts.filter(Boolean).join(" · "),
      scans.length > 0
        ? pagedList("card.facts.scans", scans, 8, (record) => scan(repo, record, record === scans[0]))
        : empty("It has not been scanned yet."),
    );
  });
}

/**
 * @param {string} repo
 * @param {ScanView} scan
 * @param {boolean} isLatest
 */
function scan(repo, { trigger, startedAt, tookMs, steps, buckets, decisions, error }, isLatest) {
  const [isOpen, setOpen] = choice(`scan ${repo} ${startedAt}`, isLatest);
  const counts = Object.entries(buckets).map(([bucket, count]) => `${count} ${bucket}`);
  const found = error ? "Could not be scanned" : counts.join(", ") || "No labelled issue";
  const inFailedStep = tookMs - steps.reduce((sum, step) => sum + step.tookMs, 0);
  return h(
    "li",
    h(
      "div.top",
      button(`${clock(startedAt, true)} · ${found}`, () => setOpen(!isOpen), {
        class: "fold",
        "aria-expanded": String(isOpen),
      }),
      h(
        "div.state",
        error ? badge("bad", "failed") : decisions.length > 0 && badge("busy", counted(decisions.length, "change")),
        h("span.dim", `${trigger}, ${took(tookMs)}`),
      ),
    ),
    !isOpen && error && h("p.dim", sentence(error)),
    isOpen &&
      h(
        "ol.history",
        steps.map(({ what, tookMs }) => h("li", h("time.dim", took(tookMs)), h("span", sentence(what)))),
        decisions.map((what) => h("li", h("span.dim", "decided"), h("span", prose(what)))),
        error && h("li.bad", h("time.dim", took(Math.max(0, inFailedStep))), h("span.toned", sentence(error))),
      ),
  );
}
