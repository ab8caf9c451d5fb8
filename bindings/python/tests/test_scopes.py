"""Scopes, and each adapter in one."""

import os
import pickle
import subprocess

import chatledger
import httpx
import provider as streams
import pydantic_ai
import pytest
from agents import Agent, Runner
from agents.testing import ScriptedModel, assistant_message
from chatledger import claude_agent, langgraph, openai_agents
from chatledger.pydantic_ai import ConversationStore
from helpers import files_holding, story
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.conversation import Conversation
from pydantic_ai.models.test import TestModel
from test_manual import examples_in


def test_a_scope_has_relative_ids_and_is_exported_and_forgotten_in_one_call_each(store, place):
    ann, bob = store.scope("acme", "ann"), store.scope("acme").scope("bob")
    chat = ann.conversation("chat")
    assert chat.user("Zanzibar")["conversationId"] == chat.describe()["conversationId"] == "chat"
    list(chat.record(streams.anthropic()))
    bob.conversation("chat").user("Zagreb")
    assert [row["conversationId"] for row in ann.list()] == [hit["conversationId"] for hit in ann.search("za*")]
    assert [chat.anchor()] == ann.anchors() == store.anchors([chat.whole_id])
    assert ann.export() == store.export(["acme/ann/chat"])

    for forbidden in (lambda: ann.restore(bob.export()), ann.compact, lambda: store.erase(all=True)):
        with pytest.raises(chatledger.Forbidden):
            forbidden()
    assert ann.erase(all=True) == ["chat"]
    assert files_holding(place, "Zanzibar") == []
    assert story(bob.conversation("chat")) == ["user: Zagreb"]


@pytest.mark.parametrize("segments", [(), ("",), ("acme", ".."), ("acme/ann",)])
def test_a_segment_that_could_name_another_scope_is_refused(store, segments):
    with pytest.raises(chatledger.Invalid):
        store.scope(*segments)


async def test_a_scope_stays_one_when_pickled_and_closes_only_with_its_store(place):
    store = await chatledger.open_async(place)
    await store.conversation("chat").user("Outside")
    async with store.scope("acme").scope("ann") as ann:
        await ann.conversation("chat").user("Inside")
    assert story(pickle.loads(pickle.dumps(ann.to_blocking())).conversation("chat")) == ["user: Inside"]
    assert len(await ann.list()) == 1
    await store.close()
    with pytest.raises(chatledger.Unsupported):
        await ann.list()


async def openai_agents_turn(scope, name, prompt):
    session = openai_agents.Session(name, scope)
    agent = Agent(name="Support", model=ScriptedModel([[assistant_message("Friday")]]))
    await Runner.run(agent, prompt, session=session, hooks=session.hooks)
    return await session.get_items()


async def langgraph_turn(scope, name, prompt):
    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": ("ai", "Friday")})
    saver = langgraph.Saver(scope)
    graph = builder.add_edge(START, "reply").compile(checkpointer=saver)
    await graph.ainvoke({"messages": prompt}, {"configurable": {"thread_id": name}})
    saver.copy_thread(name, prompt)
    return list(saver.list(None))


async def claude_agent_turn(scope, name, prompt):
    sessions, key = claude_agent.SessionStore(scope), {"project_key": "p", "session_id": name}
    await sessions.append(key, [{"type": "user", "uuid": prompt, "message": {"role": "user", "content": prompt}}])
    return await sessions.load(key), await sessions.list_session_summaries("p")


async def pydantic_ai_turn(scope, name, prompt):
    conversations = ConversationStore(scope)
    conversation = await conversations.load(name) or Conversation(conversation_id=name)
    agent = pydantic_ai.Agent(TestModel())
    await conversations.save(
        await agent.run(prompt, conversation=conversation, capabilities=[conversations.capability])
    )
    return await conversations.load(name), await conversations.read_records()


@pytest.mark.parametrize("turn", [openai_agents_turn, langgraph_turn, claude_agent_turn, pydantic_ai_turn])
async def test_an_adapter_keeps_two_users_histories_of_one_name_apart(store, turn):
    ann, bob = store.scope("ann"), store.scope("bob")
    await turn(ann, "chat", "Zanzibar")
    assert "Zanzibar" not in str(await turn(bob, "chat", "Zagreb"))
    seen = str(await turn(ann, "chat", "Zurich"))
    assert ["Zanzibar" in seen, "Zagreb" in seen, "Zurich" in seen] == [True, False, True]
    assert {row["conversationId"].split("/")[0] for row in store.list()} == {"ann", "bob"}


def test_the_manuals_token_is_taken_by_the_server(store, place, monkeypatch):
    store.scope("acme", "ann").conversation("chat").user("Mine")
    store.scope("acme", "bob").conversation("other").user("Theirs")
    monkeypatch.setenv("CHATLEDGER_TOKEN", os.urandom(32).hex())
    names = {}
    exec(examples_in("docs/scopes.md")[1], names)
    command = ["chatledger", "--store", place, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = server.stderr.readline().split()[-1]
            headers = {"authorization": f"Bearer {names['token']}"}
            page = httpx.get(f"{url}/v1/conversations", headers=headers, trust_env=False).json()
        finally:
            server.terminate()
    assert [row["conversationId"] for row in page["conversations"]] == ["chat"]
