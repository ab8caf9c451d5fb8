//! The parts of an assistant's message.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::original::Original;
use super::times::Times;
use crate::event::{Position, Timestamp, words};
use crate::json::{Json, Text};
use crate::message::{Approval, Attachment, ToolOutput};
use crate::projection::routing::ResultPlace;

/// One item of a [`Reply`](super::Reply)'s content.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Part {
    /// What the model said.
    Text(Passage),
    /// What it thought.
    Reasoning(Passage),
    /// A call, with its result if there is one.
    Tool(Box<ToolUse>),
    /// A file that it made, such as an image.
    File(Box<Attachment>),
    /// The summary that its provider made of the conversation before it. The text is empty if that is encrypted.
    Compaction(Passage),
    /// What the user said while it was being written.
    Steering(Passage),
}

impl Part {
    pub(crate) fn tool(&self) -> Option<&ToolUse> {
        if let Self::Tool(tool) = self { Some(tool) } else { None }
    }

    pub(super) fn tool_mut(&mut self) -> Option<&mut ToolUse> {
        if let Self::Tool(tool) = self { Some(tool) } else { None }
    }

    #[inline]
    pub(super) fn passage_mut(&mut self) -> Option<&mut Passage> {
        if let Self::Text(passage) | Self::Reasoning(passage) = self { Some(passage) } else { None }
    }
}

/// A stretch of text or of reasoning.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Passage {
    /// The ID that session events gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The text so far.
    pub text: Text,
    /// A provider's own data on it, such as `{"anthropic": {"signature": ...}}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_metadata: Option<Json>,
    /// When reasoning began and ended. Text has no times.
    #[serde(skip_serializing_if = "Times::is_empty")]
    pub time: Times,
    /// False while it streams, and for good if it was cut off. Not serialized.
    #[serde(skip)]
    pub finished: bool,
}

impl Passage {
    /// Only a passage that has a start time gets an end time.
    pub(super) fn finish(&mut self, now: Option<Timestamp>) {
        self.finished = true;
        self.time.completed = self.time.created.and(now);
    }
}

/// A model's call of a tool.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ToolUse {
    /// The call's ID. Models do reuse them.
    pub id: String,
    /// The tool.
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) provider: Option<ProviderNotes>,
    /// Its input and its outcome.
    pub state: ToolState,
    /// Whether it may run, if anybody was asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval: Option<Approval>,
    /// When the model began the call, when it was run, and when it was settled.
    #[serde(skip_serializing_if = "Times::is_empty")]
    pub time: Times,
    /// Whether the model gave it no ID, and the store made one up.
    #[serde(skip)]
    pub(crate) has_made_up_id: bool,
    /// Whether its tool or its input has changed since somebody was last asked about it.
    #[serde(skip)]
    pub(super) has_outgrown_approval: bool,
    /// The position that made the call, or of the new version that last changed its tool or its input. Not serialized.
    #[serde(skip)]
    pub position: Position,
    /// Its results, of which only the last can be final.
    #[serde(skip)]
    pub(crate) outcomes: Vec<ResultSource>,
    #[serde(skip)]
    pub(super) overwritten: Vec<OverwrittenState>,
}

/// What a partial result had made of a call's state, kept in case the result that followed it is popped.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct OverwrittenState {
    pub by: Position,
    pub state: ToolState,
}

impl ToolUse {
    pub(super) fn new(id: &str, name: &str, state: ToolState, time: Times, position: Position) -> Self {
        Self {
            id: id.to_owned(),
            name: name.to_owned(),
            provider: None,
            state,
            time,
            position,
            outcomes: Vec::new(),
            approval: None,
            has_made_up_id: false,
            has_outgrown_approval: false,
            overwritten: Vec::new(),
        }
    }

    /// Whether the model's provider ran the tool, and not the application.
    pub fn provider_executed(&self) -> bool {
        self.provider.as_ref().is_some_and(|provider| provider.executed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProviderNotes {
    pub executed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_metadata: Option<Json>,
}

/// One result that a call got.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ResultSource {
    /// It came in one block with the call.
    WithTheCall,
    /// It came in a streamed, a session or a `call` event.
    Event(Position),
    /// It is the block of that index in a provider's message.
    Block(Arc<Original>, u32),
}

impl ResultSource {
    pub fn place(&self) -> Option<ResultPlace> {
        match self {
            Self::WithTheCall => None,
            Self::Event(position) => Some(ResultPlace { position: *position, block: 0 }),
            Self::Block(original, block) => Some(ResultPlace { position: original.position, block: *block }),
        }
    }
}

words! {
    /// How far a tool call has come.
    pub enum ToolStatus {
        /// The model is still writing its input.
        Pending = "pending",
        /// It was made, and has no final result.
        Running = "running",
        Completed = "completed",
        Error = "error",
    }
}

/// A call's input and outcome. Which fields have a value depends on the status and on the family.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolState {
    /// How far it has come.
    pub status: ToolStatus,
    /// Its arguments. While it is pending, a string of their text.
    pub input: Json,
    /// The output as an object, from session events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structured: Option<Json>,
    /// The output as text and files, from session and `message` events.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub content: Option<Vec<ToolOutput>>,
    /// Files to which opencode moved a long output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output_paths: Option<Vec<String>>,
    /// The output as any JSON, from `content` events and from tools that the provider ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Json>,
    /// Why it failed. It serializes as `{type: "unknown", message}`.
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "failure")]
    pub error: Option<String>,
}

impl ToolState {
    pub(super) fn new(status: ToolStatus, input: Json) -> Self {
        Self { status, input, structured: None, content: None, output_paths: None, result: None, error: None }
    }

    /// The output as text, whichever field holds it: the texts of `content`, else `result`, else `structured`.
    pub fn output_text(&self) -> Cow<'_, str> {
        let content = self.content.as_deref().unwrap_or_default();
        let texts = content.iter().filter_map(|output| match output {
            ToolOutput::Text { text } => Some(text.as_str()),
            ToolOutput::File(_) => None,
        });
        let structured = self.structured.as_ref().filter(|json| json.as_str() != "{}");
        match self.result.as_ref().or(structured) {
            Some(json) if content.is_empty() => {
                json.decode::<String>().map_or(json.as_str().into(), Cow::Owned)
            }
            _ => texts.collect::<Vec<_>>().join("\n").into(),
        }
    }
}

/// Writes an error as opencode does.
pub(super) fn failure<S: Serializer>(message: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map([("type", Some("unknown")), ("message", message.as_deref())])
}
