// The page's address, as `#/VIEW/SUBJECT?PARAMETERS`.

import { redraw } from "./store.js";

let visits = 0;
addEventListener("hashchange", () => (visits += 1));

/** A number that changes whenever the reader goes to another address. */
export const visit = () => visits;

/** The subject is null if it cannot be decoded. */
export function route() {
  const [, name, subject, parameters] = location.hash.match(/^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/s) ?? [];
  return { name: name || "overview", subject: decoded(subject), parameters: new URLSearchParams(parameters) };
}

/** @param {string} text */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return null;
  }
}

/**
 * @param {string} view
 * @param {string} subject
 */
export const addressOf = (view, subject) => `#/${view}/${encodeURIComponent(subject)}`;

/**
 * Changes the address with no entry in the browser's history.
 * @param {string} address
 */
export function replaceAddress(address) {
  history.replaceState(null, "", address);
  redraw();
}

/**
 * @param {string} name
 * @param {string} value An empty one takes the parameter out.
 */
export function setParameter(name, value) {
  const { parameters } = route();
  if (value) parameters.set(name, value);
  else parameters.delete(name);
  replaceAddress(`${location.hash.split("?")[0]}${parameters.size > 0 ? "?" : ""}${parameters}`);
}
