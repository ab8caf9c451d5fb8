"""Measures a whole turn of a chat service, beside two programs that use SQLite.

    python bindings/python/benches/turn.py [DIRECTORY]

Install a release build first. The stores are made in DIRECTORY, which must be on a real disk. With
CHATLEDGER_BENCH_TINY set, it runs at a size that only shows that it works.

A turn stores a prompt, reads a context within a budget, streams a reply of 500 tokens that ends in a tool call, and
stores the tool's result. The model and the tool take no time, but each chunk comes in a turn of the event loop of its
own. Every contender has synced the prompt before the model is called, the call before the tool runs, and the result
before the turn ends. The contenders take turns, round by round, so that noise reaches all of them.

A conversation's older turns are short and are written in bulk. All those that a context reaches are real turns.
The disk is measured with the store compacted and closed, before and after the real turns.
"""

import asyncio
import json
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, count
from pathlib import Path
from typing import Any, Protocol

import chatledger
from anthropic.types import RawMessageStreamEvent
from pydantic import TypeAdapter

IS_TINY = bool(os.environ.get("CHATLEDGER_BENCH_TINY"))
USERS = 2 if IS_TINY else 100
LENGTHS = [20] if IS_TINY else [20, 2000]
REPLY_TOKENS = 500
BUDGET_TOKENS = 6000
# In a round, each conversation has one turn. The unmeasured rounds fill the budget with real turns.
UNMEASURED_ROUNDS = 6
ROUNDS_ALONE = 2
ROUNDS_TOGETHER = 3

RANDOM = random.Random(1)
WORDS = [" " + "".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 6))) for _ in range(5000)]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
NUMBERS = count()

Message = dict[str, Any]

as_chunk: Any = TypeAdapter(RawMessageStreamEvent).validate_python
DELTAS = [
    as_chunk({"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": word}})
    for word in WORDS
]


def text(tokens: int) -> str:
    return "".join(RANDOM.choices(WORDS, cum_weights=ZIPF, k=tokens))


