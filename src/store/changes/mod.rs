//! The whole store as one log: the [feed](crate::views::feed), with the lines that it names.

mod reader;
mod trail;
mod watch;

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Serialize;

pub(crate) use self::reader::RawChange;
use self::reader::{FeedReader, Fetched};
pub use self::watch::Watch;
use crate::error::Result;
use crate::event::{ConversationId, Event, Record};
use crate::store::handle::Store;
use crate::store::mode::{Blocking, Mode};
#[cfg(feature = "tokio")]
use crate::store::reading::Reading;
use crate::views::ResetReason;

/// One item of [`Store::changes`]. It serializes, with `serde_json` only, as the command prints it.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "lowercase", rename_all_fields = "camelCase")]
#[expect(clippy::large_enum_variant, reason = "nearly all are records")]
pub enum Change {
    /// Store the record under its conversation and position. It may have come before.
    Record {
        /// The conversation that it was written to.
        conversation_id: ConversationId,
        /// The event, and where it stands.
        #[serde(flatten)]
        record: Record,
    },
    /// Drop all that you have of the conversation. What remains of it follows as records.
    Reset {
        /// The conversation.
        conversation_id: ConversationId,
        /// What happened to it.
        reason: ResetReason,
    },
    /// Save this together with what you have done, and pass it to [`Store::changes`] to go on from here.
    Cursor {
        /// Opaque text of at most 256 bytes.
        cursor: String,
    },
}

impl From<RawChange<'_>> for Change {
    fn from(change: RawChange<'_>) -> Self {
        match change {
            RawChange::Record { conversation, position, line } => Self::Record {
                conversation_id: conversation.clone(),
                record: Record::new(position, Event::from_stored(conversation, line)),
            },
            RawChange::Reset { conversation, reason } => {
                Self::Reset { conversation_id: conversation.clone(), reason }
            }
            RawChange::Cursor(cursor) => Self::Cursor { cursor },
        }
    }
}

/// What [`Store::changes`] gives: a blocking [`Iterator`], or after `into_stream` a `Stream`.
///
/// It holds up no writer, however slowly it is read.
pub struct Changes<T = Change, M: Mode = Blocking> {
    /// An async handle lends it to a thread that may wait for the disk.
    reader: Arc<Mutex<FeedReader>>,
    make: fn(RawChange<'_>) -> T,
    fetched: VecDeque<T>,
    /// Whether the reader has given all that there was when it last looked.
    is_caught_up: bool,
    watch: Watch,
    follows: bool,
    #[cfg(feature = "tokio")]
    reading: Option<Reading<Fetched<T>>>,
    mode: PhantomData<M>,
}

impl Store {
    /// What has happened to all conversations since a cursor, or with `None` from the start. It ends with a cursor.
    ///
    /// Whoever obeys each [`Change`] holds every living conversation's own events, at whichever cursor they resume.
    /// Those of a fork begin with its `fork` event. The records of one conversation come in order. Its time follows
    /// what has changed, and a long run reports [progress](crate::Options::on_progress).
    ///
    /// ```
    /// use std::collections::{BTreeMap, HashMap};
    /// use chatledger::{Change, Store};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let store = Store::open(dir.path())?;
    /// store.conversation("support-42")?.user("Hello")?;
    ///
    /// let mut events = HashMap::<_, BTreeMap<_, _>>::new();
    /// let mut saved = None;
    /// for change in store.changes(None)? {
    ///     match change? {
    ///         Change::Record { conversation_id, record } => {
    ///             events.entry(conversation_id).or_default().insert(record.position, record.event);
    ///         }
    ///         Change::Reset { conversation_id, .. } => drop(events.remove(&conversation_id)),
    ///         Change::Cursor { cursor } => saved = Some(cursor),
    ///     }
    /// }
    /// assert_eq!((events.len(), store.changes(saved.as_deref())?.count()), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::CursorInvalid`](crate::Error::CursorInvalid) for another store's cursor, or if a restore or a failover
    /// has taken events that came before it. Drop all that you have then, and start again from `None`.
    pub fn changes(&self, after: Option<&str>) -> Result<Changes> {
        self.changes_as(after, |change| change.into())
    }

