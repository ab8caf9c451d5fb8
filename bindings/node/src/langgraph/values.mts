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

import { AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage } from "@langchain/core/messages";
import { DeltaSnapshot, isDeltaSnapshot, type SerializerProtocol } from "@langchain/langgraph-checkpoint";
import type { Conversation } from "../conversation.js";
import { NotFound } from "../errors.js";
import { type Fields, isPlainObject } from "../json.js";
import { type Memory, Pool, type Template } from "./memory.mjs";
import { copyOf, isUnchanged, snapshotOf } from "./snapshots.mjs";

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

/** These are made directly where they can be, since the serializer is slow at it. */
const MESSAGE_CLASSES = new Map<string, Template["Message"]>(
  Object.entries({ AIMessage, HumanMessage, SystemMessage, ToolMessage }).map(([name, kind]) => [
    `langchain_core,messages,${name}`,
    kind,
  ]),
);
const NOT_PLAIN = Symbol();

const listPool = (name: string): string => `graph/list/${JSON.stringify(name)}/`;
const keyOf = (pool: string, number: number): string => pool + String(number).padStart(9, "0");

export const isMessage = (value: unknown): value is BaseMessage => BaseMessage.isInstance(value);

export function numbersIn(ranges: Ranges): number[] {
  const numbers = [];
  for (const [start, stop] of ranges) for (let number = start; number < stop; number++) numbers.push(number);
  return numbers;
}

