import operator
import random
import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from functools import reduce
from types import NoneType
from typing import Annotated, TypedDict
from unittest import mock

import chatledger
import pytest
from chatledger._history import Batch
from chatledger.langgraph import Saver, answer_lost_calls
from chatledger.langgraph._values import Encoder
from helpers import TESTS, die, files_holding, python, run_until_killed, story, traffic
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, Interrupt, Send, interrupt
from pydantic import BaseModel

CONFIG = {"configurable": {"thread_id": "support-42"}}


class Reversing:
    """Stands in for a cipher."""

    def encrypt(self, plaintext):
        return "reversed", plaintext[::-1]

    def decrypt(self, name, ciphertext):
        return ciphertext[::-1]


@pytest.mark.parametrize("serde", [None, EncryptedSerializer(Reversing())])
async def test_conformance(store, serde):
    @checkpointer_test(name="chatledger")
    async def saver():
        yield Saver(store, serde=serde)

    results = (await validate(saver)).results.values()
    assert [failure for result in results for failure in result.failures] == []
    assert sum(result.tests_passed for result in results) == 81


def find_order(id: int) -> str:
    """Finds an order."""
    return "Friday"


def refund(id: int) -> str:
    """Refunds an order."""
    return interrupt("May I?")


def model(state):
    last = state["messages"][-1]
    id = f"reply-{len(state['messages'])}"
    if isinstance(last, ToolMessage):
        return {"messages": [AIMessage(f"It says {last.content}.", id=id)]}
    if last.content in ("find_order", "refund"):
        return {"messages": [AIMessage("", id=id, tool_calls=[{"id": id, "name": last.content, "args": {"id": 7}}])]}
    return {"messages": [AIMessage(last.content.upper(), id=id)]}


def agent(saver, tools=(find_order, refund)):
    graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(checkpointer=saver)


def say(graph, text, config=CONFIG):
    return graph.invoke({"messages": [{"role": "user", "content": text}]}, config)


def history(graph):
    return [
        (state.next, state.metadata["step"], [(type(m), m.content) for m in state.values["messages"]])
        for state in graph.get_state_history(CONFIG)
    ]


async def test_an_agent_has_the_history_that_langgraphs_own_saver_gives(store, chat):
    async def converse(new_saver):
        say(agent(new_saver()), "find_order")
        await agent(new_saver()).ainvoke({"messages": [("user", "refund")]}, CONFIG)
        assert agent(new_saver()).get_state(CONFIG).interrupts[0].value == "May I?"
        agent(new_saver()).invoke(Command(resume="yes"), CONFIG)
        return history(agent(new_saver()))

    reference = InMemorySaver()
    assert await converse(lambda: Saver(store)) == await converse(lambda: reference)
    assert story(chat) == [
        *["user: find_order", "find_order: completed", "assistant: It says Friday."],
        *["user: refund", "refund: completed", "assistant: It says yes."],
    ]
    assert chat.context("openai", explain=True)["repairs"] == []


def test_the_transcript_follows_edits_and_time_travel(store, chat):
    graph = agent(Saver(store))
    say(graph, "one")
    after_one = graph.get_state(CONFIG).config
    messages = say(graph, "two")["messages"]
    graph.update_state(CONFIG, {"messages": [HumanMessage("deux", id=messages[2].id), RemoveMessage(messages[1].id)]})
    assert story(chat) == ["user: one", "assistant: ONE", "user: deux", "assistant: TWO"]
    say(graph, "three", after_one)
    assert story(chat) == ["user: one", "assistant: ONE", "user: three", "assistant: THREE"]


def put(saver, config, **values):
    checkpoint = {**empty_checkpoint(), "channel_values": values}
    return saver.put(config, checkpoint, {}, dict.fromkeys(values, 1))


class Card(BaseModel):
    holder: str
    digits: int
    since: date


