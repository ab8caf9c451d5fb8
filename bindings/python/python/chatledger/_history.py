"""What the adapters share: naming a framework's conversations, and writing its messages as events."""

import hashlib
import os
import re
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any, TypeVar, cast, get_args

from ._async import AsyncStore
from ._conversation import Conversation
from ._errors import Conflict, Invalid
from ._store import Store
from ._types import Format, Item, Listing, Object, Receipt

T = TypeVar("T")
Progress = Callable[[int, int], object]
"""Is told how many conversations have been copied, and how many there are."""

UNKNOWN_OUTCOME = "The tool was started, but its result was not recorded. It may or may not have taken effect."

# How the transcript's ID of a draft begins: a message that is shown only until its framework saves it. See `_drafts`.
DRAFT_PREFIX = "draft_"

_DRAFT_FORMAT = "draft"
_FIRST_PAGE_ITEMS = 64
_NO_MESSAGE = {"role": "assistant", "content": ""}
# What stands for a secret: in text, for a further piece of it, and in base64.
_MASK = re.compile(r"\[redacted\]\**|W3JlZGFjdGVkXSoq(?:Kioq)*")
_LONGEST_ID_BYTES = 1024
_ILLEGAL_IN_ID = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def blocking(store: Store | AsyncStore) -> Store:
    return store.to_blocking() if isinstance(store, AsyncStore) else store


def conversation_id(name: str) -> str:
    """A framework's name for a conversation. One that is no legal ID is cut short, and gets a hash of the whole."""
    legal = _ILLEGAL_IN_ID.sub("_", name)
    if legal == name and name not in ("", ".", "..") and len(name.encode()) <= _LONGEST_ID_BYTES:
        return name
    return f"{legal[:200]}~{hashlib.sha256(name.encode(errors='surrogatepass')).hexdigest()[:32]}"


def last_written(row: Listing) -> datetime:
    # Python 3.10 cannot read the `Z`.
    return datetime.fromisoformat(row["recordedAt"].replace("Z", "+00:00"))


