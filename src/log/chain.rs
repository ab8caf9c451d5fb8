//! Places in a conversation's hash chain, and what the log knows about the end of one.

use std::fmt;
use std::time::Duration;

use bincode::{Decode, Encode};
use sha2::{Digest as _, Sha256};

use crate::event::{ConversationId, Head, Position, Timestamp};

/// Tells a store from every other. A backup keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct StoreId(pub [u8; 16]);

impl StoreId {
    pub fn generate() -> Self {
        Self(uuid::Uuid::now_v7().into_bytes())
    }
}

impl fmt::Display for StoreId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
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

impl Stamp {
    /// How long ago it was. Clocks differ, so it may lie in the future, which counts as now.
    pub fn age(self, now: Timestamp) -> Duration {
        Duration::from_millis(u64::try_from(now.millis() - self.recorded_at.millis()).unwrap_or(0))
    }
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

/// What stands for one line in the chain. It depends on no other line, so any thread can compute it ahead of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digest([u8; 32]);

impl Digest {
    /// The hash of the line, unless it is a substitute for a redacted one and carries the hash of that.
    pub fn of(line: &str) -> Self {
        Self(Head::digest_of(line))
    }

    /// The same for many lines, which some processors hash faster side by side.
    pub fn of_each(lines: &[&str]) -> Vec<Self> {
        #[cfg(target_arch = "x86_64")]
        let hashes = super::sha256_lanes::hash_each(lines);
        #[cfg(not(target_arch = "x86_64"))]
        let hashes = vec![None; lines.len()];
        let digest = |(line, hash): (&&str, _)| match hash {
            Some(hash) if Head::split_redacted(line).is_none() => Self(hash),
            _ => Self::of(line),
        };
        lines.iter().zip(hashes).map(digest).collect()
    }
}

/// A place in a chain: a position, and the hash of all lines up to it. The default is the start.
///
/// Equal links mean equal histories, so whatever was derived from the log remembers the link that it has reached.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Link {
    pub position: Position,
    pub head: Head,
}

impl Link {
    /// The link after one more line.
    pub fn after(self, line: &str) -> Self {
        self.after_digest(Digest::of(line))
    }

    pub fn after_digest(self, digest: Digest) -> Self {
        let head = Sha256::new().chain_update(self.head.to_bytes()).chain_update(digest.0).finalize();
        Self { position: self.position.next(), head: Head::from_bytes(head.into()) }
    }
}

/// Where a chain has the events that change how its earlier lines are read. Each append says what they are from
/// then on, and the log keeps them with the tip, so that nobody has to search the lines for them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Marks {
    /// The last tombstone of a deletion, or 0. It and all before it are hidden. A fork starts with its parent's.
    pub floor: Position,
    /// The last own record of a redaction, or 0. Whatever was derived at an earlier position may hold a secret.
    pub redaction: Position,
    /// Whether lines that such a record names may still have to be replaced.
    pub is_redacting: bool,
}

/// The durable end of a conversation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Tip {
    pub end: Link,
    pub origin: Origin,
    pub marks: Marks,
    pub stamp: Stamp,
    /// If its last commit held no activity, the time of the last that did, or else of its first. A copy has
    /// its original's time here.
    pub quiet_since: Option<Timestamp>,
    /// The store that its last commit was copied from, if `sync` made that.
    pub copied_from: Option<StoreId>,
    /// The size of its own lines since it was last deleted, with their newlines.
    pub line_bytes: u64,
}

impl Tip {
    /// When its last activity was stored. Whatever an event's own time says, it happened no later.
    pub fn activity_stored_at(&self) -> Timestamp {
        self.quiet_since.unwrap_or(self.stamp.recorded_at)
    }

    /// The position that the conversation's own lines follow.
    pub fn base(&self) -> Position {
        match self.origin {
            Origin::Root => Position::ZERO,
            Origin::Fork { position, .. } => position,
            Origin::Erased => self.end.position.previous(),
        }
    }

    /// The position that the first visible line follows. Of an erased conversation, the tombstone is visible.
    pub fn floor(&self) -> Position {
        if self.is_erased() { self.base() } else { self.marks.floor }
    }

    /// How many visible lines are its own.
    pub fn own_events(&self) -> u64 {
        self.end.position.since(self.base().max(self.floor()))
    }

    /// Whether it has events to show: it is neither erased, nor deleted and unused since.
    pub fn is_live(&self) -> bool {
        !self.is_erased() && self.end.position > self.marks.floor
    }

    /// The last event that takes text out of every file for good, an erasure or a redaction; or 0.
    pub fn last_removal(&self) -> Position {
        if self.is_erased() { self.end.position } else { self.marks.redaction }
    }

    pub fn is_erased(&self) -> bool {
        self.origin == Origin::Erased
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_are_hashed_together_have_the_digests_that_they_have_alone() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut line = |len| String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(len));
        let mut lines = Vec::from_iter((0..300).chain([20_000, 16 << 10]).chain([500; 40]).map(&mut line));
        lines.push(format!(r#"{{"event":{{}},"redacted":"{}"}}"#, Head::default().after("secret")));
        rng.shuffle(&mut lines);
        let lines = Vec::from_iter(lines.iter().map(String::as_str));
        for count in (1..40).chain([lines.len()]) {
            for some in lines.chunks(count) {
                assert_eq!(Digest::of_each(some), Vec::from_iter(some.iter().map(|line| Digest::of(line))));
            }
        }
    }
}
