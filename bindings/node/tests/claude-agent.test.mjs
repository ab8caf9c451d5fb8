import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { InMemorySessionStore } from "@anthropic-ai/claude-agent-sdk";
import { runSessionStoreConformance } from "@anthropic-ai/claude-agent-sdk/testing";
import { open } from "chatledger";
import { SessionStore } from "chatledger/claude-agent";
import { APP, collect, killWhen, newPath, newStore, rowsOf, run, seeded, story, traffic, until } from "./helpers.mjs";

const KEY = { projectKey: "project", sessionId: "session" };

function line(uuid, parentUuid, role, text) {
  const message = { id: `msg_${uuid}`, role, content: [{ type: "text", text }] };
  return { type: role, uuid, parentUuid, sessionId: "session", message };
}

runSessionStoreConformance(async () => new SessionStore(await open(newPath())), { test });

async function randomSaves(store) {
  const [random, reference, sessions] = [seeded(1), new InMemorySessionStore(), new SessionStore(store.scope("ann"))];
  const summaries = async (store, projectKey) =>
    Object.fromEntries((await store.listSessionSummaries(projectKey)).map(({ sessionId, data }) => [sessionId, data]));
  for (let step = 0; step < 50; step++) {
    const main = { projectKey: random.pick(["a/b", "p".repeat(2000)]), sessionId: random.pick(["c", "b/c"]) };
    const key = { ...main, ...random.pick([{}, {}, { subpath: "subagents/agent-a" }]) };
    const linked = [line(`u${step}`, null, random.pick(["user", "assistant"]), `Text ${step}`)];
    const entries = [...linked, ...random.pick([[], [{ type: "custom-title", customTitle: `Title ${step}` }]])];
    const isDeletion = random.chance(0.15);
    for (const store of [reference, sessions]) await (isDeletion ? store.delete(key) : store.append(key, entries));
    if (!isDeletion && random.chance(0.3)) await sessions.append(key, linked);
    const views = [reference, sessions].map((store) =>
      Promise.all([store.load(key), store.listSubkeys(main), summaries(store, main.projectKey)]),
    );
    assert.deepEqual(await views[1], await views[0]);
  }
}

test("random saves, retries and deletions give what the SDK's own store does, in an encrypted store", async (t) => {
  await randomSaves((await newStore(t, { key: "07".repeat(32) })).store);
});

test("they do in PostgreSQL too", { skip: !process.env.CHATLEDGER_TEST_POSTGRES }, async (t) => {
  const store = await open(process.env.CHATLEDGER_TEST_POSTGRES);
  t.after(() => store.close());
  await randomSaves(store);
});

test("a redacted prompt leaves no copy, and a retry does not bring it back", async (t) => {
  const { store } = await newStore(t);
  const [secret, sessions] = ["sk-7hQ2xVn9Zr4TbW8w", new SessionStore(store)];
  const entry = line("u", null, "user", `${"x".repeat(193)} ${secret}`);
  await sessions.append(KEY, [entry]);
  await store.redact([secret]);
  await sessions.append(KEY, [entry]);
  assert.doesNotMatch(String(await store.export()), /sk-7h/);
  assert.equal((await sessions.listSessionSummaries("project"))[0].data.firstPrompt, `${"x".repeat(193)} [redac…`);
});

test("entries whose uuid is null or empty are all kept", async (t) => {
  const sessions = new SessionStore((await newStore(t)).store);
  const entries = [null, null, "", ""].map((uuid, number) => ({ type: "tag", tag: `${number}`, uuid }));
  await sessions.append(KEY, entries);
  assert.deepEqual(await sessions.load(KEY), entries);
});

test("a save costs the store the same however long the session is", async (t) => {
  const { store } = await newStore(t);
  const entry = (number) => line(`u${number}`, `u${number - 1}`, number % 2 ? "assistant" : "user", "Text");
  const costs = [];
  for (const length of [20, 400]) {
    const sessions = new SessionStore(store.scope(`${length}`));
    await sessions.append(
      KEY,
      Array.from({ length }, (_, number) => entry(number)),
    );
    costs.push(await traffic(t, store, () => sessions.append(KEY, [entry(length)])));
  }
  assert.ok(costs[1] < 1.2 * costs[0], String(costs));
});

test("sessions are copied once with their subagents", async (t) => {
  const { store } = await newStore(t);
  const [old, sessions, subagent] = [
    new InMemorySessionStore(),
    new SessionStore(store),
    { ...KEY, subpath: "subagents/agent-a" },
  ];
  await old.append(KEY, [line("u", null, "user", "Hi"), { type: "tag", tag: "a" }]);
  await old.append(subagent, [{ ...line("u", null, "user", "Task"), isSidechain: true }]);
  assert.deepEqual([await sessions.copyFrom(old, ["project"]), await sessions.copyFrom(old, ["project"])], [1, 0]);
  for (const key of [KEY, subagent]) assert.deepEqual(await sessions.load(key), await old.load(key));
  assert.equal((await sessions.conversation(subagent).describe()).labels.parent, sessions.conversation(KEY).id);
});

