//! What the search index holds. It has two kinds of document, which one commit changes together:
//!
//! | One for each | Is found by | Stores |
//! |---|---|---|
//! | message, or title | its words; its conversation and position; a hash of its ID | where its events are, but not its text |
//! | conversation | its ID; the two sides of its [loan](super::loan) | how far it is indexed: an `IndexedConversation` |

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bincode::{Decode, Encode};
use tantivy::query::{BooleanQuery, Query, TermQuery};
use tantivy::schema::{
    Field, IndexRecordOption, NumericOptions, STORED, Schema, TextFieldIndexing, TextOptions,
};
use tantivy::{Index, IndexSettings, TantivyError, Term};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::files::IndexDirectory;
use super::revision::Outdated;
use super::words::WordTokenizer;
use crate::event::{ConversationId, Key};
use crate::log::{Moment, StoreId, bytes};
use crate::projection::{Projection, Transcript};
use crate::views::feed::Fault;

/// Raise it when the fields, the words or the text of a message change. An index of another version is made again.
const VERSION: u32 = 6;
const TOKENIZER: &str = "words";

pub(super) const TEXT: Field = Field::from_field_id(0);
pub(super) const CONVERSATION: Field = Field::from_field_id(1);
pub(super) const FIRST: Field = Field::from_field_id(2);
pub(super) const LAST: Field = Field::from_field_id(3);
pub(super) const STATE_OF: Field = Field::from_field_id(4);
pub(super) const STATE: Field = Field::from_field_id(5);
pub(super) const ID: Field = Field::from_field_id(6);
pub(super) const BORROWER: Field = Field::from_field_id(7);
pub(super) const LENDER: Field = Field::from_field_id(8);

impl From<TantivyError> for Fault {
    fn from(error: TantivyError) -> Self {
        Self::view(error)
    }
}

fn schema() -> Schema {
    let words = TextFieldIndexing::default()
        .set_tokenizer(TOKENIZER)
        .set_index_option(IndexRecordOption::WithFreqsAndPositions);
    let id = TextFieldIndexing::default().set_tokenizer("raw").set_fieldnorms(false);
    let indexed_as = |indexing| TextOptions::default().set_indexing_options(indexing);
    let mut schema = Schema::builder();
    let fields = [
        schema.add_text_field("text", indexed_as(words)),
        schema.add_text_field("conversation", indexed_as(id.clone()).set_stored()),
        schema.add_u64_field("first", NumericOptions::default().set_indexed().set_stored()),
        schema.add_u64_field("last", STORED),
        schema.add_text_field("state_of", indexed_as(id.clone())),
        schema.add_bytes_field("state", STORED),
        schema.add_u64_field("id", NumericOptions::default().set_indexed()),
        schema.add_text_field("borrower", indexed_as(id.clone())),
        schema.add_text_field("lender", indexed_as(id)),
    ];
    assert_eq!(fields, [TEXT, CONVERSATION, FIRST, LAST, STATE_OF, STATE, ID, BORROWER, LENDER]);
    schema.build()
}

pub(super) fn create(directory: IndexDirectory) -> Result<Index, Fault> {
    Ok(with_tokenizer(Index::create(directory, schema(), IndexSettings::default())?))
}

pub(super) fn open(directory: IndexDirectory) -> Result<Index, Fault> {
    Ok(with_tokenizer(Index::open(directory)?))
}

fn with_tokenizer(index: Index) -> Index {
    index.tokenizers().register(TOKENIZER, WordTokenizer);
    index
}

/// Forty bits make a false match rare among millions of messages, and keep the dictionary small.
pub(super) fn id_hash(conversation: &ConversationId, id: Key) -> u64 {
    xxh3_64_with_seed(conversation.as_str().as_bytes(), u128::from(id) as u64) >> 24
}

pub(super) fn having(term: Term) -> Box<dyn Query> {
    Box::new(TermQuery::new(term, IndexRecordOption::Basic))
}

/// Finds outdated messages of a conversation. `None` means that there are none.
pub(super) fn outdated_messages(
    conversation: &ConversationId,
    outdated: &Outdated,
) -> Option<Box<dyn Query>> {
    let all = having(Term::from_field_text(CONVERSATION, conversation.as_str()));
    match outdated {
        Outdated::All => Some(all),
        Outdated::These(positions) if positions.is_empty() => None,
        Outdated::These(positions) => {
            let positions =
                positions.iter().map(|position| having(Term::from_field_u64(FIRST, position.get())));
            Some(Box::new(BooleanQuery::intersection(vec![
                all,
                Box::new(BooleanQuery::union(positions.collect())),
            ])))
        }
    }
}

/// What each commit of the index says about the index as a whole.
#[derive(Clone, Default, Encode, Decode)]
pub(super) struct IndexHeader {
    /// It has taken in all that this saw.
    pub moment: Option<Moment>,
    /// Those that could not be read. Each search tries again.
    pub damaged: BTreeSet<ConversationId>,
    /// Those whose messages went with a lender's. The feed does not bring them again.
    pub forgotten: BTreeSet<ConversationId>,
}

fn label(store: StoreId) -> String {
    format!("{VERSION}.{} {store} ", Transcript::VERSION)
}

impl IndexHeader {
    /// Whether a conversation has an entry that says only how far it was seen.
    pub fn lacks_messages_of(&self, conversation: &ConversationId) -> bool {
        self.damaged.contains(conversation) || self.forgotten.contains(conversation)
    }

    pub fn to_payload(&self, store: StoreId) -> String {
        label(store) + &BASE64_STANDARD.encode(bytes::encode(self))
    }

    /// `None` if it is of another version or store.
    pub fn from_payload(payload: &str, store: StoreId) -> Option<Self> {
        bytes::decode(&BASE64_STANDARD.decode(payload.strip_prefix(&label(store))?).ok()?)
    }
}
