//! Finding messages by their words.

use super::handle::Store;
use crate::error::Result;
use crate::views::{Hit, Search};

impl Store {
    /// The messages that hold all of a search's words, best first. Tools' inputs and results count as their text.
    ///
    /// It sees every event that was acknowledged before the call, and nothing that a transcript hides. The first
    /// search builds an index, which takes as long as reading the store. A damaged conversation is left out, with a
    /// [warning](super::Options::on_warning).
    ///
    /// ```
    /// # let dir = tempfile::tempdir()?;
    /// use chatledger::{Search, Store};
    ///
    /// let store = Store::open(dir.path())?;
    /// store.conversation("trip")?.user("When does the train leave for Zürich?")?;
    /// let hits = store.search(&Search::new("zurich train"))?;
    /// assert_eq!(hits[0].conversation_id.as_str(), "trip");
    /// assert_eq!(&hits[0].snippet[hits[0].highlights[1].clone()], "Zürich");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn search(&self, search: &Search) -> Result<Vec<Hit>> {
        let search =
            Search { conversations: search.conversations.clone().within(&self.scope), ..search.clone() };
        let mut hits = self.scoped(|engine| engine.store_wide.search(&search, &engine.options.progress))?;
        hits.iter_mut().for_each(|hit| self.scope.shorten(&mut hit.conversation_id));
        Ok(hits)
    }
}
