//! The store as a whole.

use std::fmt;
use std::sync::Arc;

use super::conversation::Conversation;
use super::engine::Engine;
use super::engine::commit::{
    Answers, Basis, Caller, Fence, Job, OnRefusal, Policy, Submission, only_receipt,
};
use super::engine::shared::Shared;
use super::pending::Pending;
use super::scoping::{Forbidden, relative_answers};
use crate::error::Result;
use crate::event::{ConversationId, Event, Position, Refusal};
use crate::lifecycle::Receipt;
use crate::log::Wait;
use crate::scope::Scope;
use crate::views::{Listing, Query};

/// An open store. Clones share it, and so may other threads and processes. It also works on both sides of a `fork()`.
///
/// It closes when its last handle goes, conversations and runs included. That waits for queued tokens, frees what
/// it has deleted, and writes checkpoints. Nothing that was acknowledged depends on it.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use chatledger::{Event, Meta, Outcome, Store};
///
/// let store = Store::open(dir.path())?;
/// let event = Event::new(&"support-42".parse()?, Meta::new().set("user", "u-17"))?;
/// assert_eq!(store.append(event.clone())?.outcome, Outcome::Appended);
/// assert_eq!(store.append(event)?.outcome, Outcome::Duplicate);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Store {
    pub(super) shared: Shared,
    pub(crate) scope: Scope,
    pub(super) wait: Wait,
}

impl Store {
    /// `opener` is called now, and again in each child process that uses the store.
    pub(super) fn start(opener: impl Fn() -> Result<Arc<Engine>> + Send + Sync + 'static) -> Result<Self> {
        Ok(Self { shared: Shared::open(opener)?, scope: Scope::default(), wait: Wait::Yes })
    }

    /// A handle whose conversations give their position, items and state from memory, or else fail at once. No other
    /// call heeds it. There is none in a child of `fork()` that has yet to open the store.
    pub(crate) fn at_hand(&self) -> Option<Self> {
        self.shared.is_open().then(|| Self { wait: Wait::No, ..self.clone() })
    }

    /// Waits for queued writes and background work, and leaves the store quick to open.
    ///
    /// Dropping the last handle does the same, but can only warn of a failure. Other handles go on working.
    ///
    /// # Errors
    /// If the log could not be closed, if deleted text could not be freed, or if queued text was lost and no call has
    /// said so yet.
    pub fn close(self) -> Result<()> {
        self.scoped(|engine| engine.close())
    }

    /// The engine, for a job on the whole store. A scope is refused, so work that knows nothing of scopes is safe.
    pub(crate) fn engine(&self) -> Result<&Arc<Engine>> {
        if !self.scope.is_whole_store() {
            return Err(Refusal::forbidden("this is a job on the whole store, and not for a scope").into());
        }
        self.shared.engine()
    }

    /// The engine, for work that itself keeps to the scope. It takes and gives whole IDs.
    pub(crate) fn shared_engine(&self) -> Result<&Arc<Engine>> {
        self.shared.engine()
    }

    /// Does such work, and gives its error as the scope may see it.
    pub(crate) fn scoped<T>(&self, work: impl FnOnce(&Arc<Engine>) -> Result<T>) -> Result<T> {
        work(self.shared.engine()?).map_err(|error| self.scope.error(error))
    }

    /// A handle on one conversation, which exists from its first event on. This reads nothing.
    ///
    /// # Errors
    /// A refusal, unless the ID is a valid [`ConversationId`].
    pub fn conversation(&self, id: impl AsRef<str>) -> Result<Conversation> {
        let mut chat = Conversation::new(self.shared.clone(), self.scope.clone(), id.as_ref().parse()?)?;
        chat.wait = self.wait;
        Ok(chat)
    }

    /// A handle on the conversation that an event names, by its whole ID.
    ///
    /// # Errors
    /// `forbidden` if that is outside the [scope](Self::scope).
    #[doc(hidden)]
    pub fn conversation_of(&self, event: &Event) -> Result<Conversation> {
        self.scope.admit(event)?;
        let mut id = event.conversation_id().clone();
        self.scope.shorten(&mut id);
        Conversation::new(self.shared.clone(), self.scope.clone(), id)
    }

