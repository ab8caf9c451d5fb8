import asyncio
import collections
import dataclasses
import fcntl
import pickle
import threading
import typing
from datetime import datetime, timedelta, timezone
from decimal import Decimal

import chatledger
import provider
import pytest
from helpers import files_holding, story


def test_values_come_back_as_they_went_in(chat):
    value = {"z": 10**40, "a": [0.1, -0.0, None, "józef 😀", "\0", "half \ud83d"], "m": {"b": 1, "a": 2}}
    chat.set_state({"value": value, "nothing": None})
    chat.custom("note", value)
    assert repr(chat.get_state("value")) == repr(value)
    assert repr(next(chat.records(after=1))["event"]["event"]["data"]) == repr(value)
    assert chat.get_state("nothing", "absent") is None
    assert chat.get_state("other", "absent") == "absent"


def test_dataclasses_go_in_and_what_is_not_json_is_refused(chat):
    chat.set_state({"order": dataclasses.make_dataclass("Order", ["id"])(7)})
    assert chat.get_state("order") == {"id": 7}
    with pytest.raises(TypeError, match="Decimal"):
        chat.set_state({"price": Decimal(1)})
    with pytest.raises(ValueError, match="float"):
        chat.set_state({"price": float("nan")})
    assert chat.position() == 1


def test_errors_are_typed_and_carry_their_codes(store, chat, tmp_path):
    with pytest.raises(chatledger.NotFound):
        chat.context("openai")
    with pytest.raises(chatledger.NotFound) as missing:
        chatledger.open(tmp_path / "nowhere", create=False)
    assert missing.value.code == "no_store"
    with pytest.raises(chatledger.Invalid) as invalid:
        chat.add("anthropic", {"role": "assistant", "content": [{"type": "text"}]})
    assert (invalid.value.code, invalid.value.field) == ("invalid_event", "event.message.content[0].text")

    chat.user("Hello")
    label = {"kind": "meta", "conversationId": chat.id, "event": {"eventId": "e", "set": {"user": "u-17"}}}
    with pytest.raises(chatledger.Conflict) as conflict:
        store.append(label, expect=0)
    copied = pickle.loads(pickle.dumps(conflict.value))
    assert (copied.code, copied.position) == ("position_conflict", 1)


def test_a_closed_or_read_only_store_says_so(place):
    with chatledger.open(place) as store:
        chat = store.conversation("c")
        chat.user("Hello")
    with pytest.raises(chatledger.Unsupported, match="closed"):
        chat.items()
    with chatledger.open(place, read_only=True) as store, pytest.raises(chatledger.Unsupported):
        store.conversation("c").user("Hello")


def test_a_write_with_an_event_id_can_be_repeated(chat):
    assert [chat.user("Hello", event_id="turn-1")["outcome"] for _ in range(2)] == ["appended", "duplicate"]
    with pytest.raises(chatledger.Conflict):
        chat.user("Goodbye", event_id="turn-1")


def test_a_new_conversation_is_empty(chat):
    assert chat.items() == chat.transcript() == chat.open_calls() == chat.state() == chat.recover() == []
    assert list(chat.records()) == []
    assert (chat.position(), chat.pop(), chat.delete()) == (0, None, False)


def test_a_run_by_hand_ends_with_its_block(chat):
    with chat.start_run("agent") as run, run.message() as reply:
        reply.reasoning("Hm.")
        reply.text("Let me look.")
        reply.tool_call("call_1", "find_order", {"id": 7})
        reply.tool_result("call_1", None)
        reply.tool_call("call_2", "refund", {"id": 7})
        reply.tool_error("call_2", TimeoutError("no answer"))
    assert "TimeoutError: no answer" in str(chat.context("openai"))
    assert chat.timeline()["status"] == "completed"
    with pytest.raises(ZeroDivisionError), chat.start_run("agent") as run:
        run.message().text("One moment")
        run.progress(str(1 / 0))
    assert story(chat) == ["assistant: Let me look.", "find_order: completed", "refund: error", "assistant: One moment"]
    assert chat.timeline()["status"] == "failed"


