//! One caller's request to append, from the queue to its answer.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use foldhash::HashSet;
use futures_channel::oneshot;

use super::fence::{Basis, Fence};
use super::inheritance::Inherited;
use super::load::{Loaded, Precondition};
use super::recording::{Recording, RecordingRole};
use super::relay::{Answered, Reply};
use super::repeat::Repeat;
use super::submission::Submission;
use super::turn::TurnTaker;
use crate::error::{Doubt, Error, Result};
use crate::event::{Body, ConversationId, Position, Refusal};
use crate::lifecycle::Receipt;
use crate::scope::Scope;
use crate::store::pending::{Pending, Responder, unanswered};
use crate::views::IndexGuard;

/// Where a conversation must be for a batch to be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expect {
    /// Anywhere.
    Any,
    /// At this position; 0 if it must have no events.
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

/// How a job's events stand to each other.
#[derive(Clone, Copy)]
pub(in crate::store) enum Policy {
    /// Each is judged alone, and they may be spread over several commits.
    Each(OnRefusal),
    /// All or nothing, in one commit. A refusal is the only answer then.
    Atomic(Expect),
}

pub(in crate::store) type Answers = Vec<Result<Receipt, Refusal>>;

/// The answer to a job's last event, or the refusal that ended it.
pub(in crate::store) fn only_receipt(mut answers: Answers) -> Result<Receipt> {
    Ok(answers.pop().unwrap_or_else(|| unreachable!("a job with an event has an answer"))?)
}

pub(in crate::store) struct Job {
    submissions: Vec<Submission>,
    pub(super) policy: Policy,
    /// To the first so many submissions. They are durable.
    answers: Answers,
    pub(super) recording: Option<Arc<Recording>>,
    pub(super) role: RecordingRole,
    pub(super) precondition: Option<Precondition>,
    /// A job that has one writes to one conversation.
    pub(super) fence: Option<Arc<Fence>>,
    /// If the job is a [turn](super::turn) that has not begun, the call that is to take it.
    pub(super) turn_taker: Option<TurnTaker>,
    repeat: Repeat,
    reply: Option<Responder<Answered>>,
    /// Whether its caller blocks until it is answered.
    pub(super) is_waited_for: bool,
    /// The answer to such a caller, which the committer sends with the others of its commit.
    pub(super) unsent: Option<Reply>,
    stage: JobStage,
    /// Its place in the order of all jobs.
    pub(super) ticket: u64,
    /// When it was queued, or last got further.
    waiting_since: Instant,
    /// How often it has waited for a worker.
    pub(super) loads: u32,
    /// What its next event, a fork, inherits.
    pub(super) inherited: Option<Box<Inherited>>,
    conversations: OnceCell<HashSet<ConversationId>>,
}

enum JobStage {
    Ready,
    Loading(oneshot::Receiver<Result<Loaded>>),
    /// It is a turn, and its call is under way.
    InTurn(oneshot::Receiver<Result<()>>),
    /// Another writer held one of its conversations. It tries again at this time.
    BackingOff(Instant),
    Done,
    /// Done: it was the first of its recording to fail, and had no caller to tell.
    LostText,
}

impl Job {
    pub fn new(submissions: Vec<Submission>, policy: Policy) -> Self {
        Self {
            submissions,
            policy,
            answers: Vec::new(),
            recording: None,
            role: RecordingRole::Call,
            precondition: None,
            fence: None,
            turn_taker: None,
            repeat: Repeat::default(),
            reply: None,
            is_waited_for: false,
            unsent: None,
            stage: JobStage::Ready,
            ticket: 0,
            waiting_since: Instant::now(),
            loads: 0,
            inherited: None,
            conversations: OnceCell::new(),
        }
    }

    pub fn single(submission: Submission) -> Self {
        Self::new(vec![submission], Policy::Each(OnRefusal::Stop))
    }

    /// A [turn](super::turn) for a call that writes to no other conversations than these.
    pub fn turn(conversations: impl IntoIterator<Item = ConversationId>, taker: TurnTaker) -> Self {
        Self {
            turn_taker: Some(taker),
            conversations: HashSet::from_iter(conversations).into(),
            ..Self::new(Vec::new(), Policy::Each(OnRefusal::Stop))
        }
    }

