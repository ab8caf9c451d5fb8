//! The list of messages, as keys: which there are, which are hidden, and which one a key names.

use foldhash::HashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Cue, Role};
use crate::event::Key;

/// Numbers the messages in the order of their making. A hidden message keeps its number.
pub(crate) type Slot = usize;

#[derive(Clone, Debug, PartialEq)]
struct Member {
    role: Role,
    id: Key,
    alias: Option<Key>,
    hidden: bool,
    /// Who answered to the ID and to the alias before, and will again if this message is hidden.
    shadowed: [Option<Slot>; 2],
}

impl Member {
    fn names(&self) -> [Option<Key>; 2] {
        [(self.role != Role::Provisional).then_some(self.id), self.alias]
    }
}

/// What a cue did to the list.
pub(crate) enum Change {
    Opened(Slot),
    Edited(Slot),
    /// That message, and all after it, are hidden.
    HiddenFrom(Slot),
    Nothing,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Roll {
    members: Vec<Member>,
    /// The messages that no rewind has hidden. Withdrawn ones stay here, marked, since removal would cost.
    listed: Vec<Slot>,
    names: HashMap<Key, Slot>,
    len: usize,
}

impl Roll {
    #[inline]
    pub fn take(&mut self, cue: Cue) -> Change {
        match cue {
            Cue::Open { role, id, alias } => Change::Opened(self.open(role, id, alias)),
            Cue::Replace { id, alias } if !self.knows(alias) => {
                Change::Opened(self.open(Role::Reply, id, None))
            }
            Cue::Replace { alias: key, .. } | Cue::Edit(key) | Cue::End(key) => {
                // Only session events edit by ID, and they edit steps only.
                let editable = |slot: &Slot| self.members[*slot].id != key || self.role(*slot) == Role::Step;
                self.find(key).filter(editable).map_or(Change::Nothing, Change::Edited)
            }
            Cue::Withdraw(alias) => {
                self.find(alias).into_iter().for_each(|slot| self.hide(slot));
                Change::Nothing
            }
            Cue::HideFrom(id) => self.find(id).map_or(Change::Nothing, |slot| self.hide_from(slot)),
            Cue::HideAfter(id) => self.find(id).map_or(Change::Nothing, |slot| self.hide_from(slot + 1)),
            Cue::Call { .. } | Cue::Settle { .. } | Cue::RunEnded(_) => Change::Nothing,
        }
    }

    /// The number of visible messages.
    pub fn len(&self) -> usize {
        self.len
    }

    /// The visible messages, oldest first.
    pub fn visible(&self) -> impl DoubleEndedIterator<Item = Slot> + Clone {
        self.listed.iter().copied().filter(|slot| self.is_visible(*slot))
    }

    #[inline]
    pub fn is_visible(&self, slot: Slot) -> bool {
        self.members.get(slot).is_some_and(|member| !member.hidden)
    }

    #[inline]
    pub fn role(&self, slot: Slot) -> Role {
        self.members[slot].role
    }

    /// The last visible message that answers to a key.
    #[inline]
    pub fn find(&self, key: Key) -> Option<Slot> {
        self.names.get(&key).copied().filter(|slot| self.is_visible(*slot))
    }

    /// Whether a visible message, or a hidden streamed one, answers to a key.
    pub fn knows(&self, key: Key) -> bool {
        self.names.contains_key(&key)
    }

    /// Whether no later message has this one's ID.
    pub fn is_last_of_its_id(&self, slot: Slot) -> bool {
        self.find(self.members[slot].id) == Some(slot)
    }

    fn open(&mut self, role: Role, id: Key, alias: Option<Key>) -> Slot {
        let slot = self.members.len();
        let mut member = Member { role, id, alias, hidden: false, shadowed: [None; 2] };
        member.shadowed = member.names().map(|name| self.names.insert(name?, slot));
        self.members.push(member);
        self.listed.push(slot);
        self.len += 1;
        slot
    }

    fn hide_from(&mut self, first: Slot) -> Change {
        while let Some(slot) = self.listed.pop_if(|slot| *slot >= first) {
            if self.is_visible(slot) {
                self.hide(slot);
            }
        }
        Change::HiddenFrom(first)
    }

    /// A streamed message keeps its alias, so that its final form stays hidden too.
    fn hide(&mut self, slot: Slot) {
        let member = &mut self.members[slot];
        member.hidden = true;
        self.len -= 1;
        let given_up = if member.role == Role::Stream { 1 } else { 2 };
        for (name, shadowed) in member.names().into_iter().zip(member.shadowed).take(given_up) {
            match (name, shadowed) {
                (Some(name), Some(earlier)) => self.names.insert(name, earlier),
                (Some(name), None) => self.names.remove(&name),
                (None, _) => None,
            };
        }
    }

    fn saved(&self) -> impl Iterator<Item = (Role, Hex, Option<Hex>, bool)> {
        self.members.iter().map(|it| (it.role, Hex(it.id), it.alias.map(Hex), it.hidden))
    }
}

impl PartialEq for Roll {
    fn eq(&self, other: &Self) -> bool {
        self.saved().eq(other.saved())
    }
}

impl Serialize for Roll {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.saved())
    }
}

impl<'de> Deserialize<'de> for Roll {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut roll = Self::default();
        for (role, Hex(id), alias, hidden) in
            Vec::<(Role, Hex, Option<Hex>, bool)>::deserialize(deserializer)?
        {
            let slot = roll.open(role, id, alias.map(|Hex(key)| key));
            if hidden {
                roll.hide_from(slot);
            }
        }
        Ok(roll)
    }
}

#[derive(PartialEq)]
struct Hex(Key);

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:x}", u128::from(self.0)))
    }
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bits = u128::from_str_radix(&String::deserialize(deserializer)?, 16);
        bits.map(|bits| Self(bits.into())).map_err(de::Error::custom)
    }
}
