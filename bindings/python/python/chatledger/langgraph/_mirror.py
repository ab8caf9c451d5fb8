"""Keeps a thread's transcript and its channel `messages` in step, in both directions.

The channel is what the model gets, and graphs trim and summarize it. The transcript is what was said. So a checkpoint's
list is compared with its parent's, and each kind of change has its own effect:

    parent's list   new list       the change            the transcript
    q1 a1           q1 a1 q2       a message is added    gets q2
    q1 a1 q2        a1 q2          it is trimmed         keeps q1
    q1 a1 q2        summary q2     it is summarized      keeps all, and gets a compaction
    q1 a1 q2        q1 a1          its end is undone     hides q2
    q1 a1 q2        q1 A1 q2       a message is edited   hides a1 and q2, and gets A1 and q2

A parent that is not the latest checkpoint first hides what came after it. The state's key `graph/shown` has a number
for each item of the transcript: that of its message in the pool. It is written behind the items, so whatever changes
them later is somebody else's edit, and is carried into the list when the thread is next read. Drafts are passed
over throughout.
"""

import hashlib
import itertools
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from .._conversation import Conversation
from .._history import DRAFT_PREFIX, Batch, is_draft, last_saved_items
from .._types import Item, Object
from ._transcript import as_message, as_shown, spending
from ._values import Decoder, numbers_in, ranges_of, tagged

CHANNEL = "messages"
SHOWN = "graph/shown"
# A key for each reply whose tokens were counted.
_COUNTED = "graph/counted/"
# In place of a number, for an item that is in no list, such as a compaction.
_UNPOOLED = -1
_EDITS = ("message", "pop", "rewind", "hide", "compaction")


@dataclass
class Pooled:
    """An element of a list, with its number in the pool."""

    number: int
    message: Any

    @property
    def id(self) -> str | None:
        return self.message.id if isinstance(self.message, BaseMessage) else None

    @property
    def key(self) -> str:
        """What stays the same when it moves in its list, or is stored again."""
        return self.id or repr(self.message)


def numbers_of(node: Any) -> list[int] | None:
    """Those of a stored list's elements, or None if the value is no list that can be shown."""
    pooled = tagged(node, "$list")
    return numbers_in(pooled[1]) if pooled else [] if node == [] else None


