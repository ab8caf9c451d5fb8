/**
 * Tells the SDK's compaction from a real clearing, by what is done to the session.
 *
 * A compaction reads the session to roll back with, clears it, and adds items with a `compaction` among them. So a clear
 * that follows a read cannot be judged yet. It empties the session for the SDK, and its deletion is held back:
 *
 * | Next comes | The deletion |
 * |---|---|
 * | Such items | Is dropped. |
 * | Any other call of the session, a second with none, or the process's exit | Is made. |
 *
 * Meanwhile the store's other calls on that conversation wait. Any other clear deletes at once.
 */

import type { AgentInputItem } from "@openai/agents";
import { retryingConflicts } from "../batch.js";
import type { Conversation } from "../conversation.js";
import { unlessEmpty } from "../errors.js";
import type { Held, Operation } from "../held.js";
import { compact } from "./history.js";

export class Clearing {
  readonly #chat: Conversation;
  #held: Held | undefined;
  #last: "read" | "failed compaction" | undefined;

  constructor(chat: Conversation) {
    this.#chat = chat;
  }

  /** Call it before anything else that the session does. Until the deletion is made, later calls wait by themselves. */
  release(): void {
    this.#held?.release();
    this.#held = this.#last = undefined;
  }

  /** A read by anybody but a run, which passes its context. */
  noteRead(): void {
    this.#last = "read";
  }

  async clear(): Promise<void> {
    // The SDK rolls back by clearing once more.
    if (this.#last === "failed compaction") return;
    const mayCompact = this.#last === "read";
    this.release();
    if (mayCompact) {
      await compact(this.#chat, []);
      this.#held = this.#chat._connection.hold(this.#chat.id, await this.#deletion());
      return;
    }
    await retryingConflicts(async () => {
      for (const operation of await this.#deletion()) await this.#chat._connection.call(...operation);
    });
  }

  /** Stores items as a compaction, if they are one. */
  compact(items: AgentInputItem[]): Promise<void> | undefined {
    if (this.#last !== "failed compaction" && !(items.some(mayBeACompaction) && this.#held?.drop())) return undefined;
    this.release();
    return compact(this.#chat, items).catch((error: unknown) => {
      this.#last = "failed compaction";
      throw error;
    });
  }

  /** The labels stay, since they say whose conversation it is. */
  async #deletion(): Promise<Operation[]> {
    const conversationId = this.#chat.id;
    const description = await unlessEmpty(this.#chat.describe());
    if (description === undefined) return [];
    const { position, labels } = description;
    const deletion: Operation = ["delete-at", { conversationId, expect: position }];
    return Object.keys(labels).length === 0 ? [deletion] : [deletion, ["note", { conversationId, facts: { labels } }]];
  }
}

/** It is one, or a wrapper has made it unreadable, as by encrypting it. */
function mayBeACompaction(item: AgentInputItem): boolean {
  return !("role" in item || "callId" in item || item.type === "reasoning" || item.type === "hosted_tool_call");
}
