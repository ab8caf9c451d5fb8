//! The manifest: which store this is, which format it is in, its keys if it has any, and which files make up its log.

use std::io::ErrorKind;
use std::path::Path;

use bincode::{Decode, Encode};

use super::segment::Name;
use crate::encryption::{Cipher, Purpose, UserKeys};
use crate::error::{At, Damage, Error, Result};
use crate::fs::{File, Fs, Open, unless};
use crate::log::bytes::{self, FileKind};
use crate::log::migrate::{self, FORMAT};
use crate::log::{Commit, StoreId};

pub(super) const FILE_NAME: &str = "manifest";
pub(super) const DRAFT_NAME: &str = "manifest.new";
const KIND: FileKind = FileKind { magic: *b"CHATLMAN", version: FORMAT };

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Manifest {
    pub store: StoreId,
    /// Oldest first. Together they hold all that came before the active segments.
    pub sealed: Vec<SealedFile>,
    /// Oldest first. Only the last may be unfrozen.
    pub active: Vec<ActiveFile>,
    pub next_sealed: u64,
    pub next_active: u64,
    /// What was erased, deleted or redacted up to this commit is in no file of the store.
    pub freed: Commit,
    /// The backups that this log descends from, oldest first.
    pub backups: Vec<Backup>,
}

/// After this commit, a backup's history is its own.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct Backup {
    pub last_commit: Commit,
    /// Random.
    pub tag: [u8; 4],
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct SealedFile {
    pub number: u64,
    /// How many rounds of merging made it.
    pub level: u8,
    pub bytes: u64,
    pub contents_offset: u64,
    pub last_commit: Commit,
    /// No later commit in it has a tombstone or a record of a redaction.
    pub last_removal: Commit,
    /// How many of its bytes amendments have put out of use.
    pub dead_bytes: u64,
    /// Where the last amendment lists its holes, until those have been overwritten.
    pub holes_offset: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct ActiveFile {
    pub number: u64,
    /// Where its frames end, once it takes no more.
    pub frozen: Option<u64>,
}

/// Which format a manifest was found in, and with it the segments that it lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Format {
    Present,
    /// It can be read, and must be migrated before it is written.
    Earlier,
}

/// The value of the file.
#[derive(Encode, Decode)]
enum Stored {
    Plain(Manifest),
    Encrypted { store: StoreId, wrapped_keys: Vec<u8>, manifest: Vec<u8> },
}

/// What the file says.
pub(super) struct Found {
    pub manifest: Manifest,
    pub format: Format,
    pub cipher: Cipher,
}

pub(super) fn missing(dir: &Path) -> Damage {
    Damage::new(&dir.join(FILE_NAME), 0, "the file is missing")
}

impl Manifest {
    pub fn new(store: StoreId) -> Self {
        let (sealed, active, freed, backups) = Default::default();
        Self { store, sealed, active, next_sealed: 1, next_active: 1, freed, backups }
    }

    /// The tag of the backup in which a commit was made, or zeros if it was made in the original.
    pub fn tag_of(&self, commit: Commit) -> [u8; 4] {
        self.backups.iter().rfind(|backup| backup.last_commit < commit).map_or([0; 4], |backup| backup.tag)
    }

    pub fn open(fs: &dyn Fs, dir: &Path) -> Result<Box<dyn File>> {
        let path = dir.join(FILE_NAME);
        Ok(unless(ErrorKind::NotFound, fs.open(&path, Open::Snapshot))
            .at(&path)?
            .ok_or_else(|| missing(dir))?)
    }