test("text that streams before its prompt is saved ends up behind it", async (t) => {
  const { store } = await newStore(t);
  const sessions = new SessionStore(store);
  const shown = async () => String(await story(sessions.conversation(KEY)));
  const streamed = (event) => ({ type: "stream_event", session_id: "session", event });
  async function* messages() {
    await sessions.append(KEY, [{ type: "queue-operation" }]);
    yield streamed({ type: "message_start", message: { id: "msg_a" } });
    yield streamed({ type: "content_block_delta", delta: { type: "text_delta", text: "Let me" } });
    await sessions.append(KEY, [line("u", null, "user", "Hello")]);
    await until(async () => (await shown()) === "user: Hello,assistant: Let me");
    await sessions.append(KEY, [line("a", "u", "assistant", "Let me look.")]);
    assert.equal(await shown(), "user: Hello,assistant: Let me look.");
  }
  await collect(sessions.record(messages()));
});

for (const [what, isCancelled, parent, kept] of [
  ["a cancellation that comes just before it is heeded", true, "a0", ["user: Hi", "assistant: Yes?"]],
  ["it may take back the last turn without stopping the agent", false, null, []],
]) {
  test(`when the prompt is saved late, ${what}`, async (t) => {
    const sessions = new SessionStore((await newStore(t)).store);
    const chat = sessions.conversation(KEY);
    const streamed = (event) => ({ type: "stream_event", session_id: "session", event });
    const expected = [...kept, "user: Hello", "assistant: Let me"];
    let hasEnded = false;
    async function* messages() {
      await sessions.append(KEY, [line("u0", null, "user", "Hi"), line("a0", "u0", "assistant", "Yes?")]);
      yield streamed({ type: "message_start", message: { id: "msg_a" } });
      yield streamed({ type: "content_block_delta", delta: { type: "text_delta", text: "Let me" } });
      if (isCancelled) assert.equal((await chat.cancel()).length, 1);
      await sessions.append(KEY, [line("u", parent, "user", "Hello")]);
      for (let step = 0; step < (isCancelled ? 1000 : 50); step++) yield await sleep(10, streamed({ type: "ping" }));
      assert.deepEqual(await story(chat), expected);
      hasEnded = true;
    }
    await collect(sessions.record(messages()));
    assert.deepEqual([hasEnded, (await chat.describe()).openRuns], [!isCancelled, []]);
    if (isCancelled) assert.deepEqual(await story(chat), expected);
  });
}

