//! Which conversations a removal or an export means.
//!
//! It may choose by labels or by descent, and acts a moment later. Meanwhile a conversation that it chose may be
//! deleted, and an unrelated one begun under the same ID. So it names each with the position at which it saw it, and
//! passes over one that has been deleted since.

use super::handle::Store;
use crate::error::Result;
use crate::event::{ConversationId, Position};
use crate::views::Query;

/// A conversation by its whole ID, with the position at which it was chosen.
pub(super) type Target = (ConversationId, Position);

pub(crate) enum Choice<'a> {
    /// Whichever have these IDs.
    Named(&'a [ConversationId]),
    Listed(Query),
}

impl Store {
    pub(super) fn targets(&self, choice: Choice<'_>) -> Result<Vec<Target>> {
        match choice {
            Choice::Named(ids) => Ok(self.whole_ids(ids)?.into_iter().map(named).collect()),
            Choice::Listed(query) => {
                let rows = self.list(&query)?;
                rows.iter().map(|row| Ok((self.scope.whole(&row.conversation_id)?, row.position))).collect()
            }
        }
    }
}

/// Whichever conversation has the ID by then.
pub(super) fn named(conversation: ConversationId) -> Target {
    (conversation, Position::MAX)
}
