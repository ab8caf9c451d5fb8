"""A thread's templates in its conversation's memo, so that a new process reads its messages in one piece.

In the log each message lies among the checkpoints of its turn, so to gather them is to decode the whole log. The memo
is a view: it may be missing or behind, and the store drops it with a deletion or a redaction.
"""

import marshal
import sys

from .. import _json
from .._conversation import Conversation
from ._values import Memory, stored_at

# Raise the first number when a template changes. `marshal` promises nothing from one Python to the next.
_VERSION = 1 * 10_000 + sys.version_info.major * 100 + sys.version_info.minor
# Fewer messages are read from the log about as quickly.
_FEWEST_UNKEPT = 16
# It is written again once one message in this many is missing, so all the writing grows in step with the thread.
_UNKEPT_SHARE = 16


def _request(chat: Conversation, memory: Memory) -> bytes:
    return _json.request(conversationId=chat.id, at=memory.position, version=_VERSION)


def recall_templates(chat: Conversation, memory: Memory) -> None:
    """Gives a memory that has no templates those of the memo."""
    if memory.templates or not (memo := chat._connection.native.read_memo(_request(chat, memory))):
        return
    position, data = memo
    for name, templates in marshal.loads(data).items():
        # A pool's number is used again only after pruning has removed it and all above it.
        if templates and stored_at(chat, name, max(templates)) in range(position + 1):
            memory.templates[name] = templates


def keep_templates(chat: Conversation, memory: Memory) -> None:
    """Writes the memo if that pays."""
    count = sum(map(len, memory.templates.values()))
    if memory.unkept_templates >= max(_FEWEST_UNKEPT, count / _UNKEPT_SHARE):
        chat._connection.native.write_memo(_request(chat, memory), marshal.dumps(memory.templates))
        memory.unkept_templates = 0
