import asyncio
import contextlib
import itertools
import os
import random
import signal
import sqlite3

import chatledger
import pytest
from chatledger._history import Batch
from chatledger.google_adk import SessionService
from google.adk import Agent, Runner
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.errors import StaleSessionError
from google.adk.events import Event, EventActions
from google.adk.events.event_actions import EventCompaction
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import Session
from google.adk.sessions.base_session_service import GetSessionConfig
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.adk.tools import FunctionTool, ToolContext
from google.genai import types
from helpers import die, files_holding, kill_when, python, run_until_killed, story, traffic

SEEDS = range(int(os.environ.get("CHATLEDGER_TEST_SEEDS", 6)))
ANN = {"app_name": "shop", "user_id": "ann"}
KEY = {**ANN, "session_id": "s"}


def saying(role, *parts):
    return types.Content(role=role, parts=[types.Part(text=it) if isinstance(it, str) else it for it in parts])


async def random_operations(seed, new_service):
    """It gives each operation's answer, or the class of its error."""
    rng, clock, held, answers = random.Random(seed), itertools.count(4e9), [], []

    def changes():
        keys = rng.sample(["a", "b", "user:a", "user:b", "app:a", "temp:a", ""], rng.randint(0, 3))
        return {key: rng.choice([None, 1, 0.1, "text", {"deep": [None]}, 10**30]) for key in keys}

    def event():
        picture = types.Part.from_bytes(data=b"\xfb\xff", mime_type="image/png")
        content = rng.choice([None, saying("user", "Hello", picture), saying("model", "Hi")])
        rewind = f"i{rng.randrange(3)}" if rng.random() < 0.1 else None
        time = next(clock)
        actions = EventActions(state_delta=changes(), rewind_before_invocation_id=rewind)
        fields = {"id": str(time), "invocation_id": f"i{rng.randrange(3)}", "partial": rng.random() < 0.1}
        return Event(author="user", content=content, timestamp=time, actions=actions, **fields)

    def plain(session):
        # The time of a session with no events is the clock's.
        time = session and session.last_update_time
        return session and (session.model_dump(exclude={"last_update_time"}), time >= 4e9 and time)

    for _ in range(60):
        service = new_service()
        user = {"app_name": rng.choice(["shop", "shop", "a/b"]), "user_id": rng.choice(["ann", "ann", "..", ":state"])}
        key = {**user, "session_id": rng.choice(["s", " s ", ":state", "x" * 2000])}
        try:
            match rng.choice(["create", "create", "get", "get", "append", "append", "append", "list", "delete"]):
                case "create":
                    held.append(await service.create_session(**key, state=changes()))
                    answers.append(plain(held[-1]))
                case "get":
                    since = rng.choice([None, None, next(clock) - 5])
                    config = GetSessionConfig(num_recent_events=rng.choice([None, 0, 2]), after_timestamp=since)
                    held += filter(None, [found := await service.get_session(**key, config=config)])
                    answers.append((plain(found), await service.get_user_state(**user)))
                case "append" if held:
                    session = rng.choice(held[-3:])
                    events = await service.append_events(session, [event() for _ in range(rng.randint(1, 3))])
                    answers.append((events, plain(session)))
                case "list":
                    listed = await service.list_sessions(**user | rng.choice([{}, {"user_id": None}]))
                    answers.append(list(map(plain, listed.sessions)))
                case "delete":
                    await service.delete_session(**key)
                    # SQLite would take a session of the deleted one for a new one's, if it has later events.
                    held = [it for it in held if it.id != key["session_id"].strip()]
        except Exception as error:
            answers.append(type(error))
    return answers


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_operations_answer_as_adks_own_service_does(store, tmp_path, seed):
    reference = SqliteSessionService(str(tmp_path / "adk.db"))
    ours = await random_operations(seed, lambda: SessionService(store))
    assert ours == await random_operations(seed, lambda: reference)


