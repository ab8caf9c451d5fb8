//! What all operations have in common.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::ApiError;
use crate::event::{ConversationId, EventId, Position};
use crate::store::{Conversation, Store};

/// A request, which knows how to answer itself.
pub trait Operation: DeserializeOwned + Send + 'static {
    /// The answer.
    type Output: Serialize + Send + 'static;

    /// What it may have to wait for.
    const WORKLOAD: Workload;

    /// What a token must allow. One that rewrites files is the operator's, unless it says otherwise.
    const NEEDS: &[Right] = match Self::WORKLOAD {
        Workload::Read | Workload::Scan => &[Right::Read],
        Workload::Write => &[Right::Write],
        Workload::Maintenance => &[Right::Administer],
    };

    /// Does the work, on the caller's thread.
    fn run(self, store: &Store) -> Result<Self::Output, ApiError>;

    /// The position that the answer was read at, if it is a view of one conversation.
    fn position(_output: &Self::Output) -> Option<Position> {
        None
    }

    /// The conversations that it has removed something from, or in a dry run would have.
    fn removed_from(_output: &Self::Output) -> &[ConversationId] {
        &[]
    }
}

/// What a token may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Read, search, follow and export.
    Read,
    /// Append and edit.
    Write,
    /// Delete, expire, erase and redact.
    Remove,
    /// Restore, and work on files. No signed token can claim it.
    #[serde(skip)]
    Administer,
}

/// The members of [`Operation`] that are the same for every view.
macro_rules! view_of {
    ($view:ty) => {
        type Output = AsOf<$view>;
        const WORKLOAD: Workload = Workload::Read;

        fn position(output: &Self::Output) -> Option<Position> {
            Some(output.position)
        }
    };
}

pub(super) use view_of;

/// What an operation may have to wait for. A front end with few threads keeps the slow kinds from taking them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// It reads what its answer needs, and waits only for the disk.
    Read,
    /// It reads the whole log, so it takes as long as the log is.
    Scan,
    /// It commits, so it may wait for another process's commit.
    Write,
    /// It rewrites files, so it may wait for minutes behind other maintenance.
    Maintenance,
}

/// A view, with the position that it was read at. It serializes as the view alone.
#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct AsOf<T> {
    /// The view.
    pub view: T,
    /// The last position that it covers.
    #[serde(skip)]
    pub position: Position,
}

impl<T> AsOf<T> {
    /// Gives `read` a handle that is pinned to one position, so that all its reads agree while writers go on.
    pub(super) fn read(
        store: &Store,
        id: &ConversationId,
        at: Option<u64>,
        read: impl FnOnce(&Conversation) -> Result<T, ApiError>,
    ) -> Result<Self, ApiError> {
        let chat = store.conversation(id)?;
        let position = chat.at(at.unwrap_or(u64::MAX)).position()?;
        Ok(Self { view: read(&chat.at(position))?, position })
    }
}

/// The same handle, in somebody's name if the request gives one.
pub(super) fn acting(chat: Conversation, by: Option<String>) -> Conversation {
    by.map_or_else(|| chat.clone(), |name| chat.by(name))
}

/// A handle for an operation that records one event, under the ID that its request gives.
pub(super) fn writer(
    store: &Store,
    id: &ConversationId,
    event_id: Option<EventId>,
) -> Result<Conversation, ApiError> {
    let chat = store.conversation(id)?;
    Ok(match event_id {
        Some(event_id) => chat.with_event_id(event_id),
        None => chat,
    })
}
