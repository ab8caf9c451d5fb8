//! The indexes that a process keeps in memory, within a budget.

use std::sync::Arc;

use lru::LruCache;
use parking_lot::Mutex;

use super::{Index, Views};
use crate::event::ConversationId;

/// An index, once it has been loaded. Only the committer may lock several at a time.
pub(crate) type Slot = Arc<Mutex<Option<Index>>>;

pub(crate) struct Shelf {
    budget_bytes: usize,
    /// Each slot with its last known weight, and the sum of the weights.
    slots: Mutex<(LruCache<ConversationId, (Slot, usize)>, usize)>,
}

impl Shelf {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, slots: Mutex::new((LruCache::unbounded(), 0)) }
    }

    pub fn slot(&self, conversation: &ConversationId) -> Slot {
        self.slots.lock().0.get_or_insert_ref(conversation, Default::default).0.clone()
    }

    /// Records what a slot weighs after use.
    pub fn weigh(&self, conversation: &ConversationId, index: Option<&Index>) {
        const EMPTY_SLOT_BYTES: usize = size_of::<Index>() + 128;
        let (slots, used) = &mut *self.slots.lock();
        if let Some((_, weight)) = slots.peek_mut(conversation) {
            let new = index.map_or(EMPTY_SLOT_BYTES, Index::weight);
            *used = *used + new - std::mem::replace(weight, new);
        }
    }

    /// Checkpoints and drops the least recently used indexes while over budget. The newest always stays.
    pub fn trim(&self, views: &Views) {
        self.drop_while(Some(views), |count, used| count > 1 && used > self.budget_bytes);
    }

    /// Drops every index; with `views`, checkpoints them first.
    pub fn clear(&self, views: Option<&Views>) {
        self.drop_while(views, |_, _| true);
    }

    fn drop_while(&self, views: Option<&Views>, too_much: impl Fn(usize, usize) -> bool) {
        let pop = || {
            let (slots, used) = &mut *self.slots.lock();
            let (_, (slot, weight)) = too_much(slots.len(), *used).then(|| slots.pop_lru())??;
            *used -= weight;
            Some(slot)
        };
        while let Some(slot) = pop() {
            if let Some((views, mut index)) = views.zip(slot.try_lock().and_then(|mut index| index.take())) {
                index.save_if_worthwhile(views);
            }
        }
    }
}
