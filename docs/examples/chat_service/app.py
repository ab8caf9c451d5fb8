"""A chat service in which each user sees only their own conversations.

    pip install fastapi uvicorn anthropic CHECKOUT/bindings/python
    ANTHROPIC_API_KEY=... MODEL=... uvicorn app:app --workers 4

The workers share nothing but the store, so any of them can stop a reply or decide on a call that another began.
No route checks who owns a conversation: each gets the user's scope, in which there is nobody else's.
"""

import hashlib
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

import anthropic
import chatledger
from chatledger import AsyncConversation, AsyncStore
from fastapi import Cookie, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse
from pydantic import BaseModel, Field

REFUND: anthropic.types.ToolParam = {
    "name": "refund",
    "description": "Refunds an order. The user is asked first.",
    "input_schema": {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]},
}
STATUSES = {chatledger.Invalid: 400, chatledger.NotFound: 404, chatledger.Conflict: 409, chatledger.Erased: 410}


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, AsyncStore]]:
    async with await chatledger.open_async(os.environ.get("CHATLEDGER_STORE", "history")) as store:
        yield {"store": store}


app = FastAPI(lifespan=lifespan)
model = anthropic.AsyncAnthropic()


@app.exception_handler(chatledger.Error)
async def refused(_: Request, error: chatledger.Error) -> Response:
    status = next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 503)
    return JSONResponse({"detail": error.code}, status)


async def users_scope(request: Request, session: Annotated[str | None, Cookie()] = None) -> AsyncStore:
    """Here a user is whoever holds a random cookie. Put your own sign-in in its place."""
    if not session:
        raise HTTPException(401)
    store: AsyncStore = request.state.store
    # A scope's name outlives its erasure, so it must not be personal data, nor a secret.
    return store.scope("users", hashlib.sha256(session.encode()).hexdigest()[:32])


Mine = Annotated[AsyncStore, Depends(users_scope)]


@app.get("/")
async def page(session: Annotated[str | None, Cookie()] = None) -> Response:
    response = FileResponse(Path(__file__).with_name("index.html"), headers={"cache-control": "no-store"})
    if not session:
        response.set_cookie("session", secrets.token_hex(), max_age=365 * 86400, httponly=True, samesite="lax")
    return response


@app.get("/chats")
async def sidebar(mine: Mine, q: str = "") -> list[dict[str, str]]:
    if q.strip():
        return [{"id": hit["conversationId"], "text": hit["snippet"]} for hit in await mine.search(f"{q.strip()}*")]
    return [{"id": row["conversationId"], "text": row.get("title", "")} for row in await mine.list(limit=50)]


@app.get("/chats/{id}")
async def conversation(mine: Mine, id: str) -> dict[str, Any]:
    chat = mine.conversation(id)
    calls = [
        {"id": call.id, "position": call.position, "name": call.name, "input": call.input}
        for call in await awaiting_approval(chat)
    ]
    return {"messages": await chat.transcript(last=200), "approvals": calls}


class Prompt(BaseModel):
    text: str = Field(min_length=1, max_length=100_000)


@app.post("/chats/{id}/messages")
async def send(mine: Mine, id: str, prompt: Prompt) -> Response:
    chat = mine.conversation(id)
    await chat.cancel()
    await chat.user(prompt.text)
    return StreamingResponse(reply(chat), media_type="text/plain")


@app.post("/chats/{id}/stop", status_code=204)
async def stop(mine: Mine, id: str) -> None:
    await mine.conversation(id).cancel()


class Decision(BaseModel):
    id: str
    position: int
    approved: bool


@app.post("/chats/{id}/decisions")
async def decide(mine: Mine, id: str, decision: Decision) -> Response:
    chat = mine.conversation(id)
    asked = {(call.id, call.position): call for call in await awaiting_approval(chat)}
    if (call := asked.get((decision.id, decision.position))) is None:
        raise HTTPException(409, "no such call awaits a decision")
    if decision.approved:
        # Of two clicks at once only one gets past this, so the refund is made once.
        await call.approve()
        await call.answer(f"Order {call.input.get('order')} was refunded.")
    else:
        await call.deny(reason="The user said no.")
    if await awaiting_approval(chat):
        return Response(status_code=204)
    return StreamingResponse(reply(chat), media_type="text/plain")


@app.get("/me")
async def export(mine: Mine) -> Response:
    lines = "".join(f"{line}\n" for line in await mine.export())
    return Response(lines, media_type="application/jsonl")


@app.delete("/me", status_code=204)
async def forget(mine: Mine, response: Response) -> None:
    await mine.erase(all=True, reason="the user asked")
    response.delete_cookie("session")


async def awaiting_approval(chat: AsyncConversation) -> list[chatledger.AsyncOpenCall]:
    return [call for call in await chat.open_calls() if call.approval and call.approval["status"] == "requested"]


async def reply(chat: AsyncConversation) -> AsyncIterator[str]:
    """Streams the model's text while it is recorded. Stop, or a client that leaves, ends it and keeps the text."""
    # The user may be forgotten in the middle of it.
    with suppress(chatledger.Conflict, chatledger.Erased):
        history = await chat.context("anthropic", max_tokens=100_000)
        stream = model.messages.stream(model=os.environ["MODEL"], max_tokens=4096, tools=[REFUND], **history)
        async with chat.record(stream) as events:
            async for event in events:
                if event.type == "text":
                    yield event.text
        for call in await chat.runnable_calls():
            if call.approval is None:
                await call.request_approval()
