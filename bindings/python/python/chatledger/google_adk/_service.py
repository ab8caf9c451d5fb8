"""ADK's sessions as conversations."""

import functools
import os
from collections.abc import Iterable
from typing import Any

from google.adk.errors import StaleSessionError
from google.adk.errors.already_exists_error import AlreadyExistsError
from google.adk.errors.session_not_found_error import SessionNotFoundError
from google.adk.events import Event
from google.adk.platform import time, uuid
from google.adk.sessions import BaseSessionService, Session, State
from google.adk.sessions._session_util import extract_json_safe_state_delta
from google.adk.sessions.base_session_service import GetSessionConfig, ListSessionsResponse

from .._async import AsyncStore
from .._conversation import Conversation, as_list
from .._drafts import Draft, saving
from .._errors import Erased
from .._history import Progress, blocking, retrying_conflicts
from .._store import Store
from .._threads import off_loop
from .._types import Object
from ._edits import find_edits
from ._events import Appending, time_of
from ._places import Places, name_of
from ._plugin import Plugin
from ._saved import is_prompt, read_events
from ._state import HEAD, Shared, commit_with_shared, own_values, set_values

_SOURCE = {"source": "google-adk"}


class SessionService(BaseSessionService):
    """Keeps each session in the conversation `APP/USER/SESSION`.

    Attributes:
        plugin: Give it to an app, and a crash keeps the text so far, and the model is told of a call that it cut short.
    """

    def __init__(self, store: Store | AsyncStore) -> None:
        self._store = blocking(store)
        self.plugin = Plugin(lambda it: self.conversation(app_name=it.app_name, user_id=it.user_id, session_id=it.id))

    def scope(self, *, app_name: str, user_id: str) -> Store:
        """The scope that holds a user's sessions and state."""
        return Places(self._store, app_name, user_id).user

    def conversation(self, *, app_name: str, user_id: str, session_id: str) -> Conversation:
        """The conversation that holds a session."""
        return Places(self._store, app_name, user_id).session(session_id.strip())

    # Reading

    async def get_session(
        self, *, app_name: str, user_id: str, session_id: str, config: GetSessionConfig | None = None
    ) -> Session | None:
        """A session with its events, and with its user's and its app's state."""
        places = Places(self._store, app_name, user_id)
        try:
            return await off_loop(lambda: _read(places, session_id.strip(), config or GetSessionConfig()))
        except Erased:
            return None

    async def list_sessions(self, *, app_name: str, user_id: str | None = None) -> ListSessionsResponse:
        """A user's sessions, or all of an app's, with their state and without their events. The oldest comes first."""

        def read() -> list[Session]:
            everybodys = Places(self._store, app_name, user_id or "")
            scope = everybodys.app if user_id is None else everybodys.user
            shared = functools.cache(lambda user: _shared_values(Places(self._store, app_name, user)))
            sessions = []
            for row in scope.list(where=_SOURCE):
                chat = scope.conversation(row["conversationId"])
                if "damage" not in row and (head := chat.get_state(HEAD)):
                    user, id = chat.whole_id.rsplit("/", 2)[-2:]
                    head |= {"user": name_of(user, head["user"]), "id": name_of(id, head["id"])}
                    sessions.append(_session(app_name, head, own_values(chat) | shared(head["user"]), []))
            return sorted(sessions, key=lambda it: (it.last_update_time, it.user_id, it.id))

        return ListSessionsResponse(sessions=await off_loop(read, lengthy=True))

    async def get_user_state(self, *, app_name: str, user_id: str) -> dict[str, Any]:
        """A user's state, whose keys have no prefix."""
        places = Places(self._store, app_name, user_id)
        return await off_loop(lambda: Shared(places, places.shared()["user"]).read())

    # Writing

    async def create_session(
        self, *, app_name: str, user_id: str, state: dict[str, Any] | None = None, session_id: str | None = None
    ) -> Session:
        """Makes a session, with its part of the state and the shared parts, all or none."""
        places = Places(self._store, app_name, user_id)
        id = (session_id or "").strip() or uuid.new_uuid()
        deltas = extract_json_safe_state_delta(state or {})
        now = time.get_time()

        def create() -> Session:
            head = _write(places, id, None, [], deltas, now)
            return _session(app_name, head, deltas["session"] | _shared_values(places), [])

        return await off_loop(create)

    async def append_event(self, session: Session, event: Event) -> Event:
        """See `append_events`."""
        return (await self.append_events(session, [event]))[0]

    async def append_events(self, session: Session, events: list[Event]) -> list[Event]:
        """Stores events with all that they change, all or none. They are durable on return.

        Raises:
            StaleSessionError: If the session has had other events since it was read, or its last prompt is hidden.
        """
        whole = [event for event in events if not event.partial]
        if not whole:
            return list(events)
        drafts = list(filter(None, map(self.plugin.take_draft, whole)))
        changes = {key: value for event in whole for key, value in event.actions.state_delta.items()}
        deltas = extract_json_safe_state_delta(changes)
        places = Places(self._store, session.app_name, session.user_id)

        def append() -> None:
            head = _write(places, session.id, session, whole, deltas, whole[-1].timestamp, drafts)
            # This too must happen if the caller is cancelled, or its session would be stale for its own event.
            session.last_update_time, session._storage_update_marker = head["updated"], head["revision"]
            for event in whole:
                self._apply_temp_state(session, event)
                self._commit_event_to_session(session, self._trim_temp_delta_state(event))

        await off_loop(append)
        return list(events)

    async def delete_session(self, *, app_name: str, user_id: str, session_id: str) -> None:
        """Deletes a session's conversation. Its ID can be used again at once, and the shared state stays."""
        places = Places(self._store, app_name, user_id)

        def delete() -> None:
            chat = places.session(session_id.strip())
            position = chat.position()
            # Its marks go with it.
            for shared in places.shared().values():
                Shared(places, shared).settle()
            if chat.state(last=1):
                chat.delete(expect=position)

        await off_loop(lambda: retrying_conflicts(delete))

    async def copy_from(
        self, other: BaseSessionService, app_names: Iterable[str], *, progress: Progress | None = None
    ) -> int:
        """Copies the sessions of some apps from another service, with their shared state, and gives how many had news.

        A service cannot list its apps, so name them. Each session is stored whole or not at all, so it is safe to
        interrupt and to repeat. One that has gone on here is left as it is.
        """
        listed = [it for name in as_list(app_names) for it in (await other.list_sessions(app_name=name)).sessions]
        copied = 0
        for done, it in enumerate(sorted(listed, key=lambda it: it.last_update_time), 1):
            if theirs := await other.get_session(app_name=it.app_name, user_id=it.user_id, session_id=it.id):
                copied += await off_loop(functools.partial(self._copy, theirs))
            if progress is not None:
                progress(done, len(listed))
        return copied

    def _copy(self, theirs: Session) -> bool:
        places = Places(self._store, theirs.app_name, theirs.user_id)
        ours = _read(places, theirs.id.strip(), GetSessionConfig())
        known = {event.id for event in ours.events} if ours else set()
        new = [event for event in theirs.events if event.id not in known]
        if ours is not None and (not new or len(known) + len(new) > len(theirs.events)):
            return False
        # The events' own changes are in this state already, and may have been overwritten by other sessions since.
        deltas = extract_json_safe_state_delta(theirs.state)
        for kind, chat in places.shared().items():
            stored = Shared(places, chat).read()
            deltas[kind] = {key: it for key, it in deltas[kind].items() if key not in stored or stored[key] != it}
        _write(places, theirs.id.strip(), ours, new, deltas, theirs.last_update_time)
        return True


