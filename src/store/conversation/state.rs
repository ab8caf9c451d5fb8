//! An application's own values by key, read through the index.

use std::collections::BTreeMap;

use serde::Serialize;

use super::chosen::Choice;
use super::handle::{Conversation, or_nothing};
use crate::error::Result;
use crate::event::{Body, Position};
use crate::json::Json;
use crate::store::mode::{Blocking, Mode};
use crate::views::{KeyRange, SetKey};

/// Reads what an application keeps beside a conversation's messages, such as a cart or a framework's checkpoints.
///
/// A read costs the values that it gives, however long the conversation is. To change them, record a
/// [`StateChange`](crate::StateChange).
///
/// ```
/// use chatledger::{Json, StateChange};
///
/// # let dir = tempfile::tempdir()?;
/// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
/// for step in 1..=3 {
///     chat.record(StateChange::new().set(format!("step/{step:04}"), Json::of(&step)?))?;
/// }
/// assert_eq!(chat.state().get("step/0002")?, Some(Json::of(&2)?));
/// assert_eq!(chat.state().prefix("step/").last(1)?[0].key, "step/0003");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct State<M: Mode = Blocking> {
    chat: Conversation<M>,
    prefix: String,
    before: Option<String>,
}

/// A key of a conversation's [`State`], with its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct StateEntry {
    /// The key.
    pub key: String,
    /// Its latest value, as it was given.
    pub value: Json,
    /// The position of the event that set it.
    pub position: Position,
}

impl<M: Mode> Conversation<M> {
    /// Its values by key. A rewind or a pop leaves them as they are, and a fork starts with its parent's.
    pub fn state(&self) -> State<M> {
        State { chat: self.clone(), prefix: String::new(), before: None }
    }
}

impl<M: Mode> State<M> {
    /// The value of one key, if it has one.
    pub fn get(&self, key: &str) -> M::Answer<Option<Json>> {
        let range = KeyRange::only(key);
        self.chat
            .run(move |chat| Ok(or_nothing(chat.state_entries(&range, 1))?.pop().map(|entry| entry.value)))
    }

    /// Lists only the keys that begin with `prefix`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Lists only the keys that sort before `key`. This is how to page back.
    pub fn before(self, key: impl Into<String>) -> Self {
        Self { before: Some(key.into()), ..self }
    }

    /// The last `count` entries in the order of their keys' bytes, the greatest key last.
    pub fn last(&self, count: usize) -> M::Answer<Vec<StateEntry>> {
        let mut range = KeyRange::under(&self.prefix);
        if let Some(key) = &self.before {
            range = range.before(key);
        }
        self.chat.run(move |chat| or_nothing(chat.state_entries(&range, count)))
    }

    /// All the entries, in the same order.
    pub fn all(&self) -> M::Answer<Vec<StateEntry>> {
        self.last(usize::MAX)
    }
}

impl Conversation {
    pub(crate) fn state_entries(&self, range: &KeyRange, count: usize) -> Result<Vec<StateEntry>> {
        let (keys, mut reader) =
            self.choose(|Choice { index, parts, at, .. }| index.last_keys(parts, range, count, at))?;
        // One event may have set many of the keys, and is parsed once.
        let mut by_event = BTreeMap::<Position, Vec<String>>::new();
        for SetKey { key, position } in keys {
            by_event.entry(position).or_default().push(key);
        }
        let mut entries = Vec::new();
        reader.read(&Vec::from_iter(by_event.keys().copied()), |position, event| {
            let Body::State(change) = event.body() else { return };
            for key in &by_event[&position] {
                // It is missing only if a redaction has masked the key since the index was read.
                if let Some(Some(value)) = change.changes.get(key) {
                    entries.push(StateEntry { key: key.clone(), value: value.clone(), position });
                }
            }
        })?;
        entries.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(entries)
    }
}
