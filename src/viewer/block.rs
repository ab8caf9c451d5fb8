//! What the page shows of a message: a few facts, and a list of blocks.

use std::borrow::Cow;

use serde::Serialize;

use super::excerpt::{DATA_BYTES, PROSE_BYTES, TextAddress, TextStart, short};
use crate::{
    ApprovalStatus, Attachment, Message, MessageKind, Part, Position, RunOutcome, Times, Tokens, ToolOutput,
    ToolStatus, ToolUse,
};

/// A reply with more parts gets shorter previews of its calls.
const MOST_ROOMY_PARTS: usize = 32;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ShownMessage<'a> {
    id: &'a str,
    #[serde(rename = "type")]
    kind: &'static str,
    time: Times,
    is_finished: bool,
    is_cancelled: bool,
    /// Whether it failed or was cancelled, or its run has ended. Nobody is then at work on its calls.
    is_over: bool,
    /// Short words about it, such as its agent and its model.
    facts: Vec<&'a str>,
    tokens: Option<Tokens>,
    cost: Option<f64>,
    blocks: Vec<ShownPart<'a>>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
enum ShownPart<'a> {
    Text {
        text: TextStart<'a>,
    },
    Reasoning {
        text: TextStart<'a>,
    },
    /// A provider's own summary of what came before. It is empty if the provider encrypted it.
    Compaction {
        text: TextStart<'a>,
    },
    /// What the user said while the reply was being written.
    Steering {
        text: TextStart<'a>,
    },
    /// Why the message failed.
    Error {
        text: TextStart<'a>,
    },
    Tool(Box<ShownTool<'a>>),
    File(ShownFile<'a>),
}

#[derive(Debug, Serialize)]
struct ShownTool<'a> {
    name: &'a str,
    status: ToolStatus,
    approval: Option<ApprovalStatus>,
    /// Who approved or denied it.
    by: Option<&'a str>,
    /// Why it was approved or denied.
    reason: Option<&'a str>,
    input: TextStart<'a>,
    output: TextStart<'a>,
    error: Option<TextStart<'a>>,
    files: Vec<ShownFile<'a>>,
}

#[derive(Debug, Serialize)]
struct ShownFile<'a> {
    name: Option<&'a str>,
    mime: &'a str,
    uri: TextStart<'a>,
}

impl<'a> ShownMessage<'a> {
    pub fn of(message: &'a Message, has_run_ended: bool) -> Self {
        let fields = Fields::of(message);
        let text = |field, text: &'a str| ShownPart::Text { text: fields.prose(field, text) };
        let mut facts: Vec<&str> = Vec::new();
        let mut blocks = Vec::new();
        let mut tokens = None;
        let mut cost = None;
        let mut is_cancelled = false;
        let mut has_failed = false;
        let kind = match &message.kind {
            MessageKind::User { text: said, files, .. } => {
                blocks.push(text("text", said));
                for (index, file) in files.iter().flatten().enumerate() {
                    blocks.push(ShownPart::File(fields.file(&format!("file-{index}"), file)));
                }
                "user"
            }
            MessageKind::Assistant(reply) => {
                facts.extend(reply.agent.as_deref());
                facts.extend(reply.model.as_ref().map(|model| model.id.as_str()));
                tokens = reply.tokens;
                cost = reply.cost;
                is_cancelled = reply.finish.as_deref() == Some(RunOutcome::STOPPED);
                has_failed = reply.error.is_some();
                blocks.extend(reply.content.iter().enumerate().map(|(index, part)| fields.part(index, part)));
                blocks.extend(
                    reply.error.as_deref().map(|why| ShownPart::Error { text: fields.data("error", why) }),
                );
                "assistant"
            }
            MessageKind::System { text: said, .. } => {
                blocks.push(text("text", said));
                "system"
            }
            MessageKind::Synthetic { text: said, .. } => {
                blocks.push(text("text", said));
                "synthetic"
            }
            MessageKind::Shell { command, output, .. } => {
                blocks.push(ShownPart::Tool(Box::new(ShownTool {
                    name: "shell",
                    status: if message.finished { ToolStatus::Completed } else { ToolStatus::Running },
                    approval: None,
                    by: None,
                    reason: None,
                    input: fields.data("command", command),
                    output: fields.data("output", output),
                    error: None,
                    files: Vec::new(),
                })));
                "shell"
            }
            MessageKind::Compaction { reason, summary, recent, .. } => {
                facts.push(reason);
                blocks.extend([text("summary", summary), text("recent", recent)]);
                "compaction"
            }
            MessageKind::AgentSwitched { agent, .. } => {
                facts.push(agent);
                "agent-switched"
            }
            MessageKind::ModelSwitched { model, .. } => {
                facts.push(&model.id);
                "model-switched"
            }
        };
        let facts = facts.into_iter().map(short).collect();
        Self {
            id: short(&message.id),
            kind,
            time: message.time,
            is_finished: message.finished,
            is_cancelled,
            is_over: has_failed || is_cancelled || has_run_ended,
            facts,
            tokens,
            cost,
            blocks,
        }
    }

