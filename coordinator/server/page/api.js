// The connection to the coordinator, and the store of all that the page has received over it.

const MAX_SILENCE_MS = 10_000;
const RETRY_MS = 1000;
const MAX_LOG_CHARS = 200_000;

export const store = {
  /** @type {LiveStatus | null} */
  status: null,
  /** @type {Map<string, TicketView>} The tickets by full id, in the order of their runs. */
  tickets: new Map(),
  /** @type {"opening" | "live" | "lost" | "refused"} */
  connection: "opening",
  /** @type {string | null} */
  fault: null,
  heardAt: 0,
  /** How far the coordinator's clock is ahead of this one. */
  skewMs: 0,
  /** @type {{ text: string, isError: boolean } | null} What came of the last action. */
  outcome: null,
};

export const now = () => Date.now() + store.skewMs;
export const redraw = () => void dispatchEvent(new Event("redraw"));

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

/**
 * @param {string} path
 * @param {RequestInit} [init]
 */
async function request(path, init) {
  // Another tab may have been opened with a newer token.
  const authorization = `Bearer ${localStorage.getItem("token") ?? given}`;
  const headers = { authorization, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...init, headers });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response;
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 * @param {(text: string) => void} onText
 */
async function read(path, signal, onText) {
  const body = /** @type {ReadableStream} */ ((await request(path, { signal })).body);
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let piece; !(piece = await reader.read()).done;) onText(piece.value);
}

/** Follows the status for as long as the page can be seen, and comes back after any break. */
export async function follow() {
  for (;;) {
    if (!document.hidden) await followOnce();
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

async function followOnce() {
  const stop = new AbortController();
  const watchdog = () => setTimeout(() => stop.abort(), MAX_SILENCE_MS);
  let timer = watchdog();
  let unread = "";
  /** @type {Error | undefined} */
  const error = await read("live", stop.signal, (text) => {
    clearTimeout(timer);
    timer = watchdog();
    const events = (unread + text).split("\n\n");
    unread = events.pop() ?? "";
    events.forEach((event) => applyUpdate(JSON.parse(event.slice("data:".length))));
    if (document.hidden) stop.abort();
  }).catch((error) => error);
  clearTimeout(timer);
  store.connection = error?.cause === 401 ? "refused" : document.hidden ? "opening" : "lost";
  redraw();
}

/** @param {LiveUpdate} update */
function applyUpdate({ now, status, tickets, order, fault }) {
  tickets.forEach((ticket) => store.tickets.set(ticket.fullId, ticket));
  if (order) {
    const known = store.tickets;
    store.tickets = new Map(order.map((id) => [id, /** @type {TicketView} */ (known.get(id))]));
  }
  const skewMs = Date.parse(now) - Date.now();
  // Times are exact only to the second, so following each small change would make every age flicker.
  if (Math.abs(skewMs - store.skewMs) > 2000) store.skewMs = skewMs;
  Object.assign(store, { connection: "live", fault, heardAt: Date.now(), status: status ?? store.status });
  redraw();
}

/** @type {Map<string, { version: unknown, value?: any, error?: string, isUsed: boolean }>} */
const answers = new Map();
/** @type {{ key: string, fullId: string, text: string, stop: AbortController, isUsed: boolean } | null} */
let log = null;

/**
 * Returns the latest response of a route. The request is sent again whenever `version` changes.
 * @template {keyof Queries} Route
 * @param {Route} path
 * @param {Queries[Route]["request"]} parameters
 * @param {unknown} version
 * @returns {{ value?: Queries[Route]["response"], error?: string }}
 */
export function query(path, parameters, version) {
  const address = `${path}?${new URLSearchParams(/** @type {Record<string, string>} */ (parameters))}`;
  const answer = answers.get(address) ?? { version: undefined, isUsed: true };
  answers.set(address, Object.assign(answer, { isUsed: true }));
  if (store.connection !== "live") {
    answer.version = undefined;
  } else if (answer.version !== version) {
    answer.version = version;
    request(address)
      .then(async (response) => ({ value: await response.json(), error: undefined }))
      .catch((error) => ({ error: error.message }))
      .then((result) => answer.version === version && Object.assign(answer, result))
      .then(redraw);
  }
  return answer;
}

/** @type {Map<string, { url?: string, error?: string, isUsed: boolean }>} */
const artifacts = new Map();

/**
 * Returns an address for one of a ticket's pictures. An `img` cannot send the token itself.
 * @param {string} ticket
 * @param {string} path
 * @param {unknown} version
 */
export function artifactOf(ticket, path, version) {
  const address = `artifact?${new URLSearchParams({ ticket, path })}`;
  const key = `${address} ${version}`;
  const known = artifacts.get(key);
  if (known) return Object.assign(known, { isUsed: true });
  /** @type {{ url?: string, error?: string, isUsed: boolean }} */
  const artifact = { isUsed: true };
  artifacts.set(key, artifact);
  request(address)
    .then((response) => response.blob())
    .then((blob) => artifacts.get(key) === artifact && (artifact.url = URL.createObjectURL(blob)))
    .catch((error) => (artifact.error = error.message))
    .then(redraw);
  return artifact;
}

/**
 * Returns a version for `query` that changes this often.
 * @param {number} seconds
 */
export const every = (seconds) => Math.floor(Date.now() / 1000 / seconds);

/**
 * Returns the end of a ticket's log, as it grows. A stream ends when its ticket settles.
 * @param {TicketView} ticket
 */
export function logOf({ fullId, attempts }) {
  const key = `${fullId} ${attempts} ${store.connection}`;
  if (log?.key !== key) {
    log?.stop.abort();
    const own = {
      key,
      fullId,
      text: log?.fullId === fullId ? log.text : "",
      stop: new AbortController(),
      isUsed: true,
    };
    let text = "";
    log = own;
    read(`log?ticket=${encodeURIComponent(fullId)}`, own.stop.signal, (piece) => {
      own.text = text = (text + piece).slice(-MAX_LOG_CHARS);
      redraw();
    }).catch(() => {});
  }
  return Object.assign(log, { isUsed: true }).text;
}

/** Forgets whatever no view has asked for since the last call. */
export function forgetUnused() {
  for (const [address, answer] of answers) {
    if (!answer.isUsed) answers.delete(address);
    answer.isUsed = false;
  }
  for (const [key, artifact] of artifacts) {
    if (!artifact.isUsed && artifacts.delete(key)) URL.revokeObjectURL(artifact.url ?? "");
    artifact.isUsed = false;
  }
  if (log?.isUsed) return void (log.isUsed = false);
  log?.stop.abort();
  log = null;
}

/**
 * Sends an action to the coordinator, and shows its outcome for a few seconds.
 * @param {Action} action
 */
export async function act([path, body, { done = "", prefix = "" } = {}]) {
  const outcome = await request(path, { method: "POST", body: JSON.stringify(body) })
    .then(async (response) => ({ text: prefix + ((await response.json()).message ?? done), isError: false }))
    .catch((error) => ({ text: error.message, isError: true }));
  store.outcome = outcome;
  redraw();
  setTimeout(() => {
    if (store.outcome === outcome) store.outcome = null;
    redraw();
  }, 8000);
}
