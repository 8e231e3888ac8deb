// Requests to the coordinator: those that read, with their answers, and those that act.

import { isOffline, redraw, store } from "./store.js";

/** This is longer than a drain takes. */
const ACTION_TIMEOUT_MS = 15_000;
const OUTCOME_MS = 8000;
const RETRY_MS = 5000;

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

/**
 * @param {string} path
 * @param {RequestInit} [init]
 */
export async function request(path, init) {
  // Another tab may have been opened with a newer token.
  const authorization = `Bearer ${localStorage.getItem("token") ?? given}`;
  const headers = { authorization, "content-type": "application/json" };
  const response = await fetch(`api/${path}`, { ...init, headers });
  if (!response.ok) throw new Error(await response.text(), { cause: response.status });
  return response;
}

/**
 * The coordinator's own words, if it has answered. A browser's words would mean nothing to the reader.
 * @param {Error} error
 */
function describe(error) {
  if (typeof error.cause === "number" && error.message) return error.message;
  return isOffline() ? "This device is offline." : "The coordinator did not answer.";
}

/** @type {Map<string, { version: unknown, value?: any, error?: string, isUsed: boolean }>} */
const answers = new Map();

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
      .catch((error) => {
        setTimeout(() => (answer.version = undefined), RETRY_MS);
        return { error: describe(error) };
      })
      // On a slow link, every answer may be overtaken by the next request.
      .then((result) => (answer.version === version || !answer.value) && Object.assign(answer, result))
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
    .catch((error) => (artifact.error = describe(error)))
    .then(redraw);
  return artifact;
}

/**
 * Returns a version for `query` that changes this often.
 * @param {number} seconds
 */
export const every = (seconds) => Math.floor(Date.now() / 1000 / seconds);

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
}

/** Whether an action could be sent now. */
export const canAct = () => store.connection === "live" && !store.fault && store.pending === null;

/**
 * Sends a request that changes something, and returns the coordinator's message if it has one.
 * @param {Action} action
 * @returns {Promise<string | undefined>}
 */
export async function post([path, body]) {
  const signal = AbortSignal.timeout(ACTION_TIMEOUT_MS);
  return (await (await request(path, { method: "POST", body: JSON.stringify(body), signal })).json()).message;
}

/**
 * Sends actions one after another, shows their outcome for a few seconds, and says whether all were done.
 * @param {Action[]} actions
 * @param {{ name?: string, done?: string, summary?: string, undo?: () => void }} [options] `name` is that of the
 *   button that waits. `done` is shown if the coordinator answers with no message, and `summary` in place of any.
 */
export async function act(actions, { name = "", done = "", summary, undo } = {}) {
  if (!canAct()) return false;
  store.pending = name;
  redraw();
  const messages = [];
  const errors = [];
  for (const action of actions) {
    try {
      messages.push((await post(action)) ?? done);
    } catch (error) {
      const isRefusal = typeof (/** @type {Error} */ (error).cause) === "number";
      errors.push(describe(/** @type {Error} */ (error)) + (isRefusal ? "" : " That may not have been done."));
    }
  }
  const isError = errors.length > 0;
  // A message may start with a ticket's id, and a bare number reads badly.
  const text = (isError ? errors : summary ? [summary] : messages).join("; ").replace(/^(?=\d+ )/, "ticket ");
  const outcome = { text, isError, undo: isError ? undefined : undo };
  Object.assign(store, { pending: null, outcome });
  redraw();
  setTimeout(() => {
    if (store.outcome === outcome) store.outcome = null;
    redraw();
  }, OUTCOME_MS);
  return !isError;
}
