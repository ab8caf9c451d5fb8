import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import {
  Agent,
  handoff,
  MemorySession,
  OpenAIResponsesCompactionSession,
  run,
  Runner,
  RunState,
  setTracingDisabled,
  shellTool,
  tool,
  Usage,
} from "@openai/agents";
import { removeAllTools } from "@openai/agents-core/extensions";
import { assistantMessage, functionCall, modelStream, ScriptedModel } from "@openai/agents/testing";
import { open } from "chatledger";
import { Session } from "chatledger/openai-agents";
import { z } from "zod";
import { collect, killWhen, newStore, runScript, seeded, story, texts, until } from "./helpers.mjs";

setTracingDisabled(true);

/** Without the members that are `undefined`. */
const plain = (value) => JSON.parse(JSON.stringify(value));
const user = (content) => ({ type: "message", role: "user", content });
const findOrder = (callId, id) => plain(functionCall("find_order", { id }, { callId }));

function scripted(needsApproval = false) {
  const reasoning = {
    type: "reasoning",
    id: "rs_1",
    content: [{ type: "input_text", text: "Look it up." }],
    providerData: { encrypted_content: "sealed" },
  };
  const model = new ScriptedModel([
    [reasoning, findOrder("call_1", 7)],
    [assistantMessage("Friday.")],
    [assistantMessage("Welcome.")],
  ]);
  const parameters = z.object({ id: z.number() });
  const tools = [
    tool({
      name: "find_order",
      description: "",
      parameters,
      needsApproval,
      execute: ({ id }) => `Order ${id} is on its way.`,
    }),
  ];
  return { model, agent: new Agent({ name: "support", model, tools }) };
}

test("a run with a tool leaves what the SDK's own session has, and shows in the transcript", async (t) => {
  const { dir, store, chat } = await newStore(t);
  const reopened = await open(dir);
  t.after(() => reopened.close());
  const memory = new MemorySession();
  const seen = [];
  for (const [first, second] of [
    [memory, memory],
    [new Session("c", store), new Session("c", reopened)],
  ]) {
    const { model, agent } = scripted();
    await run(agent, "Where is my order?", { session: first });
    await run(agent, "Thanks.", { session: second });
    seen.push(plain([await first.getItems(), await first.getItems(2), model.lastCall.request.input]));
  }
  assert.deepEqual(seen[1], seen[0]);
  assert.equal(seen[0][0].length, 7);

  const transcript = await chat.transcript();
  assert.deepEqual(texts(transcript), ["Where is my order?", "Look it up.", "Friday.", "Thanks.", "Welcome."]);
  const { name, state } = transcript[1].content[1];
  assert.deepEqual([name, state.input, state.content[0].text], ["find_order", { id: 7 }, "Order 7 is on its way."]);
  assert.deepEqual((await chat.context("openai-responses", { explain: true })).repairs, []);
});

test("a run that waits for approval goes on from the conversation's state", async (t) => {
  const { store, chat } = await newStore(t);
  const { agent } = scripted(true);
  const paused = await run(agent, "Where is my order?", { session: new Session("c", store) });
  await chat.setState({ run: paused.state.toString() });
  assert.deepEqual(
    (await chat.openCalls()).map(({ id }) => id),
    ["call_1"],
  );

  const state = await RunState.fromString(agent, await chat.getState("run"));
  state.approve(state.getInterruptions()[0]);
  assert.equal((await run(agent, state, { session: new Session("c", store) })).finalOutput, "Friday.");
  assert.deepEqual([(await chat.items()).length, await chat.openCalls()], [5, []]);
});

