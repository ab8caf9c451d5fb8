/**
 * A checkpointer for LangGraph.
 *
 * ```ts
 * const saver = new Saver(store);
 * const graph = builder.compile({ checkpointer: saver }).withConfig({ callbacks: [saver.callback] });
 * ```
 *
 * This process remembers each thread as it was at one position. A read uses that only if the conversation is still there,
 * and a write is stored only then. Otherwise somebody has written, deleted or redacted it, and all is read anew.
 */

import { isDeepStrictEqual } from "node:util";
import type { RunnableConfig } from "@langchain/core/runnables";
import {
  BaseCheckpointSaver,
  type ChannelVersions,
  type Checkpoint,
  type CheckpointListOptions,
  type CheckpointMetadata,
  type CheckpointTuple,
  getCheckpointId,
  INTERRUPT,
  type PendingWrite,
  type SerializerProtocol,
  WRITES_IDX_MAP,
} from "@langchain/langgraph-checkpoint";
import { Batch, conversationId, type CopyOptions, retryingConflicts } from "../batch.js";
import type { Conversation } from "../conversation.js";
import { saving } from "../drafts.js";
import { badRequest } from "../errors.js";
import type { Fields } from "../json.js";
import type { Store } from "../store.js";
import { Callback } from "./crashes.mjs";
import { CHANNEL, listIn, noteInterrupt, show, withEdits } from "./mirror.mjs";
import { Memory } from "./memory.mjs";
import { Address, latestFirst, load, type Stored, type Task } from "./records.mjs";
import { type Codec, Decoder, Encoder, rangesIn } from "./values.mjs";

export { answerLostCalls } from "./crashes.mjs";

/** Python's checkpoints hold other values, so each saver lists only its own threads. */
const SOURCE = { source: "langgraph-js" };
/** A thread that was forgotten costs one more read of its messages. */
const REMEMBERED_THREADS = 128;

interface WriteOptions {
  time?: Date | undefined;
  endsDrafts: boolean;
}

/**
 * Keeps each thread in the conversation with its ID.
 *
 * The root graph's channel `messages` shows as the conversation's transcript, unless a `serde` of your own is given,
 * which may be there to keep the messages from being read.
 */
export class Saver extends BaseCheckpointSaver {
  readonly #store: Store;
  readonly #codec: Codec;
  readonly #memories = new Map<string, Memory>();
  /** Give it to a graph, and a crash keeps the text that its models have streamed so far. */
  readonly callback: Callback;

