// The reader's place in the transcript, and how to get back to it after the sections have changed.

/**
 * @typedef {object} Place
 * @property {number} start The first section that can be seen.
 * @property {number} offset How far its top is below that of the view, in pixels.
 * @property {number} height
 */

/**
 * A place as an address has it, for a screen of any width.
 * @typedef {object} Top
 * @property {number} start `Infinity` for the end.
 * @property {number} fraction How much of the section is above the view.
 */

const BOTTOM_SLACK_PX = 24;

/** @param {HTMLElement} view */
const sectionsOf = (view) => [...view.querySelectorAll("section")];

/** @param {HTMLElement} view */
export const belowView = (view) => view.scrollHeight - view.scrollTop - view.clientHeight;

/** @param {HTMLElement} view */
export const isAtBottom = (view) => belowView(view) < BOTTOM_SLACK_PX;

/**
 * @param {HTMLElement} view
 * @returns {Place | undefined}
 */
export function placeIn(view) {
  const { top } = view.getBoundingClientRect();
  const first = sectionsOf(view).find((section) => section.getBoundingClientRect().bottom > top);
  if (!first) return undefined;
  const box = first.getBoundingClientRect();
  return { start: Number(first.dataset.start), offset: box.top - top, height: box.height };
}

/** @param {Place | undefined} place The default is the end. */
export function spellTop(place) {
  if (!place) return "end";
  const fraction = Math.min(Math.max(0, -place.offset / place.height), 0.99999);
  return `${place.start}${fraction
    .toFixed(5)
    .slice(1)
    .replace(/\.?0+$/, "")}`;
}

/**
 * @param {string | undefined} spelled
 * @returns {Top | undefined}
 */
export function parseTop(spelled = "") {
  if (spelled === "end") return { start: Infinity, fraction: 0 };
  const [, start, fraction] = spelled.match(/^(\d{1,15})(\.\d+)?$/) ?? [];
  return start ? { start: Number(start), fraction: Number(fraction ?? 0) } : undefined;
}

/**
 * Goes to the bottom if there is no place, or if its section is gone.
 * @param {HTMLElement} view
 * @param {Pick<Place, "start" | "offset">} [place]
 */
export function scrollBack(view, place) {
  const section = sectionsOf(view).find((it) => Number(it.dataset.start) === place?.start);
  const top = view.getBoundingClientRect().top;
  const shift = place && section ? section.getBoundingClientRect().top - top - place.offset : belowView(view);
  // Any write, even of the same value, would stop a flick on a phone.
  if (Math.abs(shift) >= 1) view.scrollTop += shift;
}

/**
 * @param {HTMLElement} view
 * @param {Top} top
 */
export function scrollToTop(view, { start, fraction }) {
  const section = sectionsOf(view).findLast((it) => Number(it.dataset.start) <= start);
  if (!section || start === Infinity) return scrollBack(view);
  scrollBack(view, { start: Number(section.dataset.start), offset: -fraction * section.offsetHeight });
}

/**
 * Brings the start of an element into view.
 * @param {HTMLElement} view
 * @param {Element} element
 */
export function reveal(view, element) {
  const frame = view.getBoundingClientRect();
  const { top } = element.getBoundingClientRect();
  if (top < frame.top || top > frame.bottom - frame.height / 8) view.scrollTop += top - frame.top - frame.height / 8;
}

/**
 * Brings some words into view, also within the blocks around them that scroll by themselves.
 * @param {HTMLElement} view
 * @param {Range} range
 */
export function revealRange(view, range) {
  for (let box = range.startContainer.parentElement; box && view.contains(box); box = box.parentElement) {
    const frame = box.getBoundingClientRect();
    const words = range.getClientRects()[0] ?? range.getBoundingClientRect();
    if (words.top < frame.top || words.bottom > frame.bottom) box.scrollTop += words.top - frame.top - frame.height / 3;
    if (words.left < frame.left || words.right > frame.right)
      box.scrollLeft += words.left - frame.left - frame.width / 3;
  }
}
