// What is known of a ticket's change.

import { every, query } from "./api.js";
import { badge, isWorking } from "./components.js";
import { h } from "./dom.js";
import { SEVERITY_TONES, VERDICT_TONES } from "./enums.js";
import { capitalised, counted, took } from "./format.js";
import { prose } from "./text.js";

const UNCHECKED = "this diff was not checked by agb";

/**
 * @param {TicketView} ticket
 * @returns {TicketPage | undefined}
 */
export function explanationOf(ticket) {
  const version = `${ticket.phase} ${ticket.reason} ${ticket.pull?.head} ${ticket.version} ${every(isWorking(ticket) ? 2 : 30)}`;
  return query("ticket", { ticket: ticket.fullId }, version).value;
}

/**
 * @param {EvidenceView} evidence
 * @returns {{ tone: Tone, brief: string, detail: string }[]}
 */
function checks({
  consent,
  gates,
  metrics,
  proof,
  testChanges,
  changesNoCode,
  unexercised,
  leftOut,
  reviews,
  findings,
}) {
  /** @type {(tone: Tone, brief: string, detail: string) => ReturnType<typeof checks>[0]} */
  const check = (tone, brief, detail) => ({ tone, brief, detail });
  return [
    ...gates.map(({ name, hasPassed, wasFlaky, timeMs, tests, inheritedFailures, withheldVariable }) => {
      const counts = tests ? `${counted(tests.passed, "test")} passed and ${tests.failed} failed` : "It ran";
      const remark = wasFlaky ? ", on a second try" : inheritedFailures.length > 0 ? ", as on the base" : "";
      const hint = withheldVariable ? `. It gets no ${withheldVariable}, which agent.pass_env can pass on` : "";
      return check(
        !hasPassed ? "bad" : wasFlaky ? "warn" : "good",
        `${name} gate ${hasPassed ? "passed" : "failed"}`,
        `${counts} in ${took(timeMs)}${remark}${hint}`,
      );
    }),
    ...metrics.flatMap(({ name, base, candidate, verdict }) => {
      const tone = VERDICT_TONES[verdict];
      return tone ? [check(tone, `${name} ${base ?? "–"} → ${candidate ?? "–"}`, capitalised(verdict))] : [];
    }),
    ...(proof
      ? [
          proof.failedOnBase.length > 0
            ? check("good", "red, then green", `Without the change these fail: ${proof.failedOnBase.join(", ")}`)
            : check("warn", "tests pass without it", "Its tests pass on the base's code too"),
        ]
      : []),
    ...(changesNoCode ? [check("good", "no code changed", "It changes nothing that a test would be written for")] : []),
    ...(unexercised.length > 0
      ? [check("warn", "not exercised", `No gate runs what it changes in ${unexercised.join(", ")}`)]
      : []),
    ...(consent?.givenBy ? [check("idle", "consent given", `${consent.givenBy} has allowed what needed consent`)] : []),
    ...testChanges.map(({ what }) => check("warn", "tests or gates changed", what)),
    ...(leftOut.length > 0
      ? [check("warn", "files left out", `Ignored, or named like secrets: ${leftOut.join(", ")}`)]
      : []),
    ...(reviews > 0
      ? [check("good", counted(reviews, "clean review"), "A second model found nothing that must be fixed")]
      : []),
    ...findings.map(({ severity, file, claim }) =>
      check(SEVERITY_TONES[severity], `${severity} finding`, `${file}: ${claim}`),
    ),
  ];
}

/**
 * Evidence that was gathered on another diff than the one shown is never presented as a pass.
 * @param {EvidenceView | null | undefined} evidence
 * @param {boolean} isUnchecked Whether the pull request has a change that agb did not check.
 */
export function evidenceSummary(evidence, isUnchecked) {
  if (isUnchecked || evidence?.isOutdated) return h("p.badges", badge("bad", UNCHECKED));
  if (!evidence) return null;
  const alike = Map.groupBy(checks(evidence), (check) => check.brief);
  return h(
    "p.badges",
    [...alike].map(([brief, all]) => badge(all[0].tone, all.length > 1 ? `${brief} ×${all.length}` : brief)),
  );
}

/**
 * @param {EvidenceView} evidence
 * @param {boolean} isUnchecked
 */
export function evidenceInFull(evidence, isUnchecked) {
  const { commit, agent, platform, sandbox, models } = evidence;
  const isOutdated = isUnchecked || evidence.isOutdated;
  const roles = Object.entries(models).map(([role, model]) => ` ${capitalised(role)}: ${model}.`);
  return h(
    "ul.card.facts",
    isOutdated && h("li", badge("bad", UNCHECKED), h("p.dim", `All of this is of commit ${commit.slice(0, 9)}.`)),
    checks(evidence).map(({ tone, brief, detail }) =>
      h("li", badge(isOutdated ? "idle" : tone, brief), h("p.dim", prose(detail))),
    ),
    h("li.dim", `Commit ${commit.slice(0, 9)}, on ${agent} (${platform}, ${sandbox ?? "no sandbox"}).`, roles),
  );
}
