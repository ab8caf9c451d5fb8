//! How a log on disk is opened.

use std::sync::Arc;
use std::time::Duration;

use crate::encryption::UserKeys;
use crate::fs::Fs;
use crate::log::{Progress, Warn};

#[derive(Clone)]
pub(crate) struct Settings {
    pub fs: Arc<dyn Fs>,
    pub keys: UserKeys,
    pub create: bool,
    pub read_only: bool,
    /// The open segment is frozen once it has reached this size.
    pub segment_bytes: u64,
    pub cache_bytes: usize,
    pub lock_timeout: Duration,
    /// If not, the writer that froze a segment seals it, which makes the order of all I/O repeatable.
    pub seal_in_background: bool,
    pub warn: Warn,
    pub progress: Progress,
}
