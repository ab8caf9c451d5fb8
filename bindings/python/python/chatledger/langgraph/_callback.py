"""Keeps the text of the replies that a graph's models stream as drafts, until a checkpoint has them."""

import threading
from collections.abc import Callable
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import ChatGenerationChunk
from langgraph.constants import TAG_NOSTREAM
from langgraph.errors import GraphDrained

from .._conversation import Conversation
from .._drafts import Draft
from .._run import CANCELLED, reason_for


class Callback(BaseCallbackHandler):
    """Records what a graph's chat models stream. It makes no model stream that would not otherwise."""

    ignore_chain = ignore_agent = ignore_retriever = ignore_retry = ignore_custom_event = True
    # Raising is the only way in which a callback can stop a model.
    raise_error = True

    def __init__(self, conversation: Callable[[Any], Conversation | None]) -> None:
        self._conversation = conversation
        self._streams: dict[UUID, tuple[Conversation, Draft]] = {}
        self._lock = threading.Lock()
        self._ended: dict[str, list[Draft]] = {}

    def take_ended(self, chat: Conversation) -> list[Draft]:
        """The drafts of a thread's whole replies, for a save to hide."""
        with self._lock:
            return self._ended.pop(chat.id, [])

    def on_chat_model_start(
        self,
        serialized: dict[str, Any],
        messages: Any,
        *,
        run_id: UUID,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **others: Any,
    ) -> None:
        thread_id = (metadata or {}).get("thread_id")
        if thread_id is not None and TAG_NOSTREAM not in (tags or ()) and (chat := self._conversation(thread_id)):
            self._streams[run_id] = chat, Draft(chat, "langgraph")

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **others: Any) -> None:
        self._write(run_id, str(chunk.message.text if isinstance(chunk, ChatGenerationChunk) else token))

    def on_stream_event(self, event: Any, *, run_id: UUID, **others: Any) -> None:
        if event.get("event") == "content-block-delta" and event["delta"].get("type") == "text-delta":
            self._write(run_id, event["delta"]["text"])

    def _write(self, run_id: UUID, text: str) -> None:
        if run_id in self._streams:
            _, draft = self._streams[run_id]
            if draft.heed_cancel():
                # This is how LangGraph itself stops a run that can be resumed, so no policy retries it.
                raise GraphDrained(CANCELLED)
            draft.write(text)

    def on_llm_end(self, response: Any, *, run_id: UUID, **others: Any) -> None:
        if run_id in self._streams:
            chat, draft = self._streams.pop(run_id)
            draft.end()
            with self._lock:
                self._ended.setdefault(chat.id, []).append(draft)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **others: Any) -> None:
        if run_id in self._streams:
            self._streams.pop(run_id)[1].withdraw(reason_for(error))
