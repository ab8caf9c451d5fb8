// Measures a whole turn of a chat service, beside two programs that use `better-sqlite3`. See `run`.
//
// A turn stores a prompt, reads a context within a budget, streams a reply of 500 tokens that ends in a tool call, and
// stores the tool's result. The model and the tool take no time, but each chunk comes in a turn of the event loop of its
// own. Every contender has synced the prompt before the model is called, the call before the tool runs, and the result
// before the turn ends. The contenders take turns, round by round, so that noise reaches all of them.
//
// A conversation's older turns are short and are written in bulk. All those that a context reaches are real turns.
// The disk is measured with the store compacted and closed, before and after the real turns.

import assert from "node:assert/strict";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import Database from "better-sqlite3";
import { open } from "../dist/index.js";

const IS_TINY = Boolean(process.env.CHATLEDGER_BENCH_TINY);
const USERS = IS_TINY ? 2 : 100;
const LENGTHS = IS_TINY ? [20] : [20, 2000];
const REPLY_TOKENS = 500;
const BUDGET_TOKENS = 6000;
// In a round, each conversation has one turn. The unmeasured rounds fill the budget with real turns.
const UNMEASURED_ROUNDS = 6;
const ROUNDS_ALONE = 2;
const ROUNDS_TOGETHER = 3;

const repeat = (length, make) => Array.from({ length }, (_, index) => make(index));

let seed = 1;
const random = () => (seed = (seed * 48271) % 0x7fffffff) / 0x7fffffff;
const letter = () => "etaoinshrdlucmfw"[Math.floor(random() * 16)];
const WORDS = repeat(5000, () => ` ${repeat(2 + Math.floor(random() * 5), letter).join("")}`);
/** The words' frequencies follow Zipf's law. */
const word = () => WORDS[Math.floor(WORDS.length ** random()) - 1];
const text = (tokens) => repeat(tokens, word).join("");

let scriptCount = 0;

