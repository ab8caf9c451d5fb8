"""The SDK's transcripts as conversations.

Each transcript is the conversation `PROJECT/SESSION`, or `PROJECT/SESSION/SUBPATH` for a subagent. Its entries are
kept in that conversation's state, from which `load` gives them back. After each append, the reader that imports Claude
Code's files goes through the new ones, and adds the messages that the conversation does not show yet.
"""

import hashlib
import itertools
import json
import os
from collections.abc import AsyncGenerator, Iterable
from datetime import datetime, timezone
from typing import Any
from urllib.parse import quote

import claude_agent_sdk as sdk
from claude_agent_sdk import SessionKey, SessionListSubkeysKey, SessionStoreEntry
from claude_agent_sdk.types import HookEvent

from .._async import AsyncStore
from .._connection import logger
from .._conversation import Conversation, as_list
from .._drafts import saving
from .._errors import Error
from .._history import (
    Batch,
    Progress,
    blocking,
    conversation_id,
    is_same_but_for_masks,
    last_written,
    retrying_conflicts,
)
from .._store import Store
from .._threads import off_loop
from .._types import Listing
from ._calls import SavedCalls
from ._streams import Source, Streams

# Keys of a conversation's state.
_ENTRIES = "claude/entry/"
_SUMMARY = "claude/summary"
# The SDK's summary has the first prompt cut short, perhaps inside a secret. This names its entry in the place of that.
_FIRST_PROMPT_ENTRY = "first_prompt_entry"

# Labels. A main transcript's subpath is empty.
_PROJECT = "claude.project"
_SESSION = "claude.session"
_SUBPATH = "claude.subpath"


def _labels(key: SessionKey) -> dict[str, str]:
    return {_PROJECT: key["project_key"], _SESSION: key["session_id"], _SUBPATH: key.get("subpath") or ""}


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _new_entries(chat: Conversation, entries: list[SessionStoreEntry]) -> dict[str, SessionStoreEntry]:
    """The entries that are not stored yet, by their keys in the state.

    The same entry again is a retry if it has a `uuid`. A known `uuid` with other content is a new line. A key tells
    nothing of the content, since it would outlive a redaction and confirm a guess of the secret.
    """
    new: dict[str, SessionStoreEntry] = {}
    versions: dict[str, list[Any]] = {}
    for entry in entries:
        prefix = _ENTRIES + (_digest(entry["uuid"]) if entry.get("uuid") else os.urandom(16).hex())
        if prefix not in versions:
            versions[prefix] = [stored["value"] for stored in chat.state(prefix=prefix)]
        is_retry = any(is_same_but_for_masks(stored, entry) for stored in versions[prefix])
        # Release 0.2.0 named an entry by its content.
        if not is_retry and chat.get_state(_ENTRIES + _digest(entry)) is None:
            new[f"{prefix}-{len(versions[prefix])}"] = entry
            versions[prefix].append(entry)
    return new


def _fold(key: SessionKey, data: dict[str, Any], entry: SessionStoreEntry) -> dict[str, Any]:
    return sdk.fold_session_summary({"session_id": key["session_id"], "mtime": 0, "data": data}, key, [entry])["data"]


def _modified(row: Listing) -> int:
    return round(last_written(row).timestamp() * 1000)


