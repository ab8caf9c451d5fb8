/** Recording a run by hand. */

import { asOutput } from "./call.js";
import type { Connection } from "./connection.js";
import { Conflict } from "./errors.js";
import { encode, type Fields } from "./json.js";
import type * as native from "./native.js";
import type { SpendingOptions } from "./types/answers.js";
import type { Format } from "./types/events.js";

type Passage = "text" | "reasoning";

/** What a run shares with its messages. */
class Steps {
  readonly openReplies = new Set<LiveReply>();
  hasEnded = false;

  constructor(
    readonly connection: Connection,
    readonly handle: native.Run,
  ) {}

  take<T>(name: string, fields: Fields): Promise<T> {
    return this.connection.askFor((ticket) => this.#open().step(ticket, encode({ [name]: fields })));
  }

  async queue(passage: Passage, messageId: string, text: string): Promise<void> {
    await this.connection.push((ticket) => this.#open()[passage](ticket, messageId, text));
  }

  #open(): native.Run {
    if (this.hasEnded) throw new Conflict("the run has ended", { code: "run_terminated" });
    return this.handle;
  }
}

/**
 * One run of an agent. Its calls are stored in their order, whether or not each is awaited.
 *
 * Text is queued, and every other call is durable once it resolves, with all that was queued before it. With
 * `await using`, a run that has not ended when its block does ends as failed.
 */
export class Run {
  readonly #steps: Steps;
  readonly id: string;

  /** @internal */
  constructor(connection: Connection, handle: native.Run) {
    this.#steps = new Steps(connection, handle);
    this.id = handle.id();
  }

  /** Starts a streamed message. With an ID of your own, calling it again gives the same message. */
  async message(options?: { messageId?: string }): Promise<LiveReply> {
    const id = await this.#steps.take<string>("message", { ...options });
    const { openReplies } = this.#steps;
    const reply = [...openReplies].find((open) => open.id === id) ?? new LiveReply(this.#steps, id);
    openReplies.add(reply);
    return reply;
  }

  /** Says that the run has reached some stage, such as `searching`. */
  async progress(code: string): Promise<void> {
    await this.#steps.take("progress", { code });
  }

  /** Whether somebody has cancelled the run, or it is no longer open. It turns true within a second of that. */
  shouldStop(): boolean {
    return this.#steps.hasEnded || this.#steps.handle.shouldStop();
  }

  /** Waits until all queued text is durable. */
  async flush(): Promise<void> {
    await this.#steps.take("flush", {});
  }

  /** Ends the run as completed, and its open messages as whole. */
  complete(): Promise<void> {
    return this.#end(undefined);
  }

  /** Ends the run and its open messages as failed, or as cancelled for the reason `cancelled`. Their text stays. */
  fail(reason = "error"): Promise<void> {
    return this.#end(reason);
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (!this.#steps.hasEnded) await this.fail(this.shouldStop() ? "cancelled" : "error");
  }

  /** @internal Lets go of the run, whether or not it could be ended. */
  _release(): void {
    this.#steps.hasEnded = true;
    this.#steps.connection.release(this.#steps.handle);
  }

  async #end(reason: string | undefined): Promise<void> {
    const steps = this.#steps;
    const replies = [...steps.openReplies].map((reply) => (reason === undefined ? reply.finish() : reply.fail(reason)));
    await Promise.all([...replies, steps.take("end", { reason })]);
    this._release();
  }
}

/** One streamed message of a run. */
export class LiveReply {
  readonly #steps: Steps;
  /** The first halves of characters, which wait for their second. */
  readonly #halves = { text: "", reasoning: "" };
  readonly id: string;

  /** @internal */
  constructor(steps: Steps, id: string) {
    this.#steps = steps;
    this.id = id;
  }

  /** Queues more text. It waits for the disk only when the run has 1 MiB queued. */
  text(text: string): Promise<void> {
    return this.#queue("text", text);
  }

  /** Queues more reasoning, like `text`. */
  reasoning(text: string): Promise<void> {
    return this.#queue("reasoning", text);
  }

  /** Records that the model calls a tool. Run the tool after this, and no crash can hide that it was called. */
  async toolCall(callId: string, name: string, input: unknown): Promise<void> {
    await this.#steps.take("toolCall", { messageId: this.id, callId, name, input });
  }

  /** Records what a call of this run returned. */
  async toolResult(callId: string, output: unknown): Promise<void> {
    await this.#steps.take("toolResult", { messageId: this.id, callId, output: asOutput(output), isError: false });
  }

  /** Records that a call of this run failed. An `Error` is stored as its name and message. */
  async toolError(callId: string, error: unknown): Promise<void> {
    await this.#steps.take("toolResult", { messageId: this.id, callId, output: asOutput(error), isError: true });
  }

  /** Records the provider's whole message or response, as for `add`. It takes the streamed one's place. */
  async finalMessage(format: Format, message: object, options?: SpendingOptions): Promise<void> {
    await this.#steps.take("finalMessage", { ...options, messageId: this.id, format, message });
  }

  /** Ends the message as whole. */
  finish(): Promise<void> {
    return this.#end(undefined);
  }

  /** Ends the message as broken off. Its text so far stays. */
  fail(reason = "error"): Promise<void> {
    return this.#end(reason);
  }

  async #queue(passage: Passage, delta: string): Promise<void> {
    const text = this.#halves[passage].concat(delta ?? "");
    const cut = /[\ud800-\udbff]/.test(text.slice(-1)) ? text.length - 1 : text.length;
    this.#halves[passage] = text.slice(cut);
    await this.#steps.queue(passage, this.id, text.slice(0, cut));
  }

  async #end(reason: string | undefined): Promise<void> {
    // It leaves at once, so that a run that ends right behind this call does not end it again.
    this.#steps.openReplies.delete(this);
    try {
      await this.#steps.take("endMessage", { messageId: this.id, reason });
    } catch (error) {
      if (!(error instanceof Conflict)) this.#steps.openReplies.add(this);
      throw error;
    }
  }
}
