"""Keeps the text of a streamed run's replies as drafts."""

from collections.abc import AsyncGenerator, Callable

from agents import RunResultStreaming, StreamEvent

from .._run import reason_for
from .._threads import off_loop
from ._history import History


def recorded(history: History, result: RunResultStreaming) -> AsyncGenerator[StreamEvent, None]:
    # The run does not wait for its events to be read, so a reply may be stored before its first one is. The hooks hear
    # of a reply's end before its tools run, and the result only after.
    heard, answered = history.ended_replies, len(result.raw_responses)
    return _events(history, result, lambda: max(history.ended_replies - heard, len(result.raw_responses) - answered))


async def _events(
    history: History, result: RunResultStreaming, ended_replies: Callable[[], int]
) -> AsyncGenerator[StreamEvent, None]:
    read_replies = 0
    draft = None
    reason = None
    try:
        async for event in result.stream_events():
            if draft is not None and draft.heed_cancel():
                result.cancel()
            if event.type == "raw_response_event" and event.data.type == "response.completed":
                read_replies += 1
                draft = None
            elif event.type == "raw_response_event" and event.data.type == "response.output_text.delta":
                # Text that a guardrail may yet block must not reach the log.
                if draft is None and read_replies >= ended_replies() and not result.current_agent.output_guardrails:
                    draft = history.new_draft()
                if draft is not None:
                    await draft.awrite(event.data.delta)
            yield event
    except BaseException as error:
        reason = reason_for(error)
        raise
    finally:
        await off_loop(lambda: history.withdraw_drafts(reason))
