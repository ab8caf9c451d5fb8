/** Recording a reply as it goes to the client. The recording reads the model, and the client only listens. */

import { randomUUID } from "node:crypto";
import type { Connection } from "../connection.js";
import type { Conversation } from "../conversation.js";
import { hasCode, warn } from "../errors.js";
import { encode } from "../json.js";
import type { Recorder } from "../native.js";
import { StopListener } from "../stopping.js";
import { LateWork, type ToolEnd } from "./late.js";
import { type StreamOptions, timeoutOf, toResponse } from "./response.js";
import type { UIMessage, UIMessageChunk, UIMessageStreamOptions } from "./sdk.js";
import { addUsage, noting, type Spending, usageIn } from "./spending.js";

/** The refusals that mean that a later turn has ended this one, or that its question or its conversation is gone. */
const OVERTAKEN = [
  "run_terminated",
  "message_closed",
  "message_not_started",
  "position_conflict",
  "conversation_deleted",
  "conversation_erased",
] as const;

/** What `streamText` or an agent's `stream` gives, or a UI message stream. */
export type Source<M extends UIMessage = UIMessage> =
  | { toUIMessageStream(options?: UIMessageStreamOptions<M>): ReadableStream<UIMessageChunk> }
  | ReadableStream<UIMessageChunk>;

/** The SDK's own options go to the result's `toUIMessageStream`. */
export type RecordOptions<M extends UIMessage = UIMessage> = UIMessageStreamOptions<M> &
  StreamOptions & {
    /** Is given a promise of the recording's end, for a host that stops a request's work when its client has left. */
    waitUntil?: (recording: Promise<void>) => void;
  };

/** Options for `streamText`, with which the conversation's `cancel` stops the model and its tools. */
export interface StopOptions {
  abortSignal: AbortSignal;
  /** It stores the result of a tool that goes on to its end all the same. */
  experimental_onToolCallFinish: (end: ToolEnd) => void;
}

/** A source, or a function that starts one that can be stopped. */
export type Replier<M extends UIMessage = UIMessage> =
  Source<M> | ((stop: StopOptions) => Source<M> | PromiseLike<Source<M>>);

/** Like `record`, as the response for `useChat`. */
export async function respond<M extends UIMessage = UIMessage>(
  chat: Conversation,
  source: Replier<M>,
  options: RecordOptions<M> = {},
): Promise<Response> {
  return toResponse(await record(chat, source, options), options);
}

/**
 * Records a reply as one run, and gives its chunks. The reply is durable by the time that they end.
 *
 * The recording goes on to the reply's end even if nobody reads them, or their reader cancels. To stop it, call
 * the conversation's `cancel`.
 */
export async function record<M extends UIMessage = UIMessage>(
  chat: Conversation,
  source: Replier<M>,
  options: RecordOptions<M> = {},
): Promise<ReadableStream<UIMessageChunk>> {
  const { timeoutMs: _timeoutMs, headers: _headers, waitUntil, generateMessageId, ...sdkOptions } = options;
  const beatMs = timeoutOf(options) / 3;
  const { _connection: connection, id: conversationId } = chat;
  const defaultId = (await idToContinue(chat)) ?? generateMessageId?.() ?? randomUUID();
  const began = await chat._start();
  const recorder = await connection.start("record", { conversationId, at: began, format: "ai-sdk", journal: true });
  const reply: Reply = {
    connection,
    recorder,
    listener: new StopListener(recorder),
    late: new LateWork(chat, began, defaultId),
    spending: {},
  };
  let chunks: ReadableStream<UIMessageChunk>;
  try {
    const stop: StopOptions = {
      abortSignal: reply.listener.signal,
      experimental_onToolCallFinish: (end) => reply.late.noteToolEnd(end),
    };
    const result = typeof source === "function" ? await source(stop) : source;
    chunks =
      "toUIMessageStream" in result
        ? result.toUIMessageStream(noting(reply.spending, { ...sdkOptions, generateMessageId: () => defaultId }))
        : result;
  } catch (error) {
    await endRun(reply, "error").catch(() => {});
    connection.release(recorder);
    throw error;
  }

  let client: ReadableStreamDefaultController<UIMessageChunk> | undefined;
  const passedOn = new ReadableStream<UIMessageChunk>({
    start: (controller) => void (client = controller),
    cancel: () => void (client = undefined),
  });
  const beat = async (): Promise<unknown> => connection.push((ticket) => recorder.beat(ticket));
  // A failure sticks to the recorder, so the next chunk reports it.
  const heartbeat = setInterval(() => beat().catch(() => {}), beatMs).unref();
  const namedChunks = named(chunks, defaultId);
  const recording = relay(reply, namedChunks, (chunk) => client?.enqueue(chunk)).finally(() => {
    clearInterval(heartbeat);
    connection.release(recorder);
    client?.close();
  });
  const ended = recording.then((rest) => afterwards(reply, namedChunks, rest));
  waitUntil?.(ended);
  return passedOn;
}

