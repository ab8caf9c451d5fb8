//! Following a conversation: its history, and then each event as it becomes durable.
//!
//! A follower subscribes to the conversation's topic, and then reads the log up to its end. From there on it waits for
//! the topic's news. It takes the new records from the topic if they continue the link where it stands, and otherwise
//! reads the log again. It notes the topic's version before each read, so nothing that is announced meanwhile is missed.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::handle::Conversation;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Position, Record, Refusal};
use crate::log::{History, Link, Log};
use crate::projection::{ConversationEvent, Projector};
use crate::scope::Scope;
use crate::store::engine::Engine;
use crate::store::engine::shared::Shared;
use crate::store::engine::topics::{News, Topic};
use crate::store::mode::{Blocking, Mode};
#[cfg(feature = "tokio")]
use crate::store::reading::Reading;

/// How much a follower reads ahead of its caller.
const READ_AHEAD_BYTES: usize = 64 << 10;

/// A conversation's history and then its live events, with no gap or repeat, whichever process wrote them.
///
/// It is a blocking [`Iterator`], or a `Stream` if it came from an async handle. It holds up no writer, however
/// slowly it is read. It ends only once the conversation is erased: after a deletion it gives the tombstone, and
/// goes on. After an error, asking again resumes where it stood.
///
/// If the log goes back, after a failover or a restore, and loses events that the follower has seen, the next item is
/// a `position_conflict`. What was built from the earlier items should then be built again.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
/// let mut records = chat.follow(0);
/// let writer = std::thread::spawn(move || chat.user("Hello"));
/// assert_eq!(records.next().unwrap()?.position.get(), 1);
/// # writer.join().unwrap()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Follow<T = Record, M: Mode = Blocking> {
    store: Shared,
    /// Its whole ID.
    conversation: ConversationId,
    scope: Scope,
    own_error: Box<dyn Fn(Error) -> Error + Send + Sync>,
    subscription: Option<Subscription>,
    cursor: Cursor,
    fetched: VecDeque<Record>,
    project: Project<T>,
    gives_every_record: bool,
    #[cfg(feature = "tokio")]
    reading: Option<Reading<Fetched>>,
    mode: PhantomData<M>,
}

/// Makes the item for a record, if it has one.
type Project<T> = Box<dyn FnMut(Record) -> Result<Option<T>> + Send + Sync>;

struct Subscription {
    engine: Arc<Engine>,
    topic: Arc<Topic>,
    /// Tells this follower's waker from the others'.
    number: u64,
}

/// How far a follower has come.
#[derive(Clone, Copy, Default)]
struct Cursor {
    /// The last record that was fetched, or that the caller has no use for.
    position: Position,
    /// The conversation's end as last seen. All that was fetched lies on the way to it.
    end: Link,
    /// The topic's version as of which there was nothing more to fetch; `None` while there is.
    caught_up_at: Option<u64>,
    is_erased: bool,
}

/// The result of one read of the log.
struct Fetched {
    records: Vec<Record>,
    cursor: Cursor,
    /// Says that the log has lost what the follower had seen.
    divergence: Option<Refusal>,
}

enum NextMove<T> {
    Yield(Option<Result<T>>),
    Read,
    Wait,
}

impl<M: Mode> Conversation<M> {
    /// The records after a position, as they come; 0 starts with the first. The conversation need not exist yet.
    pub fn follow(&self, after: impl Into<Position>) -> Follow<Record, M> {
        let mut follow = Follow::new(self, after.into(), Box::new(|record| Ok(Some(record))));
        follow.gives_every_record = true;
        follow
    }

    /// Like [`follow`](Self::follow), as the [`Timeline`](crate::Timeline)'s entries, each with its position.
    ///
    /// The timeline has no entry for a deletion, so that comes as one `conversation_deleted`, and the new entries follow.
    pub fn follow_timeline(&self, after: impl Into<Position>) -> Follow<(Position, ConversationEvent), M> {
        let mut projector = Projector::default();
        let project = move |Record { position, event }| match event.body() {
            Body::Deleted(_) => Err(Refusal::conversation_deleted(event.conversation_id()).into()),
            _ => Ok(projector.project(&event).map(|entry| (position, entry))),
        };
        Follow::new(self, after.into(), Box::new(project))
    }
}

