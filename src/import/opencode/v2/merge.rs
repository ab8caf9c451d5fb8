//! Fits an imported session to what its conversation holds, which may be older or newer, and may have gaps.
//!
//! An export or the database has the whole session as of one time. It decides what is shown up to that time, except
//! for what is known to have been reverted since. What the conversation has from after that time stays:
//!
//! ```text
//! captured    1  2           5      the capture missed the revert of 2, and then 3 and 4
//! imported    1     3  4
//! shown       1     3  4     5
//! ```
//!
//! A log only grows, so that takes a rewind to where the two part. The messages behind it are then stored again.

use std::collections::{HashMap, HashSet};

use super::held::{Held, Milestones, Subject, name_of};
use super::messages::is_inherited;
use crate::error::{Error, Result};
use crate::event::{Event, Refusal, Rewind, Timestamp};
use crate::import::emit::{without, wrap};
use crate::import::place::Place;
use crate::import::writer::Writer;
use crate::json::Doc;
use crate::message::Tokens;
use crate::store::Conversation;

/// The events that bring a conversation up to date with a stored session, which last changed at `updated`. Events that
/// are not from version 2 pass as they are, since their IDs alone make them duplicates.
pub(in crate::import) fn merge(
    batch: Vec<(Place, Event)>,
    updated: Option<Timestamp>,
    writer: &mut Writer<'_>,
) -> Result<Vec<(Place, Event)>> {
    let subjects = batch.iter().map(|(_, event)| Subject::of(event).filter(|subject| subject.is_version_2));
    let messages = Vec::from_iter(subjects.map(|subject| Some(subject?.message)));
    let Some((place, first)) = batch.first().filter(|_| messages.iter().any(Option::is_some)).cloned() else {
        return Ok(batch);
    };
    let chat = writer.read(first.conversation_id())?;
    let held = match Held::read(&chat) {
        Err(Error::NotFound(_)) => return Ok(batch),
        held => held?,
    };
    let session = Snapshot::of(batch.iter().map(|(_, event)| event).zip(&messages), updated);
    let missing = session.missing_from(&held);
    let reverted = held.shown.iter().position(|message| session.has_reverted(message, &held));
    let cut = [session.first_gap(&missing, &held), session.first_misplaced(&held), reverted]
        .into_iter()
        .flatten()
        .min();
    let behind = &held.shown[cut.unwrap_or(held.shown.len())..];
    let hidden = HashSet::<_>::from_iter(behind);

    let mut events = Vec::new();
    // A rewind goes to the last message with an ID, and two captures may each have begun the same reply.
    for (message, position) in behind.iter().filter(|message| **message == behind[0]).zip(held.position..) {
        let id = format!("evt_rewind_{position}").parse()?;
        // A time says that it stands for a revert, and not for a gap.
        let time = session.time.filter(|_| reverted == cut);
        events.push((place.clone(), Event::with_id(chat.id(), &id, time, Rewind::new(message))?));
    }
    for ((place, event), message) in batch.into_iter().zip(&messages) {
        match message {
            Some(message) if !missing.contains(message) && !hidden.contains(message) => {
                writer.report.duplicates += 1;
            }
            Some(message) if let Some(known) = held.messages.get(message) => {
                let copy = Copying { is_renamed: known.is_imported, is_paid: known.is_paid };
                events.push((place, copy.of(&event, &chat, &held)?));
            }
            _ => events.push((place, event)),
        }
    }
    let later = copies(session.later_among(behind, &held), &chat, &held)?;
    events.extend(later.into_iter().map(|event| (place.clone(), event)));
    Ok(events)
}

/// A session's messages as of one time.
struct Snapshot<'a> {
    /// Oldest first, each with its time.
    order: Vec<(&'a String, Option<Timestamp>)>,
    milestones: HashMap<&'a String, Milestones>,
    time: Option<Timestamp>,
}

