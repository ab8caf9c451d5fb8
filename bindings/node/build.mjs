// Fills `dist/` with the JavaScript, the native module and the command. `npm pack` runs it.
// With CHATLEDGER_PROFILE=dev the last two are not optimized.

import { execFileSync, execSync } from "node:child_process";
import { copyFileSync, rmSync } from "node:fs";

const run = (program, ...args) =>
  execFileSync(program, args, { encoding: "utf8", stdio: ["ignore", "pipe", "inherit"], maxBuffer: Infinity });

rmSync("dist", { recursive: true, force: true });
execSync("npx --no-install tsc", { stdio: "inherit" });

// Built together, the two share one build of the library.
const targets = ["--package=chatledger", "--package=chatledger-node", "--lib", "--bin=chatledger"];
const profile = `--profile=${process.env.CHATLEDGER_PROFILE ?? "release"}`;
const messages = run("cargo", "build", "--locked", ...targets, profile, "--message-format=json-render-diagnostics");
const artifacts = messages
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

const command = artifacts.find(({ executable }) => executable).executable;
const addon = artifacts.find(({ target }) => target?.name === "chatledger_node").filenames[0];

if (process.platform === "win32") {
  copyFileSync(addon, "dist/chatledger.node");
  copyFileSync(command, "dist/chatledger.exe");
  // `package.json` names one command for every system, and Windows runs no program by that name.
  copyFileSync("dist/command.js", "dist/chatledger");
} else {
  run("strip", "-x", "-o", "dist/chatledger.node", addon);
  run("strip", "-o", "dist/chatledger", command);
}