    pub fn read(file: &dyn File, dir: &Path, keys: &UserKeys) -> Result<Found> {
        let path = dir.join(FILE_NAME);
        let damage = |reason| Damage::new(&path, 0, reason);
        let bytes = file.read_all().at(&path)?;
        let found = KIND.any_version(&bytes).ok_or_else(|| damage("it does not match its checksum"))?;
        let (stored, format) = match found.version {
            FORMAT => (bytes::decode(found.value), Format::Present),
            migrate::disk::MANIFEST_VERSION => {
                (bytes::decode(found.value).map(Self::of_earlier).map(Stored::Plain), Format::Earlier)
            }
            other => {
                let reason = format!("it has format version {other}, which needs a later chatledger");
                return Err(Error::unusable(dir, reason));
            }
        };
        let root = dir.parent().unwrap_or(dir).display();
        let (cipher, manifest) = match stored.ok_or_else(|| damage("it cannot be decoded"))? {
            Stored::Plain(manifest) => (keys.unlock(root, manifest.store.0, None)?, manifest),
            Stored::Encrypted { store, wrapped_keys, manifest } => {
                let cipher = keys.unlock(root, store.0, Some(&wrapped_keys))?;
                let manifest = cipher.decrypt(Purpose::Manifest, &wrapped_keys, manifest);
                (
                    cipher,
                    manifest
                        .and_then(|it| bytes::decode(&it))
                        .ok_or_else(|| damage("it is not authentic"))?,
                )
            }
        };
        if manifest.is_well_formed() {
            Ok(Found { manifest, format, cipher })
        } else {
            Err(damage("it contradicts itself").into())
        }
    }

    /// It does not say which removals are finished, so none counts as that.
    fn of_earlier(earlier: migrate::disk::Manifest) -> Self {
        let sealed = earlier.sealed.into_iter().map(|file| SealedFile {
            number: file.number,
            level: file.level,
            bytes: file.bytes,
            contents_offset: file.contents_offset,
            last_commit: file.last_commit,
            last_removal: file.last_commit,
            dead_bytes: 0,
            holes_offset: None,
        });
        Self {
            sealed: sealed.collect(),
            active: earlier
                .active
                .into_iter()
                .map(|(number, frozen)| ActiveFile { number, frozen })
                .collect(),
            next_sealed: earlier.next_sealed,
            next_active: earlier.next_active,
            ..Self::new(earlier.store)
        }
    }

    /// What the rest of the code relies on: numbers that are in use are not given out, and at most one segment is open.
    fn is_well_formed(&self) -> bool {
        self.sealed.iter().all(|file| file.number < self.next_sealed)
            && self.active.iter().all(|file| file.number < self.next_active)
            && self.active.is_sorted_by(|older, newer| older.frozen.is_some() && older.number < newer.number)
    }

    /// How many of the active segments are frozen. They come first.
    pub fn frozen_count(&self) -> usize {
        self.active.iter().filter(|file| file.frozen.is_some()).count()
    }

    /// Puts this manifest in place. It is durable once the directory has been synced.
    pub fn replace(&self, fs: &dyn Fs, dir: &Path, cipher: &Cipher) -> Result<()> {
        assert!(self.is_well_formed(), "a manifest that could not be read back: {self:?}");
        let stored = match cipher.wrapped_keys() {
            None => Stored::Plain(self.clone()),
            Some(keys) => {
                let manifest = cipher.encrypt(Purpose::Manifest, keys, bytes::encode(self)).into_owned();
                Stored::Encrypted { store: self.store, wrapped_keys: keys.into(), manifest }
            }
        };
        let draft = dir.join(DRAFT_NAME);
        fs.write_synced(&draft, &KIND.wrap(&stored)).at(&draft)?;
        fs.rename(&draft, &dir.join(FILE_NAME)).at(&draft)
    }

    /// Whether a file is left over from a replaced segment or from a crash. The caller holds the maintenance
    /// lock. The next active segment is spared, since a writer may be creating it.
    pub fn has_no_use_for(&self, name: Name) -> bool {
        match name {
            Name::Sealed(number) => self.sealed.iter().all(|file| file.number != number),
            Name::Active(number) => {
                number < self.next_active && self.active.iter().all(|file| file.number != number)
            }
        }
    }
}