def test_calls_are_approved_denied_and_answered(chat):
    with chat.start_run("agent") as run, run.message() as reply:
        for name in "abc":
            reply.tool_call(name, name, {})
    chat.call("a").request_approval()
    assert [call.approval for call in chat.open_calls()] == [{"status": "requested"}, None, None]
    assert {(call.run_id, call.message_id) for call in chat.open_calls()} == {(run.id, reply.id)}
    chat.call("a").approve()
    with pytest.raises(chatledger.Conflict):
        chat.call("a").deny()
    chat.call("a").answer_preliminary("Working")
    assert [chat.call("a").answer(None, event_id="e")["outcome"] for _ in range(2)] == ["appended", "duplicate"]
    chat.call("b").deny(reason="Too much")
    chat.call("c").answer_error(TimeoutError("no answer"))
    assert story(chat) == ["a: completed", "b: error", "c: error"]
    with pytest.raises(chatledger.Conflict) as missing:
        chat.call("a").answer("Late")
    assert missing.value.code == "tool_call_missing"


def test_a_history_is_edited_and_forked(chat):
    chat.system("Be brief.")
    for text in ("one", "two", "three", "four"):
        chat.user(text)
    fork = chat.at(2).fork("other")
    assert chat.pop() == {"position": 5, "format": "openai", "value": {"role": "user", "content": "four"}}
    chat.rewind(chat.transcript(last=1)[0]["id"])
    chat.replace(chat.transcript()[0]["id"], "openai", {"role": "system", "content": "Be kind."})
    assert story(chat) == ["system: Be kind.", "user: one", "user: two"]
    assert story(fork) == ["system: Be brief.", "user: one"]
    chat.summarize("They counted.", keep=1)
    sent = str(chat.context("openai", max_tokens=1000))
    assert "They counted." in sent and "two" in sent and "'one'" not in sent
    chat.system("It is late.")
    roles = [chat.context("openai-compatible", host=host)["messages"][-1]["role"] for host in ("qwen", "mistral")]
    assert roles == ["user", "user"] and chat.context("openai")["messages"][-1]["role"] == "system"


def test_searching_listing_auditing_redacting_and_deleting(store, place):
    for name in ("ada", "bob"):
        store.conversation(name).user(f"My key is sk-live-123456789, says {name}")
        store.conversation(name).label({"user": name})
    anchors = store.anchors()
    assert store.conversation("ada").anchor() in anchors
    assert [hit["conversationId"] for hit in store.search("says ADA")] == ["ada"]
    assert [row["conversationId"] for row in store.list(where={"user": "bob"})] == ["bob"]

    assert files_holding(place, "sk-live-123456789")
    store.redact("sk-live-123456789")
    assert not files_holding(place, "sk-live-123456789")
    assert store.verify(anchors=anchors, allow_removals=True)["ok"]
    assert not store.verify(anchors=anchors)["ok"]

    with pytest.raises(ValueError, match="empty"):
        store.redact("says", ids=[])
    with pytest.raises(chatledger.Invalid, match="empty"):
        store.export(where={})
    with pytest.raises(chatledger.Conflict):
        store.conversation("ada").delete(expect=1)
    assert store.expire(older_than=timedelta(days=1)) == []
    assert store.delete("ada") == ["ada"]
    assert store.erase(where={"user": "bob"}) == ["bob"]
    store.conversation("ada").user("Again")
    assert story(store.conversation("ada")) == ["user: Again"]
    with pytest.raises(chatledger.Erased):
        store.conversation("bob").transcript()


def test_a_store_is_copied_and_imported_into(store, chat, tmp_path):
    history = tmp_path / "history.json"
    history.write_text('{"messages": [{"role": "user", "content": "Hello"}]}')
    assert store.import_files(history, format="openai", conversation=chat.id)["appended"] == 1
    store.backup(tmp_path / "copy")
    with chatledger.open(tmp_path / "copy") as copy:
        assert copy.export() == store.export() != []


