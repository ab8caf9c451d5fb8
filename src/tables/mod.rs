//! The store as SQL tables, in a SQLite file.
//!
//! It uses only the crate's public interface, so it is also the worked example of a consumer of [`Store::changes`]:
//!
//! | The feed gives | It |
//! |---|---|
//! | A record | Counts its request, and notes that its conversation has changed |
//! | A reset | Deletes the conversation's rows |
//! | A cursor | Reads the changed conversations' newest messages, and commits all that together with the cursor |
//!
//! So a kill at any point loses nothing, and counts nothing twice.

mod file;
mod rows;
mod update;

use std::path::Path;

use serde::Serialize;

use self::file::TablesFile;
use self::update::Update;
use crate::{Change, CursorFault, Error, Result, Store};

/// What [`Store::tables`] has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct TablesReport {
    /// How many events it has taken in.
    pub events: u64,
    /// How many conversations' rows it has dropped, for a deletion, an erasure or a redaction.
    pub resets: u64,
}

/// Why an update has failed.
enum Fault {
    Store(Error),
    File(rusqlite::Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Store(error)
    }
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::File(error)
    }
}

impl Store {
    /// Brings the tables in a SQLite file up to date, and creates it if it is missing. `docs/tables.md` lists them.
    ///
    /// It is safe to interrupt, and others may query the file meanwhile. On return the file has no text that was
    /// deleted, erased or redacted, which takes a rewrite of the whole file. To keep the tables up to date, use a
    /// [`Watch`](crate::Watch).
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// let store = chatledger::Store::open(dir.path().join("history"))?;
    /// store.conversation("support-42")?.user("Hello")?;
    /// assert_eq!(store.tables(dir.path().join("chats.db"))?.events, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::CursorInvalid`] if the file has another store's tables, and [`Error::Unusable`] if it is no SQLite file
    /// or has other tables with the same names. It is left as it was then.
    pub fn tables(&self, file: impl AsRef<Path>) -> Result<TablesReport> {
        let path = file.as_ref();
        update_tables(self, path).map_err(|fault| match fault {
            Fault::Store(error) => error,
            Fault::File(error) => file::describe(path, error),
        })
    }
}

fn update_tables(store: &Store, path: &Path) -> Result<TablesReport, Fault> {
    let file = TablesFile::open(path)?;
    let mut report = TablesReport::default();
    loop {
        match take_changes(store, &file, &mut report) {
            Ok(Pass::Complete) => break,
            Ok(Pass::Overtaken) => {}
            Err(Fault::Store(Error::CursorInvalid(CursorFault::Lost))) => file.start_over()?,
            Err(fault) => return Err(fault),
        }
    }
    file.scrub()?;
    Ok(report)
}

enum Pass {
    Complete,
    /// Another process has updated the file, whose cursor is the one to go on from.
    Overtaken,
}

fn take_changes(store: &Store, file: &TablesFile, report: &mut TablesReport) -> Result<Pass, Fault> {
    let mut saved = file.cursor()?;
    let mut changes = store.changes(saved.as_deref())?.peekable();
    // With nothing new, the file is not even locked.
    changes.next_if(|first| saved.is_some() && matches!(first, Ok(Change::Cursor { .. })));
    while changes.peek().is_some() {
        let transaction = file.begin()?;
        if file.cursor()? != saved {
            return Ok(Pass::Overtaken);
        }
        let mut update = Update::new(store, &transaction);
        saved = loop {
            match changes.next().transpose()? {
                Some(Change::Record { conversation_id, record }) => {
                    update.record(&conversation_id, &record)?
                }
                Some(Change::Reset { conversation_id, reason }) => update.reset(&conversation_id, reason)?,
                Some(Change::Cursor { cursor }) => break Some(cursor),
                None => unreachable!("the feed ends with a cursor"),
            }
        };
        let done = update.finish()?;
        transaction.execute("update chatledger_feed set cursor = ?", [&saved])?;
        transaction.commit()?;
        report.events += done.events;
        report.resets += done.resets;
    }
    Ok(Pass::Complete)
}
