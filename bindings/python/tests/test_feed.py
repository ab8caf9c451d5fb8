"""The feed, tables and copies, with the manual's examples of them."""

import ast
import json
import sqlite3
import subprocess
import sys

import chatledger
import pytest
from test_manual import examples_in


def test_changes_resume_from_a_cursor_and_tell_of_a_deletion(store, chat):
    chat.user("Hi")
    record, cursor = store.changes()
    assert record == {"type": "record", "conversationId": chat.id, **next(chat.records())}
    chat.delete()
    reset, _ = store.changes(after=cursor["cursor"], follow=True, timeout=0)
    assert reset == {"type": "reset", "conversationId": chat.id, "reason": "deleted"}
    with pytest.raises(chatledger.Conflict) as refusal:
        next(store.changes(after="nonsense"))
    assert refusal.value.code == "cursor_invalid"


def test_tables_and_a_copy_keep_up(store, chat, tmp_path):
    chat.user("One")
    assert store.tables(tmp_path / "t.db") == {"events": 1, "resets": 0}
    assert store.sync(tmp_path / "copy") == {"events": 1, "diverged": []}
    followers = [store.follow_tables(tmp_path / "t.db"), store.follow_sync(tmp_path / "copy")]
    assert [next(follower)["events"] for follower in followers] == [0, 0]
    chat.user("Two")
    assert [next(follower)["events"] for follower in followers] == [1, 1]
    assert sqlite3.connect(tmp_path / "t.db").execute("select text from messages").fetchall() == [("One",), ("Two",)]

    with chatledger.open(tmp_path / "copy") as copy:
        assert copy.anchors() == store.anchors()
        copy.conversation(chat.id).user("Its own way")
    assert store.sync(tmp_path / "copy") == {"events": 0, "diverged": [chat.id]}


async def test_they_can_be_awaited(store, chat, tmp_path):
    chat.user("One")
    awaited = chatledger.AsyncStore(store)
    assert [change["type"] async for change in awaited.changes()] == ["record", "cursor"]
    assert [report["events"] async for report in awaited.follow_sync(tmp_path / "copy", timeout=0)] == [1]
    assert [report["events"] async for report in awaited.follow_tables(tmp_path / "t.db", timeout=0)] == [1]


def test_the_guides_projection_is_killed_and_resumes(store, tmp_path):
    def start():
        (program,) = examples_in("docs/feed.md")
        return subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdout=subprocess.PIPE, text=True)

    def said(number):
        event = {"eventId": "1", "format": "openai", "message": {"role": "user", "content": "Hi"}}
        return json.dumps({"kind": "message", "conversationId": f"c{number}", "event": event})

    store.restore(map(said, range(2500)))
    with start() as first:
        assert ast.literal_eval(first.stdout.readline()) == [("message", 1024)]
        first.kill()
    store.delete(["c0", "c999"])
    store.conversation("c1").label({"plan": "paid"})
    store.compact()
    with start() as second:
        try:
            totals = map(ast.literal_eval, second.stdout)
            assert next(it for it in totals if it[0][1] >= 2498) == [("message", 2498), ("meta", 1)]
        finally:
            second.kill()


def test_the_tables_load_into_pandas(chat, tmp_path):
    usage = {"prompt_tokens": 1234, "completion_tokens": 5}
    chat.add("openai", {"role": "assistant", "content": "Hi"}, model="m", usage=usage)
    (program,) = examples_in("docs/tables.md")
    assert "1234" in subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