/** What the user, the model and the tool say in one turn. It is made before the clock starts. */
function newScript() {
  const number = scriptCount++;
  const usage = { input_tokens: BUDGET_TOKENS, output_tokens: REPLY_TOKENS };
  const message = { id: `msg_${number}`, type: "message", role: "assistant", model: "m", content: [], usage };
  const call = { type: "tool_use", id: `toolu_${number}`, name: "find_order", input: {} };
  const delta = (index, delta) => ({ type: "content_block_delta", index, delta });
  const chunks = [
    { type: "message_start", message },
    { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
    ...repeat(REPLY_TOKENS, () => delta(0, { type: "text_delta", text: word() })),
    { type: "content_block_stop", index: 0 },
    { type: "content_block_start", index: 1, content_block: call },
    delta(1, { type: "input_json_delta", partial_json: JSON.stringify({ order: number }) }),
    { type: "content_block_stop", index: 1 },
    { type: "message_delta", delta: { stop_reason: "tool_use" }, usage },
    { type: "message_stop" },
  ];
  async function* stream() {
    for (const chunk of chunks) yield await nextTurn(chunk);
  }
  return { number, prompt: text(40), result: text(200), stream };
}

// A contender's `turn` gives the context that the model was sent.

async function chatledger(dir) {
  const store = await open(dir);
  return {
    fill: (conversationId, messages) =>
      store.append(
        messages.map((message, at) => {
          const event = { eventId: String(at).padStart(8, "0"), format: "anthropic", message };
          return { kind: "message", conversationId, event };
        }),
      ),
    async turn(conversation, script) {
      const chat = store.conversation(conversation);
      await chat.user(script.prompt);
      const context = await chat.context("anthropic", { maxTokens: BUDGET_TOKENS });
      for await (const _ of chat.record(script.stream()));
      const [call] = await chat.runnableCalls();
      await call.answer(script.result);
      return context.messages;
    },
    compactAndClose: () => store.compact().then(() => store.close()),
  };
}

/**
 * A row for each whole message and, if it keeps them, for each token. It checks no rules and hashes nothing.
 *
 * One transaction takes all that came in one turn of the event loop. A token waits for no commit, and gets one within
 * 10 ms. All of it is done on the event loop, which is the fastest way.
 */
function sqlite(dir, { keepsTokens }) {
  const db = new Database(join(dir, "chat.db"));
  db.exec(`
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, conversation TEXT, json TEXT);
    CREATE INDEX IF NOT EXISTS by_conversation ON messages (conversation);
    CREATE TABLE IF NOT EXISTS tokens (
      reply INTEGER, number INTEGER, text TEXT, PRIMARY KEY (reply, number)
    ) WITHOUT ROWID;
  `);
  const insertMessage = db.prepare("INSERT INTO messages VALUES (NULL, ?, ?)");
  const insertToken = db.prepare("INSERT INTO tokens VALUES (?, ?, ?)");
  const selectNewest = db.prepare("SELECT json FROM messages WHERE conversation = ? ORDER BY id DESC").pluck();

  const waiting = { messages: [], tokens: [] };
  let nextCommit;
  let timer;
  const commit = db.transaction(() => {
    clearTimeout(timer);
    for (const row of waiting.messages.splice(0)) insertMessage.run(row);
    for (const row of waiting.tokens.splice(0)) insertToken.run(row);
  });

  function fill(conversation, messages) {
    if (waiting.messages.length === 0) nextCommit = nextTurn().then(commit);
    for (const message of messages) waiting.messages.push([conversation, JSON.stringify(message)]);
    return nextCommit;
  }

  function keepToken(row) {
    if (waiting.tokens.push(row) === 1) timer = setTimeout(commit, 10);
  }

  function contextOf(conversation) {
    // A context of chatledger's takes from half of the budget to all of it, so this aims at the middle.
    let roomBytes = BUDGET_TOKENS * 4 * 0.75;
    const newestFirst = [];
    for (const row of selectNewest.iterate(conversation)) {
      roomBytes -= row.length;
      if (roomBytes < 0) break;
      newestFirst.push(JSON.parse(row));
    }
    while (typeof newestFirst.at(-1).content !== "string") newestFirst.pop();
    return newestFirst.reverse();
  }

  async function turn(conversation, script) {
    await fill(conversation, [{ role: "user", content: script.prompt }]);
    const context = contextOf(conversation);
    const tokens = [];
    let block;
    let input = "";
    for await (const chunk of script.stream()) {
      if (chunk.type === "content_block_start") {
        block = chunk.content_block;
      } else if (chunk.delta?.type === "input_json_delta") {
        input += chunk.delta.partial_json;
      } else if (chunk.delta?.type === "text_delta") {
        if (keepsTokens) keepToken([script.number, tokens.length, chunk.delta.text]);
        tokens.push(chunk.delta.text);
      }
    }
    const call = { ...block, input: JSON.parse(input) };
    await fill(conversation, [{ role: "assistant", content: [{ type: "text", text: tokens.join("") }, call] }]);
    const result = { type: "tool_result", tool_use_id: call.id, content: script.result };
    await fill(conversation, [{ role: "user", content: [result] }]);
    return context;
  }

  return { fill, turn, compactAndClose: () => db.exec("VACUUM").close() };
}

const CONTENDERS = {
  chatledger,
  "SQLite, whole messages": (dir) => sqlite(dir, { keepsTokens: false }),
  "SQLite, with tokens": (dir) => sqlite(dir, { keepsTokens: true }),
};

/** Gives each conversation a turn, with that many users at once. */
async function round(contender, scripts, users) {
  const waiting = scripts.entries();
  const turns = [];
  async function user() {
    for (const [conversation, script] of waiting) {
      const start = performance.now();
      const context = await contender.turn(String(conversation), script);
      turns.push({ ms: performance.now() - start, contextLength: context.length });
      assert(JSON.stringify(context.at(-1)).includes(script.prompt), "the context lacks the prompt");
    }
  }
  const start = performance.now();
  await Promise.all(repeat(users, user));
  return { users, turns, ms: performance.now() - start };
}

const sum = (values) => values.reduce((total, value) => total + value, 0);
const bytesIn = (dir) => sum(readdirSync(dir, { recursive: true }).map((name) => statSync(join(dir, name)).size));

function cells(rounds) {
  const turns = rounds.flatMap((round) => round.turns);
  const times = turns.map((turn) => turn.ms).sort((a, b) => a - b);
  const [median, p99] = [0.5, 0.99].map((share) => times[Math.round((times.length - 1) * share)]);
  const rate = (turns.length * 1000) / sum(rounds.map((round) => round.ms));
  return [median, p99, rate, sum(turns.map((turn) => turn.contextLength)) / turns.length];
}

async function measure(root, length) {
  const olderTurns = length - UNMEASURED_ROUNDS;
  const older = repeat(2 * olderTurns, (at) => ({ role: at % 2 ? "assistant" : "user", content: text(10) }));
  const sides = [];
  for (const [name, start] of Object.entries(CONTENDERS)) {
    const dir = join(root, name);
    mkdirSync(dir);
    const earlier = await start(dir);
    for (let conversation = 0; conversation < USERS; conversation++) await earlier.fill(String(conversation), older);
    await earlier.compactAndClose();
    sides.push({ name, dir, bytesBefore: bytesIn(dir), contender: await start(dir), rounds: [] });
  }

  const usersByRound = [
    ...Array(UNMEASURED_ROUNDS).fill(USERS),
    ...Array(ROUNDS_ALONE).fill(1),
    ...Array(ROUNDS_TOGETHER).fill(USERS),
  ];
  for (const users of usersByRound) {
    const scripts = repeat(USERS, newScript);
    for (const side of sides) side.rounds.push(await round(side.contender, scripts, users));
  }

  for (const side of sides) {
    await side.contender.compactAndClose();
    side.turnKilobytes = (bytesIn(side.dir) - side.bytesBefore) / usersByRound.length / USERS / 1000;
  }
  const show = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
  for (const users of [1, USERS]) {
    for (const { name, rounds, turnKilobytes } of sides) {
      const measured = rounds.slice(UNMEASURED_ROUNDS).filter((round) => round.users === users);
      const row = [...cells(measured), turnKilobytes].map(show);
      console.log(`| ${show(length)} | ${users} | ${name} | ${row.join(" | ")} |`);
    }
  }
}

console.log(
  "| Turns | Users | | A turn, ms | p99, ms | Turns a second | Messages in a context | Disk for a turn, KB |",
);
console.log("|--:|--:|---|--:|--:|--:|--:|--:|");
for (const length of LENGTHS) {
  const root = mkdtempSync(join(process.argv[2] ?? ".", "turn-"));
  await measure(root, length);
  rmSync(root, { recursive: true });
}
