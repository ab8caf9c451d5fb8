/**
 * A session for the OpenAI Agents SDK.
 *
 * ```ts
 * const session = new Session("support-42", store);
 * const result = await run(session.track(agent), "Where is my order?", { session, stream: true });
 * for await (const event of session.record(result)) console.log(event.type);
 * ```
 */

import { createHash } from "node:crypto";
import type {
  AgentInputItem,
  RunContext,
  RunStreamEvent,
  Session as AnySession,
  SessionHistoryRewriteArgs,
  SessionHistoryRewriteAwareSession,
  SessionHistoryTransactionArgs,
  SessionHistoryTransactionAwareSession,
  StreamedRunResult,
} from "@openai/agents";
import { Batch, conversationId, retryingConflicts, savedItemsAfter } from "../batch.js";
import type { Conversation } from "../conversation.js";
import type { Draft } from "../drafts.js";
import { badRequest, Conflict } from "../errors.js";
import type { Store } from "../store.js";
import { Clearing } from "./clearing.js";
import { compact, History } from "./history.js";
import { canonical, fromStored, isInput, isTheModels, toEvent } from "./items.js";
import { noteStart, type Spending, spendingOn } from "./spending.js";
import { type AnyAgent, tracked } from "./tracking.js";
import { isCall, lostItems, readNotes, takeBack, Turn } from "./unsaved.js";

/** The prefix of the state's keys, one for each transaction that was applied. */
const APPLIED = "openai-agents/transaction/";

/** An agent's history, in the conversation with this ID. Each change is stored whole or not at all. */
export class Session implements SessionHistoryRewriteAwareSession, SessionHistoryTransactionAwareSession {
  readonly #sessionId: string;
  readonly #clearing: Clearing;
  /** A wrapper, such as the SDK's for compaction, passes no run on. It is then known only from a tracked agent. */
  #tracked: { turn?: Turn } | undefined;
  /** How many prompts the history ended in, when it was last read. */
  #unansweredPrompts = 0;
  /** Has the SDK pass its run, which tells what was spent. */
  readonly acceptsRunContext = true;
  /** The conversation that holds the items. */
  readonly conversation: Conversation;

  constructor(sessionId: string, store: Store) {
    this.#sessionId = sessionId;
    this.conversation = store.conversation(conversationId(sessionId));
    this.#clearing = new Clearing(this.conversation);
  }

  async getSessionId(): Promise<string> {
    return this.#sessionId;
  }

