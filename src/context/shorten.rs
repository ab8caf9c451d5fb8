//! Makes a draft shorter. A text keeps its start and its end, which say what it is and how it came out:
//!
//! ```text
//! Compiling app v0.1.0
//! [41210 characters are left out]
//! error: could not compile `app`
//! ```
//!
//! What is kept depends on the draft and the length alone, so it is the same in every request.

use std::borrow::Cow;

use super::draft::{Draft, DraftCall};
use super::files::{TOKENS_IN_A_FILE, tokens_in_file};
use super::repair::origin;
use crate::json::{Json, Object};
use crate::message::{Attachment, Block, BlockKind, Input, RepairKind, Repairs, Role, ToolOutput, Turn};

/// A file that is not text weighs as much as text of as many tokens.
const BYTES_IN_A_TOKEN: usize = 4;
/// More than the note in the middle takes, so that nothing gets longer by being shortened.
const NOTE_BYTES: usize = 64;
/// An input keeps its members apart while they take no more than this many texts would.
const MOST_TEXTS_IN_AN_INPUT: usize = 4;

/// What has more than `above_bytes` is shortened to about `to_bytes`.
#[derive(Clone, Copy)]
pub(super) struct Cap {
    pub above_bytes: usize,
    pub to_bytes: usize,
}

impl Cap {
    pub fn of(bytes: usize) -> Self {
        Self { above_bytes: bytes.saturating_add(NOTE_BYTES), to_bytes: bytes }
    }

    fn excerpt(self, text: &str) -> String {
        if text.len() <= self.to_bytes.saturating_add(NOTE_BYTES) {
            return text.to_owned();
        }
        let head = text.floor_char_boundary(self.to_bytes / 2);
        let tail = text.ceil_char_boundary(text.len() - self.to_bytes / 2);
        let count = text[head..tail].chars().count();
        format!("{}\n[{count} characters are left out]\n{}", &text[..head], &text[tail..])
    }

    /// The texts as one excerpt, and then as many files as fit in half of the cap.
    fn output(self, blocks: Vec<Block<'_>>) -> Vec<Block<'_>> {
        let mut texts = Vec::new();
        let mut files = Vec::new();
        let mut room = self.to_bytes / 2;
        for block in blocks {
            match block.kind {
                BlockKind::Text(text) => texts.push(text),
                BlockKind::File(file) => match file.text() {
                    Some(text) => texts.push(text.into()),
                    None if let Some(left) = room.checked_sub(file_weight_in_bytes(&file)) => {
                        room = left;
                        files.push(file);
                    }
                    None => texts.push(file.note().into()),
                },
                _ => unreachable!("a call's output is text and files"),
            }
        }
        let text = BlockKind::Text(self.excerpt(&texts.join("\n")).into());
        [text].into_iter().chain(files.into_iter().map(BlockKind::File)).map(Block::from).collect()
    }

    /// An input stays an object, and keeps its keys if it can, so that the model still sees how the tool is called.
    fn input(self, input: &Input<'_>) -> Json {
        let whole = input.to_object();
        let doc = whole.doc();
        let mut object = Object::new();
        for (key, value) in doc.root().members() {
            let key = key.as_str_or_raw();
            object = if value.raw().len() > self.to_bytes {
                object.put(&key, self.excerpt(&value.as_str_or_raw()))
            } else {
                object.put_raw(&key, value.raw())
            };
        }
        let shortened = object.into_json();
        if shortened.as_str().len() <= self.to_bytes.saturating_mul(MOST_TEXTS_IN_AN_INPUT) {
            return shortened;
        }
        Object::new().put("input", self.excerpt(whole.as_str())).into_json()
    }
}

impl Draft<'_> {
    /// Shortens what its calls gave back, and says whether any was long enough.
    pub fn shorten_results(&mut self, cap: Cap, repairs: &mut Repairs) -> bool {
        let mut has_changed = false;
        for call in self.calls.iter_mut().filter(|call| call.weight_in_bytes() > cap.above_bytes) {
            call.edited_output = Some(cap.output(call.output()));
            let message = format!("the result of call {:?} is shortened", call.tool.id);
            repairs.note(RepairKind::Shortened, origin(call.result_position()), message);
            has_changed = true;
        }
        has_changed
    }

