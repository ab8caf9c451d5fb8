//! Keeps a conversation up to date with a session that grows, at the cost of what has changed.
//!
//! It holds what [`sync`](super::sync) would work out anew each time. An update counts its own events as stored at
//! once, and the tracker is later shown the log. If that has more or fewer of the numbers that the update used, then an
//! event was refused or another process wrote at the same time, and the tracker is out of step for good.

use super::session::{Loader, Session};
use super::stored::Stored;
use super::sync::{Node, update};
use crate::error::Result;
use crate::event::Event;
use crate::import::writer::Writer;

#[derive(Default)]
pub(in crate::import) struct Tracker {
    stored: Stored,
    nodes: Vec<Node>,
    /// The last number that an update has used.
    last_written: Option<u64>,
    /// How many of the updates' events have yet to be read.
    unread: i64,
}

impl Tracker {
    /// Takes the conversation's next event.
    pub fn read(&mut self, event: &Event) {
        match Stored::number_of(event) {
            Some(number) if Some(number) <= self.last_written => self.unread -= 1,
            _ => self.stored.apply(event),
        }
    }

    /// Ask once all of the conversation has been read.
    pub fn is_in_step(&self) -> bool {
        self.unread == 0
    }

    /// Appends what the conversation lacks. The entries before `from` are those of the last call.
    pub fn sync<L: Loader>(
        &mut self,
        session: &mut Session<L>,
        from: usize,
        writer: &mut Writer<'_>,
    ) -> Result<()> {
        assert!(self.is_in_step() && from <= self.nodes.len());
        self.nodes.truncate(from);
        let before = self.stored.last_number;
        update(session, &mut self.stored, &mut self.nodes, writer)?;
        self.unread = (self.stored.last_number - before) as i64;
        self.last_written = Some(self.stored.last_number);
        Ok(())
    }
}
