//! What the adapters of LangGraph share; see [`crate::graph`]. No operation here writes.

use serde::Deserialize;

use super::error::ApiError;
use super::operation::{AsOf, Operation, Workload, view_of};
use crate::graph::{Change, Edited, Mirror, Numbers, Outcome, Pooled};
use crate::{ConversationId, Position, Store};

/// A list of messages with the edits that others have made to its transcript, or `null` if there are none.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct EditList {
    conversation_id: ConversationId,
    list: Numbers,
}

impl Operation for EditList {
    type Output = Option<Vec<Edited>>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        Ok(Mirror::read(&store.conversation(&self.conversation_id)?)?.edited(&self.list)?)
    }
}

/// The events that bring a transcript into step with a new list of messages.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct FollowList {
    conversation_id: ConversationId,
    change: Change,
}

impl Operation for FollowList {
    type Output = Outcome;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Outcome, ApiError> {
        Ok(Mirror::read(&store.conversation(&self.conversation_id)?)?.follow(&self.change)?)
    }
}

/// Entries of a pool, with the values that they refer to.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ReadPool {
    conversation_id: ConversationId,
    at: Option<u64>,
    /// What its keys begin with.
    pool: String,
    numbers: Numbers,
}

impl Operation for ReadPool {
    view_of!(Pooled);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            Ok(Pooled::read(chat, &self.pool, self.numbers)?)
        })
    }
}
