//! Pages of the transcript, read through the message index.

use super::handle::Conversation;
use crate::error::Result;
use crate::event::Position;
use crate::log::History;
use crate::projection::{Message, Outline, Transcript};
use crate::store::mode::{Blocking, Mode};
use crate::views::build;

/// Chooses messages of a conversation's transcript. A page costs its own events, however long the conversation is.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
/// for question in ["One?", "Two?", "Three?"] {
///     chat.user(question)?;
/// }
/// let newest = chat.transcript().last(2)?;
/// let earlier = chat.transcript().before(newest[0].position).last(2)?;
/// assert_eq!((newest.len(), earlier.len()), (2, 1));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Pages<M: Mode = Blocking> {
    chat: Conversation<M>,
    before: Position,
}

impl<M: Mode> Pages<M> {
    /// Only messages that were created before a position, as they stand now. This is how to page back.
    pub fn before(self, position: impl Into<Position>) -> Self {
        Self { before: position.into(), ..self }
    }

    /// The last `count` of them, oldest first.
    pub fn last(&self, count: usize) -> M::Answer<Vec<Message>> {
        let before = self.before;
        self.chat.run(move |chat| {
            let (selection, mut history) = chat.with_outline(|outline| outline.page(before, count))?;
            build(selection, &mut history)
        })
    }

    /// What brings a copy of the whole transcript up to date, if it was made at a position: drop its messages that were
    /// created at the position that this gives, or later, and add these. As a rule that costs what has changed.
    pub fn since(&self, after: impl Into<Position>) -> M::Answer<(Position, Vec<Message>)> {
        let after = after.into();
        self.chat.run(move |chat| {
            // So it is for a copy that is empty, or that is of a conversation which has been deleted since.
            if after <= chat.history()?.history.floor() {
                return Ok((Position::ZERO, chat.replay::<Transcript>()?.into_messages()));
            }
            let ((from, selection), mut history) = chat.with_outline(|outline| outline.since(after))?;
            Ok((from, build(selection, &mut history)?))
        })
    }

    /// All of them, oldest first.
    pub fn all(&self) -> M::Answer<Vec<Message>> {
        if self.before == Position::MAX {
            return self.chat.run(|chat| Ok(chat.replay::<Transcript>()?.into_messages()));
        }
        self.last(usize::MAX)
    }
}

impl<M: Mode> Conversation<M> {
    /// Its messages, in one shape for all families.
    pub fn transcript(&self) -> Pages<M> {
        Pages { chat: self.clone(), before: Position::MAX }
    }

    /// The positions of the events behind the last message with a transcript ID, or `None` if there is none.
    pub fn explain(&self, message_id: &str) -> M::Answer<Option<Vec<Position>>> {
        let message_id = message_id.to_owned();
        let explain = move |outline: &Outline| outline.settled(outline.explain(&message_id));
        self.run(|chat| Ok(chat.with_outline(explain)?.0))
    }
}

impl Conversation {
    /// Offers outlines of ever more of the conversation until `choose` has an answer, as it must for the whole.
    pub(crate) fn with_outline<T>(
        &self,
        mut choose: impl FnMut(&Outline) -> Option<T>,
    ) -> Result<(T, History)> {
        self.read_index(|index, views, last| index.with_outline(views, last, &mut choose))
    }
}
