//! The SQLite file: opening it, its cursor, and taking removed text out of its bytes.

use std::fs::OpenOptions;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, Transaction, TransactionBehavior, ffi};

use super::Fault;
use crate::Error;

const VERSION: i64 = 1;
/// How long to wait for whoever else writes to the file.
const PATIENCE: Duration = Duration::from_secs(30);

/// The tables whose rows go with their conversation, each with the column that names it.
pub(super) const TRANSIENT_TABLES: [(&str, &str); 6] = [
    ("chatledger_progress", "conversation_id"),
    ("conversations", "id"),
    ("labels", "conversation_id"),
    ("state", "conversation_id"),
    ("messages", "conversation_id"),
    ("tool_calls", "conversation_id"),
];

pub(super) struct TablesFile(Connection);

impl TablesFile {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        create_private(path).map_err(|cause| Error::io(path, cause))?;
        // With `./` before it, SQLite takes no name for a URI or for `:memory:`.
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let file = Self(Connection::open_with_flags(Path::new(".").join(path), flags)?);
        file.0.busy_timeout(PATIENCE)?;
        file.0.set_prepared_statement_cache_capacity(32);
        // A power loss may then take the last transactions back, and their cursor with them.
        file.0.pragma_update(None, "synchronous", "normal")?;
        if !file.has_tables()? {
            let transaction = file.begin()?;
            if !file.has_tables()? {
                transaction.execute_batch(include_str!("schema.sql"))?;
            }
            transaction.commit()?;
        }
        let version: i64 = file.0.query_row("select version from chatledger_feed", [], |row| row.get(0))?;
        if version != VERSION {
            return Err(Error::unusable(path, "its tables were made by a later chatledger").into());
        }
        // Readers and the writer then never wait for each other. If the file is in use, the next opening sees to it.
        match file.0.pragma_update(None, "journal_mode", "wal") {
            Err(error) if error.sqlite_error_code() != Some(ErrorCode::DatabaseBusy) => Err(error.into()),
            _ => Ok(file),
        }
    }

    fn has_tables(&self) -> rusqlite::Result<bool> {
        self.0.query_row("select count(*) from sqlite_master where name = 'chatledger_feed'", [], |row| {
            row.get(0)
        })
    }

    pub fn begin(&self) -> rusqlite::Result<Transaction<'_>> {
        Transaction::new_unchecked(&self.0, TransactionBehavior::Immediate)
    }

    pub fn cursor(&self) -> rusqlite::Result<Option<String>> {
        self.0.query_row("select cursor from chatledger_feed", [], |row| row.get(0))
    }

    /// Drops all rows but the usage of deleted conversations, which no feed could give again.
    pub fn start_over(&self) -> rusqlite::Result<()> {
        let transaction = self.begin()?;
        transaction.execute_batch(
            "delete from usage where position >=
                 (select first from chatledger_progress p where p.conversation_id = usage.conversation_id);
             update chatledger_feed set cursor = null, removals = removals + 1",
        )?;
        for (table, _) in TRANSIENT_TABLES {
            transaction.execute(&format!("delete from {table}"), [])?;
        }
        transaction.commit()
    }

    /// Rewrites the file if rows were removed. `secure_delete` would not do: when SQLite moves a row to another page, it
    /// may leave a copy behind, which no later deletion reaches.
    pub fn scrub(&self) -> rusqlite::Result<()> {
        const UNSCRUBBED: &str = "select removals from chatledger_feed where removals > scrubbed";
        let Some::<i64>(removals) = self.0.query_row(UNSCRUBBED, [], |row| row.get(0)).optional()? else {
            return Ok(());
        };
        self.0.execute_batch("vacuum")?;
        self.empty_write_ahead_log()?;
        // What another process has removed meanwhile is still to be scrubbed.
        self.0.execute("update chatledger_feed set scrubbed = max(scrubbed, ?)", [removals]).map(drop)
    }

    /// SQLite waits for readers and writers by itself, but gives up at once if another checkpoint is under way.
    fn empty_write_ahead_log(&self) -> rusqlite::Result<()> {
        let start = Instant::now();
        while self.0.query_row("pragma wal_checkpoint(truncate)", [], |row| row.get(0))? {
            if start.elapsed() >= PATIENCE {
                let reason = "a reader keeps removed text in the file".to_owned();
                return Err(rusqlite::Error::SqliteFailure(ffi::Error::new(ffi::SQLITE_BUSY), Some(reason)));
            }
            thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

/// It holds the conversations' text, so a new one is as private as the store's own files.
fn create_private(path: &Path) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => Ok(()),
    }
}

pub(super) fn describe(path: &Path, error: rusqlite::Error) -> Error {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
            Error::Busy(format!("whoever else uses {}: {error}", path.display()))
        }
        Some(ErrorCode::DiskFull | ErrorCode::SystemIoFailure) => Error::io(path, io::Error::other(error)),
        _ => match error {
            // Its own message would quote the whole script.
            rusqlite::Error::SqlInputError { msg, .. } => Error::unusable(path, msg),
            error => Error::unusable(path, error.to_string()),
        },
    }
}
