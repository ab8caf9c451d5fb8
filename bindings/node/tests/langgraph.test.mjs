import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";
import { AIMessage, HumanMessage, RemoveMessage, ToolMessage } from "@langchain/core/messages";
import { Command, MemorySaver, Send } from "@langchain/langgraph";
import { emptyCheckpoint } from "@langchain/langgraph-checkpoint";
import { open } from "chatledger";
import { Saver } from "chatledger/langgraph";
import { CONFIG, Model, STATES, support } from "./graphs.mjs";
import { collect, killWhen, newStore, rowsOf, run, runScript, seeded, story, traffic, until } from "./helpers.mjs";

const say = (graph, text, config = CONFIG) => graph.invoke({ messages: [new HumanMessage(text)] }, config);
const contents = ({ messages = [] }) => messages.map(({ content }) => content);
const said = async (chat) => (await story(chat)).flatMap((line) => /^(?:user|assistant): (.*)/.exec(line)?.[1] ?? []);

function put(saver, config, values) {
  const checkpoint = { ...emptyCheckpoint(), channel_values: values };
  return saver.put(config, checkpoint, {}, Object.fromEntries(Object.keys(values).map((channel) => [channel, 1])));
}

test("LangGraph's own suite passes, with its tests of delta channels", async () => {
  const vitest = join(createRequire(import.meta.url).resolve("vitest/package.json"), "../vitest.mjs");
  const flags = [
    "run",
    "--globals",
    "--reporter=json",
    "--testTimeout=60000",
    "--hookTimeout=60000",
    "validation.spec",
  ];
  const output = await run(process.execPath, [vitest, ...flags], { maxBuffer: Infinity }).catch(({ stdout }) => stdout);
  const tests = JSON.parse(output).testResults[0].assertionResults;
  assert.deepEqual(tests.filter(({ status }) => status !== "passed").slice(0, 3), []);
  assert.deepEqual([tests.length, tests.some(({ fullName }) => /getDeltaChannelHistory/.test(fullName))], [726, true]);
});

/** It gives what the model was sent, and the thread's messages after each step. */
async function randomProgram(seed, newSaver) {
  const [random, model, states] = [seeded(seed), new Model(), []];
  const options = {
    state: random.pick(Object.values(STATES)),
    nested: random.chance(0.4),
    window: random.pick([0, 4]),
  };
  let [saver, visited] = [newSaver(), []];
  for (let turn = 0; turn < 10; turn++) {
    if (random.chance(0.3)) saver = newSaver();
    const graph = support(saver, model, options);
    const { values, next, tasks } = await graph.getState(CONFIG);
    const { messages = [] } = values;
    const words = ["hello", ...["look", "refund", "broken", "break"].filter(() => random.chance(0.2)), turn];
    let [input, config] = [{ messages: [new HumanMessage({ content: words.join(" "), id: `q${turn}` })] }, CONFIG];
    const action = random.pick(["ask", "ask", "travel", "undo", "edit", "summarize", "delete"]);
    const update = (...changes) =>
      messages.length > 0 && next.length === 0 && graph.updateState(CONFIG, { messages: changes });
    if (tasks.some(({ interrupts }) => interrupts.length > 0) && random.chance(0.7))
      input = new Command({ resume: "yes" });
    else if (action === "travel") config = random.pick(visited) ?? CONFIG;
    else if (action === "undo") await update(new RemoveMessage({ id: messages.at(-1)?.id }));
    else if (action === "edit") await update(new HumanMessage({ content: "edited", id: random.pick(messages)?.id }));
    else if (action === "summarize") {
      await update(
        new RemoveMessage({ id: "__remove_all__" }),
        new HumanMessage({ content: "Sum", id: `s${turn}` }),
        ...messages.slice(-2),
      );
    } else if (action === "delete" && turn % 2) [visited] = [[], await saver.deleteThread("c")];

    const how = { streamMode: random.pick(["messages", "values"]), durability: random.pick(["sync", "async", "exit"]) };
    await graph
      .stream(input, { ...config, ...how })
      .then(collect)
      .catch((error) => assert.match(error.message, /broke off/));
    const now = await graph.getState(CONFIG);
    if (now.next.length === 0) visited.push(now.config);
    states.push([contents(now.values), now.next]);
  }
  return [model.requests, states];
}

