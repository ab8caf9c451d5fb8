/** Tells whether a message has changed in place, in far less time than serializing it takes. */

import { type Fields, isPlainObject } from "../json.js";

/** A deeper value may be a cycle, and counts as changed. */
const DEEPEST = 16;
const [ARRAY, OBJECT, END, UNKNOWN] = [Symbol(), Symbol(), Symbol(), Symbol()];

/** Its keys and values in one row, which can be compared without allocating. `lc_kwargs` only repeats the others. */
export function snapshotOf(message: object): unknown[] {
  const row: unknown[] = [];
  const add = (value: unknown, depth: number): void => {
    if (typeof value !== "object" || value === null) return void row.push(value);
    if (depth > DEEPEST || !(depth === 0 || Array.isArray(value) || isPlainObject(value)))
      return void row.push(UNKNOWN);
    row.push(Array.isArray(value) ? ARRAY : OBJECT);
    for (const key in value) {
      if (depth === 0 && key === "lc_kwargs") continue;
      row.push(key);
      add((value as Fields)[key], depth + 1);
    }
    row.push(END);
  };
  add(message, 0);
  return row;
}

export const isUnchanged = (message: unknown, snapshot: unknown[]): boolean => match(message, snapshot, 0) >= 0;

/** Where the value ends in the row, or -1 if the row has another there. */
function match(value: unknown, row: unknown[], start: number): number {
  if (typeof value !== "object" || value === null) return value === row[start] ? start + 1 : -1;
  if (row[start] !== (Array.isArray(value) ? ARRAY : OBJECT)) return -1;
  let next = start + 1;
  for (const key in value) {
    if (start === 0 && key === "lc_kwargs") continue;
    next = row[next] === key ? match((value as Fields)[key], row, next + 1) : -1;
    if (next < 0) return -1;
  }
  return row[next] === END ? next + 1 : -1;
}