/** A model on the loopback interface. Its first reply has text and a call, and stalls in the text if it is told to. */
async function serveModel(t, stalls) {
  const requests = [];
  const server = createServer(async (request, response) => {
    if (!request.url.startsWith("/v1/messages")) return response.writeHead(404).end();
    const isFirst = requests.push(await json(request)) === 1;
    const send = (type, fields) => response.write(`event: ${type}\ndata: ${JSON.stringify({ type, ...fields })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    const usage = { input_tokens: 10, output_tokens: 5 };
    send("message_start", {
      message: { id: `msg_${requests.length}`, role: "assistant", model: "m", content: [], usage },
    });
    send("content_block_start", { index: 0, content_block: { type: "text", text: "" } });
    send("content_block_delta", { index: 0, delta: { type: "text_delta", text: isFirst ? "Let me look." : "Sorry." } });
    if (isFirst && stalls) {
      const more = () => send("content_block_delta", { index: 0, delta: { type: "text_delta", text: " la" } });
      const timer = stalls === "rambling" ? setInterval(more, 10) : undefined;
      return response.on("close", () => clearInterval(timer));
    }
    send("content_block_stop", { index: 0 });
    if (isFirst) {
      send("content_block_start", {
        index: 1,
        content_block: { type: "tool_use", id: "toolu_1", name: "mcp__shop__pay", input: {} },
      });
      send("content_block_stop", { index: 1 });
    }
    send("message_delta", { delta: { stop_reason: isFirst ? "tool_use" : "end_turn" }, usage });
    send("message_stop");
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return { requests, url: `http://127.0.0.1:${server.address().port}` };
}

/** The agent gets none of this machine's settings, and whatever else it asks for goes to the mock too. */
function machine(url) {
  const HOME = newPath();
  mkdirSync(HOME);
  const proxies = { HTTP_PROXY: url, HTTPS_PROXY: url, NO_PROXY: "127.0.0.1" };
  return {
    PATH: "/usr/bin:/bin",
    HOME,
    ANTHROPIC_API_KEY: "none",
    ANTHROPIC_BASE_URL: url,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    ...proxies,
  };
}

const turn = (cwd, prompt, resume, more = "") => `
  import { createSdkMcpServer, query, tool } from "@anthropic-ai/claude-agent-sdk";
  import { SessionStore } from "chatledger/claude-agent";
  const sessions = new SessionStore(await open(dir));
  const shop = createSdkMcpServer({ name: "shop", tools: [tool("pay", "Pays", {}, () => process.kill(-process.pid, "SIGKILL"))] });
  const options = { sessionStore: sessions, sessionStoreFlush: "eager", includePartialMessages: true, mcpServers: { shop } };
  options.hooks = sessions.hooks;
  Object.assign(options, ${JSON.stringify({ cwd, resume, tools: [], allowedTools: ["mcp__shop__pay"], settingSources: [] })});
  ${more}
  for await (const _ of sessions.record(query({ prompt: "${prompt}", options })));`;

for (const where of ["the stream", "a tool"]) {
  test(`the real agent is killed in ${where}, and goes on from the store on another machine`, async (t) => {
    const [{ dir, store }, { requests, url }, cwd] = [
      await newStore(t),
      await serveModel(t, where === "the stream"),
      newPath(),
    ];
    mkdirSync(cwd);
    const shown = async () => {
      const [row] = await store.list();
      return row
        ? (await story(store.conversation(row.conversationId))).filter((it) => !it.startsWith("synthetic"))
        : [];
    };
    const cut = ["user: Pay", "assistant: Let me look.", ...(where === "a tool" ? ["mcp__shop__pay: running"] : [])];
    const prelude = `import { open } from "chatledger"; const dir = ${JSON.stringify(dir)};`;
    if (where === "a tool") {
      // The tool kills its whole group of processes at once, so the agent gets one of its own.
      const options = { cwd: APP, env: machine(url), detached: true, stdio: "ignore" };
      const child = spawn(process.execPath, ["--input-type=module", "--eval", prelude + turn(cwd, "Pay")], options);
      assert.deepEqual([await once(child, "exit"), await shown()], [[null, "SIGKILL"], cut]);
    } else {
      await killWhen(dir, turn(cwd, "Pay"), async () => String(await shown()) === String(cut), { env: machine(url) });
    }

    const next = turn(cwd, "Hello?", (await store.list())[0].labels["claude.session"]);
    await run(process.execPath, ["--input-type=module", "--eval", prelude + next], { env: machine(url) });
    const lines = await shown();
    assert.deepEqual(
      [...lines.slice(0, 2), ...lines.slice(-3).filter((it) => /Hello|Sorry/.test(it))],
      [...cut.slice(0, 2), "user: Hello?", "assistant: Sorry."],
    );
    assert.equal(JSON.stringify(requests.at(-1).messages).split("toolu_1").length - 1, where === "a tool" ? 2 : 0);
    assert.equal((await store.list())[0].tokens.input, where === "a tool" ? 20 : 10);
  });
}

test("cancel stops the real agent, and keeps its text", async (t) => {
  const [{ dir, store }, { url }, cwd] = [await newStore(t), await serveModel(t, "rambling"), newPath()];
  mkdirSync(cwd);
  const source = `import { open } from "chatledger"; const dir = ${JSON.stringify(dir)};${turn(cwd, "Sing")}`;
  const running = run(process.execPath, ["--input-type=module", "--eval", source], { env: machine(url) });
  await until(async () => (await store.list()).length > 0);
  const chat = store.conversation((await store.list())[0].conversationId);
  await until(async () => /la la/.test(await story(chat)) && (await chat.cancel()).length > 0);
  await running;
  const replies = (await story(chat)).filter((it) => it.startsWith("assistant: Let me look. la la"));
  assert.deepEqual([replies.length, (await chat.describe()).openRuns], [1, []]);
});

for (const [behavior, approval, status, said] of [
  ["allow", { status: "approved" }, "completed", "Paid"],
  ["deny", { status: "denied", reason: "Dear" }, "error", "Dear"],
]) {
  test(`a call of the real agent shows as ${approval.status}, in search, the context and the tables`, async (t) => {
    const [{ dir, store }, { url }, cwd] = [await newStore(t), await serveModel(t, false), newPath()];
    mkdirSync(cwd);
    const prelude = `import { open } from "chatledger"; const dir = ${JSON.stringify(dir)};`;
    const asking = `
      const pay = tool("pay", "Pays", {}, async () => ({ content: [{ type: "text", text: "Paid" }] }));
      options.mcpServers = { shop: createSdkMcpServer({ name: "shop", tools: [pay] }) };
      options.allowedTools = [];
      options.canUseTool = async (_, updatedInput) => ({ behavior: "${behavior}", message: "Dear", updatedInput });`;
    const source = prelude + turn(cwd, "Pay", undefined, asking);
    await run(process.execPath, ["--input-type=module", "--eval", source], { env: machine(url) });

    const chat = store.conversation((await store.list())[0].conversationId);
    const parts = (await chat.transcript()).flatMap(({ content = [] }) => content);
    assert.deepEqual(
      parts.flatMap((part) => part.approval ?? []),
      [approval],
    );
    const { messages, repairs } = await chat.context("anthropic", { explain: true });
    assert.deepEqual([JSON.stringify(messages).split(said).length - 1, repairs], [1, []]);
    assert.equal((await store.search(said)).length, 1);
    assert.deepEqual(await rowsOf(store, "SELECT name, status FROM tool_calls"), [["mcp__shop__pay", status]]);
    assert.deepEqual(await rowsOf(store, "SELECT model, sum(input) FROM usage"), [["m", 20]]);
  });
}
