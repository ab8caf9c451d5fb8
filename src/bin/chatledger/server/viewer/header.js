// What stands above a transcript: its title, its figures, its labels, and the conversations that it is related to.

import { jumpTo, linkBackTo, linkTo, linkWith } from "./address.js";
import { ask } from "./api.js";
import { Alert, Badge, Fold } from "./controls.js";
import { Reading, useAnswer } from "./loading.js";
import { labelSearch } from "./search.js";
import { h, useContext } from "./vendor/libraries.js";
import { amount, count, dotted, number, spent, tokenKinds } from "./words.js";

/** @import { Description, Relative } from "./answers.js" */
/** @import { Failure } from "./api.js" */

const MOST_UNFOLDED_RELATIVES = 4;
const LONGEST_LABEL = 300;

/**
 * @param {object} props
 * @param {string} props.id
 * @param {string} props.title
 * @param {{value?: Description, failure?: Failure}} [props.description] A conversation that is not there has none.
 * @param {Relative[]} [props.relatives]
 * @param {string} [props.panel] The one that is open.
 * @param {{at: number, end: number}} [props.past] Unless the view is live.
 */
export function Header({ id, title, description, relatives = [], panel, past }) {
  const about = description?.value;
  const status = description?.failure?.code === "damaged" ? "damaged" : about?.status;
  const context = linkWith({ panel: panel === "context" ? undefined : "context" });
  const top = h(
    "div",
    { class: "top" },
    h("a", { class: "back button", href: linkTo(undefined), "aria-label": "All conversations" }, "←"),
    h("h1", { class: "clip", title }, title),
    h(
      "span",
      { id: "status", title: description?.failure?.message },
      status && status !== "idle" && h(Badge, { status }),
    ),
    past && h(PastButton, past),
    description && h("a", { class: "button", href: context, title: "What the model would get" }, "Context"),
  );
  if (!description) return h("header", null, top);

  const spending = about && spent(about);
  const facts = h(
    "div",
    { id: "facts" },
    h("span", { class: "quiet clip" }, dotted(about && count(about.messages, "message"), id)),
    spending && h(Fold, { kind: "spending", summary: spending }, h(Models, null)),
    Object.entries(about?.labels ?? {}).map(([name, value]) => h(Label, { key: name, name, value })),
    h(Relatives, { relatives }),
  );
  return h("header", null, top, facts);
}

/**
 * It stands in the header because a phone has no room for the slider beside a panel.
 * @param {{at: number, end: number}} props
 */
function PastButton({ at, end }) {
  const onClick = () => jumpTo({ at: undefined, message: undefined });
  const title = `As it was at position ${number(at)} of ${number(end)}. Click to go live.`;
  return h("button", { id: "past", type: "button", class: "warn", title, onClick }, `Past: #${number(at)}`);
}

function Models() {
  const reading = useContext(Reading);
  const { value: models = [], failure } = useAnswer((signal) => ask("models", reading, signal), [reading.at]);
  const rows = models.map(({ model, tokens, cost }) => ({ model, figures: { ...tokenKinds(tokens), cost } }));
  const names = Object.keys(rows[0]?.figures ?? {});
  /** @type {(row: (typeof rows)[number], name: string) => number} */
  const figure = (row, name) => /** @type {Record<string, number>} */ (row.figures)[name];
  const columns = names.filter((name) => rows.some((row) => figure(row, name) > 0));
  const head = [h("th", null, "Model"), columns.map((name) => h("th", { class: "align-right" }, name))];
  const body = rows.map((row) => {
    const cell = (/** @type {string} */ name) =>
      figure(row, name) ? (name === "cost" ? amount : number)(figure(row, name)) : "–";
    const cells = columns.map((name) => h("td", { class: "align-right" }, cell(name)));
    return h("tr", null, h("td", null, row.model || "Not named"), cells);
  });
  const table = h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, body));
  return [h(Alert, { failure }), rows.length > 0 && h("div", { class: "table" }, table)];
}

/** @param {{name: string, value: string}} props */
function Label({ name, value }) {
  if (name === "title") return null;
  if (name === "parent") return h(WayBack, { key: value, parent: value });
  // On a phone the list and a conversation take turns, so the link leaves the conversation.
  const href = linkTo(undefined, { q: labelSearch(name, value) });
  return h("a", { class: "label clip", href }, `${name}=${value}`.slice(0, LONGEST_LABEL));
}

/**
 * It leads to where the reader left the parent, or else to the call that started this subagent.
 * @param {{parent: string}} props
 */
function WayBack({ parent }) {
  const { conversationId } = useContext(Reading);
  const known = linkBackTo(parent);
  const { value } = useAnswer((signal) => (known ? undefined : ask("starter", { conversationId }, signal)), []);
  const href = known ?? linkTo(parent, { message: value ?? undefined });
  return h("a", { id: "way-back", class: "relative clip", href }, `↰ From ${parent}`);
}

/** @param {{relatives: Relative[]}} props */
function Relatives({ relatives }) {
  const links = relatives.map(({ conversationId: id, title }) =>
    h("a", { class: "relative clip", href: linkTo(id) }, `↳ ${title ?? id}`),
  );
  if (links.length <= MOST_UNFOLDED_RELATIVES) return links;
  return h(Fold, { kind: "relatives", summary: `${links.length} forks and subagents` }, links);
}
