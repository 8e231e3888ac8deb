// `AGB_BLESS=1 cargo test --workspace --lib reference` makes this file from proto/.

type AgentView = {
  name: string;
  online: boolean;
  slots: number;
  diskFreeGb: number | null;
  memoryAvailableGb: number | null;
  agentProcesses: number | null;
  loadPerCore: number | null;
  slotsInUse: number;
  state: DispatchState;
  version: string;
  programs: Array<string>;
  tags: Array<string>;
  enrolled: boolean;
  peakProcesses: number | null;
  maxProcesses: number | null;
  peakMemoryGb: number | null;
  maxMemoryGb: number | null;
  minDiskGb: number | null;
  reason: string | null;
  account: string;
  credit: CreditView | null;
  lastSeen: string | null;
};

type AllowRequest = {
  ticket: string;
  commit: string | null;
};

type AnswerRequest = {
  ticket: string;
  text: string;
  question: string | null;
};

type ApproveRequest = {
  ticket: string;
  head: string | null;
  base: string | null;
  stack: boolean | null;
  others: Array<SeenPull>;
  grace: boolean;
};

type Artifacts = {
  commit: string | null;
  files: Array<string>;
  leftOut: Array<string>;
};

type Better = "higher" | "lower";

type BreakerView = {
  repo: string;
  tripped: boolean;
  trip: TripView | null;
  benched: { [key in string]: TripView };
  streaks: { [key in string]: number };
};

type CallView = {
  endedAt: string;
  agent: string;
  pool: string;
  model: string;
  onCredit: boolean;
  cause: Cause | null;
  role: Role;
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
};

type Cause = "out_of_scope" | "rails" | "empty_diff" | "conflict_markers" | "protected" | "secret" | "unfiltered" | "submodule_edited" | "gate_failed" | "gate_timed_out" | "base_red" | "tests_weakened" | "untested" | "not_improved" | "review_findings" | "too_large_to_review" | "no_answer" | "needs_consent" | "nothing_to_do" | "too_vague" | "builder_blocked" | "builder_question" | "builder_failed" | "call_timed_out" | "provider_unavailable" | "provider_refused" | "usage_limit" | "machine" | "lease_lost" | "revoked" | "conflict" | "integration_failed" | "stale" | "fix_wanted" | "publish_refused";

type ChangeKind = "fix" | "feature" | "refactor" | "docs" | "test" | "chore";

type ClearBreakerRequest = {
  project: string | null;
};

type CloseRequest = {
  ticket: string;
  version: string | null;
  grace: boolean;
};

type Consent = {
  items: Array<ConsentItem>;
  reason: string;
  diff: string;
  givenBy: string | null;
};

type ConsentItem = {
  topic: ConsentTopic;
  what: string;
  key: string;
};

type ConsentTopic = "gates" | "tests" | "behaviour";

type CoordinatorRole = "primary" | "standby";

type CoordinatorView = {
  state: DispatchState;
  role: CoordinatorRole;
  term: number;
  version: string;
  embedded: boolean;
  listen: string | null;
  parallel: boolean;
  primary: string | null;
  witness: string | null;
  failedListen: string | null;
};

type CreditView = {
  provider: string;
  slots: number;
  slotsInUse: number;
  spentTodayUsd: number;
  dailyUsd: number;
  reason: string | null;
};

type Design = {
  text: string;
  tasks: Array<string>;
  files: Array<string>;
  kind: ChangeKind | null;
};

type Diff = {
  commit: string;
  files: Array<FileDiff>;
  leftOut: Array<string>;
  base: string | null;
  isSinceSeen: boolean;
};

type DispatchState = "ACTIVE" | "DRAINING" | "PAUSED";

type DrainRequest = {
  repo: string | null;
  graceMs: number;
  wait: boolean;
  agent: string | null;
  hold: boolean;
};

type EvidenceView = {
  agent: string;
  models: { [key in string]: string };
  costUsd: number;
  needsPerson: boolean;
  isOutdated: boolean;
  commit: string;
  base: string;
  platform: string;
  sandbox: string | null;
  lane: Lane;
  round: number;
  gates: Array<GateResult>;
  verdict: Verdict | null;
  metrics: Array<Metric>;
  proof: RedThenGreen | null;
  testChanges: Array<TestChange>;
  reviews: number;
  findings: Array<Finding>;
  leftOut: Array<string>;
  kind: ChangeKind | null;
  changesNoCode: boolean;
  unexercised: Array<string>;
  consent: Consent | null;
  artifacts: Artifacts | null;
};

type ExplainRequest = {
  ticket: string;
};

