/** Counting each of a run's requests once. The SDK tells a session of them only through the run's growing `usage`. */

import type { AgentInputItem, RunContext } from "@openai/agents";
import type { Batch } from "../batch.js";
import type { Conversation } from "../conversation.js";
import type { Fields } from "../json.js";
import { isTheModels } from "./items.js";

/** How many requests of the last run are counted, for the process that resumes it with all of them in its `usage`. */
const COUNTED = "openai-agents/session/counted";

type Request = NonNullable<RunContext["usage"]["requestUsageEntries"]>[number];

const counted = new WeakMap<object, number>();
const models = new WeakMap<object, Map<number, string | undefined>>();

/** Notes a run that has made no request yet, and so is not one that was resumed. */
export function noteStart(context: RunContext | undefined): void {
  if (context && !context.usage.requestUsageEntries?.length) counted.set(context.usage, 0);
}

/** Names the model of a run's next request, and of those after it. An agent with a model of no known name ends that. */
export function noteModel({ usage }: RunContext, name: unknown): void {
  const named = models.get(usage) ?? new Map<number, string | undefined>();
  models.set(
    usage,
    named.set(usage.requestUsageEntries?.length ?? 0, typeof name === "string" && name ? name : undefined),
  );
}

function modelOf({ usage }: RunContext, request: number): string | undefined {
  return [...(models.get(usage) ?? [])].findLast(([from]) => from <= request)?.[1];
}

export interface Spending {
  /** The `usage` and `model` for the first item of each reply. */
  byItem: Map<AgentInputItem, Fields>;
  /** Call it once the batch is stored. */
  settle(): void;
}

export async function spendingOn(
  chat: Conversation,
  batch: Batch,
  items: AgentInputItem[],
  context: RunContext | undefined,
): Promise<Spending> {
  const requests = context?.usage.requestUsageEntries ?? [];
  const firsts = items.filter((item, index) => isTheModels(item) && !isTheModels(items[index - 1]));
  if (!context || requests.length === 0 || firsts.length === 0) return { byItem: new Map(), settle() {} };

  const stored = (await chat.getState(COUNTED)) as { requests: number } | undefined;
  const from = counted.get(context.usage) ?? stored?.requests ?? 0;
  const fresh = requests.slice(from);
  // Requests whose replies were filtered out, or that an inner agent made, go with the last reply.
  const shares = firsts.map((_, index) => fresh.slice(index, index === firsts.length - 1 ? undefined : index + 1));
  const byItem = new Map<AgentInputItem, Fields>();
  for (const [index, item] of firsts.entries()) {
    if (shares[index]?.length) byItem.set(item, { usage: sum(shares[index]), model: modelOf(context, from + index) });
  }
  const total = requests.length;
  batch.add("state", { set: { [COUNTED]: { requests: total } } });
  return { byItem, settle: () => void counted.set(context.usage, total) };
}

function sum(requests: Request[]): Fields {
  const total = (count: (request: Request) => number | undefined): number =>
    requests.reduce((all, request) => all + (count(request) ?? 0), 0);
  return {
    input_tokens: total((request) => request.inputTokens),
    output_tokens: total((request) => request.outputTokens),
    input_tokens_details: { cached_tokens: total((request) => request.inputTokensDetails.cached_tokens) },
    output_tokens_details: { reasoning_tokens: total((request) => request.outputTokensDetails.reasoning_tokens) },
  };
}
