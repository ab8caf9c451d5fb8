//! Lines from which the same conversations can be built again.

use std::collections::HashMap;

use super::{Store, records};
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{History, Origin};

impl Store {
    /// The lines that, appended in order to another store, give these conversations with the same heads.
    ///
    /// A fork's ancestors come first, as far as it needs them. An erased conversation gives its tombstone.
    /// For the whole store, pass [`conversation_ids`](Self::conversation_ids).
    pub fn export(
        &self,
        conversations: &[ConversationId],
    ) -> Result<impl Iterator<Item = Result<String>> + Send + 'static> {
        let log = self.engine().log.clone();
        let tip = |id: &ConversationId| log.tip(id)?.ok_or_else(|| Error::NotFound(id.clone()));
        let mut wanted = conversations.iter().map(|id| Ok((id, tip(id)?))).collect::<Result<Vec<_>>>()?;
        // In the order of their last writes, so that the copy lists them alike.
        wanted.sort_by_key(|(_, tip)| tip.stamp.commit);

        let (mut order, mut needed) = (Vec::new(), HashMap::<ConversationId, Position>::new());
        for (id, newest) in wanted {
            let (mut next, start) = (Some((id.clone(), newest.end.position, newest)), order.len());
            while let Some((id, last, found)) = next.take() {
                if let Some(known) = needed.get_mut(&id) {
                    *known = last.max(*known);
                    break;
                }
                // Even if its child shares none of an ancestor's own lines, the first is what makes it exist.
                needed.insert(id.clone(), last.max(found.base().next()));
                if let Origin::Fork { parent, position } = &found.origin {
                    next = Some((parent.clone(), *position, tip(parent)?));
                }
                order.push((id, found.base()));
            }
            order[start..].reverse();
        }
        let lines = move |(id, base): (ConversationId, Position)| {
            let history = History::open(&log, &id)
                .and_then(|history| history.ok_or_else(|| Error::NotFound(id.clone())));
            let (failure, positions) = (history.as_ref().err().cloned(), base.next()..=needed[&id]);
            let lines = history.ok().map(|history| records::read(history, vec![positions], records::line));
            failure.map(Err).into_iter().chain(lines.into_iter().flatten())
        };
        Ok(order.into_iter().flat_map(lines))
    }
}