def test_a_secret_is_masked_in_any_value_and_the_rest_comes_back(store, chat):
    secret, number = "sk-7hQ2xVn9Zr4T", 4000123412341234
    card = Card(holder=secret, digits=number, since=date(2026, 1, 2))
    parts = [{"type": "text", "text": "x" * 300 + secret[:7]}, {"type": "text", "text": secret[7:]}]
    values = {"set": {secret}, "card": card, "bytes": secret.encode(), "keys": {number: 1}, "reply": AIMessage(parts)}
    saver = Saver(store)
    config = put(saver, CONFIG, **values)
    saver.put_writes(
        config, [("__interrupt__", [Interrupt({"ask": secret}, "i")]), ("__error__", KeyError(secret))], "t"
    )
    store.redact([secret, str(number)])

    found = saver.get_tuple(CONFIG)
    assert not any(piece in repr(found) for piece in (secret[:7], secret[7:], str(number)))
    assert found.checkpoint["channel_values"]["card"].since == card.since
    assert found.pending_writes[0][2] == [Interrupt({"ask": "[redacted]"}, "i")]


def test_a_value_that_cannot_be_searched_fails_a_redaction(store, chat):
    say(agent(Saver(store, serde=EncryptedSerializer(Reversing()))), "confidential")
    with pytest.raises(chatledger.Unsupported, match=chat.id):
        store.redact("confidential")


@pytest.mark.parametrize("nested", [False, True])
def test_a_turn_does_not_store_a_dictionarys_texts_again(store, chat, nested):
    files = {str(number): f"file {number} " * 100 for number in range(300)}
    config = put(Saver(store), CONFIG, files={"all": files} if nested else files)
    position = chat.position()
    files["new"] = "text"
    put(Saver(store), config, files={"all": files} if nested else files)
    assert len(str(list(chat.records(after=position)))) < (10_000 if nested else 1_000)


def test_any_value_comes_back(store):
    values = {
        "tags": [{"$ref": 0}, {"$ref": 0, "b": 1}, {"$dict": {"$list": "x" * 300}}],
        "other": {"day": date(2026, 1, 2), "pair": (1, "a"), "bytes": b"\xff", "keys": {1: 2}, "far": float("inf")},
        "numbers": [1, 1.0, True, 10**30],
        "sends": [Send("node", {"messages": [HumanMessage(text, id=text) for text in "abc"]})],
        "messages": [
            AIMessage([{"type": "text", "text": "x" * 300}], id="a", extra=1),
            ToolMessage("", tool_call_id="c"),
        ],
        "objects": [{"a"}, Card(holder="Ann", digits=7, since=date(2026, 1, 2)), {(1, "a"): b"b"}],
        "files": {f"${number}": [number] for number in range(40)},
        "empty": [],
    }
    put(Saver(store), CONFIG, **values)
    assert repr(Saver(store).get(CONFIG)["channel_values"]) == repr(values)


