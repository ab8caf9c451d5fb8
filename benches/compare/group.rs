//! Group commit for the rivals, made like chatledger's own: a lone writer commits for itself, and what gathers
//! meanwhile is left to a background thread, which wakes each writer.
#![expect(clippy::disallowed_types, reason = "a benchmark does not fork")]

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex, MutexGuard};

type Done = Arc<(Mutex<bool>, Condvar)>;

pub struct Group<E, R> {
    shared: Arc<Shared<E, R>>,
    thread: Option<JoinHandle<()>>,
}

struct Shared<E, R> {
    engine: Mutex<E>,
    commit: fn(&mut E, &[R]),
    queue: Mutex<Queue<R>>,
    wake: Condvar,
}

struct Queue<R> {
    rows: Vec<R>,
    waiters: Vec<Done>,
    committing: bool,
    closing: bool,
}

impl<E: Send + 'static, R: Send + 'static> Group<E, R> {
    pub fn new(engine: E, commit: fn(&mut E, &[R])) -> Self {
        let queue =
            Mutex::new(Queue { rows: Vec::new(), waiters: Vec::new(), committing: false, closing: false });
        let shared = Arc::new(Shared { engine: Mutex::new(engine), commit, queue, wake: Condvar::new() });
        let served = shared.clone();
        let serve = move || {
            let mut queue = served.queue.lock();
            while !queue.closing {
                if queue.committing || queue.rows.is_empty() {
                    served.wake.wait(&mut queue)
                } else {
                    served.lead(&mut queue)
                }
            }
        };
        Self { shared, thread: Some(thread::spawn(serve)) }
    }

    pub fn engine(&self) -> MutexGuard<'_, E> {
        self.shared.engine.lock()
    }

    pub fn commit(&self, row: R) {
        let done = Done::default();
        let mut queue = self.shared.queue.lock();
        queue.rows.push(row);
        queue.waiters.push(done.clone());
        if !queue.committing {
            self.shared.lead(&mut queue);
            if !queue.rows.is_empty() {
                self.shared.wake.notify_one();
            }
        }
        drop(queue);
        done.1.wait_while(&mut done.0.lock(), |done| !*done);
    }
}

impl<E, R> Shared<E, R> {
    fn lead(&self, queue: &mut MutexGuard<'_, Queue<R>>) {
        let rows = std::mem::take(&mut queue.rows);
        let waiters = std::mem::take(&mut queue.waiters);
        queue.committing = true;
        MutexGuard::unlocked(queue, || {
            (self.commit)(&mut self.engine.lock(), &rows);
            for done in waiters {
                *done.0.lock() = true;
                done.1.notify_one();
            }
        });
        queue.committing = false;
    }
}

impl<E, R> Drop for Group<E, R> {
    fn drop(&mut self) {
        self.shared.queue.lock().closing = true;
        self.shared.wake.notify_one();
        self.thread.take().unwrap().join().unwrap();
    }
}
