//! The lines that the copy has as they were, and that the source has masked since.

use std::collections::{BTreeMap, HashMap};

use memchr::memmem::find_iter;

use super::Pair;
use super::plan::Plan;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, MaskKind, MaskedLine, Position, Redacted};
use crate::log::{Digest, History, Need, Substitute, Substitutes, Wait};
use crate::store::engine::vouchers::is_record;

/// A shorter piece of a secret would be found in many places by chance.
const SHORTEST_SECRET_BYTES: usize = 4;

#[derive(Default)]
pub(super) struct Masks {
    substitutes: Substitutes,
    /// The same by their owners, each as a record of that line alone.
    records: HashMap<ConversationId, BTreeMap<Position, Redacted>>,
    /// What the masks cover in the copy's lines.
    secrets: Vec<String>,
}

impl Masks {
    /// It goes through all the records of a stretch that has a new one, since an earlier sync may have been cut short.
    pub fn find(pair: Pair<'_>, plan: &Plan, needs: &[Need<'_>]) -> Result<Self> {
        let mut masks = Self::default();
        for need in needs {
            let reached = plan.reached(need.conversation);
            // Of a conversation that is new and inherits nothing, the copy has no line.
            if need.tip.marks.redaction <= reached || reached.max(need.tip.base()) == Position::ZERO {
                continue;
            }
            let mut history = History::at_tip(&pair.source.log, need.conversation, need.tip.clone());
            let mut named = history.clone();
            let last = need.last.min(need.tip.marks.redaction);
            for position in (need.own_lines().start().get()..=last.get()).map(Position::from) {
                if is_record(history.line(position, last)?)
                    && let Body::Redacted(record) = history.record(position, last)?.event.body()
                {
                    for line in
                        record.lines.iter().filter(|it| need.floor < it.position && it.position < position)
                    {
                        masks.compare(pair, plan, &mut named, record, line)?;
                    }
                }
            }
        }
        Ok(masks)
    }

    fn compare(
        &mut self,
        pair: Pair<'_>,
        plan: &Plan,
        history: &mut History,
        record: &Redacted,
        line: &MaskedLine,
    ) -> Result<()> {
        let position = line.position;
        let owner = history.owner(position)?.conversation.clone();
        let ours = history.line(position, position)?;
        // Another hash means that the source is yet to mask the line, or that a later record names it again.
        if MaskedLine::hash(ours) != line.sha256 || plan.diverged.contains(&owner) {
            return Ok(());
        }
        let Some(mut copy) = History::open(&pair.dest.log, &owner)? else { return Ok(()) };
        if position <= copy.tip.base() || position > copy.end() {
            return Ok(());
        }
        let theirs = match copy.line(position, position) {
            Err(Error::NotFound(_) | Error::Erased(_)) => return Ok(()),
            theirs => theirs?,
        };
        if theirs == ours || Digest::of(theirs) != Digest::of(ours) {
            return Ok(());
        }

        if MaskedLine::substitute(theirs, &line.masks).as_deref() == Some(ours) {
            let masks = line.masks.iter().filter(|mask| mask.kind != MaskKind::Id);
            let covered = masks.filter_map(|mask| theirs.get(mask.bytes.clone()));
            self.secrets.extend(covered.filter(|it| it.len() >= SHORTEST_SECRET_BYTES).map(str::to_owned));
        }
        let substitute = Substitute { original: theirs.to_owned(), line: ours.to_owned() };
        self.substitutes.entry(owner.clone()).or_default().insert(position, substitute);
        let record =
            Redacted { reason: record.reason.clone(), by: record.by.clone(), lines: vec![line.clone()] };
        self.records.entry(owner).or_default().insert(position, record);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.substitutes.is_empty()
    }

    /// Masks the lines in the copy. `is_being_sent` names the conversations that get their records from the source.
    pub fn apply(mut self, pair: Pair<'_>, is_being_sent: impl Fn(&ConversationId) -> bool) -> Result<()> {
        // The copy's own forks show the lines too, and need records of their own.
        let mut missing = pair.dest.missing_records(&self.records)?;
        missing.retain(|(conversation, _)| !is_being_sent(conversation));
        if !missing.is_empty() {
            pair.dest.write_records(missing)?;
        }

        self.secrets.sort_unstable();
        self.secrets.dedup();
        pair.dest.log.mask_set_aside(&|bytes| {
            let ranges =
                |secret: &String| Vec::from_iter(find_iter(bytes, secret).map(|at| at..at + secret.len()));
            self.secrets.iter().flat_map(ranges).collect()
        })?;
        pair.dest.log.substitute(&self.substitutes, Wait::Yes)
    }
}
