//! What a reader may ask of an outline. Each answer is that of a full replay, or else `None`: earlier ops are needed.

use std::ops::RangeInclusive;

use super::overview::{Overview, Past};
use super::selection::{EffectSpan, Selection};
use super::stretch::Outline;
use crate::event::{Key, Position, Space};
use crate::projection::routing::{Effect, Miss, Router, Slot, SlotKind};

/// Some items, and where to read them.
#[derive(Clone)]
pub(crate) struct ItemPage {
    pub given: Vec<GivenItem>,
    /// The messages that no event holds whole.
    pub never_given: Selection,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct GivenItem {
    pub place: Position,
    pub event: Position,
}

impl Outline {
    /// What precedes it. `None` means that earlier ops are needed.
    pub fn past(&self) -> Option<Past> {
        if self.is_whole() { Some(Past::nothing()) } else { self.past.clone() }
    }

    /// The overview as of its end. `None` means that earlier ops are needed.
    pub fn overview(&self) -> Option<Overview> {
        Overview::of(&self.past()?, &self.router, self.at).ok()
    }

    /// The last `count` messages that were made before a position. `None` means that earlier ops are needed.
    pub fn page(&self, before: Position, count: usize) -> Option<Selection> {
        let earlier =
            self.router.list.visible().rev().skip_while(|slot| self.router.traces[*slot].born >= before);
        let mut slots: Vec<_> = earlier.take(count).collect();
        slots.reverse();
        (self.is_whole() || slots.len() == count).then(|| self.select(&slots))
    }

    /// A position before which no message has changed or been hidden after `after`, and the messages that were made
    /// from there on. `None` means that earlier ops are needed.
    pub fn since(&self, after: Position) -> Option<(Position, Selection)> {
        let later = &self.misses[self.misses.partition_point(|(position, _)| *position <= after)..];
        let last_change = self.misses.iter().rfind(|(_, miss)| !matches!(miss, Miss::Pop(_)));
        let reaches_back = |(_, miss): &(Position, Miss)| match miss {
            // It takes back what a missed op did, if it reaches one.
            Miss::Pop(from) => last_change.is_some_and(|(position, _)| position >= from),
            _ => true,
        };
        let Router { list, traces, .. } = &self.router;
        // A new step closes the last one that is visible.
        let steps = || (0..traces.len()).filter(|slot| list.kind(*slot) == SlotKind::Step);
        let may_close_an_earlier_step = steps().any(|slot| traces[slot].born > after)
            && !steps().any(|slot| traces[slot].born <= after && list.is_visible(slot));
        let is_sure =
            self.start <= after.next() && !later.iter().any(reaches_back) && !may_close_an_earlier_step;
        if !is_sure && !self.is_whole() {
            return None;
        }
        let changed = self.spans.iter().filter(|span| span.last > after).map(|span| span.slot).min();
        // It does not keep when a message was hidden, so each may have been lately.
        let hidden = (0..traces.len()).find(|slot| !list.is_visible(*slot));
        let first = changed.into_iter().chain(hidden).min();
        let from = first.map_or(after.next(), |slot| traces[slot].born.min(after.next()));
        let slots = Vec::from_iter(list.visible().filter(|slot| traces[*slot].born >= from));
        Some((from, self.select(&slots)))
    }

    /// The last `count` items whose places are before a position. `None` means that earlier ops are needed.
    pub fn items(&self, before: Position, count: usize) -> Option<ItemPage> {
        let earlier = self.router.items().rev().skip_while(|item| item.place >= before);
        let items: Vec<_> = earlier.take(count).collect();
        // A result that was hidden here for want of its call is still shown if that call is an earlier one.
        let is_certain =
            items.last().is_none_or(|oldest| oldest.place > self.router.items_are_certain_after());
        if !self.is_whole() && (items.len() < count || !is_certain) {
            return None;
        }
        let mut given = Vec::new();
        let mut never_given = Vec::new();
        for item in items.into_iter().rev() {
            match item.given() {
                Some(event) => given.push(GivenItem { place: item.place, event }),
                None => never_given.extend(item.slot()),
            }
        }
        Some(ItemPage { given, never_given: self.select(&never_given) })
    }

    /// Where the last `count` messages begin, compactions aside. `None` means that earlier ops are needed.
    pub fn start_of_last(&self, count: usize) -> Option<Position> {
        let list = &self.router.list;
        let last: Vec<_> = list
            .visible()
            .rev()
            .filter(|slot| list.kind(*slot) != SlotKind::Compaction)
            .take(count)
            .collect();
        let start = last.last().map_or(self.at.next(), |slot| self.router.traces[*slot].born);
        (self.is_whole() || last.len() == count).then_some(start)
    }

    /// Whether the message that was made at a position is visible. `None` means that earlier ops are needed.
    pub fn shows(&self, born: Position) -> Option<bool> {
        let list = &self.router.list;
        let slot = list.first_since(born);
        (born >= self.start)
            .then(|| self.router.traces.get(slot).is_some_and(|it| it.born == born) && list.is_visible(slot))
    }

    /// How many of the visible messages were made up to a position. `None` means that earlier ops are needed.
    pub fn count_made_up_to(&self, last: Position) -> Option<u64> {
        let earlier = self.past().filter(|_| self.start <= last.next())?.message_count;
        let own = self.router.list.visible().take_while(|slot| self.router.traces[*slot].born <= last);
        Some(earlier + own.count() as u64)
    }

    /// The outcome of a search from the newest end. `None` means that it found nothing, and that earlier ops are needed.
    pub fn settled<T>(&self, found: Option<T>) -> Option<Option<T>> {
        (found.is_some() || self.is_whole()).then_some(found)
    }

    /// The positions behind the last message with an ID. `None` means that this outline has no such message.
    pub fn explain(&self, id: &str) -> Option<Vec<Position>> {
        let find = |space| self.router.list.find(Key::of(space, id));
        let slot = find(Space::Message).max(find(Space::Compaction))?;
        let spans = self.reaches_since(slot).iter().filter(|span| span.slot == slot);
        let mut positions =
            Vec::from_iter(spans.flat_map(|it| it.first.get()..=it.last.get()).map(Position::from));
        positions.dedup();
        Some(positions)
    }

    /// The positions from `first` to `last` that add to no message, visible or hidden.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the viewer asks"))]
    pub fn loose(&self, first: Position, last: Position) -> Vec<RangeInclusive<Position>> {
        let mut ranges = Vec::new();
        let mut next = first;
        let spans = &self.spans[self.spans.partition_point(|span| span.first < first)..];
        for span in spans.iter().take_while(|span| span.first <= last) {
            // A pop adds nothing to the message that it reaches.
            if matches!(span.effect, Effect::Retract(_)) {
                continue;
            }
            if span.first > next {
                ranges.push(next..=span.first.previous());
            }
            next = next.max(span.last.next());
        }
        if next <= last {
            ranges.push(next..=last);
        }
        ranges
    }

    /// Those messages, which must be in order.
    pub fn select(&self, slots: &[Slot]) -> Selection {
        debug_assert!(slots.is_sorted());
        let spans = slots.first().map_or(&[][..], |oldest| self.reaches_since(*oldest));
        let renumbered =
            |span: &EffectSpan| Some(EffectSpan { slot: slots.binary_search(&span.slot).ok()?, ..*span });
        Selection::new(spans.iter().filter_map(renumbered).collect(), slots.len())
    }

    /// The reaches from the making of a message on.
    fn reaches_since(&self, slot: Slot) -> &[EffectSpan] {
        let born = self.router.traces[slot].born;
        &self.spans[self.spans.partition_point(|span| span.first < born)..]
    }
}
