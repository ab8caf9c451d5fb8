import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";
import { collect, newStore, texts } from "./helpers.mjs";
import { answering, anthropic, openai, responses } from "./providers.mjs";

const request = { model: "model-1", max_tokens: 100, messages: [], stream: true };

const SOURCES = [
  ["Chat Completions", openai, (client) => new OpenAI(client).chat.completions.create(request)],
  ["Chat Completions' helper", openai, (client) => new OpenAI(client).chat.completions.stream(request)],
  ["Responses", responses, (client) => new OpenAI(client).responses.create(request)],
  ["Responses' helper", responses, (client) => new OpenAI(client).responses.stream(request)],
  ["Anthropic", anthropic, (client) => new Anthropic(client).messages.create(request)],
  ["Anthropic's helper", anthropic, (client) => new Anthropic(client).messages.stream(request)],
];

for (const [name, chunks, start] of SOURCES) {
  test(`a stream of ${name} is recorded as its provider sent it`, async (t) => {
    const { store, chat } = await newStore(t);
    const recording = chat.record(start(answering(chunks)));
    // A helper reads on by itself meanwhile.
    await sleep(50);
    assert.equal((await collect(recording)).length, chunks.length);
    assert.deepEqual(recording.reply.calls, [{ id: "call_1", name: "find_order", input: { id: 7 } }]);

    const fromTheWire = store.conversation("d").record(
      (async function* () {
        yield* chunks;
      })(),
    );
    await collect(fromTheWire);
    assert.deepEqual(recording.reply.messages, fromTheWire.reply.messages);
    const { status, tokens } = await chat.describe();
    assert.deepEqual([status, tokens.input, tokens.output], ["completed", 10, 5]);
    const deltas = (await chat.timeline()).events.filter(({ kind }) => kind === "text-delta");
    assert.deepEqual([texts(deltas), texts(await chat.transcript())], [["Let me ", "look."], ["Let me look."]]);
  });
}

test("a call is durable before the chunk that completes it is passed on", async (t) => {
  const { chat } = await newStore(t);
  const pending = [];
  for await (const chunk of chat.record(new Anthropic(answering(anthropic)).messages.create(request))) {
    if (chunk.type === "content_block_stop") pending.push((await chat.openCalls()).length);
  }
  assert.deepEqual(pending, [0, 1]);
});

test("a break or an error ends the run, and keeps the text", async (t) => {
  const { chat } = await newStore(t);
  const stream = await new OpenAI(answering(openai)).chat.completions.create(request);
  const left = chat.record(stream);
  for await (const _ of left) break;
  assert.deepEqual([left.reply.failure, stream.controller.signal.aborted], ["cancelled", true]);
  await assert.rejects(collect(left), /only once/);

  async function* breaking() {
    yield* openai.slice(0, 2);
    throw new RangeError("the line went dead");
  }
  await assert.rejects(collect(chat.record(breaking())), RangeError);
  await assert.rejects(collect(chat.record(Promise.reject(new RangeError("no such model")))), RangeError);
  await assert.rejects(
    collect(
      chat.record(
        (async function* () {
          yield { text: "Hello" };
        })(),
      ),
    ),
    /no known format/,
  );
  await assert.rejects(collect(chat.record(Promise.resolve({ role: "assistant" }))), /whole message to `add`/);
  assert.deepEqual(texts(await chat.transcript()), ["Let me ", "Let me look."]);
  const { status, openRuns } = await chat.describe();
  assert.deepEqual([status, openRuns], ["failed", []]);
});

test("a run by hand keeps its order, and joins half characters", async (t) => {
  const { chat } = await newStore(t);
  const run = await chat.startRun("agent", { version: "1.2.0" });
  const reply = await run.message({ messageId: "m" });
  await Promise.all([
    reply.reasoning("Hm."),
    reply.text("Box \ud83d"),
    reply.text("\udce6"),
    reply.toolCall("call_1", "find_order", { id: 7 }),
    reply.toolError("call_1", new Error("gone")),
    run.progress("searching"),
    run.flush(),
  ]);
  await assert.rejects(reply.toolCall("call_2", "log_in", { password: "x" }), { code: "sensitive_field" });
  await run.complete();
  await assert.rejects(reply.text("Late"), { code: "run_terminated" });
  const [{ content }] = await chat.transcript();
  assert.deepEqual(
    content.map((part) => part.text ?? part.state.error.message),
    ["Hm.", "Box 📦", "Error: gone"],
  );
  assert.equal((await chat.timeline()).runId, run.id);
});

test("a run that is disposed of fails, and one that is left open can be recovered", async (t) => {
  const { store, chat } = await newStore(t);
  const disposed = await chat.startRun("agent");
  await (await disposed.message()).finalMessage("openai", { role: "assistant", content: "Whole" });
  await disposed[Symbol.asyncDispose]();
  assert.deepEqual([(await chat.describe()).status, texts(await chat.transcript())], ["failed", ["Whole"]]);

  const left = await chat.startRun("agent");
  assert.deepEqual(await store.recover({ idleMs: 3_600_000 }), []);
  assert.deepEqual(await chat.recover(), [left.id]);
});

for (const [name, chunks, start] of SOURCES.filter(([name]) => name.endsWith("helper"))) {
  test(`${name} is refused once its chunks have gone by`, async (t) => {
    const { chat } = await newStore(t);
    const helper = start(answering(chunks));
    const whenMidway = { Anthropic: "text", Chat: "content" }[name.match(/\w+/)[0]];
    const recordings = [];
    if (whenMidway) helper.once(whenMidway, () => recordings.push(chat.record(helper)));
    await helper.done();
    recordings.push(chat.record(helper));

    assert.equal(recordings.length, whenMidway ? 2 : 1);
    for (const recording of recordings) await assert.rejects(collect(recording), /first chunks are gone/);
    assert.deepEqual(await chat.transcript(), []);
  });
}
