// LangGraph's own suite for checkpointers. It needs vitest, which `langgraph.test.mjs` starts.

import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { deltaChannelHistoryTests, validate } from "@langchain/langgraph-checkpoint-validation";
import { open } from "chatledger";
import { Saver } from "chatledger/langgraph";

const dir = mkdtempSync(join(tmpdir(), "chatledger-"));
const store = await open(dir);
let count = 0;
// Each saver must start empty, as a new scope does.
const initializer = { checkpointerName: "chatledger", createCheckpointer: () => new Saver(store.scope(`${count++}`)) };

validate(initializer);
deltaChannelHistoryTests(initializer);
afterAll(() => store.close().then(() => rmSync(dir, { recursive: true })));
