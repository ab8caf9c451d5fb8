//! The indexes that a process keeps in memory, within a budget.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{Index, Views};
use crate::event::ConversationId;
use crate::log::Weighed;

/// An index, once it has been loaded. Only the committer may lock several at a time.
pub(crate) type Slot = Arc<Mutex<Option<Index>>>;

pub(crate) struct Shelf {
    budget_bytes: usize,
    slots: Mutex<Weighed<ConversationId, Slot>>,
}

impl Shelf {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, slots: Mutex::new(Weighed::new()) }
    }

    pub fn slot(&self, conversation: &ConversationId) -> Slot {
        let mut slots = self.slots.lock();
        slots.get(conversation).cloned().unwrap_or_else(|| {
            let slot = Slot::default();
            slots.put(conversation.clone(), slot.clone(), 0);
            slot
        })
    }

    /// Records what a slot weighs after use.
    pub fn weigh(&self, conversation: &ConversationId, index: Option<&Index>) {
        const EMPTY_SLOT_BYTES: usize = size_of::<Index>() + 128;
        self.slots.lock().reweigh(conversation, index.map_or(EMPTY_SLOT_BYTES, Index::weight));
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
            let mut slots = self.slots.lock();
            too_much(slots.len(), slots.bytes).then(|| slots.pop_oldest())?
        };
        while let Some(slot) = pop() {
            if let Some((views, mut index)) = views.zip(slot.try_lock().and_then(|mut index| index.take())) {
                index.save_if_worthwhile(views);
            }
        }
    }
}
