"""What the adapter needs to know of the Responses items that the SDK saves."""

from typing import Any

from .._history import UNKNOWN_OUTCOME
from .._types import Object

# The calls that the application runs, and that can be answered in words. A computer's needs a screenshot.
_CALL_TYPES = ("function_call", "custom_tool_call", "shell_call", "local_shell_call", "apply_patch_call")


def is_call(item: Object) -> bool:
    return item.get("type") in _CALL_TYPES


def is_input(item: Object) -> bool:
    return item.get("role") in ("user", "system", "developer")


def call_ids(items: list[Object]) -> set[Any]:
    return {item["call_id"] for item in items if "call_id" in item}


def unanswered(items: list[Object]) -> dict[Any, int]:
    """The index of each call that has no output, by its ID."""
    calls: dict[Any, int] = {}
    for index, item in enumerate(items):
        kind = item.get("type")
        if kind in _CALL_TYPES:
            calls[item.get("call_id")] = index
        elif isinstance(kind, str) and kind.endswith("_output"):
            calls.pop(item.get("call_id"), None)
    return calls


def output_for(call: Object, outcome: Any) -> Object:
    """An output that tells the model of an outcome, in the shape that the call's type wants."""
    output = {"call_id": call["call_id"], "output": outcome, "type": f"{call['type']}_output"}
    if call["type"] == "shell_call" and isinstance(outcome, str):
        output["output"] = [{"stdout": "", "stderr": outcome, "outcome": {"type": "exit", "exit_code": 1}}]
    elif call["type"] == "apply_patch_call":
        output["status"] = "failed" if outcome == UNKNOWN_OUTCOME else "completed"
    return output


def identity(item: Object) -> tuple[Any, Any]:
    """What stays the same when the SDK tidies an item. Scripted and other vendors' models repeat one fake `id`."""
    return item.get("type"), item.get("call_id") or item.get("summary") or item.get("content") or item.get("id")
