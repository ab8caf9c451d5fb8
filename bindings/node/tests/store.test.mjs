import assert from "node:assert/strict";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import {
  ChatledgerError,
  Conflict,
  Erased,
  Invalid,
  Lifecycle,
  NotFound,
  open,
  TooLarge,
  Unsupported,
  verifyProof,
} from "chatledger";
import { collect, newPath, newStore, note, streamed, texts } from "./helpers.mjs";

const rejects = (promise, kind, code) =>
  assert.rejects(promise, (error) => {
    assert.deepEqual([error.constructor, error.code], [kind, code]);
    return error instanceof ChatledgerError && error.name === kind.name;
  });

test("events are stored once, and make a timeline", async (t) => {
  const { store, chat } = await newStore(t);
  const [started, ...rest] = streamed("c", ["Hi"]);
  assert.deepEqual(await store.append(started), [{ outcome: "appended", conversationId: "c", position: 1 }]);
  assert.deepEqual(await store.append(started), [{ outcome: "duplicate", conversationId: "c", position: 1 }]);
  await store.append(rest, { expect: 1 });
  const { status, events } = await chat.timeline();
  assert.equal(status, "completed");
  assert.deepEqual(
    events.map(({ kind }) => kind),
    ["run-started", "message-started", "text-delta", "message-finished", "run-finished"],
  );
  assert.equal((await chat.at(2).timeline()).status, "running");
  assert.deepEqual(await chat.explain("m"), [2, 3, 4]);
});

test("writes that are not awaited keep the order of their calls", async (t) => {
  const { store, chat } = await newStore(t);
  const writes = [(n) => chat.user(`${n}`), (n) => store.append(note("c", `e${n}`)), (n) => chat.setState({ n })];
  const receipts = await Promise.all(Array.from({ length: 300 }, (_, n) => writes[n % 3](n)));
  assert.deepEqual(
    receipts.flat().map(({ position }) => position),
    Array.from({ length: 300 }, (_, n) => n + 1),
  );
});

test("errors have a class, a code and their details", async (t) => {
  const { dir, store, chat } = await newStore(t, { maxEventBytes: 2000 });
  await rejects(chat.timeline(), NotFound, "not_found");
  await chat.user("Hello", { eventId: "one" });
  await rejects(chat.user("Other", { eventId: "one" }), Conflict, "event_id_conflict");
  await assert.rejects(store.append(note("c", "two"), { expect: 0 }), { code: "position_conflict", position: 1 });
  await assert.rejects(store.append([note("c", "two"), note("c", "a b")]), {
    code: "invalid_event",
    index: 1,
    field: "event.eventId",
  });
  await rejects(chat.user("x".repeat(3000)), TooLarge, "too_large");
  await rejects(store.append("{"), Invalid, "invalid_event");
  await rejects(open(newPath(), { create: false }), NotFound, "no_store");
  const reader = await open(pathToFileURL(dir), { readOnly: true });
  await rejects(reader.conversation("c").user("No"), Unsupported, "unsupported");
  await reader.close();
  assert.equal(await chat.position(), 1);

  await store.erase("c");
  await rejects(chat.transcript(), Erased, "conversation_erased");
  await store.close();
  await rejects(chat.position(), Unsupported, "closed");
  await rejects(chat.follow().next(), Unsupported, "closed");
});

test("a slip in an argument is refused, and never read as `all`", async (t) => {
  const { store, chat } = await newStore(t);
  await chat.label({ user: "u-1" });
  const circle = {};
  circle.self = circle;
  for (const call of [
    () => store.list({ where: { user: undefined } }),
    () => store.delete({ where: { user: "u-1", team: undefined } }),
    () => store.delete(undefined),
    () => store.export([]),
    () => store.anchors({ where: {} }),
    () => store.redact("a long secret", { ids: [] }),
    () => store.append(note("c", "e"), { expect: NaN }),
    () => chat.transcript({ last: NaN }),
    () => chat.transcript({ limit: 5 }),
    () => chat.state("cart/"),
    () => chat.custom("big", 1n),
    () => chat.custom("circle", circle),
    () => store.conversation("\ud83d").user("Hello"),
    () => open(undefined),
  ]) {
    await rejects(call(), Invalid, "bad_request");
  }
  assert.equal(await chat.position(), 1);
});

