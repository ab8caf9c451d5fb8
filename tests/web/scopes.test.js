// A browser with a token for a scope: the manual's examples, and the viewer.

import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { KEY, script, serve, tokenFor } from "./harness.js";
import { browser, losesSightOf, open, sees } from "./viewing.js";

const manual = readFileSync(join(import.meta.dirname, "../../docs/scopes.md"), "utf8");

test("the manual's page writes and follows its own conversation, across its token's expiry", async (t) => {
  const site = createServer((_, response) => response.end("<!doctype html>")).listen(0, "127.0.0.1");
  await once(site, "listening");
  t.after(() => site.close().closeAllConnections());
  const origin = `http://127.0.0.1:${site.address().port}`;
  const server = await serve(t, KEY, "--allow-origin", origin);
  await server.append(script("acme/bob/chat-1").say("Theirs"));

  const page = await browser.newPage();
  t.after(() => page.close());
  await page.goto(origin);
  let tickets = 0;
  page.on("request", (request) => (tickets += request.method() === "POST" && request.url().endsWith("/tickets")));
  await page.exposeFunction("currentToken", () => tokenFor("acme/ann", { seconds: tickets === 0 ? 5 : 600 }));
  const examples = Array.from(manual.matchAll(/```js\n(.*?)```/gs), ([, code]) => code).join("\n");
  const messages = await page.evaluate(`(async (server) => {
    ${examples}
    window.seen = [];
    await follow("chat-1", 0, ({ event }) => seen.push(event.message.content));
    return messages;
  })("${server.url}")`);
  assert.deepEqual(messages.map(({ text }) => text), ["Where is my order?"]);

  await page.waitForRequest((request) => request.url().includes("after=1&ticket="));
  await server.append(script("acme/ann/chat-1").say("Hello?"));
  await page.waitForFunction(() => window.seen.length === 2);
  assert.deepEqual(await page.evaluate(() => window.seen), ["Where is my order?", "Hello?"]);
});

test("the viewer takes a token from its link, and shows only that scope", async (t) => {
  const server = await serve(t, KEY);
  await server.append(script("acme/bob/private").say("A template"));
  server.run(["fork", "acme/bob/private", "acme/ann/chat"]);
  await server.append(script("acme/bob/private").say("Bob's question"));
  await server.append(script("acme/ann/chat").say("Ann's question"));

  const page = await open(t, server, { token: tokenFor("acme/ann", { can: ["read"] }), id: "chat" });
  await sees(page, "article", "Ann's question");
  await sees(page, ".mark", "Forked from another conversation");
  await page.getByRole("button", { name: "Verify" }).click();
  await sees(page, "#report", "in 1 conversation");
  assert.equal(new URL(page.url()).hash, "#id=chat");
  assert.doesNotMatch(await page.content(), /bob/i);

  await page.goto(`${server.url}/#token=${tokenFor("acme/bob")}&id=private`);
  await sees(page, "article", "Bob's question");
  await losesSightOf(page, "Ann's question");
  await page.goto(`${server.url}/#token=${tokenFor("acme/bob", { seconds: -1 })}`);
  await sees(page, "#sign-in", "token");
});

test("the link that the server prints still serves its owner after a restart", async (t) => {
  const server = await serve(t);
  await server.append(script("c").say("Before"));
  const page = await open(t, server, { token: new URL(server.link).hash.replace("#token=", ""), id: "c" });
  await sees(page, "button", "Sign out");
  await server.crash();
  await server.append(script("c").say("After"));
  await sees(page, "article", "After");
});
