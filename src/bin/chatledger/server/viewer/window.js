// The sections that the page holds: a window around one position, however long the conversation is.

import { ask } from "./api.js";
import { within } from "./loading.js";

/** @import { Section } from "./answers.js" */

/** How many sections are asked for on each side. A screen shows about twenty of the shortest. */
const EARLIER = 40;
const LATER = 60;
/** About how much text is drawn on each side. It is several screens, and takes a browser a moment. */
const DRAWN_BYTES = 36 << 10;
/** A folded block counts as a few lines. */
const BLOCK_BYTES = 300;
const PATIENCE_MS = 30_000;

/** Asks for windows, and is sent only the sections that have changed since the last. */
export class Windows {
  /** @type {Map<string, Section>} By revision. */
  #known = new Map();

  /**
   * @param {{conversationId: string, at: number}} reading
   * @param {number} around
   * @param {AbortSignal} signal
   */
  async load(reading, around, signal) {
    const held = this.#known;
    const query = { ...reading, around, earlier: EARLIER, later: LATER, known: [...held.keys()].join(" ") };
    const { sections, hasEarlier, hasLater } = await ask("window", query, within(PATIENCE_MS, signal));
    this.#known = new Map(
      sections.map((it) => [it.revision, /** @type {Section} */ (it.body ?? held.get(it.revision))]),
    );

    const all = [...this.#known.values()];
    const middle = Math.max(
      0,
      all.findLastIndex((section) => section.start <= around),
    );
    const first = middle - countDrawn(all.slice(0, middle).toReversed());
    const beyond = middle + 1 + countDrawn(all.slice(middle + 1));
    return {
      sections: all.slice(first, beyond),
      hasEarlier: hasEarlier || first > 0,
      hasLater: hasLater || beyond < all.length,
    };
  }
}

/**
 * How many of some sections to draw, nearest first.
 * @param {Section[]} sections
 */
function countDrawn(sections) {
  let left = DRAWN_BYTES;
  let count = 0;
  for (; count < sections.length && left > 0; count++) {
    const blocks = sections[count].message?.blocks ?? [];
    const bytes = blocks.reduce((sum, block) => sum + BLOCK_BYTES + (block.type === "text" ? block.text.shown : 0), 0);
    // A long text may take little room, as an inline image does, so a few sections are always drawn.
    left -= Math.min(bytes, DRAWN_BYTES / 3);
  }
  return count;
}