test("random programs send the model what LangGraph's own saver would, in scopes of an encrypted store", async (t) => {
  const { store } = await newStore(t, { key: "07".repeat(32) });
  for (let seed = 0; seed < Number(process.env.CHATLEDGER_TEST_SEEDS ?? 4); seed++) {
    const [reference, scope] = [new MemorySaver(), store.scope(`${seed}`)];
    const [requests, states] = await randomProgram(seed, () => new Saver(scope));
    assert.deepEqual([requests, states], await randomProgram(seed, () => reference), `seed ${seed}`);
    const chat = scope.conversation("c");
    assert.deepEqual(
      (await chat.transcript()).filter(({ id }) => id.startsWith("draft_")),
      [],
      `seed ${seed}`,
    );
    const shown = await said(chat);
    for (const text of states.at(-1)[0].filter((text) => /^(Reply|hello)/.test(text)))
      assert.ok(shown.includes(text), `seed ${seed}`);
    assert.ok((await chat.describe()).tokens.input <= 100 * requests.length);
  }
});

for (const [name, state] of Object.entries(STATES)) {
  test(`a ${name} channel shows calls, failures, approvals and usage, also when it is trimmed or nested`, async (t) => {
    for (const options of [{ window: 3 }, { nested: true }]) {
      const { store, chat } = await newStore(t);
      const graph = support(new Saver(store), new Model(), { state, ...options });
      await say(graph, "look broken");
      await say(graph, "refund", { ...CONFIG, durability: "sync" });
      assert.deepEqual(
        (await chat.openCalls()).map(({ approval }) => approval),
        [{ status: "requested" }],
      );
      await graph.invoke(new Command({ resume: "yes" }), CONFIG);
      const first = [
        "user: look broken",
        "assistant: Reply 1",
        "look: completed",
        "broken: error",
        "assistant: Reply 2",
      ];
      const second = ["user: refund", "assistant: Reply 3", "refund: completed", "assistant: Reply 4"];
      assert.deepEqual(await story(chat), [...first, ...second]);
      assert.deepEqual([(await chat.describe()).tokens.input, (await chat.transcript())[1].model.id], [400, "m"]);
      assert.deepEqual((await chat.context("anthropic", { explain: true })).pending, []);
      assert.equal((await store.search("Friday")).length, 1);
      assert.deepEqual(await rowsOf(store, "SELECT name, status FROM tool_calls ORDER BY name"), [
        ["broken", "error"],
        ["look", "completed"],
        ["refund", "completed"],
      ]);
    }
  });

  test(`edits of the transcript reach the model through a ${name} channel`, async (t) => {
    const { store, chat } = await newStore(t);
    const graph = support(new Saver(store), new Model(), { state });
    for (const text of ["one", "taken back"]) await say(graph, text);
    const [first, , second] = await chat.transcript();
    await chat.rewind(second.id);
    await chat.replace(first.id, "openai", { role: "user", content: "uno" });
    await chat.user("added");
    await say(graph, "two");
    const expected = ["uno", "Reply 1", "added", "two", "Reply 3", "three", "Reply 4"];
    assert.deepEqual([contents(await say(graph, "three")), await said(chat)], [expected, expected]);
  });
}

test("any value comes back as from LangGraph's own saver, also after a change in place", async (t) => {
  const { store } = await newStore(t);
  const messages = ["a", "b", "b"].map((text) => new HumanMessage(text));
  const values = {
    messages,
    tags: [{ $ref: 0 }, { $ref: 0, b: 1 }, { $dict: { $list: "x".repeat(300) } }, null, "half \ud83d"],
    other: {
      day: new Date(0),
      none: undefined,
      far: Infinity,
      map: new Map([[1, new Set(["a"])]]),
      bytes: new Uint8Array([255]),
    },
    sends: [new Send("node", { messages })],
    reply: new AIMessage({ content: [{ type: "text", text: "x".repeat(300) }], id: "a" }),
    files: Object.fromEntries(Array.from({ length: 40 }, (_, number) => [`$${number}`, [number]])),
    kinds: [
      new AIMessage({
        content: "",
        tool_calls: [{ id: "c", name: "n", args: { a: [1] } }],
        usage_metadata: { input_tokens: 1 },
      }),
      new ToolMessage({ content: "x".repeat(300), tool_call_id: "c", status: "error", artifact: new Set([1]) }),
      new ToolMessage({ content: [], tool_call_id: "c", name: "n", artifact: { lc: 1, $ref: 0 } }),
    ],
    empty: [],
  };
  const [ours, theirs] = [new Saver(store), new MemorySaver()];
  for (const change of [
    () => {},
    () => (messages[1].additional_kwargs.seen = [1]),
    () => (messages[0].content = "c"),
  ]) {
    change();
    await Promise.all([put(ours, CONFIG, values), put(theirs, CONFIG, values)]);
    assert.deepEqual((await new Saver(store).get(CONFIG)).channel_values, (await theirs.get(CONFIG)).channel_values);
  }
});

