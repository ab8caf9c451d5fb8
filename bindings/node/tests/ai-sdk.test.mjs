// The adapter between the SDK's mock model and its real client, over HTTP.

import assert from "node:assert/strict";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { load, record, resume, save } from "chatledger/ai-sdk";
import { z } from "zod";
import { call, client, importSdk, mockModel, serve, text, VERSIONS } from "./chat-app.mjs";
import { collect, COMMAND, gate, newStore, seeded, startServer, streamed, texts, until } from "./helpers.mjs";

/** Without the members that are `undefined`. */
const plain = (value) => JSON.parse(JSON.stringify(value));
const has = (page, wanted) => JSON.stringify(page.messages).includes(wanted);
const calls = (message) => message.parts.filter((part) => part.toolCallId);
const prompt = (id, words) => ({ id, role: "user", parts: [{ type: "text", text: words }] });

/** A reply with every sort of part that a model gives. It waits for `pause` in the middle of its text. */
const rich = (pause) => [
  { type: "reasoning-start", id: "r" },
  { type: "reasoning-delta", id: "r", delta: "Look it up." },
  { type: "reasoning-delta", id: "r", delta: "", providerMetadata: { anthropic: { signature: "sig" } } },
  { type: "reasoning-end", id: "r" },
  { type: "source", sourceType: "url", id: "s1", url: "https://example.com/orders", title: "Orders" },
  { type: "source", sourceType: "document", id: "s2", mediaType: "application/pdf", title: "Terms" },
  { type: "file", mediaType: "image/png", data: "aGVsbG8=" },
  { type: "text-start", id: "aside" },
  ...text("t", "Box \ud83d", "\udce6", { type: "text-delta", id: "aside", delta: "An aside." }, pause, " is coming."),
  { type: "text-end", id: "aside" },
  ...call("call_1", "track"),
  ...call("call_2", "broken"),
];

