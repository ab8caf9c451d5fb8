// Finding things in the viewer, moving about, and sharing a view.

import assert from "node:assert/strict";
import { test } from "node:test";
import { script, serve } from "./harness.js";
import { answering, calling, hasInView, hasFocus, lines, losesSightOf, open, PHONE, questions, receive, sees, showsMatch, testOnBoth } from "./viewing.js";

test("the search box finds titles, parts of IDs and labels", async (t) => {
  const server = await serve(t);
  const trip = script("trip-4711");
  await server.append(trip.wrap("meta", { set: { title: "Flights to Seattle", team: "field sales" } }));
  await server.append(script("other").say("Hello"));
  const page = await open(t, server, {});
  for (const typed of ["seattle", "p-47", "sales", 'team="field sales" flights']) {
    await page.locator("#search").fill("");
    await sees(page, "#list", "Hello");
    await page.locator("#search").fill(typed);
    await losesSightOf(page, "Hello");
    await sees(page, "#list", "Flights to Seattle");
  }
  await page.locator("#search").fill("team=other");
  await sees(page, "#no-rows", "Nothing was found");
  assert.equal(await page.locator("[role=alert]").count(), 0);
});

testOnBoth("rows show the day, project and source, keep subagents and forks under their session, and can be filtered", async (t, server) => {
  const session = async (id, set, text, day) => {
    const it = script(id);
    const said = it.say(text);
    said.event.occurredAt = `2026-03-${day}T12:00:00.000Z`;
    await server.append(it.wrap("meta", { set }), said);
    return it;
  };
  const id = "0b6f3c1e-5d2a-4f7b-9c8d-1a2b3c4d5e6f";
  await session(id, { source: "claude-code", directory: "/home/somebody/work/clients/billing-service" }, "Fix the refund", "01");
  await session("agent-1", { parent: id }, "Look for callers", "02");
  await session(`${id}-notes`, { source: "codex" }, "Notes on the refund", "10");
  const failing = script("failing");
  await server.append(failing.say("Deploy the refund"), failing.start(), failing.end("failed", "broken"));
  server.run(["fork", id, "retry"]);
  const page = await open(t, server, {}, { locale: "en-US" });
  const listed = (...titles) => page.waitForFunction((titles) => [...document.querySelectorAll("#list > li > a strong")].map((it) => it.textContent).sort().join() === titles, titles.join());
  await listed("Deploy the refund", "Fix the refund", "Notes on the refund");
  const facts = page.locator("#list li", { hasText: "Fix the refund" }).locator(".whereabouts > *");
  assert.deepEqual(await facts.allTextContents(), ["Mar 1, 2026", "billing-service", "claude-code"]);
  assert.ok(await facts.evaluateAll((all) => all.every((it) => it.scrollWidth <= it.clientWidth)));
  await page.getByText("1 fork · 1 subagent").click();
  await sees(page, ".members li", /Look for callers.*subagent/);

  await page.locator("#search").fill(id);
  await sees(page, "nav h2", "Conversations");
  assert.match(await page.locator("#list a").first().getAttribute("href"), new RegExp(`id=${id}&`));
  await page.locator("#search").fill("refund");
  await sees(page, "#hits li", /Fix the refund.*Mar 1, 2026.*billing-service.*claude-code/);

  await page.getByRole("button", { name: "Filter" }).click();
  await page.getByLabel("Active from").fill("2026-03-09");
  await page.getByLabel("To", { exact: true }).fill("2026-03-10");
  await listed("Notes on the refund");
  await sees(page, "#hits", /^Notes on the refund(?!.*Fix)(?!.*Deploy)/);
  await page.getByRole("button", { name: "Clear" }).click();
  await page.getByRole("button", { name: "Filter" }).click();
  await page.getByLabel("Status").selectOption("failed");
  await listed("Deploy the refund");
  await sees(await receive(t, server, page), "#hits", /^Deploy the refund(?!.*Fix)(?!.*Notes)/);
});

