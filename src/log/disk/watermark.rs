//! Watermarks: offsets in the open segment below which every frame is durable.
//!
//! The frames alone cannot show where the log should end. A watermark can, so a segment that was cut or zeroed is
//! damage and not a shorter history. It also tells readers how far they may read without waiting for a writer.
//!
//! There are two, and either may lag behind, but never lead:
//!
//! - The **closing watermark** lies in the segment's own first block. A writer sets and syncs it when it closes the
//!   store. Doing so at each commit would give every sync a second block to write.
//! - The **watermark file** is rewritten after each commit's sync, and no commit waits for a sync of it. It outlives a
//!   kill at once, and a power loss once a [`WatermarkSyncer`] has come by.
//!
//! A program that copies a live log may take the segment first and the watermark file later, and a restore may put an
//! old segment beside a new watermark file. So the file names the very manifest and segment that it was written for,
//! by inode and time of change, which no copy keeps. Beside any others it is only a hint: see [`Bounds::copied`].
//!
//! A writer locks the watermark file for as long as it holds the write lock and has the file up to date. A reader that
//! finds it locked knows that whatever lies beyond the watermark was not acknowledged yet.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bincode::{Decode, Encode};
use parking_lot::Mutex;

use super::directory::Directory;
use super::segment::Segment;
use crate::error::{At, Result};
use crate::fs::{Access, File, FileId, LockFile, Open, Revision, unless};
use crate::log::StoreId;
use crate::log::bytes::{self, FileKind};

const FILE_NAME: &str = "watermark";
const KIND: FileKind = FileKind { magic: *b"CHATLWAT", version: 1 };
const FILE_BYTES: u64 = 72;

const CLOSING_OFFSET: u64 = 512;
const CLOSING_BYTES: u64 = 12;

/// What the watermark file holds. Its numbers are little-endian bytes, so that each write covers the last exactly.
#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub(super) struct Watermark {
    store: StoreId,
    segment: [u8; 8],
    end: [u8; 8],
    segment_inode: [u8; 8],
    manifest_inode: [u8; 8],
    manifest_changed: [u8; 8],
}

impl Watermark {
    /// Devices are left out, since their numbers may change at a reboot.
    pub fn new(store: StoreId, manifest: Revision, segment: &Segment, end: u64) -> Self {
        Self {
            store,
            segment: segment.name.number().to_le_bytes(),
            end: end.to_le_bytes(),
            segment_inode: segment.revision.id.inode.to_le_bytes(),
            manifest_inode: manifest.id.inode.to_le_bytes(),
            manifest_changed: manifest.changed_nanos.to_le_bytes(),
        }
    }

    /// `None` if the file is empty or torn, as it may be after a power loss or while it is being written.
    fn read(file: &dyn File) -> io::Result<Option<Self>> {
        Ok(KIND.unwrap(&file.read_up_to(0, FILE_BYTES)?))
    }

    fn end(&self) -> u64 {
        u64::from_le_bytes(self.end)
    }

    fn is_ahead_of(&self, other: &Self) -> bool {
        let place = |watermark: &Self| (u64::from_le_bytes(watermark.segment), watermark.end());
        place(self) > place(other)
    }
}

/// What the watermarks say of the open segment. Each is an offset, or 0 if there is no such watermark.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds {
    closing: u64,
    /// From a watermark file that was written for these very files.
    pub current: u64,
    /// From one that was written for other files of the same names. A copy may end below it, but only between two
    /// frames, since the copy was made between two writes.
    pub copied: u64,
}

impl Bounds {
    pub fn read(dir: &Directory, manifest: Option<Revision>, segment: &Segment) -> Result<Self> {
        let closing = segment.read_up_to(CLOSING_OFFSET, CLOSING_BYTES)?;
        let closing = bytes::checked(&closing).and_then(|offset| offset.try_into().ok());
        let mut bounds = Self { closing: closing.map_or(0, u64::from_le_bytes), ..Self::default() };

        let path = path(dir);
        if let Some(file) = unless(ErrorKind::NotFound, dir.fs.open(&path, Open::Read)).at(&path)?
            && let Some(found) = Watermark::read(&*file).at(&path)?
            && found.store == dir.store
            && found.segment == segment.name.number().to_le_bytes()
        {
            let end = found.end();
            if manifest.is_some_and(|manifest| found == Watermark::new(dir.store, manifest, segment, end)) {
                bounds.current = end;
            } else {
                bounds.copied = end;
            }
        }
        Ok(bounds)
    }

