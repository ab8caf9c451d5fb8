//! Transcript messages as `UIMessage`s.

use std::collections::HashMap;

use chatledger::{Attachment, Json, Message, MessageKind, Part, Passage, Position, ToolStatus, ToolUse};
use serde::Serialize;

use super::turns::reply;

/// A part, or a chunk of the stream. `null` for an optional key would make the client throw.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Item<'a> {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub strings: std::collections::BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<&'a Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<Json>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub provider_executed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message_metadata: Option<Metadata<'a>>,
}

impl<'a> Item<'a> {
    pub fn new(kind: impl Into<String>) -> Self {
        Self { kind: kind.into(), ..Self::default() }
    }

    pub fn with(mut self, key: &'static str, value: impl Into<String>) -> Self {
        self.strings.insert(key, value.into());
        self
    }

    pub fn of_call(kind: impl Into<String>, id: &str, tool: &ToolUse) -> Self {
        Self { provider_executed: tool.provider_executed(), ..Self::new(kind).with("toolCallId", id) }
    }

    /// Adds the call's output or error, if it has one.
    pub fn with_outcome(self, ToolUse { state, .. }: &ToolUse) -> Self {
        let has_content = state.content.as_ref().is_some_and(|content| !content.is_empty());
        let json = state.result.as_ref().or(state.structured.as_ref()).filter(|_| !has_content).cloned();
        match state.status {
            ToolStatus::Completed => {
                Self { output: json.or_else(|| Json::of(&state.output_text()).ok()), ..self }
            }
            ToolStatus::Error => self.with("errorText", state.error.clone().unwrap_or_default()),
            _ => self,
        }
    }
}

/// What `rewind` and paging need to know of the first transcript message behind a `UIMessage`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata<'a> {
    message_id: &'a str,
    position: Position,
}

impl<'a> Metadata<'a> {
    pub fn of(message: &'a Message) -> Self {
        Self { message_id: &message.id, position: message.position }
    }
}

#[derive(Serialize)]
pub(super) struct UiMessage<'a> {
    id: String,
    role: &'static str,
    metadata: Metadata<'a>,
    parts: Vec<Item<'a>>,
}

/// The client keeps one part for each call ID, and models do reuse them.
#[derive(Default)]
pub(super) struct CallIds(HashMap<String, usize>);

impl CallIds {
    pub fn next(&mut self, id: &str) -> String {
        let uses = *self.0.entry(id.to_owned()).and_modify(|uses| *uses += 1).or_insert(1);
        if uses == 1 { id.to_owned() } else { format!("{id}~{uses}") }
    }
}

/// A streamed message's own ID is unique only within its run.
pub(super) fn id(message: &Message) -> String {
    match reply(message).and_then(|reply| reply.run_id) {
        Some(_) => format!("{}-{}", message.id, message.position),
        None => message.id.clone(),
    }
}

pub(super) fn passage(part: &Part) -> Option<(&'static str, &Passage)> {
    match part {
        Part::Text(passage) => Some(("text", passage)),
        Part::Reasoning(passage) => Some(("reasoning", passage)),
        _ => None,
    }
}

pub(super) fn message(turn: &[Message]) -> Option<UiMessage<'_>> {
    turn.first().and_then(other).or_else(|| replies(turn))
}

fn other(message: &Message) -> Option<UiMessage<'_>> {
    let file = |file: &Attachment| {
        let part = Item::new("file").with("mediaType", &file.mime).with("url", &file.uri);
        file.name.iter().fold(part, |part, name| part.with("filename", name))
    };
    let (role, text, files) = match &message.kind {
        MessageKind::User { text, files, .. } => ("user", text.clone(), files.as_deref()),
        MessageKind::System { text, .. } => ("system", text.clone(), None),
        MessageKind::Synthetic { text, .. } => ("user", text.clone(), None),
        MessageKind::Shell { command, output, .. } => ("user", format!("$ {command}\n{output}"), None),
        _ => return None,
    };
    let parts =
        [Item::new("text").with("text", text)].into_iter().chain(files.into_iter().flatten().map(file));
    Some(UiMessage { id: id(message), role, metadata: Metadata::of(message), parts: parts.collect() })
}

fn replies(turn: &[Message]) -> Option<UiMessage<'_>> {
    let (mut parts, mut ids) = (Vec::new(), CallIds::default());
    for (message, reply) in turn.iter().filter_map(|message| Some((message, reply(message)?))) {
        parts.push(Item::new("step-start"));
        for part in &reply.content {
            if let Some((kind, passage)) = passage(part).filter(|(_, passage)| !passage.text.is_empty()) {
                let state = if passage.finished || message.finished { "done" } else { "streaming" };
                parts.push(Item::new(kind).with("text", &*passage.text).with("state", state));
            } else if let Part::Tool(tool) = part {
                let (state, input) = match tool.state.status {
                    ToolStatus::Pending => ("input-streaming", None),
                    ToolStatus::Completed => ("output-available", Some(&tool.state.input)),
                    ToolStatus::Error => ("output-error", Some(&tool.state.input)),
                    _ => ("input-available", Some(&tool.state.input)),
                };
                let part = Item::of_call(format!("tool-{}", tool.name), &ids.next(&tool.id), tool);
                parts.push(Item { input, ..part.with("state", state).with_outcome(tool) });
            }
        }
    }
    let first = turn.iter().find(|message| reply(message).is_some())?;
    Some(UiMessage { id: id(first), role: "assistant", metadata: Metadata::of(first), parts })
}
