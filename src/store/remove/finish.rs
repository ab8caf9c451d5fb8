//! The maintenance that follows erasing, deleting and redacting: taking the text out of the views and the log.
//!
//! Each of the three first appends a tombstone or a record, which hides what is to go. From then on the log lists the
//! removal as unfinished:
//!
//! ```text
//! append  ->  (redaction: substitute the lines, append the closing record)  ->  purge the views  ->  reclaim
//! ```
//!
//! Every step can be repeated, by any process at any moment, and needs nothing but the log. So after a crash or a
//! failure, whoever comes next simply does them all.

use crate::error::{Error, Result};
use crate::log::{Commit, Wait};
use crate::store::engine::Engine;
use crate::views::Purge;

impl Engine {
    /// On return, no file holds what was removed before the call.
    pub(in crate::store) fn finish_removals(&self, wait: Wait) -> Result<()> {
        let Some(purge) = self.purge(wait)? else { return Ok(()) };
        self.log.reclaim(purge.removals.through, wait)?;
        purge.remember(&self.views);
        Ok(())
    }

    /// As [`finish_removals`](Self::finish_removals), with the log rewritten whole in place of the last step.
    pub(in crate::store) fn compact(&self) -> Result<()> {
        let Some(purge) = self.purge(Wait::Yes)? else { return self.log.compact(Commit::default()) };
        self.log.compact(purge.removals.through)?;
        purge.remember(&self.views);
        Ok(())
    }

    /// Finishes the redactions, blanks what only a chain needs, and purges the views.
    fn purge(&self, wait: Wait) -> Result<Option<Purge>> {
        if self.options.read_only {
            return Err(Error::read_only());
        }
        // A rekey may have been cut short, or made on another machine.
        self.drop_views_of_older_keys()?;
        // Each round closes redactions, or finds that another process has moved them on.
        while let Some(purge) = Purge::plan(&self.views)? {
            let redacting =
                Vec::from_iter(purge.removals.tips.iter().filter(|(_, tip)| tip.marks.is_redacting));
            if redacting.is_empty() {
                self.blank_unshown_lines(&Vec::from_iter(purge.due.iter().cloned()), wait)?;
                purge.run(&self.views, &self.indexes, &self.store_wide)?;
                return Ok(Some(purge));
            }
            self.advance_redactions(&redacting, wait)?;
        }
        Ok(None)
    }
}
