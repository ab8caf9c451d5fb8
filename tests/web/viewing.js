// What the viewer's tests share: a browser, and ways to look at its pages.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { launchBrowser, serve, servePostgres } from "./harness.js";

export const browser = await launchBrowser();
after(() => browser.close());

/** A test that runs on a directory, and under .ci/with-postgres on PostgreSQL too. */
export function testOnBoth(name, body) {
  test(name, async (t) => body(t, await serve(t)));
  test(`${name}, on PostgreSQL`, { skip: !process.env.CHATLEDGER_TEST_POSTGRES }, async (t) => body(t, await servePostgres(t)));
}

export const PHONE = { viewport: { width: 390, height: 760 }, isMobile: true, hasTouch: true };

/** A PNG of one pixel. */
export const PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/** Opens the viewer at an address. A script error, a breach of the policy or a request to elsewhere fails the test. */
export async function open(t, server, address, device = {}) {
  const page = await browser.newPage(device);
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  page.on("request", (request) => request.url().replace("blob:", "").startsWith(server.url) || faults.push(request.url()));
  t.after(() => page.close().then(() => assert.deepEqual(faults, [])));
  await page.goto(`${server.url}/#${new URLSearchParams(address)}`);
  return page;
}

export const sees = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

export const losesSightOf = (page, text) => page.waitForFunction((text) => !document.documentElement.textContent.includes(text), text);

/** Waits until an element with this text is within the transcript's view, and not only on the page. */
export function hasInView(page, selector, text) {
  const isInView = ([selector, text]) => {
    const view = document.querySelector("#transcript")?.getBoundingClientRect();
    const box = [...document.querySelectorAll(selector)].find((it) => it.textContent.includes(text))?.getBoundingClientRect();
    return box && box.bottom > view.top && box.top < view.bottom;
  };
  return page.waitForFunction(isInView, [selector, text]);
}

/** Waits until the match of the search has these words, and nothing covers or clips them. */
export function showsMatch(page, words) {
  return page.waitForFunction((words) => {
    const [range] = CSS.highlights.get("sought") ?? [];
    const box = range?.getClientRects()[0];
    return box && range.toString() === words && document.elementFromPoint(box.x + 2, box.y + box.height / 2) === range.startContainer.parentElement;
  }, words);
}

/** How far down the screen a text stands, wherever it is in its node. */
export function heightOf(page, text) {
  return page.evaluate((text) => {
    const walker = document.createTreeWalker(document.querySelector("#transcript"), NodeFilter.SHOW_TEXT);
    while (walker.nextNode() && !walker.currentNode.data.includes(text));
    const range = new Range();
    range.setStart(walker.currentNode, walker.currentNode.data.indexOf(text));
    range.setEnd(walker.currentNode, range.startOffset + text.length);
    return Math.round(range.getBoundingClientRect().top);
  }, text);
}

export const hasFocus = (page, selector) => page.waitForFunction((selector) => document.activeElement.matches(selector), selector);

export const isLive = (page, is) => page.locator(`#live[aria-pressed=${is}]`).waitFor();

/** Opens a page's address in another, as whoever is sent the link would. */
export async function receive(t, server, page, device) {
  return open(t, server, await page.evaluate(() => location.hash.slice(1)), device);
}

export const lines = (count, line) => Array.from({ length: count }, (_, index) => line(index + 1)).join("\n");

/** Clicks a button, and gives the name and the bytes of what it saves. */
export async function saved(page, button) {
  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  return { name: download.suggestedFilename(), bytes: readFileSync(await download.path()) };
}

export const questions = (it, count) => Array.from({ length: count }, (_, index) => it.say(`Question ${index + 1}.`));

/** A whole message in OpenAI's format. */
export const whole = (it, message, fields) => it.wrap("message", { format: "openai", message, ...fields });

export const calling = (it, id, name, input) =>
  whole(it, { role: "assistant", tool_calls: [{ id, type: "function", function: { name, arguments: input } }] });

export const answering = (it, id, content) => whole(it, { role: "tool", tool_call_id: id, content });
