// What the viewer makes of messages: Markdown, JSON, files, very long texts and hostile ones.

import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { parse } from "../../src/bin/chatledger/server/viewer/grammar.js";
import { indented, members } from "../../src/bin/chatledger/server/viewer/json.js";
import { script, serve } from "./harness.js";
import { answering, calling, open, PIXEL, saved, sees, testOnBoth, whole } from "./viewing.js";

test("every file of the viewer's folder is built in", async (t) => {
  const server = await serve(t);
  const names = readdirSync(join(import.meta.dirname, "../../src/bin/chatledger/server/viewer"), { recursive: true });
  for (const name of names.filter((name) => /\.(js|css|svg|txt)$/.test(name))) {
    assert.equal((await fetch(`${server.url}/viewer/${name}`)).status, 200, name);
  }
});

test("Markdown is rendered, and its source is a click away", async (t) => {
  const server = await serve(t);
  const text = "## Plan\n\n3. **Read** `main.rs` & setup.py\n\n| Item | Cost |\n|---|--:|\n| Tea | 2 |\n\n```rust\nfn main() {}\n```\n\nSee https://example.com/a.";
  await server.append(script("c").say(text, "assistant"));
  const page = await open(t, server, { id: "c" });
  await sees(page, ".markdown h2", "Plan");
  await sees(page, ".markdown li[value='3']", "Read main.rs & setup.py");
  await sees(page, ".markdown td.align-right", "2");
  await sees(page, ".markdown pre .hljs-keyword", "fn");
  assert.deepEqual(await page.locator(".markdown a").evaluateAll((links) => links.map((it) => it.href)), ["https://example.com/a"]);
  await page.getByRole("button", { name: "Raw" }).click();
  assert.equal(await page.locator("article pre").textContent(), text);
});

testOnBoth("a user's text shows as it was typed, and a reply loses no character that means something", async (t, server) => {
  const it = script("c");
  const typed = "2. a\n5. b\n9. c\n\nC:\\Users\\me\\.config\\_cache __init__.py **not bold**\n\n[ERROR]: disk_full\n\ndef f():\n    if x:\n\t\treturn  1";
  const reply = "So 2*3*4 is **24**, in C:\\me\\.config\\_cache\\__init__.py\n    and indented\n\n[ERROR]: disk_full\n\n2. a\n5. b\n\n| Code | Use |\n|---|---|\n| `a|b` | either |";
  await server.append(it.say(typed), it.say(reply, "assistant"));
  const page = await open(t, server, { id: "c" });
  assert.equal(await page.locator("article.user .text").innerText(), typed);
  assert.deepEqual(await page.locator(".markdown > p").allInnerTexts(), ["So 2*3*4 is 24, in C:\\me\\.config\\_cache\\__init__.py\n    and indented", "[ERROR]: disk_full"]);
  assert.deepEqual(await page.locator(".markdown li").evaluateAll((items) => items.map((it) => it.value)), [2, 5]);
  assert.deepEqual(await page.locator(".markdown td").allInnerTexts(), ["a|b", "either"]);
});

test("a sign is markup only where it can mean nothing else", () => {
  const spell = (token) => (token.children?.map(spell).join("") ?? "") || token.content || (token.tag === "p" ? "" : `<${token.nesting < 0 ? "/" : ""}${token.tag}>`);
  const read = (text) => parse(text)?.map(spell).join("");
  const literal = [
    ["2*3*4", "2**3**4", "(a+b)*(c+d)*e", "a * b * c", "f(*args, **kwargs)", "*.js and *.ts", "src/**/*.js,lib/*.ts", "/* a */ x /* b */", "^.*a.*$"],
    ["__init__.py", "__init__", "_private_", "a~~b~~c", "\\\\host\\share\\.git", "\\(x\\) \\[y\\] \\*z\\*", "make \\\n  all", "&lt;b&gt; &copy;"],
    ["[ERROR]: disk_full", "[1]: https", "a[i](x)", "[main.rs](src/main.rs)", ">= 5", ">>> 1 + 1", "Total\n=====", "#5 is open"],
  ];
  for (const text of literal.flat()) assert.equal(read(text), text);
  for (const [text, marked] of [
    ["**Note:** *it* is (***so***), ~~not~~.", "<strong>Note:</strong> <em>it</em> is (<em><strong>so</strong></em>), <s>not</s>."],
    ["这是**重点**内容", "这是<strong>重点</strong>内容"],
    ["> Said", "<blockquote>Said</blockquote>"],
    ["https://example.com/a%20b_c_", "<a>https://example.com/a%20b_c_</a>"],
  ]) {
    assert.equal(read(text).replaceAll("<>", ""), marked);
  }
  const cells = (row) => parse(`| a | b |\n|---|---|\n${row}`).filter((it) => it.type === "inline").slice(2).map(spell);
  assert.deepEqual(["| `x|y` | `p\\|q` |", "| 1 | 2 | 3 |"].map(cells), [["x|y", "p|q"], ["1", "2 | 3"]]);
  assert.equal(read(`${"> ".repeat(200)}deep`), undefined);
});

