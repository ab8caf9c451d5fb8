/** What a checkpointer cannot do by itself about a crash. */

import { BaseCallbackHandler } from "@langchain/core/callbacks/base";
import { AIMessage, type BaseMessage, ToolMessage } from "@langchain/core/messages";
import { UNKNOWN_OUTCOME } from "../batch.js";
import type { Conversation } from "../conversation.js";
import { Draft } from "../drafts.js";
import type { Fields } from "../json.js";

/**
 * The messages, with a result for each call that has none. Give a model this: `model.invoke(answerLostCalls(messages))`.
 *
 * LangGraph keeps a call whose tool was cut short. If the thread then gets a new prompt, and is not resumed, providers
 * refuse every later request.
 */
export function answerLostCalls(messages: readonly BaseMessage[]): BaseMessage[] {
  let open: string[] = [];
  const lost = (): BaseMessage[] =>
    open.map((id) => new ToolMessage({ content: UNKNOWN_OUTCOME, tool_call_id: id, status: "error" }));
  const answered: BaseMessage[] = [];
  for (const message of messages) {
    if (ToolMessage.isInstance(message)) {
      open = open.filter((id) => id !== message.tool_call_id);
    } else {
      answered.push(...lost());
      open = AIMessage.isInstance(message) ? (message.tool_calls ?? []).map(({ id }) => id ?? "") : [];
    }
    answered.push(message);
  }
  return [...answered, ...lost()];
}

/** Keeps what a graph's chat models stream as drafts. It makes no model stream that would not otherwise. */
export class Callback extends BaseCallbackHandler {
  readonly name = "chatledger";
  override awaitHandlers = true;
  // Throwing is the only way in which a callback can stop a model.
  override raiseError = true;
  readonly #conversation: (threadId: string) => Conversation | undefined;
  readonly #streams = new Map<string, { chat: Conversation; draft: Draft }>();
  readonly #ended = new Map<string, Draft[]>();

  /** @internal */
  constructor(conversation: (threadId: string) => Conversation | undefined) {
    super();
    this.#conversation = conversation;
  }

  /** @internal The drafts of a thread's whole replies, for a save to hide. */
  takeEnded(chat: Conversation): Draft[] {
    const ended = this.#ended.get(chat.id) ?? [];
    this.#ended.delete(chat.id);
    return ended;
  }

  override handleChatModelStart(
    _: unknown,
    __: unknown,
    runId: string,
    ___?: string,
    ____?: Fields,
    tags?: string[],
    metadata?: Fields,
  ): void {
    const isHidden = tags?.some((tag) => tag === "nostream" || tag === "langsmith:nostream");
    const chat =
      metadata?.thread_id === undefined || isHidden ? undefined : this.#conversation(String(metadata.thread_id));
    if (chat) this.#streams.set(runId, { chat, draft: new Draft(chat, "langgraph") });
  }

  override async handleLLMNewToken(token: string, _: unknown, runId: string): Promise<void> {
    await this.#write(runId, token);
  }

  override async handleChatModelStreamEvent(
    { delta }: { event: string; delta?: unknown },
    runId: string,
  ): Promise<void> {
    const { type, text } = Object(delta);
    if (type === "text-delta") await this.#write(runId, text);
  }

  async #write(runId: string, text: string): Promise<void> {
    const draft = this.#streams.get(runId)?.draft;
    // This is what an aborted graph throws, so no policy retries it.
    if (draft?.heedCancel()) throw Object.assign(new Error("Cancelled"), { name: "AbortError" });
    await draft?.write(text);
  }

  override async handleLLMEnd(_: unknown, runId: string): Promise<void> {
    const stream = this.#streams.get(runId);
    this.#streams.delete(runId);
    await stream?.draft.end();
    if (stream?.draft.isShown) this.#ended.set(stream.chat.id, [...this.takeEnded(stream.chat), stream.draft]);
  }

  override async handleLLMError(error: Error, runId: string): Promise<void> {
    const stream = this.#streams.get(runId);
    this.#streams.delete(runId);
    await stream?.draft.withdraw(error.name === "AbortError" ? "cancelled" : "error");
  }
}
