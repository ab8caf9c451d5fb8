//! Decides what becomes of each queued job in the next commit, and gathers the indexes that it will be judged against.
//!
//! A plan changes no job. So after a conflict the committer simply plans again, knowing one obstacle more.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::inheritance::{Inheritance, Vouchers};
use super::job::{Job, Policy};
use super::load::Load;
use super::submission::{Removal, Submission};
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Fork, Position, Refusal, RefusalCode};
use crate::log::{Append, History, Link, Origin};
use crate::views::{ConversationIndex, IndexCache, IndexGuard, Views};

/// A commit takes no further event once it has this many bytes, unless that would split an atomic batch.
const COMMIT_BYTES: usize = 4 << 20;
/// It also has to keep the indexes of all its conversations in memory.
const COMMIT_CONVERSATIONS: usize = 2048;

/// What an attempt at this commit has found out about a conversation.
pub(super) enum Obstacle {
    /// Its index needs more work than the committer may do.
    Stale,
    /// Another writer holds it.
    Locked,
    Unreadable(Error),
}

#[derive(Default)]
pub(super) struct CommitPlan {
    /// In the order of the queue. A job with no step stays as it is.
    pub steps: Vec<PlannedJob>,
    /// The conversations of the events that are to be judged.
    pub conversations: HashSet<ConversationId>,
    /// If the first event starts a fork, or else what is wrong with it.
    pub fork: Option<Result<NewFork, Refusal>>,
    /// Those of the conversations in which an event may hide messages.
    edited: HashSet<ConversationId>,
    bytes: usize,
    is_closed: bool,
}

pub(super) struct NewFork {
    /// Keeps its parent from being erased or redacted meanwhile.
    pub comparison: Append,
    pub vouchers: Vouchers,
}

pub(super) struct PlannedJob {
    /// Its number in the queue.
    pub job: usize,
    pub action: Action,
}

pub(super) enum Action {
    /// Judge so many of its remaining events.
    Judge(usize),
    Load(Box<Load>),
    BeginTurn,
    BackOff(ConversationId),
    Fail(Error),
}

pub(super) struct Planner<'a> {
    pub views: &'a Views,
    pub cache: &'a Arc<IndexCache>,
    /// The indexes that this commit holds.
    pub indexes: HashMap<ConversationId, IndexGuard>,
    pub obstacles: HashMap<ConversationId, Obstacle>,
}

