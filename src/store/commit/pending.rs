//! An answer that is still to come.

use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::{Condvar, Mutex};

use super::Answers;
use crate::error::{Error, Result};
use crate::lifecycle::Receipt;

/// A write that is queued. [`wait`](Pending::wait) for it, or await it on any runtime.
///
/// Dropping it does not stop the write.
#[must_use = "the write goes on, but nobody learns whether it succeeded"]
pub struct Pending<T>(Option<Box<State<T>>>);

enum State<T> {
    Ready(Result<T>),
    Queued(Arc<Mailbox>, Box<dyn FnOnce(Answers) -> Result<T> + Send>),
}

#[derive(Default)]
struct Mailbox {
    letter: Mutex<(Option<Result<Answers>>, Option<Waker>)>,
    arrived: Condvar,
}

/// The committer's end of a [`Pending`].
pub(super) struct Promise(Option<Arc<Mailbox>>);

impl Promise {
    pub fn keep(&mut self, answers: Result<Answers>) {
        let Some(mailbox) = self.0.take() else { return };
        let (_, waker) = std::mem::replace(&mut *mailbox.letter.lock(), (Some(answers), None));
        mailbox.arrived.notify_one();
        waker.into_iter().for_each(Waker::wake);
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        if self.0.is_some() {
            self.keep(Err(unanswered()));
        }
    }
}

fn unanswered() -> Error {
    Error::OutcomeUnknown("the write got no answer".into())
}

impl<T> Pending<T> {
    pub(super) fn new(finish: impl FnOnce(Answers) -> Result<T> + Send + 'static) -> (Self, Promise) {
        let mailbox = Arc::<Mailbox>::default();
        (Self(Some(Box::new(State::Queued(mailbox.clone(), Box::new(finish))))), Promise(Some(mailbox)))
    }

    pub(in crate::store) fn ready(result: Result<T>) -> Self {
        Self(Some(Box::new(State::Ready(result))))
    }

    /// Blocks until the write is durable, or has failed.
    pub fn wait(mut self) -> Result<T> {
        if let Some(State::Queued(mailbox, _)) = self.0.as_deref() {
            mailbox.arrived.wait_while(&mut mailbox.letter.lock(), |(answers, _)| answers.is_none());
        }
        self.take()
    }

    fn take(&mut self) -> Result<T> {
        match *self.0.take().ok_or_else(unanswered)? {
            State::Ready(result) => result,
            State::Queued(mailbox, finish) => {
                let answers = mailbox.letter.lock().0.take();
                finish(answers.ok_or_else(unanswered)??)
            }
        }
    }
}

impl Pending<Receipt> {
    pub(in crate::store) fn only_receipt(mut answers: Answers) -> Result<Receipt> {
        Ok(answers.pop().ok_or_else(unanswered)??)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if let Some(State::Queued(mailbox, _)) = self.0.as_deref()
            && let (None, waker) = &mut *mailbox.letter.lock()
        {
            *waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(self.take())
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pending").finish_non_exhaustive()
    }
}