class Model(BaseLlm):
    """Calls the tools that the prompt names. It is refused, breaks off or stalls if the prompt says so."""

    model: str = "scripted"
    requests: list

    async def generate_content_async(self, llm_request, stream=False):
        self.requests.append([it.model_dump(exclude_none=True) for it in llm_request.contents])
        number, words = len(self.requests), (llm_request.contents[-1].parts[0].text or "").split()
        for text in ("Reply ", str(number)) if stream else ():
            yield LlmResponse(content=saying("model", text), partial=True)
        if "stall" in words:
            await asyncio.Event().wait()
        if "break" in words:
            raise ConnectionError
        usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=100, candidates_token_count=10)
        facts = {"usage_metadata": usage, "model_version": "m"}
        if "refuse" in words:
            yield LlmResponse(error_code="SAFETY", error_message="Not that", **facts)
            return
        names = [word for word in words if word in ("find_order", "refund", "pay", "broken")]
        calls = [types.Part(function_call=types.FunctionCall(id=f"{it}-{number}", name=it, args={})) for it in names]
        yield LlmResponse(content=saying("model", f"Reply {number}", *calls), **facts)


def find_order(tool_context: ToolContext) -> str:
    tool_context.state["user:orders"] = tool_context.state.get("user:orders", 0) + 1
    return f"Order {tool_context.state['user:orders']}"


def refund() -> str:
    return "Refunded"


def broken() -> dict:
    return {"error": "No route"}


def pay() -> str:
    die()


def runner_for(service, model):
    agent = Agent(
        name="support", model=model, tools=[find_order, FunctionTool(refund, require_confirmation=True), pay, broken]
    )
    plugins = [service.plugin] if isinstance(service, SessionService) else []
    return Runner(
        app=App(name="shop", root_agent=agent, plugins=plugins), session_service=service, auto_create_session=True
    )


async def say(service, model, *parts, streams=True):
    config = RunConfig(streaming_mode=StreamingMode.SSE if streams else StreamingMode.NONE)
    run = runner_for(service, model).run_async
    return [
        it async for it in run(user_id="ann", session_id="s", new_message=saying("user", *parts), run_config=config)
    ]


def confirming(events, is_confirmed):
    calls = [call for event in events for call in event.get_function_calls() if call.name == "adk_request_confirmation"]
    answers = [types.FunctionResponse(id=it.id, name=it.name, response={"confirmed": is_confirmed}) for it in calls]
    return [types.Part(function_response=answer) for answer in answers]


async def random_program(seed, new_service):
    """Turns with tools, confirmations, failures, rewinds and deletions. It gives what the model was sent."""
    rng, model, invocations, events = random.Random(seed), Model(requests=[]), [], []
    for turn in range(8):
        service = new_service()
        words = rng.sample(["hello", "hi", "find_order", "refund", "broken", "refuse", "break"], rng.randint(1, 2))
        parts = confirming(events, rng.random() < 0.6) or [" ".join([*words, str(turn)])]
        if isinstance(parts[0], str) and invocations and rng.random() < 0.3:
            target = rng.choice(invocations)
            await runner_for(service, model).rewind_async(
                user_id="ann", session_id="s", rewind_before_invocation_id=target
            )
        elif isinstance(parts[0], str) and rng.random() < 0.1:
            await service.delete_session(**KEY)
            invocations.clear()
        try:
            events = await say(service, model, *parts, streams=rng.random() < 0.5)
            invocations += [events[0].invocation_id] * isinstance(parts[0], str)
        except ConnectionError:
            events = []
    await say(new_service(), model, "Last")
    return model.requests


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_programs_send_the_model_what_adks_own_service_would(store, tmp_path, seed):
    reference = SqliteSessionService(str(tmp_path / "adk.db"))
    requests = await random_program(seed, lambda: SessionService(store))
    assert requests == await random_program(seed, lambda: reference)
    chat = store.conversation("shop/ann/s")
    sent = [part["text"] for content in requests[-1] for part in content["parts"] if "text" in part]
    assert [line.partition(": ")[2] for line in story(chat) if line.startswith(("user", "assistant"))][:-1] == sent
    assert chat.describe()["openRuns"] == []


