//! Reading a history as it was given, and editing it.
//!
//! Each request that writes takes an `eventId`, with which it is safe to send again.

use serde::{Deserialize, Serialize, Serializer};

use super::error::ApiError;
use super::operation::{AsOf, Operation, Right, Workload, view_of, writer};
use crate::{
    ConversationId, EventId, Item, Json, Native, Position, Provider, ProviderMessage, Receipt, Store,
};

/// The messages that the views still show, as they were given.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadItems {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
    /// Only this many of the last items.
    pub last: Option<usize>,
    /// Only items whose position is below this one.
    pub before: Option<u64>,
    /// Whether to give each as `{position, format, value}`, and not as its value alone.
    #[serde(default)]
    pub positions: bool,
}

/// An item, which serializes as its value alone unless its position was asked for.
#[derive(Debug)]
pub struct ShownItem {
    item: Item,
    with_position: bool,
}

impl Serialize for ShownItem {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.with_position {
            self.item.serialize(serializer)
        } else {
            self.item.value.serialize(serializer)
        }
    }
}

impl Operation for ReadItems {
    view_of!(Vec<ShownItem>);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            let items =
                chat.items().before(self.before.unwrap_or(u64::MAX)).last(self.last.unwrap_or(usize::MAX))?;
            Ok(items.into_iter().map(|item| ShownItem { item, with_position: self.positions }).collect())
        })
    }
}

/// Hides the last item, and gives it, or `null` if there is none.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct PopItem {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// An ID for the event.
    pub event_id: Option<EventId>,
    /// As for [`ReadItems`].
    #[serde(default)]
    pub positions: bool,
}

impl Operation for PopItem {
    type Output = Option<ShownItem>;
    const WORKLOAD: Workload = Workload::Write;
    const NEEDS: &[Right] = &[Right::Read, Right::Write];

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        let item = writer(store, &self.conversation_id, self.event_id)?.existing()?.pop()?;
        Ok(item.map(|item| ShownItem { item, with_position: self.positions }))
    }
}

/// Hides a message and all after it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RewindMessages {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// An ID for the event.
    pub event_id: Option<EventId>,
    /// The transcript ID of the first message to hide.
    pub before: String,
}

impl Operation for RewindMessages {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        Ok(writer(store, &self.conversation_id, self.event_id)?.rewind(&self.before)?)
    }
}

/// Hides one message.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct HideMessage {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// An ID for the event.
    pub event_id: Option<EventId>,
    /// The message's transcript ID.
    pub message_id: String,
}

impl Operation for HideMessage {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        Ok(writer(store, &self.conversation_id, self.event_id)?.hide(&self.message_id)?)
    }
}

/// Puts a message in the place of an earlier one.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Replace {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// An ID for the event.
    pub event_id: Option<EventId>,
    /// The transcript ID of the earlier message.
    pub message_id: String,
    /// The format of `message`.
    pub format: Provider,
    /// The new message.
    pub message: Json,
    /// A framework's own form of it.
    pub native: Option<Native>,
}

impl Operation for Replace {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        let message =
            ProviderMessage { native: self.native, ..ProviderMessage::new(self.format, self.message) };
        Ok(writer(store, &self.conversation_id, self.event_id)?.replace(&self.message_id, message)?)
    }
}

/// Records a summary, which a model is then sent in the place of the earlier messages.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Summarize {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// An ID for the event.
    pub event_id: Option<EventId>,
    /// The position that was summarized. The messages that came later stay.
    pub at: Option<u64>,
    /// The summary.
    pub summary: String,
    /// How many of the last messages stay.
    #[serde(default)]
    pub keep: usize,
}

impl Operation for Summarize {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        let chat = writer(store, &self.conversation_id, self.event_id)?.at(self.at.unwrap_or(u64::MAX));
        Ok(chat.summarize(&self.summary, self.keep)?)
    }
}
