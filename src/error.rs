//! The one error type, shaped by what the caller can do next.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, io};

use crate::event::{ConversationId, EventId, Refusal, RefusalCode};

/// The result of a call on a store.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a store failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An event or an ID broke a rule. Nothing was changed.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The conversation has no events.
    #[error("there is no conversation `{0}`")]
    NotFound(ConversationId),
    /// The conversation was erased, and only its tombstone can be read.
    #[error("the conversation `{0}` was erased")]
    Erased(ConversationId),
    /// These living forks share events with a conversation that was to be erased. Nothing was erased.
    #[error("living forks share its events: {}", names(.0))]
    HasForks(Vec<ConversationId>),
    /// The feed cannot go on from this cursor. Drop all that was built from it, and start again.
    #[error("the cursor cannot be honoured: {0}")]
    CursorInvalid(CursorFault),
    /// There is no store at this place, and none was to be created.
    #[error("there is no store at {0}")]
    NoStore(String),
    /// This place holds something else than a store, or a store that needs a later release. It was not touched.
    #[error("cannot use {place}: {reason}")]
    #[non_exhaustive]
    Unusable {
        /// The directory, file or database.
        place: String,
        /// What was found there.
        reason: String,
    },
    /// The store is encrypted, and no key was given. It was not touched.
    #[error("the store at {0} is encrypted, and no key was given")]
    KeyRequired(String),
    /// The key is not the store's, or the store is not encrypted. It was not touched.
    #[error("{0}")]
    WrongKey(String),
    /// Some text is no [key](crate::EncryptionKey).
    #[error("{0}")]
    InvalidKey(String),
    /// This store cannot do that: it is read-only, or the job belongs to its database.
    #[error("{0}")]
    Unsupported(String),
    /// Stored bytes are not what was written. Restore a backup, or salvage the store.
    #[error(transparent)]
    Damaged(#[from] Damage),
    /// Another process held this lock for longer than the time limit. Nothing was changed; try again.
    #[error("timed out waiting for {0}")]
    Busy(String),
    /// Storage failed, on a full disk for one. Nothing was appended; try again when the cause is gone.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The file or database.
        place: String,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// The events may or may not have been stored, and the store has tried in vain to find out. Send them again with
    /// the same IDs: each is then appended or a duplicate. [`event_id`](Self::event_id) gives an ID that the store made.
    #[error("the outcome is unknown: {0}")]
    OutcomeUnknown(Doubt),
}

impl From<crate::json::Invalid> for Error {
    fn from(invalid: crate::json::Invalid) -> Self {
        Self::Refused(invalid.into())
    }
}

impl Error {
    /// A stable name for the kind of error, as the server gives it. For a refusal it is the [`RefusalCode`].
    pub fn code(&self) -> &'static str {
        match self {
            Self::Refused(refusal) => refusal.code().as_str(),
            Self::NotFound(_) => "not_found",
            Self::Erased(_) => RefusalCode::ConversationErased.as_str(),
            Self::HasForks(_) => "has_forks",
            Self::CursorInvalid(_) => "cursor_invalid",
            Self::NoStore(_) => "no_store",
            Self::Unusable { .. } => "unusable",
            Self::KeyRequired(_) => "key_required",
            Self::WrongKey(_) => "wrong_key",
            Self::InvalidKey(_) => "invalid_key",
            Self::Unsupported(_) => "unsupported",
            Self::Damaged(_) => "damaged",
            Self::Busy(_) => "busy",
            Self::Io { .. } => "storage_error",
            Self::OutcomeUnknown(_) => "outcome_unknown",
        }
    }

    /// Whether the same call may succeed later with no change to it or to the conversation.
    ///
    /// Sending the same events again is safe, since their IDs make them duplicates if they were stored. A call such as
    /// [`user`](crate::Conversation::user) makes a new ID each time, so repeat it with this error's
    /// [`event_id`](Self::event_id), if there is one.
    pub fn is_retryable(&self) -> bool {
        matches!(self, Self::Busy(_) | Self::Io { .. } | Self::OutcomeUnknown(_))
    }

    /// After [`OutcomeUnknown`](Self::OutcomeUnknown), the ID of the first event that may have been stored. Give it to
    /// [`with_event_id`](crate::Conversation::with_event_id) to repeat the call.
    pub fn event_id(&self) -> Option<&EventId> {
        match self {
            Self::OutcomeUnknown(doubt) => doubt.event.as_ref(),
            _ => None,
        }
    }

    pub(crate) fn io(path: &Path, cause: io::Error) -> Self {
        Self::Io { place: path.display().to_string(), cause: Arc::new(cause) }
    }

    pub(crate) fn read_only() -> Self {
        Self::Unsupported("the store was opened read-only".into())
    }

    pub(crate) fn unusable(path: &Path, reason: impl Into<String>) -> Self {
        Self::Unusable { place: path.display().to_string(), reason: reason.into() }
    }
}

/// What is wrong with a cursor of [`Store::changes`](crate::Store::changes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CursorFault {
    /// It is another store's or another scope's, or no cursor at all.
    #[error("it is not one of this store")]
    Foreign,
    /// A restore or a failover has taken events that came before it.
    #[error("the store has been restored or has failed over, and may lack events that came before it")]
    Lost,
}

/// Why the outcome of a write is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    cause: String,
    event: Option<EventId>,
}

impl Doubt {
    pub(crate) fn about(self, event: Option<&EventId>) -> Self {
        Self { event: event.cloned(), ..self }
    }
}

impl<T: Into<String>> From<T> for Doubt {
    fn from(cause: T) -> Self {
        Self { cause: cause.into(), event: None }
    }
}

impl fmt::Display for Doubt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.cause)?;
        self.event.as_ref().map_or(Ok(()), |id| write!(formatter, " (event {id})"))
    }
}

/// Names the file in an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::io(path, cause))
    }
}

/// Bytes of the log that are not what was written.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file, or the table of a database.
    pub file: PathBuf,
    /// Where in a file the damaged part begins.
    pub offset: Option<u64>,
    /// The conversation that it belongs to. If that is not known, it may affect any.
    pub conversation: Option<ConversationId>,
    /// What is wrong.
    pub reason: String,
}

impl Damage {
    pub(crate) fn new(file: &Path, offset: impl Into<Option<u64>>, reason: impl Into<String>) -> Self {
        Self { file: file.to_owned(), offset: offset.into(), conversation: None, reason: reason.into() }
    }

    pub(crate) fn of(self, conversation: &ConversationId) -> Self {
        Self { conversation: Some(conversation.clone()), ..self }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = self.offset.map(|offset| format!(" at byte {offset}")).unwrap_or_default();
        write!(formatter, "{} is damaged{offset}: {}; ", self.file.display(), self.reason)?;
        match &self.conversation {
            Some(id) => write!(formatter, "it affects the conversation `{id}` and its forks"),
            None => formatter.write_str("it may affect any conversation"),
        }
    }
}

impl std::error::Error for Damage {}

fn names(ids: &[ConversationId]) -> String {
    ids.iter().map(ConversationId::as_str).collect::<Vec<_>>().join(", ")
}
