//! The commands that treat the whole store as one log: its feed, its tables, and its copies.

use std::path::Path;
use std::thread;
use std::time::Duration;

use chatledger::api::handles::ReadChanges;
use chatledger::api::{self, ApiError, Operation};
use chatledger::{ConversationId, CursorFault, Error, Store, SyncReport};

use crate::args::SyncArgs;
use crate::failure::{ExitStatus, Failure, Outcome};
use crate::keys;
use crate::terminal::{Terminal, count};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(500);
/// Nothing tells a follower that its file or its copy was replaced, so it looks this often even if the store is idle.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Lets a follower wait for storage that is out of reach, with one warning for each outage.
#[derive(Default)]
struct Outage {
    is_reported: bool,
}

impl Outage {
    /// `None` means that the caller should try again.
    fn outlast<T>(&mut self, result: Result<T, Error>, terminal: &Terminal) -> Result<Option<T>, Error> {
        match result {
            Err(error) if error.is_retryable() => {
                if !std::mem::replace(&mut self.is_reported, true) {
                    terminal.note(format_args!("warning: {error}; trying again"));
                }
                thread::sleep(PAUSE_AFTER_FAILURE);
                Ok(None)
            }
            result => {
                self.is_reported = false;
                result.map(Some)
            }
        }
    }
}

pub fn changes(store: &Store, after: Option<String>, follow: bool, terminal: &mut Terminal) -> Outcome {
    let mut outage = Outage::default();
    for line in (ReadChanges { after, follow }).lines(store)? {
        let line = if follow { outage.outlast(line, terminal)? } else { Some(line?) };
        let Some(line) = line else { continue };
        terminal.raw(&line.json)?;
        // A follower waits only behind a cursor.
        if line.cursor.is_some() {
            terminal.flush()?;
        }
    }
    Ok(())
}

/// Updates at once, and then whenever the store has changed. It ends only with a failure.
fn keep_up<T>(
    store: &Store,
    terminal: &mut Terminal,
    update: impl Fn() -> Result<T, Error>,
    mut show: impl FnMut(T, &mut Terminal) -> Outcome,
) -> Result<Failure, Error> {
    let mut watch = store.watch();
    let mut outage = Outage::default();
    loop {
        if !outage.is_reported {
            watch.wait_timeout(LONGEST_WAIT)?;
        }
        if let Some(report) = outage.outlast(update(), terminal)?
            && let Err(failure) = show(report, terminal).and_then(|()| terminal.flush())
        {
            return Ok(failure);
        }
    }
}

pub fn tables(store: &Store, file: &Path, follow: bool, terminal: &mut Terminal) -> Outcome {
    let explain = |error: Error| match error {
        Error::CursorInvalid(CursorFault::Foreign) => ExitStatus::Refused
            .because(format!("cursor_invalid: {} has the tables of another store or scope", file.display())),
        error => error.into(),
    };
    let mut is_first = true;
    let mut show = |report: chatledger::TablesReport, terminal: &mut Terminal| {
        if !(std::mem::take(&mut is_first) || terminal.wants_json && report != Default::default()) {
            return Ok(());
        }
        terminal
            .done(format_args!("Took {} into {}.", count(report.events, "event"), file.display()), &report)
    };
    if follow {
        return Err(keep_up(store, terminal, || store.tables(file), show).unwrap_or_else(explain));
    }
    show(store.tables(file).map_err(explain)?, terminal)
}

pub fn sync(store: &Store, args: SyncArgs, terminal: &mut Terminal) -> Outcome {
    let SyncArgs { dest, follow, dest_key_file, dest_plain } = args;
    let dest_key = dest_key_file.as_deref().map(keys::read).transpose()?;
    let request = api::SyncTo { dest, dest_key, dest_plain };
    let mut named: Option<Vec<ConversationId>> = None;
    let mut show = |report: SyncReport, terminal: &mut Terminal| {
        let is_named = |id| named.as_ref().is_some_and(|named| named.binary_search(id).is_ok());
        for id in report.diverged.iter().filter(|id| !is_named(id)) {
            terminal
                .note(format_args!("`{id}` has gone its own way in the copy, and was left as it is there"));
        }
        let is_news = named
            .as_ref()
            .is_none_or(|named| terminal.wants_json && (report.events > 0 || *named != report.diverged));
        if is_news {
            terminal.done(format_args!("Sent {}.", count(report.events, "event")), &report)?;
        }
        named = Some(report.diverged);
        Ok(())
    };
    // The usual advice is about this store's key, which has opened it already.
    let explain = |error: ApiError| match error.code {
        "key_required" => {
            ExitStatus::Refused.because(format!("{error} (key_required); pass --dest-key-file"))
        }
        "wrong_key" => {
            ExitStatus::Refused.because(format!("{error} (wrong_key); see --dest-key-file and --dest-plain"))
        }
        _ => error.into(),
    };
    if follow {
        let dest = request.open(store).map_err(explain)?;
        return Err(keep_up(store, terminal, || store.sync(&dest), show)?);
    }
    let report = request.run(store).map_err(explain)?;
    let diverged = report.diverged.len();
    show(report, terminal)?;
    match diverged {
        0 => Ok(()),
        _ => {
            Err(ExitStatus::Refused
                .because(format!("{} could not be synced", count(diverged, "conversation"))))
        }
    }
}
