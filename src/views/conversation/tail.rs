//! The events that the reads of one conversation have lately needed, and those added since, kept decoded.
//!
//! An agent reads its last items before each turn, and all but the newest are the same as the last time.
//!
//! A tail is reached only through the index that made it, and that starts anew after a removal, a redaction or a
//! restore. So no tail outlasts its lines. The tails have a budget of their own, or they would push indexes out.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::event::{Body, ConversationId, Event, Position};
use crate::log::Cache;
use crate::projection::ItemPage;

/// About a hundred messages of 1 kB.
const MOST_BYTES: usize = if cfg!(test) { 8 << 10 } else { 320 << 10 };

pub(crate) struct Tails(Cache<ConversationId, Arc<Tail>>);

pub(crate) struct Tail {
    conversation: ConversationId,
    kept: Mutex<Kept>,
    last_page: Mutex<Option<(PageQuery, ItemPage)>>,
}

/// The last `count` items before a position, as of the position `at`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct PageQuery {
    pub at: Position,
    pub before: Position,
    pub count: usize,
}

#[derive(Default)]
struct Kept {
    events: HashMap<Position, Arc<Event>>,
    /// In the order of their coming, since a value of the state may be old and still be wanted.
    arrivals: VecDeque<Position>,
    bytes: usize,
}

/// Its facts take about as much as its line.
fn weight(event: &Event) -> usize {
    size_of::<Event>() + 2 * event.as_json().len()
}

impl Tails {
    pub fn new(budget_bytes: usize) -> Self {
        Self(Cache::new(budget_bytes))
    }

    /// Adds an event, unless it is of a kind that no read asks a tail for, and drops the earliest to make room.
    pub fn keep(&self, tail: &Arc<Tail>, position: Position, event: &Event) {
        if !matches!(event.body(), Body::Message(_) | Body::State(_)) || weight(event) > MOST_BYTES / 2 {
            return;
        }
        let event = Arc::new(event.clone());
        let mut kept = tail.kept.lock();
        if kept.events.contains_key(&position) {
            return;
        }
        kept.bytes += weight(&event);
        kept.events.insert(position, event);
        kept.arrivals.push_back(position);
        while kept.bytes > MOST_BYTES
            && let Some(earliest) = kept.arrivals.pop_front()
        {
            kept.bytes -= kept.events.remove(&earliest).map_or(0, |event| weight(&event));
        }
        self.0.insert(tail.conversation.clone(), tail.clone(), kept.bytes);
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}

impl Tail {
    pub(super) fn new(conversation: &ConversationId) -> Arc<Self> {
        Arc::new(Self {
            conversation: conversation.clone(),
            kept: Mutex::default(),
            last_page: Mutex::default(),
        })
    }

    /// The page that `choose` gives, which is not asked again while the query stays the same.
    pub fn page<E>(
        &self,
        query: PageQuery,
        choose: impl FnOnce() -> Result<ItemPage, E>,
    ) -> Result<ItemPage, E> {
        /// It does not count towards the tail's weight.
        const MOST_ITEMS: usize = 256;
        if let Some((_, page)) = self.last_page.lock().as_ref().filter(|(last, _)| *last == query) {
            return Ok(page.clone());
        }
        let page = choose()?;
        if page.given.len() <= MOST_ITEMS && page.never_given.ranges().is_empty() {
            *self.last_page.lock() = Some((query, page.clone()));
        }
        Ok(page)
    }

    pub fn get(&self, position: Position) -> Option<Arc<Event>> {
        self.kept.lock().events.get(&position).cloned()
    }
}
