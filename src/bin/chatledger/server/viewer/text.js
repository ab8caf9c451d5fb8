// A text of any length. The page holds its start, and more only as the reader asks, a search leads or a reply streams.

import { ask } from "./api.js";
import { Alert, Save } from "./controls.js";
import { indented, isJson } from "./json.js";
import { Reading, useAnswer } from "./loading.js";
import { Code, Markdown } from "./markdown.js";
import { createContext, h, useContext, useLayoutEffect, useMemo, useRef, useState } from "./vendor/libraries.js";
import { size } from "./words.js";

/** @import { Excerpt, Match } from "./answers.js" */
/** @import { ComponentType } from "./vendor/libraries.js" */

/** @typedef {ComponentType<{text: string, isWhole: boolean}>} Style A way to draw a text, or its start. */
/** @typedef {{from: number, to: number}} Stretch In bytes. */

/** A browser lays out this much in a blink, even as one line. */
const STEP_BYTES = 64 << 10;
/** Of a longer reply that is streaming, the page holds only the end. */
const MOST_STREAMED_BYTES = 4 * STEP_BYTES;
/** A match needs this much after it to be read. */
const AFTER_MATCH_BYTES = 256;

/** The match of the search, if there is one, and what the transcript must hear of. */
export const Surroundings = createContext({
  match: /** @type {Match | undefined} */ (undefined),
  onMatchDrawn() {},
  onGrown() {},
});

/** @type {Style} */
export const Raw = ({ text }) => h("pre", { class: "raw" }, text);

/** @type {Style} Every character and space, in the letters of prose. */
export const Typed = ({ text }) => h("p", { class: "typed", dir: "auto" }, text);

/** @type {Style} */
export const Prose = ({ text }) => h(Markdown, { text });

/** @type {Style} JSON is laid out, and anything else stays as it is. */
export const Data = ({ text, isWhole }) =>
  useMemo(
    () => h(Code, isJson(text, isWhole) ? { text: indented(text), language: "json" } : { text }),
    [text, isWhole],
  );

