//! Events in their wrapper, and opencode's in any of its envelopes.

use super::values::Reader;
use super::{Found, Place, opencode};
use crate::event::{Event, Node, Refusal, Type};
use crate::lifecycle;

pub(super) struct Events;

impl Reader for Events {
    fn value(&mut self, place: Place, value: Node<'_>, found: &mut Found) -> Result<(), Refusal> {
        let is_wrapper = value.get("kind").or(value.get("conversationId")).is_some();
        let page = value.get("data").or(value.get("events")).filter(|it| it.ty() == Type::Array);
        match page {
            _ if is_wrapper => give(place, Event::from_node(value), found),
            Some(page) if value.get("type").is_none() => {
                for (index, item) in page.items().enumerate() {
                    bare(place.within(format!("item {index}")), item, found);
                }
            }
            _ => bare(place, value, found),
        }
        Ok(())
    }

    fn short_cut(&mut self, line: u64, text: &[u8], found: &mut Found) -> bool {
        let event = std::str::from_utf8(text).ok().and_then(Event::from_delta);
        event.map(|event| give(Place::at(line), Ok(event), found)).is_some()
    }
}

fn bare(place: Place, value: Node<'_>, found: &mut Found) {
    let event = match opencode::Envelope::of(value) {
        Some(envelope) => envelope.into_event(found),
        None if value.get("messages").or(value.get("role")).is_some() => {
            Some(Err(Refusal::invalid("this is another program's history, not an event; import it")))
        }
        None => Some(Event::from_node(value)),
    };
    if let Some(event) = event {
        give(place, event, found);
    }
}

#[inline]
fn give(place: Place, mut event: Result<Event, Refusal>, found: &mut Found) {
    if let Some(only) = &found.conversation {
        event = event.and_then(|event| lifecycle::belongs_to(only, &event).map(|()| event));
    }
    found.push(place, event);
}
