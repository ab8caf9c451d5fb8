"""The SDK's `Session`, over a conversation's history."""

from collections.abc import AsyncGenerator
from typing import Literal, cast

import agents
from agents.items import TResponseInputItem
from agents.memory import SessionABC, SessionSettings

from .._async import AsyncStore
from .._errors import Conflict
from .._history import blocking, conversation_id, is_same_but_for_masks
from .._store import Store
from .._threads import off_loop, read_soon
from .._types import Object
from ._history import History
from ._hooks import Hooks
from ._streams import recorded

# The SDK's compaction asks for this many, to roll back with, just before it clears a session to replace its items.
_ROLLBACK_LIMIT = 2**31 - 1
# A limit of None would mean that of the other session's settings.
_ALL_ITEMS = _ROLLBACK_LIMIT - 1


class Session(SessionABC):
    """An agent's history, in the conversation with this ID.

    Attributes:
        conversation: The conversation that holds the items.
        hooks: Pass them to `Runner.run`, and each call is durable before its tool runs.
    """

    def __init__(
        self, session_id: str, store: Store | AsyncStore, *, session_settings: SessionSettings | None = None
    ) -> None:
        self.session_id = session_id
        self.session_settings = session_settings or SessionSettings()
        self.conversation = blocking(store).conversation(conversation_id(session_id))
        self._history = History(self.conversation)
        self._compaction: Literal["read", "cleared"] | None = None

    @property
    def hooks(self) -> Hooks:
        """The hooks for a run with this session."""
        return Hooks(self)

    def record(self, result: agents.RunResultStreaming) -> AsyncGenerator[agents.StreamEvent, None]:
        """The events of `Runner.run_streamed`. While you go through them, a crash keeps the text so far."""
        return recorded(self._history, result)

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The last `limit` items, or all. A call whose tool was cut short is followed by an output that says so."""
        self._compaction = "read" if limit == _ROLLBACK_LIMIT else None
        if limit is None and self.session_settings is not None:
            limit = self.session_settings.limit
        if limit is not None and limit <= 0:
            return []
        return cast("list[TResponseInputItem]", await read_soon(lambda: self._history.read(limit)))

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Adds all the items or none. They are durable on return."""
        write = self._history.compact if self._compaction == "cleared" else self._history.save
        if items:
            await off_loop(lambda: write(cast("list[Object]", items)))
        # After a failure the SDK rolls back, by clearing and adding once more.
        self._compaction = None

    async def pop_item(self) -> TResponseInputItem | None:
        """Hides the last item, and gives it."""
        return cast("TResponseInputItem | None", await off_loop(self._history.pop))

    async def clear_session(self) -> None:
        """Deletes the conversation, all but its labels, which say whose it is. A compaction deletes nothing."""
        self._compaction = "cleared" if self._compaction else None
        if self._compaction is None:
            await off_loop(self._history.clear)

    async def _atomic_replace_items(self, items: list[TResponseInputItem]) -> bool:
        """The SDK compacts through this. Only if a wrapper lies in between does it read, clear and add instead."""
        self._compaction = None
        await off_loop(lambda: self._history.compact(cast("list[Object]", items)))
        return True

    async def copy_from(self, other: agents.Session) -> int:
        """Copies the items of another session, such as a `SQLiteSession`, and gives how many were new.

        It stores all of them or none, and is safe to repeat.

        Raises:
            Conflict: If the two have each gone on in their own way.
        """
        theirs = await other.get_items(_ALL_ITEMS)
        ours = await off_loop(lambda: [item["value"] for item in self.conversation.items()])
        if not all(map(is_same_but_for_masks, ours, theirs)):
            raise Conflict(f"the session {self.session_id!r} already has other items", code="position_conflict")
        await self.add_items(theirs[len(ours) :])
        return len(theirs[len(ours) :])
