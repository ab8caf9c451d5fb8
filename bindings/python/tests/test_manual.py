"""The examples of the READMEs and of the manual, run as they are written."""

import ast
import inspect
import re
import subprocess
import sys

import agents
import chatledger
import provider as streams
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message
from google import adk
from helpers import TESTS, story
from langchain_core.language_models import GenericFakeChatModel
from pydantic_ai.models.test import TestModel
from test_google_adk import Model as AdkModel

CHECKOUT = TESTS.parents[2]


def examples_in(page):
    return re.findall("```python\n(.*?)```", (CHECKOUT / page).read_text(), re.DOTALL)


def test_the_projects_first_example_runs(tmp_path):
    example = examples_in("README.md")[0]
    question = re.search(r'\.user\("(.*?)"', example)[1]
    assert question in subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)


async def test_the_manuals_examples_run_one_after_another(provider, tmp_path, monkeypatch):
    whole = {"id": "msg_0", "type": "message", "role": "assistant", "content": [{"type": "text", "text": "Which?"}]}
    provider.script = lambda request: streams.anthropic() if request.get("stream") else whole
    monkeypatch.setenv("ANTHROPIC_BASE_URL", provider.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "none")
    monkeypatch.chdir(tmp_path)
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
