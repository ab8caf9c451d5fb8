// The viewer while a conversation changes, and while the server comes and goes.

import assert from "node:assert/strict";
import { cpSync, readdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script, serve, servePostgres } from "./harness.js";
import { answering, browser, calling, hasInView, losesSightOf, open, PHONE, isLive, lines, questions, sees, testOnBoth } from "./viewing.js";

testOnBoth("a reply appears as it streams, across a crash of the server, and the slider takes it back", async (t, server) => {
  const it = script("live");
  await server.append(it.say("Where is my order?"), it.start(), it.content("m", "started"), it.text("m", "Let me"));
  const page = await open(t, server, { id: "live" });
  await sees(page, "article.assistant", "unfinished");
  await server.append(it.text("m", " look."));
  await sees(page, "article.assistant", "Let me look.");

  await server.crash();
  await server.append(it.call("m", "1", "find_order", { id: 7 }), it.result("m", "1", "find_order", "On Friday"), it.content("m", "completed"), it.end());
  await sees(page, "#status", "completed");
  await page.getByText("find_order").click();
  await sees(page, "article pre", "On Friday");

  await page.locator("#slider").fill("4");
  await sees(page, "article.assistant .markdown", /^Let me$/);
  await page.locator("#live").click();
  await sees(page, "article.assistant .markdown", "Let me look.");
});

// The page used to read only the last 30 messages again, so a call above those stayed "running" for good.
test("a late result reaches its call, however many messages came between", async (t) => {
  const server = await serve(t);
  const it = script("c");
  await server.append(it.start(), it.content("m", "started"), it.call("m", "1", "slow_job", {}));
  const page = await open(t, server, { id: "c" });
  await sees(page, ".tool", "running");
  await server.append(...questions(it, 35));
  await hasInView(page, "article", "Question 35.");
  await server.append(it.result("m", "1", "slow_job", "42"), it.text("m", "It is done."), it.content("m", "completed"), it.end());
  await sees(page, ".tool", "completed");
  await sees(page, "article.assistant", "It is done.");
});

test("a call shows that it awaits approval, its denial, and a result that is popped", async (t) => {
  const server = await serve(t);
  const it = script("c");
  await server.append(calling(it, "1", "wire_money", "{}"), it.wrap("call", { callId: "1", type: "approval-requested" }));
  const page = await open(t, server, { id: "c" });
  await page.locator(".tool summary", { hasText: "awaits approval" }).click();
  await server.append(it.wrap("call", { callId: "1", type: "denied", reason: "over the limit" }));
  await sees(page, ".tool", "Approval: denied · over the limit");

  await server.append(calling(it, "2", "balance", "{}"), answering(it, "2", "10 euros"));
  await sees(page, ".tool", /balance.*completed/);
  await server.append(it.wrap("pop", { from: 5 }));
  await sees(page, ".tool", /balance.*running/);
  await sees(page, ".mark", "Rewound");
});

// Each tab used to hold a stream open, and a browser allows six connections to a server.
test("eight tabs of one browser all stay live", async (t) => {
  const server = await serve(t);
  const context = await browser.newContext();
  t.after(() => context.close());
  const tabs = [];
  for (const id of "abcdefgh") {
    await server.append(script(id).say(`Hello ${id}`));
    const page = await context.newPage();
    await page.goto(`${server.url}/#id=${id}`);
    await sees(page, "article", `Hello ${id}`);
    tabs.push({ id, page });
  }
  for (const { id, page } of tabs) {
    await server.append(script(id).say("Still there?"));
    await sees(page, "article", "Still there?");
  }
});

test("the reader's place holds while reasoning streams, and while the slider moves", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const think = (text) => it.content("m", "reasoning.delta", { text });
  const thoughts = Array.from({ length: 80 }, (_, index) => `Thought ${index}.\n\n`).join("");
  await server.append(...questions(it, 150), it.start(), it.content("m", "started"), think(thoughts));
  const page = await open(t, server, { id: "c" });
  const topOf = async (text) => Math.round((await page.locator("article p").getByText(text, { exact: true }).boundingBox()).y);

  await page.getByText("Thinking").click();
  await page.getByText("Thought 40.", { exact: true }).scrollIntoViewIfNeeded();
  const thought = await topOf("Thought 40.");
  await server.append(think("One more."));
  await sees(page, "article", "One more.");
  assert.equal(await topOf("Thought 40."), thought);

  const earlier = page.getByText("Question 60.", { exact: true });
  while ((await earlier.count()) === 0) await page.locator("#transcript").evaluate((view) => (view.scrollTop = 0));
  await earlier.scrollIntoViewIfNeeded();
  const question = await topOf("Question 60.");
  const read = page.waitForResponse(/private\/window.*at=153/);
  await page.locator("#slider").press("ArrowLeft");
  await read;
  await sees(page, "#position", "153 of 154");
  assert.equal(await topOf("Question 60."), question);
});

