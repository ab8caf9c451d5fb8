//! What a reader has given lately, so that it can take that back if the log loses it.
//!
//! A cursor cannot name the conversations that a restore or a failover has taken, but a reader that lives through one
//! can. It goes back to the last cursor that the log still honours, and resets all that it has named since.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::time::{Duration, Instant};

use crate::error::{CursorFault, Error, Result};
use crate::event::ConversationId;
use crate::log::{Changed, Log};
use crate::views::feed::Cursor;

/// It thus reaches back ten minutes or more, unless a great many conversations are written.
const STRETCH: Duration = Duration::from_secs(1);
const MOST_STRETCHES: usize = 600;
const MOST_NAMES: usize = 50_000;

#[derive(Default)]
pub(super) struct Trail {
    /// Oldest first.
    stretches: VecDeque<Stretch>,
    /// How many names they hold together.
    names: usize,
}

struct Stretch {
    start: Cursor,
    started: Instant,
    named: HashSet<ConversationId>,
}

impl Trail {
    /// Notes the conversations of the batch after a cursor.
    pub fn note(&mut self, cursor: &Cursor, changed: &[Changed]) {
        if changed.is_empty() {
            return;
        }
        let new = || Stretch { start: cursor.clone(), started: Instant::now(), named: HashSet::new() };
        let mut last =
            self.stretches.pop_back_if(|last| last.started.elapsed() < STRETCH).unwrap_or_else(new);
        for it in changed {
            self.names += usize::from(last.named.insert(it.conversation.clone()));
        }
        self.stretches.push_back(last);
        while (self.names > MOST_NAMES || self.stretches.len() > MOST_STRETCHES)
            && let Some(oldest) = self.stretches.pop_front()
        {
            self.names -= oldest.named.len();
        }
    }

    /// The last cursor that the log honours, and the conversations that were named after it.
    pub fn retrace(&self, log: &dyn Log, prefix: &str) -> Result<(Cursor, BTreeSet<ConversationId>)> {
        let mut named = BTreeSet::new();
        for stretch in self.stretches.iter().rev() {
            named.extend(stretch.named.iter().cloned());
            if stretch.start.is_honoured(log, prefix)? {
                return Ok((stretch.start.clone(), named));
            }
        }
        Err(Error::CursorInvalid(CursorFault::Lost))
    }
}
