//! Changing the search index. The caller holds the view's lock.

use std::collections::btree_map::Entry;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::thread::available_parallelism;

use tantivy::indexer::NoMergePolicy;
use tantivy::{Index, IndexWriter, TantivyDocument, Term};

use super::backlog::{SearchBacklog, StaleConversation};
use super::files::{IndexDirectory, META};
use super::forks::{self, Forks};
use super::generation::Generation;
use super::loan;
use super::merging::UntilFull;
use super::revision::{Document, IndexedConversation, Outdated, Reindexing};
use super::schema::{
    self, BORROWER, CONVERSATION, FIRST, ID, IndexHeader, LAST, LENDER, STATE, STATE_OF, TEXT,
};
use crate::event::ConversationId;
use crate::fs::unless;
use crate::log::{Progress, Tip, bytes};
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

    pub fn take_in(&mut self, backlog: &SearchBacklog, progress: &Progress) -> Result<(), Fault> {
        let changes = || backlog.retries.iter().chain(&backlog.changes);
        let total: u64 = changes().map(|change| change.tip.line_bytes).sum();
        let cores = available_parallelism().map_or(1, usize::from).min(MOST_THREADS);
        let writer = self.start(((total / LINE_BYTES_PER_THREAD) as usize).clamp(1, cores))?;

        let mut done = 0;
        let mut report = |tip: &Tip| {
            done = total.min(done + tip.line_bytes);
            progress(done, total);
        };

        // A fork that starts from nothing comes last, so that it can borrow from the others as they are then.
        let mut forks = Forks::new();
        let mut broken = BTreeSet::new();
        for change in changes() {
            let StaleConversation { conversation, tip, before } = change;
            let can_go_on = before.as_ref().is_some_and(|before| !before.seen.is_withdrawn_by(tip));
            let is_fork = forks::inherits(tip);
            let reading =
                (can_go_on || !is_fork).then(|| change.read(self.views, self.generation)).transpose()?;
            let outdated = match &reading {
                Some(Reading::Read(reindexing)) => &reindexing.outdated,
                _ => &Outdated::All,
            };
            let starts_anew = is_fork && matches!(outdated, Outdated::All);
            self.remove(&writer, conversation, before.is_some(), outdated, &mut broken)?;
            match reading {
                Some(reading) if !starts_anew => {
                    self.put(&writer, conversation, tip, reading)?;
                    report(tip);
                }
                _ => drop(forks.insert(conversation.clone(), tip.clone())),
            }
        }
        for borrower in broken {
            remove_conversation(&writer, &borrower)?;
            if let Entry::Vacant(entry) = forks.entry(borrower) {
                let tip = self.views.log.tip(entry.key())?.ok_or(Fault::Diverged)?;
                entry.insert(tip);
            }
        }
        if !forks.is_empty() {
            let taken_in = HashMap::<_, _>::from_iter(changes().map(|it| (&it.conversation, &it.tip)));
            let (views, generation, damaged) = (self.views, self.generation, self.header.damaged.clone());
            let indexed_end = |conversation: &ConversationId, tip: &Tip| {
                let seen = match (taken_in.get(conversation), generation) {
                    _ if damaged.contains(conversation) => None,
                    (Some(taken_in), _) => Some(Seen::at(conversation, taken_in)),
                    (None, Some(generation)) => generation.seen(conversation)?,
                    (None, None) => None,
                };
                Ok(seen.filter(|seen| !seen.is_withdrawn_by(tip)).map(|seen| seen.end.position))
            };
            forks::read(views, &forks, indexed_end, |conversation, tip, reading| {
                report(tip);
                self.put(&writer, conversation, tip, reading)
            })?;
        }
        self.header.moment.clone_from(&backlog.now);
        self.commit(writer)
    }

    /// Removes a conversation's entry and its outdated messages, and adds to `broken` whoever borrows one of those.
    fn remove(
        &self,
        writer: &IndexWriter,
        conversation: &ConversationId,
        has_messages: bool,
        outdated: &Outdated,
        broken: &mut BTreeSet<ConversationId>,
    ) -> Result<(), Fault> {
        if has_messages || self.header.lacks_messages_of(conversation) {
            writer.delete_term(Term::from_field_text(STATE_OF, conversation.as_str()));
        }
        if let Some(generation) = self.generation.filter(|_| has_messages && !outdated.is_empty()) {
            remove_messages(writer, conversation, outdated)?;
            loan::note_broken(generation, conversation, outdated, broken)?;
        }
        Ok(())
    }

    fn put(
        &mut self,
        writer: &IndexWriter,
        conversation: &ConversationId,
        tip: &Tip,
        reading: Reading<Reindexing>,
    ) -> Result<(), Fault> {
        let seen = Seen::at(conversation, tip);
        self.header.damaged.remove(conversation);
        self.header.forgotten.remove(conversation);
        match reading {
            Reading::Read(Reindexing { documents, indexed, .. }) => {
                for document in documents {
                    writer.add_document(message(conversation, document))?;
                }
                writer.add_document(state(&indexed))?;
            }
            Reading::Gone => {}
            Reading::Damaged(_) => {
                writer.add_document(state(&IndexedConversation::without_messages(seen)))?;
                self.header.damaged.insert(conversation.clone());
            }
        }
        Ok(())
    }

    /// Removes conversations. The cursor stays, so the feed brings them again as they are now. Whoever borrows from
    /// them is removed too, and noted in the header.
    pub fn forget(&mut self, conversations: &[&ConversationId]) -> Result<(), Fault> {
        let Some(generation) = self.generation else { return Ok(()) };
        let writer = self.start(1)?;
        let mut broken = BTreeSet::new();
        for conversation in conversations {
            remove_conversation(&writer, conversation)?;
            loan::note_broken(generation, conversation, &Outdated::All, &mut broken)?;
        }
        for conversation in conversations {
            broken.remove(*conversation);
            self.header.damaged.remove(*conversation);
        }
        for borrower in broken {
            let Some(seen) = generation.seen(&borrower)? else { continue };
            remove_conversation(&writer, &borrower)?;
            writer.add_document(state(&IndexedConversation::without_messages(seen)))?;
            self.header.forgotten.insert(borrower);
        }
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

fn remove_conversation(writer: &IndexWriter, conversation: &ConversationId) -> Result<(), Fault> {
    writer.delete_term(Term::from_field_text(STATE_OF, conversation.as_str()));
    remove_messages(writer, conversation, &Outdated::All)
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
    if let Some(loan) = &indexed.loan {
        document.add_text(BORROWER, indexed.seen.conversation.as_str());
        document.add_text(LENDER, loan.lender.as_str());
    }
    document.add_bytes(STATE, &bytes::encode(indexed));
    document
}