def test_an_export_keeps_its_bytes_and_a_proof_needs_no_store(store, chat, tmp_path):
    data = '{"price":1.10,"name":"caf\\u00e9"}'
    store.append(f'{{"kind":"custom","conversationId":"{chat.id}","event":{{"eventId":"e","type":"t","data":{data}}}}}')
    chat.user("Refund 10 euros", event_id="question")
    anchors = store.anchors()
    assert data in store.export()[0]
    with chatledger.open(tmp_path / "copy") as copy:
        copy.append(store.export())
        assert copy.anchors() == anchors

    proof = chat.prove("question")
    assert [record["position"] for record in chatledger.verify_proof(proof, anchors)] == [2]
    proof["steps"][0]["line"] = proof["steps"][0]["line"].replace("10 euros", "9000 euros")
    with pytest.raises(chatledger.Invalid, match="do not lead"):
        chatledger.verify_proof(proof, anchors)


def test_an_export_with_a_masked_line_is_restored_and_not_appended(store, chat, tmp_path):
    chat.user("The key is hunter2")
    store.redact("hunter2", by="Ann")
    with chatledger.open(tmp_path / "copy") as copy:
        with pytest.raises(chatledger.Invalid):
            copy.append(store.export())
        copy.restore(store.export())
        assert (copy.export(), copy.anchors()) == (store.export(), store.anchors())


def test_real_answers_have_exactly_their_types(store, chat, tmp_path):
    chat.user("A lamp, secret-1234")
    recording = chat.record(provider.anthropic())
    list(recording)
    chat.call("call_1").approve(reason="Fine")
    store.conversation("other").start_run("agent")
    answers = [
        (chatledger.Receipt, chat.set_state({"cart": [7]})),
        (chatledger.StateEntry, chat.state()[0]),
        (chatledger.StreamedReply, recording.reply),
        (chatledger.Approval, chat.open_calls()[0].approval),
        (chatledger.Item, chat.items()[0]),
        (chatledger.Record, next(chat.records())),
        (chatledger.Description, chat.describe()),
        (chatledger.ListPage, store.list_page(limit=1)),
        (chatledger.Hit, store.search("lamp")[0]),
        (chatledger.ClosedRun, store.recover(idle=timedelta(0))[0]),
        (chatledger.RedactionReport, store.redact("secret-1234")),
        (chatledger.Report, store.verify()),
        (chatledger.ImportReport, store.import_files([tmp_path / "nothing"])),
        (chatledger.Stats, store.stats()),
    ]
    for kind, answer in answers:
        check_type(kind, answer)


def check_type(kind, value):
    """Pydantic would do this, but takes `typing.TypedDict` only from Python 3.12 on."""
    origin = typing.get_origin(kind)
    if typing.is_typeddict(kind):
        fields = typing.get_type_hints(kind)
        assert kind.__required_keys__ <= value.keys() <= fields.keys(), kind
        for key, member in value.items():
            check_type(fields[key], member)
    elif origin is list:
        for member in value:
            check_type(*typing.get_args(kind), member)
    elif origin is typing.Literal:
        assert value in typing.get_args(kind)
    elif kind is not typing.Any:
        assert isinstance(value, origin if origin is dict else kind), (kind, value)


class Kinds(chatledger.Projection):
    name = "kinds"

    def __init__(self):
        self.applied = 0

    def initial(self):
        return {}

    def apply(self, counts, record):
        self.applied += 1
        kind = record["event"]["kind"]
        counts[kind] = counts.get(kind, 0) + 1
        return counts


def test_a_projection_goes_on_from_its_checkpoint(place, store, chat):
    for _ in range(3):
        chat.user("x" * 100_000)
    assert chat.project(Kinds()) == {"message": 3}
    chat.label({"user": "u-17"})

    class Raised(Kinds):
        version: typing.ClassVar[int] = 2

    with chatledger.open(place) as reopened:
        for projection, applied in ((Kinds(), 1), (Raised(), 4)):
            assert reopened.conversation(chat.id).project(projection) == {"message": 3, "meta": 1}
            assert projection.applied == applied
    assert chat.at(2).project(Kinds()) == {"message": 2}
    chat.delete()
    chat.user("Again")
    assert chat.project(Kinds()) == {"message": 1}


def test_a_redaction_reaches_a_projections_checkpoint(place, store, chat):
    class Texts(Kinds):
        def apply(self, state, record):
            return {"start": state.get("start") or record["event"]["event"]["message"]["content"][:17]}

    chat.user("sk-live-123456789 " + "x" * 300_000)
    chat.project(Texts())
    assert files_holding(place / "views", "sk-live-123456789")
    store.redact("sk-live-123456789")
    assert "sk-live" not in chat.project(Texts())["start"]
    assert not files_holding(place, "sk-live-123456789")


