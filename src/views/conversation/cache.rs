//! The indexes that a process keeps in memory, within a budget.
//!
//! One thread at a time uses an index: it takes the index out of the cache, and its guard puts it back. The cache's
//! own lock is held only for that, so a replay of one conversation holds up nobody who wants another.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use quick_cache::{Lifecycle, OptionsBuilder, unsync};

use super::index::{ConversationIndex, IndexError};
use super::part::PartSource;
use crate::error::Result;
use crate::event::{ConversationId, Position};
use crate::lifecycle::Rules;
use crate::log::{ByBytes, History, Tip, Wait, Weighted};
use crate::monitor::Monitor;
use crate::views::directory::Views;

/// However large their rules' states are, the cache has room for this many indexes.
const FEWEST_INDEXES: usize = 64;

pub(crate) struct IndexCache {
    views: Arc<Views>,
    budget_bytes: usize,
    shelf: Monitor<Shelf>,
}

struct Shelf {
    idle: unsync::Cache<ConversationId, Weighted<Box<ConversationIndex>>, ByBytes, RandomState, KeepEvicted>,
    /// Those that no longer fit, until [`IndexCache::evict`] finds a thread that may write their checkpoints.
    evicted: Evicted,
    in_use: HashSet<ConversationId>,
}

type Evicted = HashMap<ConversationId, Box<ConversationIndex>>;

struct KeepEvicted;

impl Lifecycle<ConversationId, Weighted<Box<ConversationIndex>>> for KeepEvicted {
    type RequestState = Evicted;

    fn on_evict(&self, evicted: &mut Evicted, id: ConversationId, index: Weighted<Box<ConversationIndex>>) {
        evicted.insert(id, index.value);
    }
}

impl Shelf {
    fn new(budget_bytes: usize) -> Self {
        // An index leaves the cache at each use and comes back as a newcomer, so newcomers get half of the room.
        let options = OptionsBuilder::new()
            .shards(1)
            .weight_capacity(budget_bytes.max(1) as u64)
            .hot_allocation(0.5)
            .build();
        let options = options.unwrap_or_else(|error| unreachable!("the options are whole: {error}"));
        let idle = unsync::Cache::with_options(options, ByBytes, RandomState::default(), KeepEvicted);
        Self { idle, evicted: Evicted::default(), in_use: HashSet::default() }
    }

    fn put(&mut self, index: Box<ConversationIndex>, bytes: usize) {
        // The cache turns a heavier one away, which would then be loaded again for every append.
        let bytes = bytes.min(self.idle.capacity() as usize / 2);
        let id = index.conversation.clone();
        self.idle.insert_with_lifecycle(id, Weighted { value: index, bytes }, &mut self.evicted);
    }

    fn remove(&mut self, conversation: &ConversationId) -> Option<Box<ConversationIndex>> {
        match self.idle.remove(conversation) {
            Some((_, index)) => Some(index.value),
            None => self.evicted.remove(conversation),
        }
    }
}

/// The sole use of one conversation's index.
pub(crate) struct IndexGuard {
    /// `None` only while the guard is dropped.
    index: Option<Box<ConversationIndex>>,
    /// Where it came from; `None` for an index that was made for one commit.
    cache: Option<Arc<IndexCache>>,
    goes_back: bool,
}

impl IndexCache {
    pub fn new(views: &Arc<Views>, budget_bytes: usize) -> Arc<Self> {
        Arc::new(Self { views: views.clone(), budget_bytes, shelf: Monitor::new(Shelf::new(budget_bytes)) })
    }

    /// Takes an index, loaded or not, unless somebody is using it.
    pub fn try_take(self: &Arc<Self>, conversation: &ConversationId) -> Option<IndexGuard> {
        let mut shelf = self.shelf.lock();
        (!shelf.in_use.contains(conversation)).then(|| self.lend(&mut shelf, conversation))
    }

    /// Waits for an index. Whoever waits while holding others must take them in the order of their IDs.
    pub fn take(self: &Arc<Self>, conversation: &ConversationId) -> IndexGuard {
        let mut shelf = self.shelf.lock_when(|shelf| !shelf.in_use.contains(conversation));
        self.lend(&mut shelf, conversation)
    }

    fn lend(self: &Arc<Self>, shelf: &mut Shelf, conversation: &ConversationId) -> IndexGuard {
        let index =
            shelf.remove(conversation).unwrap_or_else(|| Box::new(ConversationIndex::new(conversation)));
        self.guard(shelf, index)
    }

    fn guard(self: &Arc<Self>, shelf: &mut Shelf, index: Box<ConversationIndex>) -> IndexGuard {
        let was_free = shelf.in_use.insert(index.conversation.clone());
        assert!(was_free, "an index has one user at a time");
        IndexGuard { index: Some(index), cache: Some(self.clone()), goes_back: true }
    }

    /// Loads an index on this thread, unless it is loaded or in use.
    pub fn preload(self: &Arc<Self>, conversation: &ConversationId) -> Result<()> {
        let mut shelf = self.shelf.lock();
        if shelf.in_use.contains(conversation)
            || shelf.idle.get(conversation).is_some_and(|index| index.value.is_loaded)
        {
            return Ok(());
        }
        let mut index = self.lend(&mut shelf, conversation);
        drop(shelf);
        index.catch_up(&self.views)
    }

