//! Ordered, hash-chained lines for each conversation. The log knows no event family.
//!
//! The seam to the store is compare-and-append: add these lines if the conversation is still at position n.

pub(crate) mod bytes;
mod cache;
pub(crate) mod disk;
pub(crate) mod fs;
mod history;
mod lines;
pub(crate) mod lock;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use bincode::{Decode, Encode};
pub(crate) use cache::{Cache, Weighed};
pub(crate) use history::History;
pub(crate) use lines::{Append, Lines};

use crate::error::Result;
use crate::event::{ConversationId, Head, Position, Timestamp};

/// Tells a store from every other. A backup keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct StoreId(pub [u8; 16]);

impl StoreId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().into_bytes())
    }
}

impl std::fmt::Display for StoreId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// Numbers the additions to all conversations of a store, from 1. One sync may serve many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Commit(pub u64);

/// When lines were added. It is outside the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Stamp {
    pub commit: Commit,
    pub recorded_at: Timestamp,
}

/// What comes before a conversation's own lines.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Origin {
    #[default]
    Root,
    /// The parent's lines, up to and including `position`.
    Fork { parent: ConversationId, position: Position },
    /// Lines that are gone. Only the last one, the tombstone, can be read.
    Erased,
}

/// A place in a chain. The default is its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Link {
    pub position: Position,
    pub head: Head,
}

impl Link {
    pub fn after(self, line: &str) -> Self {
        Self { position: self.position.next(), head: self.head.after(line) }
    }
}

/// The durable end of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tip {
    pub end: Link,
    pub origin: Origin,
    pub stamp: Stamp,
    /// The size of its own lines, with their newlines.
    pub line_bytes: u64,
}

impl Tip {
    /// The position that the conversation's own lines follow.
    pub fn base(&self) -> Position {
        match self.origin {
            Origin::Root => Position::ZERO,
            Origin::Fork { position, .. } => position,
            Origin::Erased => self.end.position.previous(),
        }
    }

    pub fn is_erased(&self) -> bool {
        self.origin == Origin::Erased
    }
}

/// Is told of trouble that no call fails for.
pub(crate) type Warn = Arc<dyn Fn(&str) + Send + Sync>;
/// Is told how much of some long work is done, and how much there is.
pub(crate) type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;
/// Takes each conversation of a scan, or the damage that hid some, and may end the scan with an error.
pub(crate) type Visit<'a> = &'a mut dyn FnMut(Result<(ConversationId, Tip)>) -> Result<()>;

/// Nothing that a log returns is short of durable.
pub(crate) trait Log: Send + Sync {
    fn id(&self) -> StoreId;

    /// The same log, opened again for reading, with nothing cached.
    fn afresh(&self) -> Result<Arc<dyn Log>>;

    /// A conversation's end, with all that any process was acknowledged before this call.
    fn tip(&self, conversation: &ConversationId) -> Result<Option<Tip>>;

    /// Some of a conversation's own lines, among them the one at `first`, which an earlier tip must have covered.
    /// The caller has no use for lines beyond `last`.
    fn read(&self, conversation: &ConversationId, first: Position, last: Position) -> Result<Arc<Lines>>;

    fn writer(&self) -> Result<Box<dyn Writer + '_>>;

    /// Visits, in the order of their IDs, the conversations that were written after a commit.
    fn scan(&self, since: Commit, visit: Visit<'_>) -> Result<()>;

    /// Starts to listen for what any process writes from now on.
    fn watch(&self) -> Result<Box<dyn Watch + '_>>;

    /// Calls `bury`, which appends tombstones. Then removes the earlier lines of all erased conversations, and
    /// calls `purge` with them. Until all that is done, the erasure counts as unfinished, across a crash too.
    fn erase(
        &self,
        bury: &dyn Fn() -> Result<()>,
        purge: &dyn Fn(&HashSet<ConversationId>) -> Result<()>,
    ) -> Result<()>;

    /// Whether an erasure is unfinished, and no process is at it.
    fn erasure_abandoned(&self) -> bool;

    fn compact(&self, progress: &Progress) -> Result<()>;

    /// Copies the log into the empty store directory `target`.
    fn backup(&self, target: &Path, progress: &Progress) -> Result<()>;

    /// The space that the log takes.
    fn stored_bytes(&self) -> Result<u64>;

    /// What an auditor should know, though it is no damage.
    fn notes(&self) -> Result<Vec<String>>;

    /// Where the rows of `list` are kept, if not among the local views.
    fn listings(&self) -> Option<&dyn Listings> {
        None
    }

    /// Finishes background work. Nothing depends on it for durability.
    fn close(&self);
}

impl dyn Log + '_ {
    /// The conversations that were written after a commit, last written last.
    pub fn tips(&self, since: Commit) -> Result<Vec<(ConversationId, Tip)>> {
        let mut tips = Vec::new();
        self.scan(since, &mut |found| found.map(|found| tips.push(found)))?;
        tips.sort_unstable_by_key(|(_, tip)| tip.stamp.commit);
        Ok(tips)
    }
}

/// One turn at writing. What it locks stays locked until it is dropped, so a second try cannot miss again.
pub(crate) trait Writer {
    /// Keeps others from writing to these conversations, and so from forking them.
    fn lock(&mut self, conversations: &[ConversationId]) -> Result<()>;

    /// Durably adds all the lines, in one atomic step, if every conversation is at its expected position.
    /// Otherwise adds nothing, and names those that are not. The order of `appends` is that of their commits.
    fn append(&mut self, appends: &[Append]) -> Result<Vec<ConversationId>>;
}

pub(crate) trait Watch {
    /// Waits a moment, and gives the ends of conversations, among them all `followed` ones that were written since
    /// the last call.
    fn changed(
        &mut self,
        followed: &dyn Fn() -> Vec<ConversationId>,
    ) -> Result<Vec<(ConversationId, Position)>>;
}

/// A row for each conversation that is not erased, which a shared log keeps for all its users.
pub(crate) trait Listings {
    /// Last written first: those whose row has all these hashes of labels, and those whose row is stale.
    fn candidates(&self, labels: &[u64], below: Commit, limit: usize) -> Result<Vec<Candidate>>;

    /// Stores rows, each with the hashes of its labels.
    fn keep(&self, rows: &[(Candidate, Vec<u64>)]) -> Result<()>;

    /// Makes all rows stale.
    fn forget(&self) -> Result<()>;
}

pub(crate) struct Candidate {
    pub conversation: ConversationId,
    pub tip: Tip,
    /// Its row as of that tip, if there is one.
    pub row: Option<Vec<u8>>,
}
