//! What an audit is given, and what it finds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Head, Position};
use crate::scope::Scope;

/// A conversation's head at one position. Kept out of the store's reach, it shows any later change to those events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Anchor {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// How many events it covers.
    pub position: Position,
    /// Their hash.
    pub head: Head,
}

impl Anchor {
    /// An anchor from its parts.
    pub fn new(conversation_id: ConversationId, position: Position, head: Head) -> Self {
        Self { conversation_id, position, head }
    }
}

/// What an [`Audit`](super::Audit) found.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// Whether there are no problems.
    pub ok: bool,
    /// How many conversations were checked, erased ones included.
    pub conversations: u64,
    /// How many events they hold. Those that forks share count once.
    pub events: u64,
    /// What is wrong. A conversation is checked up to its first problem.
    pub problems: Vec<Problem>,
    /// The conversations of which only a tombstone is left, so that no anchor can vouch for their events.
    pub erased: Vec<ConversationId>,
    /// What is worth knowing and no damage, such as an interrupted write.
    pub notes: Vec<String>,
    /// How many anchors matched in full.
    #[serde(skip)]
    pub(crate) matching_anchors: usize,
}

impl Report {
    /// The report of a scope's audit, without its conversations' ancestors outside.
    pub(super) fn seen_from(mut self, scope: &Scope) -> Self {
        if scope.is_whole_store() {
            return self;
        }
        // A fault in what a fork inherits is among its own problems too.
        self.problems.retain(|problem| problem.conversation_id.as_ref().is_none_or(|id| scope.contains(id)));
        for problem in &mut self.problems {
            problem.conversation_id.iter_mut().for_each(|id| scope.shorten(id));
            if !problem.is_about_an_anchor {
                problem.message = Scope::damage(problem.conversation_id.clone()).to_string();
            }
        }
        self.erased.iter_mut().for_each(|id| scope.shorten(id));
        Self { ok: self.problems.is_empty(), ..self }
    }

    /// Takes damage as a finding. Any other error ends the audit.
    pub(super) fn unless_damaged<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error::Damaged(damage)) => {
                self.problems.push(damage.into());
                Ok(None)
            }
            result => result.map(Some),
        }
    }
}

/// One thing that is wrong with a store.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Problem {
    /// The conversation, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conversation_id: Option<ConversationId>,
    /// The position, if it is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<Position>,
    /// What is wrong. For damage, it names the file and the offset.
    pub message: String,
    /// Any other message may name a file or an ancestor.
    #[serde(skip)]
    pub(super) is_about_an_anchor: bool,
}

impl Problem {
    pub(crate) fn of(
        conversation: &ConversationId,
        position: Option<Position>,
        message: impl Into<String>,
    ) -> Self {
        Self {
            conversation_id: Some(conversation.clone()),
            position,
            message: message.into(),
            is_about_an_anchor: false,
        }
    }
}

impl From<Damage> for Problem {
    fn from(damage: Damage) -> Self {
        Self {
            message: damage.to_string(),
            conversation_id: damage.conversation,
            position: None,
            is_about_an_anchor: false,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.conversation_id, self.position) {
            (Some(id), Some(position)) => write!(formatter, "`{id}`, position {position}: {}", self.message),
            (Some(id), None) => write!(formatter, "`{id}`: {}", self.message),
            (None, _) => formatter.write_str(&self.message),
        }
    }
}

impl std::error::Error for Problem {}