    /// Reads an index that is up to the end of the log. If a chunk is lost, it is mended and `read` is called again.
    pub fn read<T>(
        self: &Arc<Self>,
        conversation: &ConversationId,
        read: impl FnMut(&mut ConversationIndex, &Views) -> Result<T, IndexError>,
    ) -> Result<T> {
        Ok(self.read_with(conversation, |index| index.catch_up(&self.views), read)?.0)
    }

    /// Like [`read`](Self::read), for a conversation that must have events. It also gives the very history that the
    /// index has taken in, so that positions from the one can be read from the other.
    pub fn read_live<T>(
        self: &Arc<Self>,
        conversation: &ConversationId,
        read: impl FnMut(&mut ConversationIndex, &Views) -> Result<T, IndexError>,
    ) -> Result<(T, History)> {
        let catch_up = |index: &mut ConversationIndex| {
            let history = History::open_live(&self.views.log, conversation)?;
            index.advance(&self.views, history.clone())?;
            Ok(history)
        };
        self.read_with(conversation, catch_up, read)
    }

    /// Like [`read_live`](Self::read_live), but it gives up in place of any wait, and changes nothing then.
    pub fn read_at_hand<T>(
        self: &Arc<Self>,
        conversation: &ConversationId,
        read: impl FnOnce(&mut ConversationIndex, PartSource<'_>) -> Result<T, IndexError>,
    ) -> Option<(T, History)> {
        let log = &self.views.log;
        let tip = log.tip_at_hand(conversation).filter(Tip::is_live)?;
        let mut index = self.try_take(conversation).filter(|index| index.has_reached(&tip))?;
        let answer = read(&mut index, PartSource { views: &self.views, wait: Wait::No }).ok()?;
        Some((answer, History::at_tip(log, conversation, tip)))
    }

    fn read_with<T, H>(
        self: &Arc<Self>,
        conversation: &ConversationId,
        catch_up: impl Fn(&mut ConversationIndex) -> Result<H>,
        mut read: impl FnMut(&mut ConversationIndex, &Views) -> Result<T, IndexError>,
    ) -> Result<(T, H)> {
        let mut index = self.take(conversation);
        let answer = loop {
            let history = catch_up(&mut index)?;
            match read(&mut index, &self.views) {
                Ok(answer) => break (answer, history),
                Err(IndexError::LostChunk) => index.unload(),
                Err(IndexError::Other(error)) => return Err(error),
            }
        };
        index.restore_trust();
        drop(index);
        self.save(self.evict());
        Ok(answer)
    }

    /// The state of the rules as it was at an earlier position. The cache has only the latest, so this loads its own.
    pub fn rules_at(&self, mut history: History, position: Position) -> Result<Rules> {
        let mut index = ConversationIndex::new(&history.conversation);
        index.restore(&self.views, &mut history, position)?;
        let mut rules = index.rules().clone();
        history.replay(index.end.position, position, |record| drop(rules.apply(record.event.body())))?;
        Ok(rules)
    }

    /// Drops the indexes that no longer fit the budget, and gives those that should be checkpointed first.
    #[must_use]
    pub fn evict(self: &Arc<Self>) -> Vec<IndexGuard> {
        let mut shelf = self.shelf.lock();
        let evicted = std::mem::take(&mut shelf.evicted).into_values();
        let unsaved = evicted.filter(|index| index.is_worth_saving(&self.views));
        let mut guards = Vec::from_iter(unsaved.map(|index| self.guard(&mut shelf, index)));
        guards.iter_mut().for_each(IndexGuard::discard);
        guards
    }

    /// Like [`evict`](Self::evict), for all that are not in use.
    #[must_use]
    pub fn evict_all(self: &Arc<Self>) -> Vec<IndexGuard> {
        let mut shelf = self.shelf.lock();
        let Shelf { idle, evicted, .. } = &mut *shelf;
        evicted.extend(idle.drain().map(|(id, index)| (id, index.value)));
        drop(shelf);
        self.evict()
    }

    pub fn save(&self, indexes: Vec<IndexGuard>) {
        for mut index in indexes {
            index.save(&self.views);
        }
    }

    /// Drops an index, unless it is in use. A stale one does no harm, so this only saves work and memory.
    pub fn forget(&self, conversation: &ConversationId) {
        self.shelf.lock().remove(conversation);
    }
}

impl IndexGuard {
    /// A guard on an index that is not the cache's.
    pub fn detached(index: ConversationIndex) -> Self {
        Self { index: Some(Box::new(index)), cache: None, goes_back: false }
    }

    pub fn is_detached(&self) -> bool {
        self.cache.is_none()
    }

    /// Keeps the index from going back into the cache.
    pub fn discard(&mut self) {
        self.goes_back = false;
    }
}

impl Deref for IndexGuard {
    type Target = ConversationIndex;

    fn deref(&self) -> &ConversationIndex {
        self.index.as_deref().unwrap_or_else(|| unreachable!("the guard has not been dropped"))
    }
}

impl DerefMut for IndexGuard {
    fn deref_mut(&mut self) -> &mut ConversationIndex {
        self.index.as_deref_mut().unwrap_or_else(|| unreachable!("the guard has not been dropped"))
    }
}

impl Drop for IndexGuard {
    fn drop(&mut self) {
        let (Some(index), Some(cache)) = (self.index.take(), &self.cache) else { return };
        let mut shelf = cache.shelf.lock();
        shelf.in_use.remove(&index.conversation);
        // A panic may have left the index half changed.
        if self.goes_back && !std::thread::panicking() {
            let weight = index.weight(cache.budget_bytes / FEWEST_INDEXES);
            shelf.put(index, weight);
        }
        cache.shelf.notify(shelf);
    }
}
