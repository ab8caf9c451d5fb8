/** The SDK's items as `message` events. The item itself is the event's `native`, and the views read its Responses form. */

import type { AgentInputItem } from "@openai/agents";
import { Unsupported } from "../errors.js";
import { type Fields, isPlainObject } from "../json.js";
import type { Item } from "../types/answers.js";
import type { Families } from "../types/events.js";
import { toResponses } from "./responses.js";

const FORMAT = "openai-agents";
/** Raw bytes are stored as `{"$bytes": BASE64}`. An item's own key that looks like this one gets one more `$`. */
const BYTES = "$bytes";
const LIKE_BYTES = /^\$+bytes$/;

export const isInput = (item: AgentInputItem): boolean => "role" in item && item.role !== "assistant";

export function isTheModels(item: AgentInputItem | undefined): boolean {
  if (item === undefined) return false;
  return "role" in item ? item.role === "assistant" : !/_(result|output)$/.test(item.type);
}

export function toEvent(item: AgentInputItem): Omit<Families["message"], "eventId"> {
  return { format: "openai-responses", message: toResponses(item), native: { format: FORMAT, value: pack(item) } };
}

export function fromStored({ position, format, value }: Item): AgentInputItem {
  if (format === FORMAT) return unpack(value) as AgentInputItem;
  // The application may have added a prompt with `user` or `system`.
  const { role, content }: Fields = Object(value);
  if ((role === "user" || role === "system") && typeof content === "string") return { type: "message", role, content };
  const message = `the item at position ${position} is in the format \`${format}\`, which the Agents SDK does not take`;
  throw new Unsupported(message, { code: "unsupported" });
}

/** Text that is the same for two values if they are stored as the same, whatever the order of their keys. */
export function canonical(value: unknown): string {
  const sorted = (fields: Fields): Fields =>
    Object.fromEntries(Object.entries(fields).sort(([a], [b]) => (a < b ? -1 : 1)));
  return JSON.stringify(pack(value), (_, member) => (isPlainObject(member) ? sorted(member) : member));
}

export function pack(value: unknown): unknown {
  if (value instanceof Uint8Array) return { [BYTES]: Buffer.from(value).toString("base64") };
  return mapMembers(value, pack, (key) => `$${key}`);
}

export function unpack(value: unknown): unknown {
  const bytes = isPlainObject(value) && value[BYTES];
  if (typeof bytes === "string") return new Uint8Array(Buffer.from(bytes, "base64"));
  return mapMembers(value, unpack, (key) => key.slice(1));
}

function mapMembers(value: unknown, map: (member: unknown) => unknown, rename: (key: string) => string): unknown {
  if (Array.isArray(value)) return value.map(map);
  if (typeof value !== "object" || value === null || "toJSON" in value) return value;
  const entries = Object.entries(value).map(([key, member]) => [LIKE_BYTES.test(key) ? rename(key) : key, map(member)]);
  return Object.fromEntries(entries);
}
