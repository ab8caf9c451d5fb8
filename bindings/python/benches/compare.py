"""Measures the adapters beside the frameworks' own SQLite stores, and what recording adds to a token.

    python bindings/python/benches/compare.py [DIRECTORY]

Install a release build first. The stores are made in DIRECTORY, which must be on a real disk. Durability is equal:
SQLite runs as the frameworks set it up, in WAL mode with `synchronous=FULL`, so both sides sync every commit.
The contenders take turns, so that noise reaches both, and each time is a median. With CHATLEDGER_BENCH_TINY set, it
runs at a size that only shows that it works.
"""

import asyncio
import os
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import chatledger
from agents import SQLiteSession
from agents.memory import Session as AnySession
from anthropic.types import RawContentBlockDeltaEvent, TextDelta
from chatledger.langgraph import Saver
from chatledger.openai_agents import Session
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph

os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "1"
os.environ["LANGSMITH_TRACING"] = "false"

IS_TINY = bool(os.environ.get("CHATLEDGER_BENCH_TINY"))
RANDOM = random.Random(1)
WORDS = ["".join(RANDOM.choices("etaoinshrdlucmfw", k=RANDOM.randint(2, 9))) for _ in range(5000)]
CONFIG: RunnableConfig = {"configurable": {"thread_id": "thread"}}


def sized(count: int) -> int:
    return max(count // 100, 2) if IS_TINY else count


def text(size: int) -> str:
    return " ".join(RANDOM.choices(WORDS, k=size // 3))[:size]


class Race:
    """Times of one task, by contender."""

    def __init__(self, task: str) -> None:
        self.task = task
        self.seconds: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(self, contender: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[contender].append(time.perf_counter() - start)

    def median(self, contender: str) -> float:
        return statistics.median(self.seconds[contender])

    def report(self, aim: float) -> None:
        report(f"{self.task}, ms", self.median("chatledger") * 1000, self.median("sqlite") * 1000, aim)


def report(task: str, ours: float, theirs: float, aim: float) -> None:
    verdict = "met" if theirs / ours >= aim else "MISSED"
    print(f"| {task} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.2f} | {aim:g}, {verdict} |", flush=True)


def turn() -> list[Any]:
    part = {"type": "output_text", "text": text(600), "annotations": []}
    return [{"role": "user", "content": text(200)}, {"type": "message", "role": "assistant", "content": [part]}]


async def sessions(directory: Path) -> None:
    with (
        chatledger.open(directory / "sessions") as store,
        closing(SQLiteSession("session", directory / "sessions.db")) as sqlite,
    ):
        contenders: dict[str, AnySession] = {"chatledger": Session("session", store), "sqlite": sqlite}
        adding = Race("`SQLiteSession`: add a turn")
        for _ in range(sized(5000)):
            items = turn()
            for name, session in contenders.items():
                with adding.timed(name):
                    await session.add_items(items)
        adding.report(1.25)

        reading = Race("`SQLiteSession`: the last 20 of 10,000")
        for _ in range(sized(1000)):
            for name, session in contenders.items():
                with reading.timed(name):
                    last = await session.get_items(20)
                assert len(last) == 20 and last[-2:] == items
        reading.report(2)

        # This is how an agent reads: once before each turn.
        reading = Race("`SQLiteSession`: the same right after a turn was added")
        for _ in range(sized(500)):
            items = turn()
            for name, session in contenders.items():
                await session.add_items(items)
                with reading.timed(name):
                    last = await session.get_items(20)
                assert len(last) == 20 and last[-2:] == items
        reading.report(2)


def graph_with(saver: BaseCheckpointSaver[Any], replies: list[str]) -> Any:
    def model(state: MessagesState) -> dict[str, Any]:
        return {"messages": [AIMessage(replies[len(state["messages"]) // 2])]}

    return StateGraph(MessagesState).add_node(model).add_edge(START, "model").compile(checkpointer=saver)


@contextmanager
def saver_in(directory: Path, name: str) -> Iterator[BaseCheckpointSaver[Any]]:
    if name == "chatledger":
        with chatledger.open(directory / name) as store:
            yield Saver(store)
    else:
        (directory / name).mkdir(exist_ok=True)
        with closing(sqlite3.connect(directory / name / "graph.db", check_same_thread=False)) as database:
            assert database.execute("PRAGMA synchronous").fetchone() == (2,), "this SQLite does not sync in full"
            yield SqliteSaver(database)


def megabytes(directory: Path) -> float:
    return sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e6


def savers(directory: Path) -> None:
    replies = [text(2048) for _ in range(sized(200))]
    turns = Race("`SqliteSaver`: a turn")
    with saver_in(directory, "chatledger") as ours, saver_in(directory, "sqlite") as theirs:
        graphs = {"chatledger": graph_with(ours, replies), "sqlite": graph_with(theirs, replies)}
        for _ in replies:
            question = text(2048)
            for name, graph in graphs.items():
                with turns.timed(name):
                    graph.invoke({"messages": [HumanMessage(question)]}, CONFIG)
    turns.report(2)

    # The handles are new each time, and the system's page cache is warm.
    first_read = Race("`SqliteSaver`: the first `get_state` after opening")
    with_opening = Race("`SqliteSaver`: open, `get_state` and close")
    for _ in range(sized(15)):
        for name in graphs:
            with with_opening.timed(name), saver_in(directory, name) as saver:
                graph = graph_with(saver, replies)
                with first_read.timed(name):
                    state = graph.get_state(CONFIG)
            assert len(state.values["messages"]) == 2 * len(replies)
    first_read.report(1)
    with_opening.report(1)
    # This comes last, since a read may write a view.
    report("`SqliteSaver`: disk, MB", megabytes(directory / "chatledger"), megabytes(directory / "sqlite"), 100)


def tokens(directory: Path) -> None:
    count = sized(2000)
    deltas = [TextDelta(type="text_delta", text=f" {word}") for word in RANDOM.choices(WORDS, k=count)]
    chunks: list[Any] = [
        {"type": "message_start", "message": {"id": "m", "role": "assistant", "model": "m", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(RawContentBlockDeltaEvent(type="content_block_delta", index=0, delta=delta) for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    race = Race("tokens")
    with chatledger.open(directory / "tokens") as store:
        for number in range(sized(25)):
            recording = store.conversation(str(number)).record(chunks)
            with race.timed("chatledger"):
                for _ in recording:
                    pass
            assert recording.reply is not None and "failure" not in recording.reply
    each = race.median("chatledger") / count * 1e6
    print(f"\nRecording a token, with its share of the run's syncs: {each:.1f} µs. The aim is under 20.")


def main() -> None:
    print("| | chatledger | SQLite | Times better | Aim |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else ".") as directory:
        asyncio.run(sessions(Path(directory)))
        savers(Path(directory))
        tokens(Path(directory))


if __name__ == "__main__":
    main()
