//! Which messages a history holds, chosen by their kinds alone.
//!
//! The newest messages make no sense by themselves, so a few older ones go with them. With `last(2)`:
//!
//! ```text
//! slot   message                       is sent
//! 0      system                        as the prompt
//! 1      user                          no: the compaction stands for it
//! 2      reply, which calls `export`   because its result is news
//! 3      compaction                    in the place of 1 and 2, directly after the prompt
//! 4      user                          no: it is left out, so the window is a *cut*
//! 5      user                          as the question that began the window's first turn
//! 6      reply                         yes
//!        (the result of `export`)
//! 7      reply                         yes
//! ```
//!
//! A store's router may have begun anywhere. The window is then that of a full replay, or else it asks for more.

use foldhash::{HashMap, HashSet};

use super::options::ContextOptions;
use crate::event::{Position, RunId};
use crate::projection::{
    CompactionMark, Landmark, Last, NeedsEarlierOps, Past, ResultPlace, Router, Slot, SlotKind,
};

/// A message to send. One from before the router's first is known only as a landmark.
#[derive(Clone, Copy)]
enum Pick {
    Slot(Slot),
    Landmark(Landmark),
}

/// Why a message is sent.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Prompt,
    Compaction,
    /// It is older than the window, and holds a provider's summary. Only that is sent.
    ProvidersSummary,
    /// It is older than the window, and one of its calls was answered at this position or later. Only the rounds with
    /// such calls are sent.
    LateResults(Position),
    Conversation,
}

pub(crate) struct Window {
    /// In the order in which they are sent.
    picks: Vec<(Pick, Purpose)>,
    pub(super) options: ContextOptions,
    /// Whether `last` left out something that the model was once told.
    pub(super) is_cut: bool,
    /// The position of the last redaction's record, or of the fork's start if that is later. What was written after it
    /// has seen every mask.
    pub(super) masked_by: Position,
    /// The results that came among the messages that are sent.
    pub(super) results: Vec<ResultPlace>,
    pub(super) ended_runs: HashSet<RunId>,
    /// The positions of the messages that are sent wherever the window begins. Empty unless there is a budget.
    pub(super) preamble: HashSet<Position>,
    /// The position of each of the newest messages that is a user's, and how many messages there are from there on.
    /// Empty unless there is a budget.
    pub(super) turn_starts: HashMap<Position, usize>,
}

/// The messages that a model is told of, sorted by what a window does with them.
struct Candidates<'r> {
    router: &'r Router,
    past: &'r Past,
    prompt: Vec<Slot>,
    compaction: Option<Pick>,
    /// The compaction stands for the messages that were made before this position.
    kept_from: Position,
    /// Those messages, as far as they are the router's.
    compacted: Vec<Slot>,
    /// The others that are older than the window.
    left_out: Vec<Slot>,
    newest: Vec<Slot>,
    /// Whether nothing before the router's messages is left out, since there is nothing or it is compacted.
    is_complete: bool,
}

impl<'r> Candidates<'r> {
    fn of(router: &'r Router, past: &'r Past, last: Option<usize>) -> Result<Self, NeedsEarlierOps> {
        let list = &router.list;
        let mut prompt = Vec::from_iter(list.visible().filter(|slot| list.kind(*slot).is_told()));
        let prompt_len = match past.prompt_end {
            Some(_) => 0,
            None => prompt.iter().take_while(|slot| list.kind(**slot) == SlotKind::System).count(),
        };
        let mut compacted = prompt.split_off(prompt_len);

        // The last compaction stands for the earlier ones too.
        let own_compaction = compacted.iter().copied().rfind(|slot| list.kind(*slot) == SlotKind::Compaction);
        let mark =
            past.last_compaction.unless(own_compaction.map(|slot| CompactionMark::of(router, slot)))?;
        let compaction = own_compaction.map(Pick::Slot).or(mark.map(|mark| Pick::Landmark(mark.message)));
        let kept_from = mark.map_or(Position::ZERO, |mark| mark.kept_from);
        compacted.retain(|slot| list.kind(*slot) != SlotKind::Compaction);
        let mut left_out =
            compacted.split_off(compacted.partition_point(|slot| router.traces[*slot].born < kept_from));

        // `last` counts as the transcript does, with the messages that no model is told of.
        let newest_left_out = last.and_then(|count| list.visible().nth_back(count));
        let newest = left_out.split_off(left_out.partition_point(|slot| Some(*slot) <= newest_left_out));

        // One message that is left out may be sent after all, as the question. So it takes two to show that the window
        // is a cut, whatever came before the router's first.
        let is_complete = own_compaction.is_some() || !past.has_events;
        if !is_complete && left_out.len() < 2 {
            return Err(NeedsEarlierOps);
        }
        Ok(Self { router, past, prompt, compaction, kept_from, compacted, left_out, newest, is_complete })
    }

    /// The user's message that began the turn in which the window starts, unless the window starts with it.
    fn question(&self) -> Result<Option<Pick>, NeedsEarlierOps> {
        let is_users = |slot: &Slot| self.router.list.kind(*slot).is_users();
        if self.newest.first().is_none_or(is_users) {
            return Ok(None);
        }
        self.last_left_out(is_users, self.past.last_question)
    }

    /// The last provider's summary, unless the window has it.
    fn providers_summary(&self) -> Result<Option<Pick>, NeedsEarlierOps> {
        let summarizes = |slot: &Slot| self.router.traces[*slot].summarized.is_some();
        if self.newest.iter().any(summarizes) {
            return Ok(None);
        }
        self.last_left_out(summarizes, self.past.last_summary)
    }

