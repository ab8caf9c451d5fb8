// A short test for other runtimes, from an application that has the package: `bun tests/smoke.mjs`, or
// `deno run -A --node-modules-dir=manual tests/smoke.mjs`.

import assert from "node:assert/strict";
import { open } from "chatledger";
import { Saver } from "chatledger/langgraph";
import { SessionStore } from "chatledger/claude-agent";
import { Session } from "chatledger/openai-agents";
import { CONFIG, support } from "./graphs.mjs";
import { newPath } from "./helpers.mjs";

const store = await open(newPath());
for await (const _ of await support(new Saver(store)).stream(
  { messages: ["look"] },
  { ...CONFIG, streamMode: "messages" },
));
await new SessionStore(store).append({ projectKey: "p", sessionId: "s" }, [
  { type: "user", uuid: "u", parentUuid: null, message: { role: "user", content: "Friday?" } },
]);
await new Session("a", store).addItems([{ role: "user", content: "Friday!" }]);
const [transcript, hits] = [await store.conversation("c").transcript(), await store.search("Friday")];
assert.deepEqual([transcript.length, hits.length, (await store.verify()).ok], [3, 3, true]);
await store.close();
