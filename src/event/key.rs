//! Fixed-size stand-ins for IDs, so that indexes hold no text.

use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::xxh3_128_with_seed;

use super::RunId;

/// What an ID names. Equal IDs of different spaces have different keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Space {
    Message = 1,
    Compaction = 2,
    Shell = 3,
    Text = 4,
    Reasoning = 5,
    Call = 6,
    ServerCall = 7,
}

/// The 128-bit hash of an ID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub(crate) struct Key([u8; 16]);

impl Key {
    #[inline]
    pub fn of(space: Space, id: &str) -> Self {
        Self(xxh3_128_with_seed(id.as_bytes(), space as u64).to_le_bytes())
    }

    /// The key of this ID within one run.
    #[inline]
    pub fn in_run(self, run: RunId) -> Self {
        Self(xxh3_128_with_seed([self.0, *run.as_bytes()].as_flattened(), 0).to_le_bytes())
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u128((*self).into());
    }
}

impl From<Key> for u128 {
    fn from(key: Key) -> Self {
        Self::from_le_bytes(key.0)
    }
}

impl From<u128> for Key {
    fn from(bits: u128) -> Self {
        Self(bits.to_le_bytes())
    }
}
