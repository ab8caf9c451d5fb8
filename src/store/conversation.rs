//! One conversation: appending to it, forking it, and its projections.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::commit::{Answers, Intent, Job, Kind, Offer};
use super::{Anchor, Blocking, Expect, Mode, OnRefusal, Pending, Store};
use crate::error::{Error, Result};
use crate::event::{
    Body, ConversationId, Event, EventId, Fork, Position, ProviderMessage, Refusal, Rewind, Timestamp,
};
use crate::lifecycle::{self, Receipt};
use crate::log::History;
use crate::projection::{Projection, Summary, Timeline};

/// A handle on one conversation. It is cheap to clone, holds no state, and keeps its store open.
///
/// Each read sees all that any process was acknowledged before it. Reads fail with [`Error::NotFound`] while the
/// conversation has no events, and its views with [`Error::Erased`] once it is erased.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let store = chatledger::Store::open(dir.path())?;
/// let chat = store.conversation("support-42")?;
/// chat.user("Where is my order?")?;
/// chat.user("Never mind.")?;
/// assert_eq!(chat.summary()?.message_count(), 2);
/// assert_eq!(chat.at(1).summary()?.message_count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Conversation<M: Mode = Blocking> {
    pub(super) store: Store,
    id: ConversationId,
    /// The last position that reads see.
    at: Position,
    /// The ID for an event that the handle makes, if not a new one.
    pub(super) event_id: Option<EventId>,
    mode: PhantomData<M>,
}

impl<M: Mode> Conversation<M> {
    pub(super) fn new(store: Store, id: ConversationId) -> Self {
        Self { store, id, at: Position::MAX, event_id: None, mode: PhantomData }
    }

    #[cfg(feature = "tokio")]
    pub(super) fn with_mode<N: Mode>(&self) -> Conversation<N> {
        Conversation {
            at: self.at,
            event_id: self.event_id.clone(),
            ..Conversation::new(self.store.clone(), self.id.clone())
        }
    }

    /// The conversation's ID.
    pub fn id(&self) -> &ConversationId {
        &self.id
    }

    /// A handle whose call gives its event this ID, and so can be retried: the same facts again are a duplicate,
    /// whatever the time. Use it for one event.
    #[must_use]
    pub fn with_event_id(&self, id: EventId) -> Self {
        Self { event_id: Some(id), ..self.clone() }
    }

    /// Adds all the events or none, if the conversation is where `expect` says. They are durable on return.
    ///
    /// Duplicates among them get their first positions. If all are duplicates, `expect` does not apply.
    ///
    /// # Errors
    /// [`Error::Refused`], with the [`index`](Refusal::index) of the first event at fault.
    pub fn append_batch(
        &self,
        events: impl IntoIterator<Item = Event>,
        expect: Expect,
    ) -> M::Answer<Vec<Receipt>> {
        let (limit, mut bytes, mut offers) =
            (self.store.engine().options.max_batch_bytes, 0usize, Vec::new());
        for (index, event) in events.into_iter().enumerate() {
            bytes = bytes.saturating_add(event.as_json().len());
            let fits = if bytes <= limit { Ok(()) } else { Err(Refusal::too_large("batch", limit)) };
            if let Err(refusal) = lifecycle::belongs_to(&self.id, &event).and(fits) {
                return M::answer(Pending::ready(Err(refusal.at_index(index).into())));
            }
            offers.push(event.into());
        }
        self.submit(Job::new(offers, Kind::Atomic(expect)), |answers| {
            Ok(answers.into_iter().collect::<Result<_, _>>()?)
        })
    }

    /// Records facts that belong to no run: a [`ProviderMessage`], [`Meta`](crate::Meta) or
    /// [`Custom`](crate::Custom). The ID and the time are filled in. They are durable on return.
    pub fn record(&self, facts: impl Into<Body>) -> M::Answer<Receipt> {
        let offer = self.intent(None, facts.into());
        self.submit(Job::new(vec![offer], Kind::Each(OnRefusal::Stop)), Pending::only_receipt)
    }

    /// Records a user's turn in plain text. It is durable on return.
    pub fn user(&self, text: &str) -> M::Answer<Receipt> {
        self.record(ProviderMessage::user(text))
    }

    /// Records a system prompt. It is durable on return.
    pub fn system(&self, text: &str) -> M::Answer<Receipt> {
        self.record(ProviderMessage::system(text))
    }

    /// Hides the last message with this transcript ID, and all after it, from every view. The log keeps them.
    ///
    /// An ID that names no message hides nothing.
    pub fn rewind(&self, before: &str) -> M::Answer<Receipt> {
        self.record(Rewind::new(before))
    }

