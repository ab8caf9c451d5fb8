// The open conversation.
//
// The page polls where it stands, and holds no stream open. A browser allows six connections to a server, shared by
// all tabs, so a stream for each tab would starve the seventh. A poll costs the server one look-up in memory, or one
// row in PostgreSQL, and each answer also shows that the server is still there.

import { go, linkTo } from "./address.js";
import { ask, getText, pathOf } from "./api.js";
import { Alert, Choices } from "./controls.js";
import { Header } from "./header.js";
import { useKeys } from "./keys.js";
import { Reading, useAnswer, within } from "./loading.js";
import { Context, Evidence } from "./panels.js";
import { PositionBar } from "./position.js";
import { parseTop } from "./scrolling.js";
import { Transcript } from "./transcript.js";
import { h, useLayoutEffect, useMemo, useRef, useState } from "./vendor/libraries.js";
import { by, dotted, number, when } from "./words.js";

/** @import { Address } from "./address.js" */
/** @import { Failure } from "./api.js" */
/** @import { Description, Live, Remark, Standing } from "./answers.js" */
/** @import { Bookmark, Jump } from "./transcript.js" */

/** The pause between polls: while events come, once they have stopped, and in a tab that cannot be seen. */
const BUSY_MS = 100;
const IDLE_MS = 700;
const HIDDEN_MS = 3000;
const STAYS_BUSY_MS = 5000;
/** A server that takes longer over a poll counts as away. */
const PATIENCE_MS = 4000;
const RELATIVES_MS = 15_000;
const LONGEST_TITLE = 300;

/** @type {Map<string, Map<string, boolean>>} For each conversation that this tab has shown, its folds. */
const choicesById = new Map();
/** @type {string | undefined} The last of them that was left. */
let lastLeft;

/**
 * Where a conversation stands. `generation` rises whenever what was read before may no longer be true.
 * @param {string} id
 */
function useStanding(id) {
  const last = useRef({
    standing: /** @type {Standing | undefined} */ (undefined),
    generation: 0,
    changedAt: 0,
    wasReplaced: false,
  });
  const pause = () => {
    if (document.hidden) return HIDDEN_MS;
    return Date.now() - last.current.changedAt < STAYS_BUSY_MS ? BUSY_MS : IDLE_MS;
  };
  const answer = useAnswer(
    async (signal) => {
      const { standing: before, generation, wasReplaced } = last.current;
      const seen = before?.state === "live" ? { position: before.position, head: before.head } : {};
      const standing = await ask("standing", { conversationId: id, ...seen }, within(PATIENCE_MS, signal));
      if (JSON.stringify(standing) !== JSON.stringify(before)) {
        last.current = {
          standing,
          generation: generation + Number(before !== undefined && !hasOnlyGrown(before, standing)),
          changedAt: before ? Date.now() : 0,
          wasReplaced: wasReplaced || (before !== undefined && isOfAnotherStore(before, standing)),
        };
      }
      return last.current;
    },
    [],
    pause,
  );
  useLayoutEffect(() => {
    document.addEventListener("visibilitychange", answer.refresh);
    return () => document.removeEventListener("visibilitychange", answer.refresh);
  }, []);
  return { ...answer.value, failure: answer.failure };
}

/**
 * False after an erasure, a deletion or a redaction, and after the store was replaced.
 * @param {Standing} before
 * @param {Standing} now
 */
const hasOnlyGrown = (before, now) =>
  before.state === "live" && now.state === "live" && before.epoch === now.epoch && !now.isReplaced;

/**
 * No write makes a conversation vanish, or its chain go back or another way.
 * @param {Standing} before
 * @param {Standing} now
 */
const isOfAnotherStore = (before, now) =>
  before.state !== "absent" &&
  (now.state === "absent" || now.position < before.position || (now.state === "live" && now.isReplaced));

/** @param {{id: string, address: Address & {jumps: number}}} props */
export function Conversation({ id, address }) {
  const { standing, generation, wasReplaced, failure } = useStanding(id);
  /** @type {Jump} */
  const jump = useMemo(
    () => ({ position: address.message, top: parseTop(address.top) }),
    [address.message, address.jumps],
  );
  const [bookmark] = useState(/** @type {Bookmark} */ ({}));
  if (!choicesById.has(id)) choicesById.set(id, new Map());
  useLayoutEffect(() => {
    bookmark.cameFrom = lastLeft;
    return () => void (lastLeft = id);
  }, []);

  const replacement = "The store was replaced, as by a restore. This is what it holds now.";
  const alerts = [
    h(Alert, { failure }),
    wasReplaced && h("p", { id: "replaced", class: "alert", role: "status" }, replacement),
  ];
  if (standing?.state !== "live") {
    return h("main", null, h(Header, { id, title: id }), alerts, standing && h(Missing, { standing }));
  }
  // A new key throws away all that is drawn and held, before any of it is read again.
  const living = h(Living, { key: generation, id, address, standing, isConnected: !failure, alerts, jump, bookmark });
  return h(Choices.Provider, { value: choicesById.get(id) ?? new Map() }, living);
}

