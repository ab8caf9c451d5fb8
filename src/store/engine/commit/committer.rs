//! The queue of jobs, and who commits them.
//!
//! Committing is a role, which one thread has at a time. A blocking caller that finds it free takes it for one commit,
//! which spares a lone writer two thread switches. All that gathers meanwhile, and all that is queued by callers who
//! do not wait, is left to a background thread.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, MutexGuard};
use std::thread::{self, JoinHandle, ThreadId};
use std::time::{Duration, Instant};

use super::batch::{CommitBatch, FollowUp};
use super::job::{Answers, Job};
use super::recording::Recording;
use super::relay::Reply;
use super::turn::Turn;
use crate::error::{Error, Result};
use crate::monitor::Monitor;
use crate::store::engine::topics::Topics;
use crate::store::engine::workers::{Threads, Workers};
use crate::store::pending::Pending;
use crate::views::{IndexCache, Views};

/// Text that nobody waits for is committed no sooner than this after the last commit, unless another job takes it along.
/// So a lone token is stored at once, and a burst takes a few syncs and not a hundred.
const TEXT_PAUSE: Duration = Duration::from_millis(2);
/// A caller that awaits each answer is back within this time, and waking a thread for it would take a third as long as
/// the sync. So while callers do come back so soon, the background thread stays awake for them.
const QUICK_RETURN: Duration = Duration::from_micros(150);

/// Whether the thread that queues a job is going to block until it is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::store) enum Caller {
    Waits,
    GoesOn,
}

pub(in crate::store) struct Committer {
    views: Arc<Views>,
    indexes: Arc<IndexCache>,
    topics: Arc<Topics>,
    max_event_bytes: usize,
    threads: Threads,
    pub workers: Arc<Workers>,
    /// A checkpoint holds its indexes from the moment that it is queued. Behind loads that wait for those very indexes
    /// it would never start, so it has other threads.
    checkpointers: Arc<Workers>,
    /// A call in its turn waits for commits, and so for both of the above.
    turn_takers: Arc<Workers>,
    queue: Monitor<Queue>,
    has_removed: AtomicBool,
}

#[derive(Default)]
struct Queue {
    /// Oldest first, but for those that the present commit has taken.
    jobs: Vec<Job>,
    next_ticket: u64,
    /// The threads that are in a [`Turn`], each with the ticket for its jobs.
    lent_tickets: Vec<(ThreadId, u64)>,
    /// While some thread is committing, the oldest ticket that it has taken.
    committing: Option<u64>,
    /// Whether a job has come, or has got further, since the last commit began.
    has_news: bool,
    /// The same for jobs of text that nobody waits for.
    has_text: bool,
    last_commit_ended: Option<Instant>,
    /// When the first job that is backing off tries again.
    retry_at: Option<Instant>,
    thread: Option<JoinHandle<()>>,
    /// How many callers wait for the queue to drain.
    flushing: usize,
    is_stopping: bool,
    /// A recording that has lost text, of which its caller may never hear.
    lost_text: Option<Arc<Recording>>,
}

type Locked<'a> = MutexGuard<'a, Queue>;

impl Queue {
    fn has_work(&self) -> bool {
        let is_due = || self.has_news || self.due_at().is_some_and(|at| at <= Instant::now());
        self.committing.is_none() && !self.jobs.is_empty() && is_due()
    }

    /// When there will be work even if no news comes.
    fn due_at(&self) -> Option<Instant> {
        let text_at = || self.last_commit_ended.map_or_else(Instant::now, |ended| ended + TEXT_PAUSE);
        self.retry_at.into_iter().chain(self.has_text.then(text_at)).min()
    }

    fn is_soon_after_a_commit(&self) -> bool {
        self.committing.is_none()
            && self.last_commit_ended.is_some_and(|ended| ended.elapsed() < QUICK_RETURN)
    }

    /// Puts a job last, or at its turn if this thread is in one.
    fn insert(&mut self, mut job: Job, caller: Caller) {
        // A thread in its turn may commit, and then runs other callers' wakers. What those queue is not its own.
        let mut lent = self.lent_tickets.iter().filter(|_| caller == Caller::Waits);
        job.ticket = match lent.find(|(borrower, _)| *borrower == thread::current().id()) {
            Some((_, ticket)) => *ticket,
            None => {
                // A turn leaves one ticket free for the jobs of its call.
                self.next_ticket += if job.turn_taker.is_some() { 2 } else { 1 };
                self.next_ticket - 1
            }
        };
        job.is_waited_for = caller == Caller::Waits;
        let place = self.jobs.partition_point(|other| other.ticket <= job.ticket);
        self.jobs.insert(place, job);
    }

    fn is_on_background_thread(&self) -> bool {
        self.thread.as_ref().is_some_and(|thread| thread.thread().id() == thread::current().id())
    }

