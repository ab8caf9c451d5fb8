"""`cancel` under each framework. The Claude Agent SDK's test is with its real agent."""

import asyncio

import agents
import pydantic_ai
import pytest
from agents.testing import ModelStep, ScriptedModel
from chatledger.google_adk import SessionService
from chatledger.langgraph import Saver
from chatledger.openai_agents import Session
from chatledger.pydantic_ai import ConversationStore
from google import adk
from google.adk.agents.run_config import RunConfig, StreamingMode
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.genai import types
from helpers import story
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langgraph.errors import GraphDrained
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy
from openai.types.responses import ResponseTextDeltaEvent
from pydantic_ai.conversation import Conversation
from pydantic_ai.exceptions import RunCancelled
from pydantic_ai.models.function import FunctionModel

ID = "shop/ann/s"


async def under_the_agents_sdk(store, words):
    async def events(request):
        async for word in words():
            yield ResponseTextDeltaEvent.model_construct(type="response.output_text.delta", delta=word)

    session, agent = Session(ID, store), agents.Agent(name="a", model=ScriptedModel([ModelStep.stream(events)]))
    async for _ in session.record(agents.Runner.run_streamed(agent, "Sing", session=session, hooks=session.hooks)):
        pass


async def under_langgraph(store, words):
    class Model(FakeListChatModel):
        async def _astream(self, *given, **options):
            async for word in words():
                yield ChatGenerationChunk(message=AIMessageChunk(word))

    async def reply(state):
        return {"messages": await Model(responses=[]).ainvoke(state["messages"])}

    saver = Saver(store)
    builder = StateGraph(MessagesState).add_node(reply, retry_policy=RetryPolicy()).add_edge(START, "reply")
    graph = builder.compile(checkpointer=saver).with_config(callbacks=[saver.callback])
    config = {"configurable": {"thread_id": ID}}
    with pytest.raises(GraphDrained, match="cancelled"):
        async for _ in graph.astream({"messages": "Sing"}, config, stream_mode="messages", durability="sync"):
            pass
    assert (await graph.aget_state(config)).next == ("reply",)


async def under_pydantic_ai(store, words):
    agent, conversations = pydantic_ai.Agent(FunctionModel(stream_function=words)), ConversationStore(store)
    options = {"conversation": Conversation(conversation_id=ID), "capabilities": [conversations.capability]}
    with pytest.raises(RunCancelled):
        async with agent.run_stream("Sing", **options) as result:
            async for _ in result.stream_text():
                pass
    assert (await conversations.load(ID)).messages[-1].text.startswith("la la")


async def under_google_adk(store, words):
    class Model(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            async for word in words():
                yield LlmResponse(content=types.ModelContent(word), partial=True)

    service = SessionService(store)
    app = App(name="shop", root_agent=adk.Agent(name="a", model=Model(model="m")), plugins=[service.plugin])
    runner = adk.Runner(app=app, session_service=service, auto_create_session=True)
    options = {"new_message": types.UserContent("Sing"), "run_config": RunConfig(streaming_mode=StreamingMode.SSE)}
    async for _ in runner.run_async(user_id="ann", session_id="s", **options):
        pass


@pytest.mark.parametrize("run", [under_the_agents_sdk, under_langgraph, under_pydantic_ai, under_google_adk])
async def test_cancel_stops_the_model_and_keeps_its_text(store, run):
    chat, requests, cancelled = store.conversation(ID), [], []

    async def words(*given):
        requests.append(given)
        for _ in range(2000):
            yield "la "
            await asyncio.sleep(0.01)
            if not cancelled and "la la" in str(story(chat)):
                cancelled.extend(chat.cancel())
        pytest.fail("the model was not stopped")

    await run(store, words)
    prompt, reply = story(chat)
    assert (prompt, reply[:16], len(requests)) == ("user: Sing", "assistant: la la", 1)
    assert (chat.transcript()[1]["finish"], chat.describe()["openRuns"]) == ("cancelled", [])
