"""The store of records and entries.

A conversation's record and entries are kept in its state, with those of the branches that it has left. Its transcript
shows the current branch. A fork gets copies of the entries that it shares, so each can be deleted by itself.
"""

import dataclasses
import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from functools import partial
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import conversation_store, messages
from pydantic_ai.conversation import Conversation as AgentConversation
from pydantic_ai.conversation_store import (
    ConversationConflict,
    ConversationDetails,
    ConversationEntry,
    ConversationRecord,
)

from .. import _json
from .._async import AsyncStore
from .._conversation import Conversation
from .._history import (
    Batch,
    Progress,
    blocking,
    conversation_id,
    last_written,
    retrying_conflicts,
    rfc3339,
    shared_length,
)
from .._store import Store
from .._threads import off_loop
from .._types import Listing, Object
from ._transcript import as_shown, spending
from ._unsaved import UNSAVED, Durability, take_back, unsaved_messages

# Keys of a conversation's state.
_RECORD = "pydantic-ai/record"
_ENTRIES = "pydantic-ai/entry/"

_SOURCE = {"source": "pydantic-ai"}
_REMEMBERED_ENTRIES = 10_000
_PAGE_ENTRIES = 256
# An adapter of a dataclass takes no config, and one of a list does.
_RECORDS = TypeAdapter(list[ConversationRecord], config={"ser_json_bytes": "base64", "val_json_bytes": "base64"})


