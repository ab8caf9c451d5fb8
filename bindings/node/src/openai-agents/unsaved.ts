/**
 * The turn of a run that is under way, until the SDK saves it.
 *
 * The SDK saves a turn when its run is over, so a crash would lose all of it. So the turn so far is noted in the
 * conversation's state before a tool runs or a reply streams, and shows in the transcript as drafts. The run's save takes
 * its notes back. Those that another run finds were left by a run that died, and become items of the session.
 */

import { randomUUID } from "node:crypto";
import type { AgentInputItem, RunContext } from "@openai/agents";
import { Batch, itemsAfter, UNKNOWN_OUTCOME } from "../batch.js";
import type { Conversation } from "../conversation.js";
import { AS_DRAFT, Draft, draftTexts, newDraftId } from "../drafts.js";
import { pack, unpack } from "./items.js";
import { toResponses } from "./responses.js";

/** Followed by a run's ID, and the number of a note. */
const UNSAVED = "openai-agents/unsaved/";

/** The calls that the application runs, and that can be answered in words. A computer's needs a screenshot. */
export type Call = Extract<AgentInputItem, { type: "function_call" | "shell_call" | "apply_patch_call" }>;

export const isCall = (item: { type?: string | undefined }): item is Call =>
  item.type === "function_call" || item.type === "shell_call" || item.type === "apply_patch_call";

interface Note {
  /** A streamed reply has none. */
  item?: unknown;
  draft?: string;
  /** Whether it is a call that the SDK has saved, to ask for an approval. */
  isSaved?: boolean;
}

/** The contexts that one run's tools and session are given differ, but they share their `usage`. */
const turns = new WeakMap<object, Map<string, Turn>>();

export class Turn {
  readonly prefix = `${UNSAVED}${randomUUID()}/`;
  readonly context: RunContext;
  readonly #chat: Conversation;
  /** The run's new input. It is noted with the first call or text. */
  prompt: AgentInputItem[] | undefined;
  /** Whether the SDK has saved the replies whose events may still be waiting to be read. */
  isSaved = false;
  /** The ID of the reply that `cancel` has stopped. */
  stoppedDraft: string | undefined;
  #hasStartedATool = false;
  #drafts: Draft[] = [];
  #notes = 0;
  #writes: Promise<unknown> = Promise.resolve();

  private constructor(chat: Conversation, context: RunContext) {
    this.#chat = chat;
    this.context = context;
  }

  static of(chat: Conversation, context: RunContext): Turn {
    const ofRun = turns.get(context.usage) ?? new Map<string, Turn>();
    const turn = ofRun.get(chat.wholeId) ?? new Turn(chat, context);
    turns.set(context.usage, ofRun.set(chat.wholeId, turn));
    return turn;
  }