async def test_the_transcript_has_calls_approvals_failures_and_usage(store):
    service, model = SessionService(store), Model(requests=[])
    chat = service.conversation(**KEY)
    await say(service, model, "find_order broken")
    events = await say(service, model, "refund")
    assert [call.approval for call in chat.open_calls()] == [{"status": "requested"}]
    await say(SessionService(store), model, *confirming(events, True))
    await say(service, model, "refuse")
    assert story(chat) == [
        *["user: find_order broken", "assistant: Reply 1", "find_order: completed", "broken: error"],
        *["assistant: Reply 2", "user: refund", "assistant: Reply 3", "refund: completed", "assistant: Reply 4"],
        "user: refuse",
    ]
    transcript = chat.transcript()
    assert transcript[4]["content"][1]["approval"] == {"status": "approved"}
    assert (transcript[1]["model"]["id"], transcript[-1]["error"]["message"]) == ("m", "SAFETY: Not that")
    assert (chat.describe()["tokens"]["input"], chat.context("gemini", explain=True)["pending"]) == (500, [])
    assert store.search("Refunded")[0]["conversationId"] == "shop/ann/s"


async def test_a_refused_call_has_its_denial_as_its_one_result(store):
    service, model = SessionService(store), Model(requests=[])
    await say(service, model, *confirming(await say(service, model, "refund"), False))
    chat = service.conversation(**KEY)
    assert chat.transcript()[1]["content"][1]["approval"] == {"status": "denied"}
    assert chat.context("gemini", explain=True)["repairs"] == []


async def test_what_json_has_no_place_for_comes_back_as_from_adks_own_service(store, tmp_path):
    odd = {"mean": float("nan"), "tags": {"a"}, "bytes": b"\xff", "originalFunctionCall": None}
    calls = [types.FunctionCall(id="c", name=name, args=odd) for name in ("measure", "adk_request_confirmation")]
    result = types.FunctionResponse(id="c", name="measure", response=odd)
    events = [
        Event(author="agent", content=saying("model", *(types.Part(function_call=call) for call in calls))),
        Event(author="agent", content=saying("user", types.Part(function_response=result)), timestamp=4e12),
    ]
    found = []
    for service in (SessionService(store), SqliteSessionService(str(tmp_path / "adk.db"))):
        await service.append_events(await service.create_session(**KEY), events)
        found.append((await service.get_session(**KEY)).events)
    assert (found[0], story(store.conversation("shop/ann/s"))) == (found[1], ["measure: completed"])


async def test_a_compaction_shortens_the_context_and_keeps_every_event(store):
    service, model = SessionService(store), Model(requests=[])
    for text in ("one", "two"):
        await say(service, model, text)
    session = await service.get_session(**KEY)
    times = {"start_timestamp": session.events[0].timestamp, "end_timestamp": session.events[1].timestamp}
    compaction = EventCompaction(compacted_content=saying("model", "Summary"), **times)
    await service.append_event(session, Event(author="user", actions=EventActions(compaction=compaction)))
    assert (await service.get_session(**KEY)).events == session.events
    messages = [it["content"] for it in service.conversation(**KEY).context("openai")["messages"]]
    assert ("Summary" in messages[0], messages[1:]) == (True, ["two", "Reply 2"])


