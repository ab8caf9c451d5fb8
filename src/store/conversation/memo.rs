//! What a caller has worked out of a conversation, kept in memory for its next call.
//!
//! The store does not know what a memo holds, and may drop it at any time. Its owner checks it against the log.

use std::any::Any;
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handle::Conversation;
use crate::error::Result;

impl Conversation {
    /// Gives `work` the memo that it made the last time, if that is still there, and keeps the one that it gives with
    /// its size in bytes. The calls for one conversation take turns.
    pub(crate) fn with_memo<T: Any + Send>(
        &self,
        work: impl FnOnce(Option<T>) -> Result<(T, usize)>,
    ) -> Result<()> {
        let engine = self.engine()?;
        let empty = || Ok::<_, Infallible>((Arc::new(Mutex::new(None)), 0));
        let Ok(slot) = engine.memos.get_or(self.whole_id().clone(), empty);
        let mut held = slot.lock();
        let (memo, bytes) = work(held.take().and_then(|memo| memo.downcast().ok()).map(|memo| *memo))?;
        *held = Some(Box::new(memo));
        // The largest memos save the most, so none may weigh too much to be kept.
        engine.memos.put(self.whole_id().clone(), slot.clone(), bytes.min(engine.options.cache_bytes / 16));
        Ok(())
    }
}
