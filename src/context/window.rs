//! Which messages a history holds, chosen by their roles alone.

use foldhash::HashSet;

use super::ContextOptions;
use crate::event::{Position, RunId};
use crate::projection::{Role, Router, Slot};

pub(crate) struct Window {
    /// The system prompt, the last compaction and the messages that are sent after it, in order.
    pub slots: Vec<Slot>,
    pub(super) options: ContextOptions,
    /// How many of the slots are the system prompt.
    pub(super) prompt_len: usize,
    /// Whether `last` left out something that the model was once told.
    pub(super) is_cut: bool,
    pub(super) orphans: Vec<Position>,
    pub(super) ended_runs: HashSet<RunId>,
}

impl Window {
    /// The router must have seen the conversation from its start.
    pub fn choose(router: &Router, options: ContextOptions) -> Self {
        let roll = &router.roll;
        let is = |role| move |slot: &Slot| roll.role(*slot) == role;
        let told: Vec<_> = roll
            .visible()
            .filter(|slot| !matches!(roll.role(*slot), Role::Switch | Role::Provisional))
            .collect();
        let (prompt, rest) = told.split_at(told.iter().copied().take_while(is(Role::System)).count());
        let (compaction, rest) = match rest.iter().rposition(is(Role::Compaction)) {
            Some(at) => (Some(rest[at]), &rest[at + 1..]),
            None => (None, rest),
        };
        let newest_left_out = options.last.and_then(|count| roll.visible().nth_back(count));
        let (earlier, window) = rest.split_at(rest.partition_point(|slot| Some(*slot) <= newest_left_out));
        let begins_midway = window.first().is_some_and(|slot| roll.role(*slot) != Role::User);
        let question = earlier.iter().copied().rfind(is(Role::User)).filter(|_| begins_midway);
        let is_cut = earlier.len() > question.iter().len();

        let first_whole = if is_cut { window.first().copied() } else { compaction };
        let since = first_whole
            .map_or(if is_cut { Position::MAX } else { Position::ZERO }, |slot| router.births[slot]);
        Self {
            slots: [prompt, compaction.as_slice(), question.as_slice(), window].concat(),
            options,
            prompt_len: prompt.len(),
            is_cut,
            orphans: router.orphans.iter().copied().filter(|orphan| *orphan >= since).collect(),
            ended_runs: router.ended_runs.clone(),
        }
    }
}
