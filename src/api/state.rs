//! An application's own values by key.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::error::ApiError;
use super::operation::{AsOf, Operation, Workload, view_of, writer};
use crate::views::KeyRange;
use crate::{
    Body, Conversation, ConversationId, EventId, Json, Position, Receipt, StateChange, StateEntry, Store,
};

/// Entries of a conversation's state, in the order of their keys.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadState {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
    /// Only this key, which gives one entry or none.
    pub key: Option<String>,
    /// Only the keys that begin with this.
    pub prefix: Option<String>,
    /// Only the keys that sort before this.
    pub before: Option<String>,
    /// Only this many of the last.
    pub last: Option<usize>,
}

impl Operation for ReadState {
    view_of!(Vec<StateEntry>);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        let mut range = match (&self.key, &self.prefix) {
            (Some(_), Some(_)) => return Err(ApiError::bad_request("give `key` or `prefix`, not both")),
            (Some(key), None) => KeyRange::only(key),
            (None, prefix) => KeyRange::under(prefix.as_deref().unwrap_or_default()),
        };
        if let Some(key) = &self.before {
            range = range.before(key);
        }
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            Ok(chat.state_entries(&range, self.last.unwrap_or(usize::MAX))?)
        })
    }
}

/// Sets and removes keys of a conversation's state, in one event.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SetState {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// An ID for the event, with which the request is safe to send again.
    pub event_id: Option<EventId>,
    /// The keys to set, with their values.
    #[serde(default)]
    pub set: BTreeMap<String, Json>,
    /// The keys to remove.
    #[serde(default)]
    pub remove: Vec<String>,
}

impl SetState {
    /// The handle to record with, and what to record.
    pub(super) fn prepare(self, store: &Store) -> Result<(Conversation, Body), ApiError> {
        let mut change = StateChange::new();
        for key in self.remove {
            change = change.remove(key);
        }
        for (key, value) in self.set {
            change = change.set(key, value);
        }
        Ok((writer(store, &self.conversation_id, self.event_id)?, change.into()))
    }
}

impl Operation for SetState {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        let (chat, change) = self.prepare(store)?;
        Ok(chat.record(change)?)
    }
}

/// Masks the long values under a prefix of a conversation's state that were since replaced or removed, and gives their bytes.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct FreeState {
    conversation_id: ConversationId,
    prefix: String,
    reason: String,
}

impl Operation for FreeState {
    type Output = usize;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<usize, ApiError> {
        let chat = store.conversation(&self.conversation_id)?;
        Ok(chat.free_superseded(&self.prefix, &self.reason).map_err(chat.own_error())?)
    }
}
