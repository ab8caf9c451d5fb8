//! The catalog: a row for each conversation in sled, by ID, by recency and by label.
//!
//! sled admits one process and is slow to open. So a process holds it while it keeps listing, and lets go when it
//! is idle or another asks. Whenever it cannot be had, or fails, the answer comes from the log.

mod hosted;
mod rows;
mod vault;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use self::hosted::Hosted;
use self::rows::{Fault, Rows};
use self::vault::Vault;
use super::{Listing, Query, Views};
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::Progress;

/// How long to wait for another process to let go, before answering from the log.
const PATIENCE: Duration = Duration::from_millis(500);
const IDLE_LIMIT: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(20);

pub(crate) struct Catalog {
    views: Arc<Views>,
    /// sled does its own I/O, so a simulated disk goes without it.
    enabled: bool,
    /// The open database, and when it was last used.
    open: Arc<Mutex<Option<(Vault, Instant)>>>,
}

impl Catalog {
    pub fn new(views: &Arc<Views>, enabled: bool) -> Self {
        Self { views: views.clone(), enabled, open: Arc::default() }
    }

    fn hosted(&self) -> Option<Hosted<'_>> {
        self.views.log.listings().map(|table| Hosted { table, views: &self.views })
    }

    /// Makes all rows again.
    pub fn rebuild(&self, progress: &Progress) -> Result<()> {
        self.remove()?;
        self.hosted()
            .map_or_else(|| self.with_rows(|rows| rows.catch_up(progress)).map(drop), |it| it.rebuild())
    }

    pub fn list(&self, query: &Query, progress: &Progress) -> Result<Vec<Listing>> {
        if let Some(hosted) = self.hosted() {
            return hosted.list(query);
        }
        query.below()?;
        let listed = self.with_rows(|rows| {
            rows.catch_up(progress)?;
            rows.list(query)
        });
        listed?.map_or_else(|| self.views.list_from_log(query), Ok)
    }

    /// `None` if sled cannot be had, or fails even when it starts from nothing.
    fn with_rows<T>(&self, work: impl Fn(&Rows<'_>) -> Result<T, Fault>) -> Result<Option<T>> {
        if !self.enabled || self.views.read_only {
            return Ok(None);
        }
        let mut open = self.open.lock();
        let was_open = open.is_some();
        for _ in 0..2 {
            let Some(vault) =
                open.take().map(|(vault, _)| vault).or_else(|| Vault::open(&self.views, PATIENCE))
            else {
                break;
            };
            let outcome =
                match catch_unwind(AssertUnwindSafe(|| work(&Rows { db: vault.db(), views: &self.views }))) {
                    Ok(Ok(value)) => Ok(Some(value)),
                    Ok(Err(Fault::Log(error))) => Err(error),
                    Ok(Err(Fault::Catalog)) | Err(_) => {
                        vault.discard();
                        continue;
                    }
                };
            *open = (was_open || self.start_timer()).then(|| (vault, Instant::now()));
            return outcome;
        }
        Ok(None)
    }

    fn start_timer(&self) -> bool {
        let open = self.open.clone();
        let timer = move || {
            loop {
                thread::sleep(TICK);
                let mut open = open.lock();
                open.take_if(|(vault, used)| used.elapsed() > IDLE_LIMIT || vault.is_wanted());
                if open.is_none() {
                    return;
                }
            }
        };
        thread::Builder::new().name("chatledger-catalog".into()).spawn(timer).is_ok()
    }

    /// Durably removes the catalog's files. sled keeps removed values in them, so an erasure needs this.
    pub fn remove(&self) -> Result<()> {
        let mut open = self.open.lock();
        *open = None;
        vault::remove(&self.views)
    }

    /// The conversations whose rows are not what a replay gives. It reads a copy, and so writes nothing here.
    pub fn false_rows(&self) -> Result<Vec<ConversationId>> {
        if let Some(hosted) = self.hosted() {
            return hosted.false_rows();
        }
        self.close();
        let Some(copy) = self.enabled.then(|| Vault::open_copy(&self.views, PATIENCE)).flatten() else {
            return Ok(Vec::new());
        };
        match catch_unwind(AssertUnwindSafe(|| Rows { db: copy.db(), views: &self.views }.false_rows())) {
            Ok(Ok(conversations)) => Ok(conversations),
            Ok(Err(Fault::Log(error))) => Err::<_, Error>(error),
            // Unreadable rows are never used.
            Ok(Err(Fault::Catalog)) | Err(_) => Ok(Vec::new()),
        }
    }

    pub fn close(&self) {
        *self.open.lock() = None;
    }
}
