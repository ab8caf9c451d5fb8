//! Holds a conversation's stored index against a replay of the log.

use super::chunk::{Chunk, IdHash};
use super::chunk_file::{AppendState, ChunkFile};
use super::index::{ConversationIndex, VIEW};
use super::span::FamilySpan;
use crate::error::Result;
use crate::event::{FamilyKey, Position, Record};
use crate::log::{History, bytes};
use crate::projection::{MessageOps, OpenMessages, Outline, Overview};
use crate::views::checkpoint::Age;
use crate::views::directory::Views;

impl ConversationIndex {
    /// Whether the conversation's checkpointed index equals a replay. What cannot be read, or would not be used, is
    /// no problem.
    pub fn checkpoint_is_true(views: &Views, history: &mut History) -> Result<bool> {
        let usable = history.floor().next().max(history.tip.marks.redaction)..=history.end();
        let files = match views.checkpoint(&history.conversation, VIEW, Age::Latest) {
            Some(checkpoint) if usable.contains(&checkpoint.at.position) => bytes::decode(&checkpoint.state),
            _ => None,
        };
        let files: Vec<ChunkFile> = files.unwrap_or_default();

        let mut state = AppendState::default();
        let mut ops = MessageOps::default();
        let mut overviews = Vec::new();
        let mut after = history.floor();
        for file in files {
            if file.after != after || !history.contains(file.end)? {
                return Ok(false);
            }
            let mut replayed = Chunk::after(after);
            let mut spans = file.spans(views).ok().map(SpanCheck::new);
            let mut is_true = true;
            history.replay(after, file.end.position, |Record { position, event }| {
                state.rules.apply(event.body());
                state.note(*position, event);
                replayed.push(IdHash::of(views.log.id(), event.id()), &mut state.id_clock, event);
                if let (Some(spans), Some((key, sequence))) = (&mut spans, event.body().sequence()) {
                    is_true &= spans.cover(*position, &key, sequence);
                }
            })?;
            let mut replayed = replayed.parts;
            replayed.entries.sort_unstable();
            is_true &= file.entries(views).ok().is_none_or(|entries| entries == replayed.entries);
            is_true &= file.times(views).ok().is_none_or(|times| times == replayed.times);
            is_true &= file.key_changes(views).ok().is_none_or(|keys| keys.iter().eq(replayed.keys.iter()));
            is_true &= file.ops(views).ok().is_none_or(|ops| ops == replayed.ops);
            overviews.extend(file.overview(views.into()).ok().zip(file.open_messages(views).ok()));
            ops.append(replayed.ops);
            is_true &= file.state(views).ok().is_none_or(|stored| stored == state);
            if !is_true {
                return Ok(false);
            }
            after = file.end.position;
        }
        let is_true = |(stored, open): &(Overview, OpenMessages)| {
            let whole = Outline::of([&ops], Position::ZERO, stored.at, &Overview::default(), |_| false);
            whole.overview().as_ref() == Some(stored) && whole.open_messages(open).as_ref() == Some(open)
        };
        Ok(overviews.iter().all(is_true))
    }
}

/// Checks stored spans against events, which must come in order. Where spans are cut depends on when checkpoints
/// were written, so they need not equal a replay's.
struct SpanCheck {
    /// Those that have not begun, last first.
    later: Vec<FamilySpan>,
    begun: Vec<FamilySpan>,
}

impl SpanCheck {
    fn new(mut spans: Vec<FamilySpan>) -> Self {
        spans.reverse();
        Self { later: spans, begun: Vec::new() }
    }

    fn cover(&mut self, position: Position, key: &FamilyKey, sequence: u64) -> bool {
        self.begun.retain(|span| position <= span.last);
        self.begun.extend(self.later.pop_if(|span| span.first <= position));
        self.begun.iter().any(|span| span.may_be_of(key) && span.may_hold(sequence))
    }
}
