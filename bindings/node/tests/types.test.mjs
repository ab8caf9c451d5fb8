// The published types, against the manual's examples and against what the store really gives.

import assert from "node:assert/strict";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { open } from "chatledger";
import { APP, collect, COMMAND, newPath, newStore, run, streamed, texts } from "./helpers.mjs";
import { anthropic } from "./providers.mjs";

const CHECKOUT = process.env.CHATLEDGER_CHECKOUT;
const read = (page) => readFileSync(join(CHECKOUT, page), "utf8");
const examplesIn = (page) => Array.from(read(page).matchAll(/```ts\n(.*?)```/gs), ([, code]) => code);

async function assertCompiles(name, sources, options = {}) {
  const dir = join(APP, name);
  mkdirSync(dir, { recursive: true });
  for (const [file, source] of Object.entries(sources)) writeFileSync(join(dir, file), source);
  const compilerOptions = {
    strict: true,
    noEmit: true,
    module: "nodenext",
    target: "es2023",
    types: ["node"],
    ...options,
  };
  writeFileSync(join(dir, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  assert.equal(
    await run(join(APP, "../node_modules/.bin/tsc"), ["--project", dir]).catch((error) => error.stdout || error),
    "",
  );
}

/** Runs a module of the application in an empty folder. */
async function runExample(file, env = {}) {
  const cwd = newPath();
  mkdirSync(cwd);
  return { cwd, output: await run(process.execPath, [join(APP, file)], { cwd, env }) };
}

test("the READMEs' first examples compile and run, and the command shows what they stored", async () => {
  const [project] = examplesIn("README.md");
  const [own] = examplesIn("bindings/node/README.md");
  await assertCompiles("readmes", { "project.mts": project, "own.mts": own }, { noEmit: false });

  const [, question] = project.match(/\.user\("(.*?)"/);
  assert.ok((await runExample("readmes/project.mjs")).output.includes(question));
  const { cwd, output } = await runExample("readmes/own.mjs");
  assert.match(output, /"text".*"tool_use".*"tool_result"/);
  assert.match(await run(COMMAND, ["--store", "history", "show", "support-42"], { cwd }), /Let me look.*Friday/s);
});

test("the manual's examples compile against the real frameworks, and run one after another", async () => {
  const given = `declare const model: string;
    declare const languageModel: import("ai").LanguageModel;
    declare const agent: import("@openai/agents").Agent;
    declare const chatModel: import("@langchain/core/language_models/chat_models").BaseChatModel;
    declare function runTool(name: string, input: unknown): Promise<unknown>;
    const signedInUser = async (_: Request) => "ann";\n`;
  const requests = `const message = { id: "u", role: "user", parts: [{ type: "text", text: "Where is my order?" }] };
    const body = JSON.stringify({ id: "route-1", messages: [message] });
    await (await POST(new Request("http://127.0.0.1/api/chat", { method: "POST", body }))).text();
    console.log((await GET(new Request("http://127.0.0.1"), { params: Promise.resolve({ id: "route-1" }) })).status);`;
  const source = ['import "../tests/manual-models.mjs";', given, ...examplesIn("docs/node.md"), requests].join("\n");
  await assertCompiles(
    "manual",
    { "manual.mts": source },
    { noEmit: false, skipLibCheck: true, noUncheckedSideEffectImports: false },
  );

  const { cwd, output } = await runExample("manual/manual.mjs", { ANTHROPIC_API_KEY: "none" });
  assert.match(output, /message_stop\n.*run_item_stream_event\nReply \n1\n.*Let me look\..*204\n$/s);
  const store = await open(join(cwd, "history"));
  const textsOf = async (id) => texts(await store.conversation(id).transcript());
  const question = "Where is my order?";
  assert.deepEqual(await textsOf("support-42"), [
    question,
    "Which?",
    "It is number 7.",
    "Let me look.",
    "Let me look.",
    "Are you still there?",
  ]);
  for (const id of ["users/ann/route-1", "agents-1"]) assert.deepEqual(await textsOf(id), [question, "Friday."]);
  await store.close();
});

const ASKED = ["Where is my order?", "Let me see."];
/** For each guide, what its examples print, and the texts that they leave in the conversation. */
const GUIDES = {
  auditing: [/^true\n.*position: 2/s, ASKED],
  chats: [/^user: Where is my order.\nassistant: Which.\nsupport-42 Where/, ASKED],
  context: [/unanswered-call/, ASKED],
  copies: [/^3 \[\]/, ASKED],
  deleting: [/^$/, ["Where is my [redacted]?", "Let me see."]],
  editing: [/^\[ 7, 12 \].*step\/0001/s, ["Let us begin again."]],
  encryption: [/^$/, ASKED],
  feed: [/support-42 has 3\nsave /, ASKED],
  projections: [/message: 2/, ASKED],
  recording: [/message_stop/, [...ASKED, "It is number 7.", "Let me look.", "Let me look."]],
  recovery: [/duplicate/, [...ASKED, "Are you still there?"]],
  scopes: [/^$/, ASKED],
  search: [/^support-42 .*order/, ASKED],
  tools: [/^completed completed error\n$/, [...ASKED, "Let me see.", "Let me see."]],
  transcript: [/Where is my order.*assistant/s, ASKED],
};

test("the guides' examples compile, and each guide's run one after another", async () => {
  const given = `declare var store: import("chatledger").Store, chat: import("chatledger").Conversation;
    declare var client: import("@anthropic-ai/sdk").default, model: string, leakedKey: string;
    declare var savedCursor: string | undefined;
    declare function runTool(name: string, input: unknown): Promise<unknown>;
    declare function refund(): Promise<string>;
    declare function writeSummary(context: object): Promise<string>;
    declare function callATool(): Promise<void>;`;
  const decisions = `for (const isAllowed of [true, false]) {
      await callATool();
      await decide(await ask((await chat.openCalls())[0]!), isAllowed);
    }
    const parts = (await chat.transcript()).flatMap((it) => (it.type === "assistant" ? it.content : []));
    console.log(...parts.flatMap((part) => (part.type === "tool" ? [part.state.status] : [])));`;
  const sources = { "given.d.ts": given };
  for (const guide of Object.keys(GUIDES)) {
    const examples = examplesIn(`docs/${guide}.md`);
    assert.notEqual(examples.length, 0, guide);
    if (guide === "tools") examples.push(decisions);
    sources[`${guide}.mts`] = ['import "../tests/guide-names.mjs";', ...examples].join("\n");
  }
  await assertCompiles("guides", sources, { noEmit: false, skipLibCheck: true, noUncheckedSideEffectImports: false });

  for (const [guide, [printed, left]] of Object.entries(GUIDES)) {
    const { cwd, output } = await runExample(`guides/${guide}.mjs`, { ANTHROPIC_API_KEY: "none" });
    assert.match(output, printed, guide);
    const store = await open(join(cwd, "given"));
    const said = (await store.conversation("support-42").transcript()).filter(({ type }) => type !== "compaction");
    assert.deepEqual(texts(said), left, guide);
    await store.close();
  }
});

test("the manual lists each method", async (t) => {
  const { store, chat } = await newStore(t);
  const rows = read("docs/node.md")
    .match(/\| On the store \|\n(.*?)\n\n/s)[1]
    .split("\n");
  for (const [column, handle] of [
    [2, chat],
    [3, store],
  ]) {
    const listed = rows.flatMap((row) => row.split("|")[column].match(/\w+/g) ?? []);
    const methods = Object.getOwnPropertyNames(Object.getPrototypeOf(handle));
    assert.deepEqual(listed.sort(), methods.filter((name) => !/^(_|constructor$|conversation$)/.test(name)).sort());
  }
});

test("an application's own message types, and OpenAI's SDK, need no casts", async () => {
  const given = `declare const chat: import("chatledger").Conversation;
    declare const model: import("ai").LanguageModel;`;
  const own = `import { convertToModelMessages, createUIMessageStream, streamText, type UIMessage } from "ai";
    import { load, respond, save } from "chatledger/ai-sdk";
    import OpenAI from "openai";
    type Own = UIMessage<{ tab: number }, { order: { stage: string } }>;
    const history = await save<Own>(chat, await load<Own>(chat));
    history[0]?.metadata?.tab.toFixed();
    await respond(chat, createUIMessageStream<Own>({ execute() {} }));
    await respond<Own>(chat, streamText({ model, messages: await convertToModelMessages(history) }), { messageMetadata: () => ({ tab: 1 }) });
    for await (const chunk of chat.record(new OpenAI().chat.completions.create({ model: "m", stream: true, ...(await chat.context("openai")) }))) chunk.choices;
    chat.record(new OpenAI().responses.stream({ model: "m", ...(await chat.context("openai-responses")) }));`;
  await assertCompiles("own", { "own.mts": own + given }, { skipLibCheck: true });
});

test("real answers have exactly their types, and wrong events have none", async (t) => {
  const { store, chat } = await newStore(t);
  await chat.system("Be brief.");
  await chat.add("openai", {
    role: "user",
    content: [
      { type: "text", text: "A lamp, secret-1234" },
      { type: "image_url", image_url: { url: "https://example.com/a.png" } },
    ],
  });
  await store.append(streamed("c", ["Hi"]));
  const recording = chat.record(ReadableStream.from(anthropic));
  await collect(recording);
  await chat.call("call_1").deny({ reason: "No." });
  await chat.label({ user: "u-1" });
  await chat.setState({ cart: [7] });
  await chat.summarize("So far.");
  await chat.pop();
  await (await (await chat.startRun("agent")).message()).toolCall("call_2", "find_order", {});
  const session = (id, type, data) => ({
    kind: "session",
    conversationId: "c",
    event: { id: `evt_${id}`, type: `session.next.${type}`, data: { timestamp: 1, sessionID: "ses_1", ...data } },
  });
  await store.append([
    session(1, "prompted", {
      messageID: "msg_1",
      prompt: { text: "List", agents: [{ name: "build" }] },
      delivery: "steer",
    }),
    session(2, "shell.started", { messageID: "msg_2", callID: "sh", command: "ls" }),
    session(3, "step.started", { assistantMessageID: "msg_3", agent: "build", model: { id: "m", providerID: "p" } }),
    session(4, "step.failed", { assistantMessageID: "msg_3", error: { type: "unknown", message: "Gone" } }),
  ]);
  const fork = await chat.fork("d");

  const answers = {
    RedactionReport: await store.redact("secret-1234"),
    "EventRecord[]": [...(await collect(chat.records())), ...(await collect(fork.records()))],
    "Message[]": await chat.transcript(),
    Timeline: await chat.timeline(),
    Description: await chat.describe(),
    StreamedReply: recording.reply,
    'Context<"anthropic"> & { repairs: C.Repair[]; pending: unknown[]; tokens: number }': await chat.context(
      "anthropic",
      { explain: true, maxTokens: 1000 },
    ),
    "Item[]": await chat.items(),
    "StateEntry[]": await chat.state(),
    ListPage: await store.listPage({ limit: 1 }),
    "Listing[]": await store.list(),
    "Hit[]": await store.search("lamp"),
    "ClosedRun[]": await store.recover({ idleMs: 0 }),
    Report: await store.verify(),
    ImportReport: await store.importFiles(newPath()),
    Stats: await store.stats(),
  };
  const literals = Object.entries(answers).map(
    ([type, value], index) => `const v${index}: C.${type} = ${JSON.stringify(value, null, 1)};`,
  );
  const wrong = `declare const store: C.Store, message: C.Message, entry: C.TimelineEvent;
    // @ts-expect-error
    store.append({ kind: "meta", conversationId: "c", event: { eventId: "e", before: "m" } });
    // @ts-expect-error
    store.append({ kind: "call", conversationId: "c", event: { eventId: "e", callId: "a", type: "result" } });
    // @ts-expect-error
    if (message.type === "user") message.content;
    // @ts-expect-error
    if (entry.kind === "run-started") entry.text;`;
  // This is CommonJS, and the package's own declarations are checked too.
  await assertCompiles("answers", {
    "answers.cts": ['import * as C from "chatledger";', ...literals, wrong].join("\n"),
  });
});

test("`ErrorCode` has each refusal that the manual lists", () => {
  const [, table] = read("docs/events.md").match(/\| Code \| The event \|(.*?)\n\n/s);
  const codes = table.split("\n").flatMap((row) => row.split("|")[1]?.match(/\w+/g) ?? []);
  const declared = readFileSync(join(APP, "node_modules/chatledger/dist/errors.d.ts"), "utf8");
  assert.ok(codes.length >= 18);
  assert.deepEqual(
    codes.filter((code) => !declared.includes(`"${code}"`)),
    [],
  );
});
