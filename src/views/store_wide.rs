//! The views that span the store, the catalog and the search index, as one.
//!
//! Neither is on the path of an append. Each catches up from the [feed](super::feed) when it is asked something, and
//! what the store does to one of them it does to both: scrub, rebuild, verify and close.

use std::sync::Arc;

use super::catalog::{Catalog, CatalogHome};
use super::directory::Views;
use super::listing::{Listing, Query};
#[cfg(feature = "search")]
use super::search::{Hit, Search, SearchIndex, Within};
use super::search_files;
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::{Progress, Tips};

pub(crate) struct StoreWideViews {
    views: Arc<Views>,
    catalog: Catalog,
    #[cfg(feature = "search")]
    search: SearchIndex,
}

/// What a view has of one conversation, and a replay does not give.
pub(crate) struct Difference {
    pub conversation: ConversationId,
    pub what: &'static str,
}

impl StoreWideViews {
    pub fn new(views: &Arc<Views>, home: CatalogHome) -> Self {
        Self {
            views: views.clone(),
            catalog: Catalog::new(views, home),
            #[cfg(feature = "search")]
            search: SearchIndex::new(views),
        }
    }

    pub fn list(&self, query: &Query, progress: &Progress) -> Result<Vec<Listing>> {
        let mut listings = self.catalog.list(query, progress)?;
        if query.marks_damaged {
            self.views.mark_damaged(&mut listings)?;
        }
        Ok(listings)
    }

    /// One conversation's row, made from the log. `None` unless it has events to show.
    #[cfg(feature = "cli")]
    pub fn listing(&self, conversation: &ConversationId) -> Result<Option<Listing>> {
        let mut listing = self.catalog.make_row(conversation)?;
        self.views.mark_damaged(listing.as_mut_slice())?;
        Ok(listing)
    }

    #[cfg(feature = "search")]
    pub fn search(&self, search: &Search, progress: &Progress) -> Result<Vec<Hit>> {
        let scope = &search.conversations.scope;
        if search.conversations.admits_all() && scope.is_whole_store() {
            return self.search.search(search, None, progress);
        }
        if search.conversations.admits_all() {
            let tips = self.views.log.tips_in(scope, usize::MAX)?;
            return self.search.search(search, Some(Within::of_tips(tips)), progress);
        }
        let mut listings = self.list(&search.conversations.clone().mark_damaged(), progress)?;
        for damage in listings.extract_if(.., |listing| listing.damage.is_some()).filter_map(|it| it.damage) {
            (self.views.warn)(&format!("a conversation was not searched: {damage}"));
        }
        self.search.search(search, Some(Within::of_listings(&self.views, listings)?), progress)
    }

    /// Durably removes what they hold of the text that these conversations have lost. All else is carried over.
    pub fn scrub(&self, removals: &Tips) -> Result<()> {
        self.catalog.scrub(removals)?;
        #[cfg(feature = "search")]
        return self.search.scrub();
        #[cfg(not(feature = "search"))]
        search_files::remove(&self.views)
    }

    /// Removes the files of both.
    pub fn remove(&self) -> Result<()> {
        search_files::remove(&self.views)?;
        self.catalog.remove_files()
    }

    /// Makes the catalog again. The search index is left to the next search, since many stores never have one.
    pub fn rebuild(&self, progress: &Progress) -> Result<()> {
        search_files::remove(&self.views)?;
        self.catalog.rebuild(progress)
    }

    /// Compares them with a replay. It writes nothing.
    pub fn verify(&self) -> Result<Vec<Difference>> {
        let mut differences = Vec::new();
        for conversation in self.catalog.false_rows()? {
            differences.push(Difference { conversation, what: "its row in the catalog" });
        }
        #[cfg(feature = "search")]
        for conversation in self.search.false_entries()? {
            differences.push(Difference { conversation, what: "its part of the search index" });
        }
        Ok(differences)
    }

    pub fn close(&self) {
        self.catalog.close();
    }
}
