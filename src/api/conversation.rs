//! The small operations on one conversation that an embedded store's callers need.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::error::ApiError;
use super::operation::{Operation, Right, Workload, writer};
use crate::{
    Body, Conversation, ConversationId, Custom, EventId, ImportReport, Json, Meta, Position, Provider,
    ProviderMessage, Receipt, Store,
};

/// Records facts that belong to no run. The event's time is filled in, and so is its ID unless one is given.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct RecordFacts {
    conversation_id: ConversationId,
    event_id: Option<EventId>,
    /// The position that the handle is fixed at.
    at: Option<u64>,
    /// The position at which it last read a context. A model's reply answers that history, and other facts do not.
    asked_at: Option<u64>,
    facts: GivenFacts,
}

/// In JSON, an object with one of these keys.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
enum GivenFacts {
    // Text stays JSON, which unlike a `String` can hold half a character.
    User(Json),
    System(Json),
    Message {
        format: Provider,
        message: Json,
        model: Option<String>,
        usage: Option<Json>,
        cost: Option<f64>,
        finish: Option<String>,
    },
    /// `null` removes a label.
    Labels(BTreeMap<String, Option<String>>),
    Custom {
        #[serde(rename = "type")]
        type_name: String,
        data: Json,
    },
}

impl From<GivenFacts> for Body {
    fn from(facts: GivenFacts) -> Self {
        let speech = |role, content: Json| {
            let message = crate::json::Object::new().put("role", role).put("content", &content);
            ProviderMessage::new(Provider::OpenAi, message.into_json()).into()
        };
        match facts {
            GivenFacts::User(text) => speech("user", text),
            GivenFacts::System(text) => speech("system", text),
            GivenFacts::Message { format, message, model, usage, cost, finish } => {
                ProviderMessage { model, usage, cost, finish, ..ProviderMessage::new(format, message) }.into()
            }
            GivenFacts::Labels(labels) => Meta { changes: labels.into_iter().collect() }.into(),
            GivenFacts::Custom { type_name, data } => Custom::new(type_name, data).into(),
        }
    }
}

impl RecordFacts {
    /// The handle to record with, and what to record.
    pub fn prepare(self, store: &Store) -> Result<(Conversation, Body), ApiError> {
        let facts = Body::from(self.facts);
        let asked_at =
            self.asked_at.filter(|_| matches!(&facts, Body::Message(message) if message.is_reply()));
        let at = self.at.or(asked_at).unwrap_or(u64::MAX);
        Ok((writer(store, &self.conversation_id, self.event_id)?.at(at), facts))
    }
}

impl Operation for RecordFacts {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        let (chat, facts) = self.prepare(store)?;
        Ok(chat.record(facts)?)
    }
}

/// Records a summary of the context that a package's handle has read.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct SummarizeContext {
    conversation_id: ConversationId,
    event_id: Option<EventId>,
    at: Option<u64>,
    /// As for [`RecordFacts`].
    asked_at: Option<u64>,
    summary: String,
    #[serde(default)]
    keep: usize,
}

impl Operation for SummarizeContext {
    type Output = Receipt;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipt, ApiError> {
        let chat = writer(store, &self.conversation_id, self.event_id)?.at(self.at.unwrap_or(u64::MAX));
        let began = self.at.or(self.asked_at).unwrap_or(u64::MAX);
        Ok(chat.summarize_since(began.into(), &self.summary, self.keep)?)
    }
}

/// The position of a conversation's last event, or 0 if it has none.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct LastPosition {
    conversation_id: ConversationId,
    at: Option<u64>,
}

impl Operation for LastPosition {
    type Output = Position;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Position, ApiError> {
        Ok(store.conversation(&self.conversation_id)?.at(self.at.unwrap_or(u64::MAX)).position()?)
    }
}

/// Deletes a conversation if it is at a position, and says whether it had events.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct DeleteAt {
    conversation_id: ConversationId,
    expect: u64,
}

impl Operation for DeleteAt {
    type Output = bool;
    const WORKLOAD: Workload = Workload::Write;
    const NEEDS: &[Right] = &[Right::Remove];

    fn run(self, store: &Store) -> Result<bool, ApiError> {
        Ok(store.delete_at(&self.conversation_id, self.expect.into())?)
    }
}

/// Brings a transcript up to date with the lines of Claude Code's that are kept under a prefix of its state.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct ShowClaudeCode {
    conversation_id: ConversationId,
    prefix: String,
    /// The conversation whose subagent it is.
    parent: Option<ConversationId>,
}

impl Operation for ShowClaudeCode {
    type Output = ImportReport;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<ImportReport, ApiError> {
        Ok(crate::import::show_claude_code(store, &self.conversation_id, &self.prefix, self.parent.as_ref())?)
    }
}
