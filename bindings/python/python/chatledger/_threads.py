"""Running blocking calls on other threads, so that neither an event loop nor Ctrl-C has to wait for them.

The threads are daemons, unlike an executor's. A program that is interrupted in a long call can therefore exit, which
is safe since the store survives being killed at any point.
"""

import asyncio
import contextlib
import itertools
import os
import queue
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Generic, TypeVar

T = TypeVar("T")

_IDLE_SECONDS = 1.0


class _Job(Generic[T]):
    _value: T

    def __init__(self, work: Callable[[], T], announce: Callable[[], object]) -> None:
        self._work = work
        self.announce = announce
        self._error: BaseException | None = None

    def run(self) -> None:
        try:
            self._value = self._work()
        except BaseException as error:
            self._error = error

    def result(self) -> T:
        if self._error is not None:
            raise self._error
        return self._value


class _Pool:
    """Threads that are started as they are needed, and that end when they are idle."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._reset()
        if sys.platform != "win32":
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._jobs: queue.SimpleQueue[_Job[object]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._threads = 0
        self._unfinished = 0

    def submit(self, job: _Job[T]) -> None:
        with self._lock:
            if self._threads <= self._unfinished and self._threads < self._limit:
                threading.Thread(target=self._serve, name="chatledger", daemon=True).start()
                self._threads += 1
            self._unfinished += 1
        self._jobs.put(job)  # type: ignore[arg-type]

    def _serve(self) -> None:
        while True:
            try:
                job = self._jobs.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    # A job that is counted already may be on its way into the queue, and must find a thread.
                    if self._threads > self._unfinished:
                        self._threads -= 1
                        return
                continue
            job.run()
            with self._lock:
                self._unfinished -= 1
            # The caller's event loop may have closed.
            with contextlib.suppress(RuntimeError):
                job.announce()
            # An idle thread must not keep a store open.
            del job


# Writes that wait at the same time share one sync, so many more threads than cores pay.
_BRIEF = _Pool(limit=64)
# Followers and maintenance may wait for long, and must not keep brief calls from their threads.
_LENGTHY = _Pool(limit=sys.maxsize)


def interruptibly(work: Callable[[], T]) -> T:
    """Waits for lengthy work in a way that Ctrl-C can end. The work itself then goes on."""
    if threading.current_thread() is not threading.main_thread():
        return work()
    done = threading.Event()
    job = _Job(work, done.set)
    _LENGTHY.submit(job)
    done.wait()
    return job.result()


async def off_loop(work: Callable[[], T], *, lengthy: bool = False) -> T:
    """Awaits blocking work.

    If the caller is cancelled, brief work is awaited first, so that a write cannot land after the caller's next one.
    Lengthy work is left to finish by itself.
    """
    pool = _LENGTHY if lengthy else _BRIEF
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        if "trio" not in sys.modules:
            raise
        return await _off_trio(work, pool, is_shielded=not lengthy)
    done = asyncio.Event()
    job = _Job(work, lambda: loop.call_soon_threadsafe(done.set))
    pool.submit(job)
    try:
        await done.wait()
    except asyncio.CancelledError:
        if not lengthy:
            await _outlast_cancellation(done)
        raise
    return job.result()


class NotAtHand(BaseException):
    """Ends a read that was tried on the event loop, since it would have to wait. No `except Exception` catches it."""


# Whether the store's calls must answer from memory, or else raise `NotAtHand`.
is_on_loop = ContextVar("is_on_loop", default=False)
# A program that reads in a loop must not starve the other tasks, but a turn of the loop costs a third of a read.
_READS_PER_TURN = 16
_reads = itertools.count()


async def read_soon(read: Callable[[], T]) -> T:
    """Like `off_loop`, for work that only reads from a store, and may be begun twice.

    The way to another thread and back takes longer than a read from memory, so it is first tried on the loop.
    """
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return await off_loop(read)
    if next(_reads) % _READS_PER_TURN == 0:
        await asyncio.sleep(0)
    token = is_on_loop.set(True)
    try:
        return read()
    except NotAtHand:
        pass
    finally:
        is_on_loop.reset(token)
    return await off_loop(read)


async def _outlast_cancellation(done: asyncio.Event) -> None:
    # anyio cancels again at each await. Without its own shield this loop would spin.
    anyio = sys.modules.get("anyio")
    with anyio.CancelScope(shield=True) if anyio else contextlib.nullcontext():
        while not done.is_set():
            with contextlib.suppress(asyncio.CancelledError):
                await done.wait()


async def _off_trio(work: Callable[[], T], pool: _Pool, *, is_shielded: bool) -> T:
    trio = sys.modules["trio"]
    token, done = trio.lowlevel.current_trio_token(), trio.Event()
    job = _Job(work, lambda: token.run_sync_soon(done.set))
    pool.submit(job)
    with trio.CancelScope(shield=is_shielded):
        await done.wait()
    await trio.lowlevel.checkpoint_if_cancelled()
    return job.result()
