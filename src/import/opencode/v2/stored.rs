//! What version 2's sessions need from the store: a live fork needs its parent, and a capture or an import must fit
//! what is stored already.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use super::live::FORKED;
use super::messages::{event_id, is_inherited};
use super::shapes::VERSION_KEY;
use crate::error::{Error, Result};
use crate::event::{Body, Event, Refusal, Rewind};
use crate::import::emit::{PREFIX, without, wrap};
use crate::import::place::Place;
use crate::import::writer::Writer;
use crate::json::Doc;
use crate::lifecycle::{Outcome, Receipt};
use crate::message::Tokens;
use crate::projection::{Projection, Transcript};
use crate::store::{Conversation, OnRefusal, Store};

/// Like [`Store::submit`], and waits. A forked session's inherited messages have no events, so where its first event
/// comes, its conversation is forked from the parent's.
pub(crate) fn submit_with_forks(
    store: &Store,
    mut events: Vec<Event>,
    on_refusal: OnRefusal,
) -> Result<Vec<Result<Receipt, Refusal>>> {
    let is_forked = |event: &Event| matches!(event.body(), Body::Session(session) if session.type_name().strip_prefix(PREFIX) == Some(FORKED));
    let mut answers = Vec::new();
    while let Some(first) = events.first() {
        if is_forked(first) {
            fork(store, first)?;
        }
        // The parent's events must be stored before the next fork is made.
        let next_fork = events.iter().skip(1).position(is_forked).map_or(events.len(), |index| index + 1);
        let rest = events.split_off(next_fork);
        answers.append(&mut submit_unless_imported(store, events, on_refusal)?);
        if on_refusal == OnRefusal::Stop && answers.last().is_some_and(Result::is_err) {
            break;
        }
        events = rest;
    }
    Ok(answers)
}

/// A captured event is a duplicate if an import has stored its message, which it did under other event IDs.
fn submit_unless_imported(
    store: &Store,
    events: Vec<Event>,
    on_refusal: OnRefusal,
) -> Result<Vec<Result<Receipt, Refusal>>> {
    let mut imported = HashMap::new();
    let (mut duplicates, mut new) = (Vec::new(), Vec::new());
    for event in events {
        let duplicate = match captured_message(&event) {
            None => None,
            Some(message) => match imported.entry((event.conversation_id().clone(), message)) {
                Entry::Occupied(known) => Option::clone(known.get()),
                Entry::Vacant(unknown) => {
                    let receipt = receipt_of_import(store, &event, &unknown.key().1)?;
                    unknown.insert(receipt).clone()
                }
            },
        };
        if duplicate.is_none() {
            new.push(event);
        }
        duplicates.push(duplicate);
    }
    let mut stored = store.submit(new, on_refusal).wait()?.into_iter();
    let mut answers = Vec::new();
    for duplicate in duplicates {
        answers.extend(duplicate.map(Ok).or_else(|| stored.next()));
        if on_refusal == OnRefusal::Stop && answers.last().is_some_and(Result::is_err) {
            break;
        }
    }
    Ok(answers)
}

/// The message of an event from a capture of version 2. The lines of an export are stored as they are.
fn captured_message(event: &Event) -> Option<String> {
    if !matches!(event.body(), Body::Session(_)) || event.is_restored() || event.is_salted() {
        return None;
    }
    let Subject { message, is_version_2 } = subject_in_line(event)?;
    // An import names its events after their message.
    (is_version_2 && !event.id().as_str().contains(&message)).then_some(message)
}

