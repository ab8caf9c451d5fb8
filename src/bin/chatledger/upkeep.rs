//! The commands that change a store other than by appending, and the one that copies it.

use std::path::PathBuf;
use std::time::Duration;

use chatledger::api::{self, ClosedRun, Operation};
use chatledger::{ConversationId, Store};
use indicatif::DecimalBytes;

use crate::args::{EraseArgs, ViewArgs};
use crate::failure::Outcome;
use crate::terminal::{Terminal, count};

pub fn fork(store: &Store, parent: ViewArgs, to: ConversationId, terminal: &mut Terminal) -> Outcome {
    let anchor = api::ForkConversation {
        conversation_id: parent.id.clone(),
        to: to.clone(),
        at: parent.at.map(Into::into),
    }
    .run(store)?;
    // The fork's own first event comes after those that it shares.
    let shared = count(anchor.position.get() - 1, "event");
    terminal.done(format_args!("`{to}` shares {shared} with `{}`.", parent.id), &anchor)
}

pub fn recover(
    store: &Store,
    ids: Vec<ConversationId>,
    idle: Option<Duration>,
    terminal: &mut Terminal,
) -> Outcome {
    let idle_ms = idle.map(|idle| u64::try_from(idle.as_millis()).unwrap_or(u64::MAX));
    let answer = api::Recover { ids, idle_ms }.run(store)?;
    if !terminal.wants_json {
        for ClosedRun { conversation_id, run_id } in &answer.closed {
            terminal.line(format_args!("{conversation_id}: closed the run {run_id}"))?;
        }
        terminal.flush()?;
    }
    terminal.done(format_args!("Closed {}.", count(answer.closed.len(), "open run")), &answer)
}

pub fn rebuild(store: &Store, terminal: &mut Terminal) -> Outcome {
    let stats = api::Rebuild {}.run(store)?;
    let conversations = count(stats.conversations, "conversation");
    terminal.done(format_args!("Rebuilt the views of {conversations}."), &stats)
}

pub fn compact(store: &Store, terminal: &mut Terminal) -> Outcome {
    let before = DecimalBytes(api::ReadStats {}.run(store)?.log_bytes);
    let stats = api::Compact {}.run(store)?;
    let after = DecimalBytes(stats.log_bytes);
    terminal.done(format_args!("The log took {before}, and now takes {after}."), &stats)
}

/// Opening the store has done the work.
pub fn migrate(store: &Store, terminal: &mut Terminal) -> Outcome {
    let stats = api::ReadStats {}.run(store)?;
    let (events, bytes) = (count(stats.events, "event"), DecimalBytes(stats.log_bytes));
    terminal.done(format_args!("The store is in the present format, with {events} in {bytes}."), &stats)
}

pub fn erase(store: &Store, args: EraseArgs, terminal: &mut Terminal) -> Outcome {
    let EraseArgs { chosen, all, with_forks, reason, by } = args;
    let answer = api::Erase { ids: chosen.ids, labels: chosen.labels.into(), all, with_forks, reason, by }
        .run(store)?;
    if !terminal.wants_json {
        answer.erased.iter().try_for_each(|id| terminal.line(id))?;
        terminal.flush()?;
    }
    terminal.done(format_args!("Erased {}.", count(answer.erased.len(), "conversation")), &answer)
}

pub fn backup(store: &Store, dir: PathBuf, terminal: &mut Terminal) -> Outcome {
    let answer = api::Backup { dir }.run(store)?;
    terminal.done(format_args!("Copied the store to {}.", answer.backup), &answer)
}
