"""What a session service cannot see by itself: text as it streams, and the moment at which a new prompt comes."""

import functools
from collections.abc import Callable
from typing import Any

from google.adk.agents.invocation_context import InvocationContext
from google.adk.events import Event
from google.adk.plugins import BasePlugin
from google.adk.sessions import Session
from google.genai import types

from .._conversation import Conversation
from .._drafts import Draft
from .._history import UNKNOWN_OUTCOME
from .._threads import off_loop
from ._saved import is_prompt


class Plugin(BasePlugin):
    """Keeps the text of partial events as drafts, and tells the model of the calls that a crash cut short."""

    def __init__(self, conversation: Callable[[Session], Conversation]) -> None:
        super().__init__(name="chatledger")
        self._conversation = conversation
        # By invocation, and then by author and branch, since agents may run side by side.
        self._drafts: dict[str, dict[tuple[str, str | None], Draft]] = {}

    def take_draft(self, event: Event) -> Draft | None:
        """The one whose place a whole event takes."""
        drafts = self._drafts.get(event.invocation_id, {})
        draft = drafts.get((event.author, event.branch))
        # ADK tells of an abort as an error, and a cancelled reply keeps its text.
        if draft is None or not (event.content or (event.error_code and not draft.was_stopped)):
            return None
        del drafts[event.author, event.branch]
        if not drafts:
            del self._drafts[event.invocation_id]
        return draft

    async def on_event_callback(self, *, invocation_context: InvocationContext, event: Event) -> None:
        for draft in self._drafts.get(event.invocation_id, {}).values():
            if draft.heed_cancel():
                invocation_context.abort()
        parts = event.content.parts if event.partial and event.content else None
        if text := "".join(part.text or "" for part in parts or () if not part.thought):
            drafts = self._drafts.setdefault(event.invocation_id, {})
            if (event.author, event.branch) not in drafts:
                chat = self._conversation(invocation_context.session)
                drafts[event.author, event.branch] = Draft(chat, "google-adk")
            await drafts[event.author, event.branch].awrite(text)

    async def after_run_callback(self, *, invocation_context: InvocationContext) -> None:
        await self._withdraw(invocation_context, None)

    async def on_run_error_callback(self, *, invocation_context: InvocationContext, error: Exception) -> None:
        await self._withdraw(invocation_context, "error")

    async def _withdraw(self, context: InvocationContext, reason: str | None) -> None:
        for draft in self._drafts.pop(context.invocation_id, {}).values():
            await off_loop(functools.partial(draft.withdraw, reason))

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        """ADK would leave a call with no result out of the request, and the model would make it again."""
        if not any(part.function_response for part in user_message.parts or ()):
            for event in _lost_results(invocation_context.session.events):
                await invocation_context.session_service.append_event(invocation_context.session, event)


def _lost_results(events: list[Event]) -> list[Event]:
    """Those of the last turn. A long-running call is meant to stay open."""
    answered: set[Any] = {None}
    lost = []
    for event in reversed(events):
        if is_prompt(event) or event.actions.rewind_before_invocation_id:
            break
        answered |= {result.id for result in event.get_function_responses()} | (event.long_running_tool_ids or set())
        results = [
            types.FunctionResponse(id=call.id, name=call.name, response={"error": UNKNOWN_OUTCOME})
            for call in event.get_function_calls()
            if call.id not in answered
        ]
        if results:
            content = types.Content(role="user", parts=[types.Part(function_response=it) for it in results])
            origin = event.model_dump(include={"invocation_id", "author", "branch", "isolation_scope"})
            lost.append(Event(content=content, **origin))
    return lost[::-1]
