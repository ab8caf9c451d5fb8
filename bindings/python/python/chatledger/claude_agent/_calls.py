"""Has each tool wait until its call is saved. The SDK does not wait for its saves, so a kill could lose the call."""

import threading
from collections import OrderedDict
from typing import Any

import claude_agent_sdk as sdk

from .._connection import logger
from .._threads import off_loop

_REMEMBERED_CALLS = 4096
# The SDK gives up on a save that keeps failing, and the agent must then go on.
_LONGEST_WAIT_SECONDS = 10


class SavedCalls:
    """The calls that one store's sessions have lately saved."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        # A session's ID, and a call's.
        self._calls: OrderedDict[tuple[str, str | None], None] = OrderedDict()

    def note_saved(self, session_id: str, entries: list[Any]) -> None:
        messages = [entry.get("message") for entry in entries if entry.get("type") == "assistant"]
        contents = [it["content"] for it in messages if isinstance(it, dict) and isinstance(it.get("content"), list)]
        with self._changed:
            for block in (block for content in contents for block in content if isinstance(block, dict)):
                if block.get("type") == "tool_use":
                    self._calls[session_id, str(block.get("id"))] = None
            while len(self._calls) > _REMEMBERED_CALLS:
                self._calls.popitem(last=False)
            self._changed.notify_all()

    async def before_tool(self, facts: sdk.HookInput, call_id: str | None, _: sdk.HookContext) -> sdk.HookJSONOutput:
        def wait() -> bool:
            with self._changed:
                is_saved = self._changed.wait_for(lambda: call in self._calls, _LONGEST_WAIT_SECONDS)
                # A model may use the ID again.
                self._calls.pop(call, None)
                return is_saved

        call = facts["session_id"], call_id
        if not await off_loop(wait, lengthy=True):
            logger.warning("the call %r runs before it is saved; is `session_store_flush` 'eager'?", call_id)
        return {}
