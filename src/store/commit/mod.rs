//! Appending: callers queue jobs, and one committer at a time judges them and commits them with one sync.
//!
//! A blocking caller that finds no committer is one itself, which spares a lone writer two thread switches.
//! What gathers meanwhile is left to a background thread.

mod draft;
mod job;
mod offer;
mod pending;
mod round;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};

pub(super) use self::job::{Answers, Job, Kind, Recording};
pub use self::job::{Expect, OnRefusal};
pub(super) use self::offer::{Intent, Offer};
pub use self::pending::Pending;
use super::engine::Engine;
use crate::error::Result;

#[derive(Default)]
pub(crate) struct Queue {
    state: Mutex<State>,
    wake: Condvar,
}

#[derive(Default)]
struct State {
    jobs: Vec<Job>,
    committing: bool,
    closing: bool,
    thread: Option<JoinHandle<()>>,
}

impl Engine {
    /// Queues a job. `finish` turns its answers into the caller's. A caller that `will_wait` may do the work.
    pub(super) fn submit<T>(
        self: &Arc<Self>,
        mut job: Job,
        will_wait: bool,
        finish: impl FnOnce(Answers) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let pending = job.pending(finish);
        self.enqueue(job, will_wait);
        pending
    }

    pub(super) fn enqueue(self: &Arc<Self>, job: Job, will_wait: bool) {
        let mut state = self.queue.state.lock();
        state.jobs.push(job);
        if will_wait && !state.committing {
            self.commit_queued(&mut state);
        }
        if state.committing || state.jobs.is_empty() {
            return;
        }
        if state.thread.as_ref().is_none_or(JoinHandle::is_finished) {
            let engine = self.clone();
            state.thread =
                thread::Builder::new().name("chatledger-commit".into()).spawn(move || engine.serve()).ok();
        }
        while state.thread.is_none() && !state.jobs.is_empty() {
            self.commit_queued(&mut state);
        }
        self.queue.wake.notify_one();
    }

    fn serve(&self) {
        let mut state = self.queue.state.lock();
        loop {
            if !state.committing && !state.jobs.is_empty() {
                self.commit_queued(&mut state);
            } else if state.closing {
                return;
            } else {
                self.queue.wake.wait(&mut state);
            }
        }
    }

    fn commit_queued(&self, state: &mut MutexGuard<'_, State>) {
        let jobs = std::mem::take(&mut state.jobs);
        state.committing = true;
        // A caller's hook may panic. The jobs are then told that their outcome is unknown, and the queue goes on.
        let commit = std::panic::AssertUnwindSafe(|| round::commit(self, jobs));
        if MutexGuard::unlocked(state, || std::panic::catch_unwind(commit)).is_err() {
            self.shelf.clear(None);
        }
        state.committing = false;
    }
}

impl Queue {
    /// Waits until all that was queued is answered.
    pub fn close(&self) {
        let thread = {
            let mut state = self.state.lock();
            state.closing = true;
            state.thread.take()
        };
        self.wake.notify_one();
        let _ = thread.filter(|thread| thread.thread().id() != thread::current().id()).map(JoinHandle::join);
    }
}