  /** A copy of an agent whose tools make each call durable before they run, and whose model is recorded. */
  track<A extends AnyAgent>(agent: A): A {
    const state = (this.#tracked ??= {});
    return tracked(agent, {
      turnOf: (context) => (noteStart(context), (state.turn = Turn.of(this.conversation, context))),
      promptIn: (input) => lastPrompts(input).slice(this.#unansweredPrompts),
    }) as A;
  }

  /** The events of a streamed run. While you go through them, a crash keeps the text so far. */
  // oxlint-disable-next-line typescript/no-explicit-any
  async *record(result: StreamedRunResult<any, AnyAgent>): AsyncGenerator<RunStreamEvent, void> {
    const turn = Turn.of(this.conversation, result.runContext);
    turn.isSaved = false;
    let draft: Draft | undefined;
    let reason: string | undefined = "cancelled";
    try {
      for await (const event of result) {
        if (draft?.heedCancel()) {
          turn.stoppedDraft = draft.id;
          // Leaving the events aborts the run.
          break;
        }
        const data = event.type === "raw_model_stream_event" ? event.data : undefined;
        // Text that a guardrail may yet block must not reach the log.
        if (data?.type === "output_text_delta" && !turn.isSaved && !result.activeAgent?.outputGuardrails.length) {
          await (draft ??= turn.newDraft()).write(data.delta);
        } else if (data?.type === "response_done") {
          await draft?.end();
          draft = undefined;
        }
        yield event;
      }
      // The events end before the run's save does.
      await result.completed;
      if (!result.cancelled) reason = undefined;
    } catch (error) {
      reason = "error";
      throw error;
    } finally {
      await turn.endStream(reason);
    }
  }

  /** The last `limit` items, or all. A run also gets the turn that a crash cut short, with results for its calls. */
  async getItems(limit = Infinity, context?: RunContext): Promise<AgentInputItem[]> {
    this.#clearing.release();
    noteStart(context);
    if (limit <= 0) return [];
    const own = context ? Turn.of(this.conversation, context) : this.#tracked?.turn;
    const [history, notes] = await Promise.all([
      History.read(this.conversation, limit),
      context || this.#tracked ? readNotes(this.conversation) : [],
    ]);
    const items = [...history.items, ...(await lostItems(this.conversation, notes, own))].slice(-limit);
    this.#unansweredPrompts = lastPrompts(items).length;
    if (!context) this.#clearing.noteRead();
    return items;
  }

  async addItems(items: AgentInputItem[], context?: RunContext): Promise<void> {
    const compaction = this.#clearing.compact(items);
    if (compaction) return compaction;
    this.#clearing.release();
    if (items.length > 0) await this.#commit(new Batch(this.conversation), items, this.#saver(items, context));
  }

  /** The run that saves some items. With no context, prompts that are not the run's are the application's. */
  #saver(items: AgentInputItem[], context: RunContext | undefined): Turn | undefined {
    if (context) return Turn.of(this.conversation, context);
    const turn = this.#tracked?.turn;
    return turn && (!items.every(isInput) || canonical(items) === canonical(turn.prompt)) ? turn : undefined;
  }

  /** Hides the last item, and gives it. */
  popItem(): Promise<AgentInputItem | undefined> {
    return this.#change(async (seen, batch, position) => {
      const history = await History.read(seen, 1);
      history.hideLast(batch, history.items.length);
      await batch.commit(position);
      return history.items[0];
    });
  }

  /** Deletes the conversation, all but its labels, which say whose it is. A compaction deletes nothing. */
  clearSession(): Promise<void> {
    return this.#clearing.clear();
  }

  /** Makes these items stand for the history. The transcript keeps that. */
  async replaceHistoryWithCompaction(items: AgentInputItem[]): Promise<void> {
    this.#clearing.release();
    await compact(this.conversation, items);
  }

  async applyHistoryMutations({ mutations }: SessionHistoryRewriteArgs): Promise<void> {
    if (mutations.length === 0) return;
    await this.#change(async (seen, batch, position) => {
      const history = await History.read(seen);
      let after = history.items;
      for (const { type, callId, replacement } of mutations) {
        if (type !== "replace_function_call") throw badRequest(`the mutation \`${String(type)}\` is not known`);
        const isReplaced = (item: AgentInputItem): boolean => item.type === "function_call" && item.callId === callId;
        const first = after.findIndex(isReplaced);
        after = after.flatMap((item, index) => (index === first ? [replacement] : isReplaced(item) ? [] : [item]));
      }
      const from = history.items.findIndex((item, index) => item !== after[index]);
      if (from === -1) return;
      history.hideLast(batch, history.items.length - from);
      await this.#commit(batch, after.slice(from), undefined, position);
    });
  }

  async applyHistoryTransaction(
    { operationId, transaction }: SessionHistoryTransactionArgs,
    context?: RunContext,
  ): Promise<void> {
    if (!operationId?.trim()) throw badRequest("a transaction needs an `operationId`");
    const key = APPLIED + createHash("sha256").update(operationId).digest("hex");
    const [expected, added] =
      transaction.type === "append_items"
        ? [[], transaction.items]
        : [transaction.expectedSuffix, transaction.replacement];

    const turn = this.#saver(added, context);
    await turn?.settle();
    await this.#change(async (seen, batch, position) => {
      // A hash of the items would outlive a redaction and confirm a guess, so a retry is compared with what was stored.
      const [applied] = await seen.state({ prefix: key });
      if (applied !== undefined) {
        const { items } = await History.read(seen.at(applied.position), added.length);
        if (canonical(items) === canonical(added)) return;
        throw new Conflict("the `operationId` names another transaction", { code: "event_id_conflict" });
      }
      const suffix = await History.read(seen, expected.length);
      if (canonical(suffix.items) !== canonical(expected)) {
        throw new Conflict("the history does not end with the expected items", { code: "message_closed" });
      }
      suffix.hideLast(batch, expected.length);
      await this.#commit(batch, added, turn, position, key);
    });
  }

  /** Copies another session's items, all or none, and gives how many were new. It is safe to repeat. */
  async copyFrom(other: AnySession): Promise<number> {
    const theirs = await other.getItems();
    return this.#change(async (seen, batch, position) => {
      const ours = await savedItemsAfter(seen, 0);
      const differs = (item: (typeof ours)[number], index: number): boolean =>
        index < theirs.length && !item.redacted && canonical(fromStored(item)) !== canonical(theirs[index]);
      if (ours.some(differs)) throw new Conflict("the session already has other items", { code: "message_closed" });
      await this.#commit(batch, theirs.slice(ours.length), undefined, position);
      return Math.max(0, theirs.length - ours.length);
    });
  }

  /** Runs a change that must be stored directly behind the events that it saw. */
  #change<T>(change: (seen: Conversation, batch: Batch, position: number) => Promise<T>): Promise<T> {
    this.#clearing.release();
    return retryingConflicts(async () => {
      const position = await this.conversation.position();
      return change(this.conversation.at(position), new Batch(this.conversation), position);
    });
  }

  async #commit(
    batch: Batch,
    items: AgentInputItem[],
    turn: Turn | undefined,
    expect?: number,
    transactionKey?: string,
  ): Promise<void> {
    // With no run there is nothing to read, and saves that are not awaited keep their order.
    let spending: Spending | undefined;
    let stopped: AgentInputItem[] = [];
    if (turn) {
      turn.isSaved ||= items.some(isTheModels);
      await turn.settle();
      const notes = await readNotes(this.conversation);
      takeBack(batch, notes);
      for (const item of await lostItems(this.conversation, notes, turn, items)) batch.add("message", toEvent(item));
      // The SDK saves a stopped run without the reply that was under way.
      const cutShort = notes.filter(({ draft }) => draft !== undefined && draft === turn.stoppedDraft);
      stopped = await lostItems(this.conversation, cutShort, undefined);
      spending = await spendingOn(this.conversation, batch, items, turn.context);
    }
    for (const item of [...items, ...stopped])
      batch.add("message", { ...toEvent(item), ...spending?.byItem.get(item) });
    // A run saves a call with no result only if it stops to ask.
    for (const callId of turn ? unanswered(items) : []) batch.add("call", { callId, type: "approval-requested" });
    if (transactionKey) batch.add("state", { set: { [transactionKey]: true } });
    await batch.commit(expect);
    spending?.settle();
    if (turn) turn.prompt = [];
    if (turn && turn === this.#tracked?.turn) delete this.#tracked.turn;
  }
}

function unanswered(items: AgentInputItem[]): Set<string> {
  const calls = new Set<string>();
  for (const item of items) {
    if (isCall(item)) calls.add(item.callId);
    else if ("callId" in item && item.callId) calls.delete(item.callId);
  }
  return calls;
}

/** The prompts that some items end in. */
function lastPrompts(items: AgentInputItem[]): AgentInputItem[] {
  return items.slice(items.findLastIndex((item) => !isInput(item)) + 1);
}
