"""The same handles for asyncio. Each call that may wait is made on another thread."""

import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from types import TracebackType
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _store
from ._call import Call, CallDetails
from ._conversation import Conversation
from ._projection import Projection
from ._recording import Recording, Stream
from ._run import LiveReply, Run
from ._store import Path, Store
from ._threads import off_loop, read_soon
from ._types import Change, Format, Object, Record, SyncReport, TablesReport

P = ParamSpec("P")
T = TypeVar("T")


def _lengthy(work: Callable[[], T]) -> Awaitable[T]:
    return off_loop(work, lengthy=True)


def _awaited(
    method: Callable[Concatenate[Any, P], T], run: Callable[[Callable[[], T]], Awaitable[T]] = off_loop
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """A blocking handle's method, for the async handle that wraps it."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await run(lambda: method(self._blocking, *args, **kwargs))

    return call


def _immediate(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """Like `_awaited`, for a method that never waits."""

    @functools.wraps(method)
    def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self._blocking, *args, **kwargs)

    return call


async def _flattened(pages: Iterator[list[T]]) -> AsyncIterator[T]:
    while (page := await off_loop(lambda: next(pages, None), lengthy=True)) is not None:
        for item in page:
            yield item


async def open_async(
    place: Path,
    *,
    create: bool = True,
    read_only: bool = False,
    lock_timeout: float | None = None,
    cache_bytes: int | None = None,
    max_event_bytes: int | None = None,
) -> "AsyncStore":
    """Like `open`, for asyncio. `AsyncStore(store)` wraps a store that is open already."""
    opening = functools.partial(
        _store.open,
        place,
        create=create,
        read_only=read_only,
        lock_timeout=lock_timeout,
        cache_bytes=cache_bytes,
        max_event_bytes=max_event_bytes,
    )
    return AsyncStore(await off_loop(opening, lengthy=True))


class AsyncStore:
    """A `Store` whose calls are awaited. It is tied to no event loop."""

    def __init__(self, store: Store) -> None:
        self._blocking = store

    def to_blocking(self) -> Store:
        """The same store, for code that does not await."""
        return self._blocking

    def scope(self, *segments: str) -> "AsyncStore":
        """See `Store.scope`."""
        return AsyncStore(self._blocking.scope(*segments))

    def conversation(self, id: str) -> "AsyncConversation":
        """A handle on one conversation. This reads and writes nothing."""
        return AsyncConversation(self._blocking.conversation(id))

    append = _awaited(Store.append)
    delete = _awaited(Store.delete)
    close = _awaited(Store.close)
    list = _awaited(Store.list, _lengthy)
    list_page = _awaited(Store.list_page, _lengthy)
    search = _awaited(Store.search, _lengthy)
    expire = _awaited(Store.expire, _lengthy)
    erase = _awaited(Store.erase, _lengthy)
    redact = _awaited(Store.redact, _lengthy)
    restore = _awaited(Store.restore, _lengthy)
    anchors = _awaited(Store.anchors, _lengthy)
    verify = _awaited(Store.verify, _lengthy)
    export = _awaited(Store.export, _lengthy)
    import_files = _awaited(Store.import_files, _lengthy)
    recover = _awaited(Store.recover, _lengthy)
    stats = _awaited(Store.stats, _lengthy)
    compact = _awaited(Store.compact, _lengthy)
    rekey = _awaited(Store.rekey, _lengthy)
    rebuild = _awaited(Store.rebuild, _lengthy)
    backup = _awaited(Store.backup, _lengthy)
    tables = _awaited(Store.tables, _lengthy)
    sync = _awaited(Store.sync, _lengthy)

    def changes(
        self, *, after: str | None = None, follow: bool = False, timeout: float | None = None
    ) -> AsyncIterator[Change]:
        """See `Store.changes`. It takes a thread while it waits, as do the next two."""
        return _flattened(self._blocking._change_pages(after, follow, timeout))

    def follow_tables(self, file: Path, *, timeout: float | None = None) -> AsyncIterator[TablesReport]:
        """See `Store.follow_tables`."""
        return _flattened(self._blocking._report_pages(timeout, tables={"file": os.fspath(file)}))

    def follow_sync(self, dest: Path, *, timeout: float | None = None) -> AsyncIterator[SyncReport]:
        """See `Store.follow_sync`."""
        return _flattened(self._blocking._report_pages(timeout, sync={"dest": os.fspath(dest)}))

    async def __aenter__(self) -> "AsyncStore":
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close()


class AsyncConversation:
    """A `Conversation` whose calls are awaited. A call that is cancelled finishes first, so writes keep their order."""

    def __init__(self, chat: Conversation) -> None:
        self._blocking = chat
        self.id = chat.id

    @property
    def whole_id(self) -> str:
        """Its ID in the whole store, which its events and anchors have."""
        return self._blocking.whole_id

    def __repr__(self) -> str:
        return f"AsyncConversation({self.id!r})"

    user = _awaited(Conversation.user)
    system = _awaited(Conversation.system)
    add = _awaited(Conversation.add)
    label = _awaited(Conversation.label)
    custom = _awaited(Conversation.custom)
    cancel = _awaited(Conversation.cancel)
    recover = _awaited(Conversation.recover)
    position = _awaited(Conversation.position, read_soon)
    context = _awaited(Conversation.context)
    transcript = _awaited(Conversation.transcript)
    items = _awaited(Conversation.items, read_soon)
    describe = _awaited(Conversation.describe)
    timeline = _awaited(Conversation.timeline)
    explain = _awaited(Conversation.explain)
    pop = _awaited(Conversation.pop)
    rewind = _awaited(Conversation.rewind)
    hide = _awaited(Conversation.hide)
    replace = _awaited(Conversation.replace)
    summarize = _awaited(Conversation.summarize)
    delete = _awaited(Conversation.delete)
    get_state = _awaited(Conversation.get_state, read_soon)
    state = _awaited(Conversation.state, read_soon)
    set_state = _awaited(Conversation.set_state)
    anchor = _awaited(Conversation.anchor)
    prove = _awaited(Conversation.prove)

    def to_blocking(self) -> Conversation:
        """The same conversation, for code that does not await."""
        return self._blocking

    def at(self, position: int) -> "AsyncConversation":
        """See `Conversation.at`."""
        return AsyncConversation(self._blocking.at(position))

    def record(self, stream: Stream[T], *, format: Format | None = None) -> Recording[T]:
        """See `Conversation.record`."""
        return Recording(self._blocking._connection, self.id, self._blocking._take_start(), stream, format)

    async def start_run(self, agent: str, *, version: str = "0.0.0", run_id: str | None = None) -> "AsyncRun":
        """See `Conversation.start_run`."""
        return AsyncRun(await off_loop(lambda: self._blocking.start_run(agent, version=version, run_id=run_id)))

    async def open_calls(self) -> "list[AsyncOpenCall]":
        """See `Conversation.open_calls`."""
        return [AsyncOpenCall(*each) for each in await off_loop(lambda: self._blocking._calls(runnable=False))]

    async def runnable_calls(self) -> "list[AsyncOpenCall]":
        """See `Conversation.runnable_calls`."""
        return [AsyncOpenCall(*each) for each in await off_loop(lambda: self._blocking._calls(runnable=True))]

    def call(self, call_id: str, *, position: int | None = None, occurrence: int | None = None) -> "AsyncCall":
        """See `Conversation.call`."""
        return AsyncCall(self._blocking.call(call_id, position=position, occurrence=occurrence))

    async def fork(self, new_id: str) -> "AsyncConversation":
        """See `Conversation.fork`."""
        return AsyncConversation(await off_loop(lambda: self._blocking.fork(new_id)))

    async def project(self, projection: Projection[T]) -> T:
        """See `Conversation.project`. The fold runs on another thread."""
        return await off_loop(lambda: self._blocking.project(projection), lengthy=True)

    def records(self, *, after: int = 0) -> AsyncIterator[Record]:
        """See `Conversation.records`."""
        return _flattened(self._blocking._record_pages(after))

    def follow(self, *, after: int = 0, timeout: float | None = None) -> AsyncIterator[Record]:
        """See `Conversation.follow`. It takes a thread while it waits."""
        return _flattened(self._blocking._followed_pages(after, timeout))


class AsyncCall:
    """A `Call` whose calls are awaited."""

    def __init__(self, call: Call) -> None:
        self._blocking = call
        self.id = call.id

    def __repr__(self) -> str:
        return f"AsyncCall({self.id!r})"

    answer = _awaited(Call.answer)
    answer_preliminary = _awaited(Call.answer_preliminary)
    answer_error = _awaited(Call.answer_error)
    request_approval = _awaited(Call.request_approval)
    approve = _awaited(Call.approve)
    deny = _awaited(Call.deny)


class AsyncOpenCall(AsyncCall, CallDetails):
    """An `OpenCall` whose calls are awaited."""

    def __init__(self, call: Call, fields: Object) -> None:
        AsyncCall.__init__(self, call)
        CallDetails.__init__(self, fields)

    def __repr__(self) -> str:
        return f"AsyncOpenCall({self.id!r}, {self.name!r})"


class AsyncRun:
    """A `Run` whose calls are awaited."""

    def __init__(self, run: Run) -> None:
        self._blocking = run
        self.id = run.id

    async def message(self, *, message_id: str | None = None) -> "AsyncLiveReply":
        """See `Run.message`."""
        return AsyncLiveReply(await off_loop(lambda: self._blocking.message(message_id=message_id)))

    should_stop = _immediate(Run.should_stop)
    progress = _awaited(Run.progress)
    flush = _awaited(Run.flush)
    complete = _awaited(Run.complete)
    fail = _awaited(Run.fail)

    async def __aenter__(self) -> "AsyncRun":
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await off_loop(lambda: self._blocking.__exit__(kind, error, traceback))


class AsyncLiveReply:
    """A `LiveReply` whose calls are awaited."""

    def __init__(self, reply: LiveReply) -> None:
        self._blocking = reply
        self.id = reply.id
        self._native = reply._run._native

    async def text(self, text: str) -> None:
        """See `LiveReply.text`. It leaves the event loop only if it has to wait."""
        if backlog := self._native.text(self.id, text):
            await off_loop(backlog.wait)

    async def reasoning(self, text: str) -> None:
        """See `LiveReply.reasoning`."""
        if backlog := self._native.reasoning(self.id, text):
            await off_loop(backlog.wait)

    tool_call = _awaited(LiveReply.tool_call)
    tool_result = _awaited(LiveReply.tool_result)
    tool_error = _awaited(LiveReply.tool_error)
    final_message = _awaited(LiveReply.final_message)
    finish = _awaited(LiveReply.finish)
    fail = _awaited(LiveReply.fail)

    async def __aenter__(self) -> "AsyncLiveReply":
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await off_loop(lambda: self._blocking.__exit__(kind, error, traceback))
