//! The ops of a stretch of a conversation, as the index stores them.
//!
//! Most events are deltas, and a message's deltas in a row all give the same op. So that is stored once with a
//! count, and the index grows with the messages and not with the tokens. A stretch is cut only between events, since
//! an event's later ops mean nothing without its first.

use std::ops::RangeInclusive;

use bincode::{Decode, Encode};

use crate::event::{Event, Key, Position};
use crate::projection::routing::Op;

/// An op that `count` events in a row give, from `first` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) struct RepeatedOp {
    pub first: Position,
    pub count: u64,
    pub op: Op,
}

impl RepeatedOp {
    pub fn last(&self) -> Position {
        self.first.plus(self.count).previous()
    }
}

/// The ops of consecutive events. A stream of deltas takes one entry.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct MessageOps(pub(super) Vec<RepeatedOp>);

impl MessageOps {
    /// Takes the event that follows those taken so far.
    #[inline]
    pub fn push(&mut self, position: Position, event: &Event) {
        event.with_parsed_message(|parsed| {
            Op::each(event, parsed, |op| self.add(RepeatedOp { first: position, count: 1, op }))
        });
    }

    /// Adds the stretch that follows this one.
    pub fn append(&mut self, later: MessageOps) {
        for entry in later.0 {
            self.add(entry);
        }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the entries are in the order of the log, and each begins at one of some positions.
    pub fn is_in_order_within(&self, positions: RangeInclusive<Position>) -> bool {
        !positions.is_empty()
            && self.0.is_sorted_by_key(|entry| entry.first)
            && self.0.iter().all(|entry| positions.contains(&entry.first))
    }

    #[inline]
    fn add(&mut self, entry: RepeatedOp) {
        match self.0.last_mut() {
            Some(last)
                if matches!(entry.op, Op::Edit(_) | Op::Delta { .. })
                    && last.op == entry.op
                    && last.last().next() == entry.first =>
            {
                last.count = last.count.saturating_add(entry.count);
            }
            _ => self.0.push(entry),
        }
    }

    /// Each key that these ops introduce.
    pub fn introduced_keys(&self) -> impl Iterator<Item = Key> {
        self.0.iter().flat_map(|entry| entry.op.introduced_keys())
    }

    /// The last `entries` or a few more, cut between events, with their first position. `None` if that is all of them.
    pub fn tail(&self, entries: usize) -> Option<(Position, MessageOps)> {
        let is_between_events = |index: &usize| self.0[*index - 1].last() < self.0[*index].first;
        let start = (1..=self.len().checked_sub(entries)?).rfind(is_between_events)?;
        Some((self.0[start].first, Self(self.0[start..].to_vec())))
    }

    /// Each key that the events before a position introduce.
    pub fn keys_before(&self, position: Position) -> impl Iterator<Item = Key> {
        self.0
            .iter()
            .take_while(move |entry| entry.first < position)
            .flat_map(|entry| entry.op.introduced_keys())
    }

    /// Cuts it into pages of about `entries` each, between events, and gives the first position of each.
    pub fn pages(&self, entries: usize) -> impl Iterator<Item = (Position, MessageOps)> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let first = rest.first()?.first;
            let is_between_events = |index: &usize| rest[*index - 1].last() < rest[*index].first;
            let end = (entries..rest.len()).find(is_between_events).unwrap_or(rest.len());
            Some((first, Self(rest.split_off(..end)?.to_vec())))
        })
    }
}
