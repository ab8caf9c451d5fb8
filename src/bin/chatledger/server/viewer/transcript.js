// The transcript: a window of sections, and the reader's place in it.
//
// One rule keeps the window current. Whenever the position changes, the reader nears an edge, or a jump is made, the
// page asks for the sections around one position. That position is the target of the jump; else the end, if the reader
// is there; else the first section that the reader can see.
//
// Another keeps the place. It is noted before each drawing and after each scroll, and gone back to after each drawing
// and whenever the view changes its size. A reader at the end has no place, and so follows what is written.

import { amend, jumpTo, noteTop } from "./address.js";
import { ask } from "./api.js";
import { Alert } from "./controls.js";
import { highlight, rangeOfMatch } from "./highlights.js";
import { useKeys } from "./keys.js";
import { Reading, useAnswer } from "./loading.js";
import { holds, SectionView } from "./message.js";
import { belowView, isAtBottom, placeIn, reveal, revealRange, scrollBack, scrollToTop, spellTop } from "./scrolling.js";
import { Surroundings } from "./text.js";
import { h, useContext, useLayoutEffect, useMemo, useRef, useState } from "./vendor/libraries.js";
import { Windows } from "./window.js";

/** @import { Notes } from "./message.js" */
/** @import { Place, Top } from "./scrolling.js" */

const EDGE_PX = 800;
/** Browsers limit how often a page may change its address. */
const ADDRESS_MS = 350;

/**
 * Where the transcript is told to go. Each new object is a new order, even for the same position.
 * @typedef {object} Jump
 * @property {number} [position] That of the chosen message. The default is the end.
 * @property {Top} [top] Where to scroll to instead.
 */

/**
 * What outlasts the transcript when a redaction makes the page read everything again.
 * @typedef {object} Bookmark
 * @property {string} [cameFrom] The conversation that the reader was in before.
 * @property {Jump} [jump] The last that was made.
 * @property {string} [awaited] The search whose match the jump has yet to reach.
 * @property {Place} [place] The reader's, unless that is the end.
 * @property {string} [arrival] The top that the chosen message alone leads to.
 */

/**
 * @param {object} props
 * @param {Jump} props.jump
 * @param {Bookmark} props.bookmark
 * @param {Notes} props.notes
 * @param {string | undefined} props.q
 * @param {(isFollowing: boolean) => void} props.onFollowing
 */
