/** Following a conversation, or the whole store, as it is written. */

import type { Connection } from "./connection.js";
import { hasCode } from "./errors.js";
import type { Fields } from "./json.js";
import type { Follower } from "./native.js";

export interface FollowOptions {
  /** The position to start behind. The default, 0, starts with the first event. */
  after?: number | undefined;
  /** Ends the loop with the signal's reason, even while it waits. */
  signal?: AbortSignal | undefined;
}

/** A follower's next page, or `undefined` once it has ended or was released, as it is when its store closes. */
export async function nextPage<T>(connection: Connection, follower: Follower): Promise<T | undefined> {
  const page = connection.isClosed ? undefined : await connection.ask((ticket) => follower.nextPage(ticket));
  return page === undefined ? undefined : JSON.parse(page);
}

/** The items in the pages of a new native follower. */
export async function* follow<T>(
  connection: Connection,
  starter: "follow" | "changes" | "keep",
  request: Fields,
  signal: AbortSignal | undefined,
): AsyncGenerator<T, void> {
  signal?.throwIfAborted();
  const wasOpen = !connection.isClosed;
  let follower: Follower;
  try {
    follower = await connection.start(starter, request);
  } catch (error) {
    if (wasOpen && hasCode(error, "closed")) return;
    throw error;
  }

  const release = (): void => connection.release(follower);
  signal?.addEventListener("abort", release);
  try {
    signal?.throwIfAborted();
    for (let page; (page = await nextPage<T[]>(connection, follower));) {
      for (const item of page) {
        signal?.throwIfAborted();
        yield item;
      }
      signal?.throwIfAborted();
    }
    signal?.throwIfAborted();
  } finally {
    signal?.removeEventListener("abort", release);
    release();
  }
}
