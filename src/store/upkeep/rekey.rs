//! Changing the key of an encrypted store.

use crate::encryption::EncryptionKey;
use crate::error::Result;
use crate::store::handle::Store;

impl Store {
    /// Changes the key in one durable step, which takes no longer for a large store. It drops the views.
    ///
    /// This store's handles go on working. All that were opened apart from it, in any process, get
    /// [`Error::WrongKey`](crate::Error::WrongKey). The old key, with a copy of the store from before, still opens what
    /// was written before. A [`compact`](Self::compact) ends that for the store itself, though not for backups.
    ///
    /// # Errors
    /// [`Error::Unsupported`](crate::Error::Unsupported) if the store is not encrypted. After an error of storage, either
    /// key may be the store's.
    pub fn rekey(&self, new_key: &EncryptionKey) -> Result<()> {
        let engine = self.engine()?;
        engine.log.rekey(new_key)?;
        engine.drop_views_of_older_keys()
    }
}
