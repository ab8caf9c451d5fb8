//! The commands that check a store, or save what is left of one.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

use chatledger::api::{self, Operation};
use chatledger::{Anchor, Audit, ConversationId, Proof, Report, Store};

use crate::args::{Chosen, VerifyArgs};
use crate::failure::{ExitStatus, Failure, Outcome};
use crate::storage::Storage;
use crate::terminal::{Terminal, count};

pub fn anchor(store: &Store, chosen: Chosen, terminal: &mut Terminal) -> Outcome {
    let anchors = api::Anchors { ids: chosen.ids, labels: chosen.labels.into() }.run(store)?;
    anchors.iter().try_for_each(|anchor| terminal.json(anchor))
}

pub fn prove(
    store: &Store,
    conversation_id: ConversationId,
    message_ids: Vec<String>,
    at: Option<u64>,
    terminal: &mut Terminal,
) -> Outcome {
    terminal.json(&api::Prove { conversation_id, at, message_ids }.run(store)?)
}

pub fn verify(storage: &mut Storage, args: VerifyArgs, terminal: &mut Terminal) -> Outcome {
    let VerifyArgs { anchor, allow_removals, views, strict, proof } = args;
    let anchors = anchor.as_deref().map(read_anchors).transpose()?.unwrap_or_default();
    if let Some(path) = proof {
        return verify_proof(&path, anchors, terminal);
    }
    let request = api::Verify { anchors, views, strict, allow_removals };
    let verified = match storage.open_with(|options| options.read_only(true)) {
        Ok(store) => request.run_as(store.audit().mark_damaged(true))?,
        // The files of a store that is too damaged to open can still be audited.
        Err(cannot_open) => {
            let Ok(dir) = storage.dir() else { return Err(cannot_open) };
            request.run_as(Audit::open_with(dir, storage.options.clone())?)?
        }
    };
    let mut verdict = format!("Verified {}", contents(&verified.report));
    if verified.report.ok && verified.checked_anchors > 0 {
        verdict += &format!(", with {}", count(verified.checked_anchors, "matching anchor"));
    }
    conclude(&verified.report, &verdict, terminal)
}

fn verify_proof(path: &Path, anchors: Vec<Anchor>, terminal: &mut Terminal) -> Outcome {
    let file = File::open(path).map_err(|error| Failure::of_argument(path, error))?;
    let failed = |why: &dyn Display| ExitStatus::Storage.because(format!("{}: {why}", path.display()));
    let proof = Proof::read(file).map_err(|error| failed(&error))?;
    let proved = api::VerifyProof { proof, anchors }.check().map_err(|error| failed(&error))?;
    proved.iter().try_for_each(|record| terminal.raw(record.event.as_json()))
}

fn read_anchors(path: &Path) -> Outcome<Vec<Anchor>> {
    let file = File::open(path).map_err(|error| Failure::of_argument(path, error))?;
    let anchors = Anchor::read_all(file).map_err(|error| Failure::of_argument(path, error))?;
    // An anchor file that was emptied by mistake must not pass for a match.
    if anchors.is_empty() {
        return Err(Failure::of_argument(path, "it holds no anchors"));
    }
    Ok(anchors)
}

pub fn salvage(storage: &Storage, target: &Path, terminal: &mut Terminal) -> Outcome {
    let report = storage.options.clone().salvage(storage.dir()?, target)?;
    conclude(&report, &format!("Saved {} to {}", contents(&report), target.display()), terminal)
}

fn contents(report: &Report) -> String {
    format!("{} in {}", count(report.events, "event"), count(report.conversations, "conversation"))
}

fn conclude(report: &Report, verdict: &str, terminal: &mut Terminal) -> Outcome {
    terminal.progress().end();
    let printed = if terminal.wants_json { terminal.json(report) } else { print(report, verdict, terminal) };
    // A closed pipe exits with 0, which must never stand for a failed audit.
    if report.ok { printed } else { Err(ExitStatus::Storage.silently()) }
}

fn print(report: &Report, verdict: &str, terminal: &mut Terminal) -> Outcome {
    for problem in &report.problems {
        terminal.line(format_args!("problem: {problem}"))?;
    }
    for note in &report.notes {
        terminal.line(format_args!("note: {note}"))?;
    }
    let found = if report.ok { "no problems".into() } else { count(report.problems.len(), "problem") };
    terminal.line(format_args!("{verdict}: {found}."))
}
