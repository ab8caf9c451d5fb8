"""The turn of a run that is under way, until it is saved.

Pydantic AI saves a turn when its run is over, so a crash would lose all of it. So the turn so far is noted in the
conversation's state before a tool runs or a reply streams, and shows in the transcript as drafts. A run that ends takes
its notes back, and so does any save. A note has the IDs of its `drafts`, and its `message` once that is whole.
"""

import dataclasses
import os
import threading
from collections.abc import AsyncIterable, Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_ai import AgentRunResult, RunContext, messages
from pydantic_ai.capabilities import AbstractCapability

from .. import _json
from .._conversation import Conversation
from .._drafts import Draft
from .._history import DRAFT_PREFIX, UNKNOWN_OUTCOME, Batch, draft_text, is_draft, items_after
from .._run import reason_for
from .._threads import off_loop
from .._types import Object, StateEntry
from ._transcript import as_shown

# Followed by a run's ID, and the number of one of its messages.
UNSAVED = "pydantic-ai/unsaved/"


class _Turn:
    """The notes of one run. Its methods block."""

    def __init__(self, chat: Conversation, run_id: str | None) -> None:
        self._chat = chat
        self._run_id = run_id
        self._prefix = f"{UNSAVED}{run_id}/"
        self._lock = threading.Lock()
        self._noted = 0
        self._draft: Draft | None = None
        self.has_started_a_tool = False

    def new_draft(self, history: list[messages.ModelMessage]) -> Draft:
        draft = Draft(self._chat, "pydantic-ai")
        self.note(history, draft)
        return draft

    def note(self, history: list[messages.ModelMessage], draft: Draft | None = None) -> None:
        """Notes the run's new messages, and behind them the draft of the next reply."""
        turn = [message for message in history if message.run_id == self._run_id]
        with self._lock:
            if len(turn) <= self._noted and draft is None:
                return
            batch = Batch(self._chat)
            self._end_draft(batch, None)
            for number, message in enumerate(turn[self._noted :], self._noted):
                (fields,) = messages.ModelMessagesTypeAdapter.dump_python([message], mode="json")
                batch.set_state({self._key(number): {"message": fields, "drafts": _show(batch, message, turn)}})
            self._noted = max(self._noted, len(turn))
            if draft is not None:
                self._draft = draft
                batch.set_state({self._key(self._noted): {"drafts": [draft.id]}})
            batch.commit()

    def end(self, reason: str | None) -> None:
        """After a failure the notes stay if a tool has run, which the model must learn of. After `cancel` all stay."""
        with self._lock:
            batch = Batch(self._chat)
            if reason is not None and self._draft is not None and self._draft.was_stopped:
                self._draft.end()
            elif reason is not None and self.has_started_a_tool:
                self._end_draft(batch, reason)
            elif self._noted or self._draft:
                if self._draft is not None:
                    self._draft.end(reason)
                take_back(batch, self._chat.state(prefix=self._prefix))
            if batch:
                batch.commit()

    def _end_draft(self, batch: Batch, reason: str | None) -> None:
        if self._draft is not None:
            self._draft.end(reason)
            self._draft.give_way(batch)
            batch.remove_state([self._key(self._noted)])
            self._draft = None

    def _key(self, number: int) -> str:
        return f"{self._prefix}{number:09}"


def _show(batch: Batch, message: messages.ModelMessage, turn: list[messages.ModelMessage]) -> list[str]:
    """Adds the drafts of a message, and gives their IDs. A result has none, since it is hidden with its call."""
    if isinstance(message, messages.ModelRequest):
        # So the result of a call that is saved already could not be hidden again.
        own = {call.tool_call_id for it in turn if isinstance(it, messages.ModelResponse) for call in it.tool_calls}
        parts = [it for it in message.parts if not isinstance(it, messages.ToolReturnPart) or it.tool_call_id in own]
        message = dataclasses.replace(message, parts=parts)
    ids = []
    for format, shown in as_shown(message):
        if format == "anthropic" or shown["role"] == "tool":
            batch.draft(format, shown)
        else:
            ids.append(DRAFT_PREFIX + os.urandom(16).hex())
            batch.draft(format, shown, messageId=ids[-1])
    return ids


