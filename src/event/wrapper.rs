//! An event: its typed facts, and the one line of JSON that is stored for it.

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::value::RawValue;

use super::agent_run::AgentRun;
use super::body::{Body, Family};
use super::chain::{Head, Position};
use super::content::{Content, ContentFact};
use super::delta::{self, Delta};
use super::facts::Facts;
use super::id::{ConversationId, EventId, MessageId, Uuid};
use super::redaction::Redaction;
use super::refusal::Refusal;
use super::salt::{BroughtSalt, SALT_BYTES, Salt};
use super::session::SessionEvent;
use super::timestamp::Timestamp;
use super::tool_execution::ToolExecution;
use crate::json::{Doc, Invalid, Node, Object};
use crate::message::{ParsedMessage, Provider};

/// Something that happened in a conversation. It is valid by construction, and cannot be changed.
///
/// Whether it may follow what came before is decided when it is appended. It serializes as its stored line and
/// deserializes as by [`Event::from_json`], with `serde_json` only.
///
/// ```
/// use chatledger::{Body, Event, Meta};
///
/// let built = Event::new(&"support-42".parse()?, Meta::new().set("title", "Late order"))?;
/// let parsed = Event::from_json(built.as_json())?;
/// assert!(matches!(parsed.body(), Body::Meta(meta) if meta.changes[0].0 == "title"));
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug)]
pub struct Event {
    conversation: ConversationId,
    id: EventId,
    occurred_at: Option<Timestamp>,
    body: Body,
    line: String,
    /// Whether its line comes from a store, and so is to be stored again as it is.
    is_restored: bool,
    /// The line says so too, but a commit asks when that has left the processor's cache.
    is_redacted: bool,
}

/// Two events are equal if they say the same in the same words. A salt says nothing.
impl PartialEq for Event {
    fn eq(&self, other: &Self) -> bool {
        self.conversation == other.conversation
            && Head::members_of(&self.line) == Head::members_of(&other.line)
    }
}

impl Event {
    /// Reads `{"kind", "conversationId", "event"}`.
    ///
    /// # Errors
    /// `invalid_event`, `sensitive_field` or `too_deep`, with the field at fault.
    pub fn from_json(json: &str) -> Result<Self, Refusal> {
        Self::from_delta(json).map_or_else(|| Self::from_node(Doc::parse(json)?.root()), Ok)
    }

    /// Reads a line of an export, which a later release may have written. A store takes it byte for byte, even if it is
    /// masked, a tombstone or a redaction's record. So it can forge history, and is only for exports that you trust.
    ///
    /// An unknown `kind`, or a message of an unknown `format`, is kept as it is, as [`Body::Unknown`]. New events
    /// should go through [`Event::from_json`], which takes such a word for a typing error.
    ///
    /// ```
    /// use chatledger::{Body, Event};
    ///
    /// let line = r#"{"kind":"hologram","conversationId":"c","event":{"eventId":"e1"}}"#;
    /// assert!(Event::from_json(line).is_err());
    /// let event = Event::restore(line)?;
    /// assert_eq!((event.body(), event.as_json()), (&Body::Unknown, line));
    /// # Ok::<(), chatledger::Refusal>(())
    /// ```
    ///
    /// # Errors
    /// As [`Event::from_json`]. An unknown event still needs its `conversationId` and `event.eventId`.
    pub fn restore(json: &str) -> Result<Self, Refusal> {
        match Self::from_delta(json) {
            Some(delta) => Ok(delta.restored()),
            None => Self::restore_node(Doc::parse(json)?.root()),
        }
    }

