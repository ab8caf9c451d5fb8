//! An event: its typed facts, and the one line of JSON that is stored for it.

use super::body::Family;
use super::facts::Facts;
use super::{
    AgentRun, Body, Content, ConversationId, Doc, EventId, Node, Object, Position, Refusal, SessionEvent,
    Timestamp, ToolExecution, Uuid,
};

/// Something that happened in a conversation. It is valid by construction, and cannot be changed.
///
/// Whether it may follow what came before is decided when it is appended.
///
/// ```
/// use chatledger::{Body, Event, Meta};
///
/// let built = Event::new(&"support-42".parse()?, Meta::new().set("title", "Late order"))?;
/// let parsed = Event::from_json(built.as_json())?;
/// assert!(matches!(parsed.body(), Body::Meta(meta) if meta.changes[0].0 == "title"));
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    conversation: ConversationId,
    id: EventId,
    occurred_at: Option<Timestamp>,
    body: Body,
    line: String,
}

impl Event {
    /// Reads `{"kind", "conversationId", "event"}`.
    ///
    /// # Errors
    /// `invalid_event`, `sensitive_field` or `too_deep`, with the field at fault.
    pub fn from_json(json: &str) -> Result<Self, Refusal> {
        Self::from_delta(json).map_or_else(|| Self::from_node(Doc::parse(json)?.root()), Ok)
    }

    /// An event that happens now, with a new ID.
    ///
    /// # Errors
    /// As [`Event::from_json`], if a value is not of its field's form. Session events come from JSON only.
    pub fn new(conversation: &ConversationId, body: impl Into<Body>) -> Result<Self, Refusal> {
        Self::with_id(conversation, &EventId::generate(), Some(Timestamp::now()), body)
    }

    /// An event with the caller's own ID and time, which can therefore be built again for a retry.
    ///
    /// # Errors
    /// As [`Event::new`]. Agent-run, tool-execution and content events need a time, and a UUID as their ID.
    pub fn with_id(
        conversation: &ConversationId,
        id: &EventId,
        occurred_at: Option<Timestamp>,
        body: impl Into<Body>,
    ) -> Result<Self, Refusal> {
        let envelope = Object::new().put("eventId", id).put_some("occurredAt", occurred_at);
        let written = body.into().write(envelope);
        let (family, event) =
            written.ok_or_else(|| Refusal::invalid("this kind of event comes from JSON only"))?;
        let wrapper = Object::new().put("kind", family).put("conversationId", conversation);
        Self::from_json(&wrapper.put_object("event", event).into_text())
    }

    /// The conversation that the event was written to. A fork inherits events that name its parent.
    pub fn conversation_id(&self) -> &ConversationId {
        &self.conversation
    }

    /// The event's ID.
    pub fn id(&self) -> &EventId {
        &self.id
    }

    /// When the producer says that it happened. Only positions decide order.
    pub fn occurred_at(&self) -> Option<Timestamp> {
        self.occurred_at
    }

    /// Its facts.
    pub fn body(&self) -> &Body {
        &self.body
    }

    /// The line that is stored, hashed and exported, without a newline.
    pub fn as_json(&self) -> &str {
        &self.line
    }

    /// The event, if the line is a delta in its stored form.
    #[inline]
    pub(crate) fn from_delta(line: &str) -> Option<Self> {
        let (conversation, id, time, content) = super::delta::read(line)?;
        Some(Self { conversation, id, occurred_at: Some(time), body: content.into(), line: line.to_owned() })
    }

    pub(crate) fn from_node(wrapper: Node<'_>) -> Result<Self, Refusal> {
        let mut line = String::with_capacity(wrapper.raw().len());
        let event = Self::read(wrapper, Some(&mut line)).map_err(|refusal| match id_of(wrapper) {
            Some(id) => refusal.of_event(&id),
            None => refusal,
        })?;
        Ok(Self { line, ..event })
    }

