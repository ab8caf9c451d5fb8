"""One conversation: recording it, reading it and editing it."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Literal, TypeVar, cast

from . import _following, _json, _projection
from ._call import Call, OpenCall
from ._connection import Connection
from ._errors import NotFound
from ._projection import Projection
from ._recording import Recording, Stream
from ._run import Run
from ._types import Anchor, Description, Format, Item, Object, Proof, Receipt, Record, StateEntry

T = TypeVar("T")


class Conversation:
    """A handle on one conversation, which exists from its first event on. It may be used from any thread.

    A write is durable on return. With an `event_id` it is safe to repeat, since the same facts are stored once.
    Reads that give a list give an empty one while the conversation has no events. Other reads raise `NotFound`.
    """

    def __init__(self, connection: Connection, id: str, at: int | None = None) -> None:
        self._connection = connection
        self._at = at
        # Where `context` last read, until the next write. A reply or a summary that comes next is of that history.
        self._asked_at: int | None = None
        self.id = id

    def __repr__(self) -> str:
        return f"Conversation({self.id!r})"

    @property
    def whole_id(self) -> str:
        """Its ID in the whole store, which its events and anchors have. Only in a scope is that not its `id`."""
        return f"{self._connection.prefix}{self.id}"

    def _read(self, operation: str, /, **request: Any) -> Any:
        return self._connection.call(operation, conversationId=self.id, at=self._at, **request)

    def _read_list(self, operation: str, /, **request: Any) -> list[Any]:
        try:
            return cast("list[Any]", self._read(operation, **request))
        except NotFound:
            return []

    def _write(self, operation: str, event_id: str | None, /, **request: Any) -> Receipt:
        self._asked_at = None
        return cast("Receipt", self._connection.call(operation, conversationId=self.id, eventId=event_id, **request))

    def _note(self, event_id: str | None, /, **facts: Any) -> Receipt:
        return self._write("note", event_id, at=self._at, askedAt=self._asked_at, facts=facts)

    def _take_start(self) -> int | None:
        """The position that the work of a new run began at, if that is known to be an earlier one."""
        asked_at, self._asked_at = self._asked_at, None
        return asked_at if self._at is None else self._at

    def at(self, position: int) -> "Conversation":
        """A handle that reads the conversation as it was at a position, and forks there.

        Its writes go to the end. A message, a run or a summary raises `Conflict` if the conversation has been deleted
        since, or an edit has hidden what it rests on.
        """
        return Conversation(self._connection, self.id, position)

    # Recording

    def user(self, text: str, *, event_id: str | None = None) -> Receipt:
        """Records a user's turn in plain text."""
        return self._note(event_id, user=text)

    def system(self, text: str, *, event_id: str | None = None) -> Receipt:
        """Records a system prompt."""
        return self._note(event_id, system=text)

    def add(
        self,
        format: Format,
        message: Any,
        *,
        model: str | None = None,
        usage: Any = None,
        cost: float | None = None,
        event_id: str | None = None,
    ) -> Receipt:
        """Records one whole message in a provider's format, or the reply in a provider's whole response.

        Args:
            format: The provider's format.
            message: A dictionary, or an object of the provider's SDK. A response's model, usage and finish are kept.
            model: The model that wrote it, in the place of the response's.
            usage: The provider's `usage` object, likewise.
            cost: What the request cost, in a currency of your choice.
            event_id: An ID with which the call is safe to repeat.
        """
        return self._note(
            event_id, message={"format": format, "message": message, "model": model, "usage": usage, "cost": cost}
        )

    def label(self, labels: Mapping[str, str | None], *, event_id: str | None = None) -> Receipt:
        """Sets labels, such as `title` and `user`, by which conversations are listed. None removes one."""
        return self._note(event_id, labels=labels)

    def custom(self, type: str, data: Any, *, event_id: str | None = None) -> Receipt:
        """Records facts of your own, for a projection or an audit to read."""
        return self._note(event_id, custom={"type": type, "data": data})

    def record(self, stream: Stream[T], *, format: Format | None = None) -> Recording[T]:
        """Records a model's streamed reply as one run, while you go through it with `for` or `async for`.

        Nothing is recorded until you do. The loop raises `Conflict` if the conversation was deleted, or the question
        taken back, after this handle's `context` was read for the request.

        Args:
            stream: A stream or a `.stream()` helper of the `openai`, `anthropic` or `google-genai` SDK, or the chunks
                as dictionaries.
            format: The provider's format. The default is to tell it from the first chunk.
        """
        return Recording(self._connection, self.id, self._take_start() or self.position(), stream, format)

    def start_run(self, agent: str, *, version: str = "0.0.0", run_id: str | None = None) -> Run:
        """Starts a run to record by hand. With a UUID of your own, calling it again gives the same run."""
        request = _json.request(
            conversationId=self.id, at=self._take_start(), agent=agent, version=version, runId=run_id
        )
        return Run(self._connection, self._connection.native.start_run(request))

    def cancel(self, *, by: str | None = None, event_id: str | None = None) -> list[str]:
        """Asks every open run to stop, whichever process records it, and gives those that had not been asked before."""
        try:
            return cast(
                "list[str]", self._connection.call("cancel", conversationId=self.id, eventId=event_id, by=by)["asked"]
            )
        except NotFound:
            return []

    def recover(self) -> list[str]:
        """Ends the runs that a crash left open as failed, and gives their IDs. Their text and their calls stay."""
        try:
            return [run["runId"] for run in self._connection.call("recover", ids=[self.id])["closed"]]
        except NotFound:
            return []

    # Reading

    def position(self) -> int:
        """The position of its last event, or 0 if it has none."""
        return cast("int", self._read("position"))

    def context(
        self,
        format: Format,
        *,
        last: int | None = None,
        max_tokens: int | None = None,
        host: Literal["deepseek", "gemini", "kimi", "mistral", "qwen"] | None = None,
        thinking: Literal["keep", "drop"] | None = None,
        explain: bool = False,
    ) -> Object:
        """The history as keyword arguments for the provider's SDK, mended wherever the provider would refuse it.

        Args:
            format: The provider's format.
            last: Only the system prompt and this many of the last messages.
            max_tokens: At most this many tokens, by an estimate: the latest turns that fit, with the last one
                shortened if it must be.
            host: With `openai-compatible`, the host whose own rules to meet too.
            thinking: `drop` leaves the model's thinking out, as is needed after a change of model, tools or prompt.
            explain: Adds `repairs` and `pending`, which no provider takes.
        """
        options = {"for": format, "last": last, "maxTokens": max_tokens, "thinking": thinking, "explain": explain}
        answer = self._read("sdk-context", host=host, **options)
        self._asked_at = answer["position"]
        return cast("Object", answer["view"])

    def transcript(self, *, last: int | None = None, before: int | None = None) -> list[Object]:
        """The messages in one shape for all formats, oldest first. To page back, pass a `position` as `before`."""
        return self._read_list("transcript", last=last, before=before, positions=True)

    def items(self, *, last: int | None = None, before: int | None = None) -> list[Item]:
        """The messages that are still shown, oldest first. Each `value` is exactly what was given."""
        return self._read_list("items", last=last, before=before, positions=True)

    def describe(self) -> Description:
        """Its position, head, status, labels, title, length, spending and open runs."""
        return cast("Description", self._read("describe"))

    def timeline(self) -> Object:
        """Its status, and what happened in its runs."""
        return cast("Object", self._read("timeline"))

    def explain(self, message_id: str) -> list[int]:
        """The positions of the events behind a message of the transcript."""
        return cast("list[int]", self._read("explain", message=message_id)["positions"])

    # Tool calls

    def open_calls(self) -> list[OpenCall]:
        """The tool calls that have no result, oldest first. After a crash, their tools may or may not have run."""
        return [OpenCall(*each) for each in self._calls(runnable=False)]

    def runnable_calls(self) -> list[OpenCall]:
        """The open calls whose tools may be started now: none that awaits approval, or whose reply was cancelled."""
        return [OpenCall(*each) for each in self._calls(runnable=True)]

    def _calls(self, *, runnable: bool) -> list[tuple[Call, Object]]:
        calls = self._read_list("calls", runnable=runnable)
        return [(self.call(it["id"], position=it["position"], occurrence=it.get("occurrence")), it) for it in calls]

    def call(self, call_id: str, *, position: int | None = None, occurrence: int | None = None) -> Call:
        """A handle on the open tool call with this ID, and with the position and occurrence that `open_calls` gave.

        This reads and writes nothing.
        """
        return Call(self._connection, self.id, call_id, position, occurrence)

    # Editing

    def pop(self, *, event_id: str | None = None) -> Item | None:
        """Hides the last item from every view and gives it, or None if there is none. The log keeps it."""
        try:
            return cast("Item | None", self._write("pop", event_id, positions=True))
        except NotFound:
            return None

    def rewind(self, before: str, *, event_id: str | None = None) -> Receipt:
        """Hides the message with this transcript ID, and all after it. The log keeps them."""
        return self._write("rewind", event_id, before=before)

    def hide(self, message_id: str, *, event_id: str | None = None) -> Receipt:
        """Hides the message with this transcript ID, and keeps those after it. The log keeps it too."""
        return self._write("hide", event_id, messageId=message_id)

    def replace(self, message_id: str, format: Format, message: Any, *, event_id: str | None = None) -> Receipt:
        """Puts a message in the place of an earlier one of the same role."""
        return self._write("replace", event_id, messageId=message_id, format=format, message=message)

    def summarize(self, summary: str, *, keep: int = 0, event_id: str | None = None) -> Receipt:
        """Records a summary, which `context` sends in the place of all but the system prompt and `keep` messages."""
        return self._write("summarize", event_id, at=self._at, askedAt=self._asked_at, summary=summary, keep=keep)

    def fork(self, new_id: str) -> "Conversation":
        """Starts a conversation that shares this one's events without copying them."""
        self._read("fork", to=new_id)
        return Conversation(self._connection, new_id)

    def delete(self, *, expect: int | None = None) -> bool:
        """Deletes it, frees its ID, and says whether it had events.

        Raises:
            Conflict: If `expect` is given and is not its position.
        """
        self._asked_at = None
        if expect is None:
            return bool(self._connection.call("delete", ids=[self.id])["deleted"])
        return bool(self._connection.call("delete-at", conversationId=self.id, expect=expect))

    # State

    def get_state(self, key: str, default: Any = None) -> Any:
        """The value of one key of its state, or the default."""
        entries = self._read_list("state", key=key)
        return entries[0]["value"] if entries else default

    def state(self, *, prefix: str = "", last: int | None = None, before: str | None = None) -> list[StateEntry]:
        """The entries of its state under a prefix, in the order of their keys. `last` and `before` give a page."""
        return self._read_list("state", prefix=prefix, last=last, before=before)

    def set_state(
        self, values: Mapping[str, Any], *, remove: Iterable[str] = (), event_id: str | None = None
    ) -> Receipt:
        """Sets and removes keys of its state, in one event. State is what an application keeps beside messages."""
        return self._write("set-state", event_id, set=values, remove=as_list(remove))

    # The log

    def anchor(self) -> Anchor:
        """The head of its hash chain."""
        description = self.describe()
        return Anchor(conversationId=self.whole_id, position=description["position"], head=description["head"])

    def prove(self, message_ids: Iterable[str]) -> Proof:
        """A proof of some messages, which shows nothing else. Call it `at` the position of its anchor."""
        return cast("Proof", self._read("prove", message=as_list(message_ids)))

    def records(self, *, after: int = 0) -> Iterator[Record]:
        """Its events after a position, up to the present end. Hidden and inherited ones are among them."""
        for page in self._record_pages(after):
            yield from page

    def _record_pages(self, after: int) -> Iterator[list[Record]]:
        try:
            replay = self._connection.native.replay(_json.request(conversationId=self.id, at=self._at, after=after))
        except NotFound:
            return
        yield from _projection.pages(replay)

    def follow(self, *, after: int = 0, timeout: float | None = None) -> Iterator[Record]:
        """Its events after a position, and then each new one as it becomes durable, whichever process writes it.

        It ends when the conversation is erased, or when nothing has come for `timeout` seconds.
        """
        for page in self._followed_pages(after, timeout):
            yield from page

    def _followed_pages(self, after: int, timeout: float | None) -> Iterator[list[Record]]:
        follower = self._connection.native.follow(_json.request(conversationId=self.id, after=after))
        yield from _following.pages(follower.next_page, timeout)

    def project(self, projection: Projection[T]) -> T:
        """A projection's state, from its newest checkpoint and the records after it."""
        view = {"name": projection.name, "version": projection.version}
        request = _json.request(conversationId=self.id, at=self._at, projection=view)
        return _projection.fold(projection, self._connection.native.replay(request))


def as_list(strings: Iterable[str]) -> list[str]:
    """A lone string counts as one. Taken letter by letter, it could delete or redact the wrong things."""
    return [strings] if isinstance(strings, str) else list(strings)
