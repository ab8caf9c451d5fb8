//! Sees to it that removed text leaves the files in time, whoever removed it.
//!
//! | When | It finishes |
//! |---|---|
//! | The store is opened | What a crash has cut short, and what other machines have removed meanwhile |
//! | Every ten seconds | Erasures and redactions, which other machines cannot take out of this one's views |
//! | Five minutes after a deletion | That and all later ones, since freeing many costs little more than freeing one |
//! | The store is closed | All, if this process has removed anything |
//!
//! Between those rounds it syncs the log's watermark, once a second while this process writes.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crate::error::{Error, Result};
use crate::log::Wait;
use crate::store::engine::Engine;
use crate::views::Purge;

/// The thread that does it while the store is open.
pub(in crate::store) struct Janitor {
    /// Dropping it wakes the thread, which then ends.
    alive: Sender<()>,
    thread: JoinHandle<()>,
}

impl Janitor {
    pub fn stop(self) {
        drop(self.alive);
        // Its panic has been reported.
        let _ = self.thread.join();
    }
}

#[derive(Clone, Copy)]
struct Schedule {
    tick: Duration,
    ticks_in_a_round: u64,
    deletion_delay: Duration,
}

/// That leaves half of the promised ten minutes for other maintenance that is in the way.
const USUAL: Schedule = Schedule {
    tick: Duration::from_secs(1),
    ticks_in_a_round: 10,
    deletion_delay: Duration::from_secs(5 * 60),
};

impl Engine {
    /// If finishing fails, reading must still work, and the next round tries again.
    pub(in crate::store) fn start_janitor(self: &Arc<Self>) {
        if self.options.read_only {
            return;
        }
        if let Err(error) = unless_busy(self.finish_removals(Wait::No)) {
            self.report_unfinished(&error);
        }
        if self.options.simulated.is_none() {
            self.start_rounds(USUAL);
        }
    }

    fn start_rounds(self: &Arc<Self>, schedule: Schedule) {
        let (alive, stopped) = mpsc::channel();
        // While it sleeps, it must keep neither the store nor its connections open.
        let engine = Arc::downgrade(self);
        let thread = thread::Builder::new().name("chatledger-janitor".into());
        match thread.spawn(move || make_rounds(&engine, &stopped, schedule)) {
            Ok(thread) => *self.janitor.lock() = Some(Janitor { alive, thread }),
            Err(error) => {
                (self.options.warn)(&format!("deleted text stays until the store is closed: {error}"))
            }
        }
    }

    fn report_unfinished(&self, error: &Error) {
        (self.options.warn)(&format!(
            "a removal could not be finished, so its text may still be in the files: {error}"
        ));
    }
}

fn make_rounds(engine: &Weak<Engine>, stopped: &Receiver<()>, schedule: Schedule) {
    let mut waiting_since = None;
    let mut was_failing = false;
    let mut was_sync_failing = false;
    let mut ticks = 0;
    while stopped.recv_timeout(schedule.tick) == Err(RecvTimeoutError::Timeout)
        && let Some(engine) = engine.upgrade()
    {
        let synced = engine.log.sync_watermark();
        if let (Err(error), false) = (&synced, was_sync_failing) {
            (engine.options.warn)(&format!("the watermark cannot be synced: {error}"));
        }
        was_sync_failing = synced.is_err();
        ticks += 1;
        if ticks % schedule.ticks_in_a_round != 0 {
            continue;
        }
        let outcome = unless_busy(make_round(&engine, &mut waiting_since, schedule));
        // One outage is one warning.
        if let (Err(error), false) = (&outcome, was_failing) {
            engine.report_unfinished(error);
        }
        was_failing = outcome.is_err();
    }
}

fn make_round(engine: &Engine, waiting_since: &mut Option<Instant>, schedule: Schedule) -> Result<()> {
    if let Some(purge) = Purge::plan(&engine.views)? {
        let waited = waiting_since.get_or_insert_with(Instant::now).elapsed();
        if !purge.is_urgent && waited < schedule.deletion_delay {
            return Ok(());
        }
        engine.finish_removals(Wait::No)?;
    }
    *waiting_since = None;
    Ok(())
}

/// Another process is at the log's maintenance, and is most likely doing this very work.
fn unless_busy(outcome: Result<()>) -> Result<()> {
    if let Err(Error::Busy(_)) = outcome { Ok(()) } else { outcome }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Store;
    use crate::fs::Open;
    use crate::simulation::disk::SimulatedDisk;
    use crate::simulation::storage::PowerLoss;
    use crate::simulation::workload::{ROOT, options};

    #[test]
    fn the_loss_of_an_idle_logs_end_is_damage_even_after_a_power_loss() {
        let disk = SimulatedDisk::new(0);
        let store = options(&disk).open(ROOT).unwrap();
        let (engine, chat) = (store.engine().unwrap(), store.conversation("c").unwrap());
        engine.log.sync_watermark().unwrap();
        chat.user("Keep this").unwrap();
        let clock = disk.clock();
        engine.start_rounds(Schedule { tick: Duration::from_millis(1), ticks_in_a_round: u64::MAX, ..USUAL });
        while disk.clock() == clock {
            thread::sleep(Duration::from_millis(1));
        }
        engine.janitor.lock().take().unwrap().stop();
        let calls = disk.process().calls;
        engine.log.sync_watermark().unwrap();
        assert_eq!(disk.process().calls, calls, "an idle store makes no call");

        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..16 {
            let after = SimulatedDisk::holding(disk.after(PowerLoss::draw(&mut rng)), 0);
            let (segment, _) = after.files().into_iter().max_by_key(|(_, bytes)| bytes.len()).unwrap();
            after.fs().open(&segment, Open::Write).unwrap().set_len(4096).unwrap();
            let position = options(&after).open(ROOT).and_then(|store| store.conversation("c")?.position());
            assert!(matches!(position, Err(Error::Damaged(_))), "{position:?}");
        }
    }

    #[test]
    fn a_deletion_waits_for_its_delay_and_is_then_freed_with_no_call() {
        let dir = tempfile::tempdir().unwrap();
        let store = Store::open(&dir).unwrap();
        let engine = store.engine().unwrap();
        let chat = store.conversation("c").unwrap();
        chat.user("Forget this").and_then(|_| chat.delete()).unwrap();
        let is_waiting = || engine.log.removals(0).unwrap().is_some();

        make_round(engine, &mut None, USUAL).unwrap();
        assert!(is_waiting());
        let soon = Duration::from_millis(10);
        engine.start_rounds(Schedule { tick: soon, ticks_in_a_round: 1, deletion_delay: soon });
        while is_waiting() {
            thread::sleep(soon);
        }
        assert_eq!(store.stats().unwrap().deleted_bytes, 0);
    }
}