impl<'a> Snapshot<'a> {
    fn of<'e>(
        events: impl Iterator<Item = (&'e Event, &'a Option<String>)>,
        updated: Option<Timestamp>,
    ) -> Self {
        let mut session = Self { order: Vec::new(), milestones: HashMap::new(), time: updated };
        for (event, message) in events {
            let Some(message) = message else { continue };
            if !session.milestones.contains_key(message) {
                session.order.push((message, event.occurred_at()));
            }
            session.milestones.entry(message).or_default().count(event);
            session.time = session.time.max(event.occurred_at());
        }
        session
    }

    fn has(&self, message: &String) -> bool {
        self.milestones.contains_key(message)
    }

    /// Those that the conversation lacks, or has only a part of, and that have not been reverted since.
    fn missing_from(&self, held: &Held) -> HashSet<&'a String> {
        let shown = HashSet::<_>::from_iter(&held.shown);
        let is_older = held.last_imported.as_ref().is_some_and(|last| !self.has(last));
        let mut reverted_until = held.imported_until().filter(|until| is_older && self.time < Some(*until));
        let mut missing = HashSet::new();
        for &(message, time) in &self.order {
            reverted_until = reverted_until.max(held.reverts.get(message).copied());
            let is_lacking = match held.messages.get(message) {
                None => !(held.is_fork && is_inherited(message)),
                // One that has begun and is not shown was hidden on purpose.
                Some(known) => {
                    known.is_own
                        && known.milestones.lack_some_of(&self.milestones[message])
                        && (shown.contains(message) || !known.has_start)
                }
            };
            if is_lacking && time >= reverted_until {
                missing.insert(message);
            }
        }
        missing
    }

    /// The first shown message that stands where a missing one belongs.
    fn first_gap(&self, missing: &HashSet<&String>, held: &Held) -> Option<usize> {
        let first = self.order.iter().position(|(message, _)| missing.contains(message))?;
        let earlier = HashSet::<_>::from_iter(self.order[..first].iter().map(|(message, _)| *message));
        let after =
            held.shown.iter().rposition(|message| earlier.contains(message)).map_or(0, |last| last + 1);
        (after..held.shown.len()).find(|index| held.own(&held.shown[*index]).is_some())
    }

    /// The first shown message that stands before an earlier one.
    fn first_misplaced(&self, held: &Held) -> Option<usize> {
        let ranks = HashMap::<_, _>::from_iter(self.order.iter().map(|(message, _)| *message).zip(0..));
        let (mut lowest, mut first) = (usize::MAX, None);
        for (index, message) in held.shown.iter().enumerate().rev() {
            match held.own(message).and(ranks.get(message)) {
                Some(&rank) if rank > lowest => first = Some(index),
                Some(&rank) => lowest = rank,
                None => {}
            }
        }
        first
    }

    fn last_listed(&self) -> Option<Timestamp> {
        self.order.last().and_then(|(_, time)| *time)
    }

    /// Whether it lacks a prompt or a reply that it would otherwise have.
    fn has_reverted(&self, message: &String, held: &Held) -> bool {
        let is_up_to_date = self.time >= held.imported_until();
        let Some(known) = held.own(message).filter(|_| is_up_to_date && !self.has(message)) else {
            return false;
        };
        // An export also leaves out a last reply that is unfinished.
        known.is_prompt && known.time < self.time || known.has_start && known.time < self.last_listed()
    }

    /// Those of some shown messages that have come since, or that were under way. The rest of a reverted turn is not.
    fn later_among<'h>(&self, shown: &'h [String], held: &Held) -> HashSet<&'h String> {
        let last_listed = self.last_listed();
        let mut is_in_reverted_turn = false;
        let mut later = HashSet::new();
        for message in shown {
            let Some(known) = held.own(message) else { continue };
            if known.is_prompt {
                is_in_reverted_turn = self.has_reverted(message, held);
            }
            if !self.has(message) && known.time >= if is_in_reverted_turn { self.time } else { last_listed } {
                later.insert(message);
            }
        }
        later
    }
}

/// The conversation's own events of some messages, to be stored again.
fn copies(messages: HashSet<&String>, chat: &Conversation, held: &Held) -> Result<Vec<Event>> {
    let Some(first) = messages.iter().map(|message| held.messages[*message].position).min() else {
        return Ok(Vec::new());
    };
    let mut copies = Vec::new();
    for record in chat.at(held.position).records(first - 1)? {
        let event = record?.event;
        let is_wanted = match Subject::of(&event) {
            Some(subject) => messages.contains(&subject.message),
            // A captured one names only its command.
            None => name_of(&event) == Some("shell.ended"),
        };
        if is_wanted {
            copies.push(Copying { is_renamed: true, is_paid: true }.of(&event, chat, held)?);
        }
    }
    Ok(copies)
}

/// How an event of a message that the conversation has had is stored again.
struct Copying {
    /// Whether its ID is taken.
    is_renamed: bool,
    /// Whether the log has counted its spending.
    is_paid: bool,
}

impl Copying {
    fn of(&self, event: &Event, chat: &Conversation, held: &Held) -> Result<Event, Refusal> {
        let doc = Doc::parse_stored(event.as_json())?;
        let envelope = doc.root().need("event")?;
        let data = envelope.need("data")?;
        let data = if self.is_paid && data.get("tokens").is_some() {
            without(data, &["cost", "tokens"]).put("cost", 0).put("tokens", Tokens::default())
        } else {
            without(data, &[])
        };
        let suffix = if self.is_renamed { format!("_after_{}", held.position) } else { String::new() };
        let envelope = without(envelope, &["id", "data"]).put("id", format!("{}{suffix}", event.id()));
        wrap(chat.id(), &envelope.put_object("data", data).into_text())
    }
}
