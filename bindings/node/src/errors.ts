/** The errors, one class for each thing that a caller can do next. */

/** The cause of an error. It is the same in every language and over HTTP. */
export type ErrorCode =
  | "bad_request"
  | "invalid_event"
  | "sensitive_field"
  | "too_deep"
  | "too_large"
  | "conversation_mismatch"
  | "event_id_conflict"
  | "position_conflict"
  | "run_terminated"
  | "message_open"
  | "message_not_started"
  | "message_already_started"
  | "message_closed"
  | "tool_call_repeated"
  | "tool_call_missing"
  | "tool_call_decided"
  | "tool_call_ambiguous"
  | "conversation_deleted"
  | "sequence_not_increasing"
  | "fork_invalid"
  | "has_forks"
  | "cursor_invalid"
  | "message_masked"
  | "proof_invalid"
  | "conversation_erased"
  | "forbidden"
  | "not_found"
  | "no_store"
  | "closed"
  | "unsupported"
  | "unusable"
  | "damaged"
  | "busy"
  | "storage_error"
  | "outcome_unknown"
  | "internal_error";

type Details = Pick<ChatledgerError, "code" | "index" | "field" | "position" | "eventId">;

/** A call on a store failed. */
export class ChatledgerError extends Error {
  declare readonly code: ErrorCode;
  /** The place in its batch of the event at fault, from 0. */
  declare readonly index?: number;
  /** The path of the field at fault. */
  declare readonly field?: string;
  /** After a `position_conflict`, where the conversation is. */
  declare readonly position?: number;
  /** After an `outcome_unknown`, the `eventId` with which to repeat the call. */
  declare readonly eventId?: string;

  constructor(message: string, details: Details, options?: ErrorOptions) {
    super(message, options);
    Object.assign(this, details);
  }

  override get name(): string {
    return this.constructor.name;
  }
}

/** The request is malformed, whatever the store holds. Nothing was changed. */
export class Invalid extends ChatledgerError {}

/** An event or a batch is over the size limit. */
export class TooLarge extends Invalid {}

/** The request does not fit what the store holds. Nothing was changed. */
export class Conflict extends ChatledgerError {}

/** The request reaches beyond its scope. Nothing was changed. */
export class Forbidden extends ChatledgerError {}

/** There is no such conversation, message or store. */
export class NotFound extends ChatledgerError {}

/** The conversation was erased, and its ID cannot be used again. */
export class Erased extends ChatledgerError {}

/** This store cannot do that: it is closed or read-only, or the job belongs to its database. */
export class Unsupported extends ChatledgerError {}

/** Stored bytes are not what was written. Restore a backup, or run `chatledger salvage`. */
export class Damaged extends ChatledgerError {}

/** Storage failed or was busy. The call may be made again, and with an `eventId` it is never stored twice. */
export class Unavailable extends ChatledgerError {}

const CLASSES: Record<string, typeof ChatledgerError> = {
  Invalid,
  TooLarge,
  Conflict,
  Forbidden,
  NotFound,
  Erased,
  Unsupported,
  Damaged,
  Unavailable,
};

export function fromNative(json: string): ChatledgerError {
  const error: { kind: string; details: Details & { message: string } } = JSON.parse(json);
  const { message, ...details } = error.details;
  return new (CLASSES[error.kind] ?? ChatledgerError)(message, details);
}

/** Makes a native call that takes no ticket. Its error is in the message of what it throws. */
export function callSync<T>(call: () => T): T {
  try {
    return call();
  } catch (error) {
    throw error instanceof Error && error.message.startsWith("{") ? fromNative(error.message) : error;
  }
}

export function badRequest(message: string, options?: ErrorOptions): Invalid {
  return new Invalid(message, { code: "bad_request" }, options);
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof ChatledgerError && codes.includes(error.code);
}

/** For a read of a conversation that may have no events. */
export async function unlessEmpty<T>(read: Promise<T>): Promise<T | undefined> {
  try {
    return await read;
  } catch (error) {
    if (hasCode(error, "not_found")) return undefined;
    throw error;
  }
}

/** Reports trouble that fails no call. */
export function warn(message: string): void {
  process.emitWarning(message, "ChatledgerWarning");
}
