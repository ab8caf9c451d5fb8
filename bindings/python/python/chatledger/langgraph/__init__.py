"""A checkpointer for LangGraph.

saver = chatledger.langgraph.Saver(store)
graph = builder.compile(checkpointer=saver).with_config(callbacks=[saver.callback])
"""

from ._lost_calls import answer_lost_calls
from ._saver import Saver

__all__ = ["Saver", "answer_lost_calls"]