class Mirror:
    """The transcript of one thread, for one read or one write."""

    def __init__(self, chat: Conversation, decoder: Decoder) -> None:
        self._chat = chat
        self._decoder = decoder
        entries = chat._read_list("state", key=SHOWN)
        self._stored: list[int] = numbers_in(entries[0]["value"]) if entries else []
        self._shown = list(self._stored)
        self._position: int = entries[0]["position"] if entries else 0
        self._counted: Object = {}

    def _read(self, numbers: list[int]) -> list[Pooled]:
        messages = self._decoder.decode({"$list": [CHANNEL, ranges_of(numbers)]})
        return [Pooled(*pair) for pair in zip(numbers, messages, strict=True)]

    # From the transcript to the list

    def was_edited(self) -> bool:
        """Whether somebody else has changed the transcript since it was last brought into step."""
        records = self._chat.records(after=self._position) if self._position else ()
        edits = (record["event"]["event"] for record in records if record["event"]["kind"] in _EDITS)
        return any(not edit.get("messageId", "").startswith(DRAFT_PREFIX) for edit in edits)

    def _items(self) -> list[tuple[Item, Item | None, int]]:
        """Each item that is shown now, with what it was and its number. A new one was nothing."""
        then = last_saved_items(self._chat.at(self._position), len(self._shown)) if self._shown else []
        # Items before those are the application's own, from before the conversation became a thread.
        earlier: dict[int, tuple[Item | None, int]] = {
            item["position"]: (item, number) for item, number in zip(then[::-1], self._shown[::-1], strict=False)
        }
        first = then[0]["position"] if then else self._position
        items = (item for item in self._chat.items() if item["position"] >= first and not is_draft(item))
        return [(item, *earlier.get(item["position"], (None, _UNPOOLED))) for item in items]

    def edited(self, node: Any) -> list[Any]:
        """A stored list's messages, with the edits that were made to the transcript."""
        current = {pooled.number: pooled for pooled in self._read(numbers_of(node) or [])}
        items = self._items()
        still_shown = {number: (item, was) for item, was, number in items}
        were_shown = set(self._shown)
        messages = []
        for number, pooled in current.items():
            if number in still_shown:
                item, was = still_shown[number]
                messages.append(pooled.message if item == was else as_message(item, pooled.id))
            elif number not in were_shown:
                messages.append(pooled.message)
        # A summary, or a stream that broke off, was never given as a message.
        added = [item for item, was, _ in items if was is None and item["format"] != "transcript"]
        return messages + [as_message(item, _id_for(item)) for item in added]

    def adopt(self, messages: list[Pooled]) -> None:
        """Takes the transcript as it is now, with what `edited` has made of it."""
        numbers = {pooled.id: pooled.number for pooled in messages}
        adopted = []
        for item, was, number in self._items():
            if item != was:
                name = _id_for(item) if was is None or number == _UNPOOLED else self._read([number])[0].id
                number = numbers.get(name, _UNPOOLED)
            adopted.append(number)
        # Even if they are the same numbers they must be written again, to mark the edits as seen.
        self._shown, self._stored = adopted, [_UNPOOLED, *adopted]

    # From the list to the transcript

    def follow(self, batch: Batch, parent: list[int], messages: list[Pooled]) -> None:
        """Shows a checkpoint's list, given the numbers of its parent's."""
        only_grows = [pooled.number for pooled in messages[: len(parent)]] == parent
        if only_grows and self._shown[-1:] == parent[-1:]:
            self._add(batch, messages[len(parent) :], set())
            return

        earlier = messages[: len(parent)] if only_grows else self._read(parent)
        places = {number: place for place, number in enumerate(self._shown)}
        parents_places = [places[number] for number in parent if number in places]
        # What lies before the parent's first message was trimmed long ago, and is not even read.
        start = min(parents_places, default=0)
        shown = {pooled.key: pooled for pooled in self._read([it for it in self._shown[start:] if it != _UNPOOLED])}

        end = max(parents_places, default=-1) + 1
        while self._shown[end : end + 1] == [_UNPOOLED]:
            end += 1
        seen = {pooled.key for pooled in earlier}
        has_dropped = not seen <= {pooled.key for pooled in messages}

        # `kept` items of the transcript stay, and they stand for the first `matched` messages of the list.
        kept, matched = start, 0
        summaries: list[Pooled] = []
        edit = None
        for index, pooled in enumerate(messages):
            known = shown.get(pooled.key)
            if known is None or places[known.number] < kept:
                continue
            place = places[known.number]
            inserted = [other for other in messages[matched:index] if other.key not in seen]
            # Behind the parent lies another branch, or what a subgraph has shown. Only an unbroken run of that stays.
            if place >= end and (inserted or place > max(kept, end)):
                break
            if known.message != pooled.message or (
                inserted and not (has_dropped and all(map(_may_summarize, inserted)))
            ):
                edit = place
                break
            summaries += inserted
            kept, matched = place + 1, index + 1
            self._shown[place] = pooled.number

        if edit is not None:
            kept = min(edit, max(kept, end))
        elif not _is_undone(earlier, messages, matched):
            kept = max(kept, end)
        hidden = len(self._shown) - kept
        batch.hide_last(hidden)
        del self._shown[kept:]
        if summaries:
            self._summarize(batch, summaries, {pooled.number for pooled in messages}, hidden)
        self._add(batch, messages[matched:], seen)

    def extend(self, batch: Batch, messages: list[Pooled]) -> None:
        """Shows what a subgraph has added to the transcript's messages. One with messages of its own shows nothing."""
        last = self._read([number for number in self._shown if number != _UNPOOLED][-1:])
        keys = [pooled.key for pooled in messages]
        if not last:
            self._add(batch, messages, set())
        elif last[0].id and last[0].key in keys:
            self._add(batch, messages[keys.index(last[0].key) + 1 :], set())

    def _summarize(self, batch: Batch, summaries: list[Pooled], listed: set[int], hidden: int) -> None:
        """The context goes on with the unbroken run of listed messages at the end of the transcript."""
        kept = itertools.takewhile(lambda number: number in listed or number == _UNPOOLED, reversed(self._shown))
        compaction: Object = {"summary": "\n\n".join(pooled.message.text for pooled in summaries)}
        if count := len(list(kept)):
            compaction["keepFrom"] = last_saved_items(self._chat, count + hidden)[0]["position"]
        batch.add("compaction", compaction)
        self._shown.append(_UNPOOLED)

    def _add(self, batch: Batch, messages: list[Pooled], seen: set[str]) -> None:
        for pooled in messages:
            facts = spending(pooled.message)
            if "usage" in facts and (pooled.key in seen or not self._count(pooled)):
                del facts["usage"]
            batch.message(*as_shown(pooled.message), **facts)
            self._shown.append(pooled.number)

    def _count(self, reply: Pooled) -> bool:
        """Whether a reply's tokens are still to be counted. A subgraph or another branch may have shown it before."""
        if reply.id is None:
            return True
        key = _COUNTED + hashlib.sha256(reply.id.encode(errors="replace")).hexdigest()[:32]
        self._counted[key] = True
        return self._chat.get_state(key) is None

    def save(self, batch: Batch) -> None:
        """Adds the new state, which must come behind all the items."""
        if self._shown != self._stored:
            batch.set_state({SHOWN: ranges_of(self._shown)} | self._counted)


def _id_for(item: Item) -> str:
    return f"chatledger-{item['position']}"


def _may_summarize(pooled: Pooled) -> bool:
    message = pooled.message
    is_speech = isinstance(message, BaseMessage) and message.type != "tool" and not getattr(message, "tool_calls", None)
    return is_speech and bool(message.text.strip())


def _is_undone(earlier: list[Pooled], messages: list[Pooled], matched: int) -> bool:
    """Whether the end of a list was taken back, as to regenerate a reply, and not dropped to save room."""
    if all(isinstance(pooled.message, SystemMessage) for pooled in messages[:matched]):
        return False
    keys = [pooled.key for pooled in earlier]
    last_kept = messages[matched - 1].key
    dropped = earlier[keys.index(last_kept) + 1 :] if last_kept in keys else []
    questions = sum(isinstance(pooled.message, HumanMessage) for pooled in dropped)
    return bool(dropped) and (matched == len(messages) or questions <= 1)


def note_interrupt(chat: Conversation, batch: Batch, interrupts: Any) -> None:
    """Marks the calls that an interrupt asks a person about: those that it names, or else all that are open."""
    calls = [call for call in chat.open_calls() if call.approval is None]
    payload = repr([getattr(interrupt, "value", None) for interrupt in interrupts])
    named = [call for call in calls if repr(call.name) in payload or repr(call.id) in payload]
    for call in named or calls:
        batch.add("call", {"callId": call.id, "type": "approval-requested"})
