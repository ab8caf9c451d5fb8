//! JSON that the command line and the routes both give.

use chatledger::{ConversationId, Message, Position, Timeline};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamedTimeline<'a> {
    pub conversation_id: &'a ConversationId,
    #[serde(flatten)]
    pub timeline: Timeline,
}

/// A message, and perhaps the position that created it.
#[derive(Serialize)]
pub struct Placed<'a> {
    #[serde(flatten)]
    message: &'a Message,
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<Position>,
}

impl<'a> Placed<'a> {
    pub fn all(messages: &'a [Message], with_positions: bool) -> Vec<Self> {
        messages
            .iter()
            .map(|message| Self { message, position: with_positions.then_some(message.position) })
            .collect()
    }
}
