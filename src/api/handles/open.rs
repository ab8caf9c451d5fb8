//! Opening a store from settings in JSON.

use std::time::Duration;

use serde::Deserialize;

use crate::api::error::ApiError;
use crate::store::Store;

/// It has no `Debug`, since the place may hold a password.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct OpenRequest {
    /// A directory, or a connection string.
    place: String,
    key: Option<crate::EncryptionKey>,
    create: Option<bool>,
    #[serde(default)]
    read_only: bool,
    lock_timeout_ms: Option<u64>,
    cache_bytes: Option<usize>,
    max_event_bytes: Option<usize>,
}

/// Opens the store of `{place, key?, create?, readOnly?, lockTimeoutMs?, cacheBytes?, maxEventBytes?}`.
pub fn open(settings: &str, on_warning: impl Fn(&str) + Send + Sync + 'static) -> Result<Store, ApiError> {
    let settings: OpenRequest = serde_json::from_str(settings).map_err(ApiError::bad_request)?;
    let mut options = Store::options()
        .create(settings.create.unwrap_or(true) && !settings.read_only)
        .read_only(settings.read_only)
        .on_warning(on_warning);
    if let Some(key) = settings.key {
        options = options.key(key);
    }
    if let Some(milliseconds) = settings.lock_timeout_ms {
        options = options.lock_timeout(Duration::from_millis(milliseconds));
    }
    if let Some(bytes) = settings.cache_bytes {
        options = options.cache_bytes(bytes);
    }
    if let Some(bytes) = settings.max_event_bytes {
        options = options.max_event_bytes(bytes);
    }
    #[cfg(feature = "postgres")]
    if Store::is_connection_string(&settings.place) {
        return Ok(options.connect(&settings.place)?);
    }
    Ok(options.open(&settings.place)?)
}
