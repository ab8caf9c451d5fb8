"""A session for the OpenAI Agents SDK.

session = chatledger.openai_agents.Session("support-42", store)
result = Runner.run_streamed(agent, "Where is my order?", session=session, hooks=session.hooks)
async for event in session.record(result): ...
"""

from ._hooks import Hooks
from ._session import Session

__all__ = ["Hooks", "Session"]
