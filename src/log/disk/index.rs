//! What one process knows of the log: the manifest, and the segments that it lists.

use std::sync::Arc;

use super::active::{Active, Change};
use super::directory::Revisions;
use super::entry::Entry;
use super::manifest::{Format, Manifest};
use super::merge::{Merge, Source};
use super::sealed::{PageCache, Sealed};
use super::segment::Segment;
use crate::encryption::Cipher;
use crate::error::Result;
use crate::event::{ConversationId, Position};
use crate::fs::File;
use crate::log::{Commit, StoreId};

pub(super) struct Index {
    pub manifest: Manifest,
    pub format: Format,
    /// `None` until the first load.
    pub loaded: Option<Loaded>,
    /// One for each that the manifest lists, in its order.
    pub sealed: Vec<Arc<Sealed>>,
    pub active: Vec<Active>,
    /// Rises whenever the index changes in any other way than by new frames in the open segment.
    pub generation: u64,
}

/// Which files the index was loaded from.
pub(super) struct Loaded {
    pub revisions: Revisions,
    /// The keys in that manifest.
    pub cipher: Cipher,
    /// While the manifest's file is open, no later one can get its inode and so pass for it.
    pub _manifest_file: Box<dyn File>,
}

impl Index {
    pub fn empty(store: StoreId) -> Self {
        Self {
            manifest: Manifest::new(store),
            format: Format::Present,
            loaded: None,
            sealed: Vec::new(),
            active: Vec::new(),
            generation: 0,
        }
    }

    pub fn revisions(&self) -> Option<Revisions> {
        self.loaded.as_ref().map(|loaded| loaded.revisions)
    }

    /// Whether the files, which have these revisions, hold nothing that it lacks.
    pub fn is_current(&self, revisions: Revisions) -> Result<bool> {
        if self.revisions() != Some(revisions) {
            return Ok(false);
        }
        match self.open_segment() {
            Some(open) => Ok(open.end.compare_with(&open.segment)? == Change::None),
            None => Ok(true),
        }
    }

    /// The segment that takes new frames.
    pub fn open_segment(&self) -> Option<&Active> {
        self.active.get(self.manifest.frozen_count())
    }

    pub fn open_segment_mut(&mut self) -> Option<&mut Active> {
        self.active.get_mut(self.manifest.frozen_count())
    }

    pub fn last_commit(&self) -> Commit {
        let sealed = self.manifest.sealed.iter().map(|file| file.last_commit);
        sealed.chain(self.active.iter().map(Active::last_commit)).max().unwrap_or_default()
    }

    pub fn last_removal(&self) -> Commit {
        let sealed = self.manifest.sealed.iter().map(|file| file.last_removal);
        sealed.chain(self.active.iter().map(Active::last_removal)).max().unwrap_or_default()
    }

    pub fn has_unfinished_removal(&self) -> bool {
        self.last_removal() > self.manifest.freed
    }

    /// The first answer of `read` to the conversation's entries, newest first.
    pub fn find<T>(
        &self,
        conversation: &ConversationId,
        pages: &PageCache,
        mut read: impl FnMut(&Arc<Segment>, &Entry) -> Option<T>,
    ) -> Result<Option<T>> {
        for active in self.active.iter().rev() {
            if let Some(entry) = active.entries.get(conversation)
                && let Some(found) = read(&active.segment, entry)
            {
                return Ok(Some(found));
            }
        }
        for sealed in self.sealed.iter().rev() {
            if let Some(found) =
                sealed.with_entry(conversation, pages, |entry| read(&sealed.segment, entry))?
            {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Enough of each segment to give the tips of the conversations that were written after a commit.
    pub fn tips_since(&self, since: Commit) -> Merge {
        let mut sources = Vec::new();
        for sealed in self.sealed.iter().filter(|sealed| sealed.listed.last_commit > since) {
            sources.push(Source::sealed(sealed));
        }
        for active in &self.active {
            let last_block = |entry: &Entry| entry.slice(entry.end().position, Position::MAX);
            let entries = active.written_since(since).into_iter().map(last_block).collect();
            sources.push(Source::unsorted(&active.segment, entries));
        }
        Merge { sources }
    }
}
