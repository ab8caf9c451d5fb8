//! The catalog's rows with their index, which finds a conversation's current entry by ID, commit, rank and label.
//!
//! | Key                          | Value                                                              |
//! |------------------------------|--------------------------------------------------------------------|
//! | `c`                          | [`Indexed`]: how much of which row file the other keys cover       |
//! | `i`, conversation ID         | [`Pointer`] to its entry                                           |
//! | `r`, commit                  | the same                                                           |
//! | `t`, [`Rank`]                | the same                                                           |
//! | `l`, hash of a label, rank   | the same. Each scope that it is in counts as a label.              |
//! | `a`, rank                    | the same, for an entry that is a candidate for any label           |
//!
//! The index follows the row file, and the row file follows the log. So an index that is lost is made again from the
//! rows, and no event is read for that.

use std::iter::Peekable;
use std::ops::Range;
use std::path::Path;

use bincode::{Decode, Encode};

use super::backlog::{self, Coverage};
use super::key_values::{Batch, Key, KeyValues};
use super::row_file::{Entry, Extent, Row, RowFile};
use super::select::{self, Candidate};
use crate::error::Error;
use crate::event::ConversationId;
use crate::log::{Commit, Progress, Tip, bytes};
use crate::views::directory::Views;
use crate::views::feed::{self, Fault, Reading, Seen};
use crate::views::listing::{Listing, Query, Rank};

const INDEXED: &[u8] = b"c";
const BY_RECENCY: &[u8] = b"r";
const BY_RANK: &[u8] = b"t";
const ANY_LABEL: &[u8] = b"a";

/// Each append moves all of a conversation's keys. With more labels than this, it has one key for them all.
const MOST_INDEXED_LABELS: usize = 64;
const ENTRIES_PER_BATCH: usize = 256;
/// Superseded entries may take this much, and twice as much as the current ones, before the file is rewritten.
const TOLERATED_WASTE_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy, Encode, Decode)]
struct Indexed {
    generation: u128,
    /// The offset up to which entries are indexed.
    end: u64,
    /// The size of those that are current.
    live_bytes: u64,
    /// The last entry, even if its conversation is gone. Its commit is the catalog's cursor.
    last: Option<Pointer>,
}

#[derive(Clone, Copy, Encode, Decode)]
struct Pointer {
    rank: Rank,
    extent: Extent,
}

pub(super) struct Table {
    rows: RowFile,
    index: KeyValues,
    indexed: Indexed,
}

fn by_id(conversation: &ConversationId) -> Key {
    [b"i", conversation.as_str().as_bytes()].concat()
}

fn by_label(hash: u64) -> Key {
    [b"l".as_slice(), &hash.to_be_bytes()].concat()
}

fn at_commit(prefix: &[u8], commit: Commit) -> Key {
    [prefix, &commit.0.to_be_bytes()].concat()
}

fn at_rank(prefix: &[u8], rank: Rank) -> Key {
    at_commit(&[prefix, &rank.millis.abs_diff(i64::MIN).to_be_bytes()].concat(), rank.commit)
}

/// The keys that lead to an entry while it is current.
fn keys(entry: &Entry) -> Vec<Key> {
    let rank = entry.rank;
    let mut keys =
        vec![by_id(&entry.seen.conversation), at_commit(BY_RECENCY, rank.commit), at_rank(BY_RANK, rank)];
    match &entry.row {
        Row::Gone => keys.clear(),
        Row::Listing { label_hashes, .. } if label_hashes.len() <= MOST_INDEXED_LABELS => {
            keys.extend(label_hashes.iter().map(|hash| at_rank(&by_label(*hash), rank)));
        }
        Row::Listing { .. } | Row::Unreadable => keys.push(at_rank(ANY_LABEL, rank)),
    }
    keys
}

fn decode<T: Decode<()>>(value: &[u8]) -> Result<T, Fault> {
    bytes::decode(value).ok_or_else(|| Fault::view("its index is malformed"))
}

/// Makes the rows of conversations that have changed, and adds them to the file.
pub(super) fn append_rows(
    views: &Views,
    rows: &mut RowFile,
    changed: &[(ConversationId, Tip)],
    progress: &Progress,
) -> Result<(), Fault> {
    let total = changed.iter().map(|(_, tip)| tip.line_bytes).sum();
    let mut done = 0;
    for batch in changed.chunks(ENTRIES_PER_BATCH) {
        let mut entries = Vec::new();
        for (conversation, tip) in batch {
            let mut rank = Rank::ceiling(tip);
            let row = match select::make_row(views, conversation, tip)? {
                Reading::Read(listing) => {
                    rank = listing.rank;
                    Row::Listing {
                        label_hashes: select::label_hashes(&listing),
                        json: select::to_json(&listing),
                    }
                }
                Reading::Gone => Row::Gone,
                Reading::Damaged(_) => Row::Unreadable,
            };
            entries.push(Entry {
                seen: Seen::at(conversation, tip),
                rank,
                highest_before: Rank::LOWEST,
                row,
            });
            done += tip.line_bytes;
            progress(done, total);
        }
        rows.append(entries)?;
    }
    Ok(())
}

