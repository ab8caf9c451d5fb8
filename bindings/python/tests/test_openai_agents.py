import asyncio
import contextlib
import itertools
import random

import chatledger
import openai
import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    OpenAIResponsesCompactionSession,
    OutputGuardrailTripwireTriggered,
    Runner,
    RunState,
    SQLiteSession,
    Usage,
    function_tool,
    handoff,
    output_guardrail,
)
from agents.extensions.handoff_filters import remove_all_tools
from agents.memory import SessionSettings
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from chatledger.openai_agents import Session
from chatledger.openai_agents._history import Reply
from helpers import die, kill_when, run_until_killed, story
from openai.types.responses import ResponseTextDeltaEvent


@function_tool
async def find_order(id: int) -> str:
    # The first call ends last.
    await asyncio.sleep(0.1 if id == 7 else 0)
    return f"Order {id} comes on Friday"


@function_tool(needs_approval=True)
def refund(id: int) -> str:
    return "Refunded"


@function_tool
async def crash() -> str:
    await asyncio.sleep(1)
    die()


@function_tool(failure_error_function=None)
def explode() -> str:
    raise OSError("no route")


def agent(*steps):
    return Agent(name="Support", model=ScriptedModel(steps), tools=[find_order, refund, crash, explode])


def call(name, call_id, **arguments):
    return function_call(name, arguments, call_id=call_id)


async def converse(session, hooks, streamed):
    async def run(input):
        if not streamed:
            return await Runner.run(support, input, session=session, hooks=hooks)
        result = Runner.run_streamed(support, input, session=session, hooks=hooks)
        async for _ in session.record(result) if hooks else result.stream_events():
            pass
        return result

    support = agent(
        [assistant_message("Let me look."), call("find_order", "c1", id=7), call("find_order", "c2", id=8)],
        [assistant_message("Friday.", item_id="m2")],
        [call("find_order", "c3", id=9), call("refund", "c4", id=7)],
        [assistant_message("Done.", item_id="m3")],
    )
    await run("Where are my orders?")
    paused = await run("Refund one.")
    at_the_pause = await session.get_items()
    state = await RunState.from_json(support, paused.to_state().to_json())
    state.approve(state.get_interruptions()[0])
    await run(state)
    return at_the_pause, await session.get_items(), [call.input for call in support.model.calls]


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("hooked", [False, True])
async def test_an_agent_gets_what_the_sdks_own_session_would_give(store, chat, hooked, streamed):
    session = Session(chat.id, store)
    ours = await converse(session, session.hooks if hooked else None, streamed)
    assert ours == await converse(SQLiteSession("s"), None, streamed)
    assert story(chat) == [
        "user: Where are my orders?",
        "assistant: Let me look.",
        *["find_order: completed"] * 2,
        "assistant: Friday.",
        "user: Refund one.",
        "find_order: completed",
        "refund: completed",
        "assistant: Done.",
    ]
    assert chat.context("anthropic", explain=True)["repairs"] == []


async def test_items_are_limited_popped_and_cleared(store, chat):
    session = Session(chat.id, chatledger.AsyncStore(store))
    items = [
        {"role": "user", "content": "Hello"},
        {"role": "nobody", "big": 10**30},
        {"type": "function_call_output", "call_id": "orphan", "output": "x"},
        {"role": "assistant", "content": ""},
        {"type": "of_the_future"},
    ]
    assert (await session.get_items(), await session.pop_item()) == ([], None)
    await session.add_items(items)
    assert [await session.get_items(limit) for limit in (None, 9, 2, 0, -1)] == [items, items, items[-2:], [], []]
    assert await Session(chat.id, store, session_settings=SessionSettings(limit=1)).get_items() == items[-1:]
    assert [await session.pop_item() for _ in range(4)] == items[:0:-1]
    await session.clear_session()
    assert store.export() == []
    await session.add_items(items[:1])
    assert await session.get_items() == items[:1]


