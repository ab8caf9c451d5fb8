//! Narrowing a store to a [scope](crate::scope), and what its handles need to stay in it.

use super::engine::commit::{Answers, OnRefusal};
use super::handle::Store;
use crate::error::Result;
use crate::event::{ConversationId, Event, Refusal};
use crate::scope::Scope;

impl Store {
    /// The part of the store whose IDs begin with these segments, as a store of its own. This reads nothing.
    ///
    /// It sees, changes and reveals nothing outside. The IDs that it takes and gives are relative, except inside
    /// events, anchors and proofs. Jobs on the store's files, such as [`compact`](Self::compact), are `forbidden`.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let store = chatledger::Store::open(dir.path())?;
    /// let ann = store.scope(["acme", "ann"])?;
    /// ann.conversation("chat-1")?.user("Hello")?;
    ///
    /// assert_eq!(ann.conversation_ids()?, ["chat-1".parse()?]);
    /// assert_eq!(store.conversation_ids()?, ["acme/ann/chat-1".parse()?]);
    /// assert!(store.scope(["acme", "bob"])?.conversation_ids()?.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// A refusal if there is no segment, or one is empty, `.` or `..`, or has a `/` or a control character.
    pub fn scope(&self, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        Ok(Self { scope: self.scope.narrowed(segments)?, ..self.clone() })
    }

    /// What the whole IDs of its conversations begin with: `acme/ann/` in a scope, and else nothing.
    #[doc(hidden)]
    pub fn prefix(&self) -> &str {
        self.scope.prefix()
    }

    pub(crate) fn whole_ids(&self, ids: &[ConversationId]) -> Result<Vec<ConversationId>> {
        Ok(ids.iter().map(|id| self.scope.whole(id)).collect::<Result<_, _>>()?)
    }

    pub(super) fn relative_ids(&self, mut ids: Vec<ConversationId>) -> Vec<ConversationId> {
        ids.iter_mut().for_each(|id| self.scope.shorten(id));
        ids
    }
}

/// The committer's answers as a scope sees them.
pub(super) fn relative_answers(scope: &Scope, answers: Answers) -> Answers {
    if scope.is_whole_store() {
        return answers;
    }
    let relative = |answer: Result<crate::Receipt, Refusal>| {
        let mut receipt = answer.map_err(|refusal| scope.refusal(refusal))?;
        scope.shorten(&mut receipt.conversation_id);
        Ok(receipt)
    };
    answers.into_iter().map(relative).collect()
}

/// The events of a submission that a scope keeps from the committer, each with its place among all.
pub(super) struct Forbidden(Vec<(usize, Refusal)>);

impl Forbidden {
    /// Takes them out of `events`, and with [`OnRefusal::Stop`] all that come after the first.
    pub fn take_from(events: &mut Vec<Event>, scope: &Scope, on_refusal: OnRefusal) -> Self {
        let refused = |(index, event)| Some((index, scope.admit(event).err()?));
        let mut refusals = Vec::from_iter(events.iter().enumerate().filter_map(refused));
        if let Some(&(first, _)) = refusals.first() {
            if on_refusal == OnRefusal::Stop {
                refusals.truncate(1);
                events.truncate(first);
            }
            events.retain(|event| scope.admit(event).is_ok());
        }
        Self(refusals)
    }

    /// Puts the refusals in their places among the answers to the other events.
    pub fn among(self, answers: Answers, on_refusal: OnRefusal) -> Answers {
        let has_stopped = on_refusal == OnRefusal::Stop && answers.last().is_some_and(Result::is_err);
        if self.0.is_empty() || has_stopped {
            return answers;
        }
        let mut all = Vec::new();
        let mut answers = answers.into_iter();
        for (index, refusal) in self.0 {
            all.extend(answers.by_ref().take(index - all.len()));
            all.push(Err(refusal));
        }
        all.extend(answers);
        all
    }
}
