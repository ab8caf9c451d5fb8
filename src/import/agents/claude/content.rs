//! Reads a message out of its lines, as an Anthropic message where it is speech.

use std::cell::RefCell;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use crate::error::Result;
use crate::event::{CallFact, CallUpdate};
use crate::import::agents::lines::{Lines, Reread, Span};
use crate::import::agents::title;
use crate::import::emit::without;
use crate::import::place::Place;
use crate::import::report::ImportReport;
use crate::import::sessions::{Content, Loaded, Loader, Speech, text_of, time_in};
use crate::json::{Node, Object, Type};
use crate::message::Provider;

/// How the blocks begin that Claude Code adds to a prompt.
const ADDED_OPENINGS: [&str; 3] = ["<ide_opened_file>", "<ide_selection>", "<system-reminder>"];
/// Of a larger output only the preview is kept.
const MOST_SIDE_FILE_BYTES: u64 = 8 << 20;

/// What to make of a message's lines.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// What the person typed or attached.
    Prompt,
    /// What Claude Code put into a prompt.
    AddedBlocks,
    /// Any other text of Claude Code's.
    Note,
    Reply,
    Results,
    Failure,
    Compaction {
        is_automatic: bool,
        tail: Option<usize>,
    },
}

pub(in crate::import) struct Source {
    pub(super) kind: Kind,
    /// At least one.
    pub(super) lines: Vec<Span>,
    /// For a reply with the ID of those before it, the first line of them all.
    pub(super) first_of_id: Option<Span>,
}

/// A file, which a session shares with the subagents that are written in it.
pub(in crate::import) struct Transcript<L = Lines>(pub(super) Rc<RefCell<L>>);

