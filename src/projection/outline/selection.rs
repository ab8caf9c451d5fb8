//! Builds chosen messages from their own events.
//!
//! An outline has noted each effect with its positions. A selection keeps those of some messages, and plays them to
//! the transcript's builders as the records come. It needs no router, so the records between are never read:
//!
//! ```text
//! effects     Open on 7 at 40,  Edit on 7 at 41..90,  Open on 8 at 91,  Settle on 7 at 300
//! ranges      40..91, 300
//! ```

use std::collections::VecDeque;
use std::ops::RangeInclusive;

use bincode::{Decode, Encode};

use super::overview::Landmark;
use crate::event::{Position, Record};
use crate::projection::routing::{Effect, Slot};
use crate::projection::transcript::{Message, MessageBuilder, ParsedRecord};

/// The events from `first` to `last` have one effect on one message.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct EffectSpan {
    pub first: Position,
    pub last: Position,
    pub slot: Slot,
    pub effect: Effect,
    /// Whether a later [version](super::versions) or a stream's [final form](super::deltas) has left no trace of it.
    pub is_superseded: bool,
}

/// Chosen messages in the making. Give it each record of its [`ranges`](Self::ranges), once and in order.
#[derive(Clone, Debug)]
pub(crate) struct Selection {
    /// Those that are not yet passed. Their slots are indexes into `builders`.
    spans: VecDeque<EffectSpan>,
    builders: Vec<Option<MessageBuilder>>,
    /// Empty unless the messages are landmarks.
    landmarks: Vec<Landmark>,
}

impl Selection {
    pub(super) fn new(spans: VecDeque<EffectSpan>, message_count: usize) -> Self {
        debug_assert!(spans.iter().is_sorted_by_key(|span| span.first));
        Self { spans, builders: vec![None; message_count], landmarks: Vec::new() }
    }

    /// Those messages, in that order.
    pub fn of_landmarks(landmarks: Vec<Landmark>) -> Self {
        let span = |(slot, landmark): (Slot, &Landmark)| EffectSpan {
            first: landmark.written,
            last: landmark.written,
            slot,
            effect: Effect::Open,
            is_superseded: false,
        };
        let mut spans: Vec<_> = landmarks.iter().enumerate().map(span).collect();
        spans.sort_by_key(|span| span.first);
        Self { spans: spans.into(), builders: vec![None; landmarks.len()], landmarks }
    }

    /// The positions to read: rising, and neither overlapping nor adjacent.
    pub fn ranges(&self) -> Vec<RangeInclusive<Position>> {
        ranges_of(self.spans.iter().filter(|span| !span.is_superseded))
    }

    /// The same with those that belong to the messages and need not be read.
    #[cfg(feature = "cli")]
    pub fn ranges_with_superseded(&self) -> Vec<RangeInclusive<Position>> {
        ranges_of(&self.spans)
    }

    /// Takes the next record. One outside the ranges does nothing, so a reader may read across small gaps.
    pub fn apply(&mut self, record: &Record) {
        let passed = self.spans.iter().take_while(|span| span.last < record.position).count();
        self.spans.drain(..passed);
        let reached = self.spans.iter().take_while(|span| span.first <= record.position);
        let mut spans = reached.filter(|span| !span.is_superseded).peekable();
        // Parsing a message is most of the cost, so it is spared for a record that reaches none.
        if spans.peek().is_none() {
            return;
        }
        record.event.with_parsed_message(|parsed| {
            let record = ParsedRecord::new(record, parsed);
            for span in spans {
                record.affect(&mut self.builders[span.slot], span.effect);
            }
        });
    }

    /// One selection for each of an outline's messages, before any record is applied.
    pub fn split(self) -> Vec<Self> {
        let mut singles = vec![Self::new(VecDeque::new(), 1); self.builders.len()];
        for span in self.spans {
            singles[span.slot].spans.push_back(EffectSpan { slot: 0, ..span });
        }
        singles
    }

    /// Its reaches, with the edits in a row joined, so that they do not depend on where the index's files end.
    pub(super) fn into_reaches(self) -> Vec<EffectSpan> {
        let mut joined = Vec::<EffectSpan>::new();
        for span in self.spans.into_iter().filter(|span| !span.is_superseded) {
            match joined.last_mut() {
                Some(last)
                    if (last.effect, span.effect) == (Effect::Edit, Effect::Edit)
                        && last.last.next() == span.first =>
                {
                    last.last = span.last;
                }
                _ => joined.push(span),
            }
        }
        joined
    }

    pub fn finish(mut self) -> Vec<Message> {
        // A landmark was built from its last version, as if that had made it.
        for (builder, landmark) in self.builders.iter_mut().zip(&self.landmarks) {
            if let Some(builder) = builder {
                builder.message.position = landmark.born;
            }
        }
        self.builders.into_iter().flatten().map(|builder| builder.message).collect()
    }
}

fn ranges_of<'a>(spans: impl IntoIterator<Item = &'a EffectSpan>) -> Vec<RangeInclusive<Position>> {
    let mut ranges = Vec::<RangeInclusive<Position>>::new();
    for span in spans {
        match ranges.last_mut() {
            Some(range) if span.first <= range.end().next() => *range = *range.start()..=span.last,
            _ => ranges.push(span.first..=span.last),
        }
    }
    ranges
}
