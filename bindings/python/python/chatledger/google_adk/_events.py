"""A session's events: kept whole in its state, and shown in its transcript.

Rewinds and compactions are events like any other to ADK, which gets them all back. In the transcript they have their
effects.
"""

import hashlib
import json
import os
from datetime import datetime, timezone
from typing import Any

from google.adk.events import Event
from google.genai import types

from .. import _json
from .._conversation import Conversation
from .._history import Batch, usage_facts
from .._types import Object, StateEntry

# Followed by an event's time and number, since ADK's stores give events in that order.
_EVENTS = "google-adk/event/"
# Followed by a hash of the ID of a request for confirmation. The value is the ID of the call that it is about.
_CONFIRMATIONS = "google-adk/confirmation/"
_ASK = "adk_request_confirmation"


def read_events(chat: Conversation, last: int | None = None) -> list[Event]:
    return [_load(entry) for entry in chat.state(prefix=_EVENTS, last=last)] if last != 0 else []


def _load(entry: StateEntry) -> Event:
    # Bytes are decoded from base64 only from JSON text.
    return Event.model_validate_json(_json.encode(entry["value"]))


def time_of(timestamp: float) -> datetime:
    """ADK takes any number. One that is no time in seconds shows as the present."""
    try:
        return datetime.fromtimestamp(timestamp, timezone.utc)
    except (ValueError, OverflowError, OSError):
        return datetime.now(timezone.utc)


def _confirmation_key(request_id: str | None) -> str:
    return _CONFIRMATIONS + hashlib.sha256(repr(request_id).encode()).hexdigest()[:32]


