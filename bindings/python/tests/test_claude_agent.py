import asyncio
import itertools
import json
import os
import random
import signal
import threading
import time

import chatledger
import claude_agent_sdk as sdk
import provider as streams
import pytest
import trio
from chatledger.claude_agent import SessionStore
from claude_agent_sdk import InMemorySessionStore
from claude_agent_sdk.testing import run_session_store_conformance
from helpers import kill_when, python, run_until_killed, story

KEY = {"project_key": "project", "session_id": "session"}


async def test_conformance(tmp_path):
    numbers = itertools.count()
    await run_session_store_conformance(lambda: SessionStore(chatledger.open(tmp_path / str(next(numbers)))))


def line(uuid, parent, role, text):
    message = {"id": f"msg_{uuid}", "role": role, "content": [{"type": "text", "text": text}]}
    return {"type": role, "uuid": uuid, "parentUuid": parent, "sessionId": "session", "message": message}


async def test_a_retry_adds_nothing_and_a_known_uuid_can_bring_news(store):
    sessions = SessionStore(store)
    question = line("u1", None, "user", "Hello")
    title = {"type": "custom-title", "customTitle": "Greetings"}
    changed = {**question, "slug": "later"}
    await sessions.append(KEY, [question, question, title])
    await sessions.append(KEY, [question, title, changed, line("a1", "u1", "assistant", "Hi")])
    assert (await sessions.load(KEY))[:-1] == [question, title, title, changed]
    assert story(sessions.conversation(KEY)) == ["user: Hello", "assistant: Hi"]
    assert sessions.conversation(KEY).describe()["title"] == "Greetings"


async def test_long_and_ambiguous_keys_stay_apart_and_work_again_after_deletion(store):
    sessions = SessionStore(store)
    keys = [
        {"project_key": "a/b", "session_id": "c"},
        {"project_key": "a", "session_id": "b/c"},
        {"project_key": "a", "session_id": "b", "subpath": "c"},
        {"project_key": "p" * 2000, "session_id": "s"},
    ]
    for _ in range(2):
        for key in keys:
            await sessions.append(key, [line("u1", None, "user", str(key))])
        for key in keys:
            assert await sessions.load(key) == [line("u1", None, "user", str(key))]
            assert story(sessions.conversation(key)) == [f"user: {key}"]
            await sessions.delete(key)
        assert store.export() == []


def random_entries(rng):
    """Replies of several blocks, parallel and late results, rewinds, compactions, commands and titles."""
    entries, open_calls, prompts = [], [], []

    def add(kind, content, parent=..., reply=None, **more):
        linked = [entry["uuid"] for entry in entries if "uuid" in entry]
        entry = line(f"u{len(entries)}", (linked or [None])[-1] if parent is ... else parent, kind, "")
        entry["message"] |= {"content": content, "id": reply, "usage": {"input_tokens": 100, "output_tokens": 10}}
        entries.append(entry | {"timestamp": f"2026-03-01T10:{len(entries) // 60:02}:{len(entries) % 60:02}Z", **more})

    for step in range(30):
        match rng.choice(["ask", "reply", "reply", "answer", "answer", "rewind", "compact", "note"]) if step else "ask":
            case "ask":
                add("user", rng.choice([f"Question {step}", f"<command-name>/do{step}</command-name>"]))
                prompts.append(entries[-1])
            case "rewind":
                add("user", f"Instead {step}", rng.choice(prompts)["parentUuid"])
            case "reply":
                add("assistant", [{"type": "text", "text": f"Reply {step}"}], reply=f"msg_{step}")
                for call in (f"call_{step}_{number}" for number in range(rng.randint(0, 2))):
                    add("assistant", [{"type": "tool_use", "id": call, "name": call, "input": {}}], reply=f"msg_{step}")
                    open_calls.append(call)
            case "answer" if open_calls:
                call = open_calls.pop(rng.randrange(len(open_calls)))
                add("user", [{"type": "tool_result", "tool_use_id": call, "content": "ok"}])
            case "compact":
                add("user", f"Summary {step}", isCompactSummary=True)
            case "note":
                entries.append({"type": "ai-title", "aiTitle": f"Title {step}"})
    return entries