/**
 * A client goes on with its last message if that is the assistant's, as after an approval. `save` has then stored it
 * again, or it has calls whose results the model has yet to see. Any other is a finished reply to another request.
 */
async function idToContinue(chat: Conversation): Promise<string | undefined> {
  const [last] = await chat.items({ last: 1 });
  const message = last?.format === "ai-sdk" ? (last.value as UIMessage) : undefined;
  if (last === undefined || message?.role !== "assistant" || !message.id) return undefined;
  const lastStep = message.parts.slice(message.parts.findLastIndex(({ type }) => type === "step-start") + 1);
  if (lastStep.some((part) => "toolCallId" in part)) return message.id;
  // A recorded reply begins with an event of its run.
  for await (const { event } of chat.records({ after: last.position - 1 })) {
    return event.kind === "message" && event.event.runId === undefined ? message.id : undefined;
  }
  return undefined;
}

/** Makes the stream begin by naming its message, and keep that name. Client and store then have the same ID. */
async function* named(chunks: ReadableStream<UIMessageChunk>, defaultId: string): AsyncGenerator<UIMessageChunk, void> {
  let messageId: string | undefined;
  try {
    for await (const chunk of chunks.values({ preventCancel: true })) {
      if (chunk.type === "start") {
        messageId ??= chunk.messageId || defaultId;
        yield { ...chunk, messageId };
      } else {
        if (messageId === undefined) yield { type: "start", messageId: (messageId = defaultId) };
        yield chunk;
      }
    }
  } finally {
    // This is not awaited, since a result's stream counts as cancelled only once its model has ended.
    chunks.cancel().catch(() => {});
  }
}

/** What the steps of one recording share. */
interface Reply {
  connection: Connection;
  recorder: Recorder;
  listener: StopListener;
  late: LateWork;
  spending: Spending;
}

type Next = Promise<IteratorResult<UIMessageChunk, void>>;

function endRun({ connection, recorder, listener }: Reply, reason?: string): Promise<unknown> {
  listener.close();
  return connection.ask((ticket) => recorder.end(ticket, reason));
}

/**
 * Records the chunks and passes them on. If the reply is stopped, it gives the first chunk that it has not recorded.
 * It never rejects, since nobody may be waiting for it.
 */
async function relay(
  reply: Reply,
  chunks: AsyncIterator<UIMessageChunk, void>,
  send: (chunk: UIMessageChunk) => void,
): Promise<{ next: Next } | undefined> {
  const { connection, recorder, listener, late, spending } = reply;
  const push = (json: string): Promise<unknown> | undefined => connection.push((ticket) => recorder.push(ticket, json));
  const withSpending = (chunk: UIMessageChunk): object =>
    chunk.type === "finish" || chunk.type === "abort" ? { ...chunk, usage: usageIn(chunk), ...spending } : chunk;
  let next = chunks.next();
  try {
    for (let step; (step = await listener.unlessStopped(next)); next = chunks.next()) {
      // A stream that an application writes by hand need have no `finish`.
      await push(step.done ? "[DONE]" : encode(withSpending(step.value)));
      if (step.done) return void (await endRun(reply));
      late.note(step.value);
      send(step.value);
    }
    // The run takes the steps so far, and `afterwards` those that end later.
    const { usage } = spending;
    const abort = encode(withSpending({ type: "abort" }));
    delete spending.usage;
    try {
      await push(abort);
      await endRun(reply, "cancelled");
    } catch (error) {
      addUsage(spending, usage);
      throw error;
    }
  } catch (error) {
    // This also takes a failure of queued text off the store's hands. If the run stays open, the next turn ends it.
    await endRun(reply, "error").catch(() => {});
    if (!hasCode(error, ...OVERTAKEN)) {
      warn(`a reply broke off: ${String(error)}`);
      // As in the SDK, a client is not told the server's reasons.
      return void send({ type: "error", errorText: "An error occurred." });
    }
    late.isOver = hasCode(error, "conversation_deleted", "conversation_erased");
    listener.stop();
  }
  send({ type: "abort" });
  return { next };
}

/** Reads a stopped reply to its end, since its tools may still run. It never rejects either. */
async function afterwards(
  { late, spending }: Reply,
  chunks: AsyncGenerator<UIMessageChunk, void>,
  rest: { next: Next } | undefined,
): Promise<void> {
  try {
    if (rest === undefined) return;
    late.begin();
    for (let step = await rest.next; !step.done && !late.isOver; step = await chunks.next()) late.note(step.value);
  } catch {
    // An aborted stream may end with an error.
  } finally {
    await chunks.return().catch(() => {});
    await late.end(spending);
  }
}