    /// An event that happens now, with a new ID.
    ///
    /// # Errors
    /// As [`Event::from_json`], if a value is not of its field's form. Session events come from JSON only.
    pub fn new(conversation: &ConversationId, body: impl Into<Body>) -> Result<Self, Refusal> {
        let body = body.into();
        let id = if is_delta(&body) { EventId::generate_for_delta() } else { EventId::generate() };
        Self::with_id(conversation, &id, Some(Timestamp::now()), body)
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

    /// The line that is stored, hashed and exported, without a newline. A store adds a last member, `salt`, to a new one.
    pub fn as_json(&self) -> &str {
        &self.line
    }

    /// Whether a secret was masked in it. Its line then carries the digest of the original, for the chain.
    pub fn is_redacted(&self) -> bool {
        self.is_redacted
    }

    /// The same event with other names for its conversation and, if it is a fork, its parent. They must be valid IDs.
    pub(crate) fn renamed(&self, name: impl Fn(&ConversationId) -> String) -> Self {
        let Ok(doc) = Doc::parse_stored(&self.line) else { return self.clone() };
        let mut names = vec![(doc.root().get("conversationId"), name(&self.conversation))];
        if let Body::Fork(fork) = &self.body {
            names.push((doc.root().at(&["event", "parent"]), name(&fork.parent)));
        }
        let mut edits =
            Vec::from_iter(names.into_iter().filter_map(|(node, name)| Some((node?.range(), name))));
        // From the back, so that no edit moves the place of another.
        edits.sort_by_key(|(bytes, _)| std::cmp::Reverse(bytes.start));
        let mut line = self.line.clone();
        for (bytes, name) in edits {
            line.replace_range(bytes, &serde_json::Value::from(name).to_string());
        }
        Self { is_restored: self.is_restored, ..Self::from_stored(&self.conversation, &line) }
    }

    /// The event as one whose line comes from a store.
    pub(crate) fn restored(self) -> Self {
        Self { is_restored: true, ..self }
    }

    pub(crate) fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// Whether only a store makes such an event, so that a caller can only restore it.
    pub(crate) fn is_of_a_removal(&self) -> bool {
        matches!(self.body, Body::Deleted(_) | Body::Erased(_) | Body::Redacted(_)) || self.is_redacted()
    }

    /// Whether its line has enough random bits that its digest confirms no guess, once those are gone.
    pub(crate) fn is_salted(&self) -> bool {
        is_delta(&self.body) && self.id.looks_random() && !self.is_redacted
            || Salt::strip(&self.line).is_some()
    }

    pub(crate) fn needs_salt(&self) -> bool {
        !self.is_restored && !self.is_salted() && !self.is_redacted()
    }

    pub(crate) fn add_salt(&mut self, salt: Salt) {
        salt.add_to(&mut self.line);
    }

    /// The event as a store takes it.
    pub(crate) fn salted(mut self) -> Self {
        if self.needs_salt() {
            self.add_salt(Salt::generate());
        }
        self
    }

    /// Runs `reader` on the provider's message, if this is a `message` event, and else on `None`.
    #[inline]
    pub(crate) fn with_parsed_message<T>(&self, reader: impl FnOnce(Option<&ParsedMessage<'_>>) -> T) -> T {
        let Body::Message(message) = &self.body else { return reader(None) };
        let doc = message.message.doc();
        let Ok(parsed) = message.parse(doc.root()) else {
            unreachable!("it was read when the event was made")
        };
        reader(Some(&parsed))
    }

    /// The event, if the line is a delta in its stored form.
    #[inline]
    pub(crate) fn from_delta(line: &str) -> Option<Self> {
        let Delta { conversation, id, occurred_at, fact, sequence, run, message } = delta::read(line)?;
        Some(Self {
            conversation: ConversationId::parse(conversation)?,
            id: EventId::unchecked(id),
            occurred_at: Some(occurred_at),
            body: Content::new(run, MessageId::parse(message)?, sequence, fact).into(),
            line: line.to_owned(),
            is_restored: false,
            is_redacted: false,
        })
    }

    /// Becomes what [`Event::from_stored`] gives. A delta that goes on with this event's message takes little work.
    #[inline]
    pub(crate) fn become_stored(&mut self, conversation: &ConversationId, line: &str) {
        if let Body::Content(content) = &mut self.body
            && let Some(delta) = delta::read(line)
            && delta.conversation == self.conversation.as_str()
            && delta.message == content.message_id.as_str()
        {
            self.id = EventId::unchecked(delta.id);
            self.occurred_at = Some(delta.occurred_at);
            content.run_id = delta.run;
            content.sequence = delta.sequence;
            content.fact = delta.fact;
            content.redaction = Redaction::NotRequired;
            line.clone_into(&mut self.line);
            self.is_redacted = false;
        } else {
            *self = Self::from_stored(conversation, line);
        }
    }

    pub(crate) fn from_node(wrapper: Node<'_>) -> Result<Self, Refusal> {
        let mut line = String::with_capacity(wrapper.raw().len() + SALT_BYTES);
        let event = Self::read(wrapper, Some(&mut line)).map_err(|invalid| match id_of(wrapper) {
            Some(id) => Refusal::from(invalid).of_event(&id),
            None => invalid.into(),
        })?;
        Ok(event.with_line(line))
    }

    /// Like [`Event::from_node`], under the rules of [`Event::restore`].
    pub(crate) fn restore_node(wrapper: Node<'_>) -> Result<Self, Refusal> {
        if !is_from_a_later_release(wrapper) {
            return Ok(Self::from_node(wrapper)?.restored());
        }
        let conversation = wrapper.field("conversationId")?;
        let id = id_of(wrapper).map_or_else(|| wrapper.need("event")?.field("eventId"), Ok)?;
        Ok(Self::unknown(conversation, id, wrapper.raw()))
    }

    /// Reads a line of the log. What this release cannot read is [`Body::Unknown`], and keeps its ID.
    pub(crate) fn from_stored(conversation: &ConversationId, line: &str) -> Self {
        if let Some(delta) = Self::from_delta(line) {
            return delta.restored();
        }
        let Ok(doc) = Doc::parse_stored(line) else {
            return Self::unknown(conversation.clone(), EventId::unchecked(""), line);
        };
        let wrapper = doc.root();
        if let Ok(event) = Self::read(wrapper, None) {
            return event.with_line(line.to_owned()).restored();
        }
        let conversation = wrapper.field("conversationId").unwrap_or_else(|_| conversation.clone());
        Self::unknown(conversation, id_of(wrapper).unwrap_or_else(|| EventId::unchecked("")), line)
    }

    fn unknown(conversation: ConversationId, id: EventId, line: &str) -> Self {
        let parts = Parts { id, occurred_at: None, body: Body::Unknown };
        Self::without_line(conversation, parts).with_line(line.to_owned()).restored()
    }

    fn without_line(conversation: ConversationId, Parts { id, occurred_at, body }: Parts) -> Self {
        Self {
            conversation,
            id,
            occurred_at,
            body,
            line: String::new(),
            is_restored: false,
            is_redacted: false,
        }
    }

    fn with_line(self, line: String) -> Self {
        Self { is_redacted: Head::split_redacted(&line).is_some(), line, ..self }
    }

    /// The event, but for its line, which goes to `line`.
    fn read(wrapper: Node<'_>, line: Option<&mut String>) -> Result<Self, Invalid> {
        Facts::read(wrapper, line, |wrapper| {
            let family = wrapper.take("kind")?;
            let conversation = wrapper.take("conversationId")?;
            let parts = match family {
                Family::Content => interaction(wrapper, Content::read),
                Family::AgentRun => interaction(wrapper, AgentRun::read),
                Family::ToolExecution => interaction(wrapper, ToolExecution::read),
                Family::Session => {
                    SessionEvent::read(wrapper.node("event")?).map(|(id, occurred_at, event)| Parts {
                        id,
                        occurred_at,
                        body: Body::Session(Box::new(event)),
                    })
                }
                Family::Message => as_given(wrapper, |event| Ok(Body::Message(Box::new(event.read()?)))),
                Family::Meta => as_given(wrapper, |event| event.read().map(Body::Meta)),
                Family::Rewind => as_given(wrapper, |event| event.read().map(Body::Rewind)),
                Family::Custom => as_given(wrapper, |event| event.read().map(Body::Custom)),
                Family::Pop => as_given(wrapper, |event| event.read().map(Body::Pop)),
                Family::Hide => as_given(wrapper, |event| event.read().map(Body::Hide)),
                Family::Compaction => as_given(wrapper, |event| event.read().map(Body::Compaction)),
                Family::Call => as_given(wrapper, |event| event.read().map(Body::Call)),
                Family::State => as_given(wrapper, |event| event.read().map(Body::State)),
                Family::Fork => as_given(wrapper, |event| event.read().map(Body::Fork)),
                Family::Erased => as_given(wrapper, |event| event.read().map(Body::Erased)),
                Family::Deleted => as_given(wrapper, |event| event.read().map(Body::Deleted)),
                Family::Redacted => as_given(wrapper, |event| event.read().map(Body::Redacted)),
            }?;
            // A line has one of the two at most.
            if wrapper.maybe::<Head>("redacted")?.is_none() {
                wrapper.maybe::<BroughtSalt>("salt")?;
            }
            wrapper.refuse_others()?;
            Ok(Self::without_line(conversation, parts))
        })
    }

    /// Whether this event is a retry of a stored one with its ID. The salt is left aside, and for forks the
    /// conversation ID.
    pub(crate) fn says_the_same_as(&self, stored: &Event) -> bool {
        let compare = || {
            let ours = Doc::parse_stored(&self.line).ok()?;
            let theirs = Doc::parse_stored(&stored.line).ok()?;
            let ours = ours.root();
            let theirs = theirs.root();
            Some(match (&self.body, &stored.body) {
                (Body::Session(_), Body::Session(_)) => {
                    SessionEvent::same(ours.get("event")?, theirs.get("event")?)
                }
                // A client moves its markers along as a request grows, which must not make its import conflict.
                (Body::Message(message), Body::Message(other)) if self.id.is_derived() => {
                    let envelope = ours.get("event")?.same_apart_from(theirs.get("event")?, Some("message"));
                    envelope && message.same_but_for_cache_markers(other)
                }
                _ => {
                    ours.get("kind")?.same(theirs.get("kind")?)
                        && ours.get("event")?.same(theirs.get("event")?)
                }
            })
        };
        // Any answer that depended on a masked line's facts would confirm a guess.
        let is_masked_copy =
            || self.is_redacted() && Head::digest_of(&self.line) == Head::digest_of(&stored.line);
        stored.is_redacted() || self == stored || is_masked_copy() || compare().unwrap_or(false)
    }
}

/// Whether it is a few characters of a stream. Those are too many to salt, so a random event ID serves for that.
fn is_delta(body: &Body) -> bool {
    match body {
        Body::Content(content) => {
            matches!(content.fact, ContentFact::TextDelta(_) | ContentFact::ReasoningDelta(_))
        }
        Body::Session(event) => event.is_delta(),
        _ => false,
    }
}

/// What the `event` member of a line says.
struct Parts {
    id: EventId,
    occurred_at: Option<Timestamp>,
    body: Body,
}

/// Reads an event of llm-core's families, of which only what the reader takes is stored.
fn interaction<T: Into<Body>>(
    wrapper: &mut Facts<'_, '_>,
    family: impl FnOnce(&mut Facts<'_, '_>) -> Result<T, Invalid>,
) -> Result<Parts, Invalid> {
    wrapper.within("event", |event| {
        let id = event.node("eventId")?;
        id.read::<Uuid>()?;
        Ok(Parts {
            id: EventId::unchecked(&id.string()?),
            occurred_at: Some(event.take("occurredAt")?),
            body: family(event)?.into(),
        })
    })
}

/// Reads an event that is stored whole.
fn as_given(
    wrapper: &mut Facts<'_, '_>,
    family: impl FnOnce(Node<'_>) -> Result<Body, Invalid>,
) -> Result<Parts, Invalid> {
    let event = wrapper.node("event")?;
    let id = event.field("eventId")?;
    let occurred_at = event.given("occurredAt").map(Timestamp::read_rfc3339).transpose()?;
    Ok(Parts { id, occurred_at, body: family(event)? })
}

/// Whether an event names a kind, or a message names a format, that this release does not know.
fn is_from_a_later_release(wrapper: Node<'_>) -> bool {
    let Some(kind) = wrapper.get("kind").and_then(Node::as_str) else { return false };
    match Family::from_word(&kind) {
        None => true,
        Some(Family::Message) => {
            let format = wrapper.at(&["event", "format"]).and_then(Node::as_str);
            format.is_some_and(|format| Provider::from_word(&format).is_none())
        }
        Some(_) => false,
    }
}

fn id_of(wrapper: Node<'_>) -> Option<EventId> {
    let event = wrapper.get("event")?;
    event.get("eventId").or_else(|| event.get("id"))?.read().ok()
}

impl Serialize for Event {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        // The line of an unknown event may be damaged, and so not JSON.
        let line: &RawValue = serde_json::from_str(&self.line).map_err(ser::Error::custom)?;
        line.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Event {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_json(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
    }
}

fn restore<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Event, D::Error> {
    Event::restore(Box::<RawValue>::deserialize(deserializer)?.get()).map_err(de::Error::custom)
}

/// An event at its position in a conversation.
///
/// It serializes, with `serde_json` only, as `{"position", "event"}`. A record comes from a store, so its event
/// deserializes as by [`Event::restore`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    /// Where it stands.
    pub position: Position,
    /// What it says.
    #[serde(deserialize_with = "restore")]
    pub event: Event,
}

impl Record {
    /// A record for folding a projection with no store.
    pub fn new(position: impl Into<Position>, event: Event) -> Self {
        Self { position: position.into(), event }
    }
}
