//! One conversation as of one tip, with the lines that it inherits.
//!
//! A fork stores only its own lines, and those before them lie with its ancestors. A [`History`] hides that: it reads
//! any position, and looks up ancestors only when a read reaches back to them.

use std::borrow::Cow;
use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::thread::{self, available_parallelism};

use super::chain::{Link, Marks, Origin, Tip};
use super::interface::Log;
use super::lines::Lines;
use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Event, Position, Record};
use crate::scope::Scope;

/// Reads a conversation's lines by position. It keeps the last block, so reading in order is cheap.
#[derive(Clone)]
pub(crate) struct History {
    log: Arc<dyn Log>,
    pub conversation: ConversationId,
    pub tip: Tip,
    /// The conversation itself, and then those ancestors that were needed so far.
    owners: Vec<Owner>,
    block: Option<Block>,
}

/// A conversation whose own lines make up one stretch of a history.
#[derive(Clone)]
pub(crate) struct Owner {
    pub conversation: ConversationId,
    /// The stretch follows this position.
    pub base: Position,
    pub last: Position,
    pub marks: Marks,
    origin: Origin,
}

#[derive(Clone)]
struct Block {
    lines: Arc<Lines>,
    /// Lines beyond this position are an ancestor's alone.
    last: Position,
}

impl Owner {
    fn new(conversation: &ConversationId, tip: &Tip, last: Position) -> Self {
        Self {
            conversation: conversation.clone(),
            base: tip.base(),
            last,
            marks: tip.marks,
            origin: tip.origin.clone(),
        }
    }
}

impl History {
    /// Whatever the log has of a conversation, be it only a tombstone.
    pub fn open(log: &Arc<dyn Log>, conversation: &ConversationId) -> Result<Option<Self>> {
        Ok(log.tip(conversation)?.map(|tip| Self::at_tip(log, conversation, tip)))
    }

    /// The history of a conversation that has events to show. Views start here, and so never meet a tombstone.
    pub fn open_live(log: &Arc<dyn Log>, conversation: &ConversationId) -> Result<Self> {
        match log.tip(conversation)? {
            Some(tip) if tip.is_live() => Ok(Self::at_tip(log, conversation, tip)),
            Some(tip) if tip.is_erased() => Err(Error::Erased(conversation.clone())),
            _ => Err(Error::NotFound(conversation.clone())),
        }
    }

    pub fn at_tip(log: &Arc<dyn Log>, conversation: &ConversationId, tip: Tip) -> Self {
        let owners = vec![Owner::new(conversation, &tip, tip.end.position)];
        Self { log: log.clone(), conversation: conversation.clone(), tip, owners, block: None }
    }

    /// What a fork of this conversation at `position` starts from.
    pub fn forked(mut self, child: &ConversationId, position: Position) -> Result<Self> {
        let tip = Tip {
            end: self.link_at(position)?,
            origin: Origin::Fork { parent: self.conversation, position },
            quiet_since: None,
            copied_from: None,
            marks: Marks { floor: self.tip.marks.floor, ..Marks::default() },
            line_bytes: 0,
            stamp: self.tip.stamp,
        };
        Ok(Self::at_tip(&self.log, child, tip))
    }

    pub fn end(&self) -> Position {
        self.tip.end.position
    }

    /// The position that the first visible line follows: 0, unless the conversation was erased or deleted.
    pub fn floor(&self) -> Position {
        self.tip.floor()
    }

    /// The position after which to go on, for a reader that has come as far as `after`. Whoever has seen some of a
    /// conversation that was since deleted is told so, by its tombstone.
    pub fn resume_after(&self, after: Position) -> Position {
        let has_seen_some = after > Position::ZERO && !self.tip.is_erased();
        after.max(if has_seen_some { self.floor().previous() } else { self.floor() })
    }

    /// Whether the line at a position may name another conversation: an inherited one does, and a fork's first.
    fn may_name_another(&self, position: Position) -> bool {
        matches!(self.tip.origin, Origin::Fork { .. }) && position <= self.tip.base().next()
    }

    /// Whether it descends from a conversation outside a scope, and still shows what it got from there.
    pub fn comes_from_outside(&self, scope: &Scope) -> Result<bool> {
        let mut origin = self.tip.origin.clone();
        let mut visited = HashSet::new();
        while let Origin::Fork { parent, position } = origin
            && !scope.is_whole_store()
            && self.floor() <= position
            && visited.insert(parent.clone())
        {
            if !scope.contains(&parent) {
                return Ok(true);
            }
            origin = self.log.tip(&parent)?.map(|tip| tip.origin).unwrap_or_default();
        }
        Ok(false)
    }