    fn oldest_ticket(&self) -> u64 {
        self.committing.or(self.jobs.first().map(|job| job.ticket)).unwrap_or(self.next_ticket)
    }
}

impl Committer {
    pub fn new(
        views: &Arc<Views>,
        indexes: &Arc<IndexCache>,
        topics: &Arc<Topics>,
        max_event_bytes: usize,
        threads: Threads,
    ) -> Arc<Self> {
        Arc::new(Self {
            views: views.clone(),
            indexes: indexes.clone(),
            topics: topics.clone(),
            max_event_bytes,
            threads,
            workers: Workers::new("chatledger-work", threads),
            checkpointers: Workers::new("chatledger-save", threads),
            turn_takers: Workers::new("chatledger-turn", threads),
            queue: Monitor::default(),
            has_removed: AtomicBool::new(false),
        })
    }

    /// Whether it has tried to commit a tombstone or a record of a redaction.
    pub fn has_removed(&self) -> bool {
        self.has_removed.load(Ordering::Relaxed)
    }

    /// Queues a job. `finish` turns its answers into the caller's.
    pub fn submit<T: Send + 'static>(
        self: &Arc<Self>,
        mut job: Job,
        caller: Caller,
        finish: impl FnOnce(Answers) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let pending = job.pending(finish);
        self.enqueue(job, caller);
        pending
    }

    pub fn enqueue(self: &Arc<Self>, job: Job, caller: Caller) {
        if caller == Caller::Waits
            && let Some(first) = job.remaining().first().filter(|first| !first.reshapes_history())
        {
            // This saves the way through a worker. After an error the job takes that way, and gets the error there.
            let _ = self.indexes.preload(first.conversation());
        }
        let mut queue = self.queue.lock();
        // The simulation commits on the caller's thread, which a pause would hold up.
        let may_pause = job.is_unawaited_text() && self.threads == Threads::Background;
        queue.insert(job, caller);
        if !may_pause {
            queue.has_news = true;
        } else if std::mem::replace(&mut queue.has_text, true) {
            // Whoever sees to the earlier text takes this along.
            return;
        }
        if caller == Caller::Waits && queue.has_work() {
            queue = self.commit(queue);
        }
        self.hand_over(queue);
    }

    /// Makes sure that somebody will see to the jobs that are left.
    fn hand_over<'a>(self: &'a Arc<Self>, mut queue: Locked<'a>) {
        let is_unattended = queue.committing.is_none() && !queue.jobs.is_empty();
        if is_unattended && queue.thread.is_none() {
            if self.threads == Threads::Background {
                let committer = self.clone();
                let serve = move || drop(committer.serve(committer.queue.lock(), |queue| queue.is_stopping));
                queue.thread = thread::Builder::new().name("chatledger-commit".into()).spawn(serve).ok();
            }
            if queue.thread.is_none() {
                queue = self.serve(queue, |_| true);
            }
        }
        // Waking the thread for nothing would cost a lone writer what it has just saved.
        if is_unattended || queue.flushing > 0 || queue.is_stopping {
            self.queue.notify(queue);
        }
    }

    /// Commits whenever there is work, until there are no jobs and `may_stop` says so.
    fn serve<'a>(self: &'a Arc<Self>, mut queue: Locked<'a>, may_stop: fn(&Queue) -> bool) -> Locked<'a> {
        let mut callers_are_quick = false;
        loop {
            if queue.has_work() {
                queue = self.commit(queue);
                if queue.flushing > 0 {
                    self.queue.notify(queue);
                    queue = self.queue.lock();
                }
            } else if queue.jobs.is_empty() && may_stop(&queue) {
                return queue;
            } else if callers_are_quick && queue.is_soon_after_a_commit() && queue.jobs.is_empty() {
                // The next job is likely to come before this thread could sleep and be woken.
                drop(queue);
                thread::yield_now();
                queue = self.queue.lock();
            } else {
                let deadline = queue.due_at().filter(|_| queue.committing.is_none());
                queue = self.queue.wait(queue, deadline);
                // It stays awake after the next commit only if that would have spared it this sleep.
                callers_are_quick = queue.has_news && queue.is_soon_after_a_commit();
            }
        }
    }

    /// Takes the role of the committer for one commit. The queue is unlocked meanwhile.
    fn commit<'a>(self: &'a Arc<Self>, mut queue: Locked<'a>) -> Locked<'a> {
        assert!(queue.committing.is_none(), "there is one committer at a time");
        queue.committing = Some(queue.oldest_ticket());
        queue.has_news = false;
        queue.has_text = false;
        let mut jobs = std::mem::take(&mut queue.jobs);
        let is_in_background = queue.is_on_background_thread();
        drop(queue);

        // A caller's waker may panic. The jobs that were not answered yet then fail, and the queue goes on.
        let committed = catch_unwind(AssertUnwindSafe(|| {
            let batch = CommitBatch::new(
                &self.views,
                &self.indexes,
                &self.topics,
                self.max_event_bytes,
                &self.has_removed,
            );
            self.start_workers(batch.run(&mut jobs))
        }));
        if committed.is_err() {
            (self.views.warn)("a panic cut a commit short; the outcome of its events is unknown");
            for job in jobs.iter_mut().filter(|job| !job.is_done()) {
                let _ = catch_unwind(AssertUnwindSafe(|| job.abandon()));
            }
        }
        self.report_lost_text(&jobs);
        let replies = Vec::from_iter(jobs.iter_mut().filter_map(|job| job.unsent.take()));
        // A caller that commits may have more to do before it looks at its own reply, so it relays none.
        if is_in_background {
            Reply::relay(replies)
        } else {
            replies.into_iter().for_each(Reply::send)
        }
        jobs.retain(|job| !job.is_done());

        let mut queue = self.queue.lock();
        queue.committing = None;
        queue.last_commit_ended = Some(Instant::now());
        // Progress is news only to the jobs that this commit has left. Otherwise it would cut the text's pause short.
        queue.has_news |= committed.unwrap_or(false) && !jobs.is_empty();
        queue.retry_at = jobs.iter().filter_map(Job::retry_at).min();
        jobs.append(&mut queue.jobs);
        if !queue.lent_tickets.is_empty() {
            jobs.sort_by_key(|job| job.ticket);
        }
        queue.jobs = jobs;
        queue
    }

    /// Gives whether any job has got further.
    fn start_workers(self: &Arc<Self>, follow_up: FollowUp) -> bool {
        let FollowUp { loads, checkpoints, turns, has_advanced } = follow_up;
        if !checkpoints.is_empty() {
            let indexes = self.indexes.clone();
            self.checkpointers.run(move || indexes.save(checkpoints));
        }
        for (load, reply) in loads {
            let committer = self.clone();
            self.workers.run(move || {
                // After a panic the reply is dropped, and the committer must still be woken to see that.
                let _ = catch_unwind(AssertUnwindSafe(|| {
                    reply.send(load.run(&committer.views, &committer.indexes))
                }));
                let mut queue = committer.queue.lock();
                queue.has_news = true;
                committer.hand_over(queue);
            });
        }
        for (taker, ticket, end) in turns {
            let committer = self.clone();
            self.turn_takers.run_elsewhere(move |thread| match thread {
                Ok(()) => taker(Ok(Turn::begin(committer, ticket, end))),
                Err(cause) => taker(Err(Error::io("a new thread".as_ref(), cause))),
            });
        }
        has_advanced
    }

    pub(super) fn lend_ticket(&self, ticket: u64) {
        self.queue.lock().lent_tickets.push((thread::current().id(), ticket));
    }

    /// Ends this thread's turn, so that the jobs behind it go on.
    pub(super) fn take_ticket_back(self: &Arc<Self>) {
        let mut queue = self.queue.lock();
        queue.lent_tickets.retain(|(borrower, _)| *borrower != thread::current().id());
        queue.has_news = true;
        self.hand_over(queue);
    }

    fn report_lost_text(&self, jobs: &[Job]) {
        for recording in jobs.iter().filter_map(Job::lost_recording) {
            if let Some(failure) = recording.failure() {
                (self.views.warn)(&format!(
                    "queued text of `{}` was not stored: {failure}",
                    recording.conversation
                ));
            }
            let lost_text = &mut self.queue.lock().lost_text;
            if !lost_text.as_ref().is_some_and(|earlier| earlier.has_unreported_failure()) {
                *lost_text = Some(recording.clone());
            }
        }
    }

    /// Waits until all that was queued before is answered, and the workers are idle.
    ///
    /// # Errors
    /// The failure of queued text that no call has returned.
    pub fn flush(&self) -> Result<()> {
        let mut queue = self.queue.lock();
        // A waker may drop the last handle on the store, and the committer cannot wait for itself.
        if queue.is_on_background_thread() {
            return Ok(());
        }
        let ticket = queue.next_ticket;
        queue.flushing += 1;
        while queue.oldest_ticket() < ticket {
            queue = self.queue.wait(queue, None);
        }
        queue.flushing -= 1;
        let lost_text = queue.lost_text.take().filter(|recording| recording.has_unreported_failure());
        drop(queue);
        self.workers.wait_until_idle();
        self.checkpointers.wait_until_idle();
        lost_text.and_then(|recording| recording.report_failure()).map_or(Ok(()), Err)
    }

    /// Ends the background thread, for good.
    pub fn stop(&self) {
        let mut queue = self.queue.lock();
        queue.is_stopping = true;
        let thread = queue.thread.take_if(|thread| thread.thread().id() != thread::current().id());
        self.queue.notify(queue);
        if let Some(thread) = thread {
            // It catches the panics of its commits.
            let _ = thread.join();
        }
    }
}
