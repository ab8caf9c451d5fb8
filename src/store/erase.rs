//! Erasure: a chained tombstone first, so that every writer and checkpoint misses; then the scrubbing.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap, HashSet};

use super::Store;
use super::engine::Engine;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Erased, Event};
use crate::log::{Append, Commit, Link, Origin};

/// How to [erase](Store::erase).
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Erasure {
    reason: Option<String>,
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

    /// Whether to erase their forks too, and the forks of those.
    pub fn with_forks(self, with_forks: bool) -> Self {
        Self { with_forks, ..self }
    }
}

impl Store {
    /// Removes conversations' events and labels from every file of the store, and gives the IDs of those erased.
    ///
    /// Of each there stays its ID and a tombstone, and it takes no more events. All that is durable on return.
    /// An erasure that a crash cut short is finished when the store is next opened. Backups are not touched.
    ///
    /// # Errors
    /// [`Error::HasForks`] or [`Error::NotFound`], and nothing is erased. After any other, call it again.
    pub fn erase(&self, conversations: &[ConversationId], erasure: &Erasure) -> Result<Vec<ConversationId>> {
        let (engine, buried) = (self.engine(), RefCell::default());
        if conversations.is_empty() {
            return Ok(Vec::new());
        }
        // A refusal is found here, before anything is marked as unfinished.
        engine.doomed(conversations, erasure)?;
        let bury = || engine.bury(conversations, erasure).map(|ids| drop(buried.replace(ids)));
        engine.log.erase(&bury, &|erased| engine.purge_views(erased))?;
        Ok(buried.take())
    }
}

impl Engine {
    /// Finishes an erasure that was cut short. If that fails, reading must still work, and the next opening tries.
    pub(super) fn resume_erasure(&self) {
        if !self.options.read_only
            && self.log.erasure_abandoned()
            && let Err(error) = self.log.erase(&|| Ok(()), &|erased| self.purge_views(erased))
        {
            (self.options.warn)(&format!("an interrupted erasure could not be finished: {error}"));
        }
    }

    fn purge_views(&self, erased: &HashSet<ConversationId>) -> Result<()> {
        self.shelf.clear(Some(&self.views));
        self.views.remove_checkpoints(Some(erased))?;
        self.catalog.remove()
    }

    /// The living conversations that an erasure takes, with their forks.
    fn doomed(&self, named: &[ConversationId], erasure: &Erasure) -> Result<BTreeSet<ConversationId>> {
        let (mut doomed, mut forks) = (BTreeSet::new(), HashMap::<_, Vec<_>>::new());
        for id in named {
            let tip = self.log.tip(id)?.ok_or_else(|| Error::NotFound(id.clone()))?;
            doomed.extend((!tip.is_erased()).then(|| id.clone()));
        }
        self.log.scan(Commit::default(), &mut |found| {
            if let (id, crate::log::Tip { origin: Origin::Fork { parent, .. }, .. }) = found? {
                forks.entry(parent).or_default().push(id);
            }
            Ok(())
        })?;
        let (mut unvisited, mut unnamed): (Vec<_>, _) = (doomed.iter().cloned().collect(), Vec::new());
        while let Some(parent) = unvisited.pop() {
            for fork in forks.remove(&parent).into_iter().flatten().filter(|fork| doomed.insert(fork.clone()))
            {
                unvisited.push(fork.clone());
                unnamed.push(fork);
            }
        }
        if erasure.with_forks || unnamed.is_empty() { Ok(doomed) } else { Err(Error::HasForks(unnamed)) }
    }

    /// Appends all the tombstones in one commit. Forks are looked for under the lock, so none can slip in.
    fn bury(&self, named: &[ConversationId], erasure: &Erasure) -> Result<Vec<ConversationId>> {
        let (mut writer, mut locked) = (self.log.writer()?, named.to_vec());
        loop {
            writer.lock(&locked)?;
            let doomed = Vec::from_iter(self.doomed(named, erasure)?);
            if doomed == locked {
                let appends =
                    doomed.iter().map(|id| self.tombstone(id, erasure)).collect::<Result<Vec<_>>>()?;
                if writer.append(&appends)?.is_empty() {
                    return Ok(doomed);
                }
            }
            locked = doomed;
        }
    }

    fn tombstone(&self, id: &ConversationId, erasure: &Erasure) -> Result<Append> {
        let end = self.log.tip(id)?.ok_or_else(|| Error::NotFound(id.clone()))?.end;
        let Link { position, head } = end;
        let event = Event::new(id, Body::Erased(Erased { position, head, reason: erasure.reason.clone() }))?;
        let mut append = Append::new(id.clone(), position, Origin::Erased, end);
        append.push(event.as_json());
        Ok(append)
    }
}