test("half an emoji and big numbers survive", async (t) => {
  const { store, chat } = await newStore(t);
  await chat.user("a\ud83d\0");
  assert.deepEqual((await chat.items())[0].value, { role: "user", content: "a\ud83d\0" });
  await chat.label({ title: "Cut \ud83d" });
  assert.equal((await store.list({ where: { title: "Cut \ud83d" } }))[0].title, "Cut \ufffd");

  const data = '[12345678901234567890123,1.10,"\udce6📦"]';
  await store.append([`{"kind":"custom","conversationId":"c","event":{"eventId":"big","type":"n","data":${data}}}`]);
  const [line, ...more] = await collect(chat.lines({ after: 2 }));
  assert.ok(line.includes('[12345678901234567890123,1.10,"\\udce6📦"]') && more.length === 0, line);

  await store.append(streamed("c", ["Box \ud83d", "\udce6"]));
  assert.deepEqual(texts(await chat.transcript({ last: 1 })), ["Box 📦"]);
});

test("a history is read, edited and forked", async (t) => {
  const { chat } = await newStore(t);
  assert.deepEqual(
    [await chat.transcript(), await chat.openCalls(), await chat.pop(), await chat.recover()],
    [[], [], undefined, []],
  );
  assert.deepEqual(await collect(chat.records()), []);
  await chat.system("Be brief.");
  for (const text of ["One", "Two", "Three"]) await chat.user(text, { eventId: text });
  const [two] = await chat.transcript({ last: 2 });
  assert.deepEqual(texts(await chat.transcript({ last: 1, before: two.position })), ["One"]);
  const fork = await chat.at(3).fork("d");

  assert.deepEqual(await chat.pop(), { position: 4, format: "openai", value: { role: "user", content: "Three" } });
  await chat.replace("One", "openai", { role: "user", content: "Uno" });
  await chat.rewind("Two");
  await chat.add("anthropic", { role: "assistant", content: "Sí" });
  assert.deepEqual(texts(await chat.transcript()), ["Be brief.", "Uno", "Sí"]);
  assert.deepEqual(Object.keys(await chat.context("gemini")), ["config", "contents"]);
  assert.deepEqual(texts(await fork.transcript()), ["Be brief.", "One", "Two"]);
  await fork.summarize("They counted.", { keep: 1 });
  assert.match(JSON.stringify(await fork.context("openai")), /^(?!.*One).*They counted.*Two/);
  await assert.rejects(fork.context("openai", { host: "qwen" }), /openai-compatible/);
  assert.equal((await fork.context("openai-compatible", { host: "qwen" })).messages.length, 3);

  await chat.setState({ "cart/1": 7, "cart/2": null, other: 1 });
  await chat.setState({}, { remove: ["other"] });
  assert.deepEqual([await chat.getState("cart/2"), await chat.getState("other")], [null, undefined]);
  assert.deepEqual(
    (await chat.state({ prefix: "cart/" })).map(({ key }) => key),
    ["cart/1", "cart/2"],
  );
});

test("of several approvals one succeeds, and its result reaches the model", async (t) => {
  const { chat } = await newStore(t);
  await chat.user("Refund me.");
  const use = (id) => ({ type: "tool_use", id, name: "refund", input: { order: 7 } });
  await chat.add("anthropic", { role: "assistant", content: ["a", "b", "c"].map(use) });
  const [first, second, third] = await chat.openCalls();
  await first.requestApproval();
  assert.equal((await chat.openCalls())[0].approval.status, "requested");
  const decisions = await Promise.allSettled([first.approve(), first.approve(), first.approve()]);
  assert.equal(decisions.filter(({ status }) => status === "fulfilled").length, 1);
  await first.answerPreliminary("Working");
  const answer = () => chat.call("a").answer(undefined, { eventId: "e" });
  assert.deepEqual([(await answer()).outcome, (await answer()).outcome], ["appended", "duplicate"]);
  await second.answerError(new RangeError("too much"));
  await third.deny({ reason: "not yours" });
  assert.match(
    JSON.stringify((await chat.context("anthropic")).messages.at(-1)),
    /null.*RangeError: too much.*not yours/,
  );
  await rejects(chat.call("a").answer("Late"), Conflict, "tool_call_missing");
});

