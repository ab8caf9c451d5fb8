//! Decides which messages an event reaches, and how.
//!
//! The [`MessageList`] says which message an op makes, edits or hides. The router adds what needs more memory than
//! that: the open calls, the list of items, and the step that the next one must close.
//!
//! An event's ops come in a row, and only the first names a message. Those that follow, such as its calls, apply to
//! the message that the first has reached.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use foldhash::{HashMap, HashSet};

use super::call_keys::CallKeys;
use super::calls::{CallNumber, Calls, Retraction};
use super::items::{ItemList, ItemSource, ItemTrace};
use super::list::{ListChange, MessageList, Slot};
use super::op::{Op, SlotKind};
use crate::event::{Key, Position, RunId};
use crate::message::Placement;

/// What an event is to a message that it reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Effect {
    /// It makes the message.
    Open,
    /// It names the message.
    Edit,
    /// It, or its block of that index, answers one of the message's calls.
    Settle(u32),
    /// It starts the next step while this one is unfinished.
    Supersede,
    /// It takes back what the event at that position gave the message.
    Retract(Position),
}

/// Where a result is: its event, and its index among the blocks of that event's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ResultPlace {
    pub position: Position,
    pub block: u32,
}

/// The positions that matter of one message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trace {
    /// The event that made it.
    pub born: Position,
    /// The last event that gave it whole, or else the one that made it.
    pub written: Position,
    /// The last event that gave it a provider's summary.
    pub summarized: Option<Position>,
    /// The last event that gave one of its calls a result.
    pub answered: Option<Position>,
    /// The last event that changed what it says, its calls' results included.
    pub reached: Position,
    /// The last event that replaced all of it, or else the one that made it.
    replaced: Position,
}

impl Trace {
    fn new(born: Position) -> Self {
        Self { born, written: born, summarized: None, answered: None, reached: born, replaced: born }
    }
}

/// An assistant message of `session` events.
#[derive(Clone, Debug)]
struct SessionStep {
    slot: Slot,
    has_ended: bool,
}

/// The message that the event being routed has made or edited.
#[derive(Clone, Copy, Debug)]
pub(super) struct CurrentMessage {
    slot: Slot,
    /// Whether it may tell of a call that it has told of before.
    may_retell: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Router {
    pub list: MessageList,
    /// By slot.
    pub traces: Vec<Trace>,
    /// All results that no rewind has hidden, whether or not they found a call, in the order of the log.
    pub results: Vec<ResultPlace>,
    /// For each of those, the message whose call it answers.
    answered: Vec<Option<Slot>>,
    pub ended_runs: HashSet<RunId>,
    /// For each compaction that spares the latest messages, the position from which it does.
    pub kept_from: HashMap<Slot, Position>,
    /// The position of the last result that found no call.
    pub last_orphan: Option<Position>,
    /// The last position that it [could not be sure of](super::midway). It keeps track only if this is set.
    pub last_doubt: Option<Position>,
    /// It then also notes each ID that it took for a new one, where an earlier message with it would have been replaced.
    pub taken_for_new: Vec<(Position, Key)>,
    /// Hidden ones are dropped when they are met.
    steps: Vec<SessionStep>,
    pub(super) calls: Calls,
    items: ItemList,
    /// The position of the first op that it was given.
    pub(super) first_position: Option<Position>,
    /// The last event that gave a message whole, whether or not that is shown.
    last_write: Position,
    pub(super) current: Option<CurrentMessage>,
}

impl Router {
    /// Takes the next op, and tells `out` of each message that it reaches.
    #[inline]
    pub fn route(&mut self, position: Position, op: Op, mut out: impl FnMut(Slot, Effect)) {
        if let Some(last_doubt) = self.last_doubt {
            self.note_doubt(position, op, last_doubt);
        }
        self.first_position.get_or_insert(position);
        // This comes before the list hears of the new step, which may take over the old one's ID.
        if let Op::Open { kind: SlotKind::Step, .. } = op {
            self.begin_step(&mut out);
        }
        let change = self.list.apply(position, op);
        match op {
            Op::Open { .. }
            | Op::Edit(_)
            | Op::End(_)
            | Op::Delta { .. }
            | Op::Withdraw(_)
            | Op::Hide(_)
            | Op::HideFrom(_)
            | Op::HideAfter(_) => self.follow(position, op, change, out),
            Op::Write { .. } => {
                self.last_write = position;
                self.follow(position, op, change, out);
            }
            Op::Pop(from) => self.pop(position, from, out),
            Op::Call { keys, is_open } => self.call(position, keys, is_open),
            Op::Settle { keys, made_at, block, is_partial, is_in_an_item, .. } => {
                let call = self.settle(ResultPlace { position, block }, keys, made_at, is_partial, out);
                if is_in_an_item {
                    self.note_item_result(position, call);
                }
            }
            Op::Review { keys, made_at } => self.review(keys, made_at, out),
            Op::Summarize => {
                if let Some(current) = self.current {
                    self.traces[current.slot].summarized = Some(position);
                }
            }
            Op::KeepFrom(id) => self.keep_from(self.list.find(id).map(|slot| self.traces[slot].born)),
            Op::KeepSince(since) => self.keep_from(Some(since)),
            Op::RunEnded(run) => {
                self.current = None;
                self.ended_runs.insert(run);
            }
            // It is there only for `depends_on_the_past`.
            Op::InRun(_) => {}
        }
    }