def take_back(batch: Batch, notes: list[StateEntry]) -> None:
    for note in notes:
        for draft_id in note["value"]["drafts"]:
            batch.hide(draft_id)
    if notes:
        batch.remove_state([note["key"] for note in notes])


@dataclass
class Durability(AbstractCapability[Any]):
    """Makes each call durable before its tool runs, and keeps the text of a reply as it streams."""

    conversation: Callable[[str], Conversation]
    _turn: _Turn | None = field(default=None, repr=False)

    @property
    def has_wrap_run_event_stream(self) -> bool:
        """Otherwise every run would be made to stream, also with a model that cannot."""
        return False

    async def for_run(self, ctx: RunContext[Any]) -> "Durability":
        if ctx.conversation_id is None:
            return self
        return dataclasses.replace(self, _turn=_Turn(self.conversation(ctx.conversation_id), ctx.run_id))

    async def wrap_run(self, ctx: RunContext[Any], *, handler: Any) -> AgentRunResult[Any]:
        reason = None
        try:
            result: AgentRunResult[Any] = await handler()
        except BaseException as error:
            reason = reason_for(error)
            raise
        finally:
            if turn := self._turn:
                await off_loop(lambda: turn.end(reason))
        return result

    async def before_tool_execute(self, ctx: RunContext[Any], *, args: Any, **call: Any) -> Any:
        if turn := self._turn:
            turn.has_started_a_tool = True
            await off_loop(lambda: turn.note(ctx.messages))
        return args

    async def before_model_request(self, ctx: RunContext[Any], request_context: Any) -> Any:
        if (turn := self._turn) and turn.has_started_a_tool:
            await off_loop(lambda: turn.note(ctx.messages))
        return request_context

    async def wrap_run_event_stream(
        self, ctx: RunContext[Any], *, stream: AsyncIterable[messages.AgentStreamEvent]
    ) -> AsyncIterable[messages.AgentStreamEvent]:
        turn = self._turn
        draft: Draft | None = None
        try:
            async for event in stream:
                if draft is not None and draft.heed_cancel():
                    ctx.cancel()
                if turn and (text := _text_in(event)):
                    draft = draft or await off_loop(lambda: turn.new_draft(ctx.messages))
                    await draft.awrite(text)
                yield event
        finally:
            if close := getattr(stream, "aclose", None):
                await close()


def _text_in(event: messages.AgentStreamEvent) -> str | None:
    if isinstance(event, messages.PartStartEvent) and isinstance(event.part, messages.TextPart):
        return event.part.content
    if isinstance(event, messages.PartDeltaEvent) and isinstance(event.delta, messages.TextPartDelta):
        return event.delta.content_delta
    return None


def unsaved_messages(chat: Conversation) -> list[messages.ModelMessage]:
    """The turns of the runs that never ended. Each closes with its half reply, or says that its results are unknown."""
    runs: dict[str, list[StateEntry]] = {}
    for note in sorted(chat.state(prefix=UNSAVED), key=lambda note: note["position"]):
        runs.setdefault(note["key"].rpartition("/")[0], []).append(note)
    unsaved: list[messages.ModelMessage] = []
    for notes in runs.values():
        whole: list[Object] = [note["value"]["message"] for note in notes if "message" in note["value"]]
        # Bytes are decoded from base64 only when the adapter is given JSON text.
        turn = messages.ModelMessagesTypeAdapter.validate_json(_json.encode(whole))
        if turn and isinstance(last := turn[-1], messages.ModelResponse) and last.tool_calls:
            lost = [
                messages.ToolReturnPart(call.tool_name, UNKNOWN_OUTCOME, call.tool_call_id, outcome="interrupted")
                for call in last.tool_calls
            ]
            turn.append(messages.ModelRequest(lost))
        elif "message" not in notes[-1]["value"] and (text := _streamed_text(chat, notes[-1])):
            turn.append(messages.ModelResponse([messages.TextPart(text)], state="interrupted"))
        unsaved += turn
    return unsaved


def _streamed_text(chat: Conversation, note: StateEntry) -> str:
    drafts = (item for item in items_after(chat, note["position"]) if is_draft(item) and item["value"])
    return "".join(draft_text(item) for item in drafts if item["value"]["id"] in note["value"]["drafts"])
