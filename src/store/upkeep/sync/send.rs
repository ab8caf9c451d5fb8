//! Carries out a [plan](super::plan): the lines that the copy lacks, in the order of an export, and then the erasures.

use std::collections::{HashMap, HashSet};

use super::Pair;
use super::masks::Masks;
use super::plan::Plan;
use crate::error::{Damage, Error};
use crate::event::{ConversationId, Head, Position};
use crate::log::{Append, Digest, History, Link, Marks, Need, Origin, needs};
use crate::store::engine::vouchers::is_record;

/// What the committer allows itself.
const COMMIT_BYTES: usize = 4 << 20;
const COMMIT_CONVERSATIONS: usize = 2048;

/// Why a plan was not carried out to its end.
pub(super) enum Halt {
    /// One of the stores has changed in a way that takes a new plan.
    Overtaken,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::NotFound(_) | Error::Erased(_) => Self::Overtaken,
            error => Self::Failed(error),
        }
    }
}

/// Where a conversation ends in the copy, once the outbox has been committed.
#[derive(Clone, Default)]
struct End {
    link: Link,
    origin: Origin,
    marks: Marks,
}

pub(super) struct Sender<'a> {
    pair: Pair<'a>,
    plan: &'a Plan,
    sent_events: &'a mut u64,
    /// Of the conversations that are behind, and have not turned out to be stuck.
    ends: HashMap<&'a ConversationId, End>,
    /// Those that are behind, and cannot be brought up to date for what the copy has done to their relatives.
    stuck: Vec<&'a ConversationId>,
    /// The next commit.
    outbox: Vec<Append>,
    in_outbox: HashSet<ConversationId>,
    outbox_bytes: usize,
}

impl<'a> Sender<'a> {
    pub fn new(pair: Pair<'a>, plan: &'a Plan, sent_events: &'a mut u64) -> Self {
        let end = |id| match plan.theirs.get(id) {
            Some(tip) => End { link: tip.end, origin: tip.origin.clone(), marks: tip.marks },
            None => End::default(),
        };
        let ends = plan.behind.iter().map(|id| (id, end(id))).collect();
        let (outbox, in_outbox) = Default::default();
        Self { pair, plan, sent_events, ends, stuck: Vec::new(), outbox, in_outbox, outbox_bytes: 0 }
    }

    /// Gives the conversations that stay different.
    pub fn send_all(mut self) -> Result<Vec<ConversationId>, Halt> {
        let Plan { ours, theirs, behind, diverged } = self.plan;
        let (erased, others): (Vec<_>, Vec<_>) = behind.iter().partition(|id| ours[*id].is_erased());
        let mut needs = needs(ours, others);
        // A fork is newer than the tip that was read of its parent.
        if needs.iter().any(|need| need.last > need.tip.end.position || need.tip.is_erased()) {
            return Err(Halt::Overtaken);
        }
        needs.retain(|need| self.ends.contains_key(need.conversation));
        // A fork has the floor of the stretch that it starts from, so this keeps it before its parent's tombstone.
        needs.sort_by_key(|need| need.floor);

        self.mask(&needs)?;
        for need in &needs {
            self.send(need, need.last)?;
        }
        self.commit()?;
        self.erase(erased)?;

        // Where both have removed it, each in its own way, the copy holds all that there is to hold.
        let matters =
            |id: &&ConversationId| ours[*id].is_live() || theirs.get(*id).is_some_and(|it| it.is_live());
        Ok(diverged.iter().chain(self.stuck).filter(matters).cloned().collect())
    }

