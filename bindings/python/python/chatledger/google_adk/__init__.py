"""A session service for Google's Agent Development Kit.

sessions = chatledger.google_adk.SessionService(store)
runner = Runner(app=App(name="shop", root_agent=agent, plugins=[sessions.plugin]), session_service=sessions)
"""

from ._service import SessionService

__all__ = ["SessionService"]
