//! What the store asks of a log.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::append::Append;
use super::chain::{Commit, Link, Origin, Stamp, StoreId, Tip};
use super::delta::{Delta, DeltaQuery, Moment};
use super::lines::Lines;
use crate::encryption::{Cipher, EncryptionKey};
use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Position};
use crate::scope::Scope;

/// Is told of trouble that no call fails for. It passes that on to `tracing` and the user's hook, and never panics.
pub(crate) type Warn = Arc<dyn Fn(&str) + Send + Sync>;
/// Is told how much of some long work is done, and how much there is.
pub(crate) type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;
/// Takes each conversation of a scan, or the damage that hid some, and may end the scan with an error.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Result<(ConversationId, Tip)>) -> Result<()>;

pub(crate) type Tips = HashMap<ConversationId, Tip>;

/// For each conversation, the lines that are to replace some of its own.
pub(crate) type Substitutes = HashMap<ConversationId, BTreeMap<Position, Substitute>>;

/// A line that takes the place of the one it was made from, and of no other. So a redaction that is slow cannot
/// undo a later one. The two have the same digest, and no head changes.
pub(crate) struct Substitute {
    pub original: String,
    pub line: String,
}

/// The conversations whose erasure, deletion or redaction may not have reached every file of this machine.
pub(crate) struct Removals {
    pub tips: Tips,
    /// What to pass to [`Log::reclaim`] once they are purged.
    pub through: Commit,
    pub fingerprint: u64,
}

/// Nothing that a log returns is short of durable.
pub(crate) trait Log: Send + Sync {
    fn id(&self) -> StoreId;

    /// That of the store's keys as they were last seen. The views use it too.
    fn cipher(&self) -> Cipher;

    /// Durably adds a store key, which encrypts from now on, and wraps all of them with this key of the user's. A
    /// [`compact`](Self::compact) moves all lines to the newest store key, and drops the others.
    fn rekey(&self, key: &EncryptionKey) -> Result<()>;

    /// The same log, opened again for reading, with nothing cached.
    fn reopen(&self) -> Result<Arc<dyn Log>>;

    /// A conversation's end, with all that any process was acknowledged before this call.
    fn tip(&self, conversation: &ConversationId) -> Result<Option<Tip>>;

    /// The same, if it can be told with no wait for a lock, a disk or a server.
    fn tip_at_hand(&self, _conversation: &ConversationId) -> Option<Tip> {
        None
    }

    /// Where the chains of many conversations end, in their order; the default for one that does not exist.
    fn ends(&self, conversations: &[&ConversationId]) -> Result<Vec<Link>> {
        conversations.iter().map(|id| Ok(self.tip(id)?.map(|tip| tip.end).unwrap_or_default())).collect()
    }

    /// Some of a conversation's own lines, among them the one at `first`, which an earlier tip must have covered.
    /// The caller has no use for lines beyond `last`.
    fn read(&self, conversation: &ConversationId, first: Position, last: Position) -> Result<Arc<Lines>>;