    /// Does the router's part of what an op has done to the list.
    #[inline]
    fn follow(&mut self, position: Position, op: Op, change: ListChange, mut out: impl FnMut(Slot, Effect)) {
        self.current = None;
        let (slot, effect) = match change {
            ListChange::Opened(slot) => {
                assert_eq!(slot, self.traces.len(), "each message has its trace");
                self.traces.push(Trace::new(position));
                let given = matches!(op, Op::Write { .. }).then_some(position);
                self.items.push(position, ItemSource::Message { slot, given });
                (slot, Effect::Open)
            }
            ListChange::Edited(slot) => {
                match op {
                    Op::End(_) => self.end_step(slot),
                    Op::Write { placement, .. } => self.rewrite(slot, position, placement),
                    _ => {}
                }
                self.traces[slot].reached = position;
                (slot, Effect::Edit)
            }
            ListChange::Hidden(slot) => return self.forget_results_of(slot),
            ListChange::HiddenFrom(slot) => return self.rewind(position, slot),
            ListChange::Nothing => return,
        };
        debug_assert!(self.list.is_visible(slot), "no op makes or edits a hidden message");
        let may_retell = self.list.kind(slot) == SlotKind::Stream
            || matches!(op, Op::Write { placement: Placement::Replaces, .. });
        self.current = Some(CurrentMessage { slot, may_retell });
        out(slot, effect);
    }

    fn rewind(&mut self, position: Position, first_hidden: Slot) {
        // A revert to the newest message hides from the slot after it, which no message has yet.
        let cut = self.traces.get(first_hidden).map_or(position, |trace| trace.born);
        self.forget_results_from(cut);
        self.items.rewind(first_hidden, cut);
    }

    fn forget_results_from(&mut self, cut: Position) {
        self.results.truncate(self.results.partition_point(|result| result.position < cut));
        self.answered.truncate(self.results.len());
    }

    fn forget_results_of(&mut self, hidden: Slot) {
        let first = self.results.partition_point(|result| result.position < self.traces[hidden].born);
        let later = self.results.split_off(first).into_iter().zip(self.answered.split_off(first));
        for (result, slot) in later.filter(|(_, slot)| *slot != Some(hidden)) {
            self.results.push(result);
            self.answered.push(slot);
        }
    }

    /// The current message is a compaction, which spares the messages that were made from a position on.
    fn keep_from(&mut self, position: Option<Position>) {
        if let (Some(compaction), Some(position)) = (self.current, position) {
            self.kept_from.insert(compaction.slot, position.min(self.traces[compaction.slot].born));
        }
    }

    /// Notes a step that is about to get the next slot. opencode writes no end for a step that was interrupted, so the
    /// next one closes it.
    fn begin_step(&mut self, mut out: impl FnMut(Slot, Effect)) {
        let last_visible = self.steps.iter().rposition(|step| self.list.is_visible(step.slot));
        self.steps.truncate(last_visible.map_or(0, |index| index + 1));
        // opencode closes it by its ID, and so misses one whose ID a later message has taken.
        if let Some(last) = self.steps.last_mut()
            && !last.has_ended
            && self.list.is_last_of_its_id(last.slot)
        {
            last.has_ended = true;
            out(last.slot, Effect::Supersede);
        }
        self.steps.push(SessionStep { slot: self.traces.len(), has_ended: false });
    }

    fn end_step(&mut self, slot: Slot) {
        if let Ok(index) = self.steps.binary_search_by_key(&slot, |step| step.slot) {
            self.steps[index].has_ended = true;
        }
    }

    fn call(&mut self, position: Position, keys: CallKeys, is_open: bool) {
        // The message that makes it is hidden, or from before the router's first.
        let Some(CurrentMessage { slot, may_retell }) = self.current else { return };
        if may_retell {
            // A new version of a message may bring the result that a call was waiting for.
            if !is_open && self.calls.was_open(slot, keys) {
                self.traces[slot].answered = Some(position);
            }
            self.calls.make_or_retell(slot, position, keys, is_open);
        } else {
            self.calls.make(slot, position, keys, is_open);
        }
    }

