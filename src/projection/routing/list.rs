//! The list of messages, as keys: which there are, which are hidden, and which one a key names.
//!
//! IDs need not be unique. A new message *shadows* an earlier one with its ID, and gives the ID back when it is hidden:
//!
//! ```text
//! op                Open(a)   Open(b)   Open(a)   HideFrom(a)   HideFrom(a)
//! visible slots     0         0 1       0 1 2     0 1
//! a names           0         0         2         0             nothing
//! ```

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::op::{Op, SlotKind};
use crate::event::{Key, Position};
use crate::message::Placement;

/// Numbers the messages in the order of their making. A hidden message keeps its number.
pub(crate) type Slot = usize;

#[derive(Clone, Debug)]
struct ListedMessage {
    kind: SlotKind,
    born: Position,
    /// A provisional message does not answer to its ID, which the finished one will have.
    id: Key,
    alias: Option<Key>,
    is_hidden: bool,
    /// Who answered to the ID before, and will again if this message is hidden.
    shadowed_by_id: Option<Slot>,
    shadowed_by_alias: Option<Slot>,
}

/// Whether a further piece of a reply would join the newest message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Pieces {
    /// It did not come in pieces, or something has come between.
    #[default]
    Ended,
    Joining,
    /// The result at that position ended it. If that is popped, the reply can go on.
    AnsweredAt(Position),
}

/// What an op did to the list.
pub(crate) enum ListChange {
    Opened(Slot),
    Edited(Slot),
    /// That message alone is hidden.
    Hidden(Slot),
    /// That message, and all after it, are hidden.
    HiddenFrom(Slot),
    Nothing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct MessageList {
    entries: Vec<ListedMessage>,
    /// The messages that no rewind has hidden. Those that were hidden alone stay here, marked, since removal would cost.
    listed: Vec<Slot>,
    by_key: HashMap<Key, Slot>,
    visible_count: usize,
    pieces: Pieces,
}

impl MessageList {
    #[inline]
    pub fn apply(&mut self, position: Position, op: Op) -> ListChange {
        match op {
            Op::Open { kind, id, alias } => ListChange::Opened(self.open(kind, position, id, alias)),
            // The final form of a stream goes to that stream, and nowhere if the stream is hidden.
            Op::Write { stream: Some(alias), .. } if self.knows(alias) => {
                self.find(alias).map_or(ListChange::Nothing, ListChange::Edited)
            }
            Op::Write { kind, id, placement, .. } => self.write(kind, position, id, placement),
            Op::Edit(key) | Op::End(key) | Op::Delta { alias: key, .. } => match self.find(key) {
                // Only session events edit by ID, and they edit steps only.
                Some(slot) if self.entries[slot].id != key || self.kind(slot) == SlotKind::Step => {
                    ListChange::Edited(slot)
                }
                _ => ListChange::Nothing,
            },
            Op::Withdraw(alias) => {
                if let Some(slot) = self.find(alias) {
                    self.hide(slot);
                }
                ListChange::Nothing
            }
            Op::Hide(id) => self.find(id).map_or(ListChange::Nothing, |slot| self.hide_alone(slot)),
            Op::HideFrom(id) => self.find(id).map_or(ListChange::Nothing, |slot| self.hide_from(slot)),
            Op::HideAfter(id) => self.find(id).map_or(ListChange::Nothing, |slot| self.hide_from(slot + 1)),
            Op::Settle { by_provider, .. } => {
                // The application answers a reply only once it is over.
                if self.pieces == Pieces::Joining && !by_provider {
                    self.pieces = Pieces::AnsweredAt(position);
                }
                ListChange::Nothing
            }
            Op::Pop(from) => self.pop(from),
            Op::Call { .. }
            | Op::Review { .. }
            | Op::Summarize
            | Op::KeepFrom(_)
            | Op::KeepSince(_)
            | Op::InRun(_)
            | Op::RunEnded(_) => ListChange::Nothing,
        }
    }

    /// The number of visible messages.
    pub fn len(&self) -> usize {
        self.visible_count
    }

    /// The visible messages, oldest first.
    pub fn visible(&self) -> impl DoubleEndedIterator<Item = Slot> + Clone {
        self.listed.iter().copied().filter(|slot| self.is_visible(*slot))
    }

    #[inline]
    pub fn is_visible(&self, slot: Slot) -> bool {
        !self.entries[slot].is_hidden
    }

    #[inline]
    pub fn kind(&self, slot: Slot) -> SlotKind {
        self.entries[slot].kind
    }

    /// The last visible message that answers to a key.
    #[inline]
    pub fn find(&self, key: Key) -> Option<Slot> {
        self.by_key.get(&key).copied().filter(|slot| self.is_visible(*slot))
    }

    /// Whether a visible message, or a hidden streamed one, answers to a key.
    pub fn knows(&self, key: Key) -> bool {
        self.by_key.contains_key(&key)
    }

    /// Whether no later message has this one's ID.
    pub fn is_last_of_its_id(&self, slot: Slot) -> bool {
        self.find(self.entries[slot].id) == Some(slot)
    }

