"""The native store, as every handle on it shares it."""

import logging
import multiprocessing.util
import weakref
from typing import Any

from . import _json, _native, _threads

logger = logging.getLogger("chatledger")


def checked_key(key: object) -> str:
    """Refuses another type here, where the error does not repeat the value."""
    if not isinstance(key, str):
        raise TypeError(f"a key is a str of 64 hex digits, and not {type(key).__name__}")
    return key


class Connection:
    """An open store. It is closed when its last handle goes, or else at exit."""

    # What the whole IDs of its conversations begin with.
    prefix = ""

    def __init__(self, settings: dict[str, Any], key: str | None = None) -> None:
        self._settings = settings
        self._is_encrypted = key is not None
        request = _json.request(**settings, key=None if key is None else checked_key(key))
        self.native = _threads.interruptibly(lambda: _native.Store(request))
        self._finalizer = weakref.finalize(self, self.native.close)
        # A process that `multiprocessing` has started runs no `atexit`, and so would lose its queued text.
        multiprocessing.util.register_after_fork(self, Connection._flush_when_the_worker_ends)
        if multiprocessing.parent_process() is not None:
            self._flush_when_the_worker_ends()
        self._log_warnings()

    def _flush_when_the_worker_ends(self) -> None:
        multiprocessing.util.Finalize(self, self.native.flush, exitpriority=0)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._is_encrypted:
            raise TypeError("an encrypted store cannot be pickled, which would show its key; open it in each process")
        return Connection, (self._settings,)

    def call(self, operation: str, /, **request: Any) -> Any:
        """Runs an operation on this thread, without the GIL. Fields that are None are left out."""
        return self.send(operation, _json.request(**request))

    def call_lengthy(self, operation: str, /, **request: Any) -> Any:
        """Like `call`, for an operation that takes as long as the store is large."""
        return _threads.interruptibly(lambda: self.call(operation, **request))

    def send(self, operation: str, request: bytes) -> Any:
        if _threads.is_on_loop.get():
            if (answer := self.native.call_at_hand(operation, request)) is None:
                raise _threads.NotAtHand
            return _json.decode(answer)
        try:
            return _json.decode(self.native.call(operation, request))
        finally:
            self._log_warnings()

    def close(self) -> None:
        self._finalizer()
        self._log_warnings()

    def _log_warnings(self) -> None:
        for warning in self.native.take_warnings():
            logger.warning("%s", warning)


class ScopedConnection(Connection):
    """A scope of an open store, which it keeps open."""

    def __init__(self, parent: Connection, segments: tuple[str, ...]) -> None:
        self._parent = parent
        self._segments = segments
        self.native = parent.native.scope(list(segments))
        self.prefix = parent.prefix + "".join(f"{segment}/" for segment in segments)

    def __reduce__(self) -> tuple[Any, ...]:
        return ScopedConnection, (self._parent, self._segments)

    def close(self) -> None:
        """The store is shared with every other scope, so only its own handle closes it."""
