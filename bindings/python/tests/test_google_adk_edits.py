"""Edits of a session's transcript, as ADK and its model see them."""

import os
import random

import chatledger
import pytest
from chatledger.google_adk import SessionService
from google.adk.errors import StaleSessionError
from google.adk.events import Event, EventActions
from google.adk.events.event_actions import EventCompaction
from google.adk.sessions.base_session_service import GetSessionConfig
from helpers import story, traffic
from test_google_adk import ANN, KEY, SEEDS, Model, confirming, runner_for, say, saying


class Shop:
    """A session that ADK's runner goes on with, through a new service each time."""

    def __init__(self, store):
        self.store, self.model = store, Model(requests=[])
        self.service = SessionService(store)
        self.chat = self.service.conversation(**KEY)

    async def say(self, *prompts):
        for prompt in prompts:
            events = await say(SessionService(self.store), self.model, prompt)
        return events

    async def sent(self, prompt="next"):
        """What the model gets before a new prompt."""
        await self.say(prompt)
        return [brief(part) for content in self.model.requests[-1] for part in content["parts"]][:-1]

    async def rewind(self, invocation):
        runner = runner_for(self.service, self.model)
        await runner.rewind_async(user_id="ann", session_id="s", rewind_before_invocation_id=invocation)

    async def session(self, **options):
        return await self.service.get_session(**KEY, config=GetSessionConfig(**options))

    def id(self, index):
        return self.chat.transcript()[index]["id"]


def brief(part):
    if result := part.get("function_response"):
        return result["response"]
    return part.get("text") or part.get("inline_data") or f"{part['function_call']['name']}()"


@pytest.fixture
def shop(store):
    return Shop(store)


async def test_each_kind_of_edit_reaches_the_model_and_stays(shop):
    await shop.say("one", "two", "three", "four")
    shop.chat.rewind(shop.id(6))
    shop.chat.pop()
    shop.chat.hide(shop.id(0))
    shop.chat.replace(shop.id(0), "anthropic", {"role": "assistant", "content": "Better"})
    shop.chat.replace(shop.id(1), "gemini", saying("user", "TWO"))
    shop.chat.user("aside")
    shop.chat.add("openai", {"role": "assistant", "content": "Noted"})
    edited, before = ["Better", "TWO", "Reply 2", "three", "aside", "Noted"], await shop.session()
    assert [(await shop.session(num_recent_events=it)).events for it in (0, 2)] == [[], before.events[-2:]]
    assert await shop.sent() == edited
    assert (await shop.session()).events[:-2] == before.events

    shop.chat.hide(shop.id(4))
    assert await shop.sent() == [*edited[:4], "Noted", "next", "Reply 5"]


async def test_state_outlives_its_hidden_event_and_adks_rewind_still_restores_it(shop):
    session = await shop.service.create_session(**KEY)
    for name in "ab":
        actions = EventActions(state_delta={"cart": name, "user:last": name})
        event = Event(author="user", invocation_id=name, content=saying("user", name), actions=actions)
        await shop.service.append_event(session, event)
    shop.chat.rewind(shop.id(0))
    assert (await shop.sent(), (await shop.session()).state) == ([], {"cart": "b", "user:last": "b"})
    await shop.rewind("b")
    assert ((await shop.session()).state, story(shop.chat)) == ({"cart": "a", "user:last": "b"}, [])


@pytest.mark.parametrize("is_confirmed", [True, False, None])
@pytest.mark.parametrize("edit", ["hide", "replace"])
async def test_a_call_takes_its_results_and_its_confirmation_with_it(shop, edit, is_confirmed):
    events = await shop.say("refund find_order")
    if is_confirmed is not None:
        await shop.say(*confirming(events, is_confirmed))
    if edit == "hide":
        shop.chat.hide(shop.id(1))
    else:
        shop.chat.replace(shop.id(1), "openai", {"role": "assistant", "content": "No"})
    assert [it for it in (await shop.session()).events if it.get_function_calls() + it.get_function_responses()] == []
    assert await shop.sent() == [
        "refund find_order",
        *["No"] * (edit != "hide"),
        *["Reply 2"] * (is_confirmed is not None),
    ]


async def test_a_popped_result_is_unknown_unless_another_is_added(shop):
    for result in ("Order 7", None):
        await shop.say("find_order")
        shop.chat.pop()
        shop.chat.pop()
        if result:
            (call,) = shop.chat.open_calls()
            shop.chat.add("openai", {"role": "tool", "tool_call_id": call.id, "content": result})
    sent = await shop.sent()
    assert sent[:-1] == [
        "find_order",
        "Reply 1",
        "find_order()",
        {"result": "Order 7"},
        "find_order",
        "Reply 3",
        "find_order()",
    ]
    assert "may or may not" in sent[-1]["error"]


async def test_a_result_may_be_added_for_the_call_of_a_replacement(shop):
    await shop.say("one", "two")
    call = {"type": "tool_use", "id": "c", "name": "find_order", "input": {}}
    shop.chat.replace(shop.id(1), "anthropic", {"role": "assistant", "content": [call]})
    shop.chat.pop()
    result = {"type": "tool_result", "tool_use_id": "c", "content": "No route", "is_error": True}
    shop.chat.add("anthropic", {"role": "user", "content": [result]})
    assert (await shop.sent())[:3] == ["one", "find_order()", {"error": "No route"}]