    /// Takes the steps of a redaction: the records that vouch, and then the substitutes. The closing record, which makes
    /// all views stale, comes later with the other lines. So whatever a kill cuts short, the next sync finds undone.
    fn mask(&mut self, needs: &[Need<'a>]) -> Result<(), Halt> {
        let masks = Masks::find(self.pair, self.plan, needs)?;
        if masks.is_empty() {
            return Ok(());
        }
        for need in needs {
            let floors =
                self.plan.theirs.get(need.conversation).map(|it| (it.marks.floor, need.tip.marks.floor));
            // Only where both stores still show this stretch. The last record is the closing one, so it is held back.
            if floors == Some((need.floor, need.floor)) {
                self.send(need, need.tip.marks.redaction.previous())?;
            }
        }
        self.commit()?;
        Ok(masks.apply(self.pair, |conversation| self.ends.contains_key(conversation))?)
    }

    /// Sends what the copy lacks of a stretch, up to a position.
    fn send(&mut self, need: &Need<'a>, last: Position) -> Result<(), Halt> {
        let Need { conversation, tip, floor, .. } = *need;
        let Some(mut end) = self.ends.get(conversation).filter(|end| end.link.position < last).cloned()
        else {
            return Ok(());
        };
        let mut history = History::at_tip(&self.pair.source.log, conversation, tip.clone());
        // A tombstone may lie beyond the copy's end, since the lines before it are gone.
        let after = need.own_lines().start().previous();
        let start = if after > end.link.position {
            history.lines(after.next(), last)?.link_at(after)
        } else {
            end.link
        };

        // A fork's first lines go only to a copy whose parent has the very history that the fork starts from.
        let mut parent_end = None;
        if let Origin::Fork { parent, position } = &tip.origin
            && start.position == *position
        {
            let Some(link) = self.end_of_parent(parent, start, floor)? else {
                self.ends.remove(conversation);
                self.stuck.push(conversation);
                return Ok(());
            };
            parent_end = Some((parent, link));
            end.origin = tip.origin.clone();
        }
        end.marks.floor = floor;

        let mut append = self.begin(need, &end, start);
        // An audit takes a masked line for damage unless its record is there too, so no commit should come between.
        // A fork that still shows lines of its parent may show masked ones before it has any line of its own.
        let mut shows_masks = tip.base() > floor;
        while append.end().position < last {
            let lines = history.lines(append.end().position.next(), last)?;
            let positions = append.end().position.get() + 1..=last.min(lines.end.position).get();
            let texts = Vec::from_iter(positions.map(|position| lines.at(position.into())));
            for (line, digest) in texts.iter().zip(Digest::of_each(&texts)) {
                append.push(line, digest);
                if append.end().position <= tip.marks.redaction {
                    shows_masks |= Head::split_redacted(line).is_some();
                    if is_record(line) {
                        end.marks.redaction = append.end().position;
                    }
                }
            }
            let reached = append.end();
            // The chain was hashed anew. Where the source states a link too, they must agree, or damage would be copied.
            if [lines.end, tip.end].iter().any(|it| it.position == reached.position && *it != reached) {
                let reason = format!("the lines up to position {} do not match their head", reached.position);
                return Err(
                    Error::from(Damage::new("the log".as_ref(), None, reason).of(conversation)).into()
                );
            }
            let awaits_record = shows_masks && reached.position < tip.marks.redaction;
            let most_bytes =
                if awaits_record { self.pair.dest.options.max_batch_bytes } else { COMMIT_BYTES };
            if reached.position == last || append.text().len() >= most_bytes {
                (append.marks, end.link) = (end.marks, reached);
                let next = self.begin(need, &end, reached);
                self.put(std::mem::replace(&mut append, next), parent_end.take())?;
            }
        }
        self.ends.insert(conversation, end);
        Ok(())
    }

    fn begin(&self, need: &Need<'_>, end: &End, start: Link) -> Append {
        let mut append = Append::new(need.conversation.clone(), end.link, end.origin.clone(), start);
        append.activity_stored_at = Some(need.tip.activity_stored_at());
        append.copied_from = Some(self.pair.source.log.id());
        append
    }

    /// Where a parent ends in the copy, if it shows the link there at which a fork with this floor starts.
    fn end_of_parent(
        &self,
        parent: &ConversationId,
        start: Link,
        floor: Position,
    ) -> Result<Option<Link>, Halt> {
        if let Some(end) = self.ends.get(parent) {
            return Ok((end.marks.floor == floor && end.link.position >= start.position).then_some(end.link));
        }
        let Some(mut history) = History::open(&self.pair.dest.log, parent)? else { return Ok(None) };
        let shows_it = !history.tip.is_erased() && history.floor() == floor && history.contains(start)?;
        Ok(shows_it.then_some(history.tip.end))
    }

    /// A new fork comes with its parent's end, which must stay where it is until the fork exists.
    fn put(&mut self, append: Append, parent_end: Option<(&ConversationId, Link)>) -> Result<(), Halt> {
        if self.in_outbox.contains(&append.conversation) {
            self.commit()?;
        }
        if let Some((parent, link)) = parent_end
            && self.in_outbox.insert(parent.clone())
        {
            self.outbox.push(Append::new(parent.clone(), link, Origin::Root, link));
        }
        self.in_outbox.insert(append.conversation.clone());
        self.outbox_bytes += append.text().len();
        self.outbox.push(append);
        let is_full = self.outbox_bytes >= COMMIT_BYTES || self.outbox.len() >= COMMIT_CONVERSATIONS;
        if is_full { self.commit() } else { Ok(()) }
    }

    fn commit(&mut self) -> Result<(), Halt> {
        let appends = std::mem::take(&mut self.outbox);
        self.in_outbox.clear();
        self.outbox_bytes = 0;
        self.append(&appends)
    }

    fn append(&mut self, appends: &[Append]) -> Result<(), Halt> {
        if appends.is_empty() {
            return Ok(());
        }
        if !self.pair.dest.log.transaction()?.append(appends)?.is_empty() {
            return Err(Halt::Overtaken);
        }
        *self.sent_events += appends.iter().map(|it| it.end().position.since(it.start.position)).sum::<u64>();
        Ok(())
    }

    /// All go in one commit, since a fork must not outlive its parent.
    fn erase(&mut self, mut erased: Vec<&'a ConversationId>) -> Result<(), Halt> {
        loop {
            let tombstones = erased.iter().map(|id| self.tombstone(id)).collect::<Result<Vec<_>, _>>()?;
            let forks = match self.append(&tombstones) {
                Err(Halt::Failed(Error::HasForks(forks))) => forks,
                appended => return appended,
            };
            // The copy has forks of its own, which are not the source's to erase.
            let family = self.pair.dest.log.family(&Vec::from_iter(erased.iter().copied().cloned()))?;
            let needed =
                HashSet::<_>::from_iter(needs(&family, &forks).into_iter().map(|it| it.conversation));
            let stuck_before = self.stuck.len();
            self.stuck.extend(erased.extract_if(.., |id| needed.contains(*id)));
            if self.stuck.len() == stuck_before {
                return Err(Halt::Overtaken);
            }
        }
    }

    fn tombstone(&self, conversation: &ConversationId) -> Result<Append, Halt> {
        let tip = &self.plan.ours[conversation];
        let mut history = History::at_tip(&self.pair.source.log, conversation, tip.clone());
        let lines = history.lines(tip.end.position, tip.end.position)?;
        let (start, line) = (lines.link_at(tip.base()), lines.at(tip.end.position));
        let mut append =
            Append::new(conversation.clone(), self.ends[conversation].link, Origin::Erased, start);
        append.push(line, Digest::of(line));
        Ok(append)
    }
}
