//! The primitives, all of them ring's: HKDF-SHA-256 and AES-256-GCM.
//!
//! Offsets and positions repeat after a torn write or a restore, and a counter would after a `fork()`. So each unit
//! draws 24 bytes from the system. GCM takes only 12, too few to draw at random for ever, so the others choose the key.

use std::sync::Arc;

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hkdf::{HKDF_SHA256, Prk};
use zeroize::Zeroizing;

const RANDOM_BYTES: usize = 2 * NONCE_LEN;

/// 256 bits that keys are derived from.
#[derive(Clone)]
pub(super) struct Secret {
    bytes: Arc<Zeroizing<[u8; 32]>>,
    prk: Prk,
}

#[expect(clippy::expect_used, reason = "nothing weaker may stand in, and no input bears on it")]
fn fill_at_random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the system gives random bytes");
}

impl Secret {
    pub fn new(bytes: &[u8; 32]) -> Self {
        Self { bytes: Arc::new(Zeroizing::new(*bytes)), prk: Prk::new_less_safe(HKDF_SHA256, bytes) }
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

    fn key_and_nonce(&self, context: &[u8], random: &[u8]) -> Option<(LessSafeKey, Nonce)> {
        let (for_key, nonce) = random.split_at_checked(NONCE_LEN)?;
        let key = UnboundKey::new(&AES_256_GCM, &*Zeroizing::new(self.derive(context, for_key))).ok()?;
        Some((LessSafeKey::new(key), Nonce::try_assume_unique_for_key(nonce).ok()?))
    }

    /// Adds to `out` the random bytes, the ciphertext of what `write` adds, and the tag.
    #[expect(clippy::expect_used, reason = "GCM fails only above 64 GiB, and no unit comes near that")]
    pub fn encrypt(&self, context: &[u8], place: &[u8], out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
        let mut random = [0; RANDOM_BYTES];
        fill_at_random(&mut random);
        out.extend(random);
        let start = out.len();
        write(out);
        let tag = self.key_and_nonce(context, &random).and_then(|(key, nonce)| {
            key.seal_in_place_separate_tag(nonce, Aad::from(place), &mut out[start..]).ok()
        });
        out.extend(tag.expect("a unit can be encrypted").as_ref());
    }

    /// Undoes [`encrypt`](Self::encrypt) for the bytes from `start` on, if they are authentic.
    pub fn decrypt(&self, context: &[u8], place: &[u8], mut bytes: Vec<u8>, start: usize) -> Option<Vec<u8>> {
        let (key, nonce) = self.key_and_nonce(context, bytes.get(start..start + RANDOM_BYTES)?)?;
        let len = key.open_within(nonce, Aad::from(place), &mut bytes, start + RANDOM_BYTES..).ok()?.len();
        bytes.truncate(len);
        Some(bytes)
    }
}

/// Overwrites bytes in a way that the compiler cannot drop.
pub(super) fn wipe(bytes: &mut Vec<u8>) {
    zeroize::Zeroize::zeroize(bytes);
}
