//! What a conversation holds of a session, from the captures and the imports so far.

use std::collections::HashMap;

use super::shapes::VERSION_KEY;
use crate::error::Result;
use crate::event::{Body, Event, Timestamp};
use crate::import::emit::PREFIX;
use crate::json::Doc;
use crate::projection::{Projection, Transcript};
use crate::store::Conversation;

/// The message that a `session` event is about.
pub(super) struct Subject {
    pub message: String,
    pub is_version_2: bool,
}

impl Subject {
    pub fn of(event: &Event) -> Option<Self> {
        let Body::Session(_) = event.body() else { return None };
        let doc = Doc::parse_stored(event.as_json()).ok()?;
        let data = doc.root().at(&["event", "data"])?;
        let message = data.text("assistantMessageID").or_else(|| data.text("messageID"))?.into_owned();
        Some(Self { message, is_version_2: data.get(VERSION_KEY).is_some() })
    }

    /// An import names its events after their message, and opencode does not.
    pub fn is_imported_by(&self, event: &Event) -> bool {
        self.is_version_2 && event.id().as_str().contains(&self.message)
    }
}

/// The type of a `session` event, without its prefix.
pub(super) fn name_of(event: &Event) -> Option<&str> {
    let Body::Session(session) = event.body() else { return None };
    session.type_name().strip_prefix(PREFIX)
}

/// The events without which a reply is not whole. A capture and an import of it have as many of each, unless the capture
/// has missed some.
const MILESTONES: [&str; 9] = [
    "step.started",
    "text.started",
    "text.ended",
    "reasoning.started",
    "reasoning.ended",
    "tool.called",
    "tool.success",
    "tool.failed",
    "step.ended",
];

/// How many of each of those a message has.
#[derive(Default)]
pub(super) struct Milestones([usize; MILESTONES.len()]);

impl Milestones {
    pub fn count(&mut self, event: &Event) {
        if let Some(index) = MILESTONES.iter().position(|name| Some(*name) == name_of(event)) {
            self.0[index] += 1;
        }
    }

    pub fn lack_some_of(&self, whole: &Self) -> bool {
        self.0.iter().zip(&whole.0).any(|(ours, theirs)| ours < theirs)
    }
}

#[derive(Default)]
pub(super) struct Held {
    /// Each message that it has had.
    pub messages: HashMap<String, HeldMessage>,
    /// Those that it shows, oldest first.
    pub shown: Vec<String>,
    /// The last message that an import has stored. All that the session then had before it is stored too.
    pub last_imported: Option<String>,
    /// The messages at which the session was reverted, each with a time by which that had happened.
    pub reverts: HashMap<String, Timestamp>,
    pub is_fork: bool,
    pub position: u64,
}

pub(super) struct HeldMessage {
    /// Whether it came from version 2, and not through a fork.
    pub is_own: bool,
    pub is_prompt: bool,
    /// Whether an import has stored it, and so whole.
    pub is_imported: bool,
    pub is_paid: bool,
    pub has_start: bool,
    pub milestones: Milestones,
    /// Those of its first event.
    pub position: u64,
    pub time: Option<Timestamp>,
}

impl Held {
    pub fn read(chat: &Conversation) -> Result<Self> {
        let mut held = Self::default();
        let mut transcript = Transcript::default();
        for record in chat.records(0)? {
            let record = record?;
            transcript.apply(&record);
            held.position = record.position.get();
            match (record.event.body(), record.event.occurred_at()) {
                (Body::Fork(_), _) => held.is_fork = true,
                // The user's own rewinds have other IDs.
                (Body::Rewind(rewind), Some(time)) if record.event.id().as_str().starts_with("evt_") => {
                    held.reverts.insert(rewind.before.clone(), time);
                }
                (Body::Session(session), _) if !session.is_delta() => held.take(&record.event, chat),
                _ => {}
            }
        }
        held.shown = transcript.into_messages().into_iter().map(|message| message.id).collect();
        Ok(held)
    }

    fn take(&mut self, event: &Event, chat: &Conversation) {
        let Some(subject) = Subject::of(event) else { return };
        let name = name_of(event);
        let message = self.messages.entry(subject.message.clone()).or_insert(HeldMessage {
            is_own: subject.is_version_2 && event.conversation_id() == chat.whole_id(),
            is_prompt: name == Some("prompted"),
            is_imported: false,
            is_paid: false,
            has_start: false,
            milestones: Milestones::default(),
            position: self.position,
            time: event.occurred_at(),
        });
        message.is_paid |= name == Some("step.ended");
        message.has_start |= name == Some("step.started");
        message.milestones.count(event);
        if subject.is_imported_by(event) && !std::mem::replace(&mut message.is_imported, true) {
            self.last_imported = Some(subject.message);
        }
    }

    /// The time of the last imported message. One from before it that the conversation lacks had been reverted.
    pub fn imported_until(&self) -> Option<Timestamp> {
        self.messages[self.last_imported.as_ref()?].time
    }

    pub fn own(&self, message: &str) -> Option<&HeldMessage> {
        self.messages.get(message).filter(|message| message.is_own)
    }
}
