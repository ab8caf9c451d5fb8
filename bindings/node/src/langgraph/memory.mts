/** What a saver remembers of a thread, so that a turn reads and serializes only what it adds. */

import { createHash } from "node:crypto";
import type { BaseMessage } from "@langchain/core/messages";

/** Makes copies of a stored message. It is made only of what was read, so it gives what reading would. */
export interface Template {
  Message: new (fields: never) => BaseMessage;
  fields: unknown;
}

/** An element of a list as it was when it was stored or read. Nodes change messages in place. */
interface Version {
  number: number;
  snapshot: unknown[];
  /** What it was copied from. All copies have the same snapshot. */
  template?: Template | undefined;
}

/** Trimming a list leaves twice as many elements here as it has, and this many more, before they are dropped. */
const SPARE_ELEMENTS = 64;

const digestOf = (node: unknown): string => createHash("sha256").update(JSON.stringify(node)).digest("base64");

/** What is known to be in one pool. */
export class Pool {
  nextNumber: number | undefined;
  readonly slots = new Map<string | number, Version>();
  readonly templates = new Map<number, Template>();
  readonly #learned = new Set<number>();
  readonly #byDigest = new Map<string, number[]>();

  static in(pools: Map<string, Pool>, prefix: string): Pool {
    const pool = pools.get(prefix) ?? new Pool();
    pools.set(prefix, pool);
    return pool;
  }

  /** A list may have the same element several times. */
  numbersOf(node: unknown): number[] {
    return this.#byDigest.get(digestOf(node)) ?? [];
  }

  learn(number: number, node: unknown): void {
    if (this.#learned.has(number)) return;
    this.#learned.add(number);
    const digest = digestOf(node);
    const numbers = this.#byDigest.get(digest);
    if (numbers) numbers.push(number);
    else this.#byDigest.set(digest, [number]);
  }

  /** Keeps a thread that is trimmed from gathering all its messages here. Their digests stay. */
  dropSpare(listed: ReadonlySet<number>): void {
    if (Math.max(this.slots.size, this.templates.size) <= 2 * listed.size + SPARE_ELEMENTS) return;
    for (const [slot, { number }] of this.slots) if (!listed.has(number)) this.slots.delete(slot);
    for (const number of this.templates.keys()) if (!listed.has(number)) this.templates.delete(number);
  }
}

/** It holds only while the conversation stays at `position`. */
export class Memory {
  /** Whether the transcript is known to have no edits that the list of messages lacks. */
  isInStep = false;
  /** The root graph's list, by its ranges as JSON, if the transcript has followed that and nothing since. */
  followed: string | undefined;
  /** The checkpoint that was last read or stored, which is mostly the next one's parent. */
  checkpoint: { key: string; stored: unknown } | undefined;
  /** By their prefixes. */
  readonly pools = new Map<string, Pool>();
  readonly recalledChannels = new Set<string>();
  /** The last list that was worked out for a `DeltaChannel`, by its ranges as JSON. */
  deltaList: [string, unknown[]] | undefined;

  constructor(public position: number) {}
}
