//! A copy of the store that is known to be sound.

use std::path::Path;

use super::audit::Audit;
use crate::error::{Damage, Result};
use crate::store::handle::Store;
use crate::store::place::refuse_connection_string;

impl Store {
    /// Copies the log, as of now, into a new store, and [verifies](Audit::verify) that. Writers go on meanwhile. The
    /// copy is durable on return.
    ///
    /// # Errors
    /// [`Error::Unusable`](crate::Error::Unusable) unless the directory is missing or empty.
    /// [`Error::Damaged`](crate::Error::Damaged) if the copy does not verify. It is kept, since most of it may be sound.
    pub fn backup(&self, dir: impl AsRef<Path>) -> Result<()> {
        let dir = dir.as_ref();
        refuse_connection_string(dir)?;
        self.engine()?.log.backup(dir)?;
        let report = Audit::open_with(dir, self.own_options()?)?.verify()?;
        let Some(first) = report.problems.first() else { return Ok(()) };
        let reason = "the copy does not verify, so verify the store too";
        let conversation = first.conversation_id.clone().filter(|_| report.problems.len() == 1);
        Err(Damage { conversation, ..Damage::new(dir, None, reason) }.into())
    }
}
