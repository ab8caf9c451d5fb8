//! Values that many threads share within a budget of bytes, and that can be loaded again.

use std::hash::Hash;

use quick_cache::{OptionsBuilder, Weighter, sync};

pub(crate) struct Cache<K, V>(sync::Cache<K, Weighted<V>, ByBytes>);

/// A value, and about what it takes in memory.
#[derive(Clone)]
pub(crate) struct Weighted<V> {
    pub value: V,
    pub bytes: usize,
}

#[derive(Clone)]
pub(crate) struct ByBytes;

impl<K, V> Weighter<K, Weighted<V>> for ByBytes {
    fn weight(&self, _: &K, entry: &Weighted<V>) -> u64 {
        // What weighs nothing is never evicted.
        entry.bytes.max(1) as u64
    }
}

impl<K: Hash + Eq, V: Clone> Cache<K, V> {
    pub fn new(budget_bytes: usize) -> Self {
        // Shards would divide the budget, and keep out a value that is larger than one share.
        let options = OptionsBuilder::new().shards(1).weight_capacity(budget_bytes as u64).build();
        let options = options.unwrap_or_else(|error| unreachable!("the options are whole: {error}"));
        Self(sync::Cache::with_options(options, ByBytes, Default::default(), Default::default()))
    }

    pub fn get(&self, key: &K) -> Option<V> {
        self.0.get(key).map(|entry| entry.value)
    }

    pub fn insert(&self, key: K, value: V, bytes: usize) {
        self.0.insert(key, Weighted { value, bytes });
    }

    /// The cached value, or else the one that `load` gives with its weight in bytes.
    pub fn get_or<E>(&self, key: K, load: impl FnOnce() -> Result<(V, usize), E>) -> Result<V, E> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let (value, bytes) = load()?;
        self.insert(key, value.clone(), bytes);
        Ok(value)
    }

    /// Stores a value, or gives it another weight.
    pub fn put(&self, key: K, value: V, bytes: usize) {
        self.0.insert(key, Weighted { value, bytes });
    }

    pub fn clear(&self) {
        self.0.clear();
    }
}
