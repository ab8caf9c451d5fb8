// The clients under docs/examples.

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { join } from "node:path";
import { test } from "node:test";
import { promisify } from "node:util";
import { serve } from "./harness.js";

const here = (path) => join(import.meta.dirname, path);

for (const [program, client] of [["python3", "client.py"], [here("node_modules/.bin/tsx"), "client.ts"]]) {
  test(`${client} stores a turn and reads it back`, async (t) => {
    const { stdout } = await promisify(execFile)(program, [here(`../../docs/examples/${client}`), (await serve(t)).url]);
    assert.equal(stdout, "user: Where is my order?\nassistant: It arrives on Friday.\n");
  });
}
