//! The primitives, all of them ring's: HKDF-SHA-256 and AES-256-GCM.
//!
//! Offsets and positions repeat after a torn write or a restore, and a counter would after a `fork()`. So each unit
//! draws its nonce from the system. GCM's 12 bytes are too few to do that for ever under one key, so the key is derived
//! from a random *seed*, and a process takes a new seed long before two of its nonces could meet.

use std::sync::Arc;

use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Prk};
use zeroize::Zeroizing;

type Seed = [u8; 12];

/// GCM allows 2^32 random nonces. The rest is for forked children, which go on with their parent's seed.
const UNITS_PER_SEED: u32 = 1 << 16;
const MOST_KEPT_KEYS: usize = 16;

/// 256 bits that keys are derived from.
#[derive(Clone)]
pub(super) struct Secret {
    bytes: Arc<Zeroizing<[u8; 32]>>,
    prk: Prk,
    /// Those that were derived last, since that takes longer than a small unit. Nobody waits for this lock, which a
    /// forked child may find taken for ever.
    keys: Arc<Mutex<Vec<DerivedKey>>>,
}

struct DerivedKey {
    context: Vec<u8>,
    seed: Seed,
    key: Arc<LessSafeKey>,
    /// How many more units it may encrypt. That is none if the seed is another's.
    units_left: u32,
}

#[expect(clippy::expect_used, reason = "nothing weaker may stand in, and no input bears on it")]
fn fill_at_random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the system gives random bytes");
}

impl Secret {
    pub fn new(bytes: &[u8; 32]) -> Self {
        Self {
            bytes: Arc::new(Zeroizing::new(*bytes)),
            prk: Prk::new_less_safe(HKDF_SHA256, bytes),
            keys: Arc::default(),
        }
    }

    pub fn generate() -> Self {
        let mut bytes = Zeroizing::new([0; 32]);
        fill_at_random(&mut *bytes);
        Self::new(&bytes)
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.bytes
    }

    #[expect(clippy::expect_used, reason = "HKDF fails only for an output of more than 8,160 bytes")]
    pub fn derive(&self, context: &[u8], input: &[u8]) -> [u8; 32] {
        let mut derived = [0; 32];
        let filled = self.prk.expand(&[context, input], HKDF_SHA256).and_then(|it| it.fill(&mut derived));
        filled.expect("32 bytes can be derived");
        derived
    }

    #[expect(clippy::expect_used, reason = "the key has the length that AES-256 takes")]
    fn derive_key(&self, context: &[u8], seed: Seed, units_left: u32) -> Arc<LessSafeKey> {
        let key = UnboundKey::new(&AES_256_GCM, &*Zeroizing::new(self.derive(context, &seed)));
        let key = Arc::new(LessSafeKey::new(key.expect("32 bytes are a key")));
        if let Some(mut keys) = self.keys.try_lock() {
            keys.truncate(MOST_KEPT_KEYS - 1);
            keys.insert(0, DerivedKey { context: context.into(), seed, key: key.clone(), units_left });
        }
        key
    }

    fn key_to_encrypt(&self, context: &[u8]) -> (Seed, Arc<LessSafeKey>) {
        if let Some(mut keys) = self.keys.try_lock()
            && let Some(kept) = keys.iter_mut().find(|it| it.units_left > 0 && it.context == context)
        {
            kept.units_left -= 1;
            return (kept.seed, kept.key.clone());
        }
        let mut seed = Seed::default();
        fill_at_random(&mut seed);
        (seed, self.derive_key(context, seed, UNITS_PER_SEED - 1))
    }

    fn key_to_decrypt(&self, context: &[u8], seed: Seed) -> Arc<LessSafeKey> {
        let find = |keys: &[DerivedKey]| {
            Some(keys.iter().find(|it| it.seed == seed && it.context == context)?.key.clone())
        };
        let kept = self.keys.try_lock().and_then(|keys| find(&keys));
        kept.unwrap_or_else(|| self.derive_key(context, seed, 0))
    }

    /// Adds to `out` the seed, the nonce, the ciphertext of what `write` adds, and the tag.
    #[expect(clippy::expect_used, reason = "GCM fails only above 64 GiB, and no unit comes near that")]
    pub fn encrypt(&self, context: &[u8], place: &[u8], out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let (seed, key) = self.key_to_encrypt(context);
        let mut nonce = [0; NONCE_LEN];
        fill_at_random(&mut nonce);
        out.extend(seed);
        out.extend(nonce);
        let start = out.len();
        write(out);
        let tag = key.seal_in_place_separate_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(place),
            &mut out[start..],
        );
        out.extend(tag.expect("a unit can be encrypted").as_ref());
    }

    /// Undoes [`encrypt`](Self::encrypt) for the bytes from `start` on, if they are authentic.
    pub fn decrypt(&self, context: &[u8], place: &[u8], mut bytes: Vec<u8>, start: usize) -> Option<Vec<u8>> {
        let (seed, rest) = bytes.get(start..)?.split_first_chunk()?;
        let (nonce, ciphertext) = rest.split_first_chunk()?;
        let (key, nonce) = (self.key_to_decrypt(context, *seed), Nonce::assume_unique_for_key(*nonce));
        let ciphertext = bytes.len() - ciphertext.len()..;
        let len = key.open_within(nonce, Aad::from(place), &mut bytes, ciphertext).ok()?.len();
        bytes.truncate(len);
        Some(bytes)
    }
}

/// Overwrites bytes in a way that the compiler cannot drop.
pub(super) fn wipe(bytes: &mut Vec<u8>) {
    zeroize::Zeroize::zeroize(bytes);
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_unit_has_a_nonce_of_its_own_and_a_seed_serves_only_so_many() {
        let secret = Secret::generate();
        let encrypt = |_| {
            let mut unit = Vec::new();
            secret.encrypt(b"context", b"place", &mut unit, |_| ());
            unit
        };
        let units = Vec::from_iter((0..=UNITS_PER_SEED).map(encrypt));
        let distinct = |at: usize| HashSet::<_>::from_iter(units.iter().map(|unit| &unit[at..at + 12])).len();
        assert_eq!([distinct(0), distinct(12)], [2, units.len()]);
    }
}
