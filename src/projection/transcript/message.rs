//! The messages of a transcript. They serialize in the shapes of opencode's messages API.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::original::{Original, SourceBlocks};
use super::part::{Part, failure};
use super::times::Times;
use crate::event::{Model, Position, RunId};
use crate::json::{Json, Text};
use crate::message::{Amount, Attachment, Tokens};

/// One message of a [`Transcript`](super::Transcript), whichever family its events are of.
///
/// It serializes, with `serde_json` only, as `{id, type, ..., time, metadata}`. Keys with no value are left out.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Message {
    /// The ID that its events gave it. It need not be unique; an ID names the last message that has it.
    pub id: String,
    /// Its `type`, and what it says.
    #[serde(flatten)]
    pub kind: MessageKind,
    /// When it began and ended.
    #[serde(skip_serializing_if = "Times::is_empty")]
    pub time: Times,
    /// The `metadata` of the session event that made it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Json>,
    /// Whether a secret was masked in one of its events, so that nothing proves what it says. Serialized only if so.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub redacted: bool,
    /// The position of the event that made it. Not serialized.
    #[serde(skip)]
    pub position: Position,
    /// False while a reply, a shell command or a compaction has had no closing event. Not serialized.
    #[serde(skip)]
    pub finished: bool,
    /// The last position that changed what a model is told of it.
    #[serde(skip)]
    pub(crate) changed: Position,
    /// A user's or system message as its provider had it.
    #[serde(skip)]
    pub(crate) original: Option<Arc<Original>>,
}

/// The type of a [`Message`], with its content.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum MessageKind {
    /// What the user said.
    #[non_exhaustive]
    User {
        /// The text. Several blocks are a line apart.
        text: String,
        /// Images and other files.
        #[serde(skip_serializing_if = "Option::is_none")]
        files: Option<Vec<Attachment>>,
        /// The agents that the prompt mentions: `[{name, source?}]`.
        #[serde(skip_serializing_if = "Option::is_none")]
        agents: Option<Json>,
    },
    /// What the model said and did.
    Assistant(Box<Reply>),
    /// Instructions to the model.
    #[non_exhaustive]
    System {
        /// The text.
        text: String,
    },
    /// Text that the application sent in the user's place.
    #[non_exhaustive]
    Synthetic {
        /// The opencode session.
        #[serde(rename = "sessionID")]
        session_id: String,
        /// The text.
        text: String,
    },
    /// A command that the user ran.
    #[non_exhaustive]
    Shell {
        /// Ties its end to its start.
        #[serde(rename = "callID")]
        call_id: String,
        /// The command line.
        command: String,
        /// What it printed.
        output: String,
    },
    /// A summary that stands in for all before it when the model is next called.
    #[non_exhaustive]
    Compaction {
        /// `auto` or `manual`.
        reason: String,
        /// The summary.
        summary: Text,
        /// The latest exchanges, which it does not cover.
        recent: String,
        /// Whether it is still being written, and so replaces nothing yet.
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        streaming: bool,
    },
    /// Another agent took over.
    #[non_exhaustive]
    AgentSwitched {
        /// Its name.
        agent: String,
    },
    /// Another model took over.
    #[non_exhaustive]
    ModelSwitched {
        /// The model.
        model: Model,
    },
}

/// An assistant's message.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Reply {
    /// The opencode agent that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// The model that wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
    /// Its text, reasoning, files and tool calls, in order.
    pub content: Vec<Part>,
    /// opencode's snapshots of the working tree: `{start?, end?, files?}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Json>,
    /// Why the model stopped, in the producer's words; `error` if the message failed, and `cancelled` if it was
    /// stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finish: Option<String>,
    /// What it cost, in the producer's currency.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "amount")]
    pub cost: Option<f64>,
    /// The tokens that it took.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tokens: Option<Tokens>,
    /// Why it failed. It serializes as `{type: "unknown", message}`.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "failure")]
    pub error: Option<String>,
    /// The run of a streamed message, or the one that a `message` event names. Not serialized.
    #[serde(skip)]
    pub run_id: Option<RunId>,
    /// At least one.
    #[serde(skip)]
    pub(crate) rounds: Vec<Round>,
    /// The block of the last provider's summary that it was given, which a window sends when it leaves the rest out.
    #[serde(skip)]
    pub(crate) summary: Option<SourceBlocks>,
}

/// The parts that one call of the model gave. A streamed message that goes on after a result has several.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Round {
    /// The index of its first part.
    pub first: usize,
    pub position: Position,
    /// What it came as, if it came whole. In some formats that is several messages.
    pub sources: Vec<SourceBlocks>,
}

impl Reply {
    /// The one provider's message that all of it came as, if there is one.
    pub(crate) fn sole_original(&self) -> Option<&Original> {
        let original = &self.rounds.first()?.sources.first()?.original;
        let is_of_it =
            |round: &Round| matches!(&round.sources[..], [only] if Arc::ptr_eq(&only.original, original));
        self.rounds.iter().all(is_of_it).then_some(original)
    }

    /// Where it began, and the tokens of the request that it answered. `None` if its usage may be the sum of several.
    pub(crate) fn sole_request(&self) -> Option<(Position, usize)> {
        let ([round], Some(tokens)) = (&self.rounds[..], self.tokens) else { return None };
        let has_own_steps = self.content.iter().filter_map(Part::tool).any(|tool| tool.provider_executed());
        let input = (tokens.input + tokens.cache_read + tokens.cache_write) as usize;
        (input > 0 && !has_own_steps).then_some((round.position, input))
    }

    /// Each round, with its parts.
    pub(crate) fn rounds(&self) -> impl Iterator<Item = (&Round, &[Part])> {
        let ends = self.rounds.iter().skip(1).map(|round| round.first).chain([self.content.len()]);
        self.rounds.iter().zip(ends).map(|(round, end)| (round, &self.content[round.first..end]))
    }
}

fn amount<S: Serializer>(number: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    number.map(Amount).serialize(serializer)
}