def test_state_that_json_would_change_gets_no_checkpoint(chat, caplog):
    class Counted(Kinds):
        def initial(self):
            return collections.Counter()

    chat.user("x" * 300_000)
    assert [type(chat.project(Counted())) for _ in range(2)] == [collections.Counter] * 2
    assert "not plain JSON" in caplog.text


def test_a_follower_gets_the_history_then_the_news_and_ends_with_an_erasure(store, chat):
    chat.user("one")
    records = chat.follow()
    assert next(records)["position"] == 1
    threading.Thread(target=chat.user, args=("two",)).start()
    assert next(records)["event"]["event"]["message"]["content"] == "two"
    assert [record["position"] for record in chat.follow(after=1, timeout=0.01)] == [2]
    store.erase(chat.id)
    assert [record["event"]["kind"] for record in records] == ["erased"]


@pytest.mark.parametrize("name", ["Store", "Conversation", "Call", "Run", "LiveReply"])
def test_every_call_can_be_awaited(name):
    def methods(kind):
        return {name for name in vars(kind) if not name.startswith("_")}

    assert methods(getattr(chatledger, f"Async{name}")) - {"to_blocking"} == methods(getattr(chatledger, name))


async def test_many_tasks_record_follow_and_project(place):
    async def talk(chat):
        await chat.user("Hello")
        async with await chat.start_run("agent") as run, await run.message() as reply:
            await reply.text("Let me look.")
            await reply.tool_call("call_1", "find_order", {})
        (call,) = await chat.open_calls()
        await chat.call(call.id).approve()
        await call.answer("Friday")

    async def watch(chat):
        async for record in chat.follow():
            if record["event"]["event"].get("type") == "result":
                return record["position"]

    async with await chatledger.open_async(place) as store:
        chats = [store.conversation(f"user {number}") for number in range(70)]
        watchers = asyncio.gather(*map(watch, chats))
        await asyncio.gather(*map(talk, chats))
        assert await watchers == [await chat.position() for chat in chats]
        assert story(chats[0].to_blocking()) == ["user: Hello", "assistant: Let me look.", "find_order: completed"]
        assert sum((await chats[0].project(Kinds())).values()) == len([record async for record in chats[0].records()])


async def test_the_loop_goes_on_while_a_write_waits_and_a_cancelled_write_settles(store, place):
    chat = chatledger.AsyncStore(store).conversation("c")
    with open(place / "log" / "write.lock") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        writing = asyncio.create_task(chat.user("Hello"))
        await asyncio.sleep(0.05)
        writing.cancel()
        await asyncio.sleep(0.05)
        assert not writing.done()
    with pytest.raises(asyncio.CancelledError):
        await writing
    assert chat.to_blocking().position() == 1


async def test_a_read_from_memory_takes_no_thread_and_lets_other_tasks_run(tmp_path, monkeypatch):
    async with await chatledger.open_async(tmp_path) as store:
        chat = store.conversation("c")
        await chat.user("One")
        await chat.items(last=1)
        await chat.user("Two")
        with monkeypatch.context() as patch:
            patch.delattr(chatledger._threads, "off_loop")
            others = []
            asyncio.get_running_loop().call_soon(others.append, "ran")
            for _ in range(20):
                assert (await chat.items(last=1))[0]["value"]["content"] == "Two"
            assert others == ["ran"]
        with chatledger.open(tmp_path) as other:
            other.conversation("c").user("Three")
        assert (await chat.items(last=1))[0]["value"]["content"] == "Three"


def test_a_list_goes_by_activity_and_has_filters(store):
    start = datetime.now(timezone.utc) - timedelta(seconds=1)
    for name in ("first", "second"):
        store.conversation(name).user("Hi")
    store.conversation("first").label({"seen": "yes"})
    assert [row["conversationId"] for row in store.list(since=start, status="idle")] == ["second", "first"]
    assert [row["conversationId"] for row in store.list(without=["seen"])] == ["second"]
    assert store.list(until=start) == []
    with pytest.raises(chatledger.Invalid, match="offset from UTC"):
        store.list(since=start.replace(tzinfo=None))
