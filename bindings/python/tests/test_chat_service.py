"""The manual's chat service, under uvicorn with several workers, against a scripted model."""

import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import chatledger
import httpx
import provider as streams
import pytest
from helpers import TESTS, files_holding

EXAMPLE = TESTS.parents[2] / "docs/examples/chat_service"


@contextmanager
def service(place, provider, workers):
    environment = {"CHATLEDGER_STORE": str(place), "MODEL": "m", "PYTHONDONTWRITEBYTECODE": "1"}
    environment |= {"ANTHROPIC_BASE_URL": provider.url, "ANTHROPIC_API_KEY": "none"}
    # Connections wait in the socket's queue until a worker is up.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = ["--fd", str(listener.fileno()), "--workers", str(workers), "--timeout-worker-healthcheck", "120"]
        command = [sys.executable, "-m", "uvicorn", "app:app", "--log-level", "warning", *options]
        with subprocess.Popen(command, cwd=EXAMPLE, env=os.environ | environment, pass_fds=[listener.fileno()]) as app:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                app.terminate()


class Model:
    """Echoes a prompt, asks for a refund when told to, and stalls in a story until the test is over."""

    def __init__(self):
        self.test_is_over = threading.Event()

    def __call__(self, request):
        content = request["messages"][-1]["content"]
        last = {"text": content} if isinstance(content, str) else content[-1]
        id = f"msg_{len(request['messages'])}"
        if last.get("type") == "tool_result":
            yield from streams.anthropic(["Not done." if last.get("is_error") else "Done."], None, id)
        elif "refund" in last["text"]:
            yield from streams.anthropic(["One moment."], ("call_1", "refund", {"order": "7"}), id)
        elif "story" in last["text"]:
            yield from list(streams.anthropic(["Once upon"], None, id))[:3]
            self.test_is_over.wait()
        else:
            yield from streams.anthropic(["You said: ", last["text"]], None, id)


@pytest.fixture
def urls(place, provider):
    """Two services on one store, so that a test can tell for sure that a request goes to another process."""
    model = provider.script = Model()
    with service(place, provider, workers=2) as first, service(place, provider, workers=1) as second:
        yield first, second
        model.test_is_over.set()


@contextmanager
def visitor(url):
    with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
        assert "Forget me" in client.get("/").text
        yield client


def said(client, id):
    messages = client.get(f"/chats/{id}").json()["messages"]
    return [part.get("text") or part["state"]["status"] for it in messages for part in it.get("content", [it])]


def test_users_chat_stop_approve_search_and_are_forgotten_apart(urls, place):
    first, second = urls
    with visitor(first) as ann, visitor(first) as bob:
        assert httpx.get(f"{first}/chats", trust_env=False).status_code == 401

        # Both choose the same ID.
        assert ann.post("/chats/one/messages", json={"text": "Zanzibar"}).text == "You said: Zanzibar"
        assert bob.post("/chats/one/messages", json={"text": "Zagreb"}).text == "You said: Zagreb"
        assert said(ann, "one") == ["Zanzibar", "You said: Zanzibar"]
        assert bob.get("/chats").json() == [{"id": "one", "text": "Zagreb"}]
        assert {hit["text"] for hit in ann.get("/chats?q=za").json()} == {"Zanzibar", "You said: Zanzibar"}

        with ann.stream("POST", "/chats/two/messages", json={"text": "Tell a story"}) as response:
            text = response.iter_text()
            assert next(text) == "Once upon"
            bob.post(f"{second}/chats/two/stop")
            with chatledger.open(place) as store:
                assert "cancel" not in "".join(store.export())
            assert ann.post(f"{second}/chats/two/stop").status_code == 204
            assert list(text) == []
        assert said(ann, "two") == ["Tell a story", "Once upon"]

        for id, approved, outcome in (("yes", True, ["completed", "Done."]), ("no", False, ["error", "Not done."])):
            ann.post(f"/chats/{id}/messages", json={"text": "A refund, please"})
            [call] = ann.get(f"/chats/{id}").json()["approvals"]
            decision = {"id": call["id"], "position": call["position"], "approved": approved}
            assert bob.post(f"/chats/{id}/decisions", json=decision).status_code == 409
            with ThreadPoolExecutor() as pool:
                clicks = [pool.submit(ann.post, f"{url}/chats/{id}/decisions", json=decision) for url in urls]
            assert sorted(click.result().status_code for click in clicks) == [200, 409]
            assert said(ann, id) == ["A refund, please", "One moment.", *outcome]
        assert [row["id"] for row in ann.get("/chats").json()] == ["no", "yes", "two", "one"]

        export = ann.get("/me").text
        assert "Zanzibar" in export and "Zagreb" not in export
        assert len({json.loads(line)["conversationId"] for line in export.splitlines()}) == 4

        cookies = httpx.Cookies(ann.cookies)
        with ann.stream("POST", "/chats/late/messages", json={"text": "A story of Zanzibar"}) as response:
            text = response.iter_text()
            next(text)
            assert ann.delete(f"{second}/me").status_code == 204
            with suppress(StopIteration):
                next(text)
        ann.cookies = cookies
        assert ann.get("/chats").json() == ann.get("/chats?q=za").json() == []
        assert files_holding(place, "Zanzibar") == []
        assert said(bob, "one") == ["Zagreb", "You said: Zagreb"]
