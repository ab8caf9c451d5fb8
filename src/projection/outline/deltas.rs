//! Spares a reader the deltas of a stream whose final form has come.
//!
//! A final form replaces its stream's last round, so the text of that round's deltas leaves no trace. The first delta of
//! each passage must still be read, since it may begin a round or complete a character of an earlier one. Each further
//! delta only adds to that passage.
//!
//! ```text
//! position   10     11      12..400   401    402     403..900   901    902
//! op         Open   Delta   Delta     Edit   Delta   Delta      Edit   Write
//! read       yes    yes     no        yes    yes     no         yes    yes
//! ```
//!
//! Anything else that reaches the message, such as a result, may end the round. The deltas before it then stay.

use foldhash::HashMap;

use super::selection::EffectSpan;
use crate::projection::routing::{Op, Slot, SlotKind};

/// Fewer are quicker to read than to skip, which in PostgreSQL may take one more round trip.
const FEWEST_SKIPPED: u64 = if cfg!(test) { 1 } else { 48 };

/// For each message, what has been streamed of its last round.
#[derive(Debug, Default)]
pub(super) struct StreamedRounds(HashMap<Slot, StreamedRound>);

#[derive(Debug, Default)]
struct StreamedRound {
    /// The op of the deltas that would go on with its last passage.
    passage: Option<Op>,
    /// The indexes of the reaches that have only added to a passage.
    additions: Vec<usize>,
}

impl StreamedRounds {
    /// Takes the newest of the reaches, which `op` has made, and marks those that this supersedes.
    #[inline]
    pub fn note(&mut self, op: Op, spans: &mut Vec<EffectSpan>) {
        let slot = spans[spans.len() - 1].slot;
        match op {
            Op::Delta { .. } => self.0.entry(slot).or_default().add_deltas(op, spans),
            _ if self.0.is_empty() => {}
            Op::Edit(_) => {
                self.0.entry(slot).and_modify(|round| round.passage = None);
            }
            Op::Write { kind: SlotKind::Reply, .. } => {
                self.0.remove(&slot).unwrap_or_default().supersede(spans)
            }
            _ => drop(self.0.remove(&slot)),
        }
    }
}

impl StreamedRound {
    fn add_deltas(&mut self, op: Op, spans: &mut Vec<EffectSpan>) {
        let newest = spans.len() - 1;
        let deltas = spans[newest];
        if self.passage.replace(op) == Some(op) {
            self.additions.push(newest);
        } else if deltas.first < deltas.last {
            spans[newest].last = deltas.first;
            spans.push(EffectSpan { first: deltas.first.next(), ..deltas });
            self.additions.push(newest + 1);
        }
    }

    fn supersede(self, spans: &mut [EffectSpan]) {
        let len = |index: &usize| spans[*index].last.next().since(spans[*index].first);
        if self.additions.iter().map(len).sum::<u64>() >= FEWEST_SKIPPED {
            self.additions.into_iter().for_each(|index| spans[index].is_superseded = true);
        }
    }
}
