//! The key that a user supplies.

use std::fmt;
use std::sync::Arc;

use parking_lot::RwLock;

use super::cipher::Cipher;
use super::secret::Secret;
use crate::error::{Error, Result};

/// The key of an encrypted store: 256 random bits, written as 64 hex digits. It is never printed or stored.
///
/// It is parsed from text, which takes the feature `encryption`. Whoever loses it loses the store.
#[derive(Clone)]
pub struct EncryptionKey(pub(super) Secret);

#[cfg(feature = "encryption")]
impl From<[u8; 32]> for EncryptionKey {
    fn from(bytes: [u8; 32]) -> Self {
        Self(Secret::new(&zeroize::Zeroizing::new(bytes)))
    }
}

#[cfg(feature = "encryption")]
impl std::str::FromStr for EncryptionKey {
    type Err = Error;

    /// White space around it and a byte order mark do not count. The error repeats nothing of the text.
    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim_start_matches('\u{FEFF}').trim();
        let invalid = |found: String| {
            Error::InvalidKey(format!(
                "a key is 64 hex digits, as `openssl rand -hex 32` makes, and this has {found}"
            ))
        };
        let mut bytes = zeroize::Zeroizing::new([0; 32]);
        for (index, digit) in digits.chars().enumerate() {
            let value = digit
                .to_digit(16)
                .ok_or_else(|| invalid(format!("another character at place {}", index + 1)))?;
            if let Some(byte) = bytes.get_mut(index / 2) {
                *byte = *byte << 4 | value as u8;
            }
        }
        if digits.len() == 64 {
            Ok(Self(Secret::new(&bytes)))
        } else {
            Err(invalid(digits.len().to_string()))
        }
    }
}

#[cfg(not(feature = "encryption"))]
impl std::str::FromStr for EncryptionKey {
    type Err = Error;

    fn from_str(_: &str) -> Result<Self> {
        Err(Error::Unsupported("chatledger was built without the feature `encryption`".into()))
    }
}

impl<'de> serde::Deserialize<'de> for EncryptionKey {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl fmt::Debug for EncryptionKey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("EncryptionKey").finish_non_exhaustive()
    }
}

/// The key that a store was opened with, if any, and those that it has been rekeyed to since. Clones share them, so
/// an audit or a forked child can open the store again.
#[derive(Clone)]
pub(crate) struct UserKeys(Arc<RwLock<Vec<EncryptionKey>>>);

impl UserKeys {
    pub fn new(key: Option<EncryptionKey>) -> Self {
        Self(Arc::new(RwLock::new(Vec::from_iter(key))))
    }

    /// To be called before the key is put to use, since a rekey that fails may have taken effect all the same.
    pub fn add(&self, key: EncryptionKey) {
        self.0.write().push(key);
    }

    /// The cipher of a store that is being created.
    pub fn new_cipher(&self, store: [u8; 16]) -> Cipher {
        self.0.read().last().map_or_else(Cipher::default, |key| Cipher::generate(store, key))
    }

    /// The cipher of the store at `place`, from its wrapped keys. A plain store has none.
    pub fn unlock(
        &self,
        place: impl fmt::Display,
        store: [u8; 16],
        wrapped: Option<&[u8]>,
    ) -> Result<Cipher> {
        let keys = self.0.read();
        match (wrapped, keys.is_empty()) {
            (None, true) => Ok(Cipher::default()),
            (None, false) => Err(Error::WrongKey(format!(
                "a key was given or is in CHATLEDGER_KEY, and the store at {place} is not encrypted"
            ))),
            (Some(_), true) => Err(Error::KeyRequired(place.to_string())),
            (Some(wrapped), false) => (keys.iter().rev().find_map(|key| Cipher::unwrap(store, wrapped, key)))
                .ok_or_else(|| Error::WrongKey(format!("the key is not that of the store at {place}"))),
        }
    }
}
