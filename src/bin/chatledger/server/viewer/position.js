// The bar under a transcript. Its left end moves the reader, and the rest moves through time.

import { go, jumpTo } from "./address.js";
import { h } from "./vendor/libraries.js";
import { number } from "./words.js";

/** @import { Live } from "./answers.js" */

/**
 * @param {object} props
 * @param {Live} props.standing
 * @param {number} props.at
 * @param {boolean} props.isLive Whether the page shows what is written as it comes.
 * @param {boolean} props.isConnected
 * @param {boolean} props.isDragging
 * @param {(position: number | undefined) => void} props.onDrag The address changes only when the slider is let go.
 */
export function PositionBar({ standing, at, isLive, isConnected, isDragging, onDrag }) {
  const { first, position: end } = standing;

  /** @param {SubmitEvent} event */
  function onSubmit(event) {
    event.preventDefault();
    const form = /** @type {HTMLFormElement} */ (event.currentTarget);
    const typed = String(new FormData(form).get("position")).replace(/\D/g, "");
    form.reset();
    if (!typed) return;
    const message = Math.max(first, Math.min(Number(typed), end));
    jumpTo(message > at ? { message, at: undefined } : { message });
  }

  const valueOf = (/** @type {Event} */ event) => /** @type {HTMLInputElement} */ (event.target).valueAsNumber;
  /** @param {Event} event */
  function letGo(event) {
    go({ at: valueOf(event) < end ? valueOf(event) : undefined });
    onDrag(undefined);
  }
  // A slider that is let go where it was taken sends no `change`.
  const onLeave = isDragging ? letGo : undefined;
  const slider = h("input", {
    id: "slider",
    type: "range",
    "aria-label": "Read as it was at a position",
    min: first,
    max: end,
    value: at,
    onInput: (event) => onDrag(valueOf(event)),
    onChange: letGo,
    onPointerUp: onLeave,
    onTouchEnd: onLeave,
    onBlur: onLeave,
  });
  const live = { id: "live", class: isConnected ? "" : "bad", "aria-pressed": isLive && isConnected };
  return h(
    "footer",
    null,
    h("button", { type: "button", onClick: () => jumpTo({ message: first }) }, "Start"),
    h(
      "form",
      { onSubmit },
      h("input", {
        name: "position",
        inputMode: "numeric",
        enterKeyHint: "go",
        placeholder: "Go to #",
        "aria-label": "Go to a position",
        autocomplete: "off",
      }),
    ),
    slider,
    h(
      "output",
      { id: "position", for: "slider", title: `The last head is ${standing.head}` },
      `${number(at)} of ${number(end)}`,
    ),
    h(
      "button",
      { type: "button", ...live, onClick: () => jumpTo({ at: undefined, message: undefined }) },
      isConnected ? "Live" : "Offline",
    ),
  );
}