    /// The same with items of any type, which spares those who only pass the lines on from parsing them.
    pub(crate) fn changes_as<T>(
        &self,
        after: Option<&str>,
        make: fn(RawChange<'_>) -> T,
    ) -> Result<Changes<T>> {
        Ok(Changes {
            reader: Arc::new(Mutex::new(FeedReader::new(self, after)?)),
            make,
            fetched: VecDeque::new(),
            is_caught_up: false,
            watch: self.watch(),
            follows: false,
            #[cfg(feature = "tokio")]
            reading: None,
            mode: PhantomData,
        })
    }
}

impl<T, M: Mode> Changes<T, M> {
    /// Goes on for ever, with what any process writes, and gives a cursor whenever it has caught up. After an error,
    /// asking again resumes where it stood.
    #[must_use]
    pub fn follow(self) -> Self {
        Self { follows: true, ..self }
    }

    /// Whether it has given its last item, which a follower never has.
    pub(crate) fn has_ended(&self) -> bool {
        self.is_caught_up && !self.follows && self.fetched.is_empty()
    }

    fn take_in(&mut self, fetched: Result<Fetched<T>>) -> Result<()> {
        // One that does not follow ends at its first error, so that no loop over it is endless.
        self.is_caught_up = fetched.as_ref().map_or(!self.follows, |fetched| fetched.is_caught_up);
        self.fetched.extend(fetched?.items);
        Ok(())
    }
}

impl<T> Changes<T> {
    /// Like [`next`](Iterator::next), but gives `None` also when nothing has come within the time.
    pub fn next_timeout(&mut self, timeout: Duration) -> Option<Result<T>> {
        self.next_before(|| Instant::now().checked_add(timeout)).transpose()
    }

    /// The clock is read only if there is a need to wait.
    fn next_before(&mut self, deadline: impl Fn() -> Option<Instant>) -> Result<Option<T>> {
        let deadline = std::cell::LazyCell::new(deadline);
        while self.fetched.is_empty() {
            if self.is_caught_up && !(self.follows && self.watch.wait_until(*deadline)?) {
                break;
            }
            let fetched = self.reader.lock().fetch(self.make);
            self.take_in(fetched)?;
        }
        Ok(self.fetched.pop_front())
    }

    /// The same changes as a `Stream`. It must be polled inside a tokio runtime, whose blocking pool reads the log.
    #[cfg(feature = "tokio")]
    pub fn into_stream(self) -> Changes<T, crate::store::mode::Async> {
        let Self { reader, make, fetched, is_caught_up, watch, follows, reading, mode: _ } = self;
        Changes { reader, make, fetched, is_caught_up, watch, follows, reading, mode: PhantomData }
    }
}

impl<T> Iterator for Changes<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        self.next_before(|| None).transpose()
    }
}

#[cfg(feature = "tokio")]
impl<T: Send + Unpin + 'static> futures_core::Stream for Changes<T, crate::store::mode::Async> {
    type Item = Result<T>;

    fn poll_next(
        self: std::pin::Pin<&mut Self>,
        context: &mut std::task::Context<'_>,
    ) -> std::task::Poll<Option<Result<T>>> {
        use std::task::{Poll, ready};
        static READERS: tokio::sync::Semaphore = tokio::sync::Semaphore::const_new(8);

        let this = self.get_mut();
        while this.fetched.is_empty() && !this.has_ended() {
            if let Some(reading) = &mut this.reading {
                let fetched = ready!(reading.poll(context));
                this.reading = None;
                this.take_in(fetched)?;
                continue;
            }
            if this.is_caught_up {
                ready!(this.watch.poll(context))?;
            }
            let (reader, make) = (this.reader.clone(), this.make);
            this.reading = Some(Reading::start(&READERS, move || reader.lock().fetch(make)));
        }
        Poll::Ready(this.fetched.pop_front().map(Ok))
    }

    /// At least those that it has read ahead.
    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.fetched.len(), None)
    }
}

impl<T, M: Mode> fmt::Debug for Changes<T, M> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Changes").field("follows", &self.follows).finish_non_exhaustive()
    }
}