    pub fn of_recording(mut self, recording: &Arc<Recording>, role: RecordingRole) -> Self {
        recording.queued_bytes.fetch_add(self.bytes(), Ordering::Relaxed);
        self.recording = Some(recording.clone());
        self.role = role;
        self.fence = recording.fence.get().cloned();
        self
    }

    pub fn fenced_by(self, fence: Arc<Fence>) -> Self {
        Self { fence: Some(fence), ..self }
    }

    /// Fences the job of a handle that is fixed at a position, unless it has a fence of its own.
    pub fn fixed_at(self, position: Position) -> Self {
        // At 0 the handle has seen nothing, and a removal rests on nothing.
        let is_free = position == Position::ZERO || self.remaining().iter().any(|it| it.removal().is_some());
        if self.fence.is_some() || is_free {
            return self;
        }
        // These look at the conversation as it is now, so an edit since cannot mislead them.
        let looks_again =
            self.precondition.is_some() || matches!(self.policy, Policy::Atomic(Expect::Position(_)));
        let is_a_reply =
            self.remaining().iter().any(|it| matches!(it.finished_body(), None | Some(Body::Message(_))));
        let basis = if is_a_reply && !looks_again { Basis::Question } else { Basis::Conversation };
        self.fenced_by(Arc::new(Fence::new(position, basis)))
    }

    /// Has a check run first, once the earlier jobs for its conversations are answered. Its error ends the job.
    pub fn provided(mut self, precondition: Precondition) -> Self {
        self.precondition = Some(precondition);
        self
    }

    /// Refuses the job if one of its events would reach out of a scope.
    pub fn within(self, scope: &Scope) -> Result<Self, Refusal> {
        self.submissions.iter().filter_map(Submission::new_event).try_for_each(|event| scope.admit(event))?;
        Ok(self)
    }

    fn bytes(&self) -> usize {
        self.submissions.iter().map(Submission::bytes).sum()
    }

