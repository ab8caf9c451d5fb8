"""Copying from the frameworks' own stores. Set `CHATLEDGER_TEST_THREADS` for another number of threads."""

import contextlib
import os

import pytest
from agents import Runner, RunState, SQLiteSession
from agents.testing import assistant_message
from chatledger.langgraph import Saver
from chatledger.openai_agents import Session
from helpers import story
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command
from test_langgraph import agent, say
from test_openai_agents import agent as support
from test_openai_agents import call

IDS = [f"thread-{number}" for number in range(int(os.environ.get("CHATLEDGER_TEST_THREADS", 10)))]
WAITING = IDS[::3]


@pytest.fixture(params=["sqlite", "postgres"])
def old(request, tmp_path):
    if request.param == "sqlite":
        with SqliteSaver.from_conn_string(str(tmp_path / "old.db")) as saver:
            yield saver
        return
    with PostgresSaver.from_conn_string(
        os.environ.get("CHATLEDGER_TEST_POSTGRES") or pytest.skip("no server")
    ) as saver:
        saver.setup()
        yield saver


def test_each_copied_thread_takes_its_next_turn_also_after_an_interrupted_copy(store, old):
    configs = {id: {"configurable": {"thread_id": id}} for id in IDS}
    theirs, ours = agent(old), agent(Saver(store))
    for id, config in configs.items():
        say(theirs, "refund" if id in WAITING else "find_order", config)

    with contextlib.suppress(ZeroDivisionError):
        Saver(store).copy_from(old, progress=lambda done, total: 1 / (done - 2))
    assert Saver(store).copy_from(old) == len(IDS) - 2
    assert {row["conversationId"] for row in store.list(status="awaiting-intervention")} == set(WAITING)

    for id, config in configs.items():
        input = Command(resume="yes") if id in WAITING else {"messages": "thanks"}
        expected, found = ([it.content for it in graph.invoke(input, config)["messages"]] for graph in (theirs, ours))
        assert found == expected
        assert story(store.conversation(id))[-1] == f"assistant: {expected[-1]}"


async def test_each_copied_session_takes_its_next_turn(store, tmp_path):
    for id in IDS:
        old, new = SQLiteSession(id, tmp_path / "old.db"), Session(id, store)
        first = support([call("refund", "c1", id=7) if id in WAITING else assistant_message("Hi", item_id="m1")])
        paused = (await Runner.run(first, "Hello", session=old)).to_state().to_json()
        assert await new.copy_from(old) == 2

        sent = []
        for session in (old, new):
            second, input = support([assistant_message("Done.")]), "Thanks"
            if id in WAITING:
                input = await RunState.from_json(second, paused)
                input.approve(input.get_interruptions()[0])
            await Runner.run(second, input, session=session, hooks=getattr(session, "hooks", None))
            sent.append((second.model.last_call.input, await session.get_items()))
        assert sent[0] == sent[1]
        old.close()
