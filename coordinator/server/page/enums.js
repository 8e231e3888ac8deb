// How the page treats each value of the coordinator's enums. Every table is keyed by a generated
// type, so tsc fails until a new value has its row here.

/**
 * `group` is the filter that lists a ticket. A ticket is stuck if it will not go on by itself soon.
 * @type {Record<Phase, { tone: Tone, group: "working" | "waiting" | "stopped" | "landed", isStuck: boolean }>}
 */
export const PHASES = {
  pending: { tone: "idle", group: "waiting", isStuck: false },
  planning: { tone: "busy", group: "working", isStuck: false },
  building: { tone: "busy", group: "working", isStuck: false },
  gating: { tone: "busy", group: "working", isStuck: false },
  reviewing: { tone: "busy", group: "working", isStuck: false },
  "awaiting-consent": { tone: "warn", group: "waiting", isStuck: true },
  merging: { tone: "busy", group: "working", isStuck: false },
  "in-review": { tone: "busy", group: "waiting", isStuck: false },
  merged: { tone: "good", group: "landed", isStuck: false },
  "nothing-to-do": { tone: "good", group: "landed", isStuck: false },
  paused: { tone: "warn", group: "waiting", isStuck: true },
  blocked: { tone: "bad", group: "stopped", isStuck: true },
  failed: { tone: "bad", group: "stopped", isStuck: true },
  parked: { tone: "warn", group: "stopped", isStuck: true },
  cancelled: { tone: "idle", group: "stopped", isStuck: false },
};

/**
 * The cells of a ticket's progress strip, in order. A cell is lit once the ticket has started.
 * @type {Record<TicketStage, { label: string, hasStarted: boolean, isOnlyForIssues: boolean }>}
 */
export const STAGES = {
  queue: { label: "claimed", hasStarted: false, isOnlyForIssues: false },
  plan: { label: "plan", hasStarted: true, isOnlyForIssues: true },
  build: { label: "build", hasStarted: true, isOnlyForIssues: false },
  gate: { label: "gate", hasStarted: true, isOnlyForIssues: false },
  review: { label: "review", hasStarted: true, isOnlyForIssues: false },
  pull: { label: "PR", hasStarted: true, isOnlyForIssues: true },
  merge: { label: "merge", hasStarted: true, isOnlyForIssues: false },
  done: { label: "done", hasStarted: true, isOnlyForIssues: false },
};

/**
 * What a ticket can need from a person.
 * @type {Record<Need, { badge: string, task: string }>}
 */
export const NEEDS = {
  answer: { badge: "question", task: "to answer" },
  consent: { badge: "consent", task: "to allow" },
  approval: { badge: "approval", task: "to approve" },
  retry: { badge: "stopped", task: "to retry" },
  confirmation: { badge: "nothing to do", task: "to confirm" },
  look: { badge: "pull request", task: "to look at" },
};

/** @type {Record<Health, { tone: Tone, hasProblem: boolean }>} */
export const HEALTH = {
  green: { tone: "good", hasProblem: false },
  yellow: { tone: "warn", hasProblem: true },
  red: { tone: "bad", hasProblem: true },
};

/** @type {Record<DispatchState, { label: string, takesWork: boolean, offersResume: boolean }>} */
export const DISPATCH_STATES = {
  ACTIVE: { label: "active", takesWork: true, offersResume: false },
  DRAINING: { label: "draining", takesWork: false, offersResume: false },
  PAUSED: { label: "paused", takesWork: false, offersResume: true },
};

/** @type {Record<CoordinatorRole, { headline: string | null }>} */
export const ROLES = {
  primary: { headline: null },
  standby: { headline: "This is a standby, and it follows its primary." },
};

/** @type {Record<RunState, { tone: Tone, isFinished: boolean }>} */
export const RUN_STATES = {
  running: { tone: "busy", isFinished: false },
  stopping: { tone: "warn", isFinished: false },
  stopped: { tone: "warn", isFinished: false },
  finished: { tone: "good", isFinished: true },
};

/** @type {Record<TaskKind, Tone>} */
export const TASK_TONES = { build: "busy", check: "good" };

/** @type {Record<LeaseChange, Tone | null>} A lease that ended normally keeps the tone of its task. */
export const ENDING_TONES = { granted: null, released: null, expired: "bad", revoked: "warn" };

/** @type {Record<Verdict, Tone | null>} A metric that has not changed is not shown. */
export const VERDICT_TONES = { improved: "good", unchanged: null, mixed: "bad", regressed: "bad" };

/** @type {Record<Severity, Tone>} */
export const SEVERITY_TONES = { critical: "bad", high: "bad", medium: "warn", low: "warn" };
