//! opencode's events, exports and database.
//!
//! opencode has stored conversations in three ways, and all become `session` events:
//!
//! | Its way | Here |
//! |---|---|
//! | Version 1's `message` and `part` rows | `v1.rs` converts them. |
//! | Version 1's `session.next.*` events | They are stored as they are. `envelope.rs` unwraps them. |
//! | Version 2's `session.*` events, and its message rows | `v2/` converts them. |

#[cfg(feature = "opencode")]
mod database;
mod envelope;
mod export;
mod labels;
mod session;
mod v1;
pub(super) mod v2;

use std::fs::File;
use std::io::{Cursor, Read};
use std::path::Path;

pub(super) use self::envelope::Envelope;
pub(super) use self::export::Exports;
pub(super) use self::labels::drop_old_labels;
use super::source::Source;
use super::values::{SQLITE_MAGIC, Values};
use crate::error::{At, Result};

/// An export or the database.
pub(super) fn open(path: &Path) -> Result<Box<dyn Source + Send>> {
    let mut file = File::open(path).at(path)?;
    let mut start = Vec::new();
    file.by_ref().take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start).at(path)?;
    #[cfg(feature = "opencode")]
    if start == SQLITE_MAGIC {
        // Closing any descriptor of the file later would drop SQLite's locks on it.
        drop(file);
        return Ok(Box::new(database::Database::open(path)?));
    }
    Ok(Box::new(Values::of_documents(Cursor::new(start).chain(file), Exports::default())))
}