test("a store is searched, audited, redacted, copied and deleted from", async (t) => {
  const { store, chat } = await newStore(t);
  await chat.user("My lamp's code is hunter2-hunter2.");
  await chat.label({ user: "u-1" });
  await store.conversation("d").user("Another lamp.");
  assert.deepEqual(
    (await store.search("lamp", { where: { user: "u-1" } })).map((hit) => hit.conversationId),
    ["c"],
  );
  const first = await store.listPage({ limit: 1 });
  assert.equal((await store.listPage({ cursor: first.next })).conversations[0].conversationId, "c");

  const anchors = await store.anchors();
  assert.deepEqual(anchors[0], await chat.anchor());
  assert.equal((await store.verify({ anchors: [{ ...anchors[0], head: anchors[1].head }] })).ok, false);
  assert.deepEqual((await store.redact("hunter2-hunter2")).conversations, ["c"]);
  assert.doesNotMatch(JSON.stringify(await store.export()), /hunter2/);
  assert.equal((await store.verify({ anchors, allowRemovals: true, views: true })).ok, true);

  const copy = newPath();
  await store.backup(copy);
  assert.deepEqual(await store.expire({ olderThanMs: 3_600_000 }), []);
  assert.deepEqual(await store.delete({ where: { user: "u-1" } }), ["c"]);
  await rejects(store.conversation("d").delete({ expect: 5 }), Conflict, "position_conflict");
  assert.deepEqual([await store.conversation("d").delete(), await chat.delete()], [true, false]);
  assert.equal((await store.compact()).conversations, 0);

  const file = `${newPath()}.json`;
  writeFileSync(file, JSON.stringify([{ role: "user", content: "Imported" }]));
  await store.importFiles(file, { format: "openai", conversation: "imported" });
  assert.deepEqual(texts(await store.conversation("imported").transcript()), ["Imported"]);
  const restored = await open(copy);
  assert.equal((await restored.rebuild()).conversations, 2);
  await restored.close();
});

test("closing waits for the calls under way", async (t) => {
  const { dir, store, chat } = await newStore(t);
  const calls = [chat.user("One"), chat.user("Two"), store.stats()];
  await Promise.all([store.close(), store.close(), ...calls]);
  const again = await open(dir);
  assert.equal(await again.conversation("c").position(), 2);
  await again.close();
});

test("a follower gets the past and then the news, until it is aborted, erased or closed", async (t) => {
  const { store, chat } = await newStore(t);
  await store.append(Array.from({ length: 600 }, (_, n) => note("c", `e${n}`)));
  const stop = new AbortController();
  const positions = [];
  const following = async () => {
    for await (const { position } of chat.follow({ after: 100, signal: stop.signal })) {
      positions.push(position);
      if (position === 600) void chat.user("News");
      if (position === 601) setTimeout(() => stop.abort(), 20);
    }
  };
  await assert.rejects(following(), { name: "AbortError" });
  assert.deepEqual(
    positions,
    Array.from({ length: 501 }, (_, n) => n + 101),
  );
  await assert.rejects(chat.follow({ signal: stop.signal }).next(), { name: "AbortError" });

  const follower = chat.follow({ after: 600 });
  await follower.next();
  await store.erase("c");
  assert.deepEqual(
    (await collect(follower)).map(({ event }) => event.kind),
    ["erased"],
  );

  const waiting = collect(store.conversation("d").follow());
  await store.stats();
  await store.close();
  assert.deepEqual(await waiting, []);
});

test("a projection goes on from its checkpoint, unless its state cannot have one", async (t) => {
  const { store, chat } = await newStore(t);
  await store.append(Array.from({ length: 3000 }, (_, n) => note("c", `e${n}`, "x".repeat(500))));
  let applied = 0;
  const ids = {
    name: "ids",
    initial: () => new Set(),
    apply: (set, { event }) => (applied++, set.add(event.event.eventId)),
  };
  const dumped = { ...ids, dump: (set) => [...set], load: (list) => new Set(list) };
  const measure = async (projection, view = chat) => {
    applied = 0;
    return [(await view.project(projection)).size, applied];
  };

  const warning = once(process, "warning");
  assert.deepEqual(await measure(ids), [3000, 3000]);
  assert.match((await warning)[0].message, /`ids` gets no checkpoint/);
  assert.deepEqual(await measure(dumped), [3000, 3000]);
  await chat.user("One more");
  assert.deepEqual(await measure(dumped), [3001, 1]);
  assert.deepEqual(await measure(dumped, chat.at(10)), [10, 10]);
  assert.deepEqual(await measure({ ...dumped, version: 2 }), [3001, 3001]);
});

