//! Changing the search index. The caller holds the view's lock.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::thread::available_parallelism;

use tantivy::indexer::NoMergePolicy;
use tantivy::{Index, IndexWriter, TantivyDocument, Term};

use super::backlog::{SearchBacklog, StaleConversation};
use super::files::{IndexDirectory, META};
use super::generation::Generation;
use super::merging::UntilFull;
use super::revision::{Document, IndexedConversation, Outdated, Reindexing};
use super::schema::{self, COMMIT, CONVERSATION, FIRST, ID, IndexHeader, LAST, STATE, STATE_OF, TEXT};
use crate::event::ConversationId;
use crate::fs::unless;
use crate::log::{Commit, Progress, bytes};
use crate::views::directory::Views;
use crate::views::feed::{Fault, Reading, Seen};

const MOST_THREADS: usize = 4;
/// A thread writes a segment when its part of the index has grown to this.
const MEMORY_BYTES_PER_THREAD: usize = 48 << 20;
/// Each thread makes a segment of its own, so a small backlog gets only one.
const LINE_BYTES_PER_THREAD: u64 = 16 << 20;

pub(super) struct Indexer<'a> {
    views: &'a Views,
    directory: &'a IndexDirectory,
    index: Index,
    header: IndexHeader,
    /// The index as it was before this one began to change it.
    generation: Option<&'a Generation>,
}

impl<'a> Indexer<'a> {
    /// Goes on from `generation`, which must be the latest. With none, it starts from nothing.
    pub fn new(
        views: &'a Views,
        directory: &'a IndexDirectory,
        generation: Option<&'a Generation>,
    ) -> Result<Self, Fault> {
        let Some(generation) = generation else {
            unless(ErrorKind::NotFound, views.fs.remove(&directory.path))?;
            views.fs.create_dir(&directory.path)?;
            return Ok(Self {
                views,
                directory,
                index: schema::create(directory.clone())?,
                header: IndexHeader::default(),
                generation: None,
            });
        };
        Ok(Self {
            views,
            directory,
            index: schema::open(directory.clone())?,
            header: generation.header.clone(),
            generation: Some(generation),
        })
    }

    fn start(&self, threads: usize) -> Result<IndexWriter, Fault> {
        let writer = self.index.writer_with_num_threads(threads, threads * MEMORY_BYTES_PER_THREAD)?;
        writer.set_merge_policy(Box::new(UntilFull(self.directory.clone())));
        Ok(writer)
    }

    /// Indexes the backlog, and moves the cursor up to `settled`, if that is given.
    pub fn take_in(
        &mut self,
        backlog: &SearchBacklog,
        settled: Option<Commit>,
        progress: &Progress,
    ) -> Result<(), Fault> {
        let changes = || backlog.retries.iter().chain(&backlog.changes);
        let total: u64 = changes().map(|change| change.tip.line_bytes).sum();
        let cores = available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let writer = self.start(((total / LINE_BYTES_PER_THREAD) as usize).clamp(1, cores))?;

        // Every conversation that was damaged is in the backlog, and says so again if it still is.
        let had_state = HashSet::<_>::from_iter(std::mem::take(&mut self.header.damaged));
        let mut done = 0;
        for change in changes() {
            let StaleConversation { conversation, tip, before } = change;
            if before.is_some() || had_state.contains(conversation) {
                writer.delete_term(Term::from_field_text(STATE_OF, conversation.as_str()));
            }
            match change.read(self.views, self.generation)? {
                Reading::Read(Reindexing { outdated, documents, indexed }) => {
                    remove_messages(&writer, conversation, &outdated)?;
                    for document in documents {
                        writer.add_document(message(conversation, document))?;
                    }
                    writer.add_document(state(&indexed))?;
                }
                Reading::Gone if before.is_none() => {}
                Reading::Gone => remove_messages(&writer, conversation, &Outdated::All)?,
                Reading::Damaged(_) => {
                    remove_messages(&writer, conversation, &Outdated::All)?;
                    writer.add_document(state(&IndexedConversation::without_messages(conversation, tip)))?;
                    self.header.damaged.push(conversation.clone());
                }
            }
            done += tip.line_bytes;
            progress(done, total);
        }

        if let Some(last) = backlog.changes.last()
            && self.header.newest.as_ref().is_none_or(|newest| newest.stamp.commit < last.tip.stamp.commit)
        {
            self.header.newest = Some(Seen::at(&last.conversation, &last.tip));
        }
        self.header.cursor = self.header.cursor.max(settled.unwrap_or_default());
        self.commit(writer)
    }

