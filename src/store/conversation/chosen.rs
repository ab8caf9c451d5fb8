//! Reading the few events that an index has chosen: from the conversation's tail, or else from the log.

use std::sync::Arc;

use super::handle::{Conversation, not_at_hand};
use crate::error::Result;
use crate::event::{Event, Position, Record};
use crate::log::{History, Wait};
use crate::views::{ConversationIndex, IndexError, PartSource, Tail};

/// A read of more events than this would not find them in a tail the next time, and only push others out.
const MOST_KEPT_EVENTS: usize = 512;

/// What a read chooses its events by.
pub(super) struct Choice<'a> {
    pub index: &'a ConversationIndex,
    pub parts: PartSource<'a>,
    pub tail: Option<&'a Tail>,
    /// The last position that the handle sees.
    pub at: Position,
}

/// The events of the history that an index had taken in when it chose some.
pub(super) struct EventReader<'a> {
    chat: &'a Conversation,
    pub history: History,
    tail: Option<Arc<Tail>>,
}

impl Conversation {
    /// Like [`read_index`](Self::read_index), and also for a handle that may not wait.
    pub(super) fn choose<T>(
        &self,
        mut choose: impl FnMut(Choice<'_>) -> Result<T, IndexError>,
    ) -> Result<(T, EventReader<'_>)> {
        let mut read = |index: &mut ConversationIndex, parts: PartSource<'_>| {
            let (at, tail) = (index.end.position.min(self.horizon()), index.tail());
            Ok((choose(Choice { index, parts, tail: tail.as_deref(), at })?, tail))
        };
        let ((chosen, tail), history) = match self.wait {
            Wait::Yes => self.read_index(|index, views, _| read(index, views.into()))?,
            Wait::No => self.engine()?.indexes.read_at_hand(self.whole_id(), read).ok_or_else(not_at_hand)?,
        };
        Ok((chosen, EventReader { chat: self, history, tail }))
    }
}

impl EventReader<'_> {
    /// Calls `each` with the events at some rising positions, in no order.
    pub fn read(&mut self, positions: &[Position], mut each: impl FnMut(Position, &Event)) -> Result<()> {
        let mut missing = Vec::new();
        for &position in positions {
            match self.tail.as_ref().and_then(|tail| tail.get(position)) {
                Some(event) => each(position, &event),
                None if self.chat.wait == Wait::No => return Err(not_at_hand()),
                None => missing.push(position),
            }
        }
        let tails = &self.chat.engine()?.views.tails;
        let tail = self.tail.as_ref().filter(|_| positions.len() <= MOST_KEPT_EVENTS);
        let read = self.history.read_each(&missing, |Record { position, event }| {
            each(position, &event);
            if let Some(tail) = tail {
                tails.keep(tail, position, &event);
            }
        });
        read.map_err(self.chat.own_error())
    }
}
