/** Has each tool wait until its call is saved. The SDK does not wait for its saves, so a kill could lose the call. */

import type { HookCallback, SessionStoreEntry } from "@anthropic-ai/claude-agent-sdk";
import { warn } from "../errors.js";
import type { Fields } from "../json.js";

const REMEMBERED_CALLS = 4096;
/** The SDK gives up on a save that keeps failing, and the agent must then go on. */
const LONGEST_WAIT_MS = 10_000;

/** Both of its collections are by a session's ID and a call's. */
export class SavedCalls {
  /** Those that were saved before a tool asked. */
  readonly #saved = new Set<string>();
  readonly #waiting = new Map<string, () => void>();

  noteSaved(sessionId: string, entries: SessionStoreEntry[]): void {
    const messages = entries.map(({ type, message }): Fields => Object(type === "assistant" && message));
    for (const block of messages.flatMap(({ content }) => (Array.isArray(content) ? content : []))) {
      if (block?.type !== "tool_use") continue;
      const call = `${sessionId} ${block.id}`;
      this.#saved.add(call);
      this.#waiting.get(call)?.();
      if (this.#saved.size > REMEMBERED_CALLS) this.#saved.delete(this.#saved.values().next().value as string);
    }
  }

  readonly beforeTool: HookCallback = async ({ session_id: sessionId }, callId) => {
    const call = `${sessionId} ${callId}`;
    if (!this.#saved.has(call)) {
      let timer: NodeJS.Timeout | undefined;
      await new Promise<void>((resolve) => {
        this.#waiting.set(call, resolve);
        timer = setTimeout(resolve, LONGEST_WAIT_MS).unref();
      });
      clearTimeout(timer);
      this.#waiting.delete(call);
    }
    // A model may use the ID again.
    if (!this.#saved.delete(call))
      warn(`the call ${callId} runs before it is saved; is \`sessionStoreFlush\` "eager"?`);
    return {};
  };
}
