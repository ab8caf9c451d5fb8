//! The parts of one open store, in one process.

use std::any::Any;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::commit::Committer;
use super::stops::Stops;
use super::topics::Topics;
use super::workers::{Threads, Workers};
use crate::encryption::EncryptedFs;
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::{Cache, Log, Wait};
use crate::store::options::Options;
use crate::store::remove::Janitor;
use crate::views::{self, CatalogHome, IndexCache, Snapshots, StoreWideViews, Tails, Views};

type Memo = Arc<Mutex<Option<Box<dyn Any + Send>>>>;

pub(crate) struct Engine {
    pub log: Arc<dyn Log>,
    pub views: Arc<Views>,
    pub indexes: Arc<IndexCache>,
    pub store_wide: StoreWideViews,
    pub options: Options,
    pub(in crate::store) committer: Arc<Committer>,
    pub(in crate::store) topics: Arc<Topics>,
    pub(in crate::store) stops: Arc<Stops>,
    /// For the reads of async handles. They are apart from the committer's workers, which they could otherwise starve.
    pub(in crate::store) readers: Arc<Workers>,
    pub(in crate::store) janitor: Mutex<Option<Janitor>>,
    pub(in crate::store) memos: Cache<ConversationId, Memo>,
    process: u32,
}

impl Engine {
    pub fn new(log: Arc<dyn Log>, views_dir: PathBuf, catalog: CatalogHome, options: Options) -> Arc<Self> {
        let keyholder = log.clone();
        let views = Arc::new(Views {
            log: log.clone(),
            fs: EncryptedFs::over(options.fs(), move || keyholder.cipher()),
            dir: views_dir,
            read_only: options.read_only,
            checkpoint_bytes: options.checkpoint_bytes,
            lock_timeout: options.lock_timeout,
            warn: options.warn.clone(),
            // These two share a fifth. The log's caches, the indexes, the tails and the memos get one each.
            parts: Cache::new(options.cache_bytes / 20 * 3),
            snapshots: Snapshots::new(options.cache_bytes / 20),
            tails: Tails::new(options.cache_bytes / 5),
            creating: Mutex::default(),
        });
        let indexes = IndexCache::new(&views, options.cache_bytes / 5);
        let topics = Topics::new(&log, &options.warn);
        let threads = if options.simulated.is_some() { Threads::Inline } else { Threads::Background };
        Arc::new(Self {
            store_wide: StoreWideViews::new(&views, catalog),
            committer: Committer::new(&views, &indexes, &topics, options.max_event_bytes, threads),
            stops: Stops::new(&log, &indexes, threads),
            readers: Workers::new("chatledger-async", threads),
            janitor: Mutex::default(),
            memos: Cache::new(options.cache_bytes / 5),
            process: std::process::id(),
            log,
            views,
            indexes,
            topics,
            options,
        })
    }

    /// Whether this process is a child of `fork()`, and the engine a copy of its parent's.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    pub(in crate::store) fn drop_views_of_older_keys(&self) -> Result<()> {
        views::drop_views_of_older_keys(&self.views, &self.store_wide)
    }

    /// Commits what is queued, frees what was deleted, and leaves the store quick to open. The engine can still be used afterwards.
    pub fn close(&self) -> Result<()> {
        let flushed = self.committer.flush();
        let freed = if self.committer.has_removed() { self.finish_removals(Wait::Yes) } else { Ok(()) };
        self.indexes.save(self.indexes.evict_all());
        self.store_wide.close();
        let closed = self.log.close();
        flushed.and(freed).and(closed)
    }

    /// Ends its threads, once no handle is left.
    pub fn stop(&self) {
        if let Some(janitor) = self.janitor.lock().take() {
            janitor.stop();
        }
        self.committer.stop();
        self.topics.stop();
        self.stops.close();
    }
}
