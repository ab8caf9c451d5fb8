//! A store to which anything may happen, a plain model of it, and a consumer of its feed.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use chatledger::{Body, Change, Erasure, Error, Event, Json, Meta, Redact, StateChange, Store};

use crate::build::*;
use crate::chatter;

/// Each conversation's own lines, by position.
pub type Held = BTreeMap<String, BTreeMap<u64, String>>;

pub struct World {
    pub store: Store,
    pub rng: fastrand::Rng,
    /// The IDs that take events, each with those that it is yet to get.
    scripts: BTreeMap<String, Vec<String>>,
    /// All that was ever said with [`say`].
    pub words: Vec<String>,
}

impl World {
    pub fn new(store: Store, seed: u64) -> Self {
        Self { store, rng: fastrand::Rng::with_seed(seed), scripts: BTreeMap::new(), words: Vec::new() }
    }

    fn new_id(&mut self) -> String {
        let id = format!("{}{}", self.rng.alphabetic(), self.rng.u32(..));
        let mut script = chatter::edited_conversation(&id, self.rng.u64(..), 200);
        script.reverse();
        self.scripts.insert(id.clone(), script);
        id
    }

    /// Writes to a conversation, and gives its ID.
    fn write(&mut self) -> String {
        let id = match self.rng.choice(self.scripts.keys().cloned()) {
            Some(id) if self.scripts.len() >= 3 => id,
            _ => self.new_id(),
        };
        let word = format!("secret{}z", self.words.len());
        let chat = self.store.conversation(&id).unwrap();
        match self.rng.u8(..4) {
            0 => chat.record(Meta::new().set(["title", "user"][self.rng.usize(..2)], &word)),
            1 => chat.record(StateChange::new().set(self.rng.digit(3), Json::of(&word).unwrap())),
            _ => chat.user(&word),
        }
        .unwrap();
        self.words.push(word);
        let script = self.scripts.get_mut(&id).unwrap();
        let lines = script.drain(script.len().saturating_sub(self.rng.usize(..12))..).rev();
        let events = Vec::from_iter(lines.map(|line| Event::from_json(&line).unwrap()));
        // After a deletion or a fork, the script may go on with a run that is not there.
        drop(self.store.submit(events, chatledger::OnRefusal::Continue).wait().unwrap());
        id
    }

    pub fn step(&mut self) {
        let name = self.write();
        let chat = self.store.conversation(&name).unwrap();
        match self.rng.u8(..14) {
            0..3 => {
                let shown = chat.records(0).unwrap().count() as u64;
                let at = chat.position().unwrap().get() - self.rng.u64(..shown);
                chat.at(at).fork(self.new_id()).unwrap();
            }
            3..5 => assert!(chat.delete().unwrap()),
            5 => {
                for erased in self.store.erase(&[id(&name)], &Erasure::new().with_forks(true)).unwrap() {
                    self.scripts.remove(erased.as_str());
                }
            }
            6..8 => {
                let secrets = self.rng.choose_multiple(&self.words, 3);
                self.store.redact(&Redact::secrets(secrets)).unwrap();
            }
            8 => self.store.compact().unwrap(),
            9 => drop(chat.record(StateChange::new().remove(self.rng.digit(3))).unwrap()),
            _ => {}
        }
    }

    /// The words that no conversation shows any more.
    pub fn removed_words(&self) -> Vec<&String> {
        let ids = self.store.conversation_ids().unwrap();
        let export = String::from_iter(self.store.export(&ids).unwrap().map(Result::unwrap));
        self.words.iter().filter(|word| !export.contains(*word)).collect()
    }
}

/// What a consumer should hold, found by reading each conversation.
pub fn own_lines(store: &Store) -> Held {
    let mut held = Held::new();
    for id in store.conversation_ids().unwrap() {
        for record in store.conversation(&id).unwrap().records(0).unwrap().map(Result::unwrap) {
            if *record.event.conversation_id() == id && !matches!(record.event.body(), Body::Erased(_)) {
                held.entry(id.to_string())
                    .or_default()
                    .insert(record.position.get(), record.event.as_json().into());
            }
        }
    }
    held
}

/// Obeys a feed.
#[derive(Clone, Default)]
pub struct Consumer {
    pub held: Held,
    pub cursor: Option<String>,
}

impl Consumer {
    pub fn obey(&mut self, change: Change) {
        match change {
            Change::Record { conversation_id, record } => {
                let lines = self.held.entry(conversation_id.to_string()).or_default();
                let position = record.position.get();
                assert!(
                    lines.last_key_value().is_none_or(|(last, _)| position <= last + 1),
                    "a gap before {record:?}"
                );
                lines.insert(position, record.event.as_json().into());
            }
            Change::Reset { conversation_id, .. } => drop(self.held.remove(conversation_id.as_str())),
            Change::Cursor { cursor } => {
                assert!(cursor.len() <= 256);
                self.cursor = Some(cursor);
            }
        }
    }

    /// Gives the changes too.
    pub fn catch_up(&mut self, store: &Store) -> Result<Vec<Change>, Error> {
        let changes = store.changes(self.cursor.as_deref())?.collect::<Result<Vec<_>, _>>()?;
        assert!(matches!(changes.last(), Some(Change::Cursor { .. })));
        changes.iter().for_each(|change| self.obey(change.clone()));
        Ok(changes)
    }
}

/// More conversations than the feed takes at once, with IDs that begin alike.
pub fn crowd(store: &Store, start: &str) {
    add(store, &Vec::from_iter((0..1100).map(|number| say(&format!("{start}{number:04}"), "Hi"))));
}

pub fn put_back(backup: &Path, place: &Path) {
    fs::rename(place.join("log"), backup.join("lost")).unwrap();
    fs::rename(backup.join("log"), place.join("log")).unwrap();
}

#[track_caller]
pub fn assert_in_no_file(dir: &Path, words: &[impl AsRef<str>]) {
    for file in files(dir) {
        // A segment may be sealed and removed meanwhile.
        let bytes = fs::read(&file).unwrap_or_default();
        for word in words.iter().map(AsRef::as_ref) {
            assert!(
                memchr::memmem::find(&bytes, word.as_bytes()).is_none(),
                "{word} is in {}",
                file.display()
            );
        }
    }
}
