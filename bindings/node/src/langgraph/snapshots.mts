/** Tells whether an element of a list has changed, in far less time than serializing it takes. */

import { type Fields, isPlainObject } from "../json.js";

/** A deeper value may be a cycle, and counts as changed. */
const DEEPEST = 16;
const [KEYS, END, UNKNOWN] = [Symbol(), Symbol(), Symbol()];

/**
 * Its classes, keys and values in one row, which can be compared without allocating. Of a message's `lc_kwargs` only
 * the keys count, which say what is serialized.
 */
export function snapshotOf(element: unknown): unknown[] {
  const row: unknown[] = [];
  const add = (value: unknown, depth: number): void => {
    if (typeof value !== "object" || value === null) return void row.push(value);
    const isMessage = depth === 0 && "lc_kwargs" in value && !isPlainObject(value);
    if (depth > DEEPEST || !(isMessage || Array.isArray(value) || isPlainObject(value))) return void row.push(UNKNOWN);
    row.push(Object.getPrototypeOf(value));
    for (const [key, item] of Array.isArray(value) ? value.entries() : Object.entries(value)) {
      if (typeof key === "string") row.push(key);
      if (isMessage && key === "lc_kwargs") row.push(KEYS, ...Object.keys(item as Fields), END);
      else add(item, depth + 1);
    }
    row.push(END);
  };
  add(element, 0);
  return row;
}

export const isUnchanged = (element: unknown, snapshot: unknown[]): boolean => match(element, snapshot, 0) >= 0;

/** Where the value ends in the row, or -1 if the row has another there. */
function match(value: unknown, row: unknown[], start: number): number {
  if (typeof value !== "object" || value === null) return value === row[start] ? start + 1 : -1;
  const hasValues = row[start] !== KEYS;
  if (hasValues && row[start] !== Object.getPrototypeOf(value)) return -1;
  let next = start + 1;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length && next >= 0; index++) next = match(value[index], row, next);
  } else {
    for (const key in value) {
      if (next < 0 || row[next] !== key) return -1;
      next = hasValues ? match((value as Fields)[key], row, next + 1) : next + 1;
    }
  }
  return next >= 0 && row[next] === END ? next + 1 : -1;
}

/** A deep copy of what JSON has given. It shares the texts, which `structuredClone` would copy. */
export function copyOf(value: unknown): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(copyOf);
  const copy: Fields = { ...value };
  for (const key in copy) if (typeof copy[key] === "object") copy[key] = copyOf(copy[key]);
  return copy;
}