async def test_a_redaction_or_a_label_makes_no_session_stale_and_erasing_the_scope_forgets_the_user(store):
    service, secret = SessionService(store), "sk-7hQ2xVn9Zr4T"
    session = await service.create_session(**KEY, state={secret: secret, "user:key": secret, "app:key": secret})
    other = Session.model_validate_json(session.model_dump_json())
    event = Event(author="user", content=saying("user", secret), actions=EventActions(state_delta={"user:b": secret}))
    await service.append_event(session, event)
    store.redact([secret, str(int(event.timestamp))[-6:]])
    service.conversation(**KEY).label({"plan": "pro"})
    await service.append_event(session, Event(author="user", content=saying("user", "Private")))
    with pytest.raises(StaleSessionError):
        await service.append_event(other, Event(author="user"))
    found = await service.get_session(**KEY)
    assert (secret in repr(found) + str(store.export()), len(found.events)) == (False, 2)

    service.scope(**ANN).erase(all=True)
    assert ("Private" in str(store.export()), (await service.list_sessions(app_name="shop")).sessions) == (False, [])
    assert (await service.create_session(app_name="shop", user_id="bob")).state == {"app:key": "[redacted]"}
    assert await service.get_session(**KEY) is None
    assert (await service.create_session(**ANN, state={"user:new": 1})).state.keys() == {"app:key", "user:new"}


CHANGES = {"a": 1, "user:a": 1, "app:a": 1}


# An event that changes all three states takes five: two intents, the session's, and two that settle.
COMMITS = 5


def crash_between_writes(place):
    """In the app `shop-N`, a child is killed once it has made N commits of one event."""
    for commits in range(COMMITS):
        if child := os.fork():
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
            continue
        service, commit, left = SessionService(chatledger.open(place)), Batch.commit, itertools.count(commits, -1)
        session = asyncio.run(service.get_session(**KEY | {"app_name": f"shop-{commits}"}))
        Batch.commit = lambda *it, **more: commit(*it, **more) if next(left) > 0 else die()  # noqa: B023
        event = Event(author="user", content=saying("user", "Hi"), actions=EventActions(state_delta=CHANGES))
        asyncio.run(service.append_event(session, event))
        os._exit(1)


async def test_a_kill_between_the_writes_of_an_event_leaves_all_of_it_or_none(store, place):
    service = SessionService(store)
    for commits in range(COMMITS):
        for user_id, session_id in (("ann", "s"), ("ann", "other"), ("bob", "s")):
            await service.create_session(app_name=f"shop-{commits}", user_id=user_id, session_id=session_id)
    with python("import sys, test_google_adk as t; t.crash_between_writes(sys.argv[1])", place) as child:
        assert child.wait() == 0

    for commits in range(COMMITS):
        app, is_whole = f"shop-{commits}", commits >= 3
        ann, own = {"app_name": app, "user_id": "ann"}, CHANGES if is_whole else {}
        shared = {key: value for key, value in own.items() if ":" in key}
        with chatledger.open(place, read_only=True) as readable:
            assert (await SessionService(readable).get_session(**ann, session_id="other")).state == shared
        found = await service.get_session(**ann, session_id="s")
        assert (found.state, len(found.events)) == (own, is_whole)
        assert story(service.conversation(**ann, session_id="s")) == ["user: Hi"] * is_whole
        assert await service.get_user_state(**ann) == ({"a": 1} if is_whole else {})
        listed = {(it.user_id, it.id): it.state for it in (await service.list_sessions(app_name=app)).sessions}
        assert listed == {("ann", "s"): own, ("ann", "other"): shared, ("bob", "s"): {"app:a": 1} if is_whole else {}}

        # The outcome stays when the session goes on or is deleted, and the next write leaves no intent behind.
        await service.append_event(found, Event(author="user"))
        service.conversation(**ann, session_id="s").delete()
        later = await service.create_session(**ann, session_id="s", state={"user:b": 2, "app:b": 2})
        assert later.state == {"user:b": 2, "app:b": 2} | shared
        for id in (f"{app}/:state", f"{app}/ann/:state"):
            assert store.conversation(id).state(prefix="google-adk/") == []