class Script:
    """What the user, the model and the tool say in one turn. It is made before the clock starts."""

    def __init__(self) -> None:
        self.number = next(NUMBERS)
        self.prompt = text(40)
        self.result = text(200)
        usage = {"input_tokens": BUDGET_TOKENS, "output_tokens": REPLY_TOKENS}
        message = {"id": f"msg_{self.number}", "type": "message", "role": "assistant", "model": "m", "content": []}
        call = {"type": "tool_use", "id": f"toolu_{self.number}", "name": "find_order", "input": {}}
        arguments = {"type": "input_json_delta", "partial_json": json.dumps({"order": self.number})}
        self._chunks = [
            as_chunk({"type": "message_start", "message": {**message, "usage": usage}}),
            as_chunk({"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}}),
            *RANDOM.choices(DELTAS, cum_weights=ZIPF, k=REPLY_TOKENS),
            as_chunk({"type": "content_block_stop", "index": 0}),
            as_chunk({"type": "content_block_start", "index": 1, "content_block": call}),
            as_chunk({"type": "content_block_delta", "index": 1, "delta": arguments}),
            as_chunk({"type": "content_block_stop", "index": 1}),
            as_chunk({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}),
            as_chunk({"type": "message_stop"}),
        ]

    async def stream(self) -> AsyncIterator[Any]:
        for chunk in self._chunks:
            await asyncio.sleep(0)
            yield chunk


class Contender(Protocol):
    async def fill(self, conversation: str, messages: list[Message]) -> None: ...

    async def turn(self, conversation: str, script: Script) -> list[Message]:
        """Gives the context that the model was sent."""

    async def compact_and_close(self) -> None: ...


class Chatledger:
    def __init__(self, directory: Path) -> None:
        self._store = chatledger.AsyncStore(chatledger.open(directory))

    async def fill(self, conversation: str, messages: list[Message]) -> None:
        facts = ({"eventId": f"{at:08}", "format": "anthropic", "message": it} for at, it in enumerate(messages))
        await self._store.append([{"kind": "message", "conversationId": conversation, "event": it} for it in facts])

    async def turn(self, conversation: str, script: Script) -> list[Message]:
        chat = self._store.conversation(conversation)
        await chat.user(script.prompt)
        context: list[Message] = (await chat.context("anthropic", max_tokens=BUDGET_TOKENS))["messages"]
        async for _ in chat.record(script.stream()):
            pass
        (call,) = await chat.runnable_calls()
        await call.answer(script.result)
        return context

    async def compact_and_close(self) -> None:
        await self._store.compact()
        await self._store.close()


class Sqlite:
    """A row for each whole message and, if it keeps them, for each token. It checks no rules and hashes nothing.

    One thread writes, with one transaction for all that has come since the last. A token waits for no commit, and gets
    one within 10 ms unless the disk is behind. Reads are made on the event loop, which is the fastest way.
    """

    def __init__(self, directory: Path, *, keeps_tokens: bool) -> None:
        self._keeps_tokens = keeps_tokens
        self._writer = sqlite3.connect(directory / "chat.db", check_same_thread=False)
        self._writer.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            CREATE TABLE IF NOT EXISTS messages (id INTEGER PRIMARY KEY, conversation TEXT, json TEXT);
            CREATE INDEX IF NOT EXISTS by_conversation ON messages (conversation);
            CREATE TABLE IF NOT EXISTS tokens (
                reply INTEGER, number INTEGER, text TEXT, PRIMARY KEY (reply, number)
            ) WITHOUT ROWID;
        """)
        self._reader = sqlite3.connect(directory / "chat.db")
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._messages: list[tuple[str, str]] = []
        self._tokens: list[tuple[int, int, str]] = []
        self._is_due = asyncio.Event()
        self._next_commit = asyncio.Event()
        self._committer = asyncio.create_task(self._commit_when_due())

    async def _commit_when_due(self) -> None:
        while await self._is_due.wait():
            self._is_due.clear()
            messages, tokens, committed = self._messages, self._tokens, self._next_commit
            self._messages, self._tokens, self._next_commit = [], [], asyncio.Event()
            if messages or tokens:
                await asyncio.wrap_future(self._thread.submit(self._commit, messages, tokens))
            committed.set()

    def _commit(self, messages: list[tuple[str, str]], tokens: list[tuple[int, int, str]]) -> None:
        # One statement for all rows. `executemany` would give the GIL up for each, and wait to get it back.
        with self._writer:
            self._writer.execute(
                "INSERT INTO messages SELECT NULL, value ->> 0, value ->> 1 FROM json_each(?)", [json.dumps(messages)]
            )
            self._writer.execute(
                "INSERT INTO tokens SELECT value ->> 0, value ->> 1, value ->> 2 FROM json_each(?)",
                [json.dumps(tokens)],
            )

    async def fill(self, conversation: str, messages: list[Message]) -> None:
        self._messages += [(conversation, json.dumps(message)) for message in messages]
        self._is_due.set()
        await self._next_commit.wait()

    def _keep_token(self, reply: int, number: int, token: str) -> None:
        if not self._tokens:
            asyncio.get_running_loop().call_later(0.01, self._is_due.set)
        self._tokens.append((reply, number, token))

    def _context(self, conversation: str) -> list[Message]:
        # A context of chatledger's takes from half of the budget to all of it, so this aims at the middle.
        room_bytes = BUDGET_TOKENS * 4 * 3 // 4
        newest_first = []
        rows = self._reader.execute("SELECT json FROM messages WHERE conversation = ? ORDER BY id DESC", [conversation])
        for (row,) in rows:
            room_bytes -= len(row)
            if room_bytes < 0:
                break
            newest_first.append(json.loads(row))
        rows.close()
        while not isinstance(newest_first[-1]["content"], str):
            newest_first.pop()
        return newest_first[::-1]

    async def turn(self, conversation: str, script: Script) -> list[Message]:
        await self.fill(conversation, [{"role": "user", "content": script.prompt}])
        context = self._context(conversation)
        tokens: list[str] = []
        arguments = ""
        async for chunk in script.stream():
            if chunk.type == "content_block_start":
                block = chunk.content_block
            elif chunk.type == "content_block_delta" and chunk.delta.type == "input_json_delta":
                arguments += chunk.delta.partial_json
            elif chunk.type == "content_block_delta":
                if self._keeps_tokens:
                    self._keep_token(script.number, len(tokens), chunk.delta.text)
                tokens.append(chunk.delta.text)
        call = {"type": "tool_use", "id": block.id, "name": block.name, "input": json.loads(arguments)}
        reply = [{"type": "text", "text": "".join(tokens)}, call]
        await self.fill(conversation, [{"role": "assistant", "content": reply}])
        result = {"type": "tool_result", "tool_use_id": block.id, "content": script.result}
        await self.fill(conversation, [{"role": "user", "content": [result]}])
        return context

    async def compact_and_close(self) -> None:
        self._committer.cancel()
        self._thread.shutdown()
        self._reader.close()
        self._writer.execute("VACUUM")
        self._writer.close()


CONTENDERS: dict[str, Callable[[Path], Contender]] = {
    "chatledger": Chatledger,
    "SQLite, whole messages": lambda directory: Sqlite(directory, keeps_tokens=False),
    "SQLite, with tokens": lambda directory: Sqlite(directory, keeps_tokens=True),
}


class Times:
    """The turns of one contender, with one number of users."""

    def __init__(self) -> None:
        self.turn_seconds: list[float] = []
        self.context_lengths: list[int] = []
        self.seconds = 0.0

    async def add_round(self, contender: Contender, scripts: list[Script], users: int) -> None:
        waiting = iter(enumerate(scripts))

        async def user() -> None:
            for conversation, script in waiting:
                start = time.perf_counter()
                context = await contender.turn(str(conversation), script)
                self.turn_seconds.append(time.perf_counter() - start)
                self.context_lengths.append(len(context))
                assert script.prompt in str(context[-1]), "the context lacks the prompt"

        start = time.perf_counter()
        await asyncio.gather(*(user() for _ in range(users)))
        self.seconds += time.perf_counter() - start

    def cells(self) -> list[float]:
        p99 = statistics.quantiles(self.turn_seconds, n=100, method="inclusive")[-1]
        rate = len(self.turn_seconds) / self.seconds
        return [statistics.median(self.turn_seconds) * 1000, p99 * 1000, rate, statistics.mean(self.context_lengths)]


def bytes_in(directory: Path) -> int:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())


async def measure(root: Path, length: int) -> None:
    rounds = [(USERS, False)] * UNMEASURED_ROUNDS + [(1, True)] * ROUNDS_ALONE + [(USERS, True)] * ROUNDS_TOGETHER
    older_turns = length - UNMEASURED_ROUNDS
    older = [{"role": role, "content": text(10)} for role in ["user", "assistant"] * older_turns]
    contenders: dict[str, Contender] = {}
    bytes_before = {}
    for name, start in CONTENDERS.items():
        (root / name).mkdir()
        earlier = start(root / name)
        for conversation in range(USERS):
            await earlier.fill(str(conversation), older)
        await earlier.compact_and_close()
        bytes_before[name] = bytes_in(root / name)
        contenders[name] = start(root / name)

    times: dict[tuple[int, str], Times] = defaultdict(Times)
    for users, is_measured in rounds:
        scripts = [Script() for _ in range(USERS)]
        for name, contender in contenders.items():
            await (times[users, name] if is_measured else Times()).add_round(contender, scripts, users)

    turn_kilobytes = {}
    for name, contender in contenders.items():
        await contender.compact_and_close()
        turn_kilobytes[name] = (bytes_in(root / name) - bytes_before[name]) / len(rounds) / USERS / 1000
    for (users, name), measured in times.items():
        cells = " | ".join(f"{float(f'{cell:.3g}'):,g}" for cell in [*measured.cells(), turn_kilobytes[name]])
        print(f"| {length:,} | {users} | {name} | {cells} |", flush=True)


def main() -> None:
    print("| Turns | Users | | A turn, ms | p99, ms | Turns a second | Messages in a context | Disk for a turn, KB |")
    print("|--:|--:|---|--:|--:|--:|--:|--:|")
    for length in LENGTHS:
        with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else ".") as directory:
            asyncio.run(measure(Path(directory), length))


if __name__ == "__main__":
    main()
