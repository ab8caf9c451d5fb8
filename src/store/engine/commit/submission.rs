//! One event on its way to the committer: whole, or with blanks that only the committer can fill in.

use std::borrow::Cow;
use std::ops::Deref;

use crate::event::{
    Body, Content, ContentFact, ConversationId, Deleted, Erased, Event, EventId, Fork, Position, Record,
    Redacted, Refusal, RefusalCode, RunFact, RunId, Salt, Timestamp,
};
use crate::lifecycle::{self, Receipt, Rules};
use crate::log::{Digest, Link};

pub(in crate::store) struct Submission(Form);

enum Form {
    Event(Line),
    /// Facts that the store has given a time. A retry gets another, so it is compared without.
    Stamped(Line),
    /// Facts of a family that no rule ties to a run, which are yet to be stored only while this one is open.
    #[cfg_attr(not(feature = "tokio"), expect(dead_code))]
    DuringRun(Line, RunId),
    RedactionRecord(Line, RedactionStep),
    RunEvent(RunEvent),
    Tombstone(Tombstone),
}

/// An event, and the digest of its line.
#[derive(Clone)]
pub(super) struct Line {
    pub event: Event,
    pub digest: Digest,
}

/// A submission's line. A `Cow` would hold the event itself, and the committer moves thousands of these at a time.
pub(super) enum FinishedLine<'a> {
    Given(&'a Line),
    Filled(Box<Line>),
}

impl Deref for FinishedLine<'_> {
    type Target = Line;

    fn deref(&self) -> &Line {
        match self {
            Self::Given(line) => line,
            Self::Filled(line) => line,
        }
    }
}

/// An event of the recorder. Its sequence, its run's parent and its result's tool follow from the events before it,
/// so they are filled in when it is judged. That keeps the recorder's handles free of state.
struct RunEvent {
    conversation: ConversationId,
    id: EventId,
    occurred_at: Timestamp,
    body: Body,
}

struct Blanks {
    occurred_at: Timestamp,
    sequence: u64,
    parent: Option<RunId>,
    tool: Option<String>,
}

/// A tombstone names the link that it follows, so it is made when its turn has come.
struct Tombstone {
    conversation: ConversationId,
    id: EventId,
    removal: Removal,
    /// It is for the conversation that had the ID at this position, and for none that has begun since.
    seen: Position,
}

/// The chain before the lines of a commit.
#[derive(Clone, Copy)]
pub(super) struct End {
    pub link: Link,
    /// Whether its last line is known to be salted. It is looked up only for a tombstone.
    pub is_salted: bool,
}

/// What a tombstone is for.
pub(in crate::store) enum Removal {
    Erase {
        reason: Option<String>,
        by: Option<String>,
    },
    /// With a link, only if the conversation still ends there.
    Delete {
        if_at: Option<Link>,
        by: Option<String>,
    },
}

/// What a record of a redaction by this store is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RedactionStep {
    /// It names lines that are about to be replaced.
    Opening,
    /// It says that they have been, which holds only if no record has come since this one.
    Closing { last_record: Position },
}

impl From<Event> for Line {
    fn from(event: Event) -> Self {
        let event = event.salted();
        Self { digest: Digest::of(event.as_json()), event }
    }
}

impl From<Event> for Submission {
    fn from(event: Event) -> Self {
        Self(Form::Event(event.into()))
    }
}

impl Submission {
    /// Their lines are salted and hashed faster together than one by one.
    pub fn of_each(mut events: Vec<Event>) -> Vec<Self> {
        let unsalted = Vec::from_iter(events.iter_mut().filter(|event| event.needs_salt()));
        for (salt, event) in Salt::generate_many(unsalted.len()).zip(unsalted) {
            event.add_salt(salt);
        }
        let digests = Digest::of_each(&Vec::from_iter(events.iter().map(Event::as_json)));
        let lines = events.into_iter().zip(digests).map(|(event, digest)| Line { event, digest });
        lines.map(|line| Self(Form::Event(line))).collect()
    }

