"""A reply while it streams, before its framework has saved it.

Frameworks save whole messages, so a crash would lose the one that was under way. An adapter therefore records the text
as a run with one streamed message, its *draft*. The framework's own message takes the draft's place, and a draft that
gets no successor is withdrawn. So only a crash or a `cancel` leaves one in the transcript.
"""

import contextlib
import os
import threading
from collections.abc import Iterator

from ._connection import logger
from ._conversation import Conversation
from ._errors import Conflict, Error, NotFound
from ._history import DRAFT_PREFIX, Batch
from ._run import CANCELLED, LiveReply, Run
from ._threads import off_loop

# The saves that are under way in this process: each one's conversation, and the drafts that wait for it.
_saves: dict[object, tuple[str, set["Draft"]]] = {}


@contextlib.contextmanager
def saving(chat: Conversation) -> Iterator[None]:
    """Has drafts hold their text back. A save starts over if anything is written meanwhile, and so might never end."""
    save = object()
    _saves[save] = (chat.whole_id, set())
    try:
        yield
    finally:
        for draft in list(_saves.pop(save)[1]):
            draft._queue()


class Draft:
    """It stores nothing until it gets text, and never fails the framework's run. Any thread may use it."""

    def __init__(self, chat: Conversation, agent: str) -> None:
        # The application's handle may remember a context that it has read, which this reply does not answer.
        self._chat = Conversation(chat._connection, chat.id)
        self._agent = agent
        self._lock = threading.Lock()
        self._run: Run | None = None
        self._reply: LiveReply | None = None
        self._pieces: list[str] = []
        self._queued = 0
        self._is_over = False
        self.was_stopped = False
        self.id = DRAFT_PREFIX + os.urandom(16).hex()

    def heed_cancel(self) -> bool:
        """True once, after its run was cancelled. The caller must then stop its framework. It does not block."""
        run = self._run
        if self.was_stopped or run is None or not run.should_stop() or run is not self._run:
            return False
        self.was_stopped = self._is_over = True
        return True

    def write(self, text: str) -> None:
        """Only the first text waits for the disk."""
        if self._is_over or not text:
            return
        with self._lock, self._forgiving():
            if self._reply is None and not self._is_over:
                self._start()
            self._pieces.append(text.encode(errors="replace").decode())
        waiting = next((drafts for chat_id, drafts in list(_saves.values()) if chat_id == self._chat.whole_id), None)
        if waiting is None:
            self._queue()
        else:
            waiting.add(self)

    def _start(self) -> None:
        self._run = self._run or self._chat.start_run(self._agent)
        self._reply = self._run.message(message_id=self.id)
        self._queued = 0

    def _queue(self) -> None:
        with self._lock, self._forgiving():
            if self._run is not None and self._reply is not None:
                self._reply.text("".join(self._pieces[self._queued :]))
                self._queued = len(self._pieces)

    def move_to_end(self) -> None:
        """For a draft that was begun before the messages which it follows were saved.

        It stays in its run, since a new one would miss a `cancel` that this one has yet to hear.
        """
        with self._lock, self._forgiving():
            if self._run is None or self._reply is None or self.was_stopped:
                return
            # The run is set aside meanwhile: if it ends here, nobody must take that for a cancellation.
            run, self._run = self._run, None
            try:
                self._reply.finish()
                self._run = run
            except Conflict:
                # The save took back the run's question, which ended the run. The draft goes on in a new one.
                self._is_over = False
            earlier, self.id = self.id, DRAFT_PREFIX + os.urandom(16).hex()
            self._start()
            # The save may have hidden it already.
            with contextlib.suppress(NotFound):
                self._chat.hide(earlier)
        self._queue()

    async def awrite(self, text: str) -> None:
        if self._reply is None and not self._is_over:
            await off_loop(lambda: self.write(text))
        else:
            self.write(text)

    def end(self, reason: str | None = None) -> None:
        """Ends its run, as failed if there is a reason. The text stays in the transcript."""
        self._is_over = True
        reason = CANCELLED if self.was_stopped else reason
        self._queue()
        with self._lock, self._forgiving():
            run, self._run = self._run, None
            if run is not None:
                run.complete() if reason is None else run.fail(reason)

    def give_way(self, batch: Batch) -> None:
        """Has the batch that brings its successor hide it. Call `end` before reading a position to commit that at."""
        if self._reply is not None:
            batch.hide(self.id)

    def withdraw(self, reason: str | None = None) -> None:
        """Ends and hides it, since it gets no successor. A cancelled reply keeps its text."""
        self.end(reason)
        if not self.was_stopped:
            self.hide()

    def hide(self) -> None:
        if self._reply is not None:
            with self._forgiving():
                self._chat.hide(self.id)

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        try:
            yield
        except Error as error:
            self._is_over = True
            # These say that it is hidden already, or that its question or its conversation is gone.
            if not isinstance(error, Conflict | NotFound):
                logger.warning("a reply in %r is not recorded as it streams: %s", self._chat.id, error)
