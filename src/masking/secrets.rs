//! Finds secrets in JSON text, however they are escaped.
//!
//! A secret may be spelled with escapes, and the string that holds it may be JSON inside another string, as a tool's
//! arguments are. So the text is unescaped again and again, and each match is traced back to the bytes that spell it.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use memchr::memmem::Finder;

use super::encodings::{InBase64, in_addresses};
use crate::event::{Mask, Refusal};

/// Anything shorter is in nearly every event, and masking cannot be undone.
const FEWEST_CHARACTERS: usize = 4;
const MOST_SECRET_BYTES: usize = 64 << 10;
const MOST_SECRETS: usize = 1000;
const DEEPEST_ESCAPING: usize = 8;
const ELLIPSES: [&str; 3] = ["…", "\\u2026", "..."];
/// A shorter start is one that many keys share, such as `sk-ant-`.
const SHORTEST_CUT_BYTES: usize = 8;

pub(crate) struct Secrets {
    finders: Vec<Finder<'static>>,
    in_base64: Vec<InBase64>,
    /// Its key is random and is never stored, so a tag confirms no guess.
    tags: RandomState,
}

impl Secrets {
    /// No refusal repeats a secret.
    pub fn new(secrets: &[String]) -> Result<Self, Refusal> {
        if secrets.is_empty() || secrets.len() > MOST_SECRETS {
            return Err(Refusal::invalid(format!("give 1 to {MOST_SECRETS} secrets")));
        }
        for (secret, number) in secrets.iter().zip(1..) {
            if let Some(fault) = fault_of(secret) {
                return Err(Refusal::invalid(format!("secret {number} {fault}")));
            }
        }
        let spellings = Vec::from_iter(secrets.iter().flat_map(|secret| in_addresses(secret)));
        let in_base64 = secrets.iter().flat_map(|secret| InBase64::spellings(secret)).collect();
        Ok(Self { in_base64, ..Self::of(&spellings) })
    }

    /// Those among some that could have been given as secrets, if any.
    pub(super) fn of_found(found: impl Iterator<Item = String>) -> Option<Self> {
        let secrets = Vec::from_iter(found.filter(|secret| fault_of(secret).is_none()));
        (!secrets.is_empty()).then(|| Self::of(&secrets))
    }

    fn of(secrets: &[String]) -> Self {
        let finders = secrets.iter().map(|secret| Finder::new(secret).into_owned()).collect();
        Self { finders, in_base64: Vec::new(), tags: RandomState::new() }
    }

    /// How many bytes a secret takes at most, unless it is escaped out of all reason.
    pub fn longest_spelling(&self) -> usize {
        64 * self.finders.iter().map(|finder| finder.needle().len()).max().unwrap_or(0)
    }

    pub fn are_in(&self, text: &str) -> bool {
        self.finders.iter().any(|finder| finder.find(text.as_bytes()).is_some())
            || self.in_base64.iter().any(|spelling| spelling.is_in(text.as_bytes()))
    }

    /// Whether the bytes that [were found](Self::find_in_string) spell a secret in base64.
    pub fn is_base64(&self, found: &str) -> bool {
        let unescaped = fully_unescaped(found);
        self.in_base64.iter().any(|spelling| spelling.is_in(&unescaped))
    }

    /// Whether JSON text is worth a closer look.
    pub fn may_be_in(&self, json: &str) -> bool {
        json.contains('\\') || ELLIPSES.iter().any(|ellipsis| json.contains(ellipsis)) || self.are_in(json)
    }

    /// Whether a secret is in the bytes of MessagePack or of a pickle, as text or as a whole number.
    pub fn are_in_serialized(&self, bytes: &[u8]) -> bool {
        let numbers =
            self.finders.iter().filter_map(|finder| str::from_utf8(finder.needle()).ok()?.parse().ok());
        let mut spellings = numbers.flat_map(|number: u64| {
            // MessagePack's `uint 16`, `uint 32` and `uint 64`, and the pickle's `BININT2`, `BININT` and `LONG1`.
            let (big, little) = (number.to_be_bytes(), number.to_le_bytes());
            let signed_len = (number.checked_ilog2().unwrap_or(0) as usize + 9) / 8;
            match number {
                0..=0xffff => [[&[0xcd], &big[6..]].concat(), [b"M", &little[..2]].concat()],
                0x1_0000..=0xffff_ffff => [[&[0xce], &big[4..]].concat(), little[..4].to_vec()],
                _ => [[&[0xcf], &big[..]].concat(), little[..signed_len.min(8)].to_vec()],
            }
        });
        spellings.any(|number| memchr::memmem::find(bytes, &number).is_some())
            || !self.find_in_string(bytes).is_empty()
    }