type Explanation = {
  history: Array<Note>;
  failureDetail: string | null;
  keptWork: KeptWork | null;
  calls: Array<CallView>;
  evidence: EvidenceView | null;
  design: Design | null;
  reasonNamesPhase: boolean;
  account: string | null;
  failure: string | null;
  text: string;
  doubts: string | null;
  remarks: Array<RemarkView>;
  tierChoice: TierChoiceView | null;
  id: string;
  phase: Phase;
  reason: string;
  title: string;
  fullId: string;
  runId: string;
  agent: string | null;
  attempts: number;
  strikes: number;
  heldUp: boolean;
  stage: TicketStage;
  since: string;
  stalled: boolean;
  needs: Need | null;
  question: string | null;
  pull: PullView | null;
  after: Array<string>;
  issueName?: string;
  summary?: string;
  questionText?: string;
  restsOn: Array<string>;
  options: Array<string>;
  issueUrl?: string;
  pastPull?: PastPull;
  blockedBy?: string;
  version?: string;
  canTakeBack: boolean;
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
};

type FileDiff = {
  path: string;
  patch: string;
  isGenerated: boolean;
};

type Finding = {
  severity: Severity;
  file: string;
  claim: string;
};

type GateResult = {
  name: string;
  command: string;
  hasPassed: boolean;
  timeMs: number;
  tests: TestCounts | null;
  wasFlaky: boolean;
  inheritedFailures: Array<string>;
  withheldVariable: string | null;
};

type GetDiffRequest = {
  ticket: string;
  sinceSeen: boolean;
};

type Health = "green" | "yellow" | "red";

type HoldUp = {
  fullId: string;
  tickets: number;
};

type InboxPlace = {
  fullId: string;
  frees: number;
  stack: string | null;
};

type KeptWork = {
  repo: string;
  ref: string;
};

type Lane = "light" | "heavy";

type LeaseChange = "granted" | "released" | "expired" | "revoked";

type LeaseSpan = {
  agent: string;
  ticket: string;
  task: TaskKind;
  from: string;
  to: string | null;
  ending: LeaseChange | null;
  ticketName: string;
};

type LeaseView = {
  ticket: string;
  agent: string;
  fence: number;
  task: TaskKind;
  runId: string;
  since: string;
};

type LineComment = {
  path: string;
  number: number | null;
  isOnBase: boolean;
  code: string;
  text: string;
};

type LiveUpdate = {
  now: string;
  status: Status | null;
  tickets: Array<TicketView>;
  order: Array<string> | null;
  fault: string | null;
  log: LogPiece | null;
  isLast: boolean;
};

type LogPiece = {
  data: string;
  followsGap: boolean;
};

type Markup = {
  "open": string } | { "link": string } | { "text": string } | "close";

type Metric = {
  name: string;
  better: Better;
  base: number | null;
  candidate: number | null;
  verdict: Verdict;
};

type Need = "approval" | "consent" | "answer" | "retry" | "confirmation" | "look";

type Note = {
  at: string;
  ticket: string;
  text: string;
  startsAttempt: boolean;
};

type OperatorView = {
  name: string;
  joinedAt: string;
};

type PastPull = {
  number: number;
  url: string;
};

type PeriodRequest = {
  periodMs: number;
};

type Phase = "pending" | "planning" | "building" | "gating" | "reviewing" | "awaiting-consent" | "merging" | "in-review" | "merged" | "nothing-to-do" | "paused" | "blocked" | "failed" | "parked" | "cancelled";

type PoolState = "metered" | "unmetered" | "unread" | "depleted" | "suspended";

type PoolView = {
  name: string;
  account: string;
  cap: number;
  configuredCap: number;
  inUse: number;
  family: string;
  provider: string;
  state: PoolState;
  window: Span | null;
  remainingPct: number | null;
  resetsAt: string | null;
  readAt: string | null;
  reason: string | null;
  isDefaultAccount: boolean;
  isStale: boolean;
};

type ProjectView = {
  repo: string;
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
};

type PullView = {
  number: number;
  url: string;
  head: string | null;
  base: string | null;
  isUnchecked: boolean;
  isApproved: boolean;
  risk: RiskView | null;
  obstacle: string | null;
  hasChangedSinceSeen: boolean;
  isIssueEdited: boolean;
};

type QuotaPoint = {
  at: string;
  account: string;
  pool: string;
  remainingPct: number;
  cap: number;
};

type RedThenGreen = {
  files: Array<string>;
  failedOnBase: Array<string>;
};

type RemarkView = {
  author: string;
  text: string;
  place: string | null;
  reply: string | null;
};

