"""A graph's values as JSON in a conversation's state, with each message stored once.

Every checkpoint holds the whole list of messages, so storing checkpoints as they come takes quadratic space. Instead,
a list's elements go into a *pool*: state keys with one prefix and rising numbers, which are never changed. The list
becomes ranges of those numbers, and while a conversation only grows it is a single range. Long texts and large values
go into one more pool, since a message comes by several times before it reaches the list.

Values stay JSON wherever they can, so that `redact` finds secrets in them. All else is an object with one tag:

    {"$list": [NAME, [[START, STOP], ...]]}    elements in the pool NAME
    {"$ref": NUMBER}                           a value in the pool of values
    {"$message": [CLASS, FIELDS]}              one of LangChain's own messages
    {"$items": LIST}                           a large dictionary, as a pooled list of its entries
    {"$packed": TREE}, {"$ext": [CODE, TREE]}  what the saver's serializer made of any other object; see `_packed`
    {"$serde": [TYPE, BASE64]}                 the same if it is no such tree, as a pickle or binary data is not
    {"$tuple": [...]}, {"$send": [NODE, ARG]}, {"$snapshot": VALUE}, {"$utf8": TEXT}, {"$float": TEXT}
    {"$keyed": {JSON: VALUE}}                  a dictionary with keys that are not text
    {"$dict": [KEY, VALUE]}                    a dictionary that would look like one of these

`redact` knows these tags, and the keys under `graph/`, from `src/masking/structure.rs`.

With a serializer of the user's own, which may encrypt, every value and element is `$serde`.
"""

import base64
import contextlib
import copy
import hashlib
import itertools
import json
import math
import operator
from collections.abc import Container, Iterable
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.types import Send

from .. import _json
from .._conversation import Conversation
from .._errors import NotFound
from .._native import is_same
from .._types import Object
from ._messages import CLASSES, Template, are_messages, copy_of, fields_of, is_message, restore, template_of
from ._packed import Extension, pack, unpack

Ranges = list[list[int]]

_VALUES = "graph/value/"
_LISTS = "graph/list/"
# Anything shorter costs less to repeat than to refer to.
_SHORTEST_SHARED = 256
# A shorter list within a value is a node's news, and no copy of the history.
_SHORTEST_NESTED_POOLED = 3
# A smaller dictionary costs little to repeat, since its long texts are shared.
_FEWEST_POOLED_ITEMS = 32
# Trimming a list leaves this many more templates than it has elements, or twice as many, before they are dropped.
_SPARE_TEMPLATES = 64


def is_transparent(serde: SerializerProtocol) -> bool:
    """Whether values may be stored so that they can be read without the serializer."""
    return type(serde) is JsonPlusSerializer


def tagged(node: Any, tag: str) -> Any:
    """What an encoded value holds under a tag, or None if it is anything else."""
    return node.get(tag) if type(node) is dict and len(node) == 1 else None


def numbers_in(ranges: Ranges) -> list[int]:
    return list(itertools.chain.from_iterable(itertools.starmap(range, ranges)))


def ranges_of(numbers: Iterable[int]) -> Ranges:
    ranges: Ranges = []
    for number in numbers:
        if ranges and number == ranges[-1][1]:
            ranges[-1][1] += 1
        else:
            ranges.append([number, number + 1])
    return ranges


def _list_pool(name: str) -> str:
    return f"{_LISTS}{json.dumps(name)}/"


def _key(pool: str, number: int) -> str:
    return f"{pool}{number:09}"


def stored_at(chat: Conversation, name: str, number: int) -> int | None:
    """The position at which an element of a list was stored, unless it is gone."""
    entries = chat._read_list("state", key=_key(_list_pool(name), number))
    return entries[0]["position"] if entries else None


_message_contents = operator.attrgetter("__class__", "__dict__", "__pydantic_extra__")


def _contents(element: Any) -> Any:
    """What tells whether an element has changed. Its identity would not, since nodes change messages in place."""
    return _message_contents(element) if is_message(element) else repr(element)


def _slot(element: Any, index: int, taken: Container[str | int]) -> str | int:
    """Where to look for an element's earlier version: under a message's ID, an entry's key, or else its index."""
    is_entry = type(element) is dict and len(element) == 1
    name = element.id if is_message(element) else str(next(iter(element))) if is_entry else None
    return index if name is None or name in taken else name


def _digest(node: Any) -> bytes:
    return hashlib.blake2b(_json.encode(node), digest_size=16).digest()


@dataclass
class _Pooled:
    number: int
    contents: Any


