// The names that the guides' examples leave to their reader: a chat with an open call, and a scripted model.

import { writeFileSync } from "node:fs";
import Anthropic from "@anthropic-ai/sdk";
import { open } from "chatledger";
import { answering, anthropic } from "./providers.mjs";

const whole = { ...anthropic[0].message, id: "msg_0", content: [{ type: "text", text: "Which?" }] };
globalThis.fetch = async (_, { body }) =>
  JSON.parse(body).stream ? answering(anthropic).fetch() : Response.json(whole);

const store = await open("given");
const chat = store.conversation("support-42");

function callATool() {
  const call = { id: "c", type: "function", function: { name: "find", arguments: "{}" } };
  return chat.add("openai", { role: "assistant", content: "Let me see.", tool_calls: [call] });
}

await chat.label({ plan: "free" });
await chat.user("Where is my order?");
await callATool();
writeFileSync("store.key", `${"a7".repeat(32)}\n`);

Object.assign(globalThis, {
  store,
  chat,
  callATool,
  client: new Anthropic(),
  model: "model-1",
  leakedKey: "order",
  savedCursor: undefined,
  runTool: async () => "Friday",
  refund: async () => "Refunded",
  writeSummary: async () => "An order is late.",
});