    pub fn tombstone(conversation: &ConversationId, removal: Removal) -> Self {
        Self::tombstone_with_id(conversation, EventId::generate(), removal)
    }

    /// A tombstone with the caller's own ID, so that a retry finds it and spares what was written since.
    pub fn tombstone_with_id(conversation: &ConversationId, id: EventId, removal: Removal) -> Self {
        Self(Form::Tombstone(Tombstone {
            conversation: conversation.clone(),
            id,
            removal,
            seen: Position::MAX,
        }))
    }

    /// A tombstone that does nothing if the conversation has been deleted after a position.
    pub fn tombstone_as_of(conversation: &ConversationId, seen: Position, removal: Removal) -> Self {
        let id = EventId::generate();
        Self(Form::Tombstone(Tombstone { conversation: conversation.clone(), id, removal, seen }))
    }

    pub fn opening_record(conversation: &ConversationId, record: Redacted) -> Result<Self, Refusal> {
        assert!(!record.lines.is_empty(), "a record that names no line closes a redaction");
        let line = Event::new(conversation, Body::Redacted(record))?.into();
        Ok(Self(Form::RedactionRecord(line, RedactionStep::Opening)))
    }

    pub fn closing_record(conversation: &ConversationId, last_record: Position) -> Result<Self, Refusal> {
        let line = Event::new(conversation, Body::Redacted(Redacted::default()))?.into();
        Ok(Self(Form::RedactionRecord(line, RedactionStep::Closing { last_record })))
    }

    /// Facts that happen now.
    pub fn of_facts(conversation: &ConversationId, id: EventId, body: Body) -> Result<Self, Refusal> {
        let occurred_at = Timestamp::now();
        if body.run_id().is_some() {
            return Ok(Self(Form::RunEvent(RunEvent {
                conversation: conversation.clone(),
                id,
                occurred_at,
                body,
            })));
        }
        let event = Event::with_id(conversation, &id, Some(occurred_at), body);
        Ok(Self(Form::Stamped(event.map_err(|refusal| refusal.of_event(&id))?.into())))
    }

    /// The same for several, each with a new ID.
    pub fn of_new_facts(conversation: &ConversationId, bodies: Vec<Body>) -> Result<Vec<Self>, Refusal> {
        bodies.into_iter().map(|body| Self::of_facts(conversation, EventId::generate(), body)).collect()
    }

    /// Facts that happen now, and are refused unless the run is open.
    #[cfg(feature = "tokio")]
    pub fn during_run(conversation: &ConversationId, run: RunId, body: Body) -> Result<Self, Refusal> {
        Ok(Self(Form::DuringRun(Event::new(conversation, body)?.into(), run)))
    }

    pub fn conversation(&self) -> &ConversationId {
        match &self.0 {
            Form::Event(line)
            | Form::Stamped(line)
            | Form::DuringRun(line, _)
            | Form::RedactionRecord(line, _) => line.event.conversation_id(),
            Form::RunEvent(event) => &event.conversation,
            Form::Tombstone(tombstone) => &tombstone.conversation,
        }
    }

    pub(super) fn id(&self) -> &EventId {
        match &self.0 {
            Form::Event(line)
            | Form::Stamped(line)
            | Form::DuringRun(line, _)
            | Form::RedactionRecord(line, _) => line.event.id(),
            Form::RunEvent(event) => &event.id,
            Form::Tombstone(tombstone) => &tombstone.id,
        }
    }

    /// Its event, if a caller has made that, and it is new to every store.
    pub(super) fn new_event(&self) -> Option<&Event> {
        match &self.0 {
            Form::Event(line) | Form::Stamped(line) if !line.event.is_restored() => Some(&line.event),
            _ => None,
        }
    }

    /// The same submission with another [new event](Self::new_event).
    pub(super) fn with_event(&self, event: Event) -> Self {
        Self(if let Form::Stamped(_) = self.0 {
            Form::Stamped(event.into())
        } else {
            Form::Event(event.into())
        })
    }

