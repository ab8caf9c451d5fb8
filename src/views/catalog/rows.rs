//! The catalog's keys and values. They share one tree, so that a batch is atomic, and each value has a CRC.
//!
//! | Key                             | Value                                                             |
//! |---------------------------------|-------------------------------------------------------------------|
//! | `c`                             | the cursor: the last commit taken in, and where it left its chain |
//! | `i`, conversation ID            | its last commit, and the hashes of its labels                     |
//! | `r`, commit                     | the conversation's ID and row; no row if that would be large      |
//! | `l`, hash of a label, commit    | nothing                                                           |

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::Error;
use crate::event::ConversationId;
use crate::log::{Commit, Link, Progress, StoreId, Tip, bytes};
use crate::projection::{Projection, Summary};
use crate::views::{Listing, Query, Views};

const CURSOR: &[u8] = b"c";
/// sled does not reclaim large values.
const LARGEST_ROW_BYTES: usize = 16 << 10;
const ROWS_PER_BATCH: usize = 256;

pub(super) enum Fault {
    /// The catalog cannot be trusted, and is to be discarded.
    Catalog,
    Log(Error),
}

impl From<sled::Error> for Fault {
    fn from(_: sled::Error) -> Self {
        Self::Catalog
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Log(error)
    }
}

#[derive(Encode, Decode)]
struct Cursor {
    store: StoreId,
    summary_version: u32,
    commit: Commit,
    conversation: ConversationId,
    link: Link,
}

type Known = (Commit, Vec<u64>);
type Row = (ConversationId, Option<Vec<u8>>);

fn key(prefix: &[u8], commit: Commit) -> Vec<u8> {
    [prefix, &commit.0.to_be_bytes()].concat()
}

pub(super) fn label_hash(key: &str, value: &str) -> u64 {
    xxh3_64_with_seed(value.as_bytes(), xxh3_64(key.as_bytes()))
}

fn label_prefix(hash: u64) -> Vec<u8> {
    [b"l".as_slice(), &hash.to_be_bytes()].concat()
}

fn pack(value: &impl Encode) -> Vec<u8> {
    bytes::with_crc(bytes::encode(value))
}

fn unpack<T: Decode<()>>(value: &[u8]) -> Result<T, Fault> {
    bytes::checked(value).and_then(bytes::decode).ok_or(Fault::Catalog)
}

pub(super) struct Rows<'a> {
    pub db: &'a sled::Db,
    pub views: &'a Views,
}

