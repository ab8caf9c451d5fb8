/** The store as a whole. */

import { fileURLToPath } from "node:url";
import { Connection } from "./connection.js";
import { Conversation } from "./conversation.js";
import { badRequest } from "./errors.js";
import { follow } from "./follow.js";
import { checkOptions, encodeEvent, type Fields, filter, shown } from "./json.js";
import type { Anchor, ClosedRun, Hit, Labels, Listing, ListPage, Receipt } from "./types/answers.js";
import type { Change, Format, StoreEvent } from "./types/events.js";
import type { Report, ImportReport, RedactionReport, Stats, SyncReport, TablesReport } from "./types/reports.js";
import type { Status } from "./types/timeline.js";

export interface OpenOptions {
  /**
   * The key of an encrypted store, as 64 hex digits. A store that is created with one is encrypted. The default is the
   * variable `CHATLEDGER_KEY`.
   */
  key?: string;
  /** Whether to create the store if there is none. The default is to do so. */
  create?: boolean;
  /** Whether to write nothing at all. */
  readOnly?: boolean;
  /** How long to wait for another process's commit. The default is 30 seconds. */
  lockTimeoutMs?: number;
  /** About how much memory its caches may take. The default is 80 MiB. */
  cacheBytes?: number;
  /** The size of the largest event. The default is 64 MiB. */
  maxEventBytes?: number;
}

/** With neither, the other store has this one's key. */
export interface SyncOptions {
  /** The key of the other store. */
  destKey?: string;
  /** Whether the other store is not encrypted. */
  destPlain?: boolean;
}

export interface ListOptions {
  /** Only those with all these labels. */
  where?: Labels;
  /** Only those with none of these labels. */
  without?: readonly string[];
  /** Only those with this status. One with a call that awaits approval is `awaiting-intervention`. */
  status?: Status;
  /** Only those last active at this time or later. */
  since?: Date | string;
  /** Only those last active before this time. */
  until?: Date | string;
  limit?: number;
}

export interface ChangesOptions {
  /** The last cursor that you have saved. By default it starts with the first event. */
  after?: string | undefined;
  /** Whether to go on with what any process writes, until the store is closed. Otherwise it ends with a cursor. */
  follow?: boolean;
  /** Ends the loop with the signal's reason, even while it waits. */
  signal?: AbortSignal | undefined;
}

/** Conversations by their IDs, or by their labels. */
export type Selection = string | readonly string[] | { where: Labels };

/** Opens the store in a directory, or at a `postgres://` URL. */
export async function open(place: string | URL, options?: OpenOptions): Promise<Store> {
  // The native module does not see what a worker thread has put into its own `process.env`.
  const key = options?.key ?? process.env["CHATLEDGER_KEY"];
  return new Store(await Connection.open({ ...options, ...(key !== undefined && { key }), place: asPath(place) }));
}

/**
 * An open store. Other threads and processes may have it open too.
 *
 * Nothing that was acknowledged depends on closing it. One that nobody holds is closed when it is collected.
 */
export class Store {
  readonly #connection: Connection;

  /** @internal */
  constructor(connection: Connection) {
    this.#connection = connection;
  }

