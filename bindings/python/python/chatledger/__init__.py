"""An embedded, event-sourced store for AI conversations.

    store = chatledger.open("history")
    chat = store.conversation("support-42")
    chat.user("Where is my order?")
    request = chat.context("anthropic")

`open_async` gives the same store for asyncio. The adapters for agent frameworks are the modules `openai_agents`,
`langgraph`, `claude_agent`, `pydantic_ai` and `google_adk`. Each imports its framework when it is first used.

Handles such as `Store` and `Conversation` come from `open` and from other handles. Their constructors are private,
except that `AsyncStore(store)` and `AsyncConversation(chat)` wrap a blocking handle.
"""

import importlib as _importlib
from types import ModuleType as _ModuleType

from ._async import AsyncCall, AsyncConversation, AsyncLiveReply, AsyncOpenCall, AsyncRun, AsyncStore, open_async
from ._call import Call, OpenCall
from ._conversation import Conversation
from ._errors import (
    Conflict,
    Damaged,
    Erased,
    Error,
    Forbidden,
    Invalid,
    NotFound,
    TooLarge,
    Unavailable,
    Unsupported,
)
from ._native import __version__
from ._projection import Projection
from ._recording import Recording
from ._run import LiveReply, Run
from ._store import Store, open, verify_proof
from ._types import (
    Anchor,
    Approval,
    Change,
    ClosedRun,
    Description,
    Format,
    Hit,
    ImportReport,
    Item,
    Listing,
    ListPage,
    Proof,
    Receipt,
    Record,
    RedactionReport,
    Report,
    StateEntry,
    Stats,
    StreamedReply,
    SyncReport,
    TablesReport,
)

__all__ = [
    "Anchor",
    "Approval",
    "AsyncCall",
    "AsyncConversation",
    "AsyncLiveReply",
    "AsyncOpenCall",
    "AsyncRun",
    "AsyncStore",
    "Call",
    "Change",
    "ClosedRun",
    "Conflict",
    "Conversation",
    "Damaged",
    "Description",
    "Erased",
    "Error",
    "Forbidden",
    "Format",
    "Hit",
    "ImportReport",
    "Invalid",
    "Item",
    "ListPage",
    "Listing",
    "LiveReply",
    "NotFound",
    "OpenCall",
    "Projection",
    "Proof",
    "Receipt",
    "Record",
    "Recording",
    "RedactionReport",
    "Report",
    "Run",
    "StateEntry",
    "Stats",
    "Store",
    "StreamedReply",
    "SyncReport",
    "TablesReport",
    "TooLarge",
    "Unavailable",
    "Unsupported",
    "__version__",
    "open",
    "open_async",
    "verify_proof",
]


def __getattr__(name: str) -> _ModuleType:
    if name in ("claude_agent", "google_adk", "langgraph", "openai_agents", "pydantic_ai"):
        return _importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