impl Rows<'_> {
    fn get<T: Decode<()>>(&self, key: &[u8]) -> Result<Option<T>, Fault> {
        self.db.get(key)?.map(|value| unpack(&value)).transpose()
    }

    /// The last commit that the rows cover.
    fn cursor(&self) -> Result<Commit, Fault> {
        let Some(cursor) = self.get::<Cursor>(CURSOR)? else { return Ok(Commit::default()) };
        if (cursor.store, cursor.summary_version) != (self.views.log.id(), Summary::VERSION) {
            return Err(Fault::Catalog);
        }
        if !self.views.is_in_the_log(&cursor.conversation, cursor.link)? {
            self.views.report_ahead("the catalog");
            return Err(Fault::Catalog);
        }
        Ok(cursor.commit)
    }

    pub fn catch_up(&self, progress: &Progress) -> Result<(), Fault> {
        let changed = self.views.log.tips(self.cursor()?)?;
        let (mut done, total) = (0, changed.iter().map(|(_, tip)| tip.line_bytes).sum());
        for changed in changed.chunks(ROWS_PER_BATCH) {
            let mut batch = sled::Batch::default();
            for (conversation, tip) in changed {
                self.update(&mut batch, conversation, tip)?;
                done += tip.line_bytes;
                progress(done, total);
            }
            self.db.apply_batch(batch)?;
        }
        Ok(())
    }

    fn update(&self, batch: &mut sled::Batch, conversation: &ConversationId, tip: &Tip) -> Result<(), Fault> {
        let (by_id, commit) = ([b"i", conversation.as_str().as_bytes()].concat(), tip.stamp.commit);
        if let Some((old, labels)) = self.get::<Known>(&by_id)? {
            batch.remove(by_id.as_slice());
            batch.remove(key(b"r", old));
            labels.into_iter().for_each(|label| batch.remove(key(&label_prefix(label), old)));
        }
        if !tip.is_erased() {
            let listing = self.views.listing(conversation, tip.clone())?;
            let labels: Vec<_> = listing.labels.iter().map(|(key, value)| label_hash(key, value)).collect();
            labels.iter().for_each(|label| batch.insert(key(&label_prefix(*label), commit), &[]));
            // With very many labels their keys are left behind. They then lead to no row, and are passed over.
            let labels =
                if size_of_val(labels.as_slice()) <= LARGEST_ROW_BYTES { labels } else { Vec::new() };
            let row = serde_json::to_vec(&listing).ok().filter(|row| row.len() <= LARGEST_ROW_BYTES);
            batch.insert(key(b"r", commit), pack(&(conversation, row)));
            batch.insert(by_id, pack(&(commit, labels)));
        }
        let (store, conversation) = (self.views.log.id(), conversation.clone());
        let cursor = Cursor { store, summary_version: Summary::VERSION, commit, conversation, link: tip.end };
        batch.insert(CURSOR, pack(&cursor));
        Ok(())
    }

    /// The rows under a prefix whose commits lie below one, last written first.
    fn rows(&self, prefix: &[u8], below: Commit) -> impl Iterator<Item = Result<(Commit, Row), Fault>> {
        let row = |entry: sled::Result<(sled::IVec, sled::IVec)>| {
            let (found, value) = entry?;
            let commit = Commit(u64::from_be_bytes(*found.last_chunk().ok_or(Fault::Catalog)?));
            let row = if value.is_empty() { self.get(&key(b"r", commit))? } else { Some(unpack(&value)?) };
            Ok(row.map(|row| (commit, row)))
        };
        self.db
            .range(key(prefix, Commit::default())..key(prefix, below))
            .rev()
            .filter_map(move |it| row(it).transpose())
    }

    pub fn list(&self, query: &Query) -> Result<Vec<Listing>, Fault> {
        let prefix =
            query.labels.first().map_or(b"r".into(), |(key, value)| label_prefix(label_hash(key, value)));
        let listing = |row: Result<(Commit, Row), Fault>| match row? {
            (commit, (_, Some(row))) => Ok(Some(parse(commit, &row)?)),
            (commit, (conversation, None)) => {
                let tip = self.views.log.tip(&conversation)?.filter(|tip| !tip.is_erased());
                let listing = tip.map(|tip| self.views.listing(&conversation, tip)).transpose()?;
                Ok(listing.map(|listing| Listing { commit, ..listing }))
            }
        };
        query.select(
            self.rows(&prefix, query.below().map_err(Error::from)?)
                .filter_map(|row| listing(row).transpose()),
        )
    }

    /// The conversations whose rows are false, or missing though the cursor has passed them.
    pub fn false_rows(&self) -> Result<Vec<ConversationId>, Fault> {
        let mut false_rows = Vec::new();
        for row in self.rows(b"r", Commit(u64::MAX)) {
            if let (commit, (conversation, Some(row))) = row?
                && !self.views.is_true(&parse(commit, &row)?)?
            {
                false_rows.push(conversation);
            }
        }
        let covered = self.get::<Cursor>(CURSOR)?.map(|cursor| cursor.commit).unwrap_or_default();
        for (conversation, Tip { stamp, origin, .. }) in self.views.log.tips(Commit::default())? {
            let is_due = stamp.commit <= covered && origin != crate::log::Origin::Erased;
            if is_due && self.get::<Row>(&key(b"r", stamp.commit))?.is_none_or(|(id, _)| id != conversation) {
                false_rows.push(conversation);
            }
        }
        Ok(false_rows)
    }
}

fn parse(commit: Commit, row: &[u8]) -> Result<Listing, Fault> {
    serde_json::from_slice(row).map(|listing| Listing { commit, ..listing }).map_err(|_| Fault::Catalog)
}