export function rangesOf(numbers: Iterable<number>): Ranges {
  const ranges: Ranges = [];
  let last: Ranges[number] | undefined;
  for (const number of numbers) {
    if (last?.[1] === number) last[1] += 1;
    else ranges.push((last = [number, number + 1]));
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

/** Where to look for an element's earlier version: under a message's ID, or else its index. */
const slotOf = (element: unknown, index: number): string | number => {
  const id = (element as Fields | null)?.id;
  return typeof id === "string" ? id : index;
};

/** Reads values. Each call makes new objects, though it reads an entry of a pool only once. */
export class Decoder {
  readonly #entries = new Map<string, Map<number, unknown>>();
  readonly #pools: Map<string, Pool>;

  constructor(
    readonly chat: Conversation,
    readonly codec: Codec,
    readonly memory?: Memory,
    readonly unstored?: ReadonlyMap<string, unknown>,
  ) {
    this.#pools = memory?.pools ?? new Map();
  }

  decode<T = unknown>(node: unknown): Promise<T> {
    return this.#build(node) as Promise<T>;
  }

  #entriesOf(pool: string): Map<number, unknown> {
    const entries = this.#entries.get(pool) ?? new Map<number, unknown>();
    this.#entries.set(pool, entries);
    return entries;
  }

  /** The entries of a pool that it has read, which now include these. */
  async #read(pool: string, numbers: number[]): Promise<Map<number, unknown>> {
    const entries = this.#entriesOf(pool);
    for (const number of this.unstored ? numbers : []) {
      if (this.unstored?.has(keyOf(pool, number))) entries.set(number, this.unstored.get(keyOf(pool, number)));
    }
    const missing = numbers.filter((number) => !entries.has(number));
    if (missing.length === 0) return entries;
    const found = await this.chat._read<{ entries: Fields; values: Fields }>("pool", {
      pool,
      numbers: rangesOf(missing),
    });
    this.#keep(pool, found.entries);
    this.#keep(VALUES, found.values);
    if (missing.every((number) => entries.has(number))) return entries;
    throw new NotFound(`the thread ${JSON.stringify(this.chat.id)} was deleted while it was read`, {
      code: "not_found",
    });
  }

  #keep(pool: string, nodes: Fields): void {
    for (const [number, node] of Object.entries(nodes)) {
      this.#entriesOf(pool).set(Number(number), node);
      if (this.memory) Pool.in(this.#pools, pool).learn(Number(number), node);
    }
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
        return this.#build((await this.#read(VALUES, [body])).get(body));
      case "$list":
        return this.#list(listPool(body[0]), numbersIn(body[1]));
      case "$items":
        return Object.fromEntries(((await this.#build(body)) as Fields[]).flatMap(Object.entries));
      case "$message": {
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

  async #list(prefix: string, numbers: number[]): Promise<unknown[]> {
    const pool = Pool.in(this.#pools, prefix);
    const missing = numbers.filter((number) => !pool.templates.has(number));
    const entries = await this.#read(prefix, missing);
    const elements: unknown[] = [];
    for (const number of numbers) {
      const template = pool.templates.get(number) ?? this.#template(entries.get(number));
      const element = template
        ? new template.Message(copyOf(template.fields) as never)
        : await this.#build(entries.get(number));
      if (template && !pool.templates.has(number)) pool.templates.set(number, template);
      const slot = slotOf(element, elements.length);
      if (this.memory && (!template || pool.slots.get(slot)?.template !== template)) {
        pool.slots.set(slot, { number, snapshot: snapshotOf(element), template });
      }
      elements.push(element);
    }
    return elements;
  }

  #template(node: unknown): Template | undefined {
    const [tag, body] = tagOf(node);
    const Message = tag === "$message" ? MESSAGE_CLASSES.get(String(body[0])) : undefined;
    const fields = Message && this.#plain(body[1]);
    return Message && fields !== NOT_PLAIN ? { Message, fields } : undefined;
  }

  /** A part of a serialized message, if the serializer would make nothing else of it. */
  #plain(node: unknown): unknown {
    if (typeof node !== "object" || node === null) return node;
    const { $ref, lc, type } = node as Fields;
    if (typeof $ref === "number" && tagOf(node)[0]) return this.#plain(this.#entriesOf(VALUES).get($ref) ?? NOT_PLAIN);
    if (lc === 2 && type === "undefined") return undefined;
    const copy = (Array.isArray(node) ? [] : {}) as Fields;
    for (const key in node) {
      const item = /^(lc$|\$|__lc_|__proto__$)/.test(key) ? NOT_PLAIN : this.#plain((node as Fields)[key]);
      if (item === NOT_PLAIN) return NOT_PLAIN;
      copy[key] = item;
    }
    return copy;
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
    /** Whether its channels are the root graph's, whose lists say which messages are worth remembering. */
    readonly isRoot: boolean,
  ) {}

  /** One that also knows the entries which are not stored yet. */
  decoder(): Decoder {
    return new Decoder(this.chat, this.codec, this.memory, this.entries);
  }

  /** Learns what a channel's stored value refers to, so that its next version can share that. */
  async recall(channel: string, node: unknown): Promise<void> {
    if (node === undefined || this.memory.recalledChannels.has(channel)) return;
    this.memory.recalledChannels.add(channel);
    await this.decoder().decode(node);
  }

  /** A channel's value, in a form that is cheap to repeat in each checkpoint in which it stays the same. */
  async channel(name: string, value: unknown): Promise<unknown> {
    // A number is smaller than its key in a pool would be.
    const isWorthPooling = (element: unknown): boolean => typeof element === "object" || typeof element === "string";
    if (Array.isArray(value) && value.length > 0 && value.every(isWorthPooling))
      return this.#list(name, value, this.isRoot);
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

  async #list(channel: string, elements: unknown[], dropsSpare = false): Promise<Fields> {
    // A state key is limited, and lists that share a pool are still stored correctly.
    const name = channel.slice(0, 100);
    const pool = Pool.in(this.memory.pools, listPool(name));
    const numbers = new Set<number>();
    for (const element of elements) {
      const slot = slotOf(element, numbers.size);
      let known = pool.slots.get(slot);
      if (known === undefined || numbers.has(known.number) || !isUnchanged(element, known.snapshot)) {
        // The snapshot comes first: the next node runs meanwhile, and a change between the two must show as one.
        const snapshot = snapshotOf(element);
        known = { snapshot, number: await this.#pooled(listPool(name), await this.encode(element), numbers) };
        pool.slots.set(slot, known);
      }
      numbers.add(known.number);
    }
    if (dropsSpare) pool.dropSpare(numbers);
    return { $list: [name, rangesOf(numbers)] };
  }

  async #pooled(prefix: string, node: unknown, taken?: Set<number>): Promise<number> {
    const pool = Pool.in(this.memory.pools, prefix);
    const known = pool.numbersOf(node).find((number) => !taken?.has(number));
    if (known !== undefined) return known;
    if (pool.nextNumber === undefined) {
      const [last] = await this.chat.state({ prefix, last: 1 });
      pool.nextNumber = last ? Number(last.key.slice(prefix.length)) + 1 : 0;
    }
    const number = pool.nextNumber++;
    pool.learn(number, node);
    this.entries.set(keyOf(prefix, number), node);
    return number;
  }
}