    /// Reads a line of the log. What this release cannot read is [`Body::Unknown`], and keeps its ID.
    pub(crate) fn from_stored(conversation: &ConversationId, line: &str) -> Self {
        if let Some(event) = Self::from_delta(line) {
            return event;
        }
        let doc = Doc::parse_stored(line).ok();
        let wrapper = doc.as_ref().map(Doc::root);
        let event = wrapper.and_then(|wrapper| Self::read(wrapper, None).ok()).unwrap_or_else(|| Self {
            conversation: conversation.clone(),
            id: wrapper.and_then(id_of).unwrap_or_else(|| EventId::unchecked("")),
            occurred_at: None,
            body: Body::Unknown,
            line: String::new(),
        });
        Self { line: line.to_owned(), ..event }
    }

    /// Whether a stored line is JSON of a kind that a later release added.
    pub(crate) fn is_of_later_kind(line: &str) -> bool {
        let later = |doc: Doc<'_>| Some(Family::from_word(&doc.root().get("kind")?.as_str()?).is_none());
        Doc::parse(line).ok().and_then(later).unwrap_or(false)
    }

    /// The event, but for its line, which goes to `line`.
    fn read(wrapper: Node<'_>, line: Option<&mut String>) -> Result<Self, Refusal> {
        Facts::read(wrapper, line, |wrapper| {
            let (family, conversation) = (wrapper.take("kind")?, wrapper.take("conversationId")?);
            let (id, occurred_at, body) = match family {
                Family::Content => interaction(wrapper, Content::read),
                Family::AgentRun => interaction(wrapper, AgentRun::read),
                Family::ToolExecution => interaction(wrapper, ToolExecution::read),
                Family::Session => SessionEvent::read(wrapper.node("event")?)
                    .map(|(id, time, event)| (id, time, Body::Session(Box::new(event)))),
                Family::Message => as_given(wrapper, |event| Ok(Body::Message(Box::new(event.read()?)))),
                Family::Meta => as_given(wrapper, |event| event.read().map(Body::Meta)),
                Family::Rewind => as_given(wrapper, |event| event.read().map(Body::Rewind)),
                Family::Custom => as_given(wrapper, |event| event.read().map(Body::Custom)),
                Family::Fork => as_given(wrapper, |event| event.read().map(Body::Fork)),
                Family::Erased => as_given(wrapper, |event| event.read().map(Body::Erased)),
            }?;
            wrapper.refuse_others()?;
            Ok(Self { conversation, id, occurred_at, body, line: String::new() })
        })
    }

    /// Whether this event is a retry of a stored one with its ID. The conversation ID is left aside, for forks.
    pub(crate) fn says_the_same_as(&self, stored: &Event) -> bool {
        let compare = || {
            let (ours, theirs) = (Doc::parse_stored(&self.line).ok()?, Doc::parse_stored(&stored.line).ok()?);
            let (ours, theirs) = (ours.root(), theirs.root());
            Some(match (&self.body, &stored.body) {
                (Body::Session(_), Body::Session(_)) => {
                    SessionEvent::same(ours.get("event")?, theirs.get("event")?)
                }
                _ => ours.same_apart_from(theirs, Some("conversationId")),
            })
        };
        self.line == stored.line || compare().unwrap_or(false)
    }
}

type Parts = (EventId, Option<Timestamp>, Body);

fn interaction<T: Into<Body>>(
    wrapper: &mut Facts<'_, '_>,
    family: impl FnOnce(&mut Facts<'_, '_>) -> Result<T, Refusal>,
) -> Result<Parts, Refusal> {
    wrapper.within("event", |event| {
        let id = event.node("eventId")?;
        id.read::<Uuid>()?;
        Ok((EventId::unchecked(&id.string()?), Some(event.take("occurredAt")?), family(event)?.into()))
    })
}

fn as_given(
    wrapper: &mut Facts<'_, '_>,
    family: impl FnOnce(Node<'_>) -> Result<Body, Refusal>,
) -> Result<Parts, Refusal> {
    let event = wrapper.node("event")?;
    Ok((event.field("eventId")?, event.optional("occurredAt")?, family(event)?))
}

fn id_of(wrapper: Node<'_>) -> Option<EventId> {
    let event = wrapper.get("event")?;
    event.get("eventId").or_else(|| event.get("id"))?.read().ok()
}

/// An event at its position in a conversation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Record {
    /// Where it stands.
    pub position: Position,
    /// What it says.
    pub event: Event,
}

impl Record {
    /// A record for folding a projection with no store.
    pub fn new(position: impl Into<Position>, event: Event) -> Self {
        Self { position: position.into(), event }
    }
}
