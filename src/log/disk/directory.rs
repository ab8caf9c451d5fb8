//! The directory `log/` of one store.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::RwLock;

use super::manifest;
use super::segment::{Name, Segment};
use super::watermark::WatermarkSyncer;
use crate::encryption::Cipher;
use crate::error::{At, Error, Result};
use crate::fs::lock::Lock;
use crate::fs::{Fs, Open, Revision, unless};
use crate::log::StoreId;

/// Is held for one commit, or one change of the manifest.
pub(super) const WRITE_LOCK: &str = "write";

pub(super) struct Directory {
    pub fs: Arc<dyn Fs>,
    pub path: PathBuf,
    pub store: StoreId,
    pub watermark_syncer: Arc<WatermarkSyncer>,
    manifest_path: PathBuf,
    /// That of the last manifest that was read.
    cipher: RwLock<Cipher>,
}

/// While these stay the same, so do the manifest and the files that the directory's names lead to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Revisions {
    pub directory: Revision,
    pub manifest: Revision,
}

impl Directory {
    pub fn new(fs: Arc<dyn Fs>, path: PathBuf, store: StoreId, cipher: Cipher) -> Self {
        let manifest_path = path.join(manifest::FILE_NAME);
        let watermark_syncer = Arc::new(WatermarkSyncer::new());
        Self { fs, path, store, watermark_syncer, manifest_path, cipher: cipher.into() }
    }

    pub fn cipher(&self) -> Cipher {
        self.cipher.read().clone()
    }

    pub fn set_cipher(&self, cipher: Cipher) {
        *self.cipher.write() = cipher;
    }

    /// The store's own directory.
    pub fn root(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    pub fn revisions(&self) -> Result<Revisions> {
        let revision = |path| unless(ErrorKind::NotFound, self.fs.revision(path)).at(path);
        let Some(directory) = revision(&self.path)? else {
            return Err(Error::NoStore(self.root().display().to_string()));
        };
        let manifest = revision(&self.manifest_path)?.ok_or_else(|| manifest::missing(&self.path))?;
        Ok(Revisions { directory, manifest })
    }

    pub fn lock(&self, name: &str) -> Lock {
        Lock::new(&self.fs, &self.path, name)
    }

    /// Opens a segment that the manifest lists, and checks its header.
    pub fn open_segment(&self, name: Name, mode: Open) -> Result<Segment> {
        let segment = self.open_unchecked(name, mode)?;
        segment.check_header()?;
        Ok(segment)
    }

    pub fn open_unchecked(&self, name: Name, mode: Open) -> Result<Segment> {
        Segment::open(&*self.fs, &self.path, self.store, self.cipher(), name, mode)
    }

    pub fn names(&self) -> Result<Vec<String>> {
        self.fs.list(&self.path).at(&self.path)
    }

    /// Removes a file, if it is there.
    pub fn remove(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        unless(ErrorKind::NotFound, self.fs.remove(&path)).at(&path)?;
        Ok(())
    }

    pub fn sync(&self) -> Result<()> {
        self.fs.sync_dir(&self.path).at(&self.path)
    }

    /// The error for work that began on files that have since been replaced from outside. It can be tried again.
    pub fn replaced(&self) -> Error {
        Error::io(&self.path, std::io::Error::other("its files were replaced while they were in use"))
    }
}
