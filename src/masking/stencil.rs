//! A masked text with holes where its secrets stood. Laid over a later version of that text, it shows them.
//!
//! ```text
//! stored     the key is [redacted] for now
//! stencil    the key is ␣␣␣␣␣␣␣␣␣ for now                 the record says how long the hole is
//! later      the key is sk-4f9a1c for now, and then more
//! ```
//!
//! It keeps nothing of a secret, so it cannot know one. What stands in a hole is taken for the secret if the words
//! around it agree. An edit that puts other text of the same length between the same words is masked too.

use std::ops::Range;

use memchr::memmem;

use super::passages::Passages;
use super::secrets::{string_at, unescape};
use crate::event::{Head, Mask, MaskKind, MaskedLine};
use crate::json::{Doc, Node, Type};

/// Stands for a byte of a secret. It is in no UTF-8.
const HOLE: u8 = 0xFF;
/// How much is compared on each side of a hole. A message may change further away.
const CONTEXT_BYTES: usize = 32;
/// If less than this agrees, the text must also begin alike, and stand under a like key.
const CONVINCING_BYTES: usize = 8;
/// Under these keys the formats hold what is said or thought, and a message may move from one to another as it grows.
const PROSE_KEYS: [&str; 6] = ["text", "content", "delta", "thinking", "reasoning", "reasoning_content"];

/// A masked line as it was, with holes for its secrets. `records` are all that name its position, oldest first.
pub(crate) fn punch(line: &str, records: &[&MaskedLine]) -> Vec<u8> {
    let mut punched = Head::members_of(line).as_bytes().to_vec();
    for record in records.iter().rev() {
        // A fork's copy of a record, or that of a redaction which lost a race, does not fit.
        if let Some(earlier) = unmask(&punched, &record.masks) {
            punched = earlier;
        }
    }
    punched
}

fn unmask(masked: &[u8], masks: &[Mask]) -> Option<Vec<u8>> {
    /// A restored record may claim any length.
    const LONGEST_HOLE_BYTES: usize = 1 << 20;
    let mut earlier = Vec::new();
    let mut rest = masked;
    for Mask { bytes, kind } in masks {
        let (kept, from_mask) = rest.split_at_checked(bytes.start.checked_sub(earlier.len())?)?;
        earlier.extend(kept);
        if bytes.len() > LONGEST_HOLE_BYTES || earlier.len() > masked.len() + 16 * LONGEST_HOLE_BYTES {
            return None;
        }
        rest = match kind.text(bytes.len()) {
            Some(text) => from_mask.strip_prefix(text.as_bytes())?,
            None => &from_mask[memchr::memchr(b'"', from_mask)?..],
        };
        earlier.resize(bytes.end, if *kind == MaskKind::Id { b'0' } else { HOLE });
    }
    earlier.extend(rest);
    Some(earlier)
}

/// One string or number, as JSON spells it.
pub(crate) struct Stencil {
    key: String,
    text: Vec<u8>,
    /// Whether that is the beginning of the text. Of a stream, only the deltas near the holes are read.
    has_start: bool,
    /// Whether a later version may go on behind its end.
    may_grow: bool,
    /// Whether a later version may be cut into several strings, as a stream's text is.
    may_be_cut: bool,
}

/// A string's content or a number in a later version, as JSON spells it.
pub(super) struct Text {
    key: String,
    spelling: String,
}

impl Stencil {
    /// Those of the strings and numbers in a [punched](punch) line that have a hole.
    pub fn of_line(punched: &[u8], may_grow: bool) -> Vec<Self> {
        let mut stencils = Vec::new();
        let mut key = &[][..];
        let mut offset = 0;
        while let Some(skipped) = memchr::memchr2(b'"', HOLE, &punched[offset..]) {
            let is_string = punched[offset + skipped] == b'"';
            let start = offset + skipped + usize::from(is_string);
            let end = if is_string { string_at(punched, start).end } else { end_of_hole(punched, start) };
            let text = &punched[start..end];
            offset = (end + usize::from(is_string)).min(punched.len());
            let is_key = punched.get(offset) == Some(&b':');
            if text.contains(&HOLE) {
                let key = if is_key { String::new() } else { String::from_utf8_lossy(key).into_owned() };
                let may_grow = may_grow && is_string && PROSE_KEYS.contains(&key.as_str());
                stencils.push(Self {
                    key,
                    text: text.to_vec(),
                    has_start: true,
                    may_grow,
                    may_be_cut: false,
                });
            }
            if is_key {
                key = text;
            }
        }
        stencils
    }

