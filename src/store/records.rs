//! Reading the evidence: records by position, by event ID and by family key.

use std::ops::RangeInclusive;

use super::Conversation;
use crate::error::Result;
use crate::event::{EventId, FamilyKey, Position, Record};
use crate::log::History;
use crate::views::Span;

impl Conversation {
    /// The records after a position, up to the present end; 0 starts with the first. Inherited ones are among them.
    /// Of an erased conversation there is only the tombstone.
    pub fn records(
        &self,
        after: impl Into<Position>,
    ) -> Result<impl Iterator<Item = Result<Record>> + Send + 'static> {
        let (history, last) = self.evidence()?;
        let positions = after.into().max(history.floor()).next()..=last;
        Ok(read(history, vec![positions], History::record))
    }

    /// Like [`records`](Self::records), as the stored lines, which is faster.
    pub fn lines(
        &self,
        after: impl Into<Position>,
    ) -> Result<impl Iterator<Item = Result<String>> + Send + 'static> {
        let (history, last) = self.evidence()?;
        let positions = after.into().max(history.floor()).next()..=last;
        Ok(read(history, vec![positions], line))
    }

    /// The record at a position.
    pub fn event_at(&self, position: impl Into<Position>) -> Result<Option<Record>> {
        let ((mut history, last), position) = (self.evidence()?, position.into());
        (history.floor() < position && position <= last)
            .then(|| history.record(position, position))
            .transpose()
    }

    /// The record with an event ID.
    pub fn event_by_id(&self, id: &EventId) -> Result<Option<Record>> {
        let (engine, (_, last)) = (self.store.engine(), self.evidence()?);
        let found =
            engine.with_index(self.id(), |index| index.search(&engine.views, |search| search.by_id(id)))?;
        Ok(found.filter(|record| record.position <= last))
    }

    /// The record with a sequence under a family key.
    pub fn event(&self, key: &FamilyKey, sequence: u64) -> Result<Option<Record>> {
        let has_it = |record: &Record| record.event.body().sequence().is_some_and(|(_, its)| its == sequence);
        self.spanned(key, |span| span.may_hold(sequence))?
            .find(|record| record.as_ref().map_or(true, has_it))
            .transpose()
    }

    /// The records under a family key, in order.
    pub fn family(&self, key: &FamilyKey) -> Result<impl Iterator<Item = Result<Record>> + Send + 'static> {
        self.spanned(key, |_| true)
    }

    fn spanned<F: Fn(&Span) -> bool>(
        &self,
        key: &FamilyKey,
        wanted: F,
    ) -> Result<impl Iterator<Item = Result<Record>> + use<F>> {
        let (engine, (history, last), key) = (self.store.engine(), self.evidence()?, key.clone());
        let spans =
            engine.with_index(self.id(), |index| index.search(&engine.views, |search| Ok(search.spans())))?;
        let spans = spans.iter().filter(|span| span.may_be_of(&key) && wanted(span));
        let ranges = spans.map(|span| span.positions.0..=span.positions.1.min(last)).collect();
        let is_of_key =
            move |record: &Record| record.event.body().sequence().is_some_and(|(its, _)| its == key);
        Ok(read(history, ranges, History::record)
            .filter(move |record| record.as_ref().map_or(true, &is_of_key)))
    }
}

pub(super) fn line(history: &mut History, position: Position, last: Position) -> Result<String> {
    history.line(position, last).map(str::to_owned)
}

/// Reads ranges of positions, and ends after the first error.
pub(super) fn read<T>(
    history: History,
    ranges: Vec<RangeInclusive<Position>>,
    item: fn(&mut History, Position, Position) -> Result<T>,
) -> impl Iterator<Item = Result<T>> {
    let positions = ranges.into_iter().flat_map(|range| {
        let last = *range.end();
        (range.start().get()..=last.get()).map(move |position| (position.into(), last))
    });
    positions.scan(Some(history), move |history, (position, last)| {
        Some(item(history.as_mut()?, position, last).inspect_err(|_| *history = None))
    })
}
