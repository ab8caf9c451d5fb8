#!/usr/bin/env node
/** Runs this platform's command, where `package.json` cannot name that itself: in a release, and on Windows. */

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { commandPath } from "./builds.js";

function fail(error: unknown): void {
  console.error(`error: ${error instanceof Error ? error.message : String(error)}`);
  process.exitCode = 1;
}

try {
  const command = spawn(commandPath(), process.argv.slice(2), { stdio: "inherit" });
  for (const signal of ["SIGHUP", "SIGINT", "SIGTERM"] as const) {
    // A console of Windows tells the command itself, and `kill` there would not let it finish.
    process.on(signal, () => process.platform === "win32" || command.kill(signal));
  }
  command.on("error", fail);
  command.on("exit", (status, signal) => {
    process.exitCode = signal === null ? (status ?? 1) : 128 + constants.signals[signal];
  });
} catch (error) {
  fail(error);
}
