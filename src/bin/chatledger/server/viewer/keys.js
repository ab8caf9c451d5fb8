// Keyboard shortcuts.

import { useLayoutEffect } from "./vendor/libraries.js";

const TYPING = "input:not([type=range]), select, dialog *";

/**
 * Runs an action when its key is pressed, unless the reader is typing.
 * @param {Record<string, () => void>} actions By the key's name, with `Control+` in front if that is to be held.
 * @param {string} [spared] Selects further elements that have a use of their own for these keys.
 */
export function useKeys(actions, spared = TYPING) {
  useLayoutEffect(() => {
    /** @param {KeyboardEvent} event */
    function press(event) {
      const key = event.ctrlKey ? `Control+${event.key}` : event.key;
      const isSpared = event.target instanceof Element && event.target.matches(`${TYPING}, ${spared}`);
      if (isSpared || event.metaKey || event.altKey || !Object.hasOwn(actions, key)) return;
      event.preventDefault();
      actions[key]();
    }
    addEventListener("keydown", press);
    return () => removeEventListener("keydown", press);
  });
}