testOnBoth("it shows who approved, what was cancelled, and the tokens of each model", async (t, server) => {
  const it = script("c");
  const reply = (model, input, cost) => whole(it, { role: "assistant", content: "Hm" }, { model, cost, usage: { prompt_tokens: input, completion_tokens: 7 } });
  await server.append(reply("large", 1000, 0.25), reply("small", 20), reply("large", 200, 0.5), calling(it, "1", "wire_money", "{}"));
  await server.append(it.wrap("call", { callId: "1", type: "approval-requested" }), it.start(), it.content("m", "started"), it.text("m", "Let me"));
  server.run(["approve", "c", "1", "--by", "ann"]);
  server.run(["cancel", "c", "--by", "bob"]);
  await server.append(it.content("m", "failed", { reasonCode: "cancelled" }));
  const page = await open(t, server, { id: "c" });
  await sees(page, ".tool summary", "approved by ann");
  await sees(page, ".mark", "asked to stop by bob");
  await sees(page, "article", /cancelled.*Let me/);
  await page.locator("#facts summary", { hasText: "1,241 tokens" }).click();
  await sees(page, "#facts table", "small");
  const rows = await page.locator("#facts tr").evaluateAll((rows) => rows.map((row) => [...row.cells].map((it) => it.textContent).join(" ")));
  assert.deepEqual(rows, ["Model input output cost", "large 1,200 14 0.75", "small 20 7 –"]);
});

testOnBoth("a pending call and a repair are marked at their reply, and a call that nobody runs is not running", async (t, server) => {
  const it = script("c");
  await server.append(it.say("Book it"), calling(it, "1", "book", "{}"), it.say("Hello?"), answering(it, "1", "Booked"));
  await server.append(it.start(), it.content("m", "started"), it.say("And pay"), it.call("m", "2", "pay", {}));
  const page = await open(t, server, { id: "c", panel: "context" });
  await sees(page, "section[data-start='2'] .repair", "moved-result");
  await sees(page, "section[data-start='6'] .repair", "pending");
  await sees(page, ".tool", /pay.*running/);
  await page.locator("#context .repair", { hasText: "moved-result" }).click();
  await sees(page, ".chosen", "book");

  await server.append(it.content("m", "failed", { reasonCode: "interrupted" }), it.end("failed", "interrupted"));
  await sees(page, ".tool", /pay.*no result/);
  await sees(page, "section[data-start='6'] .repair", "unanswered-call");

  // Here the reply is whole, and only a later event says that its run is over.
  const next = script("c");
  await server.append(next.start(), next.content("n", "started"), next.call("n", "3", "mail", {}), next.content("n", "completed"), next.say("Sent?"));
  await sees(page, ".tool", /mail.*running/);
  await server.append(next.end("failed", "interrupted"));
  await sees(page, ".tool", /mail.*no result/);
});