async def test_a_save_costs_the_store_the_same_however_long_the_session_is(store):
    def event(number):
        actions = EventActions(state_delta=dict.fromkeys(CHANGES, number))
        return Event(author="user", content=saying("user", "Hi"), actions=actions)

    service, costs = SessionService(store), []
    for length in (20, 400):
        session = await service.create_session(**ANN)
        await service.append_events(session, list(map(event, range(length))))
        with traffic() as sizes:
            await service.append_event(session, event(length))
        costs.append(sum(sizes))
    assert costs[1] < 1.1 * costs[0]


async def test_of_several_writers_at_once_one_wins_with_all_its_changes(store):
    service = SessionService(store)
    await service.create_session(**KEY)
    sessions = [await service.get_session(**KEY) for _ in range(6)]
    events = [Event(author="user", actions=EventActions(state_delta=dict.fromkeys(CHANGES, it))) for it in range(6)]
    outcomes = await asyncio.gather(*map(service.append_event, sessions, events), return_exceptions=True)
    (winner,) = [it for it in outcomes if not isinstance(it, StaleSessionError)]
    assert (await service.get_session(**KEY)).state == winner.actions.state_delta


def crash(place, prompt):
    asyncio.run(say(SessionService(chatledger.open(place)), Model(requests=[]), prompt))


async def test_kills_in_mid_stream_and_in_a_tool_keep_the_text_and_the_call(store, place):
    service, code = SessionService(store), "import sys, test_google_adk as t; t.crash(*sys.argv[1:])"
    chat = service.conversation(**KEY)
    kill_when(lambda: story(chat) == ["user: stall", "assistant: Reply 1"], code, place, "stall")
    run_until_killed(code, place, "pay")
    assert story(chat) == ["user: stall", "assistant: Reply 1", "user: pay", "assistant: Reply 1", "pay: running"]
    model = Model(requests=[])
    await say(service, model, "Hello?")
    assert "may or may not" in str(model.requests[0][-2:])


async def test_sessions_are_copied_once_with_their_state_and_take_their_next_turn(store, tmp_path):
    old, new = SqliteSessionService(str(tmp_path / "adk.db")), SessionService(store.scope("tenant"))
    await old.create_session(app_name="shop", user_id="bob", state={"app:a": 1, "user:b": 2})
    await say(old, Model(requests=[]), "find_order")
    assert await new.copy_from(old, "shop") == 2
    events = await say(old, Model(requests=[None] * 2), "refund")
    assert [await new.copy_from(old, "shop"), await new.copy_from(old, "shop")] == [1, 0]
    listed = [(await it.list_sessions(app_name="shop")).model_dump() for it in (old, new)]
    assert listed[0] == listed[1]

    models = [Model(requests=[]), Model(requests=[])]
    for service, model in zip((old, new), models, strict=True):
        await say(service, model, *confirming(events, True))
    assert (models[0].requests, await new.copy_from(old, "shop")) == (models[1].requests, 0)


async def test_sessions_may_be_in_postgres(tmp_path):
    with chatledger.open(os.environ.get("CHATLEDGER_TEST_POSTGRES") or pytest.skip("no server")) as store:
        reference = SqliteSessionService(str(tmp_path / "adk.db"))
        ours = await random_operations(0, lambda: SessionService(store.scope("adk")))
        assert ours == await random_operations(0, lambda: reference)


async def test_an_encrypted_store_takes_sessions_and_its_tables_show_them(tmp_path):
    with chatledger.open(tmp_path / "sealed", key="07" * 32) as store:
        await say(SessionService(store), Model(requests=[]), "find_order confidential")
        store.tables(tmp_path / "tables.db")
    with contextlib.closing(sqlite3.connect(tmp_path / "tables.db")) as tables:
        assert tables.execute("SELECT name, status FROM tool_calls").fetchall() == [("find_order", "completed")]
        assert tables.execute("SELECT model, input FROM usage").fetchall() == [("m", 100)] * 2
        assert tables.execute("SELECT count(*) FROM messages").fetchall() == [(3,)]
    assert files_holding(tmp_path / "sealed", "confidential") == []
