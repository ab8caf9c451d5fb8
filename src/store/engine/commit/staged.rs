//! One conversation's part of a commit, before it is written.
//!
//! Each event is judged against the rules as the events before it have left them. So admitting one changes the
//! index's rules at once, and keeps what is needed to undo that. Unless the lines become durable, all is undone when
//! the [`StagedAppend`] is dropped.

use foldhash::HashMap;

use super::carry_over::MaskedVersions;
use super::inheritance::Vouchers;
use super::submission::{End, FinishedLine, RedactionStep, Removal, Submission};
use crate::error::Error;
use crate::event::{Body, Deleted, Erased, Event, EventId, Head, Position, Record, Refusal, RefusalCode};
use crate::lifecycle::{Outcome, Receipt, Undo};
use crate::log::{Append, Digest, History, Link, Marks, Origin};
use crate::projection::is_activity;
use crate::views::{ConversationIndex, IndexError, IndexGuard, Views};

/// A restored tombstone may lie beyond its conversation's end. This leaves all later positions exact in JSON.
const FURTHEST_JUMP: u64 = 1 << 50;

pub(super) struct StagedAppend<'a> {
    index: &'a mut IndexGuard,
    start: Start,
    ends_in_salt: bool,
    /// The stored events whose IDs have come again.
    stored: HashMap<&'a EventId, Record>,
    masked: MaskedVersions<'a>,
    lines: Vec<StagedLine<'a>>,
    /// Where in `lines` each ID is.
    numbers: HashMap<&'a EventId, usize>,
    max_event_bytes: usize,
}

/// What the staged lines follow.
pub(super) enum Start {
    /// The conversation's own end.
    End,
    /// The lines that a new fork inherits. The index is at their end, and the log has no such conversation yet.
    Parent(Vouchers),
    /// The end of an empty conversation, which the fork that was submitted cannot start.
    InvalidFork(Refusal),
}

struct StagedLine<'a> {
    submission: &'a Submission,
    line: FinishedLine<'a>,
    undo: Undo,
    /// Its place among all the events of the commit.
    order: usize,
}

