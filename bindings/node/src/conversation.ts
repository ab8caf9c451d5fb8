/** One conversation: recording it, reading it and editing it. */

import { Call, type OpenCall, type WhichCall } from "./call.js";
import type { Connection } from "./connection.js";
import { unlessEmpty } from "./errors.js";
import { follow, type FollowOptions } from "./follow.js";
import { checkOptions, type Fields, shown } from "./json.js";
import type { Proof } from "./proof.js";
import { Recording, type Stream } from "./recording.js";
import { pages, project, type Projection } from "./replay.js";
import { Run } from "./run.js";
import type {
  Anchor,
  ClosedRun,
  Description,
  Item,
  Page,
  Receipt,
  SpendingOptions,
  StateEntry,
  WriteOptions,
} from "./types/answers.js";
import type { Context, ContextOptions, Contexts, Explanation } from "./types/context.js";
import type { EventRecord, Format } from "./types/events.js";
import type { Timeline } from "./types/timeline.js";
import type { Message } from "./types/transcript.js";

/**
 * A handle on one conversation, which exists from its first event on.
 *
 * A write is durable once it resolves. With an `eventId` it is safe to repeat, since the same facts are stored once.
 * Reads that give a list give an empty one while the conversation has no events. Other reads reject with `NotFound`.
 */
export class Conversation {
  readonly #connection: Connection;
  readonly #at: number | undefined;
  /** @internal Where a history was last read for a model, until the next write. A reply or summary is of that one. */
  _askedAt: number | undefined;
  readonly id: string;

  /** @internal */
  constructor(connection: Connection, id: string, at?: number) {
    this.#connection = connection;
    this.#at = at;
    this.id = id;
  }

  /** Its ID in the whole store, which its events and anchors have. Only in a scope is that not its `id`. */
  get wholeId(): string {
    return this.#connection.prefix + this.id;
  }

  /** @internal */
  get _connection(): Connection {
    return this.#connection;
  }

