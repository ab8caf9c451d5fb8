// Keeping an answer of the server up to date.

import { Failure } from "./api.js";
import { createContext, useLayoutEffect, useState } from "./vendor/libraries.js";

const RETRY_MS = 1000;
const LONGEST_REST_MS = 3000;

/** The open conversation and the position that it is read at, as the parameters of a request. */
export const Reading = createContext({ conversationId: "", at: 0 });

/**
 * A signal that also gives up on a server that hangs.
 * @param {number} milliseconds
 * @param {AbortSignal} signal
 */
export const within = (milliseconds, signal) => AbortSignal.any([signal, AbortSignal.timeout(milliseconds)]);

/**
 * @template T
 * @typedef {object} Answer
 * @property {T} [value] The last that came. It stays while the next is asked for, and after a failure.
 * @property {Failure} [failure] Why the last request failed.
 */

/**
 * Asks for one thing again and again, one request at a time however often it goes stale.
 * @template T
 */
class Loader {
  /** @type {(signal: AbortSignal) => Promise<T> | undefined} */
  load = () => undefined;
  /** @type {(() => number) | undefined} */
  pause;
  /** @type {Answer<T>} */
  answer = {};
  #stop = new AbortController();
  #isStale = false;
  #isBusy = false;
  #timer = 0;

  /** @param {(answer: Answer<T>) => void} show */
  constructor(show) {
    this.show = show;
  }

  refresh = async () => {
    this.#isStale = true;
    if (this.#isBusy) return;
    clearTimeout(this.#timer);
    this.#isBusy = true;
    while (this.#isStale && !this.#stop.signal.aborted) {
      this.#isStale = false;
      const began = performance.now();
      await this.#request();
      // Resting as long as the request took keeps a slow view of a busy conversation from occupying the server.
      const rest = Math.min(performance.now() - began, LONGEST_REST_MS);
      if (this.#isStale) await new Promise((resolve) => setTimeout(resolve, rest));
    }
    this.#isBusy = false;
    const pause = this.answer.failure?.isTemporary ? RETRY_MS : this.pause?.();
    if (pause !== undefined) this.#timer = setTimeout(this.refresh, pause);
  };

  stop() {
    this.#stop.abort();
    this.pause = undefined;
    this.answer = {};
  }

  async #request() {
    let answer;
    try {
      answer = { value: await this.load(this.#stop.signal) };
    } catch (failure) {
      if (!(failure instanceof Failure)) throw failure;
      answer = { value: this.answer.value, failure };
    }
    // A poll that brings no news gives the same value again, and draws nothing.
    const isSame = answer.value === this.answer.value && answer.failure === this.answer.failure;
    if (isSame || this.#stop.signal.aborted) return;
    this.answer = answer;
    this.show(answer);
  }
}

/**
 * What `load` gives. It is called again whenever one of `needs` changes, and after a failure that may pass.
 * @template T
 * @param {(signal: AbortSignal) => Promise<T> | undefined} load
 * @param {unknown[]} needs
 * @param {() => number} [pause] If given, it is also called again after this many milliseconds.
 * @returns {Answer<T> & {refresh: () => void}}
 */
export function useAnswer(load, needs, pause) {
  const [answer, setAnswer] = useState(/** @type {Answer<T>} */ ({}));
  const [loader] = useState(() => new Loader(setAnswer));
  loader.load = load;
  loader.pause = pause;
  useLayoutEffect(() => void loader.refresh(), needs);
  useLayoutEffect(() => () => loader.stop(), []);
  return { ...answer, refresh: loader.refresh };
}
