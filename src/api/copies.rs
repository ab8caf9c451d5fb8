//! The operations that keep something outside the store up to date: SQL tables, and another store.

use std::path::PathBuf;

use serde::Deserialize;

use super::error::ApiError;
use super::operation::{Operation, Workload};
use crate::{EncryptionKey, Store, SyncReport};

/// Brings the tables in a SQLite file up to date.
#[cfg(feature = "tables")]
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct UpdateTables {
    /// The file, which is created if it is missing.
    pub file: PathBuf,
}

#[cfg(feature = "tables")]
impl Operation for UpdateTables {
    type Output = crate::TablesReport;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<Self::Output, ApiError> {
        Ok(store.tables(&self.file)?)
    }
}

/// Makes another store hold what this one holds. It has no `Debug`, since the place may hold a password.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SyncTo {
    /// A directory, or a connection string. A store is created there if there is none.
    pub dest: PathBuf,
    /// Its key. The default is this store's.
    pub dest_key: Option<EncryptionKey>,
    /// Whether it has none.
    #[serde(default)]
    pub dest_plain: bool,
}

impl SyncTo {
    /// Opens the other store, with this one's settings.
    pub fn open(&self, store: &Store) -> Result<Store, ApiError> {
        let options = store.own_options()?.create(true).read_only(false);
        let options = match (&self.dest_key, self.dest_plain) {
            (None, false) => options,
            (None, true) => options.key(None),
            (Some(key), false) => options.key(key.clone()),
            (Some(_), true) => return Err(ApiError::bad_request("a store that is plain has no key")),
        };
        #[cfg(feature = "postgres")]
        if let Some(url) = self.dest.to_str().filter(|place| Store::is_connection_string(place)) {
            return Ok(options.connect(url)?);
        }
        Ok(options.open(&self.dest)?)
    }
}

impl Operation for SyncTo {
    type Output = SyncReport;
    const WORKLOAD: Workload = Workload::Maintenance;

    fn run(self, store: &Store) -> Result<SyncReport, ApiError> {
        let dest = self.open(store)?;
        let report = store.sync(&dest)?;
        dest.close()?;
        Ok(report)
    }
}
