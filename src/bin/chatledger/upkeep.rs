//! The commands that check, change or serve a store.

use std::fs::{self, File};
use std::path::Path;
use std::time::Duration;

use chatledger::{Anchor, Conversation, ConversationId, Erasure, Report, Store};
use indicatif::DecimalBytes;
use serde_json::json;

use crate::args::{Erase, Serve};
use crate::failure::{Failure, Outcome, Status};
use crate::storage::Storage;
use crate::terminal::{Terminal, count};
use crate::{read, server};

fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Failure {
    Status::Usage.because(format!("{}: {cause}", path.display()))
}

pub fn fork(parent: &Conversation, id: &ConversationId, terminal: &mut Terminal) -> Outcome {
    let anchor = parent.fork(id)?.anchor()?;
    let shared = count(anchor.position.get() - 1, "event");
    terminal.done(format_args!("`{id}` shares {shared} with `{}`.", parent.id()), &anchor)
}

pub fn recover(
    store: &Store,
    ids: &[ConversationId],
    idle: Option<Duration>,
    terminal: &mut Terminal,
) -> Outcome {
    let mut closed = idle.map(|idle| store.recover_idle(idle)).transpose()?.unwrap_or_default();
    for id in ids {
        closed.extend(store.conversation(id)?.recover()?.into_iter().map(|run| (id.clone(), run)));
    }
    if !terminal.wants_json {
        closed.iter().try_for_each(|(id, run)| terminal.line(format_args!("{id}: closed the run {run}")))?;
        terminal.flush()?;
    }
    let runs = Vec::from_iter(closed.iter().map(|(id, run)| json!({"conversationId": id, "runId": run})));
    terminal.done(format_args!("Closed {}.", count(closed.len(), "open run")), &json!({"closed": runs}))
}

pub fn verify(storage: &Storage, anchors: Option<&Path>, views: bool, terminal: &mut Terminal) -> Outcome {
    let read = |path| {
        let anchors = Anchor::read_all(File::open(path).map_err(|error| unreadable(path, error))?);
        let anchors = anchors.map_err(|error| unreadable(path, error))?;
        // An anchor file that was emptied by mistake must not pass for a match.
        if anchors.is_empty() { Err(unreadable(path, "it holds no anchors")) } else { Ok(anchors) }
    };
    let anchors = anchors.map(read).transpose()?.unwrap_or_default();
    let mut report = storage.audit()?.verify_against(&anchors)?;
    if views && report.ok {
        report.problems = storage.open_with(|options| options.read_only(true))?.verify_views()?;
        report.ok = report.problems.is_empty();
    }
    let erased = std::collections::HashSet::<_>::from_iter(&report.erased);
    let (erased, matched): (Vec<_>, _) = anchors.iter().partition(|it| erased.contains(&it.conversation_id));
    let notes = Vec::from_iter(
        erased.iter().map(|it| format!("`{}` was anchored, and has been erased", it.conversation_id)),
    );
    report.notes.extend(notes);
    let mut verdict = format!("Verified {}", contents(&report));
    verdict.extend(
        (report.ok && !matched.is_empty())
            .then(|| format!(", with {}", count(matched.len(), "matching anchor"))),
    );
    print(&report, &verdict, terminal)
}

pub fn salvage(storage: &Storage, target: &Path, terminal: &mut Terminal) -> Outcome {
    let report = storage.options.clone().salvage(storage.dir()?, target)?;
    print(&report, &format!("Saved {} to {}", contents(&report), target.display()), terminal)
}

fn contents(report: &Report) -> String {
    format!("{} in {}", count(report.events, "event"), count(report.conversations, "conversation"))
}

fn print(report: &Report, verdict: &str, terminal: &mut Terminal) -> Outcome {
    terminal.progress().end();
    let printed = if terminal.wants_json {
        terminal.json(report)
    } else {
        let problems = report.problems.iter().map(|problem| format!("problem: {problem}"));
        let notes = report.notes.iter().map(|note| format!("note: {note}"));
        let found = if report.ok { "no problems".into() } else { count(report.problems.len(), "problem") };
        problems.chain(notes).chain([format!("{verdict}: {found}.")]).try_for_each(|line| terminal.line(line))
    };
    if report.ok { printed } else { Err(Status::Storage.because("")) }
}

pub fn rebuild(store: &Store, terminal: &mut Terminal) -> Outcome {
    store.rebuild()?;
    let stats = store.stats()?;
    terminal
        .done(format_args!("Rebuilt the views of {}.", count(stats.conversations, "conversation")), &stats)
}

pub fn compact(store: &Store, terminal: &mut Terminal) -> Outcome {
    let before = DecimalBytes(store.stats()?.log_bytes);
    store.compact()?;
    let stats = store.stats()?;
    terminal
        .done(format_args!("The log took {before}, and now takes {}.", DecimalBytes(stats.log_bytes)), &stats)
}

pub fn erase(store: &Store, args: Erase, terminal: &mut Terminal) -> Outcome {
    let erasure = args.reason.into_iter().fold(Erasure::new().with_forks(args.with_forks), Erasure::reason);
    let erased = store.erase(&read::ids(store, &args.chosen)?, &erasure)?;
    if !terminal.wants_json {
        erased.iter().try_for_each(|id| terminal.line(id))?;
        terminal.flush()?;
    }
    terminal.done(format_args!("Erased {}.", count(erased.len(), "conversation")), &json!({"erased": erased}))
}

pub fn backup(store: &Store, target: &Path, terminal: &mut Terminal) -> Outcome {
    store.backup(target)?;
    let target = target.to_string_lossy();
    terminal.done(format_args!("Copied the store to {target}."), &json!({"backup": target}))
}

pub fn serve(storage: &Storage, args: Serve, terminal: &mut Terminal) -> Outcome {
    let token = match &args.token_file {
        Some(path) => Some(fs::read_to_string(path).map_err(|error| unreadable(path, error))?),
        None => std::env::var("CHATLEDGER_TOKEN").ok(),
    };
    let Serve { listen, allow_origin, read_only, max_body_bytes, timeout, .. } = args;
    let guard = server::Guard::new(listen, token.as_deref(), &allow_origin, read_only);
    let guard = guard.map_err(|reason| Status::Usage.because(reason))?;
    let failed = |error| Status::Storage.because(format!("cannot serve on {listen}: {error}"));
    let listener = std::net::TcpListener::bind(listen).map_err(failed)?;
    let store = storage.open_with(|options| options.create(!read_only).read_only(read_only))?;
    terminal.progress().end();
    let (address, limits) = (
        listener.local_addr().map_err(failed)?,
        server::Limits { body_bytes: max_body_bytes, time: timeout },
    );
    server::run(listener, store, guard, limits, || {
        terminal.note(format_args!("Listening on http://{address}"))
    })
    .map_err(failed)
}