  /**
   * The part of the store whose IDs begin with these segments, as a store of its own. This reads nothing.
   *
   * In `store.scope("acme", "ann")`, `chat-1` is the whole store's `acme/ann/chat-1`. It sees and changes nothing
   * outside. IDs are relative to it, except inside events, anchors and proofs. Closing it does nothing.
   *
   * It throws `Invalid` if a segment is empty, `.` or `..`, or has a `/` or a control character.
   */
  scope(...segments: [string, ...string[]]): Store {
    return new Store(this.#connection.scope(segments));
  }

  /** A handle on one conversation. Its ID is up to 1,024 bytes of text. This reads and writes nothing. */
  conversation(id: string): Conversation {
    return new Conversation(this.#connection, id);
  }

  /**
   * Stores one event or several of one conversation: all of them, or none. It gives a receipt for each.
   *
   * An event may be given as JSON text, which keeps numbers that JavaScript would round. With `expect`, the
   * conversation must be at that position, and with 0 it must be empty.
   */
  append(events: StoreEvent | readonly StoreEvent[], options?: { expect?: number }): Promise<Receipt[]>;
  /** Text may also be opencode's own events. Those that are no part of a conversation are skipped. */
  append(
    events: string | readonly (StoreEvent | string)[],
    options?: { expect?: number },
  ): Promise<(Receipt | { outcome: "skipped" })[]>;
  async append(events: unknown, options?: { expect?: number }): Promise<Receipt[]> {
    checkOptions(options, "expect");
    const json = Array.isArray(events) ? `[${events.map(encodeEvent).join(",")}]` : encodeEvent(events);
    return this.#connection.append(json, options?.expect);
  }

  /** The conversations that pass the filters, last active first. */
  async list(options?: ListOptions): Promise<Listing[]> {
    return (await this.listPage(options)).conversations;
  }

  /** The same in pages: pass one's `next` as the `cursor` of the next. */
  async listPage(options?: ListOptions & { cursor?: string | undefined }): Promise<ListPage> {
    return this.#connection.call("list", { ...options, where: filter(options?.where) });
  }

  /** The messages that hold all the words, best first, and by default 20. Quotes make a phrase. */
  async search(query: string, options?: { where?: Labels; limit?: number }): Promise<Hit[]> {
    const request = { ...options, q: shown(query), where: filter(options?.where) };
    return (await this.#connection.call<{ hits: Hit[] }>("search", request)).hits;
  }

  /**
   * Deletes conversations, frees their IDs, and gives those that had events.
   *
   * They leave every view at once. Their text leaves the files when the store is closed, or within ten minutes.
   */
  async delete(selection: Selection, options?: { by?: string }): Promise<string[]> {
    return (await this.#connection.call<{ deleted: string[] }>("delete", { ...options, ...choose(selection) })).deleted;
  }

  /** Deletes the conversations that were last active that long ago, and gives them. */
  async expire(options: { olderThanMs: number; where?: Labels; dryRun?: boolean }): Promise<string[]> {
    const request = { ...options, where: filter(options.where) };
    return (await this.#connection.call<{ deleted: string[] }>("expire", request)).deleted;
  }

  /** Removes conversations from every file before it resolves, and gives them. Their IDs stay taken. */
  async erase(
    /** `{ all: true }` is everything in a scope, deleted conversations included. */
    selection: Selection | { all: true },
    options?: { withForks?: boolean; reason?: string; by?: string },
  ): Promise<string[]> {
    const chosen = typeof selection === "object" && "all" in selection ? selection : choose(selection);
    return (await this.#connection.call<{ erased: string[] }>("erase", { ...options, ...chosen })).erased;
  }

  /** Masks secrets in every file, and reports where they were. `ids` keeps it to some conversations. */
  async redact(
    secrets: string | readonly string[],
    options?: { ids?: readonly string[]; reason?: string; by?: string; dryRun?: boolean },
  ): Promise<RedactionReport> {
    return this.#connection.call("redact", { ...options, ...choose(options?.ids), secrets: [secrets].flat() });
  }

  /** The heads of conversations' hash chains, by default of all, to keep somewhere else. */
  async anchors(selection?: Selection): Promise<Anchor[]> {
    return this.#connection.call("anchor", choose(selection));
  }

  /** Audits checksums, hash chains and rules. */
  verify(options?: {
    /** Histories that the conversations must still begin with, with nothing removed or masked. */
    anchors?: readonly Anchor[];
    /** Whether anchored events that were erased, deleted or redacted are only listed in `notes`. */
    allowRemovals?: boolean;
    /** Whether also to compare the stored views with a replay. */
    views?: boolean;
    /** Whether to check the views, and to fail if a later edit hides or replaces an anchored message. */
    strict?: boolean;
  }): Promise<Report> {
    return this.#connection.call("verify", { ...options });
  }

  /** The lines of conversations, by default of all, as the text that was hashed. For a large store use `backup`. */
  async export(selection?: Selection): Promise<string[]> {
    return this.#connection.call("export", choose(selection));
  }

  /** Stores the lines of an export that you trust byte for byte, with its masked lines and tombstones. */
  async restore(lines: string | readonly string[]): Promise<Receipt[]> {
    return (await this.#connection.call<{ receipts: Receipt[] }>("restore", { lines: [lines].flat() })).receipts;
  }

  /** Imports other programs' histories from files and folders, and reports what it did and what it could not. */
  async importFiles(
    paths: string | URL | readonly (string | URL)[],
    options?: {
      format?: Format | "opencode" | "claude-code" | "codex" | "chatgpt" | "claude-ai";
      conversation?: string;
    },
  ): Promise<ImportReport> {
    const { format, ...rest } = options ?? {};
    return this.#connection.call("import", { ...rest, from: format, paths: [paths].flat().map(asPath) });
  }

  /** Ends the open runs of all conversations that nobody has written to for that long, and gives them. */
  async recover(options: { idleMs: number }): Promise<ClosedRun[]> {
    return (await this.#connection.call<{ closed: ClosedRun[] }>("recover", { ...options })).closed;
  }

  /** Its sizes and its largest conversations. */
  stats(): Promise<Stats> {
    return this.#connection.call("stats");
  }

  /** Makes the log as small as it gets, and gives the sizes after that. */
  compact(): Promise<Stats> {
    return this.#connection.call("compact");
  }

  /**
   * Changes the key of an encrypted store. Other processes must then open it again, with the new key.
   *
   * After a `compact`, the old key opens none of it.
   */
  async rekey(newKey: string): Promise<void> {
    await this.#connection.call("rekey", { newKey });
  }

  /** Makes the views again from the log, and gives the sizes after that. */
  rebuild(): Promise<Stats> {
    return this.#connection.call("rebuild");
  }

  /** Copies the store into a directory that is missing or empty. Writers go on meanwhile. */
  async backup(directory: string | URL): Promise<void> {
    await this.#connection.call("backup", { dir: asPath(directory) });
  }

  /**
   * What has happened to all conversations: records to store, resets to obey, and cursors to save.
   *
   * It throws `cursor_invalid` if the cursor is another store's, or a restore or a failover has taken events that came
   * before it. Drop what you have built then, and start again.
   */
  changes({ signal, ...request }: ChangesOptions = {}): AsyncGenerator<Change, void> {
    return follow(this.#connection, "changes", request, signal);
  }

  /** Brings the SQL tables in a SQLite file up to date, and creates it if it is missing. */
  async tables(file: string | URL): Promise<TablesReport> {
    return this.#connection.call("tables", { file: asPath(file) });
  }

  /**
   * Makes the store in a directory, or at a `postgres://` URL, hold what this one holds.
   *
   * Look at the report's `diverged`: those conversations have gone their own way there, and were not copied.
   */
  async sync(dest: string | URL, options?: SyncOptions): Promise<SyncReport> {
    return this.#connection.call("sync", { ...options, dest: asPath(dest) });
  }

  /** Like `tables`, at once and after each change, until the store is closed. */
  followTables(file: string | URL, options?: { signal?: AbortSignal }): AsyncGenerator<TablesReport, void> {
    return follow(this.#connection, "keep", { tables: { file: asPath(file) } }, options?.signal);
  }

  /** Like `sync`, at once and after each change, until the store is closed. */
  followSync(
    dest: string | URL,
    { signal, ...options }: SyncOptions & { signal?: AbortSignal } = {},
  ): AsyncGenerator<SyncReport, void> {
    return follow(this.#connection, "keep", { sync: { ...options, dest: asPath(dest) } }, signal);
  }

  /** Ends its followers, and waits for the calls under way and for queued text. Later calls reject with `closed`. */
  close(): Promise<void> {
    return this.#connection.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function asPath(place: string | URL): string {
  if (!(place instanceof URL)) return place;
  return place.protocol === "file:" ? fileURLToPath(place) : place.href;
}

/** The store reads a request that names nothing as all conversations, which a selection that is empty does not mean. */
function choose(selection: Selection | undefined): Fields {
  if (selection === undefined) return {};
  if (typeof selection === "string") return { ids: [selection] };
  if (Array.isArray(selection) && selection.length > 0) return { ids: selection };
  if ("where" in selection && Object.keys(selection.where ?? {}).length > 0) return { where: filter(selection.where) };
  throw badRequest("choose conversations by at least one ID or label");
}
