//! Following a conversation: its history, and then each event as it becomes durable.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::topics::{News, Topic};
use super::{Blocking, Conversation, Mode, Store};
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Position, Record};
use crate::log::History;
use crate::projection::{ConversationEvent, Projector};

/// How much a follower reads ahead of its caller.
const READ_AHEAD_BYTES: usize = 64 << 10;

/// A conversation's history and then its live events, with no gap or repeat, whichever process wrote them.
///
/// It is a blocking [`Iterator`], or a `Stream` if it came from an async handle. It holds up no writer, however
/// slowly it is read. It ends only after a tombstone. After an error, asking again resumes where it stood.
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
    store: Store,
    conversation: ConversationId,
    topic: Arc<Topic>,
    /// Tells this follower's waker from the others'.
    number: u64,
    /// The last record that was fetched.
    position: Position,
    fetched: VecDeque<Record>,
    /// The topic's alarms when this follower last found the log's end; `None` while it has not.
    caught_up_at: Option<u64>,
    is_erased: bool,
    project: Box<dyn FnMut(Record) -> Option<T> + Send + Sync>,
    #[cfg(feature = "tokio")]
    reading: Option<tokio::task::JoinHandle<Result<Fetched>>>,
    mode: PhantomData<M>,
}

/// Records from the log, and the topic's alarms if they reach its end.
type Fetched = (Vec<Record>, Option<u64>);

impl<M: Mode> Conversation<M> {
    /// The records after a position, as they come; 0 starts with the first. The conversation need not exist yet.
    pub fn follow(&self, after: impl Into<Position>) -> Follow<Record, M> {
        Follow::new(self, after.into(), Box::new(Some))
    }

    /// Like [`follow`](Self::follow), as the [`Timeline`](crate::Timeline)'s entries, each with its position.
    pub fn follow_timeline(&self, after: impl Into<Position>) -> Follow<(Position, ConversationEvent), M> {
        let mut projector = Projector::default();
        Follow::new(
            self,
            after.into(),
            Box::new(move |record| Some((record.position, projector.project(&record.event)?))),
        )
    }
}

enum Step<T> {
    Yield(Option<T>),
    Read,
    Wait,
}

impl<T, M: Mode> Follow<T, M> {
    fn new(
        chat: &Conversation<M>,
        position: Position,
        project: Box<dyn FnMut(Record) -> Option<T> + Send + Sync>,
    ) -> Self {
        static FOLLOWERS: AtomicU64 = AtomicU64::new(0);
        Self {
            store: chat.store.clone(),
            conversation: chat.id().clone(),
            topic: chat.store.engine().subscribe(chat.id()),
            number: FOLLOWERS.fetch_add(1, Ordering::Relaxed),
            position,
            fetched: VecDeque::new(),
            caught_up_at: None,
            is_erased: false,
            project,
            #[cfg(feature = "tokio")]
            reading: None,
            mode: PhantomData,
        }
    }

    /// The next item among what was fetched.
    fn pop(&mut self) -> Option<T> {
        std::iter::from_fn(|| self.fetched.pop_front()).find_map(&mut self.project)
    }

    fn accept(&mut self, records: impl IntoIterator<Item = Record>) {
        for record in records {
            (self.position, self.is_erased) =
                (record.position, matches!(record.event.body(), Body::Erased(_)));
            self.fetched.push_back(record);
        }
    }

    /// Does all that needs no I/O.
    fn step(&mut self, news: &News) -> Step<T> {
        if let Some(first) = news.recent.front().filter(|first| first.position <= self.position.next()) {
            let seen = self.position.next().since(first.position) as usize;
            self.accept(news.recent.iter().skip(seen).cloned());
        }
        match self.pop() {
            None if !self.is_erased
                && (news.end > self.position || self.caught_up_at != Some(news.alarms)) =>
            {
                Step::Read
            }
            None if !self.is_erased => Step::Wait,
            item => Step::Yield(item),
        }
    }

