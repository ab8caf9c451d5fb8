"""A session's events in its conversation's state, each with its place in the transcript."""

import json
from dataclasses import dataclass

from google.adk.events import Event
from pydantic import BaseModel, TypeAdapter

from .. import _json
from .._conversation import Conversation
from .._errors import NotFound
from .._history import Batch

# Each is followed by an event's key.
_EVENTS = "google-adk/event/"
_PLACES = "google-adk/place/"


@dataclass(frozen=True)
class Saved:
    key: str
    event: Event
    # The first position that a rewind to before it has to hide.
    start: int
    # The position of the item that shows it.
    item: int | None

    def write(self, batch: Batch, event_json: str | None = None) -> None:
        """Call it after showing the event, so that no fork has the event without its item."""
        value = json.loads(event_json or as_json(self.event))
        batch.set_state({_EVENTS + self.key: value, _PLACES + self.key: [self.start, self.item]})


class _Entry(BaseModel):
    key: str
    value: Event


_ENTRIES = TypeAdapter(list[_Entry])


def as_json(event: Event) -> str:
    return event.model_dump_json(exclude_none=True)


def is_prompt(event: Event) -> bool:
    return event.author == "user" and event.content is not None and not event.get_function_responses()


def key_of(event: Event, number: int) -> str:
    """ADK's stores give events in the order of their times, and then of their coming."""
    return f"{event.timestamp:021.9f}/{number:09}"


def read_events(chat: Conversation, last: int | None = None) -> list[Event]:
    return [entry.value for entry in _entries(chat, last)] if last != 0 else []


def read_saved(chat: Conversation, last: int | None = None) -> list[Saved]:
    """`chat` must be fixed at a position, since this takes two reads."""
    entries = zip(_entries(chat, last), chat.state(prefix=_PLACES, last=last), strict=False)
    return [Saved(entry.key.removeprefix(_EVENTS), entry.value, *place["value"]) for entry, place in entries]


def _entries(chat: Conversation, last: int | None) -> list[_Entry]:
    """Pydantic gets the store's answer as it is, since it decodes bytes from base64 only from JSON text."""
    request = _json.request(conversationId=chat.id, at=chat._at, prefix=_EVENTS, last=last)
    try:
        return _ENTRIES.validate_json(chat._connection.native.call("state", request))
    except NotFound:
        return []
