// Measures the package beside a `better-sqlite3` table. `benches/run` builds both and runs this.
// Each side syncs every commit. Each figure is the median of several rounds, in which the sides take turns.

import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { setImmediate as nextTurn, setTimeout as sleep } from "node:timers/promises";
import Database from "better-sqlite3";
import { open } from "../dist/index.js";

const IS_TINY = Boolean(process.env.CHATLEDGER_BENCH_TINY);
const ROUNDS = IS_TINY ? 1 : 5;
const ROUND_MS = IS_TINY ? 50 : 1000;
const LONG_CHAT = IS_TINY ? 1000 : 20_000;

async function chatledger(dir) {
  const store = await open(dir);
  return {
    append: (event) => store.append(event),
    fill: (events) => store.append(events),
    last: async (id, count) => (await store.conversation(id).items({ last: count })).map((item) => item.value),
    close: () => store.close(),
  };
}

/** The table has a store's two keys, a position and an event's ID. It checks no rules and hashes nothing. */
function sqlite(dir) {
  const db = new Database(join(dir, "events.db"));
  db.pragma("journal_mode = WAL");
  db.pragma("synchronous = FULL");
  db.exec(`CREATE TABLE events (conversation TEXT, position INTEGER, id TEXT, json TEXT,
    PRIMARY KEY (conversation, position), UNIQUE (conversation, id))`);
  const insert = db.prepare(`INSERT INTO events
    SELECT $conversation, coalesce(max(position), 0) + 1, $id, $json FROM events WHERE conversation = $conversation`);
  const select = db.prepare("SELECT json FROM events WHERE conversation = ? ORDER BY position DESC LIMIT ?").pluck();
  const add = (event) =>
    insert.run({ conversation: event.conversationId, id: event.event.eventId, json: JSON.stringify(event) });
  return {
    // A server gets each token in a callback of its own, so the event loop has its turn in between.
    append: (event) => (add(event), nextTurn()),
    fill: db.transaction((events) => events.forEach(add)),
    last: (id, count) =>
      nextTurn(
        select
          .all(id, count)
          .reverse()
          .map((json) => JSON.parse(json).event.message),
      ),
    close: () => db.close(),
  };
}

/** The same with a group commit of one's own: one transaction for all that came in one turn of the event loop. */
function groupedSqlite(dir) {
  const table = sqlite(dir);
  const group = [];
  let commit;
  function append(event) {
    if (group.push(event) === 1) commit = nextTurn().then(() => table.fill(group.splice(0)));
    return commit;
  }
  return { ...table, append };
}

function message(conversationId, number, bytes) {
  const content = `Message ${number} is about an order that has not come. `.repeat(bytes / 40).slice(0, bytes);
  const message = { role: number % 2 ? "assistant" : "user", content };
  return { kind: "message", conversationId, event: { eventId: randomUUID(), format: "openai", message } };
}

/** Runs loops side by side for one round, and gives their calls a second and the event loop's longest stall. */
async function measure(loops, call) {
  const delays = monitorEventLoopDelay({ resolution: 1 });
  delays.enable();
  await sleep(5);
  let calls = 0;
  const start = performance.now();
  const loop = async (_, index) => {
    while (performance.now() - start < ROUND_MS) await call(index, calls++);
  };
  await Promise.all(Array.from({ length: loops }, loop));
  const rate = (calls * 1000) / (performance.now() - start);
  await sleep(5);
  delays.disable();
  return { rate, stallMs: delays.max / 1e6 };
}

const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function round(side) {
  const appends = (streams) =>
    measure(streams, (stream, number) => side.append(message(`${streams}/${stream}`, number, 200)));
  const one = await appends(1);
  const many = await appends(64);
  for (let first = 0; first < LONG_CHAT; first += 1000) {
    await side.fill(Array.from({ length: 1000 }, (_, index) => message("long", first + index, 1000)));
  }
  const reads = await measure(1, async () => {
    const page = await side.last("long", 50);
    if (page.length !== 50 || !page[49].content.startsWith(`Message ${LONG_CHAT - 1} `))
      throw new Error("a wrong page");
  });
  const readsAfterAppends = [];
  for (let number = LONG_CHAT; number < LONG_CHAT * 1.02; number++) {
    await side.append(message("long", number, 1000));
    const start = performance.now();
    const page = await side.last("long", 50);
    readsAfterAppends.push(performance.now() - start);
    if (!page[49].content.startsWith(`Message ${number} `)) throw new Error("a stale page");
  }
  return {
    "Durable appends a second, 1 stream": one.rate,
    "Durable appends a second, 64 streams": many.rate,
    "The last 50 of 20,000 messages, in ms": 1000 / reads.rate,
    "The same right after an append, in ms": median(readsAfterAppends),
    "The event loop's longest stall under 64 streams, in ms": many.stallMs,
  };
}

const sides = { chatledger, SQLite: sqlite, "SQLite, grouped": groupedSqlite };
const rounds = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
for (let number = 0; number < ROUNDS; number++) {
  for (const [name, start] of Object.entries(sides)) {
    const dir = mkdtempSync(join(process.argv[2], "bench-"));
    const side = await start(dir);
    rounds[name].push(await round(side));
    await side.close();
    rmSync(dir, { recursive: true });
  }
}

const show = (value) => value.toLocaleString("en", { maximumSignificantDigits: 3 });
console.log(`| | ${Object.keys(sides).join(" | ")} |\n|---|--:|--:|--:|`);
for (const row of Object.keys(rounds.chatledger[0])) {
  const cells = Object.values(rounds).map((results) => show(median(results.map((result) => result[row]))));
  console.log(`| ${row} | ${cells.join(" | ")} |`);
}
