//! Adding events: an atomic batch, a piece of a stream, an export, or other programs' files.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::error::{ApiError, ErrorKind};
use super::operation::{Operation, Workload};
use crate::error::Error;
use crate::event::{ConversationId, Event, Refusal};
use crate::import::{self, Import, ImportFormat, ImportOptions, ImportReport};
use crate::lifecycle::Receipt;
use crate::store::{Conversation, Expect, OnRefusal, Store};

/// Stores events of one conversation: all of them, or none.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AppendEvents {
    /// One event, or an array of them.
    pub events: Box<RawValue>,
    /// The position that the conversation must be at.
    pub expect: Option<u64>,
}

impl Operation for AppendEvents {
    type Output = Receipts;
    const WORKLOAD: Workload = Workload::Write;

    fn run(self, store: &Store) -> Result<Receipts, ApiError> {
        let ParsedEvents { events, skipped } = ParsedEvents::parse(store, self.events.get().as_bytes())?;
        let Some(first) = events.first() else { return skipped.align(Ok(Vec::new())) };
        skipped
            .align(chat_of(store, first).and_then(|chat| chat.append_batch(events, expectation(self.expect))))
    }
}

/// The two halves of [`AppendEvents`], for a front end that parses on one thread and awaits the commit on another.
#[derive(Debug)]
pub struct ParsedEvents {
    events: Vec<Event>,
    skipped: Skipped,
}

impl ParsedEvents {
    /// Reads one event or an array. An event that is too large for the store is refused before it is parsed.
    pub fn parse(store: &Store, json: &[u8]) -> Result<Self, ApiError> {
        if json.trim_ascii().is_empty() {
            return Err(ApiError::new(ErrorKind::Invalid, "invalid_event", "the body is empty"));
        }
        let batch = import::read_batch(json, &store.scope, store.shared_engine()?.options.max_event_bytes)?;
        Ok(Self { events: batch.events, skipped: Skipped(batch.skipped) })
    }

    /// The events that are to be stored.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// Commits the batch, and never waits for the disk on the caller's thread.
    ///
    /// It is queued by this call, and not by awaiting it, so batches are stored in the order of the calls.
    #[cfg(feature = "tokio")]
    pub fn append(
        self,
        store: &Store,
        expect: Option<u64>,
    ) -> impl Future<Output = Result<Receipts, ApiError>> + use<> {
        let Self { events, skipped } = self;
        let chat = events.first().map(|first| chat_of(store, first));
        let commit =
            chat.map(|chat| chat.map(|chat| chat.to_async().append_batch(events, expectation(expect))));
        async move {
            match commit {
                Some(Ok(commit)) => skipped.align(commit.await),
                Some(Err(error)) => skipped.align(Err(error)),
                None => skipped.align(Ok(Vec::new())),
            }
        }
    }
}

/// The conversation of a batch, by its first event.
fn chat_of(store: &Store, first: &Event) -> Result<Conversation, Error> {
    store.scope.admit(first).map_err(|refusal| refusal.at_index(0))?;
    store.conversation_of(first)
}

fn expectation(position: Option<u64>) -> Expect {
    position.map_or(Expect::Any, Expect::Position)
}

/// What became of each item of a request, in the request's order.
#[derive(Debug, Serialize)]
pub struct Receipts {
    receipts: Vec<ItemReceipt>,
}

impl Receipts {
    /// The conversations that they are for. One may come again after another.
    pub fn conversations(&self) -> Vec<ConversationId> {
        let mut ids = Vec::new();
        for receipt in &self.receipts {
            if let ItemReceipt::Stored(receipt) = receipt
                && ids.last() != Some(&receipt.conversation_id)
            {
                ids.push(receipt.conversation_id.clone());
            }
        }
        ids
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum ItemReceipt {
    Stored(Receipt),
    Skipped { outcome: &'static str },
}

/// The indexes, in the request, of the items that the store never sees. They ascend.
#[derive(Debug)]
struct Skipped(Vec<usize>);

impl Skipped {
    /// Puts the store's answer, which counts only the events that it saw, in terms of the request's items.
    fn align(self, stored: Result<Vec<Receipt>, Error>) -> Result<Receipts, ApiError> {
        let stored = stored.map_err(|error| {
            let error = ApiError::from(error);
            ApiError { index: error.index.map(|index| self.index_in_request(index)), ..error }
        })?;
        let mut receipts = Vec::with_capacity(stored.len() + self.0.len());
        let mut stored = stored.into_iter().map(ItemReceipt::Stored);
        for index in self.0 {
            receipts.extend(stored.by_ref().take(index - receipts.len()));
            receipts.push(ItemReceipt::Skipped { outcome: "skipped" });
        }
        receipts.extend(stored);
        Ok(Receipts { receipts })
    }

    fn index_in_request(&self, mut index: usize) -> usize {
        for &skipped in &self.0 {
            if skipped <= index {
                index += 1;
            }
        }
        index
    }
}

/// Commits the next events of a stream that [`crate::Import::events`] reads. It is [`Store::submit`], except that a
/// session which opencode 2 has forked gets the messages that it inherits.
pub fn submit(
    store: &Store,
    events: Vec<Event>,
    on_refusal: OnRefusal,
) -> Result<Vec<Result<Receipt, Refusal>>, ApiError> {
    Ok(import::submit_with_forks(store, events, on_refusal)?)
}

/// Stores the lines of an export byte for byte, with its masked lines and tombstones, so that the heads are the same.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Restore {
    /// The export's lines, in order.
    pub lines: Vec<String>,
}

impl Operation for Restore {
    type Output = Receipts;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<Receipts, ApiError> {
        restore(store, self.lines.join("\n").as_bytes())
    }
}

/// [`Restore`] for an export as it lies in a file. It stops at the first refusal, and what came before that stays.
pub fn restore(store: &Store, export: &[u8]) -> Result<Receipts, ApiError> {
    let at = |index, error: Error| ApiError { index: Some(index), ..error.into() };
    let reader =
        Import::events(export).restoring().max_event_bytes(store.shared_engine()?.options.max_event_bytes);
    let events =
        reader.flatten().enumerate().map(|(index, (_, event))| event.map_err(|error| at(index, error)));
    let answers = store.submit(events.collect::<Result<_, _>>()?, OnRefusal::Stop).wait()?;
    let receipts = answers.into_iter().enumerate().map(|(index, answer)| match answer {
        Ok(receipt) => Ok(ItemReceipt::Stored(receipt)),
        Err(refusal) => Err(at(index, refusal.into())),
    });
    Ok(Receipts { receipts: receipts.collect::<Result<_, _>>()? })
}

/// Imports other programs' histories from files and folders.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ImportFiles {
    /// The files and folders.
    pub paths: Vec<PathBuf>,
    /// Their format. The default is to find it.
    pub from: Option<ImportFormat>,
    /// The ID for a single history.
    pub conversation: Option<ConversationId>,
}

impl Operation for ImportFiles {
    type Output = ImportReport;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<ImportReport, ApiError> {
        let mut options = ImportOptions::new();
        if let Some(format) = self.from {
            options = options.format(format);
        }
        if let Some(id) = self.conversation {
            options = options.conversation(id);
        }
        Ok(store.import(&self.paths, &options)?)
    }
}
