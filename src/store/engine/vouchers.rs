//! The records of redactions in a history, which vouch for its masked lines.

use crate::error::Result;
use crate::event::{Body, Position, Redacted};
use crate::log::History;

/// Whether a line is that of a redaction's record. It is far quicker than parsing it.
pub(in crate::store) fn is_record(line: &str) -> bool {
    line.starts_with(r#"{"kind":"redacted""#)
}

/// The visible records after a position, in order. Where the marks show that there are none, it reads no line.
pub(in crate::store) fn redactions_after(history: &mut History, after: Position) -> Result<Vec<Redacted>> {
    let after = after.max(history.floor());
    let mut last = after;
    let mut position = history.end();
    while position > last {
        let owner = history.owner(position)?;
        if owner.marks.redaction > owner.base {
            last = last.max(owner.marks.redaction.min(owner.last));
        }
        position = owner.base;
    }
    let mut records = Vec::new();
    for position in (after.get() + 1..=last.get()).map(Position::from) {
        if is_record(history.line(position, last)?)
            && let Body::Redacted(record) = history.record(position, last)?.event.body()
        {
            records.push(record.clone());
        }
    }
    Ok(records)
}

/// The records that a fork at a position needs of its own, since it inherits masked lines without the later records
/// that vouch for them.
///
/// While the parent is being redacted, the fork copies those that it inherits too. So it always has one, by which the
/// log lists it as unfinished, and it gets its closing record like the parent.
pub(in crate::store) fn for_fork(parent: &mut History, shared: Position) -> Result<Vec<Redacted>> {
    let after = if parent.tip.marks.is_redacting { Position::ZERO } else { shared };
    let mut records = redactions_after(parent, after)?;
    records.iter_mut().for_each(|record| record.lines.retain(|line| line.position <= shared));
    records.retain(|record| !record.lines.is_empty());
    Ok(records)
}
