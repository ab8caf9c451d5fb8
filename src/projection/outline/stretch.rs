//! Routes the newest ops of a conversation, and notes the positions behind each message.

use foldhash::HashSet;

use super::deltas::StreamedRounds;
use super::ops::{MessageOps, RepeatedOp};
use super::overview::{Overview, Past};
use super::selection::EffectSpan;
use super::versions::LastVersions;
use crate::event::{Key, Position};
use crate::projection::routing::{Miss, Router};

/// The routing of the ops from some position on. The messages that they made are exactly those of a full replay.
#[derive(Debug)]
pub(crate) struct Outline {
    pub router: Router,
    /// In the order of the log.
    pub(super) spans: Vec<EffectSpan>,
    versions: LastVersions,
    rounds: StreamedRounds,
    /// The ops that may have acted on a message before it, in the order of the log.
    pub(super) misses: Vec<(Position, Miss)>,
    /// It has the messages that were made at this position or later.
    pub(super) start: Position,
    pub(super) at: Position,
    /// `None` if the overview that it was given is too old to tell.
    pub(super) past: Option<Past>,
}

/// The event at this position refers to something from before the outline's start.
struct ReachesBack(Position);

impl Outline {
    /// Routes the ops of all events after `after` and up to `at`.
    ///
    /// `overview` is one of any position up to `at`, the later the better. `introduced_earlier` says whether an event
    /// up to `after` may have introduced a key.
    pub fn of<'a>(
        pages: impl IntoIterator<Item = &'a MessageOps>,
        after: Position,
        at: Position,
        overview: &Overview,
        mut introduced_earlier: impl FnMut(Key) -> bool,
    ) -> Self {
        let ops = Vec::from_iter(pages.into_iter().flat_map(|page| &page.0).take_while(|op| op.first <= at));
        let mut rest = &ops[..];
        let mut start = after.next();
        // The keys of the ops that were given, and that a fresh start has left behind.
        let mut left_behind = HashSet::default();
        loop {
            let missed = |key| left_behind.contains(&key) || introduced_earlier(key);
            let position = match Self::route(rest, start, at, overview, missed) {
                Ok(outline) => return outline,
                Err(ReachesBack(position)) => position,
            };
            // What that event did to the messages so far is not known, but those made after it owe it nothing. No op is
            // routed twice, so any number of fresh starts takes linear time.
            let (passed, later) = rest.split_at(rest.partition_point(|op| op.first <= position));
            assert!(!passed.is_empty(), "each fresh start is further on");
            left_behind.extend(passed.iter().flat_map(|op| op.op.introduced_keys()));
            rest = later;
            start = position.next();
        }
    }

    /// The outline of the ops from `start` on, unless one of them depends on those that it `missed`.
    fn route(
        ops: &[&RepeatedOp],
        start: Position,
        at: Position,
        overview: &Overview,
        mut missed: impl FnMut(Key) -> bool,
    ) -> Result<Self, ReachesBack> {
        let mut outline = Self {
            router: Router::default(),
            spans: Vec::new(),
            versions: LastVersions::default(),
            rounds: StreamedRounds::default(),
            misses: Vec::new(),
            start,
            at,
            past: None,
        };
        let (in_the_overview, since) = ops.split_at(ops.partition_point(|op| op.first <= overview.at));
        outline.route_more(in_the_overview, &mut missed)?;
        // The overview has counted these messages too. What it has beyond them precedes the outline, and still does at
        // the end, since an op that hid any of that would reach back. If it ends before the outline starts, nothing is
        // known of the events between.
        if start <= overview.at.next() {
            outline.past = Some(overview.before(start, outline.router.list.len() as u64));
        }
        outline.route_more(since, &mut missed)?;
        Ok(outline)
    }

    fn route_more(
        &mut self,
        ops: &[&RepeatedOp],
        mut missed: impl FnMut(Key) -> bool,
    ) -> Result<(), ReachesBack> {
        for repeated in ops {
            debug_assert!(repeated.first >= self.start);
            if !self.is_whole() && self.router.depends_on_the_past(repeated.op, &mut missed) {
                return Err(ReachesBack(repeated.first));
            }
            if !self.is_whole() {
                self.misses
                    .extend(self.router.miss(repeated.op).map(|miss| (repeated.last().min(self.at), miss)));
            }
            // Only edits and deltas are repeated, and each goes where the first does.
            let (first, last) = (repeated.first, repeated.last().min(self.at));
            self.router.route(first, repeated.op, |slot, effect| {
                self.spans.push(EffectSpan { first, last, slot, effect, is_superseded: false });
                self.versions.note(repeated.op, &mut self.spans);
                self.rounds.note(repeated.op, &mut self.spans);
            });
        }
        Ok(())
    }

    /// Whether it reaches back to the start of the conversation.
    pub fn is_whole(&self) -> bool {
        self.start == Position::ZERO.next()
    }
}
