// The page's own types. Those of the coordinator's messages are generated, in types.d.ts.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "busy" | "warn" | "bad" | "idle";

/** The status of a coordinator that is running, as the one that serves the page always is. */
type LiveStatus = Status & { coordinator: CoordinatorView };

/** The request and the response of each route under `api/` that reads. */
interface Queries {
  ticket: { request: ExplainRequest; response: TicketPage };
  diff: { request: GetDiffRequest; response: Diff };
  timeline: { request: PeriodRequest; response: Timeline };
  scanner: { request: {}; response: ScannerView };
}

/** The request of each route under `api/` that changes something. */
interface Actions {
  allow: AllowRequest;
  answer: AnswerRequest;
  approve: ApproveRequest;
  "clear-breaker": ClearBreakerRequest;
  close: CloseRequest;
  drain: DrainRequest;
  parallel: SetParallelRequest;
  pause: SetPausedRequest;
  "pause-scanner": SetScannerPausedRequest;
  retry: RetryRequest;
  seen: SeenPull;
  "take-back": TakeBackRequest;
  tell: TellRequest;
}

/** One request to change something. */
type Action = { [Route in keyof Actions]: [route: Route, body: Partial<Actions[Route]>] }[keyof Actions];

/** What has been typed about a ticket. A line's `anchor` finds it in a diff. */
type Draft = { text: string; lines: (LineComment & { anchor: string })[] };

/** A piece of a line of code, with its class if it has one. */
type Token = [text: string, kind: string];