    /// The event's ID is the handle's own, else `natural`, else new.
    pub(super) fn intent(&self, natural: Option<EventId>, body: Body) -> Offer {
        let id = self.event_id.clone().or(natural).unwrap_or_else(EventId::generate);
        Offer::Intent(Intent { conversation: self.id.clone(), id, occurred_at: Timestamp::now(), body })
    }

    pub(super) fn submit<T>(
        &self,
        job: Job,
        finish: impl FnOnce(Answers) -> Result<T> + Send + 'static,
    ) -> M::Answer<T> {
        M::answer(self.store.engine().submit(job, M::BLOCKS, finish))
    }
}

#[cfg(feature = "tokio")]
impl Conversation<super::Async> {
    /// The handle that reads. Its calls wait for the disk, so make them in `tokio::task::spawn_blocking`.
    pub fn to_blocking(&self) -> Conversation {
        self.with_mode()
    }
}

impl Conversation {
    /// A handle whose writes are awaited, and whose followers are streams.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chatledger::Store::open(dir.path())?;
    /// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
    /// let chat = store.conversation("support-42")?.to_async();
    /// let run = chat.start_run("support-agent", "1.0.0").await?;
    /// let reply = run.message().await?;
    /// reply.text("Hello").await?;
    /// reply.finish().await?;
    /// run.complete().await
    /// # })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[cfg(feature = "tokio")]
    pub fn to_async(&self) -> Conversation<super::Async> {
        self.with_mode()
    }

    /// A handle that reads the conversation as it was at a position, or as it is if it has not come so far.
    /// It is also where [`fork`](Self::fork) cuts. Writes still go to the end.
    #[must_use]
    pub fn at(&self, position: impl Into<Position>) -> Self {
        Self { at: position.into(), ..self.clone() }
    }

    /// The history, erased or not, and the last position that this handle sees.
    pub(super) fn evidence(&self) -> Result<(History, Position)> {
        let history = History::open(&self.store.engine().log, &self.id)?;
        let history = history.ok_or_else(|| Error::NotFound(self.id.clone()))?;
        let last = history.end().min(self.at);
        Ok((history, last))
    }

    /// Like [`Conversation::evidence`], for a view, which an erased conversation has none of.
    pub(super) fn history(&self) -> Result<(History, Position)> {
        Some(self.evidence()?)
            .filter(|(history, _)| !history.tip.is_erased())
            .ok_or_else(|| Error::Erased(self.id.clone()))
    }

    /// The position of its last event; 0 if it has none.
    pub fn position(&self) -> Result<Position> {
        Ok(self.store.engine().log.tip(&self.id)?.map_or(Position::ZERO, |tip| tip.end.position.min(self.at)))
    }

    /// Its position and head, to keep somewhere else and later [verify against](crate::Audit::verify_against).
    pub fn anchor(&self) -> Result<Anchor> {
        let (mut history, last) = self.evidence()?;
        let link = history.link_at(last)?;
        Ok(Anchor::new(self.id.clone(), link.position, link.head))
    }

    /// Starts a conversation that shares this one's events, up to [`at`](Self::at), without copying them.
    ///
    /// # Errors
    /// `fork_invalid` if the new ID is taken, or the position lies beyond the end.
    pub fn fork(&self, new_id: impl AsRef<str>) -> Result<Conversation> {
        let (child, (mut history, last)) = (self.store.conversation(new_id)?, self.history()?);
        let position = if self.at == Position::MAX { last } else { self.at };
        let fork = Fork { parent: self.id.clone(), position, head: history.link_at(last)?.head };
        Self { event_id: self.event_id.clone(), ..child.clone() }.record(Body::Fork(fork))?;
        Ok(child)
    }

    /// A projection, from its newest checkpoint and the records after it. It is checkpointed again when that pays.
    pub fn project<P: Projection + Serialize + DeserializeOwned>(&self) -> Result<P> {
        let (mut history, last) = self.history()?;
        self.store.engine().views.project(&mut history, last)
    }

    /// A projection from the log alone, with no checkpoint read or written.
    pub fn replay<P: Projection>(&self) -> Result<P> {
        let ((mut history, last), mut state) = (self.history()?, P::default());
        history.replay(Position::ZERO, last, |record| state.apply(&record))?;
        Ok(state)
    }

    /// Its status, its current run, and an entry for each event that a user interface reacts to.
    pub fn timeline(&self) -> Result<Timeline> {
        self.replay()
    }

    /// Its status, labels, title, length and spending.
    pub fn summary(&self) -> Result<Summary> {
        self.project()
    }
}
