"""A session's history in its conversation.

The SDK saves a model's reply only once all its tools have returned, so a crash inside a tool would lose the call. The
hooks therefore store the reply *early*, as its first tool starts, and each result as its tool ends. But what a hook
sees is not always what the SDK saves: a guardrail replaces a result, and a handoff's filter drops calls. So early items
are provisional, and the conversation's state says which they are, for whichever process goes on:

| The SDK next saves | The early items |
|---|---|
| Their turn | Give way to the SDK's items. |
| Another turn, because their run died | Stay, so that the model learns of the calls. |
| Another turn, because nobody gave an approval that they waited for | Go, as if the hooks had not been there. |

A draft that a crash has left is given to the SDK as the assistant's message.

A compaction changes what the SDK is given, and takes nothing from the transcript. Its items are kept in the state, with
the position that they stand for.
"""

import threading
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

from .._conversation import Conversation
from .._drafts import Draft
from .._history import UNKNOWN_OUTCOME, Batch, draft_text, is_draft, items_after, retrying_conflicts, shared_length
from .._types import Format, Item, Object
from . import _items

_FORMAT: Format = "openai-responses"

# Keys of a conversation's state. There is one under `_STARTED` for each call whose tool was started.
_STARTED = "openai-agents/started/"
_SESSION = "openai-agents/session/"
_EARLY = _SESSION + "early"
_COMPACTED = _SESSION + "compacted"

_LONGEST_REPLY_ITEMS = 64


@dataclass
class _Early:
    positions: list[int] = field(default_factory=list)
    # Calls by their IDs: those that may need an approval and have not started, and those that have started.
    waiting: list[str] = field(default_factory=list)
    running: list[str] = field(default_factory=list)
    ended: list[str] = field(default_factory=list)
    is_abandoned: bool = False

    @property
    def is_paused(self) -> bool:
        return bool(self.waiting) and not self.running


@dataclass
class _Compacted:
    items: list[Object] = field(default_factory=list)
    after: int = 0


@dataclass
class Reply:
    """What a hook has seen of one request to a model."""

    items: list[Object]
    # Its model and usage, until they are stored.
    facts: Object
    # The IDs of its calls whose tools may need an approval.
    waiting: list[str]


def _value_of(item: Item) -> Object:
    return {"role": "assistant", "content": draft_text(item)} if is_draft(item) else item["value"]


