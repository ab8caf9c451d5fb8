/**
 * A session's items, as of one position of its conversation.
 *
 * A compaction changes what the SDK is given, and takes nothing from the transcript. Its items are kept in the state,
 * with the position that they stand for. The session is those, and then the conversation's later items.
 */

import type { AgentInputItem } from "@openai/agents";
import { type Batch, savedItemsAfter } from "../batch.js";
import type { Conversation } from "../conversation.js";
import type { Item } from "../types/answers.js";
import { fromStored, pack, unpack } from "./items.js";

const COMPACTED = "openai-agents/session/compacted";

interface Compacted {
  items: unknown[];
  after: number;
}

export class History {
  readonly #compacted: Compacted;
  readonly #stored: Item[];
  /** The last of the items, as many as were asked for. */
  readonly items: AgentInputItem[];

  private constructor(compacted: Compacted, stored: Item[], limit: number) {
    this.#compacted = compacted;
    this.#stored = stored;
    const all = [...(unpack(compacted.items) as AgentInputItem[]), ...stored.map(fromStored)];
    this.items = all.slice(Math.max(0, all.length - limit));
  }

  static async read(chat: Conversation, limit = Infinity): Promise<History> {
    const compacted = ((await chat.getState(COMPACTED)) as Compacted | undefined) ?? { items: [], after: 0 };
    return new History(compacted, await savedItemsAfter(chat, compacted.after, limit), limit);
  }

  /** Hides the last `count` of the items that were read. */
  hideLast(batch: Batch, count: number): void {
    const first = this.#stored[Math.max(0, this.#stored.length - count)];
    if (first !== undefined) batch.add("pop", { from: first.position });
    if (count > this.#stored.length) {
      const items = this.#compacted.items.slice(0, this.#stored.length - count);
      batch.add("state", { set: { [COMPACTED]: { ...this.#compacted, items } } });
    }
  }
}

/** Makes these items stand for all that is stored. */
export async function compact(chat: Conversation, items: AgentInputItem[]): Promise<void> {
  await chat.setState({ [COMPACTED]: { items: pack(items), after: await chat.position() } });
}