/** @param {{excerpt: Excerpt, style: Style, isGrowing?: boolean}} props */
export function Text({ excerpt, style, isGrowing = false }) {
  const { source, shown, bytes } = excerpt;
  const reading = useContext(Reading);
  const { match, onMatchDrawn, onGrown } = useContext(Surroundings);
  const ownMatch = match?.source === source ? match : undefined;
  const element = useRef(/** @type {HTMLDivElement | null} */ (null));

  // An excerpt with no text at all is only there to be fetched.
  const [asked, setAsked] = useState(shown === 0 && !isGrowing ? { from: 0, to: STEP_BYTES } : undefined);
  useLayoutEffect(() => {
    if (ownMatch && ownMatch.offset + AFTER_MATCH_BYTES > shown) setAsked(around(ownMatch.offset));
  }, [ownMatch]);
  const hasStreamed = useRef(false);
  hasStreamed.current ||= isGrowing;
  const wanted = shown === bytes ? undefined : (asked ?? (hasStreamed.current ? streamed(bytes) : undefined));

  const to = wanted && Math.min(wanted.to, bytes);
  const from = wanted && (wanted.from < bytes ? wanted.from : 0);
  const { value: loaded, failure } = useAnswer(
    async (signal) => {
      if (from === undefined || to === undefined) return undefined;
      return { from, to, text: await ask("text", { ...reading, source, from, to }, signal) };
    },
    [source, from, to, wanted && bytes, wanted && excerpt.text],
  );
  const drawn = (wanted && loaded) || { from: 0, to: shown, text: excerpt.text };

  // A stretch from the middle begins anywhere, so nothing can be said of its structure. It stays raw once the reader
  // has gone back to the start, or all would move.
  const isRaw = useRef(false);
  isRaw.current = Boolean(wanted) && (isRaw.current || drawn.from > 0);
  usePlaceKept(element, drawn);
  useLayoutEffect(() => {
    if (wanted?.to === Infinity) onGrown();
  }, [loaded]);

  const hasMatch = ownMatch && drawn.from <= ownMatch.offset && ownMatch.offset < drawn.to;
  const earlierMatches = useMemo(() => (hasMatch ? countEarlier(ownMatch, drawn) : undefined), [ownMatch, drawn.text]);
  useLayoutEffect(() => {
    if (hasMatch) onMatchDrawn();
  }, [hasMatch, ownMatch]);

  /** @type {(label: string, stretch: Stretch) => import("./vendor/libraries.js").ComponentChildren} */
  const offer = (label, stretch) => h("button", { type: "button", onClick: () => setAsked(stretch) }, label);
  const left = wanted?.to === Infinity ? 0 : bytes - drawn.to;
  const earlier = { from: Math.max(0, drawn.from - STEP_BYTES), to: wanted?.to ?? shown };
  const contents = () => ask("text", { ...reading, source });
  return h(
    "div",
    { class: "text", ref: element },
    drawn.from > 0 && h("div", { class: "more" }, offer("Show earlier", earlier), `${size(drawn.from)} before this`),
    h(
      "div",
      { "data-earlier-matches": earlierMatches },
      h(isRaw.current ? Raw : style, { text: drawn.text, isWhole: drawn.from === 0 && drawn.to === bytes }),
    ),
    h(Alert, { failure }),
    (left > 0 || drawn.from > 0) &&
      h(
        "div",
        { class: "more" },
        left > 0 && offer("Show more", { from: drawn.from, to: drawn.to + STEP_BYTES }),
        left > STEP_BYTES && offer("Show the end", { from: bytes - STEP_BYTES, to: bytes }),
        h(Save, { label: "Save all", name: `${source.replaceAll("/", "-")}.txt`, contents }),
        left > 0 && `${size(left)} more`,
      ),
  );
}

/**
 * It begins with the text if that is near, which keeps its structure.
 * @param {number} offset
 */
const around = (offset) => ({ from: offset < STEP_BYTES ? 0 : offset - STEP_BYTES / 2, to: offset + STEP_BYTES / 2 });

/**
 * Its start moves in whole steps, and so seldom.
 * @param {number} bytes
 */
const streamed = (bytes) => ({
  from: Math.max(0, Math.ceil((bytes - MOST_STREAMED_BYTES) / STEP_BYTES) * STEP_BYTES),
  to: Infinity,
});

/**
 * How often a match's spelling comes before it. That finds it again among the elements.
 * @param {Match} match
 * @param {{from: number, text: string}} drawn
 */
function countEarlier({ offset, spelling }, { from, text }) {
  const before = new TextEncoder().encode(text).subarray(0, offset - from);
  return new TextDecoder().decode(before).split(spelling).length - 1;
}

/**
 * Keeps the line that is being read where it is when text is added above it, and goes to the end when asked to.
 * @param {{current: HTMLElement | null}} element
 * @param {Stretch} drawn
 */
function usePlaceKept(element, { from, to }) {
  const last = useRef({ from, to, height: 0 });
  useLayoutEffect(() => {
    const before = last.current;
    // Only a stretch from the middle has anything to keep, and measuring costs a layout.
    const block = from > 0 || before.from > 0 ? element.current?.querySelector("pre") : undefined;
    last.current = { from, to, height: block?.scrollHeight ?? 0 };
    if (!block) return;
    const scrollsItself = block.scrollHeight > block.clientHeight;
    const scroller = scrollsItself ? block : block.closest(".scroll");
    if (scroller && from < before.from && to === before.to) scroller.scrollTop += block.scrollHeight - before.height;
    if (from >= before.to && scrollsItself) block.scrollTop = block.scrollHeight;
    else if (from >= before.to) element.current?.scrollIntoView({ block: "end" });
  }, [from, to]);
}
