//! One conversation as of one tip, with the lines that it inherits.

use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::thread::{self, available_parallelism};

use super::{Lines, Link, Log, Origin, Tip};
use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Event, Position, Record};

/// Reads a conversation's lines by position. It keeps the last block, so reading in order is cheap.
#[derive(Clone)]
pub(crate) struct History {
    log: Arc<dyn Log>,
    pub conversation: ConversationId,
    pub tip: Tip,
    /// The conversation and its ancestors, each with the position that its own lines follow.
    lineage: Vec<(ConversationId, Position)>,
    /// The last that was read.
    block: Option<Block>,
}

/// Lines, and the last position up to which they are this conversation's.
type Block = (Arc<Lines>, Position);

impl History {
    pub fn open(log: &Arc<dyn Log>, conversation: &ConversationId) -> Result<Option<Self>> {
        log.tip(conversation)?.map(|tip| Self::at_tip(log, conversation, tip)).transpose()
    }

    pub fn at_tip(log: &Arc<dyn Log>, conversation: &ConversationId, tip: Tip) -> Result<Self> {
        let (mut lineage, mut origin) = (vec![(conversation.clone(), tip.base())], tip.origin.clone());
        while let Origin::Fork { parent, .. } = origin {
            // Comparing with the entry half way back finds a circle within twice its length.
            let is_new = lineage[lineage.len() / 2].0 != parent;
            let Some(tip) = log.tip(&parent)?.filter(|_| is_new) else {
                let reason = format!("its ancestor `{parent}` is missing");
                return Err(Damage::new(Path::new("the log"), None, reason).of(conversation).into());
            };
            lineage.push((parent, tip.base()));
            origin = tip.origin;
        }
        Ok(Self { log: log.clone(), conversation: conversation.clone(), tip, lineage, block: None })
    }

    /// What a fork of this conversation at `position` starts from.
    pub fn forked(mut self, child: &ConversationId, position: Position) -> Result<Self> {
        let origin = Origin::Fork { parent: self.conversation.clone(), position };
        self.tip = Tip { end: self.link_at(position)?, origin, line_bytes: 0, ..self.tip };
        self.lineage.insert(0, (child.clone(), position));
        Ok(Self { conversation: child.clone(), block: None, ..self })
    }

    /// Lets go of the last block, for a history that is kept.
    pub fn without_lines(self) -> Self {
        Self { block: None, ..self }
    }

    pub fn end(&self) -> Position {
        self.tip.end.position
    }

    /// The position that the first readable line follows: 0, unless the conversation was erased.
    pub fn floor(&self) -> Position {
        if self.tip.is_erased() { self.tip.base() } else { Position::ZERO }
    }

    /// The conversation itself, then its parent, and so on.
    pub fn lineage(&self) -> impl Iterator<Item = &ConversationId> {
        self.lineage.iter().map(|(conversation, _)| conversation)
    }

    /// The conversation that a position was written to, and the last position that this one has from it.
    pub fn owner(&self, position: Position) -> Result<(&ConversationId, Position)> {
        let mut last = self.end();
        for (conversation, base) in &self.lineage {
            if position > *base {
                return Ok((conversation, last));
            }
            last = last.min(*base);
        }
        Err(Error::Erased(self.conversation.clone()))
    }

    /// The stored lines around a position from 1 to the end. The caller means to read on up to `last`.
    pub fn lines(&mut self, position: Position, last: Position) -> Result<&Arc<Lines>> {
        let block = match (self.has_loaded(position), self.block.take()) {
            (true, Some(block)) => block,
            _ => {
                let (owner, end) = self.owner(position)?;
                let lines = self.log.read(owner, position, last.min(end))?;
                let end = end.min(lines.end.position);
                (lines, end)
            }
        };
        Ok(&self.block.insert(block).0)
    }

    pub fn line(&mut self, position: Position, last: Position) -> Result<&str> {
        self.lines(position, last)?;
        self.loaded(position)
    }

    fn loaded(&self, position: Position) -> Result<&str> {
        self.block.as_ref().and_then(|(lines, _)| lines.get(position)).ok_or_else(|| {
            let reason = format!("position {position} is missing");
            Damage::new(Path::new("the log"), None, reason).of(&self.conversation).into()
        })
    }

    pub fn record(&mut self, position: Position, last: Position) -> Result<Record> {
        self.lines(position, last)?;
        Ok(Record { position, event: Event::from_stored(&self.conversation, self.loaded(position)?) })
    }

    /// Calls `each` with the records after `after`, up to and including `last`.
    ///
    /// If they are many, a second thread fetches and decodes the next blocks meanwhile. Where that thread gives
    /// up, this one reads on, and so meets the error itself.
    pub fn replay(&mut self, after: Position, last: Position, mut each: impl FnMut(Record)) -> Result<()> {
        const RECORDS_WORTH_A_THREAD: u64 = 1500;
        static HAS_CORES: LazyLock<bool> =
            LazyLock::new(|| available_parallelism().is_ok_and(|it| it.get() > 1));
        thread::scope(|scope| {
            let ahead = (last.since(after) >= RECORDS_WORTH_A_THREAD && *HAS_CORES).then(|| {
                let ((sender, receiver), history) = (mpsc::sync_channel(2), self.clone());
                let read = move || history.blocks(after, last).try_for_each(|block| sender.send(block));
                let _ = thread::Builder::new().name("chatledger-read".into()).spawn_scoped(scope, read);
                receiver
            });
            (after.get() + 1..=last.get()).map(Position::from).try_for_each(|position| {
                if let Some(ahead) = ahead.as_ref().filter(|_| !self.has_loaded(position)) {
                    self.block = ahead.iter().find(|(_, end)| position <= *end);
                }
                self.record(position, last).map(&mut each)
            })
        })
    }

    /// The blocks that hold the records after `after`, up to `last` or the first error.
    fn blocks(mut self, mut after: Position, last: Position) -> impl Iterator<Item = Block> {
        std::iter::from_fn(move || {
            (after < last).then(|| self.lines(after.next(), last).ok())??;
            self.block.take().filter(|(_, end)| after < *end).inspect(|(_, end)| after = *end)
        })
    }

    fn has_loaded(&self, position: Position) -> bool {
        self.block.as_ref().is_some_and(|(lines, end)| lines.start.position < position && position <= *end)
    }

    /// The chain at a position from 0 to the end.
    pub fn link_at(&mut self, position: Position) -> Result<Link> {
        if position >= self.end() {
            return Ok(self.tip.end);
        }
        Ok(self.lines(position.next(), position.next())?.link_at(position))
    }
}
