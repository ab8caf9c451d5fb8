//! What every kind of input has to do, and where it puts what it finds.

use std::collections::BTreeMap;

use super::omissions::Omissions;
use super::place::Place;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Event};
use crate::scope::Scope;

/// An input that yields events.
pub(super) trait Source {
    /// Waits for input once, and takes in what that completes. Returns whether more may come.
    fn read(&mut self, found: &mut Found) -> Result<bool>;
}

/// What a source is asked for, and what it has given.
#[derive(Default)]
pub(super) struct Found {
    /// The one conversation that is wanted.
    pub conversation: Option<ConversationId>,
    /// Where opencode's events go, which name a session and no conversation.
    pub scope: Scope,
    /// The name for histories that have none of their own.
    pub default_name: Option<ConversationId>,
    /// Whether to keep events that only a later release can read.
    pub is_restoring: bool,
    /// The store's limit, if it is known.
    pub max_event_bytes: Option<usize>,
    /// For a source that is not read from front to back, the share of it that is done.
    pub done_share: Option<f64>,
    pub batch: Vec<(Place, Result<Event>)>,
    /// How many of each sort of thing were left out on purpose.
    pub skipped: BTreeMap<String, u64>,
    pub omissions: Omissions,
}

impl Found {
    pub fn push(&mut self, place: Place, event: Result<Event, impl Into<Error>>) {
        self.batch.push((place, event.map_err(Into::into)));
    }

    /// Like [`Self::skip`], for speech and calls.
    pub fn omit(&mut self, what: &str) {
        self.omissions.add(&Place::default(), what);
    }

    /// Counts something that is left out. `what` is a plural, such as "`progress` lines".
    pub fn skip(&mut self, what: impl Into<String>) {
        *self.skipped.entry(what.into()).or_default() += 1;
    }
}
