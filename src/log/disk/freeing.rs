//! Taking lines out of the files: those that tombstones hide, and those that a redaction replaces.
//!
//! Active segments are sealed without them. A sealed segment is [amended](super::amend), until a quarter of it would
//! be dead. Then it is rewritten, which gives the room back, so all freeing writes a small multiple of what it frees.
//!
//! The manifest's `freed` moves on last. Until then every step is found again from the log, and can be repeated.

use std::ops::Range;

use super::job::{COMPACTED, Job};
use super::maintenance::Maintenance;
use super::manifest::SealedFile;
use super::packer::FULL_BLOCK_BYTES;
use super::removal::Removal;
use super::rewrite::Rewrite;
use super::sealed::Sealed;
use super::segment::Segment;
use super::survey::{self, Loss, Survey};
use super::{amend, aside};
use crate::error::{At, Result};
use crate::fs::{Access, Open};
use crate::log::{Commit, Substitutes};

impl Maintenance<'_> {
    /// As [`Log::reclaim`](crate::log::Log::reclaim).
    pub fn reclaim(&self, purged: Commit) -> Result<()> {
        let (survey, surveyed) = self.prepare_to_free()?;
        self.remove(&survey.removal, &survey.losses)?;
        self.mark_freed(purged.min(surveyed))?;
        self.tidy()
    }

    /// Turns the whole log into one sealed segment of full blocks, with no line and no key that is not needed.
    pub fn compact(&self, purged: Commit) -> Result<()> {
        let (survey, surveyed) = self.prepare_to_free()?;
        let index = self.reader.index();
        let frozen = index.manifest.frozen_count();
        let is_compact = frozen == 0
            && matches!(index.manifest.sealed[..], [] | [SealedFile { level: COMPACTED, dead_bytes: 0, .. }]);
        let job = Job::new(&index, 0..index.sealed.len(), frozen, COMPACTED);
        drop(index);

        if !is_compact || self.dir.cipher().without_older_keys().is_some() || !survey.losses.is_empty() {
            let advance = self.progress_through(&job);
            let rewrite = self.rewrite(&survey.removal);
            self.run(job, &Rewrite { join_below_bytes: FULL_BLOCK_BYTES, advance: &advance, ..rewrite })?;
        }
        self.remove_leftovers()?;
        self.drop_older_keys()?;
        self.mark_freed(purged.min(surveyed))
    }

    /// As [`Log::substitute`](crate::log::Log::substitute).
    pub fn substitute(&self, substitutes: &Substitutes) -> Result<()> {
        self.lock_writes()?.freeze()?;
        self.wipe_holes()?;
        let removal = Removal::substituting(substitutes);
        self.remove(&removal, &survey::losses(self.reader, &removal)?)
    }

    /// As [`Log::mask_set_aside`](crate::log::Log::mask_set_aside).
    pub fn mask_set_aside(&self, find: &dyn Fn(&[u8]) -> Vec<Range<usize>>) -> Result<u64> {
        let mut guard = self.lock_writes()?;
        guard.cut_torn_write()?;
        let names = aside::names(self.dir)?;
        drop(guard);
        aside::mask(self.dir, &names, find)
    }

    /// Puts all that is hidden by now into frozen or sealed segments, finds it, and takes it out of set-aside files.
    /// It also gives the last commit of those segments.
    fn prepare_to_free(&self) -> Result<(Survey, Commit)> {
        let mut guard = self.lock_writes()?;
        guard.freeze()?;
        // Whatever is set aside from now on was written after these tombstones.
        let asides = aside::names(self.dir)?;
        let surveyed = self.reader.index().last_commit();
        drop(guard);

        self.wipe_holes()?;
        let survey = Survey::of(self.reader)?;
        // This comes before the segments: once they are rewritten, nothing shows whose lines were to go.
        if !survey.doomed.is_empty() {
            aside::remove_events(
                self.dir,
                &asides,
                &survey.doomed,
                &survey.reused,
                &self.reader.settings.warn,
            )?;
        }
        Ok((survey, surveyed))
    }

    /// On return no file holds what the removal takes from the sealed and the frozen segments.
    fn remove(&self, removal: &Removal<'_>, losses: &[Loss]) -> Result<()> {
        let rewrite = self.rewrite(removal);
        for loss in losses {
            let SealedFile { bytes, dead_bytes, level, .. } = loss.sealed.listed;
            let is_worth_amending = dead_bytes.saturating_add(loss.bytes) < bytes / 4;
            if !(is_worth_amending && self.try_to_amend(loss, &rewrite)?) {
                let place = self.place_of(&loss.sealed)?;
                let job = Job::new(&self.reader.index(), place..place + 1, 0, level);
                self.run(job, &rewrite)?;
            }
        }
        self.wipe_holes()?;

        let index = self.reader.index();
        let job = Job::seal(&index, index.manifest.frozen_count());
        drop(index);
        if job.active > 0 {
            self.run(job, &rewrite)?;
        }
        self.remove_leftovers()
    }

    /// `false` means that a [backup](super::backup) is copying the segment, and would meet the holes.
    fn try_to_amend(&self, loss: &Loss, rewrite: &Rewrite<'_>) -> Result<bool> {
        let target = self.open_to_write(&loss.sealed)?;
        let lock = self.dir.fs.open_lock(&target.path, Access::Exclusive).at(&target.path)?;
        if !lock.try_lock(Access::Exclusive).at(&target.path)? {
            return Ok(false);
        }
        let amended = amend::append(&loss.sealed, &target, &loss.entries, rewrite)?;
        let mut guard = self.lock_writes()?;
        let place = self.place_of(&loss.sealed)?;
        guard.publish(|manifest| manifest.sealed[place] = amended)?;
        Ok(true)
    }

    /// Overwrites the holes that the manifest names, a crashed process's too, and then has it forget them.
    fn wipe_holes(&self) -> Result<()> {
        let mut with_holes = self.reader.index().sealed.clone();
        with_holes.retain(|sealed| sealed.listed.holes_offset.is_some());
        if with_holes.is_empty() {
            return Ok(());
        }
        for sealed in &with_holes {
            amend::wipe(sealed, &self.open_to_write(sealed)?)?;
        }
        let mut guard = self.lock_writes()?;
        let places = with_holes.iter().map(|sealed| self.place_of(sealed)).collect::<Result<Vec<_>>>()?;
        guard.publish(|manifest| {
            places.into_iter().for_each(|place| manifest.sealed[place].holes_offset = None)
        })
    }

    fn open_to_write(&self, sealed: &Sealed) -> Result<Segment> {
        let segment = self.dir.open_segment(sealed.segment.name, Open::Write)?;
        if segment.revision.id == sealed.segment.revision.id { Ok(segment) } else { Err(self.dir.replaced()) }
    }

    /// Where the manifest lists a segment. Only a restore can have changed or removed it.
    fn place_of(&self, sealed: &Sealed) -> Result<usize> {
        let is_it = |other: &Sealed| {
            other.listed == sealed.listed && other.segment.revision.id == sealed.segment.revision.id
        };
        self.reader.index().sealed.iter().position(|other| is_it(other)).ok_or_else(|| self.dir.replaced())
    }

    fn mark_freed(&self, freed: Commit) -> Result<()> {
        let mut guard = self.lock_writes()?;
        let index = self.reader.index();
        let is_news = index.has_unfinished_removal() && freed > index.manifest.freed;
        drop(index);
        if is_news { guard.publish(|manifest| manifest.freed = freed) } else { Ok(()) }
    }
}
