//! A mutex with a condition variable, for every wait that may last long.
//!
//! It is built on the standard library's, which keep no state outside themselves. `parking_lot` queues waiting
//! threads in one table for the whole process, and a child of `fork()` would find the parent's threads in it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// A panic does not poison it: no caller's code runs while it is locked.
#[derive(Default)]
pub(crate) struct Monitor<T> {
    state: Mutex<T>,
    changed: Condvar,
    /// Notifying is a system call, which this saves while nobody waits. It changes only under the mutex.
    waiting: AtomicUsize,
}

impl<T> Monitor<T> {
    pub fn new(state: T) -> Self {
        Self { state: Mutex::new(state), changed: Condvar::new(), waiting: AtomicUsize::new(0) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Lets go of the lock until notified, or until the deadline if there is one. It may also return for no reason.
    pub fn wait<'a>(&self, guard: MutexGuard<'a, T>, deadline: Option<Instant>) -> MutexGuard<'a, T> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let guard = match deadline {
            None => self.changed.wait(guard).unwrap_or_else(PoisonError::into_inner),
            Some(deadline) => {
                let timeout = deadline.saturating_duration_since(Instant::now());
                self.changed.wait_timeout(guard, timeout).unwrap_or_else(PoisonError::into_inner).0
            }
        };
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        guard
    }

    /// Locks the state once it meets a condition.
    pub fn lock_when(&self, is_ready: impl Fn(&T) -> bool) -> MutexGuard<'_, T> {
        let mut guard = self.lock();
        while !is_ready(&guard) {
            guard = self.wait(guard, None);
        }
        guard
    }

    /// Locks the state once it meets a condition, or else when the time is up.
    #[cfg(feature = "postgres")]
    pub fn lock_within(
        &self,
        patience: std::time::Duration,
        is_ready: impl Fn(&T) -> bool,
    ) -> MutexGuard<'_, T> {
        let deadline = Instant::now().checked_add(patience);
        let mut guard = self.lock();
        while !is_ready(&guard) && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            guard = self.wait(guard, deadline);
        }
        guard
    }

    /// Lets go of the lock, and wakes one who waits. It is for a change that only one can use.
    #[cfg(feature = "postgres")]
    pub fn notify_one(&self, guard: MutexGuard<'_, T>) {
        let waiting = self.waiting.load(Ordering::Relaxed);
        drop(guard);
        if waiting > 0 {
            self.changed.notify_one();
        }
    }

    /// Lets go of the lock, and wakes all who wait.
    pub fn notify(&self, guard: MutexGuard<'_, T>) {
        let waiting = self.waiting.load(Ordering::Relaxed);
        drop(guard);
        if waiting > 0 {
            self.changed.notify_all();
        }
    }
}
