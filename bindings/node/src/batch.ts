/** What the adapters share: naming a framework's conversations, and writing its messages as events. */

import { createHash, randomUUID } from "node:crypto";
import type { Conversation } from "./conversation.js";
import { isDraft } from "./drafts.js";
import { hasCode, Invalid } from "./errors.js";
import { encode, type Fields } from "./json.js";
import type { Item } from "./types/answers.js";
import type { Families } from "./types/events.js";

const LONGEST_ID_BYTES = 1024;
const FIRST_PAGE_ITEMS = 64;
const MOST_ATTEMPTS = 100;
const UNREAD = { format: "openai", message: { role: "assistant", content: "" } };

export const UNKNOWN_OUTCOME =
  "The tool was started, but its result was not recorded. It may or may not have taken effect.";

export interface CopyOptions {
  /** Is told how many conversations have been copied, and how many there are. */
  progress?(done: number, total: number): void;
}

/** A framework's name for a conversation. One that is no legal ID is cut short, and gets a hash of the whole. */
export function conversationId(name: string): string {
  const legal = name.replace(/[\p{Control}\p{Surrogate}]/gu, "_");
  if (legal === name && !["", ".", ".."].includes(name) && Buffer.byteLength(name) <= LONGEST_ID_BYTES) return name;
  const hash = createHash("sha256")
    .update(name, name.isWellFormed() ? "utf8" : "utf16le")
    .digest("hex");
  return `${Array.from(legal).slice(0, 200).join("")}~${hash.slice(0, 32)}`;
}

/** The items behind a position, or the last of them. It reads little of what lies before. */
export async function itemsAfter(chat: Conversation, after: number, limit = Infinity): Promise<Item[]> {
  for (let last = after > 0 ? Math.min(limit, FIRST_PAGE_ITEMS) : limit; ; last = Math.min(limit, last * 4)) {
    const page = await chat.items(last === Infinity ? {} : { last });
    const items = page.filter(({ position }) => position > after);
    if (last === limit || items.length < last) return items;
  }
}

/** The same without the drafts. */
export async function savedItemsAfter(chat: Conversation, after: number, limit = Infinity): Promise<Item[]> {
  for (let last = limit; ; last *= 2) {
    const items = await itemsAfter(chat, after, last);
    const saved = items.filter((item) => !isDraft(item));
    if (saved.length >= limit || items.length < last) return saved.slice(Math.max(0, saved.length - limit));
  }
}

/** Events of one conversation, to be stored all or none. */
export class Batch {
  readonly #chat: Conversation;
  readonly #occurredAt: string;
  readonly #events: { kind: string; conversationId: string; event: Fields }[] = [];

  /** The events get the time that is given, as for a copy of an older history, or else the present. */
  constructor(chat: Conversation, time = new Date()) {
    this.#chat = chat;
    this.#occurredAt = time.toISOString();
  }

  add<Kind extends "call" | "compaction" | "hide" | "message" | "meta" | "pop" | "state">(
    kind: Kind,
    facts: Omit<Families[Kind], "eventId">,
  ): void {
    const event = { eventId: randomUUID(), occurredAt: this.#occurredAt, ...facts };
    this.#events.push({ kind, conversationId: this.#chat.wholeId, event });
  }

  /**
   * Gives the position of its last event, if it has any. A framework's save never fails over a message that the views
   * cannot read.
   */
  async commit(expect?: number): Promise<number | undefined> {
    if (this.#events.length === 0) return undefined;
    try {
      return (await this.#chat._connection.append(encode(this.#events), expect)).at(-1)?.position;
    } catch (error) {
      const isUnread = error instanceof Invalid && error.field?.startsWith("event.message");
      const event = isUnread ? this.#events[error.index ?? -1]?.event : undefined;
      if (event === undefined || event.message === UNREAD.message) throw error;
      event.native ??= { format: event.format, value: event.message };
      Object.assign(event, UNREAD);
      return this.commit(expect);
    }
  }
}

/** Repeats a change that was decided on what it read, for as long as another writer gets in between. */
export async function retryingConflicts<T>(change: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await change();
    } catch (error) {
      if (attempt === MOST_ATTEMPTS || !hasCode(error, "position_conflict")) throw error;
    }
  }
}
