//! Finishing redactions from their records, which takes no secret and no lock.
//!
//! Any number of processes may do this at once, beside new redactions and new forks. The log orders them:
//!
//! | Race | What settles it |
//! |---|---|
//! | Two substitutes for one line | Each replaces only the line it was made from. The loser searches again. |
//! | A new record, and the closing one | That is refused unless the last record is the one that its writer saw. |
//! | A fork before the record | No line is replaced until all who show it have a record, which is copied to them here. |
//! | A fork after the record | The committer copies the record, in the fork's own commit. |

use std::collections::{BTreeMap, HashMap, HashSet};

use super::LINES_PER_RECORD;
use super::shown::Shown;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Head, MaskedLine, Position, Redacted, RefusalCode};
use crate::log::{History, Substitute, Substitutes, Tip, Wait};
use crate::store::engine::Engine;
use crate::store::engine::commit::{Caller, Expect, Job, OnRefusal, Policy, Submission};
use crate::store::engine::vouchers::redactions_after;

/// The substitutes that records name and the log does not have yet.
#[derive(Default)]
struct Outstanding {
    substitutes: Substitutes,
    /// The same by their owners, each as a record of that line alone.
    records: HashMap<ConversationId, BTreeMap<Position, Redacted>>,
    /// The substitutes that have been looked at. Each fork that shows a line names the same one.
    seen: HashSet<(Position, Head)>,
}

impl Engine {
    /// Takes the redactions of these conversations one step further. The caller looks again, until none is open.
    pub(in crate::store) fn advance_redactions(
        &self,
        open: &[(&ConversationId, &Tip)],
        wait: Wait,
    ) -> Result<()> {
        let mut outstanding = Outstanding::default();
        for &(conversation, tip) in open {
            unless_removed(outstanding.gather(History::at_tip(&self.log, conversation, tip.clone())))?;
        }
        if !outstanding.substitutes.is_empty() {
            let missing = self.missing_records(&outstanding.records)?;
            if !missing.is_empty() {
                return self.write_records(missing);
            }
            self.log.substitute(&outstanding.substitutes, wait)?;
        }

        let closing = |&(id, tip): &(_, &Tip)| Submission::closing_record(id, tip.marks.redaction);
        let closings = open.iter().map(closing).collect::<Result<_, _>>()?;
        let job = Job::new(closings, Policy::Each(OnRefusal::Continue));
        let answers = self.committer.submit(job, Caller::Waits, Ok).wait()?;
        match answers
            .into_iter()
            .filter_map(Result::err)
            .find(|it| it.code() != RefusalCode::PositionConflict)
        {
            Some(refusal) => Err(refusal.into()),
            None => Ok(()),
        }
    }

    /// The records for those who show a line that is about to be replaced, and have none that vouches for it.
    pub(in crate::store) fn missing_records(
        &self,
        records: &HashMap<ConversationId, BTreeMap<Position, Redacted>>,
    ) -> Result<Vec<(ConversationId, Redacted)>> {
        let family = self.log.family(&Vec::from_iter(records.keys().cloned()))?;
        let mut shown = Shown::new(&family, records);
        let mut missing = Vec::new();
        for (conversation, tip) in family.iter().filter(|(_, tip)| tip.is_live()) {
            let mut needed = shown.by(conversation);
            let history = History::at_tip(&self.log, conversation, tip.clone());
            if unless_removed(keep_unvouched(history, &mut needed))?.is_none() {
                continue;
            }
            for alike in needed.chunk_by(|one, next| (&one.reason, &one.by) == (&next.reason, &next.by)) {
                for some in alike.chunks(LINES_PER_RECORD) {
                    let lines = some.iter().flat_map(|record| &record.lines).cloned().collect();
                    missing.push((conversation.clone(), Redacted { lines, ..some[0].clone() }));
                }
            }
        }
        Ok(missing)
    }

    /// They go in one commit, so that a crash leaves a redaction either not begun, or ready to be finished.
    pub(in crate::store) fn write_records(&self, records: Vec<(ConversationId, Redacted)>) -> Result<()> {
        let submissions = records.into_iter().map(|(id, record)| Submission::opening_record(&id, record));
        let job = Job::new(submissions.collect::<Result<_, _>>()?, Policy::Atomic(Expect::Any));
        for answer in self.committer.submit(job, Caller::Waits, Ok).wait()? {
            answer?;
        }
        Ok(())
    }
}

/// Leaves those of some lines, each a record of its own and in order, for which a history has no record.
fn keep_unvouched(mut history: History, needed: &mut Vec<&Redacted>) -> Result<()> {
    let key = |line: &MaskedLine| (line.position, line.sha256);
    // Its own records are nearly always enough, and spare a fork the reading of all that it inherits.
    for after in [history.tip.base(), Position::ZERO] {
        let Some(first) = needed.first() else { break };
        let held = redactions_after(&mut history, after.max(first.lines[0].position))?;
        let held = HashSet::<_>::from_iter(held.iter().flat_map(|record| &record.lines).map(key));
        needed.retain(|record| !held.contains(&key(&record.lines[0])));
    }
    Ok(())
}

impl Outstanding {
    fn gather(&mut self, mut history: History) -> Result<()> {
        // A fork has a copy of each record that it inherits while that is open.
        let base = history.tip.base();
        for Redacted { reason, by, lines } in redactions_after(&mut history, base)? {
            for line in lines {
                let key = (line.position, line.sha256);
                if line.position <= history.floor()
                    || line.position > history.end()
                    || self.seen.contains(&key)
                {
                    continue;
                }
                let owner = history.owner(line.position)?.conversation.clone();
                let original = history.line(line.position, line.position)?;
                self.seen.insert(key);
                // The masks give another hash if the log has this substitute already, or a later one.
                let Some(substitute) = MaskedLine::substitute(original, &line.masks) else { continue };
                if MaskedLine::hash(&substitute) == line.sha256 {
                    let substitute = Substitute { original: original.to_owned(), line: substitute };
                    self.substitutes.entry(owner.clone()).or_default().insert(line.position, substitute);
                    let position = line.position;
                    let record = Redacted { reason: reason.clone(), by: by.clone(), lines: vec![line] };
                    self.records.entry(owner).or_default().insert(position, record);
                }
            }
        }
        Ok(())
    }
}

/// A conversation that was erased or deleted just now needs no more redacting.
pub(in crate::store::remove) fn unless_removed<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::Erased(_) | Error::NotFound(_)) => Ok(None),
        read => read.map(Some),
    }
}
