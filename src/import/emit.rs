//! Writes `session` events, into which the importers convert what has no place in a provider's message.

use crate::event::{ConversationId, Event, Refusal};
use crate::json::{Node, Object};
use crate::message::{Tokens, numeral};

/// How the type of every `session` event begins.
pub(super) const PREFIX: &str = "session.next.";

/// Makes the `session` events of one conversation.
pub(super) struct Emitter {
    pub conversation: ConversationId,
    /// The `sessionID` in each event's data, which must begin with `ses`.
    pub session: String,
}

impl Emitter {
    /// The members that the data of every event has.
    pub fn data(&self, millis: i64) -> Object {
        Object::new().put("timestamp", millis).put("sessionID", &self.session)
    }

    /// The ID must begin with `evt_`. The name is what follows [`PREFIX`] in the type.
    pub fn event(&self, id: &str, name: &str, data: Object) -> Result<Event, Refusal> {
        let event =
            Object::new().put("id", id).put("type", format!("{PREFIX}{name}")).put_object("data", data);
        wrap(&self.conversation, &event.into_text())
    }
}

pub(super) fn wrap(conversation: &ConversationId, event: &str) -> Result<Event, Refusal> {
    let wrapper = Object::new().put("kind", "session").put("conversationId", conversation);
    Event::from_json(&wrapper.put_raw("event", event).into_text())
}

/// The `error` of a step or a tool that failed.
pub(super) fn failure(message: &str) -> Object {
    Object::new().put("type", "unknown").put("message", message)
}

/// Completes the data of a `step.ended`. If its message is no step, as a summary is not, it changes no message and
/// only adds to what the conversation has spent.
pub(super) fn step_end(data: Object, message: &str, finish: &str, cost: f64, tokens: Tokens) -> Object {
    data.put("assistantMessageID", message).put("finish", finish).put("cost", cost).put("tokens", tokens)
}

/// A member that is a finite number, quoted or not. As everywhere in other programs' files, any other counts as absent.
pub(super) fn number(object: Node<'_>, key: &str) -> Option<f64> {
    numeral(object.get(key)?)
}

/// An object's members, but for those with the given keys.
pub(super) fn without(object: Node<'_>, keys: &[&str]) -> Object {
    let mut kept = Object::new();
    for (key, value) in object.members() {
        if let Some(key) = key.as_str().filter(|key| !keys.contains(&&**key)) {
            kept = kept.put_raw(&key, value.raw());
        }
    }
    kept
}