    /// Removes conversations. The cursor stays, so the feed brings them again as they are now.
    pub fn forget(&mut self, conversations: &[&ConversationId]) -> Result<(), Fault> {
        let writer = self.start(1)?;
        for conversation in conversations {
            writer.delete_term(Term::from_field_text(STATE_OF, conversation.as_str()));
            remove_messages(&writer, conversation, &Outdated::All)?;
        }
        self.header.damaged.retain(|damaged| !conversations.contains(&damaged));
        self.commit(writer)
    }

    fn commit(&self, mut writer: IndexWriter) -> Result<(), Fault> {
        let mut commit = writer.prepare_commit()?;
        commit.set_payload(&self.header.to_payload(self.views.log.id()));
        commit.commit()?;
        Ok(writer.wait_merging_threads()?)
    }

    /// Durably takes the words of all removed documents out of the files. Removing one only marks it, so each
    /// segment with such a mark is written again.
    pub fn expunge(&self) -> Result<(), Fault> {
        let mut writer = self.start(1)?;
        writer.set_merge_policy(Box::new(NoMergePolicy));
        for segment in self.index.searchable_segment_metas()?.iter().filter(|segment| segment.has_deletes()) {
            writer.merge(&[segment.id()]).wait()?;
        }
        writer.wait_merging_threads()?;
        self.remove_unused_files()
    }

    /// tantivy's own collector spares the files of segments that it still remembers, and does not know those that a
    /// crash left behind.
    pub fn remove_unused_files(&self) -> Result<(), Fault> {
        let segments = self.index.searchable_segment_metas()?;
        if segments.iter().any(|segment| segment.has_deletes()) {
            return Err(Fault::view("removed documents are still in its files"));
        }
        // A segment's files are named by its ID.
        let ids = HashSet::<_>::from_iter(segments.iter().map(|segment| segment.id().uuid_string()));
        let fs = &self.views.fs;
        for name in fs.list(&self.directory.path)? {
            let is_used = name.split_once('.').is_some_and(|(id, _)| ids.contains(id));
            if !is_used && ![META, ".managed.json"].contains(&name.as_str()) {
                fs.remove(&self.directory.path.join(name))?;
            }
        }
        Ok(fs.sync_dir(&self.directory.path)?)
    }
}

fn remove_messages(
    writer: &IndexWriter,
    conversation: &ConversationId,
    outdated: &Outdated,
) -> Result<(), Fault> {
    if let Some(query) = schema::outdated_messages(conversation, outdated) {
        writer.delete_query(query)?;
    }
    Ok(())
}

fn message(conversation: &ConversationId, Document { span, id, text }: Document) -> TantivyDocument {
    // With room for its other fields, it is never copied to grow.
    let mut document = TantivyDocument::with_capacity(text.len() + conversation.as_str().len() + 48);
    document.add_text(TEXT, text);
    document.add_text(CONVERSATION, conversation.as_str());
    document.add_u64(FIRST, span.first.get());
    document.add_u64(LAST, span.last.get());
    if let Some(id) = id {
        document.add_u64(ID, schema::id_hash(conversation, id));
    }
    document
}

fn state(indexed: &IndexedConversation) -> TantivyDocument {
    let mut document = TantivyDocument::new();
    document.add_text(STATE_OF, indexed.seen.conversation.as_str());
    document.add_u64(COMMIT, indexed.seen.stamp.commit.0);
    document.add_bytes(STATE, &bytes::encode(indexed));
    document
}
