//! The `session` family: opencode's `session.next.*` events, in the envelope of its `/api/event` stream.

mod fact;
mod fields;
mod read;

use std::borrow::Cow;
use std::ops::Range;

use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

pub(crate) use fact::{Opening, SessionFact, StepEdit, StepEnd, ToolEdit, ToolEnd};
use fields::{Location, ObjectJson, maybe, prefixed};
use read::SessionKind;

use super::id::EventId;
use super::timestamp::Timestamp;
use crate::json::{Invalid, Json, Node, Type};

const PREFIX: &str = "session.next.";
/// opencode counts in milliseconds, and a script that converts a history may count in seconds. These are the years 2001
/// to 2286 in seconds. In milliseconds they would be early in 1970, and `expire` would take the conversation.
const SECONDS: Range<f64> = 1e9..1e10;

/// One of opencode's `session.next.*` events. It is stored as given, unknown keys included.
///
/// ```
/// use chatledger::{Body, Event};
///
/// let event = Event::from_json(r#"{"kind": "session", "conversationId": "ses_1", "event": {
///     "id": "evt_1", "type": "session.next.revert.cleared.1", "data": {"timestamp": 5, "sessionID": "ses_1"}
/// }}"#)?;
/// let Body::Session(session) = event.body() else { unreachable!() };
/// assert_eq!(session.type_name(), "session.next.revert.cleared");
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SessionEvent {
    type_name: Cow<'static, str>,
    data: Box<str>,
    sequence: Option<u64>,
    pub(crate) metadata: Option<Json>,
    pub(crate) fact: SessionFact,
}

impl SessionEvent {
    /// Its `type`, without a version suffix.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    /// A copy of its `data`, as given.
    pub fn data(&self) -> Json {
        Json::trusted(self.data.as_ref().to_owned())
    }

    /// Its `durable.seq`. Deltas, and events from streams that do not number them, have none.
    pub fn sequence(&self) -> Option<u64> {
        self.sequence
    }

    pub(crate) fn is_delta(&self) -> bool {
        self.type_name.contains(".delta")
    }

    pub(super) fn read(event: Node<'_>) -> Result<(EventId, Option<Timestamp>, Self), Invalid> {
        let id = EventId::unchecked(&prefixed(event.need("id")?, "evt_")?);
        let versioned = prefixed(event.need("type")?, PREFIX)?;
        let name = unversioned(&versioned);
        let data = event.need("data")?.of_type(Type::Object)?;
        let sequence = event.get("durable").map(durable_sequence).transpose()?;
        let metadata = maybe(event, "metadata")?.map(|ObjectJson(json)| json);
        maybe::<Location>(event, "location")?;
        let time = data.need("timestamp").and_then(instant);
        let (type_name, time, fact) = match SessionKind::from_word(name) {
            Some(kind) => (kind.as_str().into(), Some(time?), kind.read_fact(data)?),
            None => (name.to_owned().into(), time.ok(), SessionFact::Nothing),
        };
        Ok((id, time, Self { type_name, data: data.raw().into(), sequence, metadata, fact }))
    }

    /// Whether two envelopes hold one event: opencode's routes differ in all but the type and the data.
    pub(super) fn same(ours: Node<'_>, theirs: Node<'_>) -> bool {
        let compare = || {
            let our_type = ours.text("type")?;
            let their_type = theirs.text("type")?;
            let ours = ours.get("data")?;
            let theirs = theirs.get("data")?;
            let time = |data: Node<'_>| instant(data.get("timestamp")?).ok();
            // One route gives the time in milliseconds, and another as text.
            let simultaneous = time(ours).is_some() && time(ours) == time(theirs);
            Some(
                unversioned(&our_type) == unversioned(&their_type)
                    && ours.same_apart_from(theirs, simultaneous.then_some("timestamp")),
            )
        };
        compare().unwrap_or(false)
    }
}

/// opencode's `event` table adds a version to each type, as in `session.next.moved.1`.
fn unversioned(name: &str) -> &str {
    let stem = name.trim_end_matches(|last: char| last.is_ascii_digit());
    stem.strip_suffix('.').filter(|_| stem.len() < name.len() && stem != PREFIX).unwrap_or(name)
}

fn durable_sequence(durable: Node<'_>) -> Result<u64, Invalid> {
    durable.need("aggregateID")?.of_type(Type::String)?;
    durable.field::<u64>("version")?;
    durable.field("seq")
}

fn instant(node: Node<'_>) -> Result<Timestamp, Invalid> {
    let millis = match node.as_str() {
        None => node
            .read::<f64>()
            .ok()
            .map(|time| if SECONDS.contains(&time) { time * 1000.0 } else { time } as i64),
        Some(text) => Timestamp::parse(&*text).map(Timestamp::millis).or_else(|| {
            let nanos = OffsetDateTime::parse(&text, &Rfc3339).ok()?.unix_timestamp_nanos();
            i64::try_from(nanos.div_euclid(1_000_000)).ok()
        }),
    };
    millis
        .and_then(Timestamp::from_millis)
        .ok_or_else(|| node.must_be("Unix milliseconds or an ISO 8601 time"))
}
