import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { open } from "chatledger";

/** The application that has installed the package. */
export const APP = fileURLToPath(new URL("..", import.meta.url));
export const COMMAND = join(APP, "node_modules/.bin/chatledger");

const scratch = mkdtempSync(join(tmpdir(), "chatledger-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export const newPath = () => join(scratch, randomUUID());

export async function newStore(t, options) {
  const dir = newPath();
  const store = await open(dir, options);
  t.after(() => store.close());
  return { dir, store, chat: store.conversation("c") };
}

export async function run(program, args, { input, ...options } = {}) {
  const running = promisify(execFile)(program, args, { cwd: APP, ...options });
  running.child.stdin.end(input);
  return (await running).stdout;
}

/** Runs a module in a process of its own, where `dir` is a store's place and `open` is imported. */
export function runScript(dir, source, ...flags) {
  const prelude = `import { open } from "chatledger"; const dir = ${JSON.stringify(dir)};`;
  return run(process.execPath, [...flags, "--input-type=module", "--eval", prelude + source]);
}

/** Runs such a module, and kills it, with the programs that it has started, once something is true. */
export async function killWhen(dir, source, condition, options) {
  const prelude = `import { open } from "chatledger"; const dir = ${JSON.stringify(dir)};`;
  const settings = { cwd: APP, detached: true, stdio: ["ignore", "ignore", "inherit"], ...options };
  const child = spawn(process.execPath, ["--input-type=module", "--eval", prelude + source], settings);
  const exit = once(child, "exit");
  try {
    await until(async () => child.exitCode !== null || (await condition()));
  } finally {
    if (child.exitCode === null) process.kill(-child.pid, "SIGKILL");
  }
  assert.deepEqual(await exit, [null, "SIGKILL"]);
}

/** Starts a server, and waits until it has printed its address. */
export async function startServer(t, program, ...args) {
  const child = spawn(program, args, { cwd: APP });
  const exit = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exit;
  };
  t.after(kill);
  let output = "";
  const url = await new Promise((resolve, reject) => {
    exit.then(() => reject(new Error(output)));
    for (const input of [child.stdout, child.stderr]) {
      createInterface({ input }).on("line", (line) => {
        output += `${line}\n`;
        const address = line.match(/http:\/\/127\.0\.0\.1:\d+/);
        if (address) resolve(address[0]);
      });
    }
  });
  return { url, kill };
}

export async function until(condition) {
  for (const deadline = Date.now() + 60_000; !(await condition()); await sleep(5)) {
    if (Date.now() > deadline) throw new Error(`it never came true: ${condition}`);
  }
}

export async function collect(items) {
  const all = [];
  for await (const item of items) all.push(item);
  return all;
}

/** A promise with the function that resolves it. */
export function gate() {
  let release;
  return Object.assign(new Promise((resolve) => (release = resolve)), { release });
}

export const note = (conversationId, eventId, data = null) => ({
  kind: "custom",
  conversationId,
  event: { eventId, type: "note", data },
});

export const texts = (messages) => messages.map((it) => it.text ?? it.content.map((part) => part.text ?? "").join(""));

/** A transcript in short: what each message says, and each call with its status. */
export async function story(chat) {
  return (await chat.transcript()).flatMap(({ type, text, content }) => {
    if (type !== "assistant") return [`${type}: ${text}`];
    const parts = content.filter((part) => part.type === "tool" || part.type === "text");
    return parts.map((part) =>
      part.type === "tool" ? `${part.name}: ${part.state.status}` : `assistant: ${part.text}`,
    );
  });
}

/** The size of all that some work sends to a store and gets back, which tells its cost without timing it. */
export async function traffic(t, store, work) {
  const asking = t.mock.method(Object.getPrototypeOf(store.conversation("any")._connection), "askFor");
  await work();
  asking.mock.restore();
  const sizes = asking.mock.calls.map(
    async (call) => `${call.arguments[1]}${JSON.stringify(await call.result)}`.length,
  );
  return (await Promise.all(sizes)).reduce((sum, size) => sum + size);
}

/** Asks a store's tables. Node 20 has no SQLite, so Python does. */
export async function rowsOf(store, query) {
  const file = newPath();
  await store.tables(file);
  const program =
    "import json, sqlite3, sys; print(json.dumps(list(sqlite3.connect(sys.argv[1]).execute(sys.argv[2]))))";
  return JSON.parse(await run(process.env.CHATLEDGER_PYTHON ?? "python3", ["-c", program, file, query]));
}

/** Random choices that are the same for one seed. */
export function seeded(seed) {
  let count = 0;
  const next = () => createHash("sha256").update(`${seed} ${count++}`).digest().readUInt32LE() / 2 ** 32;
  return { chance: (odds) => next() < odds, pick: (choices) => choices[Math.floor(next() * choices.length)] };
}

/** The events of a run that streams these pieces of text. */
export function streamed(conversationId, pieces) {
  const runId = randomUUID();
  let sequence = 0;
  const event = (family, fields) => ({
    kind: family,
    conversationId,
    event: { eventId: randomUUID(), occurredAt: "2026-03-01T09:30:00.000Z", sequence: sequence++, ...fields },
  });
  const ofRun = (kind, facts) => event("agent-run", { kind: `agent.run.${kind}`, identity: { runId }, facts });
  const content = (kind, facts) =>
    event("content", {
      kind: `interaction.message.${kind}`,
      runId,
      redaction: { kind: "not-required" },
      facts: { messageId: "m", ...facts },
    });
  return [
    ofRun("started", { agentId: "agent", agentVersion: "1.0.0" }),
    content("started"),
    ...pieces.map((text) => content("text.delta", { text })),
    content("completed"),
    ofRun("completed", { status: "completed" }),
  ];
}
