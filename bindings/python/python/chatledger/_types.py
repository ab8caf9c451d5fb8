"""The shapes of answers. They are plain dictionaries, with the keys that the HTTP API gives.

A later release may add keys to any of them, and members to any `Literal`.
"""

from typing import Any, Literal, TypedDict

Format = Literal["openai", "openai-compatible", "openai-responses", "anthropic", "gemini", "ai-sdk"]
"""A provider's form of messages. `openai` is Chat Completions."""

Object = dict[str, Any]


class Receipt(TypedDict):
    """Proof that an event is durable."""

    conversationId: str
    position: int
    outcome: Literal["appended", "duplicate"]


class Record(TypedDict):
    """An event, as `{"kind", "conversationId", "event"}`, with its place in its conversation."""

    position: int
    event: Object


class RecordChange(Record):
    """Store the event under its conversation and position. It may have come before."""

    type: Literal["record"]
    conversationId: str


class ResetChange(TypedDict):
    """Drop all that you have of the conversation. What remains of it follows as records."""

    type: Literal["reset"]
    conversationId: str
    reason: Literal["deleted", "erased", "redacted", "restored"]


class CursorChange(TypedDict):
    """Save the cursor together with what you have done, and pass it as `after` to go on from here."""

    type: Literal["cursor"]
    cursor: str


Change = RecordChange | ResetChange | CursorChange
"""One item of `Store.changes`."""


class TablesReport(TypedDict):
    """How many events the tables have taken in, and how many conversations' rows were dropped."""

    events: int
    resets: int


class SyncReport(TypedDict):
    """How many events were sent, and the conversations that have gone their own way in the copy."""

    events: int
    diverged: list[str]


class _ItemExtras(TypedDict, total=False):
    redacted: Literal[True]


class Item(_ItemExtras):
    """A message as it was given, with its format. It has `redacted` if a secret was masked in it."""

    position: int
    format: str
    value: Any


class StateEntry(TypedDict):
    """A key of a conversation's state, with its value and the position that set it."""

    key: str
    value: Any
    position: int


class Anchor(TypedDict):
    """The head of a conversation's hash chain, to keep somewhere else and verify against."""

    conversationId: str
    position: int
    head: str


class Proof(Anchor):
    """Some lines of a conversation, with the hashes that tie them to the anchor that it names."""

    start: Object
    steps: list[dict[str, str]]


class Hit(TypedDict):
    """A message that a search found."""

    conversationId: str
    messageId: str
    position: int
    snippet: str


class _ApprovalExtras(TypedDict, total=False):
    reason: str
    by: str


class Approval(_ApprovalExtras):
    """Where the decision on a tool call stands."""

    status: Literal["requested", "approved", "denied"]


class _Summary(TypedDict):
    status: str
    labels: dict[str, str]
    messages: int
    tokens: Object
    cost: float


class Description(Anchor, _Summary):
    """A conversation at a glance."""

    title: str | None
    openRuns: list[Object]


class _ListingExtras(TypedDict, total=False):
    title: str
    damage: str


class Listing(_Summary, _ListingExtras):
    """One conversation in a list. One that cannot be read has `damage`, and is listed under every filter."""

    conversationId: str
    position: int
    activeAt: str
    recordedAt: str


class _ListPageExtras(TypedDict, total=False):
    next: str


class ListPage(_ListPageExtras):
    """Some conversations of a list. If more follow, `next` is the cursor for them."""

    conversations: list[Listing]


class ClosedRun(TypedDict):
    """A run that `recover` has ended."""

    conversationId: str
    runId: str


class _StreamedReplyExtras(TypedDict, total=False):
    messageId: str
    model: str
    usage: Object
    finish: str
    failure: str
    error: Any


class StreamedReply(_StreamedReplyExtras):
    """A stream's reply, as it was stored. It has a `failure` if it broke off."""

    runId: str
    messages: list[Any]
    calls: list[Object]


class Report(TypedDict):
    """What `verify` found."""

    ok: bool
    conversations: int
    events: int
    problems: list[Object]
    erased: list[str]
    notes: list[str]


class RedactionReport(TypedDict):
    """Where `redact` found the secrets."""

    conversations: list[str]
    events: int
    unsaltedEvents: int
    guessableDeltas: int


class ImportReport(TypedDict):
    """What `import_files` did, and what it could not do."""

    files: int
    unchanged: int
    appended: int
    duplicates: int
    conversations: int
    refused: int
    unreadable: int
    skipped: dict[str, int]
    errors: list[str]
    warnings: list[str]


class Stats(TypedDict):
    """A store's sizes."""

    conversations: int
    erased: int
    events: int
    lineBytes: int
    logBytes: int
    deletedBytes: int
    viewsBytes: int
    largest: list[Object]
