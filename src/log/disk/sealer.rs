//! Writing a [sealed segment](super::sealed) from front to back.

use bincode::Encode;

use super::entry::{Entry, Extent};
use super::frame::{self, FrameReader};
use super::sealed::{Contents, FIRST_BLOCK_OFFSET, ForkPage, ListedFork, Page};
use super::segment::Segment;
use crate::error::{At, Result};
use crate::event::ConversationId;
use crate::log::{Commit, Origin};

/// Adds bytes to the end of a segment, through a buffer.
pub(super) struct Appender<'a> {
    pub segment: &'a Segment,
    /// Bytes that belong at `flushed`.
    buffer: Vec<u8>,
    flushed: u64,
}

impl<'a> Appender<'a> {
    const BUFFER_BYTES: usize = 256 << 10;

    pub fn after(segment: &'a Segment, len: u64) -> Self {
        Self { segment, buffer: Vec::new(), flushed: len }
    }

    pub fn offset(&self) -> u64 {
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

    pub fn put_frame(&mut self, table: &impl Encode) -> Result<Extent> {
        self.put(&frame::build(self.segment, self.offset(), table, &[]).0)
    }

    fn flush(&mut self) -> Result<()> {
        self.segment.file.write_at(&self.buffer, self.flushed).at(&self.segment.path)?;
        self.flushed = self.offset();
        self.buffer.clear();
        Ok(())
    }

    /// Makes all that was put durable, and gives the segment's length.
    pub fn finish(mut self) -> Result<u64> {
        self.flush()?;
        self.segment.file.sync().at(&self.segment.path)?;
        Ok(self.flushed)
    }
}

/// Takes the entries whose blocks were put, in the order of their conversations.
pub(super) trait Pager {
    fn list(&mut self, entry: Entry, out: &mut Appender<'_>) -> Result<()>;
}

/// An amendment only collects them, since it keeps each in the page where it was.
impl Pager for Vec<Entry> {
    fn list(&mut self, entry: Entry, _: &mut Appender<'_>) -> Result<()> {
        self.push(entry);
        Ok(())
    }
}

/// Makes the pages of a new segment.
#[derive(Default)]
pub(super) struct Sealer {
    page: Vec<Entry>,
    page_weight: usize,
    /// So far, only their spare copies have been written.
    pages: Vec<Page>,
    /// The last conversation in those.
    last_paged: Option<ConversationId>,
    forks: Vec<ListedFork>,
    pub last_commit: Commit,
}

impl Pager for Sealer {
    fn list(&mut self, entry: Entry, out: &mut Appender<'_>) -> Result<()> {
        self.last_commit = self.last_commit.max(entry.last_commit());
        if let Origin::Fork { parent, .. } = &entry.origin {
            self.forks.push(ListedFork { parent: parent.clone(), fork: entry.conversation.clone() });
        }
        self.page_weight += entry.weight();
        self.page.push(entry);
        if self.page_weight >= Self::PAGE_WEIGHT { self.end_page(out) } else { Ok(()) }
    }
}

impl Sealer {
    const PAGE_WEIGHT: usize = 8 << 10;
    const FORKS_PER_PAGE: usize = if cfg!(test) { 2 } else { 128 };

    /// Puts the header into an empty file.
    pub fn begin(segment: &Segment) -> Appender<'_> {
        let mut buffer = segment.header.clone();
        buffer.resize(FIRST_BLOCK_OFFSET as usize, 0);
        Appender { segment, buffer, flushed: 0 }
    }

    fn end_page(&mut self, out: &mut Appender<'_>) -> Result<()> {
        let page = std::mem::take(&mut self.page);
        self.page_weight = 0;
        if let Some(first) = page.first() {
            let Extent { offset, len, .. } = out.put_frame(&page)?;
            let first_conversation =
                self.last_paged.take().and_then(|last| between(&last, &first.conversation));
            let first_conversation = first_conversation.unwrap_or_else(|| first.conversation.clone());
            self.last_paged = page.last().map(|last| last.conversation.clone());
            let last_commit = page.iter().map(Entry::last_commit).max().unwrap_or_default();
            self.pages.push(Page { first_conversation, offset, spare_offset: offset, len, last_commit });
        }
        Ok(())
    }

    /// Puts the pages and the contents, and gives the offset of those.
    pub fn finish(mut self, out: &mut Appender<'_>) -> Result<u64> {
        self.end_page(out)?;
        // The pages are made from their spare copies, so that they need not be held in memory.
        out.flush()?;
        let segment = out.segment;
        let mut spares = FrameReader::new(segment, out.offset());
        for page in &mut self.pages {
            let Some(spare) = spares.at::<Vec<Entry>>(page.spare_offset)? else {
                return Err(segment
                    .damage(page.spare_offset, "what was just written cannot be read back")
                    .into());
            };
            page.offset = out.put_frame(&spare.table)?.offset;
        }

        self.forks.sort_unstable();
        let mut fork_pages = Vec::new();
        for forks in self.forks.chunks(Self::FORKS_PER_PAGE) {
            fork_pages.push(ForkPage {
                first_parent: forks[0].parent.clone(),
                offset: out.put_frame(&forks)?.offset,
            });
        }
        Ok(out.put_frame(&Contents { pages: self.pages, fork_pages })?.offset)
    }
}

/// The shortest start of `later` that sorts after `earlier`. Every opening reads one for each page.
fn between(earlier: &ConversationId, later: &ConversationId) -> Option<ConversationId> {
    let later = later.as_str();
    let shared = earlier.as_str().bytes().zip(later.bytes()).take_while(|(a, b)| a == b).count();
    later[..later.ceil_char_boundary(shared + 1)].parse().ok()
}
