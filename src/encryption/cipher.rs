//! One store's keys, and what they do to a unit.
//!
//! ```text
//! a unit:   number of the store key | seed | nonce | ciphertext of: the bytes, 80, zeros | tag
//! ```

use std::borrow::Cow;
use std::sync::Arc;

use bincode::Encode;

use super::key::EncryptionKey;
use super::secret::{Secret, wipe};
use crate::error::{Error, Result};

const END_MARK: u8 = 0x80;
/// The number that stands for the user's key.
const USER: u8 = 0;

/// What a unit or a hash is for. Each purpose has keys of its own, so none passes for another.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Keys,
    Manifest,
    Table,
    Block,
    /// A block that is padded, since it is not compressed and its length would tell that of a streamed token.
    PaddedBlock,
    Blob,
    Page,
    #[cfg(feature = "postgres")]
    Listing,
    Name,
}

impl Purpose {
    fn word(self) -> &'static str {
        match self {
            Self::Keys => "keys",
            Self::Manifest => "manifest",
            Self::Table => "table",
            Self::Block | Self::PaddedBlock => "block",
            Self::Blob => "blob",
            Self::Page => "page",
            #[cfg(feature = "postgres")]
            Self::Listing => "listing",
            Self::Name => "name",
        }
    }

    /// The plain text of a unit is a multiple of this.
    fn step_bytes(self) -> usize {
        match self {
            Self::PaddedBlock => 512,
            Self::Table => 64,
            _ => 1,
        }
    }
}

/// It never changes, and is cheap to clone. The default is that of a plain store, which leaves all bytes as they are.
#[derive(Clone, Default)]
pub(crate) struct Cipher(Option<Arc<Keys>>);

struct Keys {
    store: [u8; 16],
    user: EncryptionKey,
    newest: StoreKey,
    older: Vec<StoreKey>,
    /// All of those, as they are stored.
    wrapped: Vec<u8>,
}

#[derive(Clone)]
struct StoreKey {
    number: u8,
    secret: Secret,
}

fn context(purpose: Purpose, store: [u8; 16]) -> Vec<u8> {
    [purpose.word().as_bytes(), &[0], &store].concat()
}

#[expect(clippy::expect_used, reason = "it is an invariant, and no input bears on it")]
fn encoded(place: impl Encode) -> Vec<u8> {
    bincode::encode_to_vec(place, bincode::config::standard()).expect("a place can be encoded into memory")
}

impl StoreKey {
    fn encrypt(&self, store: [u8; 16], purpose: Purpose, place: impl Encode, bytes: &[u8]) -> Vec<u8> {
        let padded = (bytes.len() + 1).next_multiple_of(purpose.step_bytes());
        let mut unit = Vec::with_capacity(padded + Cipher::OVERHEAD_BYTES);
        unit.push(self.number);
        self.secret.encrypt(&context(purpose, store), &encoded(place), &mut unit, |out| {
            let end = out.len() + padded;
            out.extend_from_slice(bytes);
            out.push(END_MARK);
            out.resize(end, 0);
        });
        unit
    }

    fn decrypt(
        &self,
        store: [u8; 16],
        purpose: Purpose,
        place: impl Encode,
        unit: Vec<u8>,
    ) -> Option<Vec<u8>> {
        let mut bytes = self.secret.decrypt(&context(purpose, store), &encoded(place), unit, 1)?;
        bytes.truncate(memchr::memrchr(END_MARK, &bytes)?);
        Some(bytes)
    }
}

impl Cipher {
    /// How much longer a unit is than its bytes, if it is not padded.
    pub const OVERHEAD_BYTES: usize = 1 + 24 + 1 + 16;

    pub(super) fn generate(store: [u8; 16], user: &EncryptionKey) -> Self {
        Self::wrap(store, user, StoreKey { number: 1, secret: Secret::generate() }, Vec::new())
    }

    fn wrap(store: [u8; 16], user: &EncryptionKey, newest: StoreKey, older: Vec<StoreKey>) -> Self {
        // With all its room from the start, it leaves no copy behind.
        let mut plain = Vec::with_capacity(33 * (older.len() + 1));
        for key in older.iter().chain([&newest]) {
            plain.push(key.number);
            plain.extend(key.secret.bytes());
        }
        let wrapped =
            StoreKey { number: USER, secret: user.0.clone() }.encrypt(store, Purpose::Keys, (), &plain);
        wipe(&mut plain);
        Self(Some(Arc::new(Keys { store, user: user.clone(), newest, older, wrapped })))
    }

