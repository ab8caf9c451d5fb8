//! Writing: the exclusive lock, and all that may be done under it.
//!
//! Whoever takes the lock first makes good what an earlier holder may have left undone by dying:
//!
//! 1. It catches up with the files.
//! 2. If the manifest is new to it, it syncs the directory, since nothing may rest on a name that is not durable.
//! 3. If no watermark vouches for the last frame, it writes that frame again and syncs it.
//! 4. It brings the watermark file up to date.
//!
//! A commit is then one write of one frame, one sync, and a write to the watermark file. Only after those is it answered.
//!
//! A sync that has failed is never just tried again, since Linux marks the pages clean and the second try succeeds
//! with the data lost. What it was for is cut off, or written anew. So no failure outlasts its cause, and none makes the
//! store refuse later writes.

use std::borrow::Cow;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use super::active::{self, Beyond, End, FIRST_FRAME_OFFSET, FrameStart, Tail};
use super::aside::AsideFile;
use super::directory::{Revisions, WRITE_LOCK};
use super::entry::Entry;
use super::frame::{self, HEADER_BYTES};
use super::manifest::{ActiveFile, Format, Manifest};
use super::reader::Reader;
use super::segment::{Name, Segment};
use super::watermark::{self, Watermark, WatermarkWriter};
use crate::encryption::Cipher;
use crate::error::{At, Error, Result};
use crate::fs::lock::Held;
use crate::fs::{Access, Open, Revision};

pub(super) struct Writer {
    pub reader: Reader,
    /// Its mutex lets one thread of this process at a time go for the write lock.
    state: Mutex<WriterState>,
}

/// What a process keeps from one hold of the write lock to the next. Open files spare each commit its system calls.
#[derive(Default)]
struct WriterState {
    /// Released, except while there is a [`WriteGuard`].
    lock: Option<Held>,
    /// What the files below were opened under.
    revisions: Option<Revisions>,
    segment: Option<Arc<Segment>>,
    /// A length that the open segment's file has reached.
    allocated_bytes: u64,
    /// Whether this process wrote the zeros up to that length.
    has_allocated: bool,
    watermark: Option<WatermarkWriter>,
    /// Keeps a watermark file that cannot be written from being reported at every commit.
    is_watermark_failing: bool,
    /// The last manifest whose name this process knows to be durable.
    durable_manifest: Option<Revision>,
    has_failed_to_sync_manifest: bool,
    committed_bytes: u64,
}

/// Holds the write lock. While it lives, the index is current and no other process changes the log.
pub(super) struct WriteGuard<'a> {
    pub reader: &'a Reader,
    state: MutexGuard<'a, WriterState>,
}

impl Writer {
    pub fn new(reader: Reader) -> Self {
        Self { reader, state: Mutex::default() }
    }

    pub fn has_committed(&self) -> bool {
        self.state.lock().committed_bytes > 0
    }

    pub fn lock(&self) -> Result<WriteGuard<'_>> {
        if self.reader.settings.read_only {
            return Err(Error::read_only());
        }
        let mut guard = WriteGuard { reader: &self.reader, state: self.state.lock() };
        let revisions = guard.take_file_lock()?;
        guard.make_good(revisions)?;
        Ok(guard)
    }
}

impl Drop for WriteGuard<'_> {
    fn drop(&mut self) {
        self.reader.end_writing();
        // Where unlocking fails, closing the file does it.
        self.state.watermark.take_if(|watermark| watermark.unlock().is_err());
        self.state.lock.take_if(|lock| lock.release().is_err());
    }
}

