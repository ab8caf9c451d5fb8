/** What the calls on a whole store report. */

export interface Report {
  ok: boolean;
  conversations: number;
  events: number;
  problems: { conversationId?: string; position?: number; message: string }[];
  erased: string[];
  notes: string[];
}

export interface RedactionReport {
  conversations: string[];
  events: number;
  /** Masked events that an earlier release stored with no salt, so that a secret could be guessed from their hashes. */
  unsaltedEvents: number;
  /** How many of those are deltas. */
  guessableDeltas: number;
}

export interface ImportReport {
  files: number;
  unchanged: number;
  appended: number;
  duplicates: number;
  conversations: number;
  refused: number;
  unreadable: number;
  skipped: Record<string, number>;
  errors: string[];
  warnings: string[];
}

export interface Stats {
  conversations: number;
  erased: number;
  events: number;
  lineBytes: number;
  logBytes: number;
  deletedBytes: number;
  viewsBytes: number;
  largest: { conversationId: string; events: number; lineBytes: number }[];
}

export interface TablesReport {
  /** How many events the tables have taken in. */
  events: number;
  /** How many conversations' rows were dropped, for a deletion, an erasure or a redaction. */
  resets: number;
}

export interface SyncReport {
  /** How many events were sent. */
  events: number;
  /** The conversations that have gone their own way in the copy. Nothing of them was sent, not even a removal. */
  diverged: string[];
}
