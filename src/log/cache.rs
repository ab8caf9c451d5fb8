//! A cache that forgets the least recently used once it outgrows its budget.

use std::hash::Hash;

use lru::LruCache;
use parking_lot::Mutex;

pub(crate) struct Cache<K, V> {
    budget_bytes: usize,
    /// Each value with its weight, and the sum of the weights.
    entries: Mutex<(LruCache<K, (V, usize)>, usize)>,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, entries: Mutex::new((LruCache::unbounded(), 0)) }
    }

    /// The cached value, or else the one that `load` gives with its weight in bytes.
    pub fn get_or<E>(&self, key: K, load: impl FnOnce() -> Result<(V, usize), E>) -> Result<V, E> {
        if let Some((value, _)) = self.entries.lock().0.get(&key) {
            return Ok(value.clone());
        }
        let (value, weight) = load()?;
        if weight <= self.budget_bytes {
            let (entries, used) = &mut *self.entries.lock();
            *used += weight;
            *used -= entries.put(key, (value.clone(), weight)).map_or(0, |(_, old)| old);
            while *used > self.budget_bytes
                && let Some((_, (_, weight))) = entries.pop_lru()
            {
                *used -= weight;
            }
        }
        Ok(value)
    }

    pub fn clear(&self) {
        *self.entries.lock() = (LruCache::unbounded(), 0);
    }
}
