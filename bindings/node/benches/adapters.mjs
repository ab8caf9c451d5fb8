// Measures the adapters as a history grows, beside the framework's SQLite store where it has one. See `run`.
//
// Both sides sync every commit. Each time is the median of the 20 turns that end at that length. Our stores are
// compacted before their disk is measured, since sealing would otherwise shrink them at any moment.

import { randomBytes, randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { AIMessage, HumanMessage } from "@langchain/core/messages";
import { MessagesAnnotation, START, StateGraph } from "@langchain/langgraph";
import { SqliteSaver } from "@langchain/langgraph-checkpoint-sqlite";
import { SessionStore } from "../dist/claude-agent/index.mjs";
import { open } from "../dist/index.js";
import { Saver } from "../dist/langgraph/index.mjs";

const LENGTHS = [200, 2000];
const MEASURED_TURNS = 20;
const CONFIG = { configurable: { thread_id: "thread" } };

const text = () => randomBytes(100).toString("hex");
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
const bytesIn = (dir) =>
  readdirSync(dir, { recursive: true }).reduce((sum, name) => sum + statSync(join(dir, name)).size, 0);

/** Its `turn` gives the milliseconds that the saves took, and then those of the whole turn. */
function graphOn(saver) {
  let saving = 0;
  let last = Promise.resolve();
  for (const method of ["put", "putWrites"]) {
    const save = saver[method].bind(saver);
    const timed = async (given) => {
      const start = performance.now();
      const result = await save(...given);
      saving += performance.now() - start;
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
      const [start, before] = [performance.now(), saving];
      await invoke([new HumanMessage(text())]);
      return [saving - before, performance.now() - start];
    },
  };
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
console.log("| | Turns | A turn's saves, ms | The whole turn, ms | Disk for a turn, KB |\n|---|--:|--:|--:|--:|");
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
    const [saves, whole] = [0, 1].map((column) => median(times.map((row) => row[column]))?.toPrecision(3) ?? "");
    console.log(
      `| ${name} | ${length} | ${saves} | ${whole} | ${((bytesIn(dir) - before) / MEASURED_TURNS / 1000).toFixed(1)} |`,
    );
  }
}
rmSync(root, { recursive: true });