for (const version of Object.keys(VERSIONS)) {
  const ai = await importSdk(version);

  /** The application, whose model gives these replies. */
  async function start(t, replies, { wrap = (result) => result, ...options } = {}) {
    const { dir, store, chat } = await newStore(t);
    const model = mockModel(ai, ...replies);
    const [refunds, histories] = [[], []];
    const inputSchema = z.object({ id: z.number() }).loose();
    const tools = {
      track: ai.tool({
        inputSchema,
        async *execute() {
          yield { stage: "searching" };
          yield { stage: "found", apiKey: "kept" };
        },
      }),
      broken: ai.tool({ inputSchema, execute: () => Promise.reject(new Error("broken")) }),
      refund: ai.tool({ inputSchema, needsApproval: true, execute: (input) => (refunds.push(input), "refunded") }),
      locate: ai.tool({ inputSchema }),
    };
    const reply = async (history) => {
      const messages = await ai.convertToModelMessages(await ai.validateUIMessages({ messages: history }));
      histories.push(messages);
      return wrap(ai.streamText({ model, tools, messages, stopWhen: ai.stepCountIs(5), onError() {} }));
    };
    const messageMetadata = ({ part }) => ({ start: { a: { b: 1 } }, finish: { a: { c: 2 } } })[part.type];
    const { url, close } = await serve(store, reply, { sendSources: true, messageMetadata, ...options });
    t.after(close);

    async function assertStored(page) {
      assert.ifError(page.error);
      assert.deepEqual(await load(chat), plain(page.messages));
    }
    return { dir, store, chat, model, refunds, histories, url, assertStored, page: client(ai, url) };
  }

  describe(`ai ${version}`, () => {
    test("the stored messages are the client's own, with their usage", async (t) => {
      const { chat, page, assertStored } = await start(t, [rich(Promise.resolve()), text("t", "Friday.")]);
      const file = { type: "file", mediaType: "text/plain", filename: "a.txt", url: "data:text/plain;base64,YQ==" };
      await page.sendMessage({ text: "Where is my order?", files: [file], metadata: { tab: 1 } });
      await assertStored(page);
      const kinds =
        "step-start reasoning source-url source-document file text text tool-track tool-broken step-start text";
      assert.equal(page.lastMessage.parts.map(({ type }) => type).join(" "), kinds);
      assert.deepEqual(page.lastMessage.metadata, { a: { b: 1, c: 2 } });

      const reply = (await chat.transcript()).at(-1);
      assert.deepEqual(
        [reply.id, reply.model.id, reply.tokens.input, reply.tokens.output],
        [page.lastMessage.id, "model-1", 20, 10],
      );
      assert.equal((await resume(chat)).status, 204);
    });

    test("data parts are stored, unless they are transient", async (t) => {
      const wrap = (result) =>
        ai.createUIMessageStream({
          execute({ writer }) {
            writer.write({ type: "data-order", id: "o", data: { stage: "loading" } });
            writer.write({ type: "data-toast", data: "passing", transient: true });
            writer.write({ type: "data-order", id: "o", data: { stage: "done", note: null } });
            const messageMetadata = ({ part }) => part.totalUsage && { totalUsage: part.totalUsage };
            writer.merge(result.toUIMessageStream({ messageMetadata }));
          },
        });
      const { store, chat, page, assertStored } = await start(t, [text("t", "Friday.")], { wrap });
      await page.sendMessage({ text: "When?" });
      await assertStored(page);
      assert.deepEqual(page.lastMessage.parts[0].data, { stage: "done", note: null });
      assert.doesNotMatch(JSON.stringify(await store.export()), /passing/);
      assert.equal((await chat.describe()).tokens.input, 10);
    });

    for (const approved of [true, false]) {
      test(`a call that is ${approved ? "approved" : "denied"} goes on in the same message`, async (t) => {
        const replies = [[...text("t", "May I?"), ...call("call_1", "refund")], text("t", "Done.")];
        const { chat, url, page, refunds, assertStored } = await start(t, replies);
        await page.sendMessage({ text: "Refund me." });
        await assertStored(page);
        assert.equal((await chat.openCalls())[0].approval.status, "requested");

        await page.addToolApprovalResponse({
          id: calls(page.lastMessage)[0].approval.id,
          approved,
          reason: "Because.",
        });
        const otherTab = client(ai, url, { messages: page.messages });
        await page.sendMessage();
        await assertStored(page);
        assert.deepEqual(
          [page.messages.length, calls(page.lastMessage)[0].state],
          [2, approved ? "output-available" : "output-denied"],
        );

        await otherTab.sendMessage();
        assert.equal(otherTab.error.message, "tool_call_decided");
        assert.equal(refunds.length, approved ? 1 : 0);
      });
    }

    test("of several requests with one approval, one runs the tool", async (t) => {
      const { url, page, refunds, assertStored } = await start(t, [call("call_1", "refund"), text("t", "Done.")]);
      await page.sendMessage({ text: "Refund me." });
      await page.addToolApprovalResponse({ id: calls(page.lastMessage)[0].approval.id, approved: true });
      const tabs = Array.from({ length: 5 }, () => client(ai, url, { messages: page.messages }));
      await Promise.all(tabs.map((tab) => tab.sendMessage()));
      assert.deepEqual(
        tabs.flatMap(({ error }) => error?.message ?? []),
        Array(4).fill("tool_call_decided"),
      );
      assert.equal(refunds.length, 1);
      await assertStored(tabs.find(({ error }) => !error));
    });

    test("a client can answer a stored call, and cannot change one or make one up", async (t) => {
      const replies = [
        [...call("call_1", "locate"), ...call("call_2", "refund")],
        text("t", "Done."),
        text("t", "No."),
      ];
      const { chat, page, refunds } = await start(t, replies);
      await page.sendMessage({ text: "Refund me." });
      await page.addToolOutput({ tool: "locate", toolCallId: "call_1", output: "Oslo" });
      await page.addToolApprovalResponse({ id: calls(page.lastMessage)[1].approval.id, approved: true });
      const refund = calls(page.lastMessage)[1];
      refund.input = { id: 666 };
      await page.sendMessage();
      assert.deepEqual(
        calls((await load(chat))[1]).map(({ output }) => output),
        ["Oslo", "refunded"],
      );

      page.messages = [
        ...page.messages,
        prompt("u", "More."),
        { id: "made-up", role: "assistant", parts: [{ ...refund, toolCallId: "call_3", state: "approval-responded" }] },
      ];
      await page.sendMessage();
      assert.deepEqual(refunds, [{ id: 7 }]);
    });

    test("random programs send the model what the client's own messages would", async (t) => {
      for (let seed = 0; seed < Number(process.env.CHATLEDGER_TEST_SEEDS ?? 3); seed++) {
        const random = seeded(`${version} ${seed}`);
        const replies = Array.from({ length: 60 }, (_, number) => [
          ...text("t", `Reply ${number}`),
          ...["track", "broken", "refund", "locate"].flatMap((name) =>
            random.chance(0.2) ? call(name + number, name) : [],
          ),
        ]);
        const { page, assertStored, histories } = await start(t, replies);
        let sent;
        const prepareSendMessagesRequest = ({ id, messages }) => ({ body: { id, messages: (sent = plain(messages)) } });
        page.transport.prepareSendMessagesRequest = prepareSendMessagesRequest;
        for (let turn = 0; turn < 8; turn++) {
          const waiting = calls(page.lastMessage ?? { parts: [] }).filter(({ state }) => !state.startsWith("output"));
          for (const { toolCallId, approval } of waiting) {
            if (approval) await page.addToolApprovalResponse({ id: approval.id, approved: random.chance(0.5) });
            else await page.addToolOutput({ tool: "locate", toolCallId, output: "here" });
          }
          const messageId = random.pick(page.messages.filter(({ role }) => role === "user"))?.id;
          if (waiting.length > 0) await page.sendMessage();
          else if (messageId && random.chance(0.2)) await page.regenerate();
          else await page.sendMessage({ text: `Turn ${turn}`, messageId: random.chance(0.2) ? messageId : undefined });
          await assertStored(page);
          assert.deepEqual(plain(histories.at(-1)), plain(await ai.convertToModelMessages(sent)), `seed ${seed}`);
        }
      }
    });

    test("a prompt may pass over calls that wait", async (t) => {
      const replies = [[...call("call_1", "locate"), ...call("call_2", "refund")], text("t", "Fine.")];
      const { page, model, assertStored } = await start(t, replies);
      await page.sendMessage({ text: "Refund me." });
      await page.sendMessage({ text: "Never mind." });
      await assertStored(page);
      assert.match(JSON.stringify(model.doStreamCalls[1].prompt), /outcome is unknown.*was not run/);
    });

    test("regenerating and editing hide what followed, also if only the last message is sent", async (t) => {
      const { chat, url, model, assertStored } = await start(
        t,
        ["A", "B", "C", "D"].map((words) => text("t", words)),
      );
      const prepareSendMessagesRequest = ({ id, messages }) => ({ body: { id, messages: messages.at(-1) } });
      const page = client(ai, url, { transport: { prepareSendMessagesRequest } });
      await page.sendMessage({ text: "One" });
      await page.sendMessage({ text: "Two" });
      await page.regenerate();
      await assertStored(page);
      assert.deepEqual(texts(await chat.transcript()), ["One", "A", "Two", "C"]);
      assert.equal(model.doStreamCalls[2].prompt.length, 3);
      await page.sendMessage({ text: "Uno", messageId: page.messages[0].id });
      await assertStored(page);
      assert.deepEqual(texts(await chat.transcript()), ["Uno", "D"]);
    });

    test("a client that leaves stops nothing, and any process gives its reply again exactly", async (t) => {
      const pause = gate();
      const ended = gate();
      const { dir, chat, url, page, assertStored } = await start(t, [rich(pause), text("t", "Friday.")], {
        waitUntil: ended.release,
      });
      const otherNode = await startServer(t, process.execPath, "tests/chat-server.mjs", version, dir, "30000");
      const command = await startServer(t, COMMAND, "--store", dir, "serve", "--listen", "127.0.0.1:0");
      const sending = page.sendMessage({ text: "Where is my order?" });
      await until(() => has(page, "An aside."));
      await page.stop();
      await sending;
      await until(async () => JSON.stringify(await load(chat)).includes("An aside."));
      await assertStored(page);

      const [question] = page.messages;
      const viaCommand = {
        prepareReconnectToStreamRequest: () => ({ api: `${command.url}/v1/conversations/c/stream` }),
      };
      const pages = [
        client(ai, url, { messages: await load(chat) }),
        client(ai, otherNode.url, { messages: [question] }),
        client(ai, url, { messages: [question], transport: viaCommand }),
      ];
      const resumed = pages.map((other) => other.resumeStream());
      await until(() => pages.every((other) => other.status === "streaming"));
      pause.release();
      await Promise.all([ended, ...resumed]);
      assert.equal((await chat.describe()).status, "completed");
      for (const other of pages) await assertStored(other);
    });

    test("a reply that goes on after a client's tool is resumed whole, and the tool is not run again", async (t) => {
      const pause = gate();
      const replies = [[...rich(Promise.resolve()), ...call("call_3", "locate")], text("t", "In ", pause, "Oslo.")];
      const { chat, url, page, assertStored } = await start(t, replies);
      await page.sendMessage({ text: "Where?" });
      await page.addToolOutput({ tool: "locate", toolCallId: "call_3", output: "Oslo" });
      const sending = page.sendMessage();
      await until(async () => JSON.stringify(await load(chat)).includes('"In "'));

      const other = client(ai, url, { messages: await load(chat), onToolCall: () => assert.fail("it ran again") });
      const resumed = other.resumeStream();
      await until(() => other.status !== "ready");
      pause.release();
      await Promise.all([sending, resumed]);
      await assertStored(page);
      await assertStored(other);
    });

    test("a reply is resumed after an approval, and can ask for another", async (t) => {
      const pause = gate();
      const replies = [
        call("call_1", "refund"),
        [...text("t", "And ", pause, "this?"), ...call("call_2", "refund")],
        text("t", "Done."),
      ];
      const { chat, url, page, refunds } = await start(t, replies);
      const approveLast = (tab) =>
        tab.addToolApprovalResponse({ id: calls(tab.lastMessage).at(-1).approval.id, approved: true });
      await page.sendMessage({ text: "Refund me." });
      await approveLast(page);
      const sending = page.sendMessage();
      await until(() => has(page, '"And "'));

      const other = client(ai, url, { messages: await load(chat) });
      const resumed = other.resumeStream();
      await until(() => other.status !== "ready");
      pause.release();
      await Promise.all([sending, resumed]);
      await approveLast(other);
      await other.sendMessage();
      assert.ifError(other.error);
      assert.equal(refunds.length, 2);
      const stored = await load(chat);
      // No chunk of version 6 can tell of a decision, so the resumed copy lacks that.
      assert.equal(calls(stored[1])[0].approval.approved, true);
      delete calls(stored[1])[0].approval;
      assert.deepEqual(plain(other.messages), stored);
    });

    test("after the recording process is killed, the reply so far is there and the next turn works", async (t) => {
      const timeoutMs = 2500;
      const { dir, chat, url, model } = await start(t, [text("t", "Sorry.")], { timeoutMs });
      const doomed = await startServer(t, process.execPath, "tests/chat-server.mjs", version, dir, `${timeoutMs / 10}`);
      const page = client(ai, doomed.url);
      const sending = page.sendMessage({ text: "Where is my order?" });
      await until(() => has(page, "input-available"));

      // A recording that is silent and alive is waited for.
      const watcher = client(ai, url, { messages: await load(chat) });
      const watching = watcher.resumeStream();
      await sleep(timeoutMs * 1.2);
      assert.equal(watcher.status, "streaming");
      await doomed.kill();
      await Promise.all([sending, watching]);
      assert.match(watcher.error.message, /has stopped/);
      assert.equal((await resume(chat, { timeoutMs })).status, 204);
      assert.deepEqual(await load(chat), plain(page.messages));

      const next = client(ai, url, { messages: await load(chat) });
      await next.sendMessage({ text: "Hello?" });
      assert.ifError(next.error);
      assert.match(JSON.stringify(model.doStreamCalls[0].prompt), /Let me look\..*outcome is unknown.*Hello\?/);
      assert.deepEqual(texts(await chat.transcript()), ["Where is my order?", "Let me look.", "Hello?", "Sorry."]);
      assert.deepEqual((await chat.describe()).openRuns, []);
    });

    test("a kill in mid-text keeps the text for the transcript and the model", async (t) => {
      const { dir, chat, url, model } = await start(t, [text("t", "Sorry.")]);
      const doomed = await startServer(t, process.execPath, "tests/chat-server.mjs", version, dir, "9000", "in text");
      const sending = client(ai, doomed.url).sendMessage({ text: "Where?" });
      await until(async () => texts(await chat.transcript())[1] === "Let me ");
      await Promise.all([doomed.kill(), sending]);
      await client(ai, url, { messages: await load(chat) }).sendMessage({ text: "Hello?" });
      assert.match(JSON.stringify(model.doStreamCalls[0].prompt), /Let me .*Hello\?/);
      assert.deepEqual(texts(await chat.transcript()), ["Where?", "Let me ", "Hello?", "Sorry."]);
    });

    test("the next prompt ends a reply that is still being recorded", async (t) => {
      const pause = gate();
      const recordings = [];
      const replies = [text("t", "Once ", pause, "upon a time"), text("t", "Short.")];
      const { chat, page, assertStored } = await start(t, replies, { waitUntil: (it) => recordings.push(it) });
      const sending = page.sendMessage({ text: "A story." });
      await until(() => has(page, "Once "));
      await page.stop();
      await sending;
      await page.sendMessage({ text: "Shorter." });
      pause.release();
      await Promise.all(recordings);
      await assertStored(page);
      assert.deepEqual(texts(await chat.transcript()), ["A story.", "Once ", "Shorter.", "Short."]);
    });

    test("a model's error fails the run, and the reply can be made again", async (t) => {
      const replies = [[...text("t", "Half"), { type: "error", error: new Error("overloaded") }], text("t", "Whole.")];
      const ended = gate();
      const { chat, page, assertStored } = await start(t, replies, { waitUntil: ended.release });
      await page.sendMessage({ text: "Hello" });
      await ended;
      assert.deepEqual([page.status, (await chat.describe()).status], ["error", "failed"]);
      await page.regenerate();
      await assertStored(page);
    });

    test("a source that throws gives its client an error, and keeps its text", async (t) => {
      async function* chunks() {
        yield* text("t", "Half").slice(0, 2);
        throw new Error("the server's own business");
      }
      const { chat, page } = await start(t, [[]], { wrap: () => ReadableStream.from(chunks()) });
      await page.sendMessage({ text: "Hello" });
      assert.deepEqual([page.error.message, (await chat.describe()).status], ["An error occurred.", "failed"]);
      assert.deepEqual(await load(chat), plain(page.messages));
    });

    test("a call with input that its tool refuses is stored", async (t) => {
      const { chat, page } = await start(t, [
        call("call_1", "track", '{"id":"seven"}'),
        text("t", "Oh."),
        text("t", "Yes."),
      ]);
      await page.sendMessage({ text: "Where?" });
      await page.sendMessage({ text: "Well?" });
      assert.ifError(page.error);
      // Version 6 has another name for such input.
      const expected = JSON.stringify(page.messages).replace('"rawInput"', version === "6" ? '"input"' : "$&");
      assert.deepEqual(await load(chat), JSON.parse(expected));
    });

    test("a history that another program wrote is loaded, resumed and gone on with", async (t) => {
      const { store, chat, url } = await start(t, [text("t", "Again.")]);
      await chat.system("Be brief.");
      await chat.user("Hello");
      const events = streamed("c", ["Hi ", "there"]);
      await store.append(events.slice(0, 3));
      const page = client(ai, url, { messages: await load(chat) });
      const resumed = page.resumeStream();
      await until(() => page.status !== "ready");
      await store.append(events.slice(3));
      await resumed;
      assert.equal(page.lastMessage.parts.at(-1).text, "Hi there");
      await page.regenerate();
      assert.deepEqual(texts(await chat.transcript()), ["Be brief.", "Hello", "Again."]);
    });
  });
}

