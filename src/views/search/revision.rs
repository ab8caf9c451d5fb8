//! What has become of a conversation's messages since the index took it in.
//!
//! New events nearly always add messages or change the last few. So the index notes where those few begin, and only
//! that *tail* is replayed. If an event reaches further back, as a late result or a long rewind does, the whole
//! conversation is replayed, but still only what changed is indexed again.
//!
//! A `UIMessage` replaces any earlier message with its ID, so each new one might reach back. The index has a hash of
//! every message's ID, to say that it does not.
//!
//! It does not ask the conversation's own index. A short conversation has none on disk, and making one would read all
//! of its events to learn about the last few.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};

use super::loan::Loan;
use super::text;
use crate::error::Result;
use crate::event::{Body, ConversationId, EventId, Key, Position, Record, Space};
use crate::log::{History, Tip};
use crate::projection::{Message, MessageKind, Part, Projection, ToolStatus, Transcript};
use crate::views::feed::Seen;

const FEWEST_TAIL_MESSAGES: usize = 4;
/// A message that awaits more is kept in the tail while it is among this many.
const MOST_TAIL_MESSAGES: usize = 64;

/// What the index has of one conversation.
#[derive(Encode, Decode)]
pub(super) struct IndexedConversation {
    pub seen: Seen,
    pub line_bytes: u64,
    tail: Tail,
    /// The position that set the `title` label, which is indexed as a message is.
    title: Option<Position>,
    pub loan: Option<Loan>,
}

/// A conversation's last few messages.
#[derive(Default, Encode, Decode)]
pub(super) struct Tail {
    pub start: Position,
    /// The positions that made them.
    messages: Vec<Position>,
    /// How many messages come before them.
    pub earlier: u64,
}

/// Where a message's events lie. The first made it, and names it within its conversation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MessageSpan {
    pub first: Position,
    pub last: Position,
}

pub(super) struct Document {
    pub span: MessageSpan,
    /// A title has none.
    pub id: Option<Key>,
    pub text: String,
}

/// Which of a conversation's documents in the index are no longer true.
pub(super) enum Outdated {
    All,
    /// Those of the messages that these positions made.
    These(BTreeSet<Position>),
}

impl Outdated {
    pub fn includes(&self, message: Position) -> bool {
        match self {
            Self::All => true,
            Self::These(messages) => messages.contains(&message),
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::These(messages) if messages.is_empty())
    }
}

pub(super) struct Reindexing {
    pub outdated: Outdated,
    pub documents: Vec<Document>,
    pub indexed: IndexedConversation,
}

/// What some records add up to.
#[derive(Default)]
pub(super) struct Replayed {
    pub transcript: Transcript,
    /// The last of them that set or removed the title.
    pub title: Option<TitleChange>,
    /// The first of them, or 0 if they begin with the conversation.
    pub start: Position,
    /// How many messages come before them, if it began at a tail.
    pub earlier: u64,
}

#[derive(Clone)]
pub(super) struct TitleChange {
    pub position: Position,
    pub event_id: EventId,
    pub text: Option<String>,
}

impl Replayed {
    /// Takes the records after `after`, up to and including `last`.
    pub fn read(&mut self, history: &mut History, after: Position, last: Position) -> Result<()> {
        history.replay(after, last, |record| self.apply(record))
    }

    pub fn spans(&self) -> impl Iterator<Item = MessageSpan> {
        self.transcript.traced_messages().map(|(message, last)| MessageSpan { first: message.position, last })
    }

    pub fn tail(&self) -> Tail {
        let newest = Vec::from_iter(self.transcript.messages().rev().take(MOST_TAIL_MESSAGES));
        let up_to_oldest_open =
            newest.iter().rposition(|message| awaits_more(message)).map_or(0, |index| index + 1);
        let length = up_to_oldest_open.max(FEWEST_TAIL_MESSAGES);
        let messages = Vec::from_iter(newest.iter().take(length).rev().map(|message| message.position));
        Tail {
            start: if messages.len() < length { self.start.max(Position::ZERO.next()) } else { messages[0] },
            earlier: self.earlier + (self.transcript.len() - messages.len()) as u64,
            messages,
        }
    }

    fn apply(&mut self, record: &Record) {
        self.transcript.apply(record);
        if let Body::Meta(meta) = record.event.body()
            && let Some((_, text)) = meta.changes.iter().rfind(|(key, _)| key == "title")
        {
            let event_id = record.event.id().clone();
            self.title = Some(TitleChange { position: record.position, event_id, text: text.clone() });
        }
    }
}

pub(super) fn replay(history: &mut History, first: Position, last: Position) -> Result<Replayed> {
    let mut replayed = Replayed { transcript: Transcript::midway(), start: first, ..Replayed::default() };
    replayed.read(history, first.previous(), last)?;
    Ok(replayed)
}

pub(super) fn replay_up_to(history: &mut History, last: Position) -> Result<Replayed> {
    let mut replayed = Replayed::default();
    replayed.read(history, Position::ZERO, last)?;
    Ok(replayed)
}

