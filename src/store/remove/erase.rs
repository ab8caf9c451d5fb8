//! Erasing: a tombstone goes through the committer like any event, and then the bytes are removed.

use std::collections::BTreeMap;

use crate::error::{Error, Result};
use crate::event::{ConversationId, Position, Refusal};
use crate::lifecycle::Outcome;
use crate::log::Wait;
use crate::store::choice::{Choice, named};
use crate::store::engine::Engine;
use crate::store::engine::commit::{Caller, Expect, Job, Policy, Removal, Submission};
use crate::store::handle::Store;

/// How to [erase](Store::erase).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Erasure {
    reason: Option<String>,
    by: Option<String>,
    with_forks: bool,
}

impl Erasure {
    /// With no reason given, and refused while there are living forks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Why. It stays in the tombstone for ever, so keep personal data out of it.
    pub fn reason(self, reason: impl Into<String>) -> Self {
        Self { reason: Some(reason.into()), ..self }
    }

    /// Who does it. It stays in the tombstone too.
    pub fn by(self, name: impl Into<String>) -> Self {
        Self { by: Some(name.into()), ..self }
    }

    /// Whether to erase their forks too, and the forks of those.
    pub fn with_forks(self, with_forks: bool) -> Self {
        Self { with_forks, ..self }
    }
}

impl Store {
    /// Removes conversations' events and labels from every file of the store, and gives the IDs of those erased.
    ///
    /// Of each there stays its ID and a tombstone, and it takes no more events. All that is durable on return.
    /// Each call, even with no conversations, also frees what was deleted and still waits, and finishes an erasure
    /// that a crash or an error cut short. So does the next opening. Backups are not touched.
    ///
    /// # Errors
    /// [`Error::HasForks`], [`Error::NotFound`], or `forbidden` if a fork outside the scope shares their events, and
    /// nothing is erased. After any other, call it again.
    pub fn erase(&self, conversations: &[ConversationId], erasure: &Erasure) -> Result<Vec<ConversationId>> {
        self.erase_chosen(Choice::Named(conversations), erasure)
    }

    pub(crate) fn erase_chosen(&self, choice: Choice<'_>, erasure: &Erasure) -> Result<Vec<ConversationId>> {
        self.erase_targets(BTreeMap::from_iter(self.targets(choice)?), erasure)
    }

    /// [Erases](Self::erase) all of a [scope](Self::scope), deleted conversations included. This forgets a user.
    ///
    /// # Errors
    /// As [`erase`](Self::erase). It is `forbidden` on the whole store.
    pub fn erase_all(&self, erasure: &Erasure) -> Result<Vec<ConversationId>> {
        if self.scope.is_whole_store() {
            return Err(Refusal::forbidden("only a scope can be erased whole").into());
        }
        let mut tips = self.scoped(|engine| engine.log.census(&self.scope, Err))?;
        tips.retain(|_, tip| !tip.is_erased());
        // A fork may be made meanwhile.
        self.erase_targets(tips.into_keys().map(named).collect(), &erasure.clone().with_forks(true))
    }

    fn erase_targets(
        &self,
        mut conversations: BTreeMap<ConversationId, Position>,
        erasure: &Erasure,
    ) -> Result<Vec<ConversationId>> {
        let may_erase =
            |forks: &[_]| erasure.with_forks && forks.iter().all(|fork| self.scope.contains(fork));
        let erased = self.scoped(|engine| {
            let erased = loop {
                // Only the log can name the forks for certain, since it does so under its lock.
                match write_tombstones(engine, &conversations, erasure) {
                    Err(Error::HasForks(forks)) if may_erase(&forks) => {
                        for fork in forks {
                            // It shares nothing more once it has a deletion of its own, which lies beyond its base.
                            let base = engine.log.tip(&fork)?.map_or(Position::ZERO, |tip| tip.base());
                            conversations.insert(fork, base);
                        }
                    }
                    erased => break erased?,
                }
            };
            engine.finish_removals(Wait::Yes)?;
            Ok(erased)
        })?;
        Ok(self.relative_ids(erased))
    }
}

/// Writes them all in one commit, and gives the conversations that did not have one before.
fn write_tombstones(
    engine: &Engine,
    conversations: &BTreeMap<ConversationId, Position>,
    erasure: &Erasure,
) -> Result<Vec<ConversationId>> {
    if conversations.is_empty() {
        return Ok(Vec::new());
    }
    let tombstone = |(id, seen): (_, &Position)| {
        Submission::tombstone_as_of(
            id,
            *seen,
            Removal::Erase { reason: erasure.reason.clone(), by: erasure.by.clone() },
        )
    };
    let job = Job::new(conversations.iter().map(tombstone).collect(), Policy::Atomic(Expect::Any));
    let mut erased = Vec::new();
    for answer in engine.committer.submit(job, Caller::Waits, Ok).wait()? {
        let receipt = answer?;
        if receipt.outcome == Outcome::Appended {
            erased.push(receipt.conversation_id);
        }
    }
    Ok(erased)
}
