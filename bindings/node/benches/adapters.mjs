// Measures the adapters as a history grows, beside the framework's SQLite store where it has one. See `run`.
//
// Both sides sync every commit. Each time is the median of the 20 turns that end at that length. Our stores are
// compacted before their disk is measured, since sealing would otherwise shrink them at any moment. With
// CHATLEDGER_BENCH_TINY set, it runs at a size that only shows that it works.

import { randomBytes, randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as yieldToOthers } from "node:timers/promises";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { MemorySaver, MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { SessionStore } from "../dist/claude-agent/index.mjs";
import { open } from "../dist/index.js";
import { Saver } from "../dist/langgraph/index.mjs";

const IS_TINY = Boolean(process.env.CHATLEDGER_BENCH_TINY);
const LENGTHS = IS_TINY ? [4] : [200, 2000];
const MEASURED_TURNS = IS_TINY ? 2 : 20;
const CONFIG = { configurable: { thread_id: "thread" } };

const text = () => randomBytes(100).toString("hex");
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const bytesIn = (dir) =>
  readdirSync(dir, { recursive: true }).reduce((sum, name) => sum + statSync(join(dir, name)).size, 0);

/** Hands the last checkpoint back as it is, and so shows what LangGraph itself takes. */
class IdleSaver extends MemorySaver {
  getTuple = async () => this.last;
  putWrites = async () => {};
  put = async ({ configurable }, checkpoint, metadata) => {
    this.last = { config: { configurable: { ...configurable, checkpoint_id: checkpoint.id } }, checkpoint, metadata };
    return this.last.config;
  };
}

/** Its `turn` gives the milliseconds that the saves took, those of the read, and those of the whole turn. */
function graphOn(saver) {
  let spent = {};
  let last = Promise.resolve();
  for (const method of ["put", "putWrites", "getTuple"]) {
    const call = saver[method].bind(saver);
    const timed = async (given) => {
      // LangGraph goes on after it has asked for a save, and that is not the saver's time.
      await yieldToOthers();
      const start = performance.now();
      const result = await call(...given);
      spent[method] = (spent[method] ?? 0) + performance.now() - start;
      return result;
    };
    // One at a time, so that no wait counts twice.
    saver[method] = (...given) => (last = last.then(() => timed(given)));
  }
  const builder = new StateGraph(MessagesAnnotation).addNode("model", () => ({ messages: [new AIMessage(text())] }));
  const graph = builder.addEdge(START, "model").compile({ checkpointer: saver });
  const invoke = (messages) => graph.invoke({ messages }, { ...CONFIG, durability: "sync" });
  return {
    // Taking every turn would fill the disk under SQLite.
    skip: (turns) =>
      invoke(Array.from({ length: 2 * turns - 1 }, (_, index) => new (index % 2 ? AIMessage : HumanMessage)(text()))),
    async turn() {
      spent = {};
      const start = performance.now();
      await invoke([new HumanMessage(text())]);
      return [spent.put + spent.putWrites, spent.getTuple, performance.now() - start];
    },
  };
}

/** A saver with no disk is kept for the second start in its folder. */
function inMemory(Kind) {
  let kept;
  return (dir) => (kept?.dir === dir ? kept : (kept = { dir, ...graphOn(new Kind()), close() {} }));
}

const CONTENDERS = {
  async "LangGraph, chatledger"(dir) {
    const store = await open(dir);
    return { ...graphOn(new Saver(store)), close: () => store.compact().then(() => store.close()) };
  },
  async "LangGraph, SqliteSaver"(dir) {
    const saver = SqliteSaver.fromConnString(join(dir, "graph.db"));
    saver.setup();
    saver.db.pragma("synchronous = FULL");
    return { ...graphOn(saver), close: () => saver.db.close() };
  },
  "LangGraph, MemorySaver": inMemory(MemorySaver),
  "LangGraph, a saver that does nothing": inMemory(IdleSaver),
  async "Claude Agent SDK, chatledger"(dir) {
    const store = await open(dir);
    const [sessions, key] = [new SessionStore(store), { projectKey: "project", sessionId: "session" }];
    let last = null;
    const entry = (role) => ({
      type: role,
      parentUuid: last,
      uuid: (last = randomUUID()),
      message: { id: last, role, content: text() },
    });
    const stored = (await sessions.load(key)) ?? [];
    last = stored.at(-1)?.uuid ?? null;
    return {
      skip: (turns) =>
        sessions.append(
          key,
          Array.from({ length: 2 * turns }, (_, index) => entry(index % 2 ? "assistant" : "user")),
        ),
      async turn() {
        const start = performance.now();
        for (const role of ["user", "assistant"]) await sessions.append(key, [entry(role)]);
        return [performance.now() - start];
      },
      close: () => store.compact().then(() => store.close()),
    };
  },
};

const root = mkdtempSync(join(process.argv[2] ?? ".", "adapters-"));
console.log("| | Turns | A turn's saves, ms | Its read, ms | The whole turn, ms | Disk for a turn, KB |");
console.log("|---|--:|--:|--:|--:|--:|");
for (const [name, start] of Object.entries(CONTENDERS)) {
  for (const length of LENGTHS) {
    const dir = join(root, `${name} ${length}`);
    mkdirSync(dir);
    const first = await start(dir);
    await first.skip(length - MEASURED_TURNS);
    await first.close();
    const [before, contender, times] = [bytesIn(dir), await start(dir), []];
    while (times.length < MEASURED_TURNS) times.push(await contender.turn());
    await contender.close();
    const medians = [0, 1, 2].map((column) => median(times.map((row) => row[column]))?.toPrecision(3) ?? "");
    console.log(
      `| ${name} | ${length} | ${medians.join(" | ")} | ${((bytesIn(dir) - before) / MEASURED_TURNS / 1000).toFixed(1)} |`,
    );
  }
}
rmSync(root, { recursive: true });