    /// Its facts, unless they have blanks.
    pub(super) fn finished_body(&self) -> Option<&Body> {
        match &self.0 {
            Form::Event(line)
            | Form::Stamped(line)
            | Form::DuringRun(line, _)
            | Form::RedactionRecord(line, _) => Some(line.event.body()),
            Form::RunEvent(_) | Form::Tombstone(_) => None,
        }
    }

    pub(super) fn fork(&self) -> Option<&Fork> {
        if let Some(Body::Fork(fork)) = self.finished_body() { Some(fork) } else { None }
    }

    /// What it is for, if it is a tombstone that this store is to make.
    pub(super) fn removal(&self) -> Option<&Removal> {
        if let Form::Tombstone(tombstone) = &self.0 { Some(&tombstone.removal) } else { None }
    }

    /// Whether it is the tombstone of a conversation that the deletion at `floor` has ended already.
    pub(super) fn is_overtaken_by(&self, floor: Position) -> bool {
        matches!(&self.0, Form::Tombstone(tombstone) if tombstone.seen < floor)
    }

    /// `None` unless it is a step of a redaction by this store, and not a copy of one.
    pub(super) fn redaction_step(&self) -> Option<RedactionStep> {
        if let Form::RedactionRecord(_, step) = self.0 { Some(step) } else { None }
    }

    /// Whether the conversation's tip is enough to judge it, and to know a repeat of it.
    pub(super) fn needs_no_index(&self) -> bool {
        self.removal().is_some() || matches!(self.redaction_step(), Some(RedactionStep::Closing { .. }))
    }

    /// Whether a caller has made an event that only a store may make.
    pub(super) fn is_forgery(&self) -> bool {
        match &self.0 {
            Form::Event(line) | Form::Stamped(line) | Form::DuringRun(line, _) => {
                line.event.is_of_a_removal() && !line.event.is_restored()
            }
            Form::RedactionRecord(..) | Form::RunEvent(_) | Form::Tombstone(_) => false,
        }
    }

    pub(super) fn is_restored(&self) -> bool {
        matches!(&self.0, Form::Event(line) if line.event.is_restored())
    }

    /// Whether it changes what the conversation's earlier events are, so that no other job may share its commit.
    pub(super) fn reshapes_history(&self) -> bool {
        self.needs_no_index()
            || matches!(self.finished_body(), Some(Body::Fork(_) | Body::Erased(_) | Body::Deleted(_)))
    }

    /// The size of its line; roughly, if that is not made yet.
    pub(super) fn bytes(&self) -> usize {
        const ENVELOPE_BYTES: usize = 400;
        match &self.0 {
            Form::Event(line)
            | Form::Stamped(line)
            | Form::DuringRun(line, _)
            | Form::RedactionRecord(line, _) => line.event.as_json().len(),
            Form::RunEvent(RunEvent { body: Body::Content(content), .. }) => match &content.fact {
                ContentFact::TextDelta(text) | ContentFact::ReasoningDelta(text) => {
                    ENVELOPE_BYTES + text.len()
                }
                _ => ENVELOPE_BYTES,
            },
            Form::RunEvent(_) | Form::Tombstone(_) => ENVELOPE_BYTES,
        }
    }

    /// Its line, as the next one under these rules.
    pub(super) fn line(&self, rules: &Rules, end: End) -> Result<FinishedLine<'_>, Refusal> {
        let event = match &self.0 {
            Form::DuringRun(_, run) if !rules.open_runs().contains_key(run) => {
                return Err(Refusal::new(RefusalCode::RunTerminated, format!("the run {run} is not open")));
            }
            Form::Event(line)
            | Form::Stamped(line)
            | Form::DuringRun(line, _)
            | Form::RedactionRecord(line, _) => {
                return Ok(FinishedLine::Given(line));
            }
            Form::RunEvent(event) => event.fill(event.blanks_after(rules))?,
            Form::Tombstone(tombstone) => tombstone.after(end)?,
        };
        Ok(FinishedLine::Filled(Box::new(event.into())))
    }

    /// The answer, given that `first` has this ID. It is a duplicate if its blanks can be filled to say the same.
    pub(super) fn retry(&self, Record { position, event: first }: &Record) -> Result<Receipt, Refusal> {
        let event = match &self.0 {
            Form::Event(line) | Form::RedactionRecord(line, _) => Cow::Borrowed(&line.event),
            Form::Stamped(Line { event, .. }) | Form::DuringRun(Line { event, .. }, _) => {
                let body = event.body().clone();
                Cow::Owned(Event::with_id(event.conversation_id(), event.id(), first.occurred_at(), body)?)
            }
            Form::RunEvent(event) => Cow::Owned(event.fill(event.blanks_of(first))?),
            // Only an earlier tombstone is looked up by its ID, and the link that it follows is no part of the request.
            Form::Tombstone(_) => Cow::Borrowed(first),
        };
        lifecycle::retry(&event, *position, first)
    }
}