testOnBoth("a word with = in it is a label only if a conversation has that label", async (t, server) => {
  const it = script("c");
  await server.append(it.say("Hello"), it.say("Start it with DEBUG=true and env=prod"));
  await server.append(script("labelled").wrap("meta", { set: { env: "prod" } }));
  const page = await open(t, server, { q: "DEBUG=true" });
  await sees(page, "#hits mark", "DEBUG=true");
  await page.locator("#search").fill("env=prod");
  await sees(page, "#list", "labelled");
  await page.getByText("Search for it as text").click();
  await sees(page, "#hits mark", "env=prod");
});

testOnBoth("a hit opens at its match, however that is spelled and folded, and takes the focus there", async (t, server) => {
  const it = script("c");
  const flights = `${"No flight.\n".repeat(30_000)}One flight to Seattle.\n${"No flight.\n".repeat(9000)}`;
  const stations = `{"stops":[${lines(900, (number) => `"stop ${number}",`)}"first\\nM\\u00fcnchen"]}`;
  const log = `${lines(150, (number) => `test ${number} ok`)}\n\x1b[31mSegfault\x1b[0m`;
  const calls = ["trains", "flights", "tests"].map((name) => ({ id: name, type: "function", function: { name, arguments: "{}" } }));
  await server.append(...questions(it, 10), it.wrap("message", { format: "openai", message: { role: "assistant", tool_calls: calls } }));
  await server.append(answering(it, "trains", stations), answering(it, "flights", flights), answering(it, "tests", log), ...questions(it, 200));
  const page = await open(t, server, {});
  for (const [typed, spelled, tool] of [
    ["flight seatt*", "Seattle", "flights"],
    ["munchen", "M\\u00fcnchen", "trains"],
    ["segfault", "Segfault", "tests"],
  ]) {
    await page.keyboard.press("/");
    await page.locator("#search").fill(typed);
    await sees(page, "#hits", /Seattle|München|Segfault/);
    await page.locator(`#hits a[href$="${new URLSearchParams({ q: typed })}"]`).waitFor();
    for (const key of ["ArrowDown", "Enter"]) await page.keyboard.press(key);
    await showsMatch(page, spelled);
    await hasFocus(page, ".tool summary");
    assert.deepEqual(await page.locator(".tool[open] summary:focus strong").allTextContents(), [tool]);
    assert.equal(await page.locator(".tool[open]").count(), 1);
  }
});

testOnBoth("a link gives the sender's view after the slider was dragged back and forth, and a phone says that it is past", async (t, server) => {
  await server.append(...questions(script("c"), 300));
  const page = await open(t, server, { id: "c", message: 150 });
  await hasInView(page, ".chosen", "Question 150.");
  const { x, y, width, height } = await page.locator("#slider").boundingBox();
  await page.mouse.move(x + width - 8, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + width / 10, y + height / 2);
  await page.locator(".chosen").waitFor({ state: "detached" });
  await page.mouse.move(x + width + 50, y + height / 2);
  await hasInView(page, "article", "Question 300.");
  await page.mouse.up();
  await page.locator("#past").waitFor({ state: "detached" });
  await page.waitForFunction(() => location.hash.includes("top=end"));
  await hasInView(await receive(t, server, page), "article", "Question 300.");

  await page.locator("#slider").fill("250");
  await hasInView(page, "article", "Question 250.");
  await page.getByText("Question 220.", { exact: true }).evaluate((it) => it.scrollIntoView());
  await page.keyboard.press("e");
  await page.waitForFunction(() => location.hash.includes("top=220"));
  const phone = await receive(t, server, page, PHONE);
  await hasInView(phone, "article", "Question 220.");
  await sees(phone, "#evidence", "Question 150.");
  await sees(phone, "#past", "250");
});

testOnBoth("a link gives a panel's page, and no page is beyond the last", async (t, server) => {
  const it = script("c");
  await server.append(it.start(), it.content("m", "started"), ...Array.from({ length: 450 }, (_, index) => it.text("m", `w${index} `)));
  const page = await open(t, server, { id: "c", panel: "evidence" });
  await page.getByLabel("Last page").click();
  await sees(page, "#evidence", /w449.*page 3 of 3/);
  await sees(await receive(t, server, page), "#evidence", /w449.*page 3 of 3/);
  await page.locator("#slider").fill("300");
  await sees(page, "#evidence", /w297.*page 2 of 2/);
  await page.locator("#slider").fill("10");
  await sees(page, "#evidence", /w0 .*w7 $/);
});

