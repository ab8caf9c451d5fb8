"""The store as a whole."""

import builtins
import os
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from types import TracebackType
from typing import Any, cast

from . import _following, _json, _native, _threads
from ._connection import Connection, ScopedConnection, checked_key
from ._conversation import Conversation, as_list
from ._errors import bad_request
from ._types import (
    Anchor,
    Change,
    ClosedRun,
    Hit,
    ImportReport,
    Listing,
    ListPage,
    Object,
    Proof,
    Receipt,
    Record,
    RedactionReport,
    Report,
    Stats,
    SyncReport,
    TablesReport,
)

Path = str | os.PathLike[str]
Labels = Mapping[str, str]

_MILLISECOND = timedelta(milliseconds=1)


def open(
    place: Path,
    *,
    key: str | None = None,
    create: bool = True,
    read_only: bool = False,
    lock_timeout: float | None = None,
    cache_bytes: int | None = None,
    max_event_bytes: int | None = None,
) -> "Store":
    """Opens a store.

    Args:
        place: A directory, or a `postgres://` URL.
        key: The key of an encrypted store, as 64 hex digits. A store that is created with one is encrypted.
            The default is the variable `CHATLEDGER_KEY`.
        create: Whether to create the store if there is none.
        read_only: Whether to write nothing at all.
        lock_timeout: How many seconds to wait for another process's commit. The default is 30.
        cache_bytes: About how much memory its caches may take. The default is 80 MiB.
        max_event_bytes: The size of the largest event. The default is 64 MiB.
    """
    place = os.fspath(place)
    settings = {
        # A process that unpickles the store may have another working directory.
        "place": place if _native.is_connection_string(place) else os.path.join(os.getcwd(), place),
        "create": create,
        "readOnly": read_only,
        "lockTimeoutMs": None if lock_timeout is None else round(lock_timeout * 1000),
        "cacheBytes": cache_bytes,
        "maxEventBytes": max_event_bytes,
    }
    return Store(Connection(settings, key))


def verify_proof(proof: Proof, anchors: Iterable[Anchor]) -> list[Record]:
    """The events that a proof shows. It needs no store.

    Raises:
        Invalid: With the code `proof_invalid`, unless one of the anchors vouches for them.
    """
    request = _json.request(proof=proof, anchors=list(anchors))
    return cast("list[Record]", _json.decode(_native.verify_proof(request)))


