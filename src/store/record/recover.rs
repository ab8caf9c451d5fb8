//! Runs that a crash left open: finding them, and then resuming or closing them.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;

use super::run::Run;
use crate::error::{Error, Result};
use crate::event::{
    Body, ConversationId, FamilyKey, MessageId, Position, Refusal, RefusalCode, RunId, RunOutcome, Timestamp,
    ToolCallId,
};
use crate::lifecycle::{Rules, RunState};
use crate::projection::INTERRUPTED;
use crate::store::conversation::{Conversation, Extent, or_nothing};
use crate::store::engine::commit::{Job, Policy, Submission, only_receipt};
use crate::store::handle::Store;
use crate::store::mode::Mode;

/// A run that has events and no end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct OpenRun {
    /// The run.
    pub run_id: RunId,
    /// Whether it has asked for a decision that has not come.
    pub awaits_intervention: bool,
    /// Its messages that have not ended.
    pub open_messages: Vec<MessageId>,
    /// Its calls that have no result. Their tools may or may not have run.
    pub pending_calls: Vec<ToolCallId>,
}

impl OpenRun {
    fn new(run_id: RunId, state: &RunState) -> Self {
        let unanswered = state.calls.iter().filter(|(_, call)| !call.answered);
        Self {
            run_id,
            awaits_intervention: state.agent.awaits_intervention,
            open_messages: state.open_messages().cloned().collect(),
            pending_calls: unanswered.map(|(id, _)| id.clone()).collect(),
        }
    }

    fn all(rules: &Rules) -> Vec<Self> {
        rules.open_runs().iter().map(|(id, state)| Self::new(*id, state)).collect()
    }

    /// The open runs, but for those that await an intervention and the runs that those are part of.
    fn abandoned(rules: &Rules) -> Vec<Self> {
        let open = rules.open_runs();
        let mut spared = HashSet::new();
        for (id, _) in open.iter().filter(|(_, run)| run.agent.awaits_intervention) {
            let mut next = Some(*id);
            while let Some(id) = next
                && spared.insert(id)
            {
                next = open.get(&id).and_then(|run| run.agent.parent);
            }
        }
        Self::all(rules).into_iter().filter(|run| !spared.contains(&run.run_id)).collect()
    }
}

impl<M: Mode> Conversation<M> {
    /// The runs that are open now, or that were at the position of [`at`](Self::at). A conversation with no events
    /// has none.
    pub fn open_runs(&self) -> M::Answer<Vec<OpenRun>> {
        self.run(|chat| {
            let engine = chat.engine()?;
            let Extent { history, last } = match chat.history() {
                Err(Error::NotFound(_) | Error::Erased(_)) => return Ok(Vec::new()),
                extent => extent?,
            };
            if chat.horizon() >= history.end() {
                return engine.indexes.read(chat.whole_id(), |index, _| Ok(OpenRun::all(index.rules())));
            }
            Ok(OpenRun::all(&engine.indexes.rules_at(history, last)?))
        })
    }

    /// Picks an open run up again. [`Run::reply`] then gives its open messages.
    ///
    /// # Errors
    /// `run_terminated` unless the run is open.
    pub fn resume_run(&self, id: RunId) -> M::Answer<Run<M>> {
        self.run(move |chat| {
            let indexes = &chat.engine()?.indexes;
            let (is_open, seen) = indexes.read(chat.whole_id(), |index, _| {
                Ok((index.rules().open_runs().contains_key(&id), index.end.position))
            })?;
            if !is_open {
                return Err(
                    Refusal::new(RefusalCode::RunTerminated, format!("the run {id} is not open")).into()
                );
            }
            // Its question is the one that it began with. A producer of its own events need not have told of a start.
            let chat = chat.at(Position::MAX);
            let start = chat.family(&FamilyKey::Agent(id))?.next().transpose()?;
            Ok(Run::new(&chat.with_mode(), id).begun_at(start.map_or(seen, |record| record.position)))
        })
    }

    /// Ends every open run and its open messages as failed, with the reason `interrupted`, and gives their IDs. One
    /// that was asked to stop ends as cancelled. It is one atomic batch, durable on return.
    ///
    /// # Errors
    /// `position_conflict` if somebody wrote meanwhile, which suggests that a run is alive after all.
    pub fn recover(&self) -> M::Answer<Vec<RunId>> {
        self.run_in_turn(|chat| {
            let open =
                chat.read_index(|index, _, _| Ok(Endings::of(OpenRun::all(index.rules()), index.rules())));
            or_nothing(open.and_then(|(runs, history)| chat.end_runs(runs, history.end())))
        })
    }
}

/// Some open runs, and the events that end them.
struct Endings {
    runs: Vec<RunId>,
    events: Vec<Body>,
}

impl Endings {
    fn of(runs: Vec<OpenRun>, rules: &Rules) -> Self {
        let runs = Vec::from_iter(runs.into_iter().map(|run| run.run_id));
        let events = runs.iter().flat_map(|run| {
            let reason =
                if rules.open_runs()[run].agent.is_asked_to_stop { RunOutcome::STOPPED } else { INTERRUPTED };
            rules.ending(*run, RunOutcome::of_reason(reason), reason)
        });
        Self { events: events.collect(), runs }
    }
}

impl Conversation {
    fn end_runs(&self, Endings { runs, events }: Endings, expected: Position) -> Result<Vec<RunId>> {
        if !runs.is_empty() {
            let submissions = Submission::of_new_facts(self.whole_id(), events);
            self.submit(submissions.map(|all| Job::new(all, Policy::Atomic(expected.into()))), only_receipt)?;
        }
        Ok(runs)
    }
}

impl Store {
    /// [Recovers](Conversation::recover) each conversation that nobody has written to for that long, and gives the
    /// runs that it closed. It spares runs that await an intervention, with the runs that they are part of.
    pub fn recover_idle(&self, idle: Duration) -> Result<Vec<(ConversationId, RunId)>> {
        let mut tips = Vec::from_iter(self.scoped(|engine| engine.log.census(&self.scope, Err))?);
        tips.sort_unstable_by_key(|(_, tip)| tip.stamp.commit);
        let now = Timestamp::now();
        let mut closed = Vec::new();
        for (mut id, tip) in tips {
            if tip.stamp.age(now) < idle {
                continue;
            }
            let runs = self.scoped(|engine| {
                engine
                    .indexes
                    .read(&id, |index, _| Ok(Endings::of(OpenRun::abandoned(index.rules()), index.rules())))
            })?;
            self.scope.shorten(&mut id);
            match self.conversation(&id)?.end_runs(runs, tip.end.position) {
                // It has come back to life.
                Err(Error::Refused(refusal)) if refusal.code() == RefusalCode::PositionConflict => {}
                runs => closed.extend(runs?.into_iter().map(|run| (id.clone(), run))),
            }
        }
        Ok(closed)
    }
}