    /// A line as a scope is [shown](Scope::show) it.
    pub fn line_in(&mut self, scope: &Scope, position: Position, last: Position) -> Result<Cow<'_, str>> {
        if scope.is_whole_store() || !self.may_name_another(position) {
            return self.line(position, last).map(Cow::Borrowed);
        }
        let conversation = self.conversation.clone();
        Ok(scope.show_line(&conversation, self.line(position, last)?))
    }

    /// The conversation that a position from 1 on was written to.
    pub fn owner(&mut self, position: Position) -> Result<&Owner> {
        loop {
            let number = self.owners.partition_point(|owner| owner.base >= position);
            if number < self.owners.len() {
                return Ok(&self.owners[number]);
            }
            let earlier = self.owner_before(&self.owners[number - 1])?;
            self.owners.push(earlier);
        }
    }

    /// Who owns the line just before a stretch. That is the parent, unless it too inherited that line.
    fn owner_before(&self, later: &Owner) -> Result<Owner> {
        let mut owner = later.clone();
        let mut visited = HashSet::new();
        while owner.base >= later.base {
            let Origin::Fork { parent, .. } = &owner.origin else {
                return Err(Error::Erased(owner.conversation));
            };
            owner = match self.log.tip(parent)? {
                Some(tip) if visited.insert(parent.clone()) => Owner::new(parent, &tip, later.base),
                _ => return Err(self.damage(format!("its ancestor `{parent}` is missing"))),
            };
        }
        Ok(owner)
    }

    fn damage(&self, reason: String) -> Error {
        Damage::new(Path::new("the log"), None, reason).of(&self.conversation).into()
    }

    /// The stored lines around a position from 1 to the end. The caller means to read on up to `last`.
    pub fn lines(&mut self, position: Position, last: Position) -> Result<&Arc<Lines>> {
        let block = match self.block.take() {
            Some(block) if block.holds(position) => block,
            _ => self.fetch(position, last)?,
        };
        Ok(&self.block.insert(block).lines)
    }

    fn fetch(&mut self, position: Position, last: Position) -> Result<Block> {
        let Owner { conversation, last: owned, .. } = self.owner(position)?.clone();
        let lines = match self.log.read(&conversation, position, last.min(owned)) {
            // An ancestor's lines are freed only once this conversation has been deleted. The ancestor may be in use.
            Err(Error::NotFound(_)) => return Err(Error::NotFound(self.conversation.clone())),
            lines => lines?,
        };
        let block = Block { last: owned.min(lines.end.position), lines };
        if block.holds(position) {
            Ok(block)
        } else {
            Err(self.damage(format!("position {position} is missing")))
        }
    }

    pub fn line(&mut self, position: Position, last: Position) -> Result<&str> {
        Ok(self.lines(position, last)?.at(position))
    }

    pub fn record(&mut self, position: Position, last: Position) -> Result<Record> {
        self.lines(position, last)?;
        let Some(block) = &self.block else { unreachable!("the block was just loaded") };
        Ok(Record { position, event: Event::from_stored(&self.conversation, block.lines.at(position)) })
    }

    /// Calls `each` with the visible records after `after`, up to and including `last`.
    ///
    /// If they are many, a second thread fetches and decodes the next blocks meanwhile. Where that thread gives
    /// up, this one reads on, and so meets the error itself.
    pub fn replay(&mut self, after: Position, last: Position, mut each: impl FnMut(&Record)) -> Result<()> {
        const RECORDS_WORTH_A_THREAD: u64 = 1500;
        static HAS_CORES: LazyLock<bool> =
            LazyLock::new(|| available_parallelism().is_ok_and(|cores| cores.get() > 1));

        let after = after.max(self.floor());
        thread::scope(|scope| {
            let mut read_ahead = None;
            if last.since(after) >= RECORDS_WORTH_A_THREAD && *HAS_CORES {
                let (sender, receiver) = mpsc::sync_channel(2);
                let history = self.clone();
                let thread = thread::Builder::new().name("chatledger-read".into());
                read_ahead = thread
                    .spawn_scoped(scope, move || history.send_blocks(after, last, &sender))
                    .is_ok()
                    .then_some(receiver);
            }
            let conversation = self.conversation.clone();
            let mut current: Option<Record> = None;
            for position in (after.get() + 1..=last.get()).map(Position::from) {
                if let Some(blocks) = &read_ahead
                    && !self.block.as_ref().is_some_and(|block| block.holds(position))
                {
                    self.block = blocks.iter().find(|block| block.holds(position));
                }
                let record = match &mut current {
                    Some(record) => {
                        record.position = position;
                        record.event.become_stored(&conversation, self.line(position, last)?);
                        record
                    }
                    None => current.insert(self.record(position, last)?),
                };
                each(record);
            }
            Ok(())
        })
    }

    /// Calls `each` with the records at some positions, which must rise. Those that lie close are fetched together.
    pub fn read_each(&mut self, positions: &[Position], mut each: impl FnMut(Record)) -> Result<()> {
        const WIDEST_GAP: u64 = 16;
        for close in positions.chunk_by(|earlier, later| later.since(*earlier) <= WIDEST_GAP) {
            for position in close {
                each(self.record(*position, close[close.len() - 1])?);
            }
        }
        Ok(())
    }

    /// Sends the blocks that hold the records after `after`, up to `last` or the first error.
    fn send_blocks(mut self, mut after: Position, last: Position, sender: &mpsc::SyncSender<Block>) {
        while after < last
            && let Ok(block) = self.fetch(after.next(), last)
        {
            after = block.last;
            if sender.send(block).is_err() {
                return;
            }
        }
    }

    /// The chain at a position from the floor to the end. For one beyond the end, it gives the end.
    pub fn link_at(&mut self, position: Position) -> Result<Link> {
        if position >= self.end() {
            return Ok(self.tip.end);
        }
        Ok(self.lines(position.next(), position.next())?.link_at(position))
    }

    /// Whether the visible part of this history passes through a link.
    pub fn contains(&mut self, link: Link) -> Result<bool> {
        Ok(link.position >= self.floor() && self.link_at(link.position)? == link)
    }
}

impl Block {
    fn holds(&self, position: Position) -> bool {
        self.lines.start.position < position && position <= self.last
    }
}
