//! Sealing, merging, compacting and migrating.
//!
//! Each of them turns some neighbouring segments into one sealed segment, in the same steps:
//!
//! 1. Write the new segment under the next free number, and sync it and the directory.
//! 2. Take the write lock, and replace the manifest with one that lists the new segment in place of the old ones.
//! 3. Remove the segments that the manifest does not list.
//!
//! A crash before step 2 leaves a file that the next job overwrites, and one after it leaves files that the next job
//! removes. The inputs are frozen or sealed, so writers are held up only for step 2, and readers keep the old files
//! open for as long as they need them. One process at a time does maintenance, under a lock of its own.

use std::cell::Cell;
use std::time::Duration;

use super::directory::Directory;
use super::job::Job;
use super::manifest::{Format, SealedFile};
use super::packer::Pace;
use super::reader::Reader;
use super::removal::Removal;
use super::rewrite::Rewrite;
use super::segment::{Name, Segment};
use super::writer::{WriteGuard, Writer};
use crate::error::{At, Error, Result};
use crate::fs::lock::Held;
use crate::fs::{Access, Open};

const LOCK: &str = "maintenance";
/// This many sealed segments of one level are merged into one of the next.
const MERGE_WIDTH: usize = 8;
/// Automatic merging decodes only blocks that are too small to compress well.
const TINY_BLOCK_BYTES: u64 = 32 << 10;

pub(super) struct Maintenance<'a> {
    writer: &'a Writer,
    pub reader: &'a Reader,
    pub dir: &'a Directory,
    held: Held,
}

impl<'a> Maintenance<'a> {
    /// The log is in the present format on return.
    pub fn begin(writer: &'a Writer, patience: Duration) -> Result<Self> {
        let reader = &writer.reader;
        if reader.settings.read_only {
            return Err(Error::read_only());
        }
        let held = reader.dir.lock(LOCK).take(Access::Exclusive, patience)?;
        let maintenance = Self { writer, reader, dir: &reader.dir, held };
        // Files are about to be overwritten or removed for not being in the manifest, so it must be current and durable.
        let guard = maintenance.lock_writes()?;
        if reader.index().format == Format::Earlier {
            maintenance.migrate(guard)?;
        } else {
            drop(guard);
        }
        maintenance.keep_spare_keys()?;
        Ok(maintenance)
    }

    pub fn lock_writes(&self) -> Result<WriteGuard<'a>> {
        let guard = self.writer.lock()?;
        self.check_in_place()?;
        Ok(guard)
    }

    fn check_in_place(&self) -> Result<()> {
        if self.held.is_in_place()? { Ok(()) } else { Err(self.dir.replaced()) }
    }

    /// The write lock is held throughout, since the open segment cannot be frozen without writing an earlier format's
    /// manifest. So until step 2 the store is as it was, and an earlier release can still use it.
    fn migrate(&self, mut guard: WriteGuard<'_>) -> Result<()> {
        guard.cut_torn_write()?;
        let mut job = Job::migrate(&self.reader.index());
        let advance = self.progress_through(&job);
        let nothing = Removal::default();
        let (_, written) = self.write(&mut job, &Rewrite { advance: &advance, ..self.rewrite(&nothing) })?;
        guard.publish_migration(|manifest| job.apply(manifest, written))?;
        drop(guard);
        self.remove_unlisted()
    }

    /// Seals the frozen segments, and merges sealed ones so that their number stays logarithmic.
    pub fn tidy(&self) -> Result<()> {
        let nothing = Removal::default();
        let rewrite = Rewrite { join_below_bytes: TINY_BLOCK_BYTES, ..self.rewrite(&nothing) };
        while let Some(job) = self.next_job() {
            let pace = if job.is_of_a_bulk_load { Pace::CatchingUp } else { Pace::Unhurried };
            self.run(job, &Rewrite { pace, ..rewrite })?;
        }
        Ok(())
    }

    fn next_job(&self) -> Option<Job> {
        let index = self.reader.index();
        let count = index.sealed.len();
        if let Some(newest) = index.manifest.sealed.last_chunk::<MERGE_WIDTH>()
            && newest.iter().all(|file| file.level == newest[0].level)
        {
            return Some(Job::new(&index, count - MERGE_WIDTH..count, 0, newest[0].level.saturating_add(1)));
        }
        let frozen = index.manifest.frozen_count().min(MERGE_WIDTH);
        (frozen > 0).then(|| Job::seal(&index, frozen))
    }

    pub fn rewrite<'r>(&'r self, removal: &'r Removal<'r>) -> Rewrite<'r> {
        Rewrite::awaited(removal, &self.reader.settings.warn)
    }

    /// What a [`Rewrite`] is to call, so that the user sees how far a long job has come.
    pub fn progress_through(&self, job: &Job) -> impl Fn(u64) + use<> {
        let progress = self.reader.settings.progress.clone();
        let (done, total) = (Cell::new(0), job.input_bytes);
        move |bytes| {
            done.set(done.get() + bytes);
            progress(done.get(), total);
        }
    }

    /// The three steps of the module's documentation.
    pub fn run(&self, mut job: Job, rewrite: &Rewrite<'_>) -> Result<()> {
        let (target, written) = self.write(&mut job, rewrite)?;
        let mut guard = self.lock_writes()?;
        if !job.fits(&self.reader.index()) || !self.is_in_place(&target)? {
            return Err(self.dir.replaced());
        }
        guard.publish(|manifest| job.apply(manifest, written))?;
        drop(guard);
        self.remove_unlisted()
    }

    fn write(&self, job: &mut Job, rewrite: &Rewrite<'_>) -> Result<(Segment, SealedFile)> {
        self.check_in_place()?;
        let target = self.dir.open_unchecked(job.target(), Open::Create)?;
        let written = job.write(&target, rewrite).inspect_err(|_| self.discard(&target))?;
        self.dir.sync()?;
        Ok((target, written))
    }

    pub fn is_in_place(&self, segment: &Segment) -> Result<bool> {
        self.dir.fs.leads_to(&segment.path, segment.revision.id).at(&segment.path)
    }

    /// Gives a full disk the room of an unfinished segment back.
    fn discard(&self, target: &Segment) {
        let remove =
            || if self.is_in_place(target)? { self.dir.remove(&target.name.to_string()) } else { Ok(()) };
        if let Err(error) = remove() {
            (self.reader.settings.warn)(&format!(
                "an unfinished segment stays until the next is sealed: {error}"
            ));
        }
    }

    fn remove_unlisted(&self) -> Result<()> {
        let manifest = self.reader.index().manifest.clone();
        for name in self.dir.names()? {
            if Name::parse(&name).is_some_and(|segment| manifest.has_no_use_for(segment)) {
                self.check_in_place()?;
                self.dir.remove(&name)?;
            }
        }
        Ok(())
    }

    /// Durably removes the old segments, and any that a crash has left.
    pub fn remove_leftovers(&self) -> Result<()> {
        self.remove_unlisted()?;
        // An active segment that is not listed yet is no writer's while this lock is held. A restore over a later
        // state of the log leaves such files, with lines in them.
        let guard = self.lock_writes()?;
        let next_active = self.reader.index().manifest.next_active;
        for name in self.dir.names()? {
            if matches!(Name::parse(&name), Some(Name::Active(number)) if number >= next_active) {
                self.dir.remove(&name)?;
            }
        }
        drop(guard);
        self.dir.sync()
    }
}