    pub(super) fn pending<T: Send + 'static>(
        &mut self,
        finish: impl FnOnce(Answers) -> Result<T> + Send + 'static,
    ) -> Pending<T> {
        let (pending, reply) = Pending::new(|finished: Answered| finish(finished.answers));
        self.reply = Some(reply);
        pending
    }

    /// The submissions that have no answer yet.
    pub(super) fn remaining(&self) -> &[Submission] {
        &self.submissions[self.answers.len()..]
    }

    /// The conversations in whose order of jobs it has a place.
    pub(super) fn conversations(&self) -> &HashSet<ConversationId> {
        self.conversations.get_or_init(|| {
            let written = self.submissions.iter().map(Submission::conversation);
            let parents = self.submissions.iter().filter_map(Submission::fork).map(|fork| &fork.parent);
            // A flush has no events, and still comes after its recording's text.
            let recorded = self.recording.iter().map(|recording| &recording.conversation);
            written.chain(parents).chain(recorded).cloned().collect()
        })
    }

    pub(super) fn is_unawaited_text(&self) -> bool {
        self.role == RecordingRole::Text && self.reply.is_none()
    }

    pub(super) fn is_ready(&self) -> bool {
        matches!(self.stage, JobStage::Ready)
    }

    pub(super) fn is_done(&self) -> bool {
        matches!(self.stage, JobStage::Done | JobStage::LostText)
    }

    /// Its recording, if this job has failed it unheard.
    pub(super) fn lost_recording(&self) -> Option<&Arc<Recording>> {
        self.recording.as_ref().filter(|_| matches!(self.stage, JobStage::LostText))
    }

    pub(super) fn retry_at(&self) -> Option<Instant> {
        if let JobStage::BackingOff(until) = self.stage { Some(until) } else { None }
    }

    /// The failure of an earlier job of its recording.
    pub(super) fn earlier_failure(&self) -> Option<&Error> {
        self.recording.as_ref()?.failure()
    }

    pub(super) fn wait_for_load(&mut self) -> Responder<Loaded> {
        let (reply, receiver) = oneshot::channel();
        self.stage = JobStage::Loading(receiver);
        self.loads += 1;
        reply
    }

    /// The turn lasts until the answer is dropped.
    pub(super) fn wait_for_turn_to_end(&mut self) -> Responder<()> {
        let (end, receiver) = oneshot::channel();
        self.stage = JobStage::InTurn(receiver);
        end
    }

    /// Takes a commit that may or may not have stored its events with these answers. It stays ready for another,
    /// unless it has had too many.
    pub(super) fn doubt(&mut self, doubt: &Doubt, answers: &Answers) {
        let may_try_again = self.repeat.note(doubt, answers);
        if !may_try_again {
            self.finish(Err(Error::OutcomeUnknown(doubt.clone())));
        }
    }

    /// Tries again soon, and the less often the longer it has waited. After `timeout` it fails.
    pub(super) fn back_off(&mut self, locked: &ConversationId, timeout: Duration) {
        let waited = self.waiting_since.elapsed();
        if waited >= timeout {
            return self.finish(Err(Error::Busy(format!("another writer of the conversation `{locked}`"))));
        }
        let pause = (waited / 4).clamp(Duration::from_micros(500), Duration::from_millis(50));
        self.stage = JobStage::BackingOff(Instant::now() + pause);
    }

    /// Ends its wait if that is over, and gives the indexes that a worker has got for it.
    pub(super) fn resume(&mut self) -> Vec<IndexGuard> {
        match &mut self.stage {
            JobStage::BackingOff(until) if *until <= Instant::now() => self.stage = JobStage::Ready,
            JobStage::Loading(receiver) => match receiver.try_recv() {
                Ok(None) => {}
                Ok(Some(Ok(Loaded { indexes, inherited, checked_at }))) => {
                    self.stage = JobStage::Ready;
                    self.inherited = inherited;
                    if let Some(seen) = checked_at {
                        self.fence.get_or_insert_with(|| Arc::new(Fence::new(seen, Basis::Conversation)));
                    }
                    return indexes;
                }
                Ok(Some(Err(error))) => self.finish(Err(error)),
                Err(oneshot::Canceled) => self.finish(Err(unanswered())),
            },
            JobStage::InTurn(end) => match end.try_recv() {
                Ok(None) => {}
                Ok(Some(_)) | Err(oneshot::Canceled) => self.stage = JobStage::Done,
            },
            _ => {}
        }
        Vec::new()
    }

    /// Takes further answers, which are durable, and replies once there are enough.
    pub(super) fn answer(&mut self, mut answers: Answers) {
        self.repeat.settle(&mut answers);
        let goes_on = matches!(self.policy, Policy::Each(OnRefusal::Continue));
        let stops = !goes_on && answers.last().is_some_and(Result::is_err);
        if self.answers.is_empty() {
            self.answers = answers;
        } else {
            self.answers.extend(answers);
        }
        if stops || self.remaining().is_empty() {
            let answers = std::mem::take(&mut self.answers);
            return self.finish(Ok(answers));
        }
        self.waiting_since = Instant::now();
        self.loads = 0;
        self.inherited = None;
    }

    pub(super) fn finish(&mut self, result: Result<Answers>) {
        assert!(!self.is_done(), "a job is answered once");
        self.stage = JobStage::Done;
        let result =
            result.map_err(|error| self.repeat.error(error, self.remaining().first().map(Submission::id)));
        if let (Some(taker), Err(error)) = (self.turn_taker.take(), &result) {
            taker(Err(error.clone()));
        }
        if let Some(recording) = &self.recording {
            recording.queued_bytes.fetch_sub(self.bytes(), Ordering::Relaxed);
            let failure = match result.as_deref() {
                Err(error) => Some(error.clone()),
                Ok([.., Err(refusal)]) if self.role == RecordingRole::Text => Some(refusal.clone().into()),
                Ok(_) => None,
            };
            if let Some(failure) = failure {
                // Text that was meant for a deleted or rewound history is no loss.
                let is_loss = !matches!(&failure, Error::Refused(refusal) if Fence::has_refused(refusal));
                let is_first = recording.fail(failure);
                if self.reply.is_some() {
                    recording.report_failure();
                } else if is_first && is_loss {
                    self.stage = JobStage::LostText;
                }
            }
        }
        let Some(caller) = self.reply.take() else { return };
        self.answers.clear();
        match result {
            Ok(answers) => {
                let reply = Reply::new(caller, answers, std::mem::take(&mut self.submissions));
                if self.is_waited_for { self.unsent = Some(reply) } else { reply.send() }
            }
            // The caller may have dropped its end.
            Err(error) => drop(caller.send(Err(error))),
        }
    }

    /// Ends it after a panic. Its recording fails too, or later text would hide the hole.
    pub(super) fn abandon(&mut self) {
        self.finish(Err(unanswered()));
    }
}
