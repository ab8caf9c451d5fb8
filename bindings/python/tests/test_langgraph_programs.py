"""Whole graphs with a streaming model: random programs beside `SqliteSaver`, and kills."""

import contextlib
import itertools
import os
import random
import sqlite3
import threading
import time
from typing import TypedDict

import chatledger
import pytest
from chatledger.langgraph import Saver, answer_lost_calls
from helpers import files_holding, kill_when, story
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command
from test_langgraph import CONFIG, DeltaState, find_order, refund, replying, say

USAGE = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}


class Model(BaseChatModel):
    """Calls the tools that the prompt names. It breaks off or stalls in mid-reply if the prompt says so."""

    requests: list
    _llm_type = property(lambda self: "scripted")

    def _stream(self, messages, stop=None, run_manager=None, **options):
        self.requests.append([(it.type, it.content, getattr(it, "tool_calls", None)) for it in messages])
        number, words = len(self.requests), [] if isinstance(messages[-1], ToolMessage) else messages[-1].text.split()
        for text in ("Reply ", str(number)):
            yield ChatGenerationChunk(message=AIMessageChunk(text))
        if "break" in words:
            raise ConnectionError
        if "stall" in words:
            threading.Event().wait()
        for _ in range(200 if "ramble" in words else 0):
            time.sleep(0.001)
            yield ChatGenerationChunk(message=AIMessageChunk("."))
        names = [word for word in words if word in ("find_order", "refund")]
        calls = [{"id": f"{name}-{number}", "name": name, "args": {"id": 7}} for name in names]
        yield ChatGenerationChunk(message=AIMessageChunk("", tool_calls=calls, usage_metadata=USAGE))

    def _generate(self, messages, stop=None, run_manager=None, **options):
        first, *rest = (chunk.message for chunk in self._stream(messages))
        return ChatResult(generations=[ChatGeneration(message=sum(rest, first))])


