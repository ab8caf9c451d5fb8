//! What earlier imports have written to a conversation, read back from the log.
//!
//! The log is the only record, so an import works after a restore and from another machine. An import knows its own
//! events by their IDs, which are `evt_import_NUMBER`, followed by `_ENTRY` where the event stands for an entry. All
//! other events are the user's, who may have gone on with the conversation, and are left alone.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::HashSet;

use crate::error::{Error, Result};
use crate::event::{Body, Event, Timestamp};
use crate::json::Doc;
use crate::message::Tokens;
use crate::store::Conversation;

const ID_PREFIX: &str = "evt_import_";

/// Names an entry together with all before it on its branch.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct EntryId(pub u64);

impl EntryId {
    /// The ID in the transcript of the message that the entry opens.
    pub fn message_id(self) -> String {
        format!("msg_{self}")
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

/// An entry that the conversation shows.
#[derive(Clone, Copy)]
pub(super) struct Shown {
    pub id: EntryId,
    pub opens_message: bool,
    /// Its time, if a secret was masked in it.
    pub masked_at: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Stored {
    /// The entries that no import has rewound, oldest first.
    pub shown: Vec<Shown>,
    /// Those and the hidden ones.
    pub known: HashSet<EntryId>,
    pub labels: BTreeMap<String, String>,
    /// The keys of the labels that others have set.
    pub users_labels: HashSet<String>,
    /// Whether a secret was masked in any of its events.
    pub is_masked: bool,
    pub spent: Tokens,
    /// The latest time in any of the import's events.
    pub latest: Option<Timestamp>,
    /// The number in the last event's ID.
    pub last_number: u64,
}

impl Stored {
    /// `None` if the conversation was erased.
    pub fn read(chat: &Conversation) -> Result<Option<Self>> {
        let mut stored = Self::default();
        let records = match chat.records(0) {
            Err(Error::NotFound(_)) => return Ok(Some(stored)),
            records => records?,
        };
        for record in records {
            let event = match record {
                // It was deleted just now, and so takes nothing anyway.
                Err(Error::NotFound(_)) => break,
                record => record?.event,
            };
            if matches!(event.body(), Body::Erased(_)) {
                return Ok(None);
            }
            stored.apply(&event);
        }
        Ok(Some(stored))
    }

    /// The ID for the next event. Two imports that run at once choose the same ones, and so add nothing twice.
    pub fn next_event_id(&mut self, entry: Option<EntryId>) -> String {
        self.last_number = self.last_number.saturating_add(1);
        match entry {
            Some(entry) => format!("{ID_PREFIX}{}_{entry}", self.last_number),
            None => format!("{ID_PREFIX}{}", self.last_number),
        }
    }

    /// The number in the ID of an import's event.
    pub fn number_of(event: &Event) -> Option<u64> {
        event.id().as_str().strip_prefix(ID_PREFIX)?.split('_').next()?.parse().ok()
    }

    pub fn apply(&mut self, event: &Event) {
        self.is_masked |= event.is_redacted();
        let Some(rest) = event.id().as_str().strip_prefix(ID_PREFIX) else {
            if let Body::Meta(meta) = event.body() {
                self.users_labels.extend(meta.changes.iter().map(|(key, _)| key.clone()));
            }
            return;
        };
        let (number, entry) = rest.split_once('_').unwrap_or((rest, ""));
        let Ok(number) = number.parse() else { return };
        self.last_number = self.last_number.max(number);
        self.latest = self.latest.max(event.occurred_at());

        let mut opens_message = true;
        match event.body() {
            Body::Message(message) => {
                opens_message = message.message_id.is_some();
                self.spent += message.tokens().unwrap_or_default();
            }
            Body::Session(session) if session.type_name().ends_with(".step.ended") => {
                if let Ok(data) = Doc::parse_stored(session.data().as_str()) {
                    self.spent += data.root().field("tokens").unwrap_or_default();
                }
            }
            Body::Call(_) => opens_message = false,
            Body::Rewind(rewind) => {
                if let Some(cut) = self.shown.iter().rposition(|shown| shown.id.message_id() == rewind.before)
                {
                    self.shown.truncate(cut);
                }
            }
            Body::Meta(meta) => {
                for (key, value) in &meta.changes {
                    self.labels.insert(key.clone(), value.clone().unwrap_or_default());
                }
            }
            _ => {}
        }
        if let Ok(id) = u64::from_str_radix(entry, 16).map(EntryId) {
            self.known.insert(id);
            self.shown.push(Shown {
                id,
                opens_message,
                masked_at: event.occurred_at().filter(|_| event.is_redacted()),
            });
        }
    }
}