def _shared_values(places: Places) -> Object:
    states = {kind: Shared(places, chat).read() for kind, chat in places.shared().items()}
    return {f"{kind}:{key}": value for kind, values in states.items() for key, value in values.items()}


def _session(app_name: str, head: Object, state: Object, events: list[Event]) -> Session:
    session = Session(
        app_name=app_name,
        user_id=head["user"],
        id=head["id"],
        state=state,
        events=events,
        last_update_time=head["updated"],
    )
    session._storage_update_marker = head["revision"]
    return session


def _names(places: Places, session_id: str) -> Object:
    """They go before those in a head, since a fork has its parent's."""
    return {"id": session_id, "user": places.user_id}


def _read(places: Places, session_id: str, config: GetSessionConfig) -> Session | None:
    chat = places.session(session_id)
    while heads := chat.state(prefix=HEAD):
        last = config.num_recent_events
        if last != 0 and (edited := find_edits(chat, heads[0]["position"], chat.position())):
            events = [it.event for it in edited.events[-(last or 0) :]]
        else:
            events = read_events(chat, last)
        state = own_values(chat) | _shared_values(places)
        # Otherwise the state might have the changes of an event that was not read.
        if chat.state(prefix=HEAD) == heads:
            head = heads[0]["value"] | _names(places, session_id)
            since = config.after_timestamp
            return _session(
                places.app_name, head, state, [it for it in events if since is None or it.timestamp >= since]
            )
    return None


