//! Stands for `secret.rs` in a build without the feature `encryption`. No key can be made there, so an encrypted store
//! is refused and none of this is reached.

#[derive(Clone)]
pub(super) enum Secret {}

impl Secret {
    pub fn new(_: &[u8; 32]) -> Self {
        unreachable!("it takes a user's key to come here")
    }

    pub fn generate() -> Self {
        unreachable!("it takes a user's key to come here")
    }

    pub fn bytes(&self) -> &[u8; 32] {
        match *self {}
    }

    pub fn derive(&self, _: &[u8], _: &[u8]) -> [u8; 32] {
        match *self {}
    }

    pub fn encrypt(&self, _: &[u8], _: &[u8], _: &mut Vec<u8>, _: impl FnOnce(&mut Vec<u8>)) {
        match *self {}
    }

    pub fn decrypt(&self, _: &[u8], _: &[u8], _: Vec<u8>, _: usize) -> Option<Vec<u8>> {
        match *self {}
    }
}

pub(super) fn wipe(_: &mut Vec<u8>) {}