/** @param {{standing: Exclude<Standing, Live>}} props */
function Missing({ standing }) {
  const list = h("a", { class: "button", href: linkTo(undefined) }, "All conversations");
  if (standing.state === "absent") {
    const hint = h("p", null, "Check the ID. If it is right, the messages appear here as soon as one is written.");
    return h("div", { id: "missing", class: "notice" }, h("h2", null, "There is no such conversation"), hint, list);
  }
  return h(
    "div",
    { id: "tombstone", class: "notice" },
    h("h2", null, `This conversation was ${standing.state}${by(standing.by)}`),
    h("p", null, dotted(when(standing.time), standing.reason)),
    h(
      "p",
      null,
      `Its tombstone stands at position ${number(standing.position)}, with the head `,
      h("code", null, standing.head),
    ),
    list,
  );
}

/**
 * @param {object} props
 * @param {string} props.id
 * @param {Address} props.address
 * @param {Live} props.standing
 * @param {boolean} props.isConnected
 * @param {import("./vendor/libraries.js").ComponentChildren} props.alerts
 * @param {Jump} props.jump
 * @param {Bookmark} props.bookmark
 */
function Living({ id, address, standing, isConnected, alerts, jump, bookmark }) {
  const [dragged, setDragged] = useState(/** @type {number | undefined} */ (undefined));
  const [isFollowing, setFollowing] = useState(false);
  const wanted = dragged ?? address.at;
  const at = Math.max(standing.first, Math.min(wanted ?? Infinity, standing.position));
  const reading = useMemo(() => ({ conversationId: id, at }), [at]);

  /** @type {{value?: Description, failure?: Failure}} */
  const description = useAnswer(async (signal) => JSON.parse(await getText(pathOf(id), { at }, signal)), [at]);
  const { value: relatives = [] } = useAnswer(
    (signal) => ask("relatives", { conversationId: id }, signal),
    [],
    () => RELATIVES_MS,
  );
  const [remarks, setRemarks] = useState(/** @type {Remark[]} */ ([]));

  const title = description.value?.title?.slice(0, LONGEST_TITLE) || id;
  useLayoutEffect(() => {
    document.title = `${title} · chatledger`;
    return () => void (document.title = "chatledger");
  }, [title]);

  const toggle = (/** @type {string} */ panel) => go({ panel: address.panel === panel ? undefined : panel });
  useKeys({ e: () => toggle("evidence"), c: () => toggle("context"), Escape: () => go({ panel: undefined }) });

  usePanelFocus(address.panel);

  const past = wanted === undefined ? undefined : { at, end: standing.position };
  const bar = { standing, at, isLive: !past && isFollowing, isConnected, isDragging: dragged !== undefined };
  const page = Math.max(0, (address.page ?? 1) - 1);
  return h(
    Reading.Provider,
    { value: reading },
    h(
      "main",
      null,
      h(Header, { id, title, description, relatives, panel: address.panel, past }),
      alerts,
      h(Transcript, { jump, bookmark, notes: { relatives, remarks }, q: address.q, onFollowing: setFollowing }),
      h(PositionBar, { ...bar, onDrag: setDragged }),
    ),
    address.panel === "evidence" && h(Evidence, { key: address.message, position: address.message, page }),
    address.panel === "context" && h(Context, { provider: address.for ?? "anthropic", page, onRemarks: setRemarks }),
  );
}

/**
 * The focus goes into a panel that opens, and back to the transcript when it closes.
 * @param {string | undefined} panel
 */
function usePanelFocus(panel) {
  const last = useRef(panel);
  useLayoutEffect(() => {
    if (last.current === panel) return;
    last.current = panel;
    const targets = ["aside", ".chosen article", "#transcript"].map((selector) => document.querySelector(selector));
    /** @type {HTMLElement | undefined} */ (targets.find(Boolean))?.focus({ preventScroll: true });
  }, [panel]);
}