export function Transcript({ jump, bookmark, notes, q, onFollowing }) {
  const reading = useContext(Reading);
  const view = useRef(/** @type {HTMLDivElement | null} */ (null));
  const viewSize = useRef("");
  const [windows] = useState(() => new Windows());

  const answer = useAnswer(
    async (signal) => {
      notePlace();
      const around = bookmark.jump === jump ? bookmark.place?.start : (jump.top?.start ?? jump.position);
      return { ...(await windows.load(reading, Math.min(around ?? Infinity, reading.at), signal)), jump };
    },
    [reading.at, jump],
  );
  const shown = answer.value;
  const sections = shown?.sections ?? [];
  const drawn = useRef(shown);
  const match = useMatch(jump, q);
  const updateAddress = useTopInAddress(reading.conversationId, jump, bookmark);

  function notePlace() {
    if (!view.current || !drawn.current) return;
    // Lines that have just been broken anew say nothing of where the reader was.
    const size = `${view.current.clientWidth} ${view.current.clientHeight}`;
    if (size !== viewSize.current && viewSize.current) scrollBack(view.current, bookmark.place);
    viewSize.current = size;
    bookmark.place = isAtBottom(view.current) && !drawn.current.hasLater ? undefined : placeIn(view.current);
  }

  function onMoved() {
    notePlace();
    updateAddress();
    onFollowing(!bookmark.place && !answer.failure);
  }

  /** The link by which the reader left for a subagent, and has now come back from. */
  function linkToLast() {
    const links = [...(view.current?.querySelectorAll(".started") ?? [])];
    return links.find((link) => link.getAttribute("data-id") === bookmark.cameFrom);
  }

  /** Goes where the jump leads, as far as that is drawn by now. */
  function arrive() {
    if (!view.current) return;
    const range = rangeOfMatch(view.current, match);
    const chosen = view.current.querySelector(".chosen");
    const wayOut = linkToLast();
    if (jump.top) scrollToTop(view.current, jump.top);
    else if (chosen) reveal(view.current, wayOut && chosen.contains(wayOut) ? wayOut : chosen);
    else scrollBack(view.current);
    if (range && !jump.top) revealRange(view.current, range);

    if (wayOut || (bookmark.jump && bookmark.jump !== jump)) bookmark.cameFrom = undefined;
    bookmark.jump = jump;
    bookmark.awaited = range ? undefined : q;
    notePlace();
    bookmark.arrival = jump.top ? undefined : spellTop(bookmark.place);
    const fold = range?.startContainer.parentElement?.closest("details")?.querySelector("summary");
    takeFocus(fold ?? wayOut ?? chosen?.querySelector("article") ?? view.current);
  }

  // The links to subagents may be drawn a moment after their calls.
  const relativeCount = useRef(0);
  const hasNewRelatives = relativeCount.current === 0 && notes.relatives.length > 0;
  relativeCount.current = notes.relatives.length;

  // This runs while the page still shows what was drawn before.
  notePlace();
  useLayoutEffect(() => {
    drawn.current = shown;
    if (!view.current || !shown) return;
    if (shown.jump === jump && (bookmark.jump !== jump || (hasNewRelatives && linkToLast()))) arrive();
    else scrollBack(view.current, bookmark.place);
    onMoved();
  });

  const latest = useRef({ onMoved, arrive, match, jump, q });
  latest.current = { onMoved, arrive, match, jump, q };
  useLayoutEffect(() => {
    const element = /** @type {HTMLDivElement} */ (view.current);
    const resizes = new ResizeObserver(() => latest.current.onMoved());
    for (const box of [element, ...element.children]) resizes.observe(box);
    // Texts and folds are drawn again without the transcript.
    const changes = new MutationObserver(() => highlight(element, latest.current.match));
    changes.observe(element, { subtree: true, childList: true, characterData: true, attributes: true });
    return () => [resizes, changes].forEach((observer) => observer.disconnect());
  }, []);

  const surroundings = useMemo(
    () => ({
      match,
      onMatchDrawn() {
        // A match is also drawn when the reader scrolls back to it, or types another search.
        const now = latest.current;
        if (bookmark.jump === now.jump && bookmark.awaited === now.q) now.arrive();
      },
      onGrown: () => view.current && scrollBack(view.current, bookmark.place),
    }),
    [match],
  );

  function onScroll() {
    if (!view.current || !shown) return;
    onMoved();
    const needsEarlier = shown.hasEarlier && view.current.scrollTop < EDGE_PX;
    const needsLater = shown.hasLater && belowView(view.current) < EDGE_PX;
    if (needsEarlier || needsLater) answer.refresh();
  }

  /** @param {1 | -1} direction */
  function step(direction) {
    const messages = sections.filter((section) => section.message);
    const index = messages.findIndex((section) => holds(section, jump.position));
    const nearest = messages.find((section) => section.start === bookmark.place?.start) ?? messages.at(-1);
    const next = index < 0 ? nearest : messages[index + direction];
    view.current?.focus({ preventScroll: true });
    if (next) amend({ message: next.start });
  }
  useKeys({ j: () => step(1), k: () => step(-1) });
  // The browser's own would reach only the ends of the window.
  const [start, end] = [() => jumpTo({ message: 1 }), () => jumpTo({ message: undefined })];
  useKeys({ Home: start, End: end, "Control+Home": start, "Control+End": end }, "aside *, pre, #slider");

  const isEmpty = shown && !shown.hasEarlier && !shown.hasLater && sections.every((section) => !section.message);
  const content = h(
    Surroundings.Provider,
    { value: surroundings },
    h("p", { class: "edge", hidden: !shown?.hasEarlier }, "Loading earlier messages…"),
    sections.map((section) =>
      h(SectionView, { key: section.start, section, isChosen: holds(section, jump.position), notes }),
    ),
    h("p", { class: "edge", hidden: !shown?.hasLater }, "Loading later messages…"),
    isEmpty && h("p", { class: "edge" }, "There are no messages at this position."),
  );
  const region = { id: "transcript", class: "scroll", tabIndex: 0, role: "region", "aria-label": "Transcript" };
  return [
    // That the server is away is said once, above the conversation.
    answer.failure?.code !== "unreachable" && h(Alert, { failure: answer.failure }),
    h("div", { ...region, ref: view, onScroll }, h("div", null, content)),
  ];
}

/**
 * Where the search has its match in the chosen message.
 * @param {Jump} jump
 * @param {string | undefined} q
 */
function useMatch(jump, q) {
  const reading = useContext(Reading);
  const { value } = useAnswer(
    async (signal) => {
      if (!q || jump.position === undefined) return undefined;
      return { jump, q, match: await ask("locate", { ...reading, around: jump.position, q }, signal) };
    },
    [jump, q],
  );
  return (value?.jump === jump && value.q === q && value.match) || undefined;
}

/**
 * Keeps the reader's place in the address. It gives what to call when either may have changed.
 * @param {string} id
 * @param {Jump} jump
 * @param {Bookmark} bookmark
 */
function useTopInAddress(id, jump, bookmark) {
  const timer = useRef(0);
  const write = useRef(() => {});
  write.current = () => {
    if (bookmark.jump !== jump) return;
    const top = spellTop(bookmark.place);
    const isImplied = top === (jump.position === undefined ? "end" : bookmark.arrival);
    noteTop(id, isImplied ? undefined : top);
  };
  useLayoutEffect(() => {
    // A click may leave the conversation before the timer is due.
    const onClick = () => write.current();
    addEventListener("click", onClick, { capture: true });
    return () => {
      removeEventListener("click", onClick, { capture: true });
      clearTimeout(timer.current);
    };
  }, []);
  return () => {
    timer.current ||= setTimeout(() => {
      timer.current = 0;
      write.current();
    }, ADDRESS_MS);
  };
}

/**
 * Moves the focus, unless the reader is at work elsewhere.
 * @param {Element} element
 */
function takeFocus(element) {
  if (document.activeElement?.matches("#search, #filters *, aside, aside *, dialog *")) return;
  /** @type {HTMLElement} */ (element).focus({ preventScroll: true });
}
