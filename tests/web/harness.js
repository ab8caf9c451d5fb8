// A server on a free loopback port, and events to send to it. CHATLEDGER_BIN names the binary.

import { execFileSync, execSync, spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";

const binary = process.env.CHATLEDGER_BIN ?? join(import.meta.dirname, "../../target/debug/chatledger");

export const KEY = "0123456789abcdef0123456789abcdef";

/** A token that is signed with `KEY`. */
export function tokenFor(scope, { can = ["read", "write"], seconds = 600 } = {}) {
  const parts = [{ alg: "HS256" }, { exp: Date.now() / 1000 + seconds, chatledger: { scope, can } }];
  const signed = parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")).join(".");
  return `${signed}.${createHmac("sha256", KEY).update(signed).digest("base64url")}`;
}

/** Serves a new store in a directory. */
export async function serve(test, token, ...flags) {
  const store = mkdtempSync(join(tmpdir(), "chatledger-"));
  const server = await serveStore(test, store, token, ...flags);
  test.after(() => rmSync(store, { recursive: true }));
  return server;
}

/** Serves a new store in the PostgreSQL database of .ci/with-postgres. */
export function servePostgres(test) {
  return serveStore(test, `${process.env.CHATLEDGER_TEST_POSTGRES}?schema=test-${crypto.randomUUID()}`);
}

export async function serveStore(test, store, token, ...flags) {
  let child;
  let link;
  const start = async (address) => {
    child = spawn(binary, ["--store", store, "serve", "--listen", address, ...flags], { env: { CHATLEDGER_TOKEN: token } });
    const lines = createInterface(child.stderr)[Symbol.asyncIterator]();
    const { value: line } = await lines.next();
    if (!token) link = (await lines.next()).value.replace("The viewer is at ", "");
    return line.replace("Listening on ", "");
  };
  const kill = (signal = "SIGKILL") => child.kill(signal) && once(child, "exit");
  const url = await start("127.0.0.1:0");
  test.after(() => kill());
  return {
    url,
    link,
    store,
    stop: () => kill("SIGTERM"),
    start(other = store) {
      store = other;
      return start(new URL(url).host);
    },
    /** The server takes connections and answers none, for as long as `work` runs. */
    async hangWhile(work) {
      child.kill("SIGSTOP");
      await work().finally(() => child.kill("SIGCONT"));
    },
    async crash() {
      await kill();
      await start(new URL(url).host);
    },
    /** Runs a command on the store, in a process of its own. */
    run: (command, input) => execFileSync(binary, ["--store", store, ...command], { input, stdio: "pipe" }).toString(),
    async append(...events) {
      const headers = { ...(token && { authorization: `Bearer ${token}` }), connection: "close" };
      const response = await fetch(`${url}/v1/events`, { method: "POST", headers, body: JSON.stringify(events) });
      if (!response.ok) throw new Error(await response.text());
    },
  };
}

/** A headless browser: the Firefox that FIREFOX names, else the Chromium that CHROMIUM names or the PATH has. */
export async function launchBrowser() {
  const { chromium, firefox } = await import("playwright-core");
  if (process.env.FIREFOX) return firefox.launch({ channel: "moz-firefox", executablePath: process.env.FIREFOX });
  return chromium.launch({
    executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim(),
    args: ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
  });
}

/** Makes the events of one conversation, and of one run in it. */
export function script(conversationId) {
  const runId = crypto.randomUUID();
  let sequence = 0;
  const wrap = (kind, fields) => ({ kind, conversationId, event: { eventId: crypto.randomUUID(), occurredAt: new Date().toISOString(), ...fields } });
  const agent = (kind, facts) => wrap("agent-run", { kind: `agent.run.${kind}`, sequence: ++sequence, identity: { runId }, facts });
  const content = (messageId, kind, facts) =>
    wrap("content", { kind: `interaction.message.${kind}`, sequence: ++sequence, runId, facts: { messageId, ...facts }, redaction: { kind: "not-required" } });
  return {
    wrap,
    content,
    say: (text, role = "user") => wrap("message", { format: "openai", message: { role, content: text } }),
    start: () => agent("started", { agentId: "support", agentVersion: "1.0.0" }),
    end: (status = "completed", reasonCode = undefined) => agent(status, { status, reasonCode }),
    text: (id, text) => content(id, "text.delta", { text }),
    call: (id, toolCallId, toolName, projectedInput) => content(id, "tool.call", { toolCallId, toolName, projectedInput }),
    result: (id, toolCallId, toolName, projectedResult, isError = false) =>
      content(id, "tool.result", { toolCallId, toolName, projectedResult, isError }),
  };
}
