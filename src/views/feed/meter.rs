//! Tells the user how far a consumer has come in catching up.

use std::time::{Duration, Instant};

use super::batch::Batch;
use super::cursor::Cursor;
use crate::error::Result;
use crate::log::{Changed, DeltaQuery, Log, Progress};

/// Counting what is left takes a pass over the tips, which short work is spared.
const SHORT_WORK: Duration = Duration::from_millis(500);
const TIPS_AT_A_TIME: usize = 8192;

/// It counts events.
#[derive(Default)]
pub(crate) struct Meter {
    started: Option<Instant>,
    done: u64,
    total: Option<u64>,
}

impl Meter {
    /// To be called as the consumer begins a batch.
    pub fn begin(&mut self, batch: &Batch, log: &dyn Log, prefix: &str, progress: &Progress) -> Result<()> {
        let events: u64 = batch.changed.iter().map(Changed::new_events).sum();
        let is_long = self.started.get_or_insert_with(Instant::now).elapsed() >= SHORT_WORK;
        if is_long && self.total.is_none() && !batch.cursor.is_caught_up() {
            self.total = Some(self.done + events + events_after(&batch.cursor, log, prefix)?);
        }
        if let Some(total) = self.total {
            progress(if batch.cursor.is_caught_up() { total } else { self.done.min(total) }, total);
        }
        self.done += events;
        if batch.cursor.is_caught_up() {
            *self = Self::default();
        }
        Ok(())
    }
}

fn events_after(cursor: &Cursor, log: &dyn Log, prefix: &str) -> Result<u64> {
    let mut from = format!("{prefix}{}", cursor.front.as_ref().map_or("", |front| &front.end));
    let mut events = 0;
    loop {
        let query =
            DeltaQuery { prefix, from: &from, since: cursor.since.as_ref(), limit: TIPS_AT_A_TIME + 1 };
        let changed = log.delta(&query)?.changed;
        events += changed.iter().take(TIPS_AT_A_TIME).map(Changed::new_events).sum::<u64>();
        match changed.get(TIPS_AT_A_TIME) {
            Some(next) => from = next.conversation.to_string(),
            None => return Ok(events),
        }
    }
}
