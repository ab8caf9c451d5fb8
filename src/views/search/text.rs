//! The text of a message that a search looks through.

use super::words::BREAK;
use crate::json::Json;
use crate::message::ToolOutput;
use crate::projection::{Message, MessageKind, Part, ToolUse};

/// Tools give JSON in strings, and that JSON has strings with more in them. People do not nest it deeper than this.
const MOST_NESTED_STRINGS: usize = 3;

/// All that the transcript shows of it in words, with a [`BREAK`] between its parts. Of a file there is its name.
pub(super) fn of(message: &Message) -> String {
    let mut text = SearchText::default();
    match &message.kind {
        MessageKind::User { text: said, files, .. } => {
            text.add(said);
            for name in files.iter().flatten().filter_map(|file| file.name.as_ref()) {
                text.add(name);
            }
        }
        MessageKind::Assistant(reply) => {
            for part in &reply.content {
                match part {
                    Part::Text(passage)
                    | Part::Reasoning(passage)
                    | Part::Compaction(passage)
                    | Part::Steering(passage) => text.add(&passage.text),
                    Part::Tool(tool) => text.add_tool(tool),
                    Part::File(file) => text.add(file.name.as_deref().unwrap_or_default()),
                }
            }
            text.add(reply.error.as_deref().unwrap_or_default());
        }
        MessageKind::System { text: said } | MessageKind::Synthetic { text: said, .. } => text.add(said),
        MessageKind::Shell { command, output, .. } => {
            text.add(command);
            text.add(output);
        }
        MessageKind::Compaction { summary, recent, .. } => {
            text.add(summary);
            text.add(recent);
        }
        MessageKind::AgentSwitched { .. } | MessageKind::ModelSwitched { .. } => {}
    }
    without_escapes(text.0)
}

pub(super) fn of_title(title: &str) -> String {
    without_escapes(title.to_owned())
}

/// A terminal's codes end in a letter, which would become part of the next word: `ESC[31mError` is not `31merror`.
fn without_escapes(text: String) -> String {
    if !text.contains('\x1b') {
        return text;
    }
    let mut plain = String::with_capacity(text.len());
    // Line by line, so that a code which was cut off hides no more than the rest of its line.
    for line in text.split_inclusive(['\n', BREAK]) {
        let body = line.trim_end_matches(['\n', BREAK]);
        plain.extend(anstream::adapter::strip_str(body));
        plain.push_str(&line[body.len()..]);
    }
    plain
}

#[derive(Default)]
struct SearchText(String);

impl SearchText {
    fn add(&mut self, part: &str) {
        self.begin_part();
        self.0.push_str(part);
    }

    fn begin_part(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with(BREAK) {
            self.0.push(BREAK);
        }
    }

    fn add_tool(&mut self, tool: &ToolUse) {
        let state = &tool.state;
        self.add(&tool.name);
        self.add_json(&state.input);
        let content = state.content.as_deref().unwrap_or_default();
        for output in content {
            match output {
                ToolOutput::Text { text } => {
                    self.begin_part();
                    self.push_maybe_json(text, MOST_NESTED_STRINGS);
                }
                ToolOutput::File(file) => self.add(file.name.as_deref().unwrap_or_default()),
            }
        }
        for json in [&state.result, &state.structured].into_iter().flatten() {
            self.add_json(json);
        }
        // A failed result is its own error.
        self.add(state.error.as_deref().filter(|error| *error != state.output_text()).unwrap_or_default());
    }

    fn add_json(&mut self, json: &Json) {
        if json.as_str() != "{}" {
            self.begin_part();
            self.push_json(json.as_str(), MOST_NESTED_STRINGS);
        }
    }

    fn push_maybe_json(&mut self, text: &str, depth: usize) {
        if depth > 0 && text.trim_start().starts_with(['{', '[', '"']) {
            self.push_json(text, depth - 1);
        } else {
            self.0.push_str(text);
        }
    }

    /// Adds JSON with the escapes in its strings undone, since `\nerror` is not the word `nerror`. What is no
    /// well-formed string is added as it is.
    fn push_json(&mut self, mut json: &str, depth: usize) {
        while let Some(start) = json.find('"')
            && let Some(length) = literal_length(&json[start..])
        {
            let (before, rest) = json.split_at(start);
            let (literal, after) = rest.split_at(length);
            self.0.push_str(before);
            match literal.contains('\\').then(|| serde_json::from_str::<String>(literal)) {
                Some(Ok(decoded)) => {
                    self.0.push('"');
                    self.push_maybe_json(&decoded, depth);
                    self.0.push('"');
                }
                _ => self.0.push_str(literal),
            }
            json = after;
        }
        self.0.push_str(json);
    }
}

/// The length of the string literal that `json` begins with, quotes included.
fn literal_length(json: &str) -> Option<usize> {
    let bytes = json.as_bytes();
    let mut offset = 1;
    loop {
        offset += memchr::memchr2(b'"', b'\\', bytes.get(offset..)?)?;
        if bytes[offset] == b'"' {
            return Some(offset + 1);
        }
        offset += 2;
    }
}
