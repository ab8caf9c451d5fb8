"""Finds a new checkpoint's list of messages, and shows it.

A `DeltaChannel` has no value in most checkpoints, only writes. Its list is worked out here as `add_messages` would, and
is kept in the checkpoint's record as `shown`, which LangGraph never gets.
"""

from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.serde.types import _DeltaSnapshot
from langgraph.graph.message import add_messages
from langgraph.types import Overwrite

from .._conversation import Conversation
from .._history import Batch
from .._types import Object
from ._mirror import CHANNEL, follow, ranges_in, with_edits
from ._records import Address, pending_writes
from ._values import Encoder


def list_in(record: Object) -> Any:
    """The stored list of a checkpoint's messages, or None."""
    return record.get("shown", record["values"].get(CHANNEL))


@dataclass
class Step:
    """The way from one checkpoint to the next."""

    chat: Conversation
    encoder: Encoder
    batch: Batch
    parent: Address
    parent_record: Object | None
    record: Object

    def show(self, value: Any, *, is_delta: bool) -> None:
        """`value` is what the new checkpoint has for the channel."""
        if value is None and not is_delta:
            return
        decoder = self.encoder.decoder()
        earlier_node = list_in(self.parent_record) if self.parent_record else None
        earlier = ranges_in(earlier_node) or []
        is_root = not self.parent.namespace
        change = {"parent": earlier} if is_root else {}

        # Looking for edits reads all since the last message, which a long loop over other channels must not repeat.
        memory = self.encoder.memory
        edited = None if memory.is_in_step else with_edits(self.chat, decoder, earlier)
        memory.is_in_step = edited is None
        # A subgraph shows nothing until the root graph has taken the edits.
        may_show = is_root or edited is None
        if not is_root:
            edited = None
        if edited is not None:
            self.encoder.recall(CHANNEL, earlier_node)
            change = {"unedited": earlier, "parent": ranges_in(self.encoder.channel(CHANNEL, edited)) or []}

        if is_delta or isinstance(value, _DeltaSnapshot):
            if value is None:
                value = self._with_writes(decoder.decode(earlier_node or []) if edited is None else edited)
            value = value.value if isinstance(value, _DeltaSnapshot) else value
            self.encoder.recall(CHANNEL, earlier_node)
            self.record["shown"] = self.encoder.channel(CHANNEL, value)
            if edited is not None:
                # The writes that led here no longer give this list.
                self.record["values"][CHANNEL] = {"$snapshot": self.record["shown"]}
        elif edited is not None:
            # LangGraph does not know that the channel has changed, so its stored value was carried over.
            self.record["values"][CHANNEL] = self.encoder.channel(CHANNEL, value)

        ranges = ranges_in(list_in(self.record))
        is_shown = change == {"parent": ranges} and ranges == memory.followed
        if may_show and ranges is not None and not is_shown:
            follow(self.chat, decoder, self.batch, change | {"list": ranges}, value)
            memory.followed = ranges if is_root else None

    def _with_writes(self, messages: Any) -> Any:
        """The list after the parent's writes, or None if they are no messages."""
        decoder = self.encoder.decoder()
        writes = pending_writes(self.chat, self.parent) if self.parent_record else []
        try:
            for write in (decoder.decode(node) for _, channel, node in writes if channel == CHANNEL):
                messages = (
                    add_messages([], write.value) if isinstance(write, Overwrite) else add_messages(messages, write)
                )
        except (ValueError, NotImplementedError):
            return None
        return messages
