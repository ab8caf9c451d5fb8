// A graph with tools and a scripted model, for the tests and the processes that they kill.

import { BaseChatModel } from "@langchain/core/language_models/chat_models";
import { AIMessageChunk, RemoveMessage } from "@langchain/core/messages";
import { ChatGenerationChunk } from "@langchain/core/outputs";
import { tool } from "@langchain/core/tools";
import {
  interrupt,
  MessagesAnnotation,
  MessagesDeltaValue,
  START,
  StateGraph,
  StateSchema,
} from "@langchain/langgraph";
import { ToolNode, toolsCondition } from "@langchain/langgraph/prebuilt";
import { answerLostCalls } from "chatledger/langgraph";
import { z } from "zod";

export const CONFIG = { configurable: { thread_id: "c" } };
export const STATES = { plain: MessagesAnnotation, delta: new StateSchema({ messages: MessagesDeltaValue }) };

const TOOLS = {
  look: () => "Friday",
  refund: () => interrupt("May I?"),
  broken: () => Promise.reject(new Error("No route")),
  pay: () => process.kill(process.pid, "SIGKILL"),
};

/** Calls the tools that the prompt names. It breaks off, stalls or sings in mid-reply if the prompt says so. */
export class Model extends BaseChatModel {
  requests = [];

  constructor() {
    super({});
  }

  _llmType() {
    return "scripted";
  }

  async *_streamResponseChunks(messages, _, manager) {
    const number = this.requests.push(
      messages.map(({ type, content, tool_calls }) => [type, content, tool_calls?.map(({ id }) => id)]),
    );
    const words = messages.at(-1).type === "tool" ? [] : messages.at(-1).text.split(" ");
    for (const text of ["Reply ", `${number}`]) {
      const chunk = new ChatGenerationChunk({ text, message: new AIMessageChunk(text) });
      yield chunk;
      await manager?.handleLLMNewToken(text, undefined, undefined, undefined, undefined, { chunk });
    }
    if (words.includes("break")) throw new RangeError("broke off");
    if (words.includes("stall")) await new Promise((resolve) => setTimeout(resolve, 600_000));
    for (let count = words.includes("sing") ? 3000 : 0; count > 0; count--) {
      await new Promise((resolve) => setTimeout(resolve, 10));
      const chunk = new ChatGenerationChunk({ text: " la", message: new AIMessageChunk(" la") });
      yield chunk;
      await manager?.handleLLMNewToken(" la", undefined, undefined, undefined, undefined, { chunk });
    }
    const calls = words
      .filter((word) => word in TOOLS)
      .map((name, index) => ({ id: `${name}-${number}`, name, args: "{}", index }));
    const usage_metadata = { input_tokens: 100, output_tokens: 10, total_tokens: 110 };
    const fields = { content: "", tool_call_chunks: calls, usage_metadata, response_metadata: { model_name: "m" } };
    yield new ChatGenerationChunk({ text: "", message: new AIMessageChunk(fields) });
  }

  async _generate(messages) {
    let whole;
    for await (const chunk of this._streamResponseChunks(messages)) whole = whole?.concat(chunk) ?? chunk;
    return { generations: [whole] };
  }
}

export function support(saver, model = new Model(), { state = STATES.plain, nested = false, window } = {}) {
  const tools = Object.entries(TOOLS).map(([name, run]) => tool(run, { name, schema: z.object({}) }));
  const ask = async ({ messages }) => {
    const trimmed = window ? messages.slice(0, -window).map(({ id }) => new RemoveMessage({ id })) : [];
    return { messages: [...trimmed, await model.invoke(answerLostCalls(messages))] };
  };
  let graph = new StateGraph(state).addNode("model", ask).addNode("tools", new ToolNode(tools));
  graph.addEdge(START, "model").addConditionalEdges("model", toolsCondition).addEdge("tools", "model");
  if (nested) graph = new StateGraph(state).addNode("agent", graph.compile()).addEdge(START, "agent");
  return graph.compile({ checkpointer: saver }).withConfig({ callbacks: saver?.callback ? [saver.callback] : [] });
}
