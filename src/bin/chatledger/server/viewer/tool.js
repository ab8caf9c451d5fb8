// A call of a tool, with its result.

import { linkTo } from "./address.js";
import { Badge, Fold } from "./controls.js";
import { Attachment } from "./file.js";
import { indented, isJson, members } from "./json.js";
import { Code } from "./markdown.js";
import { Data, Raw, Surroundings, Text } from "./text.js";
import { h, useContext, useMemo } from "./vendor/libraries.js";
import { by, dotted } from "./words.js";

/** @import { Relative, Tool } from "./answers.js" */
/** @import { Style } from "./text.js" */

/** The arguments that say most about a call by a coding agent, best first. */
const TELLING_KEYS = ["command", "cmd", "pattern", "file_path", "filePath", "path", "url", "query", "description"];
const LONGEST_GIST = 200;
/** An object with more members reads better, and draws faster, as JSON. */
const MOST_ARGUMENTS = 40;

/**
 * @param {object} props
 * @param {Tool} props.tool
 * @param {boolean} props.isRaw
 * @param {boolean} props.isOver Whether its reply has failed, or its run has ended.
 * @param {Relative[]} props.relatives
 */
export function ToolCall({ tool, isRaw, isOver, relatives }) {
  const { name, approval, reason, input, output, error, files } = tool;
  const { match } = useContext(Surroundings);
  const startsOpen = [input, output, error].some((text) => text && text.source === match?.source) && match;
  const gist = useMemo(() => gistOf(input.text), [input.text]);
  const summary = [
    h("strong", { class: "clip" }, name),
    h("code", { class: "gist clip" }, gist),
    (approval === "approved" || tool.by) && h("span", { class: "decider quiet clip" }, approval, by(tool.by)),
    h(Badge, { status: statusOf(tool, isOver) }),
  ];
  const started = relatives.filter((relative) => hasStarted(tool, relative));
  return [
    h(
      Fold,
      { kind: "tool", name: input.source, summary, startsOpen },
      approval && h("p", { class: "quiet" }, `Approval: ${dotted(approval + by(tool.by), reason)}`),
      h("h3", null, "Input"),
      h(Text, { excerpt: input, style: isRaw ? Raw : Arguments }),
      output.bytes > 0 && [h("h3", null, "Output"), h(Text, { excerpt: output, style: isRaw ? Raw : Data })],
      error && [h("h3", { class: "bad" }, "Error"), h(Text, { excerpt: error, style: isRaw ? Raw : Data })],
      files.map((file) => h(Attachment, { file })),
    ),
    started.map(({ conversationId: id, title }) =>
      h("a", { class: "started clip", href: linkTo(id), "data-id": id }, `↳ ${title ?? id}`),
    ),
  ];
}

/**
 * @param {Tool} tool
 * @param {boolean} isOver
 */
function statusOf({ status, approval }, isOver) {
  if (approval === "denied") return "denied";
  if (approval === "requested" && status === "running") return "awaits-approval";
  return isOver && (status === "running" || status === "pending") ? "no-result" : status;
}

/**
 * Whether a call seems to have started a subagent.
 * @param {Tool} tool
 * @param {Relative} relative
 */
function hasStarted({ input, output }, { mentions }) {
  return (
    (mentions.input && input.text.includes(mentions.input)) ||
    (mentions.output && output.text.includes(mentions.output))
  );
}

/** @param {string} input */
function gistOf(input) {
  const all = members(input);
  for (const key of TELLING_KEYS) {
    const telling = all.find((member) => member.key === key)?.string;
    if (telling) return telling.slice(0, LONGEST_GIST);
  }
  const pairs = all.map(({ key, json, string }) => `${key}: ${string ?? json}`);
  return (pairs.length > 0 ? pairs.join(", ") : input).slice(0, LONGEST_GIST);
}

/** @type {Style} Each argument under its name, so that a script or a file's text shows with its line breaks. */
const Arguments = ({ text, isWhole }) => {
  const all = useMemo(() => (isJson(text, isWhole) ? members(text) : []), [text, isWhole]);
  if (all.length === 0 || all.length > MOST_ARGUMENTS) return h(Data, { text, isWhole });
  const rows = all.map(({ key, json, string }) => {
    // An empty string keeps its quotes, or nothing would show.
    const value = string ? { text: string } : { text: indented(json), language: "json" };
    return [h("dt", null, key), h("dd", null, h(Code, value))];
  });
  return h("dl", { class: "arguments" }, rows);
};