    pub fn excerpts(&self) -> Vec<&TextStart<'a>> {
        let mut excerpts = Vec::new();
        for block in &self.blocks {
            match block {
                ShownPart::Text { text }
                | ShownPart::Reasoning { text }
                | ShownPart::Compaction { text }
                | ShownPart::Steering { text }
                | ShownPart::Error { text } => excerpts.push(text),
                ShownPart::File(file) => excerpts.push(&file.uri),
                ShownPart::Tool(tool) => {
                    excerpts.extend([&tool.input, &tool.output]);
                    excerpts.extend(&tool.error);
                    excerpts.extend(tool.files.iter().map(|file| &file.uri));
                }
            }
        }
        excerpts
    }
}

/// Makes the excerpts of one message. A field keeps its name while the message grows.
#[derive(Clone, Copy)]
struct Fields {
    position: Position,
    data_bytes: usize,
}

impl Fields {
    fn of(message: &Message) -> Self {
        // A whole agent loop may stream as one message, which is sent again with each token.
        let is_crowded =
            matches!(&message.kind, MessageKind::Assistant(reply) if reply.content.len() > MOST_ROOMY_PARTS);
        Self { position: message.position, data_bytes: if is_crowded { DATA_BYTES / 8 } else { DATA_BYTES } }
    }

    fn excerpt<'a>(self, field: &str, whole: Cow<'a, str>, most_bytes: usize) -> TextStart<'a> {
        TextStart {
            source: TextAddress::Message { position: self.position, field: field.into() },
            whole,
            most_bytes,
        }
    }

    fn prose<'a>(self, field: &str, text: &'a str) -> TextStart<'a> {
        self.excerpt(field, text.into(), PROSE_BYTES)
    }

    fn data<'a>(self, field: &str, text: impl Into<Cow<'a, str>>) -> TextStart<'a> {
        self.excerpt(field, text.into(), self.data_bytes)
    }

    fn file<'a>(self, field: &str, file: &'a Attachment) -> ShownFile<'a> {
        ShownFile {
            name: file.name.as_deref().map(short),
            mime: short(&file.mime),
            uri: self.data(field, &file.uri),
        }
    }

    fn part(self, index: usize, part: &Part) -> ShownPart<'_> {
        let field = format!("part-{index}");
        match part {
            Part::Text(passage) => ShownPart::Text { text: self.prose(&field, &passage.text) },
            Part::Reasoning(passage) => ShownPart::Reasoning { text: self.prose(&field, &passage.text) },
            Part::Compaction(passage) => ShownPart::Compaction { text: self.prose(&field, &passage.text) },
            Part::Steering(passage) => ShownPart::Steering { text: self.prose(&field, &passage.text) },
            Part::File(file) => ShownPart::File(self.file(&field, file)),
            Part::Tool(call) => ShownPart::Tool(Box::new(self.tool(&field, call))),
        }
    }

    fn tool<'a>(self, field: &str, call: &'a ToolUse) -> ShownTool<'a> {
        let state = &call.state;
        // Input that is still being written, or that never was JSON, is held as one string.
        let input = state.input.decode::<String>().map_or(state.input.as_str().into(), Cow::Owned);
        let mut files = Vec::new();
        for output in state.content.iter().flatten() {
            if let ToolOutput::File(file) = output {
                files.push(self.file(&format!("{field}-file-{}", files.len()), file));
            }
        }
        // A failed result is its own error, and is shown once.
        let output =
            Some(state.output_text()).filter(|text| state.error.as_deref() != Some(text)).unwrap_or_default();
        ShownTool {
            name: short(&call.name),
            status: state.status,
            approval: call.approval.as_ref().map(|approval| approval.status),
            by: call.approval.as_ref().and_then(|approval| approval.by.as_deref()).map(short),
            reason: call.approval.as_ref().and_then(|approval| approval.reason.as_deref()).map(short),
            input: self.data(&format!("{field}-input"), input),
            output: self.data(&format!("{field}-output"), output),
            error: state.error.as_deref().map(|why| self.data(&format!("{field}-error"), why)),
            files,
        }
    }
}
