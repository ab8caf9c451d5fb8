//! The rows of `list`, and how to ask for them.

use std::collections::BTreeMap;
use std::ops::Range;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::event::{ConversationId, Position, Refusal, Timestamp};
use crate::log::{Commit, Tip};
use crate::message::Tokens;
use crate::projection::{Status, Summary};
use crate::scope::Scope;

/// Which conversations to list. The default is all that are not erased, last [active](Listing::active_at) first.
///
/// ```
/// let newest = chatledger::Query::new().label("user", "u-17").limit(20);
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Query {
    pub(crate) scope: Scope,
    pub(crate) labels: Vec<(String, String)>,
    without: Vec<String>,
    status: Option<Status>,
    since: Option<Timestamp>,
    until: Option<Timestamp>,
    pub(crate) limit: Option<usize>,
    pub(crate) marks_damaged: bool,
    cursor: Option<String>,
}

impl Query {
    /// All conversations.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only those whose label `key` is `value`. Several must all match.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    /// Only those that do not have the label `key`. It may be given several times.
    pub fn without(mut self, key: impl Into<String>) -> Self {
        self.without.push(key.into());
        self
    }

    /// Only those with this [status](Listing::status).
    pub fn status(self, status: Status) -> Self {
        Self { status: Some(status), ..self }
    }

    /// Only those that were last active at this time or later.
    pub fn since(self, time: Timestamp) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those that were last active before this time.
    pub fn until(self, time: Timestamp) -> Self {
        Self { until: Some(time), ..self }
    }

    /// At most this many.
    pub fn limit(self, limit: usize) -> Self {
        Self { limit: Some(limit), ..self }
    }

    /// Only those that come after a [`Listing::cursor`]. One that is active meanwhile moves to the first page.
    pub fn after(self, cursor: impl Into<String>) -> Self {
        Self { cursor: Some(cursor.into()), ..self }
    }

    /// Lists a damaged conversation with its [`Listing::damage`], where the whole list would otherwise fail.
    ///
    /// Its labels and status are not known, so it matches all of them. That suits a list to look at, and not one
    /// that chooses what to erase. One that the last [audit](crate::Audit) found damaged is marked too.
    pub fn mark_damaged(self) -> Self {
        Self { marks_damaged: true, ..self }
    }

    pub(crate) fn within(self, scope: &Scope) -> Self {
        Self { scope: scope.clone(), ..self }
    }

    /// The ranks that all answers lie in. It may be empty, or even reversed.
    pub(super) fn ranks(&self) -> Result<Range<Rank>, Refusal> {
        let parse = |cursor: &str| {
            let (commit, millis) = cursor.split_once('.')?;
            Some(Rank { millis: millis.parse().ok()?, commit: Commit(commit.parse().ok()?) })
        };
        let cursor = self.cursor.as_deref().map_or(Some(Rank::HIGHEST), parse);
        let cursor = cursor.ok_or_else(|| Refusal::invalid("the cursor is not one that a listing gave"))?;
        let first_at = |time| Rank::new(time, Commit::default());
        Ok(self.since.map_or(Rank::LOWEST, first_at)..self.until.map_or(Rank::HIGHEST, first_at).min(cursor))
    }

    /// Whether it sets no condition on a conversation's row.
    #[cfg(feature = "search")]
    pub(super) fn admits_all(&self) -> bool {
        self.labels.is_empty()
            && self.without.is_empty()
            && self.status.is_none()
            && self.since.or(self.until).is_none()
    }

    /// Whether it is wanted, wherever it ranks.
    pub(super) fn admits(&self, listing: &Listing) -> bool {
        listing.damage.is_some()
            || self.matches(&listing.labels)
                && !self.without.iter().any(|key| listing.labels.contains_key(key))
                && self.status.is_none_or(|status| status == listing.status)
    }

    pub(crate) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.labels.iter().all(|(key, value)| labels.get(key) == Some(value))
    }
}

/// A place in a list, which goes from high to low: the time of the last activity, and then the last commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(super) struct Rank {
    pub millis: i64,
    pub commit: Commit,
}

impl Rank {
    pub const LOWEST: Self = Self { millis: i64::MIN, commit: Commit(0) };
    pub const HIGHEST: Self = Self { millis: i64::MAX, commit: Commit(u64::MAX) };

    pub fn new(active_at: Timestamp, commit: Commit) -> Self {
        Self { millis: active_at.millis(), commit }
    }

    /// The highest that a conversation can have, whatever its events say.
    pub fn ceiling(tip: &Tip) -> Self {
        Self::new(tip.activity_stored_at(), tip.stamp.commit)
    }
}

/// One conversation in a list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Listing {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// Its last position.
    pub position: Position,
    /// The status of its timeline, or `AwaitingIntervention` if one of its calls awaits approval.
    pub status: Status,
    /// The labels that its `meta` events have set.
    pub labels: BTreeMap<String, String>,
    /// Its `title` label, or else how its first user message begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The length of its transcript.
    pub messages: u64,
    /// The tokens that its steps report.
    pub tokens: Tokens,
    /// The cost that its steps report.
    pub cost: f64,
    /// The time of its last event other than a label, a redaction's record, or the end of a run that was interrupted or
    /// stopped. That is the event's own time if it has one, though never later than when it was stored.
    pub active_at: Timestamp,
    /// When it was last written, by the store's clock.
    pub recorded_at: Timestamp,
    /// Why its events cannot be read: see [`Query::mark_damaged`]. Its ID, position and times may then be all
    /// that is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
    #[serde(skip)]
    pub(super) rank: Rank,
}

impl Listing {
    /// Where the next page begins: see [`Query::after`].
    pub fn cursor(&self) -> String {
        format!("{}.{}", self.rank.commit.0, self.rank.millis)
    }

    pub(super) fn new(conversation_id: &ConversationId, tip: &Tip, summary: &Summary) -> Self {
        let stored_at = tip.activity_stored_at();
        let active_at = summary.last_activity.map_or(stored_at, |own| own.min(stored_at));
        Self {
            conversation_id: conversation_id.clone(),
            position: tip.end.position,
            status: summary.status,
            labels: summary.labels.clone(),
            title: summary.title().map(str::to_owned),
            messages: summary.message_count() as u64,
            tokens: summary.tokens,
            cost: summary.cost,
            active_at,
            recorded_at: tip.stamp.recorded_at,
            damage: None,
            rank: Rank::new(active_at, tip.stamp.commit),
        }
    }

    pub(super) fn damaged(conversation_id: &ConversationId, tip: &Tip, damage: &Error) -> Self {
        Self { damage: Some(damage.to_string()), ..Self::new(conversation_id, tip, &Summary::default()) }
    }
}
