"""A session store for the Claude Agent SDK.

sessions = chatledger.claude_agent.SessionStore(store)
options = ClaudeAgentOptions(session_store=sessions, session_store_flush="eager", include_partial_messages=True)
async for message in sessions.record(query(prompt="Where is my order?", options=options)): ...
"""

from ._store import SessionStore

__all__ = ["SessionStore"]
