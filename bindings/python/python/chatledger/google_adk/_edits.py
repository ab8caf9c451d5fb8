"""From the transcript to the session: what others have hidden, replaced or added since the session's last save.

A read applies those edits to the saved events. The next save stores the same outcome, and the two are in step again.
"""

from dataclasses import dataclass, replace

from google.adk.events import Event, EventActions
from google.genai import types

from .._conversation import Conversation
from .._history import DRAFT_PREFIX, is_draft
from .._types import Item
from ._contents import content_of
from ._saved import Saved, key_of, read_saved

ASK = "adk_request_confirmation"
# An added event is dated just after the one before it, so that every reader gives it the same time and place.
_STEP_SECONDS = 1e-6


@dataclass(frozen=True)
class Edited:
    """A session's events with the edits, those that are new or differ, and the IDs of those just hidden."""

    events: list[Saved]
    changed: list[Saved]
    hidden: set[str]


def find_edits(chat: Conversation, saved_at: int, position: int) -> Edited | None:
    """Those between a save and a later position. With none, it reads only what lies between the two."""
    now = chat.at(position)
    if position <= saved_at or not _was_edited(now, saved_at):
        return None
    saved = read_saved(now)
    # A fork may begin in the middle of a save.
    saved_at = max([saved_at, *(it.item or 0 for it in saved)])
    were_shown, shown = _items(chat.at(saved_at)), _items(now)

    def edit(it: Saved) -> Saved:
        if it.item not in were_shown or were_shown[it.item] == shown.get(it.item):
            return it
        content = content_of(now, shown[it.item]) if it.item in shown else None
        return _with_content(it, content) if content else _emptied(it)

    edited = _without_orphans(saved, list(map(edit, saved)))
    times = [new.event.timestamp for old, new in zip(saved, edited, strict=True) if new is not old]
    edited = [_emptied(it) if _is_unshown_summary(it, times) else it for it in edited]
    changed = [new for old, new in zip(saved, edited, strict=True) if new is not old]
    # A summary, or a stream that broke off, was never given as a message.
    added = _added(now, edited, [it for at, it in shown.items() if at > saved_at and it["format"] != "transcript"])
    return Edited(edited + added, changed + added, {it.event.id for it in changed if not it.event.content})


def _was_edited(chat: Conversation, after: int) -> bool:
    return any(
        record["event"]["kind"] in ("message", "pop", "rewind", "hide")
        and not (record["event"]["event"].get("messageId") or "").startswith(DRAFT_PREFIX)
        for record in chat.records(after=after)
    )


def _items(chat: Conversation) -> dict[int, Item]:
    return {item["position"]: item for item in chat.items() if not is_draft(item)}


def _with_content(saved: Saved, content: types.Content) -> Saved:
    return replace(saved, event=saved.event.model_copy(update={"content": content}))


def _emptied(saved: Saved) -> Saved:
    """What is left of a hidden event is what ADK's rewind needs: its invocation and its changes.

    ADK itself gives such an event the author `user`, so that it has no say in which agent goes on.
    """
    event = saved.event
    actions = EventActions(state_delta=event.actions.state_delta, artifact_delta=event.actions.artifact_delta)
    facts = event.model_dump(include={"id", "invocation_id", "timestamp", "branch", "isolation_scope"})
    return replace(saved, event=Event(author="user", actions=actions, **facts))


def _without_orphans(saved: list[Saved], edited: list[Saved]) -> list[Saved]:
    """A call that is gone takes with it its results, and the requests to confirm it with their answers."""
    gone: set[str | None] = set()

    def is_orphan(part: types.Part) -> bool:
        if result := part.function_response:
            return (result.id or result.name) in gone
        call_id = part.function_call and asked_about(part.function_call)
        return call_id is not None and call_id in gone

    kept = []
    for old, new in zip(saved, edited, strict=True):
        content = new.event.content or types.Content()
        parts = [part for part in content.parts or () if not is_orphan(part)]
        if len(parts) == len(content.parts or ()):
            kept.append(new)
        else:
            kept.append(_with_content(new, types.Content(role=content.role, parts=parts)) if parts else _emptied(new))
        gone.update(call.id or call.name for call in old.event.get_function_calls())
        gone.difference_update(call.id or call.name for call in kept[-1].event.get_function_calls())
    return kept


def asked_about(call: types.FunctionCall) -> str | None:
    """If it is a request for confirmation, the ID of the call that is to be confirmed."""
    original = (call.args or {}).get("originalFunctionCall") if call.name == ASK else None
    call_id = original.get("id") if isinstance(original, dict) else None
    return call_id if isinstance(call_id, str) else None


def _is_unshown_summary(saved: Saved, times: list[float]) -> bool:
    """Whether it summarizes an event of one of these times, and has no item by which a user could take it back."""
    compaction = saved.event.actions.compaction
    if compaction is None or saved.item is not None:
        return False
    return any(compaction.start_timestamp <= time <= compaction.end_timestamp for time in times)


def _added(chat: Conversation, saved: list[Saved], items: list[Item]) -> list[Saved]:
    agent = next((it.event.author for it in reversed(saved) if it.event.author != "user"), "user")
    time = saved[-1].event.timestamp if saved else 0.0
    added: list[Saved] = []
    for item in items:
        if content := content_of(chat, item):
            time += _STEP_SECONDS
            is_prompt = content.role == "user" and not any(part.function_response for part in content.parts or ())
            id = f"chatledger-{item['position']}"
            event = Event(
                id=id, invocation_id=id, author="user" if is_prompt else agent, content=content, timestamp=time
            )
            added.append(Saved(key_of(event, len(saved) + len(added)), event, item["position"], item["position"]))
    return added