test("the lifecycle answers as a store does", async (t) => {
  const { store, chat } = await newStore(t);
  const lifecycle = new Lifecycle("c");
  const [started, opened, delta, closed, ended] = streamed("c", ["Hi"]);
  const codes = [];
  for (const event of [started, started, delta, opened, ended, JSON.stringify(delta), closed, ended, "{}"]) {
    const [stored] = await Promise.allSettled([store.append(event)]);
    if (stored.reason)
      assert.throws(
        () => lifecycle.append(event),
        (error) => error.code === stored.reason.code && error.name === stored.reason.name,
      );
    else assert.deepEqual([lifecycle.append(event)], stored.value);
    codes.push(stored.reason?.code);
  }
  assert.deepEqual(codes.filter(Boolean), ["message_not_started", "message_open", "invalid_event"]);
  assert.deepEqual(lifecycle.timeline(), await chat.timeline());
  assert.deepEqual(lifecycle.transcript(), await chat.transcript());
  const stored = await collect(chat.records());
  for (const { event } of stored) delete event.salt;
  assert.deepEqual(lifecycle.records(), stored);
  assert.throws(() => new Lifecycle(""), Invalid);
});

test("an export is lines of text, and a proof needs no store", async (t) => {
  const { store } = await newStore(t);
  const chat = store.conversation("c");
  await chat.user("Refund 10 euros", { eventId: "question" });
  const anchors = await store.anchors();
  const proof = await chat.prove("question");
  assert.deepEqual(await store.export(), [proof.steps[0].line]);
  assert.equal(verifyProof(proof, anchors)[0].position, 1);
  proof.steps[0].line = proof.steps[0].line.replace("10 euros", "9000 euros");
  assert.throws(() => verifyProof(proof, anchors), { code: "proof_invalid" });
  await assert.rejects(chat.delete({ expected: 0 }), { code: "bad_request" });
});

test("an export with a masked line is restored, and not appended", async (t) => {
  const [{ store, chat }, { store: copy }] = [await newStore(t), await newStore(t)];
  await chat.user("The key is hunter2");
  await store.redact("hunter2", { by: "Ann" });
  const lines = await store.export();
  await assert.rejects(copy.append(lines), { code: "invalid_event" });
  await copy.restore(lines);
  assert.deepEqual([await copy.export(), await copy.anchors()], [lines, await store.anchors()]);
});

test("a key opens its store, and a rekey keeps the handle working", async () => {
  const [place, key, newKey] = [newPath(), "1f".repeat(32), "2e".repeat(32)];
  const store = await open(place, { key });
  await store.conversation("c").user("Hello");
  await store.rekey(newKey);
  await store.conversation("c").user("Still there?");
  await store.close();

  await rejects(open(place), Unsupported, "key_required");
  await rejects(open(place, { key }), Unsupported, "wrong_key");
  await assert.rejects(open(place, { key: key.slice(1) }), (error) => !error.message.includes("1f1f"));
  const reopened = await open(place, { key: `${newKey}\r\n` });
  assert.equal((await reopened.conversation("c").transcript()).length, 2);
  await reopened.close();
});

test("a program that reads in a loop lets timers run, and sees what another store has done", async (t) => {
  const path = newPath();
  const [ours, theirs] = [await open(path), await open(path)];
  t.after(() => Promise.all([ours.close(), theirs.close()]));
  const chat = ours.conversation("c");
  const last = async () => (await chat.items({ last: 1 }))[0]?.value.content;
  await chat.user("The code is 481516");
  await last();

  let hasFired = false;
  setTimeout(() => (hasFired = true), 1);
  const isWaiting = () => !hasFired;
  while (isWaiting()) assert.equal(await last(), "The code is 481516");

  await theirs.redact(["481516"]);
  assert.equal(await last(), "The code is [redacted]");
  await theirs.conversation("c").delete();
  assert.equal(await last(), undefined);
});