/// What a current entry offers to a list.
pub(super) fn candidate(views: &Views, Entry { seen, rank, row, .. }: Entry) -> Result<Candidate, Fault> {
    if let Row::Listing { json, .. } = row {
        let listing =
            select::from_json(&json, seen.stamp.commit).ok_or_else(|| Fault::view("a row is malformed"))?;
        return Ok(Candidate::Stored(listing));
    }
    let tip = views.log.tip(&seen.conversation)?.ok_or(Fault::Diverged)?;
    Ok(Candidate::Unreadable(seen.conversation, tip, rank))
}

impl Table {
    /// Whether an index is empty, or was made from these rows.
    pub fn fits(rows: &RowFile, index: &KeyValues) -> Result<bool, Fault> {
        let Some(value) = index.get(INDEXED)? else { return Ok(true) };
        let Ok(Indexed { generation, last, .. }) = decode(&value) else { return Ok(false) };
        // A crash may have cut the rows short, and others may have been added since without this index.
        let has_last = last.is_none_or(|last| {
            rows.entry(last.extent).is_ok_and(|entry| entry.seen.stamp.commit == last.rank.commit)
        });
        Ok(generation == rows.generation && has_last)
    }

    /// The index must [fit](Self::fits). This adds the entries that it lacks, and does not write to the rows.
    pub fn new(rows: RowFile, index: KeyValues) -> Result<Self, Fault> {
        let indexed = match index.get(INDEXED)? {
            Some(value) => decode(&value)?,
            None => Indexed { generation: rows.generation, end: rows.start, live_bytes: 0, last: None },
        };
        let mut table = Self { rows, index, indexed };
        table.index_new_entries()?;
        Ok(table)
    }

    pub fn into_index(self) -> KeyValues {
        self.index
    }

    fn index_new_entries(&mut self) -> Result<(), Fault> {
        let mut batch = Batch::new();
        while let Some((entry, extent)) = self.rows.entry_at(self.indexed.end)? {
            let id = by_id(&entry.seen.conversation);
            let superseded = match batch.get(&id) {
                Some(pending) => pending.as_deref().map(decode).transpose()?,
                None => self.pointer(&id)?,
            };
            if let Some(Pointer { extent, .. }) = superseded {
                batch.extend(keys(&self.rows.entry(extent)?).into_iter().map(|key| (key, None)));
                self.indexed.live_bytes -= extent.bytes;
            }
            let pointer = Pointer { rank: entry.rank, extent };
            batch.extend(keys(&entry).into_iter().map(|key| (key, Some(bytes::encode(&pointer)))));
            if !matches!(entry.row, Row::Gone) {
                self.indexed.live_bytes += extent.bytes;
            }
            self.indexed.end = extent.end();
            self.indexed.last = Some(pointer);
            if batch.len() >= 16 * ENTRIES_PER_BATCH {
                self.index.apply(std::mem::take(&mut batch))?;
            }
        }
        let indexed = bytes::encode(&self.indexed);
        if self.index.get(INDEXED)?.is_none_or(|stored| *stored != indexed) {
            batch.insert(INDEXED.into(), Some(indexed));
        }
        self.index.apply(batch)
    }

    fn pointer(&self, key: &[u8]) -> Result<Option<Pointer>, Fault> {
        self.index.get(key)?.map(|value| decode(&value)).transpose()
    }

