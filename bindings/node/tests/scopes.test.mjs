// Scopes, and each adapter in one.

import assert from "node:assert/strict";
import { test } from "node:test";
import { Forbidden, Invalid } from "chatledger";
import { load, respond, resume, save } from "chatledger/ai-sdk";
import { Session } from "chatledger/openai-agents";
import { importSdk, mockModel, text } from "./chat-app.mjs";
import { collect, newStore, texts } from "./helpers.mjs";

const ids = (rows) => rows.map(({ conversationId }) => conversationId).sort();

test("a scope has relative IDs, and is exported and forgotten in one call each", async (t) => {
  const { store } = await newStore(t);
  const [ann, bob] = [store.scope("acme", "ann"), store.scope("acme").scope("bob")];
  const chat = ann.conversation("chat");
  assert.equal((await chat.user("Zanzibar")).conversationId, "chat");
  await bob.conversation("chat").user("Zagreb");
  assert.deepEqual([ids(await ann.list()), ids(await ann.search("za*"))], [["chat"], ["chat"]]);
  assert.deepEqual([await chat.anchor()], await store.anchors(chat.wholeId));
  assert.deepEqual(await ann.export(), await store.export("acme/ann/chat"));

  await assert.rejects(ann.append(await bob.export()), Forbidden);
  await assert.rejects(store.erase({ all: true }), Forbidden);
  await assert.rejects(ann.erase({ all: false }), Invalid);
  assert.deepEqual(await ann.erase({ all: true }), ["chat"]);
  assert.deepEqual(texts(await bob.conversation("chat").transcript()), ["Zagreb"]);
});

test("a segment that could name another scope is refused", async (t) => {
  const { store } = await newStore(t);
  for (const segments of [[], [""], ["acme", undefined], [7], ["acme/ann"], [".."], ["\ud800"]]) {
    assert.throws(() => store.scope(...segments), Invalid);
  }
});

test("a scope closes only with its store, which ends its followers", async (t) => {
  const { store } = await newStore(t);
  const ann = store.scope("ann");
  await ann.close();
  await ann.conversation("chat").user("Hello");
  const records = ann.conversation("chat").follow();
  await records.next();
  const rest = collect(records);
  await store.close();
  assert.deepEqual(await rest, []);
  await assert.rejects(ann.list(), { code: "closed" });
});

test("each adapter keeps two users' histories of one name apart", async (t) => {
  const { store } = await newStore(t);
  const ai = await importSdk(7);
  for (const user of ["ann", "bob"]) {
    const chat = store.scope(user).conversation("route");
    const history = await save(chat, [{ id: "u", role: "user", parts: [{ type: "text", text: user }] }]);
    const model = mockModel(ai, text("t", `Hello ${user}`));
    await (await respond(chat, ai.streamText({ model, messages: await ai.convertToModelMessages(history) }))).text();
    assert.equal((await load(chat)).length, 2);
    assert.equal((await resume(chat)).status, 204);

    for (const name of ["agents"]) {
      const session = new Session(name, store.scope(user));
      await session.addItems([{ role: "user", content: user }]);
      assert.deepEqual(await session.getItems(), [{ role: "user", content: user }]);
    }
  }
  await new Session("agents", store.scope("ann")).clearSession();
  assert.deepEqual(texts(await store.conversation("bob/route").transcript()), ["bob", "Hello bob"]);
  assert.deepEqual(texts(await store.conversation("bob/agents").transcript()), ["bob"]);
});