def test_random_edits_by_two_savers_all_come_back(store, chat):
    rng = random.Random(1)
    savers = [Saver(store), Saver(store)]
    messages = []
    config = CONFIG
    expected = []
    for step in range(60):
        match rng.choice(["add", "add", "add", "drop", "change in place", "delete"] if messages else ["add"]):
            case "add":
                messages.append(HumanMessage(str(step) * rng.choice([1, 300]), id=rng.choice([None, str(step)])))
            case "drop":
                del messages[rng.randrange(len(messages))]
            case "change in place":
                rng.choice(messages).additional_kwargs["step"] = step
            case "delete" if step % 3 == 0:
                rng.choice(savers).delete_thread(chat.id)
                expected.clear()
        config = put(savers[step // 4 % 2], config, messages=messages)
        expected.append(repr(messages))
        # What was trimmed is shown too, so the list is a subsequence.
        shown = iter(story(chat))
        assert all(f"user: {message.content}" in shown for message in messages)
        if step % 10 == 9:
            stored = [repr(found.checkpoint["channel_values"]["messages"]) for found in savers[0].list(CONFIG)]
            assert stored == expected[::-1]


@pytest.mark.parametrize("nested", [False, True])
def test_the_log_grows_linearly(store, chat, nested):
    graph = agent(Saver(store))
    if nested:
        outer = StateGraph(MessagesState).add_node("agent", agent(None)).add_edge(START, "agent")
        graph = outer.compile(checkpointer=Saver(store))
    sizes = []
    for turn in range(24):
        position = chat.position()
        say(graph, f"turn {turn} " * 250)
        sizes.append(len(str(list(chat.records(after=position)))))
    assert sizes[-1] < 1.2 * sizes[3]


def test_a_secret_is_redacted_and_a_deleted_thread_starts_afresh(store, chat, place):
    graph = agent(Saver(store))
    say(graph, "my key is 9876543210123")
    store.redact("9876543210123")
    assert "9876543210123" not in str(say(graph, "hello")) + str(history(graph))
    graph.checkpointer.delete_thread(chat.id)
    assert store.export() == []
    assert len(say(graph, "again")["messages"]) == 2


def test_with_an_encrypting_serde_nothing_can_be_read(store, chat, place):
    graph = agent(Saver(store, serde=EncryptedSerializer(Reversing())))
    say(graph, "confidential")
    assert [message.content for message in say(graph, "b")["messages"]] == ["confidential", "CONFIDENTIAL", "b", "B"]
    assert story(chat) == files_holding(place, "confidential") == []


def test_a_copy_outlives_its_source(store):
    graph = agent(Saver(store))
    say(graph, "one")
    graph.checkpointer.copy_thread("support-42", "copy")
    graph.checkpointer.delete_thread("support-42")
    say(graph, "two", {"configurable": {"thread_id": "copy"}})
    assert story(store.conversation("copy")) == ["user: one", "assistant: ONE", "user: two", "assistant: TWO"]


def test_pruning_keeps_what_a_delta_channel_needs(store):
    class State(TypedDict):
        log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log), snapshot_frequency=5)]
        plain: Annotated[list, operator.add]

    saver = Saver(store)
    graph = StateGraph(State).add_node("echo", lambda state: {"log": ["echo"]}).add_edge(START, "echo")
    graph = graph.compile(checkpointer=saver)
    for turn in range(9):
        before = graph.invoke({"log": [turn], "plain": [str(turn)]}, CONFIG)
    saver.prune(["support-42"])
    assert 1 < len(list(saver.list(CONFIG))) < 10
    assert graph.get_state(CONFIG).values == before
    assert len(before["log"]) == 18


def crash_in_a_tool(place):
    def find_order(id: int) -> str:
        """Finds an order."""
        die()

    graph = agent(Saver(chatledger.open(place)), [find_order])
    graph.invoke({"messages": "find_order"}, CONFIG, durability="sync")


def test_a_graph_resumes_after_a_kill_in_a_tool(store, chat, place):
    run_until_killed("import sys, test_langgraph as t; t.crash_in_a_tool(sys.argv[1])", place)
    assert story(chat) == ["user: find_order", "find_order: running"]
    agent(Saver(store)).invoke(None, CONFIG)
    assert story(chat) == ["user: find_order", "find_order: completed", "assistant: It says Friday."]


def replying(saver, node, state=MessagesState):
    return StateGraph(state).add_node("step", node).add_edge(START, "step").compile(checkpointer=saver)


def spend(text="ok"):
    return AIMessage(text, usage_metadata={"input_tokens": 100, "output_tokens": 10, "total_tokens": 110})


def said(chat):
    return [line.partition(": ")[2] for line in story(chat) if line.startswith(("user", "assistant"))]


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(lambda old, writes: reduce(add_messages, writes, old), snapshot_frequency=5)]


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
def test_trimming_and_summaries_keep_the_transcript_and_count_each_reply_once(store, chat, state):
    def trim(state):
        return {"messages": [*(RemoveMessage(message.id) for message in state["messages"][:-3]), spend()]}

    for turn in range(6):
        graph = replying(Saver(store), trim, state)
        messages = say(graph, f"q{turn}")["messages"]
    graph.update_state(CONFIG, {"messages": [RemoveMessage("__remove_all__"), HumanMessage("Sum"), *messages[-2:]]})
    assert [message["content"] for message in chat.context("openai")["messages"]][1:] == ["q5", "ok"]

    # Taking the last reply back hides just that.
    graph.update_state(CONFIG, {"messages": [RemoveMessage(messages[-1].id)]})
    assert said(chat) == [text for turn in range(6) for text in (f"q{turn}", "ok")][:-1]
    assert (chat.describe()["tokens"]["input"], chat.describe()["title"]) == (600, "q0")


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
def test_edits_of_the_transcript_reach_the_model(store, chat, state):
    graph = replying(Saver(store), lambda state: {"messages": [spend()]}, state)
    for text in ("one", "taken back"):
        say(graph, text)
    first, _, second, _ = chat.transcript()
    chat.rewind(second["id"])
    chat.replace(first["id"], "openai", {"role": "user", "content": "uno"})
    chat.summarize("For people only")
    chat.user("added")
    say(graph, "two")
    expected = ["uno", "ok", "added", "two", "ok", "three", "ok"]
    assert [message.content for message in say(graph, "three")["messages"]] == said(chat) == expected
    assert chat.describe()["tokens"]["input"] == 400


