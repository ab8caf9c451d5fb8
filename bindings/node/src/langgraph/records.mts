/**
 * Checkpoints and their pending writes, as entries of a conversation's state.
 *
 *     graph/checkpoint/"NAMESPACE"/ID    a checkpoint: `parent`, `checkpoint`, `metadata` and `values`
 *     graph/writes/"NAMESPACE"/ID/TASK   a task's `path`, and its `writes` by index
 */

import type { RunnableConfig } from "@langchain/core/runnables";
import {
  type Checkpoint,
  type CheckpointPendingWrite,
  type CheckpointTuple,
  compareWritesSortKeys,
  getCheckpointId,
  maxChannelVersion,
  TASKS,
  writesSortKey,
} from "@langchain/langgraph-checkpoint";
import type { Conversation } from "../conversation.js";
import { badRequest } from "../errors.js";
import type { Fields } from "../json.js";
import type { StateEntry } from "../types/answers.js";
import type { Decoder } from "./values.mjs";

const CHECKPOINTS = "graph/checkpoint/";
const PAGE_CHECKPOINTS = 64;

export interface Stored {
  parent: string;
  checkpoint: unknown;
  metadata: unknown;
  values: Fields;
  /** The list of messages, where a `DeltaChannel` leaves it out of `values`. */
  shown?: unknown;
}

export interface Task {
  path: string;
  writes: Record<string, [channel: string, node: unknown]>;
}

/** Names a checkpoint. */
export class Address {
  constructor(
    readonly threadId: string,
    readonly namespace: string,
    readonly id: string,
  ) {}

  static of(config: RunnableConfig): Address {
    const { thread_id: threadId, checkpoint_ns: namespace } = config.configurable ?? {};
    if (threadId === undefined) throw badRequest("a checkpointer needs a `thread_id` in the config's `configurable`");
    return new Address(threadId, namespace ?? "", getCheckpointId(config));
  }

  static ofKey(threadId: string, key: string): Address {
    const [, namespace = '""', id = ""] = /^("(?:[^"\\]|\\.)*")\/(.*)$/s.exec(key.slice(CHECKPOINTS.length)) ?? [];
    return new Address(threadId, JSON.parse(namespace), id);
  }

  sibling(id: string): Address {
    return new Address(this.threadId, this.namespace, id);
  }

  /** With no ID, it is the prefix of the namespace's keys. Quotes keep it from being another's too. */
  get key(): string {
    return `${CHECKPOINTS}${JSON.stringify(this.namespace)}/${this.id}`;
  }

  get writesPrefix(): string {
    return `graph/writes/${JSON.stringify(this.namespace)}/${this.id}/`;
  }

  get config(): RunnableConfig {
    return { configurable: { thread_id: this.threadId, checkpoint_ns: this.namespace, checkpoint_id: this.id } };
  }
}

export async function* latestFirst(
  chat: Conversation,
  namespace: string | undefined,
  beforeId: string,
): AsyncGenerator<StateEntry> {
  if (namespace === undefined) {
    const entries = (await chat.state({ prefix: CHECKPOINTS })).map((entry) => ({
      entry,
      id: Address.ofKey("", entry.key).id,
    }));
    entries.sort((a, b) => (a.id < b.id ? 1 : a.id > b.id ? -1 : 0));
    for (const { entry, id } of entries) if (!beforeId || id < beforeId) yield entry;
    return;
  }
  const prefix = new Address("", namespace, "").key;
  for (let before = beforeId && prefix + beforeId; ;) {
    const page = await chat.state({ prefix, last: PAGE_CHECKPOINTS, ...(before && { before }) });
    if (page[0] === undefined) return;
    yield* page.toReversed();
    before = page[0].key;
  }
}

/** In the order in which LangGraph applies them. */
export async function pendingWrites(
  decoder: Decoder,
  address: Address,
  only?: string,
): Promise<CheckpointPendingWrite[]> {
  const writes = (await decoder.chat.state({ prefix: address.writesPrefix })).flatMap(({ key, value }) => {
    const [taskId, { path, writes }] = [key.slice(address.writesPrefix.length), value as Task];
    return Object.entries(writes).map(([index, write]) => ({
      order: writesSortKey(path, taskId, Number(index)),
      write: [taskId, ...write],
    }));
  });
  writes.sort((a, b) => compareWritesSortKeys(a.order, b.order));
  return decoder.decode(
    writes.map(({ write }) => write).filter(([, channel]) => only === undefined || channel === only),
  );
}

export async function load(decoder: Decoder, address: Address, stored: Stored): Promise<CheckpointTuple> {
  const [rest, metadata, values] = await decoder.decode<
    [Checkpoint, NonNullable<CheckpointTuple["metadata"]>, [string, unknown][]]
  >([stored.checkpoint, stored.metadata, Object.entries(stored.values)]);
  const checkpoint = { ...rest, id: address.id, channel_values: Object.fromEntries(values) };
  const parent = stored.parent ? address.sibling(stored.parent) : undefined;
  // Before format 4, a checkpoint's sends were its parent's pending writes.
  if (checkpoint.v < 4 && parent) {
    checkpoint.channel_values[TASKS] = (await pendingWrites(decoder, parent, TASKS)).map(([, , send]) => send);
    const versions = Object.values(checkpoint.channel_versions);
    checkpoint.channel_versions[TASKS] = versions.length > 0 ? maxChannelVersion(...versions) : 1;
  }
  const writes = await pendingWrites(decoder, address);
  return {
    config: address.config,
    checkpoint,
    metadata,
    pendingWrites: writes,
    ...(parent && { parentConfig: parent.config }),
  };
}
