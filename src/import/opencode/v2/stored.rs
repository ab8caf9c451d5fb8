//! Stores a capture: a live fork needs its parent, and what an import has settled must not be stored again.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use super::held::{Held, Subject, name_of};
use super::live::FORKED;
use super::messages::{event_id, is_inherited};
use super::shapes::VERSION_KEY;
use crate::error::{Error, Result};
use crate::event::{Body, ConversationId, Event, Position, Record, Refusal, Timestamp};
use crate::json::Doc;
use crate::lifecycle::{Outcome, Receipt};
use crate::store::{Conversation, OnRefusal, Store};

/// Like [`Store::submit`], and waits. A forked session's inherited messages have no events, so where its first event
/// comes, its conversation is forked from the parent's.
pub(crate) fn submit_with_forks(
    store: &Store,
    mut events: Vec<Event>,
    on_refusal: OnRefusal,
) -> Result<Vec<Result<Receipt, Refusal>>> {
    let is_forked = |event: &Event| name_of(event) == Some(FORKED);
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

/// A captured event is a duplicate if an import has stored its message, which it did under other event IDs, or has shown
/// that its message was reverted.
fn submit_unless_imported(
    store: &Store,
    events: Vec<Event>,
    on_refusal: OnRefusal,
) -> Result<Vec<Result<Receipt, Refusal>>> {
    let (mut imported, mut held) = (HashMap::new(), HashMap::new());
    let (mut duplicates, mut new) = (Vec::new(), Vec::new());
    for event in events {
        let duplicate = match captured_message(&event) {
            None => None,
            Some(message) => {
                match imported.entry((event.conversation_id().clone(), message, is_spending(&event))) {
                    Entry::Occupied(known) => Option::clone(known.get()),
                    Entry::Vacant(unknown) => {
                        let receipt = receipt_of_import(store, &event, &unknown.key().1, &mut held)?;
                        unknown.insert(receipt).clone()
                    }
                }
            }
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
    if event.is_restored() || event.is_salted() {
        return None;
    }
    let subject = Subject::of(event)?;
    (subject.is_version_2 && !subject.is_imported_by(event)).then_some(subject.message)
}

/// `held` keeps the conversations that had to be read whole.
fn receipt_of_import(
    store: &Store,
    captured: &Event,
    message: &str,
    held: &mut HashMap<ConversationId, Held>,
) -> Result<Option<Receipt>> {
    // The store answers for an event that is outside the scope, or whose conversation is missing or erased.
    let Ok(chat) = store.conversation_of(captured) else { return Ok(None) };
    match position_of_import(&chat, captured, message, held) {
        Ok(position) => Ok(position.map(|position| Receipt {
            outcome: Outcome::Duplicate,
            conversation_id: chat.id().clone(),
            position,
        })),
        Err(Error::NotFound(_) | Error::Erased(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Where an import has stored a captured message, or a later one in its place.
fn position_of_import(
    chat: &Conversation,
    captured: &Event,
    message: &str,
    held: &mut HashMap<ConversationId, Held>,
) -> Result<Option<Position>> {
    let Ok(id) = event_id(message, 0).parse() else { return Ok(None) };
    if let Some(first) = chat.event_by_id(&id)? {
        return Ok(Some(first.position));
    }
    // A reverted reply was paid for all the same.
    if is_spending(captured) {
        return Ok(None);
    }
    // Neither a capture that is live nor one that is repeated has to read the conversation.
    if captured.occurred_at() >= last_spoken(chat)? || chat.event_by_id(captured.id())?.is_some() {
        return Ok(None);
    }
    let held = match held.entry(chat.id().clone()) {
        Entry::Occupied(known) => known.into_mut(),
        Entry::Vacant(unknown) => unknown.insert(Held::read(chat)?),
    };
    let was_reverted =
        !held.shown.iter().any(|shown| shown == message) && captured.occurred_at() < held.imported_until();
    Ok(was_reverted.then_some(held.position.into()))
}

fn is_spending(event: &Event) -> bool {
    name_of(event) == Some("step.ended")
}

/// The time of the last event that added to a message.
fn last_spoken(chat: &Conversation) -> Result<Option<Timestamp>> {
    for position in (1..=chat.position()?.get()).rev() {
        let Some(Record { event, .. }) = chat.event_at(position)? else { break };
        if !is_spending(&event) && Subject::of(&event).is_some() {
            return Ok(event.occurred_at());
        }
    }
    Ok(None)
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
