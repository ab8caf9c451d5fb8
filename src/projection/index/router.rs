//! Decides which messages an event reaches, and how.

use foldhash::{HashMap, HashSet};

use super::roll::Change;
use super::{Cue, Role, Roll, Slot};
use crate::event::{Key, Position, RunId};

/// What an event is to a message that it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// It makes the message.
    Open,
    /// It names the message.
    Edit,
    /// It, or its block of that index, answers one of the message's calls.
    Settle(u32),
    /// It starts the next step while this one is unfinished.
    Supersede,
}

#[derive(Clone, Debug)]
struct Call {
    slot: Slot,
    open: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Router {
    pub roll: Roll,
    /// The position that made each message.
    pub births: Vec<Position>,
    /// The positions of results that found no open call.
    pub orphans: Vec<Position>,
    pub ended_runs: HashSet<RunId>,
    /// The steps, and whether each has ended. Hidden ones are dropped when they are met.
    steps: Vec<(Slot, bool)>,
    calls: Vec<Call>,
    /// Indexes into `calls`, nearest last. Those that are no longer open are dropped when they are met.
    waiting: HashMap<Key, Vec<usize>>,
    /// A streamed message tells of each call twice: as it streams, and in its final form.
    streamed_calls: HashMap<(Slot, Key), usize>,
    /// The message that the last cue reached.
    current: Option<Slot>,
}

impl Router {
    /// Takes the next cue, and tells `out` of each message that it reaches.
    #[inline]
    pub fn route(&mut self, position: Position, cue: Cue, mut out: impl FnMut(Slot, Effect)) {
        match cue {
            Cue::Call { call, in_run } => return self.call(call, in_run),
            Cue::Settle { call, block, partial } => {
                let Some(index) = self.nearest_open(call) else { return self.orphans.push(position) };
                self.calls[index].open = partial;
                return out(self.calls[index].slot, Effect::Settle(block));
            }
            Cue::RunEnded(run) => drop(self.ended_runs.insert(run)),
            Cue::Open { role: Role::Step, .. } => {
                self.close_stale_step().into_iter().for_each(|stale| out(stale, Effect::Supersede));
                self.steps.push((self.births.len(), false));
            }
            _ => {}
        }
        self.current = None;
        match self.roll.take(cue) {
            Change::Opened(slot) => {
                self.births.push(position);
                self.current = Some(slot);
                out(slot, Effect::Open);
            }
            Change::Edited(slot) => {
                if let Cue::End(_) = cue
                    && let Ok(index) = self.steps.binary_search_by_key(&slot, |(step, _)| *step)
                {
                    self.steps[index].1 = true;
                }
                self.current = Some(slot);
                out(slot, Effect::Edit);
            }
            Change::HiddenFrom(slot) => {
                let cut = self.births.get(slot).copied().unwrap_or(position);
                self.orphans.truncate(self.orphans.partition_point(|orphan| *orphan < cut));
            }
            Change::Nothing => {}
        }
    }

    /// Whether cues before the first one that this router saw could change what `cue` does to its messages.
    pub fn depends_on_the_past(&mut self, cue: Cue) -> bool {
        match cue {
            Cue::HideFrom(key) | Cue::HideAfter(key) | Cue::Replace { alias: key, .. } => {
                !self.roll.knows(key)
            }
            // If an earlier message makes this call, it is nearer than the one that waits here.
            Cue::Call { call, in_run } => {
                self.current.is_none()
                    && in_run.into_iter().chain([call]).any(|key| self.nearest_open(key).is_some())
            }
            _ => false,
        }
    }

    fn close_stale_step(&mut self) -> Option<Slot> {
        while self.steps.pop_if(|(slot, _)| !self.roll.is_visible(*slot)).is_some() {}
        let (slot, ended) = self.steps.last_mut()?;
        let stale = !*ended && self.roll.is_last_of_its_id(*slot);
        *ended |= stale;
        stale.then_some(*slot)
    }

    fn call(&mut self, call: Key, in_run: Option<Key>) {
        let Some(slot) = self.current else { return };
        let new = self.calls.len();
        let streamed = self.roll.role(slot) == Role::Stream;
        let index = if streamed { *self.streamed_calls.entry((slot, call)).or_insert(new) } else { new };
        if index == new {
            self.calls.push(Call { slot, open: true });
        }
        for key in in_run.into_iter().chain((index == new).then_some(call)) {
            self.waiting.entry(key).or_default().push(index);
        }
    }

    fn nearest_open(&mut self, call: Key) -> Option<usize> {
        let is_open = |call: &Call| call.open && self.roll.is_visible(call.slot);
        let waiting = self.waiting.get_mut(&call)?;
        while waiting.pop_if(|index| !is_open(&self.calls[*index])).is_some() {}
        waiting.last().copied()
    }
}