impl RunEvent {
    fn blanks_after(&self, rules: &Rules) -> Blanks {
        let mut blanks = Blanks { occurred_at: self.occurred_at, sequence: 1, parent: None, tool: None };
        let Some(run) = self.body.run_id().and_then(|id| rules.open_runs().get(&id)) else { return blanks };
        blanks.parent = run.agent.parent;
        if let Some((key, _)) = self.body.sequence() {
            blanks.sequence = run.next_sequence(&key);
        }
        if let Body::Content(Content { fact: ContentFact::ToolResult { id, .. }, .. }) = &self.body {
            blanks.tool = run.calls.get(id).map(|call| call.tool.clone());
        }
        blanks
    }

    fn blanks_of(&self, stored: &Event) -> Blanks {
        Blanks {
            occurred_at: stored.occurred_at().unwrap_or(self.occurred_at),
            sequence: stored.body().sequence().map_or(1, |(_, sequence)| sequence),
            parent: if let Body::AgentRun(run) = stored.body() { run.parent_run_id } else { None },
            tool: match stored.body() {
                Body::Content(Content { fact: ContentFact::ToolResult { name, .. }, .. }) => {
                    Some(name.clone())
                }
                _ => None,
            },
        }
    }

    fn fill(&self, blanks: Blanks) -> Result<Event, Refusal> {
        let mut body = self.body.clone();
        match &mut body {
            Body::AgentRun(run) => {
                run.sequence = blanks.sequence;
                run.parent_run_id = run.parent_run_id.or(blanks.parent);
                if let RunFact::CancellationRequested { requested_at: at, .. }
                | RunFact::CancellationAcknowledged { acknowledged_at: at } = &mut run.fact
                {
                    *at = blanks.occurred_at;
                }
            }
            Body::ToolExecution(tool) => tool.sequence = blanks.sequence,
            Body::Content(content) => {
                content.sequence = blanks.sequence;
                if let ContentFact::ToolResult { name, .. } = &mut content.fact {
                    // Without its call the rules refuse it, whatever its name.
                    *name = blanks.tool.unwrap_or_else(|| "unknown".into());
                }
            }
            _ => unreachable!("only these families belong to a run"),
        }
        Event::with_id(&self.conversation, &self.id, Some(blanks.occurred_at), body)
    }
}

impl Tombstone {
    fn after(&self, end: End) -> Result<Event, Refusal> {
        // The tombstone shows the head. If that could confirm a guess, the chain first takes a line that is nothing but
        // salt. It would be freed with the others, so it is never stored.
        let Link { position, head } =
            if end.is_salted { end.link } else { end.link.after(&Salt::generate().into_line()) };
        let body = match &self.removal {
            Removal::Erase { reason, by } => {
                Body::Erased(Erased { position, head, reason: reason.clone(), by: by.clone() })
            }
            Removal::Delete { if_at: Some(expected), .. } if *expected != end.link => {
                return Err(Refusal::position_conflict(expected.position, end.link.position));
            }
            Removal::Delete { by, .. } => Body::Deleted(Deleted { position, head, by: by.clone() }),
        };
        Event::with_id(&self.conversation, &self.id, Some(Timestamp::now()), body)
    }
}