@dataclass
class _LastList:
    """The list that was last stored in a pool. The next one mostly begins with it."""

    slots: dict[str | int, None] = field(default_factory=dict)
    contents: list[Any] = field(default_factory=list)
    ranges: Ranges = field(default_factory=list)

    def begins(self, elements: list[Any]) -> bool:
        """Whether it is a list of messages, and the elements begin with those unchanged."""
        try:
            return is_same(self.contents, list(map(_message_contents, elements[: len(self.contents)])))
        except AttributeError:
            return False

    def add(self, slot: str | int, pooled: _Pooled) -> None:
        self.slots[slot] = None
        self.contents.append(pooled.contents)
        if self.ranges and self.ranges[-1][1] == pooled.number:
            self.ranges[-1][1] += 1
        else:
            self.ranges.append([pooled.number, pooled.number + 1])


@dataclass
class Memory:
    """What is known of a thread. It holds only while the conversation stays at `position`."""

    position: int
    # Whether the transcript is known to have no edits that the list of messages lacks.
    is_in_step: bool = False
    # The root graph's list, if the transcript has followed that and nothing since.
    followed: Ranges | None = None
    # The key and the record of the checkpoint that was last read or stored, which is mostly the next one's parent.
    checkpoint: tuple[str, Object] | None = None
    next_numbers: dict[str, int] = field(default_factory=dict)
    # The pool of values, by the digests of their JSON.
    values: dict[bytes, int] = field(default_factory=dict)
    recalled_channels: set[str] = field(default_factory=set)
    # These are by a list's name. A template is made only of what was read, so it gives what reading would.
    lists: dict[str, dict[str | int, _Pooled]] = field(default_factory=dict)
    last_lists: dict[str, _LastList] = field(default_factory=dict)
    templates: dict[str, dict[int, Template]] = field(default_factory=dict)
    # How many templates were made since the memo was written.
    unkept_templates: int = 0

    def share_texts(self, name: str, template: Template) -> None:
        """Gives a template the very texts that its copies will be compared with, which is then done by identity."""
        _, texts, _ = template
        known = self.lists.get(name, {}).get(texts.get("id", ""))
        if known is not None and type(known.contents) is tuple:
            _, fields, _ = known.contents
            texts.update({key: fields[key] for key, text in texts.items() if is_same(text, fields.get(key))})

    def drop_spare_templates(self, nodes: Iterable[Any]) -> None:
        """Keeps a thread that is trimmed from gathering all its messages here. `nodes` are its channels' values."""
        for name, ranges in filter(None, (tagged(node, "$list") for node in nodes)):
            templates = self.templates.get(name, {})
            if len(templates) > 2 * sum(stop - start for start, stop in ranges) + _SPARE_TEMPLATES:
                self.templates[name] = {it: templates[it] for it in numbers_in(ranges) if it in templates}


class Decoder:
    """Reads values. Each call makes new objects, though it reads an entry of a pool only once."""

    def __init__(
        self,
        chat: Conversation,
        serde: SerializerProtocol,
        memory: Memory | None = None,
        unstored: Object | None = None,
    ) -> None:
        self._chat = chat
        self._serde = serde
        self._memory = memory or Memory(0)
        self._unstored = {} if unstored is None else unstored
        # The entries of the pool of values that it has needed so far.
        self.values_read: dict[int, Any] = {}
        self._pools = {_VALUES: self.values_read}

    def decode(self, node: Any) -> Any:
        kind = type(node)
        if kind is list:
            return [self.decode(item) for item in node]
        if kind is not dict:
            return node
        if len(node) == 1:
            ((tag, body),) = node.items()
            if tag.startswith("$"):
                return self._decode_tagged(tag, body)
        return {key: self.decode(item) for key, item in node.items()}

    def _decode_tagged(self, tag: str, body: Any) -> Any:
        match tag:
            case "$ref":
                values = self.values_read if body in self.values_read else self._read(_VALUES, [body])
                return self.decode(values[body])
            case "$message":
                return restore(CLASSES[body[0]], self.decode(body[1]))
            case "$list":
                return self._list(body[0], numbers_in(body[1]))
            case "$serde":
                return self._serde.loads_typed((body[0], base64.b64decode(body[1])))
            case "$items":
                return {key: item for entry in self.decode(body) for key, item in entry.items()}
            case "$packed":
                return self._serde.loads_typed(("msgpack", pack(self.decode(body))))
            case "$ext":
                return Extension(body[0], self.decode(body[1]))
            case "$keyed":
                return {self._decode_key(key): self.decode(item) for key, item in body.items()}
            case "$utf8":
                return self.decode(body).encode()
            case "$float":
                return float(body)
            case "$tuple":
                return tuple(self.decode(body))
            case "$send":
                return Send(body[0], self.decode(body[1]))
            case "$snapshot":
                return _DeltaSnapshot(self.decode(body))
            case "$dict":
                return {body[0]: self.decode(body[1])}
        raise ValueError(f"a checkpoint of {self._chat.id!r} holds {tag}, which needs a later chatledger")

    def _decode_key(self, text: str) -> Any:
        try:
            return self.decode(json.loads(text))
        except ValueError:
            # It was a number, and has been masked.
            return text

    def _list(self, name: str, numbers: list[int]) -> list[Any]:
        templates = self._memory.templates.setdefault(name, {})
        missing = [number for number in numbers if number not in templates]
        entries = self._read(_list_pool(name), missing)
        for number in missing:
            body = tagged(entries[number], "$message")
            if body and (template := template_of(body[0], body[1], self.decode)):
                self._memory.share_texts(name, template)
                templates[number] = template
                self._memory.unkept_templates += 1
        return [copy_of(templates[it]) if it in templates else self.decode(entries[it]) for it in numbers]

    def _read(self, pool: str, numbers: list[int]) -> dict[int, Any]:
        """The entries of a pool that it has read, which now include these."""
        entries = self._pools.setdefault(pool, {})
        if self._unstored:
            entries |= {it: self._unstored[key] for it in numbers if (key := _key(pool, it)) in self._unstored}
        if missing := [number for number in numbers if number not in entries]:
            found = self._chat._read("pool", pool=pool, numbers=ranges_of(missing))
            entries.update(zip(map(int, found["entries"]), found["entries"].values(), strict=True))
            self.values_read.update(zip(map(int, found["values"]), found["values"].values(), strict=True))
            if not entries.keys() >= set(missing):
                raise NotFound(f"the thread {self._chat.id!r} was deleted while it was read", code="not_found")
        return entries


