// Each pool's quota over time, with its cap and its next reset.

import { axis, timeline } from "./charts.js";
import { badge, empty, meter, section } from "./components.js";
import { h } from "./dom.js";
import { HOUR_MS, age, ago, clock, duration, money, percent } from "./format.js";
import { sentence } from "./text.js";

const HEIGHT = 130;
const TOP = 16;

/** @type {(pool: PoolView) => Tone} */
export const quotaTone = ({ cap, configuredCap, isStale }) =>
  cap === 0 ? "bad" : isStale ? "idle" : cap < configuredCap ? "warn" : "good";

/** @param {PoolView} pool */
export const readingOf = ({ readAt, remainingPct }) => (readAt && remainingPct !== null ? `read ${ago(readAt)}` : "");

/** @param {PoolView} pool */
export const resetOf = ({ resetsAt }) => (resetsAt && age(resetsAt) < 0 ? `resets in ${duration(-age(resetsAt))}` : "");

/** @param {PoolView} pool */
const nameOf = ({ name, account, isDefaultAccount }) => (isDefaultAccount ? name : `${name} · ${account}`);

/** @param {PoolView} pool */
const leftOf = ({ remainingPct, window, state }) =>
  remainingPct === null ? state : `${percent(remainingPct)} of ${window}`;

/** @param {PoolView} pool */
function detailOf(pool) {
  const cap = `${pool.inUse} of ${pool.cap} calls${pool.cap < pool.configuredCap ? `, down from ${pool.configuredCap}` : ""}`;
  const facts = pool.reason ? [sentence(pool.reason)] : [cap, resetOf(pool)];
  return h(
    "p.dim",
    [...facts, readingOf(pool)].filter(Boolean).map((fact, index) => [index > 0 && " · ", fact]),
  );
}

/** @param {PoolView} pool */
export const poolSummary = (pool) =>
  h(
    "li",
    h("div.top", h("a.title", { href: "#/quota" }, nameOf(pool)), h("span", leftOf(pool))),
    pool.remainingPct !== null && meter(pool.remainingPct / 100, quotaTone(pool)),
    detailOf(pool),
  );

/** @param {LiveStatus} status */
export function quota({ pools, spentTodayUsd }) {
  const { known, control } = timeline("quota", 24 * HOUR_MS);
  const card = (/** @type {PoolView} */ pool) =>
    h(
      "li.card.figure",
      { "data-key": nameOf(pool) },
      h(
        "div.top",
        h("h3", nameOf(pool)),
        badge(pool.remainingPct === null && pool.cap > 0 ? "idle" : quotaTone(pool), leftOf(pool)),
      ),
      detailOf(pool),
      known && pool.remainingPct !== null && quotaChart(pool, known),
    );
  return section(
    "Quota",
    control,
    pools.length > 0
      ? h("ul.needs", pools.map(card))
      : empty("No machine has a coding CLI yet. `agbctl doctor` says why."),
    spentTodayUsd > 0 && h("p.dim.foot", `Today's calls are worth ${money(spentTodayUsd)}.`),
  );
}

/**
 * @param {PoolView} pool
 * @param {Timeline} timeline
 */
function quotaChart(pool, { since, until, quota }) {
  const own = quota.filter((point) => point.pool === pool.name && point.account === pool.account);
  // The line ends where the readings do.
  const at = pool.isStale ? ([pool.readAt, own.at(-1)?.at].filter(Boolean).sort().at(-1) ?? until) : until;
  const points = [...own, { at, remainingPct: Number(pool.remainingPct), cap: pool.cap }];
  const now = Date.parse(until);
  const from = Math.max(Date.parse(since), Math.min(Date.parse(points[0].at), now - 60_000));
  const reset = pool.resetsAt ? Date.parse(pool.resetsAt) : 0;
  // A reset that is far off would squeeze all that has happened into a corner.
  const showsReset = reset > now && reset - now < 2 * (now - from);
  const { width, x, chart } = axis(from, showsReset ? reset + (reset - from) / 50 : now, 38);
  const y = (/** @type {number} */ share) => HEIGHT - share * (HEIGHT - TOP);
  const steps = (/** @type {number[]} */ shares) =>
    points
      .map(({ at }, index) => `${index ? "H" : "M"}${x(Date.parse(at))} ${index ? "V" : ""}${y(shares[index])}`)
      .join(" ");
  const left = steps(points.map((point) => point.remainingPct / 100));
  return [
    chart(
      `${leftOf(pool)} is left`,
      HEIGHT,
      [0, 0.5, 1].map((share) => [
        h("line.grid", { x1: 38, x2: width, y1: y(share), y2: y(share) }),
        h("text", { x: 32, y: y(share) + 4, "text-anchor": "end" }, `${share * 100}%`),
      ]),
      h("path.area", { d: `${left} V${HEIGHT} H${x(Date.parse(points[0].at))} Z` }),
      h("path.left", { d: left }),
      h("path.cap", { d: steps(points.map((point) => point.cap / (pool.configuredCap || 1))) }),
      showsReset && h("line.reset", { x1: x(reset), x2: x(reset), y1: TOP, y2: HEIGHT }),
      reset > now &&
        h("text", { x: showsReset ? x(reset) : width, y: 10, "text-anchor": "end" }, `resets ${clock(reset)}`),
    ),
    h("p.legend.dim", h("span.left", "quota left"), h("span.cap", `cap, as a share of ${pool.configuredCap}`)),
  ];
}