def support(saver, model, state=MessagesState, *, nested=False, window=None):
    def ask(values):
        old = values["messages"][:-window] if window else []
        reply = (answer_lost_calls | model).invoke(values["messages"])
        return {"messages": [*(RemoveMessage(message.id) for message in old), reply]}

    graph = StateGraph(state).add_node("model", ask).add_node("tools", ToolNode([find_order, refund]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    if nested:
        graph = StateGraph(state).add_node("agent", graph.compile()).add_edge(START, "agent")
    return graph.compile(checkpointer=saver).with_config(callbacks=[saver.callback] if type(saver) is Saver else [])


def random_program(seed, new_saver):
    """It gives what the model was sent, and the thread's messages after each step."""
    rng = random.Random(seed)
    model, states, visited, ids = Model(requests=[]), [], [], map(str, itertools.count())
    state, nested, window = rng.choice([MessagesState, DeltaState]), rng.random() < 0.4, rng.choice([None, 4])
    for turn in range(10):
        if turn == 0 or rng.random() < 0.3:
            saver = new_saver()
        graph = support(saver, model, state, nested=nested, window=window)
        now = graph.get_state(CONFIG)
        messages = now.values.get("messages", [])
        words = rng.sample(["hello", "hello", "find_order", "refund", "break"], rng.randint(1, 2))
        input, config = {"messages": [HumanMessage(" ".join([*words, str(turn)]), id=next(ids))]}, CONFIG
        options = {
            "stream_mode": rng.choice(["messages", "values"]),
            "durability": rng.choice(["sync", "async", "exit"]),
        }
        match rng.choice(
            ["ask", "ask", "travel", "undo", "edit", "summarize", "prune", "delete"] if messages else [""]
        ):
            case _ if now.interrupts and rng.random() < 0.7:
                input = Command(resume="yes")
            case "travel" if visited:
                config = rng.choice(visited)
            case "undo" if not now.next:
                graph.update_state(CONFIG, {"messages": [RemoveMessage(messages[-1].id)]})
            case "edit" if not now.next:
                graph.update_state(CONFIG, {"messages": [HumanMessage("edited", id=rng.choice(messages).id)]})
            case "summarize" if not now.next:
                summary = [RemoveMessage("__remove_all__"), HumanMessage("Summary", id=next(ids)), *messages[-2:]]
                graph.update_state(CONFIG, {"messages": summary})
            case "prune":
                visited.clear()
                if type(saver) is Saver:
                    saver.prune(["support-42"])
            case "delete" if turn % 2:
                visited.clear()
                saver.delete_thread("support-42")
        with contextlib.suppress(ConnectionError):
            list(graph.stream(input, config, subgraphs=True, **options))
        now = graph.get_state(CONFIG)
        visited += [] if now.next else [now.config]
        states.append(([message.content for message in now.values.get("messages", [])], now.next))
    return model.requests, states


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHATLEDGER_TEST_SEEDS", 8))))
def test_random_programs_send_the_model_what_sqlite_saver_would(store, chat, seed):
    reference = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    requests, states = random_program(seed, lambda: Saver(store))
    assert (requests, states) == random_program(seed, lambda: reference)
    assert not [message for message in chat.transcript() if message["id"].startswith("draft_")]
    assert chat.describe()["openRuns"] == []
    assert chat.describe()["tokens"]["input"] <= 100 * len(requests)
    shown = iter(line.partition(": ")[2] for line in story(chat))
    assert all(text in shown for text in states[-1][0] if text.startswith(("Reply", "hello")))


def stall_in_a_reply(place, how):
    graph = support(Saver(chatledger.open(place)), Model(requests=[]))
    if how == "tokens":
        list(graph.stream({"messages": "stall"}, CONFIG, stream_mode="messages", durability="sync"))
    else:
        list(graph.stream_events({"messages": "stall"}, CONFIG, version="v3", durability="sync"))


@pytest.mark.parametrize("how", ["tokens", "events"])
def test_a_kill_in_mid_stream_keeps_the_text_and_the_thread_goes_on(store, chat, place, how):
    cut = ["user: stall", "assistant: Reply 1"]
    code = "import sys, test_langgraph_programs as t; t.stall_in_a_reply(*sys.argv[1:])"
    kill_when(lambda: story(chat) == cut, code, place, how)
    assert story(chat) == cut
    graph = support(Saver(store), Model(requests=[None]))
    list(graph.stream({"messages": "again"}, CONFIG, stream_mode="messages"))
    assert story(chat) == [*cut, "user: again", "assistant: Reply 2"]

    # The mirror counts items from the end, and must pass over the one that no checkpoint has.
    first, *_ = graph.get_state(CONFIG).values["messages"]
    graph.update_state(CONFIG, {"messages": [HumanMessage("edited", id=first.id)]})
    assert story(chat) == ["user: edited", "user: again", "assistant: Reply 2"]


async def test_a_save_is_not_kept_waiting_by_a_parallel_stream(store, chat):
    saver, ended = Saver(store), []
    model = Model(requests=[])
    graph = StateGraph(MessagesState)
    graph.add_node("slow", lambda state: {"messages": [model.invoke(state["messages"])]}).add_edge(START, "slow")
    graph.add_node("quick", lambda state: time.sleep(0.05)).add_edge(START, "quick")
    graph = graph.compile(checkpointer=saver).with_config(callbacks=[saver.callback])
    async for chunk, _ in graph.astream({"messages": "ramble"}, CONFIG, stream_mode="messages"):
        ended.append(chunk.text)
    assert story(chat) == ["user: ramble", f"assistant: {''.join(ended)}"]


def test_pruning_frees_the_values_that_only_old_checkpoints_had_but_not_what_a_fork_shows(store, chat, place):
    class State(TypedDict):
        document: str

    versions = [os.urandom(10_000).hex() for _ in range(12)]
    graph = replying(Saver(store), lambda state: None, State)
    graph.invoke({"document": versions[0]}, CONFIG)
    chat.fork("fork")
    for version in versions[1:]:
        graph.invoke({"document": version}, CONFIG)
    before = store.compact()["logBytes"]
    graph.checkpointer.prune([chat.id])

    assert [version in str(store.export()) for version in versions] == [True, *[False] * 10, True]
    assert files_holding(place, versions[5][:64]) == []
    assert store.compact()["logBytes"] < before / 3
    assert graph.get_state(CONFIG).values == {"document": versions[-1]}
    assert graph.get_state({"configurable": {"thread_id": "fork"}}).values == {"document": versions[0]}


def test_pruning_keeps_the_transcript(store, chat):
    graph = support(Saver(store), Model(requests=[]), window=2)
    for turn in range(4):
        say(graph, f"question {turn} " * 50)
    shown = chat.transcript()
    graph.checkpointer.prune([chat.id])
    graph.checkpointer.copy_thread(chat.id, "copy")
    assert (chat.transcript(), story(store.conversation("copy"))) == (shown, story(chat))
