//! Making another store hold what this one holds.
//!
//! It copies from log to log, and judges no event again. Each append says where the copy's chain must end, so the copy
//! is at all times a sound store with the start of each history, and any number of syncs and writers may run at once.
//! Only a masked line may come a commit before its record, which an audit then notes.
//!
//! ```text
//! this store's feed ──┐                ┌─ the same end          nothing to do
//!                     ├─> compare ends ┼─ the copy is behind    mask, send, erase
//! the copy's feed ────┘                └─ anything else         it has diverged: name it
//! ```
//!
//! Comparing needs no memory of earlier syncs. The two [cursors](memory) only spare it the conversations that have
//! changed on neither side. The copy's feed is what shows that it was written to, or restored from a backup.

mod masks;
mod memory;
mod plan;
mod send;

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use serde::Serialize;

use self::memory::Memory;
use self::plan::Plan;
use self::send::{Halt, Sender};
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::{Changed, Link, Tip, Tips, Wait};
use crate::scope::Scope;
use crate::store::engine::Engine;
use crate::store::handle::Store;
use crate::views::feed::{Batch, Meter};

const PAUSE_AFTER_CONFLICT: Duration = Duration::from_millis(10);

/// What [`Store::sync`] has done.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
#[must_use = "a conversation that has diverged was not copied"]
pub struct SyncReport {
    /// How many events it has sent.
    pub events: u64,
    /// The conversations in which the copy has gone its own way, in order. Nothing of them was sent, not even a
    /// removal. A fork that cannot be made there for that reason is among them.
    pub diverged: Vec<ConversationId>,
}

impl Store {
    /// Makes another store hold what this one holds, with the same heads and activity. It is durable on return.
    ///
    /// It sends only what is missing, carries deletions, erasures and redactions, and leaves the other store's own
    /// conversations alone. It is safe to interrupt and to repeat. To keep a copy up to date, use a
    /// [`Watch`](crate::Watch). From a [scope](Self::scope) it copies that scope, with its whole IDs, to a whole store.
    ///
    /// ```
    /// use chatledger::Store;
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let (store, copy) = (Store::open(dir.path().join("history"))?, Store::open(dir.path().join("copy"))?);
    /// store.conversation("support-42")?.user("Hello")?;
    /// assert!(store.sync(&copy)?.diverged.is_empty());
    /// assert_eq!(copy.conversation("support-42")?.anchor()?, store.conversation("support-42")?.anchor()?);
    /// assert_eq!(store.sync(&copy)?.events, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn sync(&self, dest: &Store) -> Result<SyncReport> {
        let dest = dest.engine()?;
        let report = self.scoped(|source| Pair { source, dest, scope: &self.scope }.sync())?;
        Ok(SyncReport { diverged: self.relative_ids(report.diverged), ..report })
    }
}

/// The two stores, and the scope that is copied.
#[derive(Clone, Copy)]
struct Pair<'a> {
    source: &'a Engine,
    dest: &'a Engine,
    scope: &'a Scope,
}

impl Pair<'_> {
    fn sync(self) -> Result<SyncReport> {
        if self.dest.options.read_only {
            return Err(Error::read_only());
        }
        let mut events = 0;
        let memory = match Memory::recall(self).map(|memory| self.catch_up(memory, &mut events)) {
            // One of the two has gone back, so all is compared.
            None | Some(Err(Error::CursorInvalid(_))) => self.catch_up(Memory::new(self)?, &mut events)?,
            Some(memory) => memory?,
        };
        // Even if this call has sent no removal: a sync that was killed, or that ran on another machine, may have.
        self.dest.finish_removals(Wait::Yes)?;
        Ok(SyncReport { events, diverged: Vec::from_iter(memory.diverged) })
    }

    fn catch_up(self, mut memory: Memory, sent_events: &mut u64) -> Result<Memory> {
        let mut meter = Meter::default();
        loop {
            let before = memory.clone();
            let batch = Batch::after(&memory.source, &*self.source.log, self.scope.prefix())?;
            meter.begin(&batch, &*self.source.log, self.scope.prefix(), &self.source.options.progress)?;
            let changed = batch.changed.into_iter().filter(|it| self.scope.contains(&it.conversation));
            let tips = Vec::from_iter(changed.map(|it| (it.conversation, it.tip)));
            let compared = self.copy(tips, &mut memory, sent_events)?;
            memory.source = batch.cursor;

            // This comes second, so that the copy's cursor covers what was just sent.
            loop {
                let batch = Batch::after(&memory.dest, &*self.dest.log, self.scope.prefix())?;
                let tips = self.written_by_others(batch.changed, &compared, &mut memory)?;
                self.copy(tips, &mut memory, sent_events)?;
                memory.dest = batch.cursor;
                if memory.dest.is_caught_up() {
                    break;
                }
            }
            if memory != before {
                memory.keep(self);
            }
            if memory.source.is_caught_up() {
                return Ok(memory);
            }
        }
    }

    /// The source's tips of the conversations that others' writes to the copy may have put out of step, or back in.
    fn written_by_others(
        self,
        mut changed: Vec<Changed>,
        compared: &Tips,
        memory: &mut Memory,
    ) -> Result<Vec<(ConversationId, Tip)>> {
        changed.retain(|it| compared.get(&it.conversation).is_none_or(|ours| ours.end != it.tip.end));
        if changed.is_empty() {
            // A fork may wait for a parent outside the scope, whose arrival neither feed shows.
            let waiting = memory.diverged.iter().filter(|_| !self.scope.is_whole_store());
            return self.source_tips(waiting.cloned());
        }
        let ends = self.source.log.ends(&Vec::from_iter(changed.iter().map(|it| &it.conversation)))?;
        let mut differing = Vec::new();
        for (theirs, end) in changed.into_iter().zip(ends) {
            if end == Link::default() || end == theirs.tip.end {
                memory.diverged.remove(&theirs.conversation);
            } else {
                differing.push(theirs.conversation);
            }
        }
        // What held one of them up may have been another conversation, such as a fork.
        self.source_tips(differing.into_iter().chain(memory.diverged.iter().cloned()))
    }

    /// Those of them that the source has, and that are to be copied.
    fn source_tips(
        self,
        ids: impl IntoIterator<Item = ConversationId>,
    ) -> Result<Vec<(ConversationId, Tip)>> {
        let mut tips = Vec::new();
        for id in HashSet::<_>::from_iter(ids).into_iter().filter(|id| self.scope.contains(id)) {
            tips.extend(self.source.log.tip(&id)?.map(|tip| (id, tip)));
        }
        Ok(tips)
    }

    /// Brings these conversations up to date, with the relatives that they depend on, and gives the tips of them all.
    fn copy(
        self,
        mut tips: Vec<(ConversationId, Tip)>,
        memory: &mut Memory,
        sent_events: &mut u64,
    ) -> Result<Tips> {
        let started = Instant::now();
        loop {
            let plan = Plan::new(self, tips)?;
            match Sender::new(self, &plan, sent_events).send_all() {
                Ok(diverged) => {
                    memory.diverged.retain(|id| !plan.ours.contains_key(id));
                    memory.diverged.extend(diverged);
                    return Ok(plan.ours);
                }
                Err(Halt::Failed(error)) => return Err(error),
                Err(Halt::Overtaken) if started.elapsed() > self.dest.options.lock_timeout => {
                    return Err(Error::Busy("conversations that others keep writing in the copy".into()));
                }
                Err(Halt::Overtaken) => thread::sleep(PAUSE_AFTER_CONFLICT),
            }
            tips = self.source_tips(plan.ours.into_keys())?;
        }
    }
}