@pytest.mark.parametrize("seed", range(int(os.environ.get("CHATLEDGER_TEST_SEEDS", 12))))
async def test_random_saves_load_as_the_sdks_own_store_does_and_show_as_an_import_does(store, place, tmp_path, seed):
    rng = random.Random(seed)
    entries, reference = random_entries(rng), InMemorySessionStore()
    with chatledger.open(place) as other_process:
        stores = [SessionStore(store), SessionStore(other_process)]
        chat, saved = stores[0].conversation(KEY), 0
        while saved < len(entries):
            batch = entries[saved : (saved := saved + rng.randint(1, 4))]
            await reference.append(KEY, batch)
            await rng.choice([stores[0], *stores]).append(KEY, batch)
            if rng.random() < 0.04:
                await rng.choice(stores).delete(KEY)
                await rng.choice(stores).append(KEY, entries[:saved])
        assert await stores[1].load(KEY) == await reference.load(KEY)

    (tmp_path / "whole.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    store.import_files(tmp_path / "whole.jsonl")
    whole = store.conversation("whole")
    assert (story(chat), chat.context("anthropic")) == (story(whole), whole.context("anthropic"))
    assert chat.describe()["tokens"] == whole.describe()["tokens"]


async def test_a_save_reads_only_its_own_entries(store, place):
    def lines_read(store):
        request = {"conversationId": "project/session", "prefix": "claude/entry/"}
        return store._connection.call("show-claude-code", **request)["skipped"]

    for number in range(3):
        await SessionStore(store).append(KEY, [line(f"u{number}", None, "user", "Hello"), {"type": "tag"}])
    with chatledger.open(place) as new_process:
        assert (lines_read(store), lines_read(new_process)) == ({}, {"`tag` lines": 3})


async def test_sessions_of_one_name_in_two_scopes_stay_apart(store):
    stores = {name: SessionStore(store.scope(name)) for name in ("ann", "bob")}
    for uuid, parent, role in (("u1", None, "user"), ("a1", "u1", "assistant")):
        for name, sessions in stores.items():
            await sessions.append(KEY, [line(uuid + name, parent and parent + name, role, name)])
    for name, sessions in stores.items():
        assert story(sessions.conversation(KEY)) == [f"user: {name}", f"assistant: {name}"]


async def test_a_reply_that_grows_after_a_redaction_stays_masked(store):
    sessions = SessionStore(store)
    await sessions.append(KEY, [line("u1", None, "user", "Hello"), line("a1", "u1", "assistant", "It is sk-7hQ2xVn9")])
    store.redact("sk-7hQ2xVn9")
    more = line("a2", "a1", "assistant", "Keep it safe")
    await sessions.append(KEY, [more | {"message": more["message"] | {"id": "msg_a1"}}])
    assert story(sessions.conversation(KEY)) == [
        "user: Hello",
        "assistant: It is [redacted]",
        "assistant: Keep it safe",
    ]


async def test_text_that_streams_before_its_prompt_is_saved_ends_up_behind_it(store):
    sessions = SessionStore(store)
    key = {"project_key": sdk.project_key_for_directory(), "session_id": "session"}

    async def messages():
        for chunk in itertools.islice(streams.anthropic(id="msg_a1"), 4):
            yield sdk.StreamEvent("uuid", "session", chunk)
        await sessions.append(key, [line("u1", None, "user", "Hello")])
        while story(sessions.conversation(key)) != ["user: Hello", "assistant: Let me look."]:
            await asyncio.sleep(0.01)
        await sessions.append(key, [line("a1", "u1", "assistant", "Let me look. Done.")])
        assert story(sessions.conversation(key)) == ["user: Hello", "assistant: Let me look. Done."]

    async with asyncio.timeout(60):
        async for _ in sessions.record(messages()):
            pass


@pytest.mark.parametrize("is_cancelled", [True, False], ids=["just after a cancellation", "in the last turn's place"])
async def test_a_prompt_that_is_saved_late_leaves_it_to_cancel_whether_the_agent_stops(store, is_cancelled):
    sessions = SessionStore(store)
    key = {"project_key": sdk.project_key_for_directory(), "session_id": "session"}
    chat, has_ended = sessions.conversation(key), False
    expected = ["user: Hi", "assistant: Yes?"] * is_cancelled + ["user: Hello", "assistant: Let me look."]

    async def messages():
        nonlocal has_ended
        await sessions.append(key, [line("u0", None, "user", "Hi"), line("a0", "u0", "assistant", "Yes?")])
        for chunk in itertools.islice(streams.anthropic(id="msg_a1"), 4):
            yield sdk.StreamEvent("uuid", "session", chunk)
        if is_cancelled:
            assert len(chat.cancel()) == 1
        await sessions.append(key, [line("u1", "a0" if is_cancelled else None, "user", "Hello")])
        for _ in range(1000 if is_cancelled else 50):
            await asyncio.sleep(0.01)
            yield sdk.StreamEvent("uuid", "session", {"type": "ping"})
        assert story(chat) == expected
        has_ended = True

    async for _ in sessions.record(messages()):
        pass
    assert (has_ended, chat.describe()["openRuns"]) == (not is_cancelled, [])
    assert not is_cancelled or story(chat) == expected


async def converse(place, prompt, resume, how="client"):
    @sdk.tool("find_order", "Finds an order", {"id": int})
    async def find_order(arguments):
        if arguments["id"] == 0:
            # The call is durable by now.
            os.killpg(os.getpid(), signal.SIGKILL)
        return {"content": [{"type": "text", "text": "Friday"}]}

    sessions = SessionStore(chatledger.open(place))
    options = sdk.ClaudeAgentOptions(
        session_store=sessions,
        session_store_flush="eager",
        include_partial_messages=True,
        hooks=sessions.hooks,
        resume=resume or None,
        tools=[],
        mcp_servers={"shop": sdk.create_sdk_mcp_server("shop", tools=[find_order])},
        allowed_tools=["mcp__shop__find_order"],
        setting_sources=[],
    )
    if how == "query":
        async for _ in sessions.record(sdk.query(prompt=prompt, options=options)):
            pass
        return
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query(prompt)
        async for message in sessions.record(client):
            if isinstance(message, sdk.ResultMessage):
                print(message.session_id)


CONVERSE = "import os, sys, test_claude_agent as t; os.chdir(sys.argv[1]); t.asyncio.run(t.converse(*sys.argv[2:]))"


def machine(home, provider):
    """The agent gets none of this machine's settings, and whatever else it asks for goes to the mock too."""
    home.mkdir()
    return {
        "PATH": os.defpath,
        "PYTHONPATH": os.environ.get("PYTHONPATH", ""),
        "HOME": str(home),
        "ANTHROPIC_API_KEY": "none",
        "ANTHROPIC_BASE_URL": provider.url,
        "HTTP_PROXY": provider.url,
        "HTTPS_PROXY": provider.url,
        "NO_PROXY": "127.0.0.1",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    }


def said_in(chat):
    return [line for line in story(chat) if not line.startswith("synthetic")]


@pytest.mark.parametrize("where", ["stream", "tool"])
def test_the_real_agent_is_killed_and_goes_on(store, place, provider, tmp_path, where):
    killed = threading.Event()

    def script(request):
        if killed.is_set():
            yield from streams.anthropic(["Sorry."], None, "msg_2")
            return
        for chunk in streams.anthropic(call=("toolu_1", "mcp__shop__find_order", {"id": 0})):
            if where == "stream" and chunk["type"] == "content_block_stop":
                killed.wait()
                return
            yield chunk

    def shown():
        return [line for row in store.list() for line in said_in(store.conversation(row["conversationId"]))]

    provider.script = script
    cut = ["user: Pay", "assistant: Let me look.", *["mcp__shop__find_order: running"] * (where == "tool")]
    program, env = (CONVERSE, tmp_path, place, "Pay", ""), machine(tmp_path / "first", provider)
    if where == "stream":
        kill_when(lambda: shown() == cut, *program, env=env)
    else:
        run_until_killed(*program, env=env, start_new_session=True)
    assert shown() == cut
    killed.set()
    session_id = store.list()[0]["labels"]["claude.session"]
    with python(CONVERSE, tmp_path, place, "Hello?", session_id, env=machine(tmp_path / "second", provider)) as child:
        assert child.communicate(timeout=300)[0].strip() == session_id
    assert (shown()[:2], shown()[-2:]) == (cut[:2], ["user: Hello?", "assistant: Sorry."])
    sent = json.dumps(provider.requests[-1]["messages"])
    assert sent.count("toolu_1") == (2 if where == "tool" else 0)


@pytest.mark.parametrize("how", ["client", "query"])
def test_cancel_stops_the_real_agent_and_keeps_its_text(store, place, provider, tmp_path, how):
    def script(request):
        for chunk in streams.anthropic(["la "] * 3000, None):
            yield chunk
            time.sleep(0.01)
            for row in store.list():
                if "la la" in str(story(chat := store.conversation(row["conversationId"]))):
                    chat.cancel()

    provider.script = script
    with python(CONVERSE, tmp_path, place, "Sing", "", how, env=machine(tmp_path / "home", provider)) as child:
        child.communicate(timeout=300)
    chat = store.conversation(store.list()[0]["conversationId"])
    (reply,) = [line for line in story(chat) if line.startswith("assistant")]
    assert (child.returncode, chat.describe()["openRuns"]) == (0, [])
    assert 2 <= reply.count("la") < 3000


def test_the_real_agent_resumes_from_the_store_on_another_machine(store, place, provider, tmp_path):
    numbers = itertools.count()

    def script(request):
        sent = json.dumps(request["messages"])
        id = f"msg_{next(numbers)}"
        if "Thanks" in sent:
            return streams.anthropic(["You are welcome."], None, id)
        if "tool_result" in sent:
            return streams.anthropic(["On Friday."], None, id)
        return streams.anthropic(call=("toolu_1", "mcp__shop__find_order", {"id": 7}), id=id)

    def turn(home, prompt, resume=""):
        with python(CONVERSE, tmp_path, place, prompt, resume, env=machine(tmp_path / home, provider)) as child:
            return child.communicate(timeout=300)[0].strip()

    provider.script = script
    session_id = turn("first", "Where is my order?")
    assert turn("second", "Thanks", session_id) == session_id
    assert "On Friday." in json.dumps(provider.requests[-1])

    key = {"project_key": sdk.project_key_for_directory(tmp_path), "session_id": session_id}
    assert said_in(SessionStore(store).conversation(key)) == [
        *["user: Where is my order?", "assistant: Let me look.", "mcp__shop__find_order: completed"],
        *["assistant: On Friday.", "user: Thanks", "assistant: You are welcome."],
    ]
    (listed,) = asyncio.run(sdk.list_sessions_from_store(SessionStore(store), directory=str(tmp_path)))
    assert listed.first_prompt == "Where is my order?"


async def test_a_redacted_prompt_leaves_no_copy_and_a_retry_does_not_bring_it_back(store):
    secret = "sk-7hQ2xVn9Zr4TbW8w"
    entry = {"type": "user", "uuid": "u", "message": {"role": "user", "content": f"{'x' * 193} {secret}"}}
    sessions, key = SessionStore(store), {"project_key": "p", "session_id": "s"}
    await sessions.append(key, [entry])
    store.redact(secret)
    await sessions.append(key, [entry])
    assert secret[:5] not in str(store.export())
    (summary,) = await sessions.list_session_summaries("p")
    assert summary["data"]["first_prompt"] == f"{'x' * 193} [redac…"


@pytest.mark.parametrize(
    "result", ["Basic YW5uOnNrLTdoUTJ4Vm45WnI0VGJXOHc=", {"sk-7hQ2xVn9Zr4TbW8w": "valid"}], ids=["base64", "key"]
)
async def test_a_retry_is_known_whatever_mask_its_entry_has(store, result):
    entry = {"type": "user", "uuid": "u", "message": {"role": "user", "content": "Hi"}, "toolUseResult": result}
    sessions = SessionStore(store)
    await sessions.append(KEY, [entry])
    store.redact("sk-7hQ2xVn9Zr4TbW8w")
    await sessions.append(KEY, [entry])
    (stored,) = await sessions.load(KEY)
    assert stored["toolUseResult"] != result


def test_sessions_are_copied_once_with_their_subagents_under_trio(store):
    async def copy():
        old, new = InMemorySessionStore(), SessionStore(store)
        main = {"project_key": "p", "session_id": "s"}
        subagent = {**main, "subpath": "subagents/agent-a"}
        prompt = {"type": "user", "uuid": "u", "sessionId": "s", "message": {"role": "user", "content": "Hi"}}
        await old.append(main, [prompt, {"type": "tag", "tag": "a"}])
        await old.append(subagent, [{**prompt, "isSidechain": True, "agentId": "a"}])
        assert [await new.copy_from(old, "p"), await new.copy_from(old, "p")] == [1, 0]
        assert [await new.load(key) for key in (main, subagent)] == [await old.load(key) for key in (main, subagent)]
        assert new.conversation(subagent).describe()["labels"]["parent"] == new.conversation(main).id

    trio.run(copy)


async def test_equal_entries_whose_uuid_is_null_or_empty_are_all_kept(store):
    sessions = SessionStore(store)
    entries = [{"type": "tag", "tag": "a", "uuid": uuid} for uuid in (None, None, "", "")]
    await sessions.append(KEY, entries)
    assert await sessions.load(KEY) == entries