test("every sort of item comes back as it was given", async (t) => {
  const { store, chat } = await newStore(t);
  const status = "completed";
  const result = (callId, output) => ({ type: "function_call_result", name: "find_order", callId, status, output });
  const items = [
    { role: "system", content: "Be brief." },
    {
      role: "user",
      content: [
        { type: "input_text", text: "Half \ud83d" },
        { type: "input_image", image: "https://example.com/a.png" },
        { type: "input_file", file: { id: "file_1" } },
        { type: "audio", audio: "YQ==" },
      ],
    },
    {
      type: "hosted_tool_call",
      id: "ws_1",
      name: "web_search_call",
      status,
      providerData: { type: "web_search_call", action: { query: "lamps" } },
    },
    findOrder("call_1", 7),
    result("call_1", { type: "image", image: { data: new Uint8Array([0, 255]), mediaType: "image/gif" } }),
    { type: "shell_call", callId: "call_2", action: { commands: ["ls"], timeoutMs: 5 } },
    {
      type: "shell_call_output",
      callId: "call_2",
      output: [{ stdout: "a", stderr: "", outcome: { type: "exit", exitCode: 0 } }],
    },
    { type: "computer_call", callId: "call_3", status, action: { type: "screenshot" } },
    {
      type: "computer_call_result",
      callId: "call_3",
      output: { type: "computer_screenshot", data: "data:image/png;base64,YQ==" },
    },
    { type: "compaction", encrypted_content: "sealed" },
    { type: "unknown", providerData: { type: "from_the_future", $bytes: "text", $$bytes: { $bytes: "" } } },
    { type: "function_call", name: "with no ID" },
  ];
  const session = new Session("c", store);
  await session.addItems(items);
  assert.deepEqual(await session.getItems(), items);

  const transcript = await chat.transcript();
  assert.equal(transcript[1].files.length, 2);
  const tools = transcript.flatMap(({ content = [] }) => content).filter(({ type }) => type === "tool");
  assert.deepEqual(
    tools.map(({ name, state }) => `${name} ${state.status}`),
    ["web_search", "find_order", "shell", "computer"].map((name) => `${name} completed`),
  );
  assert.equal(tools[1].state.content[0].uri, "data:image/gif;base64,AP8=");
  for (const item of items.toReversed()) assert.deepEqual(await session.popItem(), item);
  assert.equal(await session.popItem(), undefined);
});

test("edits do what they do to the SDK's own session", async (t) => {
  const { store } = await newStore(t);
  const transact = (operationId, transaction) => (session) =>
    session.applyHistoryTransaction({ operationId, transaction });
  const append = (...items) => ({ type: "append_items", items });
  const replace = (expectedSuffix, ...replacement) => ({ type: "replace_suffix", expectedSuffix, replacement });
  const mutations = [{ type: "replace_function_call", callId: "call_1", replacement: findOrder("call_1", 9) }];
  const steps = [
    (session) => session.popItem(),
    transact("a", append(user("One"), findOrder("call_1", 7), user("Two"), findOrder("call_1", 8))),
    (session) => session.applyHistoryMutations({ mutations }),
    (session) => Promise.all([1, 2, 3].map(() => transact("b", append(user("Three")))(session))),
    transact("b", append(user("Other"))),
    transact("c", replace([user("Two")], user("No"))),
    transact("c", replace([{ content: "Three", role: "user", type: "message" }], user("Tres"), user("Cuatro"))),
    transact("d", replace([], user("Five"))),
    (session) => session.getItems(0),
    (session) => session.clearSession(),
    transact("b", append(user("Anew"))),
  ];
  const sessions = [new MemorySession(), new Session(`\n${"long".repeat(300)}`, store)];
  for (const step of steps) {
    const outcomes = [];
    for (const session of sessions) {
      const [{ status, value }] = await Promise.allSettled([step(session)]);
      outcomes.push([status, value, await session.getItems()]);
    }
    assert.deepEqual(outcomes[1], outcomes[0]);
  }
});

test("a compaction keeps the log, and other programs' items are taken or refused, never dropped", async (t) => {
  const { store, chat } = await newStore(t);
  const session = new Session("c", store);
  await chat.user("One");
  assert.deepEqual(await session.getItems(), [user("One")]);
  await chat.add("gemini", { role: "model", parts: [{ text: "Two" }] });
  await assert.rejects(session.getItems(), { code: "unsupported" });

  const compacted = [{ type: "compaction", encrypted_content: "sealed" }, user("Three")];
  await session.replaceHistoryWithCompaction(compacted);
  assert.deepEqual([await session.getItems(), texts(await chat.at(2).transcript())], [compacted, ["One", "Two"]]);
});

function compacting(underlyingSession) {
  const output = [{ type: "compaction", id: "cmp_1", encrypted_content: "sealed" }];
  const client = { responses: { compact: async () => ({ output, usage: {} }) } };
  return new OpenAIResponsesCompactionSession({ client, underlyingSession, compactionMode: "input" });
}