class History:
    """Its methods block, and may be called from any thread."""

    def __init__(self, chat: Conversation) -> None:
        self._chat = chat
        self._lock = threading.Lock()
        self._unstored: Reply | None = None
        self._uncounted: list[Reply] = []
        self._drafts: list[Draft] = []
        # Where the last save left the conversation with no early items. The next expects it there, and reads nothing.
        self._saved_at: int | None = None
        # How many the hooks have heard of.
        self.ended_replies = 0

    def _state(self) -> tuple[_Early, _Compacted]:
        values = {entry["key"]: entry["value"] for entry in self._chat.state(prefix=_SESSION)}
        return _Early(**values.get(_EARLY, {})), _Compacted(**values.get(_COMPACTED, {}))

    # Reading

    def read(self, limit: int | None) -> list[Object]:
        early, compacted = self._state()
        unsaved = set(early.positions) if early.is_paused else set()
        stored = items_after(self._chat, compacted.after, None if limit is None else limit + len(unsaved))
        if unsaved:
            stored = [item for item in stored if item["position"] not in unsaved]
        items = [item["value"] if item["format"] == _FORMAT else _value_of(item) for item in stored]

        # The SDK drops a call that has no output, and the model would make it again. One that awaits approval was
        # never started, and must stay as it is.
        for call_id, index in reversed(_items.unanswered(items).items()):
            if self._was_started(stored[index]):
                output = _items.output_for(items[index], self._outcome(call_id))
                while index < len(items) and _items.is_call(items[index]):
                    index += 1
                items.insert(index, output)
        items = compacted.items + items
        return items if limit is None else items[-limit:]

    def _was_started(self, call: Item) -> bool:
        """Models use an ID again, so only a start that came after the call counts."""
        starts = self._chat._read_list("state", key=f"{_STARTED}{call['value'].get('call_id')}")
        return bool(starts) and bool(starts[0]["position"] > call["position"])

    def _outcome(self, call_id: str) -> Any:
        """What the application has since answered through `open_calls`, if anything."""
        if all(call.id != call_id for call in self._chat.open_calls()):
            for item in reversed(self._chat.context(_FORMAT)["input"]):
                if item.get("call_id") == call_id and "output" in item:
                    return item["output"]
        return UNKNOWN_OUTCOME

    # Drafts

    def new_draft(self) -> Draft:
        """For the reply that is streaming. It does not block."""
        self._saved_at = None
        self._drafts.append(draft := Draft(self._chat, "openai-agents"))
        return draft

    def withdraw_drafts(self, reason: str | None) -> None:
        while self._drafts:
            self._drafts.pop().withdraw(reason)

    def _replacing_drafts(self, write: Callable[[Batch], None]) -> None:
        """Stores a reply in their place."""
        drafts = list(self._drafts)
        for draft in drafts:
            draft.end()

        def attempt() -> None:
            batch = Batch(self._chat)
            for draft in drafts:
                draft.give_way(batch)
            write(batch)

        retrying_conflicts(attempt)
        del self._drafts[: len(drafts)]

    # What the SDK writes

    def save(self, items: list[Object]) -> None:
        with self._lock:
            if all(map(_items.is_input, items)):
                retrying_conflicts(lambda: self._save(items, Batch(self._chat)))
            else:
                self._replacing_drafts(lambda batch: self._save(items, batch))
            self._unstored, self._uncounted = None, []

    def _save(self, items: list[Object], batch: Batch) -> None:
        saved_at, self._saved_at = self._saved_at, None
        position, early = (self._chat.position(), self._state()[0]) if saved_at is None else (saved_at, _Early())
        has_early = early != _Early()
        new_items = self._settle(early, items, batch) if has_early else items

        uncounted = list(self._uncounted)
        for item in new_items:
            of_item = (reply for reply in uncounted if _items.identity(item) in map(_items.identity, reply.items))
            reply = next(of_item, None)
            uncounted = [other for other in uncounted if other is not reply]
            batch.message(_FORMAT, item, **(reply.facts if reply else {}))
        for reply in uncounted:
            batch.count(reply.facts, position)
        # The SDK saves a call with no output only if its run stops to ask.
        if calls := _items.unanswered(items):
            kept = {call.id for call in self._chat.open_calls() if call.approval} - _items.call_ids(new_items)
            for call_id in calls.keys() - kept:
                batch.add("call", {"callId": call_id, "type": "approval-requested"})
        rests_on_position = has_early or uncounted or saved_at is not None
        receipts = batch.commit(expect=position if rests_on_position else None)
        if not has_early and receipts[0]["position"] == position + 1:
            self._saved_at = receipts[-1]["position"]

    def _settle(self, early: _Early, items: list[Object], batch: Batch) -> list[Object]:
        """Decides on the early items as the table above says, and gives those of the SDK's that are still to store."""
        tail = items_after(self._chat, early.positions[0] - 1) if early.positions else []
        provisional = [item for item in tail if item["position"] in early.positions]
        values = [item["value"] for item in provisional]
        shares_a_call = not {*_items.call_ids(values), *early.running}.isdisjoint(_items.call_ids(items))
        # A filter may have left none of the calls. But then no tool was cut short, and no new input has come.
        is_their_turn = shares_a_call or not (early.running or early.is_abandoned or _items.is_input(items[0]))
        if not is_their_turn and not early.is_paused:
            # A tool may itself have added these items, so a later save with the same calls still takes their place.
            if not early.is_abandoned:
                batch.set_state({_EARLY: asdict(early) | {"is_abandoned": True}})
            return items

        # If the SDK has dropped the output of a call that ended, the model must not be told that it was lost.
        batch.remove_state([_EARLY, *(_STARTED + call_id for call_id in early.ended)])
        same = shared_length(items, values) if is_their_turn else 0
        if same < len(provisional):
            first_hidden = provisional[same]["position"]
            batch.hide_from(first_hidden)
            for item in tail:
                if item["position"] > first_hidden and item["position"] not in early.positions and not is_draft(item):
                    batch.add_again(item)
        return items[same:]

    def pop(self) -> Object | None:
        def attempt() -> Object | None:
            position = self._chat.position()
            _, compacted = self._state()
            batch = Batch(self._chat)
            if last := items_after(self._chat, compacted.after, 1):
                popped = _value_of(last[0])
                batch.hide_from(last[0]["position"])
            elif compacted.items:
                popped = compacted.items.pop()
                batch.set_state({_COMPACTED: asdict(compacted)})
            else:
                return None
            batch.commit(expect=position)
            return popped

        return retrying_conflicts(attempt)

    def compact(self, items: list[Object]) -> None:
        """Makes these items stand for all that is stored."""
        compacted = _Compacted(items, self._chat.position())
        self._chat.set_state({_COMPACTED: asdict(compacted)}, remove=[_EARLY])

    def clear(self) -> None:
        def delete() -> dict[str, str]:
            position = self._chat.position()
            if not self._chat._read_list("transcript", last=1) and not self._chat.state(last=1):
                return {}
            labels = self._chat.describe()["labels"]
            self._chat.delete(expect=position)
            return labels

        if labels := retrying_conflicts(delete):
            self._chat.label(labels)

    # What the hooks write

    def note_reply(self, reply: Reply, *, may_be_blocked: bool) -> None:
        with self._lock:
            self.ended_replies += 1
            self._unstored, self._saved_at = reply, None
            if reply.facts and may_be_blocked:
                # The SDK may never save again, and the request was paid for all the same.
                retrying_conflicts(lambda: self._count(reply.facts))
                reply.facts = {}
            elif reply.facts:
                self._uncounted.append(reply)

    def _count(self, facts: Object) -> None:
        position = self._chat.position()
        batch = Batch(self._chat)
        batch.count(facts, position)
        batch.commit(expect=position)

    def start_tool(self, call_id: str | None, call_type: str | None) -> str | None:
        """Stores the reply that made a call, and gives the call's ID. A built-in tool's hook knows only its type."""
        with self._lock:
            reply = self._unstored or Reply([], {}, [])
            call_id = call_id or self._next_call(call_type, reply.items)
            self._replacing_drafts(lambda batch: self._store_start(reply, call_id, batch))
            self._unstored = None
            self._uncounted = [other for other in self._uncounted if other is not reply]
            return call_id

    def _next_call(self, call_type: str | None, unstored: list[Object]) -> str | None:
        """The SDK runs the calls of one built-in tool in their order."""
        stored = [] if unstored else self._chat.items(last=_LONGEST_REPLY_ITEMS)
        open_calls = [stored[index] for index in _items.unanswered([item["value"] for item in stored]).values()]
        calls = unstored or [call["value"] for call in open_calls if not self._was_started(call)]
        return next((call.get("call_id") for call in calls if call.get("type") == call_type), None)

    def _store_start(self, reply: Reply, call_id: str | None, batch: Batch) -> None:
        position = self._chat.position()
        early, _ = self._state()
        if early.is_abandoned:
            early = _Early()
        for index, item in enumerate(reply.items):
            batch.message(_FORMAT, item, **(reply.facts if index == 0 else {}))
            early.positions.append(position + len(batch))
        early.waiting = [other for other in early.waiting + reply.waiting if other != call_id]
        if call_id is not None:
            early.running.append(call_id)
            batch.set_state({f"{_STARTED}{call_id}": True})
            approvals = [] if reply.items else [call.approval for call in self._chat.open_calls() if call.id == call_id]
            if approvals and approvals[-1] and approvals[-1]["status"] == "requested":
                batch.add("call", {"callId": call_id, "type": "approved"})
        batch.set_state({_EARLY: asdict(early)})
        batch.commit(expect=position)

    def end_tool(self, call_id: str, output: Object | None) -> None:
        def attempt() -> None:
            position = self._chat.position()
            early, _ = self._state()
            batch = Batch(self._chat)
            if output is not None:
                batch.message(_FORMAT, output)
                early.positions.append(position + len(batch))
            early.running = [other for other in early.running if other != call_id]
            early.ended.append(call_id)
            batch.set_state({_EARLY: asdict(early)})
            batch.commit(expect=position)

        with self._lock:
            retrying_conflicts(attempt)
