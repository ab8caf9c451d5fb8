//! Which segments become one sealed segment, and writing that.

use std::ops::Range;
use std::sync::Arc;

use super::active::Active;
use super::index::Index;
use super::manifest::{Manifest, SealedFile};
use super::merge::{Merge, Source};
use super::rewrite::Rewrite;
use super::sealer::Sealer;
use super::segment::{Name, Segment};
use crate::error::Result;
use crate::log::Commit;

/// The level of what `compact` wrote, which automatic merging leaves alone.
pub(super) const COMPACTED: u8 = u8::MAX;

/// Some sealed segments, and the first few active ones if those follow them.
pub(super) struct Job {
    sealed: Range<usize>,
    pub active: usize,
    /// Whether segments fill about as fast as they can be sealed, or faster.
    pub is_of_a_bulk_load: bool,
    level: u8,
    /// Those segments, oldest first.
    inputs: Vec<Arc<Segment>>,
    sources: Vec<Source>,
    pub input_bytes: u64,
    last_removal: Commit,
    /// The number of the new segment.
    number: u64,
}

impl Job {
    /// None of the segments may take another frame before the job is applied.
    pub fn new(index: &Index, sealed: Range<usize>, active: usize, level: u8) -> Self {
        assert!(active == 0 || sealed.end == index.sealed.len(), "only neighbours can become one segment");
        let mut job = Self {
            sealed: sealed.clone(),
            active,
            is_of_a_bulk_load: active > 1 || index.active[..active].iter().any(Active::was_filled_at_once),
            level,
            inputs: Vec::new(),
            sources: Vec::new(),
            input_bytes: 0,
            last_removal: Commit::default(),
            number: index.manifest.next_sealed,
        };
        for input in &index.sealed[sealed] {
            job.take(&input.segment, Source::sealed(input), input.listed.bytes, input.listed.last_removal);
        }
        for input in &index.active[..active] {
            let source = Source::unsorted(&input.segment, input.entries.values().cloned().collect());
            job.take(&input.segment, source, input.end.offset, input.last_removal());
        }
        job
    }

    fn take(&mut self, segment: &Arc<Segment>, source: Source, bytes: u64, last_removal: Commit) {
        self.inputs.push(segment.clone());
        self.sources.push(source);
        self.input_bytes += bytes;
        self.last_removal = self.last_removal.max(last_removal);
    }

    /// Seals the first few frozen segments into one.
    pub fn seal(index: &Index, frozen: usize) -> Self {
        assert!(frozen <= index.manifest.frozen_count(), "the open segment cannot be sealed");
        Self::new(index, index.sealed.len()..index.sealed.len(), frozen, 0)
    }

    /// Turns a log of an earlier format into one segment of the present one.
    pub fn migrate(index: &Index) -> Self {
        let level = index.manifest.sealed.iter().map(|file| file.level).max().unwrap_or(0);
        Self::new(index, 0..index.sealed.len(), index.active.len(), level.min(COMPACTED - 1))
    }

    pub fn target(&self) -> Name {
        Name::Sealed(self.number)
    }

    /// Fills the empty file of the [`target`](Self::target), and syncs it.
    pub fn write(&mut self, target: &Segment, rewrite: &Rewrite<'_>) -> Result<SealedFile> {
        let mut out = Sealer::begin(target);
        let mut sealer = Sealer::default();
        rewrite.run(Merge { sources: std::mem::take(&mut self.sources) }, &mut out, &mut sealer)?;
        Ok(SealedFile {
            number: self.number,
            level: self.level,
            last_commit: sealer.last_commit,
            last_removal: self.last_removal,
            dead_bytes: 0,
            holes_offset: None,
            contents_offset: sealer.finish(&mut out)?,
            bytes: out.finish()?,
        })
    }

    /// Whether the index has the job's inputs where they were. Only a restore can have moved them.
    pub fn fits(&self, index: &Index) -> bool {
        let sealed =
            index.sealed.get(self.sealed.clone()).into_iter().flatten().map(|sealed| &sealed.segment);
        let frozen = index.active.iter().take(self.active.min(index.manifest.frozen_count()));
        let found = sealed.chain(frozen.map(|active| &active.segment)).map(|segment| segment.revision.id);
        index.manifest.next_sealed == self.number
            && found.eq(self.inputs.iter().map(|input| input.revision.id))
    }

    pub fn apply(&self, manifest: &mut Manifest, written: SealedFile) {
        manifest.sealed.splice(self.sealed.clone(), [written]);
        manifest.active.drain(..self.active);
        manifest.next_sealed += 1;
    }
}
