// One section of the transcript: its message, and the marks after it.

import { linkWith } from "./address.js";
import { Badge, Fold } from "./controls.js";
import { Attachment } from "./file.js";
import { BranchLine, CompactionLine, MarkLine, PrefaceLine, RemarkNote } from "./marks.js";
import { Prose, Raw, Surroundings, Text, Typed } from "./text.js";
import { ToolCall } from "./tool.js";
import { h, useContext, useState } from "./vendor/libraries.js";
import { dotted, spent, tokensByKind, when } from "./words.js";

/** @import { Block, Excerpt, Message, Relative, Remark, Section } from "./answers.js" */

/**
 * What is drawn beside the log's own content.
 * @typedef {object} Notes
 * @property {Relative[]} relatives
 * @property {Remark[]} remarks Those on the context, while that is shown.
 */

/** @type {Record<string, string>} */
const SPEAKERS = {
  user: "User",
  assistant: "Assistant",
  system: "System",
  synthetic: "Added by the program",
  shell: "Shell",
  compaction: "Compaction",
  "agent-switched": "Agent changed",
  "model-switched": "Model changed",
};

/** @type {Record<string, string>} The types of message that nobody said, whose text is folded, with the fold's title. */
const FOLDED = { system: "Instructions", synthetic: "Text", compaction: "Summary" };
const LONGEST_GIST = 300;

/**
 * @param {Section} section
 * @param {number | null | undefined} position
 */
export const holds = (section, position) =>
  typeof position === "number" && section.start <= position && position <= section.end;

/** @param {{section: Section, isChosen: boolean, notes: Notes}} props */
export function SectionView({ section, isChosen, notes }) {
  const { message } = section;
  const remarks = notes.remarks.filter((remark) => remark.message === section.start);
  const forks = notes.relatives.filter((relative) => holds(section, relative.forkedAt));
  return h(
    "section",
    { "data-start": section.start, class: `${isChosen ? "chosen" : ""} ${section.isRedacted ? "masked" : ""}` },
    message?.type === "compaction" && h(CompactionLine, null),
    message ? h(MessageView, { section, message, notes }) : h(PrefaceLine, { end: section.end }),
    remarks.map((remark) => h(RemarkNote, { remark })),
    section.marks.map((mark) => h(MarkLine, { mark })),
    forks.map((fork) => h(BranchLine, { fork })),
  );
}

/** @param {Message} message */
function statusOf({ blocks, isCancelled, isFinished }) {
  if (blocks.some((block) => block.type === "error")) return "failed";
  return isCancelled ? "cancelled" : !isFinished && "unfinished";
}

/** @param {{section: Section, message: Message, notes: Notes}} props */
function MessageView({ section, message, notes }) {
  const [isRaw, setRaw] = useState(false);
  const { match } = useContext(Surroundings);
  const status = statusOf(message);
  const facts = dotted(when(message.time.created), ...message.facts, spent(message));
  const header = h(
    "header",
    null,
    h("strong", null, SPEAKERS[message.type] ?? message.type),
    status && h(Badge, { status }),
    section.isRedacted && h(Badge, { status: "redacted" }),
    h("span", { class: "facts clip", title: dotted(facts, tokensByKind(message)) }, facts),
    h("button", { type: "button", "aria-pressed": isRaw, onClick: () => setRaw(!isRaw) }, "Raw"),
    h("a", { href: linkWith({ message: section.start, panel: "evidence" }) }, "Evidence"),
    h("a", { href: linkWith({ message: section.start }), title: "A link to this message" }, `#${section.start}`),
  );

  /** @param {Extract<Block, {text: Excerpt}>} block */
  function text(block) {
    // Only a model writes Markdown. A secret that was streamed leaves stars, which that would take for its own.
    const isMarkdown =
      ["assistant", "compaction"].includes(message.type) &&
      block.type !== "steering" &&
      !(section.isRedacted && block.text.text.includes("[redacted]*"));
    const style = isMarkdown ? Prose : Typed;
    const isGrowing = !message.isFinished && block === message.blocks.at(-1);
    return h(Text, { excerpt: block.text, style: isRaw ? Raw : style, isGrowing });
  }

  /**
   * @param {string} title
   * @param {Extract<Block, {text: Excerpt}>} block
   */
  function folded(title, block) {
    const { source: name, text: start } = block.text;
    const summary = [h("span", null, title), h("span", { class: "gist clip" }, start.slice(0, LONGEST_GIST))];
    return h(Fold, { kind: "aside", name, summary, startsOpen: match?.source === name && match }, text(block));
  }

  /** @param {Block} block */
  function draw(block) {
    if (block.type === "file") return h(Attachment, { file: block });
    if (block.type === "tool") {
      return h(ToolCall, { tool: block, isRaw, isOver: message.isOver, relatives: notes.relatives });
    }
    const excerpt = block.text;
    if (block.type === "error") return h("div", { class: "failure" }, h(Text, { excerpt, style: Raw }));
    if (block.type === "compaction") {
      const encrypted = h("p", { class: "quiet" }, "The provider keeps this summary encrypted.");
      return [h(CompactionLine, null), excerpt.bytes > 0 ? folded("Summary", block) : encrypted];
    }
    if (excerpt.bytes === 0) return null;
    if (block.type === "reasoning") return folded("Thinking", block);
    if (block.type === "steering") return folded("The user, meanwhile", block);
    if (message.type in FOLDED) return folded(FOLDED[message.type], block);
    return text(block);
  }

  return h("article", { class: message.type, tabIndex: -1 }, header, message.blocks.map(draw));
}
