// Finding words among the elements of a message, and colouring them with no change to those elements.

/** @import { Match } from "./answers.js" */

const MOST_HIGHLIGHTS = 500;
const MASK = "[redacted]";

/**
 * An element's text as one string, since a phrase or a name may be cut into several nodes.
 * @param {Element} element
 */
function textIn(element) {
  /** @type {{node: Node, start: number}[]} */
  const nodes = [];
  let text = "";
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    nodes.push({ node: walker.currentNode, start: text.length });
    text += walker.currentNode.textContent;
  }
  return {
    /** @param {string} word */
    startsOf(word) {
      const starts = [];
      for (let at = word ? text.indexOf(word) : -1; at >= 0; at = text.indexOf(word, at + word.length)) starts.push(at);
      return starts;
    },
    /** @param {number} at */
    continuesWord: (at) => /[a-z\d]/i.test(text[at] ?? ""),
    /** @type {(start: number, length: number) => Range} */
    range(start, length) {
      const first = nodes.findLast((it) => it.start <= start) ?? nodes[0];
      const last = nodes.findLast((it) => it.start < start + length) ?? first;
      const range = new Range();
      range.setStart(first.node, start - first.start);
      range.setEnd(last.node, start + length - last.start);
      return range;
    },
  };
}

/**
 * Where a search's match is, once the text that has it is drawn.
 * @param {HTMLElement} view
 * @param {Match | undefined} match
 */
export function rangeOfMatch(view, match) {
  const element = /** @type {HTMLElement | null} */ (view.querySelector("[data-earlier-matches]"));
  if (!match || !element) return undefined;
  const text = textIn(element);
  // Arguments are drawn with their escapes undone, and a phrase without the Markdown between its words.
  for (const word of [match.spelling, match.reading, match.reading.split(/[^\p{L}\p{N}]/u)[0]]) {
    const starts = text.startsOf(word);
    const start = starts[Number(element.dataset.earlierMatches)] ?? starts.at(-1);
    if (start !== undefined) return text.range(start, word.length);
  }
  const whole = new Range();
  whole.setStart(element, 0);
  whole.setEnd(element, element.childNodes.length);
  return whole;
}

/**
 * @param {Iterable<Element>} elements
 * @param {string[]} words
 * @param {boolean} areWhole Whether to pass over the beginnings of longer words.
 */
function rangesOf(elements, words, areWhole) {
  const ranges = [];
  for (const text of Array.from(elements, textIn)) {
    for (const word of words) {
      const starts = text.startsOf(word).filter((start) => !areWhole || !text.continuesWord(start + word.length));
      for (const start of starts.slice(0, MOST_HIGHLIGHTS - ranges.length)) ranges.push(text.range(start, word.length));
    }
  }
  return ranges;
}

/**
 * Colours a search's words in the chosen message, and the masks in each that was redacted.
 * @param {HTMLElement} view
 * @param {Match | undefined} match
 */
export function highlight(view, match) {
  // Older browsers have no highlights.
  if (!CSS.highlights) return;
  const best = rangeOfMatch(view, match);
  const others = match ? rangesOf(view.querySelectorAll(".chosen .text"), match.all, true) : [];
  CSS.highlights.set("sought", new Highlight(...(best?.startContainer instanceof Text ? [best] : []), ...others));
  CSS.highlights.set("masked", new Highlight(...rangesOf(view.querySelectorAll(".masked .text"), [MASK], false)));
}
