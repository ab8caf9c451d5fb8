//! What the log has and the search index lacks.

use std::collections::BTreeSet;

use super::generation::Generation;
use super::revision::{IndexedConversation, Reindexing};
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::{Changed, Delta, Moment, Tip};
use crate::views::directory::Views;
use crate::views::feed::{self, Fault, Reading};

/// Up to these, reading the backlog for each search costs less than a commit of the index.
const MOST_CONVERSATIONS: usize = 8;
const MOST_EVENTS: u64 = 512;
const MOST_NEW_BYTES: u64 = 128 << 10;

/// A conversation whose tip is not the one in the index.
pub(super) struct StaleConversation {
    pub conversation: ConversationId,
    pub tip: Tip,
    pub before: Option<IndexedConversation>,
}

pub(super) struct SearchBacklog {
    pub changes: Vec<StaleConversation>,
    /// Those that were damaged when they were last read, and have not been written since.
    pub retries: Vec<StaleConversation>,
    /// The moment that it brings the index to, if it has all conversations.
    pub now: Option<Moment>,
}

impl SearchBacklog {
    pub fn of(views: &Views, generation: Option<&Generation>) -> Result<Self, Fault> {
        let Delta { changed, now } = feed::since(views, generation.and_then(|it| it.header.moment.as_ref()))?;
        let mut damaged = BTreeSet::from_iter(generation.iter().flat_map(|it| &it.header.damaged));
        let mut forgotten = BTreeSet::from_iter(generation.iter().flat_map(|it| &it.header.forgotten));

        let mut changes = Vec::new();
        for Changed { conversation, tip, .. } in changed {
            let before = generation.map(|it| it.indexed(&conversation)).transpose()?.flatten();
            // The feed may repeat some.
            if !before.as_ref().is_some_and(|it| it.seen.is_at(&tip)) {
                // Of a damaged or forgotten conversation, it has no message to go on from.
                let lacks_messages = damaged.remove(&conversation) || forgotten.remove(&conversation);
                let before = if lacks_messages { None } else { before };
                changes.push(StaleConversation { conversation, tip, before });
            }
        }
        let from_nothing = |conversation: &ConversationId| {
            let tip = views.log.tip(conversation)?.ok_or(Fault::Diverged)?;
            Ok(StaleConversation { conversation: conversation.clone(), tip, before: None })
        };
        changes.extend(forgotten.into_iter().map(from_nothing).collect::<Result<Vec<_>, Fault>>()?);
        let retries = damaged.into_iter().map(from_nothing).collect::<Result<_, Fault>>()?;
        Ok(Self { changes, retries, now: Some(now) })
    }

    pub fn is_worth_indexing(&self) -> bool {
        let mut events = 0;
        let mut bytes = 0;
        for StaleConversation { tip, before, .. } in &self.changes {
            events += tip.end.position.since(before.as_ref().map_or(tip.floor(), |it| it.seen.end.position));
            bytes += tip.line_bytes.saturating_sub(before.as_ref().map_or(0, |it| it.line_bytes));
        }
        self.changes.len() > MOST_CONVERSATIONS
            || events > MOST_EVENTS
            || bytes > MOST_NEW_BYTES
            || self.changes.iter().any(StaleConversation::must_leave_the_files)
    }
}

impl StaleConversation {
    /// Whether the index holds text that has since been erased or redacted. Whoever did that has scrubbed the index,
    /// unless it was another machine or a release that knows nothing of it.
    pub fn must_leave_the_files(&self) -> bool {
        self.before.as_ref().is_some_and(|it| it.seen.end.position < self.tip.last_removal())
    }

    pub fn read(&self, views: &Views, generation: Option<&Generation>) -> Result<Reading<Reindexing>> {
        feed::read_one(views, &self.conversation, &self.tip, |history| {
            let may_have_id = |id| generation.is_none_or(|it| it.may_have_id(&self.conversation, id));
            Reindexing::of(history, self.before.as_ref(), may_have_id)
        })
    }
}