  constructor(store: Store, options?: { serde?: SerializerProtocol }) {
    super(options?.serde);
    this.#store = store;
    this.#codec = { serde: this.serde, isTransparent: options?.serde === undefined };
    this.callback = new Callback((threadId) => (this.#codec.isTransparent ? this.conversation(threadId) : undefined));
  }

  /** The conversation that holds a thread. */
  conversation(threadId: string): Conversation {
    return this.#store.conversation(conversationId(String(threadId)));
  }

  // Reading

  /** The checkpoint that the config names, or else the latest of its namespace. */
  async getTuple(config: RunnableConfig): Promise<CheckpointTuple | undefined> {
    if (config.configurable?.thread_id === undefined) return undefined;
    const address = Address.of(config);
    const chat = this.conversation(address.threadId);
    return this.#remembering(chat, async (memory) => {
      const seen = chat.at(memory.position);
      const [latest] = await seen.state({ prefix: address.sibling("").key, last: 1 });
      if (latest === undefined) return undefined;
      const decoder = new Decoder(seen, this.#codec, memory);
      if (address.id && address.key !== latest.key) {
        const stored = (await seen.getState(address.key)) as Stored | undefined;
        return stored && load(decoder, address, stored);
      }
      const stored = latest.value as Stored;
      memory.checkpoint = { key: latest.key, stored };
      const found = await load(decoder, Address.ofKey(address.threadId, latest.key), stored);
      for (const channel of Object.keys(stored.values)) memory.recalledChannels.add(channel);
      // The edits that were made to the transcript since then must reach the model.
      const list = address.namespace || memory.isInStep ? undefined : rangesIn(listIn(stored));
      const edited = list && this.#codec.isTransparent && (await withEdits(decoder, list));
      if (edited) found.checkpoint.channel_values[CHANNEL] = edited;
      return found;
    });
  }

  /** A thread's checkpoints, latest first. With no `thread_id` it goes through all threads. */
  async *list(config: RunnableConfig, options?: CheckpointListOptions): AsyncGenerator<CheckpointTuple> {
    const { thread_id: only, checkpoint_ns: namespace, checkpoint_id: id } = config.configurable ?? {};
    const { before, filter = {} } = options ?? {};
    let left = options?.limit ?? Infinity;
    for (const threadId of only === undefined ? await this.#threadIds() : [only]) {
      const decoder = new Decoder(this.conversation(threadId), this.#codec);
      for await (const { key, value } of latestFirst(decoder.chat, namespace, before ? getCheckpointId(before) : "")) {
        if (left <= 0) return;
        const [address, stored] = [Address.ofKey(threadId, key), value as Stored];
        if (id && id !== address.id) continue;
        const metadata = await decoder.decode<Fields>(stored.metadata);
        if (!Object.entries(filter).every(([name, it]) => it === undefined || isDeepStrictEqual(metadata[name], it)))
          continue;
        yield await load(decoder, address, stored);
        left -= 1;
      }
    }
  }

  async #threadIds(): Promise<string[]> {
    return (await this.#store.list({ where: SOURCE })).map((row) => row.labels.thread ?? row.conversationId);
  }

  // Writing

  /** Stores a checkpoint. It is durable once this resolves. */
  async put(
    config: RunnableConfig,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: ChannelVersions,
  ): Promise<RunnableConfig> {
    return this.#put(Address.of(config), checkpoint, metadata, newVersions);
  }

  async #put(
    parent: Address,
    checkpoint: Checkpoint,
    metadata: CheckpointMetadata,
    newVersions: Fields,
    time?: Date,
  ): Promise<RunnableConfig> {
    const { id, channel_values: given, ...rest } = checkpoint;
    const address = parent.sibling(id);
    await this.#write(address, { time, endsDrafts: true }, async (encoder, batch) => {
      const { chat, memory } = encoder;
      const known = memory.checkpoint?.key === parent.key ? memory.checkpoint.stored : undefined;
      const earlier = (known ?? (parent.id ? await chat.getState(parent.key) : undefined)) as Stored | undefined;
      if (earlier === undefined) {
        const thread = String(address.threadId);
        batch.add("meta", { set: chat.id === thread ? SOURCE : { ...SOURCE, thread } });
      }
      const versions = earlier && (await encoder.decoder().decode<Checkpoint>(earlier.checkpoint)).channel_versions;
      const values = new Map<string, unknown>();
      for (const [channel, value] of Object.entries(given)) {
        const isNew = Object.hasOwn(newVersions, channel);
        const was = earlier && Object.hasOwn(earlier.values, channel) ? earlier.values[channel] : undefined;
        if (!isNew && was !== undefined && versions?.[channel] === rest.channel_versions[channel]) {
          values.set(channel, was);
          // The contract is to store only new versions. But a copy of a thread's first checkpoint names none.
        } else if (isNew || parent.id || metadata.source === "fork") {
          await encoder.recall(channel, was);
          values.set(channel, await encoder.channel(channel, value));
        }
      }
      const stored: Stored = {
        parent: parent.id,
        checkpoint: await encoder.encode(rest),
        metadata: await encoder.encode(metadata),
        values: Object.fromEntries(values),
      };
      const isDelta = CHANNEL in Object((metadata as Fields).counters_since_delta_snapshot);
      if (this.#codec.isTransparent) await show({ encoder, batch, parent, earlier, stored }, given[CHANNEL], isDelta);
      memory.checkpoint = { key: address.key, stored };
      return [address.key, stored];
    });
    return address.config;
  }

  /** Stores a task's writes. They are durable once this resolves. */
  async putWrites(config: RunnableConfig, writes: PendingWrite[], taskId: string, taskPath = ""): Promise<void> {
    await this.#putWrites(Address.of(config), writes, taskId, taskPath);
  }

