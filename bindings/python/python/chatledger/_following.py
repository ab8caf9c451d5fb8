"""Reading from a native handle that waits for news."""

import time
from collections.abc import Callable, Iterator
from typing import Any

from . import _json

# Each wait ends this soon, so that Ctrl-C and a cancelled task are heard.
_POLL_SECONDS = 0.1


def pages(next_page: Callable[[float], str | None], timeout: float | None) -> Iterator[list[Any]]:
    """Gives a page after each wait, be it empty, until there is none or nothing has come for `timeout` seconds."""
    wait = _POLL_SECONDS if timeout is None else min(_POLL_SECONDS, timeout)
    quiet_since = time.monotonic()
    while (text := next_page(wait)) is not None:
        page = _json.decode(text)
        if not page and timeout is not None and time.monotonic() - quiet_since >= timeout:
            return
        yield page
        if page:
            quiet_since = time.monotonic()
