//! Events in their wrapper, and opencode's in any of its envelopes.

use super::opencode::Envelope;
use super::opencode::v2::Live;
use super::place::Place;
use super::source::{Found, Source};
use super::values::{Reader, Values};
use crate::error::{Error, Result};
use crate::event::{Event, Refusal};
use crate::json::{Node, Type};
use crate::lifecycle;
use crate::scope::Scope;

#[derive(Default)]
pub(super) struct Events {
    /// For an atomic batch, the index of each item that was skipped. Its sender gets an answer for every item.
    skipped_items: Option<Vec<usize>>,
    opencode_2: Live,
}

/// The items of one request.
pub(crate) struct Batch {
    pub events: Vec<Event>,
    /// The indexes, among all items, of opencode's events that are not part of a conversation.
    pub skipped: Vec<usize>,
}

/// Reads a request's events, or refuses it for the first bad one, with that one's index.
pub(crate) fn read_batch(json: &[u8], scope: &Scope, max_event_bytes: usize) -> Result<Batch> {
    let mut values = Values::of_items(json, Events { skipped_items: Some(Vec::new()), ..Events::default() });
    let mut found =
        Found { max_event_bytes: Some(max_event_bytes), scope: scope.clone(), ..Found::default() };
    let mut checked = 0;
    loop {
        let has_more = values.read(&mut found)?;
        if !has_more || found.batch[checked..].iter().any(|(_, event)| event.is_err()) {
            break;
        }
        checked = found.batch.len();
    }
    let skipped = values.reader.skipped_items.unwrap_or_default();
    let indexes = (0..).filter(|index| skipped.binary_search(index).is_err());
    let mut events = Vec::with_capacity(found.batch.len());
    for ((_, event), index) in found.batch.into_iter().zip(indexes) {
        match event {
            Ok(event) => events.push(event),
            Err(Error::Refused(refusal)) => return Err(refusal.at_index(index).into()),
            Err(error) => return Err(error),
        }
    }
    Ok(Batch { events, skipped })
}

impl Reader for Events {
    fn value(&mut self, place: Place, value: Node<'_>, found: &mut Found) -> Result<(), Refusal> {
        if value.get("kind").is_some() || value.get("conversationId").is_some() {
            let event = if found.is_restoring { Event::restore_node(value) } else { Event::from_node(value) };
            give(place, event, found);
        } else if let Some(page) = page_of(value) {
            for (index, item) in page.items().enumerate() {
                self.unwrapped(place.within(format!("item {index}")), item, found);
            }
        } else {
            self.unwrapped(place, value, found);
        }
        Ok(())
    }

    fn short_cut(&mut self, line: u64, text: &[u8], found: &mut Found) -> bool {
        let Some(event) = std::str::from_utf8(text).ok().and_then(Event::from_delta) else { return false };
        give(Place::at(line), Ok(if found.is_restoring { event.restored() } else { event }), found);
        true
    }

    fn is_one_event(&self, start: &[u8]) -> bool {
        let start: Vec<u8> =
            start.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).take(16).collect();
        !start.starts_with(br#"{"data":[{"#) && !start.starts_with(br#"{"events":[{"#)
    }
}

impl Events {
    /// Takes a value that does not look like our wrapper.
    fn unwrapped(&mut self, place: Place, value: Node<'_>, found: &mut Found) {
        // These are converted with the help of earlier ones, so only a stream can hold them.
        if self.skipped_items.is_none() && Live::recognises(value) {
            match self.opencode_2.convert(value).transpose() {
                Some(Ok(events)) => {
                    return events
                        .into_iter()
                        .for_each(|event| give(place.clone(), in_scope(event, &found.scope), found));
                }
                Some(Err(refusal)) => return give(place, Err(refusal), found),
                None => {}
            }
        }
        let event = match Envelope::of(value) {
            Some(envelope) if envelope.is_of_a_conversation() => {
                envelope.into_event().and_then(|event| in_scope(event, &found.scope))
            }
            // Anything with a `type` and `data` passes for an envelope. A stream may be trusted to be opencode's,
            // but a request that is answered with success must not hide a malformed event of ours.
            Some(envelope) if self.skipped_items.is_none() || envelope.is_surely_opencodes() => {
                if let Some(skipped) = &mut self.skipped_items {
                    skipped.push(found.batch.len() + skipped.len());
                }
                return found.skip(format!("`{}` events", envelope.name()));
            }
            _ if value.get("messages").is_some() || value.get("role").is_some() => {
                Err(Refusal::invalid("this is another program's history, not an event; import it"))
            }
            _ if value.get("eventId").is_some() => Err(Refusal::invalid(
                r#"this event lacks its wrapper: {"kind": ..., "conversationId": ..., "event": THIS}"#,
            )
            .in_field("kind")),
            _ => Event::from_node(value),
        };
        give(place, event, found);
    }
}

/// An event that was made from one of opencode's, and so has its session's ID as its conversation's.
fn in_scope(event: Event, scope: &Scope) -> Result<Event, Refusal> {
    if scope.is_whole_store() {
        return Ok(event);
    }
    let whole = scope.whole(event.conversation_id())?;
    Ok(event.renamed(|_| whole.to_string()))
}

/// The events in an answer of one of opencode's paged routes.
fn page_of(value: Node<'_>) -> Option<Node<'_>> {
    if value.get("type").is_some() || value.get("eventId").is_some() {
        return None;
    }
    value.get("data").or(value.get("events")).filter(|page| page.ty() == Type::Array)
}

#[inline]
fn give(place: Place, mut event: Result<Event, Refusal>, found: &mut Found) {
    if let (Some(only), Ok(given)) = (&found.conversation, &event)
        && let Err(refusal) = lifecycle::belongs_to(only, given)
    {
        event = Err(refusal);
    }
    found.push(place, event);
}
