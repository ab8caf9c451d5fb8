import asyncio
import contextlib
import json
import os
import random

import chatledger
import pytest
from chatledger.pydantic_ai import ConversationStore
from helpers import die, kill_when, run_until_killed, story
from pydantic_ai import Agent, ApprovalRequired, BinaryContent, DeferredToolRequests, ModelRetry, RunContext, Tool
from pydantic_ai.conversation import Conversation
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.models.test import TestModel


def model(messages, info):
    last = messages[-1].parts[-1]
    if isinstance(last, ToolReturnPart):
        return ModelResponse([TextPart(f"It says {last.content}.")])
    if last.content in ("find_order", "refund"):
        return ModelResponse([ToolCallPart(last.content, {"id": 7})])
    return ModelResponse([TextPart("OK")])


agent = Agent(FunctionModel(model), output_type=[str, DeferredToolRequests])


@agent.tool_plain
def find_order(id: int) -> str:
    return "Friday"


@agent.tool
def refund(context: RunContext, id: int) -> str:
    if not context.tool_call_approved:
        raise ApprovalRequired(metadata={"receipt": b"\xff"})
    return "refunded"


async def say(store, prompt, id="support-42", scope=None, **options):
    """One turn, as a new process would take it."""
    conversations = ConversationStore(store)
    conversation = await conversations.load(id) or Conversation(conversation_id=id)
    result = await agent.run(prompt, conversation=conversation, **options)
    await conversations.save(result, scope=scope)
    return result


async def test_an_agent_talks_calls_tools_and_awaits_approval(store, chat):
    await say(store, ["Look", BinaryContent(b"\x89PNG\xff", media_type="image/png")])
    await say(store, "find_order")
    paused = await say(store, "refund")
    assert [call.approval for call in chat.open_calls()] == [{"status": "requested"}]
    loaded = await ConversationStore(store).load(chat.id)
    assert loaded.messages == paused.all_messages()
    assert loaded.usage == paused.conversation.usage
    assert loaded.deferred_tool_requests.approvals == paused.output.approvals

    await say(store, None, deferred_tool_results=loaded.deferred_tool_requests.build_results(approve_all=True))
    assert story(chat) == [
        *["user: Look", "assistant: OK"],
        *["user: find_order", "find_order: completed", "assistant: It says Friday."],
        *["user: refund", "refund: completed", "assistant: It says refunded."],
    ]
    assert "image_url" in str(chat.context("openai"))
    assert len((await ConversationStore(store).load(chat.id, limit=3)).messages) == 3


async def test_the_transcript_shows_the_current_branch(store, chat):
    conversations = ConversationStore(store)
    await say(store, "one")
    revision = (await say(store, "find_order")).conversation.revision
    await conversations.branch(chat.id, at=2, expected_revision=revision)
    revision = (await say(store, "two")).conversation.revision
    assert story(chat) == ["user: one", "assistant: OK", "user: two", "assistant: OK"]
    (left,) = (await conversations.read_record(chat.id)).branches
    await conversations.branch(chat.id, from_entry=left, expected_revision=revision)
    assert story(chat)[2:] == ["user: find_order", "find_order: completed", "assistant: It says Friday."]


async def test_a_fork_outlives_its_source_whose_id_works_again(store, chat):
    await say(store, "one")
    await say(store, "private")
    entries = await ConversationStore(store).load_entries(chat.id)
    await ConversationStore(store).fork(chat.id, at=2, new_conversation_id="fork")
    await ConversationStore(store).delete(chat.id)
    assert "private" not in str(store.export())
    assert await ConversationStore(store).read_entry(entries[1].id) == entries[1]
    with pytest.raises(LookupError):
        await ConversationStore(store).read_entry(entries[2].id)

    assert len((await say(store, "two", "fork")).all_messages()) == 4
    assert len((await say(store, "again")).all_messages()) == 2
    assert story(store.conversation("fork")) == ["user: one", "assistant: OK", "user: two", "assistant: OK"]


async def test_of_several_saves_at_once_one_wins(store, chat):
    await say(store, "one")
    results = [await agent.run(text, conversation=await ConversationStore(store).load(chat.id)) for text in "abcd"]
    saves = await asyncio.gather(*map(ConversationStore(store).save, results), return_exceptions=True)
    assert sum(isinstance(save, ConversationConflict) for save in saves) == 3
    assert len(story(chat)) == 4
    with pytest.raises(ConversationConflict):
        await ConversationStore(store).delete_record(chat.id, expected_revision="stale")