    /// For the joined text of some deltas in a row.
    pub fn of_stream(text: Vec<u8>, has_start: bool, may_grow: bool) -> Self {
        Self { key: "text".into(), text, has_start, may_grow, may_be_cut: true }
    }

    /// The text of the delta in a [punched](punch) line, which lies under this key.
    pub fn text_of_delta(punched: &[u8], key: &str) -> Option<Vec<u8>> {
        let opening = format!("\"{key}\":\"");
        let start = memmem::find(punched, opening.as_bytes())? + opening.len();
        Some(punched[string_at(punched, start)].to_vec())
    }

    /// What these texts have in its holes, as JSON spells it.
    pub(super) fn secrets_in<'t>(&self, texts: &'t [Text]) -> Vec<&'t str> {
        let mut secrets = Vec::new();
        let mut offset = 0;
        while let Some(skipped) = memchr::memchr(HOLE, &self.text[offset..]) {
            let hole = offset + skipped..end_of_hole(&self.text, offset + skipped);
            offset = hole.end;
            let fits = texts.iter().flat_map(|text| self.fits(&hole, text));
            // Of equal fits, this takes the first.
            secrets
                .extend(fits.min_by_key(|(agreed, _)| std::cmp::Reverse(*agreed)).map(|(_, secret)| secret));
        }
        secrets
    }

    /// Each place in a text where the hole may lie, with how much agrees around it.
    fn fits<'t>(&self, hole: &Range<usize>, text: &'t Text) -> Vec<(usize, &'t str)> {
        let starts = self.possible_starts(hole, text.spelling.as_bytes());
        starts.into_iter().filter_map(|start| self.fit_at(start, hole, text)).collect()
    }

    /// Where a secret could start in a text, going by the words before its hole.
    fn possible_starts(&self, hole: &Range<usize>, bytes: &[u8]) -> Vec<usize> {
        let known_before = self.text[..hole.start].rsplit(|byte| *byte == HOLE).next().unwrap_or_default();
        let known_before = &known_before[known_before.len().saturating_sub(CONTEXT_BYTES)..];
        // A text that was cut may begin within the words before the hole.
        let mut starts = Vec::from_iter(0..=known_before.len());
        if !known_before.is_empty() {
            // In text that repeats itself, the places overlap.
            let finder = memmem::Finder::new(known_before);
            let next = |last: &usize| Some(last + 1 + finder.find(&bytes[last + 1..])?);
            starts.extend(
                std::iter::successors(finder.find(bytes), next).map(|found| found + known_before.len()),
            );
        }
        starts
    }

    /// What the hole covers if it is laid at `start`, and how much agrees around it. `None` if it does not fit there.
    fn fit_at<'t>(&self, start: usize, hole: &Range<usize>, text: &'t Text) -> Option<(usize, &'t str)> {
        let bytes = text.spelling.as_bytes();
        let secret = text.spelling.get(start..start.checked_add(hole.len())?)?;
        let before = Agreement::of(self.text[..hole.start].iter().rev(), bytes[..start].iter().rev())?;
        let after = Agreement::of(self.text[hole.end..].iter(), bytes[start + hole.len()..].iter())?;

        // Where only one of the two ends, there must be a reason why the other goes on.
        let fits_before = match before.end {
            Ending::Both | Ending::Neither => true,
            Ending::Stencil => !self.has_start,
            Ending::Text => self.may_be_cut,
        };
        let fits_after = match after.end {
            Ending::Both | Ending::Neither => true,
            Ending::Stencil => self.may_grow,
            Ending::Text => self.may_be_cut,
        };
        let agreed = before.bytes + after.bytes;
        let begins_alike = before.end == Ending::Both;
        let is_convincing = agreed >= CONVINCING_BYTES || begins_alike && self.has_a_key_like(text);
        let is_masked_already = bytes[start..].starts_with(Mask::TEXT.as_bytes());
        // An end in common counts as one more byte that agrees.
        let score = agreed + usize::from(after.end == Ending::Both);
        (fits_before && fits_after && is_convincing && !is_masked_already).then_some((score, secret))
    }

    fn has_a_key_like(&self, text: &Text) -> bool {
        self.key == text.key || [&self.key, &text.key].iter().all(|key| PROSE_KEYS.contains(&key.as_str()))
    }
}

