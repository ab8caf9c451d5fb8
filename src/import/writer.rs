//! Hands an import's events to the store, and counts what becomes of them.
//!
//! Reading goes on while the store commits, so many small files share a sync. The reader waits only when too much is
//! queued, or when it must see what the store holds of a conversation that it has itself written to.

use std::collections::{HashSet, VecDeque};
use std::path::{Path, PathBuf};

use super::place::Place;
use super::progress::Progress;
use super::report::ImportReport;
use crate::error::Result;
use crate::event::{ConversationId, Event, Position, Refusal, RefusalCode};
use crate::lifecycle::{Outcome, Receipt};
use crate::store::{Conversation, Options, Pending, Store};

const MOST_QUEUED_BYTES: usize = 8 << 20;
const MOST_QUEUED_BATCHES: usize = 1024;

pub(super) struct Writer<'a> {
    store: &'a Store,
    pub options: &'a Options,
    pub report: ImportReport,
    pub progress: Progress,
    /// A conversation that was deleted after this position takes nothing. A file knows of no deletion, so it is 0.
    pub seen: Position,
    deleted: HashSet<ConversationId>,
    queued: VecDeque<Queued>,
    queued_bytes: usize,
    grown: HashSet<ConversationId>,
    /// The conversations of which the store has refused an event.
    pub incomplete: HashSet<ConversationId>,
}

struct Queued {
    conversation: ConversationId,
    file: PathBuf,
    places: Vec<Place>,
    bytes: usize,
    answers: Pending<Vec<Result<Receipt, Refusal>>>,
}

impl<'a> Writer<'a> {
    pub fn new(store: &'a Store) -> Result<Self> {
        let options = &store.shared_engine()?.options;
        Ok(Self {
            store,
            options,
            progress: Progress::new(options.progress.clone()),
            report: ImportReport::default(),
            seen: Position::ZERO,
            deleted: HashSet::new(),
            queued: VecDeque::new(),
            queued_bytes: 0,
            grown: HashSet::new(),
            incomplete: HashSet::new(),
        })
    }

    /// Queues events of one conversation, which name it by its ID in the scope. They stop at their first refusal.
    pub fn submit(&mut self, file: &Path, batch: Vec<(Place, Event)>) -> Result<()> {
        let Some((_, first)) = batch.first() else { return Ok(()) };
        let conversation = first.conversation_id().clone();
        let bytes = batch.iter().map(|(_, event)| event.as_json().len()).sum();
        let (places, mut events): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        if !self.store.scope.is_whole_store() {
            let whole = match self.store.scope.whole(&conversation) {
                Ok(whole) => whole,
                Err(refusal) => {
                    self.report.fail(file, &places[0], &refusal.into());
                    self.incomplete.insert(conversation);
                    return Ok(());
                }
            };
            events = events.iter().map(|event| event.renamed(|_| whole.to_string())).collect();
        }
        let answers = self.store.submit_unless_deleted(events, self.seen);
        self.queued.push_back(Queued { conversation, file: file.to_owned(), places, bytes, answers });
        self.queued_bytes += bytes;
        while self.queued_bytes > MOST_QUEUED_BYTES || self.queued.len() > MOST_QUEUED_BATCHES {
            self.settle_oldest()?;
        }
        Ok(())
    }

    /// A handle that sees all that this import has written to the conversation.
    pub fn read(&mut self, id: &ConversationId) -> Result<Conversation> {
        if self.queued.iter().any(|queued| queued.conversation == *id) {
            self.settle()?;
        }
        self.store.conversation(id)
    }

    /// Waits until all that is queued is durable.
    pub fn settle(&mut self) -> Result<()> {
        while !self.queued.is_empty() {
            self.settle_oldest()?;
        }
        Ok(())
    }

    fn settle_oldest(&mut self) -> Result<()> {
        let Some(Queued { conversation, file, places, bytes, answers }) = self.queued.pop_front() else {
            return Ok(());
        };
        self.queued_bytes -= bytes;
        let appended_before = self.report.appended;
        for (place, answer) in places.iter().zip(answers.wait()?) {
            match answer {
                Ok(receipt) if receipt.outcome == Outcome::Appended => self.report.appended += 1,
                Ok(_) => self.report.duplicates += 1,
                Err(refusal) if refusal.code() == RefusalCode::ConversationDeleted => {
                    if self.deleted.insert(conversation.clone()) {
                        self.report
                            .skip("conversations that were deleted (`--conversation` gives one a new ID)", 1);
                    }
                }
                Err(refusal) => {
                    self.report.fail(&file, place, &refusal.into());
                    self.incomplete.insert(conversation.clone());
                }
            }
        }
        if self.report.appended > appended_before && self.grown.insert(conversation) {
            self.report.conversations += 1;
        }
        Ok(())
    }
}
