//! The event that gives an imported session its labels.
//!
//! Its ID is a hash of the labels, and then the time of the session's last change. So a session that is renamed back
//! has a new event, and the hash tells whether the conversation has had those labels before.

use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Event, Meta, Refusal, Timestamp, Uuid};
use crate::import::place::Place;
use crate::import::writer::Writer;
use crate::store::Conversation;

const BEFORE_TIME: char = '_';

pub(super) fn event(
    conversation: &ConversationId,
    session: &str,
    labels: Meta,
    updated: Option<Timestamp>,
) -> Result<Event, Refusal> {
    let hash = Uuid::derive(serde_json::json!([session, labels.changes]).to_string().as_bytes());
    let time = updated.map(|updated| format!("{BEFORE_TIME}{}", updated.millis())).unwrap_or_default();
    Event::with_id(conversation, &format!("{hash}{time}").parse()?, updated, labels)
}

/// Takes the labels off the end of a session's events, unless they are news to its conversation.
pub(in crate::import) fn drop_old_labels(
    batch: &mut Vec<(Place, Event)>,
    writer: &mut Writer<'_>,
) -> Result<()> {
    let Some((_, labels)) = batch.last().filter(|(_, event)| matches!(event.body(), Body::Meta(_))) else {
        return Ok(());
    };
    match are_old(labels, &writer.read(labels.conversation_id())?) {
        Ok(true) => {
            batch.pop();
            writer.report.duplicates += 1;
        }
        // The store answers for a conversation that is missing or erased.
        Ok(false) | Err(Error::NotFound(_) | Error::Erased(_)) => {}
        Err(error) => return Err(error),
    }
    Ok(())
}

/// Labels that the conversation has had are old, unless the session has since been renamed back to them.
fn are_old(labels: &Event, chat: &Conversation) -> Result<bool> {
    if chat.event_by_id(labels.id())?.is_some() {
        return Ok(true);
    }
    let (mut has_had_them, mut latest) = (false, None);
    for record in chat.records(0)? {
        let event = record?.event;
        if hash_of(&event) == hash_of(labels) {
            // A secret that was masked must not come back.
            if event.is_redacted() {
                return Ok(true);
            }
            has_had_them = true;
        }
        let is_captured = event.id().as_str().starts_with("evt_") && label(&event, "title").is_some();
        if is_captured || label(&event, "source") == Some("opencode") {
            latest = Some(event);
        }
    }
    let is_renamed_back = latest.is_some_and(|latest| {
        label(&latest, "title") != label(labels, "title") && latest.occurred_at() < labels.occurred_at()
    });
    Ok(has_had_them && !is_renamed_back)
}

fn hash_of(event: &Event) -> Option<&str> {
    event.id().as_str().split(BEFORE_TIME).next()
}

fn label<'a>(event: &'a Event, name: &str) -> Option<&'a str> {
    let Body::Meta(meta) = event.body() else { return None };
    meta.changes.iter().find(|(key, _)| key == name)?.1.as_deref()
}
