// Requests to the server, and the token that they carry.

/** @import { Answers } from "./answers.js" */
/** @typedef {Record<string, string | number | string[] | undefined>} Query A list repeats its parameter. */

/** A request that failed. */
export class Failure extends Error {
  /**
   * @param {string} code The server's, or `unreachable` if it gave none.
   * @param {string} message
   * @param {boolean} isTemporary Whether the same request may succeed later.
   */
  constructor(code, message, isTemporary) {
    super(message);
    this.code = code;
    this.isTemporary = isTemporary;
  }
}

/** The token lasts as long as the tab. */
export const token = {
  get: () => sessionStorage.getItem("token"),
  /** @param {string} value */
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

/** Takes the token that a link has brought out of the address, so that no copied link or history entry has it. */
function takeTokenFromAddress() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const given = parameters.get("token");
  if (given === null) return false;
  if (isSendable(given)) token.set(given);
  parameters.delete("token");
  history.replaceState(null, "", `#${parameters}`);
  return true;
}

/**
 * A header cannot carry other characters, so no token has them.
 * @param {string} text
 */
export const isSendable = (text) => /^[!-~]+$/.test(text);

takeTokenFromAddress();
// All that the page shows may be of another scope then.
addEventListener("hashchange", () => takeTokenFromAddress() && location.reload());

/** It gets an `unauthorized` event whenever the server asks for a token. */
export const access = new EventTarget();

/**
 * The body of an answer, as the server spelled it.
 * @param {string} path With no slash in front.
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<string>}
 */
export async function getText(path, query, signal) {
  const parameters = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values ?? []].flat()) parameters.append(name, String(value));
  }
  const headers = new Headers();
  const sent = token.get();
  if (sent) headers.set("authorization", `Bearer ${sent}`);

  let response;
  let body;
  try {
    // The address is relative, so that a proxy may serve the viewer under a path of its own.
    response = await fetch(`${path}?${parameters}`, { signal, headers });
    body = await response.text();
  } catch {
    throw new Failure("unreachable", "The server cannot be reached.", true);
  }
  if (response.ok) return body;
  const error = errorIn(body);
  if (!error) throw new Failure("unreachable", `The server cannot be reached (status ${response.status}).`, true);
  // A server that makes its own token has another after a restart, and may let its owner in without.
  if (response.status === 401 && sent) {
    if (token.get() === sent) token.forget();
    return getText(path, query, signal);
  }
  if (response.status === 401) access.dispatchEvent(new Event("unauthorized"));
  throw new Failure(error.code, error.message, response.status === 503);
}

/**
 * Nothing if the body is not the server's own, but a proxy's.
 * @param {string} body
 * @returns {{code: string, message: string} | undefined}
 */
function errorIn(body) {
  try {
    const { error } = JSON.parse(body);
    return error.code ? error : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Runs one of the viewer's own operations.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Query} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name]>}
 */
export async function ask(name, query, signal) {
  return JSON.parse(await getText(`viewer/private/${name}`, query, signal));
}

/** @param {string} id */
export const pathOf = (id) => `v1/conversations/${encodeURIComponent(id)}`;
