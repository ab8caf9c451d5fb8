//! Waiting until something is written to any conversation.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use crate::error::Result;
use crate::store::engine::Engine;
use crate::store::engine::topics::Topic;
use crate::store::handle::Store;

/// Tells when a store may have changed, whichever process wrote to it. It keeps the store open.
///
/// This is how to keep [tables](Store::tables) or a [copy](Store::sync) up to date:
///
/// ```no_run
/// # let (store, copy) = (chatledger::Store::open("history")?, chatledger::Store::open("copy")?);
/// let mut watch = store.watch();
/// loop {
///     watch.wait()?;
///     store.sync(&copy)?;
/// }
/// # Ok::<(), chatledger::Error>(())
/// ```
pub struct Watch {
    /// It goes before the store, whose closing waits for the thread that serves it.
    subscription: Option<Subscription>,
    store: Store,
}

struct Subscription {
    engine: Arc<Engine>,
    topic: Arc<Topic>,
    /// The topic's, when the last wait ended. `None` before the first.
    version: Option<u64>,
    /// Tells this watch's waker from the others'.
    number: u64,
}

impl Store {
    /// A [`Watch`] on all its conversations. This reads nothing.
    pub fn watch(&self) -> Watch {
        Watch { subscription: None, store: self.clone() }
    }
}

impl Watch {
    /// Waits until something may have been written since the last wait ended. The first wait ends at once.
    pub fn wait(&mut self) -> Result<()> {
        self.wait_until(None).map(drop)
    }

    /// Like [`wait`](Self::wait), but gives `false` if the time runs out first.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<bool> {
        self.wait_until(Instant::now().checked_add(timeout))
    }

    pub(super) fn wait_until(&mut self, deadline: Option<Instant>) -> Result<bool> {
        let Subscription { topic, version, .. } = self.subscription()?;
        let mut news = topic.news.lock();
        while *version == Some(news.version) {
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Ok(false);
            }
            news = topic.news.wait(news, deadline);
        }
        *version = Some(news.version);
        Ok(true)
    }

    #[cfg(feature = "tokio")]
    pub(super) fn poll(&mut self, context: &mut std::task::Context<'_>) -> std::task::Poll<Result<()>> {
        let Subscription { topic, version, number, .. } = self.subscription()?;
        let mut news = topic.news.lock();
        if version.replace(news.version) != Some(news.version) {
            return std::task::Poll::Ready(Ok(()));
        }
        news.wakers.insert(*number, context.waker().clone());
        std::task::Poll::Pending
    }

    /// Subscribes on first use, and again in a child process, which has an engine of its own.
    fn subscription(&mut self) -> Result<&mut Subscription> {
        static WATCHES: AtomicU64 = AtomicU64::new(0);
        let (engine, prefix) = self.store.feed()?;
        let subscription = match self.subscription.take() {
            Some(subscription) if Arc::ptr_eq(&subscription.engine, engine) => subscription,
            parents => {
                std::mem::forget(parents);
                Subscription {
                    topic: engine.topics.subscribe_to_prefix(prefix)?,
                    engine: engine.clone(),
                    version: None,
                    number: WATCHES.fetch_add(1, Ordering::Relaxed),
                }
            }
        };
        Ok(self.subscription.insert(subscription))
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(subscription) = self.subscription.take() else { return };
        if subscription.engine.is_inherited() {
            return std::mem::forget(subscription);
        }
        let waker = subscription.topic.news.lock().wakers.remove(&subscription.number);
        // Only now, with the topic unlocked: it may own other watches.
        drop(waker);
    }
}

impl fmt::Debug for Watch {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Watch").finish_non_exhaustive()
    }
}
