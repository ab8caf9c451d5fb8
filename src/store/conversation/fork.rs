//! Starting a conversation that shares another's first events.

use super::handle::{Conversation, Extent};
use crate::error::Error;
use crate::event::{Body, ConversationId, EventId, Fork, Position};
use crate::store::engine::commit::{Job, Submission, only_receipt};
use crate::store::mode::{Blocking, Mode};

impl<M: Mode> Conversation<M> {
    /// Starts a conversation that shares this one's events, up to [`at`](Self::at), without copying them.
    ///
    /// # Errors
    /// `fork_invalid` if the new ID is taken or was ever deleted, or the position is not among the events.
    pub fn fork(&self, new_id: impl AsRef<str>) -> M::Answer<Conversation<M>> {
        let new_id = new_id.as_ref().parse::<ConversationId>().map_err(Error::from);
        let child =
            new_id.and_then(|id| Conversation::<Blocking>::new(self.store.clone(), self.scope.clone(), id));
        self.run_in_turn_with(child.as_ref().ok().map(|child| child.whole_id().clone()), |parent| {
            let child = child?;
            let Extent { mut history, last } = parent.history()?;
            // A position that the parent does not have is passed on, for the committer to refuse.
            let position = if parent.horizon() == Position::MAX { last } else { parent.horizon() };
            let head = history.link_at(last.max(history.floor()))?.head;
            let id = parent.event_id.clone().unwrap_or_else(EventId::generate);

            let fork = Body::Fork(Fork { parent: history.conversation, position, head });
            let job = Job::single(Submission::of_facts(child.whole_id(), id, fork)?);
            child.submit(Ok::<_, Error>(job), only_receipt)?;
            Ok(child.with_mode())
        })
    }
}
