//! Runs that a crash left open: finding them, and then resuming or closing them.

use std::time::Duration;

use serde::Serialize;

use super::commit::{Job, Kind};
use super::{Conversation, Pending, Run, Store};
use crate::error::{Error, Result};
use crate::event::{
    AgentRun, Body, Content, ContentFact, ConversationId, MessageId, Position, Refusal, RefusalCode, RunFact,
    RunId, RunOutcome, Timestamp, ToolCallId,
};
use crate::lifecycle::RunState;
use crate::log::Commit;

const REASON_CODE: &str = "interrupted";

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
    fn new((&run_id, state): (&RunId, &RunState)) -> Self {
        Self {
            run_id,
            awaits_intervention: state.agent.awaits_intervention,
            open_messages: state.open_messages().cloned().collect(),
            pending_calls: state
                .calls
                .iter()
                .filter(|(_, call)| !call.answered)
                .map(|(id, _)| id.clone())
                .collect(),
        }
    }

    fn ending(&self) -> impl Iterator<Item = Body> {
        let failed = |id: &MessageId| {
            Content::new(self.run_id, id.clone(), 0, ContentFact::Failed { reason_code: REASON_CODE.into() })
                .into()
        };
        let fact = RunFact::Finished { outcome: RunOutcome::Failed, reason_code: Some(REASON_CODE.into()) };
        self.open_messages.iter().map(failed).chain([AgentRun::new(self.run_id, 0, fact).into()])
    }
}

impl Conversation {
    /// The runs that are open now. A conversation with no events has none.
    pub fn open_runs(&self) -> Result<Vec<OpenRun>> {
        Ok(self.inspect()?.0)
    }

    fn inspect(&self) -> Result<(Vec<OpenRun>, Position)> {
        let read = |index: &mut crate::views::Index| {
            Ok((index.rules.open_runs().iter().map(OpenRun::new).collect(), index.end.position))
        };
        self.store.engine().with_index(self.id(), read)
    }

    /// Picks an open run up again. [`Run::reply`] then gives its open messages.
    ///
    /// # Errors
    /// `run_terminated` unless the run is open.
    pub fn resume_run(&self, id: RunId) -> Result<Run> {
        if self.open_runs()?.iter().all(|run| run.run_id != id) {
            return Err(Refusal::new(RefusalCode::RunTerminated, format!("the run {id} is not open")).into());
        }
        Ok(Run::new(self, id))
    }

    /// Ends every open run and its open messages as failed, with the reason `interrupted`, and gives their IDs.
    /// It is one atomic batch, durable on return.
    ///
    /// # Errors
    /// `position_conflict` if somebody wrote meanwhile, which suggests that a run is alive after all.
    pub fn recover(&self) -> Result<Vec<RunId>> {
        self.history()?;
        let (runs, position) = self.inspect()?;
        self.close(&runs, position)
    }

    fn close(&self, runs: &[OpenRun], position: Position) -> Result<Vec<RunId>> {
        let chat = Conversation::<super::Blocking>::new(self.store.clone(), self.id().clone());
        let offers = runs.iter().flat_map(OpenRun::ending).map(|body| chat.intent(None, body)).collect();
        if !runs.is_empty() {
            self.submit(Job::new(offers, Kind::Atomic(position.into())), Pending::only_receipt)?;
        }
        Ok(runs.iter().map(|run| run.run_id).collect())
    }
}

impl Store {
    /// [Recovers](Conversation::recover) each conversation that nobody has written to for that long, and gives the
    /// runs that it closed. It spares runs that await an intervention, with the runs that they are part of.
    pub fn recover_idle(&self, idle: Duration) -> Result<Vec<(ConversationId, RunId)>> {
        let (now, mut closed) = (Timestamp::now().millis(), Vec::new());
        for (id, tip) in self.engine().log.tips(Commit::default())? {
            if u128::try_from(now - tip.stamp.recorded_at.millis()).unwrap_or(0) < idle.as_millis() {
                continue;
            }
            let runs = self.engine().with_index(&id, |index| {
                let (open, mut spared) = (index.rules.open_runs(), std::collections::HashSet::new());
                for (id, _) in open.iter().filter(|(_, run)| run.agent.awaits_intervention) {
                    let mut next = Some(*id);
                    while let Some(id) = next.filter(|id| spared.insert(*id)) {
                        next = open.get(&id).and_then(|run| run.agent.parent);
                    }
                }
                Ok(open.iter().filter(|(id, _)| !spared.contains(id)).map(OpenRun::new).collect::<Vec<_>>())
            })?;
            match Conversation::new(self.clone(), id.clone()).close(&runs, tip.end.position) {
                Err(Error::Refused(refusal)) if refusal.code() == RefusalCode::PositionConflict => {}
                runs => closed.extend(runs?.into_iter().map(|run| (id.clone(), run))),
            }
        }
        Ok(closed)
    }
}
