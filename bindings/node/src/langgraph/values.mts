/**
 * A graph's values as JSON in a conversation's state, with each message stored once.
 *
 * Every checkpoint holds the whole list of messages, so storing checkpoints as they come takes quadratic space. Instead,
 * a list's elements go into a *pool*: state keys with one prefix and rising numbers, which are never changed. The list
 * becomes ranges of those numbers. Long texts and large values go into one more pool.
 *
 * Values stay JSON, so that `redact` finds secrets in them. All else is an object with one tag:
 *
 *     {"$list": [NAME, [[START, STOP], ...]]}   elements in the pool NAME
 *     {"$ref": NUMBER}                          a value in the pool of values
 *     {"$items": LIST}                          a large object, as a pooled list of its entries
 *     {"$message": [CLASS, FIELDS]}             a message, as LangChain serializes it
 *     {"$json": TREE}                           what LangGraph's serializer makes of any other object
 *     {"$serde": [TYPE, BASE64]}                bytes, or anything from a serializer of the user's own
 *     {"$snapshot": VALUE}, {"$dict": [KEY, VALUE]}
 *
 * `redact` knows these tags, and the keys under `graph/`, from `src/masking/structure.rs`.
 */

import { createHash } from "node:crypto";
import { AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import { DeltaSnapshot, isDeltaSnapshot, type SerializerProtocol } from "@langchain/langgraph-checkpoint";
import type { Conversation } from "../conversation.js";
import { NotFound } from "../errors.js";
import { type Fields, isPlainObject } from "../json.js";
import { isUnchanged, snapshotOf } from "./snapshots.mjs";

export type Ranges = [start: number, stop: number][];

/** A saver's serializer, and whether it is LangGraph's own, whose JSON may be stored as it is. */
export interface Codec {
  serde: SerializerProtocol;
  isTransparent: boolean;
}

const VALUES = "graph/value/";
/** Anything shorter costs less to repeat than to refer to. */
const SHORTEST_SHARED = 256;
/** A shorter list within a value is a node's news, and no copy of the history. */
const SHORTEST_NESTED_POOLED = 3;
const FEWEST_POOLED_ITEMS = 32;
/** To read this many unwanted entries costs less than a second read. */
const WIDEST_GAP_READ = 8;

/** These are made directly where they can be, since the serializer is slow at it. */
const MESSAGE_CLASSES = new Map<string, new (fields: never) => BaseMessage>(
  Object.entries({ AIMessage, HumanMessage, SystemMessage, ToolMessage }).map(([name, kind]) => [
    `langchain_core,messages,${name}`,
    kind,
  ]),
);
const NOT_PLAIN = Symbol();

const listPool = (name: string): string => `graph/list/${JSON.stringify(name)}/`;
const keyOf = (pool: string, number: number): string => pool + String(number).padStart(9, "0");
const digestOf = (pool: string, node: unknown): string =>
  createHash("sha256").update(pool).update(JSON.stringify(node)).digest("base64");

export const isMessage = (value: unknown): value is BaseMessage => BaseMessage.isInstance(value);

export function numbersIn(ranges: Ranges): number[] {
  const numbers = [];
  for (const [start, stop] of ranges) for (let number = start; number < stop; number++) numbers.push(number);
  return numbers;
}

export function rangesOf(numbers: number[], gap = 0): Ranges {
  const ranges: Ranges = [];
  for (const number of numbers) {
    const last = ranges.at(-1);
    if (last && number >= last[1] && number - last[1] <= gap) last[1] = number + 1;
    else ranges.push([number, number + 1]);
  }
  return ranges;
}

// oxlint-disable-next-line typescript/no-explicit-any
function tagOf(node: unknown): [tag: string, body: any] | [] {
  const keys = typeof node === "object" && node !== null && !Array.isArray(node) ? Object.keys(node) : [];
  return keys.length === 1 && keys[0]?.startsWith("$") ? [keys[0], (node as Fields)[keys[0]]] : [];
}

/** Those of a stored list, or `undefined` if the value is no pooled list. */
export function rangesIn(node: unknown): Ranges | undefined {
  const [tag, body] = tagOf(node);
  return tag === "$list" ? body[1] : Array.isArray(node) && node.length === 0 ? [] : undefined;
}

/** What is known to be in a thread's pools. It holds only while the conversation stays at `position`. */
export class Memory {
  /** Whether the transcript is known to have no edits that the list of messages lacks. */
  isInStep = false;
  readonly nextNumbers = new Map<string, number>();
  readonly keys = new Set<string>();
  /** By digest. A list may have the same element several times. */
  readonly numbers = new Map<string, number[]>();
  /** These spare serializing a message again. Nodes change messages in place, so its identity is not enough. */
  readonly messages = new WeakMap<object, { pool: string; number: number; snapshot: unknown[] }>();
  readonly recalledChannels = new Set<string>();
  /** The last list that was worked out for a `DeltaChannel`, by its ranges as JSON. */
  deltaList: [string, unknown[]] | undefined;

  constructor(public position: number) {}

  learn(pool: string, number: number, node: unknown): void {
    if (this.keys.has(keyOf(pool, number))) return;
    this.keys.add(keyOf(pool, number));
    const digest = digestOf(pool, node);
    this.numbers.set(digest, [...(this.numbers.get(digest) ?? []), number]);
  }
}

/** Reads values. Each call makes new objects, though it reads an entry of a pool only once. */
export class Decoder {
  constructor(
    readonly chat: Conversation,
    readonly codec: Codec,
    readonly memory?: Memory,
    readonly entries = new Map<string, unknown>(),
  ) {}

  async decode<T = unknown>(node: unknown): Promise<T> {
    await this.fetch(node);
    return this.#build(node) as T;
  }

  /** Reads the entries that a value refers to, and those that they do. */
  async fetch(node: unknown): Promise<void> {
    for (let nodes = [node]; nodes.length > 0;) {
      const wanted = new Map<string, Set<number>>();
      this.#findUnread(nodes, wanted);
      nodes = [];
      for (const [pool, numbers] of wanted) {
        for (const [start, stop] of rangesOf(
          [...numbers].sort((a, b) => a - b),
          WIDEST_GAP_READ,
        )) {
          for (const { key, value } of await this.chat.state({
            prefix: pool,
            before: keyOf(pool, stop),
            last: stop - start,
          })) {
            const number = Number(key.slice(pool.length));
            if (!numbers.has(number)) continue;
            this.entries.set(key, value);
            this.memory?.learn(pool, number, value);
            nodes.push(value);
          }
        }
      }
    }
  }

  #findUnread(node: unknown, wanted: Map<string, Set<number>>): void {
    if (typeof node !== "object" || node === null) return;
    const [tag, body] = tagOf(node);
    if (tag !== "$ref" && tag !== "$list") return Object.values(node).forEach((it) => this.#findUnread(it, wanted));
    const [pool, numbers] = tag === "$ref" ? [VALUES, [body]] : [listPool(body[0]), numbersIn(body[1])];
    for (const number of numbers) {
      if (this.entries.has(keyOf(pool, number))) this.#findUnread(this.entries.get(keyOf(pool, number)), wanted);
      else wanted.set(pool, (wanted.get(pool) ?? new Set()).add(number));
    }
  }

  #entry(pool: string, number: number): unknown {
    if (this.entries.has(keyOf(pool, number))) return this.entries.get(keyOf(pool, number));
    throw new NotFound(`the thread ${JSON.stringify(this.chat.id)} was deleted while it was read`, {
      code: "not_found",
    });
  }

  async #build(node: unknown): Promise<unknown> {
    if (typeof node !== "object" || node === null) return node;
    if (Array.isArray(node)) return Promise.all(node.map((item) => this.#build(item)));
    const { serde } = this.codec;
    const [tag, body] = tagOf(node);
    switch (tag) {
      case undefined:
        return Object.fromEntries((await this.#build(Object.entries(node))) as [string, unknown][]);
      case "$ref":
        return this.#build(this.#entry(VALUES, body));
      case "$list":
        return Promise.all(numbersIn(body[1]).map((number) => this.#element(listPool(body[0]), number)));
      case "$items":
        return Object.fromEntries(((await this.#build(body)) as Fields[]).flatMap(Object.entries));
      case "$message": {
        const [Message, fields] = [MESSAGE_CLASSES.get(String(body[0])), this.#plain(body[1])];
        if (Message && fields !== NOT_PLAIN) return new Message(fields as never);
        const tree = { lc: 1, type: "constructor", id: body[0], kwargs: await this.#build(body[1]) };
        return serde.loadsTyped("json", JSON.stringify(tree));
      }
      case "$json":
        return serde.loadsTyped("json", JSON.stringify(await this.#build(body)));
      case "$serde":
        return serde.loadsTyped(body[0], new Uint8Array(Buffer.from(body[1], "base64")));
      case "$snapshot":
        return new DeltaSnapshot(await this.#build(body));
      case "$dict":
        return { [body[0]]: await this.#build(body[1]) };
      default:
        throw new Error(`a checkpoint of ${JSON.stringify(this.chat.id)} holds ${tag}, which this package cannot read`);
    }
  }

  /** A part of a serialized message, if the serializer would make nothing else of it. */
  #plain(node: unknown): unknown {
    if (typeof node !== "object" || node === null) return node;
    const { $ref, lc, type } = node as Fields;
    if (typeof $ref === "number" && tagOf(node)[0]) return this.#plain(this.#entry(VALUES, $ref));
    if (lc === 2 && type === "undefined") return undefined;
    const copy = (Array.isArray(node) ? [] : {}) as Fields;
    for (const key in node) {
      const item = /^(lc$|\$|__)/.test(key) ? NOT_PLAIN : this.#plain((node as Fields)[key]);
      if (item === NOT_PLAIN) return NOT_PLAIN;
      copy[key] = item;
    }
    return copy;
  }

  async #element(pool: string, number: number): Promise<unknown> {
    const element = await this.#build(this.#entry(pool, number));
    if (isMessage(element)) this.memory?.messages.set(element, { pool, number, snapshot: snapshotOf(element) });
    return element;
  }
}

/** Encodes the values of one write, which must store `entries` with them. */
export class Encoder {
  readonly entries = new Map<string, unknown>();
  /** The objects that the value at hand lies in. The serializer knows what to do with a cycle. */
  readonly #ancestors = new Set<unknown>();

  constructor(
    readonly chat: Conversation,
    readonly codec: Codec,
    readonly memory: Memory,
  ) {}

  /** One that also knows the entries which are not stored yet. */
  decoder(): Decoder {
    return new Decoder(this.chat, this.codec, this.memory, new Map(this.entries));
  }

  /** Learns what a channel's stored value refers to, so that its next version can share that. */
  async recall(channel: string, node: unknown): Promise<void> {
    if (node === undefined || this.memory.recalledChannels.has(channel)) return;
    this.memory.recalledChannels.add(channel);
    await this.decoder().fetch(node);
  }

  /** A channel's value, in a form that is cheap to repeat in each checkpoint in which it stays the same. */
  async channel(name: string, value: unknown): Promise<unknown> {
    // A number is smaller than its key in a pool would be.
    const isWorthPooling = (element: unknown): boolean => typeof element === "object" || typeof element === "string";
    if (Array.isArray(value) && value.length > 0 && value.every(isWorthPooling)) return this.#list(name, value);
    if (isPlainObject(value) && Object.keys(value).length >= FEWEST_POOLED_ITEMS) {
      return {
        $items: await this.#list(
          name,
          Object.entries(value).map(([key, item]) => ({ [key]: item })),
        ),
      };
    }
    const node = await this.encode(value, name);
    return JSON.stringify(node).length < SHORTEST_SHARED ? node : { $ref: await this.#pooled(VALUES, node) };
  }

  /** Any value. With a name, lists of messages in it are pooled, under that name or their nearest key. */
  async encode(value: unknown, name?: string): Promise<unknown> {
    const isLongList = Array.isArray(value) && value.length >= SHORTEST_NESTED_POOLED;
    if (name !== undefined && isLongList && value.every(isMessage)) return this.#list(name, value);
    if (!this.codec.isTransparent) return this.#serialized(value);

    if (typeof value === "string")
      return value.length < SHORTEST_SHARED ? value : { $ref: await this.#pooled(VALUES, value) };
    if (value === null || typeof value === "boolean" || Number.isFinite(value)) return value;
    if (isDeltaSnapshot(value)) return { $snapshot: await this.encode(value.value, name) };
    // The serializer makes the same of it.
    const { lg_name: kind, node, args, timeout }: Fields = Object(value);
    if (kind === "Send") return this.encode({ node, args, ...(timeout !== undefined && { timeout }) }, name);
    const isContainer = Array.isArray(value) || (isPlainObject(value) && typeof value.toJSON !== "function");
    if (!isContainer || this.#ancestors.has(value)) return this.#serialized(value);

    this.#ancestors.add(value);
    const entries: [string, unknown][] = [];
    for (const [key, item] of Object.entries(Array.isArray(value) ? [...value] : value)) {
      // The texts of a message's parts stay side by side, where a secret that spans two of them can be found.
      const isPartsText = key === "text" && typeof item === "string" && "type" in value;
      entries.push([key, isPartsText ? item : await this.encode(item, Array.isArray(value) ? name : name && key)]);
    }
    this.#ancestors.delete(value);
    if (Array.isArray(value)) return entries.map(([, item]) => item);
    return entries.length === 1 && entries[0]?.[0].startsWith("$")
      ? { $dict: entries[0] }
      : Object.fromEntries(entries);
  }

  async #serialized(value: unknown): Promise<unknown> {
    const [type, data] = await this.codec.serde.dumpsTyped(value);
    if (!this.codec.isTransparent || type !== "json") return { $serde: [type, Buffer.from(data).toString("base64")] };
    const tree = JSON.parse(Buffer.from(data).toString() || '{"lc":2,"type":"undefined"}');
    return isMessage(value) && tree.lc === 1
      ? { $message: [tree.id, await this.encode(tree.kwargs)] }
      : { $json: await this.encode(tree) };
  }

  async #list(channel: string, elements: unknown[]): Promise<Fields> {
    // A state key is limited, and lists that share a pool are still stored correctly.
    const name = channel.slice(0, 100);
    const pool = listPool(name);
    const numbers = new Set<number>();
    for (const element of elements) {
      const known = this.memory.messages.get(element as object);
      if (known?.pool === pool && !numbers.has(known.number) && isUnchanged(element, known.snapshot)) {
        numbers.add(known.number);
        continue;
      }
      const snapshot = isMessage(element) && snapshotOf(element);
      const number = await this.#pooled(pool, await this.encode(element), numbers);
      if (snapshot) this.memory.messages.set(element as object, { pool, number, snapshot });
      numbers.add(number);
    }
    return { $list: [name, rangesOf([...numbers])] };
  }

  async #pooled(pool: string, node: unknown, taken?: Set<number>): Promise<number> {
    const known = this.memory.numbers.get(digestOf(pool, node))?.find((number) => !taken?.has(number));
    if (known !== undefined) return known;
    let number = this.memory.nextNumbers.get(pool);
    if (number === undefined) {
      const [last] = await this.chat.state({ prefix: pool, last: 1 });
      number = last ? Number(last.key.slice(pool.length)) + 1 : 0;
    }
    this.memory.nextNumbers.set(pool, number + 1);
    this.memory.learn(pool, number, node);
    this.entries.set(keyOf(pool, number), node);
    return number;
  }
}