    /// The pointers whose commits lie below one, last written first.
    fn pointers(&self, below: Commit) -> impl Iterator<Item = Result<Pointer, Fault>> + use<'_> {
        let keys = at_commit(BY_RECENCY, Commit::default())..at_commit(BY_RECENCY, below);
        self.index.backwards(keys).map(|value| decode(&value?))
    }

    /// The pointers under a prefix that have these ranks, highest first.
    fn ranked(
        &self,
        prefix: &[u8],
        ranks: &Range<Rank>,
    ) -> impl Iterator<Item = Result<Pointer, Fault>> + use<'_> {
        let keys = at_rank(prefix, ranks.start.min(ranks.end))..at_rank(prefix, ranks.end);
        self.index.backwards(keys).map(|value| decode(&value?))
    }

    /// All current entries, last written first.
    fn entries(&self) -> impl Iterator<Item = Result<Entry, Fault>> {
        self.pointers(Commit(u64::MAX)).map(|pointer| self.rows.entry(pointer?.extent))
    }

    pub fn catch_up(&mut self, views: &Views, progress: &Progress) -> Result<(), Fault> {
        if self.indexed.end < self.rows.len {
            self.rows.truncate(self.indexed.end)?;
        }
        let changed = backlog::of(views, self)?;
        append_rows(views, &mut self.rows, &changed, progress)?;
        if !changed.is_empty() {
            self.index_new_entries()?;
        }
        if self.indexed.end != self.rows.len {
            return Err(Fault::view("rows that were just written cannot be read"));
        }
        Ok(())
    }

    pub fn list(&self, views: &Views, query: &Query) -> Result<Vec<Listing>, Fault> {
        let ranks = query.ranks().map_err(Error::from)?;
        // The scope or one label narrows the search, and the rows are then compared with all of them.
        let pointers: Box<dyn Iterator<Item = _>> = match select::wanted_hashes(query).first() {
            None => Box::new(self.ranked(BY_RANK, &ranks)),
            Some(hash) => Box::new(highest_of_both(
                self.ranked(&by_label(*hash), &ranks).peekable(),
                self.ranked(ANY_LABEL, &ranks).peekable(),
            )),
        };
        let candidates = pointers.map(|pointer| candidate(views, self.rows.entry(pointer?.extent)?));
        select::select(views, query, candidates, |_, _| ())
    }

    /// The conversations whose rows are false, or missing though the cursor has passed them.
    pub fn false_rows(&self, views: &Views) -> Result<Vec<ConversationId>, Fault> {
        let mut false_rows = Vec::new();
        for entry in self.entries() {
            let Entry { seen, rank, row: Row::Listing { label_hashes, json }, .. } = entry? else { continue };
            let Some(listing) = select::from_json(&json, seen.stamp.commit) else { continue };
            let is_its_own = listing.conversation_id == seen.conversation
                && listing.position == seen.end.position
                && listing.rank == rank
                && label_hashes == select::label_hashes(&listing);
            if !is_its_own || !select::is_true(views, &listing)? {
                false_rows.push(seen.conversation);
            }
        }
        for (conversation, tip) in views.log.tips()? {
            if tip.stamp.commit <= self.cursor() && !feed::covers(self.seen(&conversation)?, &tip) {
                false_rows.push(conversation);
            }
        }
        false_rows.sort();
        false_rows.dedup();
        Ok(false_rows)
    }

    pub fn is_wasteful(&self) -> bool {
        self.rows.len > 3 * self.indexed.live_bytes + TOLERATED_WASTE_BYTES
    }

    /// Writes a new, synced row file with the entries that the log has not superseded. Those that it has are left to
    /// the next catching up, so this reads no events.
    pub fn copy_current_rows(&self, views: &Views, path: &Path) -> Result<(), Fault> {
        let mut changed = Vec::from_iter(backlog::of(views, self)?.into_iter().map(|(id, _)| id));
        changed.sort();
        let mut pointers = self.pointers(Commit(u64::MAX)).collect::<Result<Vec<_>, _>>()?;
        if let Some(last) = self
            .indexed
            .last
            .filter(|last| pointers.first().is_none_or(|it| it.rank.commit < last.rank.commit))
        {
            pointers.insert(0, last);
        }
        pointers.reverse();

        let mut copy = RowFile::create(views, path)?;
        for batch in pointers.chunks(ENTRIES_PER_BATCH) {
            let mut entries =
                batch.iter().map(|it| self.rows.entry(it.extent)).collect::<Result<Vec<_>, _>>()?;
            entries.retain(|entry| changed.binary_search(&entry.seen.conversation).is_err());
            copy.append(entries)?;
        }
        Ok(copy.sync()?)
    }
}

impl Coverage for Table {
    fn cursor(&self) -> Commit {
        self.indexed.last.map(|last| last.rank.commit).unwrap_or_default()
    }

    fn seen(&self, conversation: &ConversationId) -> Result<Option<Seen>, Fault> {
        let Some(pointer) = self.pointer(&by_id(conversation))? else { return Ok(None) };
        Ok(Some(self.rows.entry(pointer.extent)?.seen))
    }

    fn newest(&self) -> impl Iterator<Item = Result<Seen, Fault>> {
        // Mostly the last entry is all that is asked for, and then the index is not touched.
        let earlier = std::iter::once_with(|| self.pointers(self.cursor())).flatten();
        let pointers = self.indexed.last.map(Ok).into_iter().chain(earlier);
        pointers.map(|pointer| Ok(self.rows.entry(pointer?.extent)?.seen))
    }
}

/// Merges two sequences whose ranks fall. An error comes as soon as it is met.
fn highest_of_both<I: Iterator<Item = Result<Pointer, Fault>>>(
    mut first: Peekable<I>,
    mut second: Peekable<I>,
) -> impl Iterator<Item = Result<Pointer, Fault>> {
    std::iter::from_fn(move || match (first.peek(), second.peek()) {
        (Some(Ok(one)), Some(Ok(other))) if one.rank < other.rank => second.next(),
        (None, _) | (_, Some(Err(_))) => second.next(),
        _ => first.next(),
    })
}
