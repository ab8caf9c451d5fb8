//! Walking several segments side by side, one conversation at a time.

use std::iter::Peekable;
use std::sync::Arc;

use super::entry::Entry;
use super::sealed::Sealed;
use super::segment::Segment;
use crate::error::Result;
use crate::event::ConversationId;

/// An entry, and the segment that its offsets refer to.
pub(super) struct Located {
    pub segment: Arc<Segment>,
    pub entry: Entry,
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

    pub fn unsorted(segment: &Arc<Segment>, entries: Vec<Entry>) -> Self {
        // They are sorted on first use, when the index is no longer locked.
        let sorted = std::iter::once(entries).flat_map(|mut entries| {
            entries.sort_unstable_by(|a, b| a.conversation.cmp(&b.conversation));
            entries
        });
        Self::new(segment, sorted.map(Ok))
    }

    pub fn new(segment: &Arc<Segment>, entries: impl Iterator<Item = Result<Entry>> + 'static) -> Self {
        let entries: Box<dyn Iterator<Item = _>> = Box::new(entries);
        Self { segment: segment.clone(), entries: entries.peekable() }
    }
}

/// Each item is one conversation's entries, oldest first, or the error for a page that could not be read. The walk
/// goes on after an error.
pub(super) struct Merge {
    /// Oldest first.
    pub sources: Vec<Source>,
}

impl Merge {
    fn next_conversation(&mut self) -> Result<Option<ConversationId>> {
        for source in &mut self.sources {
            if let Some(Err(error)) = source.entries.next_if(Result::is_err) {
                return Err(error);
            }
        }
        let heads = self.sources.iter_mut().filter_map(|source| source.entries.peek()?.as_ref().ok());
        Ok(heads.map(|entry| &entry.conversation).min().cloned())
    }

    fn take_entries(&mut self, conversation: &ConversationId) -> Vec<Located> {
        let is_wanted =
            |entry: &Result<Entry>| entry.as_ref().is_ok_and(|it| it.conversation == *conversation);
        let mut entries = Vec::new();
        for source in &mut self.sources {
            if let Some(Ok(entry)) = source.entries.next_if(is_wanted) {
                entries.push(Located { segment: source.segment.clone(), entry });
            }
        }
        entries
    }
}

impl Iterator for Merge {
    type Item = Result<Vec<Located>>;

    fn next(&mut self) -> Option<Self::Item> {
        let conversation = self.next_conversation().transpose()?;
        Some(conversation.map(|conversation| self.take_entries(&conversation)))
    }
}
