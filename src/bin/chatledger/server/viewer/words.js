// Numbers, times and sizes, in words.

/** @import { Spending, Tokens } from "./answers.js" */

const NUMBER = new Intl.NumberFormat("en");
const COST = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const SIZE = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });
const DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

/** @param {number} value */
export const number = (value) => NUMBER.format(value);

/** @param {number} cost */
export const amount = (cost) => COST.format(cost);

/**
 * @param {number} value
 * @param {string} noun
 */
export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number} bytes */
export function size(bytes) {
  if (bytes < 1024) return count(bytes, "byte");
  return bytes < 1024 ** 2 ? `${SIZE.format(bytes / 1024)} KiB` : `${SIZE.format(bytes / 1024 ** 2)} MiB`;
}

/**
 * Nothing for a time that a writer left out, or that no calendar has.
 * @param {string | number | undefined} time
 */
export function when(time) {
  const date = new Date(time ?? NaN);
  return Number.isNaN(date.getTime()) ? "" : TIME.format(date);
}

/** @param {string} time One that the store gave. */
export const day = (time) => DAY.format(new Date(time));

/** @param {string | null} name */
export const by = (name) => (name ? ` by ${name}` : "");

/** @param {...(string | false | 0 | null | undefined)} facts Those that are empty are left out. */
export const dotted = (...facts) => facts.filter(Boolean).join(" · ");

/**
 * Tokens and cost, as far as there are any. The cost has no currency, since events name none.
 * @param {Spending} spending
 */
export function spent({ tokens, cost }) {
  const total = tokens && tokens.input + tokens.output + tokens.reasoning + tokens.cache.read + tokens.cache.write;
  return dotted(total && count(total, "token"), cost && `cost ${amount(cost)}`);
}

/** @param {Tokens} tokens */
export function tokenKinds({ input, output, reasoning, cache }) {
  return { input, output, reasoning, "cache read": cache.read, "cache write": cache.write };
}

/** @param {Spending} spending */
export function tokensByKind({ tokens }) {
  const kinds = Object.entries(tokens ? tokenKinds(tokens) : {});
  return dotted(...kinds.map(([kind, figure]) => figure > 0 && `${number(figure)} ${kind}`));
}
