//! A transcript cut into sections, for a reader who moves about in it and wants to be told only what has changed.
//!
//! A section is a visible message with the stretch of the log from its first event up to the next visible message:
//!
//! ```text
//! position   1      2      3      4      5      6      7
//! event      meta   user   call   custom user   result rewind
//! section    [0]    [2]    [3          ] [5                 ]
//! own               2      3, 6          5
//! loose      1                    4                    7
//! ```
//!
//! What comes before the first message is a section too, at position 0. A message's *own* events may lie in later
//! sections, as a late result does. *Loose* events are those that made no message, not even a hidden one.

use std::ops::RangeInclusive;

use foldhash::HashSet;

use crate::error::Result;
use crate::event::{Position, Record, RunId};
use crate::log::{History, Tip};
use crate::projection::{Message, MessageKind, Outline, Selection, Slot};
use crate::scope::Scope;
use crate::store::Conversation;

/// The section that holds a position, with some on each side of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Around {
    pub position: Position,
    pub earlier: usize,
    pub later: usize,
}

impl Around {
    pub const ALL: Self = Self { position: Position::ZERO, earlier: 0, later: usize::MAX };

    pub fn only(position: Position) -> Self {
        Self { position, earlier: 0, later: 0 }
    }
}

#[derive(Debug)]
pub(super) struct Section {
    pub start: Position,
    /// The position before the next section.
    pub end: Position,
    /// Rising.
    pub own: Vec<RangeInclusive<Position>>,
    loose: Vec<RangeInclusive<Position>>,
    selection: Selection,
    /// Whether one of its message's calls has no result.
    pub has_open_call: bool,
}

impl Section {
    pub fn owns(&self, position: Position) -> bool {
        let index = self.own.partition_point(|range| *range.end() < position);
        self.own.get(index).is_some_and(|range| range.contains(&position))
    }
}

/// Consecutive sections, of which nothing has been read yet.
pub(super) struct Sections {
    pub list: Vec<Section>,
    pub has_earlier: bool,
    pub has_later: bool,
    ended_runs: HashSet<RunId>,
    history: History,
    chat: Conversation,
}

impl Sections {
    /// It costs no read of the log, only of the outline.
    pub fn of(chat: &Conversation, around: Around) -> Result<Self> {
        let last = chat.position()?;
        let (cut, history) = chat.at(last).with_outline(|outline| Cut::of(outline, around, last))?;
        let Cut { mut list, has_earlier, has_later, ended_runs } = cut;
        // Behind the floor lies what was deleted.
        for section in &mut list {
            section.loose.retain(|range| *range.end() > history.floor());
            if let Some(first) = section.loose.first_mut() {
                *first = history.floor().next().max(*first.start())..=*first.end();
            }
        }
        if list.len() > 1 && list[0].end == Position::ZERO {
            list.remove(0);
        }
        Ok(Self { list, has_earlier, has_later, ended_runs, history, chat: chat.clone() })
    }

    pub fn scope(&self) -> &Scope {
        &self.chat.scope
    }

    pub fn tip(&self) -> &Tip {
        &self.history.tip
    }

    /// Whether a message has an open call, and its run has ended.
    pub fn is_abandoned(&self, index: usize, message: &Message) -> bool {
        let MessageKind::Assistant(reply) = &message.kind else { return false };
        self.list[index].has_open_call && reply.run_id.is_some_and(|run| self.ended_runs.contains(&run))
    }

    /// Reads the message of the section with this index in the list, and gives its loose events to `visit`.
    pub fn read(&mut self, index: usize, visit: impl FnMut(&Record)) -> Result<Option<Message>> {
        self.replay(index, visit).map_err(self.chat.own_error())
    }

    fn replay(&mut self, index: usize, mut visit: impl FnMut(&Record)) -> Result<Option<Message>> {
        for range in &self.list[index].loose {
            self.history.replay(range.start().previous(), *range.end(), &mut visit)?;
        }
        let mut selection = self.list[index].selection.clone();
        for range in selection.ranges() {
            self.history.replay(range.start().previous(), *range.end(), |record| selection.apply(record))?;
        }
        Ok(selection.finish().pop())
    }
}

/// The part of [`Sections`] that an outline tells.
struct Cut {
    list: Vec<Section>,
    has_earlier: bool,
    has_later: bool,
    ended_runs: HashSet<RunId>,
}

impl Cut {
    /// `None` means that earlier ops are needed.
    fn of(outline: &Outline, around: Around, last: Position) -> Option<Self> {
        let traces = &outline.router.traces;
        // `None` stands for the section before the first message.
        let slots: Vec<_> = [None].into_iter().chain(outline.router.list.visible().map(Some)).collect();
        let start_of = |slot: &Option<Slot>| slot.map_or(Position::ZERO, |slot| traces[slot].born);
        let middle = slots.partition_point(|slot| start_of(slot) <= around.position) - 1;
        let first = middle.saturating_sub(around.earlier);
        if first == 0 && !outline.is_whole() {
            return None;
        }
        let beyond = (middle + 1).saturating_add(around.later).min(slots.len());

        let chosen: Vec<_> = slots[first..beyond].iter().flatten().copied().collect();
        let mut selections = outline.select(&chosen).split();
        if first == 0 {
            selections.insert(0, outline.select(&[]));
        }
        let open_calls = outline.router.open_calls();
        let mut list = Vec::new();
        for (index, selection) in (first..beyond).zip(selections) {
            let start = start_of(&slots[index]);
            let end = slots.get(index + 1).map_or(last, |next| start_of(next).previous());
            let loose = outline.loose(start.next(), end);
            let has_open_call = slots[index].is_some_and(|slot| open_calls.contains_key(&slot));
            list.push(Section {
                start,
                end,
                own: selection.ranges_with_superseded(),
                loose,
                selection,
                has_open_call,
            });
        }
        let is_needed = list.iter().any(|section| section.has_open_call);
        let ended_runs = if is_needed { outline.router.ended_runs.clone() } else { HashSet::default() };
        Some(Self { list, has_earlier: first > 0, has_later: beyond < slots.len(), ended_runs })
    }
}