testOnBoth("Live is lit just while the page follows", async (t, server) => {
  const it = script("c");
  const long = Array.from({ length: 20 }, (_, index) => it.say(`Long ${index}. ${"Words that wrap. ".repeat(40)}`));
  await server.append(...long, calling(it, "1", "book", "{}"), it.say("Well?"));
  const page = await open(t, server, { id: "c" });
  await isLive(page, true);
  // The panel makes the lines shorter, and the repair adds one.
  await page.getByRole("link", { name: "Context" }).click();
  await sees(page, "section .repair", "unanswered-call");
  await server.append(it.say(`${lines(50, () => "More")}`), it.say("The newest"));
  await hasInView(page, "article", "The newest");
  await isLive(page, true);

  await page.locator("#transcript").evaluate((view) => (view.scrollTop -= 500));
  await isLive(page, false);
  await page.locator("#live").click();
  await isLive(page, true);
});

testOnBoth("Live goes out while the server hangs", async (t, server) => {
  await server.append(script("c").say("Hello"));
  const page = await open(t, server, { id: "c" });
  await isLive(page, true);
  await server.hangWhile(() => sees(page, "#live[aria-pressed=false]", "Offline"));
  await isLive(page, true);
});

testOnBoth("a long reply goes on streaming past its preview", async (t, server) => {
  const it = script("c");
  const paragraphs = (name, count) => lines(count, (number) => `${name} ${number}. ${"And so on. ".repeat(90)}\n`);
  await server.append(it.start(), it.content("m", "started"), it.text("m", paragraphs("First", 20)));
  const page = await open(t, server, { id: "c" });
  await hasInView(page, ".markdown p", "First 20.");
  for (const name of ["Second", "Third"]) {
    await server.append(it.text("m", `\n${paragraphs(name, 20)}`));
    await hasInView(page, ".markdown p", `${name} 20.`);
  }
  await server.append(it.text("m", `\n${paragraphs("Fourth", 300)}The end.`), it.content("m", "completed"));
  await sees(page, "article", /Show earlier.*The end\./s);
  await isLive(page, true);
});

/** Serves another history of the conversation `c` at the same address. It is longer, so only its hashes tell. */
async function replaceStore(t, server) {
  const events = questions(script("c"), 3);
  if (server.store.startsWith("postgres")) {
    const other = await servePostgres(t);
    await other.append(...events);
    await server.stop();
    return server.start(other.store);
  }
  await server.hangWhile(async () => {
    const log = join(server.store, "log");
    renameSync(log, `${log}.old`);
    renameSync(`${log}.backup`, log);
    server.run(["append"], JSON.stringify(events));
  });
}

testOnBoth("the page notices that the store was replaced", async (t, server) => {
  const it = script("c");
  await server.append(it.say("Before the backup"));
  if (!server.store.startsWith("postgres")) cpSync(join(server.store, "log"), join(server.store, "log.backup"), { recursive: true });
  await server.append(it.say("Lost in the restore"));
  const page = await open(t, server, { id: "c" });
  await sees(page, "article", "Lost in the restore");
  await replaceStore(t, server);
  await sees(page, "#replaced", "The store was replaced");
  await sees(page, "article", "Question 1.");
  await losesSightOf(page, "Lost in the restore");
});

testOnBoth("erased text leaves the results of a search at once", async (t, server) => {
  await server.append(script("gone").say("The code is swordfish"));
  await server.append(script("kept").say("The code is unknown"));
  const page = await open(t, server, { q: "code" });
  for (const place of ["#list", "#hits"]) await sees(page, place, "swordfish");
  server.run(["erase", "gone"]);
  // The results are read again after 15 seconds in any case.
  page.setDefaultTimeout(8000);
  await losesSightOf(page, "swordfish");
  await sees(page, "#hits", "unknown");
});

async function openWithEvidence(t, server, id) {
  const it = script(id);
  await server.append(it.say(`The code is ${id}-swordfish.`), it.say("Thanks"));
  const page = await open(t, server, { id, message: 1, panel: "evidence" });
  await page.locator("#evidence summary").click();
  for (const place of ["article", "#evidence pre", "#list", "h1"]) await sees(page, place, `${id}-swordfish`);
  return page;
}

testOnBoth("an erased conversation leaves the page, and its tombstone shows", async (t, server) => {
  const page = await openWithEvidence(t, server, "erased");
  server.run(["erase", "erased", "--reason", "asked for by the user", "--by", "ann"]);
  await sees(page, "#tombstone", /was erased by ann.*asked for by the user.*position 3/);
  await losesSightOf(page, "erased-swordfish");
});