def test_a_call_that_waits_in_a_subgraph_shows_with_its_approval(store, chat):
    def outer():
        graph = StateGraph(MessagesState).add_node("agent", agent(None)).add_edge(START, "agent")
        return graph.compile(checkpointer=Saver(store))

    outer().invoke({"messages": "refund"}, CONFIG, durability="sync")
    assert [call.approval for call in chat.open_calls()] == [{"status": "requested"}]
    outer().invoke(Command(resume="yes"), CONFIG)
    assert story(chat) == ["user: refund", "refund: completed", "assistant: It says yes."]


def test_a_block_of_reasoning_with_no_text_is_stored(store, chat):
    put(Saver(store), CONFIG, messages=[AIMessage([{"type": "reasoning", "reasoning": None}, "Hi"])])
    assert said(chat) == ["Hi"]


def test_threads_are_copied_with_their_times_and_interrupts_and_take_their_next_turn(store, chat):
    old = SqliteSaver(sqlite3.connect(":memory:", check_same_thread=False))
    say(agent(old), "hello", {"configurable": {"thread_id": "other"}})
    say(agent(old), "find_order")
    saver, counts = Saver(store), []
    assert saver.copy_from(old, progress=lambda *count: counts.append(count)) == 2
    say(agent(old), "refund")
    assert [saver.copy_from(old), saver.copy_from(old), counts] == [1, 0, [(1, 2), (2, 2)]]
    assert history(agent(saver)) == history(agent(old))
    asked_at = datetime.fromisoformat(list(old.list(CONFIG))[-2].checkpoint["ts"])
    assert abs(chat.transcript()[0]["time"]["created"] - asked_at.timestamp() * 1000) < 1

    for graph in (agent(old), agent(saver)):
        graph.invoke(Command(resume="yes"), CONFIG)
        say(graph, "thanks")
    assert history(agent(saver)) == history(agent(old))


def test_a_new_prompt_after_a_kill_in_a_tool_tells_the_model_of_the_call(store, place):
    run_until_killed("import sys, test_langgraph as t; t.crash_in_a_tool(sys.argv[1])", place)
    asked = answer_lost_calls | RunnableLambda(lambda messages: AIMessage(" ".join(it.type for it in messages)))
    graph = replying(Saver(store), lambda state: {"messages": [asked.invoke(state["messages"])]})
    assert say(graph, "Hello?")["messages"][-1].content == "human ai tool human"


def test_a_thread_goes_on_after_all_of_it_was_rewound_and_after_an_answer_from_outside(store, chat):
    graph = agent(Saver(store))
    say(graph, "one")
    chat.rewind(chat.transcript()[0]["id"])
    say(graph, "refund")
    chat.open_calls()[0].approve()
    messages = graph.invoke(Command(resume="yes"), CONFIG)["messages"]
    assert [message.content for message in messages] == ["refund", "", "yes", "It says yes."]
    assert story(chat) == ["user: refund", "refund: completed", "assistant: It says yes."]


def contents(graph):
    return [message.content for message in graph.get_state(CONFIG).values.get("messages", [])]


