//! A sealed segment: compressed blocks, and pages of entries that are sorted by conversation.
//!
//! ```text
//! header, and the pointer to the newest contents
//! blocks and blobs, with a spare copy of each page after the blocks that it lists; only salvage reads those
//! pages: frames whose tables list entries
//! pages of forks: frames whose tables list each fork under its parent
//! contents: a frame whose table says where each page of either kind begins
//! amendments, if any: further blocks, pages and contents
//! ```

use std::ops::Range;
use std::sync::Arc;

use bincode::{Decode, Encode};

use super::entry::Entry;
use super::frame::FrameReader;
use super::manifest::{Format, SealedFile};
use super::segment::{self, Segment};
use crate::error::{At, Error, Result};
use crate::event::ConversationId;
use crate::log::{Cache, Commit, bytes, migrate};

/// Where the first block lies.
pub(super) const FIRST_BLOCK_OFFSET: u64 = 64;
const POINTER_OFFSET: u64 = segment::HEADER_BYTES;
const POINTER_BYTES: u64 = 12;

pub(super) type PageCache = Cache<CacheKey, Arc<Vec<Entry>>>;

/// Names a page or a block.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct CacheKey {
    segment: u64,
    offset: u64,
}

impl CacheKey {
    pub fn new(segment: &Segment, offset: u64) -> Self {
        Self { segment: segment.cache_key, offset }
    }
}

/// Where a segment's pages lie. An amendment moves some, and changes neither their number nor their order.
#[derive(Clone, Default, Encode, Decode)]
pub(super) struct Contents {
    pub pages: Vec<Page>,
    pub fork_pages: Vec<ForkPage>,
}

#[derive(Clone, Encode, Decode)]
pub(super) struct Page {
    /// No conversation in it comes before this ID, and all in earlier pages do.
    pub first_conversation: ConversationId,
    pub offset: u64,
    pub spare_offset: u64,
    /// The size of each of the two frames.
    pub len: u64,
    /// No entry in it has a later commit.
    pub last_commit: Commit,
}

#[derive(Clone, Encode, Decode)]
pub(super) struct ForkPage {
    pub first_parent: ConversationId,
    pub offset: u64,
}

/// They are sorted by parent.
#[derive(PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(super) struct ListedFork {
    pub parent: ConversationId,
    pub fork: ConversationId,
}

pub(super) struct Sealed {
    pub segment: Arc<Segment>,
    pub listed: SealedFile,
    pub contents: Contents,
}

impl Sealed {
    pub fn open(segment: Segment, listed: SealedFile, format: Format) -> Result<Self> {
        let len = segment.len()?;
        if len < listed.bytes {
            return Err(segment.damage(len, format!("the file should have {} bytes", listed.bytes)).into());
        }
        let mut sealed = Self { segment: Arc::new(segment), listed, contents: Contents::default() };
        const WHAT: &str = "the directory's index";
        sealed.contents = match format {
            Format::Present => sealed.table(listed.contents_offset, WHAT)?,
            Format::Earlier => {
                let pages: migrate::disk::Pages = sealed.table(listed.contents_offset, WHAT)?;
                // Only an amendment needs the rest, and a segment of an earlier format gets none.
                let page = |(first_conversation, offset)| Page {
                    first_conversation,
                    offset,
                    spare_offset: 0,
                    len: 0,
                    last_commit: listed.last_commit,
                };
                Contents { pages: pages.into_iter().map(page).collect(), fork_pages: Vec::new() }
            }
        };
        Ok(sealed)
    }

    fn table<T: Decode<()>>(&self, offset: u64, what: &str) -> Result<T> {
        match FrameReader::new(&self.segment, self.listed.bytes).at(offset)? {
            Some(frame) => Ok(frame.table),
            None => Err(self.segment.damage(offset, format!("{what} is unreadable")).into()),
        }
    }

    pub fn page(&self, number: usize) -> Result<Vec<Entry>> {
        self.table(self.contents.pages[number].offset, "a page of the directory")
    }

    /// The number of the one page that can list a conversation.
    pub fn page_of(&self, conversation: &ConversationId) -> Option<usize> {
        self.contents.pages.partition_point(|page| page.first_conversation <= *conversation).checked_sub(1)
    }

