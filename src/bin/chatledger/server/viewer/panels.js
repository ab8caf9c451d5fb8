// The two panels beside a transcript: the evidence for a message, and what the model would get.

import { amend, go, linkWith } from "./address.js";
import { ask, getText, pathOf } from "./api.js";
import { Alert, Badge, Fold, Pager, Save } from "./controls.js";
import { Reading, useAnswer } from "./loading.js";
import { Data, Text } from "./text.js";
import { h, useContext, useLayoutEffect, useRef } from "./vendor/libraries.js";
import { count, dotted, number, size } from "./words.js";

/** @import { Answers, EventRow, Remark } from "./answers.js" */
/** @import { ComponentChildren } from "./vendor/libraries.js" */

/**
 * @param {object} props
 * @param {string} props.id
 * @param {string} props.title
 * @param {ComponentChildren} props.about
 * @param {number} [props.page] The one that is shown, from 0.
 * @param {number} [props.pages]
 * @param {ComponentChildren} [props.children]
 */
function Panel({ id, title, about, page = 0, pages = 0, children }) {
  const rows = useRef(/** @type {HTMLDivElement | null} */ (null));
  useLayoutEffect(() => rows.current?.scrollTo(0, 0), [page]);
  const close = h("a", { class: "button", href: linkWith({ panel: undefined }), "aria-label": "Close the panel" }, "✕");
  return h(
    "aside",
    { id, "aria-label": title, tabIndex: -1 },
    h("header", null, h("div", null, h("h2", null, title), h("p", { class: "quiet" }, about)), close),
    h("div", { class: "scroll", ref: rows }, children),
    h(Pager, { noun: "page", page, pages, onTurn: (to) => go({ page: to > 0 ? to + 1 : undefined }) }),
  );
}

/**
 * The events behind a message, and all others up to the next message.
 * @param {object} props
 * @param {number | undefined} props.position One in the message's section. The default is the last.
 * @param {number} props.page
 */
export function Evidence({ position, page }) {
  const reading = useContext(Reading);
  const around = position ?? reading.at;
  const { value, failure } = useAnswer(
    (signal) => ask("events", { ...reading, around, page }, signal),
    [reading.at, page],
  );
  const about = value && countsInWords(value);
  const pages = value && Math.ceil((value.own + value.others) / value.pageSize);
  return h(
    Panel,
    { id: "evidence", title: "Evidence", about, page: value?.page, pages },
    h(Alert, { failure }),
    value?.rows.map((row) => h(EventView, { key: row.position, row })),
  );
}

/** @param {Answers["events"]} counts */
function countsInWords({ own, others }) {
  if (own === 0) return `${count(others, "event")} before the first message`;
  return dotted(`${count(own, "event")} made the message`, others && `${number(others)} came with it`);
}

/** @param {{row: EventRow}} props */
function EventView({ row }) {
  const summary = [
    h("code", { class: "quiet" }, row.position),
    h("code", { class: "clip" }, row.name),
    h(
      "span",
      null,
      row.isRedacted && h(Badge, { status: "redacted" }),
      !row.isOwn && h("span", { class: "badge" }, "not in the message"),
    ),
    row.gist && h("span", { class: "gist clip" }, row.gist),
  ];
  return h(Fold, { kind: "row", summary }, h(Text, { excerpt: { ...row.line, text: "", shown: 0 }, style: Data }));
}

/**
 * The history that a provider would be sent at this position.
 * @param {{provider: string, page: number, onRemarks: (remarks: Remark[]) => void}} props
 */
export function Context({ provider, page, onRemarks }) {
  const reading = useContext(Reading);
  const { value, failure } = useAnswer(
    (signal) => ask("request", { ...reading, for: provider, page }, signal),
    [reading.at, provider, page],
  );
  useLayoutEffect(() => {
    onRemarks(value?.remarks ?? []);
    return () => onRemarks([]);
  }, [value]);

  const onChange = (/** @type {Event} */ event) =>
    amend({ for: /** @type {HTMLSelectElement} */ (event.target).value });
  const options = (value?.providers ?? [provider]).map((name) => h("option", { value: name }, name));
  const contents = () => getText(`${pathOf(reading.conversationId)}/context`, { at: reading.at, for: provider });
  const about = dotted(
    `At position ${number(reading.at)}`,
    value && count(value.count, "item"),
    value && size(value.bytes),
  );
  const pages = value && Math.ceil(value.count / value.pageSize);
  return h(
    Panel,
    { id: "context", title: "What the model would get", about, page: value?.page, pages },
    h(
      "div",
      { class: "choice" },
      h("select", { "aria-label": "Provider", value: provider, onChange }, options),
      h(Save, { label: "Save as JSON", name: `${reading.conversationId}.${provider}.json`, contents }),
    ),
    h(Alert, { failure }),
    value && h(Remarks, { request: value }),
    value?.items.map(({ name, gist, json }, index) => {
      const summary = [
        h("code", { class: "quiet" }, value.page * value.pageSize + index + 1),
        h("code", { class: "clip" }, name),
        h("span", { class: "quiet" }, size(json.bytes)),
        gist && h("span", { class: "gist clip" }, gist),
      ];
      return h(Fold, { key: json.source, kind: "row", summary }, h(Text, { excerpt: json, style: Data }));
    }),
  );
}

/** @param {{request: Answers["request"]}} props */
function Remarks({ request: { remarks, repairCount, pendingCount, page } }) {
  if (remarks.length === 0) return h("p", { class: "note good" }, "No repair was needed.");
  const title = dotted(
    repairCount && count(repairCount, "repair"),
    pendingCount && count(pendingCount, "pending call"),
    repairCount + pendingCount > remarks.length && `the last ${number(remarks.length)} are listed`,
  );
  const links = remarks.map(({ kind, text, position, message }) => {
    const href = linkWith({ message, page: page > 0 ? page + 1 : undefined });
    return h("a", { class: "repair", href }, h("strong", null, kind), ` #${position} `, text);
  });
  return h(Fold, { kind: "repairs", summary: title, startsOpen: links.length <= 10 }, links);
}
