/** What can be stored. `docs/events.md` has the rules. Times are RFC 3339 strings. */

import type { AgentRunEvent, ContentEvent, ToolExecutionEvent } from "./interaction.js";
import type { SessionEvent } from "./session.js";

/** A provider's form of messages. `openai` is Chat Completions. */
export type Format = "openai" | "openai-compatible" | "openai-responses" | "anthropic" | "gemini" | "ai-sdk";

interface Note {
  eventId: string;
  occurredAt?: string;
}

/** The `event` of each family, by its `kind`. */
export interface Families {
  "agent-run": AgentRunEvent;
  "tool-execution": ToolExecutionEvent;
  content: ContentEvent;
  session: SessionEvent;
  /** One whole message in a provider's format. */
  message: Note & {
    format: Format;
    message: object;
    runId?: string;
    messageId?: string;
    model?: string;
    usage?: object;
    cost?: number;
    finish?: string;
    /** The IDs that the store made up for its calls that have none. */
    callIds?: readonly string[];
    /** The transcript ID of the message whose place it takes. */
    replaces?: string;
    /** A framework's own form of it, which `items` gives back. */
    native?: { format: string; value: unknown };
  };
  /** Sets labels. `null` removes one. */
  meta: Note & { set: Record<string, string | null> };
  /** Hides the message with that ID, and all after it. */
  rewind: Note & { before: string };
  /** Hides the items from that position on. */
  pop: Note & { from: number };
  /** Hides the message with that ID, and no other. */
  hide: Note & { messageId: string };
  compaction: Note & { summary: string; keepFrom?: number };
  /** News of the open call with that ID and position. With no position, it is the nearest. */
  call: Note & { callId: string; position?: number; occurrence?: number; by?: string } & (
      | { type: "approval-requested" }
      | { type: "approved" | "denied"; reason?: string }
      | { type: "preliminary" | "result" | "error"; output: unknown }
    );
  state: Note & { set?: Record<string, unknown>; remove?: readonly string[] };
  custom: Note & { type: string; data: unknown };
  fork: Note & { parent: string; position: number; head: string };
  erased: Note & { position: number; head: string; reason?: string; by?: string };
  deleted: Note & { position: number; head: string; by?: string };
  redacted: Note & {
    by?: string;
    lines: readonly {
      position: number;
      sha256: string;
      masks: readonly (readonly [offset: number, length: number, kind: string])[];
    }[];
    reason?: string;
  };
}

/** An event of any family, or of those that `Kind` names. Its `kind` tells which. */
export type StoreEvent<Kind extends keyof Families = keyof Families> = {
  [K in Kind]: {
    kind: K;
    conversationId: string;
    event: Families[K];
    /** Random bits that the store adds, so that the line's hash confirms no guess. */
    salt?: string;
    /** If a redaction has masked it, the digest of the original. */
    redacted?: string;
  };
}[Kind];

/** An event with its place in its conversation, which counts from 1. */
export interface EventRecord {
  position: number;
  event: StoreEvent;
}

/** One item of a store's `changes`. */
export type Change =
  /** Store the event under its conversation and position. It may have come before. */
  | ({ type: "record"; conversationId: string } & EventRecord)
  /** Drop all that you have of the conversation. What remains of it follows as records. */
  | { type: "reset"; conversationId: string; reason: "deleted" | "erased" | "redacted" | "restored" }
  /** Save the cursor together with what you have done, and pass it as `after` to go on from here. */
  | { type: "cursor"; cursor: string };
