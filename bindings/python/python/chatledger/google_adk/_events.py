"""From the session to the transcript: saving events, and showing them.

Rewinds and compactions are events like any other to ADK, which gets them all back. In the transcript they have their
effects.
"""

import hashlib
import os
from dataclasses import replace
from datetime import datetime, timezone
from typing import Any

from google.adk.events import Event
from google.genai import types

from .._conversation import Conversation
from .._history import Batch, usage_facts
from .._types import Object
from ._edits import ASK, Edited, asked_about
from ._saved import Saved, as_json, key_of, read_saved

# Followed by a hash of the ID of a request for confirmation. The value is the ID of the call that it is about.
_CONFIRMATIONS = "google-adk/confirmation/"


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
        # The events that it need not read, by their keys. These are newer than the stored ones.
        self._at_hand: dict[str, Saved] = {}
        self._confirmations: Object = {}
        self.batch = Batch(chat)

    def adopt(self, edited: Edited) -> None:
        """Stores what others' edits have made of the events. The transcript shows that already."""
        self._at_hand = {it.key: it for it in edited.events}
        self._head["count"] = len(edited.events)
        if edited.events:
            self._head["first"] = edited.events[0].event.timestamp
        for saved in edited.changed:
            saved.write(self.batch)

    def add(self, event: Event) -> None:
        self.batch.date(time_of(event.timestamp))
        # A tool may give what JSON has no place for, such as a set or NaN. It is shown as ADK will get it back.
        shown = Event.model_validate_json(event_json := as_json(event))
        saved = Saved(key_of(event, self._head["count"]), shown, self._last_position() + 1, None)
        self._at_hand[saved.key] = saved
        self._head["count"] += 1
        self._head.setdefault("first", event.timestamp)
        if shown.actions.rewind_before_invocation_id:
            self._save(saved, event_json)
            self._rewind()
        elif shown.actions.compaction:
            self._save(replace(saved, item=self._compact(shown.actions.compaction)), event_json)
        else:
            self._save(replace(saved, item=self._show(shown, is_new=True)), event_json)

    def _save(self, saved: Saved, event_json: str | None = None) -> None:
        self._at_hand[saved.key] = saved
        saved.write(self.batch, event_json)

    def _last_position(self) -> int:
        return self._position + len(self.batch)

    def _show(self, event: Event, *, is_new: bool) -> int | None:
        """Gives the position of its message, if it has one."""
        facts = {"model": event.model_version, "finish": event.finish_reason, "usage": is_new and event.usage_metadata}
        facts = {key: value for key, value in facts.items() if value}
        content = event.content or types.Content()
        if parts := [part for part in content.parts or () if not self._is_about_approval(part, event)]:
            role = content.role or ("user" if event.author == "user" else "model")
            self.batch.message("gemini", {"role": role, "parts": parts}, **facts)
            return self._last_position()
        if "usage" in facts:
            self.batch.count(_in_chat_format(event, facts), self._position)
        if event.error_code:
            self._fail(event)
        return None

    def _is_about_approval(self, part: types.Part, event: Event) -> bool:
        """ADK asks a person by a call of its own, and gives the real call a result that only says so."""
        call, result = part.function_call, part.function_response
        if call is not None and call.name == ASK:
            if (call_id := asked_about(call)) is not None:
                self._confirmations[_confirmation_key(call.id)] = call_id
                self.batch.set_state({_confirmation_key(call.id): call_id})
                self.batch.add("call", {"callId": call_id, "type": "approval-requested"})
            return True
        if result is not None and result.name == ASK:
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

    def _all(self, last: int | None = None) -> list[Saved]:
        """Events in the order in which they came."""
        stored = {it.key: it for it in read_saved(self._chat.at(self._position), last)} if self._position else {}
        return sorted((stored | self._at_hand).values(), key=lambda it: it.start)

    def _rewind(self) -> None:
        events = self._all()
        firsts: dict[str | None, int] = {}
        for saved in events:
            firsts.setdefault(saved.event.invocation_id, saved.start)

        # ADK goes back from the end, and jumps at each rewind. One that it jumps over is undone, and what that had
        # hidden is then shown again.
        cut = events[-1].start
        live, skip_from = [], cut + 1
        for saved in reversed(events):
            position, target = saved.start, saved.event.actions.rewind_before_invocation_id
            start = min(firsts.get(target, position), position) if target else position
            if position >= cut:
                cut = min(cut, start)
            if position < skip_from:
                skip_from = start
                live += [] if target else [saved]
        self.batch.hide_from(cut)
        self._head.pop("denied", None)
        for saved in reversed(live):
            if saved.start >= cut:
                item = None if saved.event.actions.compaction else self._show(saved.event, is_new=False)
                self._save(replace(saved, item=item))

    def _compact(self, compaction: Any) -> int | None:
        """A summary in the transcript stands for all before it. So one of a later stretch alone is not shown."""
        summary = "".join(part.text or "" for part in compaction.compacted_content.parts or ())
        if compaction.start_timestamp > self._head["first"] or not summary:
            return None
        count = 16
        while len(events := self._all(count)) >= count and events[0].event.timestamp > compaction.end_timestamp:
            count *= 4
        kept = [it.start for it in events if it.event.timestamp > compaction.end_timestamp]
        self.batch.add("compaction", {"summary": summary} | ({"keepFrom": kept[0]} if kept else {}))
        return self._last_position()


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