class Appending:
    """Adds events to a batch that is to be stored at a position."""

    def __init__(self, chat: Conversation, position: int, head: Object) -> None:
        self._chat = chat
        self._position = position
        self._head = head
        self._added: list[tuple[int, Event]] = []
        self._confirmations: Object = {}
        self.batch = Batch(chat)

    def add(self, event: Event) -> None:
        self.batch.date(time_of(event.timestamp))
        stored = event.model_dump_json(exclude_none=True)
        self.batch.set_state({f"{_EVENTS}{event.timestamp:021.9f}/{self._head['count']:09}": json.loads(stored)})
        # A tool may give what JSON has no place for, such as a set or NaN. It is shown as ADK will get it back.
        event = Event.model_validate_json(stored)
        self._added.append((self._position + len(self.batch), event))
        self._head["count"] += 1
        self._head.setdefault("first", event.timestamp)
        if event.actions.rewind_before_invocation_id:
            self._rewind()
        elif event.actions.compaction:
            self._compact(event.actions.compaction)
        else:
            self._show(event, is_new=True)

    def _show(self, event: Event, *, is_new: bool) -> None:
        facts = {"model": event.model_version, "finish": event.finish_reason, "usage": is_new and event.usage_metadata}
        facts = {key: value for key, value in facts.items() if value}
        content = event.content or types.Content()
        if parts := [part for part in content.parts or () if not self._is_about_approval(part, event)]:
            role = content.role or ("user" if event.author == "user" else "model")
            self.batch.message("gemini", {"role": role, "parts": parts}, **facts)
        elif "usage" in facts:
            self.batch.count(_in_chat_format(event, facts), self._position)
        if event.error_code and not parts:
            self._fail(event)

    def _is_about_approval(self, part: types.Part, event: Event) -> bool:
        """ADK asks a person by a call of its own, and gives the real call a result that only says so."""
        call, result = part.function_call, part.function_response
        if call is not None and call.name == _ASK:
            original = (call.args or {}).get("originalFunctionCall")
            call_id = original.get("id") if isinstance(original, dict) else None
            if isinstance(call_id, str):
                self._confirmations[_confirmation_key(call.id)] = call_id
                self.batch.set_state({_confirmation_key(call.id): call_id})
                self.batch.add("call", {"callId": call_id, "type": "approval-requested"})
            return True
        if result is not None and result.name == _ASK:
            key = _confirmation_key(result.id)
            if call_id := self._confirmations.get(key) or self._chat.get_state(key):
                self.batch.add("call", {"callId": call_id, "type": "approved" if _confirms(result) else "denied"})
                if not _confirms(result):
                    self._head["denied"] = [*self._head.get("denied", []), _confirmation_key(call_id)]
            return True
        # A denial has ended its call in the transcript, and ADK's result only repeats it.
        if result is not None and (key := _confirmation_key(result.id)) in self._head.get("denied", []):
            self._head["denied"] = [other for other in self._head["denied"] if other != key]
            return True
        return result is not None and result.id in event.actions.requested_tool_confirmations

    def _fail(self, event: Event) -> None:
        step = {"timestamp": int(time_of(event.timestamp).timestamp() * 1000), "sessionID": "ses_adk"}
        step["assistantMessageID"] = f"msg_{os.urandom(10).hex()}"
        model = {"id": event.model_version or "", "providerID": ""}
        error = {"type": "unknown", "message": ": ".join(filter(None, [event.error_code, event.error_message]))}
        for name, data in (("started", {"agent": event.author, "model": model}), ("failed", {"error": error})):
            facts = {"id": f"evt_{os.urandom(10).hex()}", "type": f"session.next.step.{name}", "data": step | data}
            self.batch.add("session", facts)

    def _all(self, last: int | None = None) -> list[tuple[int, Event]]:
        """Events with their positions, in the order in which they came."""
        stored = [(entry["position"], _load(entry)) for entry in self._chat.state(prefix=_EVENTS, last=last)]
        return sorted(stored + self._added, key=lambda pair: pair[0])

    def _rewind(self) -> None:
        events = self._all()
        firsts: dict[str | None, int] = {}
        for position, event in events:
            firsts.setdefault(event.invocation_id, position)

        # ADK goes back from the end, and jumps at each rewind. One that it jumps over is undone, and what that had
        # hidden is then shown again.
        cut = events[-1][0]
        live, skip_from = [], cut + 1
        for position, event in reversed(events):
            target = event.actions.rewind_before_invocation_id
            start = min(firsts.get(target, position), position) if target else position
            if position >= cut:
                cut = min(cut, start)
            if position < skip_from:
                skip_from = start
                live += [] if target else [(position, event)]
        self.batch.hide_from(cut)
        self._head.pop("denied", None)
        for position, event in reversed(live):
            if position >= cut and not event.actions.compaction:
                self._show(event, is_new=False)

    def _compact(self, compaction: Any) -> None:
        """A summary in the transcript stands for all before it. So one of a later stretch alone is not shown."""
        summary = "".join(part.text or "" for part in compaction.compacted_content.parts or ())
        if compaction.start_timestamp > self._head["first"] or not summary:
            return
        count = 16
        while len(events := self._all(count)) >= count and events[0][1].timestamp > compaction.end_timestamp:
            count *= 4
        kept = [position for position, event in events if event.timestamp > compaction.end_timestamp]
        self.batch.add("compaction", {"summary": summary} | ({"keepFrom": kept[0]} if kept else {}))


def _confirms(result: types.FunctionResponse) -> bool:
    answer = result.response or {}
    # ADK's web client sends the answer as JSON text.
    if isinstance(text := answer.get("response"), str):
        return '"confirmed":true' in text.replace(" ", "")
    return bool(answer.get("confirmed"))


def _in_chat_format(event: Event, facts: Object) -> Object:
    """The model and the usage of a request that gave no message."""
    usage = facts["usage"]
    thoughts = usage.thoughts_token_count or 0
    return usage_facts(
        event.model_version,
        input=usage.prompt_token_count or 0,
        output=(usage.candidates_token_count or 0) + thoughts,
        reasoning=thoughts,
        cache_read=usage.cached_content_token_count or 0,
    )
