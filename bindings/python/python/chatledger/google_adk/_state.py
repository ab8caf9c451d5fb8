"""A session's state, and that which it shares with its user's and its app's other sessions.

One event may change all three, and a batch covers one conversation. So the session's batch decides for the others:

1. Each shared conversation gets an *intent*: the change, and the session that is about to make it.
2. The session gets the event, and a *mark* with the intent's ID. This is the commit.
3. Each shared conversation is *settled*: it gets the change, and loses the intent.

A reader of shared state applies the intents whose sessions have their marks. So a kill before step 2 leaves nothing of
the event, and one after it leaves all. Any later read or write settles what a kill has left. An intent is dropped only
once its session has moved on without the mark, since until then its writer may be alive.
"""

import contextlib
import os
from collections.abc import Callable
from typing import Any

from .._conversation import Conversation
from .._errors import Erased, Unsupported
from .._history import Batch, retrying_conflicts
from .._types import Object, StateEntry
from ._places import Places

# A session's `id`, `user` and `revision`, its `count` of events, the time of the `first`, and when it was `updated`.
# `denied` has a hash of the ID of each refused call whose result is yet to come.
HEAD = "google-adk/head"
_INTENTS = "google-adk/intent/"
_MARKS = "google-adk/mark/"
# Followed by one of the application's keys, which unlike ours may be masked.
_VALUES = "google-adk-state/"


def own_values(chat: Conversation) -> Object:
    return {entry["key"].removeprefix(_VALUES): entry["value"] for entry in chat.state(prefix=_VALUES)}


def set_values(batch: Batch, values: Object) -> None:
    # An event each, so that reading one value does not read old versions of the others.
    for key, value in values.items():
        batch.set_state({_VALUES + key: value})


class Shared:
    """An app's state, or a user's."""

    def __init__(self, places: Places, chat: Conversation) -> None:
        self._app = places.app
        self._chat = chat

    def read(self) -> Object:
        seen = self._chat.at(self._chat.position())
        values = own_values(seen)
        committed = [intent for intent in self._intents(seen) if self._outcome(intent) == "committed"]
        for intent in committed:
            values |= intent["value"]["values"]
        if committed:
            # What was read must stay, though the session may expire with its mark. A read-only store refuses.
            with contextlib.suppress(Unsupported):
                self.settle()
        return values

    def intend(self, intent_id: str, session: str, revision: str | None, values: Object) -> None:
        batch = self._batch()
        batch.set_state({_INTENTS + intent_id: {"session": session, "revision": revision, "values": values}})
        batch.commit()

    def settle(self) -> None:
        def attempt() -> None:
            position = self._chat.position()
            batch = Batch(self._chat)
            for intent in self._intents(self._chat):
                outcome = self._outcome(intent)
                if outcome == "committed":
                    set_values(batch, intent["value"]["values"])
                if outcome != "open":
                    batch.remove_state([intent["key"]])
            if batch:
                batch.commit(expect=position)

        retrying_conflicts(attempt)

    def _batch(self) -> Batch:
        batch = Batch(self._chat)
        if not self._chat.state(last=1):
            batch.label({"source": "google-adk-state"})
        return batch

    @staticmethod
    def _intents(chat: Conversation) -> list[StateEntry]:
        return sorted(chat.state(prefix=_INTENTS), key=lambda entry: entry["position"])

    def _outcome(self, intent: StateEntry) -> str:
        session = self._app.conversation(intent["value"]["session"])
        try:
            # The mark comes with the new revision, so it is looked for second.
            revision = session.get_state(HEAD, {}).get("revision")
            if session.get_state(_MARKS + intent["key"].removeprefix(_INTENTS)):
                return "committed"
        except Erased:
            return "dead"
        return "open" if revision == intent["value"]["revision"] else "dead"


def commit_with_shared(
    places: Places, session_id: str, revision: str | None, deltas: dict[str, Any], commit: Callable[[Object], None]
) -> None:
    """Changes the shared state if, and only if, `commit` stores the entries that it is given in the session."""
    changed = {Shared(places, places.shared()[kind]): deltas[kind] for kind in ("app", "user") if deltas[kind]}
    intent_id = os.urandom(16).hex()
    try:
        for shared, values in changed.items():
            shared.intend(intent_id, places.within_app(session_id), revision, values)
        commit({_MARKS + intent_id: True} if changed else {})
    finally:
        for shared in changed:
            shared.settle()
