//! Making the views again, and holding them against the log.

use super::audit::Problem;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::History;
use crate::projection::{Summary, Totals};
use crate::store::engine::Engine;
use crate::store::handle::Store;
use crate::views::ConversationIndex;

impl Store {
    /// Drops all views and makes the built-in ones again from the log. Your own projections are made on next use.
    pub fn rebuild(&self) -> Result<()> {
        let engine = self.engine()?;
        if engine.options.read_only {
            return Err(Error::read_only());
        }
        drop(engine.indexes.evict_all());
        engine.views.remove_all_checkpoints()?;
        each_history(engine, |history| {
            ConversationIndex::new(&history.conversation).advance(&engine.views, history)
        })?;
        engine.store_wide.rebuild(&engine.options.progress)
    }

    /// Compares the stored views with a replay, and gives those that differ. It writes nothing.
    ///
    /// A view that fails its checksum is no problem, since it is never used. Of your own projections' checkpoints,
    /// only the place in the chain can be checked.
    pub fn verify_views(&self) -> Result<Vec<Problem>> {
        let engine = self.engine()?;
        let views = &engine.views;
        let mut problems = Vec::new();
        let mut differs = |id: &ConversationId, view: &str| {
            let message = format!("{view} differs from a replay of the log; rebuild the views");
            problems.push(Problem::of(id, None, message));
        };
        each_history(engine, |mut history| {
            let id = history.conversation.clone();
            for name in views.stray_checkpoints(&id)? {
                differs(&id, &format!("the checkpoint `{name}`"));
            }
            if !ConversationIndex::checkpoint_is_true(views, &mut history)? {
                differs(&id, "its index");
            }
            if !views.checkpoint_is_true::<Summary>(&mut history)?
                || !views.checkpoint_is_true::<Totals>(&mut history)?
            {
                differs(&id, "its summary");
            }
            Ok(())
        })?;
        for difference in engine.store_wide.verify()? {
            differs(&difference.conversation, difference.what);
        }
        Ok(problems)
    }
}

/// Visits the conversations that have events, and reports the progress.
fn each_history(engine: &Engine, mut visit: impl FnMut(History) -> Result<()>) -> Result<()> {
    let mut tips = engine.log.tips()?;
    tips.retain(|(_, tip)| tip.is_live());
    let total_bytes = tips.iter().map(|(_, tip)| tip.line_bytes).sum();
    let mut done_bytes = 0;
    for (id, tip) in tips {
        done_bytes += tip.line_bytes;
        match visit(History::at_tip(&engine.log, &id, tip)) {
            // One that is removed meanwhile needs no views.
            Ok(()) | Err(Error::Erased(_) | Error::NotFound(_)) => {
                (engine.options.progress)(done_bytes, total_bytes)
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