/// How a stencil and a text compare, from a hole outwards.
struct Agreement {
    bytes: usize,
    end: Ending,
}

/// Which of the two came to its end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Neither,
    Stencil,
    Text,
    Both,
}

impl Agreement {
    /// `None` if they differ.
    fn of<'a>(
        mut stencil: impl Iterator<Item = &'a u8>,
        mut text: impl Iterator<Item = &'a u8>,
    ) -> Option<Self> {
        let mut bytes = 0;
        while bytes < CONTEXT_BYTES {
            let end = match (stencil.next(), text.next()) {
                (Some(&HOLE), Some(_)) => continue,
                (Some(known), Some(found)) if known == found => {
                    bytes += 1;
                    continue;
                }
                (Some(_), Some(_)) => return None,
                (None, Some(_)) => Ending::Stencil,
                (Some(_), None) => Ending::Text,
                (None, None) => Ending::Both,
            };
            return Some(Self { bytes, end });
        }
        Some(Self { bytes, end: Ending::Neither })
    }
}

impl Text {
    /// All the strings, keys and numbers in a value, also those of JSON in a string, and its parts as one text.
    pub fn all_in(line: &str, value: Node<'_>) -> Vec<Self> {
        let mut texts = Vec::new();
        Self::gather("", value, &mut texts);
        let Passages { speech, reasoning } = Passages::of(value);
        for parts in [speech, reasoning].into_iter().filter(|parts| parts.len() > 1) {
            texts.push(Self {
                key: "text".into(),
                spelling: parts.into_iter().map(|part| &line[part]).collect(),
            });
        }
        texts
    }

    fn gather(key: &str, value: Node<'_>, texts: &mut Vec<Self>) {
        let raw = value.raw();
        match value.ty() {
            Type::Number => texts.push(Self { key: key.into(), spelling: raw.into() }),
            Type::String => {
                let content = &raw[1..raw.len() - 1];
                texts.push(Self { key: key.into(), spelling: content.into() });
                // A tool's input is a value in a stream, and a string in the final message.
                if content.starts_with(['{', '['])
                    && let Some(json) = value.as_str()
                    && let Ok(inner) = Doc::parse(&json)
                {
                    Self::gather(key, inner.root(), texts);
                }
            }
            _ => {
                value.items().for_each(|item| Self::gather(key, item, texts));
                for (name, member) in value.members() {
                    Self::gather("", name, texts);
                    Self::gather(&name.as_str_or_raw(), member, texts);
                }
            }
        }
    }

    /// Whether a line has the same string. It is then no later version of one with a hole.
    pub fn is_in(&self, line: &str) -> bool {
        line.contains(&format!("\"{}\"", self.spelling))
    }
}

/// A secret as it was given, from how JSON spells it.
pub(super) fn unspell(spelling: &str) -> Option<String> {
    unescape(spelling.as_bytes()).map_or_else(|| Some(spelling.into()), |it| String::from_utf8(it.text).ok())
}

fn end_of_hole(text: &[u8], start: usize) -> usize {
    text[start..].iter().position(|byte| *byte != HOLE).map_or(text.len(), |len| start + len)
}
