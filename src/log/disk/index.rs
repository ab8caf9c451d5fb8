//! What one process knows of the log: the manifest, and the segments that it lists.

use std::iter::Peekable;
use std::sync::Arc;

use super::active::Active;
use super::entry::Entry;
use super::manifest::Manifest;
use super::sealed::{PageCache, Sealed};
use super::segment::Segment;
use crate::error::Result;
use crate::event::{ConversationId, Position};
use crate::log::{Commit, Tip};

pub(super) struct Index {
    pub manifest: Manifest,
    /// The file that `manifest` came from, to see cheaply whether it was replaced.
    pub manifest_bytes: Option<Vec<u8>>,
    pub sealed: Vec<Arc<Sealed>>,
    pub active: Vec<Active>,
}

impl Index {
    /// The segment that takes new frames.
    pub fn open_segment(&self) -> Option<&Active> {
        self.active.last().filter(|_| self.manifest.active.last().is_some_and(|file| file.frozen.is_none()))
    }

    pub fn last_commit(&self) -> Commit {
        let sealed = self.manifest.sealed.iter().map(|file| file.last_commit);
        sealed.chain(self.active.iter().map(|active| active.last_commit)).max().unwrap_or_default()
    }

    /// The first answer of `read` to the conversation's entries, newest first, and the segment of that entry.
    pub fn find<T>(
        &self,
        conversation: &ConversationId,
        pages: &PageCache,
        read: impl Fn(&Entry) -> Option<T>,
    ) -> Result<Option<(&Arc<Segment>, T)>> {
        for active in self.active.iter().rev() {
            if let Some(found) = active.entries.get(conversation).and_then(&read) {
                return Ok(Some((&active.segment, found)));
            }
        }
        for sealed in self.sealed.iter().rev() {
            if let Some(found) = sealed.with_entry(conversation, pages, &read)? {
                return Ok(Some((&sealed.segment, found)));
            }
        }
        Ok(None)
    }

    pub fn tip(&self, conversation: &ConversationId, pages: &PageCache) -> Result<Option<Tip>> {
        Ok(self.find(conversation, pages, Entry::tip)?.map(|(_, tip)| tip))
    }

    /// Enough of each segment to give the tips of the conversations that were written after a commit.
    pub fn tips_since(&self, since: Commit) -> Merge {
        let sealed =
            self.sealed.iter().filter(|sealed| sealed.listed.last_commit > since).map(Source::sealed);
        let last_block = |entry: &Entry| {
            let last = entry.blocks.last().filter(|block| block.last_stamp.commit > since)?;
            Some(entry.slice(last.end.position, Position::MAX))
        };
        let active = self.active.iter().filter(|active| active.last_commit > since);
        Merge(sealed.chain(active.map(|active| Source::active(active, last_block))).collect())
    }
}

/// A segment's entries, in the order of their conversations. It does not borrow the index.
pub(super) struct Source {
    segment: Arc<Segment>,
    entries: Peekable<Box<dyn Iterator<Item = Result<Entry>>>>,
}

impl Source {
    pub fn sealed(sealed: &Arc<Sealed>) -> Self {
        Self::new(&sealed.segment, sealed.clone().entries())
    }

    pub fn active(active: &Active, copy: impl Fn(&Entry) -> Option<Entry>) -> Self {
        let entries: Vec<_> = active.entries.values().filter_map(copy).collect();
        // Sorted on first use, when the index is no longer locked.
        let sorted = std::iter::once(entries).flat_map(|mut entries| {
            entries.sort_unstable_by(|a, b| a.conversation.cmp(&b.conversation));
            entries
        });
        Self::new(&active.segment, sorted.map(Ok))
    }

    fn new(segment: &Arc<Segment>, entries: impl Iterator<Item = Result<Entry>> + 'static) -> Self {
        let entries: Box<dyn Iterator<Item = _>> = Box::new(entries);
        Self { segment: segment.clone(), entries: entries.peekable() }
    }
}

/// Walks segments, given oldest first, side by side: each item is one conversation's entries, oldest first.
pub(super) struct Merge(pub Vec<Source>);

impl Iterator for Merge {
    type Item = Result<Vec<(Arc<Segment>, Entry)>>;

    fn next(&mut self) -> Option<Self::Item> {
        if let Some(Err(error)) = self.0.iter_mut().find_map(|source| source.entries.next_if(Result::is_err))
        {
            return Some(Err(error));
        }
        let heads = self.0.iter_mut().filter_map(|source| source.entries.peek()?.as_ref().ok());
        let least = heads.map(|entry| &entry.conversation).min()?.clone();
        let is_least = |entry: &Result<Entry>| entry.as_ref().is_ok_and(|entry| entry.conversation == least);
        let take =
            |source: &mut Source| Some((source.entries.next_if(is_least)?.ok()?, source.segment.clone()));
        Some(Ok(self.0.iter_mut().filter_map(take).map(|(entry, segment)| (segment, entry)).collect()))
    }
}
