//! Lines on their way into the log, and out of it.

use super::{Link, Origin};
use crate::event::{ConversationId, Position};

/// Lines to add to one conversation. With none, it only asks for the comparison.
pub(crate) struct Append {
    pub conversation: ConversationId,
    /// Where the conversation must be; 0 if it must not exist.
    pub expected: Position,
    pub origin: Origin,
    /// What the first line is chained to. For a new fork or a restored tombstone it lies beyond `expected`.
    pub start: Link,
    /// Each line, with a newline.
    pub text: String,
    /// Cuts `text` into pieces that can be read alone: where each ends, and the chain there.
    pub pieces: Vec<(usize, Link)>,
}

impl Append {
    const PIECE_BYTES: usize = 128 << 10;

    pub fn new(conversation: ConversationId, expected: Position, origin: Origin, start: Link) -> Self {
        Self { conversation, expected, origin, start, text: String::new(), pieces: Vec::new() }
    }

    pub fn push(&mut self, line: &str) {
        let link = self.end().after(line);
        let piece_start = self.pieces.iter().rev().nth(1).map_or(0, |(end, _)| *end);
        if self.text.len() - piece_start < Self::PIECE_BYTES {
            self.pieces.pop();
        }
        self.text.reserve(line.len() + 1);
        self.text.push_str(line);
        self.text.push('\n');
        self.pieces.push((self.text.len(), link));
    }

    pub fn end(&self) -> Link {
        self.pieces.last().map_or(self.start, |(_, link)| *link)
    }
}

/// Consecutive lines of one conversation, between two stored links of its chain.
pub(crate) struct Lines {
    pub start: Link,
    pub end: Link,
    text: String,
    /// Where each line begins, and where the next would.
    starts: Vec<usize>,
}

impl Lines {
    /// `None` unless `text` is UTF-8 and has one newline-terminated line for each position.
    pub fn new(start: Link, end: Link, text: Vec<u8>) -> Option<Self> {
        let starts: Vec<_> =
            std::iter::once(0).chain(memchr::memchr_iter(b'\n', &text).map(|at| at + 1)).collect();
        let whole = starts.len() as u64 - 1 == end.position.since(start.position)
            && starts.last() == Some(&text.len());
        Some(Self { start, end, text: String::from_utf8(text).ok().filter(|_| whole)?, starts })
    }

    pub fn get(&self, position: Position) -> Option<&str> {
        let index = usize::try_from(position.since(self.start.position)).ok()?;
        let (start, next) = (self.starts.get(index.checked_sub(1)?)?, self.starts.get(index)?);
        Some(&self.text[*start..next - 1])
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.starts.windows(2).map(|pair| &self.text[pair[0]..pair[1] - 1])
    }

    /// The chain at a position within these lines.
    pub fn link_at(&self, position: Position) -> Link {
        if position >= self.end.position {
            return self.end;
        }
        self.iter().take(position.since(self.start.position) as usize).fold(self.start, Link::after)
    }

    pub fn bytes(&self) -> usize {
        self.text.len()
    }
}