class ConversationStore(conversation_store.ConversationStore):
    """Keeps each conversation under its own ID. Deleting one deletes its messages, and leaves its forks whole."""

    def __init__(self, store: Store | AsyncStore) -> None:
        self._store = blocking(store)
        self._lock = threading.Lock()
        # An entry's ID names no conversation, but it is nearly always asked for after a record that points at it.
        self._homes: OrderedDict[str, Conversation] = OrderedDict()

    def conversation(self, id: str) -> Conversation:
        """The conversation that holds one of Pydantic AI's."""
        return self._store.conversation(conversation_id(id))

    @property
    def capability(self) -> Durability:
        """Give it to an agent, and a crash loses neither a call whose tool has started nor streamed text."""
        return Durability(self.conversation)

    async def load(self, conversation_id: str, **options: Any) -> AgentConversation | None:
        """The conversation, with the turn of a run that died. Its lost results say that they are lost."""
        loaded = await super().load(conversation_id, **options)
        # With no record, nothing says whose turn it was.
        if loaded is None and options.get("scope") is not None:
            return None
        if unsaved := await off_loop(lambda: unsaved_messages(self.conversation(conversation_id))):
            loaded = loaded or AgentConversation(conversation_id=conversation_id)
            loaded.messages = [*loaded.messages, *unsaved]
        return loaded

    async def read_record(self, conversation_id: str) -> ConversationRecord | None:
        """A conversation's record, or None."""
        return await off_loop(lambda: self._record_in(self.conversation(conversation_id)))

    async def read_records(self, *, scope: str | None = None, limit: int | None = None) -> list[ConversationRecord]:
        """The records, last saved first."""
        return await off_loop(lambda: self._read_records(scope, limit), lengthy=True)

    async def read_entry(self, entry_id: str) -> ConversationEntry:
        """One entry. Unless it was met lately, this looks into each conversation until it is found."""
        return (await self.read_history(entry_id, limit=1))[0]

    async def read_history(self, head_id: str | None, *, limit: int | None = None) -> list[ConversationEntry]:
        """The entries up to one, oldest first."""
        return await off_loop(lambda: self._read_history(head_id, limit)) if head_id is not None else []

    async def write_record(
        self,
        record: ConversationRecord,
        *,
        new_entries: Sequence[ConversationEntry] = (),
        expected_revision: str | None,
    ) -> None:
        """Stores a record with its new entries, all or none."""

        def write(chat: Conversation, position: int, stored: ConversationRecord | None) -> None:
            self._batch(chat, record, new_entries, stored).commit(expect=position)

        await off_loop(lambda: self._change(record.conversation_id, expected_revision, write))

    async def write_details(
        self,
        conversation_id: str,
        details: ConversationDetails,
        *,
        expected_revision: str,
        expected: ConversationDetails | None = None,
    ) -> ConversationRecord:
        """Changes a record's title or metadata. The title is also the conversation's."""

        def write(chat: Conversation, position: int, stored: ConversationRecord | None) -> ConversationRecord:
            if stored is None or any(getattr(stored, key) != value for key, value in (expected or {}).items()):
                raise ConversationConflict(conversation_id)
            record = dataclasses.replace(stored, **details)
            batch = Batch(chat)
            batch.set_state({_RECORD: _dump_record(record)})
            if "title" in details:
                batch.label({"title": record.title})
            batch.commit(expect=position)
            return record

        record: ConversationRecord = await off_loop(lambda: self._change(conversation_id, expected_revision, write))
        return record

    async def delete_record(self, conversation_id: str, *, expected_revision: str) -> None:
        """Deletes the conversation. Its ID can be used again at once."""

        def delete(chat: Conversation, position: int, stored: ConversationRecord | None) -> None:
            chat.delete(expect=position)

        await off_loop(lambda: self._change(conversation_id, expected_revision, delete))

    async def copy_from(self, other: conversation_store.ConversationStore, *, progress: Progress | None = None) -> int:
        """Copies the conversations of another store with all their branches, and gives how many had news.

        Each is stored whole or not at all, so it is safe to interrupt and to repeat. One that has gone on here is left
        as it is.
        """
        records = await other.read_records()
        copied = 0
        # Oldest first, so that the list keeps its order.
        for done, record in enumerate(reversed(records), 1):
            entries = {
                entry.id: entry
                for head in (*record.branches, record.head_id)
                for entry in await other.read_history(head)
            }
            inherited = {entry.id for entry in await other.read_history(record.forked_at)}
            copied += await off_loop(partial(retrying_conflicts, partial(self._copy, record, entries, inherited)))
            if progress is not None:
                progress(done, len(records))
        return copied

    def _copy(self, record: ConversationRecord, entries: dict[str, ConversationEntry], inherited: set[str]) -> bool:
        chat = self.conversation(record.conversation_id)
        position = chat.position()
        stored = self._record_in(chat)
        if stored is not None and (stored.updated_at >= record.updated_at or stored.head_id not in (None, *entries)):
            return False
        new = [entry for entry in entries.values() if stored is None or chat.get_state(_ENTRIES + entry.id) is None]
        self._batch(chat, record, new, stored, inherited).commit(expect=position)
        return True

    def _change(
        self, id: str, revision: str | None, write: Callable[[Conversation, int, ConversationRecord | None], Any]
    ) -> Any:
        """Calls `write` if the record has that revision, and again if the conversation has moved on meanwhile."""
        chat = self.conversation(id)

        def attempt() -> Any:
            position = chat.position()
            stored = self._record_in(chat)
            if (stored.revision if stored else None) != revision:
                raise ConversationConflict(id)
            try:
                return write(chat, position, stored)
            except LookupError:
                raise ConversationConflict(id) from None

        return retrying_conflicts(attempt)

    def _batch(
        self,
        chat: Conversation,
        record: ConversationRecord,
        new_entries: Sequence[ConversationEntry],
        stored: ConversationRecord | None,
        inherited: Collection[str] = (),
    ) -> Batch:
        batch = Batch(chat, record.updated_at)
        if stored is None:
            batch.label({**_SOURCE, "scope": record.scope, "title": record.title, "parent": record.forked_from})
        else:
            record = dataclasses.replace(record, title=stored.title, metadata=stored.metadata)
            if record.scope != stored.scope:
                batch.label({"scope": record.scope})

        take_back(batch, chat.state(prefix=UNSAVED))

        # The new branch goes back through the new entries to `base`, which is stored already, here or elsewhere.
        unstored = {entry.id: entry for entry in new_entries}
        to_show = []
        base = record.head_id
        while base in unstored:
            to_show.append(unstored[base])
            base = unstored[base].parent_id
        to_show.reverse()

        shown_head = stored.head_id if stored else None
        if base != shown_head:
            is_here = base is None or chat.get_state(_ENTRIES + base) is not None
            kept = _history(chat, base, None) if is_here else self._read_history(base, None)
            if not is_here:
                unstored |= {entry.id: entry for entry in kept}
            shown = _history(chat, shown_head, None)
            same = shared_length([entry.id for entry in kept], [entry.id for entry in shown])
            batch.hide_last(sum(len(as_shown(entry.message)) for entry in shown[same:]))
            to_show = kept[same:] + to_show

        for entry in unstored.values():
            (message,) = messages.ModelMessagesTypeAdapter.dump_python([entry.message], mode="json")
            batch.set_state({_ENTRIES + entry.id: {"parent": entry.parent_id, "message": message}})
        new_ids = {entry.id for entry in new_entries}
        for entry in to_show:
            # Tokens count once, in the conversation and at the time that they were spent.
            is_spent_here = entry.id in new_ids and entry.id not in inherited
            facts = spending(entry.message) if is_spent_here else {}
            if entry.message.timestamp is not None:
                facts["occurredAt"] = rfc3339(entry.message.timestamp)
            for format, shown_message in as_shown(entry.message):
                batch.message(format, shown_message, **facts)
        for call in record.deferred_tool_requests.approvals if to_show and record.deferred_tool_requests else ():
            batch.add("call", {"callId": call.tool_call_id, "type": "approval-requested"})
        batch.set_state({_RECORD: _dump_record(record)})
        return batch

    def _record_in(self, chat: Conversation) -> ConversationRecord | None:
        if (fields := chat.get_state(_RECORD)) is None:
            return None
        record = _load_record(fields)
        self._remember(chat, [record.head_id, *record.branches])
        return record

    def _read_records(self, scope: str | None, limit: int | None) -> list[ConversationRecord]:
        records: list[ConversationRecord] = []
        for page in self._listed_pages(_SOURCE if scope is None else {**_SOURCE, "scope": scope}):
            chats = (self._store.conversation(row["conversationId"]) for row in page if "damage" not in row)
            records += filter(None, map(self._record_in, chats))
            records.sort(key=lambda record: record.updated_at, reverse=True)
            # The list is by activity, and a save is one. So no record of a later page was saved after this last write.
            if limit is not None and page and len(records) >= limit:
                written = last_written(page[-1])
                if limit == 0 or records[limit - 1].updated_at > written + timedelta(milliseconds=1):
                    break
        return records[:limit]

    def _listed_pages(self, labels: dict[str, str]) -> Iterator[list[Listing]]:
        cursor = None
        while True:
            page = self._store.list_page(where=labels, limit=100, cursor=cursor)
            yield page["conversations"]
            if (cursor := page.get("next")) is None:
                return

    def _read_history(self, head_id: str | None, limit: int | None) -> list[ConversationEntry]:
        if head_id is None:
            return []
        chat = self._home_of(head_id)
        entries = _history(chat, head_id, limit)
        if entries:
            self._remember(chat, [entries[0].parent_id, *(entry.id for entry in entries)])
        return entries

    def _home_of(self, entry_id: str) -> Conversation:
        likely = self._homes.get(entry_id)
        if likely is not None and likely.get_state(_ENTRIES + entry_id) is not None:
            return likely
        for row in self._store.list(where=_SOURCE):
            chat = self._store.conversation(row["conversationId"])
            if "damage" not in row and chat.get_state(_ENTRIES + entry_id) is not None:
                return chat
        raise KeyError(entry_id)

    def _remember(self, chat: Conversation, entry_ids: list[str | None]) -> None:
        with self._lock:
            for entry_id in filter(None, entry_ids):
                self._homes[entry_id] = chat
                self._homes.move_to_end(entry_id)
            while len(self._homes) > _REMEMBERED_ENTRIES:
                self._homes.popitem(last=False)