def rfc3339(time: datetime) -> str:
    return time.astimezone(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def retrying_conflicts(change: Callable[[], T]) -> T:
    """Repeats a change that was decided on what it read, for as long as another writer gets in between."""
    while True:
        try:
            return change()
        except Conflict as error:
            if error.code != "position_conflict":
                raise


def is_draft(item: Item) -> bool:
    is_streamed = item["format"] == "transcript" and item["value"]["id"].startswith(DRAFT_PREFIX)
    return is_streamed or item["format"] == _DRAFT_FORMAT


def draft_text(item: Item) -> str:
    """That of a draft which was streamed."""
    return "".join(part["text"] for part in item["value"]["content"])


def last_saved_items(chat: Conversation, count: int) -> list[Item]:
    """The last items that are no drafts."""
    asked = count
    while True:
        items = chat.items(last=asked)
        saved = [item for item in items if not is_draft(item)]
        if len(saved) >= count or len(items) < asked:
            return saved[len(saved) - min(count, len(saved)) :]
        asked *= 2


def items_after(chat: Conversation, position: int, limit: int | None = None) -> list[Item]:
    """The items behind a position, or the last of them. It reads little of what lies before."""
    if position == 0:
        return chat.items(last=limit)
    count = _FIRST_PAGE_ITEMS if limit is None else limit
    while True:
        items = chat.items(last=count)
        if count == limit or len(items) < count or items[0]["position"] <= position:
            return [item for item in items if item["position"] > position]
        count *= 4


def shared_length(first: list[Any], second: list[Any]) -> int:
    """How many elements two lists begin with in common."""
    for index, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return index
    return min(len(first), len(second))


def is_same_but_for_masks(stored: Any, given: Any) -> bool:
    """Whether a stored value may be a given one, in which secrets have been masked since."""
    if isinstance(stored, str) and len(pieces := _MASK.split(stored)) > 1:
        return str(given).startswith(pieces[0]) and str(given).endswith(pieces[-1])
    if isinstance(stored, dict) and isinstance(given, dict):
        masked_keys = [key for key in stored if key not in given and _MASK.search(key)]
        shared_keys = stored.keys() & given.keys()
        has_same_keys = len(shared_keys) + len(masked_keys) == len(stored) == len(given)
        return has_same_keys and all(is_same_but_for_masks(stored[key], given[key]) for key in shared_keys)
    if isinstance(stored, list) and isinstance(given, list):
        return len(stored) == len(given) and all(map(is_same_but_for_masks, stored, given))
    return bool(stored == given)


def usage_facts(
    model: Any, *, input: int, output: int, reasoning: int = 0, cache_read: int = 0, cache_write: int = 0
) -> Object:
    """A message's `model` and `usage`. As in all the frameworks, `input` and `output` include the other counts."""
    usage = {
        "prompt_tokens": input,
        "completion_tokens": output,
        "prompt_tokens_details": {"cached_tokens": cache_read or 0, "cache_write_tokens": cache_write or 0},
        "completion_tokens_details": {"reasoning_tokens": reasoning or 0},
    }
    return {"model": model, "usage": usage} if isinstance(model, str) else {"usage": usage}


def tool_result(call_id: str, content: str | list[Object], *, is_error: bool) -> tuple[Format, Object]:
    """A tool's result as one message, from text or from parts of Chat Completions.

    That format has no place for a failure or a picture, so such a result is stored in Anthropic's.
    """
    if not is_error and (isinstance(content, str) or all(part["type"] == "text" for part in content)):
        return "openai", {"role": "tool", "tool_call_id": call_id, "content": content}
    blocks = content if isinstance(content, str) else list(map(_anthropic_block, content))
    result = {"type": "tool_result", "tool_use_id": call_id, "content": blocks, "is_error": is_error}
    return "anthropic", {"role": "user", "content": [result]}


def _anthropic_block(part: Object) -> Object:
    if part["type"] == "text":
        return part
    is_image = part["type"] == "image_url"
    url = part["image_url"]["url"] if is_image else part["file"]["file_data"]
    inline = re.fullmatch("data:([^,]*);base64,(.*)", url, re.DOTALL)
    source = {"type": "base64", "media_type": inline[1], "data": inline[2]} if inline else {"type": "url", "url": url}
    return {"type": "image" if is_image else "document", "source": source}


class Batch:
    """Events of one conversation, to be stored all or none."""

    def __init__(self, chat: Conversation, time: datetime | None = None) -> None:
        """The events get the time that is given, as for a copy of an older history, or else the present."""
        self._chat = chat
        self._time = rfc3339(time or datetime.now(timezone.utc))
        self._events: list[Object] = []

    def __len__(self) -> int:
        return len(self._events)

    def date(self, time: datetime) -> None:
        """Gives the events from here on another time."""
        self._time = rfc3339(time)

    def add(self, kind: str, event: Object) -> None:
        """Adds an event, with a random ID unless it has one."""
        event = {"eventId": os.urandom(10).hex(), "occurredAt": self._time, **event}
        self._events.append({"kind": kind, "conversationId": self._chat.whole_id, "event": event})

    def message(self, format: Format, message: Any, **facts: Any) -> None:
        self.add("message", {"format": format, "message": message, **facts})

    def draft(self, format: Format, message: Any, **facts: Any) -> None:
        """Shows a whole message that its framework has not saved yet."""
        self.message(format, message, native={"format": _DRAFT_FORMAT, "value": None}, **facts)

    def add_again(self, item: Item) -> None:
        """Adds an item of somebody else's, which had to be hidden with those before it."""
        if item["format"] in get_args(Format):
            self.message(cast("Format", item["format"]), item["value"])
        else:
            self.message("openai", _NO_MESSAGE, native={"format": item["format"], "value": item["value"]})

    def count(self, facts: Object, position: int) -> None:
        """Counts a request whose reply is not shown. Commit with the position that is given here."""
        self.message("openai", _NO_MESSAGE, **facts)
        self.hide_from(position + len(self))

    def label(self, labels: dict[str, str | None]) -> None:
        self.add("meta", {"set": labels})

    def set_state(self, values: Object) -> None:
        self.add("state", {"set": values})

    def remove_state(self, keys: list[str]) -> None:
        self.add("state", {"remove": keys})

    def hide(self, message_id: str) -> None:
        self.add("hide", {"messageId": message_id})

    def hide_from(self, position: int) -> None:
        """Hides the item at a position, and all after it."""
        self.add("pop", {"from": position})

    def hide_last(self, count: int) -> None:
        """Hides the last items that are saved now. Commit with the position that was read before this."""
        if count > 0 and (items := last_saved_items(self._chat, count)):
            self.hide_from(items[0]["position"])

    def commit(self, expect: int | None = None) -> list[Receipt]:
        """Stores the events. A framework's save never fails over a message that the store cannot read."""
        while True:
            try:
                answer = self._chat._connection.call("append", events=self._events, expect=expect)
            except Invalid as error:
                if error.index is None or not self._keep_unread(self._events[error.index], error.field):
                    raise
            else:
                receipts: list[Receipt] = answer["receipts"]
                return receipts

    @staticmethod
    def _keep_unread(wrapper: Object, field: str | None) -> bool:
        """Moves a message to where only `items` gives it back, and says whether that is news."""
        event = wrapper["event"]
        is_unread = wrapper["kind"] == "message" and (field or "").startswith("event.message")
        if not is_unread or event["message"] is _NO_MESSAGE:
            return False
        event.setdefault("native", {"format": event["format"], "value": event["message"]})
        event["format"] = "openai"
        event["message"] = _NO_MESSAGE
        return True
