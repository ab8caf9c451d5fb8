//! Lists that are made from the log's tips, with no stored rows. The rows that they make are kept in memory.

use std::cmp::Reverse;

use super::select::{self, Candidate};
use crate::error::Result;
use crate::event::{ConversationId, Head};
use crate::log::{Cache, Tip};
use crate::views::directory::Views;
use crate::views::listing::{Listing, Query, Rank};

const CACHE_BYTES: usize = 4 << 20;

/// A row is found only at the tip that it was made for, so none is ever stale.
pub(super) struct UnstoredRows(Cache<(ConversationId, Head, u64), Listing>);

fn key(conversation: &ConversationId, tip: &Tip) -> (ConversationId, Head, u64) {
    (conversation.clone(), tip.end.head, tip.stamp.commit.0)
}

fn bytes_of(listing: &Listing) -> usize {
    const OVERHEAD_BYTES: usize = 512;
    let labels = listing.labels.iter().map(|(key, value)| key.len() + value.len() + 2 * size_of::<String>());
    OVERHEAD_BYTES + labels.sum::<usize>() + listing.title.as_ref().map_or(0, String::len)
}

impl UnstoredRows {
    pub fn new() -> Self {
        Self(Cache::new(CACHE_BYTES))
    }

    pub fn list(
        &self,
        views: &Views,
        query: &Query,
        tips: impl IntoIterator<Item = (ConversationId, Tip)>,
    ) -> Result<Vec<Listing>> {
        let candidate = |(conversation, tip)| match self.0.get(&key(&conversation, &tip)) {
            Some(listing) => Candidate::Stored(listing),
            None => {
                let ceiling = Rank::ceiling(&tip);
                Candidate::Stale(conversation, tip, ceiling)
            }
        };
        let mut candidates = Vec::from_iter(tips.into_iter().map(candidate));
        candidates.sort_unstable_by_key(|candidate| Reverse(candidate.ceiling()));
        select::select(views, query, candidates.into_iter().map(Ok), |listing, tip| {
            self.0.insert(key(&listing.conversation_id, tip), listing.clone(), bytes_of(listing));
        })
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}