impl Cursor {
    /// Reads on from here. `version` is the topic's, from before this read.
    fn read(mut self, log: &Arc<dyn Log>, conversation: &ConversationId, version: u64) -> Result<Fetched> {
        let seen = self.end;
        let mut history = History::open(log, conversation)?;
        self.end = history.as_ref().map(|history| history.tip.end).unwrap_or_default();
        self.caught_up_at = None;
        let goes_on = match &mut history {
            Some(history) => seen.position <= history.floor() || history.contains(seen)?,
            None => seen == Link::default(),
        };
        if !goes_on {
            self.position = self.position.min(self.end.position);
            let divergence = Refusal::position_conflict(seen.position, self.end.position)
                .after("the log has gone back, and lost events that this follower has seen");
            return Ok(Fetched { records: Vec::new(), cursor: self, divergence: Some(divergence) });
        }

        let mut records = Vec::new();
        if let Some(mut history) = history {
            self.is_erased = history.tip.is_erased();
            self.position = history.resume_after(self.position);
            let mut bytes = 0;
            while self.position < history.end() && bytes < READ_AHEAD_BYTES {
                let record = match history.record(self.position.next(), history.end()) {
                    // It was removed just now, and the next read finds the tombstone.
                    Err(Error::Erased(_) | Error::NotFound(_))
                        if log.tip(conversation)?.as_ref() != Some(&history.tip) =>
                    {
                        return Ok(Fetched { records, cursor: self, divergence: None });
                    }
                    record => record?,
                };
                bytes += record.event.as_json().len();
                self.position = record.position;
                records.push(record);
            }
        }
        if self.position >= self.end.position {
            self.caught_up_at = Some(version);
        }
        Ok(Fetched { records, cursor: self, divergence: None })
    }

    /// Takes what the topic has beyond this cursor, if that is all that is new.
    fn take_news(&mut self, news: &News, fetched: &mut VecDeque<Record>) {
        let (Some(_), Some(end)) = (self.caught_up_at, news.end) else { return };
        let first_new = news.recent.iter().position(|published| published.follows == self.end);
        if first_new.is_none() && end != self.end {
            return;
        }
        for published in news.recent.iter().skip(first_new.unwrap_or(usize::MAX)) {
            self.is_erased = matches!(published.record.event.body(), Body::Erased(_));
            if published.record.position > self.position {
                self.position = published.record.position;
                fetched.push_back(published.record.clone());
            }
        }
        self.end = end;
        self.caught_up_at = Some(news.version);
    }
}

impl<T, M: Mode> Follow<T, M> {
    fn new(chat: &Conversation<M>, position: Position, project: Project<T>) -> Self {
        Self {
            store: chat.store.clone(),
            conversation: chat.whole_id().clone(),
            scope: chat.scope.clone(),
            own_error: Box::new(chat.own_error()),
            subscription: None,
            cursor: Cursor { position, ..Cursor::default() },
            fetched: VecDeque::new(),
            project,
            gives_every_record: false,
            #[cfg(feature = "tokio")]
            reading: None,
            mode: PhantomData,
        }
    }

    /// Subscribes on first use, and again in a child process, which has an engine of its own.
    fn subscription(&mut self) -> Result<&Subscription> {
        static FOLLOWERS: AtomicU64 = AtomicU64::new(0);
        let engine = self.store.engine()?;
        let subscription = match self.subscription.take() {
            Some(subscription) if Arc::ptr_eq(&subscription.engine, engine) => subscription,
            parents => {
                std::mem::forget(parents);
                self.cursor.caught_up_at = None;
                Subscription {
                    topic: engine.topics.subscribe(&self.conversation).map_err(&self.own_error)?,
                    engine: engine.clone(),
                    number: FOLLOWERS.fetch_add(1, Ordering::Relaxed),
                }
            }
        };
        Ok(self.subscription.insert(subscription))
    }

    /// The next item among what was fetched.
    fn pop(&mut self) -> Option<Result<T>> {
        while let Some(record) = self.fetched.pop_front() {
            if let Some(item) = (self.project)(self.scope.show(record)).transpose() {
                return Some(item.map_err(&self.own_error));
            }
        }
        None
    }

    /// How many items it is sure to give with no further read.
    fn items_read_ahead(&self) -> usize {
        if self.gives_every_record { self.fetched.len() } else { 0 }
    }

