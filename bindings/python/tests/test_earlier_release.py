"""What the adapters of release 0.2.0 stored opens with the same heads, reads the same, and goes on.

`tests/formats/2/python` never changes. It is what this file wrote when it was run as a program under that release.
"""

import asyncio
import json
import shutil
import sys
from pathlib import Path

import agents
import chatledger
import pydantic_ai
import pytest
from agents.testing import ScriptedModel, assistant_message, function_call
from chatledger.claude_agent import SessionStore
from chatledger.langgraph import Saver
from chatledger.openai_agents import Session
from chatledger.pydantic_ai import ConversationStore
from helpers import TESTS, story
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt
from pydantic_ai.conversation import Conversation
from pydantic_ai.messages import BinaryContent, ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

SAMPLE = TESTS.parents[2] / "tests/formats/2/python"
# The LangGraph adapter stores a text of this length once, and refers to it.
QUESTION = "Where is my order? " * 15
# Each conversation is frozen while `refund` awaits a decision, and this is all of it once that has come.
WHOLE = [
    *[f"user: {QUESTION}", "find_order: completed", "assistant: Friday."],
    *["user: Refund it.", "refund: completed", "assistant: Refunded."],
    *["user: Thanks.", "assistant: Welcome."],
]
CALLS = {QUESTION: "find_order", "Refund it.": "refund"}


def find_order() -> str:
    """Finds an order."""
    return "Friday."


def refund() -> str:
    """Refunds an order."""
    return "Refunded."


class AgentsSdk:
    def __init__(self, store):
        self.session = Session("agents", store)
        self.chat = self.session.conversation

    def agent(self, *outputs):
        tools = [agents.function_tool(find_order), agents.function_tool(refund, needs_approval=True)]
        return agents.Agent(name="Support", model=ScriptedModel([[output] for output in outputs]), tools=tools)

    async def run(self, agent, input):
        return await agents.Runner.run(agent, input, session=self.session, hooks=self.session.hooks)

    async def begin(self):
        calls = [function_call(name, {}, call_id=name) for name in CALLS.values()]
        agent = self.agent(calls[0], assistant_message("Friday.", item_id="m1"), calls[1])
        await self.run(agent, QUESTION)
        self.chat.set_state({"run": (await self.run(agent, "Refund it.")).to_state().to_json()})

    async def read(self):
        return await self.session.get_items()

    async def go_on(self):
        agent = self.agent(assistant_message("Refunded.", item_id="m2"), assistant_message("Welcome.", item_id="m3"))
        state = await agents.RunState.from_json(agent, self.chat.get_state("run"))
        state.approve(state.get_interruptions()[0])
        await self.run(agent, state)
        await self.run(agent, "Thanks.")
        assert len(agent.model.calls[-1].input) == 9


class LangGraph:
    def __init__(self, store, thread="graph"):
        def model(state):
            last = state["messages"][-1]
            if name := CALLS.get(last.content):
                return {"messages": [AIMessage("", tool_calls=[{"id": name, "name": name, "args": {}}])]}
            return {"messages": [AIMessage(last.content if isinstance(last, ToolMessage) else "Welcome.")]}

        def refund() -> str:
            """Refunds an order."""
            return interrupt("May I?")

        graph = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([find_order, refund]))
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        self.graph = graph.compile(checkpointer=Saver(store))
        self.config = {"configurable": {"thread_id": thread}}
        self.chat = store.conversation(thread)

    async def begin(self):
        for text in CALLS:
            self.graph.invoke({"messages": text}, self.config)

    async def read(self):
        return [
            {
                "id": state.config["configurable"]["checkpoint_id"],
                "next": list(state.next),
                "interrupts": [it.value for it in state.interrupts],
                "messages": [f"{it.type} {it.id} {len(it.content)}" for it in state.values["messages"]],
            }
            for state in self.graph.get_state_history(self.config)
        ]

    async def go_on(self):
        self.graph.invoke(Command(resume="Refunded."), self.config)
        messages = self.graph.invoke({"messages": "Thanks."}, self.config)["messages"]
        assert (len(messages), messages[0].content) == (10, QUESTION)


class PrunedLangGraph(LangGraph):
    def __init__(self, store):
        super().__init__(store, "pruned")

    async def begin(self):
        await super().begin()
        self.graph.checkpointer.prune(["pruned"])

    async def go_on(self):
        self.graph.checkpointer.prune(["pruned"])
        await super().go_on()


