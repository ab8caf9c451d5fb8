//! Runs the migration from an earlier format, whose statements are in [`migrate::postgres`].
//!
//! ```text
//! 1. fence    one transaction alters the tables, so that no earlier release can use them, and adds those for blocks
//! 2. copy     many transactions turn the old rows into packed blocks, in the order of their key
//! 3. finish   one transaction drops the old rows' table
//! ```
//!
//! Nobody opens the store while that table is there. The last block says how far the copy has come, so any process can
//! go on after a kill, and several can take turns.

use std::time::{Duration, Instant};

use tokio_postgres::Row;
use tokio_postgres::error::SqlState;

use super::block::{Block, Stretch};
use super::database::{Database, Effort, Statements};
use super::gather::Gatherer;
use super::{Settings, rewrite, rows};
use crate::encryption::Cipher;
use crate::error::{Error, Result};
use crate::event::{Head, Position};
use crate::log::Link;
use crate::log::block::Level;
use crate::log::migrate::FORMAT;
use crate::log::migrate::postgres::{FENCE, FINISH, IF_UNFINISHED, NEXT_ROWS, PROGRESS, SIZE, TAKE_TURN};

/// About 200,000 streamed events, which take a second or two.
const MOST_BYTES_UNASKED: u64 = 128 << 20;

pub(super) fn run(database: &Database, format: u32, settings: &Settings) -> Result<()> {
    let unusable = |reason| Err(Error::Unusable { place: database.place.clone(), reason });
    if settings.read_only {
        return unusable("it is in an earlier format; `chatledger migrate` migrates it".into());
    }
    let size = database.query(Effort::Small, SIZE, &[])?;
    let bytes = size.first().and_then(|row| rows::number(row, "bytes")).unwrap_or_default();
    if bytes > MOST_BYTES_UNASKED && !settings.migrates_any_size {
        return unusable(format!(
            "it is in an earlier format, and at {} MB too large to migrate while it is opened; \
             stop the processes of earlier releases, and run `chatledger migrate`",
            bytes / 1_000_000
        ));
    }
    if format < FORMAT {
        alter_tables(database, FENCE)?;
    }
    let (mut done, total) = in_turn(database, count_lines)?.unwrap_or_default();
    (settings.progress)(done, total);
    while let Some(lines @ 1..) = in_turn(database, copy_next)? {
        done += lines;
        (settings.progress)(done.min(total), total);
    }
    alter_tables(database, FINISH)
}

/// It tries until the lock's timeout while the tables are in use, by a dump for one.
fn alter_tables(database: &Database, script: &str) -> Result<()> {
    /// Lets through the work that has queued up behind a try.
    const PAUSE: Duration = Duration::from_millis(200);
    let start = Instant::now();
    let connection = database.connection()?;
    loop {
        let Err(failure) = database.exchange(&connection, Effort::Bulk, connection.script(script)) else {
            return Ok(());
        };
        match database.error(&failure) {
            Error::Busy(_) if start.elapsed() < database.lock_timeout => std::thread::sleep(PAUSE),
            error if failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                let reason =
                    format!("only a role that owns its tables can migrate it to format {FORMAT}: {error}");
                return Err(Error::Unusable { place: database.place.clone(), reason });
            }
            error => return Err(error),
        }
    }
}

/// Does a step while no other process does one. `None` means that another has finished the migration.
fn in_turn<T>(database: &Database, step: impl FnOnce(Statements<'_>) -> Result<T>) -> Result<Option<T>> {
    database.in_transaction(|statements| {
        statements.query(Effort::Bulk, TAKE_TURN, &[])?;
        if statements.query(Effort::Small, IF_UNFINISHED, &[])?.is_empty() {
            return Ok(None);
        }
        step(statements).map(Some)
    })
}

fn count_lines(statements: Statements<'_>) -> Result<(u64, u64)> {
    let counts = statements.query(Effort::Bulk, PROGRESS, &[])?;
    let count = |column| counts.first().and_then(|row| rows::number(row, column)).unwrap_or_default();
    Ok((count("done"), count("total")))
}

/// Copies some lines, and counts them.
fn copy_next(statements: Statements<'_>) -> Result<u64> {
    let rows = statements.query(Effort::Bulk, NEXT_ROWS, &[])?;
    let mut gatherer = Gatherer::new(Level::Usual, &Cipher::default());
    let mut previous_head = None;
    for row in &rows {
        let line =
            OldRow::of(row).ok_or_else(|| statements.database.damaged_blocks("an old row is malformed"))?;
        line.add_to(&mut gatherer, line.start.or(previous_head).unwrap_or_default());
        previous_head = line.head;
    }
    rewrite::put(statements, &gatherer.finish())?;
    Ok(rows.len() as u64)
}

struct OldRow<'a> {
    conversation: &'a str,
    position: Position,
    /// The head before it, unless that is the head of the row before it.
    start: Option<Head>,
    head: Option<Head>,
    line: &'a [u8],
}

impl<'a> OldRow<'a> {
    fn of(row: &'a Row) -> Option<Self> {
        Some(Self {
            conversation: row.try_get("conversation").ok()?,
            position: rows::number(row, "position")?.into(),
            start: rows::head(row, "start"),
            head: rows::head(row, "head"),
            line: row.try_get("line").ok()?,
        })
    }

    /// A line that does not lead to its head must not get a checksum that vouches for it. It becomes a damaged block,
    /// whose body is the line as it was found.
    fn add_to(&self, gatherer: &mut Gatherer, start: Head) {
        /// Every snapshot sees it.
        const XID: Option<i64> = Some(0);
        let start = Link { position: self.position.previous(), head: start };
        if let Ok(line) = str::from_utf8(self.line)
            && let end = start.after(line)
            && Some(end.head) == self.head
        {
            return gatherer.push(self.conversation, Stretch { start, end, text: &format!("{line}\n") }, XID);
        }
        gatherer.push_block(Block {
            conversation: self.conversation.to_owned(),
            first: self.position,
            last: self.position,
            xid: XID,
            line_bytes: self.line.len() as u64,
            body: self.line.to_vec(),
        });
    }
}
