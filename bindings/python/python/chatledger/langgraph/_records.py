"""Checkpoints and their pending writes, as entries of a conversation's state.

graph/checkpoint/"NAMESPACE"/ID           a checkpoint: `parent`, `checkpoint`, `metadata` and `values`
graph/writes/"NAMESPACE"/ID/TASK          a task's `path`, and its `writes` by index
graph/shown, graph/counted/               what the transcript has of the messages; see `src/graph`
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id, writes_sort_key

from .._conversation import Conversation
from .._history import Batch
from .._types import Object, StateEntry
from ._mirror import CHANNEL, SHOWN
from ._values import Decoder, unused_entries

CHECKPOINTS = "graph/checkpoint/"
_WRITES = "graph/writes/"
_PAGE_CHECKPOINTS = 64


@dataclass(frozen=True)
class Address:
    """Names a checkpoint."""

    thread_id: Any
    namespace: str
    checkpoint_id: str

    @classmethod
    def of_config(cls, config: RunnableConfig) -> "Address":
        given = config["configurable"]
        return cls(given["thread_id"], given.get("checkpoint_ns") or "", get_checkpoint_id(config) or "")

    @classmethod
    def of_key(cls, thread_id: Any, key: str) -> "Address":
        namespace, end = json.JSONDecoder().raw_decode(key, len(CHECKPOINTS))
        return cls(thread_id, namespace, key[end + 1 :])

    def sibling(self, checkpoint_id: str) -> "Address":
        return Address(self.thread_id, self.namespace, checkpoint_id)

    @property
    def key(self) -> str:
        """With no checkpoint ID, it is the prefix of the namespace's keys. Quotes keep it from being another's too."""
        return f"{CHECKPOINTS}{json.dumps(self.namespace)}/{self.checkpoint_id}"

    @property
    def writes_prefix(self) -> str:
        return f"{_WRITES}{json.dumps(self.namespace)}/{self.checkpoint_id}/"

    @property
    def config(self) -> RunnableConfig:
        given = {"thread_id": self.thread_id, "checkpoint_ns": self.namespace, "checkpoint_id": self.checkpoint_id}
        return {"configurable": given}


def latest_first(chat: Conversation, namespace: str | None, before_id: str | None) -> Iterator[StateEntry]:
    if namespace is None:
        entries = [
            (Address.of_key(None, entry["key"]).checkpoint_id, entry) for entry in chat.state(prefix=CHECKPOINTS)
        ]
        entries.sort(key=lambda pair: pair[0], reverse=True)
        yield from (entry for checkpoint_id, entry in entries if not before_id or checkpoint_id < before_id)
        return
    prefix = Address(None, namespace, "").key
    before = prefix + before_id if before_id else None
    while page := chat.state(prefix=prefix, before=before, last=_PAGE_CHECKPOINTS):
        yield from reversed(page)
        before = page[0]["key"]


def pending_writes(chat: Conversation, address: Address) -> list[tuple[str, str, Any]]:
    """Each as its task, its channel and its stored value, in the order in which LangGraph applies them."""
    ordered = []
    for entry in chat.state(prefix=address.writes_prefix):
        task_id = entry["key"].removeprefix(address.writes_prefix)
        for index, (channel, node) in entry["value"]["writes"].items():
            order = writes_sort_key(entry["value"]["path"], task_id, int(index))
            ordered.append((order, (task_id, channel, node)))
    ordered.sort(key=lambda pair: pair[0])
    return [write for _, write in ordered]


def load(chat: Conversation, decoder: Decoder, address: Address, record: Object) -> CheckpointTuple:
    checkpoint = decoder.decode(record["checkpoint"])
    checkpoint["id"] = address.checkpoint_id
    checkpoint["channel_values"] = {channel: decoder.decode(node) for channel, node in record["values"].items()}
    return CheckpointTuple(
        config=address.config,
        checkpoint=checkpoint,
        metadata=decoder.decode(record["metadata"]),
        parent_config=address.sibling(record["parent"]).config if record["parent"] else None,
        pending_writes=[(task, name, decoder.decode(node)) for task, name, node in pending_writes(chat, address)],
    )


def needed_by(address: Address, records: dict[Address, Object], decoder: Decoder) -> Iterator[Address]:
    """A checkpoint, and its ancestors as far back as the last snapshot of each `DeltaChannel`."""
    unseeded = set(decoder.decode(records[address]["metadata"]).get("counters_since_delta_snapshot") or ())
    while address in records:
        yield address
        unseeded -= records[address]["values"].keys()
        if not unseeded:
            return
        address = address.sibling(records[address]["parent"])


def remove_checkpoints(chat: Conversation, keys: list[str]) -> None:
    if keys:
        prefixes = [Address.of_key(None, key).writes_prefix for key in keys]
        chat.set_state({}, remove=keys + [entry["key"] for prefix in prefixes for entry in chat.state(prefix=prefix)])


def remove_unused(chat: Conversation) -> None:
    """Removes the entries of the pools that no checkpoint, write or item of the transcript refers to."""
    position = chat.position()
    state = {entry["key"]: entry["value"] for entry in chat.state(prefix="graph/")}
    used = [value for key, value in state.items() if key.startswith((CHECKPOINTS, _WRITES))]
    if unused := unused_entries(state, [*used, {"$list": [CHANNEL, state.get(SHOWN, [])]}]):
        batch = Batch(chat)
        batch.remove_state(unused)
        batch.commit(expect=position)
