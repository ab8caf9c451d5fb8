//! Lines on their way into the log.

use super::chain::{Digest, Link, Marks, Origin, StoreId};
use crate::event::{ConversationId, Timestamp};

/// Lines to add to one conversation. With none, it only asks for the comparison.
pub(crate) struct Append {
    pub conversation: ConversationId,
    /// Where the conversation's chain must end; the default if the conversation must not exist.
    pub expected: Link,
    pub origin: Origin,
    /// What the first line is chained to. For a new fork or a restored tombstone it lies beyond `expected`.
    pub start: Link,
    /// The conversation's marks after these lines.
    pub marks: Marks,
    /// Whether the lines are all upkeep, such as labels, which leaves the conversation as old as it was.
    pub is_quiet: bool,
    /// For a copy, when the original's last activity was stored. It takes the place of `is_quiet`.
    pub activity_stored_at: Option<Timestamp>,
    /// See [`Tip::copied_from`](super::Tip::copied_from).
    pub copied_from: Option<StoreId>,
    /// Each line, with a newline.
    text: String,
    line_ends: Vec<LineEnd>,
}

struct LineEnd {
    /// Where in the text the next line begins.
    offset: usize,
    link: Link,
}

/// Whole lines of an [`Append`] with their newlines, and the chain after the last of them.
pub(crate) struct Piece<'a> {
    pub text: &'a str,
    pub end: Link,
}

impl Append {
    pub fn new(conversation: ConversationId, expected: Link, origin: Origin, start: Link) -> Self {
        Self {
            conversation,
            expected,
            origin,
            start,
            marks: Marks::default(),
            is_quiet: false,
            activity_stored_at: None,
            copied_from: None,
            text: String::new(),
            line_ends: Vec::new(),
        }
    }

    pub fn reserve(&mut self, lines: usize, bytes: usize) {
        self.line_ends.reserve(lines);
        self.text.reserve(bytes + lines);
    }

    pub fn push(&mut self, line: &str, digest: Digest) {
        let link = self.end().after_digest(digest);
        self.text.reserve(line.len() + 1);
        self.text.push_str(line);
        self.text.push('\n');
        self.line_ends.push(LineEnd { offset: self.text.len(), link });
    }

    pub fn is_empty(&self) -> bool {
        self.line_ends.is_empty()
    }

    /// All lines, each with its newline.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn end(&self) -> Link {
        self.line_ends.last().map_or(self.start, |line| line.link)
    }

    /// Whether it hides or masks earlier lines.
    pub fn removes_text(&self) -> bool {
        self.origin == Origin::Erased || self.marks.redaction.max(self.marks.floor) > self.start.position
    }

    /// Cuts the lines into pieces, each with as few lines as make up `least_bytes`. With 1, each line is a piece.
    pub fn pieces(&self, least_bytes: usize) -> impl Iterator<Item = Piece<'_>> {
        let mut start = 0;
        self.line_ends.iter().filter_map(move |line| {
            if line.offset - start < least_bytes && line.offset < self.text.len() {
                return None;
            }
            let text = &self.text[start..line.offset];
            start = line.offset;
            Some(Piece { text, end: line.link })
        })
    }
}
