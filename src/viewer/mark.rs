//! The events between messages that a reader should be told of.

use serde::Serialize;

use super::excerpt::short;
use crate::scope::Scope;
use crate::{AgentRun, Body, ConversationId, Decision, Position, Record, RunFact, RunOutcome};

#[derive(Debug, Serialize)]
pub(super) struct Marker {
    pub position: Position,
    #[serde(flatten)]
    pub kind: MarkerKind,
}

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub(super) enum MarkerKind {
    /// All before it is the parent's.
    Fork {
        /// `None` if it is outside the scope.
        parent: Option<ConversationId>,
    },
    Rewind,
    /// One message was hidden, and the later ones stay.
    Hidden,
    /// All before it was deleted, and the ID was then used again.
    Deleted,
    /// Secrets were masked in earlier events.
    Redacted {
        reason: Option<String>,
        by: Option<String>,
    },
    /// A run that another run started.
    SubRun {
        agent: String,
    },
    /// A run that ended in any way but well.
    RunEnded {
        outcome: RunOutcome,
        reason: Option<String>,
    },
    CancellationRequested {
        by: Option<String>,
    },
    ApprovalRequested,
    Decided {
        decision: Decision,
    },
}

impl Marker {
    pub fn of(record: &Record, scope: &Scope) -> Option<Self> {
        let kind = match record.event.body() {
            Body::Fork(fork) => MarkerKind::Fork { parent: scope.relative(&fork.parent) },
            Body::Rewind(_) | Body::Pop(_) => MarkerKind::Rewind,
            Body::Hide(_) => MarkerKind::Hidden,
            Body::Session(session) if session.type_name().ends_with("revert.committed") => MarkerKind::Rewind,
            // The record that closes a redaction names no lines, and tells a reader nothing new.
            Body::Redacted(redacted) if !redacted.lines.is_empty() => {
                MarkerKind::Redacted { reason: shortened(&redacted.reason), by: shortened(&redacted.by) }
            }
            Body::AgentRun(run) => of_run(run)?,
            _ => return None,
        };
        Some(Self { position: record.position, kind })
    }
}

fn shortened(text: &Option<String>) -> Option<String> {
    text.as_deref().map(|text| short(text).to_owned())
}

fn of_run(run: &AgentRun) -> Option<MarkerKind> {
    match &run.fact {
        RunFact::Started { agent_id, .. } if run.parent_run_id.is_some() => {
            Some(MarkerKind::SubRun { agent: short(agent_id).into() })
        }
        RunFact::Finished { outcome, reason_code } if *outcome != RunOutcome::Completed => {
            Some(MarkerKind::RunEnded { outcome: *outcome, reason: reason_code.clone() })
        }
        RunFact::CancellationRequested { .. } => {
            Some(MarkerKind::CancellationRequested { by: shortened(&run.by) })
        }
        RunFact::InterventionRequested(_) => Some(MarkerKind::ApprovalRequested),
        RunFact::InterventionReceived { decision, .. } => Some(MarkerKind::Decided { decision: *decision }),
        _ => None,
    }
}
