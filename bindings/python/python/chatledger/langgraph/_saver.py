"""Threads as conversations, and checkpoints as their state."""

import builtins
import functools
import random
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from .._async import AsyncStore
from .._conversation import Conversation, as_list
from .._drafts import saving
from .._history import Batch, Progress, blocking, conversation_id, retrying_conflicts
from .._store import Store
from .._threads import off_loop
from .._types import Object
from ._callback import Callback
from ._memo import keep_templates, recall_templates
from ._mirror import CHANNEL, SHOWN, follow, note_interrupt, ranges_in, with_edits
from ._recent import Build, RecentThreads
from ._records import CHECKPOINTS, Address, latest_first, load, needed_by, remove_checkpoints, remove_unused
from ._step import Step, list_in
from ._transcript import as_shown
from ._values import Decoder, Encoder, Memory, is_transparent, numbers_in, ranges_of

_INTERRUPT = "__interrupt__"


class Saver(BaseCheckpointSaver[Any]):
    """Keeps each thread in the conversation with its ID. It serves sync and async graphs alike.

    The root graph's channel `messages` shows as the conversation's transcript, unless a `serde` of your own is given,
    which may be there to keep the messages from being read.

    Attributes:
        callback: Give it to a graph, and a crash keeps the text that its models have streamed so far.
    """

    def __init__(self, store: Store | AsyncStore, *, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self._store = blocking(store)
        self._recent = RecentThreads()
        self.callback = Callback(self.conversation if is_transparent(self.serde) else lambda thread_id: None)

    def conversation(self, thread_id: Any) -> Conversation:
        """The conversation that holds a thread."""
        return self._store.conversation(conversation_id(str(thread_id)))

    # Reading

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """The checkpoint that the config names, or else the latest of its namespace."""
        address = Address.of_config(config)
        chat = self.conversation(address.thread_id)
        thread = self._recent.get(chat.id)
        with thread.lock, thread.remembering(chat) as memory:
            return self._get(chat.at(memory.position), address, memory)

    def _get(self, chat: Conversation, address: Address, memory: Memory) -> CheckpointTuple | None:
        if not (last := chat.state(prefix=address.sibling("").key, last=1)):
            return None
        decoder = Decoder(chat, self.serde, memory)
        latest, record = Address.of_key(address.thread_id, last[0]["key"]), last[0]["value"]
        if address.checkpoint_id not in ("", latest.checkpoint_id):
            record = chat.get_state(address.key)
            return None if record is None else load(chat, decoder, address, record)

        memory.checkpoint = latest.key, record
        recall_templates(chat, memory)
        found = load(chat, decoder, latest, record)
        keep_templates(chat, memory)
        # The edits that were made to the transcript since then must reach the model.
        ranges = None if address.namespace or memory.is_in_step else ranges_in(list_in(record))
        if ranges is not None and (edited := with_edits(chat, decoder, ranges)) is not None:
            found.checkpoint["channel_values"][CHANNEL] = edited
        return found

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """A thread's checkpoints, latest first. With no config it goes through all threads."""
        if limit is not None and limit <= 0:
            return
        given = config["configurable"] if config else {}
        before_id = get_checkpoint_id(before) if before else None
        count = 0
        for thread_id in [given["thread_id"]] if "thread_id" in given else self._thread_ids():
            chat = self.conversation(thread_id)
            decoder = Decoder(chat, self.serde)
            for entry in latest_first(chat, given.get("checkpoint_ns"), before_id):
                address = Address.of_key(thread_id, entry["key"])
                if given.get("checkpoint_id") not in (None, "", address.checkpoint_id):
                    continue
                if filter:
                    metadata = decoder.decode(entry["value"]["metadata"])
                    if any(metadata.get(key) != value for key, value in filter.items()):
                        continue
                yield load(chat, decoder, address, entry["value"])
                count += 1
                if count == limit:
                    return

    def _thread_ids(self) -> builtins.list[str]:
        rows = self._store.list(where={"source": "langgraph"})
        return [row["labels"].get("thread", row["conversationId"]) for row in rows]

    # Writing

    def _write(
        self,
        thread_id: Any,
        build: Build,
        time: datetime | None = None,
        *,
        ends_drafts: bool = False,
        only_key: str | None = None,
    ) -> None:
        """Stores the state entries that `build` gives, with what it has added to the encoder and to the batch."""
        chat = self.conversation(thread_id)
        thread = self._recent.get(chat.id)
        drafts = self.callback.take_ended(chat) if ends_drafts else []

        def attempt(builds: Sequence[Build]) -> None:
            with thread.remembering(chat) as memory:
                encoder = Encoder(chat, self.serde, memory)
                batch = Batch(chat, time)
                if memory.position == 0:
                    batch.label(_labels(chat, thread_id))
                for draft in drafts:
                    draft.give_way(batch)
                entries: Object = {}
                for each in builds:
                    entries |= each(chat, encoder, batch)
                # An event each, so that reading a checkpoint or a text does not read the others.
                for key, value in (encoder.entries | entries).items():
                    batch.set_state({key: value})
                if receipts := batch.commit(expect=memory.position):
                    memory.position = receipts[-1]["position"]

        def store(builds: Sequence[Build]) -> None:
            with saving(chat):
                retrying_conflicts(lambda: attempt(builds))

        thread.write(build, store, only_key)

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """Stores a checkpoint. It is durable on return."""
        return self._put(config, checkpoint, metadata, new_versions)

    def _put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
        time: datetime | None = None,
    ) -> RunnableConfig:
        parent = Address.of_config(config)
        address = parent.sibling(checkpoint["id"])

        def build(chat: Conversation, encoder: Encoder, batch: Batch) -> Object:
            memory = encoder.memory
            key, parent_record = memory.checkpoint or (None, None)
            if key != parent.key:
                parent_record = chat.get_state(parent.key) if parent.checkpoint_id else None
            # The conversation may have had events of the application's before it became a thread.
            if parent_record is None and not address.namespace and memory.position > 0:
                batch.label(_labels(chat, address.thread_id))
            rest = {key: value for key, value in checkpoint.items() if key not in ("id", "channel_values")}
            record = {
                "parent": parent.checkpoint_id,
                "checkpoint": encoder.encode(rest),
                "metadata": encoder.encode(get_checkpoint_metadata(config, metadata)),
                "values": self._encode_values(chat, encoder, checkpoint, parent_record, new_versions),
            }
            if is_transparent(self.serde):
                is_delta = CHANNEL in (metadata.get("counters_since_delta_snapshot") or ())
                value = checkpoint["channel_values"].get(CHANNEL)
                Step(chat, encoder, batch, parent, parent_record, record).show(value, is_delta=is_delta)
            memory.checkpoint = address.key, record
            if not address.namespace:
                memory.drop_spare_templates([*record["values"].values(), record.get("shown")])
            return {address.key: record}

        self._write(address.thread_id, build, time, ends_drafts=True)
        return address.config

    def get_next_version(self, current: int | str | None, channel: None) -> int | str:
        """Counts on. A thread that was copied from `SqliteSaver` or `PostgresSaver` has versions that sort as text."""
        if isinstance(current, str):
            return f"{int(current.partition('.')[0]) + 1:032}.{random.random():016}"
        return (current or 0) + 1

    def _encode_values(
        self,
        chat: Conversation,
        encoder: Encoder,
        checkpoint: Checkpoint,
        parent: Object | None,
        new_versions: ChannelVersions,
    ) -> Object:
        earlier_values = parent["values"] if parent else {}
        earlier_versions = Decoder(chat, self.serde).decode(parent["checkpoint"])["channel_versions"] if parent else {}
        values = {}
        for channel, value in checkpoint["channel_values"].items():
            version = checkpoint["channel_versions"].get(channel)
            is_unchanged = channel not in new_versions and version is not None
            if is_unchanged and channel in earlier_values and earlier_versions.get(channel) == version:
                values[channel] = earlier_values[channel]
            else:
                encoder.recall(channel, earlier_values.get(channel))
                values[channel] = encoder.channel(channel, value)
        return values

    def put_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Stores a task's writes. They are durable on return."""
        self._put_writes(config, writes, task_id, task_path)

    def _put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str,
        time: datetime | None = None,
    ) -> None:
        address = Address.of_config(config)
        key = address.writes_prefix + task_id

        def build(chat: Conversation, encoder: Encoder, batch: Batch) -> Object:
            task = chat.get_state(key, {"path": task_path, "writes": {}})
            for place, (channel, value) in enumerate(writes):
                index = WRITES_IDX_MAP.get(channel, place)
                # An error, an interrupt or the like replaces the last one. Of an ordinary write the first stays.
                if index < 0 or str(index) not in task["writes"]:
                    task["writes"][str(index)] = [channel, encoder.encode(value, channel)]
                if channel == _INTERRUPT and isinstance(value, builtins.list | tuple):
                    note_interrupt(chat, batch, value)
            task["path"] = task_path or task["path"]
            return {key: task}

        # No checkpoint follows an interrupt or an error.
        is_stop = any(channel in WRITES_IDX_MAP for channel, _ in writes)
        self._write(address.thread_id, build, time, ends_drafts=is_stop, only_key=None if is_stop or time else key)

    # Copying

    def copy_from(self, other: BaseCheckpointSaver[Any], *, progress: Progress | None = None) -> int:
        """Copies every thread of another saver, such as a `SqliteSaver`, and gives how many had news.

        The checkpoints keep their times and their pending writes. It is safe to interrupt and to repeat.
        """
        threads = _oldest_first((_thread_of(found), found.checkpoint["ts"]) for found in other.list(None))
        copied = 0
        for done, thread_id in enumerate(threads, 1):
            copied += self._copy(builtins.list(other.list({"configurable": {"thread_id": thread_id}})))
            if progress is not None:
                progress(done, len(threads))
        return copied

    async def acopy_from(self, other: BaseCheckpointSaver[Any], *, progress: Progress | None = None) -> int:
        """See `copy_from`. This is for a saver that is only async."""
        threads = _oldest_first([(_thread_of(found), found.checkpoint["ts"]) async for found in other.alist(None)])
        copied = 0
        for done, thread_id in enumerate(threads, 1):
            checkpoints = [found async for found in other.alist({"configurable": {"thread_id": thread_id}})]
            copied += await off_loop(functools.partial(self._copy, checkpoints), lengthy=True)
            if progress is not None:
                progress(done, len(threads))
        return copied

    def _copy(self, checkpoints: builtins.list[CheckpointTuple]) -> bool:
        """Copies what is missing of one thread, and says whether anything was."""
        has_news = False
        for found in sorted(checkpoints, key=lambda found: found.checkpoint["id"]):
            address = Address.of_config(found.config)
            chat = self.conversation(address.thread_id)
            time = datetime.fromisoformat(found.checkpoint["ts"])
            if chat.get_state(address.key) is None:
                parent = found.parent_config or address.sibling("").config
                self._put(parent, found.checkpoint, found.metadata, found.checkpoint["channel_versions"], time)
                has_news = True
            tasks: dict[str, builtins.list[tuple[str, Any]]] = {}
            for task_id, channel, value in found.pending_writes or ():
                tasks.setdefault(task_id, []).append((channel, value))
            for number, (task_id, writes) in enumerate(tasks.items()):
                stored = chat.get_state(address.writes_prefix + task_id, {"writes": {}})["writes"].values()
                if not {channel for channel, _ in stored} >= {channel for channel, _ in writes}:
                    # A saver does not tell its tasks' paths, only the order that follows from them.
                    self._put_writes(found.config, writes, task_id, f"~copied, {number:06}", time)
                    has_news = True
        return has_news

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Copies a thread's checkpoints and transcript, all or none. Either thread can then be erased by itself.

        Raises:
            Conflict: If the target has events.
        """
        source = self.conversation(source_thread_id)
        source = source.at(source.position())
        if not (entries := source.state(prefix="graph/")):
            return
        target = self.conversation(target_thread_id)
        batch = Batch(target)
        batch.label(_labels(target, target_thread_id))
        shown = [number for number in numbers_in(source.get_state(SHOWN, [])) if number >= 0]
        # The tokens were spent in the source, and count there.
        for message in Decoder(source, self.serde).decode({"$list": [CHANNEL, ranges_of(shown)]}):
            batch.message(*as_shown(message))
        for entry in entries:
            batch.set_state({entry["key"]: ranges_of(shown) if entry["key"] == SHOWN else entry["value"]})
        batch.commit(expect=0)

    # Deleting

    def delete_thread(self, thread_id: str) -> None:
        """Deletes a thread's conversation. Its ID can be used again at once."""
        self.conversation(thread_id).delete()

    def delete_for_runs(self, run_ids: Sequence[str]) -> None:
        """Removes the checkpoints of some runs, like `prune`. It reads the checkpoints of every thread."""
        runs = {str(run_id) for run_id in as_list(run_ids)}
        for thread_id in self._thread_ids() if runs else []:
            chat = self.conversation(thread_id)
            decoder = Decoder(chat, self.serde)
            keys = [
                entry["key"]
                for entry in chat.state(prefix=CHECKPOINTS)
                if str(decoder.decode(entry["value"]["metadata"]).get("run_id")) in runs
            ]
            if keys:
                remove_checkpoints(chat, keys)
                self._show_latest(thread_id)
                _free(chat)

    def _show_latest(self, thread_id: str) -> None:
        def build(chat: Conversation, encoder: Encoder, batch: Batch) -> Object:
            latest = chat.state(prefix=Address(thread_id, "", "").key, last=1)
            decoder = Decoder(chat, self.serde)
            node = list_in(latest[0]["value"]) if latest else []
            if (ranges := ranges_in(node or [])) is not None:
                follow(chat, decoder, batch, {"parent": ranges, "list": ranges}, decoder.decode(node or []))
                encoder.memory.followed = ranges
            return {}

        if is_transparent(self.serde):
            self._write(thread_id, build)

    def prune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """Removes all but the latest checkpoint of each namespace, and those that its `DeltaChannel`s need.

        The values that only those had leave the log, as by a redaction. The strategy `delete` deletes the threads.
        """
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"the strategy must be 'keep_latest' or 'delete', not {strategy!r}")
        for thread_id in as_list(thread_ids):
            chat = self.conversation(thread_id)
            if strategy == "delete":
                chat.delete()
                continue
            records = {
                Address.of_key(thread_id, entry["key"]): entry["value"] for entry in chat.state(prefix=CHECKPOINTS)
            }
            latest = {address.namespace: address for address in records}
            decoder = Decoder(chat, self.serde)
            kept = {needed for address in latest.values() for needed in needed_by(address, records, decoder)}
            remove_checkpoints(chat, [address.key for address in records if address not in kept])
            _free(chat)

    # The same for asyncio

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        """See `get_tuple`."""
        return await off_loop(lambda: self.get_tuple(config))

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        """See `list`."""
        checkpoints = self.list(config, filter=filter, before=before, limit=limit)
        while (checkpoint := await off_loop(lambda: next(checkpoints, None), lengthy=True)) is not None:
            yield checkpoint

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        """See `put`."""
        return await off_loop(lambda: self.put(config, checkpoint, metadata, new_versions))

    async def aput_writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """See `put_writes`."""
        await off_loop(lambda: self.put_writes(config, writes, task_id, task_path))

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """See `copy_thread`."""
        await off_loop(lambda: self.copy_thread(source_thread_id, target_thread_id))

    async def adelete_thread(self, thread_id: str) -> None:
        """See `delete_thread`."""
        await off_loop(lambda: self.delete_thread(thread_id))

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> None:
        """See `delete_for_runs`."""
        await off_loop(lambda: self.delete_for_runs(run_ids), lengthy=True)

    async def aprune(self, thread_ids: Sequence[str], *, strategy: str = "keep_latest") -> None:
        """See `prune`."""
        await off_loop(lambda: self.prune(thread_ids, strategy=strategy), lengthy=True)


def _labels(chat: Conversation, thread_id: Any) -> dict[str, str | None]:
    if chat.id == str(thread_id):
        return {"source": "langgraph"}
    return {"source": "langgraph", "thread": str(thread_id)}


def _free(chat: Conversation) -> None:
    retrying_conflicts(lambda: remove_unused(chat))
    chat._connection.call_lengthy("free-state", conversationId=chat.id, prefix="graph/", reason="pruned")


def _thread_of(found: CheckpointTuple) -> Any:
    return found.config["configurable"]["thread_id"]


def _oldest_first(times: Iterable[tuple[Any, str]]) -> list[Any]:
    """Threads by their last checkpoints, so that a list of the copies keeps its order."""
    latest: dict[Any, str] = {}
    for thread_id, time in times:
        latest[thread_id] = max(time, latest.get(thread_id, time))
    return sorted(latest, key=latest.__getitem__)