    /// Takes a result, and gives the call that it answers.
    fn settle(
        &mut self,
        place: ResultPlace,
        keys: CallKeys,
        made_at: Option<Position>,
        is_partial: bool,
        mut out: impl FnMut(Slot, Effect),
    ) -> Option<CallNumber> {
        debug_assert!(self.results.last().is_none_or(|last| *last < place));
        self.results.push(place);
        self.calls.drop_closed(keys, &self.list);
        let call = self.calls.find_open(keys, made_at, &self.list);
        self.answered.push(call.map(|call| self.calls.slot(call)));
        let Some(call) = call else {
            self.last_orphan = Some(place.position);
            return None;
        };
        if !is_partial {
            self.calls.close(call);
        }
        let slot = self.calls.slot(call);
        self.traces[slot].reached = place.position;
        self.traces[slot].answered = Some(place.position);
        out(slot, Effect::Settle(place.block));
        Some(call)
    }

    /// An approval goes to the call that a result would go to, and leaves it open.
    fn review(&mut self, keys: CallKeys, made_at: Option<Position>, mut out: impl FnMut(Slot, Effect)) {
        self.calls.drop_closed(keys, &self.list);
        if let Some(call) = self.calls.find_open(keys, made_at, &self.list) {
            out(self.calls.slot(call), Effect::Settle(0));
        }
    }

    /// The keys of the open calls, by message.
    pub fn open_calls(&self) -> BTreeMap<Slot, Vec<Key>> {
        self.calls.open(&self.list)
    }

    /// The items that are shown, oldest first.
    pub fn items(&self) -> impl DoubleEndedIterator<Item = ItemTrace> {
        self.items.iter().filter(|item| match item.source {
            ItemSource::Message { slot, .. } => self.list.is_visible(slot),
            // A new version takes the place of all the pieces before it.
            ItemSource::Piece { slot, given } => {
                self.list.is_visible(slot) && given > self.traces[slot].replaced
            }
            ItemSource::Results { slot, .. } => slot.is_none_or(|slot| self.list.is_visible(slot)),
        })
    }

    /// For a router that began in mid-conversation: the place after which its items are certain to be all there are.
    pub fn items_are_certain_after(&self) -> Position {
        self.items.last_hidden_orphan
    }

    /// Takes a whole message that meets one that is there, and decides which item it is.
    fn rewrite(&mut self, slot: Slot, position: Position, placement: Placement) {
        let Trace { born, written, reached, .. } = self.traces[slot];
        self.traces[slot].written = position;
        if placement == Placement::Replaces {
            self.traces[slot].replaced = position;
            self.calls.withdraw_all(slot, position);
        }
        // A new version, and the first final form of a stream, are the message's first item.
        if placement == Placement::Replaces || self.items.first_given(born).is_none() {
            return self.items.give_first(born, position);
        }
        // A stream's final form that directly follows another is a correction of it, and no further round.
        let is_correction = placement == Placement::New && reached == written;
        let corrected = if is_correction { self.items.held_by(written) } else { None };
        match corrected {
            Some(given) => *given = position,
            None => self.items.push(position, ItemSource::Piece { slot, given: position }),
        }
    }

    fn note_item_result(&mut self, position: Position, call: Option<CallNumber>) {
        // Results that came with words are part of that message's item.
        if self.last_write != position {
            self.items.add_result(position, call.map(|call| self.calls.slot(call)));
        }
        // A later version of an earlier item goes when that item goes, and not with those that were added before it.
        if let Some(call) = call.filter(|_| self.items.ends_at(position)) {
            self.calls.note_item_result(call, position);
        }
    }

    /// The list has hidden the messages. This takes back what the items gave to those that stay.
    fn pop(&mut self, position: Position, from: Position, mut out: impl FnMut(Slot, Effect)) {
        self.current = None;
        self.forget_results_from(from);
        let mut retractions = self.calls.retract_results(from);
        let popped = self.items.pop(from);
        for item in popped.into_iter().rev() {
            // What a piece gave is gone already if a new version has taken its place.
            if let ItemSource::Piece { slot, given } = item.source
                && given > self.traces[slot].replaced
            {
                self.calls.retract_calls(given, position);
                self.traces[slot].summarized.take_if(|summarized| *summarized == given);
                retractions.push(Retraction { slot, position: given });
            }
        }
        // Newest first, so that a result is gone before the piece that made its call.
        retractions.sort_by_key(|retraction| Reverse(retraction.position));
        for retraction in retractions.into_iter().filter(|retraction| self.list.is_visible(retraction.slot)) {
            self.traces[retraction.slot].reached = position;
            out(retraction.slot, Effect::Retract(retraction.position));
        }
    }
}