class SessionStore(sdk.SessionStore):
    """Mirrors the SDK's transcripts, with all the optional methods."""

    def __init__(self, store: Store | AsyncStore) -> None:
        self._store = blocking(store)
        self._streams = Streams(self.conversation)
        self._calls = SavedCalls()

    @property
    def hooks(self) -> dict[HookEvent, list[sdk.HookMatcher]]:
        """Put them in the options, with the flush `eager`, and each call is durable before its tool runs."""
        return {"PreToolUse": [sdk.HookMatcher(hooks=[self._calls.before_tool])]}

    def conversation(self, key: SessionKey) -> Conversation:
        """The conversation that holds a transcript."""
        name = f"{quote(key['project_key'], safe='')}/{quote(key['session_id'], safe='')}"
        if subpath := key.get("subpath"):
            name += f"/{subpath}"
        return self._store.conversation(conversation_id(name))

    def record(self, source: Source) -> AsyncGenerator[sdk.Message, None]:
        """The messages of a `query` or a client's response. While you read them, a crash keeps the text so far.

        The options must have `include_partial_messages`.
        """
        return self._streams.recorded(source)

    async def append(self, key: SessionKey, entries: list[SessionStoreEntry]) -> None:
        """Adds all the entries or none. They are durable on return."""
        if entries:
            await off_loop(lambda: self._append(key, entries))
            self._calls.note_saved(key["session_id"], entries)

    async def load(self, key: SessionKey) -> list[SessionStoreEntry] | None:
        """A transcript's entries in the order in which they came, or None if it has none."""
        stored = await off_loop(lambda: self.conversation(key).state(prefix=_ENTRIES))
        return [entry["value"] for entry in sorted(stored, key=lambda entry: entry["position"])] or None

    async def list_sessions(self, project_key: str) -> list[sdk.SessionStoreListEntry]:
        """A project's sessions, with the times of their last writes."""
        rows = await self._list({_PROJECT: project_key, _SUBPATH: ""})
        return [{"session_id": row["labels"][_SESSION], "mtime": _modified(row)} for row in rows]

    async def list_session_summaries(self, project_key: str) -> list[sdk.SessionSummaryEntry]:
        """The SDK's summaries of a project's sessions."""
        rows = await self._list({_PROJECT: project_key, _SUBPATH: ""})
        return await off_loop(lambda: [self._summary(row) for row in rows])

    async def list_subkeys(self, key: SessionListSubkeysKey) -> list[str]:
        """The subpaths of a session's subagents."""
        rows = await self._list({_PROJECT: key["project_key"], _SESSION: key["session_id"]})
        return sorted(row["labels"][_SUBPATH] for row in rows if row["labels"][_SUBPATH])

    async def delete(self, key: SessionKey) -> None:
        """Deletes a transcript, and with a main one those of its subagents."""
        labels = _labels(key)
        if not labels[_SUBPATH]:
            del labels[_SUBPATH]
        await off_loop(lambda: self._store.delete(where=labels))

    async def copy_from(
        self, other: sdk.SessionStore, project_keys: Iterable[str], *, progress: Progress | None = None
    ) -> int:
        """Copies the sessions of some projects from another store, with their subagents, and gives how many had news.

        The SDK's stores cannot list their projects, so name them. It is safe to interrupt and to repeat.
        """
        listed = [(project, row) for project in as_list(project_keys) for row in await other.list_sessions(project)]
        listed.sort(key=lambda pair: pair[1]["mtime"])
        copied = 0
        for done, (project, row) in enumerate(listed, 1):
            main: SessionKey = {"project_key": project, "session_id": row["session_id"]}
            try:
                subpaths = await other.list_subkeys({"project_key": project, "session_id": row["session_id"]})
            except NotImplementedError:
                subpaths = []
            keys = [
                main,
                *(SessionKey(project_key=project, session_id=row["session_id"], subpath=it) for it in subpaths),
            ]
            time = datetime.fromtimestamp(row["mtime"] / 1000, timezone.utc)
            copied += any([await self._copy(other, key, time) for key in keys])
            if progress is not None:
                progress(done, len(listed))
        return copied

    async def _copy(self, other: sdk.SessionStore, key: SessionKey, time: datetime) -> bool:
        # An entry with a `uuid` is known by that. The others are known only by how many have come.
        known = sum(not entry.get("uuid") for entry in await self.load(key) or [])
        nameless = itertools.count(1)
        entries = [entry for entry in await other.load(key) or [] if entry.get("uuid") or next(nameless) > known]
        return bool(entries) and await off_loop(lambda: self._append(key, entries, time))

    async def _list(self, labels: dict[str, str]) -> list[Listing]:
        rows = await off_loop(lambda: self._store.list(where=labels), lengthy=True)
        # A damaged conversation has no labels, and is listed under all.
        return [row for row in rows if "damage" not in row]

    def _summary(self, row: Listing) -> sdk.SessionSummaryEntry:
        chat = self._store.conversation(row["conversationId"])
        key: SessionKey = {"project_key": row["labels"][_PROJECT], "session_id": row["labels"][_SESSION]}
        data = chat.get_state(_SUMMARY, {})
        if entry_key := data.pop(_FIRST_PROMPT_ENTRY, None):
            data["first_prompt"] = _fold(key, {}, chat.get_state(entry_key, {})).get("first_prompt")
        return {"session_id": key["session_id"], "mtime": _modified(row), "data": data}

    def _append(self, key: SessionKey, entries: list[SessionStoreEntry], time: datetime | None = None) -> bool:
        """Says whether any entry was new."""
        chat = self.conversation(key)

        def write() -> list[SessionStoreEntry]:
            # The new summary is folded from the stored one, so no other writer may come in between.
            position = chat.position()
            new = _new_entries(chat, entries)
            self._batch(chat, key, new, time).commit(expect=position)
            return list(new.values())

        with saving(chat):
            saved = retrying_conflicts(write)
        # The entries are safe. If the SDK were told of a failure now, it would send them again.
        self._show(chat, key)
        self._streams.note_saved(chat, saved)
        return bool(saved)

    def _show(self, chat: Conversation, key: SessionKey) -> None:
        main: SessionKey = {"project_key": key["project_key"], "session_id": key["session_id"]}
        parent = self.conversation(main).id if key.get("subpath") else None
        try:
            report = chat._connection.call("show-claude-code", conversationId=chat.id, prefix=_ENTRIES, parent=parent)
        except Error as error:
            report = {"errors": [error]}
        for problem in report["errors"]:
            logger.warning("the transcript of %r is behind its entries: %s", chat.id, problem)

    def _batch(
        self, chat: Conversation, key: SessionKey, new: dict[str, SessionStoreEntry], time: datetime | None
    ) -> Batch:
        batch = Batch(chat, time)
        stored: dict[str, Any] | None = chat.get_state(_SUMMARY)
        if stored is None:
            batch.label({**_labels(key)})
        data = stored or {}
        for entry_key, entry in new.items():
            batch.set_state({entry_key: entry})
            if not key.get("subpath"):
                earlier, data = data, _fold(key, data, entry)
                if "first_prompt" in data and "first_prompt" not in earlier:
                    del data["first_prompt"]
                    data[_FIRST_PROMPT_ENTRY] = entry_key
        if data != stored:
            batch.set_state({_SUMMARY: data})
        return batch
