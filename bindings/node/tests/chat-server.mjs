// The application as a process of its own. Its model stalls for good inside a tool, or else in mid-text.

import { open } from "chatledger";
import { z } from "zod";
import { call, importSdk, mockModel, serve, text } from "./chat-app.mjs";

const [version, dir, timeoutMs, where] = process.argv.slice(2);
const ai = await importSdk(version);
const source = { type: "source", sourceType: "url", id: "s", url: "https://example.com/orders" };
const pause = where === "in text" ? new Promise(() => {}) : Promise.resolve();
const model = mockModel(ai, [source, ...text("t", "Let me ", pause, "look."), ...call("call_1", "stall")]);
const tools = { stall: ai.tool({ inputSchema: z.object({}).loose(), execute: () => new Promise(() => {}) }) };
const reply = async (history) => ai.streamText({ model, tools, messages: await ai.convertToModelMessages(history) });
console.log((await serve(await open(dir), reply, { sendSources: true, timeoutMs: Number(timeoutMs) })).url);