    /// The first message, hidden or not, that was made at a position or later. If there is none, it is the next.
    pub fn first_since(&self, position: Position) -> Slot {
        self.entries.partition_point(|entry| entry.born < position)
    }

    fn pop(&mut self, from: Position) -> ListChange {
        let first = self.first_since(from);
        if first < self.entries.len() {
            return self.hide_from(first);
        }
        if matches!(self.pieces, Pieces::AnsweredAt(position) if position >= from) {
            self.pieces = Pieces::Joining;
        }
        ListChange::Nothing
    }

    fn write(&mut self, kind: SlotKind, position: Position, id: Key, placement: Placement) -> ListChange {
        let earlier = match placement {
            Placement::New => None,
            Placement::Continues => (self.pieces == Pieces::Joining).then(|| self.entries.len() - 1),
            Placement::Replaces => self.find(id).filter(|slot| kind.may_replace(self.kind(*slot))),
        };
        if let Some(slot) = earlier {
            // A new version is whole, so no piece joins it.
            if placement == Placement::Replaces && slot == self.entries.len() - 1 {
                self.pieces = Pieces::Ended;
            }
            return ListChange::Edited(slot);
        }
        let slot = self.open(kind, position, id, None);
        if placement == Placement::Continues {
            self.pieces = Pieces::Joining;
        }
        ListChange::Opened(slot)
    }

    fn open(&mut self, kind: SlotKind, born: Position, id: Key, alias: Option<Key>) -> Slot {
        let slot = self.entries.len();
        let shadowed_by_id = if kind == SlotKind::Provisional { None } else { self.by_key.insert(id, slot) };
        let shadowed_by_alias = alias.and_then(|alias| self.by_key.insert(alias, slot));
        self.entries.push(ListedMessage {
            kind,
            born,
            id,
            alias,
            is_hidden: false,
            shadowed_by_id,
            shadowed_by_alias,
        });
        self.listed.push(slot);
        self.visible_count += 1;
        self.pieces = Pieces::Ended;
        slot
    }

    fn hide_alone(&mut self, slot: Slot) -> ListChange {
        self.hide(slot);
        if slot == self.entries.len() - 1 {
            self.pieces = Pieces::Ended;
        }
        ListChange::Hidden(slot)
    }

    fn hide_from(&mut self, first: Slot) -> ListChange {
        let cut = self.listed.split_off(self.listed.partition_point(|slot| *slot < first));
        // Newest first, so that each ID goes back to the message that had it before.
        for slot in cut.into_iter().rev() {
            if self.is_visible(slot) {
                self.hide(slot);
            }
        }
        self.pieces = Pieces::Ended;
        ListChange::HiddenFrom(first)
    }

    fn hide(&mut self, slot: Slot) {
        assert!(self.is_visible(slot), "a message is hidden once");
        self.entries[slot].is_hidden = true;
        self.visible_count -= 1;
        let ListedMessage { kind, id, alias, shadowed_by_id, shadowed_by_alias, .. } = self.entries[slot];
        if kind != SlotKind::Provisional {
            self.give_back(id, shadowed_by_id);
        }
        // A streamed message keeps its alias, so that its final form stays hidden too.
        // A later message may have taken the alias of one that is hidden alone.
        if let Some(alias) =
            alias.filter(|alias| kind != SlotKind::Stream && self.by_key.get(alias) == Some(&slot))
        {
            let mut heir = shadowed_by_alias;
            while let Some(hidden) = heir.filter(|heir| !self.is_visible(*heir)) {
                heir = self.entries[hidden].shadowed_by_alias;
            }
            self.give_back(alias, heir);
        }
    }

    fn give_back(&mut self, key: Key, shadowed: Option<Slot>) {
        match shadowed {
            Some(earlier) => self.by_key.insert(key, earlier),
            None => self.by_key.remove(&key),
        };
    }

    fn saved(&self) -> SavedList {
        let entries = self
            .entries
            .iter()
            .map(|entry| SavedMessage(entry.kind, entry.born, entry.id, entry.alias, entry.is_hidden));
        SavedList { entries: entries.collect(), pieces: self.pieces }
    }
}

/// What a checkpoint holds. The rest follows from it.
#[derive(PartialEq, Serialize, Deserialize)]
struct SavedList {
    entries: Vec<SavedMessage>,
    pieces: Pieces,
}

/// The kind, the position, the ID, the alias, and whether it is hidden. As a tuple it is half as long in JSON.
#[derive(PartialEq, Serialize, Deserialize)]
struct SavedMessage(SlotKind, Position, Key, Option<Key>, bool);

impl PartialEq for MessageList {
    fn eq(&self, other: &Self) -> bool {
        self.saved() == other.saved()
    }
}

impl Serialize for MessageList {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.saved().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for MessageList {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = SavedList::deserialize(deserializer)?;
        let mut list = Self::default();
        for SavedMessage(kind, born, id, alias, is_hidden) in saved.entries {
            let slot = list.open(kind, born, id, alias);
            if is_hidden {
                list.hide_from(slot);
            }
        }
        // A checkpoint is input, and must not make a piece join a message that is not there.
        if list.entries.last().is_some_and(|newest| !newest.is_hidden) {
            list.pieces = saved.pieces;
        }
        Ok(list)
    }
}
