/**
 * A session store for the Claude Agent SDK.
 *
 * ```ts
 * const sessions = new SessionStore(store);
 * const saving = { sessionStore: sessions, sessionStoreFlush: "eager", hooks: sessions.hooks } as const;
 * const options = { ...saving, includePartialMessages: true };
 * for await (const message of sessions.record(query({ prompt, options }))) console.log(message.type);
 * ```
 *
 * Each transcript is the conversation `PROJECT/SESSION`, or `PROJECT/SESSION/SUBPATH` for a subagent. Its entries are
 * kept in that conversation's state, from which `load` gives them back. After each append, the reader that imports Claude
 * Code's files goes through the new ones, and adds the messages that the conversation does not show yet.
 */

import { createHash, randomBytes } from "node:crypto";
import type * as sdk from "@anthropic-ai/claude-agent-sdk";
import { foldSessionSummary } from "@anthropic-ai/claude-agent-sdk";
import { Batch, conversationId, type CopyOptions, retryingConflicts } from "../batch.js";
import type { Conversation } from "../conversation.js";
import { saving } from "../drafts.js";
import { warn } from "../errors.js";
import type { Fields } from "../json.js";
import type { Store } from "../store.js";
import type { Listing } from "../types/answers.js";
import { SavedCalls } from "./calls.mjs";
import { Streams } from "./streams.mjs";

// Keys of a conversation's state. The SDK for Python names a summary's fields otherwise, and keeps its own.
const ENTRIES = "claude/entry/";
const SUMMARY = "claude/summary-js";

// Labels. A main transcript's subpath is empty.
const PROJECT = "claude.project";
const SESSION = "claude.session";
const SUBPATH = "claude.subpath";

/** The SDK's summary has the first prompt cut short, perhaps inside a secret. So its entry is named in its place. */
interface Summary {
  data: Fields;
  first_prompt_entry?: string;
}