async def test_conversations_are_titled_and_listed_by_their_last_save(store):
    conversations = ConversationStore(store)
    for id, scope in (("a", "ada"), ("b", "bob"), ("c", "ada")):
        await say(store, "Hello", id, scope)
    await conversations.update("a", title="Orders", metadata={"model": "m"})

    async def listed(**options):
        return [record.conversation_id for record in await conversations.list_conversations(**options)]

    assert (await listed(), await listed(scope="ada"), await listed(limit=1)) == (["c", "b", "a"], ["c", "a"], ["c"])
    await say(store, "More", "a")
    record = await conversations.read_record("a")
    assert (record.title, record.metadata) == ("Orders", {"model": "m"})
    assert store.conversation("a").describe()["title"] == "Orders"


def crash_in_a_tool(place):
    agent = Agent(TestModel(), tools=[Tool(lambda: die(), name="pay")])
    capabilities = [ConversationStore(chatledger.open(place)).capability]
    agent.run_sync("Pay", conversation=Conversation(conversation_id="support-42"), capabilities=capabilities)


async def test_after_a_kill_in_a_tool_the_model_is_told_of_the_call(store, chat, place):
    run_until_killed("import sys, test_pydantic_ai as t; t.crash_in_a_tool(sys.argv[1])", place)
    assert story(chat) == ["user: Pay", "pay: running"]
    conversations = ConversationStore(store)
    agent = Agent(TestModel(custom_output_text="Sorry."), capabilities=[conversations.capability])
    result = await agent.run("Hello?", conversation=await conversations.load(chat.id))
    assert "may or may not" in str(result.all_messages())
    await conversations.save(result)
    assert story(chat) == ["user: Pay", "pay: error", "user: Hello?", "assistant: Sorry."]
    assert (await conversations.load(chat.id)).messages == result.all_messages()


async def test_a_tools_picture_reaches_the_context_and_conversations_are_copied_once(store, chat, tmp_path):
    picture = BinaryContent(b"\x89PNG", media_type="image/png")
    agent = Agent(TestModel(custom_output_text="Here."), tools=[Tool(lambda: picture, name="draw")])
    with chatledger.open(tmp_path / "old") as old_store:
        old, new = ConversationStore(old_store), ConversationStore(store)
        await old.save(await agent.run("Draw", conversation=Conversation(conversation_id=chat.id)))
        assert [await new.copy_from(old), await new.copy_from(old)] == [1, 0]
        await old.save(await agent.run("Thanks", conversation=await old.load(chat.id)))
        assert await new.copy_from(old) == 1
        assert (await new.load(chat.id)).messages == (await old.load(chat.id)).messages
        assert chat.describe()["tokens"] == old.conversation(chat.id).describe()["tokens"]
    assert chat.transcript()[1]["content"][0]["state"]["content"][-1]["mime"] == "image/png"
    await new.save(await agent.run("Again", conversation=await new.load(chat.id)))


def flaky(id: int) -> str:
    raise ModelRetry("Try later")


def scripted(requests):
    """An agent that calls the tools which the prompt names, and breaks off or stalls in mid-reply if that says so."""

    def plan(messages):
        parts = [part for message in messages for part in message.parts]
        requests.append([(it.part_kind, getattr(it, "content", None), getattr(it, "tool_call_id", 0)) for it in parts])
        words = parts[-1].content.split() if parts[-1].part_kind == "user-prompt" else []
        names = [word for word in words if word in ("find_order", "refund", "flaky")]
        return words, [ToolCallPart(name, {"id": 7}, f"{name}-{len(requests)}") for name in names]

    def whole(messages, info):
        words, calls = plan(messages)
        if "break" in words:
            raise ConnectionError
        return ModelResponse(calls or [TextPart(f"Reply {len(requests)}")])

    async def streamed(messages, info):
        words, calls = plan(messages)
        for text in () if calls and "break" not in words else ("Reply ", str(len(requests))):
            yield text
        if "break" in words:
            raise ConnectionError
        if "stall" in str(requests[-1][0]) and not calls and len(requests) == 2:
            await asyncio.Event().wait()
        for index, call in enumerate(calls):
            yield {index: DeltaToolCall(call.tool_name, json.dumps(call.args), tool_call_id=call.tool_call_id)}

    model = FunctionModel(whole, stream_function=streamed)
    return Agent(model, output_type=[str, DeferredToolRequests], tools=[find_order, refund, flaky])


