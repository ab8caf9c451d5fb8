// A client that is driven by docs/openapi.yaml. It checks each exchange against that, and notes what it has exercised.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";
import { parse } from "yaml";

export const read = (path) => readFileSync(join(import.meta.dirname, "../..", path), "utf8");

const document = parse(read("docs/openapi.yaml"));

/** All that the document describes, less what has been exercised. */
export const unexercised = new Set();

const resolved = (node) => node?.$ref?.split("/").slice(1).reduce((parent, key) => parent[key], document) ?? node;

/**
 * The document leaves answers open, so that they can grow. Here they are closed, so that a field that it lacks fails.
 * Each schema with fields also gets the keyword `place`, which notes those that a valid value had.
 */
function tighten(node, place, isVariant) {
  if (typeof node !== "object" || node === null) return;
  if (node.$ref) node.$ref = `api${node.$ref}`;
  for (const [key, child] of Object.entries(node)) {
    // The variants of a schema with fields of its own only add to those, so the schema as a whole is closed.
    tighten(child, `${place}/${key}`, Array.isArray(node) ? isVariant : key === "oneOf" && "properties" in node);
  }
  if (!node.properties) return;
  if (!isVariant && !("additionalProperties" in node)) node.unevaluatedProperties = false;
  node.place = place;
  for (const field of Object.keys(node.properties)) unexercised.add(`${place}: ${field}`);
}
tighten(document, "", false);

const ajv = new Ajv({ strictTypes: false, keywords: ["components", "schemas"] });
ajv.addKeyword({
  keyword: "place",
  post: true,
  validate(place, value) {
    for (const field of Object.keys(value ?? {})) unexercised.delete(`${place}: ${field}`);
    return true;
  },
});
ajv.addSchema({ components: { schemas: document.components.schemas } }, "api");

function check(schema, value, what) {
  const fits = ajv.compile(schema);
  assert.ok(fits(value), `${what} does not fit: ${JSON.stringify(fits.errors)}\n${JSON.stringify(value)}`);
}

/** The operations, by their IDs. */
export const operations = {};
for (const [path, { parameters: shared = [], ...methods }] of Object.entries(document.paths)) {
  for (const [method, { operationId, parameters: own = [], requestBody, responses }] of Object.entries(methods)) {
    const parameters = [...shared, ...own].map(resolved);
    const bodySchema = resolved(requestBody)?.content["application/json"].schema;
    operations[operationId] = { method: method.toUpperCase(), path, parameters, bodySchema, responses };
    const names = [...parameters.map(({ name }) => name), ...Object.keys(bodySchema?.properties ?? {})];
    for (const name of [...names, ...Object.keys(responses)]) unexercised.add(`${operationId}: ${name}`);
  }
}

/** The manual's table of errors, as "409 has_forks" and so on. */
export const errors = new Set();
for (const [, status, codes] of read("docs/http.md").matchAll(/^\| (\d{3}) \| (.*?) \|/gm)) {
  for (const [, code] of codes.matchAll(/`(\w+)`/g)) errors.add(`${status} ${code}`);
}

/** Sends any request, and checks only the answer. `given` has the parameters of the path, the query and the headers. */
export async function send(server, operationId, given = {}, body = undefined) {
  const { method, path, parameters, responses } = operations[operationId];
  const url = new URL(server.url + path.replace("{id}", encodeURIComponent(given.id)));
  const headers = { connection: "close" };
  if (server.token) headers.authorization = `Bearer ${server.token}`;
  for (const [name, values] of Object.entries(given)) {
    const place = parameters.find((parameter) => parameter.name === name)?.in ?? "query";
    if (place === "header") headers[name] = values;
    if (place === "query") for (const value of [values].flat()) url.searchParams.append(name, value);
  }
  const response = await fetch(url, { method, headers, body: JSON.stringify(body) });
  const what = `the answer ${response.status} to ${method} ${url}`;

  const key = response.ok ? response.status : "default";
  const documented = resolved(responses[key]);
  assert.ok(documented, `${what} is not documented`);
  unexercised.delete(`${operationId}: ${key}`);
  checkHeaders(response, documented, what);
  return { status: response.status, answer: checkedBody(response, documented, what) };
}

function checkHeaders(response, { headers = {} }, what) {
  for (const [name, header] of Object.entries(headers)) {
    const value = response.headers.get(name);
    check(resolved(header).schema, /^\d+$/.test(value) ? Number(value) : value, `${name} of ${what}`);
  }
  assert.equal(response.headers.has("chatledger-position"), "Chatledger-Position" in headers, what);
}

/** For a stream, it gives the data of each event, or each line. */
async function checkedBody(response, { content }, what) {
  const text = await response.text();
  if (content === undefined) return assert.equal(text, "", what);
  const media = content[response.headers.get("content-type")];
  assert.ok(media, `${what} has a content type that is not documented`);
  if (media["x-data"]) {
    const events = Array.from(text.matchAll(/^data: (?!\[DONE\])(.*)/gm), ([, data]) => JSON.parse(data));
    for (const event of events) check(media["x-data"], event, what);
    return events;
  }
  if (media === content["application/jsonl"]) {
    const lines = Array.from(text.matchAll(/^.+/gm), ([line]) => JSON.parse(line));
    for (const line of lines) check(media.schema, line, what);
    return lines;
  }
  const answer = JSON.parse(text);
  check(media.schema, answer, what);
  if (!response.ok) assert.ok(errors.has(`${response.status} ${answer.error.code}`), `http.md lacks ${what}: ${text}`);
  return answer;
}

/** Sends a request that fits the document, and so must succeed. */
export async function call(server, operationId, given = {}, body = undefined) {
  const { parameters, bodySchema } = operations[operationId];
  for (const [name, value] of Object.entries(given)) {
    const parameter = parameters.find((parameter) => parameter.name === name);
    assert.ok(parameter, `${operationId} has no parameter ${name}`);
    check(parameter.schema, value, `${name} of ${operationId}`);
  }
  if (body !== undefined) check(bodySchema, body, `the body of ${operationId}`);
  for (const name of Object.keys({ ...given, ...body })) unexercised.delete(`${operationId}: ${name}`);

  const { status, answer } = await send(server, operationId, given, body);
  assert.ok(status < 300, `${operationId} failed: ${JSON.stringify(await answer)}`);
  return answer;
}

/** Sends a request that must fail, and gives the error with its status. */
export async function fail(server, operationId, given, body) {
  const { status, answer } = await send(server, operationId, given, body);
  const { error } = (await answer) ?? {};
  assert.ok(status >= 400, `${operationId} did not fail`);
  return { status, ...error };
}