/** A wrapper that waits before each call, and leaves no trace of its caller. */
function detached(session) {
  const pass = (name) => (argument) => new Promise((resolve) => setTimeout(() => resolve(session[name](argument)), 5));
  const names = ["getSessionId", "getItems", "addItems", "popItem", "clearSession"];
  return Object.fromEntries(names.map((name) => [name, pass(name)]));
}

for (const wrap of [(session) => session, detached]) {
  test("the SDK's compaction keeps the transcript, labels and state, and clearing keeps the labels", async (t) => {
    const { store, chat } = await newStore(t);
    const ours = new Session("c", store);
    const session = compacting(wrap(ours));
    await Promise.all([chat.label({ user: "ann" }), chat.setState({ plan: "pro" }), session.addItems([user("One")])]);
    await session.runCompaction({ force: true });
    await session.addItems([user("Two")]);
    assert.deepEqual(
      (await ours.getItems()).map(({ type }) => type),
      ["compaction", "message"],
    );
    assert.deepEqual([texts(await chat.transcript()), await chat.getState("plan")], [["One", "Two"], "pro"]);

    await session.clearSession();
    assert.doesNotMatch(String(await store.export()), /One/);
    assert.deepEqual([await session.getItems(), (await chat.describe()).labels], [[], { user: "ann" }]);
  });
}

test("a clear that follows a read deletes, whatever comes next but a compaction", async (t) => {
  const { dir, store, chat } = await newStore(t);
  const session = new Session("c", store);
  const script = `
    import { Session } from "chatledger/openai-agents";
    const session = new Session("c", await open(dir));
    await session.getItems();
    await session.clearSession();
    process.exit();`;
  const clear = () => session.getItems().then(() => session.clearSession());
  const endings = [
    () => clear().then(() => session.addItems([user("New")])),
    () => clear().then(() => chat.user("New")),
    () => runScript(dir, script).then(() => chat.user("New")),
  ];
  for (const end of endings) {
    await session.addItems([user("Old")]);
    await end();
    assert.doesNotMatch(String(await store.export()), /Old/);
    assert.deepEqual(await session.getItems(), [user("New")]);
  }
});

test("each request counts once with its model, also across an approval and behind a wrapper", async (t) => {
  const { store, chat } = await newStore(t);
  const usage = () => new Usage({ requests: 1, inputTokens: 100, outputTokens: 10, totalTokens: 110 });
  const replies = [[findOrder("call_1", 7)], [assistantMessage("Friday.")], [assistantMessage("Welcome.")]];
  const model = {
    getResponse: async () => ({ output: replies.shift(), usage: usage(), providerData: { model: "m" } }),
  };
  const agent = scripted(true).agent.clone({ model });
  const paused = await run(agent, "Where?", { session: new Session("c", store) });
  assert.deepEqual((await chat.openCalls())[0].approval, { status: "requested" });
  const state = await RunState.fromString(agent, paused.state.toString());
  state.approve(state.getInterruptions()[0]);
  await run(agent, state, { session: new Session("c", store) });
  const session = new Session("c", store);
  await run(session.track(agent), "Thanks", { session: compacting(session) });
  assert.equal((await chat.describe()).tokens.input, 300);
  assert.deepEqual((await story(chat)).slice(-2), ["user: Thanks", "assistant: Welcome."]);
  assert.equal((await chat.transcript()).at(-1).model.id, "m");
});

test("each agent's model is recorded by the name that it was asked for with", async (t) => {
  const { store, chat } = await newStore(t);
  const usage = () => new Usage({ requests: 1, inputTokens: 100, outputTokens: 10, totalTokens: 110 });
  const replies = { small: [functionCall("transfer_to_other", {}, { callId: "h" })], large: [assistantMessage("Hi")] };
  const getModel = (name) => ({ getResponse: async () => ({ output: replies[name], usage: usage() }) });
  const agent = new Agent({ name: "a", model: "small", handoffs: [new Agent({ name: "other", model: "large" })] });
  const heard = [];
  agent.on("agent_handoff", (_, next) => heard.push(next.name));
  const session = new Session("c", store);
  await new Runner({ modelProvider: { getModel } }).run(session.track(agent), "Hello", { session });
  assert.deepEqual(
    [(await chat.transcript()).map(({ model }) => model?.id), heard],
    [[undefined, "small", "large"], ["other"]],
  );
});

