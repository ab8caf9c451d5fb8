//! How a store is opened.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use crate::encryption::{EncryptionKey, UserKeys};
use crate::error::{Error, Result};
use crate::fs::{self, Fs};
use crate::log::disk::Settings;
use crate::log::{Progress, Warn};

const KEY_VARIABLE: &str = "CHATLEDGER_KEY";

/// Settings for opening a [`Store`](crate::Store). None of them is stored, and processes may differ in them.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// let store = chatledger::Store::options()
///     .max_event_bytes(1 << 20)
///     .on_warning(|warning| eprintln!("chatledger: {warning}"))
///     .open(dir.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(crate) key: Option<EncryptionKey>,
    /// Whether the caller has named a key, or said that there is none.
    pub(crate) is_key_chosen: bool,
    pub(crate) create: bool,
    pub(crate) read_only: bool,
    pub(crate) max_event_bytes: usize,
    pub(crate) max_batch_bytes: usize,
    pub(crate) cache_bytes: usize,
    pub(crate) segment_bytes: u64,
    pub(crate) checkpoint_bytes: u64,
    pub(crate) lock_timeout: Duration,
    pub(crate) warn: Warn,
    pub(crate) progress: Progress,
    #[cfg(feature = "postgres")]
    pub(crate) cache_dir: Option<std::path::PathBuf>,
    #[cfg(feature = "postgres")]
    pub(crate) migrates_any_size: bool,
    /// A disk that stands in for the real one. With it, no work is done in the background, and there is no sled.
    pub(crate) simulated: Option<Arc<dyn Fs>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            key: None,
            is_key_chosen: false,
            create: true,
            read_only: false,
            max_event_bytes: 64 << 20,
            max_batch_bytes: 256 << 20,
            cache_bytes: 80 << 20,
            segment_bytes: 16 << 20,
            checkpoint_bytes: 256 << 10,
            lock_timeout: Duration::from_secs(30),
            warn: warning_hook(|_| ()),
            progress: Arc::new(|_, _| ()),
            #[cfg(feature = "postgres")]
            cache_dir: None,
            #[cfg(feature = "postgres")]
            migrates_any_size: false,
            simulated: None,
        }
    }
}

impl Options {
    /// The key of an encrypted store. A store that is created with one is encrypted, and opens with no other.
    /// The default is the key in the variable `CHATLEDGER_KEY`, if that is set. `None` means a plain store even then.
    pub fn key(self, key: impl Into<Option<EncryptionKey>>) -> Self {
        Self { key: key.into(), is_key_chosen: true, ..self }
    }

    /// Takes the environment's key, unless the caller has chosen. A variable that is empty is a fault and not the lack
    /// of a key, since a secret that failed to arrive must not make a plain store.
    pub(crate) fn with_default_key(self) -> Result<Self> {
        let Some(text) = std::env::var_os(KEY_VARIABLE).filter(|_| !self.is_key_chosen) else {
            return Ok(self);
        };
        match text.to_string_lossy().parse::<EncryptionKey>() {
            Ok(key) => Ok(self.key(key)),
            Err(error) => Err(Error::InvalidKey(format!("{KEY_VARIABLE}: {error}"))),
        }
    }

    /// Whether to create the store if there is none. The default is yes.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// Whether to write nothing at all, views included. It works on a read-only mount. The default is no.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// The longest line that an event may have. The default is 64 MiB.
    pub fn max_event_bytes(self, max_event_bytes: usize) -> Self {
        Self { max_event_bytes, ..self }
    }

    /// The most that the lines of an atomic batch may add up to. The default is 256 MiB.
    pub fn max_batch_bytes(self, max_batch_bytes: usize) -> Self {
        Self { max_batch_bytes, ..self }
    }

    /// About how much memory all caches may take together. The default is 80 MiB.
    pub fn cache_bytes(self, cache_bytes: usize) -> Self {
        Self { cache_bytes, ..self }
    }

    /// The size at which the active segment is sealed. Opening a store reads up to this much. The default is 16 MiB.
    pub fn segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    /// How many bytes of lines make a checkpoint worth writing. The default is 256 KiB: a millisecond of replay.
    pub fn checkpoint_bytes(self, checkpoint_bytes: u64) -> Self {
        Self { checkpoint_bytes: checkpoint_bytes.max(1), ..self }
    }

    /// How long to wait for another process's commit before [`Error::Busy`](crate::Error::Busy). The default is
    /// 30 seconds. Another's compaction or erasure is waited for 20 times as long.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self }
    }

    /// Is told, on any thread, of trouble that fails no call: a torn write that was removed, a view that was ahead
    /// of the log, sealing that failed. It must not use the store. Each is also a `tracing` event, at level `WARN`.
    pub fn on_warning(self, warn: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { warn: warning_hook(warn), ..self }
    }

    /// Is told how much is done, and of how much, while the store verifies, rebuilds, compacts, migrates or is copied.
    /// It must not use the store.
    pub fn on_progress(self, progress: impl Fn(u64, u64) + Send + Sync + 'static) -> Self {
        Self { progress: Arc::new(progress), ..self }
    }

    pub(crate) fn fs(&self) -> Arc<dyn Fs> {
        self.simulated.clone().unwrap_or_else(fs::os)
    }

    pub(crate) fn disk_settings(&self) -> Settings {
        Settings {
            fs: self.fs(),
            keys: UserKeys::new(self.key.clone()),
            create: self.create,
            read_only: self.read_only,
            segment_bytes: self.segment_bytes,
            cache_bytes: self.cache_bytes / 5,
            lock_timeout: self.lock_timeout,
            seal_in_background: self.simulated.is_none(),
            warn: self.warn.clone(),
            progress: self.progress.clone(),
        }
    }
}

/// Warnings come in the middle of commits and maintenance, which a hook that panics must not cut short.
fn warning_hook(hook: impl Fn(&str) + Send + Sync + 'static) -> Warn {
    Arc::new(move |warning| {
        let report = || {
            tracing::warn!(target: "chatledger", "{warning}");
            hook(warning);
        };
        // The panic handler has reported it by now.
        let _ = catch_unwind(AssertUnwindSafe(report));
    })
}

impl fmt::Debug for Options {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Options").finish_non_exhaustive()
    }
}