    /// The start of a secret at the end of a string that was cut short, as titles and summaries are.
    pub fn cut_short_in(&self, content: &str) -> Option<Range<usize>> {
        let kept = ELLIPSES.iter().find_map(|ellipsis| content.strip_suffix(ellipsis))?;
        let unescaped = unescape(kept.as_bytes());
        let text = unescaped.as_ref().map_or(kept.as_bytes(), |unescaped| &unescaped.text);
        let longest_start = |secret: &[u8]| {
            (SHORTEST_CUT_BYTES..secret.len().min(text.len() + 1))
                .rfind(|len| text.ends_with(&secret[..*len]))
        };
        let start =
            text.len() - self.finders.iter().filter_map(|finder| longest_start(finder.needle())).max()?;
        Some(unescaped.as_ref().map_or(start, |unescaped| unescaped.trace(start))..kept.len())
    }

    /// A number that is the same for every spelling of one secret, and that tells nothing about it.
    pub fn tag(&self, spelling: &str) -> u32 {
        self.tags.hash_one(fully_unescaped(spelling)) as u32
    }

    /// The bytes that spell secrets in the content of a JSON string: in order, apart, and never half an escape.
    pub fn find_in_string(&self, content: &[u8]) -> Vec<Range<usize>> {
        self.find_escaped(content, DEEPEST_ESCAPING)
    }

    fn find_escaped(&self, escaped: &[u8], depth: usize) -> Vec<Range<usize>> {
        let Some(unescaped) = unescape(escaped) else { return merged(self.find_plain(escaped)) };
        let mut found = self.find_plain(&unescaped.text);
        if depth > 1 && unescaped.text.contains(&b'\\') {
            found.extend(self.find_escaped(&unescaped.text, depth - 1));
        }
        merged(found)
            .into_iter()
            .map(|range| unescaped.trace(range.start)..unescaped.trace(range.end))
            .collect()
    }

    fn find_plain(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for finder in &self.finders {
            found.extend(finder.find_iter(text).map(|start| start..start + finder.needle().len()));
        }
        found.extend(self.in_base64.iter().flat_map(|spelling| spelling.find_in(text)));
        found
    }
}

fn fully_unescaped(spelling: &str) -> Vec<u8> {
    let mut text = spelling.as_bytes().to_vec();
    while let Some(unescaped) = unescape(&text) {
        text = unescaped.text;
    }
    text
}

fn fault_of(secret: &str) -> Option<String> {
    if secret.chars().count() < FEWEST_CHARACTERS || secret.len() > MOST_SECRET_BYTES {
        return Some(format!("must have from {FEWEST_CHARACTERS} characters to {MOST_SECRET_BYTES} bytes"));
    }
    Mask::TEXT.contains(secret).then(|| "is part of the mask itself".into())
}

/// The content of the JSON string that begins at `start`, behind its opening quote.
pub(crate) fn string_at(line: &(impl AsRef<[u8]> + ?Sized), start: usize) -> Range<usize> {
    let line = line.as_ref();
    let mut end = start;
    while let Some(found) = line.get(end..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        end += found;
        if line[end] == b'"' {
            return start..end;
        }
        end += 2;
    }
    start..line.len()
}

fn merged(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged = Vec::<Range<usize>>::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

pub(crate) struct Unescaped {
    pub text: Vec<u8>,
    shifts: Vec<Shift>,
}

impl Unescaped {
    /// Where an offset in the text lies in its escaped spelling.
    pub fn trace(&self, offset: usize) -> usize {
        match self.shifts[..self.shifts.partition_point(|shift| shift.text <= offset)].last() {
            Some(shift) => shift.escaped + (offset - shift.text),
            None => offset,
        }
    }
}

/// Where an escape ends, in both spellings.
struct Shift {
    text: usize,
    escaped: usize,
}

/// `None` if there is no escape. A backslash that begins none stays, since inner text need not be JSON.
pub(crate) fn unescape(escaped: &[u8]) -> Option<Unescaped> {
    let mut text = Vec::new();
    let mut shifts = Vec::new();
    let mut done = 0;
    for backslash in memchr::memchr_iter(b'\\', escaped) {
        if backslash >= done
            && let Some((character, len)) = escape(&escaped[backslash..])
        {
            text.extend(&escaped[done..backslash]);
            text.extend(character.encode_utf8(&mut [0; 4]).as_bytes());
            done = backslash + len;
            shifts.push(Shift { text: text.len(), escaped: done });
        }
    }
    if shifts.is_empty() {
        return None;
    }
    text.extend(&escaped[done..]);
    Some(Unescaped { text, shifts })
}

/// The character that an escape at the start of these bytes stands for, and the escape's length.
fn escape(bytes: &[u8]) -> Option<(char, usize)> {
    let unit = |offset: usize| {
        let digits = bytes.get(offset..offset + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    if let Some(first) = unit(0) {
        return Some(match char::decode_utf16([first].into_iter().chain(unit(6))).next()? {
            Ok(character) => (character, 6 * character.len_utf16()),
            Err(_) => (char::REPLACEMENT_CHARACTER, 6),
        });
    }
    let character = match *bytes.get(1)? {
        b'b' => '\u{8}',
        b'f' => '\u{c}',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        // JSON has three of these. Shells, Python and Markdown escape the others.
        mark if mark.is_ascii_punctuation() => mark.into(),
        _ => return None,
    };
    Some((character, 2))
}
