//! One conversation: appending to it, forking it, and its projections.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Event, EventId, Meta, Position, ProviderMessage, Refusal, Uuid};
use crate::json::Json;
use crate::lifecycle::{self, Receipt};
use crate::log::{History, Wait};
use crate::message::Provider;
use crate::projection::{Outline, Projection, Summary, Timeline};
use crate::scope::Scope;
use crate::store::engine::Engine;
use crate::store::engine::commit::{
    Answers, Caller, Expect, Job, OnRefusal, Policy, Submission, only_receipt,
};
use crate::store::engine::shared::Shared;
use crate::store::mode::{Blocking, Mode};
use crate::store::pending::Pending;
use crate::store::scoping::relative_answers;
use crate::views::{ConversationIndex, IndexError, Listing, Views};

/// A handle on one conversation. It is cheap to clone, holds no state, and keeps its store open.
///
/// Each read sees all that any process was acknowledged before it. Its views fail with [`Error::Erased`] once it is
/// erased.
///
/// A conversation with no events, as after a deletion, has no history: its transcript, items, context, records and
/// projections fail with [`Error::NotFound`]. Asking what there is to act on never fails so. Its position is 0, it
/// has no state, no open calls and no open runs, and [`pop`](Self::pop) and [`recover`](Self::recover) find nothing.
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
#[derive(Clone)]
pub struct Conversation<M: Mode = Blocking> {
    pub(in crate::store) store: Shared,
    pub(crate) scope: Scope,
    /// Relative to the scope. The engine knows only the whole one.
    id: ConversationId,
    whole_id: ConversationId,
    /// The last position that reads see.
    at: Position,
    /// The ID for an event that the handle makes, if not a new one.
    pub(in crate::store) event_id: Option<EventId>,
    /// Who acts through the handle.
    pub(in crate::store) by: Option<String>,
    /// See [`Store::at_hand`](crate::Store::at_hand).
    pub(in crate::store) wait: Wait,
    mode: PhantomData<M>,
}

impl<M: Mode> Conversation<M> {
    pub(in crate::store) fn new(store: Shared, scope: Scope, id: ConversationId) -> Result<Self> {
        let whole_id = scope.whole(&id)?;
        Ok(Self {
            store,
            scope,
            id,
            whole_id,
            at: Position::MAX,
            event_id: None,
            by: None,
            wait: Wait::Yes,
            mode: PhantomData,
        })
    }

    pub(in crate::store) fn engine(&self) -> Result<&Arc<Engine>> {
        self.store.engine()
    }

    pub(in crate::store) fn with_mode<N: Mode>(&self) -> Conversation<N> {
        let Self { store, scope, id, whole_id, at, event_id, by, wait, .. } = self.clone();
        Conversation { store, scope, id, whole_id, at, event_id, by, wait, mode: PhantomData }
    }

    /// The position beyond which this handle reads nothing.
    pub(in crate::store) fn horizon(&self) -> Position {
        self.at
    }

    /// The conversation's ID, in the store or [scope](crate::Store::scope) that the handle came from.
    pub fn id(&self) -> &ConversationId {
        &self.id
    }

    /// Its ID in the whole store, which its events and anchors have.
    pub fn whole_id(&self) -> &ConversationId {
        &self.whole_id
    }

    /// Gives an error as the scope may see it: about this conversation, even if an ancestor is its cause. Calls nest, so
    /// unlike [`Scope::error`] it may be applied again.
    pub(crate) fn own_error(&self) -> impl Fn(Error) -> Error + Send + Sync + use<M> {
        let (scope, id) = (self.scope.clone(), self.id.clone());
        move |error| match error {
            _ if scope.is_whole_store() => error,
            Error::NotFound(_) => Error::NotFound(id.clone()),
            Error::Erased(_) => Error::Erased(id.clone()),
            Error::Damaged(_) => Scope::damage(Some(id.clone())).into(),
            error => scope.error(error),
        }
    }

    /// A handle whose call gives its event this ID, and so can be retried: the same facts again are a duplicate,
    /// whatever the time. Use it for one event.
    #[must_use]
    pub fn with_event_id(&self, id: EventId) -> Self {
        Self { event_id: Some(id), ..self.clone() }
    }

    /// A handle whose approvals, denials, cancellations and deletions say who made them.
    #[must_use]
    pub fn by(&self, name: impl Into<String>) -> Self {
        Self { by: Some(name.into()), ..self.clone() }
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
        self.submit(self.batch(events, expect), |answers| {
            Ok(answers.into_iter().collect::<Result<_, _>>()?)
        })
    }