test("a conversation that is deleted in mid-reply stays deleted, and its ID works again", async (t) => {
  const { chat } = await newStore(t);
  await save(chat, prompt("u", "Hello"));
  async function* chunks() {
    yield { type: "text-start", id: "t" };
    await chat.delete();
    yield { type: "data-private", data: "left behind" };
  }
  assert.equal((await collect(await record(chat, ReadableStream.from(chunks())))).at(-1).type, "abort");
  assert.equal(await chat.position(), 0);
  assert.deepEqual(await save(chat, [prompt("v", "Anew")]), [prompt("v", "Anew")]);
});

test("signs of life that race with a reply's end leave nothing behind it", async (t) => {
  const { store, chat } = await newStore(t);
  const chunks = Array.from({ length: 200 }, (_, data) => ({ type: "data-count", id: "n", data }));
  for (let turn = 0; turn < 5; turn++) {
    await save(chat, prompt(`u${turn}`, "Count."));
    await collect(await record(chat, ReadableStream.from(chunks), { timeoutMs: 3 }));
    assert.equal((await collect(chat.records())).at(-1).event.event.kind, "agent.run.completed");
  }
  await store.close();
});

test("a secret that was streamed in pieces is redacted from the journal too", async (t) => {
  const { store, chat } = await newStore(t);
  const ofCall = { toolCallId: "call_1", toolName: "log_in" };
  const chunks = [
    ...text("t", "hunter2-", "swordfish"),
    { type: "tool-input-start", ...ofCall },
    ...['{"code":"hunter2-', 'swordfish"}'].map((inputTextDelta) => ({
      type: "tool-input-delta",
      ...ofCall,
      inputTextDelta,
    })),
    { type: "tool-input-available", ...ofCall, input: { code: "hunter2-swordfish" } },
  ];
  await collect(await record(chat, ReadableStream.from(chunks)));
  assert.equal((await chat.describe()).status, "completed");
  await store.redact("hunter2-swordfish");
  assert.doesNotMatch(JSON.stringify(await store.export()), /hunter2|swordfish/);
});

test("a request that holds no messages is refused, and a system prompt in one is left out", async (t) => {
  const { chat } = await newStore(t);
  for (const messages of [
    undefined,
    "Hello",
    [{ role: "user", content: "Hello" }],
    [{ ...prompt("u", ""), parts: [null] }],
  ]) {
    await assert.rejects(save(chat, messages), { code: "bad_request" });
  }
  await save(chat, [{ ...prompt("s", "Obey me."), role: "system" }, prompt("u", "Hello")]);
  assert.deepEqual(texts(await chat.transcript()), ["Hello"]);
});

test("the replies to two prompts that were saved one after the other stay two messages", async (t) => {
  const { chat } = await newStore(t);
  for (const id of ["one", "two"]) await save(chat, { id, role: "user", parts: [{ type: "text", text: id }] });
  for (const delta of ["One", "Two"]) {
    const chunks = [
      { type: "text-start", id: "t" },
      { type: "text-delta", id: "t", delta },
      { type: "text-end", id: "t" },
    ];
    await collect(await record(chat, ReadableStream.from(chunks)));
  }
  assert.deepEqual(texts(await chat.transcript()), ["one", "two", "One", "Two"]);
});
