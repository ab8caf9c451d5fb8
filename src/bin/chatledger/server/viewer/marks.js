// What happened between messages: forks, rewinds, failed runs and the like.

import { linkTo, linkWith } from "./address.js";
import { h } from "./vendor/libraries.js";
import { by, number } from "./words.js";

/** @import { Mark, Relative, Remark } from "./answers.js" */
/** @import { ComponentChildren } from "./vendor/libraries.js" */

/** @type {Record<string, string>} */
const OUTCOMES = { failed: "The run failed", denied: "The run was denied", cancelled: "The run was cancelled" };

/**
 * @param {string} classes
 * @param {...ComponentChildren} words
 */
const line = (classes, ...words) => h("p", { class: `mark ${classes}` }, h("span", null, ...words));

/** @param {{mark: Mark}} props */
export function MarkLine({ mark }) {
  const before = mark.position - 1;
  switch (mark.type) {
    case "fork": {
      const parent = mark.parent
        ? h("a", { href: linkTo(mark.parent, { message: before }) }, mark.parent)
        : "another conversation";
      return line("fork", "Forked from ", parent, ` at position ${number(before)}`);
    }
    case "rewind":
    case "hidden": {
      const link = h("a", { href: linkWith({ at: before, message: before }) }, "See what was here");
      return line("rewind", mark.type === "hidden" ? "A message was hidden. " : "Rewound. ", link);
    }
    case "deleted":
      return line("deleted", `All up to position ${number(mark.position)} was deleted`);
    case "redacted":
      return line(
        "redacted warn",
        "Secrets were masked in earlier events",
        by(mark.by),
        mark.reason && `: ${mark.reason}`,
      );
    case "sub-run":
      return line("sub-run", "The subagent ", h("bdi", null, mark.agent), " starts");
    case "run-ended": {
      if (mark.outcome === "cancelled" && (mark.reason ?? "cancelled") === "cancelled") {
        return line("run-ended", OUTCOMES.cancelled);
      }
      const why = mark.reason ? `: ${mark.reason}` : ", with no reason given";
      return line(mark.outcome === "cancelled" ? "run-ended" : "run-ended bad", OUTCOMES[mark.outcome], why);
    }
    case "cancellation-requested":
      return line("cancellation warn", "The run was asked to stop", by(mark.by));
    case "approval-requested":
      return line("approval warn", "The run asks for a decision");
    case "decided":
      return line("approval", `The decision: ${mark.decision}`);
  }
}

/** @param {{end: number}} props The last position before the first message. */
export function PrefaceLine({ end }) {
  const link = h("a", { href: linkWith({ message: end, panel: "evidence" }) }, "Events before the first message");
  return h("p", { class: "preface" }, link);
}

export function CompactionLine() {
  return line("compacted", "From here on, the model gets a summary of earlier messages");
}

/** @param {{fork: Relative}} props */
export function BranchLine({ fork: { conversationId: id, forkedAt } }) {
  return line(
    "branch",
    "The fork ",
    h("a", { href: linkTo(id, { message: forkedAt ?? undefined }) }, id),
    " starts here",
  );
}

/** @param {{remark: Remark}} props */
export function RemarkNote({ remark }) {
  return h("p", { class: "repair" }, h("strong", null, remark.kind), " ", remark.text);
}
