//! How large a store is.

use serde::Serialize;

use crate::error::{At, Result};
use crate::event::ConversationId;
use crate::store::engine::Engine;
use crate::store::handle::Store;

const LARGEST_SHOWN: usize = 10;

/// A store's sizes. Events that forks share count once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Stats {
    /// The conversations that have events.
    pub conversations: u64,
    /// Those that are erased.
    pub erased: u64,
    /// The events of the former.
    pub events: u64,
    /// The size of their lines, as in an export.
    pub line_bytes: u64,
    /// The space that the log takes.
    pub log_bytes: u64,
    /// About how much of that is deleted conversations', and waits to be freed.
    pub deleted_bytes: u64,
    /// The space that the views take.
    pub views_bytes: u64,
    /// The ten conversations with the most bytes of lines, largest first.
    pub largest: Vec<ConversationSize>,
}

/// The size of one conversation's own events.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ConversationSize {
    /// The conversation.
    pub conversation_id: ConversationId,
    /// How many they are.
    pub events: u64,
    /// The size of their lines.
    pub line_bytes: u64,
}

impl Store {
    /// Its sizes, and its largest conversations. It reads no events. A scope has no files of its own, so their sizes
    /// are 0 there.
    pub fn stats(&self) -> Result<Stats> {
        let mut stats = Stats::default();
        if self.scope.is_whole_store() {
            let Engine { log, views, .. } = &**self.engine()?;
            stats.log_bytes = log.stored_bytes()?;
            stats.deleted_bytes = log.reclaimable_bytes()?;
            stats.views_bytes = views.fs.size(&views.dir).at(&views.dir)?;
        }
        for (mut conversation_id, tip) in self.scoped(|engine| engine.log.census(&self.scope, Err))? {
            self.scope.shorten(&mut conversation_id);
            stats.erased += u64::from(tip.is_erased());
            if tip.is_live() {
                let size = ConversationSize {
                    conversation_id,
                    events: tip.own_events(),
                    line_bytes: tip.line_bytes,
                };
                stats.conversations += 1;
                stats.events += size.events;
                stats.line_bytes += size.line_bytes;
                stats.largest.push(size);
            }
        }
        stats.largest.sort_unstable_by(|a, b| {
            (b.line_bytes, &a.conversation_id).cmp(&(a.line_bytes, &b.conversation_id))
        });
        stats.largest.truncate(LARGEST_SHOWN);
        Ok(stats)
    }
}
