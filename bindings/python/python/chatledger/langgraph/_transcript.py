"""LangChain's messages in providers' formats, which is how a thread shows in the transcript."""

import contextlib
import json
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, SystemMessage, ToolMessage, convert_to_messages

from .._errors import Unsupported
from .._history import tool_result, usage_facts
from .._types import Format, Item, Object

_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"


def as_shown(message: Any) -> tuple[Format, Any]:
    """The one item that stands for an element of the channel `messages`."""
    if isinstance(message, AIMessage):
        return (
            ("anthropic", _anthropic_reply(message))
            if _is_signed_by_anthropic(message)
            else ("openai", _reply(message))
        )
    if isinstance(message, ToolMessage):
        return tool_result(message.tool_call_id, _content(message), is_error=message.status == "error")
    if isinstance(message, BaseMessage):
        role = "system" if isinstance(message, SystemMessage) else "user"
        if isinstance(message, ChatMessage) and message.role in ("system", "assistant"):
            role = message.role
        return "openai", {"role": role, "content": _content(message)}
    return "openai", message if isinstance(message, dict) else {"role": "user", "content": message}


def describe(message: Any) -> Object:
    """What the store asks to know of an element of the channel `messages`."""
    format, shown = as_shown(message)
    described = {"role": "other", "format": format, "message": shown, **spending(message)}
    if isinstance(message, BaseMessage):
        described["role"] = "user" if message.type == "human" else message.type
        described["id"] = message.id and _well_formed(message.id)
        if message.type != "tool" and not getattr(message, "tool_calls", None) and message.text.strip():
            described["speech"] = _well_formed(message.text)
    return described


def _well_formed(text: str) -> str:
    return text.encode(errors="replace").decode()


def as_message(item: Item, replaced: BaseMessage | None) -> BaseMessage:
    """The message that stands for an item which somebody has added to the transcript, or has put in another's place.

    Raises:
        Unsupported: If LangChain cannot read its format.
    """
    id = getattr(replaced, "id", None) or f"chatledger-{item['position']}"
    if item["format"] in ("openai", "anthropic"):
        with contextlib.suppress(ValueError, KeyError, NotImplementedError):
            (message,) = convert_to_messages([{"content": "", **item["value"], "id": id}])
            return message
    raise Unsupported(
        f"LangGraph cannot take the item at position {item['position']}; pop it, and add it in the format `openai`",
        code="unsupported",
    )


def spending(message: Any) -> Object:
    """A reply's model and usage."""
    if not isinstance(message, AIMessage):
        return {}
    model = message.response_metadata.get("model_name") or message.response_metadata.get("model")
    if not (usage := message.usage_metadata):
        return {"model": model} if isinstance(model, str) else {}
    return usage_facts(
        model,
        input=usage["input_tokens"],
        output=usage["output_tokens"],
        reasoning=usage.get("output_token_details", {}).get("reasoning", 0),
        cache_read=usage.get("input_token_details", {}).get("cache_read", 0),
        cache_write=usage.get("input_token_details", {}).get("cache_creation", 0),
    )


def _is_signed_by_anthropic(message: AIMessage) -> bool:
    """Gemini's blocks of thinking look the same, and Anthropic would refuse their signatures."""
    if isinstance(message.content, str):
        return False
    blocks = [block for block in message.content if isinstance(block, dict)]
    is_anthropics = message.response_metadata.get("model_provider", "anthropic") == "anthropic"
    return is_anthropics and any(block.get("type") in ("thinking", "redacted_thinking") for block in blocks)


def _anthropic_reply(message: AIMessage) -> Object:
    blocks: list[Object] = []
    for block in message.content:
        if isinstance(block, str):
            blocks.append({"type": "text", "text": block})
        elif block.get("type") != "tool_use":
            # LangChain numbers the blocks of a stream.
            blocks.append({key: value for key, value in block.items() if key != "index"})
    for call in message.tool_calls:
        arguments = json.loads(json.dumps(call["args"], default=str))
        blocks.append({"type": "tool_use", "id": call["id"] or "", "name": call["name"], "input": arguments})
    return {"role": "assistant", "content": blocks}


def _reply(message: AIMessage) -> Object:
    reply: Object = {"role": "assistant", "content": str(message.text)}
    blocks: list[Any] = message.content_blocks
    if reasoning := "".join(block.get("reasoning") or "" for block in blocks if block["type"] == "reasoning"):
        reply["reasoning_content"] = reasoning

    calls = [_call(call["id"], call["name"], json.dumps(call["args"], default=str)) for call in message.tool_calls]
    calls += [_call(call["id"], call["name"], call["args"]) for call in message.invalid_tool_calls]
    for call in calls:
        if signature := message.additional_kwargs.get(_GEMINI_SIGNATURES, {}).get(call["id"]):
            call["extra_content"] = {"google": {"thought_signature": signature}}
    if calls:
        reply["tool_calls"] = calls
    return reply


def _call(call_id: str | None, name: str | None, arguments: str | None) -> Object:
    return {"id": call_id or "", "type": "function", "function": {"name": name or "", "arguments": arguments or ""}}


def _content(message: BaseMessage) -> str | list[Object]:
    if isinstance(message.content, str):
        return message.content
    parts: list[Object] = []
    blocks: list[Any] = message.content_blocks
    for block in blocks:
        data_url = f"data:{block.get('mime_type')};base64,{block['base64']}" if "base64" in block else None
        if block["type"] == "text":
            parts.append({"type": "text", "text": block["text"]})
        elif block["type"] == "image" and (url := data_url or block.get("url")):
            parts.append({"type": "image_url", "image_url": {"url": url}})
        elif data_url:
            parts.append({"type": "file", "file": {"file_data": data_url}})
    return parts
