//! A line's shape: the line with a mark in place of each value. Lines of one kind share it.
//!
//! This only looks like parsing JSON. Any line has a shape, and a poor one costs space, never bytes.

use std::ops::Range;

use foldhash::HashMap;

/// The marks. No UTF-8 text has these bytes.
const STRING: u8 = 0xFE;
const DIGITS: u8 = 0xFD;
const REST: u8 = 0xFC;
/// Beyond this many values a line is a document of its own, and its rest is kept in one piece.
const MOST_SLOTS: usize = 24;

/// The length of a string's content, given the bytes after its opening quote.
#[inline]
pub(super) fn string_len(bytes: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr::memchr2(b'"', b'\\', bytes.get(at..)?)?;
        if bytes[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

fn digits_len(bytes: &[u8]) -> usize {
    bytes.iter().take_while(|byte| byte.is_ascii_digit()).count()
}

/// Writes a line's shape, and where its values are.
pub(super) fn split(line: &[u8], shape: &mut Vec<u8>, values: &mut Vec<Range<usize>>) {
    shape.clear();
    values.clear();
    let mut at = 0;
    let mut copied = 0;
    while at < line.len() {
        let (mark, value) = match line[at] {
            _ if values.len() == MOST_SLOTS => (REST, at..line.len()),
            b'0'..=b'9' => (DIGITS, at..at + digits_len(&line[at..])),
            b'"' => match string_len(&line[at + 1..]) {
                // A key is part of the shape.
                Some(len) if line.get(at + len + 2) == Some(&b':') => {
                    at += len + 2;
                    continue;
                }
                Some(len) => (STRING, at + 1..at + 1 + len),
                None => (REST, at..line.len()),
            },
            _ => {
                at += 1;
                continue;
            }
        };
        shape.extend(&line[copied..value.start]);
        shape.push(mark);
        copied = value.end;
        // A closing quote must not be taken for the start of the next string.
        at = value.end + usize::from(mark == STRING);
        values.push(value);
    }
    shape.extend(&line[copied..]);
}

/// A shape, ready for use. Each key of a state makes a shape of its own, so making one must allocate little.
pub(super) struct Shape {
    bytes: Box<[u8]>,
    pub slots: Vec<Slot>,
}

pub(super) struct Slot {
    /// Where its prefix is in the shape. Its mark comes next.
    prefix: Range<usize>,
    pub column: usize,
}

/// Numbers the columns as they first appear. Slots with the same prefix, in any shape, share one.
pub(super) type ColumnNumbers = HashMap<Vec<u8>, usize>;

impl Shape {
    pub fn new(shape: &[u8], columns: &mut ColumnNumbers) -> Self {
        let mut slots = Vec::with_capacity(shape.len().min(MOST_SLOTS + 1));
        let mut start = 0;
        for end in memchr::memchr3_iter(STRING, DIGITS, REST, shape) {
            let prefix = &shape[start..end];
            let column = columns.get(prefix).copied().unwrap_or(columns.len());
            if column == columns.len() {
                columns.insert(prefix.to_vec(), column);
            }
            slots.push(Slot { prefix: start..end, column });
            start = end + 1;
        }
        Self { bytes: shape.into(), slots }
    }

    /// What comes before a slot's value.
    #[inline]
    pub fn prefix(&self, slot: &Slot) -> &[u8] {
        &self.bytes[slot.prefix.clone()]
    }

    /// What comes after the last value.
    #[inline]
    pub fn suffix(&self) -> &[u8] {
        &self.bytes[self.slots.last().map_or(0, |slot| slot.prefix.end + 1)..]
    }

    /// Whether the line has this shape, and if so where its values are. It is much faster than [`split`].
    pub fn fits(&self, line: &[u8], values: &mut Vec<Range<usize>>) -> bool {
        values.clear();
        let mut rest = line;
        for slot in &self.slots {
            let Some(value) = rest.strip_prefix(self.prefix(slot)) else { return false };
            let len = match self.bytes[slot.prefix.end] {
                STRING => string_len(value),
                DIGITS => Some(digits_len(value)),
                _ => Some(value.len()),
            };
            let Some(len) = len else { return false };
            let start = line.len() - value.len();
            values.push(start..start + len);
            rest = &value[len..];
        }
        rest == self.suffix()
    }
}