fn receipt_of_import(store: &Store, captured: &Event, message: &str) -> Result<Option<Receipt>> {
    // The store answers for an event that is outside the scope, or whose conversation is missing or erased.
    let (Ok(chat), Ok(id)) = (store.conversation_of(captured), event_id(message, 0).parse()) else {
        return Ok(None);
    };
    match chat.event_by_id(&id) {
        Ok(first) => Ok(first.map(|first| Receipt {
            outcome: Outcome::Duplicate,
            conversation_id: chat.id().clone(),
            position: first.position,
        })),
        Err(Error::NotFound(_) | Error::Erased(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

fn fork(store: &Store, forked: &Event) -> Result<()> {
    // The event itself is refused if it is outside the scope.
    let Ok(child) = store.conversation_of(forked) else { return Ok(()) };
    let doc = Doc::parse_stored(forked.as_json())?;
    let data = doc.root().at(&["event", "data"]).filter(|data| data.get(VERSION_KEY).is_some());
    let parent = data.and_then(|data| store.conversation(data.text("parentID")?).ok());
    let (Some(parent), Some(boundary)) = (parent, data.and_then(|data| data.get("boundary"))) else {
        return Ok(());
    };
    if child.position()?.get() > 0 {
        return Ok(());
    }
    let message = boundary.text("messageID").unwrap_or_default();
    let shared = match parent.explain(&message) {
        Ok(Some(positions)) if boundary.has_text("type", "before") => {
            positions.first().map(|first| first.get() - 1)
        }
        Ok(Some(positions)) => positions.last().map(|last| last.get()),
        Ok(None) => position_before(&parent, &message)?,
        Err(Error::NotFound(_) | Error::Erased(_)) => None,
        Err(error) => return Err(error),
    };
    match shared {
        Some(0) => {}
        Some(shared) => drop(parent.at(shared).fork(child.id())?),
        None => (store.shared_engine()?.options.warn)(&format!(
            "`{}` lacks the messages that it inherits from `{}`; import opencode's database to get them",
            child.id(),
            parent.id()
        )),
    }
    Ok(())
}

/// Where a message would be that has no events, as an `idle` one has none. It has the ID of the event that made it, and
/// opencode's IDs sort by time.
fn position_before(chat: &Conversation, message: &str) -> Result<Option<u64>> {
    /// The ID that opencode made, without what an import puts around it.
    fn order(id: &str) -> (usize, &str) {
        let own = id.split('_').find(|part| !matches!(*part, "evt" | "msg")).unwrap_or_default();
        (own.len(), own)
    }
    // A copy's ID tells only when it was copied.
    if is_inherited(message) {
        return Ok(None);
    }
    let mut position = None;
    for record in chat.records(0)? {
        let record = record?;
        if matches!(record.event.body(), Body::Session(_)) {
            if order(record.event.id().as_str()) > order(message) {
                break;
            }
            position = Some(record.position.get());
        }
    }
    Ok(position)
}

/// The message that a `session` event is about.
struct Subject {
    message: String,
    is_version_2: bool,
}

fn subject(event: &Event) -> Option<Subject> {
    let Body::Session(session) = event.body() else { return None };
    if session.type_name().ends_with(".delta") {
        return None;
    }
    subject_in_line(event)
}

fn subject_in_line(event: &Event) -> Option<Subject> {
    let doc = Doc::parse_stored(event.as_json()).ok()?;
    let data = doc.root().at(&["event", "data"])?;
    let message = data.text("assistantMessageID").or_else(|| data.text("messageID"))?.into_owned();
    Some(Subject { message, is_version_2: data.get(VERSION_KEY).is_some() })
}

/// What a conversation holds of a session.
#[derive(Default)]
struct Held {
    /// Each message that it has had, and whether that came from version 2 and not through a fork.
    messages: HashMap<String, bool>,
    /// Those that it shows, oldest first.
    shown: Vec<String>,
    is_fork: bool,
    position: u64,
}

impl Held {
    fn read(chat: &Conversation) -> Result<Self> {
        let mut held = Self::default();
        let mut transcript = Transcript::default();
        for record in chat.records(0)? {
            let record = record?;
            transcript.apply(&record);
            held.position = record.position.get();
            held.is_fork |= matches!(record.event.body(), Body::Fork(_));
            if let Some(Subject { message, is_version_2 }) = subject(&record.event) {
                held.messages
                    .entry(message)
                    .or_insert(is_version_2 && record.event.conversation_id() == chat.whole_id());
            }
        }
        held.shown = transcript.into_messages().into_iter().map(|message| message.id).collect();
        Ok(held)
    }
}

/// Of the events of one stored session, those that its conversation lacks, after a rewind if one is needed. Events that
/// are not from version 2 pass as they are, since their IDs alone make them duplicates.
pub(in crate::import) fn only_new(
    batch: Vec<(Place, Event)>,
    writer: &mut Writer<'_>,
) -> Result<Vec<(Place, Event)>> {
    let messages: Vec<Option<String>> = batch
        .iter()
        .map(|(_, event)| {
            subject(event).filter(|subject| subject.is_version_2).map(|subject| subject.message)
        })
        .collect();
    let Some((_, first)) = batch.first().filter(|_| messages.iter().any(Option::is_some)) else {
        return Ok(batch);
    };
    let chat = writer.read(first.conversation_id())?;
    let held = match Held::read(&chat) {
        Err(Error::NotFound(_)) => return Ok(batch),
        held => held?,
    };
    let is_new =
        |message: &str| !(held.messages.contains_key(message) || held.is_fork && is_inherited(message));
    let first_new = messages.iter().position(|message| message.as_deref().is_some_and(is_new));

    // The new messages belong after the last old one that precedes them in the session. What version 2 has put behind
    // that one was reverted since, or was captured after a gap, and is then added again in its place.
    let mut hidden = HashSet::new();
    let mut rewind = None;
    if let Some(first_new) = first_new {
        let earlier: HashSet<&String> = messages[..first_new].iter().flatten().collect();
        let after_earlier =
            held.shown.iter().rposition(|message| earlier.contains(message)).map_or(0, |last| last + 1);
        let behind = &held.shown[after_earlier..];
        if let Some(cut) = behind.iter().position(|message| held.messages.get(message) == Some(&true)) {
            let id = format!("evt_rewind_{}", held.position).parse()?;
            rewind = Some(Event::with_id(chat.id(), &id, None, Rewind::new(&behind[cut]))?);
            hidden.extend(&behind[cut..]);
        }
    }

    let mut kept = Vec::new();
    for (index, ((place, event), message)) in batch.into_iter().zip(&messages).enumerate() {
        if Some(index) == first_new {
            kept.extend(rewind.take().map(|rewind| (place.clone(), rewind)));
        }
        match message {
            Some(message) if hidden.contains(message) => kept.push((place, copy_of(&event, held.position)?)),
            Some(message) if !is_new(message) => writer.report.duplicates += 1,
            _ => kept.push((place, event)),
        }
    }
    Ok(kept)
}

/// The same event under another ID, and without the spending that the log has counted once.
fn copy_of(event: &Event, position: u64) -> Result<Event, Refusal> {
    let doc = Doc::parse_stored(event.as_json())?;
    let envelope = doc.root().need("event")?;
    let data = without(envelope.need("data")?, &["cost", "tokens"]);
    let was_spent = envelope.at(&["data", "tokens"]).is_some();
    let data = if was_spent { data.put("cost", 0).put("tokens", Tokens::default()) } else { data };
    let envelope = without(envelope, &["id", "data"]).put("id", format!("{}_after_{position}", event.id()));
    wrap(event.conversation_id(), &envelope.put_object("data", data).into_text())
}