impl<'a> StagedAppend<'a> {
    /// Looks up the IDs of all the conversation's submissions in one go, so that retries share their reads.
    pub fn new(
        views: &Views,
        index: &'a mut IndexGuard,
        start: Start,
        submissions: &[&'a Submission],
        max_event_bytes: usize,
    ) -> Result<Self, IndexError> {
        let mut stored = HashMap::default();
        // The log does not have a new fork yet, so what it inherits is read from the parent.
        let mut history = match (&start, &index.origin) {
            (Start::Parent(_), Origin::Fork { parent, .. }) => History::open(&views.log, parent)?,
            _ => None,
        };
        for submission in submissions {
            let mut found = index.find(views, &mut history, submission.id())?;
            if found.is_none() && !index.masked().records.is_empty() {
                found = index.find(views, &mut history, &submission.id().given_up())?;
            }
            if let Some(Removal::Delete { .. }) = submission.removal() {
                found = last_tombstone(views, index)?.filter(|record| record.event.id() == submission.id());
            }
            stored.extend(found.map(|record| (submission.id(), record)));
        }
        let masked = MaskedVersions::of(submissions, index, views, &mut history)?;
        let removes = submissions.iter().any(|submission| submission.removal().is_some());
        let ends_in_salt = removes && ends_in_salt(views, index)?;
        let lines = Vec::with_capacity(submissions.len());
        let numbers = HashMap::with_capacity_and_hasher(submissions.len(), Default::default());
        Ok(Self { index, start, ends_in_salt, stored, masked, lines, numbers, max_event_bytes })
    }

    pub fn index(&self) -> &ConversationIndex {
        self.index
    }

    /// Where the log must have the conversation.
    fn expected(&self) -> Link {
        match self.start {
            Start::Parent(_) => Link::default(),
            Start::End | Start::InvalidFork(_) => self.index.end,
        }
    }

    /// The link that a staged tombstone follows. One from an export names a link that this log has never had.
    fn tombstone(&self) -> Option<Link> {
        match self.lines.first()?.line.event.body() {
            Body::Erased(erased) => Some(Link { position: erased.position, head: erased.head }),
            Body::Deleted(deleted) => Some(Link { position: deleted.position, head: deleted.head }),
            _ => None,
        }
    }

    /// What the first staged line is chained to.
    fn first_link(&self) -> Link {
        self.tombstone().unwrap_or(self.index.end)
    }

    /// The conversation's position, with the staged lines.
    pub fn position(&self) -> Position {
        if self.lines.is_empty() {
            return self.expected().position;
        }
        self.first_link().position.plus(self.lines.len() as u64)
    }

    /// Whether the conversation is where a caller expects it. One with no events is also at 0.
    pub fn is_at(&self, expected: Position) -> bool {
        let position = self.position();
        position == expected || expected == Position::ZERO && position == self.index.marks.floor
    }

    /// The answer to a submission whose ID is taken, by a stored event or a staged one.
    pub fn retry(&self, submission: &Submission) -> Option<Result<Receipt, Refusal>> {
        let staged = self.numbers.get(submission.id()).map(|&number| Record {
            position: self.first_link().position.plus(number as u64 + 1),
            event: self.lines[number].line.event.clone(),
        });
        let first = self.stored.get(submission.id()).or(staged.as_ref())?;
        // The first try may have been stored as it came, or masked.
        Some(
            submission
                .retry(first)
                .or_else(|conflict| self.masked.get(submission).ok_or(conflict)??.retry(first)),
        )
    }

    /// Stages an event, unless it is a duplicate or breaks a rule. A duplicate is no refusal, so that comes first.
    pub fn judge(&mut self, submission: &'a Submission, order: usize) -> Result<Receipt, Refusal> {
        if submission.is_forgery() {
            let reason = "a masked line, a tombstone or a redaction's record can only be restored: use `append --restore`";
            return Err(Refusal::invalid(reason).of_event(submission.id()));
        }
        if let Some(answer) = self.retry(submission) {
            return answer;
        }
        let id = submission.id();
        let outcome = if self.has_nothing_to_do(submission) {
            Outcome::Duplicate
        } else {
            let line = self.line(submission).map_err(|refusal| refusal.of_event(id))?;
            let undo = self.index.rules_mut().admit(&line.event)?;
            self.numbers.insert(id, self.lines.len());
            self.lines.push(StagedLine { submission, line, undo, order });
            Outcome::Appended
        };
        Ok(Receipt { outcome, conversation_id: self.index.conversation.clone(), position: self.position() })
    }

    fn is_erased(&self) -> bool {
        let stages_erasure =
            self.events().next().is_some_and(|first| matches!(first.body(), Body::Erased(_)));
        self.index.origin == Origin::Erased || stages_erasure
    }

    /// Whether it would remove what is gone already. An ID cannot tell, since a deletion forgets those.
    fn has_nothing_to_do(&self, submission: &Submission) -> bool {
        let floor = self.index.marks.floor;
        let shows_nothing = || self.is_erased() || self.tombstone().is_some() || self.position() == floor;
        match (submission.removal(), submission.finished_body()) {
            (Some(_), _) if submission.is_overtaken_by(self.marks().floor) => true,
            (Some(Removal::Erase { .. }), _) => self.is_erased(),
            (Some(Removal::Delete { .. }), _) => shows_nothing(),
            (_, Some(Body::Deleted(deleted))) => deleted.position < floor,
            (_, Some(Body::Redacted(_))) => match submission.redaction_step() {
                Some(RedactionStep::Opening) => shows_nothing(),
                Some(RedactionStep::Closing { .. }) => !self.marks().is_redacting,
                None => false,
            },
            _ => false,
        }
    }

    /// The submission's line, if it passes the rules that only a store knows.
    fn line(&self, submission: &'a Submission) -> Result<FinishedLine<'a>, Refusal> {
        let conversation = &self.index.conversation;
        if self.is_erased() {
            let reason = format!("the conversation `{conversation}` was erased");
            return Err(Refusal::new(RefusalCode::ConversationErased, reason));
        }
        if let Some(RedactionStep::Closing { last_record }) = submission.redaction_step()
            && last_record != self.marks().redaction
        {
            return Err(Refusal::position_conflict(last_record, self.position()));
        }
        let end = End { link: self.index.end, is_salted: self.ends_in_salt };
        let line = match self.masked.get(submission).transpose()? {
            Some(masked) => FinishedLine::Filled(Box::new(masked.line(self.index.rules(), end)?.clone())),
            None => submission.line(self.index.rules(), end)?,
        };
        // The salt does not count, so that a store takes what it has exported.
        let json = line.event.as_json();
        if json.len() > self.max_event_bytes && Head::members_of(json).len() >= self.max_event_bytes {
            return Err(Refusal::too_large("event", self.max_event_bytes));
        }
        // The rules and IDs start anew behind a deletion, which takes a new index.
        if self.tombstone().is_some()
            || !self.lines.is_empty() && matches!(line.event.body(), Body::Deleted(_))
        {
            return Err(Refusal::invalid("a `deleted` event cannot share an atomic batch"));
        }
        let end = self.index.end;
        let is_first = self.position() == Position::ZERO;
        let exists = |code| Refusal::new(code, format!("the conversation `{conversation}` exists already"));
        match (line.event.body(), &self.start) {
            (Body::Fork(_), Start::Parent(_)) if is_first => Ok(line),
            (Body::Fork(_), Start::InvalidFork(refusal)) if is_first => Err(refusal.clone()),
            (Body::Fork(_), _) if self.position() == self.index.marks.floor => {
                let reason =
                    format!("the chain of the deleted `{conversation}` goes on, so it cannot become a fork");
                Err(Refusal::new(RefusalCode::ForkInvalid, reason))
            }
            (Body::Fork(_), _) => Err(exists(RefusalCode::ForkInvalid)),
            (Body::Erased(Erased { position, .. }) | Body::Deleted(Deleted { position, .. }), _)
                if submission.is_restored() && position.get() > FURTHEST_JUMP =>
            {
                Err(Refusal::invalid("the tombstone lies further on than any conversation gets")
                    .in_field("event.position"))
            }
            // Only `erase` may end a conversation. An export's tombstone can only start one.
            (Body::Erased(_), _) if !is_first && submission.removal().is_none() => {
                Err(exists(RefusalCode::InvalidEvent))
            }
            // An export leaves out what was deleted, so its tombstone may lie beyond the end, but never before it.
            (Body::Deleted(deleted), _)
                if deleted.position <= end.position
                    && (deleted.position, deleted.head) != (end.position, end.head) =>
            {
                Err(Refusal::invalid(format!("the tombstone does not follow the events of `{conversation}`")))
            }
            _ => Ok(line),
        }
    }

    /// Takes the last staged line back, if there is one.
    pub fn undo_last(&mut self) -> Option<()> {
        let StagedLine { submission, undo, .. } = self.lines.pop()?;
        self.numbers.remove(submission.id());
        self.index.rules_mut().undo(undo);
        Some(())
    }

    /// The place of its last event in the commit. `list` goes by it.
    pub fn order(&self) -> Option<usize> {
        self.lines.last().map(|line| line.order)
    }

    pub fn events(&self) -> impl Iterator<Item = &Event> {
        self.lines
            .iter()
            .map(|staged| &staged.line.event)
            .chain(self.vouchers().into_iter().flat_map(|it| &it.events))
    }

    /// The records that follow the staged lines of a new fork. They come last, so they move no receipt's position.
    fn vouchers(&self) -> Option<&Vouchers> {
        match &self.start {
            Start::Parent(vouchers) if !self.lines.is_empty() && !vouchers.events.is_empty() => {
                Some(vouchers)
            }
            _ => None,
        }
    }

    /// The conversation's marks after the staged lines.
    fn marks(&self) -> Marks {
        let mut marks = self.index.marks;
        let mut position = self.first_link().position;
        for StagedLine { submission, line, .. } in &self.lines {
            position = position.next();
            match line.event.body() {
                Body::Erased(_) => marks = Marks::default(),
                // Forks that outlive it have records of their own, from which a redaction is finished.
                Body::Deleted(_) => marks = Marks { floor: position, is_redacting: false, ..marks },
                Body::Redacted(_) => {
                    marks.redaction = position;
                    if let Some(step) = submission.redaction_step() {
                        marks.is_redacting = step == RedactionStep::Opening;
                    }
                }
                _ => {}
            }
        }
        if let Some(Vouchers { events, is_redacting }) = self.vouchers() {
            marks =
                Marks { redaction: position.plus(events.len() as u64), is_redacting: *is_redacting, ..marks };
        }
        marks
    }

    pub fn to_append(&self) -> Append {
        let origin = if self.is_erased() { Origin::Erased } else { self.index.origin.clone() };
        let mut append =
            Append::new(self.index.conversation.clone(), self.expected(), origin, self.first_link());
        append.marks = self.marks();
        append.is_quiet = !self.events().any(is_activity);
        append.reserve(self.lines.len(), self.events().map(|event| event.as_json().len()).sum());
        for StagedLine { line, .. } in &self.lines {
            append.push(line.event.as_json(), line.digest);
        }
        for voucher in self.vouchers().into_iter().flat_map(|it| &it.events) {
            append.push(voucher.as_json(), Digest::of(voucher.as_json()));
        }
        append
    }

    /// Keeps the lines, which are durable now.
    pub fn commit(mut self, views: &Views, append: &Append) {
        let lines = std::mem::take(&mut self.lines);
        self.index.restore_trust();
        if append.origin != self.index.origin || append.marks != self.index.marks {
            // The earlier events no longer count as they did.
            self.index.discard();
        } else if !lines.is_empty() {
            self.index.extend(views, append, lines.iter().map(|staged| &staged.line.event));
        }
    }
}

impl Drop for StagedAppend<'_> {
    fn drop(&mut self) {
        while self.undo_last().is_some() {}
    }
}

/// The tombstone of the conversation's own last deletion, which is the one event from before its floor that is kept.
fn last_tombstone(views: &Views, index: &IndexGuard) -> Result<Option<Record>, Error> {
    let floor = index.marks.floor;
    if floor == Position::ZERO {
        return Ok(None);
    }
    let own = History::open(&views.log, &index.conversation)?.filter(|history| floor > history.tip.base());
    match own.map(|mut history| history.record(floor, floor)).transpose() {
        // Damage must not keep a conversation from being deleted. If it was removed just now, the commit finds that.
        Err(Error::Damaged(_) | Error::NotFound(_) | Error::Erased(_)) => Ok(None),
        tombstone => tombstone,
    }
}

/// Whether the conversation's last line is salted. Where that cannot be told, it is taken not to be.
fn ends_in_salt(views: &Views, index: &IndexGuard) -> Result<bool, Error> {
    let Some(mut history) = History::open(&views.log, &index.conversation)? else { return Ok(false) };
    let last = history.end();
    match history.record(last, last) {
        Err(Error::Damaged(_) | Error::NotFound(_) | Error::Erased(_)) => Ok(false),
        record => Ok(record?.event.is_salted()),
    }
}
