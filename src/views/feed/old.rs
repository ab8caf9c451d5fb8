//! How a view that spans the store, such as the catalog, learns what has changed.
//!
//! Such a view notes, for each conversation, the tip that it has taken in: a [`Seen`]. It also has a cursor, the
//! commit up to which it has taken in everything. To catch up, it asks the log for the tips after that commit.
//!
//! That is enough only while the log goes forward. After a restore or a failover the same commit numbers name other
//! events, so the cursor is trusted only as far as the log *agrees* with the view:
//!
//! ```text
//! commit      7      8      9     10 | 11     12
//! view        a      b      c      d |                 the cursor is 10
//! log         a      b      .      . | d      c        c and d have been written again
//!                    ^ the newest conversation whose head, commit and time are the same in both
//! ```
//!
//! Two histories that share such a tip share all before it. Between there and the cursor, the log must have nothing
//! that the view lacks, and what the view has there must have moved on. Otherwise the view is made again.

use std::collections::HashMap;
use std::{fmt, io};

use bincode::{Decode, Encode};

use crate::error::Error;
use crate::event::ConversationId;
use crate::log::{Commit, History, Link, Stamp, Tip};
use crate::views::directory::Views;

/// The tip at which a view has taken in a conversation.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(in crate::views) struct Seen {
    pub conversation: ConversationId,
    pub end: Link,
    pub stamp: Stamp,
}

impl Seen {
    pub fn at(conversation: &ConversationId, tip: &Tip) -> Self {
        Self { conversation: conversation.clone(), end: tip.end, stamp: tip.stamp }
    }

    pub fn is_at(&self, tip: &Tip) -> bool {
        self.end == tip.end && self.stamp == tip.stamp
    }

    /// Whether text that it may hold has been erased, deleted or redacted since.
    pub fn is_withdrawn_by(&self, tip: &Tip) -> bool {
        self.end.position < tip.last_removal().max(tip.marks.floor)
    }
}

/// Why work on a view failed.
pub(in crate::views) enum Fault {
    /// The view cannot be used as it is, for this reason. It is to be discarded, which fails no call.
    View(String),
    /// The view is not of this log's history, and is to be discarded too.
    Diverged,
    /// The log cannot be read, so the call fails.
    Log(Error),
}

impl Fault {
    pub fn view(reason: impl fmt::Display) -> Self {
        Self::View(reason.to_string())
    }

    /// Tells the user that a view is discarded, or else gives the error that the call fails with.
    pub fn report(self, views: &Views, view: &str) -> Result<(), Error> {
        match self {
            Self::View(reason) => (views.warn)(&format!("{view} is dropped, to be made again: {reason}")),
            Self::Diverged => views.report_ahead(view),
            Self::Log(error) => return Err(error),
        }
        Ok(())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Log(error)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::view(error)
    }
}

/// What a view tells the feed about itself. It may leave out conversations that have nothing to show.
pub(in crate::views) trait Coverage {
    /// It has taken in every commit up to this one.
    fn cursor(&self) -> Commit;

    fn seen(&self, conversation: &ConversationId) -> Result<Option<Seen>, Fault>;

    /// Last written first. Few are asked for, as a rule.
    fn newest(&self) -> impl Iterator<Item = Result<Seen, Fault>>;
}

/// How far to distrust a view's cursor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::views) enum Check {
    /// For a view that was just opened. It can cost a scan of a segment's table.
    Thorough,
    /// For a view that was held open since its last check: only what it has seen last is compared.
    Quick,
}

/// The conversations that were written after the view's cursor, last written last.
pub(in crate::views) fn changes(
    views: &Views,
    view: &impl Coverage,
    check: Check,
) -> Result<Vec<(ConversationId, Tip)>, Fault> {
    let changed = views.log.tips(view.cursor())?;
    let agreed = last_agreed_commit(views, view, &changed)?;
    if check == Check::Thorough && agreed < view.cursor() {
        for (conversation, tip) in views.log.tips(agreed)? {
            if tip.stamp.commit <= view.cursor() && !covers(view, &conversation, &tip)? {
                return Err(Fault::Diverged);
            }
        }
    }
    Ok(changed)
}

/// Whether the view has a conversation just as the log has it.
pub(in crate::views) fn covers(
    view: &impl Coverage,
    conversation: &ConversationId,
    tip: &Tip,
) -> Result<bool, Fault> {
    Ok(match view.seen(conversation)? {
        Some(seen) => seen.is_at(tip),
        None => !tip.is_live(),
    })
}

fn last_agreed_commit(
    views: &Views,
    view: &impl Coverage,
    changed: &[(ConversationId, Tip)],
) -> Result<Commit, Fault> {
    let changed: HashMap<_, _> = changed.iter().map(|(conversation, tip)| (conversation, tip)).collect();
    for (rank, seen) in view.newest().enumerate() {
        let seen = seen?;
        let tip = match changed.get(&seen.conversation) {
            Some(&tip) => tip.clone(),
            None => views.log.tip(&seen.conversation)?.ok_or(Fault::Diverged)?,
        };
        if seen.is_at(&tip) {
            if seen.stamp.commit <= view.cursor() {
                return Ok(seen.stamp.commit);
            }
            continue;
        }
        let has_moved_on = tip.stamp.commit > seen.stamp.commit && tip.end.position > seen.end.position;
        // Finding an old head costs a read, so it is done once. Whatever has moved on is taken in again anyway.
        if !has_moved_on || (rank == 0 && !continues(views, &seen, tip)?) {
            return Err(Fault::Diverged);
        }
    }
    Ok(Commit::default())
}

/// Whether the chain passes through what was seen, as far as that can still be told.
fn continues(views: &Views, seen: &Seen, tip: Tip) -> Result<bool, Error> {
    if seen.is_withdrawn_by(&tip) {
        return Ok(true);
    }
    match History::at_tip(&views.log, &seen.conversation, tip).contains(seen.end) {
        Err(Error::Damaged(_) | Error::Erased(_) | Error::NotFound(_)) => Ok(true),
        result => result,
    }
}

/// What came of reading a conversation at a tip that the feed gave.
pub(in crate::views) enum Reading<T> {
    Read(T),
    /// It has nothing to show, or was erased or deleted while it was read.
    Gone,
    Damaged(Error),
}

/// Reads one conversation of many, so that what befalls it does not fail the others.
pub(in crate::views) fn read_one<T>(
    views: &Views,
    conversation: &ConversationId,
    tip: &Tip,
    read: impl FnOnce(History) -> Result<T, Error>,
) -> Result<Reading<T>, Error> {
    if !tip.is_live() {
        return Ok(Reading::Gone);
    }
    match read(History::at_tip(&views.log, conversation, tip.clone())) {
        Ok(value) => Ok(Reading::Read(value)),
        Err(error @ (Error::Damaged(_) | Error::Erased(_) | Error::NotFound(_))) => {
            // Lines may be missing only if a tombstone has come after them.
            match views.log.tip(conversation) {
                Ok(Some(now)) if tip.end.position <= now.floor() => Ok(Reading::Gone),
                _ => Ok(Reading::Damaged(error)),
            }
        }
        Err(error) => Err(error),
    }
}
