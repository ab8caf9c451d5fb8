"""An item that somebody else has put in the transcript, in Gemini's format, which is the only one that ADK reads."""

import base64
import contextlib
import re

from google.genai import types

from .. import _json
from .._conversation import Conversation
from .._types import Item, Object


def content_of(chat: Conversation, item: Item) -> types.Content | None:
    """None for a system prompt, which ADK takes only from its agents."""
    if item["format"] == "gemini":
        with contextlib.suppress(ValueError):
            content = types.Content.model_validate_json(_json.encode(item["value"]))
            if content.role in (None, "user", "model"):
                return types.Content(role=content.role or "user", parts=content.parts)

    # The transcript has one shape for all formats.
    message = _message_at(chat, item["position"])
    if message.get("type") == "assistant":
        role, parts = "model", [made for part in message["content"] for made in _reply_parts(part)]
    else:
        role, parts = "user", _results(chat, item["position"])
        if message.get("type") == "user":
            parts += [types.Part(text=message["text"])] if message.get("text") else []
            parts += map(_file, message.get("files", []))
    return types.Content(role=role, parts=parts) if parts else None


def _message_at(chat: Conversation, position: int) -> Object:
    """It is empty if none begins there, as for a tool's result."""
    return next((it for it in chat.transcript(last=1, before=position + 1) if it["position"] == position), {})


def _reply_parts(part: Object) -> list[types.Part]:
    if part["type"] == "tool":
        arguments = part["state"].get("input")
        arguments = arguments if isinstance(arguments, dict) else {}
        return [types.Part(function_call=types.FunctionCall(id=part["id"], name=part["name"], args=arguments))]
    return [types.Part(text=part["text"])] if part["type"] == "text" and part["text"] else []


def _file(file: Object) -> types.Part:
    if inline := re.fullmatch("data:[^,]*;base64,(.*)", file["uri"], re.DOTALL):
        # Data in which a secret was masked may be base64 no more.
        try:
            return types.Part.from_bytes(data=base64.b64decode(inline[1]), mime_type=file["mime"])
        except ValueError:
            return types.Part(text="[A file that cannot be read]")
    return types.Part(file_data=types.FileData(file_uri=file["uri"], mime_type=file["mime"]))


def _results(chat: Conversation, position: int) -> list[types.Part]:
    """Those of the calls that the item at a position has answered."""
    after, results = chat.at(position), []
    still_open = {(call.position, call.id) for call in after.open_calls()}
    for call in chat.at(position - 1).open_calls():
        if (call.position, call.id) in still_open:
            continue
        (message,) = after.transcript(last=1, before=min(after.explain(call.message_id)) + 1)
        for state in [part["state"] for part in message["content"] if part.get("id") == call.id][:1]:
            text = "".join(part.get("text", "") for part in state.get("content", []))
            response = {"error" if state["status"] == "error" else "result": text}
            results.append(
                types.Part(function_response=types.FunctionResponse(id=call.id, name=call.name, response=response))
            )
    return results
