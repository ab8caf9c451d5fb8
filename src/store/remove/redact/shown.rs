//! Which of some lines, that are known by their owners, each conversation shows.

use std::collections::{BTreeMap, HashMap};

use crate::event::{ConversationId, Position};
use crate::log::{Origin, Tips};

/// An ancestor that owns some of the lines, and the last position of it that a fork has.
type Inherited<'t> = Option<(&'t ConversationId, Position)>;

pub(super) struct Shown<'t, 'l, T> {
    /// They must lead from each conversation up to the owners.
    tips: &'t Tips,
    lines: &'l HashMap<ConversationId, BTreeMap<Position, T>>,
    /// Each fork's nearest such ancestor, once it is known. It keeps a long chain of forks linear.
    nearest: HashMap<&'t ConversationId, Inherited<'t>>,
}

impl<'t, 'l, T> Shown<'t, 'l, T> {
    pub fn new(tips: &'t Tips, lines: &'l HashMap<ConversationId, BTreeMap<Position, T>>) -> Self {
        Self { tips, lines, nearest: HashMap::new() }
    }

    /// Its own and inherited ones, in order.
    pub fn by(&mut self, conversation: &'t ConversationId) -> Vec<&'l T> {
        let floor = self.tips[conversation].marks.floor;
        let mut shown = Vec::new();
        let (mut owner, mut last) = (conversation, self.tips[conversation].end.position);
        // Damaged tips could lead in a circle.
        for _ in 0..=self.lines.len() {
            let first = floor.max(self.tips[owner].base()).next();
            if let Some(lines) = self.lines.get(owner).filter(|_| first <= last) {
                shown.extend(lines.range(first..=last).map(|(_, line)| line).rev());
            }
            let Some((ancestor, inherited)) = self.nearest_owner(owner) else { break };
            (owner, last) = (ancestor, last.min(inherited));
        }
        shown.reverse();
        shown
    }

    fn nearest_owner(&mut self, mut fork: &'t ConversationId) -> Inherited<'t> {
        let mut passed = Vec::new();
        let mut nearest = loop {
            if let Some(known) = self.nearest.get(fork) {
                break *known;
            }
            let Some(Origin::Fork { parent, position }) = self.tips.get(fork).map(|tip| &tip.origin) else {
                break None;
            };
            // It stands until the way back down, and so ends a circle.
            self.nearest.insert(fork, None);
            passed.push((fork, *position));
            if self.lines.contains_key(parent) && self.tips.contains_key(parent) {
                break Some((parent, *position));
            }
            fork = parent;
        };
        for (fork, position) in passed.into_iter().rev() {
            nearest = nearest.map(|(owner, last)| (owner, last.min(position)));
            self.nearest.insert(fork, nearest);
        }
        nearest
    }
}