    /// The numbers of the pages that can list a conversation whose ID has a prefix, and does not sort before `from`.
    pub fn pages_under(&self, prefix: &str, from: &str) -> Range<usize> {
        let pages = &self.contents.pages;
        let first = pages.partition_point(|page| page.first_conversation.as_str() <= from).saturating_sub(1);
        let is_not_beyond = |id: &str| id < prefix || id.starts_with(prefix);
        first..pages.partition_point(|page| is_not_beyond(page.first_conversation.as_str()))
    }

    /// Calls `read` with the conversation's entry, if there is one.
    pub fn with_entry<T>(
        &self,
        conversation: &ConversationId,
        cache: &PageCache,
        read: impl FnOnce(&Entry) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(number) = self.page_of(conversation) else { return Ok(None) };
        let key = CacheKey::new(&self.segment, self.contents.pages[number].offset);
        let page = cache.get_or(key, || -> Result<_> {
            let page = self.page(number)?;
            let weight = page.iter().map(Entry::weight).sum();
            Ok((Arc::new(page), weight))
        })?;
        match page.binary_search_by(|entry| entry.conversation.cmp(conversation)) {
            Ok(place) => Ok(read(&page[place])),
            Err(_) => Ok(None),
        }
    }

    /// All entries, in order, with an error in place of each unreadable page.
    ///
    /// A scan of a large store would never end if each amendment made it start over. So where one has overwritten a
    /// page, this goes on with the new page, which gives the same tips but for those that were erased.
    pub fn entries(self: Arc<Self>) -> impl Iterator<Item = Result<Entry>> {
        let pages = 0..self.contents.pages.len();
        self.entries_of(pages)
    }

    /// The same for the pages with some numbers.
    pub fn entries_of(
        self: Arc<Self>,
        pages: impl IntoIterator<Item = usize>,
    ) -> impl Iterator<Item = Result<Entry>> {
        let mut version = self;
        pages.into_iter().flat_map(move |number| {
            let mut page = version.page(number);
            while let Err(Error::Damaged(_)) = page
                && let Ok(Some(amended)) = version.as_amended()
            {
                version = Arc::new(amended);
                page = version.page(number);
            }
            page.map_or_else(|error| vec![Err(error)], |page| page.into_iter().map(Ok).collect())
        })
    }

    /// The segment with its newest contents, if it has been amended since it was opened.
    fn as_amended(&self) -> Result<Option<Self>> {
        let pointer = self.segment.read_up_to(POINTER_OFFSET, POINTER_BYTES)?;
        let offset =
            bytes::checked(&pointer).and_then(|offset| offset.try_into().ok()).map(u64::from_le_bytes);
        let Some(offset) = offset.filter(|offset| *offset > self.listed.contents_offset) else {
            return Ok(None);
        };
        let found = FrameReader::new(&self.segment, self.segment.len()?).at::<Contents>(offset)?;
        Ok(found.filter(|frame| frame.table.pages.len() == self.contents.pages.len()).map(|frame| Self {
            segment: self.segment.clone(),
            listed: SealedFile { contents_offset: offset, bytes: frame.end, ..self.listed },
            contents: frame.table,
        }))
    }

    /// The forks of a conversation that have lines in this segment.
    pub fn forks_of(&self, parent: &ConversationId) -> Result<Vec<ConversationId>> {
        let pages = &self.contents.fork_pages;
        let first = pages.partition_point(|page| page.first_parent < *parent).saturating_sub(1);
        let mut forks = Vec::new();
        for page in pages[first..].iter().take_while(|page| page.first_parent <= *parent) {
            let listed: Vec<ListedFork> = self.table(page.offset, "a page of forks")?;
            forks.extend(listed.into_iter().filter(|it| it.parent == *parent).map(|it| it.fork));
        }
        Ok(forks)
    }

    /// The bytes that the last amendment has put out of use, if they are yet to be overwritten.
    pub fn holes(&self) -> Result<Vec<Range<u64>>> {
        let Some(offset) = self.listed.holes_offset else { return Ok(Vec::new()) };
        let holes: Vec<Range<u64>> = self.table(offset, "the list of holes")?;
        if holes.iter().any(|hole| hole.start < FIRST_BLOCK_OFFSET || hole.end > offset) {
            return Err(self.segment.damage(offset, "a hole lies outside the segment").into());
        }
        Ok(holes)
    }
}

/// Tells scans that are under way where the newest contents lie. Only they read it, so it need not be durable.
pub(super) fn point_to_contents(segment: &Segment, offset: u64) -> Result<()> {
    segment.file.write_at(&bytes::with_crc(offset.to_le_bytes().into()), POINTER_OFFSET).at(&segment.path)
}
