"""LangChain's own messages as their fields, and back.

A graph gets new objects for all its messages in each turn, since it may change them in place. Their constructors take
longer than all else in a turn, and have already checked these fields once. So a message is made as `pickle` makes one.
"""

import marshal
from collections.abc import Callable
from typing import Any

from langchain_core import messages
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from .. import _json
from .._types import Object

CLASSES: dict[str, type[BaseMessage]] = {
    kind.__name__: kind
    for kind in (
        messages.AIMessage,
        messages.AIMessageChunk,
        messages.ChatMessage,
        messages.FunctionMessage,
        messages.HumanMessage,
        messages.SystemMessage,
        messages.ToolMessage,
    )
}
_DEFAULTS: dict[type, Object] = {
    kind: {name: info.get_default(call_default_factory=True) for name, info in kind.model_fields.items()}
    for kind in CLASSES.values()
}
_CONTAINERS = {
    kind: [name for name, default in defaults.items() if type(default) in (dict, list)]
    for kind, defaults in _DEFAULTS.items()
}
# Pydantic's slots. Setting them this way is quickest.
_set_values, _set_given, _set_extra, _set_private = (
    vars(BaseModel)[name].__set__
    for name in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
)


def is_message(value: Any) -> bool:
    # Pydantic makes `isinstance` slow.
    return type(value) in _DEFAULTS or isinstance(value, BaseMessage)


def are_messages(values: list[Any]) -> bool:
    return all(issubclass(kind, BaseMessage) for kind in set(map(type, values)))


def fields_of(value: Any) -> Object | None:
    """Those that differ from their defaults, or None if it is none of LangChain's own messages."""
    if (defaults := _DEFAULTS.get(type(value))) is None:
        return None
    return {key: item for key, item in value if key not in defaults or item != defaults[key]}


def restore(kind: type[BaseMessage], fields: Object) -> BaseMessage:
    """The opposite of `fields_of`."""
    defaults = _DEFAULTS[kind]
    values = defaults | fields
    for name in _CONTAINERS[kind]:
        if name not in fields:
            values[name] = defaults[name].copy()
    extra = {} if len(values) == len(defaults) else {key: values.pop(key) for key in fields if key not in defaults}
    message = object.__new__(kind)
    _set_values(message, values)
    _set_given(message, set(fields))
    _set_extra(message, extra)
    _set_private(message, None)
    if kind.__pydantic_post_init__:
        message.model_post_init(None)
    return message


# A stored message, of which copies can be made: its class, its texts, and its other fields if it has any. Those are
# bytes of `marshal`, which is Python's quickest deep copy.
Template = tuple[str, Object, bytes | None]


def template_of(name: str, stored: Object, decode: Callable[[Any], Any]) -> Template | None:
    """None if the message holds more than JSON can, such as an object that only a serializer can make."""
    texts: Object = {}
    nested: Object = {}
    for key, node in stored.items():
        value = node if type(node) is str else decode(node)
        (texts if type(value) is str else nested)[key] = value
    if not nested:
        return name, texts, None
    return (name, texts, marshal.dumps(nested)) if _json.is_plain(nested) else None


def copy_of(template: Template) -> BaseMessage:
    """It shares nothing that can be changed."""
    name, texts, nested = template
    return restore(CLASSES[name], texts if nested is None else texts | marshal.loads(nested))
