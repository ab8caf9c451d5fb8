//! Stands for `secret.rs` in a build without the feature `encryption`. No key can be made there, so an encrypted store
//! is refused and none of this is reached.

#[derive(Clone)]
pub(super) struct Secret;

fn with_no_key() -> ! {
    unreachable!("it takes a user's key to come here")
}

impl Secret {
    pub fn new(_: &[u8; 32]) -> Self {
        with_no_key()
    }

    pub fn generate() -> Self {
        with_no_key()
    }

    pub fn bytes(&self) -> &[u8; 32] {
        with_no_key()
    }

    pub fn derive(&self, _: &[u8], _: &[u8]) -> [u8; 32] {
        with_no_key()
    }

    pub fn encrypt(&self, _: &[u8], _: &[u8], _: &mut Vec<u8>, _: impl FnOnce(&mut Vec<u8>)) {
        with_no_key()
    }

    pub fn decrypt(&self, _: &[u8], _: &[u8], _: Vec<u8>, _: usize) -> Option<Vec<u8>> {
        with_no_key()
    }
}

pub(super) fn wipe(_: &mut Vec<u8>) {}
