//! The `session` family: opencode's `session.next.*` events.

use super::{EventId, Node, Refusal, Timestamp};

/// One of opencode's `session.next.*` events.
#[derive(Clone, Debug, PartialEq)]
pub struct SessionEvent {
    sequence: Option<u64>,
}

impl SessionEvent {
    pub(super) fn sequence(&self) -> Option<u64> {
        self.sequence
    }

    pub(super) fn read(event: Node<'_>) -> Result<(EventId, Option<Timestamp>, Self), Refusal> {
        let sequence = event.get("durable").map(|durable| durable.field("seq")).transpose()?;
        Ok((event.field("id")?, None, Self { sequence }))
    }

    pub(super) fn same(ours: Node<'_>, theirs: Node<'_>) -> bool {
        ours.same(theirs)
    }
}
