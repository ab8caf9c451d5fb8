//! The line of a message that a hit shows.

use std::collections::HashMap;
use std::ops::Range;

use super::pattern::Occurrence;

/// How far apart the phrases that a snippet is chosen for may lie.
const CORE_BYTES: usize = 120;
const CHARACTERS_BEFORE: usize = 40;
const CHARACTERS_AFTER: usize = 80;

#[derive(Default)]
pub(super) struct Snippet {
    pub text: String,
    pub highlights: Vec<Range<usize>>,
}

impl Snippet {
    /// There must be an occurrence.
    pub fn of(text: &str, occurrences: &[Occurrence]) -> Self {
        let shown = widen(text, densest_stretch(occurrences).0);
        let mut snippet = Self::default();
        if shown.start > 0 {
            snippet.text.push('…');
        }
        let mut done = shown.start;
        for Occurrence { bytes, .. } in occurrences {
            // Occurrences of different phrases may overlap.
            if bytes.start < shown.start || bytes.end <= done || bytes.end > shown.end {
                continue;
            }
            let start = bytes.start.max(done);
            snippet.push(&text[done..start]);
            let highlight_start = snippet.text.len();
            snippet.push(&text[start..bytes.end]);
            snippet.highlights.push(highlight_start..snippet.text.len());
            done = bytes.end;
        }
        snippet.push(&text[done..shown.end]);
        snippet.text.truncate(snippet.text.trim_end().len());
        if !text[shown.end..].chars().all(is_blank) {
            snippet.text.push('…');
        }
        snippet
    }

    /// Adds text, with each run of white space and control characters as one space.
    fn push(&mut self, text: &str) {
        for character in text.chars() {
            if !is_blank(character) {
                self.text.push(character);
            } else if !self.text.is_empty() && !self.text.ends_with(' ') {
                self.text.push(' ');
            }
        }
    }
}

fn is_blank(character: char) -> bool {
    character.is_whitespace() || character.is_control()
}

/// The first short stretch of the text that has the most different phrases, and their number.
pub(super) fn densest_stretch(occurrences: &[Occurrence]) -> (Range<usize>, usize) {
    let mut best = occurrences[0].bytes.clone();
    let mut most_phrases = 0;
    let mut counts = HashMap::<usize, usize>::new();
    let mut first = 0;
    for last in occurrences {
        *counts.entry(last.phrase).or_default() += 1;
        while last.bytes.start - occurrences[first].bytes.start > CORE_BYTES {
            let passed = occurrences[first].phrase;
            counts.entry(passed).and_modify(|count| *count -= 1);
            counts.retain(|_, count| *count > 0);
            first += 1;
        }
        if counts.len() > most_phrases {
            most_phrases = counts.len();
            best = occurrences[first].bytes.start..last.bytes.end;
        }
    }
    (best, most_phrases)
}

/// Adds some text on both sides, and cuts it at a space where there is one.
fn widen(text: &str, core: Range<usize>) -> Range<usize> {
    let before = &text[..core.start];
    let start = match before.char_indices().nth_back(CHARACTERS_BEFORE) {
        Some((cut, _)) => cut + before[cut..].find(' ').map_or(0, |space| space + 1),
        None => 0,
    };
    let after = &text[core.end..];
    let end = match after.char_indices().nth(CHARACTERS_AFTER) {
        Some((cut, _)) => after[..cut].rfind(' ').unwrap_or(cut),
        None => after.len(),
    };
    start..core.end + end
}