    fn batch(&self, events: impl IntoIterator<Item = Event>, expect: Expect) -> Result<Job> {
        let most_bytes = self.engine()?.options.max_batch_bytes;
        let mut bytes = 0usize;
        let mut checked = Vec::new();
        for (index, event) in events.into_iter().enumerate() {
            let belongs =
                self.scope.admit(&event).and_then(|()| lifecycle::belongs_to(&self.whole_id, &event));
            belongs.map_err(|refusal| refusal.at_index(index))?;
            bytes = bytes.saturating_add(event.as_json().len());
            if bytes > most_bytes {
                return Err(Refusal::too_large("batch", most_bytes).at_index(index).into());
            }
            checked.push(event);
        }
        Ok(Job::new(Submission::of_each(checked), Policy::Atomic(expect)))
    }

    /// Records facts that belong to no run: a [`ProviderMessage`], [`Meta`] or [`Custom`](crate::Custom).
    /// The ID and the time are filled in. They are durable on return.
    ///
    /// A `ProviderMessage` may hold a whole response, as for [`add`](Self::add).
    pub fn record(&self, facts: impl Into<Body>) -> M::Answer<Receipt> {
        let job = match facts.into() {
            Body::Message(message) => self.message_job(*message),
            body => self.submission(None, body).map(Job::single),
        };
        self.submit(job, only_receipt)
    }

    /// Stores a message, or all the messages of a response or none of them.
    pub(in crate::store) fn message_job(&self, message: ProviderMessage) -> Result<Job, Refusal> {
        let first = self.event_id.clone().unwrap_or_else(EventId::generate);
        let mut submissions = Vec::new();
        for (number, mut message) in message.unpacked()?.into_iter().enumerate() {
            // The later IDs follow from the first, so that one ID makes the whole call safe to repeat.
            let id = if number == 0 {
                first.clone()
            } else {
                Uuid::derive(format!("{first} {number}").as_bytes()).into()
            };
            // A stream has given its calls their IDs already.
            if message.run_id.is_none() {
                message.name_calls(&id, |_| None);
            }
            submissions.push(Submission::of_facts(&self.whole_id, id, message.into())?);
        }
        let policy =
            if submissions.len() == 1 { Policy::Each(OnRefusal::Stop) } else { Policy::Atomic(Expect::Any) };
        Ok(Job::new(submissions, policy))
    }

    /// Records a user's turn in plain text. It is durable on return.
    pub fn user(&self, text: &str) -> M::Answer<Receipt> {
        self.record(ProviderMessage::user(text))
    }

    /// Records a system prompt. It is durable on return.
    pub fn system(&self, text: &str) -> M::Answer<Receipt> {
        self.record(ProviderMessage::system(text))
    }

    /// Records one whole message in a provider's format, or the reply in a provider's whole response, with its model,
    /// usage and finish. It is durable on return, and the receipt is that of its last event. To give those facts or a
    /// cost yourself, [`record`](Self::record) a [`ProviderMessage`].
    pub fn add(&self, format: Provider, message: impl Serialize) -> M::Answer<Receipt> {
        match Json::of(&message) {
            Ok(message) => self.record(ProviderMessage::new(format, message)),
            Err(refusal) => M::answer(Pending::ready(Err(refusal.into()))),
        }
    }

    /// Sets a label, such as `title` or `user`, by which conversations are listed. It is durable on return. To remove
    /// a label, or to change several at once, [`record`](Self::record) a [`Meta`].
    pub fn label(&self, key: &str, value: &str) -> M::Answer<Receipt> {
        self.record(Meta::new().set(key, value))
    }

    /// The event's ID is the handle's own, else `natural`, else new.
    pub(in crate::store) fn submission(
        &self,
        natural: Option<EventId>,
        body: Body,
    ) -> Result<Submission, Refusal> {
        let id = self.event_id.clone().or(natural).unwrap_or_else(EventId::generate);
        Submission::of_facts(&self.whole_id, id, body)
    }

