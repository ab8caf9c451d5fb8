//! Changing an encrypted store's keys, and keeping their spare copy.
//!
//! The keys lie in the manifest, so they change in one step, and every process learns of that before its next read.
//! Without them nothing could be salvaged, so the file `keys` has them too. It is written after the manifest, and each
//! maintenance brings it up to date.

use std::io::ErrorKind;
use std::path::Path;

use super::aside;
use super::maintenance::Maintenance;
use crate::encryption::{Cipher, EncryptionKey};
use crate::error::{At, Result};
use crate::fs::{Fs, unless};
use crate::log::StoreId;
use crate::log::bytes::FileKind;

pub(super) const SPARE_NAME: &str = "keys";
const KIND: FileKind = FileKind { magic: *b"CHATLKEY", version: 1 };

/// The store that the spare copy is of, and its wrapped keys. `None` if there is no sound one.
pub(super) fn read_spare(fs: &dyn Fs, dir: &Path) -> Result<Option<(StoreId, Vec<u8>)>> {
    let path = dir.join(SPARE_NAME);
    Ok(unless(ErrorKind::NotFound, fs.read(&path)).at(&path)?.and_then(|bytes| KIND.unwrap(&bytes)))
}

/// Makes the spare copy that of this cipher, durably.
pub(super) fn keep_spare(fs: &dyn Fs, dir: &Path, store: StoreId, cipher: &Cipher) -> Result<()> {
    let Some(wrapped) = cipher.wrapped_keys() else { return Ok(()) };
    if read_spare(fs, dir)?.is_some_and(|(_, spare)| spare == wrapped) {
        return Ok(());
    }
    let path = dir.join(SPARE_NAME);
    fs.write_synced(&path, &KIND.wrap(&(store, wrapped))).at(&path)?;
    fs.sync_dir(dir).at(dir)
}

impl Maintenance<'_> {
    pub fn keep_spare_keys(&self) -> Result<()> {
        keep_spare(&*self.dir.fs, &self.dir.path, self.dir.store, &self.dir.cipher())
    }

    /// As [`Log::rekey`](crate::log::Log::rekey).
    pub fn rekey(&self, key: &EncryptionKey) -> Result<()> {
        let cipher = self.dir.cipher().rekeyed(key)?;
        self.reader.settings.keys.add(key.clone());
        let mut guard = self.lock_writes()?;
        // A segment is read with the keys that there were when it was opened, so new frames need a new one.
        guard.freeze()?;
        guard.publish_keys(&cipher)?;
        drop(guard);
        self.keep_spare_keys()
    }

    /// For when all segments are under the newest key.
    pub fn drop_older_keys(&self) -> Result<()> {
        let Some(cipher) = self.dir.cipher().without_older_keys() else { return Ok(()) };
        aside::renew(self.dir, &aside::names(self.dir)?)?;
        self.lock_writes()?.publish_keys(&cipher)?;
        self.keep_spare_keys()
    }
}
