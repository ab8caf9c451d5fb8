//! One input as an iterator of events.

use std::fmt;
use std::io::Read;
use std::path::Path;

use super::place::Place;
use super::report::ImportReport;
use super::source::{Found, Source};
use super::values::Values;
use super::{events, histories, opencode};
use crate::error::Result;
use crate::event::{ConversationId, Event};
use crate::message::Provider;

/// Reads events from a file or a stream, and touches no store.
///
/// Each item is a batch: all that could be had without waiting for more input. A bad event is an error in its
/// place, and reading goes on behind it. Text must be UTF-8; a BOM, CRLF and blank lines change nothing.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use chatledger::{Import, Provider, Store};
///
/// let store = Store::open(dir.path())?;
/// let file = r#"{"id": "support-42", "messages": [{"role": "user", "content": "Hello"}]}"#;
/// for (_place, event) in Import::histories(Provider::OpenAi, file.as_bytes()).flatten() {
///     store.append(event?)?;
/// }
/// assert_eq!(store.conversation("support-42")?.transcript().all()?.len(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use]
pub struct Import<'a> {
    source: Option<Box<dyn Source + Send + 'a>>,
    found: Found,
}

impl<'a> Import<'a> {
    fn new(source: impl Source + Send + 'a) -> Self {
        Self { source: Some(Box::new(source)), found: Found::default() }
    }

    /// Events as JSON Lines, one JSON array, pretty-printed objects or a capture of server-sent events.
    ///
    /// It takes opencode's bare `session.next.*` events too, in any of its envelopes, converts those of opencode 2, and
    /// skips its other types.
    pub fn events(input: impl Read + Send + 'a) -> Self {
        Self::new(Values::of_items(input, events::Events::default()))
    }

    /// A provider's histories: `{"id"?, "system"?, "messages"}` objects, or a bare array of messages.
    ///
    /// Event IDs derive from the conversation and the message's index, so a grown history adds its new messages and
    /// an edited one conflicts. A history with a bad message gives that error and no events.
    pub fn histories(provider: Provider, input: impl Read + Send + 'a) -> Self {
        Self::new(Values::of_documents(input, histories::Histories::new(provider)))
    }

    /// A file that `opencode export` wrote or, with the `opencode` feature, opencode's database, which may be in use.
    ///
    /// [`Store::import`](crate::Store::import) also follows opencode 2's reverts, and leaves out what a live capture has
    /// stored.
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if the file cannot be opened, and a refusal if it is another program's database.
    pub fn opencode(file: impl AsRef<Path>) -> Result<Self> {
        Ok(Self { source: Some(opencode::open(file.as_ref())?), found: Found::default() })
    }

    pub(super) fn opencode_exports(input: impl Read + Send + 'a) -> Self {
        Self::new(Values::of_documents(input, opencode::Exports::default()))
    }

    /// Limits it to one conversation. Events of others are refused, a history or an opencode export is stored under
    /// this ID, and of opencode's database only this session is read.
    pub fn conversation(mut self, id: ConversationId) -> Self {
        self.found.conversation = Some(id);
        self
    }

    /// Stores opencode's events in a [scope](crate::Store::scope), under their sessions' IDs. Our own events have whole
    /// IDs, and stay as they are.
    pub fn scope(mut self, store: &crate::Store) -> Self {
        self.found.scope = store.scope.clone();
        self
    }

    /// Names histories that have no `id`, which are otherwise refused. The second in the input is `NAME-2`.
    pub fn default_name(mut self, name: ConversationId) -> Self {
        self.found.default_name = Some(name);
        self
    }

    /// Reads an export, as [`Event::restore`] does, so that a store takes it byte for byte. Without it, masked lines and
    /// tombstones are refused, and so are kinds that only a later release can read, since a misspelt one looks the same.
    pub fn restoring(mut self) -> Self {
        self.found.is_restoring = true;
        self
    }

    /// Refuses an event that is longer than this before parsing it, which takes time and memory. Give it the store's
    /// [`max_event_bytes`](crate::Options::max_event_bytes). White space does not count.
    pub fn max_event_bytes(mut self, max_event_bytes: usize) -> Self {
        self.found.max_event_bytes = Some(max_event_bytes);
        self
    }

    pub(super) fn done_share(&self) -> Option<f64> {
        self.found.done_share
    }

    /// What was left out on purpose so far, such as opencode's `server.heartbeat` events, and how many of each.
    pub fn skipped(&self) -> impl Iterator<Item = (&str, u64)> {
        self.found
            .skipped
            .iter()
            .map(|(what, count)| (what.as_str(), *count))
            .chain(self.found.omissions.counts())
    }

    /// Counts the bookkeeping that was left out, and warns of the speech and the calls.
    pub(super) fn report_gaps(&self, file: &Path, report: &mut ImportReport) {
        for (what, count) in &self.found.skipped {
            report.skip(what, *count);
        }
        self.found.omissions.warn(file, report);
    }
}

impl Iterator for Import<'_> {
    type Item = Vec<(Place, Result<Event>)>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.found.batch.is_empty() {
            match self.source.as_mut()?.read(&mut self.found) {
                Ok(true) => {}
                Ok(false) => self.source = None,
                Err(error) => {
                    self.source = None;
                    self.found.push(Place::default(), Err(error));
                }
            }
        }
        let next = Vec::with_capacity(self.found.batch.len());
        Some(std::mem::replace(&mut self.found.batch, next))
    }
}

impl fmt::Debug for Import<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Import").finish_non_exhaustive()
    }
}