/// The content of a line of any type: a string, or an array of blocks.
pub(super) fn said_in(line: Node<'_>) -> Option<Node<'_>> {
    let content = line.at(&["message", "content"]).or_else(|| line.at(&["attachment", "prompt"]));
    content
        .or_else(|| line.get("content"))
        .filter(|content| matches!(content.ty(), Type::String | Type::Array))
}

pub(super) fn is_added_block(block: Node<'_>) -> bool {
    // The raw text is looked at first, which spares decoding every long prompt.
    let Some(text) =
        block.get("text").filter(|text| text.raw().starts_with("\"<") || text.raw().starts_with("\"\\"))
    else {
        return false;
    };
    text.as_str().is_some_and(|text| ADDED_OPENINGS.iter().any(|opening| text.starts_with(opening)))
}

/// What the person asked for in a text that begins with Claude Code's tags: a slash command, or a prompt after a preamble.
pub(super) fn request_in(text: &str) -> Option<String> {
    let within =
        |tag: &str| Some(text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"))?.0);
    if text.starts_with("<command-") {
        return title::of_request(&format!(
            "{} {}",
            within("command-name")?,
            within("command-args").unwrap_or_default()
        ));
    }
    let mut rest = text;
    while let Some(opening) = ADDED_OPENINGS.iter().find(|opening| rest.starts_with(**opening)) {
        rest = rest.split_once(&opening.replace('<', "</"))?.1.trim_start();
    }
    if rest.len() < text.len() { title::of_request(rest) } else { None }
}

impl<L: Reread> Loader for Transcript<L> {
    type Source = Source;

    fn load(&mut self, source: &Source, report: &mut ImportReport) -> Result<Loaded> {
        let mut lines = self.0.borrow_mut();
        let transcript = lines.path().to_owned();
        let mut time = None;
        let mut text = String::new();
        let mut decision = None;
        let mut blocks = Blocks::default();
        let mut speech = Speech::new(Provider::Anthropic, String::new());
        for span in &source.lines {
            let doc = lines.read(*span)?;
            let line = doc.root();
            time = time.or_else(|| time_in(line, "timestamp"));
            let Some(content) = said_in(line) else { continue };
            match source.kind {
                Kind::Prompt => blocks.add(content, |block| !is_added_block(block)),
                Kind::Reply => {
                    blocks.add(content, |_| true);
                    describe_reply(&mut speech, line);
                }
                Kind::Results => {
                    decision = decision_in(line, content);
                    for result in content.items().filter(|block| block.has_text("type", "tool_result")) {
                        match whole_output(result, &transcript, &span.place(), report) {
                            Some(output) => {
                                blocks.push(&without(result, &["content"]).put("content", output).into_text())
                            }
                            None => blocks.push(result.raw()),
                        }
                    }
                }
                Kind::AddedBlocks => {
                    let added = content.items().filter(|block| is_added_block(*block));
                    text = Vec::from_iter(added.filter_map(|block| block.text("text"))).join("\n");
                }
                Kind::Note | Kind::Failure | Kind::Compaction { .. } => text = text_of(content),
            }
        }
        let content = match source.kind {
            Kind::Prompt | Kind::Results => match decision {
                Some(denial) if denial.fact.ends_the_call() => Content::Denial(denial),
                approval => Content::Speech(Speech { json: blocks.into_message("user"), approval, ..speech }),
            },
            Kind::Reply => Content::Speech(Speech { json: blocks.into_message("assistant"), ..speech }),
            Kind::Note | Kind::AddedBlocks => Content::Synthetic(text),
            Kind::Failure => Content::Failure(text),
            Kind::Compaction { is_automatic, tail } => {
                Content::Compaction { is_automatic, summary: text, tail }
            }
        };
        let joined_at = match source.first_of_id {
            Some(first) => time_in(lines.read(first)?.root(), "timestamp"),
            None => None,
        };
        Ok(Loaded { place: source.lines[0].place(), time, joined_at, content })
    }
}

/// A person's answer to the question whether a tool may run. What a rule or a mode has settled was never asked.
fn decision_in(line: Node<'_>, content: Node<'_>) -> Option<CallUpdate> {
    let decision = line.get("permissionDecision")?;
    // It names no call, so it can only be about a line's one result.
    let mut results = content.items().filter(|block| block.has_text("type", "tool_result"));
    let (Some(result), None) = (results.next(), results.next()) else { return None };
    let fact = match &*decision.text("source")? {
        "user_temporary" | "user_permanent" => CallFact::Approved { reason: None },
        "user_reject" => CallFact::Denied { reason: result.get("content").map(text_of) },
        _ => return None,
    };
    Some(CallUpdate::new(result.text("tool_use_id")?, fact))
}

/// Later lines know more of a reply than earlier ones.
fn describe_reply(speech: &mut Speech, line: Node<'_>) {
    let Some(message) = line.get("message") else { return };
    if let Some(model) = message.text("model") {
        speech.model = Some(model.into_owned());
    }
    if let Some(reason) = message.text("stop_reason") {
        speech.finish = Some(reason.into_owned());
    }
    if let Some(usage) = message.get("usage").filter(|usage| usage.ty() == Type::Object) {
        speech.usage = Some(usage.raw().to_owned());
    }
}

/// The content of one message, gathered from its lines as JSON text.
#[derive(Default)]
struct Blocks {
    /// The blocks, with commas between them.
    joined: String,
    /// The content as it was given, while that is a single string.
    only_string: Option<String>,
}

impl Blocks {
    fn add(&mut self, content: Node<'_>, keeps: impl Fn(Node<'_>) -> bool) {
        if content.ty() == Type::String {
            let is_first = self.joined.is_empty();
            self.push(&Object::new().put("type", "text").put_raw("text", content.raw()).into_text());
            self.only_string = is_first.then(|| content.raw().to_owned());
        }
        for block in content.items().filter(|block| keeps(*block)) {
            self.push(block.raw());
        }
    }

    fn push(&mut self, block: &str) {
        if !self.joined.is_empty() {
            self.joined.push(',');
        }
        self.joined.push_str(block);
        self.only_string = None;
    }

    fn into_message(self, role: &str) -> String {
        match self.only_string {
            Some(string) => format!(r#"{{"role":"{role}","content":{string}}}"#),
            None => format!(r#"{{"role":"{role}","content":[{}]}}"#, self.joined),
        }
    }
}

/// The whole of an output of which the transcript has only a preview.
fn whole_output(
    result: Node<'_>,
    transcript: &Path,
    place: &Place,
    report: &mut ImportReport,
) -> Option<String> {
    let preview =
        result.get("content").filter(|content| content.raw().starts_with("\"<persisted-output>"))?;
    let preview = preview.as_str()?;
    let saved_as = preview.split_once("saved to: ")?.1.lines().next()?;
    let file = side_file(transcript, saved_as);
    // A link could lead anywhere, and the transcript's text chooses the name.
    let size = file
        .as_ref()
        .and_then(|file| file.symlink_metadata().ok())
        .filter(|it| it.is_file())
        .map(|it| it.len());
    let why_not = match (file, size) {
        (Some(file), Some(..=MOST_SIDE_FILE_BYTES)) => match std::fs::read(file) {
            Ok(bytes) => return Some(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) => format!("cannot be read: {error}"),
        },
        (_, Some(_)) => format!("is over {MOST_SIDE_FILE_BYTES} bytes"),
        _ => "is missing".to_owned(),
    };
    report.warn(
        transcript,
        place,
        format_args!("only the preview of an output is kept, since its file {why_not}"),
    );
    None
}

/// Where `.../SESSION/tool-results/NAME` is now. The folder may have been copied from another machine.
fn side_file(transcript: &Path, saved_as: &str) -> Option<PathBuf> {
    let mut parts = saved_as.trim().rsplit(['/', '\\']);
    let name = parts.next()?;
    let folder = parts.next()?;
    let session = parts.next()?;
    let tail = Path::new(session).join(folder).join(name);
    if folder != "tool-results" || !tail.components().all(|part| matches!(part, Component::Normal(_))) {
        return None;
    }
    // A session's transcript lies beside that folder, and a subagent's two levels within it.
    transcript.ancestors().skip(1).take(3).map(|dir| dir.join(&tail)).find(|file| file.exists())
}
