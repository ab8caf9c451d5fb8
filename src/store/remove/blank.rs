//! Blanking the deleted lines that must stay in a chain, though no conversation shows them.
//!
//! ```text
//! a   1 2 3 T       deleted
//! b   . . . F T     forked from `a` at 3, and deleted
//! c   . F 3         forked from `b` at 1
//! ```
//!
//! An export restores `c` by way of `b`, whose first event names the head of `a` at 3. So the lines 2 and 3 of `a` keep
//! their places and their digests, and lose all else. They need no record, since no audit or view of a living
//! conversation reads them.

use super::redact::unless_removed;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Custom, Event, Head, Salt};
use crate::json::Json;
use crate::log::{History, Substitute, Substitutes, Wait, unshown_lines};
use crate::store::engine::Engine;

impl Engine {
    /// Blanks such lines in the families of these conversations.
    pub(super) fn blank_unshown_lines(&self, conversations: &[ConversationId], wait: Wait) -> Result<()> {
        if conversations.is_empty() {
            return Ok(());
        }
        let family = self.log.family(conversations)?;
        let mut substitutes = Substitutes::new();
        for (need, first) in unshown_lines(&family) {
            let mut history = History::at_tip(&self.log, need.conversation, need.tip.clone());
            for position in (first.get()..=need.last.get()).map(Into::into) {
                let record = match unless_removed(history.record(position, need.last)) {
                    // It must not hold up other removals, and an audit reports it.
                    Err(Error::Damaged(_)) => None,
                    record => record?,
                };
                let Some(record) = record else { continue };
                if let Some(line) = blank(&record.event)?.filter(|line| line != record.event.as_json()) {
                    let substitute = Substitute { original: record.event.as_json().to_owned(), line };
                    substitutes.entry(need.conversation.clone()).or_default().insert(position, substitute);
                }
            }
        }
        if substitutes.is_empty() { Ok(()) } else { self.log.substitute(&substitutes, wait) }
    }
}

/// A note with the line's digest. `None` for the store's own events, which a restore needs and which hold no text.
fn blank(event: &Event) -> Result<Option<String>> {
    if matches!(event.body(), Body::Fork(_) | Body::Deleted(_) | Body::Redacted(_)) {
        return Ok(None);
    }
    let line = event.as_json();
    // With no salt, it is the ID that keeps the digest from confirming a guess.
    let may_keep_id = event.is_redacted() || Salt::strip(line).is_some();
    let id = if may_keep_id { event.id().clone() } else { event.id().given_up() };
    let note =
        Event::with_id(event.conversation_id(), &id, None, Custom::new("deleted", Json::parse("{}")?))?;
    let digest = Head::from_bytes(Head::digest_of(line));
    Ok(Some(format!("{},\"redacted\":\"{digest}\"}}", Head::members_of(note.as_json()))))
}
