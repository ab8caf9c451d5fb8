//! Recording an event that makes sense only after what is stored, such as a result for a call.
//!
//! There are three ways, and they differ in what another process can do between the check and the write:
//!
//! | | Another process's event in between | In a busy conversation |
//! |---|---|---|
//! | `record_checked` | goes unnoticed, unless it is a deletion | takes its turn |
//! | `record_fenced` | gets it refused if it deletes or hides what the event rests on | takes its turn |
//! | `record_exclusively` | makes it start over | may give up as busy |

use std::sync::Arc;
use std::time::Instant;

use super::handle::Conversation;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, EventId, Position, Refusal, RefusalCode};
use crate::lifecycle::Receipt;
use crate::store::engine::commit::{Fence, Job, Policy, Submission, only_receipt};
use crate::store::mode::Mode;
use crate::views::IndexCache;

/// What to record, and what to tell the caller once that is done.
pub(in crate::store) struct Decided<T> {
    pub body: Option<Body>,
    pub answer: T,
}

impl<M: Mode> Conversation<M> {
    /// Records facts if `check` passes, which it runs once this process's earlier events are stored.
    ///
    /// A retry is not checked again, since its first try has changed what the check looks at.
    pub(in crate::store) fn record_checked(
        &self,
        body: Body,
        check: impl FnOnce(&Arc<IndexCache>, &ConversationId) -> Result<()> + Send + 'static,
    ) -> M::Answer<Receipt> {
        let conversation = self.whole_id().clone();
        let id = self.event_id.clone().unwrap_or_else(EventId::generate);
        let job = Submission::of_facts(&conversation, id.clone(), body).map(|submission| {
            Job::single(submission).provided(Box::new(move |indexes| {
                let (is_retry, seen) = indexes.read(&conversation, |index, views| {
                    Ok((index.find(views, &mut None, &id)?.is_some(), index.end.position))
                })?;
                if !is_retry {
                    check(indexes, &conversation)?;
                }
                Ok(seen)
            }))
        });
        self.submit(job, only_receipt)
    }
}

impl Conversation {
    /// Records facts unless what they rest on has gone since it was read.
    pub(in crate::store) fn record_fenced(&self, body: Body, fence: Fence) -> Result<Receipt> {
        let job = self.submission(None, body).map(|it| Job::single(it).fenced_by(Arc::new(fence)));
        self.submit(job, only_receipt)
    }

    /// Gives the committer's answer early, to work that would otherwise fail to read what it began with.
    pub(in crate::store) fn refuse_if_deleted_after(&self, seen: Position) -> Result<()> {
        let is_fixed = Position::ZERO < seen && seen < Position::MAX;
        if is_fixed && self.engine()?.log.tip(self.whole_id())?.is_some_and(|tip| tip.marks.floor > seen) {
            return Err(Refusal::conversation_deleted(self.id()).into());
        }
        Ok(())
    }

    /// Records what `decide` makes of the conversation, directly behind the events that it saw.
    ///
    /// A retry is decided from the events before its first try, so it comes to the same.
    pub(in crate::store) fn record_exclusively<T>(
        &self,
        mut decide: impl FnMut(&Conversation) -> Result<Decided<T>>,
    ) -> Result<(T, Option<Receipt>)> {
        let started = Instant::now();
        loop {
            let seen = self.position_before_own_event()?;
            let Decided { body, answer } = decide(&self.at(seen))?;
            let Some(body) = body else { return Ok((answer, None)) };
            let job = self.submission(None, body).map(|it| Job::new(vec![it], Policy::Atomic(seen.into())));
            match self.submit(job, only_receipt) {
                Err(Error::Refused(refusal)) if refusal.code() == RefusalCode::PositionConflict => {}
                receipt => return Ok((answer, Some(receipt?))),
            }
            if started.elapsed() >= self.engine()?.options.lock_timeout {
                return Err(Error::Busy(format!("other writers of the conversation `{}`", self.id())));
            }
        }
    }

    /// The position before the event with this handle's event ID, or else the end.
    pub(in crate::store) fn position_before_own_event(&self) -> Result<Position> {
        let (stored, history) = self.read_index(|index, views, _| match &self.event_id {
            Some(id) => index.find(views, &mut None, id),
            None => Ok(None),
        })?;
        Ok(stored.map_or(history.end(), |record| record.position.previous()))
    }
}