    /// Queues a job, unless making it has failed. `finish` turns its answers into the caller's.
    pub(in crate::store) fn submit<T: Send + 'static>(
        &self,
        job: Result<Job, impl Into<Error>>,
        finish: impl FnOnce(Answers) -> Result<T> + Send + 'static,
    ) -> M::Answer<T> {
        let caller = if M::BLOCKS { Caller::Waits } else { Caller::GoesOn };
        let job = job.map(|job| if self.at == Position::MAX { job } else { job.fixed_at(self.at) });
        let job = job.map_err(Into::into).and_then(|job| Ok(job.within(&self.scope)?));
        M::answer(match (self.engine(), job) {
            (Ok(engine), Ok(job)) if self.scope.is_whole_store() => {
                engine.committer.submit(job, caller, finish)
            }
            (Ok(engine), Ok(job)) => {
                let scope = self.scope.clone();
                let finish = move |answers| finish(relative_answers(&scope, answers));
                engine.committer.submit(job, caller, finish).map_err(self.own_error())
            }
            (Err(error), _) | (_, Err(error)) => Pending::ready(Err(error)),
        })
    }

    /// Makes calls that wait for the disk: here for a blocking handle, and on another thread for an async one.
    pub(in crate::store) fn run<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Conversation) -> Result<T> + Send + 'static,
    ) -> M::Answer<T> {
        let (chat, own_error) = (self.with_mode(), self.own_error());
        let calls = move || calls(chat).map_err(own_error);
        if M::BLOCKS {
            return M::answer(Pending::ready(calls()));
        }
        let (pending, reply) = Pending::new(Ok);
        // The caller may have dropped its end.
        match self.engine() {
            Ok(engine) => engine.readers.run(move || drop(reply.send(calls()))),
            Err(error) => drop(reply.send(Err(error))),
        }
        M::answer(pending)
    }

    /// Like [`run`](Self::run), for calls that write. Those of an async handle keep their place among its other writes.
    pub(in crate::store) fn run_in_turn<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Conversation) -> Result<T> + Send + 'static,
    ) -> M::Answer<T> {
        self.run_in_turn_with(None, calls)
    }

    /// The same, for calls that write to another conversation too, which has this whole ID.
    pub(super) fn run_in_turn_with<T: Send + 'static>(
        &self,
        other: Option<ConversationId>,
        calls: impl FnOnce(Conversation) -> Result<T> + Send + 'static,
    ) -> M::Answer<T> {
        if M::BLOCKS {
            return self.run(calls);
        }
        let engine = match self.engine() {
            Ok(engine) => engine,
            Err(error) => return M::answer(Pending::ready(Err(error))),
        };
        let chat = self.with_mode::<Blocking>();
        let (pending, reply) = Pending::new(Ok);
        // `chat` outlives the turn. It may be the store's last handle, and closing the store waits for all turns.
        let take = move |turn: Result<_>| drop(reply.send(turn.and_then(|_turn| chat.run(calls))));
        engine.committer.enqueue(
            Job::turn(other.into_iter().chain([self.whole_id.clone()]), Box::new(take)),
            Caller::GoesOn,
        );
        M::answer(pending)
    }

    /// A handle that reads the conversation as it was at a position, or as it is if it has not come so far.
    /// It is also where [`fork`](Self::fork) cuts.
    ///
    /// Its writes go to the end, and only into the history that it reads. They are refused with `conversation_deleted`
    /// after a deletion. A message or a run is also refused, with `position_conflict`, once an edit has hidden the last
    /// user's message that the handle sees.
    #[must_use]
    pub fn at(&self, position: impl Into<Position>) -> Self {
        Self { at: position.into(), ..self.clone() }
    }

    /// The position of its last event; 0 if it has none.
    pub fn position(&self) -> M::Answer<Position> {
        self.run(|chat| or_nothing(chat.evidence().map(|extent| extent.last)))
    }

    /// Its status, its current run, and an entry for each event that a user interface reacts to.
    pub fn timeline(&self) -> M::Answer<Timeline> {
        self.run(|chat| chat.replay())
    }

    /// The row that [`Store::list`](crate::Store::list) gives for it. That is the present one, even if this handle is
    /// [at](Self::at) an earlier position.
    pub fn listing(&self) -> M::Answer<Listing> {
        self.run(|chat| {
            let mut listing = chat.engine()?.views.listing(chat.history()?.history)?;
            listing.conversation_id = chat.id;
            Ok(listing)
        })
    }

    /// Its status, labels, title, length and spending.
    pub fn summary(&self) -> M::Answer<Summary> {
        self.run(|chat| {
            let Extent { mut history, last } = chat.history()?;
            let overview = |_: &History| Ok(chat.at(last).with_outline(Outline::overview)?.0);
            chat.engine()?.views.summary(&mut history, last, overview)
        })
    }
}

#[cfg(feature = "tokio")]
impl Conversation<crate::store::mode::Async> {
    /// The handle whose calls wait for the disk. Make them in [`read`](Self::read), or on a thread that may block.
    pub fn to_blocking(&self) -> Conversation {
        self.with_mode()
    }

