// The list of conversations, and of the messages that a search finds.

import { linkTo, linkWith } from "./address.js";
import { ask } from "./api.js";
import { Alert, Badge, Fold } from "./controls.js";
import { useAnswer, within } from "./loading.js";
import { SearchForm, wantedBy } from "./search.js";
import { h, useState } from "./vendor/libraries.js";
import { count, day, dotted, number, spent, when } from "./words.js";

/** @import { Address } from "./address.js" */
/** @import { Family, Hit, Row } from "./answers.js" */

const PAGE = 50;
/** The pause between refreshes. Words cost the server a pass over its catalog, and a tab in the back can wait. */
const LIST_MS = 3000;
const SLOW_MS = 15_000;
/** The pause between looks at whether what is listed has changed, which cost next to nothing. */
const CHECK_MS = 700;
const PATIENCE_MS = 60_000;
/** Proxies refuse an address that is much longer. */
const MOST_ADDRESS_BYTES = 4000;
/** These labels have places of their own in a row. */
const PLACED_LABELS = ["directory", "project", "source", "parent"];
const PLURALS = { fork: "forks", subagent: "subagents", "subagent or fork": "subagents or forks" };

/** @param {{address: Address}} props */
export function Finder({ address }) {
  return [h(SearchForm, { address }), h(Results, { key: JSON.stringify(wantedBy(address)), address })];
}

/** @param {{address: Address}} props */
function Results({ address }) {
  const wanted = wantedBy(address);
  const [limit, setLimit] = useState(PAGE);
  const [hitLimit, setHitLimit] = useState(PAGE);
  const pause = () => (wanted.q || document.hidden ? SLOW_MS : LIST_MS);
  const found = useAnswer((signal) => ask("find", { ...wanted, limit }, within(PATIENCE_MS, signal)), [limit], pause);
  const hits = useAnswer(
    (signal) => (wanted.q ? ask("hits", { ...wanted, limit: hitLimit }, signal) : undefined),
    [hitLimit],
    pause,
  );
  const { conversations: families = [], labels = [], terms = [] } = found.value ?? {};
  useWatch(families, found.refresh);
  useWatch(hits.value?.map((hit) => hit.conversation) ?? [], hits.refresh);

  const words = terms.flatMap((term) => term.replace(/"|\*+$/g, " ").split(/\s+/)).filter(Boolean);
  const isSearching = Boolean(wanted.q) && !hits.value && !hits.failure;
  const isEmpty = found.value && families.length === 0 && !isSearching && !hits.value?.length && !hits.failure;
  const isEverything = Object.values(wanted).every((value) => value === undefined);
  const emptiness = isEverything ? "No conversations yet. Add some with “chatledger import”." : "Nothing was found.";
  const more = (/** @type {() => void} */ onClick) => h("button", { type: "button", onClick }, "Show more");
  return h(
    "div",
    { class: "scroll", onKeyDown: stepThroughRows },
    h(Alert, { failure: found.failure ?? hits.failure }),
    labels.length > 0 && h(LabelNote, { labels, terms }),
    terms.length > 0 && families.length > 0 && h("h2", null, "Conversations"),
    h(
      "ul",
      { id: "list" },
      families.map((family) => h(FamilyView, { key: family.conversationId, family, words, address })),
    ),
    found.value?.hasMore && more(() => setLimit(limit + PAGE)),
    Boolean(hits.value?.length) && h("h2", null, "Messages"),
    h(
      "ul",
      { id: "hits" },
      hits.value?.map((hit) => h(HitView, { key: `${hit.message} ${hit.conversation.conversationId}`, hit, address })),
    ),
    hits.value?.length === hitLimit && more(() => setHitLimit(hitLimit + PAGE)),
    isSearching && h("p", { class: "note" }, "Searching the messages…"),
    isEmpty && h("p", { id: "no-rows", class: "note" }, emptiness),
  );
}

/**
 * Calls `onChange` soon after one of some conversations was written, which a removal of its text is too.
 * @param {Row[]} rows
 * @param {() => void} onChange
 */
function useWatch(rows, onChange) {
  /** @param {AbortSignal} signal */
  async function check(signal) {
    const unchecked = [...new Map(rows.map((row) => [row.conversationId, row.position]))];
    while (unchecked.length > 0) {
      let bytes = 0;
      const tooMany = unchecked.findIndex(([id]) => (bytes += encodeURIComponent(id).length + 4) > MOST_ADDRESS_BYTES);
      const some = unchecked.splice(0, tooMany < 0 ? Infinity : Math.max(1, tooMany));
      const ends = await ask("ends", { id: some.map(([id]) => id) }, within(PATIENCE_MS, signal));
      if (some.some(([, position], index) => position !== ends[index])) return onChange();
    }
  }
  useAnswer(check, [], () => (document.hidden ? LIST_MS : CHECK_MS));
}

/** @param {KeyboardEvent} event */
function stepThroughRows(event) {
  const direction = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!direction) return;
  event.preventDefault();
  const rows = [
    .../** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("#search, nav li :is(a, summary)")),
  ];
  rows[rows.indexOf(/** @type {HTMLElement} */ (event.target)) + direction]?.focus();
}