impl WriteGuard<'_> {
    /// Gives the revisions as they are under the lock.
    fn take_file_lock(&mut self) -> Result<Revisions> {
        let dir = &self.reader.dir;
        let patience = self.reader.settings.lock_timeout;
        loop {
            let was_open = self.state.lock.is_some();
            let held = match self.state.lock.take() {
                Some(released) => released.retake(patience)?,
                None => dir.lock(WRITE_LOCK).take(Access::Exclusive, patience)?,
            };
            let revisions = dir.revisions()?;
            // The lock of a directory that has been replaced keeps nobody out of the new one.
            if (was_open && self.state.revisions == Some(revisions)) || held.is_in_place()? {
                self.state.lock = Some(held);
                return Ok(revisions);
            }
        }
    }

    /// After an error the index may be behind the files, and the guard may be used again only once this has succeeded.
    pub fn recover(&mut self) -> Result<()> {
        self.make_good(self.reader.dir.revisions()?)
    }

    fn make_good(&mut self, revisions: Revisions) -> Result<()> {
        self.catch_up(revisions)?;
        // A manifest of an earlier format is about to be replaced anyway.
        let is_due = self.state.has_failed_to_sync_manifest && self.reader.index().format == Format::Present;
        if is_due { self.publish(|_| ()) } else { Ok(()) }
    }

    /// The four steps of the module's documentation.
    fn catch_up(&mut self, revisions: Revisions) -> Result<()> {
        if self.state.revisions != Some(revisions) {
            self.state.revisions = Some(revisions);
            self.state.segment = None;
            self.state.watermark = None;
        }
        self.reader.begin_writing(revisions)?;
        if self.state.durable_manifest != Some(revisions.manifest) {
            self.reader.dir.sync().inspect_err(|_| self.state.has_failed_to_sync_manifest = true)?;
            self.state.durable_manifest = Some(revisions.manifest);
        }
        self.vouch_for_last_frame()?;
        self.update_watermark();
        Ok(())
    }

    /// The frame's writer may have seen its sync fail, and died before it could cut the frame off. Its bytes would then
    /// be in the page cache alone, and no further sync would write them.
    fn vouch_for_last_frame(&mut self) -> Result<()> {
        let Some(end @ End { last_frame: Some(last), is_vouched: false, .. }) = self.end() else {
            return Ok(());
        };
        let segment = self.writable_segment()?;
        let frame = segment.read_up_to(last.offset, end.offset - last.offset)?;
        segment.file.write_at(&frame, last.offset).at(&segment.path)?;
        segment.file.sync().at(&segment.path)?;
        self.reader.extend_open_segment(Tail::after(End { is_vouched: true, ..end }));
        Ok(())
    }

    /// The log is sound with a watermark that lags, so a failure here fails no commit.
    fn update_watermark(&mut self) {
        let updated = self.try_to_update_watermark();
        if let Err(error) = &updated
            && !self.state.is_watermark_failing
        {
            (self.reader.settings.warn)(&format!(
                "the watermark cannot be kept, so a loss of the latest commits might go unnoticed: {error}"
            ));
        }
        self.state.is_watermark_failing = updated.is_err();
    }

    fn try_to_update_watermark(&mut self) -> Result<()> {
        let dir = &self.reader.dir;
        let index = self.reader.index();
        let (Some(open), Some(revisions)) = (index.open_segment(), index.revisions()) else { return Ok(()) };
        let watermark = Watermark::new(dir.store, revisions.manifest, &open.segment, open.end.offset);
        drop(index);

        // After a failure the file is closed, so that readers no longer find it locked and trust it.
        let mut file = match self.state.watermark.take() {
            Some(file) => file,
            None => WatermarkWriter::open(dir)?,
        };
        file.set(watermark)?;
        self.state.watermark = Some(file);
        Ok(())
    }

    /// Where the open segment's frames end, if there is an open segment.
    pub fn end(&self) -> Option<End> {
        self.reader.index().open_segment().map(|open| open.end)
    }

    fn writable_segment(&mut self) -> Result<Arc<Segment>> {
        let dir = &self.reader.dir;
        let readable = self.reader.index().open_segment().ok_or_else(|| dir.replaced())?.segment.clone();
        let is_the_same = |segment: &Segment| segment.revision.id == readable.revision.id;
        if let Some(segment) = self.state.segment.as_ref().filter(|segment| is_the_same(segment)) {
            return Ok(segment.clone());
        }
        let segment = dir.open_segment(readable.name, Open::Write)?;
        if !is_the_same(&segment) {
            return Err(dir.replaced());
        }
        self.state.allocated_bytes = 0;
        Ok(self.state.segment.insert(Arc::new(segment)).clone())
    }

    /// Durably replaces the manifest. The files that it names must be durable, and their names too.
    pub fn publish(&mut self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        // Whoever writes has migrated the log first, so a restore has come in between.
        if self.reader.index().format == Format::Earlier {
            return Err(self.reader.dir.replaced());
        }
        self.publish_migration(change)
    }

    /// As [`publish`](Self::publish), for a change that leaves no segment of an earlier format in the manifest.
    pub fn publish_migration(&mut self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut manifest = self.reader.index().manifest.clone();
        change(&mut manifest);
        self.replace_manifest(&manifest, &self.reader.dir.cipher())
    }

    /// As [`publish`](Self::publish), for a change of the keys alone.
    pub fn publish_keys(&mut self, cipher: &Cipher) -> Result<()> {
        let manifest = self.reader.index().manifest.clone();
        self.replace_manifest(&manifest, cipher)
    }

    fn replace_manifest(&mut self, manifest: &Manifest, cipher: &Cipher) -> Result<()> {
        let dir = &self.reader.dir;
        // Files are opened by name, so this keeps the old log's manifest out of a directory that has taken its place.
        self.check_in_place()?;
        manifest.replace(&*dir.fs, &dir.path, cipher)?;
        self.state.has_failed_to_sync_manifest = false;
        self.catch_up(dir.revisions()?)
    }

    fn check_in_place(&self) -> Result<()> {
        let dir = &self.reader.dir;
        if Some(dir.revisions()?.manifest) != self.state.revisions.map(|known| known.manifest) {
            return Err(dir.replaced());
        }
        Ok(())
    }

    /// Closes the open segment, if there is one, to further frames.
    pub fn freeze(&mut self) -> Result<()> {
        self.cut_torn_write()?;
        match self.end() {
            Some(end) => self.publish(|manifest| freeze_last(manifest, end)),
            None => Ok(()),
        }
    }

    /// Starts a new open segment, and freezes the old one in the same change of the manifest.
    pub fn roll_over(&mut self) -> Result<()> {
        self.cut_torn_write()?;
        self.check_in_place()?;
        let dir = &self.reader.dir;
        let number = self.reader.index().manifest.next_active;
        let name = Name::Active(number);
        let path = dir.path.join(name.to_string());
        let mut first_block = name.header(dir.store);
        first_block.resize(FIRST_FRAME_OFFSET as usize, 0);
        dir.fs.write_synced(&path, &first_block).at(&path)?;
        dir.sync()?;

        let end = self.end();
        self.publish(|manifest| {
            if let Some(end) = end {
                freeze_last(manifest, end);
            }
            manifest.active.push(ActiveFile { number, frozen: None });
            manifest.next_active += 1;
        })
    }

    /// Removes the remains of an unacknowledged write from the open segment, and sets them aside if there is room.
    pub fn cut_torn_write(&mut self) -> Result<()> {
        let Some(end @ End { beyond: Beyond::TornWrite, .. }) = self.end() else { return Ok(()) };
        let segment = self.writable_segment()?;
        let torn = active::remains(&segment, end.offset)?;

        let mut aside = AsideFile::new(&self.reader.dir, &format!("{}.{}", segment.name, end.offset));
        let fate = match aside.write(&torn).and_then(|()| aside.sync()) {
            Ok(()) if torn.is_empty() => "none of it could be read".into(),
            Ok(()) => format!("{} bytes were kept in {}", torn.len(), aside.path().display()),
            Err(error) => format!("not kept ({error})"),
        };
        self.cut(&segment, end.offset)?;
        self.reader.extend_open_segment(Tail::after(End { beyond: Beyond::Zeros, ..end }));
        (self.reader.settings.warn)(&format!("an interrupted write was removed, and {fate}"));
        Ok(())
    }

    fn cut(&mut self, segment: &Segment, len: u64) -> Result<()> {
        self.state.allocated_bytes = 0;
        segment.file.set_len(len).at(&segment.path)?;
        segment.file.sync().at(&segment.path)
    }

    /// Adds one frame to the open segment, durably. The extents in `entries` count from the start of `bodies`.
    pub fn commit(&mut self, entries: Vec<Entry>, bodies: &[Cow<'_, [u8]>]) -> Result<()> {
        self.cut_torn_write()?;
        let segment = self.writable_segment()?;
        let Some(End { offset, is_vouched: true, beyond: Beyond::Zeros, .. }) = self.end() else {
            unreachable!("a frame follows only durable frames, and only zeros follow it");
        };
        let (frame, body_offset) = frame::build(&segment, offset, &entries, bodies);
        let entries = active::place(entries, body_offset);

        self.state.committed_bytes += frame.len() as u64;
        self.write_frame(&segment, &frame, offset)?;

        let mut header = [0; HEADER_BYTES];
        header.copy_from_slice(&frame[..HEADER_BYTES]);
        let end = End {
            offset: offset + frame.len() as u64,
            last_frame: Some(FrameStart { offset, header }),
            is_vouched: true,
            beyond: Beyond::Zeros,
        };
        self.reader.extend_open_segment(Tail { entries, end });
        self.update_watermark();
        Ok(())
    }

    /// After a failure, the frame is cut off, so that nobody takes it for durable. If even that fails, the next holder
    /// of the lock finds it torn and removes it, or finds it whole and writes it again.
    fn write_frame(&mut self, segment: &Segment, frame: &[u8], offset: u64) -> Result<()> {
        if let Err(error) = segment.file.write_at(frame, offset).at(&segment.path) {
            return match self.cut(segment, offset) {
                Ok(()) => Err(error),
                Err(also) => Err(Error::OutcomeUnknown(format!("{error}, and then {also}").into())),
            };
        }
        self.allocate_ahead(segment, offset + frame.len() as u64, frame.len());
        if let Err(error) = segment.file.sync().at(&segment.path) {
            let reason = match self.cut(segment, offset) {
                Ok(()) => error.to_string(),
                Err(also) => format!("{error}, and then {also}"),
            };
            (self.reader.settings.warn)(&format!("a commit could not be synced: {reason}"));
            return Err(Error::OutcomeUnknown(reason.into()));
        }
        Ok(())
    }

    /// Syncing is faster where the file's blocks exist, so small frames write zeros for those to come: as many as this
    /// process has committed bytes, so that a short-lived one writes few. For large frames that would only write
    /// everything twice. If it fails, later syncs are slower, and no more.
    fn allocate_ahead(&mut self, segment: &Segment, end: u64, frame_bytes: usize) {
        const LARGE_FRAME_BYTES: usize = 128 << 10;
        const MOST_ROOM_BYTES: u64 = 1 << 20;
        const BLOCK_BYTES: u64 = 4096;
        if end < self.state.allocated_bytes || frame_bytes >= LARGE_FRAME_BYTES {
            return;
        }
        let Ok(len) = segment.len() else { return };
        self.state.allocated_bytes = len;
        self.state.has_allocated = false;
        // If it is longer, another process has made room already.
        if len == end {
            let wanted = self.state.committed_bytes.min(MOST_ROOM_BYTES);
            let room = (end + wanted).next_multiple_of(BLOCK_BYTES) - end;
            if segment.file.write_at(&vec![0; room as usize], end).is_ok() {
                self.state.allocated_bytes += room;
                self.state.has_allocated = true;
            }
        }
    }

    /// Vouches for all frames in a way that outlives a power loss, and that a copy of the segment carries with it.
    /// It gives back the room that this process has made and not used.
    pub fn write_closing_watermark(&mut self) -> Result<()> {
        let Some(end) = self.end() else { return Ok(()) };
        let segment = self.writable_segment()?;
        if self.state.has_allocated
            && end.beyond == Beyond::Zeros
            && segment.len()? == self.state.allocated_bytes
        {
            self.state.allocated_bytes = 0;
            segment.file.set_len(end.offset).at(&segment.path)?;
        }
        watermark::write_closing(&segment, end.offset)
    }
}

fn freeze_last(manifest: &mut Manifest, end: End) {
    assert!(end.is_vouched, "a frozen length vouches for all frames below it");
    match manifest.active.last_mut() {
        Some(ActiveFile { frozen: frozen @ None, .. }) => *frozen = Some(end.offset),
        _ => unreachable!("the open segment is the last, and is not frozen"),
    }
}