def unused_entries(state: Object, roots: list[Any]) -> list[str]:
    """The keys of the pools' entries that some stored values do not lead to."""
    unused = {key: node for key, node in state.items() if key.startswith((_VALUES, _LISTS))}
    unvisited = list(roots)
    while unvisited:
        node = unvisited.pop()
        if (number := tagged(node, "$ref")) is not None:
            unvisited.append(unused.pop(_key(_VALUES, number), None))
        elif (pooled := tagged(node, "$list")) is not None:
            pool = _list_pool(pooled[0])
            unvisited += (unused.pop(_key(pool, number), None) for number in numbers_in(pooled[1]))
        elif type(node) in (dict, list):
            unvisited += node.values() if type(node) is dict else node
    return list(unused)


class Encoder:
    """Encodes the values of one write, which must store `entries` with them."""

    def __init__(self, chat: Conversation, serde: SerializerProtocol, memory: Memory) -> None:
        self._chat = chat
        self._serde = serde
        self.memory = memory
        self.entries: Object = {}

    def decoder(self) -> Decoder:
        """One that also knows the entries which are not stored yet."""
        return Decoder(self._chat, self._serde, self.memory, self.entries)

    def recall(self, channel: str, node: Any) -> None:
        """Learns what a channel's stored value refers to, so that its next version can share that."""
        if type(node) is not dict or "$snapshot" in node or channel in self.memory.recalled_channels:
            return
        self.memory.recalled_channels.add(channel)
        decoder = Decoder(self._chat, self._serde, self.memory)
        node = tagged(node, "$items") or node
        value = decoder.decode(node)
        self.memory.values |= {_digest(entry): number for number, entry in decoder.values_read.items()}
        if (pooled := tagged(node, "$list")) is not None:
            known = self.memory.lists.setdefault(pooled[0], {})
            recalled = self.memory.last_lists[pooled[0]] = _LastList()
            for index, (element, number) in enumerate(zip(value, numbers_in(pooled[1]), strict=True)):
                slot = _slot(element, index, recalled.slots)
                known[slot] = _Pooled(number, _contents(element))
                recalled.add(slot, known[slot])

    def channel(self, name: str, value: Any) -> Any:
        """A channel's value, in a form that is cheap to repeat in each checkpoint in which it stays the same."""
        if type(value) is list and value and (are_messages(value) or all(map(_can_be_pooled, value))):
            return self._pooled_list(name, value)
        if type(value) is dict and len(value) >= _FEWEST_POOLED_ITEMS and _json.is_plain(value):
            return {"$items": self._pooled_list(name, [{key: item} for key, item in value.items()])}
        node = self.encode(value, name)
        return node if len(_json.encode(node)) < _SHORTEST_SHARED else self._shared(node)

    def encode(self, value: Any, name: str | None = None) -> Any:
        """Any value. With a name, lists of messages in it are pooled, under that name or their nearest key."""
        kind = type(value)
        is_long_list = kind is list and len(value) >= _SHORTEST_NESTED_POOLED
        if name is not None and is_long_list and are_messages(value):
            return self._pooled_list(name, value)
        if not is_transparent(self._serde):
            return _opaque(*self._serde.dumps_typed(value))

        if kind is str:
            return value if len(value) < _SHORTEST_SHARED else self._shared(value)
        if value is None or kind is bool or kind is int or (kind is float and math.isfinite(value)):
            return value
        if kind is dict and all(type(key) is str for key in value):
            # The texts of a message's parts stay side by side, where a secret that spans two of them can be found.
            is_text_part = type(value.get("type")) is str and type(value.get("text")) is str
            node = {
                key: item if is_text_part and key == "text" else self.encode(item, name and key)
                for key, item in value.items()
            }
            looks_tagged = len(node) == 1 and next(iter(node)).startswith("$")
            return {"$dict": [*node, *node.values()]} if looks_tagged else node
        if kind is list:
            return [self.encode(item, name) for item in value]
        if kind is tuple:
            return {"$tuple": [self.encode(item, name) for item in value]}
        if (fields := fields_of(value)) is not None:
            return {"$message": [kind.__name__, self.encode(fields)]}
        if kind is Send and value.timeout is None:
            return {"$send": [value.node, self.encode(value.arg, name)]}
        if kind is _DeltaSnapshot:
            return {"$snapshot": self.encode(value.value, name)}
        return self._other(value)

    def _other(self, value: Any) -> Object:
        kind = type(value)
        if kind is float:
            return {"$float": str(value)}
        if kind is Extension:
            return {"$ext": [value.code, self.encode(value.value)]}
        if kind is dict and all(map(_is_plain_key, value)):
            return {"$keyed": {json.dumps(_encode_key(key)): self.encode(item) for key, item in value.items()}}
        if kind is bytes:
            with contextlib.suppress(UnicodeDecodeError):
                return {"$utf8": self.encode(value.decode())}
        kind_of_data, data = self._serde.dumps_typed(value)
        if kind_of_data == "msgpack":
            with contextlib.suppress(ValueError):
                # A dictionary whose keys are not plain once it is unpacked either would come back here for ever.
                if kind is not dict or all(map(_is_plain_key, unpack(data))):
                    return {"$packed": self.encode(unpack(data))}
        return _opaque(kind_of_data, data)

    def _shared(self, node: Any) -> Object:
        digest = _digest(node)
        if digest not in self.memory.values:
            self.memory.values[digest] = self._add(_VALUES, node)
        return {"$ref": self.memory.values[digest]}

    def _pooled_list(self, name: str, elements: list[Any]) -> Object:
        # A state key is limited, and lists that share a pool are still stored correctly.
        name = name[:100]
        known = self.memory.lists.setdefault(name, {})
        last = self.memory.last_lists.get(name)
        if last is None or not last.begins(elements):
            last = self.memory.last_lists[name] = _LastList()
        for index, element in enumerate(elements[len(last.slots) :], len(last.slots)):
            slot, contents = _slot(element, index, last.slots), _contents(element)
            if slot not in known or not is_same(known[slot].contents, contents):
                # The copy comes first: the next node runs meanwhile, and a change between the two must show as one.
                contents = copy.deepcopy(contents)
                known[slot] = _Pooled(self._add(_list_pool(name), self.encode(element)), contents)
            last.add(slot, known[slot])
        return {"$list": [name, [[start, stop] for start, stop in last.ranges]]}

    def _add(self, pool: str, node: Any) -> int:
        number = self.memory.next_numbers.get(pool)
        if number is None:
            last = self._chat.state(prefix=pool, last=1)
            number = int(last[0]["key"][len(pool) :]) + 1 if last else 0
        self.memory.next_numbers[pool] = number + 1
        self.entries[_key(pool, number)] = node
        return number


def _opaque(kind: str, data: bytes) -> Object:
    return {"$serde": [kind, base64.b64encode(data).decode()]}


def _is_plain_key(key: Any) -> bool:
    return all(map(_is_plain_key, key)) if type(key) is tuple else key is None or type(key) in (str, int, float, bool)


def _encode_key(key: Any) -> Any:
    return {"$tuple": list(map(_encode_key, key))} if type(key) is tuple else key


def _can_be_pooled(element: Any) -> bool:
    """A number is smaller than its key in a pool would be, and of other objects it cannot be told if they changed."""
    return is_message(element) or (type(element) in (dict, str) and _json.is_plain(element))
