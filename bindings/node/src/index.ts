/// <reference lib="esnext.disposable" preserve="true" />

/**
 * An embedded, event-sourced store for AI conversations.
 *
 * The adapters for frameworks are the modules `ai-sdk`, `openai-agents`, `langgraph` and `claude-agent`, each under
 * `chatledger/`.
 *
 * A later release may add fields to any answer, and members to any union, so give each `switch` a default.
 */

export {
  ChatledgerError,
  Conflict,
  Damaged,
  Erased,
  Forbidden,
  Invalid,
  NotFound,
  TooLarge,
  Unavailable,
  Unsupported,
} from "./errors.js";
export { Lifecycle } from "./lifecycle.js";
export { verifyProof } from "./proof.js";
export { open } from "./store.js";

export type { Call, OpenCall } from "./call.js";
export type { Conversation } from "./conversation.js";
export type { ErrorCode } from "./errors.js";
export type { Proof } from "./proof.js";
export type { Recording } from "./recording.js";
export type { Projection } from "./replay.js";
export type { LiveReply, Run } from "./run.js";
export type { ListOptions, OpenOptions, Store } from "./store.js";
export type {
  Anchor,
  ClosedRun,
  Description,
  Hit,
  Item,
  Listing,
  ListPage,
  Receipt,
  StateEntry,
  StreamedReply,
} from "./types/answers.js";
export type { Context, ContextOptions, Repair } from "./types/context.js";
export type { Change, EventRecord, Format, StoreEvent } from "./types/events.js";
export type { AgentRunEvent, ContentEvent, ToolExecutionEvent } from "./types/interaction.js";
export type { ImportReport, RedactionReport, Report, Stats, SyncReport, TablesReport } from "./types/reports.js";
export type { SessionEvent } from "./types/session.js";
export type { Status, Timeline, TimelineEvent } from "./types/timeline.js";
export type { Approval, Attachment, Message, Part, Tokens, ToolState } from "./types/transcript.js";