    /// Adds one event, or finds that it is a retry. Either way it is durable on return, against power loss too.
    ///
    /// Calls from several threads share one sync.
    ///
    /// # Errors
    /// [`Error::Refused`](crate::Error::Refused) if it breaks a rule. After any other error, sending it again is safe.
    pub fn append(&self, event: Event) -> Result<Receipt> {
        self.scope.admit(&event)?;
        let job = Job::single(event.into());
        let mut receipt =
            self.scoped(|engine| engine.committer.submit(job, Caller::Waits, only_receipt).wait())?;
        self.scope.shorten(&mut receipt.conversation_id);
        Ok(receipt)
    }

    /// Queues events of any conversations, and returns at once. Each is judged alone, in order.
    ///
    /// The answer comes once they are durable: a receipt or a refusal for each, up to the first refusal with
    /// [`OnRefusal::Stop`]. If the answer is an error, some of the events may have been stored.
    pub fn submit(
        &self,
        events: Vec<Event>,
        on_refusal: OnRefusal,
    ) -> Pending<Vec<Result<Receipt, Refusal>>> {
        self.queue(events, on_refusal, None)
    }

    /// [Submits](Self::submit) events of one conversation, which stop at the first refusal. They are refused with
    /// `conversation_deleted` if it has a tombstone after the position `seen`.
    pub(crate) fn submit_unless_deleted(&self, events: Vec<Event>, seen: Position) -> Pending<Answers> {
        self.queue(events, OnRefusal::Stop, Some(Fence::new(seen, Basis::Conversation)))
    }

    fn queue(&self, mut events: Vec<Event>, on_refusal: OnRefusal, fence: Option<Fence>) -> Pending<Answers> {
        let forbidden = Forbidden::take_from(&mut events, &self.scope, on_refusal);
        let mut job = Job::new(Submission::of_each(events), Policy::Each(on_refusal));
        if let Some(fence) = fence {
            job = job.fenced_by(Arc::new(fence));
        }
        let (for_answers, for_error) = (self.scope.clone(), self.scope.clone());
        let finish = move |answers| Ok(forbidden.among(relative_answers(&for_answers, answers), on_refusal));
        match self.shared.engine() {
            Ok(engine) => engine
                .committer
                .submit(job, Caller::GoesOn, finish)
                .map_err(move |error| for_error.error(error)),
            Err(error) => Pending::ready(Err(error)),
        }
    }

    /// The conversations that are not erased, last active first.
    ///
    /// # Errors
    /// [`Error::Damaged`](crate::Error::Damaged) if a conversation that has to be read for it is damaged.
    pub fn list(&self, query: &Query) -> Result<Vec<Listing>> {
        let query = query.clone().within(&self.scope);
        let mut listings = self.scoped(|engine| engine.store_wide.list(&query, &engine.options.progress))?;
        listings.iter_mut().for_each(|listing| self.make_relative(listing));
        Ok(listings)
    }

    fn make_relative(&self, listing: &mut Listing) {
        self.scope.shorten(&mut listing.conversation_id);
        if listing.damage.is_some() && !self.scope.is_whole_store() {
            listing.damage = Some(Scope::damage(Some(listing.conversation_id.clone())).to_string());
        }
    }

    /// One conversation's row. `None` unless it has events to show.
    #[cfg(feature = "cli")]
    pub(crate) fn listing(&self, conversation: &ConversationId) -> Result<Option<Listing>> {
        let whole = self.scope.whole(conversation)?;
        let mut listing = self.scoped(|engine| engine.store_wide.listing(&whole))?;
        listing.iter_mut().for_each(|listing| self.make_relative(listing));
        Ok(listing)
    }

    /// The IDs of all conversations, in order: erased ones too, but not those that were deleted and have no events.
    /// It reads the log alone.
    pub fn conversation_ids(&self) -> Result<Vec<ConversationId>> {
        let tips = self.scoped(|engine| engine.log.census(&self.scope, Err))?;
        let mut ids =
            Vec::from_iter(tips.into_iter().filter(|(_, tip)| tip.own_events() > 0).map(|(id, _)| id));
        ids.sort_unstable();
        Ok(self.relative_ids(ids))
    }

    /// Seals the active segment and joins small blocks, and frees the bytes of deleted conversations. That is as
    /// small as the log gets. Writers go on meanwhile.
    ///
    /// It needs room for a second copy of the sealed log. A store also seals and merges by itself as it grows.
    pub fn compact(&self) -> Result<()> {
        let engine = self.engine()?;
        engine.compact()
    }
}

impl fmt::Debug for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Store").field("prefix", &self.prefix()).finish_non_exhaustive()
    }
}
