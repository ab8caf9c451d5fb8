//! Frees the values of a conversation's state that were since replaced or removed, as by pruning a graph's checkpoints.
//!
//! The chain must stay what it is, so each is masked as a secret would be, and the redaction is finished in the usual way.

use std::collections::{BTreeMap, HashMap};

use super::LINES_PER_RECORD;
use crate::error::Result;
use crate::event::{Body, Mask, MaskKind, MaskedLine, Position, Record, Redacted};
use crate::json::{Doc, Node};
use crate::log::{Origin, Wait};
use crate::store::conversation::{Conversation, or_nothing};

/// A masked line and its record have two hashes more, which take about as much room as a shorter value does compressed.
const SHORTEST_FREED_BYTES: usize = 256;

impl Conversation {
    /// Masks the superseded values of the keys under a prefix, but for those that a fork shows, and gives their bytes.
    pub(crate) fn free_superseded(&self, prefix: &str, reason: &str) -> Result<usize> {
        let engine = self.engine()?;
        let id = self.whole_id();
        // The lines must be as the earlier redactions leave them.
        engine.finish_removals(Wait::Yes)?;
        let family = engine.log.family(std::slice::from_ref(id))?;
        let shared = family.iter().filter_map(|(member, tip)| match &tip.origin {
            Origin::Fork { parent, position } if member == id || parent == id => Some(*position),
            _ => None,
        });
        let superseded = or_nothing(self.superseded(prefix, shared.max().unwrap_or(Position::ZERO)))?;

        let mut freed = 0;
        let mut lines = Vec::new();
        for (position, mut masks) in superseded {
            masks.sort_by_key(|mask| mask.bytes.start);
            let Some(record) = self.event_at(position)? else { continue };
            // Offsets that were taken before another redaction would cut the line anywhere.
            let values = Vec::from_iter(long_values(&record, prefix).into_iter().map(|(_, mask)| mask));
            masks.retain(|mask| values.contains(mask));
            let substitute = MaskedLine::substitute(record.event.as_json(), &masks);
            if let Some(substitute) = substitute.filter(|_| !masks.is_empty()) {
                freed += masks.iter().map(|mask| mask.bytes.len()).sum::<usize>();
                lines.push(MaskedLine { position, sha256: MaskedLine::hash(&substitute), masks });
            }
        }
        if !lines.is_empty() {
            let record =
                |lines: &[_]| Redacted { reason: Some(reason.into()), by: None, lines: lines.to_vec() };
            engine.write_records(
                lines.chunks(LINES_PER_RECORD).map(|some| (id.clone(), record(some))).collect(),
            )?;
            engine.finish_removals(Wait::Yes)?;
        }
        Ok(freed)
    }

    fn superseded(&self, prefix: &str, after: Position) -> Result<BTreeMap<Position, Vec<Mask>>> {
        let mut current = HashMap::new();
        let mut superseded = BTreeMap::<_, Vec<_>>::new();
        for record in self.records(after)? {
            let record = record?;
            let Body::State(change) = record.event.body() else { continue };
            for (position, mask) in change.changes.keys().filter_map(|key| current.remove(key)) {
                superseded.entry(position).or_default().push(mask);
            }
            current.extend(
                long_values(&record, prefix).into_iter().map(|(key, mask)| (key, (record.position, mask))),
            );
        }
        Ok(superseded)
    }
}

/// The keys under a prefix that a record sets to a value that is worth freeing, each with the mask for that.
fn long_values(record: &Record, prefix: &str) -> Vec<(String, Mask)> {
    let Ok(doc) = Doc::parse_stored(record.event.as_json()) else { return Vec::new() };
    let set = doc.root().at(&["event", "set"]).into_iter().flat_map(Node::members);
    set.filter(|(key, value)| {
        key.as_str_or_raw().starts_with(prefix) && value.raw().len() >= SHORTEST_FREED_BYTES
    })
    // This kind turns a whole value into a string.
    .map(|(key, value)| (key.as_str_or_raw().into(), Mask { bytes: value.range(), kind: MaskKind::Number }))
    .collect()
}