    /// All frames below this offset are durable, and must be there.
    pub fn durable(&self) -> u64 {
        self.closing.max(self.current)
    }
}

fn path(dir: &Directory) -> PathBuf {
    dir.path.join(FILE_NAME)
}

/// Whether a writer is at work that keeps the watermark file up to date.
pub(super) fn is_kept_current(dir: &Directory) -> Result<bool> {
    let path = path(dir);
    match unless(ErrorKind::NotFound, dir.fs.open_lock(&path, Access::Shared)).at(&path)? {
        Some(lock) => Ok(!lock.try_lock(Access::Shared).at(&path)?),
        None => Ok(false),
    }
}

/// Sets the closing watermark, durably.
pub(super) fn write_closing(segment: &Segment, end: u64) -> Result<()> {
    segment.file.write_at(&bytes::with_crc(end.to_le_bytes().into()), CLOSING_OFFSET).at(&segment.path)?;
    segment.file.sync().at(&segment.path)
}

/// The watermark file, open for the holder of the write lock. Dropping it unlocks the file.
pub(super) struct WatermarkWriter {
    path: PathBuf,
    file: Box<dyn File>,
    lock: Box<dyn LockFile>,
    is_locked: bool,
    written: Option<Watermark>,
    syncer: Arc<WatermarkSyncer>,
}

impl WatermarkWriter {
    pub fn open(dir: &Directory) -> Result<Self> {
        let path = path(dir);
        let lock = dir.fs.open_lock(&path, Access::Exclusive).at(&path)?;
        let file = dir.fs.open(&path, Open::Write).at(&path)?;
        Ok(Self { path, file, lock, is_locked: false, written: None, syncer: dir.watermark_syncer.clone() })
    }

    /// Brings the file up to date, and tells readers that it is so until [`unlock`](Self::unlock).
    pub fn set(&mut self, watermark: Watermark) -> Result<()> {
        if self.written != Some(watermark) {
            self.write(watermark).at(&self.path)?;
        }
        if !self.is_locked {
            // A reader may be in the way for a moment. Then readers wait for the write lock, which is only slower.
            self.is_locked = self.lock.try_lock(Access::Exclusive).at(&self.path)?;
        }
        Ok(())
    }

    fn write(&mut self, watermark: Watermark) -> io::Result<()> {
        let goes_back = self.written.is_none()
            && Watermark::read(&*self.file)?.is_some_and(|old| old.is_ahead_of(&watermark));
        let bytes = KIND.wrap(&watermark);
        assert_eq!(bytes.len() as u64, FILE_BYTES);
        self.file.write_at(&bytes, 0)?;
        if goes_back {
            // The old one came with a copy. If a power loss brought it back, a torn write would look like damage.
            self.file.sync()?;
        }
        self.written = Some(watermark);
        self.syncer.make_due();
        Ok(())
    }

    pub fn unlock(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.is_locked) { self.lock.unlock() } else { Ok(()) }
    }
}

/// Makes the watermark file durable behind the commits. It shares no lock with them, so it holds up none.
pub(super) struct WatermarkSyncer {
    /// Whether the file may have changed since its last sync. So it may at first, since its last writer may have died.
    is_due: AtomicBool,
    /// The file whose name is durable.
    named: Mutex<Option<FileId>>,
}

impl WatermarkSyncer {
    pub fn new() -> Self {
        Self { is_due: AtomicBool::new(true), named: Mutex::new(None) }
    }

    fn make_due(&self) {
        self.is_due.store(true, Ordering::Release);
    }

    pub fn sync_if_due(&self, dir: &Directory) -> Result<()> {
        if !self.is_due.swap(false, Ordering::Acquire) {
            return Ok(());
        }
        self.sync(dir).inspect_err(|_| self.make_due())
    }

    fn sync(&self, dir: &Directory) -> Result<()> {
        let path = path(dir);
        let Some(file) = unless(ErrorKind::NotFound, dir.fs.open(&path, Open::Read)).at(&path)? else {
            return Ok(());
        };
        file.sync().at(&path)?;
        let id = Some(file.revision().at(&path)?.id);
        let mut named = self.named.lock();
        if *named != id {
            dir.sync()?;
            *named = id;
        }
        Ok(())
    }
}
