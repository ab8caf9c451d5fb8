/**
 * Keeps the text of streamed replies as drafts, until their entries are saved.
 *
 * The SDK saves each block of a reply as an entry, and does not wait for its messages to be read. So the entry may come
 * before or after the block's first event. Both sides know a block of text by its reply's ID and its number among those.
 * A message does not name its project, so text waits until the session's first save has shown where it belongs.
 */

import type { Query, SDKMessage, SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";
import type { Conversation } from "../conversation.js";
import { Draft } from "../drafts.js";
import type { Fields } from "../json.js";

const REMEMBERED = 4096;

interface Block {
  sessionId: string;
  replyId: string;
  number: number;
  text: string;
  draft?: Draft;
}

export class Streams {
  /** By session. */
  readonly #chats = new Map<string, Conversation>();
  /** How many blocks of text are saved, by session and reply. */
  readonly #saved = new Map<string, number>();
  readonly #blocks = new Set<Block>();

  async noteSaved(sessionId: string, chat: Conversation, entries: SessionStoreEntry[]): Promise<void> {
    remember(this.#chats, sessionId, chat);
    for (const { id, content } of entries.map(({ type, message }): Fields => Object(type === "assistant" && message))) {
      const texts = Array.isArray(content) ? content.filter((block) => block?.text).length : 0;
      if (texts > 0) remember(this.#saved, `${sessionId} ${id}`, (this.#saved.get(`${sessionId} ${id}`) ?? 0) + texts);
    }
    const hasMessages = entries.some(({ message }) => message);
    for (const block of [...this.#blocks].filter((it) => it.sessionId === sessionId)) {
      // Only a draft that was begun before these messages must move. The empty write may begin one, or replace it.
      const earlier = hasMessages ? block.draft : undefined;
      await this.#write(block, "");
      if (this.#blocks.has(block)) await earlier?.moveToEnd(block.text);
    }
  }

  async #write(block: Block, text: string): Promise<void> {
    block.text += text;
    if (!this.#blocks.has(block)) return;
    if (block.number < (this.#saved.get(`${block.sessionId} ${block.replyId}`) ?? 0)) return this.#replace(block);
    if (block.draft) return block.draft.write(text);
    const chat = this.#chats.get(block.sessionId);
    if (chat) await (block.draft = new Draft(chat, "claude-agent")).write(block.text);
  }

  async #replace(block: Block): Promise<void> {
    this.#blocks.delete(block);
    await block.draft?.end();
    await block.draft?.hide();
  }

  async #withdraw(block: Block, reason?: string): Promise<void> {
    if (this.#blocks.delete(block)) await block.draft?.withdraw(reason);
  }

  async *recorded(messages: AsyncIterable<SDKMessage> | Query): AsyncGenerator<SDKMessage, void> {
    const blocks: Block[] = [];
    let current: Block | undefined;
    let next = { replyId: "", number: 0 };
    let reason: string | undefined = "cancelled";
    let isStopping = false;
    let hasStopped = false;
    try {
      for await (const message of messages) {
        if (blocks.some(({ draft }) => draft?.heedCancel())) {
          if (!("interrupt" in messages)) break;
          isStopping = true;
          await messages.interrupt();
        }
        const event = message.type === "stream_event" && !message.parent_tool_use_id ? message.event : undefined;
        if (message.type === "result") {
          [hasStopped, isStopping] = [isStopping, false];
          // The turn is saved, so what is left was stopped or was asked for again.
          await Promise.all(blocks.splice(0).map((block) => this.#withdraw(block)));
        } else if (event?.type === "message_start") {
          next = { replyId: event.message.id, number: 0 };
        } else if (event?.type === "content_block_start") {
          current = undefined;
        } else if (event?.type === "content_block_delta" && event.delta.type === "text_delta" && event.delta.text) {
          if (current === undefined) {
            current = { sessionId: message.session_id ?? "", replyId: next.replyId, number: next.number++, text: "" };
            blocks.push(current);
            this.#blocks.add(current);
          }
          await this.#write(current, event.delta.text);
        }
        yield message;
      }
      reason = undefined;
    } catch (error) {
      reason = "error";
      // The SDK throws if a query's last turn was interrupted.
      if (!hasStopped || (error as Fields).errorClass !== "error_result") throw error;
    } finally {
      await Promise.all(blocks.map((block) => this.#withdraw(block, reason)));
    }
  }
}

function remember<T>(recent: Map<string, T>, key: string, value: T): void {
  recent.delete(key);
  recent.set(key, value);
  if (recent.size > REMEMBERED) recent.delete(recent.keys().next().value as string);
}