    /// Does all that needs no I/O.
    fn step(&mut self, news: &News) -> NextMove<T> {
        if self.cursor.caught_up_at != Some(news.version) {
            self.cursor.take_news(news, &mut self.fetched);
        }
        match self.pop() {
            Some(item) => NextMove::Yield(Some(item)),
            None if self.cursor.is_erased && self.cursor.caught_up_at.is_some() => NextMove::Yield(None),
            None if self.cursor.caught_up_at == Some(news.version) => NextMove::Wait,
            None => NextMove::Read,
        }
    }

    /// Work for a thread that may wait for the disk.
    fn reader(&self, log: Arc<dyn Log>, news: &News) -> impl FnOnce() -> Result<Fetched> + Send + use<T, M> {
        let conversation = self.conversation.clone();
        let cursor = self.cursor;
        let version = news.version;
        move || cursor.read(&log, &conversation, version)
    }

    fn take_in(&mut self, fetched: Result<Fetched>) -> Result<()> {
        let Fetched { records, cursor, divergence } = fetched.map_err(&self.own_error)?;
        self.fetched.extend(records);
        self.cursor = cursor;
        divergence.map_or(Ok(()), |refusal| Err(refusal.into()))
    }
}

impl<T> Follow<T> {
    /// Like [`next`](Iterator::next), but gives `None` also when nothing has come within the time.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Result<T>> {
        self.next_before(Instant::now().checked_add(timeout)).transpose()
    }

    fn next_before(&mut self, deadline: Option<Instant>) -> Result<Option<T>> {
        if let Some(item) = self.pop() {
            return item.map(Some);
        }
        let subscription = self.subscription()?;
        let topic = subscription.topic.clone();
        let log = subscription.engine.log.clone();
        let mut news = topic.news.lock();
        loop {
            match self.step(&news) {
                NextMove::Yield(item) => return item.transpose(),
                NextMove::Wait if deadline.is_some_and(|deadline| deadline <= Instant::now()) => {
                    return Ok(None);
                }
                NextMove::Wait => news = topic.news.wait(news, deadline),
                NextMove::Read => {
                    let read = self.reader(log.clone(), &news);
                    drop(news);
                    self.take_in(read())?;
                    news = topic.news.lock();
                }
            }
        }
    }
}

impl<T> Iterator for Follow<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.next_before(None).transpose()
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.items_read_ahead(), None)
    }
}

/// It must be polled inside a tokio runtime, whose blocking pool reads the history.
#[cfg(feature = "tokio")]
impl<T: 'static> futures_core::Stream for Follow<T, crate::store::mode::Async> {
    type Item = Result<T>;

    fn poll_next(
        self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<T>>> {
        use std::task::{Poll, ready};
        static READERS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(8);

        let this = self.get_mut();
        if let Some(item) = this.pop() {
            return Poll::Ready(Some(item));
        }
        let subscription = this.subscription()?;
        let topic = subscription.topic.clone();
        let log = subscription.engine.log.clone();
        let number = subscription.number;
        loop {
            if let Some(reading) = &mut this.reading {
                let fetched = ready!(reading.poll(context));
                this.reading = None;
                this.take_in(fetched)?;
            }
            let mut news = topic.news.lock();
            match this.step(&news) {
                NextMove::Yield(item) => return Poll::Ready(item),
                NextMove::Wait => {
                    news.wakers.insert(number, context.waker().clone());
                    return Poll::Pending;
                }
                NextMove::Read => {
                    let read = this.reader(log.clone(), &news);
                    this.reading = Some(Reading::start(&READERS, read));
                }
            }
        }
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.items_read_ahead(), None)
    }
}

impl<T, M: Mode> Drop for Follow<T, M> {
    fn drop(&mut self) {
        let Some(subscription) = self.subscription.take() else { return };
        if subscription.engine.is_inherited() {
            return std::mem::forget(subscription);
        }
        let waker = subscription.topic.news.lock().wakers.remove(&subscription.number);
        // Only now, with the topic unlocked: it may own other followers.
        drop(waker);
        subscription.engine.topics.leave(&self.conversation, &subscription.topic);
    }
}

impl<T, M: Mode> fmt::Debug for Follow<T, M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Follow").field("conversation", &self.conversation).finish_non_exhaustive()
    }
}