def _write(
    places: Places,
    session_id: str,
    seen: Session | None,
    events: list[Event],
    deltas: Object,
    updated: float,
    drafts: Iterable[Draft] = (),
) -> Object:
    """Creates a session, or adds to one that was seen. It gives the new head."""
    chat = places.session(session_id)
    for draft in drafts:
        draft.end()
    revision = _checked_head(chat, session_id, seen)[0].get("revision")
    head: Object = {}

    def attempt(marks: Object) -> None:
        position = chat.position()
        stored, saved_at = _checked_head(chat, session_id, seen)
        if stored.get("revision") != revision:
            raise StaleSessionError(f"The session {session_id} has changed since it was read.")
        head.clear()
        head.update({"count": 0} | stored | _names(places, session_id))
        appending = Appending(chat, position, head)
        batch = appending.batch
        if not stored:
            batch.label({**_SOURCE})
        elif seen is not None and (edited := find_edits(chat, saved_at, position)):
            prompt = next(filter(is_prompt, reversed(seen.events)), None)
            if prompt is not None and prompt.id in edited.hidden:
                raise StaleSessionError(f"The last prompt of the session {session_id} was hidden after it was read.")
            appending.adopt(edited)
        for draft in drafts:
            draft.give_way(batch)
        for event in events:
            appending.add(_without_temp(event))
        batch.date(time_of(updated))
        set_values(batch, deltas["session"])
        head.update(revision=os.urandom(8).hex(), updated=updated)
        batch.set_state({HEAD: head} | marks)
        batch.commit(expect=position)

    with saving(chat):
        # A label, a draft or a redaction moves the position, and leaves the revision as it is.
        commit_with_shared(places, session_id, revision, deltas, lambda it: retrying_conflicts(lambda: attempt(it)))
    return head


def _checked_head(chat: Conversation, session_id: str, seen: Session | None) -> tuple[Object, int]:
    """The head and its position, at which the last save ended."""
    heads = chat.state(prefix=HEAD)
    head: Object = heads[0]["value"] if heads else {}
    if seen is None and head:
        raise AlreadyExistsError(f"Session with id {session_id} already exists.")
    if seen is not None and not head:
        raise SessionNotFoundError(f"Session {session_id} not found.")
    if seen is not None:
        # A session that has been through JSON has only its time.
        marker = seen._storage_update_marker
        if head["revision"] != marker if marker else head["updated"] > seen.last_update_time:
            raise StaleSessionError(f"The session {session_id} has changed since it was read.")
    return head, heads[0]["position"] if heads else 0


def _without_temp(event: Event) -> Event:
    delta = {key: it for key, it in event.actions.state_delta.items() if not key.startswith(State.TEMP_PREFIX)}
    return event.model_copy(update={"actions": event.actions.model_copy(update={"state_delta": delta})})
