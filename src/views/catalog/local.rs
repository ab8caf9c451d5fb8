//! The catalog of a store on disk, under `views/catalog/`.
//!
//! ```text
//! rows          the rows: all that holds users' text
//! index/        sled, with keys that point into `rows`
//! index.seal    there while sled is closed
//! ```
//!
//! sled admits one process and is slow to open. So a process tries to answer its first list from the [`recent`] rows
//! alone. It keeps the catalog's lock while it goes on listing, and lets go when it is idle or another process asks. A
//! forked child, in which sled cannot run, shares the rows and keeps an index of its own in memory. So does each
//! process of an encrypted store, since sled writes its files itself.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::backlog;
use super::key_values::{KeyValues, sled_can_run};
use super::recent;
use super::row_file::RowFile;
use super::table::Table;
use crate::error::{At, Error, Result};
use crate::event::ConversationId;
use crate::fs::lock::{Held, Lock};
use crate::fs::{Open, unless};
use crate::log::{Progress, Tips};
use crate::views::directory::Views;
use crate::views::feed::Fault;
use crate::views::listing::{Listing, Query};

const NAME: &str = "catalog";
/// How long to wait for another process to let go, before answering from the log.
const PATIENCE: Duration = Duration::from_millis(500);
const IDLE_LIMIT: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(20);

pub(super) struct LocalCatalog {
    views: Arc<Views>,
    dir: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    lease: Option<Lease>,
    /// It is open only under the lease.
    table: Option<Table>,
    /// An index in memory, between two leases.
    spare_index: Option<KeyValues>,
    has_timer: bool,
}

/// This process's hold on the catalog's files.
struct Lease {
    lock: Held,
    last_used: Instant,
}

impl LocalCatalog {
    pub fn new(views: &Arc<Views>) -> Arc<Self> {
        Arc::new(Self { views: views.clone(), dir: views.dir.join(NAME), state: Mutex::default() })
    }

    /// `None` if the catalog cannot be had just now, or fails even when it starts from nothing.
    pub fn list(self: &Arc<Self>, query: &Query, progress: &Progress) -> Result<Option<Vec<Listing>>> {
        let mut state = self.state.lock();
        let is_first = state.lease.is_none();
        if is_first {
            match self.views.lock(NAME, PATIENCE) {
                Ok(lock) => state.lease = Some(Lease { lock, last_used: Instant::now() }),
                Err(Error::Busy(_)) => return Ok(None),
                Err(error) => {
                    (self.views.warn)(&format!("the catalog cannot be used, so lists are slower: {error}"));
                    return Ok(None);
                }
            }
        }
        let recent = if is_first { self.list_recent(query, progress) } else { Ok(None) };
        let listings = match recent {
            Ok(None) => self.list_or_start_anew(&mut state, query, progress),
            answer => answer,
        };
        if let Some(lease) = &mut state.lease {
            lease.last_used = Instant::now();
        }
        state.has_timer = state.has_timer || self.start_timer();
        if !state.has_timer {
            self.release(&mut state);
        }
        listings
    }

    fn list_recent(&self, query: &Query, progress: &Progress) -> Result<Option<Vec<Listing>>> {
        let Ok(Some(rows)) = self.open_rows(Open::Write) else { return Ok(None) };
        recent::list(&self.views, rows, query, progress)
    }

    fn list_or_start_anew(
        &self,
        state: &mut State,
        query: &Query,
        progress: &Progress,
    ) -> Result<Option<Vec<Listing>>> {
        for _attempt in 0..2 {
            let list = AssertUnwindSafe(|| self.catch_up_and_list(state, query, progress));
            match catch_unwind(list).unwrap_or_else(|_| Err(Fault::view("sled panicked"))) {
                Ok(listings) => return Ok(Some(listings)),
                Err(fault) => fault.report(&self.views, "the catalog")?,
            }
            if let Err(error) = self.remove_files(state) {
                (self.views.warn)(&format!("the catalog cannot be made again, so lists are slower: {error}"));
                break;
            }
        }
        Ok(None)
    }

    fn catch_up_and_list(
        &self,
        state: &mut State,
        query: &Query,
        progress: &Progress,
    ) -> Result<Vec<Listing>, Fault> {
        let table = match state.table.take() {
            Some(table) => table,
            None => self.open(state.spare_index.take())?,
        };
        let table = state.table.insert(table);
        table.catch_up(&self.views, progress)?;
        let listings = table.list(&self.views, query)?;
        if let Some(table) = state.table.take_if(|table| table.is_wasteful()) {
            self.rewrite(table)?;
        }
        Ok(listings)
    }

    fn open(&self, spare_index: Option<KeyValues>) -> Result<Table, Fault> {
        let fs = &*self.views.fs;
        let rows = match self.open_rows(Open::Write)? {
            Some(rows) => rows,
            None => {
                unless(ErrorKind::NotFound, fs.remove(&self.dir))?;
                fs.create_dir(&self.dir)?;
                RowFile::create(&self.views, &self.dir.join("rows"))?
            }
        };
        let open_index = || {
            if self.views.log.cipher().is_plain() && sled_can_run() {
                KeyValues::open_sled(fs, &self.dir.join("index"))
            } else {
                Ok(KeyValues::in_memory())
            }
        };
        let mut index = spare_index.map_or_else(open_index, Ok)?;
        if !Table::fits(&rows, &index)? {
            // It is not sealed now, so opening it again starts from nothing.
            drop(index);
            index = open_index()?;
        }
        Table::new(rows, index)
    }