    /// Visits every conversation. One that is erased during the scan may come a second time, with its tombstone.
    fn scan(&self, visit: Visit<'_>) -> Result<()>;

    /// The conversations that have changed since a moment. Its time follows their number, and not the log's size.
    ///
    /// The answer means something only if the log [has passed](Self::has_passed) that moment. One that is erased during
    /// the call may be left out, and is then in the next delta.
    fn delta(&self, query: &DeltaQuery<'_>) -> Result<Delta>;

    /// Whether the log still holds all that a moment saw. After a restore or a failover it may not.
    fn has_passed(&self, prefix: &str, moment: &Moment) -> Result<bool>;

    /// The whole log's moment just after the commit that brought a conversation to `end`. There is none where commits do
    /// not show in the order of their numbers.
    fn moment_of(&self, _conversation: &ConversationId, _end: Link, _stamp: Stamp) -> Option<Moment> {
        None
    }

    /// Stored lines that belong to no chain, which a scan therefore never meets. It reads the whole log.
    fn stray_lines(&self) -> Result<Vec<Damage>> {
        Ok(Vec::new())
    }

    /// Begins to write. If the log has one lock for all its conversations, this is what waits for it.
    fn transaction(&self) -> Result<Box<dyn Transaction + '_>>;

    /// Starts to listen for what any process writes from now on.
    fn watch(&self) -> Result<Box<dyn Watch + '_>>;

    /// These conversations, those of their ancestors that were ever deleted, and all that descend from either. That is
    /// all whom a removal in one of them concerns.
    fn family(&self, conversations: &[ConversationId]) -> Result<Tips>;

    /// The removals that may be unfinished, across a crash too; `None` if none is.
    ///
    /// On disk, [`reclaim`](Self::reclaim) has noted how far they are finished. A log that machines share cannot know
    /// about their views. So it gives all that there ever were, unless the caller knows their fingerprint, at first 0.
    fn removals(&self, known_fingerprint: u64) -> Result<Option<Removals>>;

    /// Takes out of storage the lines of erased conversations, and those of deleted ones that no fork needs.
    ///
    /// The caller has finished the redactions and purged its views up to the commit `purged`, so the removals up to
    /// there are finished on return.
    fn reclaim(&self, purged: Commit, wait: Wait) -> Result<()>;

    /// Puts other lines in the place of conversations' own, in all that the log stores and caches. Lines that are gone,
    /// or that are not their substitute's original, are passed over.
    fn substitute(&self, substitutes: &Substitutes, wait: Wait) -> Result<()>;

    /// Durably overwrites with `*` what `find` matches in bytes that were set aside, and counts the matches.
    fn mask_set_aside(&self, _find: &dyn Fn(&[u8]) -> Vec<Range<usize>>) -> Result<u64> {
        Ok(0)
    }

    /// The whole events among the bytes that were set aside, as lines.
    fn set_aside_lines(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// About how much space a [`reclaim`](Self::reclaim) would free.
    fn reclaimable_bytes(&self) -> Result<u64> {
        Ok(0)
    }

    /// Makes the log as small as it gets, and does all that [`reclaim`](Self::reclaim) would.
    fn compact(&self, purged: Commit) -> Result<()>;

    /// Copies the log into the empty store directory `target`.
    fn backup(&self, target: &Path) -> Result<()>;

    /// The space that the log takes.
    fn stored_bytes(&self) -> Result<u64>;

    /// What an auditor should know, though it is no damage.
    fn notes(&self) -> Result<Vec<String>>;

    /// Makes the log's note of how far it reaches durable, which no commit waits for. A loss of the end is then damage
    /// even after a power loss.
    fn sync_watermark(&self) -> Result<()> {
        Ok(())
    }

    /// Finishes background work. Nothing depends on it for durability, and the log can still be used afterwards.
    fn close(&self) -> Result<()>;
}

impl dyn Log + '_ {
    /// The first `limit` conversations of a scope by their IDs, deleted and erased ones too. It costs what they do.
    pub fn tips_in(&self, scope: &Scope, limit: usize) -> Result<Vec<(ConversationId, Tip)>> {
        // The prefix alone, or with `.` or `..`, is an ID that is not in the scope.
        let query =
            DeltaQuery { prefix: scope.prefix(), from: "", since: None, limit: limit.saturating_add(3) };
        let mut tips =
            Vec::from_iter(self.delta(&query)?.changed.into_iter().map(|it| (it.conversation, it.tip)));
        tips.retain(|(conversation, _)| scope.contains(conversation));
        tips.truncate(limit);
        Ok(tips)
    }

    /// Adds the ancestors that `tips` lacks.
    pub fn add_ancestors(&self, tips: &mut Tips) -> Result<()> {
        let mut unvisited = Vec::from_iter(tips.values().map(|tip| tip.origin.clone()));
        while let Some(origin) = unvisited.pop() {
            if let Origin::Fork { parent, .. } = origin
                && !tips.contains_key(&parent)
                && let Some(tip) = self.tip(&parent)?
            {
                unvisited.push(tip.origin.clone());
                tips.insert(parent, tip);
            }
        }
        Ok(())
    }

    /// Every conversation of a scope, also one that is erased meanwhile. `on_damage` is told of what hid some, and may
    /// end it.
    pub fn census(&self, scope: &Scope, mut on_damage: impl FnMut(Error) -> Result<()>) -> Result<Tips> {
        if !scope.is_whole_store() {
            let tips = self.tips_in(scope, usize::MAX).map(Tips::from_iter);
            return tips.or_else(|error| on_damage(error).map(|()| Tips::new()));
        }
        let mut tips = Tips::new();
        self.scan(&mut |found| match found {
            Ok((conversation, tip)) => {
                tips.insert(conversation, tip);
                Ok(())
            }
            Err(error) => on_damage(error),
        })?;
        Ok(tips)
    }

    /// The present moment of the conversations with a prefix.
    pub fn now(&self, prefix: &str) -> Result<Moment> {
        Ok(self.delta(&DeltaQuery { prefix, from: "", since: None, limit: 0 })?.now)
    }

    /// Every conversation, last written last.
    pub fn tips(&self) -> Result<Vec<(ConversationId, Tip)>> {
        let mut tips = Vec::from_iter(self.census(&Scope::default(), Err)?);
        tips.sort_unstable_by_key(|(_, tip)| tip.stamp.commit);
        Ok(tips)
    }
}

/// Whether to wait for what is not at hand, such as another process's lock, or to fail at once with
/// [`Error::Busy`](crate::Error::Busy).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    Yes,
    No,
}

/// The right to write. What it locks stays locked until it is dropped, so after a conflict the caller can catch up
/// and try again without losing the race a second time.
pub(crate) trait Transaction {
    /// Durably adds all the lines, in one atomic step, if every conversation's chain ends at its expected link.
    /// Otherwise it adds nothing, and gives the conflicts. The order of `appends` is that of their commits, and no
    /// conversation comes twice.
    ///
    /// # Errors
    /// [`Error::HasForks`](crate::Error::HasForks) if a tombstone would take lines that a living fork inherits. The
    /// log checks that itself, since a new fork leaves its parent's head as it was.
    fn append(&mut self, appends: &[Append]) -> Result<Vec<Conflict>>;
}

/// Why an [`Append`] could not be made.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    /// The conversation's chain ends elsewhere.
    Moved(ConversationId),
    /// Another writer holds this one conversation. A log never waits for that, which would hold up all the others.
    #[cfg_attr(not(feature = "postgres"), expect(dead_code, reason = "the disk has one lock for all"))]
    Locked(ConversationId),
}

pub(crate) trait Watch {
    /// Waits a moment, and says what was written since the last call.
    fn next(&mut self) -> Result<Changes>;
}

pub(crate) enum Changes {
    /// These conversations have reached these positions. There may be none.
    Written(Vec<(ConversationId, Position)>),
    /// News may have been lost, or the log may have gone back: compare every conversation of interest.
    #[cfg_attr(not(feature = "postgres"), allow(dead_code))]
    Unknown,
}