class PydanticAi:
    def __init__(self, store):
        def model(messages, info):
            last = messages[-1].parts[-1]
            text = last.content if isinstance(last.content, str) else last.content[0]
            if name := CALLS.get(text):
                return ModelResponse([ToolCallPart(name, {})])
            return ModelResponse([TextPart(text if last.part_kind == "tool-return" else "Welcome.")])

        tools = [find_order, pydantic_ai.Tool(refund, requires_approval=True)]
        outputs = [str, pydantic_ai.DeferredToolRequests]
        self.agent = pydantic_ai.Agent(FunctionModel(model), output_type=outputs, tools=tools)
        self.conversations = ConversationStore(store)
        self.chat = store.conversation("pydantic")

    async def say(self, prompt, **options):
        conversation = await self.conversations.load("pydantic") or Conversation(conversation_id="pydantic")
        await self.conversations.save(await self.agent.run(prompt, conversation=conversation, **options))

    async def begin(self):
        await self.say([QUESTION, BinaryContent(b"\x89PNG\xff", media_type="image/png")])
        await self.say("Refund it.")

    async def read(self):
        loaded = await self.conversations.load("pydantic")
        messages = json.loads(ModelMessagesTypeAdapter.dump_json(loaded.messages))
        return [loaded.revision, loaded.usage.requests, [message["parts"] for message in messages]]

    async def go_on(self):
        requests = (await self.conversations.load("pydantic")).deferred_tool_requests
        await self.say(None, deferred_tool_results=requests.build_results(approve_all=True))
        await self.say("Thanks.")


class ClaudeAgentSdk:
    def __init__(self, store):
        def entry(number, role, block):
            message = {"id": f"msg_{number}", "role": role, "content": [block]}
            parent = f"u{number - 1}" if number else None
            return {"type": role, "uuid": f"u{number}", "parentUuid": parent, "sessionId": "s", "message": message}

        said = []
        for question, name in CALLS.items():
            answer = "Friday." if name == "find_order" else "Refunded."
            said += [
                ("user", {"type": "text", "text": question}),
                ("assistant", {"type": "tool_use", "id": name, "name": name, "input": {}}),
                ("user", {"type": "tool_result", "tool_use_id": name, "content": answer}),
                ("assistant", {"type": "text", "text": answer}),
            ]
        said += [("user", {"type": "text", "text": "Thanks."}), ("assistant", {"type": "text", "text": "Welcome."})]
        self.entries = [entry(number, *it) for number, it in enumerate(said)]
        self.key = {"project_key": "project", "session_id": "s"}
        self.sessions = SessionStore(store)
        self.chat = self.sessions.conversation(self.key)

    async def begin(self):
        await self.sessions.append(self.key, self.entries[:4])
        await self.sessions.append({**self.key, "subpath": "subagents/agent-1"}, self.entries[:1])
        await self.sessions.append(self.key, self.entries[4:6])

    async def read(self):
        summaries = [it["data"] for it in await self.sessions.list_session_summaries("project")]
        return [await self.sessions.load(self.key), await self.sessions.list_subkeys(self.key), summaries]

    async def go_on(self):
        # The first two are a retry.
        await self.sessions.append(self.key, self.entries[4:])
        assert await self.sessions.load(self.key) == self.entries


APPLICATIONS = [AgentsSdk, LangGraph, PrunedLangGraph, PydanticAi, ClaudeAgentSdk]


async def answers(application):
    chat = application.chat
    return {"anchor": chat.anchor(), "story": story(chat), "read": await application.read()}


@pytest.fixture
def place(tmp_path):
    return shutil.copytree(SAMPLE / "store", tmp_path / "history")


@pytest.mark.parametrize("kind", APPLICATIONS)
async def test_a_paused_conversation_reads_as_it_did_and_goes_on(store, kind):
    recorded = json.loads((SAMPLE / "answers.json").read_text())[kind.__name__]
    application = kind(store)
    assert await answers(application) == recorded

    await application.go_on()
    assert story(application.chat) == WHOLE
    assert application.chat.at(recorded["anchor"]["position"]).anchor() == recorded["anchor"]


async def freeze(sample):
    with chatledger.open(sample / "store") as store:
        recorded = {}
        for kind in APPLICATIONS:
            await kind(store).begin()
            recorded[kind.__name__] = await answers(kind(store))
        store.compact()
    (sample / "answers.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    agents.set_tracing_disabled(True)
    asyncio.run(freeze(Path(sys.argv[1])))
