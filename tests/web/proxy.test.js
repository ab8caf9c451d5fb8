// The server behind a real nginx: as docs/examples/nginx.conf sets it up, and with a plain `proxy_pass`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import * as ai from "ai";
import { KEY, launchBrowser, script, serve } from "./harness.js";

const DOCUMENTED = readFileSync(join(import.meta.dirname, "../../docs/examples/nginx.conf"), "utf8");
const PLAIN = "server { listen 127.0.0.1:8080; location / { proxy_pass http://127.0.0.1:7411; } }";

const authorization = `Bearer ${KEY}`;

const browser = await launchBrowser();
after(() => browser.close());

/** A site that serves an empty page, on a free port. */
async function site() {
  const server = createServer((_, response) => response.end("<!doctype html>")).listen(0, "127.0.0.1");
  await once(server, "listening");
  const close = () => (server.closeAllConnections(), new Promise((resolve) => server.close(resolve)));
  return { host: `127.0.0.1:${server.address().port}`, close };
}

/** Starts nginx in front of a server, and gives its URL. */
async function proxy(t, server, config) {
  const dir = mkdtempSync(join(tmpdir(), "chatledger-nginx-"));
  const { host, close } = await site();
  await close();
  const block = config.replaceAll("127.0.0.1:8080", host).replaceAll("http://127.0.0.1:7411", server.url);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`).join(" ");
  writeFileSync(join(dir, "nginx.conf"), `daemon off; master_process off; pid pid; events {} http { access_log off; ${folders} ${block} }`);
  const child = spawn(process.env.NGINX ?? "/usr/sbin/nginx", ["-p", dir, "-c", "nginx.conf", "-e", "errors"], { stdio: "inherit" });
  t.after(async () => {
    if (child.kill("SIGKILL")) await once(child, "exit");
    rmSync(dir, { recursive: true });
  });
  while (!(await fetch(`http://${host}/`).then((response) => response.text(), () => false))) {
    assert.equal(child.exitCode, null, "nginx has ended");
    await sleep(20);
  }
  return `http://${host}`;
}

async function open(t, url) {
  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(url);
  return page;
}

/** Resumes a reply as `useChat` does, calls `interrupt` once it has begun, and gives the chat's state at the end. */
async function resumeAndInterrupt(url, interrupt) {
  let interrupted;
  const state = {
    status: "ready",
    messages: [],
    pushMessage: (message) => state.messages.push(message),
    replaceMessage(index, message) {
      state.messages[index] = message;
      interrupted ??= interrupt();
    },
    snapshot: (value) => structuredClone(value),
  };
  const transport = new ai.DefaultChatTransport({ prepareReconnectToStreamRequest: () => ({ api: `${url}/v1/conversations/c/stream`, headers: { authorization } }) });
  await new ai.AbstractChat({ id: "c", state, transport }).resumeStream();
  await interrupted;
  return state;
}

async function halfAReply(t) {
  const [server, it] = [await serve(t, KEY), script("c")];
  await server.append(it.say("Where is my order?"), it.start(), it.content("m", "started"), it.text("m", "It arrives"));
  return server;
}

for (const [name, config] of Object.entries({ documented: DOCUMENTED, plain: PLAIN })) {
  test(`${name}: the viewer loads its scripts, and streams a conversation whose ID has a slash`, async (t) => {
    const [server, it] = [await serve(t, KEY), script("team/a")];
    await server.append(it.say("Where is my order?"));
    const page = await open(t, `${await proxy(t, server, config)}/#token=${KEY}&id=team%2Fa`);
    await page.locator("article", { hasText: "Where is my order?" }).waitFor();
    await server.append(it.say("Hello?"));
    await page.locator("article", { hasText: "Hello?" }).waitFor();
  });

  test(`${name}: a server that is stopped in mid-reply leaves the chat with an error, not with half a success`, async (t) => {
    const server = await halfAReply(t);
    const state = await resumeAndInterrupt(await proxy(t, server, config), server.stop);
    assert.equal(state.status, "error");
    assert.match(state.error.message, /stopping/);
  });
}

test("documented: a proxy of the server's own account does not pass for that account", async (t) => {
  const url = await proxy(t, await serve(t), DOCUMENTED);
  assert.equal((await fetch(`${url}/v1/conversations`)).status, 401);
});

test("documented: a server that is killed leaves the chat with an error too", async (t) => {
  const server = await halfAReply(t);
  assert.equal((await resumeAndInterrupt(await proxy(t, server, DOCUMENTED), server.crash)).status, "error");
});

test("documented: an allowed page sends cookies and tracing headers, and its EventSource outlasts a restart", async (t) => {
  const app = await site();
  t.after(app.close);
  const [server, it] = [await serve(t, KEY, "--allow-origin", `http://${app.host}`), script("c")];
  const url = await proxy(t, server, DOCUMENTED);
  const page = await open(t, `http://${app.host}`);

  const headers = { authorization, traceparent: "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", "content-type": "application/json" };
  const request = { method: "POST", credentials: "include", headers, body: JSON.stringify(it.say("x".repeat(2 << 20))) };
  assert.equal(await page.evaluate(async ([url, request]) => (await fetch(`${url}/v1/events`, request)).status, [url, request]), 200);

  const { ticket } = await (await fetch(`${url}/v1/tickets`, { method: "POST", headers: { authorization }, body: '{"conversationId":"c"}' })).json();
  await page.evaluate((url) => {
    window.seen = { positions: [], errors: 0 };
    window.source = new EventSource(url, { withCredentials: true });
    window.source.onmessage = (event) => window.seen.positions.push(event.lastEventId);
    window.source.onerror = () => window.seen.errors++;
  }, `${url}/v1/conversations/c/events?ticket=${ticket}`);
  await page.waitForFunction(() => window.seen.positions.length === 1);
  await server.stop();
  // The first error is the end of the stream. The second is the proxy's answer while the server is away.
  await page.waitForFunction(() => window.seen.errors >= 2);
  const history = await fetch(`${url}/v1/conversations/c/events?follow=false`, { headers: { accept: "text/event-stream" } });
  assert.equal(history.status, 502, "a history must not read as empty");
  await server.start();
  await server.append(it.say("Hello?"));
  await page.waitForFunction(() => window.seen.positions.length === 2);
  assert.deepEqual(await page.evaluate(() => window.seen.positions), ["1", "2"]);
});
