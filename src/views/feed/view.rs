//! How the store's own views consume the feed: the catalog, and search.
//!
//! Such a view notes, for each conversation, the tip that it has taken in: a [`Seen`]. So it needs neither resets nor
//! batches. If the log has lost any of what it has seen, it is made again.

use std::{fmt, io};

use bincode::{Decode, Encode};

use crate::error::Error;
use crate::event::ConversationId;
use crate::log::{Delta, DeltaQuery, History, Link, Moment, Stamp, Tip};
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

/// What has been written since a view's moment, last written last.
pub(in crate::views) fn since(views: &Views, moment: Option<&Moment>) -> Result<Delta, Fault> {
    let mut delta =
        views.log.delta(&DeltaQuery { prefix: "", from: "", since: moment, limit: usize::MAX })?;
    if let Some(moment) = moment
        && !views.log.has_passed("", moment)?
    {
        return Err(Fault::Diverged);
    }
    delta.changed.sort_unstable_by_key(|it| it.tip.stamp.commit);
    Ok(delta)
}

/// Whether a view that has seen this of a conversation has it just as the log does. It may leave out conversations that
/// have nothing to show.
pub(in crate::views) fn covers(seen: Option<Seen>, tip: &Tip) -> bool {
    seen.map_or(!tip.is_live(), |seen| seen.is_at(tip))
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
