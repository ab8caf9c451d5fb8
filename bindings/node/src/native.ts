/** The module that `../native/` builds. A method that takes a ticket returns at once, and is answered later. */

import { loadAddon } from "./builds.js";

export type Ticket = number;

export interface Answer {
  /** A warning has none. */
  ticket?: Ticket;
  text?: string;
  error?: string;
}

export interface Channel {
  takeAnswers(): Answer[];
  keepAlive(isWaiting: boolean): void;
}

/** It keeps its store's files open until it is released or collected. */
export interface Handle {
  release(): void;
}

export interface Store {
  scope(segments: string[]): Store;
  call(ticket: Ticket, operation: string, request: string): void;
  /** The answer of `call`, if that is in memory. */
  callAtHand(operation: string, request: string): string | null;
  callNow(operation: string, request: string): void;
  queue(ticket: Ticket, operation: string, request: string): void;
  append(ticket: Ticket, events: string, expect: number | undefined): void;
  replay(ticket: Ticket, request: string): Replay;
  follow(ticket: Ticket, request: string): Follower;
  followTurn(ticket: Ticket, request: string): Follower;
  changes(ticket: Ticket, request: string): Follower;
  keep(ticket: Ticket, request: string): Follower;
  startRun(ticket: Ticket, request: string): Run;
  record(ticket: Ticket, request: string): Recorder;
  flush(): void;
  close(ticket: Ticket): void;
}

export interface Replay extends Handle {
  takeCheckpoint(): string | null;
  nextPage(ticket: Ticket): void;
  nextLines(ticket: Ticket): void;
  wantsCheckpoint(): boolean;
  save(ticket: Ticket, state: string): void;
}

export interface Follower extends Handle {
  nextPage(ticket: Ticket): void;
}

/** A method that gives `false` is done, and has not used its ticket. */
export interface Run extends Handle {
  id(): string;
  shouldStop(): boolean;
  step(ticket: Ticket, step: string): void;
  text(ticket: Ticket, messageId: string, text: string): boolean;
  reasoning(ticket: Ticket, messageId: string, text: string): boolean;
}

export interface Recorder extends Handle {
  open(ticket: Ticket, firstChunk: string): void;
  shouldStop(): boolean;
  push(ticket: Ticket, chunk: string): boolean;
  beat(ticket: Ticket): boolean;
  end(ticket: Ticket, reason: string | undefined): void;
}

export interface Reducer {
  append(event: string): string;
  view(name: "records" | "timeline" | "transcript"): string;
}

export const addon = loadAddon() as {
  Channel: new (onAnswers: () => void) => Channel;
  Store: new (channel: Channel, ticket: Ticket, settings: string) => Store;
  Reducer: new (conversationId: string) => Reducer;
  verifyProof(request: string): string;
};
