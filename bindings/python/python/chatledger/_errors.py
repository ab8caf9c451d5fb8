"""The exceptions, one class for each thing that a caller can do next."""

import json


class Error(Exception):
    """A call on a store failed.

    Attributes:
        code: The cause, such as `position_conflict`. It is the same in every language and over HTTP.
        index: The place in its batch of the event at fault, from 0.
        field: The path of the field at fault.
        position: After a `position_conflict`, where the conversation is.
        event_id: After an `outcome_unknown`, the `event_id` with which to repeat the call.
    """

    def __init__(
        self,
        message: str,
        *,
        code: str = "internal_error",
        index: int | None = None,
        field: str | None = None,
        position: int | None = None,
        event_id: str | None = None,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.index = index
        self.field = field
        self.position = position
        self.event_id = event_id


class Invalid(Error, ValueError):
    """The request is malformed, whatever the store holds. Nothing was changed."""


class TooLarge(Invalid):
    """An event or a batch is over the size limit."""


class Conflict(Error):
    """The request does not fit what the store holds. Nothing was changed."""


class Forbidden(Error):
    """The request reaches beyond its scope. Nothing was changed."""


class NotFound(Error, LookupError):
    """There is no such conversation, message or store."""


class Erased(Error):
    """The conversation was erased, and its ID cannot be used again."""


class Unsupported(Error):
    """This store cannot do that: it is closed or read-only, or the job belongs to its database."""


class Damaged(Error):
    """Stored bytes are not what was written. Restore a backup, or run `chatledger salvage`."""


class Unavailable(Error):
    """Storage failed or was busy. The call may be made again, and with an `event_id` it is never stored twice."""


_CLASSES = {
    error.__name__: error
    for error in (Invalid, TooLarge, Conflict, Forbidden, NotFound, Erased, Unsupported, Damaged, Unavailable)
}


def from_native(kind: str, details: str) -> Error:
    """The native module calls this for each error that it raises."""
    fields = json.loads(details)
    # Pickling rebuilds an exception from its positional arguments.
    return _CLASSES.get(kind, Error)(fields.pop("message"), event_id=fields.pop("eventId", None), **fields)


def bad_request(message: str) -> Invalid:
    return Invalid(message, code="bad_request")