    /// Shortens its texts and its calls' inputs, and says whether any was long enough.
    pub fn shorten_words(&mut self, cap: Cap, repairs: &mut Repairs) -> bool {
        let is_long = |block: &Block<'_>| weight_in_bytes(block) > cap.above_bytes;
        // A provider's summary may be all that is left of the past, and only holds as the provider wrote it.
        let holds_a_summary =
            |turn: &Turn<'_>| turn.blocks.iter().any(|it| matches!(it.kind, BlockKind::Summary(_)));
        let mut has_changed = false;
        for turn in
            self.turns.iter_mut().filter(|turn| turn.blocks.iter().any(is_long) && !holds_a_summary(turn))
        {
            // Signed thinking cannot be cut, and neither can a block that only its own format knows.
            turn.blocks.retain(|block| {
                !(is_long(block)
                    && matches!(
                        block.kind,
                        BlockKind::Reasoning(_) | BlockKind::Verbatim(_) | BlockKind::Opaque
                    ))
            });
            for block in turn.blocks.iter_mut().filter(|block| is_long(block)) {
                match &mut block.kind {
                    BlockKind::Text(text) => *block = BlockKind::Text(cap.excerpt(text).into()).into(),
                    BlockKind::File(file) if let Some(text) = file.text() => {
                        *block = BlockKind::Text(cap.excerpt(&text).into()).into();
                    }
                    BlockKind::Call(call) => call.input = Input::Json(Cow::Owned(cap.input(&call.input))),
                    // These are a reply's files and its provider's own results, which no converted reply has.
                    _ => {}
                }
            }
            turn.mark_as_edited();
            let what = if turn.role == Role::Assistant { "a reply" } else { "a message" };
            repairs.note(RepairKind::Shortened, turn.origin, format!("{what} is shortened"));
            has_changed = true;
        }
        has_changed
    }
}

impl DraftCall<'_> {
    fn weight_in_bytes(&self) -> usize {
        if let Some(blocks) = &self.edited_output {
            return blocks.iter().map(weight_in_bytes).sum();
        }
        // What a provider ran has its result in the reply, and a call with none has nothing to shorten.
        if !self.is_answered_apart {
            return 0;
        }
        let state = &self.tool.state;
        let content = state.content.iter().flatten().map(|output| match output {
            ToolOutput::Text { text } => text.len(),
            ToolOutput::File(file) => file_weight_in_bytes(file),
        });
        let value = state.result.as_ref().or(state.structured.as_ref()).map_or(0, |json| json.as_str().len());
        // These are other forms of one output, and only one of them is sent.
        let error = state.error.as_ref().map_or(0, String::len);
        if state.content.as_ref().is_some_and(|content| !content.is_empty()) { content.sum() } else { value }
            .max(error)
    }
}

fn weight_in_bytes(block: &Block<'_>) -> usize {
    let as_given = block.node.map_or(0, |node| node.raw().len());
    match &block.kind {
        BlockKind::Text(text) => text.len(),
        BlockKind::File(file) => file_weight_in_bytes(file),
        BlockKind::Call(call) if !call.by_provider => match &call.input {
            Input::Json(json) => json.as_str().len(),
            Input::Arguments(text) | Input::FreeText(text) | Input::Unfinished(text) => text.len(),
        },
        BlockKind::Reasoning(text) => text.len().max(as_given),
        BlockKind::Verbatim(json) => json.as_str().len(),
        _ => as_given,
    }
}

fn file_weight_in_bytes(file: &Attachment) -> usize {
    if file.is_text() {
        file.inline_bytes() / 4 * 3
    } else {
        BYTES_IN_A_TOKEN * tokens_in_file(&file.mime, &file.uri).unwrap_or(TOKENS_IN_A_FILE)
    }
}