async def test_a_replacement_keeps_the_result_of_the_same_call_and_may_have_a_picture(shop):
    await shop.say("find_order")
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,+/8="}}
    call = {"id": "find_order-1", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
    shop.chat.replace(shop.id(0), "openai", {"role": "user", "content": [picture]})
    shop.chat.replace(shop.id(1), "openai", {"role": "assistant", "content": None, "tool_calls": [call]})
    shop.chat.system("Be brief.")
    picture = {"data": b"\xfb\xff", "mime_type": "image/png"}
    assert await shop.sent() == [picture, "find_order()", {"result": "Order 1"}, "Reply 2"]


@pytest.mark.parametrize("first", [0, 2])
async def test_a_rewind_takes_a_compaction_back_whether_or_not_the_transcript_shows_it(shop, first):
    await shop.say("one", "two")
    session = await shop.session()
    times = {"start_timestamp": session.events[first].timestamp, "end_timestamp": session.events[-1].timestamp}
    compaction = EventCompaction(compacted_content=saying("model", "Summary"), **times)
    await shop.service.append_event(session, Event(author="user", actions=EventActions(compaction=compaction)))
    shop.chat.user("aside")
    assert (await shop.sent())[-2:] == ["Summary", "aside"]
    shop.chat.rewind(shop.id(3))
    assert await shop.sent() == ["one", "Reply 1", "two"]


async def test_a_run_is_refused_only_if_an_edit_has_hidden_its_prompt(shop):
    await shop.say("one", "two")
    session = await shop.session()
    shop.chat.hide(shop.id(0))
    await shop.service.append_event(session, Event(author="support", content=saying("model", "More")))
    shop.chat.rewind(shop.id(1))
    with pytest.raises(StaleSessionError):
        await shop.service.append_event(session, Event(author="support", content=saying("model", "Late")))
    assert await shop.sent() == ["Reply 1"]


async def test_a_fork_at_any_position_is_a_session_of_its_own_with_what_its_transcript_shows(shop):
    await shop.say("one", "two")
    shop.chat.hide(shop.id(0))
    await shop.say("three")
    parent, forks = await shop.session(), range(shop.chat.transcript()[0]["position"], shop.chat.position() + 1)
    for position in forks:
        fork, key = shop.chat.at(position).fork(f"{position}%25"), {**ANN, "session_id": f"{position}%"}
        shown = [it["value"]["parts"][0]["text"] for it in fork.items() if it["format"] == "gemini"]
        await shop.service.append_event(await shop.service.get_session(**key), Event(author="user"))
        assert [
            it.content.parts[0].text for it in (await shop.service.get_session(**key)).events if it.content
        ] == shown
    shop.chat.fork("unsaved")
    listed = {it.id for it in (await shop.service.list_sessions(app_name="shop")).sessions}
    assert (await shop.session(), listed) == (parent, {"s", "unsaved", *(f"{it}%" for it in forks)})


async def test_a_redaction_is_no_edit_and_masks_what_edits_brought(shop):
    secret = "sk-7hQ2xVn9Zr4T"
    await shop.say(f"one {secret}", "two")
    shop.chat.user(f"saved {secret}")
    await shop.say("three")
    shop.chat.replace(shop.id(2), "openai", {"role": "user", "content": f"unsaved {secret}"})
    shop.store.redact([secret])
    assert [it for it in await shop.sent() if "redacted" in it] == [
        f"{it} [redacted]" for it in ("one", "unsaved", "saved")
    ]
    assert secret not in str(shop.store.export())


async def test_saves_cost_what_they_add_again_once_an_edit_is_stored(store):
    costs = []
    for length in (20, 400):
        shop = Shop(store.scope(f"{length:03}"))
        session = await shop.service.create_session(**KEY)
        await shop.service.append_events(
            session, [Event(author="user", content=saying("user", "Hi")) for _ in range(length)]
        )
        shop.chat.hide(shop.id(0))
        position = shop.chat.position()
        await shop.service.append_event(session, Event(author="user"))
        assert shop.chat.position() == position + 3
        with shop.chat.start_run("agent") as run:
            run.message(message_id="draft_1").text("Hi")
        shop.chat.hide("draft_1")
        with traffic() as sizes:
            await shop.service.append_event(session, Event(author="user", content=saying("user", "Hi")))
        costs.append(sum(sizes))
    assert costs[1] < 1.1 * costs[0]


async def edit_at_random(shop, seed):
    """Among turns and ADK's own rewinds. The model must always get what the transcript shows."""
    rng, chat = random.Random(seed), shop.chat
    await shop.say("find_order")
    for step in range(16):
        messages = chat.transcript()
        message = rng.choice(messages) if messages else None
        match (
            rng.choice(["say", "say", "hide", "rewind", "pop", "replace", "user", "adk", "adk"]) if message else "say"
        ):
            case "say":
                shown = [line.partition(": ")[2] for line in story(chat) if line.startswith(("user", "assistant"))]
                asked = len(shop.model.requests)
                await shop.say(f"{rng.choice(['hello', 'find_order'])} {step}")
                parts = [part for content in shop.model.requests[asked] for part in content["parts"]]
                assert [part["text"] for part in parts if "text" in part][:-1] == shown
                assert sum("function_call" in it for it in parts) == sum("function_response" in it for it in parts)
            case "hide":
                chat.hide(message["id"])
            case "rewind":
                chat.rewind(message["id"])
            case "pop":
                chat.pop()
            case "replace":
                chat.replace(message["id"], "openai", {"role": message["type"], "content": f"Other {step}"})
            case "user":
                chat.user(f"Aside {step}")
            case "adk":
                await shop.rewind(rng.choice((await shop.session()).events).invocation_id)


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_edits_send_the_model_what_the_transcript_shows(shop, seed):
    await edit_at_random(shop, seed)


async def test_edits_reach_a_session_in_postgres():
    with chatledger.open(os.environ.get("CHATLEDGER_TEST_POSTGRES") or pytest.skip("no server")) as store:
        await edit_at_random(Shop(store.scope("adk-edits")), 0)
