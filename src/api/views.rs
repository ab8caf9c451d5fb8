//! The views of one conversation. Each can be read as it was `at` a position.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use super::error::{ApiError, ErrorKind};
use super::operation::{AsOf, Operation, Workload, view_of};
use crate::ai_sdk::UiPage;
use crate::{
    Anchor, ContextOptions, ConversationId, Head, Message, OpenRun, PendingCall, Position, Provider, Repair,
    Status, Store, Thinking, Tokens,
};

/// A conversation's head, summary and open runs.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Describe {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
}

/// What [`Describe`] gives.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    conversation_id: ConversationId,
    position: Position,
    head: Head,
    status: Status,
    labels: BTreeMap<String, String>,
    title: Option<String>,
    messages: usize,
    tokens: Tokens,
    cost: f64,
    open_runs: Vec<OpenRun>,
}

impl Operation for Describe {
    view_of!(Description);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            let summary = chat.summary()?;
            let Anchor { position, head, .. } = chat.anchor()?;
            Ok(Description {
                conversation_id: chat.id().clone(),
                position,
                head,
                status: summary.status,
                title: summary.title().map(str::to_owned),
                messages: summary.message_count(),
                tokens: summary.tokens,
                cost: summary.cost,
                labels: summary.labels,
                open_runs: chat.open_runs()?,
            })
        })
    }
}

/// A page of a conversation's messages.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadTranscript {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
    /// Only this many of the last messages.
    pub last: Option<usize>,
    /// Only messages that were created before this position.
    pub before: Option<u64>,
    /// Whether to give the position that created each message.
    #[serde(default)]
    pub positions: bool,
    /// Another shape than the transcript's own.
    #[serde(rename = "as")]
    pub shape: Option<TranscriptShape>,
}

/// The other shapes that a transcript can be given in.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TranscriptShape {
    /// The AI SDK's `UIMessage`s.
    Ui,
    /// The same, each with its position.
    #[serde(rename = "located-ui")]
    LocatedUi,
}

/// What [`ReadTranscript`] gives. It serializes as an array.
#[derive(Debug)]
pub enum Messages {
    /// The transcript's own messages.
    Plain(Vec<Message>),
    /// The same, each with its `position`.
    WithPositions(Vec<Message>),
    /// The AI SDK's.
    Ui(UiPage),
    /// The same, each as `{position, message}`, since a `UIMessage` has no room for that.
    UiWithPositions(UiPage),
}

impl Messages {
    /// The transcript's messages that the page is made of.
    pub fn as_slice(&self) -> &[Message] {
        match self {
            Self::Plain(messages) | Self::WithPositions(messages) => messages,
            Self::Ui(page) | Self::UiWithPositions(page) => &page.messages,
        }
    }
}

impl Serialize for Messages {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct WithPosition<'a> {
            #[serde(flatten)]
            message: &'a Message,
            position: Position,
        }

        #[derive(Serialize)]
        struct PositionedUiMessage<T> {
            position: Position,
            message: T,
        }

        match self {
            Self::Plain(messages) => messages.serialize(serializer),
            Self::WithPositions(messages) => serializer.collect_seq(
                messages.iter().map(|message| WithPosition { message, position: message.position }),
            ),
            Self::Ui(page) => page.serialize(serializer),
            Self::UiWithPositions(page) => serializer.collect_seq(
                page.located().map(|(position, message)| PositionedUiMessage { position, message }),
            ),
        }
    }
}

impl Operation for ReadTranscript {
    view_of!(Messages);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            let pages = chat.transcript().before(self.before.unwrap_or(u64::MAX));
            let messages = match self.last {
                Some(count) => pages.last(count)?,
                None => pages.all()?,
            };
            Ok(match self.shape {
                Some(TranscriptShape::Ui) => Messages::Ui(UiPage::new(chat, messages)?),
                Some(TranscriptShape::LocatedUi) => Messages::UiWithPositions(UiPage::new(chat, messages)?),
                None if self.positions => Messages::WithPositions(messages),
                None => Messages::Plain(messages),
            })
        })
    }
}

/// What happened in a conversation's runs.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadTimeline {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
}

/// What [`ReadTimeline`] gives.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NamedTimeline {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// Its timeline.
    #[serde(flatten)]
    pub timeline: crate::Timeline,
}

impl Operation for ReadTimeline {
    view_of!(NamedTimeline);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            Ok(NamedTimeline { conversation_id: chat.id().clone(), timeline: chat.timeline()? })
        })
    }
}

/// A history that a model's provider accepts.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadContext {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
    /// The provider.
    #[serde(rename = "for")]
    pub provider: Provider,
    /// The host whose own rules to meet too, for `openai-compatible`.
    pub host: Option<crate::Host>,
    /// Only the system prompt and this many of the last messages.
    pub last: Option<usize>,
    /// The most tokens that it may take.
    pub max_tokens: Option<usize>,
    /// What to do with the model's thinking.
    #[serde(default)]
    pub thinking: Thinking,
    /// Whether to add `repairs`, `pending` and, with a budget, `tokens` to the JSON, which then cannot be sent as it is.
    #[serde(default)]
    pub explain: bool,
}

/// What [`ReadContext`] gives.
#[derive(Debug)]
pub struct ProviderHistory {
    /// The history, with its repairs.
    pub context: crate::Context,
    explain: bool,
}

impl Serialize for ProviderHistory {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Explained<'a> {
            #[serde(flatten)]
            context: &'a crate::Context,
            repairs: &'a [Repair],
            pending: &'a [PendingCall],
            #[serde(skip_serializing_if = "Option::is_none")]
            tokens: Option<usize>,
        }

        let context = &self.context;
        if self.explain {
            Explained {
                context,
                repairs: &context.repairs,
                pending: &context.pending,
                tokens: context.tokens,
            }
            .serialize(serializer)
        } else {
            context.serialize(serializer)
        }
    }
}

impl Operation for ReadContext {
    view_of!(ProviderHistory);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        let mut options = ContextOptions::new(self.provider).thinking(self.thinking);
        if let Some(host) = self.host {
            options = options.host(host);
        }
        if let Some(count) = self.last {
            options = options.last(count);
        }
        if let Some(budget) = self.max_tokens {
            options = options.max_tokens(budget);
        }
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            Ok(ProviderHistory { context: chat.context(options)?, explain: self.explain })
        })
    }
}

/// The events behind a message.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Explain {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// The position to read up to.
    pub at: Option<u64>,
    /// The message's ID in the transcript.
    pub message: String,
}

/// What [`Explain`] gives.
#[derive(Debug, Serialize)]
pub struct Explanation {
    /// The positions of the events.
    pub positions: Vec<Position>,
}

impl Operation for Explain {
    view_of!(Explanation);

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        AsOf::read(store, &self.conversation_id, self.at, |chat| {
            let Some(positions) = chat.explain(&self.message)? else {
                let message = format!("`{}` has no message `{}`", chat.id(), self.message);
                return Err(ApiError::new(ErrorKind::NotFound, "not_found", message));
            };
            Ok(Explanation { positions })
        })
    }
}
