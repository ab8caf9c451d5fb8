// Which Markdown a reply is read as.
//
// Models write paths, formulas and logs between their Markdown, and CommonMark would drop characters from those. So a
// sign counts as markup here only where it can hardly mean anything else, and otherwise stays on the page:
//
//   2*3*4   src/*.js   __init__.py     Only stars and tildes mark text, and only around whole words.
//   C:\me\.config   &lt;               Backslashes and entities are shown as they are.
//   [ERROR]: disk_full   a[i](x)       There are no link definitions, and only a real address makes a link.
//   >= 5   >>> 1 + 1                   A quotation needs a space after its sign.
//   | `a|b` | c | d |                  A pipe in code parts no cells, and a surplus cell joins the last.

import { MarkdownIt } from "./vendor/libraries.js";

/** @typedef {ReturnType<typeof parser.parse>[number]} Token */

const parser = new MarkdownIt({ html: false, linkify: true });
parser.disable(["reference", "lheading", "entity"]);
// Without a scheme, names such as `main.rs` and `setup.py` would pass for sites.
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
parser.validateLink = (url) => /^(https?:\/\/|mailto:|data:image\/)/i.test(url);
parser.normalizeLink = (url) => url;
parser.normalizeLinkText = (text) => text;

/** These scripts put no spaces between words. */
const UNSPACED = String.raw`\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}\p{sc=Thai}\u3000-\u303f\uff00-\uffef`;
const BEFORE_MARKED = new RegExp(String.raw`[\s([{"'“‘«—–*~${UNSPACED}]`, "u");
const AFTER_MARKED = new RegExp(String.raw`[\s)\]}"'”’»—–\-.,;:!?…*~${UNSPACED}]`, "u");

parser.inline.State = class extends parser.inline.State {
  /** @type {(start: number, canSplitWord: boolean) => {can_open: boolean, can_close: boolean, length: number}} */
  scanDelims(start, canSplitWord) {
    const { can_open, can_close, length } = super.scanDelims(start, canSplitWord);
    const [before, after] = [this.src[start - 1] ?? " ", this.src[start + length] ?? " "];
    const isMarkup = this.src[start] !== "_" && before !== "/" && after !== "/";
    return {
      can_open: can_open && isMarkup && BEFORE_MARKED.test(before) && !/[.,;:)\]]/.test(after),
      can_close: can_close && isMarkup && AFTER_MARKED.test(after),
      length,
    };
  }
};

parser.inline.ruler.at("escape", (state, isSilent) => {
  if (state.src[state.pos] !== "\\") return false;
  const end = /[*`[\]\\~]/.test(state.src[state.pos + 1] ?? "") ? Math.min(state.pos + 2, state.posMax) : state.pos + 1;
  if (!isSilent) state.pending += state.src.slice(state.pos, end);
  state.pos = end;
  return true;
});

// A line keeps its break and its indent, which the style sheet shows.
parser.inline.ruler.disable("newline");

/** One of the library's own rules for blocks. @param {string} name */
const blockRule = (name) => new MarkdownIt("zero").enable(name).block.ruler.getRules("")[0];

const quotation = blockRule("blockquote");
parser.block.ruler.at(
  "blockquote",
  (state, line, ...rest) => {
    const start = state.bMarks[line] + state.tShift[line];
    return /^>(\s|$)/.test(state.src.slice(start, start + 2)) && quotation(state, line, ...rest);
  },
  { alt: ["paragraph", "blockquote", "list"] },
);

/** The parser has replaced every NUL by now, so one can stand in for a pipe. */
const HIDDEN_PIPE = "\0";
/** @type {WeakMap<object, string>} For each parse, its text with the pipes in code hidden. */
const pipeless = new WeakMap();

/** @param {string} text */
const hidePipes = (text) =>
  text.replace(/(?<!`)(`{1,3})(?!`).{1,500}?(?<!`)\1(?!`)/g, (code) => code.replace(/(?<!\\)\|/g, HIDDEN_PIPE));

const table = blockRule("table");
parser.block.ruler.at(
  "table",
  (state, ...rest) => {
    const { src, tokens } = state;
    const first = tokens.length;
    state.src = pipeless.get(state) ?? hidePipes(src);
    pipeless.set(state, state.src);
    const isTable = table(state, ...rest);

    /** @type {string[]} The cells of the row that the library has not come to. */
    let cells = [];
    for (let index = first; index < tokens.length; index++) {
      const { type, map } = tokens[index];
      if (type === "tr_open" && map) {
        const row = state.src.slice(state.bMarks[map[0]] + state.tShift[map[0]], state.eMarks[map[0]]).trim();
        cells = row.replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
      } else if (type === "inline") {
        cells.shift();
        const surplus = tokens[index + 2].type === "tr_close" ? cells : [];
        tokens[index].content = [tokens[index].content, ...surplus].join(" |").trim().replaceAll(HIDDEN_PIPE, "|");
      }
    }
    state.src = src;
    return isTable;
  },
  { alt: ["paragraph"] },
);

/** @param {string} text */
const lettersIn = (text) => text.replace(/[^\p{L}\p{N}]+/gu, "").length;

/**
 * All the text that some tokens hold.
 * @param {Token[]} tokens
 * @returns {string}
 */
function textOf(tokens) {
  const texts = tokens.map(({ type, children, content, info, attrs }) => {
    if (type === "inline") return textOf(children ?? []);
    if (type === "link_open" || type === "image") return info ? "" : content + attrs?.map(([, value]) => value);
    return type === "link_close" ? "" : content + info;
  });
  return texts.join("");
}

/**
 * The tokens of a text, or nothing if they lack some of its words, as they do when lists nest too deep.
 * @param {string} text
 */
export function parse(text) {
  const tokens = parser.parse(text, {});
  return lettersIn(textOf(tokens)) >= lettersIn(text) ? tokens : undefined;
}