    /// `None` unless this key has wrapped them, for this store.
    pub(super) fn unwrap(store: [u8; 16], wrapped: &[u8], user: &EncryptionKey) -> Option<Self> {
        let key = StoreKey { number: USER, secret: user.0.clone() };
        let mut plain = key.decrypt(store, Purpose::Keys, (), wrapped.into())?;
        let read =
            |[number, secret @ ..]: &[u8; 33]| StoreKey { number: *number, secret: Secret::new(secret) };
        let mut older = Vec::from_iter(plain.as_chunks().0.iter().map(read));
        wipe(&mut plain);
        let newest = older.pop()?;
        Some(Self(Some(Arc::new(Keys { store, user: user.clone(), newest, older, wrapped: wrapped.into() }))))
    }

    /// With a new store key, and wrapped by another key of the user's.
    pub fn rekeyed(&self, user: &EncryptionKey) -> Result<Self> {
        let Some(keys) = &self.0 else {
            return Err(Error::Unsupported(
                "the store is not encrypted; `sync` makes an encrypted copy".into(),
            ));
        };
        let older = Vec::from_iter(keys.older.iter().chain([&keys.newest]).cloned());
        let number = keys.newest.number % u8::MAX + 1;
        if older.iter().any(|key| key.number == number) {
            return Err(Error::Unsupported(
                "the store has 255 keys; `compact` drops all but the newest".into(),
            ));
        }
        Ok(Self::wrap(keys.store, user, StoreKey { number, secret: Secret::generate() }, older))
    }

    /// `None` if it has none.
    pub fn without_older_keys(&self) -> Option<Self> {
        let keys = self.0.as_ref().filter(|keys| !keys.older.is_empty())?;
        Some(Self::wrap(keys.store, &keys.user, keys.newest.clone(), Vec::new()))
    }

    pub fn is_plain(&self) -> bool {
        self.0.is_none()
    }

    pub fn user_key(&self) -> Option<&EncryptionKey> {
        self.0.as_ref().map(|keys| &keys.user)
    }

    /// What the store is to keep of its keys.
    pub fn wrapped_keys(&self) -> Option<&[u8]> {
        self.0.as_ref().map(|keys| keys.wrapped.as_slice())
    }

    /// The first byte of each unit that it makes.
    pub fn key_number(&self) -> Option<u8> {
        self.0.as_ref().map(|keys| keys.newest.number)
    }

    /// What may be shown of the size of a block that is not compressed.
    #[cfg(feature = "postgres")]
    pub fn padded_bytes(&self, bytes: u64) -> u64 {
        if self.is_plain() { bytes } else { bytes.next_multiple_of(Purpose::PaddedBlock.step_bytes() as u64) }
    }

    /// The unit can be decrypted only for the same purpose and `place`, which says where it belongs.
    pub fn encrypt<'a>(
        &self,
        purpose: Purpose,
        place: impl Encode,
        bytes: impl Into<Cow<'a, [u8]>>,
    ) -> Cow<'a, [u8]> {
        match &self.0 {
            Some(keys) => keys.newest.encrypt(keys.store, purpose, place, &bytes.into()).into(),
            None => bytes.into(),
        }
    }

    /// `None` unless it is a unit of this store, for this purpose and place.
    pub fn decrypt<'a>(
        &self,
        purpose: Purpose,
        place: impl Encode,
        unit: impl Into<Cow<'a, [u8]>>,
    ) -> Option<Cow<'a, [u8]>> {
        let unit = unit.into();
        let Some(keys) = &self.0 else { return Some(unit) };
        let number = *unit.first()?;
        let key = [&keys.newest].into_iter().chain(&keys.older).find(|key| key.number == number)?;
        key.decrypt(keys.store, purpose, place, unit.into_owned()).map(Cow::Owned)
    }

    /// A unit of an older key, under the newest. `None` for any other bytes.
    pub fn renew(&self, purpose: Purpose, place: impl Encode + Copy, unit: &[u8]) -> Option<Vec<u8>> {
        if unit.first().copied() == Some(self.key_number()?) {
            return None;
        }
        Some(self.encrypt(purpose, place, self.decrypt(purpose, place, unit)?).into_owned())
    }

    /// Stands in for a hash where that would be readable, and so could confirm a guess. A rekey changes it.
    pub fn conceal(&self, hash: u128) -> u128 {
        let Some(keys) = &self.0 else { return hash };
        let derived = keys.newest.secret.derive(&context(Purpose::Name, keys.store), &hash.to_le_bytes());
        u128::from_le_bytes(derived.as_chunks().0[0])
    }
}
