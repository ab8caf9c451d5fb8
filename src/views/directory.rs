//! Where a store's views lie, and what all of them need.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use xxhash_rust::xxh3::xxh3_128;

use super::conversation::Tails;
use super::snapshots::Snapshots;
use crate::error::{At, Error, Result};
use crate::event::ConversationId;
use crate::fs::lock::{Held, Lock};
use crate::fs::{Access, Fs, unless};
use crate::log::{Cache, History, Link, Log, Warn};

pub(crate) struct Views {
    pub log: Arc<dyn Log>,
    /// In an encrypted store, it encrypts. No view reaches its files in another way.
    pub fs: Arc<dyn Fs>,
    pub dir: PathBuf,
    pub read_only: bool,
    /// Fewer bytes of lines than this are replayed, and get no checkpoint.
    pub checkpoint_bytes: u64,
    pub lock_timeout: Duration,
    pub warn: Warn,
    /// Parts of the indexes' files that have passed their checks, by a hash of where they lie and what they hold.
    pub parts: Cache<u128, Arc<[u8]>>,
    pub snapshots: Snapshots,
    pub tails: Tails,
    /// Root makes the directory and then gives it away. Files that another thread made in between would stay root's.
    pub creating: Mutex<()>,
}

impl Views {
    /// Drops what is kept in memory for all conversations alike.
    pub(super) fn clear_caches(&self) {
        self.parts.clear();
        self.snapshots.clear();
        self.tails.clear();
    }

    pub(super) fn checkpoints_dir(&self) -> PathBuf {
        self.dir.join("checkpoints")
    }

    /// An ID is never a file name.
    pub(super) fn dir_of(&self, conversation: &ConversationId) -> PathBuf {
        let hash = self.log.cipher().conceal(xxh3_128(conversation.as_str().as_bytes()));
        self.checkpoints_dir().join(format!("{hash:032x}"))
    }

    fn create_dir(&self) -> std::io::Result<()> {
        let _creating = self.creating.lock();
        // The log shows whose store it is. The directory above may be root's, as that of a mounted volume often is.
        let created = self.fs.create_dir_like(&self.dir, Some(&self.dir.with_file_name("log")));
        unless(ErrorKind::AlreadyExists, created).map(drop)
    }

    /// A small file that another part of the store keeps among the views, and checks itself.
    pub fn read_file(&self, name: &str) -> std::io::Result<Vec<u8>> {
        self.fs.read(&self.dir.join(name))
    }

    /// It is neither synced nor replaced in one step, so a reader may find it torn.
    pub fn write_file(&self, name: &str, bytes: &[u8]) -> std::io::Result<()> {
        self.create_dir()?;
        self.fs.open(&self.dir.join(name), crate::fs::Open::Create)?.write_at(bytes, 0)
    }

    pub fn lock(&self, name: &str, timeout: Duration) -> Result<Held> {
        self.create_dir().at(&self.dir)?;
        Lock::new(&self.fs, &self.dir, name).take(Access::Exclusive, timeout)
    }

    /// Whether the log has this link now, or had it before an erasure or a deletion.
    pub(super) fn is_in_the_log(&self, conversation: &ConversationId, link: Link) -> Result<bool> {
        let Some(mut history) = History::open(&self.log, conversation)? else { return Ok(false) };
        match history.contains(link) {
            // It was removed just now.
            Err(Error::Erased(_) | Error::NotFound(_)) => Ok(true),
            contains => Ok(contains? || link.position < history.floor()),
        }
    }

    /// Views hold only what was durable, so this means that the log has lost events, or was put back from a backup.
    pub(super) fn report_ahead(&self, view: &str) {
        (self.warn)(&format!(
            "{view} does not match the log, which was cut back or replaced; the view is dropped"
        ));
    }
}
