//! Bytes that an adapter has made of a conversation, so that its next process need not make them again.
//!
//! A memo is a checkpoint whose state the store cannot read. So it is encrypted like one, goes with a deletion or a
//! redaction, and is given only to a history that passes through the link at which it was made.

use super::checkpoint::{Age, Checkpoint};
use super::directory::Views;
use super::snapshots::{Restored, View};
use crate::error::Result;
use crate::event::Position;
use crate::log::History;

fn view(version: u32) -> View {
    View { name: "chatledger.memo", version }
}

impl Views {
    /// The memo and its position, if that is at or before `last`.
    pub fn memo(
        &self,
        history: &mut History,
        version: u32,
        last: Position,
    ) -> Result<Option<(Position, Vec<u8>)>> {
        let read = |Checkpoint { at, state, .. }, _| Some(Restored { at, state });
        Ok(self.restore(history, view(version), last, read)?.map(|memo| (memo.at.position, memo.state)))
    }

    /// Replaces the memo by one that was made of the history up to `last`. A failure to write it is only a warning.
    pub fn keep_memo(
        &self,
        history: &mut History,
        version: u32,
        last: Position,
        bytes: Vec<u8>,
    ) -> Result<()> {
        // What was made before a deletion is of lines that are gone.
        if last <= history.floor() {
            return Ok(());
        }
        let at = history.link_at(last)?;
        self.report_unwritten(self.checkpoint_writer(&history.conversation, last).and_then(|writer| {
            writer.map_or(Ok(()), |writer| writer.save(view(version), Age::Latest, at, bytes))
        }));
        Ok(())
    }
}