ELSEWHERE = {
    "store.redact('sk-7hQ2xVn9')": ["key [redacted]", "KEY SK-7HQ2XVN9"],
    "chat.delete()": [],
    "chat.pop()": ["key sk-7hQ2xVn9"],
    # The new thread's messages get the numbers that the old one's had.
    "chat.delete(); t.say(t.agent(t.Saver(store)), 'new')": ["new", "NEW"],
    "t.say(t.agent(t.Saver(store)), 'more')": ["key sk-7hQ2xVn9", "KEY SK-7HQ2XVN9", "more", "MORE"],
}


def test_a_saver_gives_nothing_that_another_process_has_changed_or_removed(store, place):
    graphs = [agent(Saver(store.scope(str(number)))) for number in range(len(ELSEWHERE))]
    for graph in graphs:
        say(graph, "key sk-7hQ2xVn9")
        assert len(contents(graph)) == 2
    code = "import sys, chatledger, test_langgraph as t; whole = chatledger.open(sys.argv[1])"
    for number, change in enumerate(ELSEWHERE):
        code += f"; store = whole.scope('{number}'); chat = store.conversation('support-42'); {change}"
    with python(code, place) as child:
        assert child.wait() == 0
    for graph, expected in zip(graphs, ELSEWHERE.values(), strict=True):
        assert contents(graph) == expected
        assert [message.content for message in say(graph, "next")["messages"]] == [*expected, "next", "NEXT"]


def test_a_saver_forgets_a_secret_that_a_fork_had_inherited(store):
    saver = Saver(store)
    say(agent(saver), "key sk-7hQ2xVn9", {"configurable": {"thread_id": "parent"}})
    store.conversation("parent").fork("support-42")
    assert contents(agent(saver))[0] == "key sk-7hQ2xVn9"
    store.redact("sk-7hQ2xVn9", ids=["parent"])
    assert contents(agent(saver))[0] == "key [redacted]"


@pytest.mark.parametrize(
    "change",
    [
        lambda reply: setattr(reply, "content", "changed"),
        lambda reply: setattr(reply, "extra", 1),
        lambda reply: reply.content[0].update(text="changed"),
        lambda reply: reply.tool_calls[0]["args"]["ids"].append(8),
        lambda reply: reply.additional_kwargs.update(seen=True),
    ],
)
def test_a_change_in_place_is_saved_with_its_checkpoint_and_reaches_no_other(store, change):
    def make():
        return AIMessage([{"type": "text", "text": "Hi"}], tool_calls=[{"id": "c", "name": "n", "args": {"ids": [7]}}])

    def read(saver, config):
        return saver.get(config)["channel_values"]["messages"]

    saver, changed = Saver(store), make()
    change(changed)
    first = put(saver, CONFIG, messages=[make()])
    second = put(saver, first, messages=(messages := read(saver, CONFIG)))
    change(messages[0])
    assert read(saver, CONFIG) == [make()]
    put(saver, second, messages=messages)
    for reader in (saver, Saver(store)):
        assert (read(reader, second), read(reader, CONFIG)) == ([make()], [changed])


@pytest.mark.parametrize(
    ("before", "after"),
    [(1, True), (1, 1.0), (0.0, -0.0), ({1: 2}, {True: 2}), ({"a": 1, "b": 2}, {"b": 2, "a": 1}), ({1}, {True})],
)
def test_a_change_to_an_equal_value_is_saved(store, before, after):
    saver, message = Saver(store), ToolMessage("", tool_call_id="c", id="m", artifact=[before])
    config = put(saver, CONFIG, messages=[message])
    message.artifact[0] = after
    put(saver, config, messages=[message])
    assert repr(Saver(store).get(CONFIG)["channel_values"]["messages"][0].artifact) == repr([after])


def test_a_change_that_the_next_node_makes_during_a_save_is_in_the_next_save(store, monkeypatch):
    saver, message, add = Saver(store), HumanMessage("before", id="a"), Encoder._add
    with monkeypatch.context() as patched:
        patched.setattr(Encoder, "_add", lambda *given: setattr(message, "content", "after") or add(*given))
        config = put(saver, CONFIG, messages=[message])
    put(saver, config, messages=[message])
    assert Saver(store).get(CONFIG)["channel_values"]["messages"][0].content == "after"


