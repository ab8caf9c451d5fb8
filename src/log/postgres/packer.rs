//! Sees to it that loose blocks are [packed](super::pack), with no call by the user.
//!
//! Every process that writes takes part, and packs whatever is ripe, whoever wrote it:
//!
//! | When | It packs |
//! |---|---|
//! | It has written a MiB | All that is ripe |
//! | Every ten seconds, until nothing is loose | All that is ripe |
//! | It closes the store | One batch, so that a store which only short programs write is packed too |

use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::database::{Database, Effort};
use super::pack::{self, Survey};
use crate::error::{Error, Result};
use crate::log::{Wait, Warn};
use crate::monitor::Monitor;

const INTERVAL: Duration = Duration::from_secs(10);
const LEAST_BYTES_BETWEEN_ROUNDS: u64 = 1 << 20;
/// After less than this, the room can wait for autovacuum.
const LEAST_BYTES_BETWEEN_VACUUMS: u64 = 512 << 10;

pub(super) struct Packer {
    /// The thread must not keep the connections of a closed store open.
    database: Weak<Database>,
    warn: Warn,
    state: Monitor<State>,
}

#[derive(Default)]
struct State {
    /// The loose lines that this process has written since the last round began.
    written_bytes: u64,
    /// The loose lines that the last round left.
    left_bytes: u64,
    /// The lines that this process has packed since it last vacuumed.
    packed_bytes: u64,
    thread: Option<JoinHandle<()>>,
    is_closing: bool,
    /// One outage is one warning.
    is_failing: bool,
}

impl State {
    /// A round looks at all that is loose, so where much is unripe the rounds are further apart.
    fn is_due(&self) -> bool {
        self.written_bytes >= LEAST_BYTES_BETWEEN_ROUNDS.max(self.left_bytes / 4)
    }
}

impl Packer {
    pub fn new(database: &Arc<Database>, warn: Warn) -> Arc<Self> {
        let database = Arc::downgrade(database);
        Arc::new(Self { database, warn, state: Monitor::default() })
    }

    /// Is told of the loose lines of each commit.
    pub fn note(self: &Arc<Self>, line_bytes: u64) {
        let mut state = self.state.lock();
        state.written_bytes += line_bytes;
        if state.thread.is_none() && !state.is_closing && line_bytes > 0 {
            let packer = self.clone();
            // If there is no thread to be had, the next commit tries again.
            let thread = thread::Builder::new().name("chatledger-packer".into());
            state.thread = thread.spawn(move || packer.make_rounds()).ok();
        } else if state.is_due() {
            self.state.notify(state);
        }
    }

    fn make_rounds(&self) {
        loop {
            let mut state = self.state.lock_within(INTERVAL, |state| state.is_closing || state.is_due());
            if state.is_closing {
                return;
            }
            if state.written_bytes + state.left_bytes == 0 || self.database.strong_count() == 0 {
                state.thread = None;
                return;
            }
            drop(state);
            self.attempt(|database| self.pack_ripe(database));
        }
    }

    /// No call fails for it, and what is left is found again.
    fn attempt(&self, work: impl FnOnce(&Database) -> Result<()>) {
        let Some(database) = self.database.upgrade() else { return };
        let outcome = work(&database);
        let was_failing = std::mem::replace(&mut self.state.lock().is_failing, outcome.is_err());
        match outcome {
            Ok(()) | Err(Error::Busy(_)) => {}
            Err(_) if was_failing => {}
            Err(error) => (self.warn)(&format!("lines could not be packed, so they take more room: {error}")),
        }
    }

    fn pack_ripe(&self, database: &Database) -> Result<()> {
        {
            let mut state = self.state.lock();
            // They count as left until the survey says otherwise, so that a round which fails is made again.
            state.left_bytes += std::mem::take(&mut state.written_bytes);
        }
        let Survey { ripe, unripe } = pack::survey(database, Effort::Small)?;
        self.state.lock().left_bytes = pack::line_bytes(&ripe) + pack::line_bytes(&unripe);
        for batch in pack::batches(&ripe, pack::BRIEF_BATCH_BYTES) {
            if !pack::pack(database, batch, Wait::No)? {
                break;
            }
            let mut state = self.state.lock();
            state.left_bytes -= pack::line_bytes(batch);
            state.packed_bytes += pack::line_bytes(batch);
            if state.is_closing {
                return Ok(());
            }
        }
        if self.state.lock().packed_bytes >= LEAST_BYTES_BETWEEN_VACUUMS {
            self.state.lock().packed_bytes = 0;
            pack::vacuum_loose(database)?;
        }
        Ok(())
    }

    /// Ends the thread. A later commit starts another.
    pub fn close(&self) {
        let mut state = self.state.lock();
        let Some(thread) = state.thread.take() else { return };
        state.is_closing = true;
        self.state.notify(state);
        // Its panic has been reported.
        let _ = thread.join();
        self.attempt(pack::pack_first_ripe);
        self.state.lock().is_closing = false;
    }
}
