// The address holds all that decides what is shown, so a link, a reload and Back give the same view.
// It is all behind the `#`, which keeps queries and IDs out of a proxy's log of page loads.

import { useLayoutEffect, useState } from "./vendor/libraries.js";

/**
 * @typedef {object} Address
 * @property {string} [id] The open conversation.
 * @property {number} [at] The position that it is read at. Without one it is live.
 * @property {number} [message] A position in the chosen message's section.
 * @property {string} [top] How far the reader has scrolled, if that is not to the chosen message.
 * @property {string} [panel] `evidence` or `context`.
 * @property {string} [for] The provider whose context is shown.
 * @property {number} [page] The panel's, from 1.
 * @property {string} [q] What is in the search box.
 * @property {string} [status] With the two days, the list's filters.
 * @property {string} [since]
 * @property {string} [until]
 */

/** A panel shows something else once one of these changes, and so starts at its first page. */
const PAGED = ["id", "message", "panel", "for"];

/** @type {Set<() => void>} */
const listeners = new Set();
/** Counts the times that the reader has asked for a place which the address may have named already. */
let jumps = 0;
/** @type {Map<string, string>} For each conversation that this tab has shown, its last address. */
const lastAddresses = new Map();

/** @returns {Address} */
function parse(hash = location.hash) {
  const parameters = new URLSearchParams(hash.slice(1));
  const text = (/** @type {string} */ name) => parameters.get(name) || undefined;
  const whole = (/** @type {string} */ name) => (/^\d{1,15}$/.test(text(name) ?? "") ? Number(text(name)) : undefined);
  return {
    id: text("id"),
    at: whole("at"),
    message: whole("message"),
    top: text("top"),
    panel: text("panel"),
    for: text("for"),
    page: whole("page"),
    q: text("q"),
    status: text("status"),
    since: text("since"),
    until: text("until"),
  };
}

/**
 * The present address with changes. `undefined` removes a member. A link is drawn long before it is followed, so it
 * leaves out `top`, and the transcript then notes that again.
 * @param {Address} changes
 */
export function linkWith(changes) {
  const now = parse();
  const page = PAGED.some((name) => name in changes) ? undefined : now.page;
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries({ ...now, top: undefined, page, ...changes })) {
    if (value !== undefined && value !== "") parameters.set(name, String(value));
  }
  return `#${parameters}`;
}

/**
 * The address of another conversation, or with no ID that of the list. The search stays.
 * @param {string | undefined} id
 * @param {Address} [place]
 */
export const linkTo = (id, place) => linkWith({ id, at: undefined, message: undefined, panel: undefined, ...place });

/**
 * The address of a conversation as the reader left it, if this tab has shown it.
 * @param {string} id
 */
export function linkBackTo(id) {
  if (!lastAddresses.has(id)) return undefined;
  const { at, message, top } = parse(lastAddresses.get(id));
  return linkTo(id, { at, message, top });
}

// `hashchange` comes only later, and until then the page would draw the address from before.
const announce = () => listeners.forEach((listener) => listener());

/** @param {Address} changes */
export function go(changes) {
  location.assign(linkWith(changes));
  announce();
}

/**
 * Like `go`, for a step too small for Back to undo.
 * @param {Address} changes
 */
export function amend(changes) {
  location.replace(linkWith(changes));
  announce();
}

/**
 * Like `go`, and the transcript moves even if the address is the one that the reader has scrolled away from.
 * @param {Address} changes
 */
export function jumpTo(changes) {
  jumps += 1;
  go(changes);
}

/**
 * Puts into the address where the reader is. Nothing is drawn because of it.
 * @param {string} id
 * @param {string | undefined} top
 */
export function noteTop(id, top) {
  if (parse().id !== id) return;
  if (parse().top !== top) history.replaceState(null, "", linkWith({ top }));
  lastAddresses.set(id, location.hash);
}

/** @returns {Address & {jumps: number}} */
export function useAddress() {
  const [, setState] = useState("");
  useLayoutEffect(() => {
    const update = () => setState(`${jumps} ${location.hash}`);
    /** @param {HashChangeEvent} event */
    function onHashChange(event) {
      // Only Back, a way back or an address that was pasted brings a `top`.
      if (parse(new URL(event.newURL).hash).top) jumps += 1;
      update();
    }
    /** @param {MouseEvent} event */
    function onClick(event) {
      const link = event.target instanceof Element ? event.target.closest("a") : null;
      if (link?.getAttribute("href") !== linkWith({}) || event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      jumpTo({});
    }
    update();
    listeners.add(update);
    addEventListener("hashchange", onHashChange);
    addEventListener("click", onClick);
    return () => {
      listeners.delete(update);
      removeEventListener("hashchange", onHashChange);
      removeEventListener("click", onClick);
    };
  }, []);
  return { ...parse(), jumps };
}