impl Planner<'_> {
    pub fn plan(&mut self, jobs: &[Job]) -> CommitPlan {
        self.indexes.retain(|_, index| !index.is_detached());
        let mut plan = CommitPlan::default();
        // No job may overtake a waiting one that shares a conversation with it.
        let mut held_up = HashSet::<&ConversationId>::default();
        for (number, job) in jobs.iter().enumerate().filter(|(_, job)| !job.is_done()) {
            let is_held_up = !held_up.is_empty() && job.conversations().iter().any(|id| held_up.contains(id));
            if is_held_up || !job.is_ready() {
                held_up.extend(job.conversations());
                continue;
            }
            let count = plan.room_for(job);
            if count == 0 && !job.remaining().is_empty() {
                break;
            }
            let submissions = &job.remaining()[..count];
            let action = self.action(&mut plan, job, submissions).unwrap_or_else(Action::Fail);
            match action {
                Action::Judge(_) => plan.take(job, submissions),
                Action::Load(_) | Action::BeginTurn | Action::BackOff(_) => {
                    held_up.extend(job.conversations())
                }
                Action::Fail(_) => {}
            }
            plan.steps.push(PlannedJob { job: number, action });
            if plan.is_closed {
                break;
            }
        }
        plan
    }

    fn action(&mut self, plan: &mut CommitPlan, job: &Job, submissions: &[Submission]) -> Result<Action> {
        if let Some(error) = job.earlier_failure() {
            return Err(error.clone());
        }
        if job.turn_taker.is_some() {
            return Ok(Action::BeginTurn);
        }
        if job.precondition.is_some() {
            return Ok(Action::Load(Box::default()));
        }
        let named: HashSet<_> = submissions.iter().map(Submission::conversation).collect();
        let mut needed = Vec::from_iter(named.into_iter().filter(|id| !plan.conversations.contains(id)));
        needed.sort_unstable();
        let fork = submissions.first().and_then(Submission::fork);
        for conversation in needed.iter().copied().chain(fork.map(|fork| &fork.parent)) {
            match self.obstacles.get(conversation) {
                Some(Obstacle::Locked) => return Ok(Action::BackOff(conversation.clone())),
                Some(Obstacle::Unreadable(error)) => return Err(error.clone()),
                Some(Obstacle::Stale) | None => {}
            }
        }
        let judge = Action::Judge(submissions.len());

        if submissions.first().is_some_and(Submission::needs_no_index) {
            // No index is loaded, so a conversation can be removed however long or damaged it is.
            let erases = matches!(submissions[0].removal(), Some(Removal::Erase { .. }));
            for conversation in needed {
                let index = match self.views.log.tip(conversation)? {
                    Some(tip) => ConversationIndex::blank(conversation, &tip),
                    None if erases => return Err(Error::NotFound(conversation.clone())),
                    None => ConversationIndex::new(conversation),
                };
                self.hold(IndexGuard::detached(index));
            }
            return Ok(judge);
        }

        let mut fork_refusal = None;
        if let Some(fork) = fork
            && let child = submissions[0].conversation()
            && self.views.log.tip(child)?.is_none()
        {
            match (self.inherit(child, fork)?, &job.inherited) {
                (Ok(inheritance), Some(loaded)) if loaded.is_of(&inheritance) => {
                    self.hold(IndexGuard::detached(loaded.index.clone()));
                    // An export has the fork's own records.
                    let vouchers = if submissions[0].is_restored() {
                        Vouchers::default()
                    } else {
                        loaded.vouchers.clone()
                    };
                    let History { conversation, tip, .. } = inheritance.parent;
                    let comparison = Append::new(conversation, tip.end, Origin::Root, tip.end);
                    plan.fork = Some(Ok(NewFork { comparison, vouchers }));
                    return Ok(judge);
                }
                (Ok(inheritance), _) => {
                    return Ok(Action::Load(Box::new(Load {
                        inheritance: Some(inheritance),
                        ..Load::default()
                    })));
                }
                (Err(refusal), _) => fork_refusal = Some(refusal),
            }
        }

        let conversations = self.take_indexes(needed)?;
        if !conversations.is_empty() {
            return Ok(Action::Load(Box::new(Load { conversations, ..Load::default() })));
        }
        if let (Some(fence), Some(first)) = (&job.fence, submissions.first())
            && fence.needs_a_look(&self.indexes[first.conversation()])
        {
            let conversations = vec![first.conversation().clone()];
            return Ok(Action::Load(Box::new(Load {
                conversations,
                fence: Some(fence.clone()),
                ..Load::default()
            })));
        }
        if let Some(refusal) = fork_refusal {
            plan.fork = Some(Err(refusal));
        }
        Ok(judge)
    }

    pub fn hold(&mut self, index: IndexGuard) {
        self.indexes.insert(index.conversation.clone(), index);
    }

    /// Takes the indexes that are ready, and gives the conversations whose indexes are not.
    fn take_indexes(&mut self, conversations: Vec<&ConversationId>) -> Result<Vec<ConversationId>> {
        let mut unready = Vec::new();
        let mut cold = Vec::new();
        for conversation in conversations {
            if self.obstacles.contains_key(conversation) {
                unready.push(conversation.clone());
            } else if !self.indexes.contains_key(conversation) {
                match self.cache.try_take(conversation) {
                    Some(index) if index.is_loaded => self.hold(index),
                    Some(index) => cold.push(index),
                    None => unready.push(conversation.clone()),
                }
            }
        }
        if cold.is_empty() {
            return Ok(unready);
        }
        // A new conversation has nothing to load, and a bulk load brings thousands.
        let ends = self.views.log.ends(&Vec::from_iter(cold.iter().map(|index| &index.conversation)))?;
        for (mut index, end) in cold.into_iter().zip(ends) {
            if end == Link::default() {
                index.is_loaded = true;
                self.hold(index);
            } else {
                unready.push(index.conversation.clone());
            }
        }
        Ok(unready)
    }

    /// Checks a fork against its parent.
    fn inherit(&self, child: &ConversationId, fork: &Fork) -> Result<Result<Inheritance, Refusal>> {
        let Fork { parent, position, head } = fork;
        let invalid =
            |field, reason: String| Ok(Err(Refusal::new(RefusalCode::ForkInvalid, reason).in_field(field)));
        let history = match History::open_live(&self.views.log, parent) {
            Err(Error::NotFound(_) | Error::Erased(_)) => {
                return invalid("event.parent", format!("there is no conversation `{parent}` to fork"));
            }
            history => history?,
        };
        let end = history.tip.end;
        if *position > end.position {
            return invalid(
                "event.position",
                format!("`{parent}` ends at position {}, before {position}", end.position),
            );
        }
        if history.floor() > Position::ZERO && *position <= history.floor() {
            return invalid(
                "event.position",
                format!("`{parent}` was deleted at position {}", history.floor()),
            );
        }
        let forked = history.clone().forked(child, *position)?;
        if forked.tip.end.head != *head {
            return invalid("event.head", format!("`{parent}` has another head at position {position}"));
        }
        Ok(Ok(Inheritance { parent: history, fork: forked }))
    }
}