const CRASHING = `
  import { Agent, applyPatchTool, run, setTracingDisabled, shellTool, tool } from "@openai/agents";
  import { assistantMessage, functionCall, modelStream, ScriptedModel } from "@openai/agents/testing";
  import { Session } from "chatledger/openai-agents";
  import { z } from "zod";
  setTracingDisabled(true);
  const die = () => process.kill(process.pid, "SIGKILL");
  const named = (name, execute) => tool({ name, description: "", parameters: z.object({}), execute });
  const editor = { createFile: die, updateFile: die, deleteFile: die };
  const tools = [named("pay", die), named("look", () => "Friday"), shellTool({ shell: { run: die } }), applyPatchTool({ editor })];
  const session = new Session("c", await open(dir));`;

const LOST_CALLS = {
  pay: plain(functionCall("pay", {}, { callId: "lost" })),
  shell: { type: "shell_call", callId: "lost", status: "completed", action: { commands: ["pay"] } },
  apply_patch: {
    type: "apply_patch_call",
    callId: "lost",
    status: "completed",
    operation: { type: "delete_file", path: "a" },
  },
};

for (const [name, call] of Object.entries(LOST_CALLS)) {
  test(`after a kill in the tool ${name}, behind a handoff, the model is told of the call, once`, async (t) => {
    const { dir, store, chat } = await newStore(t);
    const crash = `${CRASHING}
      const model = new ScriptedModel([[functionCall("transfer_to_b", {}, { callId: "h" })], [${JSON.stringify(call)}]]);
      const agent = new Agent({ name: "a", model, handoffs: [new Agent({ name: "b", model, tools })] });
      await run(session.track(agent), "Pay", { session });`;
    await assert.rejects(runScript(dir, crash), { signal: "SIGKILL" });
    assert.deepEqual(await story(chat), ["user: Pay", `${name}: running`]);
    const session = new Session("c", store);
    const { model, agent } = scripted();
    for (const prompt of ["Hello?", "Thanks"]) {
      await run(session.track(agent), prompt, { session });
      const { input } = model.lastCall.request;
      assert.deepEqual([input[0].content, input[1].callId], ["Pay", "lost"]);
      assert.equal(JSON.stringify(input).match(/may or may not/g).length, 1);
    }
  });
}

test("a kill in mid-stream keeps the turn for the transcript and the model", async (t) => {
  const { dir, store, chat } = await newStore(t);
  const crash = `${CRASHING}
    async function* half() {
      for (const delta of ["It comes ", "on Fri"]) yield { type: "output_text_delta", delta };
      await new Promise((resolve) => setTimeout(resolve, 600_000));
    }
    const model = new ScriptedModel([[functionCall("look", {}, { callId: "c1" })], modelStream(half())]);
    const result = await run(session.track(new Agent({ name: "a", model, tools })), "When?", { session, stream: true });
    for await (const event of session.record(result));`;
  const cut = ["user: When?", "look: completed", "assistant: It comes on Fri"];
  await killWhen(dir, crash, async () => String(await story(chat)) === String(cut));

  const session = new Session("c", store);
  const model = new ScriptedModel([[assistantMessage("day.")]]);
  await collect(
    session.record(await run(session.track(new Agent({ name: "a", model })), "Go on", { session, stream: true })),
  );
  const sent = model.lastCall.request.input.map(
    ({ content, output, name }) => content?.[0].text ?? content ?? output ?? name,
  );
  assert.deepEqual(sent, ["When?", "look", "Friday", "It comes on Fri", "Go on"]);
  assert.deepEqual(await story(chat), [...cut, "user: Go on", "assistant: day."]);
});

