//! The catalog: a row for each conversation, so that `list` costs its answer and not the store.
//!
//! Wherever the rows are kept, a list is made in one way, in [`select`]: go through candidates, last active first,
//! make the rows that are not stored, and stop at the limit. The homes differ only in how they find candidates.
//!
//! | Home | Candidates come from | It learns of appends |
//! |---|---|---|
//! | [`local`] | its last rows, or an index by rank and label | from the [feed](super::feed), before each list |
//! | `postgres` | a query on the table `listings` | from the commit that each row was made for |
//! | [`unstored`] | the tips of the conversations | it stores nothing |
//!
//! Stored rows are found by their scopes as they are by their labels. On disk a small scope is listed from its own tips
//! all the same, since it then waits for no other process, and pays nothing for what other scopes have written.

mod backlog;
mod key_values;
mod local;
#[cfg(feature = "postgres")]
mod postgres;
mod recent;
mod row_file;
mod select;
mod table;
mod unstored;

use std::sync::Arc;

use self::local::LocalCatalog;
#[cfg(feature = "postgres")]
use self::postgres::SharedTable;
use self::unstored::UnstoredRows;
use super::directory::Views;
use super::listing::{Listing, Query};
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::{Progress, Tips};

const MOST_IN_A_SMALL_SCOPE: usize = 1000;

/// Where a store keeps its catalog.
#[derive(Clone)]
pub(crate) enum CatalogHome {
    /// Among the other views.
    Local,
    /// sled does its own I/O, so a simulated disk goes without a catalog.
    Nowhere,
    #[cfg(feature = "postgres")]
    Postgres(crate::log::postgres::Postgres),
}

#[cfg(feature = "postgres")]
impl CatalogHome {
    /// What the catalog asks the log in PostgreSQL to run with each removal.
    pub const WITHDRAWAL: &str = postgres::WITHDRAWAL;
}

pub(crate) struct Catalog {
    views: Arc<Views>,
    home: CatalogHome,
    /// It stays closed unless it is the home.
    local: Arc<LocalCatalog>,
    unstored: UnstoredRows,
}

impl Catalog {
    pub fn new(views: &Arc<Views>, home: CatalogHome) -> Self {
        Self { views: views.clone(), home, local: LocalCatalog::new(views), unstored: UnstoredRows::new() }
    }

    pub fn list(&self, query: &Query, progress: &Progress) -> Result<Vec<Listing>> {
        if query.scope.is_whole_store() {
            return self.list_stored(query, progress);
        }
        if matches!(self.home, CatalogHome::Local) {
            let tips = self.views.log.tips_in(&query.scope, MOST_IN_A_SMALL_SCOPE + 1)?;
            if tips.len() <= MOST_IN_A_SMALL_SCOPE {
                return self.unstored.list(&self.views, query, tips);
            }
        }
        match self.list_stored(query, progress) {
            // Catching up may have met damage that is none of this scope's.
            Err(Error::Damaged(_)) => self.list_from_log(query),
            listings => listings,
        }
    }

    fn list_from_log(&self, query: &Query) -> Result<Vec<Listing>> {
        self.unstored.list(&self.views, query, self.views.log.census(&query.scope, Err)?)
    }

    fn list_stored(&self, query: &Query, progress: &Progress) -> Result<Vec<Listing>> {
        match &self.home {
            #[cfg(feature = "postgres")]
            CatalogHome::Postgres(log) => return SharedTable::new(log, &self.views).list(query),
            CatalogHome::Local if !self.views.read_only => {
                if let Some(listings) = self.local.list(query, progress)? {
                    return Ok(listings);
                }
            }
            CatalogHome::Local | CatalogHome::Nowhere => {}
        }
        self.list_from_log(query)
    }

    pub fn remove_files(&self) -> Result<()> {
        self.local.remove()
    }

    /// One conversation's row, made from the log and not read from the catalog.
    #[cfg(feature = "cli")]
    pub fn make_row(&self, conversation: &ConversationId) -> Result<Option<Listing>> {
        use super::feed::Reading;

        let Some(tip) = self.views.log.tip(conversation)? else { return Ok(None) };
        Ok(match select::make_row(&self.views, conversation, &tip)? {
            Reading::Read(listing) => Some(listing),
            Reading::Gone => None,
            Reading::Damaged(damage) => Some(Listing::damaged(conversation, &tip, &damage)),
        })
    }

    /// Makes all rows again.
    pub fn rebuild(&self, progress: &Progress) -> Result<()> {
        match &self.home {
            #[cfg(feature = "postgres")]
            CatalogHome::Postgres(log) => SharedTable::new(log, &self.views).rebuild(),
            CatalogHome::Local => {
                self.local.remove()?;
                self.local.list(&Query::new().limit(0), progress).map(drop)
            }
            CatalogHome::Nowhere => Ok(()),
        }
    }

    /// Durably removes what it holds of the text that these conversations have lost. The other rows stay.
    pub fn scrub(&self, removals: &Tips) -> Result<()> {
        self.unstored.clear();
        // In PostgreSQL, the transaction that removes the text removes its row.
        if matches!(self.home, CatalogHome::Local) { self.local.scrub(removals) } else { Ok(()) }
    }

    /// The conversations whose rows are not what a replay gives. It writes nothing, anywhere.
    pub fn false_rows(&self) -> Result<Vec<ConversationId>> {
        match &self.home {
            #[cfg(feature = "postgres")]
            CatalogHome::Postgres(log) => SharedTable::new(log, &self.views).false_rows(),
            CatalogHome::Local => self.local.false_rows(),
            CatalogHome::Nowhere => Ok(Vec::new()),
        }
    }

    pub fn close(&self) {
        self.local.close();
    }
}
