//! Reads the message index from the newest end, so that a reader's cost follows its answer.

use std::borrow::Cow;
use std::cell::LazyCell;

use foldhash::HashSet;

use super::chunk_file::ChunkFile;
use super::message_pages::{PAGE_NUMBER_MASK, PageRow, fingerprint};
use super::part::{LostChunk, PartSource, decompress};
use crate::event::{Key, Position};
use crate::log::{Wait, bytes};
use crate::projection::{MessageOps, OpenMessages, Outline, Overview};
use crate::views::directory::Views;

impl ChunkFile {
    pub fn overview(&self, source: PartSource<'_>) -> Result<Overview, LostChunk> {
        bytes::decode(&self.read_cached(source, self.messages.overview)?).ok_or(LostChunk)
    }

    pub fn open_messages(&self, views: &Views) -> Result<OpenMessages, LostChunk> {
        bytes::decode(&self.read_cached(views.into(), self.messages.open_messages)?).ok_or(LostChunk)
    }

    fn op_pages(&self, source: PartSource<'_>) -> Result<Vec<PageRow>, LostChunk> {
        Ok(self
            .read_cached(source, self.messages.ops_table)?
            .as_chunks()
            .0
            .iter()
            .map(PageRow::from_bytes)
            .collect())
    }

    pub fn ops(&self, views: &Views) -> Result<MessageOps, LostChunk> {
        let mut ops = MessageOps::default();
        for row in self.op_pages(views.into())? {
            ops.append(decompress(&self.read(views, row.page)?)?);
        }
        Ok(ops)
    }

    /// The number of the first page of ops that may introduce a key.
    fn first_page_with(&self, source: PartSource<'_>, key: Key) -> Result<Option<usize>, LostChunk> {
        let wanted = fingerprint(key);
        let table = self.read_cached(source, self.messages.keys_table)?;
        let rows = table.as_chunks().0;
        let Some(row) = rows[..rows.partition_point(|row| PageRow::from_bytes(row).first <= wanted)].last()
        else {
            return Ok(None);
        };
        let page = self.read_cached(source, PageRow::from_bytes(row).page)?;
        let entries = page.as_chunks().0;
        let found =
            entries.binary_search_by_key(&wanted, |entry| u64::from_le_bytes(*entry) & !PAGE_NUMBER_MASK);
        Ok(found.ok().map(|index| (u64::from_le_bytes(entries[index]) & PAGE_NUMBER_MASK) as usize))
    }
}

/// Beyond one for each message that is wanted, the first outline has so many ops.
const SPARE_OPS: usize = if cfg!(test) { 1 } else { 8 };

impl PartSource<'_> {
    /// Going through very many ops is itself a wait.
    fn afford(self, ops: usize) -> Result<(), LostChunk> {
        const MOST_OPS_AT_HAND: usize = 2048;
        if self.wait == Wait::No && ops > MOST_OPS_AT_HAND { Err(LostChunk) } else { Ok(()) }
    }
}

/// Offers outlines of ever more of the ops up to position `at`, until `choose` has an answer, as it must for a whole
/// one. `newest` are the ops that follow the files, and `wanted_messages` is about how many `choose` needs.
pub(super) fn with_outline<T>(
    source: PartSource<'_>,
    files: &[ChunkFile],
    newest: &MessageOps,
    at: Position,
    wanted_messages: usize,
    mut choose: impl FnMut(&Outline) -> Option<T>,
) -> Result<T, LostChunk> {
    let overview = match files.iter().rfind(|file| file.end.position <= at) {
        Some(file) => file.overview(source)?,
        None => Overview::default(),
    };
    let after = files.last().map_or(Position::ZERO, |file| file.end.position);
    let mut search = Search {
        source,
        overview,
        at,
        known: Cow::Borrowed(newest),
        after,
        unread: Unread {
            files: &files[..files.partition_point(|file| file.after < at)],
            last_pages: None,
            end: after,
            at,
        },
    };
    // A busy conversation has thousands of ops in memory, a page has hundreds, and most reads want the last few.
    match search.offer_ends(wanted_messages.saturating_add(SPARE_OPS), &mut choose)? {
        Some(answer) => Ok(answer),
        None => search.offer_pages(choose),
    }
}

/// How far back a search for an outline has come.
struct Search<'a> {
    source: PartSource<'a>,
    overview: Overview,
    at: Position,
    /// The ops that are decoded, which follow the position `after`.
    known: Cow<'a, MessageOps>,
    after: Position,
    unread: Unread<'a>,
}