impl Tail {
    /// Replays it up to where it was noted. `None` if that gives other messages, since many of its events could have
    /// belonged to an earlier one.
    pub fn replay(&self, history: &mut History, end: Position) -> Result<Option<Replayed>> {
        let replayed = replay(history, self.start, end)?;
        let is_as_noted = replayed.spans().map(|span| span.first).eq(self.messages.iter().copied());
        Ok(is_as_noted.then_some(Replayed { earlier: self.earlier, ..replayed }))
    }
}

impl Reindexing {
    /// The way from `before`, if the index has the conversation, to the end of its history. `may_have_id` says whether
    /// one of the messages that the index has of it may have an ID.
    pub fn of(
        mut history: History,
        before: Option<&IndexedConversation>,
        may_have_id: impl Fn(Key) -> bool,
    ) -> Result<Self> {
        let (conversation, tip, end) = (history.conversation.clone(), history.tip.clone(), history.end());
        let Some(before) = before else {
            return Ok(Self::anew(&conversation, &tip, &replay_up_to(&mut history, end)?, None));
        };
        let in_place_of_all =
            |whole| Self { outdated: Outdated::All, ..Self::anew(&conversation, &tip, &whole, None) };
        if before.seen.is_withdrawn_by(&tip) || !history.contains(before.seen.end)? {
            return replay_up_to(&mut history, end).map(in_place_of_all);
        }

        let seen = before.seen.end.position;
        if let Some(mut tail) = before.tail.replay(&mut history, seen)? {
            tail.read(&mut history, seen, end)?;
            if tail.transcript.is_exact_after(seen, may_have_id) {
                return Ok(Self::since(before, &tip, &tail));
            }
        }
        let whole = replay_up_to(&mut history, end)?;
        // A hidden message never comes back, so as many as before are the same as before.
        let earlier = whole.spans().take_while(|span| span.first < before.tail.start).count();
        if earlier as u64 != before.tail.earlier {
            return Ok(in_place_of_all(whole));
        }
        Ok(Self::since(before, &tip, &whole))
    }

    /// For a conversation of which the index has nothing. What was not replayed must be borrowed.
    pub fn anew(conversation: &ConversationId, tip: &Tip, replayed: &Replayed, loan: Option<Loan>) -> Self {
        assert!(replayed.earlier == 0 || loan.is_some(), "no message is left out");
        let is_borrowed = |message: &Message| loan.as_ref().is_some_and(|loan| loan.covers(message.position));
        let held = replayed.transcript.traced_messages().filter(|(message, _)| !is_borrowed(message));
        let documents = held.map(|(message, last)| Document::new(message, last)).collect();
        let indexed =
            IndexedConversation { loan, ..IndexedConversation::new(conversation, tip, replayed.tail()) };
        Self { outdated: Outdated::These(BTreeSet::new()), documents, indexed }
            .with_title(replayed.title.as_ref())
    }

    fn since(before: &IndexedConversation, tip: &Tip, replayed: &Replayed) -> Self {
        let Replayed { transcript, title, .. } = replayed;
        let mut indexed = IndexedConversation::new(&before.seen.conversation, tip, replayed.tail());
        let seen = before.seen.end.position;
        // Those of the old tail that are not met again have been hidden.
        let mut outdated = BTreeSet::from_iter(before.tail.messages.iter().copied());
        let mut documents = Vec::new();
        for (message, last) in transcript.traced_messages() {
            if last <= seen {
                outdated.remove(&message.position);
                continue;
            }
            if message.position <= seen {
                outdated.insert(message.position);
            }
            documents.push(Document::new(message, last));
        }
        indexed.loan = before.loan.clone().map(|loan| loan.without(&outdated));
        let new_title = title.as_ref().filter(|title| title.position > seen);
        match new_title {
            Some(_) => outdated.extend(before.title),
            None => indexed.title = before.title,
        }
        Self { outdated: Outdated::These(outdated), documents, indexed }.with_title(new_title)
    }

    fn with_title(mut self, change: Option<&TitleChange>) -> Self {
        if let Some(&TitleChange { position, text: Some(ref title), .. }) = change {
            let span = MessageSpan { first: position, last: position };
            self.documents.push(Document { span, id: None, text: text::of_title(title) });
            self.indexed.title = Some(position);
        }
        self
    }
}

impl Document {
    fn new(message: &Message, last: Position) -> Self {
        Self {
            span: MessageSpan { first: message.position, last },
            id: Some(Key::of(Space::Message, &message.id)),
            text: text::of(message),
        }
    }
}

impl IndexedConversation {
    fn new(conversation: &ConversationId, tip: &Tip, tail: Tail) -> Self {
        Self { tail, line_bytes: tip.line_bytes, ..Self::without_messages(Seen::at(conversation, tip)) }
    }

    /// For a conversation that is damaged or forgotten. It keeps the feed from bringing it again and again.
    pub fn without_messages(seen: Seen) -> Self {
        Self { seen, line_bytes: 0, tail: Tail::default(), title: None, loan: None }
    }
}

fn awaits_more(message: &Message) -> bool {
    let MessageKind::Assistant(reply) = &message.kind else { return !message.finished };
    let mut calls = reply.content.iter().filter_map(Part::tool);
    !message.finished
        || calls.any(|call| matches!(call.state.status, ToolStatus::Pending | ToolStatus::Running))
}
