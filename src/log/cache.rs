//! A cache that forgets the least recently used once it outgrows its budget.

use std::hash::Hash;

use lru::LruCache;
use parking_lot::Mutex;

pub(crate) struct Cache<K, V> {
    budget_bytes: usize,
    entries: Mutex<Weighed<K, V>>,
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(budget_bytes: usize) -> Self {
        Self { budget_bytes, entries: Mutex::new(Weighed::new()) }
    }

    /// The cached value, or else the one that `load` gives with its weight in bytes.
    pub fn get_or<E>(&self, key: K, load: impl FnOnce() -> Result<(V, usize), E>) -> Result<V, E> {
        if let Some(value) = self.entries.lock().get(&key) {
            return Ok(value.clone());
        }
        let (value, weight) = load()?;
        if weight <= self.budget_bytes {
            let mut entries = self.entries.lock();
            entries.put(key, value.clone(), weight);
            while entries.bytes > self.budget_bytes && entries.pop_oldest().is_some() {}
        }
        Ok(value)
    }

    pub fn clear(&self) {
        *self.entries.lock() = Weighed::new();
    }
}

/// Values in the order of their last use, each with its weight.
pub(crate) struct Weighed<K, V> {
    entries: LruCache<K, (V, usize)>,
    /// The sum of the weights.
    pub bytes: usize,
}

impl<K: Hash + Eq, V> Weighed<K, V> {
    pub fn new() -> Self {
        Self { entries: LruCache::unbounded(), bytes: 0 }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&mut self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(value, _)| value)
    }

    pub fn put(&mut self, key: K, value: V, bytes: usize) {
        self.bytes += bytes;
        self.bytes -= self.entries.put(key, (value, bytes)).map_or(0, |(_, old)| old);
    }

    pub fn reweigh(&mut self, key: &K, bytes: usize) {
        if let Some((_, weight)) = self.entries.peek_mut(key) {
            self.bytes = self.bytes + bytes - std::mem::replace(weight, bytes);
        }
    }

    pub fn pop_oldest(&mut self) -> Option<V> {
        let (_, (value, bytes)) = self.entries.pop_lru()?;
        self.bytes -= bytes;
        Some(value)
    }
}
