//! One caller's request to append.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use super::pending::Promise;
use super::{Offer, Pending};
use crate::error::{Error, Result};
use crate::event::{Position, Refusal};
use crate::lifecycle::Receipt;

/// Where a conversation must be for a batch to be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expect {
    /// Anywhere.
    Any,
    /// At this position; 0 if it must have no events yet.
    Position(u64),
}

impl From<Position> for Expect {
    fn from(position: Position) -> Self {
        Self::Position(position.get())
    }
}

/// What becomes of the events that were submitted behind a refused one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum OnRefusal {
    /// They are not stored, and get no answer.
    Stop,
    /// They are judged as if it had not come.
    Continue,
}

pub(in crate::store) type Answers = Vec<Result<Receipt, Refusal>>;

#[derive(Clone, Copy)]
pub(in crate::store) enum Kind {
    Each(OnRefusal),
    /// All or nothing, for one conversation. A refusal is its only answer.
    Atomic(Expect),
}

/// What the jobs of one run's recorder share. Once one has failed none is stored, so text never has a hole.
#[derive(Default)]
pub(in crate::store) struct Recording {
    pub failure: OnceLock<Error>,
    pub queued_bytes: AtomicUsize,
}

pub(in crate::store) struct Job {
    pub(super) offers: Vec<Offer>,
    pub(super) kind: Kind,
    pub(super) answers: Answers,
    /// The recording that it is part of, and whether a refusal fails that, as for text that its caller has let go.
    pub(super) recording: Option<(Arc<Recording>, bool)>,
    promise: Option<Promise>,
    pub(super) is_done: bool,
}

impl Job {
    pub fn new(offers: Vec<Offer>, kind: Kind) -> Self {
        Self { offers, kind, answers: Vec::new(), recording: None, promise: None, is_done: false }
    }

    pub fn of_recording(mut self, recording: &Arc<Recording>, refusal_sticks: bool) -> Self {
        recording.queued_bytes.fetch_add(self.bytes(), Ordering::Relaxed);
        self.recording = Some((recording.clone(), refusal_sticks));
        self
    }

    pub(super) fn bytes(&self) -> usize {
        self.offers.iter().map(Offer::bytes).sum()
    }

    pub(super) fn pending<T>(
        &mut self,
        finish: impl FnOnce(Answers) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (pending, promise) = Pending::new(finish);
        self.promise = Some(promise);
        pending
    }

    pub(super) fn earlier_failure(&self) -> Option<Error> {
        self.recording.as_ref()?.0.failure.get().cloned()
    }

    /// Takes further answers, which are durable, and replies once there are enough.
    pub(super) fn answer(&mut self, answers: Answers) {
        let stops = !matches!(self.kind, Kind::Each(OnRefusal::Continue))
            && answers.last().is_some_and(Result::is_err);
        if self.answers.is_empty() {
            self.answers = answers
        } else {
            self.answers.extend(answers)
        }
        if stops || self.answers.len() == self.offers.len() {
            let answers = std::mem::take(&mut self.answers);
            self.end(Ok(answers));
        }
    }

    pub(super) fn end(&mut self, result: Result<Answers>) {
        self.is_done = true;
        if let Some((recording, refusal_sticks)) = &self.recording {
            recording.queued_bytes.fetch_sub(self.bytes(), Ordering::Relaxed);
            let failure = match result.as_deref() {
                Err(error) => Some(error.clone()),
                Ok([.., Err(refusal)]) if *refusal_sticks => Some(refusal.clone().into()),
                Ok(_) => None,
            };
            failure.into_iter().for_each(|failure| drop(recording.failure.set(failure)));
        }
        if let Some(promise) = &mut self.promise {
            promise.keep(result);
        }
    }
}