impl Search<'_> {
    /// Offers ever longer ends of the known ops, from `len` on, but never all of them.
    fn offer_ends<T>(
        &mut self,
        mut len: usize,
        choose: &mut impl FnMut(&Outline) -> Option<T>,
    ) -> Result<Option<T>, LostChunk> {
        let Self { source, ref overview, at, ref mut known, ref mut after, ref mut unread } = *self;
        // Just after a checkpoint there are too few ops in memory, and the rest of the end is in the last page.
        if *after <= at
            && known.len() <= len
            && let Some((first, mut page)) = unread.pop(source)?
        {
            page.append(std::mem::take(known).into_owned());
            (*after, *known) = (first.previous(), Cow::Owned(page));
        }
        // An end that begins beyond `at` has nothing for a read of an earlier position.
        while let Some((first, end)) = known.tail(len).filter(|(first, _)| *first <= at) {
            source.afford(end.len())?;
            let keys_before_end = LazyCell::new(|| HashSet::from_iter(known.keys_before(first)));
            // A false "yes", for a file that is lost, only makes the outline begin later.
            let introduced_earlier =
                |key| keys_before_end.contains(&key) || unread.may_introduce(source, key).unwrap_or(true);
            if let Some(answer) =
                choose(&Outline::of([&end], first.previous(), at, overview, introduced_earlier))
            {
                return Ok(Some(answer));
            }
            len *= 4;
        }
        Ok(None)
    }

    /// Offers all the known ops, and then with ever more of the files' pages before them.
    fn offer_pages<T>(self, mut choose: impl FnMut(&Outline) -> Option<T>) -> Result<T, LostChunk> {
        let Self { source, overview, at, known, mut after, mut unread } = self;
        // Newest first.
        let mut pages: Vec<MessageOps> = Vec::new();
        let mut len = if after < at { known.len() } else { 0 };
        let mut wanted_len = 1;
        loop {
            while len < wanted_len && !unread.files.is_empty() {
                if let Some((first, page)) = unread.pop(source)? {
                    len += page.len();
                    pages.push(page);
                    after = first.previous();
                }
            }
            source.afford(len)?;
            if unread.files.is_empty() {
                after = Position::ZERO;
            }
            let mut lost = None;
            let introduced_earlier =
                |key| unread.may_introduce(source, key).map_err(|error| lost = Some(error)).unwrap_or(true);
            let outline =
                Outline::of(pages.iter().rev().chain([&*known]), after, at, &overview, introduced_earlier);
            if let Some(error) = lost {
                return Err(error);
            }
            if let Some(answer) = choose(&outline) {
                return Ok(answer);
            }
            assert!(!outline.is_whole(), "a whole outline gave no answer");
            // Trying only after the ops have doubled keeps the whole search linear.
            wanted_len = 2 * len + 1;
        }
    }
}

/// The pages of ops that a search has not reached.
struct Unread<'a> {
    files: &'a [ChunkFile],
    /// Those of the last of the files, once it has been opened.
    last_pages: Option<Vec<PageRow>>,
    /// None of their ops is beyond this position.
    end: Position,
    at: Position,
}

impl Unread<'_> {
    /// Takes the newest page of the last file, with its first position. If that has no more, it takes the file away.
    fn pop(&mut self, source: PartSource<'_>) -> Result<Option<(Position, MessageOps)>, LostChunk> {
        let Some((file, earlier)) = self.files.split_last() else { return Ok(None) };
        let mut pages = match self.last_pages.take() {
            Some(pages) => pages,
            None => file.op_pages(source)?.into_iter().filter(|row| row.first <= self.at.get()).collect(),
        };
        let Some(row) = pages.pop() else {
            self.files = earlier;
            return Ok(None);
        };
        self.last_pages = Some(pages);
        let first = Position::from(row.first);
        let page: MessageOps = decompress(&file.read_cached(source, row.page)?)?;
        // An outline relies on the order of its ops, and these are bytes from disk.
        if first == Position::ZERO || !page.is_in_order_within(first..=self.end) {
            return Err(LostChunk);
        }
        self.end = first.previous();
        Ok(Some((first, page)))
    }

    fn may_introduce(&self, source: PartSource<'_>, key: Key) -> Result<bool, LostChunk> {
        let mut unread_pages = self.last_pages.as_ref().map_or(usize::MAX, Vec::len);
        for file in self.files.iter().rev() {
            if file.first_page_with(source, key)?.is_some_and(|page| page < unread_pages) {
                return Ok(true);
            }
            unread_pages = usize::MAX;
        }
        Ok(false)
    }
}
