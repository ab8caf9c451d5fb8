"""A session's events in its conversation's state, each with its place in the transcript."""

import json
from dataclasses import dataclass

from google.adk.events import Event

from .. import _json
from .._conversation import Conversation
from .._history import Batch
from .._types import StateEntry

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

    def write(self, batch: Batch) -> None:
        """Call it after showing the event, so that no fork has the event without its item."""
        value = json.loads(self.event.model_dump_json(exclude_none=True))
        batch.set_state({_EVENTS + self.key: value, _PLACES + self.key: [self.start, self.item]})


def is_prompt(event: Event) -> bool:
    return event.author == "user" and event.content is not None and not event.get_function_responses()


def key_of(event: Event, number: int) -> str:
    """ADK's stores give events in the order of their times, and then of their coming."""
    return f"{event.timestamp:021.9f}/{number:09}"


def read_events(chat: Conversation, last: int | None = None) -> list[Event]:
    return [_load(entry) for entry in chat.state(prefix=_EVENTS, last=last)] if last != 0 else []


def read_saved(chat: Conversation, last: int | None = None) -> list[Saved]:
    """`chat` must be fixed at a position, since this takes two reads."""
    entries = zip(chat.state(prefix=_EVENTS, last=last), chat.state(prefix=_PLACES, last=last), strict=False)
    return [Saved(entry["key"].removeprefix(_EVENTS), _load(entry), *place["value"]) for entry, place in entries]


def _load(entry: StateEntry) -> Event:
    # Bytes are decoded from base64 only from JSON text.
    return Event.model_validate_json(_json.encode(entry["value"]))
