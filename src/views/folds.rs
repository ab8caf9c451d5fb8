//! Reading a projection: its newest checkpoint, then the tail.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Views;
use crate::error::Result;
use crate::event::Position;
use crate::log::History;
use crate::projection::Projection;

impl Views {
    /// The projection as of `last`. It is checkpointed once the tail outweighs the last snapshot, so the bytes
    /// written for checkpoints never outgrow the log.
    pub fn project<P>(&self, history: &mut History, last: Position) -> Result<P>
    where
        P: Projection + Serialize + DeserializeOwned,
    {
        let view = (P::NAME, P::VERSION);
        let restored = self.restore(history, view, last)?.and_then(|checkpoint| {
            let state: P = serde_json::from_slice(&checkpoint.state).ok()?;
            Some((state, checkpoint.at.position, checkpoint.state.len() as u64))
        });
        let (mut state, after, snapshot_bytes) = restored.unwrap_or_default();
        let mut tail_bytes = 0;
        history.replay(after, last, |record| {
            tail_bytes += record.event.as_json().len() as u64;
            state.apply(&record);
        })?;
        if last == history.end()
            && tail_bytes >= self.checkpoint_bytes.max(snapshot_bytes)
            && let Ok(snapshot) = serde_json::to_vec(&state)
            && let Some(desk) = self.desk(&history.conversation)
        {
            let _ = desk.save(view, history.tip.end, snapshot);
        }
        Ok(state)
    }

    /// Whether the conversation's checkpoint of a projection, if it has one, equals a replay.
    pub fn checkpoint_is_true<P>(&self, history: &mut History) -> Result<bool>
    where
        P: Projection + DeserializeOwned + PartialEq,
    {
        let stored = self.stored(&history.conversation, (P::NAME, P::VERSION));
        let Some(checkpoint) = stored.filter(|checkpoint| checkpoint.at.position <= history.end()) else {
            return Ok(true);
        };
        let mut replayed = P::default();
        history.replay(Position::ZERO, checkpoint.at.position, |record| replayed.apply(&record))?;
        Ok(serde_json::from_slice::<P>(&checkpoint.state).ok().is_none_or(|state| state == replayed))
    }
}