def _history(chat: Conversation, head_id: str | None, limit: int | None) -> list[ConversationEntry]:
    """Entries' IDs rise with time, so a page of keys that ends with one entry mostly holds its ancestors."""
    read: Object = {}
    chain: list[tuple[str, Object]] = []
    entry_id = head_id
    while entry_id is not None and (limit is None or len(chain) < limit):
        if entry_id not in read:
            count = _PAGE_ENTRIES if limit is None else limit - len(chain)
            page = chat.state(prefix=_ENTRIES, before=f"{_ENTRIES}{entry_id}\0", last=count)
            read |= {entry["key"].removeprefix(_ENTRIES): entry["value"] for entry in page}
        chain.append((entry_id, read[entry_id]))
        entry_id = read[entry_id]["parent"]
    chain.reverse()
    # Bytes are decoded from base64 only when the adapter is given JSON text.
    loaded = messages.ModelMessagesTypeAdapter.validate_json(_json.encode([fields["message"] for _, fields in chain]))
    return [
        ConversationEntry(id=id, parent_id=fields["parent"], message=message)
        for (id, fields), message in zip(chain, loaded, strict=True)
    ]


def _dump_record(record: ConversationRecord) -> Object:
    fields: Object = _RECORDS.dump_python([record], mode="json")[0]
    return fields


def _load_record(fields: Object) -> ConversationRecord:
    return _RECORDS.validate_json(_json.encode([fields]))[0]