type RetryRequest = {
  ticket: string;
  since: string | null;
  text: string | null;
};

type RiskView = {
  isLow: boolean;
  reason: string;
};

type Role = "plan" | "build" | "review";

type RunState = "running" | "stopping" | "stopped" | "finished";

type RunView = {
  id: string;
  state: RunState;
  reason: string | null;
  source: string;
  repo: string;
  base: string;
  startedAt: string;
  total: number;
  delivered: number;
  abandoned: number;
  scanned: boolean;
  planName: string | null;
  repoName: string;
  orphaned: boolean;
  endedAt: string | null;
  inputTokens: number;
  outputTokens: number;
  costUsd: number;
};

type ScanTrigger = "interval" | "finish" | "command" | "webhook";

type ScanView = {
  trigger: ScanTrigger;
  startedAt: string;
  endedAt: string;
  steps: Array<StepView>;
  buckets: { [key in string]: number };
  openPrs: number;
  decisions: Array<string>;
  error: string | null;
  tookMs: number;
};

type ScannedProject = {
  name: string;
  repo: string;
  dispatch: boolean;
  scanning: boolean;
  runId: string | null;
  openPrs: number;
  maxOpenPrs: number;
  budgetPct: number | null;
  scans: Array<ScanView>;
};

type ScannerState = "running" | "paused" | "following" | "stopped";

type ScannerView = {
  state: ScannerState;
  heartbeatAt: string | null;
  projects: Array<ScannedProject>;
};

type SeenPull = {
  ticket: string;
  head: string;
  base: string | null;
};

type SetParallelRequest = {
  parallel: boolean;
};

type SetPausedRequest = {
  paused: boolean;
  agent: string | null;
  all: boolean;
};

type SetScannerPausedRequest = {
  paused: boolean;
};

type Severity = "critical" | "high" | "medium" | "low";

type Span = "5-hour" | "weekly";

type StandbyView = {
  name: string;
  online: boolean;
  addresses: Array<string>;
  problem: string | null;
};

type Status = {
  coordinator: CoordinatorView | null;
  agents: Array<AgentView>;
  pools: Array<PoolView>;
  leases: Array<LeaseView>;
  tickets: Array<TicketView>;
  runs: Array<RunView>;
  problems: Array<string>;
  lastSeq: number;
  operators: Array<OperatorView>;
  projects: Array<ProjectView>;
  spentTodayUsd: number;
  health: Health;
  notices: Array<string>;
  scanner: ScannerView | null;
  breakers: Array<BreakerView>;
  standbys: Array<StandbyView>;
  startableClumps: number;
  inbox: Array<InboxPlace>;
  holdUps: Array<HoldUp>;
};

type StepView = {
  what: string;
  tookMs: number;
};

type TakeBackRequest = {
  ticket: string;
};

type TaskKind = "build" | "check";

type TellRequest = {
  ticket: string;
  text: string;
  lines: Array<LineComment>;
  version: string | null;
};

type TestChange = {
  what: string;
  isDeclared: boolean;
};

type TestCounts = {
  passed: number;
  failed: number;
  skipped: number;
};

type TicketPage = {
  why: Explanation;
  text: Array<Markup>;
  account: Array<Markup>;
  doubts: Array<Markup>;
};

type TicketStage = "queue" | "plan" | "build" | "gate" | "review" | "pull" | "merge" | "done";

type TicketView = {
  id: string;
  phase: Phase;
  reason: string;
  title: string;
  fullId: string;
  runId: string;
  agent: string | null;
  attempts: number;
  strikes: number;
  heldUp: boolean;
  stage: TicketStage;
  since: string;
  stalled: boolean;
  needs: Need | null;
  question: string | null;
  pull: PullView | null;
  after: Array<string>;
  issueName?: string;
  summary?: string;
  questionText?: string;
  restsOn: Array<string>;
  options: Array<string>;
  issueUrl?: string;
  pastPull?: PastPull;
  blockedBy?: string;
  version?: string;
  canTakeBack: boolean;
};

type TierChoiceView = {
  kind: string;
  tier: string;
  isRetrial: boolean;
  unit: string;
  estimates: Array<TierEstimateView>;
  reason: string;
};

type TierEstimateView = {
  tier: string;
  attempts: number;
  successes: number;
  attemptCost: number;
  mergeCost: number;
};

type Timeline = {
  since: string;
  until: string;
  leases: Array<LeaseSpan>;
  quota: Array<QuotaPoint>;
};

type TripView = {
  signature: string;
  tickets: Array<string>;
  since: string;
  trialAt: string;
};

type Verdict = "improved" | "unchanged" | "mixed" | "regressed";
