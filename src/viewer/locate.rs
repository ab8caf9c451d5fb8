//! Where in a message a search has its match, so that the page can open a hit there.
//!
//! A hit says only which message it is. The match is found again here, by the search's own rules, but in the texts as
//! the page has them. Those still have their JSON escapes and colour codes, which a search reads through.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::block::ShownMessage;
use super::sections::{Around, Sections};
use super::wanted::Typed;
use crate::api::{ApiError, Operation, Workload};
use crate::views::{Spot, Spotter};
use crate::{ConversationId, Store};

const MOST_SPELLINGS: usize = 64;

/// The best match of what was typed, in the message of the section that holds a position.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Locate {
    conversation_id: ConversationId,
    at: u64,
    around: u64,
    q: String,
}

#[derive(Debug, Serialize)]
pub struct Located {
    /// The text that has it, and the byte at which it begins there.
    source: String,
    offset: usize,
    /// How it is spelled there, and how it reads with its escapes undone.
    spelling: String,
    reading: String,
    /// Both of those for all the message's matches.
    all: BTreeSet<String>,
}

impl Operation for Locate {
    type Output = Option<Located>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Option<Located>, ApiError> {
        let spotter = Spotter::new(&Typed::of(store, &self.q)?.text());
        let chat = store.conversation(&self.conversation_id)?.at(self.at);
        let Some(message) = Sections::of(&chat, Around::only(self.around.into()))?.read(0, |_| ())? else {
            return Ok(None);
        };
        let mut all = BTreeSet::new();
        let mut best = None;
        let mut most_phrases = 0;
        for excerpt in ShownMessage::of(&message, false).excerpts() {
            let whole = &*excerpt.whole;
            // `C:\new` has no escape, and nothing tells it from a text that has one. So both readings are tried.
            let unescaped = whole.contains(['\\', '\x1b']).then(|| Unescaped::of(whole));
            for reading in [Some(Unescaped::literal(whole)), unescaped].into_iter().flatten() {
                let Some(Spot { phrases, last, matches }) = spotter.spot_in(&reading.text) else { continue };
                let spelled = |start, end| &whole[reading.origin(start)..reading.origin_of_end(end)];
                for range in matches {
                    if all.len() < MOST_SPELLINGS {
                        all.extend(
                            [spelled(range.start, range.end), &reading.text[range]].map(str::to_owned),
                        );
                    }
                }
                if phrases > most_phrases {
                    most_phrases = phrases;
                    best = Some(Located {
                        source: excerpt.source.to_string(),
                        offset: reading.origin(last.start),
                        spelling: spelled(last.start, last.end).to_owned(),
                        reading: reading.text[last].to_owned(),
                        all: BTreeSet::new(),
                    });
                }
            }
        }
        Ok(best.map(|best| Located { all, ..best }))
    }
}

/// A text with its escapes undone, and the way back to the bytes that it came from.
#[derive(Default)]
struct Unescaped {
    text: String,
    shifts: Vec<Shift>,
}

/// Where an escape ends, in the text and in the original.
struct Shift {
    offset: usize,
    origin: usize,
    is_colour_code: bool,
}

impl Unescaped {
    fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), shifts: Vec::new() }
    }

    fn of(original: &str) -> Self {
        let mut unescaped = Self::default();
        let mut rest = original;
        while let Some(start) = rest.find(['\\', '\x1b']) {
            unescaped.text.push_str(&rest[..start]);
            let (character, after) = escape(&rest[start..]);
            rest = after;
            match character {
                '\x1b' => rest = after_colour_code(rest),
                _ => unescaped.text.push(character),
            }
            let (offset, origin) = (unescaped.text.len(), original.len() - rest.len());
            unescaped.shifts.push(Shift { offset, origin, is_colour_code: character == '\x1b' });
        }
        unescaped.text.push_str(rest);
        unescaped
    }

    fn origin(&self, offset: usize) -> usize {
        self.shifted(offset, |shift| shift.offset <= offset)
    }

    /// The colour codes that follow a word are no part of it.
    fn origin_of_end(&self, end: usize) -> usize {
        self.shifted(end, |shift| shift.offset < end || (shift.offset == end && !shift.is_colour_code))
    }

    fn shifted(&self, offset: usize, is_passed: impl Fn(&Shift) -> bool) -> usize {
        let passed = &self.shifts[..self.shifts.partition_point(is_passed)];
        passed.last().map_or(offset, |shift| shift.origin + (offset - shift.offset))
    }
}

/// The character that a text's first escape stands for, and what follows it. JSON within JSON doubles the backslashes.
fn escape(text: &str) -> (char, &str) {
    if let Some(rest) = text.strip_prefix('\x1b') {
        return ('\x1b', rest);
    }
    let rest = text.trim_start_matches('\\');
    let code = rest.strip_prefix('u').and_then(|digits| u32::from_str_radix(digits.get(..4)?, 16).ok());
    match (code, rest.strip_prefix(['n', 'r', 't', 'b', 'f'])) {
        (Some(code), _) => (char::from_u32(code).unwrap_or(' '), &rest[5..]),
        (None, Some(after)) => (' ', after),
        (None, None) => (' ', rest),
    }
}

fn after_colour_code(text: &str) -> &str {
    let parameters = text.strip_prefix('[').map(|rest| rest.trim_start_matches(|it| matches!(it, '0'..='?')));
    parameters.and_then(|rest| rest.strip_prefix(|it: char| it.is_ascii_alphabetic())).unwrap_or(text)
}
