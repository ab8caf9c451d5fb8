//! Answers a list from the end of the row file, without the index.
//!
//! Opening sled takes time in proportion to the store, and a command lists only once. But the rows lie in the order
//! of their commits, so the conversations that were active last, which most lists ask for, are among the last in the file.

use std::cmp::Reverse;
use std::collections::HashSet;

use super::backlog::{self, Coverage};
use super::row_file::{Entry, Row, RowFile};
use super::select;
use super::table::{append_rows, candidate};
use crate::error::Error;
use crate::event::ConversationId;
use crate::log::{Commit, Progress};
use crate::views::directory::Views;
use crate::views::feed::{Fault, Seen};
use crate::views::listing::{Listing, Query, Rank};

/// How much of the file is read: some hundreds of rows. The index is also left behind by no more than this.
const RECENT_BYTES: u64 = 128 << 10;

/// The current entries among the last of the file.
struct Recent {
    /// Last written first.
    entries: Vec<Entry>,
    /// Whether the file has no others.
    is_whole: bool,
    /// None of the others ranks higher.
    highest_unread: Rank,
}

/// `None` if it takes the index to tell. That goes for any doubt about the rows too, which the index then settles.
pub(super) fn list(
    views: &Views,
    rows: RowFile,
    query: &Query,
    progress: &Progress,
) -> Result<Option<Vec<Listing>>, Error> {
    match catch_up(views, rows, progress).and_then(|recent| recent.list(views, query)) {
        Ok(listings) => Ok(Some(listings)),
        Err(Fault::Log(error)) => Err(error),
        Err(Fault::View(_) | Fault::Diverged) => Ok(None),
    }
}

/// Fails unless the last rows show that the file is of this log's history.
pub(super) fn check(views: &Views, rows: &RowFile) -> Result<(), Fault> {
    backlog::of(views, &Recent::read(rows)?).map(drop)
}

fn catch_up(views: &Views, mut rows: RowFile, progress: &Progress) -> Result<Recent, Fault> {
    let recent = Recent::read(&rows)?;
    let changed = backlog::of(views, &recent)?;
    if changed.is_empty() {
        return Ok(recent);
    }
    let old_len = rows.len;
    append_rows(views, &mut rows, &changed, progress)?;
    // Only the index knows when the file is due to be rewritten, so it must get its turn as the file grows.
    if rows.len / RECENT_BYTES > old_len / RECENT_BYTES {
        return Err(needs_index());
    }
    Recent::read(&rows)
}

fn needs_index() -> Fault {
    Fault::view("its last rows are not enough")
}

impl Recent {
    fn read(rows: &RowFile) -> Result<Self, Fault> {
        let mut entries = Vec::new();
        let mut conversations = HashSet::new();
        let mut end = rows.len;
        let mut highest_unread = Rank::LOWEST;
        while end > rows.start && rows.len - end < RECENT_BYTES {
            let (entry, extent) = rows.entry_before(end)?.ok_or_else(needs_index)?;
            end = extent.offset;
            highest_unread = entry.highest_before;
            if conversations.insert(entry.seen.conversation.clone()) {
                entries.push(entry);
            }
        }
        Ok(Self { entries, is_whole: end == rows.start, highest_unread })
    }

    /// What stands for the entries that were not read.
    fn rest<T>(&self) -> Option<Result<T, Fault>> {
        (!self.is_whole).then(|| Err(needs_index()))
    }

    fn list(self, views: &Views, query: &Query) -> Result<Vec<Listing>, Fault> {
        let ranks = query.ranks().map_err(Error::from)?;
        let wanted = select::wanted_hashes(query);
        let may_match = |entry: &Entry| match &entry.row {
            Row::Listing { label_hashes, .. } => wanted.iter().all(|hash| label_hashes.contains(hash)),
            Row::Unreadable => true,
            Row::Gone => false,
        };
        let rest = self.rest().filter(|_| self.highest_unread >= ranks.start);
        let mut entries = self.entries;
        entries.retain(|it| it.rank > self.highest_unread && ranks.contains(&it.rank) && may_match(it));
        entries.sort_unstable_by_key(|entry| Reverse(entry.rank));
        let candidates = entries.into_iter().map(|entry| candidate(views, entry));
        select::select(views, query, candidates.chain(rest), |_, _| ())
    }
}

impl Coverage for Recent {
    fn cursor(&self) -> Commit {
        self.entries.first().map(|entry| entry.seen.stamp.commit).unwrap_or_default()
    }

    fn seen(&self, conversation: &ConversationId) -> Result<Option<Seen>, Fault> {
        let found = self.entries.iter().find(|entry| entry.seen.conversation == *conversation);
        found.map(|entry| Ok(entry.seen.clone())).or(self.rest()).transpose()
    }

    fn newest(&self) -> impl Iterator<Item = Result<Seen, Fault>> {
        self.entries.iter().map(|entry| Ok(entry.seen.clone())).chain(self.rest())
    }
}
