//! A session as its reader found it: a tree of entries, which say where their content is.

use std::collections::BTreeMap;
use std::path::PathBuf;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Result;
use crate::event::{CallUpdate, ConversationId, Timestamp};
use crate::import::place::Place;
use crate::import::report::ImportReport;
use crate::json::Node;
use crate::message::{Provider, Tokens};

pub(in crate::import) struct Session<L: Loader> {
    pub conversation: ConversationId,
    /// The file to name in messages.
    pub file: PathBuf,
    pub labels: BTreeMap<String, String>,
    /// Words of its first prompt, to be its title if the labels have none.
    pub request: Option<String>,
    /// In the order of the file, so each comes after its parent.
    pub entries: Vec<Entry<L::Source>>,
    /// The last entry of the branch that the person sees.
    pub live: Option<usize>,
    /// All that the session's own requests took, rewound ones included.
    pub spent: Tokens,
    /// When it last changed, if an older copy of it may look like a later one.
    pub changed_at: Option<Timestamp>,
    /// Whether all the files that it refers to were found.
    pub is_whole: bool,
    pub loader: L,
}

/// What becomes one event of the conversation.
pub(in crate::import) struct Entry<S> {
    /// The entry before it on its branch.
    pub parent: Option<usize>,
    pub key: Key,
    /// Whether it makes a message in the transcript, where a rewind can cut. A tool's result only adds to one.
    pub opens_message: bool,
    /// What the request behind it took.
    pub tokens: Option<Tokens>,
    pub source: S,
}

/// What tells an entry from its siblings, in every import.
#[derive(Clone, Copy)]
pub(in crate::import) struct Key {
    /// A hash that goes into its ID. It must not depend on the text, or it would confirm a guess of a masked secret.
    pub name: u64,
    /// A hash of what it says, for siblings of one name. Formats 1 and 2 stored IDs that were made from this.
    pub content: u64,
}

impl Key {
    /// For an entry that has an ID of its own.
    pub fn of_id(id: u64) -> Self {
        Self { name: id, content: id }
    }

    pub fn with(self, text: &str) -> Self {
        Self { name: hash(self.name, text), content: hash(self.content, text) }
    }
}

/// Reads an entry's content when it is needed.
pub(in crate::import) trait Loader {
    /// Where the content is.
    type Source;

    fn load(&mut self, source: &Self::Source, report: &mut ImportReport) -> Result<Loaded>;
}

pub(in crate::import) struct Loaded {
    pub place: Place,
    pub time: Option<Timestamp>,
    /// The time of an earlier message, as a part of which a log may hold this one.
    pub joined_at: Option<Timestamp>,
    pub content: Content,
}

pub(in crate::import) enum Content {
    Speech(Speech),
    /// What the program told the model in the person's place.
    Synthetic(String),
    Compaction {
        is_automatic: bool,
        summary: String,
        /// The first of the earlier entries that the model was still given.
        tail: Option<usize>,
    },
    /// That the person refused a call, which is then its result.
    Denial(CallUpdate),
    /// A request that failed for good.
    Failure(String),
}

/// A message in a provider's format.
pub(in crate::import) struct Speech {
    pub format: Provider,
    pub json: String,
    pub model: Option<String>,
    /// The provider's `usage` object.
    pub usage: Option<String>,
    pub finish: Option<String>,
    /// That the person allowed the call whose result it is.
    pub approval: Option<CallUpdate>,
}

impl Speech {
    pub fn new(format: Provider, json: String) -> Self {
        Self { format, json, model: None, usage: None, finish: None, approval: None }
    }
}

/// Adds text to a hash.
pub(in crate::import) fn hash(earlier: u64, text: &str) -> u64 {
    xxh3_64_with_seed(text.as_bytes(), earlier)
}

pub(in crate::import) fn time_in(object: Node<'_>, key: &str) -> Option<Timestamp> {
    let text = object.text(key)?;
    let any_spelling = || {
        // ISO 8601 also lets an offset go without its colon, as `strftime` writes it.
        let mut text = text.to_string();
        if let [.., b'+' | b'-', _, _, b'0'..=b'9', b'0'..=b'9'] = text.as_bytes() {
            text.insert(text.len() - 2, ':');
        }
        let nanos = OffsetDateTime::parse(&text, &Rfc3339).ok()?.unix_timestamp_nanos();
        Timestamp::from_millis(i64::try_from(nanos / 1_000_000).ok()?)
    };
    text.parse().ok().or_else(any_spelling)
}

/// The text of content that is a string, or blocks of which some have a `text`.
pub(in crate::import) fn text_of(content: Node<'_>) -> String {
    match content.as_str() {
        Some(text) => text.into_owned(),
        None => Vec::from_iter(content.items().filter_map(|block| block.text("text"))).join("\n"),
    }
}

/// By how much each count of `tokens` is above that of `other`.
pub(in crate::import) fn excess(tokens: Tokens, other: Tokens) -> Tokens {
    Tokens {
        input: (tokens.input - other.input).max(0.0),
        output: (tokens.output - other.output).max(0.0),
        reasoning: (tokens.reasoning - other.reasoning).max(0.0),
        cache_read: (tokens.cache_read - other.cache_read).max(0.0),
        cache_write: (tokens.cache_write - other.cache_write).max(0.0),
    }
}
