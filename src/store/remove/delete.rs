//! Deleting and expiring: one tombstone for each conversation now, and the bytes a little later, in bulk.

use std::time::Duration;

use crate::error::{Error, Result};
use crate::event::{ConversationId, EventId, Position, Refusal, RefusalCode, Timestamp};
use crate::lifecycle::Outcome;
use crate::store::choice::Choice;
use crate::store::conversation::Conversation;
use crate::store::engine::commit::{Answers, Caller, Job, OnRefusal, Policy, Removal, Submission};
use crate::store::handle::Store;
use crate::store::mode::Mode;
use crate::views::Query;

/// Which conversations to [expire](Store::expire).
#[derive(Clone, Debug)]
#[must_use]
pub struct Expiry {
    age: Duration,
    query: Query,
    dry_run: bool,
}

impl Expiry {
    /// Those that were last [active](crate::Listing::active_at) at least this long ago.
    pub fn older_than(age: Duration) -> Self {
        Self { age, query: Query::new(), dry_run: false }
    }

    /// Only those whose label `key` is `value`. Several must all match.
    pub fn label(self, key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { query: self.query.label(key, value), ..self }
    }

    /// Whether only to name them, and delete nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }
}

impl<M: Mode> Conversation<M> {
    /// Deletes the conversation, as [`Store::delete`] does, and says whether it had any events.
    ///
    /// With [`with_event_id`](Self::with_event_id), a retry of the last deletion gives `false`, and spares what was
    /// written since.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
    /// chat.user("Hello")?;
    /// assert!(chat.delete()?);
    /// chat.user("A new start")?;
    /// assert_eq!(chat.transcript().all()?.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn delete(&self) -> M::Answer<bool> {
        let id = self.event_id.clone().unwrap_or_else(EventId::generate);
        let job = Job::single(Submission::tombstone_with_id(
            self.whole_id(),
            id,
            Removal::Delete { if_at: None, by: self.by.clone() },
        ));
        self.submit(Ok::<_, Error>(job), |answers| Ok(!deleted(answers)?.is_empty()))
    }
}

impl Store {
    /// Deletes conversations, and gives those among them that had events. It costs about one append, and is durable
    /// on return.
    ///
    /// A conversation leaves every view and export at once, and its forks live on. Its ID takes new events, with no
    /// memory of the old ones, though positions go on rising. Its text leaves the files when this process closes
    /// the store or within ten minutes, and after a crash at the next opening. For text that must be gone on return,
    /// use [`erase`](Self::erase).
    pub fn delete(&self, conversations: &[ConversationId]) -> Result<Vec<ConversationId>> {
        self.delete_chosen(Choice::Named(conversations), None)
    }

    pub(crate) fn delete_chosen(&self, choice: Choice<'_>, by: Option<&str>) -> Result<Vec<ConversationId>> {
        let tombstone = |(id, seen)| {
            Submission::tombstone_as_of(&id, seen, Removal::Delete { if_at: None, by: by.map(Into::into) })
        };
        self.write_deletions(self.targets(choice)?.into_iter().map(tombstone).collect())
    }

    /// [Deletes](Self::delete) a conversation that is at a position, and says whether it had events.
    pub(crate) fn delete_at(&self, conversation: &ConversationId, expected: Position) -> Result<bool> {
        let whole = self.scope.whole(conversation)?;
        let tip = self.scoped(|engine| engine.log.tip(&whole))?.filter(|tip| tip.is_live());
        let is_as_expected = match tip {
            None => expected == Position::ZERO,
            Some(tip) if tip.end.position == expected => {
                let tombstone =
                    Submission::tombstone(&whole, Removal::Delete { if_at: Some(tip.end), by: None });
                !self.write_deletions(vec![tombstone])?.is_empty()
            }
            Some(_) => false,
        };
        if !is_as_expected {
            return Err(
                Refusal::position_conflict(expected, self.conversation(conversation)?.position()?).into()
            );
        }
        Ok(expected != Position::ZERO)
    }

    /// [Deletes](Self::delete) the conversations that were last active long ago, and gives them, oldest first.
    /// One that is written meanwhile is spared. Nothing ever expires unless this is called.
    pub fn expire(&self, expiry: &Expiry) -> Result<Vec<ConversationId>> {
        let mut query = expiry.query.clone();
        // The clock that stamped an event may be ahead of this one, and yet nothing is younger than no age at all.
        if !expiry.age.is_zero() {
            let age = i64::try_from(expiry.age.as_millis()).unwrap_or(i64::MAX);
            let Some(until) = Timestamp::from_millis((Timestamp::now().millis() + 1).saturating_sub(age))
            else {
                return Ok(Vec::new());
            };
            query = query.until(until);
        }
        // Of a damaged conversation it is known how old it is at the least, but not what labels it has.
        let rows = self.list(&if query.labels.is_empty() { query.mark_damaged() } else { query })?;
        if expiry.dry_run {
            return Ok(rows.into_iter().rev().map(|row| row.conversation_id).collect());
        }
        let ids = self.whole_ids(&Vec::from_iter(rows.iter().map(|row| row.conversation_id.clone())))?;
        let ends = self.scoped(|engine| engine.log.ends(&Vec::from_iter(&ids)))?;
        let unchanged =
            ids.iter().zip(ends).zip(&rows).rev().filter(|((_, end), row)| row.position == end.position);
        let tombstones = unchanged
            .map(|((id, end), _)| Submission::tombstone(id, Removal::Delete { if_at: Some(end), by: None }));
        self.write_deletions(tombstones.collect())
    }

    fn write_deletions(&self, tombstones: Vec<Submission>) -> Result<Vec<ConversationId>> {
        let job = Job::new(tombstones, Policy::Each(OnRefusal::Continue));
        let deleted = self.scoped(|engine| engine.committer.submit(job, Caller::Waits, deleted).wait())?;
        Ok(self.relative_ids(deleted))
    }
}

/// The conversations that got a tombstone.
fn deleted(answers: Answers) -> Result<Vec<ConversationId>> {
    let mut deleted = Vec::new();
    for answer in answers {
        match answer {
            Ok(receipt) if receipt.outcome == Outcome::Appended => deleted.push(receipt.conversation_id),
            // It had no events, or has been written since it was chosen.
            Ok(_) => {}
            Err(refusal) if refusal.code() == RefusalCode::PositionConflict => {}
            Err(refusal) => return Err(refusal.into()),
        }
    }
    Ok(deleted)
}