@pytest.mark.parametrize("state", [MessagesState, DeltaState])
def test_a_turn_costs_the_store_the_same_however_long_the_thread_is(store, state):
    costs = []
    for length in (20, 400):
        graph = replying(Saver(store.scope(str(length))), lambda state: {"messages": [spend()]}, state)
        graph.invoke({"messages": [f"question {number}" for number in range(length)]}, CONFIG)
        for _ in range(2):
            say(graph, "warm")
        with traffic() as sizes:
            say(graph, "measured")
        costs.append(sum(sizes))
    assert costs[1] < 1.2 * costs[0]


def long_thread(store, word):
    """One that has a memo."""
    graph = replying(Saver(store), lambda state: {"messages": [spend()]})
    graph.invoke({"messages": [f"{word} {number} " * 9 for number in range(100)]}, CONFIG)
    graph.get_state(CONFIG)


def test_a_new_saver_reads_only_what_the_memo_lacks(store, place):
    long_thread(store, "question")
    messages = say(agent(Saver(store)), "more")["messages"]
    with traffic() as sizes:
        assert agent(Saver(store)).get_state(CONFIG).values["messages"] == messages
    assert sum(sizes) < 3000
    shutil.rmtree(place / "views")
    assert agent(Saver(store)).get_state(CONFIG).values["messages"] == messages


@pytest.mark.parametrize("way", ["redact", "delete", "erase"])
def test_the_memo_goes_with_what_is_removed(store, chat, place, way):
    long_thread(store, "sk-7hQ2xVn9")
    assert files_holding(place / "views", "sk-7hQ2xVn9")
    if way == "redact":
        store.redact("sk-7hQ2xVn9")
    else:
        getattr(store, way)(ids=[chat.id])
    if way == "delete":
        long_thread(store, "new")
    if way != "erase":
        assert contents(agent(Saver(store)))[0].startswith("new" if way == "delete" else "[redacted]")
    assert files_holding(place / "views", "sk-7hQ2xVn9") == []


def test_the_memo_is_not_used_for_numbers_that_pruning_has_given_to_other_messages(store):
    def notes(word):
        return [HumanMessage(word, id=f"{word}-{number}") for number in range(20)]

    saver = Saver(store)
    config = put(saver, CONFIG, notes=notes("old"))
    saver.get(CONFIG)
    config = put(saver, config, notes=[])
    saver.prune(["support-42"])
    put(saver, config, notes=notes("new"))
    assert Saver(store).get(CONFIG)["channel_values"]["notes"] == notes("new")


@pytest.mark.parametrize("odd_one", ["fine", object()])
def test_writes_that_wait_share_a_commit_and_fail_alone(store, chat, odd_one):
    saver = Saver(store)
    config, thread = put(saver, CONFIG), saver._recent.get(chat.id)
    values = {"a": "one", "b": odd_one, "c": "three"}
    counting = mock.patch.object(Batch, "commit", autospec=True, side_effect=Batch.commit)
    with counting as commit, ThreadPoolExecutor(3) as pool:
        with thread.lock:
            saves = [pool.submit(saver.put_writes, config, [("x", value)], task) for task, value in values.items()]
            while len(thread._waiting) < 3:
                time.sleep(0.001)
        errors = [type(save.exception()) for save in saves]
    stored = {task: value for task, _, value in Saver(store).get_tuple(config).pending_writes}
    if odd_one == "fine":
        assert (stored, commit.call_count) == (values, 1)
    else:
        assert (stored, errors) == ({"a": "one", "c": "three"}, [NoneType, TypeError, NoneType])


def test_a_thread_that_release_0_2_0_stored_opens_whole_and_goes_on(store):
    store.restore((TESTS / "langgraph-0.2.0.jsonl").read_text().splitlines())
    reference = agent(InMemorySaver())
    for text in ("long " * 60, "find_order", "refund"):
        say(reference, text)
    graph = agent(Saver(store))
    assert (history(graph), graph.get_state(CONFIG).interrupts[0].value) == (history(reference), "May I?")
    for it in (graph, reference):
        it.invoke(Command(resume="yes"), CONFIG)
    assert history(graph) == history(reference)
    assert story(store.conversation("support-42"))[-2:] == ["refund: completed", "assistant: It says yes."]
