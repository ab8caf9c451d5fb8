// The names that the manual's examples leave to their reader, with scripted models and no network.

import { Agent, setTracingDisabled } from "@openai/agents";
import { assistantMessage, ScriptedModel } from "@openai/agents/testing";
import { importSdk, mockModel, text } from "./chat-app.mjs";
import { Model } from "./graphs.mjs";
import { answering, anthropic } from "./providers.mjs";

setTracingDisabled(true);

const whole = { ...anthropic[0].message, id: "msg_0", content: [{ type: "text", text: "Which?" }] };

Object.assign(globalThis, {
  model: "model-1",
  languageModel: mockModel(await importSdk(7), text("t", "Friday.")),
  agent: new Agent({ name: "support", model: new ScriptedModel([[assistantMessage("Friday.")]]) }),
  chatModel: new Model(),
  runTool: async () => "Friday",
  fetch: async (_, { body }) => (JSON.parse(body).stream ? answering(anthropic).fetch() : Response.json(whole)),
});
