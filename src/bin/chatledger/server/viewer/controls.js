// The small pieces that the rest of the page is made of.

import { createContext, h, useContext, useLayoutEffect, useState } from "./vendor/libraries.js";
import { number } from "./words.js";

/** @import { ComponentChildren } from "./vendor/libraries.js" */

/** @type {Record<string, string>} */
const TONES = {
  "no-result": "bad",
  completed: "good",
  failed: "bad",
  error: "bad",
  denied: "bad",
  damaged: "bad",
  cancelled: "quiet",
};

/** @param {{status: string}} props */
export function Badge({ status }) {
  return h("span", { class: `badge ${TONES[status] ?? "warn"}` }, status.replaceAll("-", " "));
}

/** @param {{failure: Error | undefined}} props */
export function Alert({ failure }) {
  return failure ? h("p", { class: "alert", role: "alert" }, failure.message) : null;
}

/** Which folds the reader has opened or closed, by name. It outlasts them, so that a way back finds them so. */
export const Choices = createContext(/** @type {Map<string, boolean>} */ (new Map()));

/**
 * A disclosure whose body exists only while it is open.
 * @param {object} props
 * @param {string} props.kind Its class.
 * @param {ComponentChildren} props.summary
 * @param {string} [props.name] Under which the reader's choice is remembered.
 * @param {unknown} [props.startsOpen] If it is true, it holds until the reader says otherwise. Each new value does.
 * @param {ComponentChildren} [props.children]
 */
export function Fold({ kind, summary, name, startsOpen, children }) {
  const choices = useContext(Choices);
  const [choice, setChoice] = useState(name && !startsOpen ? choices.get(name) : undefined);
  useLayoutEffect(() => {
    if (startsOpen) setChoice(undefined);
  }, [startsOpen]);
  const isOpen = choice ?? Boolean(startsOpen);
  const onToggle = (/** @type {Event} */ event) => {
    const { open } = /** @type {HTMLDetailsElement} */ (event.currentTarget);
    if (open === isOpen) return;
    setChoice(open);
    if (name) choices.set(name, open);
  };
  return h(
    "details",
    { class: `fold ${kind}`, open: isOpen, onToggle },
    h("summary", null, summary),
    isOpen && h("div", { class: "body" }, children),
  );
}

/**
 * Nothing if there is only one page.
 * @param {{noun: string, page: number, pages: number, onTurn: (page: number) => void}} props `page` counts from 0.
 */
export function Pager({ noun, page, pages, onTurn }) {
  if (pages <= 1) return null;
  /** @type {(label: string, sign: string, to: number) => ComponentChildren} */
  const turn = (label, sign, to) => {
    const disabled = to === page || to < 0 || to >= pages;
    return h("button", { type: "button", "aria-label": `${label} ${noun}`, disabled, onClick: () => onTurn(to) }, sign);
  };
  return h(
    "div",
    { class: "pager" },
    turn("First", "«", 0),
    turn("Previous", "‹", page - 1),
    h("span", null, `${noun} ${number(page + 1)} of ${number(pages)}`),
    turn("Next", "›", page + 1),
    turn("Last", "»", pages - 1),
  );
}

/**
 * A button that fetches something and hands it to the browser as a download.
 * @param {{label: string, name: string, contents: () => Promise<BlobPart>}} props `name` is the file's.
 */
export function Save({ label, name, contents }) {
  const [isBusy, setBusy] = useState(false);
  const [failure, setFailure] = useState(/** @type {Error | undefined} */ (undefined));
  async function onClick() {
    setBusy(true);
    setFailure(undefined);
    try {
      const link = document.createElement("a");
      // Under its own type, a page or an SVG from a conversation could be opened as a part of this site.
      link.href = URL.createObjectURL(new Blob([await contents()], { type: "application/octet-stream" }));
      // Path separators and characters that turn text around would disguise what the file is.
      link.download = name.replace(/[\p{C}/\\]/gu, "_");
      link.click();
      setTimeout(() => URL.revokeObjectURL(link.href), 10_000);
    } catch (error) {
      setFailure(/** @type {Error} */ (error));
    }
    setBusy(false);
  }
  return [h("button", { type: "button", disabled: isBusy, onClick }, label), h(Alert, { failure })];
}