impl CommitPlan {
    /// How many of a job's remaining events fit.
    fn room_for(&self, job: &Job) -> usize {
        let remaining = job.remaining();
        let is_empty = self.conversations.is_empty();
        let reshapes = remaining.first().is_some_and(Submission::reshapes_history);
        if reshapes && !is_empty {
            return 0;
        }
        // A fence goes by the index, which hears of an edit only once that is durable.
        if job.fence.is_some() && remaining.first().is_some_and(|it| self.edited.contains(it.conversation()))
        {
            return 0;
        }
        if let Policy::Atomic(_) = job.policy {
            let has_room = self.bytes < COMMIT_BYTES && self.conversations.len() < COMMIT_CONVERSATIONS;
            return if has_room { remaining.len() } else { 0 };
        }
        if reshapes {
            let removals = remaining.iter().take_while(|next| next.needs_no_index());
            return removals.take(COMMIT_CONVERSATIONS).count().max(1);
        }
        let mut bytes = self.bytes;
        let mut added = HashSet::default();
        for (count, submission) in remaining.iter().enumerate() {
            let conversations = self.conversations.len() + added.len();
            if bytes >= COMMIT_BYTES || conversations >= COMMIT_CONVERSATIONS || submission.reshapes_history()
            {
                return count;
            }
            bytes += submission.bytes();
            // The last one's conversation need not be counted, which spares a single event the set.
            if count + 1 < remaining.len() && !self.conversations.contains(submission.conversation()) {
                added.insert(submission.conversation());
            }
        }
        remaining.len()
    }

    fn take(&mut self, job: &Job, submissions: &[Submission]) {
        for submission in submissions {
            self.bytes += submission.bytes();
            self.is_closed |= submission.reshapes_history();
            if submission.finished_body().is_some_and(Body::may_hide) {
                self.edited.insert(submission.conversation().clone());
            }
            if !self.conversations.contains(submission.conversation()) {
                self.conversations.insert(submission.conversation().clone());
            }
        }
        // A later job could otherwise overtake the rest of this one.
        self.is_closed |= submissions.len() < job.remaining().len();
    }
}
