//! Scopes: a prefix of conversation IDs, as a folder is of paths.
//!
//! The log, the committer and the views know only *whole* IDs. A handle carries its scope, and translates at its edge:
//!
//! ```text
//! caller     chat-1                 a receipt, row, hit or error about chat-1
//!              | whole                   ^ relative, error
//! engine     acme/ann/chat-1        the same about acme/ann/chat-1
//! ```
//!
//! No relative ID leads out of a scope, since IDs are compared byte for byte and `..` means nothing in them. That
//! leaves two ways across, and both are closed here:
//!
//! - An event is hashed, so it names whole IDs. One that names a conversation outside is [refused](Scope::admit).
//! - The whole store may fork a conversation into a scope. The fork's messages are then the scope's, but its parent's
//!   ID is not, and is [left out](Scope::show) of the events that the scope reads.

use std::borrow::Cow;
use std::sync::Arc;

use crate::error::{Damage, Error};
use crate::event::{Body, ConversationId, Event, Record, Refusal};

/// What a scope is shown in the place of an ID outside. It has no `/`, and so is in no scope.
const OUTSIDE: &str = "(outside)";

/// The default is the whole store.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// Each segment with a `/` after it.
    prefix: Option<Arc<str>>,
}

impl Scope {
    /// The scope that some segments name within this one.
    pub fn narrowed(&self, segments: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Refusal> {
        let mut prefix = self.prefix().to_owned();
        for segment in segments {
            let segment = segment.as_ref();
            if matches!(segment, "" | "." | "..") || segment.contains(|it: char| it == '/' || it.is_control())
            {
                return Err(Refusal::invalid(
                    "a segment of a scope must not be empty, `.` or `..`, nor have a `/` or a control character",
                ));
            }
            prefix.extend([segment, "/"]);
        }
        // An empty list is more likely a user who is missing than a wish to see everything.
        if prefix.len() == self.prefix().len() {
            return Err(Refusal::invalid("a scope needs at least one segment"));
        }
        if prefix.len() >= ConversationId::MOST_BYTES {
            return Err(Refusal::invalid("the scope is so long that it leaves no room for an ID"));
        }
        Ok(Self { prefix: Some(prefix.into()) })
    }

    pub fn is_whole_store(&self) -> bool {
        self.prefix.is_none()
    }

    /// What its whole IDs begin with.
    pub fn prefix(&self) -> &str {
        self.prefix.as_deref().unwrap_or_default()
    }

    /// The prefixes of all scopes that a conversation is in, widest first.
    pub fn prefixes_of(whole: &ConversationId) -> impl Iterator<Item = &str> {
        whole.as_str().match_indices('/').map(|(slash, _)| &whole.as_str()[..=slash])
    }

    pub fn contains(&self, whole: &ConversationId) -> bool {
        whole.as_str().strip_prefix(self.prefix()).is_some_and(|rest| !matches!(rest, "" | "." | ".."))
    }

    /// It fails if the whole ID would be too long.
    pub fn whole(&self, relative: &ConversationId) -> Result<ConversationId, Refusal> {
        match &self.prefix {
            Some(prefix) => format!("{prefix}{relative}").parse(),
            None => Ok(relative.clone()),
        }
    }

    /// `None` for a conversation outside.
    pub fn relative(&self, whole: &ConversationId) -> Option<ConversationId> {
        match &self.prefix {
            Some(prefix) => whole.as_str().strip_prefix(&**prefix)?.parse().ok(),
            None => Some(whole.clone()),
        }
    }

    /// Makes an ID relative that the engine has given for this scope.
    pub fn shorten(&self, id: &mut ConversationId) {
        if !self.is_whole_store() {
            *id =
                self.relative(id).unwrap_or_else(|| unreachable!("a scope was given a conversation outside"));
        }
    }

    /// Refuses an event of a conversation outside, and a fork of one. The answer is the same whether that exists.
    pub fn admit(&self, event: &Event) -> Result<(), Refusal> {
        let field = match event.body() {
            _ if self.is_whole_store() => return Ok(()),
            _ if !self.contains(event.conversation_id()) => "conversationId",
            Body::Fork(fork) if !self.contains(&fork.parent) => "event.parent",
            _ => return Ok(()),
        };
        let reason = format!("events have whole IDs, and in this scope those begin with `{}`", self.prefix());
        Err(Refusal::forbidden(reason).in_field(field).of_event(event.id()))
    }

    /// A record with no ID from outside in it. If it had one, its line is no longer the one that was hashed.
    pub fn show(&self, record: Record) -> Record {
        match self.without_ids_outside(&record.event) {
            Some(event) => Record { event, ..record },
            None => record,
        }
    }

    /// As [`show`](Self::show), for a stored line of a conversation in the scope.
    pub fn show_line<'a>(&self, conversation: &ConversationId, line: &'a str) -> Cow<'a, str> {
        let changed = self.without_ids_outside(&Event::from_stored(conversation, line));
        changed.map_or(line.into(), |event| event.as_json().to_owned().into())
    }

    fn without_ids_outside(&self, event: &Event) -> Option<Event> {
        self.admit(event)
            .is_err()
            .then(|| event.renamed(|id| if self.contains(id) { id.to_string() } else { OUTSIDE.to_owned() }))
    }

    /// An error of the engine as the scope may see it. It must be applied once.
    pub fn error(&self, error: Error) -> Error {
        if self.is_whole_store() {
            return error;
        }
        let failed_outside = || Error::Busy("a change outside the scope".into());
        match error {
            Error::Refused(refusal) => self.refusal(refusal).into(),
            Error::NotFound(id) => self.relative(&id).map_or_else(failed_outside, Error::NotFound),
            Error::Erased(id) => self.relative(&id).map_or_else(failed_outside, Error::Erased),
            Error::HasForks(forks) => match forks.iter().map(|fork| self.relative(fork)).collect() {
                Some(forks) => Error::HasForks(forks),
                None => Self::reaches_outside().into(),
            },
            Error::Damaged(damage) => {
                Self::damage(damage.conversation.and_then(|id| self.relative(&id))).into()
            }
            error => error,
        }
    }

    /// A refusal's words quote whole IDs, and only ones that the caller has given.
    pub fn refusal(&self, refusal: Refusal) -> Refusal {
        match &self.prefix {
            Some(prefix) => refusal.without_prefix(prefix),
            None => refusal,
        }
    }

    /// All that a scope is told of damage. The file, the offset and the cause are about the whole store.
    pub fn damage(conversation: Option<ConversationId>) -> Damage {
        Damage {
            conversation,
            ..Damage::new("the store".as_ref(), None, "verify the whole store to see where")
        }
    }

    /// For a removal that would take something from a conversation outside.
    pub fn reaches_outside() -> Refusal {
        Refusal::forbidden(
            "a conversation outside the scope shares these events; remove them through the whole store",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_holds_exactly_the_ids_that_are_its_prefix_and_another_id() {
        let scope = Scope::default().narrowed(["acme"]).unwrap().narrowed(["ann"]).unwrap();
        let inside = ["acme/ann/chat", "acme/ann/../bob/chat", "acme/ann//", "acme/ann/a/b"];
        let outside = ["acme/ann", "acme/ann/", "acme/ann/..", "acme/anna/chat", "x/acme/ann/chat", OUTSIDE];
        for id in inside.iter().chain(&outside) {
            let whole = id.parse().unwrap();
            assert_eq!(scope.contains(&whole), inside.contains(id), "{id}");
            let and_back = scope.relative(&whole).map(|relative| scope.whole(&relative).unwrap());
            assert_eq!(and_back, inside.contains(id).then_some(whole), "{id}");
        }
    }

    #[test]
    fn segments_that_could_name_another_scope_are_refused() {
        let long = "x".repeat(1023);
        for segments in [&[][..], &[""], &["."], &["acme", ".."], &["acme/ann"], &["a\n"], &[&long]] {
            assert!(Scope::default().narrowed(segments).is_err(), "{segments:?}");
        }
    }
}