/** Mirrors the SDK's transcripts, with all the optional methods. */
export class SessionStore implements sdk.SessionStore {
  readonly #store: Store;
  readonly #streams = new Streams();
  readonly #calls = new SavedCalls();
  /** Put them in the options, with the flush `eager`, and each call is durable before its tool runs. */
  readonly hooks: { PreToolUse: sdk.HookCallbackMatcher[] } = { PreToolUse: [{ hooks: [this.#calls.beforeTool] }] };

  constructor(store: Store) {
    this.#store = store;
  }

  /** The conversation that holds a transcript. */
  conversation({ projectKey, sessionId, subpath }: sdk.SessionKey): Conversation {
    const name = `${quoted(projectKey)}/${quoted(sessionId)}${subpath ? `/${subpath}` : ""}`;
    return this.#store.conversation(conversationId(name));
  }

  /**
   * The messages of a `query`. While you go through them, a crash keeps the text so far.
   *
   * The options must have `includePartialMessages`, and the `sessionStoreFlush` `eager`.
   */
  record(messages: AsyncIterable<sdk.SDKMessage>): AsyncGenerator<sdk.SDKMessage, void> {
    return this.#streams.recorded(messages);
  }

  /** Adds all the entries or none, but for those whose `uuid` it has. They are durable once this resolves. */
  async append(key: sdk.SessionKey, entries: sdk.SessionStoreEntry[]): Promise<void> {
    if (entries.length > 0) await this.#append(key, entries);
    this.#calls.noteSaved(key.sessionId, entries);
  }

  /** A transcript's entries in the order in which they came, or `null` if it has none. */
  async load(key: sdk.SessionKey): Promise<sdk.SessionStoreEntry[] | null> {
    const stored = await this.conversation(key).state({ prefix: ENTRIES });
    stored.sort((first, second) => first.position - second.position);
    return stored.length > 0 ? stored.map(({ value }) => value as sdk.SessionStoreEntry) : null;
  }

  /** A project's sessions, with the times of their last writes. */
  async listSessions(projectKey: string): Promise<{ sessionId: string; mtime: number }[]> {
    const rows = await this.#list({ [PROJECT]: projectKey, [SUBPATH]: "" });
    return rows.map(({ labels, recordedAt }) => ({ sessionId: labels[SESSION] ?? "", mtime: Date.parse(recordedAt) }));
  }

  /** The SDK's summaries of a project's sessions. */
  async listSessionSummaries(projectKey: string): Promise<sdk.SessionSummaryEntry[]> {
    const summaries = [];
    for (const { sessionId, mtime } of await this.listSessions(projectKey)) {
      const key = { projectKey, sessionId };
      const chat = this.conversation(key);
      const { data, first_prompt_entry: first } = await summaryOf(chat, key);
      const entry = first && ((await chat.getState(first)) as sdk.SessionStoreEntry | undefined);
      if (entry) data.firstPrompt = foldSessionSummary(undefined, key, [entry]).data.firstPrompt;
      summaries.push({ sessionId, mtime, data });
    }
    return summaries;
  }

  /** The subpaths of a session's subagents. */
  async listSubkeys({ projectKey, sessionId }: { projectKey: string; sessionId: string }): Promise<string[]> {
    const rows = await this.#list({ [PROJECT]: projectKey, [SESSION]: sessionId });
    return rows.flatMap(({ labels }) => labels[SUBPATH] || []).sort();
  }

  /** Deletes a transcript, and with a main one those of its subagents. */
  async delete({ projectKey, sessionId, subpath }: sdk.SessionKey): Promise<void> {
    await this.#store.delete({
      where: { [PROJECT]: projectKey, [SESSION]: sessionId, ...(subpath && { [SUBPATH]: subpath }) },
    });
  }

  /**
   * Copies the sessions of some projects from another store, with their subagents, and gives how many had news.
   *
   * The SDK's stores cannot list their projects, so name them. It is safe to interrupt and to repeat.
   */
  async copyFrom(
    other: sdk.SessionStore & Required<Pick<sdk.SessionStore, "listSessions">>,
    projectKeys: readonly string[],
    options?: CopyOptions,
  ): Promise<number> {
    const listed = [];
    for (const projectKey of projectKeys)
      for (const row of await other.listSessions(projectKey)) listed.push({ projectKey, ...row });
    let copied = 0;
    for (const [done, { mtime, ...main }] of listed.sort((a, b) => a.mtime - b.mtime).entries()) {
      let hasNews = false;
      for (const key of [main, ...((await other.listSubkeys?.(main)) ?? []).map((subpath) => ({ ...main, subpath }))]) {
        // An entry with a `uuid` is known by that. The others are known only by how many have come.
        let known = (await this.load(key))?.filter(({ uuid }) => !uuid).length ?? 0;
        const entries = (await other.load(key))?.filter(({ uuid }) => uuid || known-- <= 0) ?? [];
        hasNews = (await this.#append(key, entries, new Date(mtime))) || hasNews;
      }
      copied += Number(hasNews);
      options?.progress?.(done + 1, listed.length);
    }
    return copied;
  }

  async #list(where: Record<string, string>): Promise<Listing[]> {
    // A damaged conversation has no labels, and is listed under all.
    return (await this.#store.list({ where })).filter((row) => !("damage" in row));
  }

  /** Says whether any entry was new. */
  async #append(key: sdk.SessionKey, entries: sdk.SessionStoreEntry[], time?: Date): Promise<boolean> {
    const chat = this.conversation(key);
    const saved = await saving(chat, async () => {
      const added = await retryingConflicts(() => store(chat, key, entries, time));
      // The entries are safe. If the SDK were told of a failure now, it would send them again.
      const parent = key.subpath
        ? this.conversation({ projectKey: key.projectKey, sessionId: key.sessionId }).id
        : undefined;
      const request = { conversationId: chat.id, prefix: ENTRIES, parent };
      const shown = chat._connection.call<{ errors: unknown[] }>("show-claude-code", request);
      for (const problem of (await shown.catch((error: unknown) => ({ errors: [error] }))).errors) {
        warn(`the transcript of ${JSON.stringify(chat.id)} is behind its entries: ${String(problem)}`);
      }
      return added;
    });
    if (!key.subpath) await this.#streams.noteSaved(key.sessionId, chat, saved);
    return saved.length > 0;
  }
}

/** As Python's adapter spells it, so that both find a session. */
function quoted(name: string): string {
  return encodeURIComponent(name.toWellFormed()).replace(
    /[!'()*]/g,
    (it) => `%${it.charCodeAt(0).toString(16).toUpperCase()}`,
  );
}

/** Gives the entries that were new. A key tells nothing of the content, since it would outlive a redaction. */
async function store(
  chat: Conversation,
  key: sdk.SessionKey,
  entries: sdk.SessionStoreEntry[],
  time: Date | undefined,
): Promise<sdk.SessionStoreEntry[]> {
  // The new summary is folded from the stored one, so no other writer may come in between.
  const position = await chat.position();
  const added = new Map<string, sdk.SessionStoreEntry>();
  for (const entry of entries) {
    const name = entry.uuid ? createHash("sha256").update(JSON.stringify(entry.uuid)).digest() : randomBytes(16);
    const entryKey = `${ENTRIES}${name.toString("hex", 0, 16)}-0`;
    if (!added.has(entryKey) && (await chat.getState(entryKey)) === undefined) added.set(entryKey, entry);
  }
  if (added.size === 0) return [];

  const batch = new Batch(chat, time);
  const stored = await chat.getState(SUMMARY);
  if (stored === undefined) {
    batch.add("meta", { set: { [PROJECT]: key.projectKey, [SESSION]: key.sessionId, [SUBPATH]: key.subpath ?? "" } });
  }
  for (const [entryKey, entry] of added) batch.add("state", { set: { [entryKey]: entry } });
  const summary = key.subpath ? { data: {} } : folded(await summaryOf(chat, key), key, added);
  if (JSON.stringify(summary) !== JSON.stringify(stored)) batch.add("state", { set: { [SUMMARY]: summary } });
  await batch.commit(position);
  return [...added.values()];
}

/** A session that only Python's adapter has written has none stored. */
async function summaryOf(chat: Conversation, key: sdk.SessionKey): Promise<Summary> {
  const stored = (await chat.getState(SUMMARY)) as Summary | undefined;
  if (stored) return stored;
  const entries = (await chat.state({ prefix: ENTRIES })).sort((first, second) => first.position - second.position);
  return folded(
    { data: {} },
    key,
    entries.map(({ key, value }) => [key, value as sdk.SessionStoreEntry]),
  );
}

function folded(summary: Summary, key: sdk.SessionKey, entries: Iterable<[string, sdk.SessionStoreEntry]>): Summary {
  for (const [entryKey, entry] of entries) {
    const { firstPrompt, ...data } = foldSessionSummary(
      { sessionId: key.sessionId, mtime: 0, data: summary.data },
      key,
      [entry],
    ).data;
    summary = { ...summary, data, ...(firstPrompt !== undefined && { first_prompt_entry: entryKey }) };
  }
  return summary;
}
