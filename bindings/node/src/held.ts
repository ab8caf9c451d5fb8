/** Operations on a conversation that count as done, and are held back a moment in case they are called off. */

import timers from "node:timers";
import { warn } from "./errors.js";
import type { Fields } from "./json.js";

const HOLD_MS = 1000;

export type Operation = [name: string, request: Fields];

export interface Runner {
  run(...operation: Operation): Promise<unknown>;
  /** For the moment of exit, when there is no event loop left. */
  runNow(...operation: Operation): void;
}

const undecided = new Set<() => void>();

function runAtExit(): void {
  for (const run of undecided) run();
}

/** The ends of conversations' IDs as JSON has them, by when their operations are made or dropped. */
const unfinished = new Map<Promise<void>, string>();

/** What a request must wait for, if anything: what is held for its conversation, or for any if it names none. */
export function heldBefore(request: string): Promise<unknown> | undefined {
  if (unfinished.size === 0) return undefined;
  const held = [...unfinished].filter(([, id]) => request.includes(id) || !request.includes('"conversationId":'));
  return held.length > 0 ? Promise.all(held.map(([over]) => over)) : undefined;
}

export class Held {
  readonly #timer: NodeJS.Timeout;
  readonly #atExit: () => void;
  #decide!: (operations: Operation[]) => void;

  constructor(
    conversationId: string,
    readonly operations: Operation[],
    runner: Runner,
  ) {
    const over: Promise<void> = new Promise<Operation[]>((resolve) => (this.#decide = resolve))
      .then(async (chosen) => {
        for (const operation of chosen) await runner.run(...operation);
      })
      .catch(warnOfFailure)
      .finally(() => unfinished.delete(over));
    unfinished.set(over, JSON.stringify(conversationId).slice(1));
    this.#timer = timers.setTimeout(() => this.release(), HOLD_MS);
    this.#atExit = () => {
      try {
        for (const operation of operations) runner.runNow(...operation);
      } catch (error) {
        warnOfFailure(error);
      }
    };
    if (undecided.size === 0) process.on("exit", runAtExit);
    undecided.add(this.#atExit);
  }

  release(): void {
    this.#end(this.operations);
  }

  /** Says whether it came in time. */
  drop(): boolean {
    return this.#end([]);
  }

  #end(chosen: Operation[]): boolean {
    if (!undecided.delete(this.#atExit)) return false;
    if (undecided.size === 0) process.off("exit", runAtExit);
    timers.clearTimeout(this.#timer);
    this.#decide(chosen);
    return true;
  }
}

function warnOfFailure(error: unknown): void {
  warn(`a session was cleared, but its conversation could not be deleted: ${String(error)}`);
}