    /// Makes blocking calls on another thread: those that give iterators, and projections of your own.
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// # let store = chatledger::Store::open(dir.path())?;
    /// # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
    /// let chat = store.conversation("support-42")?.to_async();
    /// chat.user("Hello").await?;
    /// let records: Vec<_> = chat.read(|chat| chat.records(0)?.collect()).await?;
    /// assert_eq!(records.len(), 1);
    /// # Ok::<(), chatledger::Error>(()) })?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn read<T: Send + 'static>(
        &self,
        calls: impl FnOnce(Conversation) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        self.run(calls)
    }
}

/// The answer to a question about what there is to act on, which for a conversation with no events is nothing.
pub(in crate::store) fn or_nothing<T: Default>(answer: Result<T>) -> Result<T> {
    match answer {
        Err(Error::NotFound(_)) => Ok(T::default()),
        answer => answer,
    }
}

/// What a handle that may not wait gives in place of waiting.
pub(super) fn not_at_hand() -> Error {
    Error::Busy(String::new())
}

/// A conversation's history, and the last position of it that a handle sees.
pub(in crate::store) struct Extent {
    pub history: History,
    pub last: Position,
}

impl Conversation {
    /// A handle whose calls are awaited, and whose followers are streams.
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
    pub fn to_async(&self) -> Conversation<crate::store::mode::Async> {
        self.with_mode()
    }

    /// What the log shows of the conversation, be it only the tombstone of an erasure.
    pub(in crate::store) fn evidence(&self) -> Result<Extent> {
        self.evidence_after(Position::ZERO)
    }

    /// The same for a reader that has come as far as `after`, to whom a later deletion's tombstone shows too.
    pub(in crate::store) fn evidence_after(&self, after: Position) -> Result<Extent> {
        let (log, id) = (&self.engine()?.log, &self.whole_id);
        let tip = match self.wait {
            Wait::Yes => log.tip(id).map_err(self.own_error())?,
            Wait::No => Some(log.tip_at_hand(id).ok_or_else(not_at_hand)?),
        };
        match tip.map(|tip| History::at_tip(log, id, tip)) {
            Some(history) if history.end() > history.floor().min(history.resume_after(after)) => {
                Ok(self.extent(history))
            }
            _ => Err(Error::NotFound(self.id.clone())),
        }
    }

    /// This handle, or `NotFound`. A front end asks so, since there an ID with no events is likely to be mistyped.
    pub(crate) fn existing(self) -> Result<Self> {
        self.evidence()?;
        Ok(self)
    }

    /// Like [`evidence`](Self::evidence), for a view, which an erased conversation has none of.
    pub(in crate::store) fn history(&self) -> Result<Extent> {
        Ok(self.extent(History::open_live(&self.engine()?.log, &self.whole_id).map_err(self.own_error())?))
    }

    fn extent(&self, history: History) -> Extent {
        Extent { last: history.end().min(self.at), history }
    }

    /// Reads the index up to the last position that this handle sees, and gives the history that goes with it.
    pub(in crate::store) fn read_index<T>(
        &self,
        mut read: impl FnMut(&mut ConversationIndex, &Views, Position) -> Result<T, IndexError>,
    ) -> Result<(T, History)> {
        let answer = self.engine()?.indexes.read_live(&self.whole_id, |index, views| {
            let last = index.end.position.min(self.at);
            read(index, views, last)
        });
        answer.map_err(self.own_error())
    }

    /// A projection, from its newest checkpoint and the records after it. It is checkpointed again when that pays.
    pub fn project<P: Projection + Serialize + DeserializeOwned>(&self) -> Result<P> {
        let Extent { mut history, last } = self.history()?;
        // A checkpoint serves the whole store too, which is shown other IDs in such a history.
        if history.comes_from_outside(&self.scope).map_err(self.own_error())? {
            return self.replay();
        }
        self.engine()?.views.project(&mut history, last).map_err(self.own_error())
    }

    /// A projection from the log alone, with no checkpoint read or written.
    pub fn replay<P: Projection>(&self) -> Result<P> {
        let Extent { mut history, last } = self.history()?;
        let mut state = P::default();
        let replayed = history.replay(Position::ZERO, last, |record| match self.scope.admit(&record.event) {
            Ok(()) => state.apply(record),
            Err(_) => state.apply(&self.scope.show(record.clone())),
        });
        replayed.map_err(self.own_error())?;
        Ok(state)
    }
}

impl<M: Mode> fmt::Debug for Conversation<M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Conversation").field("id", &self.id).finish_non_exhaustive()
    }
}
