/** Turns the native module's tickets into promises. The process is kept alive only while one is pending. */

import timers from "node:timers";
import { fromNative, warn } from "./errors.js";
import { addon, type Answer, type Ticket } from "./native.js";

const waiting = new Map<Ticket, (answer: Answer) => void>();
let nextTicket: Ticket = 0;

// An application's tests may fake the timers later.
const { setImmediate } = timers;

// Node repeats this callback for as long as there is news, up to 1,000 times before any timer or socket gets its turn.
// Under load there is always news, so the answers are taken outside it, once in each turn of the event loop.
export const channel = new addon.Channel(() => setImmediate(deliverAnswers));

function deliverAnswers(): void {
  for (const answer of channel.takeAnswers()) {
    if (answer.ticket === undefined) {
      warn(answer.text ?? "");
    } else {
      waiting.get(answer.ticket)?.(answer);
      waiting.delete(answer.ticket);
    }
  }
  channel.keepAlive(waiting.size > 0);
}

export function newTicket(): Ticket {
  // Tickets are 32 bits wide, and a follower may hold one while the count goes round.
  do nextTicket = (nextTicket + 1) >>> 0;
  while (waiting.has(nextTicket));
  return nextTicket;
}

/** The text of the answer to a call that has just been made. */
export async function answerTo(ticket: Ticket): Promise<string | undefined> {
  if (waiting.size === 0) channel.keepAlive(true);
  const answer = await new Promise<Answer>((resolve) => waiting.set(ticket, resolve));
  // Made here, the error has its caller's stack.
  if (answer.error !== undefined) throw fromNative(answer.error);
  return answer.text;
}

/** Makes a native call at once, and gives its answer's text. */
export async function ask(send: (ticket: Ticket) => void): Promise<string | undefined> {
  const ticket = newTicket();
  send(ticket);
  return await answerTo(ticket);
}

const READS_PER_TURN = 16;
let readsInThisTurn = 0;
let nextTurn: Promise<void> | undefined;

/** What a read from memory waits for, if anything, so that a program which reads in a loop starves no timer or socket. */
export function fairTurn(): Promise<void> | undefined {
  nextTurn ??= new Promise((resolve) =>
    setImmediate(() => {
      [readsInThisTurn, nextTurn] = [0, undefined];
      resolve();
    }),
  );
  return ++readsInThisTurn > READS_PER_TURN ? nextTurn : undefined;
}
