// Reading long texts and long conversations in the viewer, and keeping one's place in them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { script, serve } from "./harness.js";
import { answering, calling, hasFocus, hasInView, heightOf, isLive, lines, open, questions, sees, testOnBoth } from "./viewing.js";

testOnBoth("more of a text is added to what is there, and the line that is being read stays where it is", async (t, server) => {
  const it = script("c");
  const text = (name) => lines(20_000, (number) => `${name} ${String(number).padStart(5, "0")}.`);
  await server.append(calling(it, "1", "dump", "{}"), answering(it, "1", text("Row")), it.say(text("Line")));
  const page = await open(t, server, { id: "c" });
  async function staysPut(line, button, added) {
    await button.scrollIntoViewIfNeeded();
    const before = await heightOf(page, line);
    await button.click();
    await sees(page, "article", added);
    assert.ok(Math.abs((await heightOf(page, line)) - before) <= 1, line);
  }
  await staysPut("Line 02040.", page.getByText("Show more"), "Line 05000.");
  await isLive(page, false);

  const tool = page.locator(".tool");
  await tool.locator("summary").click();
  await tool.locator("pre").last().evaluate((block) => (block.scrollTop = block.scrollHeight));
  await staysPut("Row 00370.", tool.getByText("Show more"), "Row 05000.");
  await tool.getByText("Show the end").click();
  await sees(page, ".tool", "Row 20000.");
  await staysPut("Row 15000.", tool.getByText("Show earlier"), "Row 10000.");
});

// To draw a hundred of them took seconds, so this counts what is drawn.
testOnBoth("of many heavy replies only a few are drawn at a time, and scrolling reaches the others", async (t, server) => {
  const it = script("c");
  const table = `| Name | Size |\n|---|---|\n${lines(300, (number) => `| file ${number} | **${number}** |`)}`;
  const code = `\`\`\`rust\n${lines(200, (number) => `let value_${number} = read("file", ${number});`)}\n\`\`\``;
  await server.append(...Array.from({ length: 40 }, (_, index) => it.say(`Reply ${index + 1}.\n\n${table}\n\n${code}`, "assistant")));
  const page = await open(t, server, { id: "c", message: 20 });
  await hasInView(page, ".chosen p", "Reply 20.");
  assert.ok((await page.locator("article").count()) <= 7);
  const later = page.getByText("Reply 28.");
  while ((await later.count()) === 0) await page.locator("#transcript").evaluate((view) => (view.scrollTop += 8000));
  const starts = await page.locator("section").evaluateAll((all) => all.map((it) => Number(it.dataset.start)));
  assert.ok(starts.length <= 7 && starts.every((start, index) => start === starts[0] + index));
});

testOnBoth("Home and End reach the ends of the conversation, and the focus follows the keys", async (t, server) => {
  await server.append(...questions(script("c"), 500));
  const page = await open(t, server, { id: "c" });
  await hasInView(page, "article", "Question 500.");
  await page.keyboard.press("Home");
  await hasInView(page, "article", "Question 1.");
  await page.keyboard.press("j");
  await hasFocus(page, ".chosen article");
  await page.keyboard.press("e");
  await hasFocus(page, "#evidence");
  await page.keyboard.press("Escape");
  await hasFocus(page, ".chosen article");
  await page.keyboard.press("End");
  await hasInView(page, "article", "Question 500.");
  await isLive(page, true);
});

testOnBoth("the way back from a subagent leads to where the reader was, or else to the call", async (t, server) => {
  const it = script("main");
  await server.append(...questions(it, 100), calling(it, "1", "task", '{"description":"Look it up"}'), answering(it, "1", "Found"), ...questions(it, 400).slice(100));
  await server.append(script("helper").wrap("meta", { set: { parent: "main", title: "Look it up" } }));
  const page = await open(t, server, { id: "helper" });
  await page.locator("#way-back[href*=message]").click();
  await hasInView(page, ".chosen .started", "Look it up");
  await hasFocus(page, ".started");

  await page.locator(".tool summary").click();
  await page.locator("#transcript").evaluate((view) => (view.scrollTop -= 123));
  const before = await heightOf(page, "Found");
  for (const goBack of [() => page.locator("#way-back").click(), () => page.goBack()]) {
    await page.locator(".started").click();
    await sees(page, "#transcript", "no messages");
    await goBack();
    await hasInView(page, ".tool pre", "Found");
    assert.ok(Math.abs((await heightOf(page, "Found")) - before) <= 2);
  }
});

test("the README's commands show the sample store", async (t) => {
  const checkout = join(import.meta.dirname, "../..");
  const [, load] = readFileSync(join(checkout, "README.md"), "utf8").match(/^chatledger --store sample (.*)\nchatledger --store sample serve$/m);
  const server = await serve(t);
  server.run(load.split(" ").map((word) => word.replace("CHECKOUT", checkout)));
  assert.match(server.run(["verify", "--strict"]), /5 conversations.*no problems/);

  const page = await open(t, server, {});
  await page.goto(server.link);
  await page.getByText("Stop double charges").click();
  await sees(page, "#transcript table", "renewals.py");
  await sees(page, "#transcript", "approved by billing-lead");
  assert.match(server.run(["show", "fix-381"]), /\[completed\] {2}decided by billing-lead/);

  await page.getByText("A lamp arrived broken").click();
  await page.locator("#transcript summary", { hasText: "find_order" }).first().click();
  await sees(page, "#transcript h3", "Error");
  assert.deepEqual(await page.locator("#transcript details[open] h3").allTextContents(), ["Input", "Error"]);
});
