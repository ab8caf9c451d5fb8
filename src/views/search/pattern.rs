//! What a query asks for, and where a text has it.

use std::ops::Range;

use foldhash::HashMap;
use tantivy::tokenizer::TokenStream;

use super::words::{Words, is_part_of_word, stands_alone};

const QUOTES: [char; 4] = ['"', '“', '”', '„'];
/// Words that are joined by these make one name, which must be found in one piece.
const JOINERS: &str = "_-./\\:@'’+=#";

/// Phrases that must all be found. Most have one word.
pub(super) struct Pattern {
    pub phrases: Vec<Phrase>,
}

/// Words that must stand side by side. There is at least one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Phrase {
    pub words: Vec<String>,
    /// Whether it is one word, which need only be the beginning of one.
    pub is_prefix: bool,
}

impl Phrase {
    fn of(text: &str) -> Self {
        let mut words = Vec::new();
        Words::of(text).process(&mut |token| words.push(token.text.clone()));
        Self { words, is_prefix: false }
    }

    /// The phrases of an unquoted name, which may end in a star.
    fn of_name(name: &str) -> Vec<Self> {
        // A star within it, as in `2*3`, only parts its words.
        let stem = name.trim_end_matches('*');
        let mut phrases = Vec::from_iter(stem.split('*').map(Self::of));
        // The prefix need not stand beside the words before it. To check that, the index would open every word that
        // begins so at once. Where each character is a word, every word is the beginning of one already.
        if stem.len() < name.len() && stem.ends_with(|last| is_part_of_word(last) && !stands_alone(last)) {
            let last = phrases.last_mut().and_then(|phrase| phrase.words.pop());
            phrases.extend(last.map(|word| Self { words: vec![word], is_prefix: true }));
        }
        phrases
    }

    fn is_met_by(&self, run: &[FoundWord]) -> bool {
        if self.is_prefix {
            return run[0].word.starts_with(&self.words[0]);
        }
        let is_unbroken = run[run.len() - 1].position - run[0].position == run.len() - 1;
        is_unbroken && run.iter().map(|found| &found.word).eq(&self.words)
    }
}

/// One place where a text has a phrase.
pub(super) struct Occurrence {
    /// Its index in [`Pattern::phrases`].
    pub phrase: usize,
    pub bytes: Range<usize>,
}

/// How a text matches.
pub(super) struct Match {
    /// In the order of the text.
    pub occurrences: Vec<Occurrence>,
    pub word_count: usize,
}

/// A word of a text that is in the pattern too.
struct FoundWord {
    word: String,
    position: usize,
    bytes: Range<usize>,
}

impl Pattern {
    pub fn parse(query: &str) -> Self {
        let pieces = Vec::from_iter(query.split(QUOTES));
        let mut phrases = Vec::new();
        for (index, piece) in pieces.iter().enumerate() {
            // A quote that is never closed means nothing.
            let is_quoted = index % 2 == 1 && index + 1 < pieces.len();
            if is_quoted {
                phrases.push(Phrase::of(piece));
            } else {
                let names = piece.split(|it| !is_part_of_word(it) && !JOINERS.contains(it) && it != '*');
                phrases.extend(names.flat_map(Phrase::of_name));
            }
        }
        phrases.retain(|phrase| !phrase.words.is_empty());
        phrases.sort();
        phrases.dedup();
        Self { phrases }
    }

    /// `None` unless the text has every phrase.
    pub fn find_in(&self, text: &str) -> Option<Match> {
        let found = self.scan(text);
        let mut is_missing = vec![true; self.phrases.len()];
        found.occurrences.iter().for_each(|occurrence| is_missing[occurrence.phrase] = false);
        (!is_missing.contains(&true)).then_some(found)
    }

    /// Whichever of the phrases the text has.
    pub fn scan(&self, text: &str) -> Match {
        // For each whole word of the pattern, the phrases that begin with it.
        let mut beginning_with = HashMap::<&str, Vec<usize>>::default();
        let mut prefixes = Vec::new();
        for (index, phrase) in self.phrases.iter().enumerate() {
            if phrase.is_prefix {
                prefixes.push((phrase.words[0].as_str(), index));
                continue;
            }
            for word in &phrase.words {
                beginning_with.entry(word).or_default();
            }
            beginning_with.entry(&phrase.words[0]).or_default().push(index);
        }

        let mut found = Vec::new();
        let mut word_count = 0;
        Words::of(text).process(&mut |token| {
            word_count += 1;
            let word = token.text.as_str();
            if beginning_with.contains_key(word)
                || prefixes.iter().any(|(prefix, _)| word.starts_with(prefix))
            {
                let bytes = token.offset_from..token.offset_to;
                found.push(FoundWord { word: word.to_owned(), position: token.position, bytes });
            }
        });

        let mut occurrences = Vec::new();
        for (start, first) in found.iter().enumerate() {
            let by_word = beginning_with.get(first.word.as_str()).into_iter().flatten().copied();
            for phrase in by_word.chain(prefixes.iter().map(|(_, index)| *index)) {
                let wanted = &self.phrases[phrase];
                if let Some(run) = found.get(start..start + wanted.words.len())
                    && wanted.is_met_by(run)
                {
                    occurrences
                        .push(Occurrence { phrase, bytes: first.bytes.start..run[run.len() - 1].bytes.end });
                }
            }
        }
        Match { occurrences, word_count }
    }
}
