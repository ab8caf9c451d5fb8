"""Measures the session service for Google's ADK beside its `SqliteSessionService`, as a session grows.

    python bindings/python/benches/google_adk.py [DIRECTORY]

Install a release build first. Both sides sync every commit. A turn is two events of 200 bytes of text, and each time is
the median of the 20 turns that end at that length. With CHATLEDGER_BENCH_TINY set, it runs at a size that only shows
that it works.
"""

import asyncio
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import chatledger
from chatledger.google_adk import SessionService
from google.adk.events import Event
from google.adk.sessions import BaseSessionService
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

IS_TINY = bool(os.environ.get("CHATLEDGER_BENCH_TINY"))
LENGTHS = [4] if IS_TINY else [200, 2000]
MEASURED_TURNS = 2 if IS_TINY else 20


@contextmanager
def service_in(directory: Path, name: str) -> Iterator[BaseSessionService]:
    if name == "chatledger":
        with chatledger.open(directory) as store:
            yield SessionService(store)
    else:
        yield SqliteSessionService(str(directory / "sessions.db"))


def event(role: str) -> Event:
    return Event(author=role, content=types.Content(role=role, parts=[types.Part(text=os.urandom(100).hex())]))


async def measure(directory: Path, name: str, turns: int) -> None:
    saves, reads = [], []
    with service_in(directory, name) as service:
        session = await service.create_session(app_name="app", user_id="user")
        for turn in range(turns):
            events, start = [event("user"), event("model")], time.perf_counter()
            for each in events:
                await service.append_event(session, each)
            saves.append(time.perf_counter() - start)
            if turn >= turns - MEASURED_TURNS:
                start = time.perf_counter()
                await service.get_session(app_name="app", user_id="user", session_id=session.id)
                reads.append(time.perf_counter() - start)
    size = sum(path.stat().st_size for path in directory.rglob("*") if path.is_file())
    save, read = (statistics.median(times[-MEASURED_TURNS:]) * 1000 for times in (saves, reads))
    print(f"| {name} | {turns} | {save:.3g} | {read:.3g} | {size / 1e6:.2f} |", flush=True)


def main() -> None:
    print("| | Turns | A turn's saves, ms | `get_session`, ms | Disk, MB |\n|---|--:|--:|--:|--:|")
    for name in ("chatledger", "SqliteSessionService"):
        for turns in LENGTHS:
            with tempfile.TemporaryDirectory(dir=sys.argv[1] if len(sys.argv) > 1 else ".") as directory:
                asyncio.run(measure(Path(directory), name, turns))


if __name__ == "__main__":
    main()