  async #putWrites(address: Address, writes: PendingWrite[], taskId: string, path: string, time?: Date): Promise<void> {
    if (!address.id) throw badRequest("writes need a `checkpoint_id` in the config's `configurable`");
    const key = address.writesPrefix + taskId;
    // No checkpoint follows an interrupt or an error.
    const endsDrafts = writes.some(([channel]) => Object.hasOwn(WRITES_IDX_MAP, channel));
    await this.#write(address, { time, endsDrafts }, async (encoder, batch) => {
      const task = ((await encoder.chat.getState(key)) as Task | undefined) ?? { path, writes: {} };
      for (const [place, [channel, value]] of writes.entries()) {
        const index = Object.hasOwn(WRITES_IDX_MAP, channel) ? (WRITES_IDX_MAP[channel] as number) : place;
        // An error, an interrupt or the like replaces the last one. Of an ordinary write the first stays.
        if (index < 0 || !(index in task.writes)) task.writes[index] = [channel, await encoder.encode(value, channel)];
        if (channel === INTERRUPT) await noteInterrupt(encoder, batch, task.writes[index]);
      }
      return [key, { ...task, path: path || task.path }];
    });
  }

  /** Stores the state entry that `build` gives, with what it has added to the encoder and to the batch. */
  async #write(
    address: Address,
    { time, endsDrafts }: WriteOptions,
    build: (encoder: Encoder, batch: Batch) => Promise<[string, unknown]>,
  ): Promise<void> {
    const chat = this.conversation(address.threadId);
    const drafts = endsDrafts ? this.callback.takeEnded(chat) : [];
    await this.#remembering(chat, async (memory) => {
      const [encoder, batch] = [new Encoder(chat, this.#codec, memory, !address.namespace), new Batch(chat, time)];
      for (const { id } of drafts) batch.add("hide", { messageId: id });
      const last = await build(encoder, batch);
      // An event each, so that reading a checkpoint or a text does not read the others.
      for (const [key, value] of [...encoder.entries, last]) batch.add("state", { set: { [key]: value } });
      memory.position = (await batch.commit(memory.position)) ?? memory.position;
    });
  }

  /** Does some work in its turn, with what is known of the thread as it is now. */
  #remembering<T>(chat: Conversation, work: (memory: Memory) => Promise<T>): Promise<T> {
    const attempt = async (): Promise<T> => {
      const known = this.#memories.get(chat.id);
      // The work adds to it what is not stored yet, so any failure must leave it forgotten.
      this.#memories.delete(chat.id);
      const position = await chat.position();
      const memory = known && (await hasOnlyStreamed(chat, known.position, position)) ? known : new Memory(position);
      memory.position = position;
      const result = await work(memory);
      this.#memories.set(chat.id, memory);
      if (this.#memories.size > REMEMBERED_THREADS) this.#memories.delete(this.#memories.keys().next().value as string);
      return result;
    };
    return saving(chat, () => retryingConflicts(attempt));
  }

  /** Deletes a thread's conversation. Its ID can be used again at once. */
  async deleteThread(threadId: string): Promise<void> {
    const chat = this.conversation(threadId);
    await saving(chat, () => chat.delete());
  }

  // Copying

  /**
   * Copies every thread of another saver, such as a `SqliteSaver`, and gives how many had news.
   *
   * The checkpoints keep their times and their pending writes. It is safe to interrupt and to repeat.
   */
  async copyFrom(other: BaseCheckpointSaver, options?: CopyOptions): Promise<number> {
    const latest = new Map<string, number>();
    for await (const { config, checkpoint } of other.list({ configurable: {} })) {
      const { threadId } = Address.of(config);
      latest.set(threadId, Math.max(Date.parse(checkpoint.ts), latest.get(threadId) ?? 0));
    }
    let copied = 0;
    // Oldest first, so that a list of the copies keeps its order.
    for (const [done, [threadId]] of [...latest].sort((a, b) => a[1] - b[1]).entries()) {
      const checkpoints = [];
      for await (const found of other.list({ configurable: { thread_id: threadId } })) checkpoints.push(found);
      let hasNews = false;
      for (const found of checkpoints.sort((a, b) => (a.checkpoint.id < b.checkpoint.id ? -1 : 1))) {
        hasNews = (await this.#copy(found)) || hasNews;
      }
      copied += Number(hasNews);
      options?.progress?.(done + 1, latest.size);
    }
    return copied;
  }

  async #copy({ config, parentConfig, checkpoint, metadata, pendingWrites = [] }: CheckpointTuple): Promise<boolean> {
    const address = Address.of(config);
    const [chat, time] = [this.conversation(address.threadId), new Date(checkpoint.ts)];
    let hasNews = (await chat.getState(address.key)) === undefined;
    if (hasNews) {
      const parent = address.sibling(parentConfig ? getCheckpointId(parentConfig) : "");
      await this.#put(parent, checkpoint, metadata ?? ({} as CheckpointMetadata), checkpoint.channel_values, time);
    }
    const tasks = new Map<string, PendingWrite[]>();
    for (const [taskId, ...write] of pendingWrites) tasks.set(taskId, [...(tasks.get(taskId) ?? []), write]);
    for (const [number, [taskId, writes]] of [...tasks].entries()) {
      const task = (await chat.getState(address.writesPrefix + taskId)) as Task | undefined;
      const channels = new Set(Object.values(task?.writes ?? {}).map(([channel]) => channel));
      if (writes.every(([channel]) => channels.has(channel))) continue;
      // A saver does not tell its tasks' paths, only the order that follows from them.
      await this.#putWrites(address, writes, taskId, `~copied, ${String(number).padStart(6, "0")}`, time);
      hasNews = true;
    }
    return hasNews;
  }
}

/** Whether nothing but streamed text has come between two positions. */
async function hasOnlyStreamed(chat: Conversation, from: number, to: number): Promise<boolean> {
  if (to <= from) return to === from;
  for await (const { event } of chat.at(to).records({ after: from })) {
    if (event.kind !== "agent-run" && event.kind !== "content") return false;
  }
  return true;
}