class Store:
    """An open store, which threads and processes may share. It survives `fork()`, and can be pickled if it has no key.

    Nothing that was acknowledged depends on closing it. It closes at the end of a `with` block, when its last handle
    goes, or at exit.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def scope(self, *segments: str) -> "Store":
        """The part of the store whose IDs begin with these segments, as a store of its own. This reads nothing.

        In `store.scope("acme", "ann")`, `chat-1` is the whole store's `acme/ann/chat-1`. It sees and changes nothing
        outside. IDs are relative to it, except inside events, anchors and proofs. Closing it does nothing.

        Raises:
            Invalid: If there is no segment, or one is empty, `.` or `..`, or has a `/` or a control character.
        """
        return Store(ScopedConnection(self._connection, segments))

    def conversation(self, id: str) -> Conversation:
        """A handle on one conversation. Its ID is up to 1,024 bytes of text. This reads and writes nothing."""
        return Conversation(self._connection, id)

    def append(self, events: str | Mapping[str, Any] | Iterable[Any], *, expect: int | None = None) -> list[Receipt]:
        """Stores events of one conversation that were made elsewhere: all of them, or none.

        Args:
            events: One event, as `{"kind", "conversationId", "event"}`, or several. An event may be JSON text, such as
                a line of `export`, which is then stored byte for byte.
            expect: The position that the conversation must be at. With 0 it must be empty.
        """
        batch = [events] if isinstance(events, str | Mapping) else events
        request = b'{"expect":%b,"events":[%b]}' % (_json.encode(expect), b",".join(map(_json.event, batch)))
        return cast("list[Receipt]", self._connection.send("append", request)["receipts"])

    def search(self, query: str, *, where: Labels | None = None, limit: int | None = None) -> list[Hit]:
        """The messages that hold all the words, best first, and by default 20. Quotes make a phrase."""
        return cast("list[Hit]", self._connection.call_lengthy("search", q=query, where=where, limit=limit)["hits"])

    def delete(self, ids: Iterable[str] = (), *, where: Labels | None = None, by: str | None = None) -> list[str]:
        """Deletes conversations, frees their IDs, and gives those that had events.

        They leave every view at once. Their text leaves the files when the store is closed, or within ten minutes.
        """
        answer = self._connection.call_lengthy("delete", ids=as_list(ids), where=where, by=by)
        return cast("list[str]", answer["deleted"])

    def expire(self, *, older_than: timedelta, where: Labels | None = None, dry_run: bool = False) -> list[str]:
        """Deletes the conversations that were last active that long ago, and gives them."""
        age = older_than // _MILLISECOND
        answer = self._connection.call_lengthy("expire", olderThanMs=age, where=where, dryRun=dry_run)
        return cast("list[str]", answer["deleted"])

    def erase(
        self,
        ids: Iterable[str] = (),
        *,
        where: Labels | None = None,
        all: bool = False,
        with_forks: bool = False,
        reason: str | None = None,
        by: str | None = None,
    ) -> list[str]:
        """Removes conversations from every file before it returns, and gives them. Their IDs stay taken.

        `all` erases everything in a scope, deleted conversations included.
        """
        request = {"ids": as_list(ids), "where": where, "withForks": with_forks, "reason": reason, "by": by}
        return cast("list[str]", self._connection.call_lengthy("erase", all=all, **request)["erased"])

    def redact(
        self,
        secrets: Iterable[str],
        *,
        ids: Iterable[str] | None = None,
        reason: str | None = None,
        by: str | None = None,
        dry_run: bool = False,
    ) -> RedactionReport:
        """Masks secrets in every file, and reports where they were. `ids` keeps it to some conversations."""
        request = {"secrets": as_list(secrets), "reason": reason, "by": by, "dryRun": dry_run, **_selection(ids)}
        return cast("RedactionReport", self._connection.call_lengthy("redact", **request))

    def anchors(self, ids: Iterable[str] | None = None, *, where: Labels | None = None) -> list[Anchor]:
        """The heads of conversations' hash chains, by default of all, to keep somewhere else."""
        return cast("list[Anchor]", self._connection.call_lengthy("anchor", **_selection(ids, where)))

    def verify(
        self, *, anchors: Iterable[Anchor] = (), allow_removals: bool = False, views: bool = False, strict: bool = False
    ) -> Report:
        """Audits checksums, hash chains and rules. The report has `ok` and `problems`.

        Args:
            anchors: Histories that the conversations must still begin with, with nothing removed or masked.
            allow_removals: Whether anchored events that were erased, deleted or redacted are only listed in `notes`.
            views: Whether also to compare the stored views with a replay.
            strict: Whether to check the views, and to fail if a later edit hides or replaces an anchored message.
        """
        request = {"anchors": builtins.list(anchors), "allowRemovals": allow_removals, "views": views, "strict": strict}
        return cast("Report", self._connection.call_lengthy("verify", **request))

    def export(self, ids: Iterable[str] | None = None, *, where: Labels | None = None) -> list[str]:
        """The lines of conversations, by default of all, as the text that was hashed and with no newlines.

        They are plain text, even from an encrypted store. For a large store use `backup`, or the command.
        """
        return cast("list[str]", self._connection.call_lengthy("export", **_selection(ids, where)))

    def restore(self, lines: Iterable[str]) -> list[Receipt]:
        """Stores the lines of an export that you trust byte for byte, with its masked lines and tombstones."""
        return cast("list[Receipt]", self._connection.call_lengthy("restore", lines=as_list(lines))["receipts"])

    def import_files(
        self, paths: Path | Iterable[Path], *, format: str | None = None, conversation: str | None = None
    ) -> ImportReport:
        """Imports other programs' histories from files and folders, and reports what it did and what it could not."""
        if isinstance(paths, str | os.PathLike):
            paths = [paths]
        request = {"paths": [os.fspath(path) for path in paths], "from": format, "conversation": conversation}
        return cast("ImportReport", self._connection.call_lengthy("import", **request))

    def recover(self, *, idle: timedelta) -> list[ClosedRun]:
        """Ends the open runs of all conversations that nobody has written to for that long, and gives them."""
        return cast("list[ClosedRun]", self._connection.call_lengthy("recover", idleMs=idle // _MILLISECOND)["closed"])

    def stats(self) -> Stats:
        """Its sizes and its largest conversations."""
        return cast("Stats", self._connection.call_lengthy("stats"))

    def compact(self) -> Stats:
        """Makes the log as small as it gets, and gives the sizes after that."""
        return cast("Stats", self._connection.call_lengthy("compact"))

    def rekey(self, new_key: str) -> None:
        """Changes the key of an encrypted store. Other processes must then open it again, with the new key.

        After a `compact`, the old key opens none of it.
        """
        self._connection.call_lengthy("rekey", newKey=checked_key(new_key))

    def rebuild(self) -> Stats:
        """Makes the views again from the log, and gives the sizes after that."""
        return cast("Stats", self._connection.call_lengthy("rebuild"))

    def backup(self, directory: Path) -> None:
        """Copies the store into a directory that is missing or empty. Writers go on meanwhile."""
        self._connection.call_lengthy("backup", dir=os.fspath(directory))

    def changes(
        self, *, after: str | None = None, follow: bool = False, timeout: float | None = None
    ) -> Iterator[Change]:
        """What has happened to all conversations: records to store, resets to obey, and cursors to save.

        Args:
            after: The last cursor that you have saved. By default it starts with the first event.
            follow: Whether to go on with what any process writes. Otherwise it ends with a cursor.
            timeout: For a follower, after how many seconds without a change to end.

        Raises:
            Conflict: With the code `cursor_invalid`, if the cursor is another store's, or a restore or a failover has
                taken events that came before it. Drop what you have built, and start again.
        """
        for page in self._change_pages(after, follow, timeout):
            yield from page

    def _change_pages(self, after: str | None, follow: bool, timeout: float | None) -> Iterator[list[Change]]:
        feed = self._connection.native.changes(_json.request(after=after, follow=follow))
        yield from _following.pages(feed.next_page, timeout)

    def tables(self, file: Path) -> TablesReport:
        """Brings the SQL tables in a SQLite file up to date, and creates it if it is missing."""
        return cast("TablesReport", self._connection.call_lengthy("tables", file=os.fspath(file)))

    def sync(self, dest: Path, *, dest_key: str | None = None, dest_plain: bool = False) -> SyncReport:
        """Makes the store in a directory, or at a `postgres://` URL, hold what this one holds.

        Look at the report's `diverged`: those conversations have gone their own way there, and were not copied.
        The other store has this one's key, unless it has `dest_key` or, with `dest_plain`, none.
        """
        return cast("SyncReport", self._connection.call_lengthy("sync", **_destination(dest, dest_key, dest_plain)))

    def follow_tables(self, file: Path, *, timeout: float | None = None) -> Iterator[TablesReport]:
        """Like `tables`, at once and after each change, until there has been none for `timeout` seconds."""
        for page in self._report_pages(timeout, tables={"file": os.fspath(file)}):
            yield from page

    def follow_sync(
        self, dest: Path, *, dest_key: str | None = None, dest_plain: bool = False, timeout: float | None = None
    ) -> Iterator[SyncReport]:
        """Like `sync`, at once and after each change, until there has been none for `timeout` seconds."""
        for page in self._report_pages(timeout, sync=_destination(dest, dest_key, dest_plain)):
            yield from page

    def _report_pages(self, timeout: float | None, **request: Object) -> Iterator[list[Any]]:
        keeper = self._connection.native.keep(_json.request(**request))
        yield from _following.pages(lambda wait: _threads.interruptibly(lambda: keeper.next_page(wait)), timeout)

    def close(self) -> None:
        """Waits for queued text and background work. Later calls raise `Unsupported`."""
        self._connection.close()

    def __enter__(self) -> "Store":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def list_page(
        self,
        *,
        where: Labels | None = None,
        without: Iterable[str] = (),
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> ListPage:
        """Like `list`, a page at a time. Pass one page's `next` as the `cursor` of the next."""
        times = {name: time.isoformat() for name, time in {"since": since, "until": until}.items() if time is not None}
        page = self._connection.call_lengthy(
            "list", where=where, without=as_list(without), status=status, limit=limit, cursor=cursor, **times
        )
        return cast("ListPage", page)

    # This comes last, since it hides the type `list` from the rest of the class.
    def list(
        self,
        *,
        where: Labels | None = None,
        without: Iterable[str] = (),
        status: str | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
        limit: int | None = None,
    ) -> list[Listing]:
        """The conversations that have the labels `where` and none of the keys `without`, last active first.

        They were last active at `since` or later, and before `until`. Both need a time zone.
        """
        page = self.list_page(where=where, without=without, status=status, since=since, until=until, limit=limit)
        return page["conversations"]


def _selection(ids: Iterable[str] | None, where: Labels | None = None) -> Object:
    """The store reads a request that names nothing as all conversations, which an empty selection does not mean."""
    selection = {"ids": None if ids is None else as_list(ids), "where": where}
    for name, value in selection.items():
        if value is not None and not value:
            raise bad_request(f"`{name}` is empty; pass None to choose all conversations")
    return selection


def _destination(dest: Path, key: str | None, is_plain: bool) -> Object:
    return {"dest": os.fspath(dest), "destKey": None if key is None else checked_key(key), "destPlain": is_plain}
