// The search box, and the filters under it.

import { amend, go } from "./address.js";
import { useKeys } from "./keys.js";
import { h, useLayoutEffect, useRef, useState } from "./vendor/libraries.js";

/** @import { Address } from "./address.js" */

const TYPING_MS = 200;
const STATUSES = [
  "idle",
  "running",
  "awaiting-intervention",
  "cancellation-requested",
  "completed",
  "failed",
  "denied",
  "cancelled",
];

/**
 * What an address asks of the list, as the parameters of a request. Days are the reader's own, and both count.
 * @param {Address} address
 */
export function wantedBy({ q, status, since, until }) {
  /** @type {(day: string | undefined, later: number) => number | undefined} */
  const midnight = (day, later) => {
    const date = new Date(`${day}T00:00`);
    return Number.isNaN(date.getTime()) ? undefined : date.setDate(date.getDate() + later);
  };
  return { q, status, since: midnight(since, 0), until: midnight(until, 1) };
}

/**
 * What to type in order to filter by a label.
 * @param {string} key
 * @param {string} value
 */
export const labelSearch = (key, value) => (/^\S+$/.test(value) ? `${key}=${value}` : `${key}="${value}"`);

/** @param {{address: Address}} props */
export function SearchForm({ address }) {
  const q = address.q ?? "";
  const box = useRef(/** @type {HTMLInputElement | null} */ (null));
  const timer = useRef(0);
  const [wantsFilters, setWantsFilters] = useState(false);
  const isFiltered = Boolean(address.status || address.since || address.until);
  useKeys({ "/": () => box.current?.select() });
  useLayoutEffect(() => {
    // While the timer runs, the box is ahead of the address.
    if (box.current && !timer.current && box.current.value.trim() !== q) box.current.value = q;
  }, [q]);

  function search() {
    clearTimeout(timer.current);
    timer.current = 0;
    // Back undoes a search, and not each letter of it.
    const move = q ? amend : go;
    move({ q: box.current?.value.trim() });
  }
  function onInput() {
    clearTimeout(timer.current);
    timer.current = setTimeout(search, TYPING_MS);
  }
  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    if (event.key === "Enter" && !event.isComposing) search();
    if (event.key !== "ArrowDown") return;
    event.preventDefault();
    const row = document.querySelector("#hits [aria-current]") ?? document.querySelector("nav li a[aria-current]");
    /** @type {HTMLElement | null} */ (row ?? document.querySelector("nav li a"))?.focus();
  }
  const isOpen = wantsFilters || isFiltered;
  function toggleFilters() {
    setWantsFilters(!isOpen);
    if (isFiltered) go({ status: undefined, since: undefined, until: undefined });
  }

  const placeholder = "Words, ID or label=value";
  const input = { id: "search", type: "search", placeholder, "aria-label": "Search", autocomplete: "off" };
  return h(
    "div",
    { role: "search" },
    h("input", { ...input, ref: box, onInput, onKeyDown }),
    h("button", { type: "button", "aria-expanded": isOpen, onClick: toggleFilters }, isFiltered ? "Clear" : "Filter"),
    isOpen && h(Filters, { address, onUse: () => setWantsFilters(true) }),
  );
}

/** @param {{address: Address, onUse: () => void}} props */
function Filters({ address, onUse }) {
  /** @param {Event} event */
  function onChange(event) {
    const { name, value } = /** @type {HTMLInputElement} */ (event.target);
    onUse();
    amend({ [name]: value });
  }
  const day = (/** @type {"since" | "until"} */ name) => h("input", { type: "date", name, value: address[name] ?? "" });
  const options = STATUSES.map((value) => h("option", { value }, value.replaceAll("-", " ")));
  return h(
    "div",
    { id: "filters", onChange },
    h("label", null, "Active from", day("since")),
    h("label", null, "To", day("until")),
    h(
      "select",
      { name: "status", "aria-label": "Status", value: address.status ?? "" },
      h("option", { value: "" }, "Any status"),
      options,
    ),
  );
}