test("a link, a reload and Back give the same view", async (t) => {
  const server = await serve(t);
  await server.append(...questions(script("c"), 300));
  const page = await open(t, server, { id: "c" });
  await page.locator("#search").fill("title=none");
  await sees(page, "#no-rows", "Nothing");
  await page.locator("#slider").fill("200");
  await page.getByLabel("Go to a position").fill("50");
  await page.keyboard.press("Enter");
  await page.locator(".chosen").getByText("Evidence").click();

  async function hasTheView(page) {
    await hasInView(page, ".chosen", "Question 50.");
    await sees(page, "#position", "200 of 300");
    await sees(page, "#evidence", "Question 50.");
    assert.equal(await page.locator("#search").inputValue(), "title=none");
  }
  await hasTheView(page);
  await hasTheView(await open(t, server, new URL(page.url()).hash.slice(1)));
  await page.reload();
  await hasTheView(page);
  await page.locator("#live").click();
  await hasInView(page, "article", "Question 300.");
  await page.goBack();
  await hasTheView(page);
});

test("20,000 messages can be read from the start or from a position, a few at a time", async (t) => {
  const server = await serve(t);
  await server.append(...questions(script("c"), 20_000));
  const page = await open(t, server, { id: "c" });
  await hasInView(page, "article", "Question 20000.");
  await page.getByRole("button", { name: "Start" }).click();
  await hasInView(page, "article", "Question 1.");

  const later = page.getByText("Question 200.", { exact: true });
  while ((await later.count()) === 0) await page.locator("#transcript").evaluate((view) => (view.scrollTop += 2000));
  const starts = await page.locator("section").evaluateAll((all) => all.map((it) => Number(it.dataset.start)));
  assert.ok(starts.length <= 101 && starts.every((start, index) => start === starts[0] + index));

  await page.getByLabel("Go to a position").fill("12,345");
  await page.keyboard.press("Enter");
  await hasInView(page, ".chosen", "Question 12345.");
});

test("the keys lead to the evidence, with what no view shows", async (t) => {
  const server = await serve(t);
  const it = script("c");
  await server.append(...questions(it, 3), it.wrap("custom", { type: "billing", data: 1 }));
  const page = await open(t, server, { id: "c" });
  await sees(page, "article", "Question 3.");
  for (const key of "je") await page.keyboard.press(key);
  await sees(page, "#evidence summary", /custom billing.*not in the message/);
  await page.keyboard.press("k");
  await sees(page, "#evidence summary", /user message \(openai\).*Question 2\./);
  await page.keyboard.press("Escape");
  await page.locator("#evidence").waitFor({ state: "detached" });
  await page.keyboard.press("/");
  await page.keyboard.type("user=jek\n");
  await sees(page, "#no-rows", "Nothing was found");
});

test("forks, subagents and rewinds are marked, and lead somewhere", async (t) => {
  const server = await serve(t);
  const it = script("main");
  const wrong = it.say("The wrong question");
  await server.append(it.say("Hello"), wrong, it.wrap("rewind", { before: wrong.event.eventId }), it.say("The right question"));
  await server.append(calling(it, "1", "task", '{"description":"Look it up"}'));
  await server.append(script("helper").wrap("meta", { set: { parent: "main", title: "Look it up" } }));
  await fetch(`${server.url}/v1/conversations/main/fork?to=branch&at=1`, { method: "POST" });
  const page = await open(t, server, { id: "main" });

  await page.locator(".mark.rewind a").click();
  await sees(page, ".chosen", "The wrong question");
  await page.locator(".mark.branch a").click();
  await page.locator(".mark.fork", { hasText: "Forked from main at position 1" }).locator("a").click();
  await sees(page, "article", "The right question");
  await sees(page, "#facts a", "Look it up");
  await page.locator("article a.started").click();
  await sees(page, "#transcript", "no messages");
  await page.locator("#facts").getByText("From main").click();
  await sees(page, "article", "The right question");
});