test("markup stays text wherever it is shown", async (t) => {
  const markup = `<img/src=x/onerror=document.title='hit'><b>"x"</b>`;
  const server = await serve(t);
  const it = script(markup);
  await server.append(
    it.wrap("meta", { set: { title: markup, [markup]: markup } }),
    it.say(markup),
    it.content(markup, "started"),
    it.text(markup, markup),
    it.call(markup, markup, markup, { [markup]: markup }),
    it.result(markup, markup, markup, markup),
    it.wrap("custom", { type: markup, data: { text: markup } }),
  );
  const page = await open(t, server, { id: markup, message: 3, panel: "evidence" });
  await sees(page, "#evidence summary", "custom");
  await sees(page, ".tool", "completed");
  for (const summary of await page.locator("summary").all()) await summary.click();
  for (const place of ["#list", "h1", "#facts", "article.user", "article.assistant pre", "#evidence"]) await sees(page, place, markup);
  assert.equal(await page.locator("body b, body img:not(.brand img)").count(), 0);
  assert.equal(await page.title(), `${markup} · chatledger`);
});

test("hostile Markdown runs nothing, fetches nothing, and cannot stop the page", async (t) => {
  const server = await serve(t);
  const it = script("c");
  // The addresses are the server's own, which the page's policy would let through.
  const texts = [
    `<script>document.title = "hit"</script> <iframe src="${server.url}/leak"></iframe> <style>body { display: none }</style>`,
    `![chart](${server.url}/leak?secret) ![](/leak) ![x][r]\n\n[r]: leak`,
    "[a](javascript:alert(1)) [b](JaVa&#115;cript:alert(1)) <javascript:alert(1)> [c](data:text/html,x) [d](#id=other) [e](/leak)",
    '```"><img src=leak>\n<img src=leak>\n```\n\n```constructor\nx\n```\n\n```html\n<img src=leak>\n```',
    `${"*".repeat(10_000)}deep${"*".repeat(10_000)}`,
    `${">".repeat(10_000)} quoted`,
    "[".repeat(20_000),
    "The end.",
  ];
  await server.append(...texts.map((text) => it.say(text, "assistant")));
  const page = await open(t, server, { id: "c" });
  await sees(page, "article", "The end.");
  await sees(page, ".markdown a", "Image, not loaded: chart");
  assert.equal(await page.locator(".markdown :is(script, iframe, style, img)").count(), 0);
  for (const link of await page.locator(".markdown a").all()) assert.match(await link.getAttribute("href"), /^http:/);
  assert.deepEqual(await page.evaluate(() => performance.getEntriesByType("resource").filter((it) => it.name.includes("leak"))), []);
});

test("numbers keep their spelling in a call, its result, the evidence and the context", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const json = '{"order_id":1234567890123456789,"amount":10.10}';
  await server.append(it.say("Refund it"), calling(it, "1", "refund", json), answering(it, "1", json));
  const page = await open(t, server, { id: "c", message: 2, panel: "evidence" });
  const spelling = /1234567890123456789.*10\.10/s;
  await page.locator(".tool summary", { hasText: spelling }).click();
  await sees(page, ".tool .arguments", spelling);
  await sees(page, ".tool .text > div > pre", spelling);
  await page.locator("#evidence summary", { hasText: /assistant message \(openai\).*refund/ }).click();
  await sees(page, "#evidence pre", spelling);
  await page.keyboard.press("c");
  await page.locator("#context summary", { hasText: "assistant" }).click();
  await sees(page, "#context pre", spelling);
});

test("JSON that is cut off anywhere is laid out with no token changed", () => {
  const json = String.raw`{"a":"x\\\"},\u00e9","b":[1.0,{},{"c":-0e0}],"d":""}`;
  assert.deepEqual(members(json).map(({ key, json }) => `"${key}":${json}`).join(), json.slice(1, -1));
  for (let length = 0; length <= json.length; length++) {
    const start = json.slice(0, length);
    assert.equal(indented(start).replace(/\s/g, ""), start);
    assert.ok('x\\"},é'.startsWith(members(start)[0]?.string ?? ""), start);
  }
});

