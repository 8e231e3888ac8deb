// The page's one stream. It has the status, and the log of the ticket whose page is open.

import { request } from "./api.js";
import { isOffline, redraw, store } from "./store.js";

const MAX_SILENCE_MS = 10_000;
const RETRY_MS = 1000;
const MAX_LOG_CHARS = 200_000;
const TAB = String(Math.random());

/** @type {{ fullId: string | null, text: string, isCut: boolean }} */
const log = { fullId: null, text: "", isCut: false };
let stream = new AbortController();

/**
 * Has the stream carry this ticket's log, or none.
 * @param {string | null} fullId
 */
export function followLog(fullId) {
  if (log.fullId === fullId) return;
  Object.assign(log, { fullId, text: "", isCut: false });
  stream.abort("switch");
}

/** Returns the end of that log, as it grows. */
export const followedLog = () => log;

/**
 * A browser has few connections, so a hidden page gives up its own. The last one that was seen keeps
 * it for a command's coordinator, which is gone once it has sent the end of its run.
 */
function wantsStream() {
  if (!document.hidden && localStorage.getItem("last tab") !== TAB) localStorage.setItem("last tab", TAB);
  return !document.hidden || (store.status?.coordinator.embedded && localStorage.getItem("last tab") === TAB);
}

/** Follows the status for as long as that is wanted, and comes back after any break. */
export async function follow() {
  addEventListener("offline", () => isOffline() && stream.abort());
  for (;;) {
    if (wantsStream() && (await followOnce()) === "switch") continue;
    await new Promise((resume) => setTimeout(resume, RETRY_MS));
  }
}

async function followOnce() {
  const own = (stream = new AbortController());
  const watchdog = () => setTimeout(() => own.abort(), MAX_SILENCE_MS);
  let timer = watchdog();
  let status;
  try {
    const address = log.fullId ? `live?${new URLSearchParams({ log: log.fullId })}` : "live";
    const body = /** @type {ReadableStream} */ ((await request(address, { signal: own.signal })).body);
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    const decoder = new TextDecoder();
    let unread = "";
    let isFirst = true;
    for (let piece; !(piece = await reader.read()).done && !own.signal.aborted;) {
      clearTimeout(timer);
      timer = watchdog();
      const events = (unread + piece.value).split("\n\n");
      unread = events.pop() ?? "";
      for (const event of events) {
        /** @type {LiveUpdate} */
        const update = JSON.parse(event.slice("data:".length));
        if (update.log) addToLog(update.log, isFirst, decoder);
        applyUpdate(update);
        isFirst = false;
      }
      if (!wantsStream()) own.abort();
    }
  } catch (error) {
    status = /** @type {Error} */ (error)?.cause;
  }
  clearTimeout(timer);
  if (own.signal.reason === "switch") return "switch";
  if (status === 401) store.connection = "refused";
  else if (store.connection !== "ended") store.connection = document.hidden ? "opening" : "lost";
  redraw();
}

/**
 * @param {LogPiece} piece
 * @param {boolean} isFirst Each stream starts the log anew.
 * @param {TextDecoder} decoder
 */
function addToLog({ data, followsGap }, isFirst, decoder) {
  const bytes = Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0));
  const startsAnew = isFirst || followsGap;
  const text = (startsAnew ? "" : log.text) + decoder.decode(bytes, { stream: true });
  log.isCut = (startsAnew ? followsGap : log.isCut) || text.length > MAX_LOG_CHARS;
  log.text = text.slice(-MAX_LOG_CHARS);
}

/** @param {LiveUpdate} update */
function applyUpdate({ now, status, tickets, order, fault, isLast }) {
  tickets.forEach((ticket) => store.tickets.set(ticket.fullId, ticket));
  if (order) {
    const known = store.tickets;
    store.tickets = new Map(order.map((id) => [id, /** @type {TicketView} */ (known.get(id))]));
  }
  const skewMs = Date.parse(now) - Date.now();
  // Times are exact only to the second, so following each small change would make every age flicker.
  if (Math.abs(skewMs - store.skewMs) > 2000) store.skewMs = skewMs;
  const connection = isLast ? "ended" : "live";
  Object.assign(store, { connection, fault, heardAt: Date.now(), status: status ?? store.status });
  redraw();
}
