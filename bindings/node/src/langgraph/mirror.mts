/**
 * Keeps a thread's transcript and its channel `messages` in step. The store compares the two; see `src/graph`.
 *
 * A `DeltaChannel` has no value in most checkpoints, only writes. Its list is worked out here as the usual reducer would,
 * and is kept in the checkpoint's record as `shown`, which LangGraph never gets.
 */

import type { BaseMessage } from "@langchain/core/messages";
import { isDeltaSnapshot } from "@langchain/langgraph-checkpoint";
import type { Batch } from "../batch.js";
import type { Fields } from "../json.js";
import type { Item } from "../types/answers.js";
import { type Address, pendingWrites, type Stored } from "./records.mjs";
import { asMessage, describe } from "./transcript.mjs";
import { type Decoder, type Encoder, numbersIn, type Ranges, rangesIn, rangesOf } from "./values.mjs";

export const CHANNEL = "messages";

export const listIn = (stored: Stored | undefined): unknown => stored?.shown ?? stored?.values[CHANNEL];

const read = (decoder: Decoder, ranges: Ranges): Promise<BaseMessage[]> => decoder.decode({ $list: [CHANNEL, ranges] });

/** A stored list's messages with the edits that others have made to the transcript, if there are any. */
export async function withEdits(decoder: Decoder, list: Ranges): Promise<BaseMessage[] | undefined> {
  const { chat } = decoder;
  type Edited = { number: number | null; item: Item | null }[] | null;
  const edited = await chat._connection.call<Edited>("edit-list", { conversationId: chat.id, list });
  if (edited === null) return undefined;
  const kept = (await read(decoder, rangesOf(edited.flatMap(({ number }) => number ?? [])))).values();
  return edited.map(({ number, item }) => {
    const message = number === null ? undefined : kept.next().value;
    return item ? asMessage(item, message?.id) : (message as BaseMessage);
  });
}

/** The way from one checkpoint to the next. */
export interface Step {
  encoder: Encoder;
  batch: Batch;
  parent: Address;
  earlier: Stored | undefined;
  stored: Stored;
}

/** `given` is what the new checkpoint has for the channel. */
export async function show(step: Step, given: unknown, isDelta: boolean): Promise<void> {
  const { encoder, stored, earlier } = step;
  const { memory } = encoder;
  if (given === undefined && !isDelta) return;
  const isRoot = !step.parent.namespace;
  const unedited = rangesIn(listIn(earlier)) ?? [];
  let parent = unedited;

  // Looking for edits reads all since the last message, which a long loop over other channels must not repeat.
  const edited = memory.isInStep ? undefined : await withEdits(encoder.decoder(), unedited);
  memory.isInStep = edited === undefined;
  if (edited && isRoot) parent = rangesIn(await encoder.channel(CHANNEL, edited)) ?? [];

  let value = isDeltaSnapshot(given) ? given.value : given;
  if (isDelta || isDeltaSnapshot(given)) {
    value ??= await withWrites(step, parent);
    await encoder.recall(CHANNEL, listIn(earlier));
    stored.shown = await encoder.channel(CHANNEL, value);
    if (Array.isArray(value)) memory.deltaList = [JSON.stringify(rangesIn(stored.shown)), value];
    // The writes that led here no longer give this list.
    if (edited && isRoot) stored.values[CHANNEL] = { $snapshot: stored.shown };
  } else if (edited && isRoot) {
    // LangGraph does not know that the channel has changed, so its stored value was carried over.
    stored.values[CHANNEL] = await encoder.channel(CHANNEL, value);
  }

  const list = rangesIn(listIn(stored));
  if (list === undefined || (edited && !isRoot)) return;
  const isShown = isRoot && !edited && [parent, list].every((it) => JSON.stringify(it) === memory.followed);
  if (isShown) return;
  await follow(step, { list, ...(isRoot && { parent }), ...(edited && { unedited }) }, value as unknown[]);
  memory.followed = isRoot ? JSON.stringify(list) : undefined;
}

async function follow(
  { encoder, batch }: Step,
  change: { list: Ranges; parent?: Ranges },
  elements: unknown[],
): Promise<void> {
  const { chat } = encoder;
  const [numbers, parent] = [numbersIn(change.list), numbersIn(change.parent ?? [])];
  const messages: Record<number, Fields> = {};
  // What was added to the parent's list is mostly all that the store will ask for.
  if (parent.length > 0 && parent.every((number, index) => number === numbers[index])) {
    for (let index = parent.length; index < numbers.length; index++)
      messages[numbers[index] as number] = describe(elements[index]);
  }
  for (;;) {
    type Outcome = { needs?: number[]; events?: ["message", never][] };
    const request = { conversationId: chat.id, change: { ...change, messages } };
    const { needs, events = [] } = await chat._connection.call<Outcome>("follow-list", request);
    if (needs === undefined) return events.forEach(([kind, facts]) => batch.add(kind, facts));
    const unlisted = new Set(needs);
    for (const [index, number] of numbers.entries())
      if (unlisted.delete(number)) messages[number] = describe(elements[index]);
    const others = await read(encoder.decoder(), rangesOf([...unlisted]));
    for (const [index, number] of [...unlisted].entries()) messages[number] = describe(others[index]);
  }
}

/** The parent's list after its writes, or `null` if they are no messages. */
async function withWrites({ encoder, parent, earlier }: Step, ranges: Ranges): Promise<unknown[] | null> {
  const { messagesStateReducer } = await import("@langchain/langgraph");
  const decoder = encoder.decoder();
  const [known, list] = encoder.memory.deltaList ?? [];
  let messages = known === JSON.stringify(ranges) ? (list as BaseMessage[]) : await read(decoder, ranges);
  const writes = earlier ? await pendingWrites(decoder, parent, CHANNEL) : [];
  try {
    for (const [, , write] of writes) {
      const { __overwrite__: overwrite } = Object(write);
      messages = messagesStateReducer(overwrite ? [] : messages, overwrite ?? write);
    }
  } catch {
    return null;
  }
  return messages;
}

/** Marks the calls that an interrupt asks a person about: those that it names, or else all that are open. */
export async function noteInterrupt({ chat }: Encoder, batch: Batch, node: unknown): Promise<void> {
  const calls = (await chat.openCalls()).filter(({ approval }) => !approval);
  const payload = JSON.stringify(node);
  const named = calls.filter(({ id, name }) => [id, name].some((word) => payload.includes(JSON.stringify(word))));
  for (const { id } of named.length > 0 ? named : calls) batch.add("call", { callId: id, type: "approval-requested" });
}
