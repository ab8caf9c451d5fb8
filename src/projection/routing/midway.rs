//! What a router can be sure of when it has not seen the start of the conversation.
//!
//! Its messages are those of a full replay for as long as each op finds what it refers to, or refers to something
//! that never existed. An op that misses matters in one of two ways:
//!
//! | The op, and what it does not find | In a full replay it would have | So |
//! |---|---|---|
//! | A rewind, its message | Hidden all of this router's messages | The messages here are wrong |
//! | A new version, the old one | Made no new message | The messages here are wrong |
//! | A delta or a result, its message | Changed an earlier message | They are right, but not all that changed |
//!
//! An outline cares about the first two. Search, which must learn of every change, cares about all three.

use super::call_keys::CallKeys;
use super::op::Op;
use super::router::Router;
use crate::event::{Key, Position};
use crate::message::Placement;

/// An op that leaves a router's own messages right, but may have changed an earlier one.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Miss {
    /// A result or a decision that found no call.
    Result(CallKeys),
    /// An edit that found no message.
    Edit,
    /// A call of such a message.
    Call,
    /// A pop from that place on, which may take back a result that missed.
    Pop(Position),
}

impl Router {
    /// How `op` may act on a message that came before this router's first.
    pub fn miss(&self, op: Op) -> Option<Miss> {
        match op {
            Op::Settle { keys, made_at, .. } | Op::Review { keys, made_at } => {
                self.calls.find_open(keys, made_at, &self.list).is_none().then_some(Miss::Result(keys))
            }
            Op::Edit(key) | Op::End(key) | Op::Delta { alias: key, .. } => {
                (!self.list.knows(key)).then_some(Miss::Edit)
            }
            Op::Call { .. } => self.current.is_none().then_some(Miss::Call),
            Op::Pop(from) => Some(Miss::Pop(from)),
            _ => None,
        }
    }

    /// Whether the ops that it missed could change what `op` does to its own messages.
    ///
    /// `missed` says whether one of them may have introduced a key.
    pub fn depends_on_the_past(&self, op: Op, mut missed: impl FnMut(Key) -> bool) -> bool {
        let mut is_earlier = |key| !self.list.knows(key) && missed(key);
        match op {
            Op::Hide(key)
            | Op::HideFrom(key)
            | Op::HideAfter(key)
            | Op::Withdraw(key)
            | Op::KeepFrom(key) => is_earlier(key),
            Op::Pop(from) | Op::KeepSince(from) => self.first_position.is_none_or(|first| from < first),
            Op::Write { stream: Some(alias), .. } if self.list.knows(alias) => false,
            Op::Write { stream: Some(alias), .. } if is_earlier(alias) => true,
            Op::Write { placement: Placement::Replaces, id, .. } => is_earlier(id),
            // The piece before it may be the last thing that was missed.
            Op::Write { placement: Placement::Continues, .. } => self.traces.is_empty(),
            Op::InRun(run) => !self.ended_runs.contains(&run) && missed(Key::of_run_end(run)),
            // If an earlier message makes this call, it is nearer than the one that waits here.
            Op::Call { keys, .. } => {
                self.current.is_none() && self.calls.nearest_open(keys, &self.list).is_some()
            }
            _ => false,
        }
    }

    pub(super) fn note_doubt(&mut self, position: Position, op: Op, last_doubt: Position) {
        match op {
            // This doubt is so common, and so seldom founded, that its reader is told what to look up.
            Op::Write { placement: Placement::Replaces, stream: None, id, .. } if !self.list.knows(id) => {
                self.taken_for_new.push((position, id));
            }
            _ if self.is_in_doubt(op, last_doubt) => self.last_doubt = Some(position),
            _ => {}
        }
    }

    /// Whether `op` might change any message, its own or an earlier one, in a way that it cannot tell. `last_doubt` is
    /// the position of the last op of which that was true.
    fn is_in_doubt(&self, op: Op, last_doubt: Position) -> bool {
        match op {
            // These matter to a context, and change no message.
            Op::InRun(_) | Op::KeepFrom(_) | Op::KeepSince(_) => false,
            Op::Edit(key) | Op::End(key) | Op::Delta { alias: key, .. } => !self.list.knows(key),
            Op::Settle { .. } | Op::Review { .. } => self.miss(op).is_some(),
            // It takes back whatever that op did.
            Op::Pop(from) if from <= last_doubt => true,
            _ => self.depends_on_the_past(op, |_| true),
        }
    }
}
