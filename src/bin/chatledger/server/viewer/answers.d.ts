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
  isCancelled: boolean;
  isOver: boolean;
  facts: string[];
  blocks: Block[];
};

export type Mark = { position: number } & (
  | { type: "fork"; parent: string | null }
  | { type: "rewind" | "hidden" | "deleted" | "approval-requested" }
  | { type: "redacted"; reason: string | null; by: string | null }
  | { type: "cancellation-requested"; by: string | null }
  | { type: "sub-run"; agent: string }
  | { type: "run-ended"; outcome: string; reason: string | null }
  | { type: "decided"; decision: string }
);

/** A message, with the stretch of the log up to the next one. The section at 0 has no message. */
export type Section = { start: number; end: number; message: Message | null; isRedacted: boolean; marks: Mark[] };

export type Live = { state: "live"; first: number; position: number; head: string; epoch: number; isReplaced: boolean };
export type Tombstone = {
  state: "erased" | "deleted";
  position: number;
  head: string;
  time: string;
  reason: string | null;
  by: string | null;
};
export type Standing = Live | Tombstone | { state: "absent" };

export type Relative = {
  conversationId: string;
  title: string | null;
  forkedAt: number | null;
  mentions: { input: string | null; output: string | null };
};

export type Description = Spending & {
  status: string;
  title?: string | null;
  labels: Record<string, string>;
  messages: number;
};
export type Row = Description & {
  conversationId: string;
  position: number;
  activeAt: string;
  damage?: string;
  parent: { id: string; isForked: boolean } | null;
};
export type Family = Row & { members: Row[] };
/** Every second piece of its snippet is a match. */
export type Hit = { conversation: Row; message: number | null; snippet: string[] };
/** Where a search has its match in a message. `offset` counts bytes of the text that `source` names. */
export type Match = { source: string; offset: number; spelling: string; reading: string; all: string[] };

export type EventRow = {
  position: number;
  name: string;
  gist: string | null;
  isOwn: boolean;
  isRedacted: boolean;
  line: { source: string; bytes: number };
};
/** A repair or a pending call. `message` is the start of the section that it is about. */
export type Remark = { kind: string; text: string; position: number; message: number };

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
  locate: Match | null;
  starter: number | null;
  ends: number[];
  models: { model: string; tokens: Tokens; cost: number }[];
  events: { own: number; others: number; page: number; pageSize: number; rows: EventRow[] };
  request: {
    providers: string[];
    count: number;
    bytes: number;
    page: number;
    pageSize: number;
    items: { name: string; gist: string | null; json: Excerpt }[];
    repairCount: number;
    pendingCount: number;
    remarks: Remark[];
  };
  find: { conversations: Family[]; hasMore: boolean; labels: string[]; terms: string[] };
  hits: Hit[];
};
