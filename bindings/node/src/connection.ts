/** The native store, as every handle on it shares it. */

import { answerTo, ask, channel, fairTurn, newTicket } from "./channel.js";
import { badRequest, callSync, Unsupported, warn } from "./errors.js";
import { Held, heldBefore, type Operation } from "./held.js";
import { checkCount, encodeRequest, type Fields } from "./json.js";
import * as native from "./native.js";
import type { Receipt } from "./types/answers.js";

/** The handles that may have text queued, which must not be lost when the process exits. */
const recordings = new Map<native.Handle, native.Store>();

function flushAtExit(): void {
  for (const store of new Set(recordings.values())) {
    try {
      callSync(() => store.flush());
    } catch (error) {
      warn(String(error));
    }
  }
}

type Starter = "replay" | "follow" | "followTurn" | "changes" | "keep" | "startRun" | "record";

export class Connection {
  /** What the whole IDs of its conversations begin with. */
  readonly prefix: string;
  readonly #store: native.Store;
  /** The store's own connection. It keeps the handles and counts the calls of its scopes too, since it closes them. */
  readonly #whole: Connection;
  readonly #handles = new Set<native.Handle>();
  #calls = 0;
  #onIdle: (() => void) | undefined;
  #closing: Promise<void> | undefined;

  private constructor(store: native.Store, whole?: Connection, prefix = "") {
    this.prefix = prefix;
    this.#store = store;
    this.#whole = whole ?? this;
  }

  static async open(settings: Fields): Promise<Connection> {
    let store!: native.Store;
    await ask((ticket) => void (store = new native.addon.Store(channel, ticket, encodeRequest(settings))));
    return new Connection(store);
  }

  scope(segments: string[]): Connection {
    // A lone surrogate would reach the store as U+FFFD, and so two users could get one scope.
    if (!segments.every((segment) => typeof segment === "string" && segment.isWellFormed())) {
      throw badRequest("each segment of a scope must be a well-formed string");
    }
    const store = callSync(() => this.#store.scope(segments));
    return new Connection(store, this.#whole, `${this.prefix}${segments.join("/")}/`);
  }

  get isClosed(): boolean {
    return this.#whole.#closing !== undefined;
  }

  /** Makes a native call that closing waits for. `request` is its JSON, if it must wait for what is held. */
  ask(send: (ticket: native.Ticket) => void, request?: string): Promise<string | undefined> {
    return this.#whileOpen(() => ask(send), request);
  }

  /** For a call that is usually over at once, which `send` says with `false`. A token thus needs no promise. */
  push(send: (ticket: native.Ticket) => boolean): Promise<unknown> | undefined {
    if (this.isClosed) throw closed();
    const ticket = newTicket();
    return send(ticket) ? this.#whileOpen(() => answerTo(ticket)) : undefined;
  }

  /** Like `ask`, for a call that answers with JSON. */
  async askFor<T>(send: (ticket: native.Ticket) => void, request?: string): Promise<T> {
    return JSON.parse((await this.ask(send, request)) ?? "null");
  }

  /** Runs an operation on another thread, unless its answer is in memory. */
  async call<T>(operation: string, fields: Fields = {}): Promise<T> {
    const request = encodeRequest(fields);
    const call = async (): Promise<string | undefined> => {
      const answer = callSync(() => this.#store.callAtHand(operation, request));
      if (answer === null) return ask((ticket) => this.#store.call(ticket, operation, request));
      await fairTurn();
      return answer;
    };
    return JSON.parse((await this.#whileOpen(call, request)) ?? "null");
  }

  /** Queues a write behind those that were queued before it. */
  async queue(operation: "note" | "set-state", fields: Fields): Promise<Receipt> {
    const request = encodeRequest(fields);
    return this.askFor((ticket) => this.#store.queue(ticket, operation, request), request);
  }

  hold(conversationId: string, operations: Operation[]): Held {
    return new Held(conversationId, operations, {
      run: (operation, fields) => ask((ticket) => this.#store.call(ticket, operation, encodeRequest(fields))),
      runNow: (operation, fields) => callSync(() => this.#store.callNow(operation, encodeRequest(fields))),
    });
  }

  async append(events: string, expect?: number): Promise<Receipt[]> {
    checkCount("expect", expect);
    const send = (ticket: native.Ticket): void => this.#store.append(ticket, events, expect);
    return (await this.askFor<{ receipts: Receipt[] }>(send, events)).receipts;
  }

  /** Starts a handle, which must be released. Only `followTurn` may find nothing to start. */
  start(starter: "followTurn", request: Fields): Promise<native.Follower | undefined>;
  start<S extends Starter>(starter: S, request: Fields): Promise<ReturnType<native.Store[S]>>;
  async start(starter: Starter, fields: Fields): Promise<native.Handle | undefined> {
    const request = encodeRequest(fields);
    return this.#whileOpen(async () => {
      let handle!: native.Handle;
      const answer = await ask((ticket) => void (handle = this.#store[starter](ticket, request)));
      if (answer === undefined) return undefined;
      if (this.isClosed) {
        handle.release();
        throw closed();
      }
      this.#whole.#handles.add(handle);
      if (starter === "startRun" || starter === "record") {
        if (recordings.size === 0) process.on("exit", flushAtExit);
        recordings.set(handle, this.#whole.#store);
      }
      return handle;
    }, request);
  }

  release(handle: native.Handle): void {
    handle.release();
    this.#whole.#handles.delete(handle);
    if (recordings.delete(handle) && recordings.size === 0) process.off("exit", flushAtExit);
  }

  close(): Promise<void> {
    if (this !== this.#whole) return Promise.resolve();
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    // The store goes last, since dropping the last handle on it waits for the disk.
    for (const handle of this.#handles) this.release(handle);
    await heldBefore("");
    if (this.#calls > 0) await new Promise<void>((resolve) => (this.#onIdle = resolve));
    await ask((ticket) => this.#store.close(ticket));
  }

  async #whileOpen<T>(call: () => Promise<T>, request?: string): Promise<T> {
    if (this.isClosed) throw closed();
    const whole = this.#whole;
    whole.#calls += 1;
    try {
      const held = request === undefined ? undefined : heldBefore(request);
      if (held) await held;
      return await call();
    } finally {
      whole.#calls -= 1;
      if (whole.#calls === 0) whole.#onIdle?.();
    }
  }
}

function closed(): Unsupported {
  return new Unsupported("the store is closed", { code: "closed" });
}
