//! `import`.

use std::path::{self, Path};

use chatledger::ImportReport;
use chatledger::api::{self, Operation};

use crate::args::ImportArgs;
use crate::failure::{ExitStatus, Failure, Outcome};
use crate::storage::Storage;
use crate::summary::ReportText;
use crate::terminal::{Terminal, count};

pub fn import(args: ImportArgs, storage: &mut Storage, terminal: &mut Terminal) -> Outcome {
    let ImportArgs { paths, from, conversation } = args;
    // A mistyped path must not leave a new store behind. One among others is like any bad file, and stops none of them:
    // few people have all the agents that an example names.
    let mut missing = Vec::new();
    for path in paths.iter().filter(|path| *path != Path::new("-")) {
        missing.extend(path.metadata().err().map(|error| Failure::of_argument(path, error)));
    }
    if missing.len() == paths.len() {
        return Err(missing.swap_remove(0));
    }
    let new_dir = storage.dir().ok().filter(|dir| !dir.exists()).and_then(|dir| path::absolute(dir).ok());
    let store = storage.open_with(|options| options.create(true))?;
    // By default the store is hidden in the current directory, where a later command may not look for it.
    if let Some(dir) = new_dir {
        terminal.note(format_args!("Created a store at {}.", dir.display()));
    }
    let report = api::ImportFiles { paths, from, conversation }.run(store)?;

    for warning in &report.warnings {
        terminal.note(format_args!("warning: {warning}"));
    }
    for error in &report.errors {
        terminal.note(format_args!("error: {error}"));
    }
    let ImportReport { appended, conversations, duplicates, refused, .. } = report;
    let mut words =
        format!("{}.", ReportText { appended, conversations, duplicates, refused, skipped: &report.skipped });
    if report.unchanged > 0 {
        words += &format!(" {} had not changed.", count(report.unchanged, "file"));
    }
    let said = terminal.done(words, &report);
    if !missing.is_empty() {
        Err(ExitStatus::Usage.silently())
    } else if report.unreadable > 0 {
        Err(ExitStatus::Storage.silently())
    } else if refused > 0 {
        Err(ExitStatus::Refused.silently())
    } else if report.files == 0 {
        Err(ExitStatus::Refused.because("no history was recognized, so nothing was imported"))
    } else {
        said
    }
}
