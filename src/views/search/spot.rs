//! Finding a query's words in a text of the caller's, which may have only some of them.

use std::ops::Range;

use super::pattern::Pattern;
use super::snippet::densest_stretch;

pub(crate) struct Spotter(Pattern);

/// The place that a snippet would show.
pub(crate) struct Spot {
    /// How many of the query's phrases stand close together there.
    pub phrases: usize,
    /// The bytes of the last of those, which as a rule is the rarest.
    pub last: Range<usize>,
    /// The bytes of each match in the whole text.
    pub matches: Vec<Range<usize>>,
}

impl Spotter {
    pub fn new(query: &str) -> Self {
        Self(Pattern::parse(query))
    }

    pub fn spot_in(&self, text: &str) -> Option<Spot> {
        let occurrences = self.0.scan(text).occurrences;
        let (stretch, phrases) = (!occurrences.is_empty()).then(|| densest_stretch(&occurrences))?;
        let matches = Vec::from_iter(occurrences.into_iter().map(|occurrence| occurrence.bytes));
        let last = matches.iter().find(|bytes| bytes.end == stretch.end)?.clone();
        Some(Spot { phrases, last, matches })
    }
}
