// The page's own types. Those of the coordinator's messages are generated, in types.d.ts.

type Child = Node | string | number | false | null | undefined | Child[];
type Tone = "good" | "busy" | "warn" | "bad" | "idle";

/** The status of a coordinator that is running, as the one that serves the page always is. */
type LiveStatus = Status & { coordinator: CoordinatorView };

/** The request and the response of each route under `api/` that reads. */
interface Queries {
  ticket: { request: ExplainRequest; response: Explanation };
  diff: { request: ExplainRequest; response: Diff };
  timeline: { request: PeriodRequest; response: Timeline };
  scanner: { request: {}; response: ScannerView };
}

/** The request of each route under `api/` that changes something. */
interface Actions {
  allow: AllowRequest;
  answer: AnswerRequest;
  approve: ApproveRequest;
  "clear-breaker": ClearBreakerRequest;
  drain: DrainRequest;
  parallel: SetParallelRequest;
  pause: SetPausedRequest;
  retry: RetryRequest;
}

/**
 * One request to change something. `done` is shown if the coordinator answers with no message, and
 * `prefix` is put in front of a message that it does give.
 */
type Action = {
  [Route in keyof Actions]: [route: Route, body: Partial<Actions[Route]>, wording?: { done?: string; prefix?: string }];
}[keyof Actions];
