// An application on each adapter, which begins a conversation under one release and goes on under another.
//
// `tests/formats/2/node` never changes. It is what `freeze` wrote under release 0.2.0.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, run, RunState, setTracingDisabled, tool } from "@openai/agents";
import { assistantMessage, functionCall, ScriptedModel } from "@openai/agents/testing";
import { open } from "chatledger";
import { load } from "chatledger/ai-sdk";
import { Session } from "chatledger/openai-agents";
import { z } from "zod";
import { call, client, importSdk, mockModel, serve, text } from "./chat-app.mjs";

setTracingDisabled(true);

function agentsSdk(store) {
  const session = new Session("agents", store);
  const chat = session.conversation;
  const parameters = z.object({});
  const tools = [
    tool({ name: "find_order", description: "", parameters, execute: () => "Friday." }),
    tool({ name: "refund", description: "", parameters, needsApproval: true, execute: () => "Refunded." }),
  ];
  const agent = (...outputs) =>
    new Agent({ name: "support", tools, model: new ScriptedModel(outputs.map((it) => [it])) });
  const calling = (name) => functionCall(name, {}, { callId: name });
  const saying = (words) => assistantMessage(words, { id: words });
  return {
    chat,
    read: () => session.getItems(),
    async begin() {
      await run(agent(calling("find_order"), saying("Friday.")), "Where is my order?", { session });
      const paused = await run(agent(calling("refund")), "Refund it.", { session });
      await chat.setState({ run: paused.state.toString() });
    },
    async goOn() {
      const resumed = agent(saying("Refunded."));
      const state = await RunState.fromString(resumed, await chat.getState("run"));
      state.approve(state.getInterruptions()[0]);
      await run(resumed, state, { session });
      await run(agent(saying("Welcome.")), "Thanks.", { session });
    },
  };
}

const aiSdk = (version) => (store) => {
  const chat = store.conversation(`ai-${version}`);
  /** Loads the page, and lets its user act while the model gives these replies. */
  async function visit(replies, act) {
    const ai = await importSdk(version);
    const model = mockModel(ai, ...replies);
    const inputSchema = z.object({ id: z.number() });
    const tools = {
      find_order: ai.tool({ inputSchema, execute: () => "Friday." }),
      refund: ai.tool({ inputSchema, needsApproval: true, execute: () => "Refunded." }),
    };
    const server = await serve(store, async (history) =>
      ai.streamText({ model, tools, stopWhen: ai.stepCountIs(2), messages: await ai.convertToModelMessages(history) }),
    );
    const page = client(ai, server.url, { id: chat.id, messages: await load(chat) });
    await act(page).finally(server.close);
    if (page.error) throw page.error;
  }
  return {
    chat,
    read: () => load(chat),
    begin: () =>
      visit([call("c1", "find_order"), text("t", "Fri", "day."), call("c2", "refund")], async (page) => {
        await page.sendMessage({ text: "Where is my order?" });
        await page.sendMessage({ text: "Refund it." });
      }),
    goOn: () =>
      visit([text("t", "Refunded."), text("t", "Welcome.")], async (page) => {
        await page.addToolApprovalResponse({ id: page.lastMessage.parts.at(-1).approval.id, approved: true });
        await page.sendMessage();
        await page.sendMessage({ text: "Thanks." });
      }),
  };
};

export const APPLICATIONS = { "the Agents SDK": agentsSdk, "the AI SDK 6": aiSdk(6), "the AI SDK 7": aiSdk(7) };

export async function answers({ chat, read }) {
  return JSON.parse(JSON.stringify({ anchor: await chat.anchor(), read: await read() }));
}

export async function freeze(sample) {
  const store = await open(join(sample, "store"));
  const recorded = {};
  for (const [name, start] of Object.entries(APPLICATIONS)) {
    await start(store).begin();
    recorded[name] = await answers(start(store));
  }
  await store.compact();
  await store.close();
  writeFileSync(join(sample, "answers.json"), `${JSON.stringify(recorded)}\n`);
}
