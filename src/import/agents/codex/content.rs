//! Reads an entry out of its line, as an item of the Responses API where it is speech.

use std::rc::Rc;

use serde_json::json;

use crate::error::Result;
use crate::import::agents::lines::{Lines, Reread, Span};
use crate::import::agents::title;
use crate::import::emit::{number, without};
use crate::import::report::ImportReport;
use crate::import::sessions::{Content, Loaded, Loader, Speech, text_of, time_in};
use crate::json::{Doc, Node, Object};
use crate::message::{Provider, Tokens};

/// Codex's own notes on an item, which no API takes.
const PASSTHROUGH: &str = "internal_chat_message_metadata_passthrough";
/// How a line of an output's header begins if the call failed, whatever follows.
const FAILURES: [&str; 4] =
    ["Script failed", "aborted", "unsupported call", "apply_patch verification failed"];
const EXIT_CODES: [&str; 2] = ["Process exited with code ", "Exit code: "];
/// What ends an editor's preamble.
const REQUEST_HEADINGS: [&str; 2] = ["## My request for Codex:", "## My request:"];
const END_OF_HEADER: &str = "\nOutput:\n";

/// What to make of a line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// The system prompt in a `session_meta`.
    Instructions,
    /// A `developer` or `system` message.
    Item,
    Prompt,
    /// What a subagent's parent asks of it.
    Task,
    /// A `user` item that the person did not type, or another agent's message.
    Note,
    /// The model's words.
    Answer,
    /// The model's reasoning, or a call.
    Step,
    Output {
        /// Whether an event says so. The output's header may say so too.
        has_failed: bool,
        /// The event, which has the whole of an output that was cut.
        command: Option<Span>,
    },
    Compaction {
        is_automatic: bool,
    },
    Failure,
}

pub(in crate::import) struct Source {
    pub(super) file: usize,
    pub(super) span: Span,
    pub(super) kind: Kind,
    pub(super) model: Option<Rc<str>>,
    pub(super) tokens: Option<Box<Tokens>>,
}

pub(in crate::import) struct Rollouts(pub(super) Vec<Lines>);

impl Loader for Rollouts {
    type Source = Source;

    fn load(&mut self, source: &Source, _: &mut ImportReport) -> Result<Loaded> {
        let lines = &mut self.0[source.file];
        let mut whole_output = None;
        if let Kind::Output { command: Some(command), .. } = source.kind {
            let event = lines.read(command)?;
            let output = event.root().at(&["payload", "item", "aggregated_output"]);
            whole_output = output.and_then(Node::as_str).map(String::from);
        }
        let doc = lines.read(source.span)?;
        let line = doc.root();
        let payload = line.need("payload")?;
        let text_at = |path: &[&str]| payload.at(path).map(text_of).unwrap_or_default();
        let content = match source.kind {
            Kind::Instructions => plain("system", &text_at(&["base_instructions", "text"])),
            Kind::Item => Content::Speech(speech(without(payload, &[PASSTHROUGH]))),
            Kind::Prompt => Content::Speech(prompt(payload)),
            Kind::Task => plain("user", &task(payload)),
            Kind::Note => Content::Synthetic(text_at(&["content"])),
            Kind::Answer | Kind::Step => Content::Speech(Speech {
                model: source.model.as_deref().map(str::to_owned),
                usage: source.tokens.as_deref().map(usage),
                ..speech(without(payload, &[PASSTHROUGH]))
            }),
            Kind::Output { has_failed, .. } => Content::Speech(output(payload, has_failed, whole_output)),
            Kind::Compaction { is_automatic } => {
                Content::Compaction { is_automatic, summary: text_at(&["message"]), tail: None }
            }
            Kind::Failure => Content::Failure(text_at(&["error", "message"])),
        };
        Ok(Loaded { place: source.span.place(), time: time_in(line, "timestamp"), joined_at: None, content })
    }
}

fn speech(item: Object) -> Speech {
    Speech::new(Provider::OpenAiResponses, item.into_text())
}

fn plain(role: &str, text: &str) -> Content {
    let content = [json!({"type": "input_text", "text": text})];
    Content::Speech(speech(Object::new().put("type", "message").put("role", role).put("content", content)))
}

/// The item without the text that Codex puts around each image.
fn prompt(item: Node<'_>) -> Speech {
    let is_frame = |part: &Node<'_>| {
        let Some(text) = part.text("text") else { return false };
        text == "</image>" || text == "<image>" || text.starts_with("<image name=") && text.ends_with('>')
    };
    if !item.list("content").any(|part| part.has_text("type", "input_image")) {
        return speech(without(item, &[PASSTHROUGH]));
    }
    let parts = Vec::from_iter(item.list("content").filter(|part| !is_frame(part)).map(Node::raw));
    speech(without(item, &[PASSTHROUGH, "content"]).put_raw("content", &format!("[{}]", parts.join(","))))
}

