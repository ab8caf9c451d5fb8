import assert from "node:assert/strict";
import { test } from "node:test";
import { Conflict, open } from "chatledger";
import { collect, newPath, newStore } from "./helpers.mjs";

test("changes resume from a cursor, and tell of a deletion", async (t) => {
  const { store, chat } = await newStore(t);
  await chat.user("Hi");
  const [record, { cursor }] = await collect(store.changes());
  assert.deepEqual(record, { type: "record", conversationId: "c", ...(await collect(chat.records()))[0] });

  const stop = new AbortController();
  const follower = store.changes({ after: cursor, follow: true, signal: stop.signal });
  assert.equal((await follower.next()).value.type, "cursor");
  const waiting = follower.next();
  await chat.delete();
  assert.deepEqual((await waiting).value, { type: "reset", conversationId: "c", reason: "deleted" });
  assert.equal((await follower.next()).value.type, "cursor");
  const aborted = assert.rejects(follower.next(), { name: "AbortError" });
  stop.abort();
  await aborted;

  const isRefusal = (error) => error instanceof Conflict && error.code === "cursor_invalid";
  await assert.rejects(collect(store.changes({ after: "nonsense" })), isRefusal);
});

test("tables and a copy keep up, until the store is closed", async (t) => {
  const { store, chat } = await newStore(t);
  const [file, place] = [newPath(), newPath()];
  await chat.user("One");
  assert.deepEqual(await store.tables(file), { events: 1, resets: 0 });
  assert.deepEqual(await store.sync(place), { events: 1, diverged: [] });

  const followers = [store.followTables(file), store.followSync(place)];
  const next = () => Promise.all(followers.map(async (follower) => (await follower.next()).value?.events));
  assert.deepEqual(await next(), [0, 0]);
  await chat.user("Two");
  assert.deepEqual(await next(), [1, 1]);
  const copy = await open(place);
  assert.deepEqual(await copy.anchors(), await store.anchors());
  await copy.close();

  const ending = next();
  await store.close();
  assert.deepEqual(await ending, [undefined, undefined]);
});
