"""The examples of the READMEs and of the manual, run as they are written."""

import ast
import inspect
import re
import subprocess
import sys

import agents
import anthropic
import chatledger
import provider as streams
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message
from google import adk
from helpers import TESTS, story
from langchain_core.language_models import GenericFakeChatModel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from pydantic_ai.models.test import TestModel
from test_google_adk import Model as AdkModel

CHECKOUT = TESTS.parents[2]


def examples_in(page):
    return re.findall("```python\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def test_the_projects_first_example_runs(tmp_path):
    example = examples_in("README.md")[0]
    question = re.search(r'\.user\("(.*?)"', example)[1]
    assert question in subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)


@pytest.fixture
def reader(provider, tmp_path, monkeypatch):
    """An empty folder, and a model that answers "Which?", or streams a call of `find_order`."""
    whole = {"id": "msg_0", "type": "message", "role": "assistant", "content": [{"type": "text", "text": "Which?"}]}
    provider.script = lambda request: streams.anthropic() if request.get("stream") else whole
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    monkeypatch.setenv("HISTORY_KEY", "a7" * 32)
    monkeypatch.setenv("CHATLEDGER_TOKEN", "b8" * 32)
    monkeypatch.chdir(tmp_path)


ASKED = ["user: Where is my order?", "find_order: running"]
LOOKED = ["assistant: Let me look.", "find_order: completed"]
# For each guide, a pattern for what its examples print, and the conversation that they leave.
GUIDES = {
    "auditing": ("^True\n.*Where is my order", ASKED),
    "chats": (
        "^user: Where is my order.\nassistant: Which.\nsupport-42 Where",
        ["system: You help customers with their orders.", ASKED[0], "assistant: Which?"],
    ),
    "context": ("unanswered-call", ASKED),
    "copies": (r"^3 \[\]", ASKED),
    "deleting": ("", ["user: Where is my [redacted]?", "find_[redacted]: running"]),
    "editing": (r"^\[7, 12\] .*step/0001", ["user: Let us begin again.", "compaction: None"]),
    "encryption": ("", ASKED),
    "projections": ("'message': 2", ASKED),
    "recording": (
        "message_stop",
        [*ASKED, "user: It is number 7.", "assistant: Let me look.", ASKED[1], *LOOKED],
    ),
    "recovery": ("duplicate", [*ASKED, "user: Are you still there?"]),
    "scopes": ("", ASKED),
    "search": ("^support-42 .*order", ASKED),
    "tools": ("", [ASKED[0], "find_order: completed"]),
    "transcript": ("Where is my order.*find_order", ASKED),
}


def call_a_tool(chat):
    function = {"name": "find_order", "arguments": '{"id": 7}'}
    chat.add("openai", {"role": "assistant", "tool_calls": [{"id": "c", "type": "function", "function": function}]})


@pytest.mark.parametrize("guide", GUIDES)
def test_a_guides_examples_run_one_after_another(guide, reader, tmp_path, capsys):
    store = chatledger.open(tmp_path / "given")
    chat = store.conversation("support-42")
    chat.label({"plan": "free"})
    chat.user("Where is my order?")
    call_a_tool(chat)
    names = {
        "chatledger": chatledger,
        "store": store,
        "chat": chat,
        "client": anthropic.Anthropic(),
        "model": "m",
        "tools": {"find_order": lambda id: "Friday"},
        "refund": lambda: "Refunded",
        "write_summary": lambda context: "An order is late.",
        "leaked_key": "order",
    }
    examples = examples_in(f"docs/{guide}.md")
    assert examples
    for example in examples:
        exec(example, names)

    printed, left = GUIDES[guide]
    assert re.search(printed, capsys.readouterr().out, re.DOTALL)
    assert story(names["chat"]) == left
    if guide == "tools":
        for is_allowed in (True, False):
            call_a_tool(chat)
            names["decide"](names["ask"](chat.open_calls()[0]), is_allowed)
        assert story(chat)[2:] == ["find_order: completed", "find_order: error"]


def test_the_guide_moves_a_thread_in_from_sqlite_saver(reader, store):
    with SqliteSaver.from_conn_string("checkpoints.db") as old:
        graph = StateGraph(MessagesState).add_node("reply", lambda _: {}).add_edge(START, "reply").compile(old)
        graph.invoke({"messages": "Where is my order?"}, {"configurable": {"thread_id": "graph-1"}})
    exec(examples_in("docs/frameworks.md")[0], {"store": store})
    assert story(store.conversation("graph-1")) == ASKED[:1]


def test_no_page_has_examples_that_no_test_runs():
    pages = {page.stem for page in (CHECKOUT / "docs").glob("*.md") if examples_in(page)}
    assert pages - set(GUIDES) == {"python", "feed", "tables", "frameworks"}


async def test_the_manuals_examples_run_one_after_another(reader):
    names = {
        "model": "m",
        "tools": {"find_order": lambda id: "Friday"},
        "agent": agents.Agent(name="Support", model=ScriptedModel([[assistant_message("Friday.")]])),
        "chat_model": GenericFakeChatModel(messages=iter(["Friday."])),
        "adk_agent": adk.Agent(name="support", model=AdkModel(requests=[])),
        "pydantic_agent": pydantic_ai.Agent(TestModel(custom_output_text="Friday.")),
    }
    for example in examples_in("docs/python.md"):
        outcome = eval(compile(example, "docs/python.md", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.isawaitable(outcome):
            await outcome

    question = "user: Where is my order?"
    assert story(names["chat"]) == [
        *[question, "assistant: Which?", "user: It is number 7."],
        *["assistant: Let me look.", "find_order: completed"] * 2,
        "user: Are you still there?",
    ]
    with names["store"] as store:
        assert story(store.conversation("support-43")) == [question, "assistant: Let me look.", "find_order: running"]
        assert story(store.conversation("shop/ann/adk-1")) == [question, "assistant: Reply 1"]
        for id in ("agents-1", "graph-1", "pydantic-1"):
            assert story(store.conversation(id)) == [question, "assistant: Friday."]


def test_the_manual_lists_each_method():
    rows = re.search(r"\| On the store \|\n(.*?)\n\n", (CHECKOUT / "docs/python.md").read_text(), re.DOTALL)[1]
    for column, kind in ((2, chatledger.Conversation), (3, chatledger.Store)):
        listed = {name for row in rows.splitlines() for name in re.findall(r"`(\w+)`", row.split("|")[column])}
        assert listed == {name for name in vars(kind) if not name.startswith("_")} - {"conversation"}
