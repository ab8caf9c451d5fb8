//! Pages of the transcript, read through the message index.

use super::Conversation;
use crate::error::Result;
use crate::event::Position;
use crate::log::History;
use crate::projection::{Message, Outline, Selection, Transcript};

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
pub struct Pages {
    chat: Conversation,
    before: Position,
}

impl Pages {
    /// Only messages that were created before a position, as they stand now. This is how to page back.
    pub fn before(self, position: impl Into<Position>) -> Self {
        Self { before: position.into(), ..self }
    }

    /// The last `count` of them, oldest first.
    pub fn last(&self, count: usize) -> Result<Vec<Message>> {
        let (selection, history) = self.chat.with_outline(|outline| outline.page(self.before, count))?;
        build(selection, history)
    }

    /// All of them, oldest first.
    pub fn all(&self) -> Result<Vec<Message>> {
        if self.before == Position::MAX {
            return Ok(self.chat.replay::<Transcript>()?.into_messages());
        }
        self.last(usize::MAX)
    }
}

impl Conversation {
    /// Its messages, in one shape for all families.
    pub fn transcript(&self) -> Pages {
        Pages { chat: self.clone(), before: Position::MAX }
    }

    /// The positions of the events behind the last message with a transcript ID, or `None` if there is none.
    pub fn explain(&self, message_id: &str) -> Result<Option<Vec<Position>>> {
        let explain = |outline: &Outline| match outline.explain(message_id) {
            None if !outline.is_whole() => None,
            found => Some(found),
        };
        Ok(self.with_outline(explain)?.0)
    }

    /// Offers outlines of ever more of the conversation until `choose` has an answer, as it must for the whole.
    pub(super) fn with_outline<T>(
        &self,
        mut choose: impl FnMut(&Outline) -> Option<T>,
    ) -> Result<(T, History)> {
        let (engine, (history, last)) = (self.store.engine(), self.history()?);
        let mut attempt = |cues: &[&_], is_whole| choose(&Outline::of(cues.iter().copied(), last, is_whole)?);
        let chosen = engine.with_index(self.id(), |index| {
            index.search(&engine.views, |search| Ok(search.with_cues(last, &mut attempt)))
        })?;
        // The index may have been an erased conversation's by then.
        self.history()?;
        Ok((chosen, history))
    }
}

pub(super) fn build(mut selection: Selection, mut history: History) -> Result<Vec<Message>> {
    for range in selection.ranges() {
        history.replay(range.start().previous(), *range.end(), |record| selection.apply(&record))?;
    }
    Ok(selection.finish())
}