test("a turn stores only what it adds, whichever process takes it", async (t) => {
  const { store, chat } = await newStore(t);
  const sizes = [];
  for (let turn = 0; turn < 16; turn++) {
    const after = await chat.position();
    await say(support(new Saver(store), new Model(), { nested: true }), `turn ${turn} `.repeat(250));
    sizes.push(JSON.stringify(await collect(chat.records({ after }))).length);
  }
  assert.ok(sizes.at(-1) < 1.2 * sizes[3], String(sizes));
});

test("a turn costs the store the same however long the thread is", async (t) => {
  const { store } = await newStore(t);
  for (const [name, state] of Object.entries(STATES)) {
    const costs = [];
    for (const length of [20, 400]) {
      const graph = support(new Saver(store.scope(`${name} ${length}`)), new Model(), { state });
      await graph.invoke({ messages: Array.from({ length }, (_, number) => `question ${number}`) }, CONFIG);
      for (const text of ["look", "warm"]) await say(graph, text);
      costs.push(await traffic(t, store, () => say(graph, "measured")));
    }
    assert.ok(costs[1] < 1.2 * costs[0], `${name}: ${costs}`);
  }
});

test("a change in place is saved with its checkpoint, and reaches no other", async (t) => {
  const { store } = await newStore(t);
  const make = () =>
    new AIMessage({
      content: [{ type: "text", text: "Hi" }],
      tool_calls: [{ id: "c", name: "n", args: { ids: [7] } }],
    });
  const read = async (saver, config) => (await saver.get(config)).channel_values.messages;
  const changes = [
    (reply) => (reply.content = "changed"),
    (reply) => (reply.content[0].text = "changed"),
    (reply) => reply.tool_calls[0].args.ids.push(8),
    (reply) => (reply.tool_calls[0].args.ids = { 0: 7 }),
    (reply) => (reply.additional_kwargs.seen = true),
  ];
  for (const [number, change] of changes.entries()) {
    const [scope, changed] = [store.scope(`${number}`), make()];
    const saver = new Saver(scope);
    change(changed);
    const first = await put(saver, CONFIG, { messages: [make()] });
    const messages = await read(saver, CONFIG);
    const second = await put(saver, first, { messages });
    change(messages[0]);
    assert.deepEqual(JSON.stringify(await read(saver, CONFIG)), JSON.stringify([make()]));
    await put(saver, second, { messages });
    for (const reader of [saver, new Saver(scope)]) {
      const found = [await read(reader, second), await read(reader, CONFIG)];
      assert.equal(JSON.stringify(found), JSON.stringify([[make()], [changed]]));
    }
  }
});

test("a saver gives nothing that another process has changed or removed", async (t) => {
  const { dir, store } = await newStore(t);
  const ask = (text) => `await support(new Saver(store)).invoke({ messages: ["${text}"] }, CONFIG)`;
  const changes = [
    ['await store.redact(["sk-7hQ2xVn9"])', ["key [redacted]", "Reply 1"]],
    ["await chat.delete()", []],
    ["await chat.pop()", ["key sk-7hQ2xVn9"]],
    // The new thread's messages get the numbers that the old one's had.
    [`await chat.delete(); ${ask("new")}`, ["new", "Reply 1"]],
    [ask("more"), ["key sk-7hQ2xVn9", "Reply 1", "more", "Reply 1"]],
  ];
  const graphs = changes.map((_, number) => support(new Saver(store.scope(`${number}`))));
  for (const graph of graphs) await say(graph, "key sk-7hQ2xVn9").then(() => graph.getState(CONFIG));
  const steps = changes.map(
    ([change], number) => `{ const store = whole.scope("${number}"), chat = store.conversation("c"); ${change} }`,
  );
  await runScript(
    dir,
    `import { Saver } from "chatledger/langgraph";
    import { CONFIG, support } from "./tests/graphs.mjs";
    const whole = await open(dir); ${steps.join("")} await whole.close();`,
  );
  for (const [number, [, expected]] of changes.entries()) {
    assert.deepEqual(contents((await graphs[number].getState(CONFIG)).values), expected);
    assert.deepEqual(contents(await say(graphs[number], "next")), [...expected, "next", "Reply 2"]);
  }
});

test("a cancelled draft leaves the graph's run and its reply whole", async (t) => {
  const { store, chat } = await newStore(t);
  const stream = await support(new Saver(store)).stream({ messages: ["look"] }, { ...CONFIG, streamMode: "messages" });
  for await (const _ of stream) await chat.cancel();
  assert.deepEqual(await story(chat), ["user: look", "assistant: Reply 1", "look: completed", "assistant: Reply 2"]);
  assert.deepEqual((await chat.describe()).openRuns, []);
});

