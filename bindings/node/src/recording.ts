/** Recording a provider's stream while the caller goes through it. The store assembles the reply. */

import type { Connection } from "./connection.js";
import { badRequest, Conflict, warn } from "./errors.js";
import { encode, type Fields } from "./json.js";
import type { Recorder } from "./native.js";
import { StopListener } from "./stopping.js";
import type { StreamedReply } from "./types/answers.js";
import type { Format } from "./types/events.js";

export type Stream<Chunk> = AsyncIterable<Chunk> | PromiseLike<AsyncIterable<Chunk>>;

/**
 * A stream whose chunks are recorded as they pass. Go through it once, with `for await`.
 *
 * Text is durable moments after it passes, and a tool call before the chunk that completes it does. An error ends the
 * run as failed, and a `break` or the conversation's `cancel` ends it as cancelled. What came is kept.
 */
export class Recording<Chunk> implements AsyncIterable<Chunk> {
  readonly #connection: Connection;
  readonly #conversationId: string;
  readonly #format: Format | undefined;
  #chunks: Promise<AsyncIterator<Chunk>> | undefined;
  readonly #start: Promise<number>;
  /** What the SDKs' streams have, to end their request at once. */
  #controller: AbortController | undefined;
  /** The JSON of chunks that their SDK changes after it has given them. */
  readonly #asSent = new Map<unknown, string>();
  /** Once the stream has ended, the reply as it was stored. */
  reply: StreamedReply | undefined;

  /** @internal */
  constructor(
    connection: Connection,
    conversationId: string,
    start: Promise<number>,
    stream: Stream<Chunk>,
    format: Format | undefined,
  ) {
    this.#connection = connection;
    this.#conversationId = conversationId;
    this.#format = format;
    this.#start = start;
    this.#chunks = this.#listenTo(stream);
    // The loop gets the errors, however much later that begins.
    this.#start.catch(() => {});
    this.#chunks.catch(() => {});
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<Chunk, void> {
    const pending = this.#chunks;
    if (pending === undefined) throw badRequest("a recording can be iterated only once");
    this.#chunks = undefined;

    const request = { conversationId: this.#conversationId, at: await this.#start, format: this.#format };
    const recorder = await this.#connection.start("record", request);
    const listener = new StopListener(recorder);
    let ending: Promise<void> | undefined;
    const end = (reason: string | undefined): Promise<void> => {
      listener.close();
      return (ending ??= this.#end(recorder, reason));
    };
    // The run ends at once, even while the caller is busy with a chunk. The loop gets any error.
    listener.signal.addEventListener("abort", () => end("cancelled").catch(() => {}));

    let hasFailed = false;
    let isWhole = false;
    try {
      const chunks = await listener.unlessStopped(pending);
      for (let isFirst = true; chunks && !listener.signal.aborted; isFirst = false) {
        const next = await listener.unlessStopped(chunks.next());
        isWhole = next?.done === true;
        if (next === undefined || next.done) break;
        const json = this.#asSent.get(next.value) ?? encode(next.value);
        if (isFirst) await this.#connection.ask((ticket) => recorder.open(ticket, json));
        const commit = this.#connection.push((ticket) => recorder.push(ticket, json));
        if (commit) await commit;
        yield next.value;
      }
    } catch (error) {
      // After a stop, the run's end says whether anything is wrong. Otherwise the first error is the one to pass on.
      if (listener.signal.aborted) return;
      hasFailed = true;
      await end("error").catch((later) => {
        if (!(later instanceof Conflict)) warn(`a failed stream's run was not ended: ${String(later)}`);
      });
      throw error;
    } finally {
      if (!isWhole) {
        const closed = this.#close(pending, listener.signal.aborted);
        // A silent provider may keep its stream from closing for long.
        if (!listener.signal.aborted) await closed;
      }
      if (!hasFailed) await end(isWhole ? undefined : "cancelled");
    }
  }

  async #close(pending: Promise<AsyncIterator<Chunk>>, isStopped: boolean): Promise<void> {
    try {
      const chunks = await pending;
      const returned = chunks.return?.();
      if (isStopped) this.#controller?.abort();
      await returned;
    } catch {
      // The stream is of no more use, and neither is its error.
    }
  }

  /** A `.stream()` helper gives an iterator only the chunks that come after it was made, so this makes one at once. */
  async #listenTo(stream: Stream<Chunk>): Promise<AsyncIterator<Chunk>> {
    const source = isAsyncIterable(stream) ? stream : await stream;
    if (!isAsyncIterable(source)) {
      throw badRequest("`record` takes a stream of a provider's chunks; give a whole message to `add`");
    }
    if (hasGivenChunks(source)) {
      throw badRequest("this helper's first chunks are gone; give it to `record` before you await anything else");
    }
    if ("controller" in source && source.controller instanceof AbortController) this.#controller = source.controller;
    // Anthropic's helper builds its whole message inside the first event.
    if ("on" in source && typeof source.on === "function") {
      source.on("streamEvent", (event: Fields) => {
        if (event.type === "message_start") this.#asSent.set(event, encode(event));
      });
    }
    return source[Symbol.asyncIterator]();
  }

  async #end(recorder: Recorder, reason: string | undefined): Promise<void> {
    try {
      this.reply = await this.#connection.askFor((ticket) => recorder.end(ticket, reason));
    } finally {
      this.#connection.release(recorder);
    }
  }
}

/** By what the SDKs' helpers show. That of Responses shows only its end, but its last chunk repeats the whole reply. */
function hasGivenChunks(helper: object): boolean {
  return ["ended", "currentMessage", "currentChatCompletionSnapshot"].some((sign) => Reflect.get(helper, sign));
}

function isAsyncIterable<Chunk>(stream: Stream<Chunk>): stream is AsyncIterable<Chunk> {
  return Symbol.asyncIterator in Object(stream);
}
