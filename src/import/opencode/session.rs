//! One session of an export or of the database, as a conversation.

use super::labels;
use crate::event::{Event, Meta, Refusal, Timestamp};
use crate::import::emit::Emitter;
use crate::import::place::Place;
use crate::import::source::Found;

/// An event or why there is none, with the ID of the row that it comes from.
pub(super) struct Row {
    pub id: String,
    pub event: Result<Event, Refusal>,
}

/// What becomes a conversation's labels.
pub(super) struct About {
    pub title: Option<String>,
    pub directory: Option<String>,
    pub parent: Option<String>,
}

impl About {
    pub fn labels(self) -> Meta {
        let mut labels = Meta::new().set("source", "opencode");
        for (key, value) in [("title", self.title), ("directory", self.directory), ("parent", self.parent)] {
            if let Some(value) = value {
                labels = labels.set(key, value);
            }
        }
        labels
    }
}

pub(super) struct Session {
    pub emitter: Emitter,
    pub place: Place,
    pub about: About,
    /// When opencode last changed it.
    pub updated: Option<Timestamp>,
}

impl Session {
    /// Gives the session's events up to the first that is malformed, and then its labels.
    pub fn give(self, rows: Vec<Row>, found: &mut Found) {
        if rows.is_empty() {
            return found.skip("sessions with no messages");
        }
        let Emitter { conversation, session } = self.emitter;
        for Row { id, event } in rows {
            let is_refused = event.is_err();
            found.push(self.place.within(format!("session {session}, row {id}")), event);
            if is_refused {
                return;
            }
        }
        let event = labels::event(&conversation, &session, self.about.labels(), self.updated);
        found.push(self.place.within(format!("session {session}")), event);
    }
}
