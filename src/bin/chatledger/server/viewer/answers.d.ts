// What the server answers. The Rust side of these types is in src/viewer/.

/** The start of a text. `source` names the whole, which has `bytes` bytes. */
export type Excerpt = { source: string; text: string; shown: number; bytes: number };

export type Tokens = { input: number; output: number; reasoning: number; cache: { read: number; write: number } };
export type Spending = { tokens: Tokens | null; cost: number | null };

export type File = { name: string | null; mime: string; uri: Excerpt };
export type Tool = {
  name: string;
  status: string;
  approval: "requested" | "approved" | "denied" | null;
  by: string | null;
  reason: string | null;
  input: Excerpt;
  output: Excerpt;
  error: Excerpt | null;
  files: File[];
};
export type Block =
  | { type: "text" | "reasoning" | "compaction" | "steering" | "error"; text: Excerpt }
  | ({ type: "tool" } & Tool)
  | ({ type: "file" } & File);

export type Message = Spending & {
  id: string;
  type: string;
  time: { created?: number; completed?: number };
  isFinished: boolean;
  facts: string[];
  blocks: Block[];
};

export type Mark = { position: number } & (
  | { type: "fork"; parent: string | null }
  | { type: "rewind" | "deleted" | "approval-requested" }
  | { type: "redacted"; reason: string | null }
  | { type: "sub-run"; agent: string }
  | { type: "run-ended"; outcome: string; reason: string | null }
  | { type: "decided"; decision: string }
);

/** A message, with the stretch of the log up to the next one. The section at 0 has no message. */
export type Section = { start: number; end: number; message: Message | null; isRedacted: boolean; marks: Mark[] };

export type Live = { state: "live"; first: number; position: number; head: string; epoch: number };
export type Tombstone = {
  state: "erased" | "deleted";
  position: number;
  head: string;
  time: string;
  reason?: string | null;
};
export type Standing = Live | Tombstone | { state: "absent" };

export type Relative = { conversationId: string; title: string | null; forkedAt: number | null };

export type Description = Spending & {
  status: string;
  title?: string | null;
  labels: Record<string, string>;
  messages: number;
};
export type Listing = Description & { conversationId: string; activeAt: string; damage?: string };
export type Hit = { conversationId: string; title: string | null; position: number; snippet: string };

export type EventRow = {
  position: number;
  name: string;
  gist: string | null;
  isOwn: boolean;
  isRedacted: boolean;
  line: { source: string; bytes: number };
};
export type Repair = { kind: string; position: number; message: string };

export type Report = {
  ok: boolean;
  events: number;
  conversations: number;
  problems: { conversationId?: string; position?: number; message: string }[];
  notes: string[];
};

/** The answer of each operation under /viewer/private/. */
export type Answers = {
  standing: Standing;
  relatives: Relative[];
  window: { sections: { revision: string; body?: Section }[]; hasEarlier: boolean; hasLater: boolean };
  text: string;
  seek: number | null;
  events: { own: number; others: number; pageSize: number; rows: EventRow[] };
  request: {
    providers: string[];
    count: number;
    bytes: number;
    pageSize: number;
    items: { name: string; gist: string | null; json: Excerpt }[];
    repairCount: number;
    repairs: Repair[];
    pending: { id: string; name: string; position: number }[];
  };
  find: { conversations: Listing[]; hasMore: boolean };
  hits: Hit[];
};
