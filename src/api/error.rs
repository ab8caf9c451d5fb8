//! Why an operation failed, in the one shape that every front end passes on.

use serde::Serialize;

use crate::error::Error;
use crate::event::{Position, Refusal, RefusalCode};

/// A failed operation. It serializes as `{"code", "message", "index"?, "field"?, "position"?, "eventId"?}`.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The class that a front end turns into a status.
    #[serde(skip)]
    pub kind: ErrorKind,
    /// The cause, for programs.
    pub code: &'static str,
    /// The cause, for people.
    pub message: String,
    /// The place in its batch of the event at fault, from 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<usize>,
    /// The path of the field at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<Box<str>>,
    /// After a `position_conflict`, where the conversation is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// After an `outcome_unknown`, the ID with which to send the request again.
    #[serde(rename = "eventId", skip_serializing_if = "Option::is_none")]
    pub event_id: Option<Box<str>>,
}

/// The classes of [`ApiError`], by what the caller can do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The request is malformed, whatever the store holds.
    Invalid,
    /// The request is over a size limit.
    TooLarge,
    /// The request does not fit what the store holds.
    Conflict,
    /// The request reaches beyond its scope or its rights.
    Forbidden,
    /// There is no such conversation, message or store.
    NotFound,
    /// The conversation was erased.
    Erased,
    /// This store cannot do that, or not with the key that it was given.
    Unsupported,
    /// Stored bytes are not what was written.
    Damaged,
    /// Storage failed or was busy. The same request may be sent again.
    Unavailable,
    /// A fault in this program.
    Internal,
}

impl ApiError {
    /// An error with none of the optional fields.
    pub fn new(kind: ErrorKind, code: &'static str, message: impl ToString) -> Self {
        Self {
            kind,
            code,
            message: message.to_string(),
            index: None,
            field: None,
            position: None,
            event_id: None,
        }
    }

    /// A request that cannot be understood.
    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(ErrorKind::Invalid, "bad_request", message)
    }

    /// A fault in this program.
    pub fn internal(message: impl ToString) -> Self {
        Self::new(ErrorKind::Internal, "internal_error", message)
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal.code() {
            RefusalCode::InvalidEvent
            | RefusalCode::SensitiveField
            | RefusalCode::TooDeep
            | RefusalCode::ConversationMismatch => ErrorKind::Invalid,
            RefusalCode::Forbidden => ErrorKind::Forbidden,
            RefusalCode::TooLarge => ErrorKind::TooLarge,
            _ => ErrorKind::Conflict,
        };
        Self {
            index: refusal.index(),
            field: refusal.field().map(Into::into),
            position: refusal.position(),
            ..Self::new(kind, refusal.code().as_str(), &refusal)
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let kind = match error {
            Error::Refused(refusal) => return refusal.into(),
            Error::NotFound(_) | Error::NoStore(_) => ErrorKind::NotFound,
            Error::Erased(_) => ErrorKind::Erased,
            Error::HasForks(_) | Error::CursorInvalid(_) => ErrorKind::Conflict,
            Error::Unusable { .. } | Error::InvalidKey(_) => ErrorKind::Invalid,
            Error::Unsupported(_) | Error::KeyRequired(_) | Error::WrongKey(_) => ErrorKind::Unsupported,
            Error::Damaged(_) => ErrorKind::Damaged,
            _ => ErrorKind::Unavailable,
        };
        Self {
            event_id: error.event_id().map(|id| id.as_str().into()),
            ..Self::new(kind, error.code(), error)
        }
    }
}
