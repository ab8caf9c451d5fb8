/**
 * Copies of agents that tell a session what their runs do.
 *
 * The SDK tells an agent of each call just before it runs the tool, but waits for no listener. So the listener begins to
 * note the call, and the tool is wrapped to wait for that.
 */

import type { Agent, AgentInputItem, Handoff, Model, RunContext, Tool } from "@openai/agents";
import { warn } from "../errors.js";
import type { Fields } from "../json.js";
import { noteModel } from "./spending.js";
import { isCall, type Turn } from "./unsaved.js";

// oxlint-disable-next-line typescript/no-explicit-any
export type AnyAgent = Agent<any, any>;

export interface Tracker {
  turnOf(context: RunContext): Turn;
  /** The part of a model's input that the session did not give. */
  promptIn(input: AgentInputItem[]): AgentInputItem[];
}

/** The agents that it hands off to are copied as well. */
export function tracked(agent: AnyAgent, tracker: Tracker, copies = new Map<AnyAgent, AnyAgent>()): AnyAgent {
  const known = copies.get(agent);
  if (known) return known;

  let noted: Promise<unknown> = Promise.resolve();
  let context: RunContext | undefined;
  const onModel = (name: unknown): void => context && noteModel(context, name);
  const copy = agent.clone({
    tools: agent.tools.map((tool) => waiting(tool, () => noted)),
    model: typeof agent.model === "string" ? agent.model : naming(agent.model, onModel),
    handoffs: [],
  });
  copies.set(agent, copy);
  copy.handoffs = agent.handoffs.map((target) => {
    if (!("onInvokeHandoff" in target)) return tracked(target, tracker, copies);
    const onInvokeHandoff: Handoff["onInvokeHandoff"] = async (...given) =>
      tracked(await target.onInvokeHandoff(...given), tracker, copies);
    return target.clone({
      agent: tracked(target.agent, tracker, copies),
      agentName: target.agentName,
      onInvokeHandoff,
    });
  });

  copy.on("agent_start", (started, _, input = []) => {
    context = started;
    tracker.turnOf(context).prompt ??= tracker.promptIn(input);
    onModel(agent.model);
  });
  copy.on("agent_tool_start", (started, _, { toolCall }) => {
    context = started;
    onModel(agent.model);
    if (isCall(toolCall)) noted = tracker.turnOf(context).noteCall(toolCall);
  });
  copy.on("agent_tool_end", (ended, _, output, { toolCall }) => {
    // A result that may end the run has yet to pass the output guardrails.
    if (toolCall.type !== "function_call" || agent.toolUseBehavior !== "run_llm_again") return;
    tracker
      .turnOf(ended)
      .noteResult(toolCall, output)
      .catch((error: unknown) => warn(String(error)));
  });
  // A copy has none of the original's listeners.
  for (const name of ["agent_start", "agent_end", "agent_handoff", "agent_tool_start", "agent_tool_end"] as const) {
    copy.on(name, (...facts: unknown[]) => void agent.emit(name, ...(facts as never)));
  }
  return copy;
}

function waiting<Context>(tool: Tool<Context>, noted: () => Promise<unknown>): Tool<Context> {
  const later =
    <Given extends unknown[], T>(method: (...given: Given) => Promise<T>, target: object) =>
    async (...given: Given): Promise<T> => {
      await noted();
      return method.apply(target, given);
    };
  if (tool.type === "function") return { ...tool, invoke: later(tool.invoke, tool) };
  if (tool.type === "shell" && tool.shell) {
    return { ...tool, shell: wrapping(tool.shell, { run: later(tool.shell.run, tool.shell) }) };
  }
  if (tool.type !== "apply_patch") return tool;
  const { editor } = tool;
  const methods = {
    createFile: later(editor.createFile, editor),
    updateFile: later(editor.updateFile, editor),
    deleteFile: later(editor.deleteFile, editor),
  };
  return { ...tool, editor: wrapping(editor, methods) };
}

/** A model tells its name only in its responses. */
function naming(model: Model, onModel: (name: unknown) => void): Model {
  const note = (response: unknown): void => onModel((Object(response).providerData as Fields | undefined)?.model);
  return wrapping(model, {
    async getResponse(request) {
      const response = await model.getResponse(request);
      note(response);
      return response;
    },
    async *getStreamedResponse(request) {
      for await (const event of model.getStreamedResponse(request)) {
        if (event.type === "response_done") note(event.response);
        yield event;
      }
    },
  });
}

/** An object that is like another, also in its class and its private fields, but for some methods. */
function wrapping<T extends object>(target: T, methods: Partial<T>): T {
  return new Proxy(target, {
    get(_, name) {
      const member: unknown = Reflect.get(Object.hasOwn(methods, name) ? methods : target, name);
      return typeof member === "function" && name !== "constructor" ? member.bind(target) : member;
    },
  });
}
