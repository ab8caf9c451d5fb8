import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

from chatledger._connection import Connection

TESTS = Path(__file__).parent


def story(chat):
    """A transcript in short: what each message says, and each call with its status."""
    lines = []
    for message in chat.transcript():
        if message["type"] != "assistant":
            lines.append(f"{message['type']}: {message.get('text')}")
        for part in message.get("content", []):
            if part["type"] == "tool":
                lines.append(f"{part['name']}: {part['state']['status']}")
            elif part["type"] == "text":
                lines.append(f"assistant: {part['text']}")
    return lines


def python(code, *args, **options):
    """Starts a program that can import the tests' modules."""
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.Popen(command, cwd=TESTS, text=True, stdout=subprocess.PIPE, **options)


def run_until_killed(code, *args, **options):
    with python(code, *args, **options) as child:
        child.communicate(timeout=300)
    assert child.returncode == -signal.SIGKILL


def kill_when(condition, code, *args, **options):
    """Kills a program, with those that it has started, once something is true."""
    with python(code, *args, start_new_session=True, **options) as child:
        try:
            deadline = time.monotonic() + 120
            while not condition():
                assert child.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
        finally:
            if child.poll() is None:
                os.killpg(child.pid, signal.SIGKILL)


def die():
    signal.raise_signal(signal.SIGKILL)


def files_holding(place, text):
    return [path for path in place.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@contextlib.contextmanager
def traffic():
    """Gathers the size of each request to a store with its answer, which tells a cost without timing it."""
    sizes, send = [], Connection.send

    def measured(connection, operation, request):
        answer = send(connection, operation, request)
        sizes.append(len(request) + len(repr(answer)))
        return answer

    with mock.patch.object(Connection, "send", measured):
        yield sizes
