// The parts of the operator's views that the page reads. proto/agb/v1 describes them.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "busy" | "warn" | "bad" | "idle";

interface Ticket {
  id: string;
  fullId: string;
  runId: string;
  title: string;
  phase: string;
  reason: string;
  stage: string;
  since: string;
  stalled: boolean;
  agent: string | null;
  attempts: number;
  strikes: number;
  needs: "approval" | "answer" | "retry" | "look" | null;
  question: string | null;
  pull: { number: number; url: string; head: string | null; base: string | null; isUnchecked: boolean } | null;
  after: string[];
}

interface Agent {
  name: string;
  online: boolean;
  state: string;
  version: string;
  account: string;
  tags: string[];
  slots: number;
  slotsInUse: number;
  diskFreeGb: number | null;
  minDiskGb: number | null;
  peakMemoryGb: number | null;
  maxMemoryGb: number | null;
  peakProcesses: number | null;
  maxProcesses: number | null;
  reason: string | null;
}

interface Pool {
  name: string;
  account: string;
  state: string;
  cap: number;
  configuredCap: number;
  inUse: number;
  window: string | null;
  remainingPct: number | null;
  resetsAt: string | null;
  reason: string | null;
}

interface Run {
  id: string;
  state: string;
  reason: string | null;
  source: string;
  repo: string;
  startedAt: string;
  total: number;
  delivered: number;
  abandoned: number;
  costUsd: number;
}

interface Status {
  coordinator: { state: string; role: string; parallel: boolean };
  health: "green" | "yellow" | "red";
  problems: string[];
  notices: string[];
  agents: Agent[];
  pools: Pool[];
  runs: Run[];
  breakers: { repo: string; tripped: boolean; benched: object }[];
  spentTodayUsd: number;
}

interface Update {
  now: string;
  status: Status | null;
  tickets: Ticket[];
  order: string[] | null;
  fault: string | null;
}

interface Evidence {
  commit: string;
  isOutdated: boolean;
  agent: string;
  platform: string;
  sandbox: string | null;
  gates: {
    name: string;
    hasPassed: boolean;
    wasFlaky: boolean;
    timeMs: number;
    tests: { passed: number; failed: number } | null;
    inheritedFailures: string[];
  }[];
  metrics: { name: string; base: number | null; candidate: number | null; verdict: string }[];
  proof: { failedOnBase: string[] } | null;
  testChanges: { what: string }[];
  leftOut: string[];
  reviews: number;
  findings: { severity: string; file: string; claim: string }[];
  models: Record<string, string>;
}

interface Explanation {
  history: { at: string; text: string }[];
  failureDetail: string | null;
  evidence: Evidence | null;
  design: { text: string; tasks: string[] } | null;
  calls: Call[];
  costUsd: number;
}

interface Call {
  role: string;
  pool: string;
  model: string;
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
  cause: string | null;
}

interface Diff {
  commit: string;
  base: string | null;
  files: { path: string; patch: string }[];
  leftOut: string[];
}

interface QuotaPoint {
  at: string;
  account: string;
  pool: string;
  remainingPct: number;
  cap: number;
}

interface LeaseSpan {
  agent: string;
  ticket: string;
  task: string;
  from: string;
  to: string | null;
  ending: string | null;
}

interface Timeline {
  since: string;
  until: string;
  leases: LeaseSpan[];
  quota: QuotaPoint[];
}

interface Scan {
  trigger: string;
  startedAt: string;
  steps: { what: string; tookMs: number }[];
  buckets: Record<string, number>;
  decisions: string[];
  error: string | null;
}

interface Scanner {
  state: string;
  projects: {
    repo: string;
    dispatch: boolean;
    openPrs: number;
    maxOpenPrs: number;
    budgetPct: number | null;
    scans: Scan[];
  }[];
}
