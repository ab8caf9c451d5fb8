//! Which lines of deleted conversations are still needed, and by whom.
//!
//! A living conversation needs its chain from its floor on, and a fork has the start of that from its ancestors:
//!
//! ```text
//! parent   1 2 3 4 5 T 7 8      deleted at 6 and used again: it needs 6 to 8
//! fork     . . . F 5            forked at 3, before that: it needs 1 to 3 of the parent
//! ```
//!
//! So the parent's 4 and 5 can go now, and 1 to 3 once the fork has been deleted too.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use super::append::Append;
use super::chain::{Origin, Tip};
use super::interface::Tips;
use crate::event::{ConversationId, Position};

/// The own lines that each conversation must keep, as of one moment.
///
/// It stays safe to act on while writers go on: a later fork can only inherit what was visible to its parent.
pub(crate) struct Retention {
    /// For each conversation that was ever deleted, rising ranges. The last one is open-ended.
    kept: HashMap<ConversationId, Vec<RangeInclusive<Position>>>,
}

/// Some conversation needs the chain of this one from the tombstone at `floor`, or from its start, up to `last`.
pub(crate) struct Need<'a> {
    pub conversation: &'a ConversationId,
    pub tip: &'a Tip,
    pub floor: Position,
    pub last: Position,
}

impl<'a> Need<'a> {
    /// The conversation that this stretch has its start from, and up to where. One that begins after a fork's own
    /// deletion has none, even if the former parent has a floor at the same position.
    pub fn parent(&self) -> Option<(&'a ConversationId, Position)> {
        match &self.tip.origin {
            Origin::Fork { parent, position } if self.floor <= *position => Some((parent, *position)),
            _ => None,
        }
    }

    /// The part of it that is the conversation's own lines.
    pub fn own_lines(&self) -> RangeInclusive<Position> {
        self.floor.max(self.tip.base().next())..=self.last
    }
}

/// A need, and then what it takes of the conversation's parent, of that one's parent, and so on.
fn with_inherited<'a>(tips: &'a Tips, own: Need<'a>) -> impl Iterator<Item = Need<'a>> + use<'a> {
    let chain = std::iter::successors(Some(own), |need| {
        let (parent, position) = need.parent()?;
        let (conversation, tip) = tips.get_key_value(parent)?;
        // A parent's first own line is what makes it exist in an export, even if the fork starts before it.
        Some(Need { conversation, tip, floor: need.floor, last: tip.base().next().max(position) })
    });
    // Damaged tips could lead in a circle.
    chain.take(1 + tips.len())
}

/// What the given conversations need of themselves and of their ancestors, once for each conversation and floor.
/// An ancestor comes before its forks.
pub(crate) fn needs<'a>(
    tips: &'a Tips,
    wanted: impl IntoIterator<Item = &'a ConversationId>,
) -> Vec<Need<'a>> {
    let mut needs = Vec::<Need<'a>>::new();
    let mut numbers = HashMap::<_, usize>::new();
    for (conversation, tip) in wanted.into_iter().filter_map(|id| tips.get_key_value(id)) {
        let first_new = needs.len();
        let own = Need { conversation, tip, floor: tip.marks.floor, last: tip.end.position };
        for need in with_inherited(tips, own) {
            if let Some(&number) = numbers.get(&(need.conversation, need.floor)) {
                // Its ancestors are known too, and stopping here keeps a long chain of forks linear.
                needs[number].last = need.last.max(needs[number].last);
                break;
            }
            needs.push(need);
        }
        needs[first_new..].reverse();
        for (number, need) in needs.iter().enumerate().skip(first_new) {
            numbers.insert((need.conversation, need.floor), number);
        }
    }
    needs
}

impl Retention {
    /// `tips` must be a [family](super::Log::family).
    pub fn of(tips: &Tips) -> Self {
        let mut kept = HashMap::new();
        for (conversation, tip) in tips {
            if tip.marks.floor > tip.base() && !tip.is_erased() {
                kept.insert(conversation.clone(), vec![tip.marks.floor..=Position::MAX]);
            }
        }
        let living = tips.iter().filter(|(_, tip)| tip.is_live()).map(|(conversation, _)| conversation);
        for need in needs(tips, living) {
            if need.floor < need.tip.marks.floor
                && let Some(ranges) = kept.get_mut(need.conversation)
            {
                ranges.push(need.own_lines());
            }
        }
        kept.values_mut().for_each(|ranges| ranges.sort_by_key(|range| *range.start()));
        Self { kept }
    }

    /// The conversations that were ever deleted, each with the rising ranges of own lines that it must keep.
    pub fn deleted(&self) -> &HashMap<ConversationId, Vec<RangeInclusive<Position>>> {
        &self.kept
    }
}

/// The stretches whose ends must be kept though no conversation shows them, each with the first position of that end.
///
/// `tips` must be a [family](super::Log::family).
pub(crate) fn unshown_lines(tips: &Tips) -> Vec<(Need<'_>, Position)> {
    let living = tips.iter().filter(|(_, tip)| tip.is_live()).map(|(conversation, _)| conversation);
    let mut last_shown = HashMap::<_, Position>::new();
    let mut unshown = Vec::new();
    // Forks come first, and tell their parents how far they show them.
    for need in needs(tips, living).into_iter().rev() {
        let by_forks = last_shown.remove(&(need.conversation, need.floor)).unwrap_or_default();
        let shown = if need.floor == need.tip.marks.floor { need.last } else { by_forks };
        if let Some((parent, position)) = need.parent() {
            let of_parent = last_shown.entry((parent, need.floor)).or_default();
            *of_parent = shown.min(position).max(*of_parent);
        }
        let first = shown.next().max(*need.own_lines().start());
        if first <= need.last {
            unshown.push((need, first));
        }
    }
    unshown
}

/// The living forks that would lose lines to the erasures among `appends`, in the order of their IDs.
///
/// `tips` must hold the conversations that are to be erased, all their forks, and theirs.
pub(crate) fn orphaned_forks(appends: &[Append], tips: &Tips) -> Vec<ConversationId> {
    let tombstones = appends.iter().filter(|append| append.origin == Origin::Erased);
    let erased: HashSet<_> = tombstones.map(|append| &append.conversation).collect();
    let living = tips.iter().filter(|(_, tip)| tip.is_live()).map(|(conversation, _)| conversation);

    let mut lost = HashSet::new();
    let mut orphans = Vec::new();
    for need in needs(tips, living) {
        let Need { conversation, tip, floor, .. } = need;
        let loses_its_start = need.parent().is_some_and(|(parent, _)| lost.contains(&(parent, floor)));
        if loses_its_start || erased.contains(conversation) {
            lost.insert((conversation, floor));
            if floor == tip.marks.floor && tip.is_live() && !erased.contains(conversation) {
                orphans.push(conversation.clone());
            }
        }
    }
    orphans.sort();
    orphans
}
