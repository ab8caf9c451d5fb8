// What the adapters of release 0.2.0 stored opens with the same heads, reads the same, and goes on.

import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { open } from "chatledger";
import { answers, APPLICATIONS } from "./earlier-release.mjs";
import { newPath, story } from "./helpers.mjs";

const SAMPLE = join(process.env.CHATLEDGER_CHECKOUT, "tests/formats/2/node");
const recorded = JSON.parse(readFileSync(join(SAMPLE, "answers.json"), "utf8"));

for (const [name, start] of Object.entries(APPLICATIONS)) {
  test(`a conversation of ${name} that awaits approval reads as it did and goes on`, async (t) => {
    const dir = newPath();
    cpSync(join(SAMPLE, "store"), dir, { recursive: true });
    const store = await open(dir);
    t.after(() => store.close());
    const application = start(store);
    assert.deepEqual(await answers(application), recorded[name]);

    await application.goOn();
    assert.deepEqual(await story(application.chat), [
      "user: Where is my order?",
      "find_order: completed",
      "assistant: Friday.",
      "user: Refund it.",
      "refund: completed",
      "assistant: Refunded.",
      "user: Thanks.",
      "assistant: Welcome.",
    ]);
    const { anchor } = recorded[name];
    assert.deepEqual(await application.chat.at(anchor.position).anchor(), anchor);
    assert.deepEqual((await store.verify({ views: true })).problems, []);
  });
}
