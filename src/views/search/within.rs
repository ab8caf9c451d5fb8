//! A search in some conversations, such as those of a scope, which should cost what those hold and not the store.
//!
//! | They are | The search |
//! |---|---|
//! | Small | reads them from the log, and never opens the index |
//! | Larger | asks the index, and reads their own part of its backlog |
//!
//! The second way gets slower as the backlog grows. So once such searches have spent on it as much as indexing it would
//! cost, the next one does that. No first search then pays for the whole store, and a busy process soon has its index.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::backlog::{SearchBacklog, StaleConversation};
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::Tip;
use crate::views::directory::Views;
use crate::views::listing::Listing;

/// Reading this much takes about as long as opening the index and checking it against the log.
const MOST_EVENTS_TO_READ: u64 = 2048;
const MOST_BYTES_TO_READ: u64 = 1 << 20;
/// Passing over a conversation in the backlog takes about as long as reading this many bytes of lines.
const BYTES_PER_LOOK: u64 = 512;

/// The conversations to search.
pub(crate) struct Within {
    pub(super) conversations: Vec<ConversationId>,
    /// If they are small, all of them as the backlog of an empty index.
    pub(super) unindexed: Option<SearchBacklog>,
}

/// A backlog in which nothing of these conversations is indexed.
fn unindexed(tips: Vec<(ConversationId, Tip)>) -> SearchBacklog {
    let changes =
        tips.into_iter().map(|(conversation, tip)| StaleConversation { conversation, tip, before: None });
    SearchBacklog { changes: changes.collect(), retries: Vec::new(), now: None }
}

impl Within {
    pub fn of_tips(mut tips: Vec<(ConversationId, Tip)>) -> Self {
        tips.retain(|(_, tip)| tip.is_live());
        let events: u64 = tips.iter().map(|(_, tip)| tip.end.position.since(tip.floor())).sum();
        let bytes: u64 = tips.iter().map(|(_, tip)| tip.line_bytes).sum();
        let is_small = events <= MOST_EVENTS_TO_READ && bytes <= MOST_BYTES_TO_READ;
        let conversations = tips.iter().map(|(conversation, _)| conversation.clone()).collect();
        Self { conversations, unindexed: is_small.then(|| unindexed(tips)) }
    }

    pub fn of_listings(views: &Views, listings: Vec<Listing>) -> Result<Self> {
        let events: u64 = listings.iter().map(|listing| listing.position.get()).sum();
        let conversations = Vec::from_iter(listings.into_iter().map(|listing| listing.conversation_id));
        if events > MOST_EVENTS_TO_READ {
            return Ok(Self { conversations, unindexed: None });
        }
        tips_of(views, &conversations).map(Self::of_tips)
    }

    /// All of them as a backlog, however large, for a search that cannot use the index.
    pub(super) fn backlog_of(views: &Views, conversations: &[ConversationId]) -> Result<SearchBacklog> {
        tips_of(views, conversations).map(unindexed)
    }
}

fn tips_of(views: &Views, conversations: &[ConversationId]) -> Result<Vec<(ConversationId, Tip)>> {
    let mut tips = Vec::new();
    for conversation in conversations {
        tips.extend(views.log.tip(conversation)?.map(|tip| (conversation.clone(), tip)));
    }
    Ok(tips)
}

/// How many bytes of lines this process's searches have read, in place of indexing the backlog.
#[derive(Default)]
pub(super) struct Detours(AtomicU64);

impl Detours {
    /// Whether a search in these conversations should index the whole backlog first. If not, its detour is counted.
    pub fn justify_indexing(&self, backlog: &SearchBacklog, within: &[ConversationId]) -> bool {
        let within = HashSet::<_>::from_iter(within);
        let (mut own_bytes, mut all_bytes) = (0, 0);
        for StaleConversation { conversation, tip, before } in &backlog.changes {
            let bytes = tip.line_bytes.saturating_sub(before.as_ref().map_or(0, |it| it.line_bytes));
            all_bytes += bytes;
            own_bytes += if within.contains(conversation) { bytes } else { 0 };
        }
        let earlier = self.0.fetch_add(own_bytes + BYTES_PER_LOOK * backlog.changes.len() as u64, Relaxed);
        let is_justified = earlier + 2 * own_bytes >= all_bytes
            || backlog.changes.iter().any(StaleConversation::must_leave_the_files);
        if is_justified {
            self.0.store(0, Relaxed);
        }
        is_justified
    }
}
