// Markdown and code. The libraries only cut text into tokens. The elements are made here, from a fixed list, and no
// markup is ever parsed, so HTML in a conversation is text like any other.

import { parse } from "./grammar.js";
import { h, highlighter, useMemo } from "./vendor/libraries.js";
import { dotted } from "./words.js";

/** @import { ComponentChildren } from "./vendor/libraries.js" */
/** @import { Token } from "./grammar.js" */
/** @typedef {ReturnType<typeof highlighter.highlight>["children"][number]} CodeNode */

const PLAIN_TAGS = new Set("p h1 h2 h3 h4 h5 h6 blockquote ol strong em s thead tbody tr".split(" "));
/** Emphasis can be nested without end, and drawing recurses. */
const DEEPEST = 40;
/** A grammar's patterns can take quadratic time. */
const LONGEST_COLOURED = 16_000;

/** @param {{text: string}} props */
export function Markdown({ text }) {
  return useMemo(() => {
    const tokens = parse(text);
    if (!tokens) return h("p", { class: "typed" }, text);
    const lines = text.split(/\r\n?|\n/);
    const starts = tokens.flatMap((token, index) => (token.level === 0 && token.nesting >= 0 ? [index] : []));
    const blocks = starts.map((start, index) => {
      const source = lines.slice(...(tokens[start].map ?? [])).join("\n");
      return h(Block, { tokens: tokens.slice(start, starts[index + 1]), source });
    });
    return h("div", { class: "markdown" }, blocks);
  }, [text]);
}

/**
 * A paragraph, a table or the like. While a reply streams, only its last is drawn again.
 * @param {{tokens: Token[], source: string}} props
 */
function Block({ tokens, source }) {
  return useMemo(() => elements(tokens), [source]);
}

/**
 * Turns a flat list, in which tokens open and close elements, into a tree.
 * @param {Token[]} tokens
 * @returns {ComponentChildren[]}
 */
function elements(tokens) {
  /** @type {ComponentChildren[][]} The children of the root, and of each element that is open. */
  const levels = [[]];
  /** @type {Token[]} */
  const openers = [];
  let tooDeep = 0;
  for (const token of tokens) {
    if (token.nesting === 0) {
      levels[openers.length].push(leaf(token));
    } else if (tooDeep > 0 || (token.nesting === 1 && openers.length === DEEPEST)) {
      tooDeep += token.nesting;
    } else if (token.nesting === 1) {
      openers.push(token);
      levels.push([]);
    } else {
      const element = container(/** @type {Token} */ (openers.pop()), levels.pop());
      levels[openers.length].push(element);
    }
  }
  return levels[0];
}

/**
 * @param {Token} token
 * @param {ComponentChildren} children
 */
function container(token, children) {
  const attribute = (/** @type {string} */ name) => String(token.attrGet(name) ?? "");
  switch (token.tag) {
    case "a":
      return h(OutsideLink, { url: attribute("href"), title: attribute("title") }, children);
    case "ul":
      return h("ul", { "data-sign": token.markup }, children);
    case "li":
      // Each item keeps the number that it was given.
      return h("li", { dir: "auto", value: token.info ? Number(token.info) : undefined }, children);
    case "table":
      return h("div", { class: "table" }, h("table", null, children));
    case "th":
    case "td":
      return h(token.tag, { class: attribute("style").replace("text-align:", "align-") }, children);
    default:
      return PLAIN_TAGS.has(token.tag) && !token.hidden ? h(token.tag, { dir: "auto" }, children) : children;
  }
}

/** @param {Token} token */
function leaf(token) {
  switch (token.type) {
    case "inline":
      return elements(token.children ?? []);
    case "code_inline":
      return h("code", null, token.content);
    case "fence":
    case "code_block": {
      const info = token.info.trim();
      const code = h(Code, { text: token.content.replace(/\n$/, ""), language: info.split(/\s/)[0] });
      return info && !highlighter.registered(info) ? [h("div", { class: "quiet" }, info), code] : code;
    }
    case "hr":
      return h("hr", null);
    case "image": {
      const url = String(token.attrGet("src"));
      if (url.startsWith("data:image/")) return h("img", { class: "picture", src: url, alt: token.content });
      return h(OutsideLink, { url }, `Image, not loaded: ${token.content || url}`);
    }
    default:
      return token.content;
  }
}

/**
 * A link to another site, which is asked for nothing until the reader clicks. Any other address is only shown.
 * @param {{url: string, title?: string, children?: ComponentChildren}} props
 */
export function OutsideLink({ url, title, children }) {
  const text = [children].flat(2).some(Boolean) ? children : url;
  if (!/^(https?:\/\/|mailto:)/i.test(url)) return h("span", { class: "unlinked", title: url }, text);
  return h("a", { href: url, title: dotted(title, url), target: "_blank", rel: "noopener noreferrer" }, text);
}

/** @param {{text: string, language?: string}} props */
export function Code({ text, language = "" }) {
  return useMemo(() => {
    const isColoured = text.length <= LONGEST_COLOURED && highlighter.registered(language);
    return h("pre", { class: "code" }, isColoured ? highlighter.highlight(language, text).children.map(span) : text);
  }, [text, language]);
}

/**
 * @param {CodeNode} node
 * @returns {ComponentChildren}
 */
function span(node) {
  if (node.type !== "element") return node.type === "text" ? node.value : null;
  return h("span", { class: [node.properties.className].flat().join(" ") }, node.children.map(span));
}
