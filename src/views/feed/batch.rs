//! The next conversations that a consumer has to look at.

use std::collections::BTreeMap;

use super::cursor::{Cursor, Front};
use crate::error::{CursorFault, Error, Result};
use crate::event::{ConversationId, Position};
use crate::json::keywords;
use crate::log::{Changed, Delta, DeltaQuery, Log};

/// A batch ends at either of these, so that a consumer that is killed has little to do again.
const MOST_CONVERSATIONS: usize = 1024;
const ENOUGH_EVENTS: u64 = 1 << 16;

keywords! {
    /// Why a consumer of [`Store::changes`](crate::Store::changes) must drop what it has of a conversation.
    pub enum ResetReason {
        /// It was deleted. Its ID may have been used again since.
        Deleted = "deleted",
        /// It was erased.
        Erased = "erased",
        /// A secret was masked in it.
        Redacted = "redacted",
        /// The store has gone back to an earlier state, by a restore or a failover.
        Restored = "restored",
    }
}

pub(crate) struct Batch {
    /// Last written last.
    pub changed: Vec<Changed>,
    /// Where the consumer is once it has taken them in.
    pub cursor: Cursor,
}

impl Batch {
    /// # Errors
    /// [`Error::CursorInvalid`] if the log has lost some of what the cursor saw.
    pub fn after(cursor: &Cursor, log: &dyn Log, prefix: &str) -> Result<Self> {
        let from = format!("{prefix}{}", cursor.front.as_ref().map_or("", |front| &front.end));
        let query =
            DeltaQuery { prefix, from: &from, since: cursor.since.as_ref(), limit: MOST_CONVERSATIONS + 1 };
        let Delta { mut changed, mut now } = log.delta(&query)?;
        let end = cut(&mut changed);

        // What was taken in before must reach the same moment as what is taken in now.
        let mut to_honour = Vec::from_iter(cursor.latest().cloned());
        if let Some(front) = &cursor.front {
            let again =
                log.delta(&DeltaQuery { from: "", since: Some(&front.moment), limit: usize::MAX, ..query })?;
            let is_in_front = |it: &Changed| end.as_ref().is_none_or(|end| it.conversation < *end);
            changed = merged(changed, again.changed.into_iter().filter(is_in_front));
            to_honour.push(std::mem::replace(&mut now, again.now));
        }
        // This comes last, so that no restore can fall between it and the deltas.
        for moment in to_honour {
            if !log.has_passed(prefix, &moment)? {
                return Err(Error::CursorInvalid(CursorFault::Lost));
            }
        }

        changed.sort_unstable_by_key(|it| it.tip.stamp.commit);
        let cursor = match end {
            Some(end) => Cursor {
                since: cursor.since.clone(),
                front: Some(Front { end: end.as_str()[prefix.len()..].to_owned(), moment: now }),
            },
            None => Cursor { since: Some(now), front: None },
        };
        Ok(Self { changed, cursor })
    }

    /// Adds conversations whose tips were read before it was made.
    pub fn with_earlier(self, earlier: Vec<Changed>) -> Self {
        Self { changed: merged(earlier, self.changed.into_iter()), ..self }
    }
}

/// Leaves as many as make a batch, and gives the first of the others.
fn cut(changed: &mut Vec<Changed>) -> Option<ConversationId> {
    let mut events = 0;
    let count = changed.iter().enumerate().position(|(count, it)| {
        let is_full = count == MOST_CONVERSATIONS || events >= ENOUGH_EVENTS;
        events += it.new_events();
        is_full
    })?;
    changed.drain(count..).next().map(|first| first.conversation)
}

/// Each conversation once, with its later tip.
fn merged(earlier: Vec<Changed>, later: impl Iterator<Item = Changed>) -> Vec<Changed> {
    let mut merged = BTreeMap::from_iter(earlier.into_iter().map(|it| (it.conversation.clone(), it)));
    for mut changed in later {
        if let Some(earlier) = merged.get(&changed.conversation) {
            changed.known = changed.known.min(earlier.known);
        }
        merged.insert(changed.conversation.clone(), changed);
    }
    merged.into_values().collect()
}

impl Changed {
    /// Why the consumer must forget what it has. It is told even if its cursor says that it has nothing, since it may
    /// have stored records and then died before it could store the next cursor.
    pub fn reset(&self) -> Option<ResetReason> {
        let Self { tip, known, .. } = self;
        if tip.is_erased() {
            Some(ResetReason::Erased)
        } else if tip.marks.floor > tip.base().max(*known) {
            Some(ResetReason::Deleted)
        } else if tip.marks.redaction > tip.marks.floor.max(*known) {
            Some(ResetReason::Redacted)
        } else {
            None
        }
    }

    /// The consumer lacks the lines after this position, once it has obeyed the reset.
    pub fn resume_after(&self) -> Position {
        let start = self.tip.base().max(self.tip.marks.floor);
        match self.reset() {
            Some(ResetReason::Erased) => self.tip.end.position,
            Some(_) => start,
            None => start.max(self.known),
        }
    }

    pub fn new_events(&self) -> u64 {
        self.tip.end.position.since(self.resume_after())
    }
}