    /// The last message of some kind that is left out and not compacted, whether it is the router's or `older`.
    fn last_left_out(
        &self,
        is_of_the_kind: impl Fn(&Slot) -> bool,
        older: Last<Landmark>,
    ) -> Result<Option<Pick>, NeedsEarlierOps> {
        match self.left_out.iter().copied().rfind(is_of_the_kind) {
            Some(slot) => Ok(Some(Pick::Slot(slot))),
            None if self.is_complete => Ok(None),
            None => Ok(older.get()?.filter(|landmark| landmark.born >= self.kept_from).map(Pick::Landmark)),
        }
    }

    /// The replies before the window that got a result at a position or later.
    fn answered_since(&self, since: Position) -> Result<Vec<Slot>, NeedsEarlierOps> {
        // A result that found no call here may have one before the router's first message.
        if self.past.has_events && self.router.last_orphan >= Some(since) {
            return Err(NeedsEarlierOps);
        }
        let older = self.compacted.iter().chain(&self.left_out).copied();
        Ok(older.filter(|slot| self.router.traces[*slot].answered >= Some(since)).collect())
    }

    fn born(&self, pick: Pick) -> Position {
        match pick {
            Pick::Slot(slot) => self.router.traces[slot].born,
            Pick::Landmark(landmark) => landmark.born,
        }
    }

    fn turn_starts(&self) -> HashMap<Position, usize> {
        let Router { list, traces, .. } = self.router;
        let starts_a_turn =
            |slot: Slot| list.kind(slot).is_users() && self.newest.binary_search(&slot).is_ok();
        let counted = list.visible().rev().zip(1..).filter(|(slot, _)| starts_a_turn(*slot));
        counted.map(|(slot, count)| (traces[slot].born, count)).collect()
    }
}

impl Window {
    /// Chooses among a router's messages and those before them.
    pub fn choose(router: &Router, past: &Past, options: ContextOptions) -> Result<Self, NeedsEarlierOps> {
        let candidates = Candidates::of(router, past, options.last)?;
        let question = candidates.question()?;
        let is_cut = candidates.left_out.len() > question.iter().len();
        let start = match candidates.newest.first() {
            _ if !is_cut => candidates.kept_from,
            Some(first) => router.traces[*first].born,
            None => Position::MAX,
        };
        // Results that came in the window's first message belong to the turn before it, and are left out with that.
        let news_since = if is_cut { start.plus(1) } else { start };
        let answered_late = candidates.answered_since(news_since)?;

        let mut picks = Vec::new();
        picks.extend(past.prompt.iter().map(|landmark| (Pick::Landmark(*landmark), Purpose::Prompt)));
        picks.extend(candidates.prompt.iter().map(|slot| (Pick::Slot(*slot), Purpose::Prompt)));
        picks.extend(candidates.compaction.map(|pick| (pick, Purpose::Compaction)));
        picks.extend(candidates.providers_summary()?.map(|pick| (pick, Purpose::ProvidersSummary)));
        let preamble_len = picks.len();
        picks.extend(question.map(|pick| (pick, Purpose::Conversation)));
        picks.extend(
            answered_late.into_iter().map(|slot| (Pick::Slot(slot), Purpose::LateResults(news_since))),
        );
        picks[preamble_len..].sort_by_key(|(pick, _)| candidates.born(*pick));
        picks.extend(candidates.newest.iter().map(|slot| (Pick::Slot(*slot), Purpose::Conversation)));

        let mut window = Self {
            picks,
            options,
            is_cut,
            masked_by: Position::ZERO,
            results: router.results[router.results.partition_point(|result| result.position < start)..]
                .to_vec(),
            ended_runs: router.ended_runs.clone(),
            preamble: HashSet::default(),
            turn_starts: HashMap::default(),
        };
        if options.max_tokens.is_some() {
            window.preamble =
                window.picks[..preamble_len].iter().map(|(pick, _)| candidates.born(*pick)).collect();
            window.turn_starts = candidates.turn_starts();
        }
        Ok(window)
    }

    pub fn masked_by(self, position: Position) -> Self {
        Self { masked_by: position, ..self }
    }

    /// The router's messages that it needs, oldest first.
    pub fn slots(&self) -> Vec<Slot> {
        let slot = |(pick, _): &(Pick, Purpose)| if let Pick::Slot(slot) = pick { Some(*slot) } else { None };
        let mut slots: Vec<_> = self.picks.iter().filter_map(slot).collect();
        slots.sort_unstable();
        // One reply may be sent both for its summary and for its results.
        slots.dedup();
        slots
    }

    /// The older messages that it needs.
    pub fn landmarks(&self) -> Vec<Landmark> {
        let landmark =
            |(pick, _): &(Pick, Purpose)| if let Pick::Landmark(it) = pick { Some(*it) } else { None };
        self.picks.iter().filter_map(landmark).collect()
    }

    /// Puts the messages of its landmarks, and then of its slots, in the order in which they are sent.
    pub(super) fn arrange<'m, M>(&self, messages: &[&'m M]) -> Vec<(&'m M, Purpose)> {
        let slots = self.slots();
        let (older, own) = messages.split_at(self.landmarks().len().min(messages.len()));
        let mut older = older.iter();
        let mut arranged = Vec::new();
        for (pick, purpose) in &self.picks {
            let message = match pick {
                Pick::Landmark(_) => older.next(),
                Pick::Slot(slot) => own.get(slots.partition_point(|other| other < slot)),
            };
            arranged.extend(message.map(|message| (*message, *purpose)));
        }
        arranged
    }
}