async def test_a_save_sees_what_another_process_did_since_the_last(store, chat):
    session, other = Session(chat.id, store), Session(chat.id, store)
    call = {"type": "function_call", "call_id": "c1", "name": "look", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c1", "output": "found"}
    questions = [{"role": "user", "content": text} for text in ("One", "Two")]
    for question in questions:
        await session.add_items([question])
    other._history.note_reply(Reply([call], {}, []), may_be_blocked=False)
    other._history.start_tool("c1", "function_call")

    await session.add_items([call, output])
    assert await session.get_items() == [*questions, call, output]


async def test_any_string_names_a_session(store):
    names = ["", "..", "a\nb", "a_b", "x" * 2000, "x" * 2001]
    for name in names:
        await Session(name, store).add_items([{"role": "user", "content": name}])
    for name in names:
        assert await Session(name, store).get_items() == [{"role": "user", "content": name}]


def crash_in_a_tool(place):
    session = Session("support-42", chatledger.open(place))
    support = agent([call("crash", "c1"), call("find_order", "c2", id=8)])
    Runner.run_sync(support, "Where is my order?", session=session, hooks=session.hooks)


async def outputs_sent_next(session):
    support = agent([assistant_message("Sorry.")])
    await Runner.run(support, "Hello?", session=session, hooks=session.hooks)
    sent = support.model.last_call.input
    outputs = {item["call_id"]: item["output"] for item in sent if "output" in item}
    assert [item["call_id"] for item in sent if "arguments" in item] == sorted(outputs)
    return outputs


async def test_after_a_kill_in_a_tool_the_model_is_told_of_the_call(store, chat, place):
    run_until_killed("import sys, test_openai_agents as t; t.crash_in_a_tool(sys.argv[1])", place)
    assert story(chat) == ["user: Where is my order?", "crash: running", "find_order: completed"]
    outputs = await outputs_sent_next(Session(chat.id, store))
    assert "may or may not" in outputs["c1"]
    assert outputs["c2"] == "Order 8 comes on Friday"

    chat.call("c1").answer("It had worked")
    assert (await outputs_sent_next(Session(chat.id, store)))["c1"] == "It had worked"


def half_reply(then):
    async def events(request):
        for word in ("It comes ", "on Fri"):
            yield ResponseTextDeltaEvent.model_construct(type="response.output_text.delta", delta=word)
        await then()

    return ModelStep.stream(events)


async def stream(session, support):
    result = Runner.run_streamed(support, "Where is my order?", session=session, hooks=session.hooks)
    async for _ in session.record(result):
        pass


def stall_in_a_reply(place):
    support = agent(
        [assistant_message("Let me look."), call("find_order", "c1", id=8)], half_reply(asyncio.Event().wait)
    )
    asyncio.run(stream(Session("support-42", chatledger.open(place)), support))


async def test_a_kill_in_mid_stream_keeps_the_text_for_the_transcript_and_the_model(store, chat, place):
    cut = ["user: Where is my order?", "assistant: Let me look.", "find_order: completed", "assistant: It comes on Fri"]
    kill_when(lambda: story(chat) == cut, "import sys, test_openai_agents as t; t.stall_in_a_reply(sys.argv[1])", place)
    support, session = agent([assistant_message("day.")]), Session(chat.id, store)
    await stream(session, support)
    assert support.model.last_call.input[-2] == {"role": "assistant", "content": "It comes on Fri"}
    assert story(chat) == [*cut, "user: Where is my order?", "assistant: day."]


async def test_a_stream_that_fails_leaves_what_the_sdk_saves(store, chat):
    async def fail():
        while len(story(chat)) < 2:
            await asyncio.sleep(0.01)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        await stream(Session(chat.id, store), agent(half_reply(fail)))
    assert (story(chat), chat.describe()["status"]) == (["user: Where is my order?"], "failed")


async def test_a_call_whose_tool_raised_outlasts_the_next_run(store, chat):
    session = Session(chat.id, store)
    with pytest.raises(Exception, match="no route"):
        await Runner.run(agent([call("explode", "c1")]), "Go", session=session, hooks=session.hooks)
    assert "c1" in await outputs_sent_next(session)
    assert story(chat) == ["user: Go", "explode: running", "user: Hello?", "assistant: Sorry."]


async def test_what_a_tool_adds_to_the_conversation_stays(store, chat):
    @function_tool
    def note() -> str:
        chat.system("Noted.")
        return "ok"

    session = Session(chat.id, store)
    model = ScriptedModel([[call("note", "c1")], [assistant_message("Done.")]])
    await Runner.run(Agent(name="a", model=model, tools=[note]), "Go", session=session, hooks=session.hooks)
    assert story(chat) == ["user: Go", "note: completed", "system: Noted.", "assistant: Done."]
    assert len(await session.get_items()) == 5


@output_guardrail
async def no_cards(context, agent, output):
    return GuardrailFunctionOutput(None, "4111" in str(output))


@function_tool
def card() -> str:
    return "card 4111-1111"


async def random_program(seed, new_session):
    """Turns with tools, approvals, guardrails and handoffs. It gives what each model was sent, and the history."""
    rng = random.Random(seed)
    ids = (f"c{number}" for number in itertools.count())
    sent = []
    for turn in range(3):
        names = rng.sample(["find_order", "refund", "card", "transfer_to_other"], rng.randint(0, 3))
        calls = [call(name, next(ids), **({"id": 8} if name in ("find_order", "refund") else {})) for name in names]
        preamble = [assistant_message(f"Hm {turn}", item_id=f"p{turn}")] * rng.randint(0, 1)
        last = [assistant_message(rng.choice(["Done", "Done", "It is 4111"]), item_id=f"m{turn}")]
        model = ScriptedModel([*([preamble + calls] if calls else []), last])
        other = handoff(Agent(name="other", model=model), input_filter=rng.choice([None, remove_all_tools]))
        support = Agent(
            name="Support",
            model=model,
            tools=[find_order, refund, card],
            handoffs=[other],
            output_guardrails=rng.choice([[], [no_cards]]),
            tool_use_behavior=rng.choice(["run_llm_again", {"stop_at_tool_names": ["card"]}]),
        )
        input, is_streamed, answer = f"Turn {turn}", rng.random() < 0.5, rng.choice(["approve", "reject", None])
        with contextlib.suppress(OutputGuardrailTripwireTriggered):
            while True:
                session = new_session()
                options = {"session": session, "hooks": getattr(session, "hooks", None)}
                if is_streamed:
                    result = Runner.run_streamed(support, input, **options)
                    async for _ in session.record(result) if options["hooks"] else result.stream_events():
                        # A reader may lag behind the run.
                        await asyncio.sleep(0.002 * (seed % 2))
                else:
                    result = await Runner.run(support, input, **options)
                if not result.interruptions or answer is None:
                    break
                input = await RunState.from_json(support, result.to_state().to_json())
                getattr(input, answer)(input.get_interruptions()[0])
        sent += [request.input for request in model.calls]
    return sent, await new_session().get_items()


@pytest.mark.parametrize("seed", range(40))
async def test_random_programs_send_the_model_what_the_sdks_own_session_would(store, chat, seed):
    reference = SQLiteSession("s")
    assert await random_program(seed, lambda: Session(chat.id, store)) == await random_program(seed, lambda: reference)
    assert chat.describe()["openRuns"] == []


async def test_a_blocked_result_is_in_no_line_and_each_request_counts_once(store, chat):
    def spending(*output):
        return {"output": list(output), "usage": Usage(requests=1, input_tokens=100, output_tokens=10)}

    session = Session(chat.id, store)
    support = agent(spending(call("find_order", "c1", id=8)), spending(assistant_message("Friday.")))
    await Runner.run(support, "When?", session=session, hooks=session.hooks)
    assert [message["tokens"]["input"] for message in chat.transcript()[1:]] == [100, 100]

    for reply in (call("card", "c2"), assistant_message("It is 4111-1111")):
        guarded = agent(spending(reply)).clone(
            tools=[card], output_guardrails=[no_cards], tool_use_behavior="stop_on_first_tool"
        )
        with pytest.raises(OutputGuardrailTripwireTriggered):
            await Runner.run(guarded, "Which card?", session=session, hooks=session.hooks)
    assert "4111-1111" not in str(store.export())
    assert chat.describe()["tokens"]["input"] == 400


async def test_a_call_that_needs_approval_shows_that_and_then_the_decision(store, chat):
    session = Session(chat.id, store)
    support = agent([call("refund", "c1", id=7)], [assistant_message("Done.")])
    state = (await Runner.run(support, "Refund", session=session, hooks=session.hooks)).to_state()
    assert chat.open_calls()[0].approval == {"status": "requested"}
    state.approve(state.get_interruptions()[0])
    await Runner.run(support, state, session=session, hooks=session.hooks)
    assert chat.transcript()[1]["content"][0]["approval"] == {"status": "approved"}


class Wrapper:
    """Passes on the public methods alone."""

    def __init__(self, session):
        for name in ("get_items", "add_items", "pop_item", "clear_session"):
            setattr(self, name, getattr(session, name))


@pytest.mark.parametrize("wrap", [lambda session: session, Wrapper])
async def test_a_compaction_keeps_everything_and_clearing_keeps_the_labels(store, chat, provider, wrap):
    compacted = [{"type": "compaction", "id": "cmp_1", "encrypted_content": "sealed"}]
    provider.script = lambda request: {"id": "cmp", "object": "response.compaction", "output": compacted}
    client = openai.AsyncOpenAI(base_url=provider.url, api_key="none")
    ours = Session(chat.id, store)
    session = OpenAIResponsesCompactionSession(chat.id, wrap(ours), client=client, compaction_mode="input")
    chat.label({"user": "ann"})
    chat.set_state({"plan": "pro"})
    one, two = ({"role": "user", "content": text} for text in ("One", "Two"))
    await session.add_items([one])
    await session.run_compaction({"force": True})
    await session.add_items([two])
    assert await Session(chat.id, store).get_items() == [*compacted, two]
    assert (story(chat), chat.get_state("plan")) == (["user: One", "user: Two"], "pro")
    assert [await ours.pop_item() for _ in range(3)] == [two, *compacted, None]

    await session.get_items()
    await session.clear_session()
    assert "One" not in str(store.export())
    assert (await ours.get_items(), chat.describe()["labels"]) == ([], {"user": "ann"})


async def test_a_session_is_copied_once(store, chat):
    old, new = SQLiteSession("s"), Session(chat.id, store)
    await Runner.run(agent([assistant_message("Hi")]), "Hello", session=old)
    assert [await new.copy_from(old), await new.copy_from(old)] == [2, 0]
    assert await new.get_items() == await old.get_items()
    await old.pop_item()
    await old.add_items([{"role": "user", "content": "Another way"}])
    with pytest.raises(chatledger.Conflict):
        await new.copy_from(old)