test("an inline image shows and can be saved, and one from elsewhere is only named", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const image = (url) => ({ type: "image_url", image_url: { url } });
  const report = Buffer.from(Array.from({ length: 30_000 }, (_, index) => index));
  const file = { type: "file", file: { filename: "../report.pdf", file_data: `data:application/pdf;base64,${report.toString("base64")}` } };
  const content = [image(`data:image/png;base64,${PIXEL}`), image("https://example.com/cat.png"), file];
  await server.append(whole(it, { role: "user", content }), it.say(`![dot](data:image/png;base64,${PIXEL})`, "assistant"));
  const page = await open(t, server, { id: "c" });
  await page.waitForFunction(() => [...document.querySelectorAll("article img")].map((it) => it.naturalWidth).join() === "1,1");
  await sees(page, ".file", /not in the log.*cat\.png/);

  const buttons = page.getByRole("button", { name: "Save" });
  assert.deepEqual(await saved(page, buttons.first()), { name: "attachment.png", bytes: Buffer.from(PIXEL, "base64") });
  const { name, bytes } = await saved(page, buttons.last());
  assert.match(name, /^[^/]*report\.pdf$/);
  assert.deepEqual(bytes, report);
});

// Opening it used to freeze the tab, and each later token downloaded it again.
test("of a 12 MB result the page takes a preview, and the rest when asked", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const rows = Array.from({ length: 100_000 }, (_, row) => ({ row, note: "é".repeat(50) }));
  await server.append(it.start(), it.content("m", "started"), it.call("m", "1", "dump", {}), it.result("m", "1", "dump", rows));
  const page = await open(t, server, { id: "c" });
  const downloaded = () => page.evaluate(() => performance.getEntriesByType("resource").filter((it) => it.initiatorType === "fetch").reduce((sum, it) => sum + it.decodedBodySize, 0));
  await page.evaluate(() => performance.setResourceTimingBufferSize(100_000));

  await page.locator(".tool summary").click();
  await sees(page, ".tool pre", '"row": 0');
  await sees(page, ".more", /11\.\d MiB more/);
  await page.getByText("Show more").click();
  await sees(page, ".tool pre", '"row": 500');
  await page.getByText("Show the end").click();
  await sees(page, ".tool pre", '"row":99999');
  for (const word of ["One", " two", " three"]) {
    await server.append(it.text("m", word));
    await sees(page, ".markdown", word);
  }
  await sees(page, ".tool pre", '"row":99999');
  assert.ok((await downloaded()) < 600_000);
  assert.ok((await saved(page, page.getByText("Save all"))).bytes.equals(Buffer.from(JSON.stringify(rows))));
});

test("a failed run says why, and tokens show", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const usage = { prompt_tokens: 1200, completion_tokens: 34 };
  await server.append(whole(it, { role: "assistant", content: "Hello" }, { usage, model: "gpt-4o" }), it.start(), it.end("failed", "rate-limited"));
  const page = await open(t, server, { id: "c" });
  await sees(page, ".mark", "The run failed: rate-limited");
  await sees(page, "article header", "gpt-4o · 1,234 tokens");
  await sees(page, "#facts", "1,234 tokens");
});

test("a compaction is marked, with its summary", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const content = [{ type: "compaction", content: "They spoke of tea." }, { type: "text", text: "Milk?" }];
  await server.append(it.say("Tea?"), it.wrap("message", { format: "anthropic", message: { role: "assistant", content } }));
  const page = await open(t, server, { id: "c" });
  await sees(page, ".mark.compacted", "gets a summary");
  await sees(page, ".fold", /Summary.*They spoke of tea/);
});

test("the context shows each repair in its list and at its message", async (t) => {
  const server = await serve(t);
  const it = script("c");
  await server.append(it.say("Book it"), calling(it, "call_1", "book", "{}"), it.say("Well?"));
  const page = await open(t, server, { id: "c" });
  await page.getByRole("link", { name: "Context" }).click();
  await sees(page, "section[data-start='2'] .repair", "unanswered-call");
  await page.locator("#context .repair", { hasText: "unanswered-call" }).click();
  await sees(page, ".chosen", "book");

  await page.getByLabel("Provider").selectOption("openai");
  await sees(page, "#context .row", /tool.*unknown/);
  const { bytes } = await saved(page, page.getByText("Save as JSON"));
  assert.equal(bytes.toString(), await (await fetch(`${server.url}/v1/conversations/c/context?for=openai`)).text());
  await page.locator("#slider").fill("1");
  await sees(page, "#context", "No repair was needed");
  assert.equal(await page.locator(".repair").count(), 0);
});