test("cancel stops the model, and keeps its text", async (t) => {
  const { store, chat } = await newStore(t);
  async function* song() {
    for (let count = 0; count < 3000; count++) {
      yield { type: "output_text_delta", delta: "la " };
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }
  const session = new Session("c", store);
  const model = new ScriptedModel([modelStream(song()), [assistantMessage("Sorry.")]]);
  const agent = session.track(new Agent({ name: "a", model }));
  const result = await run(agent, "Sing", { session, stream: true });
  const events = collect(session.record(result));
  await until(async () => /la la/.test(await story(chat)));
  await chat.cancel();
  await events;
  assert.deepEqual([result.cancelled, (await chat.describe()).openRuns], [true, []]);
  await run(agent, "Stop", { session });
  assert.match(String(await story(chat)), /^user: Sing,assistant: (la )+,user: Stop,assistant: Sorry.$/);
});

/** Turns with tools, approvals, guardrails, handoffs and compactions. It gives what the model was sent, and the history. */
async function randomProgram(seed, newSession) {
  const random = seeded(seed);
  const named = (name, output, more) =>
    tool({ name, description: "", parameters: z.object({}), execute: () => output, ...more });
  const tools = [
    named("look", "Friday"),
    named("refund", "Refunded", { needsApproval: true }),
    named("card", "card 4111-1111"),
    shellTool({ shell: { run: async () => ({ output: [] }) } }),
  ];
  const noCards = {
    name: "cards",
    execute: async ({ agentOutput }) => ({ tripwireTriggered: /4111/.test(agentOutput) }),
  };
  const sent = [];
  for (let turn = 0; turn < 4; turn++) {
    const names = ["look", "refund", "card", "shell", "transfer_to_other"].filter(() => random.chance(0.3));
    const calls = names.map((name) => {
      const callId = `${name}-${turn}`;
      return name === "shell" ? { ...LOST_CALLS.shell, callId } : functionCall(name, {}, { callId });
    });
    const preamble = random.chance(0.5) ? [assistantMessage(`Hm ${turn}`, { id: `p${turn}` })] : [];
    const last = [assistantMessage(random.pick(["Done", "Done", "It is 4111-1111"]), { id: `m${turn}` })];
    const model = new ScriptedModel(calls.length > 0 ? [[...preamble, ...calls], last] : [last]);
    const other = handoff(new Agent({ name: "other", model }), random.pick([{}, { inputFilter: removeAllTools }]));
    const outputGuardrails = random.pick([[], [], [noCards]]);
    const toolUseBehavior = random.pick(["run_llm_again", { stopAtToolNames: ["card"] }]);
    const original = new Agent({ name: "support", model, tools, handoffs: [other], outputGuardrails, toolUseBehavior });
    // Under a guardrail the SDK saves nothing at a pause, and resumes only in memory. If such a run is abandoned, our
    // session tells the model of the tools that it has run, and the SDK's does not.
    const isGuarded = outputGuardrails.length > 0;
    const [stream, answer, isWrapped] = [
      random.chance(0.5),
      random.pick(["approve", "reject", ...(isGuarded ? [] : [""])]),
      random.chance(0.2) && !isGuarded,
    ];
    try {
      for (let paused, session, agent; ;) {
        if (!(paused && isGuarded)) {
          session = newSession();
          agent = session.track?.(original) ?? original;
        }
        const state = paused && !isGuarded ? await RunState.fromString(agent, paused.toString()) : paused;
        state?.[answer](state.getInterruptions()[0]);
        const result = await run(agent, state ?? `Turn ${turn}`, {
          session: isWrapped ? compacting(session) : session,
          stream,
        });
        // A reader may lag behind the run.
        for await (const _ of stream ? (session.record?.(result) ?? result) : []) if (seed % 2) await sleep(1);
        await result.completed;
        if (!result.interruptions.length || !answer) break;
        paused = result.state;
      }
    } catch (error) {
      sent.push(error.constructor.name);
    }
    sent.push(model.calls.map(({ request }) => request.input));
    if (random.chance(0.15)) await compacting(newSession()).runCompaction({ force: true });
    if (random.chance(0.15)) await newSession().popItem();
  }
  return plain([sent, await newSession().getItems()]);
}

test("random programs send the model what the SDK's own session would", async (t) => {
  const { store } = await newStore(t);
  for (let seed = 0; seed < Number(process.env.CHATLEDGER_TEST_SEEDS ?? 20); seed++) {
    const [reference, id] = [new MemorySession(), `seed-${seed}`];
    assert.deepEqual(
      await randomProgram(seed, () => new Session(id, store)),
      await randomProgram(seed, () => reference),
      id,
    );
    const chat = store.conversation(id);
    assert.deepEqual(
      (await chat.transcript()).filter((message) => message.id.startsWith("draft_")),
      [],
      id,
    );
    assert.deepEqual((await chat.describe()).openRuns, []);
  }
});

test("a session is copied once", async (t) => {
  const { store } = await newStore(t);
  const [old, session] = [new MemorySession(), new Session("c", store)];
  await run(scripted().agent, "Where is my order?", { session: old });
  assert.deepEqual([await session.copyFrom(old), await session.copyFrom(old)], [5, 0]);
  assert.deepEqual(await session.getItems(), plain(await old.getItems()));
});
