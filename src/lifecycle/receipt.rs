//! The answer to an accepted event.

use serde::Serialize;

use crate::event::{ConversationId, Position, words};

/// Says where an event stands. From a store, it means that the event is durable.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Receipt {
    /// Whether this call added the event.
    pub outcome: Outcome,
    /// Its conversation.
    pub conversation_id: ConversationId,
    /// Its position; for a duplicate, the one that it got the first time.
    pub position: Position,
}

words! {
    /// What became of an accepted event.
    pub enum Outcome {
        /// It was added.
        Appended = "appended",
        /// It was there already, and nothing changed.
        Duplicate = "duplicate",
    }
}