  /**
   * A handle that reads the conversation as it was at a position, and forks there.
   *
   * Its writes go to the end. A message, a run or a summary rejects with a `Conflict` if the conversation has been
   * deleted since, or an edit has hidden what it rests on.
   */
  at(position: number): Conversation {
    return new Conversation(this.#connection, this.id, position);
  }

  // Recording

  /** Records a user's turn in plain text. */
  user(text: string, options?: WriteOptions): Promise<Receipt> {
    return this.#note({ user: text }, options);
  }

  /** Records a system prompt. */
  system(text: string, options?: WriteOptions): Promise<Receipt> {
    return this.#note({ system: text }, options);
  }

  /** Records one whole message in a provider's format, or the reply in a whole response with its model and usage. */
  add(format: Format, message: object, options?: WriteOptions & SpendingOptions): Promise<Receipt> {
    const { model, usage, cost, ...rest } = options ?? {};
    return this.#note({ message: { format, message, model, usage, cost } }, rest);
  }

  /** Sets labels, such as `title` and `user`, by which conversations are listed. `null` removes one. */
  async label(labels: Readonly<Record<string, string | null>>, options?: WriteOptions): Promise<Receipt> {
    const entries = Object.entries(labels).map(([key, value]) => [key, shown(value)]);
    return this.#note({ labels: Object.fromEntries(entries) }, options);
  }

  /** Records facts of your own, for a projection or an audit to read. */
  custom(type: string, data: unknown, options?: WriteOptions): Promise<Receipt> {
    return this.#note({ custom: { type, data: data ?? null } }, options);
  }

  /**
   * Records a model's streamed reply as one run, while you go through it with `for await`. Nothing is recorded until
   * you do.
   *
   * It takes a stream or a `.stream()` helper of the `openai` or `@anthropic-ai/sdk` package, or any other source of a
   * provider's chunks. The default `format` is the one that the first chunk shows.
   *
   * The loop throws a `Conflict` if the conversation was deleted, or the question taken back, after this handle's
   * `context` was read for the request.
   */
  record<Chunk>(stream: Stream<Chunk>, options?: { format?: Format }): Recording<Chunk> {
    return new Recording(this.#connection, this.id, this._start(), stream, options?.format);
  }

  /** Starts a run to record by hand. With a UUID of your own as `runId`, calling it again gives the same run. */
  async startRun(agent: string, options?: { version?: string; runId?: string }): Promise<Run> {
    const request = {
      ...options,
      conversationId: this.id,
      at: this.#takeStart(),
      agent,
      version: options?.version ?? "0.0.0",
    };
    return new Run(this.#connection, await this.#connection.start("startRun", request));
  }

  /** Asks every open run to stop, whichever process records it, and gives those that had not been asked before. */
  async cancel(options?: WriteOptions & { by?: string }): Promise<string[]> {
    const request = { ...options, conversationId: this.id, by: shown(options?.by) };
    return (await unlessEmpty(this.#connection.call<{ asked: string[] }>("cancel", request)))?.asked ?? [];
  }

  /** Ends the runs that a crash left open as failed, and gives their IDs. Their text and their calls stay. */
  async recover(): Promise<string[]> {
    const answer = await unlessEmpty(this.#connection.call<{ closed: ClosedRun[] }>("recover", { ids: [this.id] }));
    return answer?.closed.map((run) => run.runId) ?? [];
  }

  // Reading

  /** The position of its last event, or 0 if it has none. */
  position(): Promise<number> {
    return this._read("position");
  }

  /** The history as fields of a request to the provider, mended wherever the provider would refuse it. */
  context<F extends keyof Contexts>(
    format: F,
    options: ContextOptions & { explain: true },
  ): Promise<Context<F> & Explanation>;
  context<F extends keyof Contexts>(format: F, options?: ContextOptions): Promise<Context<F>>;
  async context(format: keyof Contexts, options?: ContextOptions): Promise<unknown> {
    const request = { ...options, for: format };
    const { position, view } = await this._read<{ position: number; view: unknown }>("sdk-context", request);
    this._askedAt = position;
    return view;
  }

  /** The messages in one shape for all formats, oldest first. */
  transcript(page?: Page): Promise<Message[]> {
    return this._readList("transcript", { ...page, positions: true });
  }

  /** The messages that are still shown, oldest first. Each `value` is exactly what was given. */
  items(page?: Page): Promise<Item[]> {
    return this._readList("items", { ...page, positions: true });
  }

  /** Its position, head, status, labels, title, length, spending and open runs. */
  describe(): Promise<Description> {
    return this._read("describe");
  }

  /** Its status, and what happened in its runs. */
  timeline(): Promise<Timeline> {
    return this._read("timeline");
  }

  /** The positions of the events behind a message of the transcript. */
  async explain(messageId: string): Promise<number[]> {
    return (await this._read<{ positions: number[] }>("explain", { message: messageId })).positions;
  }

  // Tool calls

  /** The tool calls that have no result, oldest first. After a crash, their tools may or may not have run. */
  openCalls(): Promise<OpenCall[]> {
    return this.#calls(false);
  }

  /** The open calls whose tools may be started now: none that awaits approval, or whose reply was cancelled. */
  runnableCalls(): Promise<OpenCall[]> {
    return this.#calls(true);
  }

  /** A handle on the open tool call with this ID. This reads and writes nothing. */
  call(callId: string, which?: WhichCall): Call {
    return new Call(this.#connection, this.id, callId, which);
  }

  // Editing

  /** Hides the last item from every view and gives it, or `undefined` if there is none. The log keeps it. */
  async pop(options?: WriteOptions): Promise<Item | undefined> {
    return (await unlessEmpty(this.#write<Item | null>("pop", { ...options, positions: true }))) ?? undefined;
  }

  /** Hides the message with this transcript ID, and all after it. The log keeps them. */
  rewind(before: string, options?: WriteOptions): Promise<Receipt> {
    return this.#write("rewind", { ...options, before });
  }

  /** Hides the message with this transcript ID, and keeps those after it. The log keeps it too. */
  hide(messageId: string, options?: WriteOptions): Promise<Receipt> {
    return this.#write("hide", { ...options, messageId });
  }

  /** Puts a message in the place of an earlier one of the same role. */
  replace(messageId: string, format: Format, message: object, options?: WriteOptions): Promise<Receipt> {
    return this.#write("replace", { ...options, messageId, format, message });
  }

  /** Records a summary, which `context` sends in the place of all but the system prompt and `keep` messages. */
  summarize(summary: string, options?: WriteOptions & { keep?: number }): Promise<Receipt> {
    return this.#write("summarize", { ...options, at: this.#at, askedAt: this._askedAt, summary: shown(summary) });
  }

  /** Starts a conversation that shares this one's events without copying them. */
  async fork(newId: string): Promise<Conversation> {
    await this._read("fork", { to: newId });
    return new Conversation(this.#connection, newId);
  }

  /** Deletes it, frees its ID, and says whether it had events. With `expect`, it must be at that position. */
  async delete(options?: { expect?: number }): Promise<boolean> {
    checkOptions(options, "expect");
    this._askedAt = undefined;
    if (options?.expect !== undefined) return this.#write("delete-at", { expect: options.expect });
    return (await this.#connection.call<{ deleted: string[] }>("delete", { ids: [this.id] })).deleted.length > 0;
  }

  // State

  /** The value of one key of its state, or `undefined`. */
  async getState(key: string): Promise<unknown> {
    return (await this._readList<StateEntry>("state", { key: key ?? "" }))[0]?.value;
  }

  /** The entries of its state under a prefix, in the order of their keys. `last` and `before` give a page. */
  state(options?: { prefix?: string; last?: number; before?: string }): Promise<StateEntry[]> {
    return this._readList("state", { ...options });
  }

  /** Sets and removes keys of its state, in one event. State is what an application keeps beside messages. */
  setState(
    values: Readonly<Record<string, unknown>>,
    options?: WriteOptions & { remove?: readonly string[] },
  ): Promise<Receipt> {
    return this.#connection.queue("set-state", { ...options, conversationId: this.id, set: values });
  }

  // The log

  /** The head of its hash chain. */
  async anchor(): Promise<Anchor> {
    const { position, head } = await this.describe();
    return { conversationId: this.wholeId, position, head };
  }

  /** A proof of some messages, which shows nothing else. Call it `at` the position of the anchor to check it by. */
  prove(messageIds: string | readonly string[]): Promise<Proof> {
    return this._read("prove", { message: [messageIds].flat() });
  }

  /** Its events after a position, up to the present end. Hidden and inherited ones are among them. */
  async *records({ after = 0 } = {}): AsyncGenerator<EventRecord, void> {
    for await (const page of pages(this.#connection, this.#view({ after }), "nextPage")) yield* JSON.parse(page);
  }

  /** The same events as the JSON text that is stored, in which no number is rounded. */
  async *lines({ after = 0 } = {}): AsyncGenerator<string, void> {
    for await (const page of pages(this.#connection, this.#view({ after }), "nextLines")) {
      yield* page.slice(0, -1).split("\n");
    }
  }

  /**
   * Its events, and then each new one as it becomes durable, whichever process writes it.
   *
   * It ends when the conversation is erased or the store is closed. While it waits, it keeps the process alive.
   */
  follow(options: FollowOptions = {}): AsyncGenerator<EventRecord, void> {
    return follow(this.#connection, "follow", { conversationId: this.id, after: options.after }, options.signal);
  }

  /** A projection's state, from its newest checkpoint and the records after it. */
  project<State, Dumped = State>(projection: Projection<State, Dumped>): Promise<State> {
    return project(this.#connection, this.#view({}), projection);
  }

  /** @internal */
  _read<T>(operation: string, request: Fields = {}): Promise<T> {
    return this.#connection.call(operation, this.#view(request));
  }

  /** @internal */
  async _readList<T>(operation: string, request: Fields = {}): Promise<T[]> {
    return (await unlessEmpty(this._read<T[]>(operation, request))) ?? [];
  }

  /** @internal The position that the work of a new run began at. */
  async _start(): Promise<number> {
    return this.#takeStart() ?? this.position();
  }

  #takeStart(): number | undefined {
    const start = this.#at ?? this._askedAt;
    this._askedAt = undefined;
    return start;
  }

  async #calls(runnable: boolean): Promise<OpenCall[]> {
    const calls = await this._readList<OpenCall>("calls", { runnable });
    return calls.map((details) => Object.assign(this.call(details.id, details), details));
  }

  #view(request: Fields): Fields {
    return { ...request, conversationId: this.id, at: this.#at };
  }

  #write<T = Receipt>(operation: string, request: Fields): Promise<T> {
    this._askedAt = undefined;
    return this.#connection.call(operation, { ...request, conversationId: this.id });
  }

  #note(facts: Fields, options: WriteOptions | undefined): Promise<Receipt> {
    const askedAt = this._askedAt;
    this._askedAt = undefined;
    return this.#connection.queue("note", { ...options, conversationId: this.id, at: this.#at, askedAt, facts });
  }
}