test("a secret is masked everywhere, and a deleted thread starts afresh", async (t) => {
  const { store } = await newStore(t);
  const [secret, saver] = ["sk-7hQ2xVn9Zr4T", new Saver(store)];
  const graph = support(saver);
  const { config } = await say(graph, `${"x".repeat(300)} ${secret}`).then(() => graph.getState(CONFIG));
  await saver.putWrites(
    config,
    [
      ["__error__", new Error(secret)],
      ["other", new Set([{ [secret]: secret }])],
    ],
    "task",
  );
  await store.redact([secret]);
  assert.match(contents(await say(graph, "hello"))[0], /x \[redacted\]$/);
  assert.doesNotMatch(String(await store.export()), /sk-7/);
  await saver.deleteThread("c");
  assert.deepEqual([await store.export(), contents(await say(graph, "again"))], [[], ["again", "Reply 3"]]);
});

test("with a serializer of the user's own nothing can be read, and a redaction says so", async (t) => {
  const { store, chat } = await newStore(t);
  const plain = new MemorySaver().serde;
  const serde = {
    dumpsTyped: async (value) => ["reversed", (await plain.dumpsTyped(value))[1].reverse()],
    loadsTyped: (_, data) => plain.loadsTyped("json", data.reverse()),
  };
  const graph = support(new Saver(store, { serde }));
  await collect(await graph.stream({ messages: ["confidential"] }, { ...CONFIG, streamMode: "messages" }));
  assert.deepEqual(contents(await say(graph, "b")), ["confidential", "Reply 1", "b", "Reply 2"]);
  assert.deepEqual([await story(chat), /confidential|Reply/.test(await store.export())], [[], false]);
  await assert.rejects(store.redact(["confidential"]), { code: "unsupported" });
});

test("kills in mid-stream and in a tool keep the text and the call, and a new prompt works", async (t) => {
  const { dir, store, chat } = await newStore(t);
  const crash = (prompt) => `
    import { Saver } from "chatledger/langgraph";
    import { CONFIG, support } from "./tests/graphs.mjs";
    const options = { ...CONFIG, streamMode: "messages", durability: "sync" };
    for await (const _ of await support(new Saver(await open(dir))).stream({ messages: ["${prompt}"] }, options));`;
  await killWhen(dir, crash("stall"), async () => String(await story(chat)) === "user: stall,assistant: Reply 1");
  await assert.rejects(runScript(dir, crash("pay")), { signal: "SIGKILL" });
  const cut = ["user: stall", "assistant: Reply 1", "user: pay", "assistant: Reply 1", "pay: running"];
  assert.deepEqual(await story(chat), cut);
  const model = new Model();
  await say(support(new Saver(store), model), "Hello?");
  assert.match(model.requests[0].at(-2)[1], /may or may not/);
  assert.deepEqual(await story(chat), [...cut, "user: Hello?", "assistant: Reply 1"]);
});

test("cancel stops the model, and keeps its text", async (t) => {
  const { store, chat } = await newStore(t);
  const graph = support(new Saver(store));
  const options = { ...CONFIG, streamMode: "messages", durability: "sync" };
  const stopped = assert.rejects(collect(await graph.stream({ messages: ["sing"] }, options)), { name: "AbortError" });
  await until(async () => /la la/.test(await story(chat)));
  await chat.cancel();
  await stopped;
  assert.deepEqual([(await chat.transcript())[1].finish, (await chat.describe()).openRuns], ["cancelled", []]);
  assert.deepEqual(contents(await say(graph, "again")), ["sing", "again", "Reply 2"]);
});

test("threads are copied once with their interrupts, and take their next turn", async (t) => {
  const { store, chat } = await newStore(t);
  const [old, saver, counts] = [new MemorySaver(), new Saver(store), []];
  await say(support(old), "hello", { configurable: { thread_id: "other" } });
  await say(support(old), "look");
  assert.equal(await saver.copyFrom(old, { progress: (...count) => counts.push(count.join("/")) }), 2);
  await say(support(old), "refund");
  assert.deepEqual([await saver.copyFrom(old), await saver.copyFrom(old), counts], [1, 0, ["1/2", "2/2"]]);
  assert.deepEqual((await chat.openCalls())[0].approval, { status: "requested" });
  const histories = [];
  for (const graph of [support(old), support(saver)]) {
    await graph.invoke(new Command({ resume: "yes" }), CONFIG);
    histories.push((await collect(graph.getStateHistory(CONFIG))).map(({ values, next }) => [contents(values), next]));
  }
  assert.deepEqual(histories[1], histories[0]);
});

test("a thread may be in PostgreSQL", { skip: !process.env.CHATLEDGER_TEST_POSTGRES }, async (t) => {
  const store = await open(process.env.CHATLEDGER_TEST_POSTGRES);
  t.after(() => store.close());
  const reference = new MemorySaver();
  assert.deepEqual(
    await randomProgram(1, () => new Saver(store.scope("langgraph"))),
    await randomProgram(1, () => reference),
  );
});