/** @param {{labels: string[], terms: string[]}} props */
function LabelNote({ labels, terms }) {
  const q = [...labels.map((label) => `"${label.replaceAll('"', "")}"`), ...terms].join(" ");
  const asText = h("a", { href: linkWith({ q }) }, "Search for it as text");
  return h(
    "p",
    { id: "label-note", class: "quiet" },
    "With the label ",
    h("bdi", null, labels.join(" ")),
    ". ",
    asText,
  );
}

/**
 * An import gives the label `parent` to both kinds, and only Claude Code's IDs tell them apart.
 * @param {Row} row
 */
function kindOf({ parent, conversationId }) {
  if (parent?.isForked) return "fork";
  return conversationId.startsWith("agent-") ? "subagent" : "subagent or fork";
}

/** @param {{family: Family, words: string[], address: Address}} props */
function FamilyView({ family, words, address }) {
  const { members } = family;
  const kinds = Map.groupBy(members, kindOf);
  const summary = dotted(
    ...[...kinds].map(([kind, { length }]) => `${number(length)} ${length > 1 ? PLURALS[kind] : kind}`).toSorted(),
  );
  const startsOpen = members.some((member) => member.conversationId === address.id);
  const rows = members.map((row) => h("li", { key: row.conversationId }, h(RowLink, { row, words, address })));
  return h(
    "li",
    null,
    h(RowLink, { row: family, words, address }),
    members.length > 0 && h(Fold, { kind: "members", summary, startsOpen }, h("ul", null, rows)),
  );
}

/** @param {{row: Row, words: string[], address: Address}} props */
function RowLink({ row, words, address }) {
  const { conversationId: id, title, damage } = row;
  const labels = Object.entries(row.labels).filter(([key]) => !PLACED_LABELS.includes(key));
  const details = dotted(...labels.map(([key, value]) => `${key}=${value}`), title && id);
  return h(
    "a",
    { href: linkTo(id), "aria-current": id === address.id ? "page" : undefined },
    h("div", { class: "top" }, h("strong", { class: "clip" }, marked(title || id, words)), h(StatusBadge, { row })),
    h(Whereabouts, { row, words }),
    h(
      "div",
      { class: "quiet clip", title: damage ?? details },
      marked(damage ?? dotted(count(row.messages, "message"), spent(row), details), words),
    ),
  );
}

/** @param {{row: Row}} props */
function StatusBadge({ row }) {
  const status = row.damage ? "damaged" : row.status;
  return ["idle", "completed"].includes(status) ? null : h(Badge, { status });
}

/**
 * The day, the project and the source, which wrap where a line would cut them off.
 * @param {{row: Row, words: string[]}} props
 */
function Whereabouts({ row, words }) {
  const { activeAt, labels, parent } = row;
  const project = labels.project ?? labels.directory?.split(/[/\\]/).findLast(Boolean);
  return h(
    "div",
    { class: "whereabouts quiet" },
    h("time", { title: when(activeAt) }, day(activeAt)),
    project && h("span", { class: "project clip", title: labels.directory }, marked(project, words)),
    labels.source && h("span", { class: "clip" }, marked(labels.source, words)),
    parent && h("span", { title: `Of ${parent.id}` }, kindOf(row)),
  );
}

/** @param {{hit: Hit, address: Address}} props */
function HitView({ hit: { conversation: row, message, snippet }, address }) {
  const isOpen = row.conversationId === address.id && (message ?? undefined) === address.message;
  const pieces = snippet.map((piece, index) => (index % 2 === 1 ? h("mark", null, piece) : piece));
  const place = message === null ? "Its title" : dotted(row.title ?? row.conversationId, `#${message}`);
  const link = h(
    "a",
    {
      href: linkTo(row.conversationId, { message: message ?? undefined }),
      "aria-current": isOpen ? "page" : undefined,
    },
    h("div", { class: "snippet" }, pieces),
    h("div", { class: "top" }, h("span", { class: "quiet clip" }, place), row.damage && h(StatusBadge, { row })),
    h(Whereabouts, { row, words: [] }),
  );
  return h("li", null, link);
}

/**
 * A text with the words marked in it, in any case.
 * @param {string} whole Only as much is used as a line can show.
 * @param {string[]} words
 */
function marked(whole, words) {
  const text = whole.slice(0, 500);
  if (words.length === 0) return text;
  const pattern = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")).join("|");
  const pieces = text.split(new RegExp(`(${pattern})`, "i"));
  return pieces.map((piece, index) => (index % 2 === 1 ? h("mark", null, piece) : piece));
}
