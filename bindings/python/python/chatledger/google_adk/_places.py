"""Where sessions and shared state are kept. An app and a user are a scope, so erasing that forgets the user.

APP/:state           the app's state
APP/USER/:state      the user's state
APP/USER/SESSION     a session

In a name, `%`, `/`, `:` and control characters are percent-encoded.
"""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import unquote

from .._conversation import Conversation
from .._errors import Erased
from .._store import Store

_SHARED = ":state"
_LONGEST_NAME_BYTES = 200
_ENCODED = re.compile("[%/:\x00-\x1f\x7f-\x9f\ud800-\udfff]|^\\.(?=\\.?\\Z)")


def segment(name: str) -> str:
    """A name as a part of an ID. No two names give the same."""
    text = _ENCODED.sub(lambda found: "".join(f"%{byte:02X}" for byte in _bytes(found[0])), name) or "%"
    if len(text.encode()) <= _LONGEST_NAME_BYTES:
        return text
    return f"{text[:40]}:{hashlib.sha256(_bytes(name)).hexdigest()[:32]}"


def name_of(part: str, stored: str) -> str:
    """The name that a part of an ID stands for. It is the stored one, except in a fork, which has its parent's."""
    return stored if segment(stored) == part else unquote(part)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


@dataclass(frozen=True)
class Places:
    """Those of one user of one app."""

    store: Store
    app_name: str
    user_id: str

    @property
    def app(self) -> Store:
        return self.store.scope(segment(self.app_name))

    @property
    def user(self) -> Store:
        return self.app.scope(segment(self.user_id))

    def within_app(self, session_id: str) -> str:
        """A session's ID in its app's scope."""
        return f"{segment(self.user_id)}/{segment(session_id)}"

    def session(self, session_id: str) -> Conversation:
        return self.user.conversation(segment(session_id))

    def shared(self) -> dict[str, Conversation]:
        """By ADK's word for each."""
        return {"app": _shared_in(self.app), "user": _shared_in(self.user)}


def _shared_in(scope: Store) -> Conversation:
    """An erased ID stays taken, and its user may come back. The state is then in `:state-2`, and so on."""
    chat, generation = scope.conversation(_SHARED), 1
    while True:
        try:
            chat.state(last=0)
        except Erased:
            generation += 1
            chat = scope.conversation(f"{_SHARED}-{generation}")
        else:
            return chat
