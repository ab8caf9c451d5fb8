"""Keeps the text of streamed replies as drafts, until their entries are saved.

The SDK saves each block of a reply as an entry, and does not wait for its messages to be read. So the entry may come
before or after the block's first event. Both sides know a block of text by its reply's ID and its number among those.
"""

import threading
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from typing import Any

import anyio
import claude_agent_sdk as sdk

from .._conversation import Conversation
from .._drafts import Draft
from .._run import reason_for
from .._threads import off_loop

_REMEMBERED_REPLIES = 4096

Source = AsyncIterable[sdk.Message] | sdk.ClaudeSDKClient
# A conversation's ID, and a reply's.
_Reply = tuple[str, Any]


class Streams:
    """The drafts of one store's sessions."""

    def __init__(self, conversation: Callable[[sdk.SessionKey], Conversation]) -> None:
        self._conversation = conversation
        self._lock = threading.Lock()
        self._saved_blocks: OrderedDict[_Reply, int] = OrderedDict()
        self._drafts: dict[tuple[_Reply, int], Draft] = {}

    def note_saved(self, chat: Conversation, entries: list[Any]) -> None:
        """Withdraws the drafts whose place some new entries take, and puts the others behind those."""
        replaced = []
        with self._lock:
            for message in (entry.get("message") for entry in entries if entry.get("type") == "assistant"):
                if isinstance(message, dict) and isinstance(message.get("id"), str):
                    reply = (chat.id, message["id"])
                    first = self._saved_blocks.pop(reply, 0)
                    self._saved_blocks[reply] = first + _count_texts(message.get("content"))
                    replaced += [self._drafts.pop((reply, it), None) for it in range(first, self._saved_blocks[reply])]
            while len(self._saved_blocks) > _REMEMBERED_REPLIES:
                self._saved_blocks.popitem(last=False)
            later = [draft for ((chat_id, _), _), draft in self._drafts.items() if chat_id == chat.id]
        for draft in filter(None, replaced):
            draft.end()
            draft.hide()
        for draft in later if any("message" in entry for entry in entries) else ():
            draft.move_to_end()

    def _begin(self, chat: Conversation, reply_id: Any, number: int) -> Draft:
        draft = Draft(chat, "claude-agent")
        with self._lock:
            if number < self._saved_blocks.get((chat.id, reply_id), 0):
                draft.end()
            else:
                self._drafts[(chat.id, reply_id), number] = draft
        return draft

    def _withdraw(self, drafts: list[Draft], reason: str | None) -> None:
        with self._lock:
            left = [self._drafts.pop(block) for block, draft in list(self._drafts.items()) if draft in drafts]
        for draft in left:
            draft.withdraw(reason)

    async def recorded(self, source: Source) -> AsyncGenerator[sdk.Message, None]:
        messages = source.receive_response() if isinstance(source, sdk.ClaudeSDKClient) else source
        directory, reply_id, texts = None, None, 0
        drafts: list[Draft] = []
        current: Draft | None = None
        reason = None
        try:
            async for message in messages:
                if any(draft.heed_cancel() for draft in drafts):
                    if not isinstance(source, sdk.ClaudeSDKClient):
                        await _end_query(messages)
                        break
                    await source.interrupt()
                event = message.event if isinstance(message, sdk.StreamEvent) and not message.parent_tool_use_id else {}
                if isinstance(message, sdk.SystemMessage) and message.subtype == "init":
                    directory = message.data.get("cwd")
                elif isinstance(message, sdk.ResultMessage):
                    # The turn is saved, so what is left was stopped or was asked for again.
                    await off_loop(lambda: self._withdraw(drafts, None))
                    drafts.clear()
                elif event.get("type") == "message_start":
                    reply_id, texts = event["message"].get("id"), 0
                elif event.get("type") == "content_block_start":
                    current = None
                elif isinstance(message, sdk.StreamEvent) and (text := event.get("delta", {}).get("text")):
                    if current is None:
                        project = sdk.project_key_for_directory(directory)
                        chat = self._conversation({"project_key": project, "session_id": message.session_id})
                        current = self._begin(chat, reply_id, texts)
                        drafts.append(current)
                        texts += 1
                    await current.awrite(text)
                yield message
        except BaseException as error:
            reason = reason_for(error)
            raise
        finally:
            if drafts:
                await off_loop(lambda: self._withdraw(drafts, reason))


async def _end_query(messages: AsyncIterable[sdk.Message]) -> None:
    """The SDK ends a query's agent when a wait for it is cancelled. Closing the messages would leave it running."""
    with anyio.move_on_after(0):
        async for _ in messages:
            pass


def _count_texts(content: Any) -> int:
    return sum(isinstance(block, dict) and bool(block.get("text")) for block in content) if type(content) is list else 0
