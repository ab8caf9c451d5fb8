/**
 * A reply while it streams, before its framework has saved it.
 *
 * Frameworks save whole messages, so a crash would lose the one that was under way. An adapter therefore records the
 * text as a run with one streamed message, its *draft*. The framework's own message takes the draft's place, and a draft
 * that gets no successor is withdrawn. So only a crash or a `cancel` leaves one in the transcript.
 */

import { randomBytes } from "node:crypto";
import { Conversation } from "./conversation.js";
import { Conflict, NotFound, warn } from "./errors.js";
import type { LiveReply, Run } from "./run.js";
import type { Item } from "./types/answers.js";

const PREFIX = "draft_";
/** The `native` of a whole message that is shown only until its framework saves it. */
export const AS_DRAFT = { format: "draft", value: null };

interface Streamed {
  id: string;
  content: { text: string }[];
}

export const newDraftId = (): string => PREFIX + randomBytes(16).toString("hex");

export function isDraft({ format, value }: Item): boolean {
  return format === AS_DRAFT.format || (format === "transcript" && (value as Streamed).id.startsWith(PREFIX));
}

/** The text of each draft among some items that was streamed, by its ID. */
export function draftTexts(items: Item[]): Map<string, string> {
  const drafts = items.filter((item) => isDraft(item) && item.value).map(({ value }) => value as Streamed);
  return new Map(drafts.map(({ id, content }) => [id, content.map(({ text }) => text).join("")]));
}

/** The end of the last save that this process has begun, by its conversation's whole ID. */
const saves = new Map<string, Promise<unknown>>();

/**
 * Has the saves of a conversation take turns, and its drafts wait for them. A save starts over if anything is written
 * meanwhile, and so might never end beside a stream.
 */
export function saving<T>(chat: Conversation, save: () => Promise<T>): Promise<T> {
  const saved = Promise.resolve(saves.get(chat.wholeId)).then(save);
  const over: Promise<unknown> = saved
    .catch(() => {})
    .then(() => saves.get(chat.wholeId) === over && saves.delete(chat.wholeId));
  saves.set(chat.wholeId, over);
  return saved;
}

/** It stores nothing until it gets text, and never fails the framework's run. */
export class Draft {
  #id = newDraftId();
  readonly #chat: Conversation;
  readonly #agent: string;
  #run: Run | undefined;
  #reply: LiveReply | undefined;
  #isOver = false;
  #wasStopped = false;
  #steps: Promise<unknown>;

  /** Nothing is stored before `ready` resolves. */
  constructor(chat: Conversation, agent: string, ready: Promise<unknown> = Promise.resolve()) {
    // The application's handle may remember a context that it has read, which this reply does not answer.
    this.#chat = new Conversation(chat._connection, chat.id);
    this.#agent = agent;
    this.#steps = Promise.resolve();
    void this.#then(() => ready);
  }

  get id(): string {
    return this.#id;
  }

  get isShown(): boolean {
    return this.#reply !== undefined;
  }

  /** True once, after its run was cancelled. The caller must then stop its framework. */
  heedCancel(): boolean {
    if (this.#wasStopped || !this.#run?.shouldStop()) return false;
    this.#wasStopped = this.#isOver = true;
    return true;
  }

  /** Only the first text waits for the disk. */
  write(text: string): Promise<void> {
    return this.#then(async () => {
      if (!this.#isOver && text) await this.#record(text);
    });
  }

  /**
   * For a draft that was begun before the messages which it follows were saved. `text` is all that it has got so far.
   * It stays in its run, since a new one would miss a `cancel` that this one has yet to hear.
   */
  moveToEnd(text: string): Promise<void> {
    return this.#then(async () => {
      const [run, reply, earlier] = [this.#run, this.#reply, this.#id];
      if (!run || !reply || this.#wasStopped) return;
      // The run is set aside meanwhile: if it ends here, nobody must take that for a cancellation.
      this.#run = undefined;
      try {
        await reply.finish();
        this.#run = run;
      } catch (error) {
        run._release();
        if (!(error instanceof Conflict)) throw error;
        // The save took back the run's question, which ended the run. The draft goes on in a new one.
        this.#isOver = false;
      }
      // The save may have hidden the earlier one already, so that one need not be found.
      [this.#id, this.#reply] = [newDraftId(), undefined];
      await this.#record(text);
      await this.#chat.hide(earlier).catch((error: unknown) => {
        if (!(error instanceof NotFound)) throw error;
      });
    });
  }

  /** Ends its run, as failed if there is a reason. The text stays in the transcript. */
  end(reason?: string): Promise<void> {
    return this.#then(async () => {
      const run = this.#run;
      [this.#run, this.#isOver] = [undefined, true];
      const failure = this.#wasStopped ? "cancelled" : reason;
      try {
        await (failure === undefined ? run?.complete() : run?.fail(failure));
      } finally {
        run?._release();
      }
    });
  }

  /** Ends and hides it, since it gets no successor. A cancelled reply keeps its text. */
  async withdraw(reason?: string): Promise<void> {
    await this.end(reason);
    if (!this.#wasStopped) await this.hide();
  }

  hide(): Promise<void> {
    return this.#then(async () => this.isShown && this.#chat.hide(this.id));
  }

  async #record(text: string): Promise<void> {
    await saves.get(this.#chat.wholeId);
    this.#run ??= await this.#chat.startRun(this.#agent);
    this.#reply ??= await this.#run.message({ messageId: this.#id });
    await this.#reply.text(text);
  }

  async #then(step: () => Promise<unknown>): Promise<void> {
    await (this.#steps = this.#steps.then(step).catch((error: unknown) => {
      this.#isOver = true;
      // These say that it is hidden already, or that its question or its conversation is gone.
      if (error instanceof Conflict || error instanceof NotFound) return;
      warn(`a reply in ${JSON.stringify(this.#chat.id)} is not recorded as it streams: ${String(error)}`);
    }));
  }
}