async def take_turn(conversations, agent, prompt, *, id="support-42", how="events", limit=None, approves=True):
    conversation = await conversations.load(id, limit=limit) or Conversation(conversation_id=id)
    options = {"conversation": conversation, "capabilities": []}
    if isinstance(conversations, ConversationStore):
        options["capabilities"].append(conversations.capability)
    if requests := conversation.deferred_tool_requests:
        answers = {call.tool_call_id: approves for call in requests.approvals}
        prompt, options["deferred_tool_results"] = None, requests.build_results(approvals=answers)
    if how == "whole":
        result = await agent.run(prompt, **options)
    else:

        async def read(context, events):
            async for _ in events:
                pass

        result = await agent.run(prompt, event_stream_handler=read, **options)
    await conversations.save(result)


async def random_program(seed, new_store):
    """Turns with tools, approvals, failures, branches, forks and deletions. It gives what the model was sent."""
    rng, requests, ids = random.Random(seed), [], ["support-42"]
    agent = scripted(requests)
    for turn in range(12):
        conversations, id = new_store(), rng.choice(ids)
        loaded = await conversations.load(id)
        prompts = [
            at for at, it in enumerate(loaded.messages if loaded else ()) if it.parts[-1].part_kind == "user-prompt"
        ]
        match rng.choice(["ask", "ask", "ask", "branch", "fork", "delete"]) if prompts else "ask":
            case "branch":
                await conversations.branch(id, at=rng.choice(prompts), expected_revision=loaded.revision)
            case "fork":
                ids.append(f"fork-{turn}")
                await conversations.fork(id, at=rng.choice(prompts), new_conversation_id=ids[-1])
            case "delete":
                await conversations.delete(id)
        prompt = " ".join(rng.sample(["hello", "hi", "find_order", "refund", "flaky", "break"], rng.randint(1, 2)))
        options = {"how": rng.choice(["whole", "events"]), "approves": rng.random() < 0.7}
        with contextlib.suppress(ConnectionError):
            await take_turn(conversations, agent, prompt, id=id, limit=rng.choice([None, None, 4]), **options)
    return requests


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHATLEDGER_TEST_SEEDS", 8))))
async def test_random_programs_send_the_model_what_the_frameworks_own_store_would(store, seed):
    reference = InMemoryConversationStore()
    assert await random_program(seed, lambda: ConversationStore(store)) == await random_program(seed, lambda: reference)
    for record in await reference.read_records():
        chat = store.conversation(record.conversation_id)
        parts = [part for message in (await reference.load(chat.id)).messages for part in message.parts]
        said = [part.content for part in parts if part.part_kind in ("user-prompt", "text")]
        assert [line.partition(": ")[2] for line in story(chat) if line.startswith(("user", "assistant"))] == said
        assert chat.describe()["openRuns"] == []


def stall_in_a_reply(place):
    asyncio.run(take_turn(ConversationStore(chatledger.open(place)), scripted([]), "stall find_order"))


async def test_a_kill_in_mid_stream_keeps_the_turn_for_the_transcript_and_the_model(store, chat, place):
    cut = ["user: stall find_order", "find_order: completed", "assistant: Reply 2"]
    kill_when(lambda: story(chat) == cut, "import sys, test_pydantic_ai as t; t.stall_in_a_reply(sys.argv[1])", place)
    requests = [None, None]
    await take_turn(ConversationStore(store), scripted(requests), "Go on")
    assert [content for _, content, _ in requests[-1]] == ["stall find_order", None, "Friday", "Reply 2", "Go on"]
    assert story(chat) == [*cut, "user: Go on", "assistant: Reply 3"]


async def test_run_stream_is_recorded_too(store, chat):
    conversations = ConversationStore(store)
    options = {"conversation": Conversation(conversation_id=chat.id), "capabilities": [conversations.capability]}
    async with scripted([]).run_stream("Hello", **options) as result:
        async for _ in result.stream_text(debounce_by=None):
            pass
    await conversations.save(result.result)
    assert story(chat) == ["user: Hello", "assistant: Reply 1"]
    assert "text.delta" in str(store.export())
