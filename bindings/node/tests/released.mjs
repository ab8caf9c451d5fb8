// The packages as they are published, from an application that has installed the two tarballs of `release.mjs`.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { APP, COMMAND, newPath, newStore, run } from "./helpers.mjs";

const load = (setUp) => run(process.execPath, ["--input-type=commonjs", "--eval", `${setUp}; require("chatledger")`]);

test("the module and the command come from the platform's package", async (t) => {
  assert.ok(!existsSync(join(APP, "node_modules/chatledger/dist/chatledger.node")));
  const { dir, chat } = await newStore(t);
  await chat.user("Where is my order?");
  assert.match(await run("npx", ["--no-install", "chatledger", "--store", dir, "show", "c"]), /Where is my order/);
  await assert.rejects(run(COMMAND, ["--no-such-flag"]), { code: 2 });
});

test("a signal reaches the command, which ends well", async () => {
  const server = spawn(COMMAND, ["--store", newPath(), "serve", "--listen", "127.0.0.1:0"]);
  await once(server.stderr, "data");
  server.stderr.resume();
  server.kill("SIGTERM");
  assert.deepEqual(await once(server, "close"), [0, null]);
});

test("a platform with no build is told so", async () => {
  const setUp = `Object.defineProperty(process, "platform", { value: "freebsd" })`;
  await assert.rejects(load(setUp), /no build for freebsd-\w+, only for darwin-arm64/);
});

test("a platform's package that was left out is named", async (t) => {
  const name = `chatledger-linux-${process.arch}-gnu`;
  const [installed, aside] = [name, "aside"].map((folder) => join(APP, "node_modules", folder));
  renameSync(installed, aside);
  t.after(() => renameSync(aside, installed));
  await assert.rejects(load(""), new RegExp(`needs the package ${name}`));
  await assert.rejects(run(COMMAND, ["--help"]), {
    stderr: new RegExp(`^error: chatledger needs the package ${name}`),
  });
});