/// What the person asked for, if an editor has put a preamble before it.
pub(super) fn request_in(item: Node<'_>) -> Option<String> {
    let text = text_of(item.get("content")?);
    let (_, request) = REQUEST_HEADINGS.iter().find_map(|heading| text.rsplit_once(heading))?;
    title::of_request(request).filter(|_| text.trim_start().starts_with('#'))
}

/// The task's own words, without the lines that address it.
fn task(message: Node<'_>) -> String {
    let text = message.get("content").map(text_of).unwrap_or_default();
    let mut task = text.split_once("Payload:\n").map_or(&*text, |(_, payload)| payload).to_owned();
    for part in message.list("content").filter_map(|part| part.text("encrypted_content")) {
        // OpenAI encrypts this part, which makes it one long word. A server that does not gives the text.
        task += if part.contains(char::is_whitespace) { &part } else { "[The task is encrypted.]" };
    }
    task
}

fn output(item: Node<'_>, has_failed: bool, whole_output: Option<String>) -> Speech {
    let mut text = item.get("output").map(text_of).unwrap_or_default();
    let has_failed = has_failed || says_it_failed(&text);
    let mut was_cut = false;
    if let (Some(whole), Some((header, shown))) = (whole_output, text.split_once(END_OF_HEADER))
        && whole.len() > shown.len()
        && shown.contains("truncated")
    {
        text = format!("{header}{END_OF_HEADER}{whole}");
        was_cut = true;
    }
    // The Responses API has no way to say that a call failed. Anthropic's has, and a result of any format answers a
    // call of any other.
    if let (true, Some(call)) = (has_failed, item.text("call_id")) {
        let result = json!({"type": "tool_result", "tool_use_id": call, "content": text, "is_error": true});
        let message = Object::new().put("role", "user").put("content", [result]);
        return Speech::new(Provider::Anthropic, message.into_text());
    }
    if was_cut {
        return speech(without(item, &[PASSTHROUGH, "output"]).put("output", text));
    }
    speech(without(item, &[PASSTHROUGH]))
}

/// Only the header is read, since the command's own output may say anything.
fn says_it_failed(output: &str) -> bool {
    // Older outputs are JSON in a string.
    if output.starts_with(r#"{"output""#)
        && let Ok(doc) = Doc::parse_stored(output)
    {
        return doc
            .root()
            .get("metadata")
            .and_then(|about| number(about, "exit_code"))
            .is_some_and(|code| code != 0.0);
    }
    let header_lines = match output.split_once(END_OF_HEADER) {
        Some((header, _)) => header.lines().take(8),
        // Without a header, only Codex's own notice of a failure is short and comes first.
        None => output.lines().take(if output.starts_with("Wall time") { 2 } else { 1 }),
    };
    header_lines.into_iter().any(|line| {
        FAILURES.iter().any(|failure| line.starts_with(failure))
            || EXIT_CODES.iter().any(|label| line.strip_prefix(label).is_some_and(|code| code.trim() != "0"))
    })
}

/// Codex's input includes what was read from the cache and written to it, and its output the reasoning.
pub(super) fn tokens_of(usage: Node<'_>) -> Tokens {
    let count = |key| number(usage, key).unwrap_or(0.0).max(0.0);
    let cache_read = count("cached_input_tokens");
    let cache_write = count("cache_write_input_tokens");
    let reasoning = count("reasoning_output_tokens");
    Tokens {
        input: (count("input_tokens") - cache_read - cache_write).max(0.0),
        output: (count("output_tokens") - reasoning).max(0.0),
        reasoning,
        cache_read,
        cache_write,
    }
}

/// The tokens as the Responses API reports them.
fn usage(tokens: &Tokens) -> String {
    let mut details = json!({"cached_tokens": tokens.cache_read as u64});
    if tokens.cache_write > 0.0 {
        details["cache_write_tokens"] = (tokens.cache_write as u64).into();
    }
    json!({
        "input_tokens": (tokens.input + tokens.cache_read + tokens.cache_write) as u64,
        "input_tokens_details": details,
        "output_tokens": (tokens.output + tokens.reasoning) as u64,
        "output_tokens_details": {"reasoning_tokens": tokens.reasoning as u64},
    })
    .to_string()
}
