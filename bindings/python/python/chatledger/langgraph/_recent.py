"""The threads that this process has lately used, and the turns that their reads and writes take.

Each is remembered as it was at one position. A read uses that only if the conversation is still there, and a write is
stored only then. Otherwise somebody has written, deleted or redacted it, and all is read anew.
"""

import contextlib
import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from .._conversation import Conversation
from .._history import Batch
from .._types import Object
from ._values import Encoder, Memory

# Gives the state entries of one write.
Build = Callable[[Conversation, Encoder, Batch], Object]

# A thread that was forgotten costs one more read of its messages.
_REMEMBERED_THREADS = 128


@dataclass
class Thread:
    lock: threading.Lock = field(default_factory=threading.Lock)
    _memory: Memory | None = None
    # The writes that wait for the lock and may go along with another, by the one key that each depends on.
    _waiting: dict[str, Build] = field(default_factory=dict)

    @contextlib.contextmanager
    def remembering(self, chat: Conversation) -> Iterator[Memory]:
        """What is known of the thread as it is now. Hold the lock."""
        # A write adds to it what is not stored yet, so any failure must leave it forgotten.
        known, self._memory = self._memory, None
        position = chat.position()
        memory = known if known and _still_holds(known, chat, position) else Memory(position)
        memory.position = position
        yield memory
        self._memory = memory

    def write(self, build: Build, store: Callable[[Sequence[Build]], None], only_key: str | None) -> None:
        """Has a write stored, alone or with others.

        LangGraph saves a task's writes and the checkpoints beside them at the same time, and each sync would wait for
        the last. So a write that reads and sets only one key goes along with whichever gets the lock before it.
        """
        may_go_along = only_key is not None and self._waiting.setdefault(only_key, build) is build
        with self.lock:
            if only_key is not None and may_go_along:
                if self._waiting.get(only_key) is not build:
                    return
                del self._waiting[only_key]
            others = self._waiting.copy()
            try:
                store([build, *others.values()])
            except Exception:
                if not others:
                    raise
                # The fault may be another's, which will meet it in its own turn.
                store([build])
            else:
                for key in others:
                    del self._waiting[key]


class RecentThreads:
    def __init__(self) -> None:
        self._reset()

    def _reset(self) -> None:
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._threads: OrderedDict[str, Thread] = OrderedDict()

    def get(self, name: str) -> Thread:
        # A child of fork() may have inherited locks that nobody will release.
        if self._process != os.getpid():
            self._reset()
        with self._lock:
            thread = self._threads.pop(name, None) or Thread()
            self._threads[name] = thread
            if len(self._threads) > _REMEMBERED_THREADS:
                self._threads.popitem(last=False)
            return thread


def _still_holds(memory: Memory, chat: Conversation, position: int) -> bool:
    """Whether nothing has come since but streamed text."""
    news = chat.at(position).records(after=memory.position) if position > memory.position else ()
    return position >= memory.position and all(record["event"]["kind"] in ("agent-run", "content") for record in news)
