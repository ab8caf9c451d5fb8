//! Reading the evidence: records by position, by event ID and by family key.

use std::borrow::BorrowMut;
use std::ops::RangeInclusive;

use super::handle::{Conversation, Extent};
use crate::error::Result;
use crate::event::{EventId, FamilyKey, Position, Record, RunId};
use crate::log::History;
use crate::scope::Scope;
use crate::store::mode::Mode;
use crate::views::{FamilySpan, FamilySpans};

impl<M: Mode> Conversation<M> {
    /// The record at a position.
    pub fn event_at(&self, position: impl Into<Position>) -> M::Answer<Option<Record>> {
        let position = position.into();
        self.run(move |chat| {
            let Extent { mut history, last } = chat.evidence()?;
            if position <= history.floor() || position > last {
                return Ok(None);
            }
            Ok(Some(chat.scope.show(history.record(position, position)?)))
        })
    }

    /// The record with an event ID.
    pub fn event_by_id(&self, id: &EventId) -> M::Answer<Option<Record>> {
        let id = id.clone();
        self.run(move |chat| {
            let Extent { last, .. } = chat.evidence()?;
            let found = chat
                .engine()?
                .indexes
                .read(chat.whole_id(), |index, views| index.find(views, &mut None, &id))?;
            Ok(found.filter(|record| record.position <= last).map(|record| chat.scope.show(record)))
        })
    }

    /// The record with a sequence under a family key.
    pub fn event(&self, key: &FamilyKey, sequence: u64) -> M::Answer<Option<Record>> {
        let key = key.clone();
        self.run(move |chat| {
            for record in chat.records_of_key(&key, |span| span.may_hold(sequence))? {
                let record = record?;
                if record.event.body().sequence().is_some_and(|(_, found)| found == sequence) {
                    return Ok(Some(record));
                }
            }
            Ok(None)
        })
    }
}

impl Conversation {
    /// The records after a position, up to the present end; 0 starts with the first. Inherited ones are among them.
    /// Of an erased conversation there is only the tombstone. If it was deleted after that position, the first record
    /// is the deletion's tombstone.
    pub fn records(
        &self,
        after: impl Into<Position>,
    ) -> Result<impl Iterator<Item = Result<Record>> + Send + 'static> {
        self.read_after(after.into(), record)
    }

    /// Like [`records`](Self::records), as the stored lines, which is faster.
    pub fn lines(
        &self,
        after: impl Into<Position>,
    ) -> Result<impl Iterator<Item = Result<String>> + Send + 'static> {
        self.read_after(after.into(), line)
    }

    fn read_after<T>(
        &self,
        after: Position,
        item: ReadItem<T>,
    ) -> Result<impl Iterator<Item = Result<T>> + use<T>> {
        let Extent { history, last } = self.evidence_after(after)?;
        let positions = history.resume_after(after).next()..=last;
        Ok(self.read_ranges(history, vec![positions], item))
    }

    /// The records under a family key, in order.
    pub fn family(&self, key: &FamilyKey) -> Result<impl Iterator<Item = Result<Record>> + Send + 'static> {
        self.records_of_key(key, |_| true)
    }

    fn records_of_key<F: Fn(&FamilySpan) -> bool>(
        &self,
        key: &FamilyKey,
        is_wanted: F,
    ) -> Result<impl Iterator<Item = Result<Record>> + use<F>> {
        let Extent { history, last } = self.evidence()?;
        let spans = self.spans()?;
        let ranges = spans.of(key).filter(|span| is_wanted(span)).map(|span| span.up_to(last)).collect();
        Ok(only_family(self.read_ranges(history, ranges, record), key.clone()))
    }

    fn spans(&self) -> Result<FamilySpans> {
        self.engine()?
            .indexes
            .read(self.whole_id(), |index, views| index.spans(views))
            .map_err(self.own_error())
    }

    fn read_ranges<T, H: BorrowMut<History>>(
        &self,
        history: H,
        ranges: Vec<RangeInclusive<Position>>,
        item: ReadItem<T>,
    ) -> impl Iterator<Item = Result<T>> + use<T, H> {
        let own_error = self.own_error();
        read(history, self.scope.clone(), ranges, item).map(move |item| item.map_err(&own_error))
    }
}

/// Looks up many runs for one pass over the index, which it makes at the first lookup.
pub(crate) struct Runs<'a> {
    chat: &'a Conversation,
    loaded: Option<(Extent, FamilySpans)>,
}

impl<'a> Runs<'a> {
    pub fn of(chat: &'a Conversation) -> Self {
        Self { chat, loaded: None }
    }

    /// The `agent-run` records of a run, in order.
    pub fn records(&mut self, run: RunId) -> Result<impl Iterator<Item = Result<Record>>> {
        let (Extent { history, last }, spans) = match &mut self.loaded {
            Some(loaded) => loaded,
            none => none.insert((self.chat.evidence()?, self.chat.spans()?)),
        };
        let key = FamilyKey::Agent(run);
        let ranges = spans.of(&key).map(|span| span.up_to(*last)).collect();
        Ok(only_family(self.chat.read_ranges(history, ranges, record), key))
    }
}

fn only_family(
    records: impl Iterator<Item = Result<Record>>,
    key: FamilyKey,
) -> impl Iterator<Item = Result<Record>> {
    records.filter(move |record| match record {
        Ok(record) => record.event.body().sequence().is_some_and(|(found, _)| found == key),
        Err(_) => true,
    })
}

/// Reads the item at a position, given the last one that is to be read after it.
pub(in crate::store) type ReadItem<T> = fn(&mut History, &Scope, Position, Position) -> Result<T>;

pub(in crate::store) fn line(
    history: &mut History,
    scope: &Scope,
    position: Position,
    last: Position,
) -> Result<String> {
    Ok(history.line_in(scope, position, last)?.into_owned())
}

fn record(history: &mut History, scope: &Scope, position: Position, last: Position) -> Result<Record> {
    Ok(scope.show(history.record(position, last)?))
}

/// Reads ranges of positions, and ends after the first error.
pub(in crate::store) fn read<T>(
    mut history: impl BorrowMut<History>,
    scope: Scope,
    ranges: Vec<RangeInclusive<Position>>,
    item: ReadItem<T>,
) -> impl Iterator<Item = Result<T>> {
    let mut positions = ranges.into_iter().flat_map(|range| {
        let last = *range.end();
        (range.start().get()..=last.get()).map(move |position| (position.into(), last))
    });
    let mut has_failed = false;
    std::iter::from_fn(move || {
        let (position, last) = positions.next().filter(|_| !has_failed)?;
        let item = item(history.borrow_mut(), &scope, position, last);
        has_failed = item.is_err();
        Some(item)
    })
}