    /// Work for a thread that may wait for the disk.
    fn reader(&self) -> impl FnOnce() -> Result<Fetched> + Send + use<T, M> {
        let (log, conversation, after) =
            (self.store.engine().log.clone(), self.conversation.clone(), self.position);
        let topic = self.topic.clone();
        move || {
            let (alarms, mut records, mut bytes) = (topic.news.lock().alarms, Vec::new(), 0);
            let Some(mut history) = History::open(&log, &conversation)? else {
                return Ok((records, Some(alarms)));
            };
            let (mut position, end) = (after.max(history.floor()), history.end());
            while position < end && bytes < READ_AHEAD_BYTES {
                position = position.next();
                let record = match history.record(position, end) {
                    // It was erased just now, and the next read finds the tombstone.
                    Err(Error::Erased(_)) => return Ok((records, None)),
                    record => record?,
                };
                bytes += record.event.as_json().len();
                records.push(record);
            }
            Ok((records, (position >= end).then_some(alarms)))
        }
    }

    fn take_in(&mut self, fetched: Result<Fetched>) -> Result<()> {
        self.caught_up_at = None;
        let (records, caught_up_at) = fetched?;
        self.accept(records);
        self.caught_up_at = caught_up_at;
        Ok(())
    }
}

impl<T> Follow<T> {
    /// Like [`next`](Iterator::next), but gives `None` also when nothing has come within the time.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Result<T>> {
        self.next_before(Instant::now().checked_add(timeout))
    }

    fn next_before(&mut self, deadline: Option<Instant>) -> Option<Result<T>> {
        if let Some(item) = self.pop() {
            return Some(Ok(item));
        }
        let topic = self.topic.clone();
        loop {
            let mut news = topic.news.lock();
            match (self.step(&news), deadline) {
                (Step::Yield(item), _) => return item.map(Ok),
                (Step::Wait, None) => topic.changed.wait(&mut news),
                (Step::Wait, Some(deadline)) if topic.changed.wait_until(&mut news, deadline).timed_out() => {
                    return None;
                }
                (Step::Wait, Some(_)) => {}
                (Step::Read, _) => {
                    drop(news);
                    if let Err(error) = self.take_in(self.reader()()) {
                        return Some(Err(error));
                    }
                }
            }
        }
    }
}

impl<T> Iterator for Follow<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.next_before(None)
    }
}

/// It must be polled inside a tokio runtime, whose blocking pool reads the history.
#[cfg(feature = "tokio")]
impl<T: 'static> futures_core::Stream for Follow<T, super::Async> {
    type Item = Result<T>;

    fn poll_next(
        self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<T>>> {
        use std::task::{Poll, ready};
        /// However many followers lag, they take no more threads than this.
        static READERS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(8);
        let this = self.get_mut();
        if let Some(item) = this.pop() {
            return Poll::Ready(Some(Ok(item)));
        }
        let topic = this.topic.clone();
        loop {
            if let Some(reading) = &mut this.reading {
                let fetched = ready!(std::pin::Pin::new(reading).poll(context));
                this.reading = None;
                this.take_in(fetched.unwrap_or_else(|error| Err(interrupted(error))))?;
            }
            let mut news = topic.news.lock();
            match this.step(&news) {
                Step::Yield(item) => return Poll::Ready(item.map(Ok)),
                Step::Wait => {
                    news.wakers.insert(this.number, context.waker().clone());
                    return Poll::Pending;
                }
                Step::Read => {
                    let reader = this.reader();
                    this.reading = Some(tokio::spawn(async {
                        let _permit = READERS.acquire().await;
                        tokio::task::spawn_blocking(reader).await.map_err(interrupted)?
                    }));
                }
            }
        }
    }
}

#[cfg(feature = "tokio")]
fn interrupted(error: tokio::task::JoinError) -> Error {
    Error::io("the runtime".as_ref(), error.into())
}

impl<T, M: Mode> Drop for Follow<T, M> {
    fn drop(&mut self) {
        let waker = self.topic.news.lock().wakers.remove(&self.number);
        drop(waker);
        self.store.engine().topics.leave(&self.conversation, &self.topic);
    }
}

impl<T, M: Mode> fmt::Debug for Follow<T, M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Follow").field("conversation", &self.conversation).finish_non_exhaustive()
    }
}
