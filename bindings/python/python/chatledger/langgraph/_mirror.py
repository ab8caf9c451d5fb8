"""Keeps a thread's transcript and its channel `messages` in step. The store compares the two; see `src/graph`."""

from typing import Any

from .._conversation import Conversation
from .._history import Batch
from .._types import Object
from ._transcript import as_message, describe
from ._values import Decoder, Ranges, numbers_in, ranges_of, tagged

CHANNEL = "messages"
# The number in the pool of each item of the transcript.
SHOWN = "graph/shown"


def ranges_in(node: Any) -> Ranges | None:
    """Those of a stored list's elements, or None if the value is no list that can be shown."""
    pooled = tagged(node, "$list")
    return pooled[1] if pooled else [] if node == [] else None


def _read(decoder: Decoder, numbers: list[int]) -> dict[int, Any]:
    return dict(zip(numbers, decoder.decode({"$list": [CHANNEL, ranges_of(numbers)]}), strict=True))


def with_edits(chat: Conversation, decoder: Decoder, ranges: Ranges) -> list[Any] | None:
    """A stored list's messages with the edits that others have made to the transcript, if there are any."""
    edited = chat._connection.call("edit-list", conversationId=chat.id, list=ranges)
    if edited is None:
        return None
    kept = _read(decoder, [it["number"] for it in edited if it["number"] is not None])
    return [as_message(it["item"], kept.get(it["number"])) if it["item"] else kept[it["number"]] for it in edited]


def follow(chat: Conversation, decoder: Decoder, batch: Batch, change: Object, elements: list[Any]) -> None:
    """Adds the events that show a change, whose `list` has these elements."""
    numbers, parent = numbers_in(change["list"]), numbers_in(change.get("parent", []))
    at_hand = dict(zip(numbers, elements, strict=True))
    # What was added to the parent's list is mostly all that the store will ask for.
    added = numbers[len(parent) :] if parent and numbers[: len(parent)] == parent else []
    described: Object = {str(number): describe(at_hand[number]) for number in added}
    while True:
        outcome = chat._connection.call("follow-list", conversationId=chat.id, change=change | {"messages": described})
        if "needs" not in outcome:
            break
        at_hand |= _read(decoder, [number for number in outcome["needs"] if number not in at_hand])
        described |= {str(number): describe(at_hand[number]) for number in outcome["needs"]}
    for kind, facts in outcome["events"]:
        batch.add(kind, facts)


def note_interrupt(chat: Conversation, batch: Batch, interrupts: Any) -> None:
    """Marks the calls that an interrupt asks a person about: those that it names, or else all that are open."""
    calls = [call for call in chat.open_calls() if call.approval is None]
    payload = repr([getattr(interrupt, "value", None) for interrupt in interrupts])
    named = [call for call in calls if repr(call.name) in payload or repr(call.id) in payload]
    for call in named or calls:
        batch.add("call", {"callId": call.id, "type": "approval-requested"})
