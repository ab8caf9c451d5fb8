//! Keeping tables or a copy up to date, one update at a time.

use std::time::Duration;

use serde::Deserialize;

use crate::api::copies::SyncTo;
use crate::api::error::ApiError;
use crate::{ConversationId, Store, Watch};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum KeepRequest {
    #[cfg(feature = "tables")]
    Tables(crate::api::UpdateTables),
    Sync(SyncTo),
}

#[derive(Debug)]
enum Kept {
    #[cfg(feature = "tables")]
    Tables(std::path::PathBuf),
    Copy {
        dest: Store,
        diverged: Vec<ConversationId>,
    },
}

/// Updates at once, and then whenever the store has changed. A page is a JSON array of at most one report.
#[derive(Debug)]
pub struct Keeper {
    watch: Watch,
    store: Store,
    kept: Kept,
    has_reported: bool,
}

impl Keeper {
    /// Keeps `{"tables": {file}}` or `{"sync": {dest}}`.
    pub fn new(store: &Store, request: &str) -> Result<Self, ApiError> {
        let kept = match serde_json::from_str(request).map_err(ApiError::bad_request)? {
            #[cfg(feature = "tables")]
            KeepRequest::Tables(request) => Kept::Tables(request.file),
            KeepRequest::Sync(request) => Kept::Copy { dest: request.open(store)?, diverged: Vec::new() },
        };
        Ok(Self { watch: store.watch(), store: store.clone(), kept, has_reported: false })
    }

    /// The next page, which is empty if there was nothing to do within the time.
    pub fn next_page_within(&mut self, timeout: Duration) -> Result<String, ApiError> {
        if !self.watch.wait_timeout(timeout)? {
            return Ok("[]".into());
        }
        let (is_news, page) = match &mut self.kept {
            #[cfg(feature = "tables")]
            Kept::Tables(file) => {
                let report = self.store.tables(file)?;
                (report != Default::default(), serde_json::to_string(&[report]))
            }
            Kept::Copy { dest, diverged } => {
                let report = self.store.sync(dest)?;
                let has_new_names = std::mem::replace(diverged, report.diverged.clone()) != report.diverged;
                (report.events > 0 || has_new_names, serde_json::to_string(&[report]))
            }
        };
        // A watch also ends its wait when it cannot be sure, as it does each second on PostgreSQL.
        let is_first = !std::mem::replace(&mut self.has_reported, true);
        if is_first || is_news { page.map_err(ApiError::internal) } else { Ok("[]".into()) }
    }
}
