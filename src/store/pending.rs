//! An answer that is still to come.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use futures_channel::oneshot;

use crate::error::{Error, Result};

/// A call that is under way. [`wait`](Pending::wait) for it, or await it on any runtime.
///
/// Dropping it does not stop a write.
#[must_use = "the write goes on, but nobody learns whether it succeeded"]
pub struct Pending<T>(Pin<Box<dyn Future<Output = Result<T>> + Send>>);

/// The other end of a [`Pending`].
pub(super) type Responder<A> = oneshot::Sender<Result<A>>;

/// What a caller is told if a panic has cut its call short.
pub(super) fn unanswered() -> Error {
    Error::OutcomeUnknown("the call got no answer".into())
}

impl<T: Send + 'static> Pending<T> {
    /// `finish` turns the reply into the caller's answer, on the caller's thread.
    pub(super) fn new<A: Send + 'static>(
        finish: impl FnOnce(A) -> Result<T> + Send + 'static,
    ) -> (Self, Responder<A>) {
        let (reply, receiver) = oneshot::channel();
        let answer = async move { finish(receiver.await.unwrap_or_else(|_| Err(unanswered()))?) };
        (Self(Box::pin(answer)), reply)
    }

    pub(super) fn map_err(self, map: impl FnOnce(Error) -> Error + Send + 'static) -> Self {
        Self(Box::pin(async { self.0.await.map_err(map) }))
    }

    pub(super) fn ready(result: Result<T>) -> Self {
        Self(Box::pin(std::future::ready(result)))
    }
}

impl<T> Pending<T> {
    /// Blocks until the call is done. A write is then durable, or has failed.
    pub fn wait(mut self) -> Result<T> {
        // A blocking caller has usually done the work itself.
        match self.0.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(result) => result,
            Poll::Pending => pollster::block_on(self.0),
        }
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        self.0.as_mut().poll(context)
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pending").finish_non_exhaustive()
    }
}
