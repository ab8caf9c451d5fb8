//! A sealed segment: compressed blocks, and a directory that is sorted by conversation.
//!
//! ```text
//! header
//! blocks and blobs, with a spare copy of each page after the blocks that it lists; only salvage reads those
//! pages: frames whose tables list entries
//! index: a frame whose table gives each page's first conversation and offset
//! ```

use std::sync::Arc;

use super::entry::{Entry, Extent};
use super::frame::{self, Frames};
use super::manifest::SealedFile;
use super::segment::Segment;
use crate::error::{At, Result};
use crate::event::ConversationId;
use crate::log::{Cache, Commit};

pub(super) type Page = Arc<Vec<Entry>>;
/// By segment number and offset.
pub(super) type PageCache = Cache<(u64, u64), Page>;
type Index = Vec<(ConversationId, u64)>;

pub(super) struct Sealed {
    pub segment: Arc<Segment>,
    pub listed: SealedFile,
    index: Index,
}

impl Sealed {
    pub fn open(segment: Segment, listed: SealedFile) -> Result<Self> {
        let len = segment.len()?;
        if len < listed.bytes {
            return Err(segment.damage(len, format!("the file should have {} bytes", listed.bytes)).into());
        }
        let index = Frames::new(&segment, listed.bytes).at(listed.index_offset)?;
        let index = index
            .ok_or_else(|| segment.damage(listed.index_offset, "the directory's index is unreadable"))?;
        Ok(Self { segment: Arc::new(segment), listed, index: index.table })
    }

    fn page(&self, offset: u64) -> Result<Vec<Entry>> {
        let page = Frames::new(&self.segment, self.listed.bytes).at(offset)?;
        Ok(page.ok_or_else(|| self.segment.damage(offset, "a page of the directory is unreadable"))?.table)
    }

    /// Calls `read` with the conversation's entry, if there is one.
    pub fn with_entry<T>(
        &self,
        conversation: &ConversationId,
        cache: &PageCache,
        read: impl FnOnce(&Entry) -> Option<T>,
    ) -> Result<Option<T>> {
        let Some(number) = self.index.partition_point(|(first, _)| first <= conversation).checked_sub(1)
        else {
            return Ok(None);
        };
        let offset = self.index[number].1;
        let page = cache.get_or((self.listed.number, offset), || {
            self.page(offset).map(|page| {
                let weight = page.iter().map(weight).sum();
                (Arc::new(page), weight)
            })
        })?;
        Ok(page
            .binary_search_by(|entry| entry.conversation.cmp(conversation))
            .ok()
            .and_then(|at| read(&page[at])))
    }

    /// All entries, in order, with an error in place of each unreadable page.
    pub fn entries(self: Arc<Self>) -> impl Iterator<Item = Result<Entry>> {
        (0..self.index.len()).flat_map(move |number| match self.page(self.index[number].1) {
            Ok(page) => page.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        })
    }
}

/// About what an entry takes in memory.
fn weight(entry: &Entry) -> usize {
    size_of::<Entry>() + 64 + size_of_val(entry.blocks.as_slice())
}

/// Writes a sealed segment from front to back.
pub(super) struct SealedWriter<'a> {
    segment: &'a Segment,
    /// Bytes that belong at `flushed`.
    buffer: Vec<u8>,
    flushed: u64,
    page: Vec<Entry>,
    page_weight: usize,
    spares: Index,
    last_commit: Commit,
}

impl<'a> SealedWriter<'a> {
    const PAGE_WEIGHT: usize = 8 << 10;
    const BUFFER_BYTES: usize = 256 << 10;

    pub fn new(segment: &'a Segment) -> Self {
        let (buffer, last_commit) = (segment.header.clone(), Commit::default());
        Self {
            segment,
            buffer,
            flushed: 0,
            page: Vec::new(),
            page_weight: 0,
            spares: Vec::new(),
            last_commit,
        }
    }

    fn offset(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    pub fn put(&mut self, bytes: &[u8]) -> Result<Extent> {
        let extent = Extent::of(bytes, self.offset());
        self.buffer.extend(bytes);
        if self.buffer.len() >= Self::BUFFER_BYTES {
            self.flush()?;
        }
        Ok(extent)
    }

    fn flush(&mut self) -> Result<()> {
        self.segment.file.write_at(&self.buffer, self.flushed).at(&self.segment.path)?;
        self.flushed = self.offset();
        self.buffer.clear();
        Ok(())
    }

    fn put_frame(&mut self, table: &impl bincode::Encode) -> Result<u64> {
        Ok(self.put(&frame::begin(self.segment, self.offset(), table, 0))?.offset)
    }

    /// Lists an entry whose blocks were put. Entries come in the order of their conversations.
    pub fn list(&mut self, entry: Entry) -> Result<()> {
        self.last_commit = self.last_commit.max(entry.tip().map(|tip| tip.stamp.commit).unwrap_or_default());
        self.page_weight += weight(&entry);
        self.page.push(entry);
        if self.page_weight >= Self::PAGE_WEIGHT { self.end_page() } else { Ok(()) }
    }

    fn end_page(&mut self) -> Result<()> {
        let page = std::mem::take(&mut self.page);
        self.page_weight = 0;
        if let Some(first) = page.first() {
            let offset = self.put_frame(&page)?;
            self.spares.push((first.conversation.clone(), offset));
        }
        Ok(())
    }

    /// Writes the directory, from its spare copy so that it need not be held in memory, and syncs the file.
    pub fn finish(mut self, number: u64, level: u8) -> Result<SealedFile> {
        self.end_page()?;
        self.flush()?;
        let (segment, mut index) = (self.segment, std::mem::take(&mut self.spares));
        let mut spares = Frames::new(segment, self.flushed);
        for (_, offset) in &mut index {
            let page = spares.at::<Vec<Entry>>(*offset)?;
            let page =
                page.ok_or_else(|| segment.damage(*offset, "what was just written cannot be read back"))?;
            *offset = self.put_frame(&page.table)?;
        }
        let index_offset = self.put_frame(&index)?;
        self.flush()?;
        segment.file.sync().at(&segment.path)?;
        Ok(SealedFile { number, level, bytes: self.flushed, index_offset, last_commit: self.last_commit })
    }
}
