// docs/openapi.yaml, held against the server. The last test fails if those before it have left any of it unexercised.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Validator } from "@seriousme/openapi-schema-validator";
import { KEY, script, serve, serveStore, tokenFor } from "./harness.js";
import { call, errors, fail, operations, read, send, unexercised } from "./openapi.js";

const NOW = "2026-03-01T09:30:00.000Z";
const uuid = () => crypto.randomUUID();
const calling = (...ids) => ({
  role: "assistant",
  tool_calls: ids.map((id) => ({ id, type: "function", function: { name: "refund", arguments: "{}" } })),
});

/** The router's source, since a server cannot be asked for its routes. */
const source = ["routes", "streams"].map((name) => read(`src/bin/chatledger/server/${name}.rs`)).join("");
const handlers = new Map();
for (const line of source.split(".route(").slice(1)) {
  const [, inConversation, rest, methods] = line.match(/^\s*(&conversation\()?"(.*?)"(.*)/);
  const path = inConversation ? `/v1/conversations/{id}${rest}` : rest;
  const found = Array.from(methods.matchAll(/[ .](get|post|put|patch|delete)\((?:streams::)?(\w+)/g));
  assert.notEqual(found.length, 0, `the methods of ${path} cannot be read`);
  for (const [, method, handler] of found) handlers.set(`${method.toUpperCase()} ${path}`, handler);
}

test("the document is valid OpenAPI 3.1", async () => {
  const validator = new Validator();
  assert.deepEqual(await validator.validate(read("docs/openapi.yaml")), { valid: true });
  assert.equal(validator.version, "3.1");
});

test("it has all the server's routes but the viewer's", () => {
  const served = [...handlers.keys()].filter((route) => !route.includes(" /viewer/private/"));
  assert.deepEqual(served.sort(), Object.values(operations).map(({ method, path }) => `${method} ${path}`).sort());
});

test("it has all the parameters that each route says it takes", async (t) => {
  const server = await serve(t);
  for (const [operationId, { method, path, parameters, bodySchema }] of Object.entries(operations)) {
    const inQuery = parameters.filter((parameter) => parameter.in === "query" && parameter.name !== "ticket").map(({ name }) => name);
    const documented = [...inQuery, ...Object.keys(bodySchema?.properties ?? {})];
    if (!source.match(`fn ${handlers.get(`${method} ${path}`)}\\b[^{]*`)[0].includes("Params")) {
      assert.deepEqual(documented, [], operationId);
      continue;
    }
    const given = Object.fromEntries(inQuery.map((name) => [name, "malformed"]));
    if (path.includes("{id}")) given.id = "c";
    const { message } = await fail(server, operationId, given, inQuery.length > 0 ? undefined : { unknown: 1 });
    const taken = Array.from(message.split("this route takes")[1].matchAll(/`(\w+)`/g), ([, name]) => name);
    assert.deepEqual(taken.sort(), documented.sort(), operationId);
  }
});

test("whole messages are stored, found, read and edited", async (t) => {
  const server = await serve(t);
  const id = "a/b ü";
  const it = script(id);
  const ask = (operationId, given, body) => call(server, operationId, { id, ...given }, body);
  const native = { format: "mine", value: ["Refund it"] };
  const question = { role: "user", content: "Refund it" };
  const usage = { prompt_tokens: 9, completion_tokens: 4 };
  const { receipts } = await call(server, "append", { expect: 0 }, [
    it.say("Be brief.", "system"),
    it.wrap("message", { eventId: "question", format: "openai", message: question, native }),
    it.wrap("message", { format: "openai", message: calling("1", "2", "3"), model: "m", usage, finish: "tool_calls" }),
    it.wrap("meta", { set: { user: "u-17", plan: null } }),
  ]);
  assert.equal(receipts.at(-1).position, 4);
  await call(server, "append", {}, script("other").say("Refund that"));

  const { next } = await call(server, "list", { limit: 1 });
  assert.equal((await call(server, "list", { cursor: next })).conversations[0].conversationId, id);
  assert.equal((await call(server, "list", { where: ["user=u-17"] })).conversations.length, 1);
  const filters = { where: ["user=u-17"], since: "2000-01-01", until: "2999-01-01T00:00:00+01:00" };
  const [{ status }] = (await call(server, "list", filters)).conversations;
  assert.equal((await call(server, "list", { ...filters, status })).conversations.length, 1);
  assert.deepEqual((await call(server, "list", { ...filters, without: ["user", "other"] })).conversations, []);
  assert.equal((await call(server, "search", { q: "refund", where: ["user=u-17"], limit: 1 })).hits.length, 1);
  await call(server, "append", {}, script("named").wrap("meta", { set: { title: "Lost parcel" } }));
  assert.equal((await call(server, "search", { q: "parcel" })).hits[0].inTitle, true);
  assert.equal((await ask("describe", { at: 1 })).title, null);
  assert.equal((await ask("transcript", { at: 3, before: 3, last: 1, positions: true }))[0].position, 2);
  assert.equal((await ask("transcript", { as: "ui" }))[0].role, "user");
  assert.deepEqual(await ask("items", { at: 3, before: 3, last: 1 }), { items: [{ position: 2, ...native }] });
  assert.deepEqual(await ask("explain", { message: "question", at: 2 }), { positions: [2] });
  for (const provider of operations.context.parameters.find(({ name }) => name === "for").schema.enum) {
    const options = { at: 4, last: 5, maxTokens: 900, thinking: "drop", explain: true };
    assert.ok((await ask("context", { for: provider, ...options })).tokens > 0);
  }
  for (const host of operations.context.parameters.find(({ name }) => name === "host").schema.enum) {
    assert.ok((await ask("context", { for: "openai-compatible", host })).messages.length > 0);
  }

  await ask("requestApproval", {}, { callId: "1", eventId: "asked" });
  await ask("approve", {}, { callId: "1", reason: "Small", eventId: "approved" });
  await ask("deny", {}, { callId: "2", reason: "Large", eventId: "denied" });
  await ask("answer", {}, { callId: "1", output: "Half", preliminary: true });
  await ask("answer", {}, { callId: "3", output: { eur: 0 }, isError: true, eventId: "failed" });
  assert.deepEqual((await ask("calls", { at: 9 })).calls.map((open) => open.approval), [{ status: "approved", reason: "Small" }]);

  await ask("setState", {}, { set: { "a/1": [7], "a/2": null }, remove: ["b"], eventId: "set" });
  assert.deepEqual((await ask("state", { key: "a/1" })).entries[0].value, [7]);
  assert.equal((await ask("state", { prefix: "a/", before: "a/2", last: 1, at: 10 })).entries[0].key, "a/1");

  await ask("replace", {}, { messageId: "question", format: "openai", message: question, native, eventId: "replaced" });
  await ask("summarize", {}, { summary: "A refund.", keep: 1, at: 11, eventId: "summarized" });
  await ask("transcript");
  assert.equal((await ask("pop", {}, { eventId: "popped" })).item.format, "transcript");
  await ask("rewind", {}, { before: "question", eventId: "rewound" });
  await ask("pop");
  assert.deepEqual(await ask("pop"), { item: null });
  await call(server, "append", {}, it.wrap("custom", { type: "rating", data: 5 }));

  assert.equal((await ask("fork", { to: "fork", at: 2 })).position, 3);
  assert.equal((await ask("events", { follow: false })).length, 16);
  assert.equal((await ask("events", { after: 9, "Last-Event-ID": 1, at: 3 })).length, 2);
  assert.equal((await ask("events", { id: "fork", after: 2, follow: false }))[0].kind, "fork");

  const tool_calls = Array(2).fill({ id: "x", type: "function", function: { name: "pay", arguments: "{}" } });
  const message = { choices: [{ message: { role: "assistant", tool_calls } }] };
  const spent = { model: "m", usage: { prompt_tokens: 1 }, cost: 0.5 };
  const { position } = await ask("add", {}, { format: "openai", message, ...spent, at: 16, eventId: "added" });
  const which = { callId: "x", position, occurrence: 0 };
  assert.equal((await ask("calls")).calls[1].occurrence, 1);
  await ask("deny", {}, { ...which, occurrence: 1, by: "ada" });
  await ask("requestApproval", {}, which);
  assert.deepEqual(await ask("calls", { runnable: true }), { calls: [] });
  await ask("approve", {}, { ...which, by: "ada" });
  assert.equal((await ask("calls")).calls[0].approval.by, "ada");
  await ask("answer", {}, { ...which, output: "Paid" });
  await ask("add", {}, { format: "gemini", message: { role: "model", parts: [{ functionCall: { name: "pay" } }] } });
  await ask("hide", {}, { messageId: "added", eventId: "hidden" });
  await call(server, "append", {}, it.start());
  assert.equal((await ask("cancel", {}, { by: "ada", eventId: "stop" })).asked.length, 1);
  await ask("events", { follow: false });
});

test("a run is streamed, resumed and recovered", async (t) => {
  const server = await serve(t);
  const it = script("c");
  const ask = (operationId, given) => call(server, operationId, { id: "c", ...given });
  const start = it.start();
  const { runId } = start.event.identity;
  Object.assign(start.event.identity, { parentRunId: uuid(), causalRunId: uuid() });
  const ofRun = (kind, sequence, facts) => it.wrap("agent-run", { kind: `agent.run.${kind}`, sequence, identity: { runId }, facts });
  const actionDigest = { algorithm: "hmac-sha-256", keyRef: { secretId: "k" }, value: "A".repeat(43) };
  const intervention = { interventionId: uuid(), runId, stepId: uuid(), checkpointId: uuid(), checkpointRevision: 1 };
  await call(server, "append", {}, [
    start,
    ofRun("progress", 2, { code: "thinking" }),
    it.content("m", "started"),
    it.text("m", "Let me look."),
    it.call("m", "1", "find", { id: 7 }),
    it.call("m", "2", "find", { id: 8 }),
    it.result("m", "1", "find", "Friday"),
    it.wrap("tool-execution", {
      kind: "tool.receipt.reserved",
      sequence: 1,
      runId,
      toolCallId: uuid(),
      facts: { receiptId: uuid(), receiptRevision: 1, receiptState: "reserved", effectDisposition: "not-started", actionDigest, reasonCode: "new" },
      redaction: { kind: "redacted", categories: ["arguments"] },
    }),
    ofRun("intervention.requested", 3, { ...intervention, actionDigest, requestedAt: NOW, expiresAt: "2026-03-02T09:30:00.000Z", allowed: ["approve"] }),
    ofRun("cancellation.requested", 4, { requestedAt: NOW, reasonProvided: false }),
  ]);

  assert.deepEqual((await ask("describe")).openRuns[0].pendingCalls, ["2"]);
  assert.equal((await ask("calls")).calls[0].runId, runId);
  assert.equal((await ask("context", { for: "openai", explain: true })).pending[0].runId, runId);
  const stream = await send(server, "stream", { id: "c" });
  assert.deepEqual(await ask("recover"), { closed: [{ conversationId: "c", runId }] });
  assert.equal((await stream.answer)[0].type, "start");
  assert.equal(await ask("stream"), undefined);

  await call(server, "append", {}, it.wrap("message", { format: "openai", message: calling("1", "2"), runId, messageId: "m" }));
  assert.equal((await ask("timeline", { at: 99 })).status, "cancelled");
  await ask("events", { follow: false });
});

test("opencode's events give every type of message", async (t) => {
  const server = await serve(t);
  const event = (type, data) => ({
    kind: "session",
    conversationId: "ses_1",
    event: { id: `evt_${uuid()}`, type: `session.next.${type}`, metadata: { a: 1 }, data: { timestamp: 1, sessionID: "ses_1", ...data } },
  });
  const step = (type, data) => event(type, { assistantMessageID: "msg_reply", ...data });
  const model = { id: "m", providerID: "p", variant: "v" };
  const source = { start: 0, end: 1, text: "@" };
  const file = { uri: "file:///a.txt", mime: "text/plain", name: "a.txt" };
  const provider = { executed: false, metadata: { p: { a: 1 } } };
  const tokens = { input: 1, output: 2, reasoning: 3, cache: { read: 4, write: 5 } };
  const prompt = { text: "Hi", files: [{ ...file, description: "A file", source }], agents: [{ name: "plan", source }] };
  const content = [{ type: "text", text: "Done" }, { type: "file", ...file }];
  await call(server, "append", {}, [
    event("prompted", { messageID: "msg_1", prompt, delivery: "steer" }),
    event("agent.switched", { messageID: "msg_2", agent: "plan" }),
    event("model.switched", { messageID: "msg_3", model }),
    event("synthetic", { messageID: "msg_4", text: "Go on" }),
    event("shell.started", { messageID: "msg_5", callID: "1", command: "ls" }),
    step("step.started", { agent: "plan", model, snapshot: "s" }),
    step("reasoning.started", { reasoningID: "r", providerMetadata: { p: { a: 1 } } }),
    step("tool.called", { callID: "2", tool: "read", input: {}, provider }),
    step("tool.success", { callID: "2", structured: {}, content, outputPaths: ["out"], result: 1, provider }),
    step("step.ended", { finish: "stop", cost: 0.5, tokens }),
    step("step.failed", { error: { type: "unknown", message: "Overloaded" } }),
    event("compaction.started", { messageID: "msg_6", reason: "auto" }),
  ]);
  assert.equal((await call(server, "transcript", { id: "ses_1" })).length, 7);

  const { answer } = await send(server, "append", {}, { id: "evt_1", type: "server.heartbeat", data: {} });
  assert.deepEqual(await answer, { receipts: [{ outcome: "skipped" }] });
});

test("conversations are redacted, deleted, expired and erased", async (t) => {
  const server = await serve(t);
  for (const id of ["a", "b", "c"]) {
    await call(server, "append", {}, [script(id).say("The key is sk-4f9a1c"), script(id).wrap("meta", { set: { team: id } })]);
  }
  const secrets = ["sk-4f9a1c"];
  assert.equal((await call(server, "redact", {}, { secrets, dryRun: true })).events, 3);
  assert.equal((await call(server, "redact", {}, { secrets, ids: ["a"], reason: "Leak", by: "Ann" })).events, 1);
  assert.equal((await call(server, "transcript", { id: "a" }))[0].redacted, true);
  assert.equal((await call(server, "items", { id: "a" })).items[0].redacted, true);
  const exported = await call(server, "events", { id: "a", follow: false });
  assert.ok(exported[0].redacted);
  const copy = await serve(t);
  assert.equal((await fail(copy, "append", {}, exported)).code, "invalid_event");
  assert.equal((await call(copy, "append", { restore: true }, exported)).receipts.length, exported.length);

  assert.deepEqual(await call(server, "delete", { id: "a" }, { by: "Ann" }), { deleted: ["a"] });
  assert.deepEqual(await call(server, "expire", {}, { olderThanMs: 0, where: { team: "b" }, dryRun: true }), { deleted: ["b"] });
  await call(server, "fork", { id: "b", to: "fork" });
  assert.equal((await fail(server, "erase", { id: "b" })).code, "has_forks");
  assert.deepEqual(await call(server, "erase", { id: "b", withForks: true, reason: "Asked", by: "Ann" }), { erased: ["b", "fork"] });
  assert.equal((await fail(server, "transcript", { id: "b" })).status, 410);
  assert.equal((await call(server, "events", { id: "b" }))[0].kind, "erased");
  assert.equal(await call(server, "events", { id: "b", after: 3 }), undefined);
  assert.equal((await call(server, "verify", { views: true })).ok, true);

  const changes = await call(server, "changes", { follow: false });
  assert.deepEqual(changes.map(({ type, reason }) => reason ?? type), ["record", "record", "deleted", "erased", "erased", "cursor"]);
  const resumed = { after: "passed over", "Last-Event-ID": changes.at(-1).cursor, follow: false };
  assert.equal((await call(server, "changes", resumed)).length, 1);
  assert.equal((await fail(copy, "changes", { after: changes.at(-1).cursor })).code, "cursor_invalid");
});

test("a scope is followed with a ticket, exported and erased", async (t) => {
  const server = await serve(t, KEY);
  for (const id of ["a", "b", "c"].map((name) => `ann/${name}`)) await server.append(script(id).wrap("meta", { set: { name: id } }));
  const ann = { ...server, token: tokenFor("ann", { can: ["read", "remove"] }) };
  const { ticket } = await call(ann, "ticket", {}, { conversationId: "a" });
  assert.equal((await call(server, "events", { id: "a", ticket, follow: false })).length, 1);
  assert.equal(await call(server, "stream", { id: "a", ticket }), undefined);
  const forFeed = await call(ann, "ticket", {}, {});
  const changes = await call(server, "changes", { ticket: forFeed.ticket, follow: false });
  assert.deepEqual(changes.flatMap((change) => change.conversationId ?? []), ["a", "b", "c"]);
  assert.equal((await call(ann, "export", { ids: ["a", "b"] })).length, 2);
  assert.equal((await call(ann, "export", { where: ["name=ann/a"] })).length, 1);
  assert.equal((await fail(ann, "pop", { id: "a" })).code, "forbidden");
  assert.deepEqual(await call(ann, "eraseMany", {}, { ids: ["a"], withForks: true, reason: "Asked", by: "Ann" }), { erased: ["a"] });
  assert.deepEqual(await call(ann, "eraseMany", {}, { where: { name: "ann/b" } }), { erased: ["b"] });
  assert.deepEqual(await call(ann, "eraseMany", {}, { all: true }), { erased: ["c"] });
});

test("messages are proved, and the log is held against anchors", async (t) => {
  const server = await serve(t);
  const it = script("c");
  await call(server, "append", {}, [it.say("One"), it.say("Two"), it.say("Three")]);
  const [one, , three] = await call(server, "transcript", { id: "c" });
  const proof = await call(server, "prove", { id: "c", message: [one.id, three.id], at: 3 });
  const anchors = [{ conversationId: "c", position: 3, head: (await call(server, "describe", { id: "c" })).head }];
  assert.equal((await call(server, "verifyProof", {}, { proof, anchors })).records.length, 2);
  assert.equal((await fail(server, "verifyProof", {}, { proof, anchors: [] })).code, "proof_invalid");
  await call(server, "rewind", { id: "c" }, { before: three.id });
  const audit = async (options) => (await call(server, "verifyAgainst", {}, { anchors, ...options })).ok;
  assert.deepEqual([await audit({ allowRemovals: true, views: true }), await audit({ strict: true })], [true, false]);
});

test("each operation fails in the one shape", async (t) => {
  const server = await serve(t, undefined, "--max-body-bytes", "2000");
  const it = script("c");
  await call(server, "append", {}, it.say("Hi"));
  assert.equal((await fail(server, "append", { expect: 0 }, it.say("Late"))).position, 1);
  const { index, field } = await fail(server, "append", {}, [it.say("Good"), it.wrap("message", { format: "openai" })]);
  assert.deepEqual([index, field], [1, "event.message"]);
  assert.equal((await fail(server, "append", {}, it.say("x".repeat(2000)))).status, 413);
  assert.equal((await fail(server, "describe", { id: "nobody" })).status, 404);
  assert.equal((await fail(server, "approve", { id: "c" }, { callId: "none" })).status, 409);
  assert.equal((await fail(await serveStore(t, server.store, undefined, "--read-only"), "pop", { id: "c" })).status, 403);

  const locked = await serve(t, "token");
  for (const [operationId, { path }] of Object.entries(operations)) {
    assert.equal((await fail(locked, operationId, path.includes("{id}") ? { id: "c" } : {})).status, 401);
  }
});

test("the manual gives each refusal a status", () => {
  const rows = read("docs/events.md").split("| Code | The event |")[1].split("\n\n")[0].matchAll(/^\| (`.*?) \|/gm);
  const codes = Array.from(rows).flatMap(([, cell]) => cell.match(/\w+/g));
  assert.ok(codes.includes("position_conflict"));
  assert.deepEqual(codes.filter((code) => ![400, 403, 409, 413].some((status) => errors.has(`${status} ${code}`))), []);
});

test("damage is listed and reported", async (t) => {
  const server = await serve(t);
  await call(server, "append", {}, script("c").say("Seattle"));
  await call(server, "append", {}, script("d").say("Portland"));
  await server.stop();
  server.run(["compact"]);
  const log = join(server.store, "log");
  const segment = join(log, readdirSync(log).find((name) => name.endsWith(".sealed")));
  const bytes = readFileSync(segment);
  bytes[100] ^= 1;
  writeFileSync(segment, bytes);
  rmSync(join(server.store, "views"), { recursive: true, force: true });
  await server.start();

  const { conversationId } = (await call(server, "list")).conversations.find(({ damage }) => damage);
  assert.equal((await fail(server, "transcript", { id: conversationId })).code, "damaged");
  assert.equal((await call(server, "verify")).ok, false);
});

test("nothing in the document was left unexercised", () => {
  assert.deepEqual([...unexercised], []);
});