    fn open_rows(&self, mode: Open) -> Result<Option<RowFile>, Fault> {
        Ok(RowFile::open(&self.views, &self.dir.join("rows"), mode)?)
    }

    /// The rows as they are, for one pass over them. This writes nothing, and needs no lock.
    fn read_only_table(&self) -> Result<Option<Table>, Fault> {
        self.open_rows(Open::Read)?.map(|rows| Table::new(rows, KeyValues::in_memory())).transpose()
    }

    /// Leaves the current rows, and nothing else.
    fn rewrite(&self, table: Table) -> Result<(), Fault> {
        let copy = self.dir.join("rows.new");
        table.copy_current_rows(&self.views, &copy)?;
        drop(table);
        self.views.fs.rename(&copy, &self.dir.join("rows"))?;
        self.remove_all_but_rows()
    }

    fn remove_all_but_rows(&self) -> Result<(), Fault> {
        let fs = &self.views.fs;
        for name in fs.list(&self.dir)?.iter().filter(|name| *name != "rows") {
            fs.remove(&self.dir.join(name))?;
        }
        Ok(fs.sync_dir(&self.dir)?)
    }

    fn remove_files(&self, state: &mut State) -> Result<()> {
        state.table = None;
        state.spare_index = None;
        unless(ErrorKind::NotFound, self.views.fs.remove(&self.dir)).at(&self.dir)?;
        self.views.fs.sync_dir(&self.views.dir).at(&self.views.dir)
    }

    /// Runs work that has to be done, with the catalog closed, and so waits as long as any writer would.
    fn exclusively(&self, work: impl FnOnce(&mut State) -> Result<()>) -> Result<()> {
        let mut state = self.state.lock();
        let lease = state.lease.take();
        state.table = None;
        let _lock = match lease {
            Some(lease) => lease.lock,
            None => self.views.lock(NAME, self.views.lock_timeout)?,
        };
        work(&mut state)
    }

    pub fn remove(&self) -> Result<()> {
        self.exclusively(|state| self.remove_files(state))
    }

    pub fn scrub(&self, removals: &Tips) -> Result<()> {
        self.exclusively(|state| {
            state.spare_index = None;
            // Keeping the other rows only saves time. If it fails, the text must go anyway.
            self.wipe(removals).or_else(|_| self.remove_files(state))
        })
    }

    fn wipe(&self, removals: &Tips) -> Result<(), Fault> {
        let open = |mode| self.open_rows(mode)?.ok_or_else(|| Fault::view("it has no rows"));
        let mut rows = open(Open::Write)?;
        // Rows of another history, from before a restore, may hold the text under any conversation.
        if recent::check(&self.views, &rows).is_err() {
            backlog::of(&self.views, &Table::new(open(Open::Read)?, KeyValues::in_memory())?)?;
        }
        rows.wipe(&self.views, |seen| {
            removals.get(&seen.conversation).is_some_and(|tip| seen.is_withdrawn_by(tip))
        })?;
        // sled keeps removed keys in its files, and the hash of a label would confirm a guess.
        self.remove_all_but_rows()
    }

    pub fn false_rows(&self) -> Result<Vec<ConversationId>> {
        match self.read_only_table().and_then(|table| table.map(|it| it.false_rows(&self.views)).transpose())
        {
            Ok(false_rows) => Ok(false_rows.unwrap_or_default()),
            Err(Fault::Log(error)) => Err(error),
            // Rows that cannot be read are never used.
            Err(Fault::View(_) | Fault::Diverged) => Ok(Vec::new()),
        }
    }

    pub fn close(&self) {
        self.release(&mut self.state.lock());
    }

    fn release(&self, state: &mut State) {
        if let Some(table) = state.table.take() {
            match table.into_index().close(&*self.views.fs) {
                Ok(spare_index) => state.spare_index = spare_index,
                Err(fault) => drop(fault.report(&self.views, "the catalog's index")),
            }
        }
        state.lease = None;
    }

    /// Starts the thread that ends the lease.
    fn start_timer(self: &Arc<Self>) -> bool {
        let catalog = self.clone();
        let timer = move || {
            let lock = Lock::new(&catalog.views.fs, &catalog.views.dir, NAME);
            loop {
                thread::sleep(TICK);
                let mut state = catalog.state.lock();
                if state
                    .lease
                    .as_ref()
                    .is_none_or(|it| it.last_used.elapsed() > IDLE_LIMIT || lock.is_wanted())
                {
                    catalog.release(&mut state);
                    state.has_timer = false;
                    return;
                }
            }
        };
        thread::Builder::new().name("chatledger-catalog".into()).spawn(timer).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;

    #[test]
    fn an_index_in_memory_and_one_in_sled_take_turns_at_the_same_rows() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir).unwrap();
        let [parent, child] = [(); 2].map(|()| LocalCatalog::new(&store.engine().unwrap().views));
        child.state.lock().spare_index = Some(KeyValues::in_memory());
        let progress: Progress = Arc::new(|_, _| ());

        for (catalog, written, expected) in [
            (&parent, "a", "a"),
            (&child, "b", "ba"),
            (&parent, "a", "ab"),
            (&child, "c", "cab"),
            (&parent, "b", "bca"),
        ] {
            store.conversation(written).unwrap().user("Hi").unwrap();
            // Only the second list uses the index.
            for _ in 0..2 {
                let listings = catalog.list(&Query::new(), &progress).unwrap().unwrap();
                assert_eq!(
                    String::from_iter(listings.iter().map(|it| it.conversation_id.as_str())),
                    expected
                );
            }
            catalog.close();
        }
        assert!(child.state.lock().spare_index.is_some());
    }
}