  noteCall(call: Call): Promise<void> {
    this.#hasStartedATool = true;
    return this.#note(async (batch) => {
      const asked = (await this.#chat.openCalls()).find(({ id, approval }) => id === call.callId && approval);
      if (asked?.approval?.status === "requested") batch.add("call", { callId: call.callId, type: "approved" });
      if (asked) return { item: pack(call), isSaved: true };
      const input =
        "arguments" in call ? call.arguments : JSON.stringify("action" in call ? call.action : call.operation);
      const name = "name" in call ? call.name : call.type.replace(/_call$/, "");
      const calls = [{ id: call.callId, type: "function", function: { name, arguments: input } }];
      return { item: pack(call), draft: show(batch, "openai", { role: "assistant", tool_calls: calls }) };
    });
  }

  noteResult(call: Call, output: string): Promise<void> {
    return this.#note(async (batch) => {
      // It is hidden with its call, which for a saved one cannot be.
      const open = (await this.#chat.openCalls()).find(({ id }) => id === call.callId);
      const message = { role: "tool", tool_call_id: call.callId, content: output };
      if (open && !open.approval) batch.add("message", { format: "openai", message, native: AS_DRAFT });
      return { item: resultOf(call, output) };
    });
  }

  newDraft(): Draft {
    const draft: Draft = new Draft(
      this.#chat,
      "openai-agents",
      this.#note(async () => ({ draft: draft.id })),
    );
    this.#drafts.push(draft);
    return draft;
  }

  #note(build: (batch: Batch) => Promise<Note>): Promise<void> {
    const write = async (): Promise<void> => {
      const batch = new Batch(this.#chat);
      const add = (note: Note): void => batch.add("state", { set: { [this.prefix + this.#notes++]: note } });
      for (const item of this.#notes === 0 ? (this.prompt ?? []) : []) {
        add({ item: pack(item), draft: show(batch, "openai-responses", toResponses(item)) });
      }
      add(await build(batch));
      await batch.commit();
    };
    const written = this.#writes.then(write);
    this.#writes = written.catch(() => {});
    return written;
  }

  /** Waits until it writes no more, as a save must. */
  async settle(reason?: string): Promise<void> {
    await Promise.all(this.#drafts.splice(0).map((draft) => draft.end(reason)));
    await this.#writes;
  }

  /** Takes back what a stream has left unsaved. If a tool has run, the model must still learn of that. */
  async endStream(reason?: string): Promise<void> {
    await this.settle(reason);
    // After `cancel`, what the SDK has not saved stays as a crash would leave it.
    if (this.stoppedDraft) return;
    const batch = new Batch(this.#chat);
    const notes = await readNotes(this.#chat, this.prefix);
    takeBack(batch, this.#hasStartedATool ? notes.filter(({ item }) => item === undefined) : notes);
    await batch.commit();
  }
}

function show(batch: Batch, format: "openai" | "openai-responses", message: object): string {
  const messageId = newDraftId();
  batch.add("message", { format, message, messageId, native: AS_DRAFT });
  return messageId;
}

export interface StoredNote extends Note {
  key: string;
  position: number;
}

/** Oldest first. */
export async function readNotes(chat: Conversation, prefix = UNSAVED): Promise<StoredNote[]> {
  const notes = (await chat.state({ prefix })).map(({ key, position, value }) => ({
    ...(value as Note),
    key,
    position,
  }));
  return notes.sort((first, second) => first.position - second.position);
}

export function takeBack(batch: Batch, notes: StoredNote[]): void {
  for (const { draft } of notes) if (draft) batch.add("hide", { messageId: draft });
  if (notes.length > 0) batch.add("state", { remove: notes.map(({ key }) => key) });
}

/**
 * The items of other runs than this one, each call with its result or with one that says that it was lost.
 *
 * A call that is among the items being saved was not lost: its run was paused, and has been resumed.
 */
export async function lostItems(
  chat: Conversation,
  notes: StoredNote[],
  own: Turn | undefined,
  saving: AgentInputItem[] = [],
): Promise<AgentInputItem[]> {
  const others = notes.filter(({ key }) => !own || !key.startsWith(own.prefix));
  if (others[0] === undefined) return [];
  const texts = draftTexts(await itemsAfter(chat, others[0].position));
  const saved = new Set(saving.map((item) => "callId" in item && item.callId));
  const items = others.map(({ item }) => unpack(item) as AgentInputItem | undefined);
  return others.flatMap(({ draft, isSaved }, index): AgentInputItem[] => {
    const item = items[index];
    if (item === undefined) {
      const text = texts.get(draft ?? "");
      return text
        ? [{ type: "message", role: "assistant", status: "incomplete", content: [{ type: "output_text", text }] }]
        : [];
    }
    if (!isCall(item)) return "callId" in item ? [] : [item];
    if (saved.has(item.callId)) return [];
    const result = items.slice(index).find((it) => it?.type === "function_call_result" && it.callId === item.callId);
    return [...(isSaved ? [] : [item]), result ?? resultOf(item, UNKNOWN_OUTCOME)];
  });
}

function resultOf(call: Call, output: string): AgentInputItem {
  const { callId } = call;
  switch (call.type) {
    case "function_call":
      return { type: "function_call_result", name: call.name, callId, status: "completed", output };
    case "shell_call":
      return {
        type: "shell_call_output",
        callId,
        output: [{ stdout: "", stderr: output, outcome: { type: "exit", exitCode: 1 } }],
      };
    default:
      return { type: "apply_patch_call_output", callId, status: "failed", output };
  }
}