testOnBoth("a deleted conversation leaves the page, and does not return when its ID is used again", async (t, server) => {
  const page = await openWithEvidence(t, server, "deleted");
  server.run(["delete", "deleted", "--by", "bob"]);
  await sees(page, "#tombstone", /was deleted by bob.*position 3/);
  await losesSightOf(page, "deleted-swordfish");

  await server.append(script("deleted").say("A new start"));
  await sees(page, "article", "A new start");
  await sees(page, ".mark", "All up to position 3 was deleted");
  await page.goto(`${server.url}/#id=deleted&at=1&message=1&panel=evidence`);
  await sees(page, "#position", "4 of 4");
  await losesSightOf(page, "deleted-swordfish");
});

testOnBoth("a redacted secret leaves the page, and the redaction is marked", async (t, server) => {
  const page = await openWithEvidence(t, server, "leaky");
  // Nothing but the redaction itself tells the page that this part, beyond the preview, has changed.
  const it = script("leaky");
  const output = `${"x ".repeat(5000)}leaky-swordfish${" x".repeat(100_000)}`;
  await server.append(calling(it, "1", "env", "{}"), answering(it, "1", output));
  await page.locator(".tool summary", { hasText: "completed" }).click();
  await page.getByText("Show more").click();
  await sees(page, ".tool pre", "leaky-swordfish");

  server.run(["redact", "leaky", "--reason", "a pasted key", "--by", "ann"], "leaky-swordfish\n");
  await sees(page, ".mark", "Secrets were masked in earlier events by ann: a pasted key");
  await page.waitForFunction(() => [...CSS.highlights.get("masked")].join() === "[redacted]");
  await sees(page, ".chosen", /redacted.*The code is/);
  await sees(page, "#evidence summary", "redacted");
  await losesSightOf(page, "leaky-swordfish");
  assert.equal(await page.locator(".mark").count(), 1);
});

test("it asks for the token, says when that is wrong, and signs out", async (t) => {
  const server = await serve(t, "sesame");
  await server.append(script("c").say("Refund 10 euros"));
  const page = await open(t, server, { id: "c" });
  for (const wrong of ["barley", "größe"]) {
    await page.locator("#token").fill(wrong);
    await page.keyboard.press("Enter");
    await sees(page, "[role=alert]", "not this server's token");
  }
  await page.locator("#token").fill(" sesame ");
  await page.keyboard.press("Enter");
  await sees(page, "article", "Refund");

  await page.getByText("Sign out").click();
  await losesSightOf(page, "Refund");
  await page.reload();
  await sees(page, "#sign-in", "needs its token");
});

test("verifying tells a changed byte from a server that is away", async (t) => {
  const server = await serve(t);
  for (const text of ["Refund 10 euros", "Thanks"]) await server.append(script("c").say(text));
  const page = await open(t, server, { id: "c" });
  const verify = async (says) => {
    await page.getByRole("button", { name: "Verify" }).click();
    await sees(page, "#report", says);
    await page.keyboard.press("Escape");
  };
  await verify("The log is intact");

  await server.stop();
  await sees(page, "#live", "Offline");
  await verify(/Nothing was checked.*cannot be reached/);
  await server.start();
  await sees(page, "#live", "Live");

  const file = join(server.store, "log/00000001.active");
  writeFileSync(file, readFileSync(file, "latin1").replace("10 euros", "99 euros"), "latin1");
  await verify(/Found 1 problem.*00000001\.active/s);
});

test("on a phone, a conversation that Verify has found damaged is marked, and hides no other", async (t) => {
  const server = await serve(t);
  // Text that does not compress fills blocks of its own, so that a byte in the middle of the file is this one's.
  const noise = Array.from({ length: 8000 }, () => crypto.randomUUID()).join(" ");
  await server.append(script("hurt").say(noise));
  await server.append(script("sound").say("All is well"));
  await server.stop();
  server.run(["compact"]);
  server.run(["list"]);
  const file = join(server.store, "log", readdirSync(join(server.store, "log")).find((name) => name.endsWith(".sealed")));
  const bytes = readFileSync(file);
  bytes[bytes.length >> 1] ^= 1;
  writeFileSync(file, bytes);
  await server.start();

  const page = await open(t, server, {}, PHONE);
  await sees(page, "#list li", "All is well");
  assert.equal(await page.locator("#list .badge").count(), 0);
  await page.getByRole("button", { name: "Verify" }).click();
  await sees(page, "#report", "Found 1 problem");
  await page.keyboard.press("Escape");
  assert.throws(() => server.run(["list"]), ({ stdout }) => /hurt.*DAMAGED/.test(stdout));
  await page.locator("#list li", { hasText: "damaged" }).click();
  await sees(page, "main [role=alert]", ".sealed");
});

test("on a phone, a mistyped ID leaves a way back, and a right one fills in when it is written", async (t) => {
  const server = await serve(t);
  const page = await open(t, server, { id: "suport" }, PHONE);
  await sees(page, "#missing", "no such conversation");
  await page.locator("#missing a").click();
  await sees(page, "#no-rows", "No conversations yet");
  await page.goBack();
  await server.append(script("suport").say("Here now"));
  await sees(page, "article", "Here now");
});
