//! Why an event was not accepted.

use std::fmt::{self, Display};

use serde::Serialize;

use super::chain::Position;
use super::id::{ConversationId, EventId};
use crate::json::{Cause, Invalid, Json, keywords};

keywords! {
    /// The rule that an event broke.
    pub enum RefusalCode {
        /// It is not JSON, or not of its family's shape.
        InvalidEvent = "invalid_event",
        /// A tool's input or result holds a key such as `password`.
        SensitiveField = "sensitive_field",
        /// It belongs to another conversation than the one that it was offered to.
        ConversationMismatch = "conversation_mismatch",
        /// Its ID already names other facts.
        EventIdConflict = "event_id_conflict",
        /// Its run has ended.
        RunTerminated = "run_terminated",
        /// It ends a run that still has an open message.
        MessageOpen = "message_open",
        /// Its message has ended.
        MessageClosed = "message_closed",
        /// It starts a message for the second time.
        MessageAlreadyStarted = "message_already_started",
        /// Its message was never started.
        MessageNotStarted = "message_not_started",
        /// Its run has already made a call with that ID.
        ToolCallRepeated = "tool_call_repeated",
        /// It answers a call that its run never made or, by its ID alone, one that is not open.
        ToolCallMissing = "tool_call_missing",
        /// Its sequence is not above the last one of its family key.
        SequenceNotIncreasing = "sequence_not_increasing",
        /// The conversation is not at the expected position, or an edit has hidden what the event rests on.
        PositionConflict = "position_conflict",
        /// The event or the batch is over the size limit.
        TooLarge = "too_large",
        /// It is nested more than 512 levels deep.
        TooDeep = "too_deep",
        /// The conversation was erased.
        ConversationErased = "conversation_erased",
        /// The fork does not match its parent, or its ID is taken.
        ForkInvalid = "fork_invalid",
        /// It decides on a call that has been decided on.
        ToolCallDecided = "tool_call_decided",
        /// Several open calls have its ID, and it does not say which is meant.
        ToolCallAmbiguous = "tool_call_ambiguous",
        /// It belongs to work that began before the conversation was deleted.
        ConversationDeleted = "conversation_deleted",
        /// It would reach beyond the [scope](crate::Store::scope) that it was offered to.
        Forbidden = "forbidden",
    }
}

/// A refused event: the rule, the event and the field. It never repeats a payload's values.
///
/// A refusal changes nothing, so the same event may be offered again later.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal(Box<RefusalDetails>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct RefusalDetails {
    code: RefusalCode,
    reason: String,
    field: Option<String>,
    event: Option<EventId>,
    index: Option<usize>,
    position: Option<Position>,
}

impl Refusal {
    /// The rule that was broken.
    pub fn code(&self) -> RefusalCode {
        self.0.code
    }

    /// The path of the field at fault, such as `event.facts.text`.
    pub fn field(&self) -> Option<&str> {
        self.0.field.as_deref()
    }

    /// The event's ID, if it could be read.
    pub fn event_id(&self) -> Option<&EventId> {
        self.0.event.as_ref()
    }

    /// The event's place in its batch, from 0.
    pub fn index(&self) -> Option<usize> {
        self.0.index
    }

    /// With [`RefusalCode::PositionConflict`], the position that the conversation is at.
    pub fn position(&self) -> Option<Position> {
        self.0.position
    }

    #[cold]
    pub(crate) fn new(code: RefusalCode, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self(Box::new(RefusalDetails { code, reason, field: None, event: None, index: None, position: None }))
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::new(RefusalCode::InvalidEvent, reason)
    }

    pub(crate) fn forbidden(reason: impl Into<String>) -> Self {
        Self::new(RefusalCode::Forbidden, reason)
    }

    pub(crate) fn too_large(what: &str, limit_bytes: usize) -> Self {
        Self::new(RefusalCode::TooLarge, format!("the {what} is over the limit of {limit_bytes} bytes"))
    }

    pub(crate) fn position_conflict(expected: Position, current: Position) -> Self {
        let reason = format!("the conversation is at position {current}, not {expected}");
        let mut refusal = Self::new(RefusalCode::PositionConflict, reason);
        refusal.0.position = Some(current);
        refusal
    }

    /// For work that began at `since`, and rests on a message that has been hidden since.
    pub(crate) fn taken_back(since: Position, current: Position) -> Self {
        let reason = format!("an edit after position {since} has hidden a message that this rests on");
        let mut refusal = Self::new(RefusalCode::PositionConflict, reason);
        refusal.0.position = Some(current);
        refusal
    }

    pub(crate) fn conversation_deleted(conversation: &ConversationId) -> Self {
        Self::new(RefusalCode::ConversationDeleted, format!("`{conversation}` was deleted after this began"))
    }

    pub(crate) fn in_field(mut self, path: impl Into<String>) -> Self {
        self.0.field = Some(path.into());
        self
    }

    pub(crate) fn of_event(mut self, id: &EventId) -> Self {
        self.0.event = Some(id.clone());
        self
    }

    /// Says where, ahead of the reason.
    pub(crate) fn after(mut self, place: impl Display) -> Self {
        self.0.reason = format!("{place}: {}", self.0.reason);
        self
    }

    /// Makes the IDs that its reason quotes relative, unless it is about the whole IDs in an event.
    pub(crate) fn without_prefix(mut self, prefix: &str) -> Self {
        if !matches!(self.0.code, RefusalCode::Forbidden | RefusalCode::ConversationMismatch) {
            self.0.reason = self.0.reason.replace(&format!("`{prefix}"), "`");
        }
        self
    }

    pub(crate) fn at_index(mut self, index: usize) -> Self {
        self.0.index = Some(index);
        self
    }
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}: {}", self.0.code, self.0.reason)?;
        self.0.event.as_ref().map_or(Ok(()), |id| write!(formatter, " (event {id})"))
    }
}

impl std::error::Error for Refusal {}

impl From<Invalid> for Refusal {
    fn from(invalid: Invalid) -> Self {
        let code = match invalid.cause() {
            Cause::Malformed => RefusalCode::InvalidEvent,
            Cause::TooDeep => RefusalCode::TooDeep,
            Cause::TooLarge => RefusalCode::TooLarge,
            Cause::SensitiveKey => RefusalCode::SensitiveField,
        };
        let mut refusal = Self::new(code, invalid.to_string());
        refusal.0.field = invalid.field().map(str::to_owned);
        refusal
    }
}

/// The constructors that users call, whose error is the one that an event would get.
impl Json {
    /// Reads JSON text. Refuses a key that is repeated in one object, and more than 512 levels of nesting.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        Ok(Self::checked(text)?)
    }

    /// Serializes a value, under the rules of [`Json::parse`].
    pub fn of(value: &(impl Serialize + ?Sized)) -> Result<Self, Refusal> {
        let text =
            serde_json::to_string(value).map_err(|error| Refusal::invalid(format!("not JSON: {error}")))?;
        Self::parse(&text)
    }
}
