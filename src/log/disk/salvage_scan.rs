//! Finding all that is left of a damaged log.
//!
//! It searches every segment, listed or not, for frames, and trusts only their checksums. The manifest and the
//! watermarks serve only to say what is missing. It writes nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::active::{self, FIRST_FRAME_OFFSET};
use super::directory::Directory;
use super::entry::{Block, Entry};
use super::frame::{self, Frame, FrameReader};
use super::keys::read_spare;
use super::manifest::{Format, Found, Manifest};
use super::sealed::Sealed;
use super::segment::{HEADER_BYTES, Name, Segment};
use super::settings::Settings;
use super::watermark::Bounds;
use super::{aside, layout};
use crate::error::{At, Damage, Error, Result};
use crate::event::{ConversationId, Position};
use crate::fs::{Fs, Open};
use crate::log::{Commit, Lines, Link, Marks, Origin, StoreId};

#[derive(Default)]
pub(crate) struct SalvageScan {
    /// Each conversation's blocks, in the order of their positions. They may overlap and leave gaps.
    pub blocks: BTreeMap<ConversationId, Vec<FoundBlock>>,
    /// The valid events of frames whose tables are unreadable, in order. No checksum vouches for them.
    pub loose_lines: BTreeMap<ConversationId, Vec<String>>,
    /// Damage whose conversation is unknown.
    pub damage: Vec<Damage>,
}

/// One block, which may or may not be sound.
pub(crate) struct FoundBlock {
    pub origin: Origin,
    /// As of this block, or of a later one in its segment.
    pub marks: Marks,
    pub start: Link,
    pub end: Link,
    pub commit: Commit,
    segment: Arc<Segment>,
    block: Block,
}

impl FoundBlock {
    pub fn lines(&self, conversation: &ConversationId) -> Result<Lines> {
        self.segment.lines(conversation, self.start, std::slice::from_ref(&self.block))
    }
}

impl SalvageScan {
    pub fn run(root: &Path, Settings { fs, keys, .. }: Settings) -> Result<Self> {
        if !layout::holds_log(&*fs, root)? {
            return Err(Error::NoStore(root.display().to_string()));
        }
        let path = layout::log_dir(root);
        let mut scan = Self::default();
        let manifest = Manifest::open(&*fs, &path).and_then(|file| Manifest::read(&*file, &path, &keys));
        let manifest = scan.unless_damaged(manifest)?;

        let found =
            BTreeSet::from_iter(fs.list(&path).at(&path)?.iter().filter_map(|name| Name::parse(name)));
        let mut listed = BTreeSet::new();
        let (store, cipher) = if let Some(Found { manifest, cipher, .. }) = &manifest {
            listed.extend(manifest.sealed.iter().map(|file| Name::Sealed(file.number)));
            listed.extend(manifest.active.iter().map(|file| Name::Active(file.number)));
            (manifest.store, cipher.clone())
        } else if let Some((store, wrapped)) = read_spare(&*fs, &path)? {
            (store, keys.unlock(root.display(), store.0, Some(&wrapped))?)
        } else if let Some(store) = store_in_headers(&*fs, &path, &found)? {
            let is_lost =
                |_| Damage::new(&path, None, "it has no sound copy of its keys, if it is encrypted at all");
            (store, keys.unlock(root.display(), store.0, None).map_err(is_lost)?)
        } else {
            // No frame can be recognized without its store's ID.
            return Ok(scan);
        };
        let (manifest, format) = manifest.map(|found| (found.manifest, found.format)).unzip();

        let dir = Directory::new(fs, path, store, cipher);
        let search = |scan: &mut Self, name| {
            let searched = match name {
                Name::Active(_) => scan.search_active(&dir, name, manifest.as_ref()),
                Name::Sealed(_) => scan.search_sealed(&dir, name, manifest.as_ref().zip(format)),
            };
            scan.unless_damaged(searched).map(drop)
        };
        listed.iter().try_for_each(|name| search(&mut scan, *name))?;
        // A segment that is left over from a crash may hold lines as they were before they were redacted.
        if scan.blocks.values().flatten().all(|block| block.marks.redaction == Position::ZERO) {
            found.difference(&listed).try_for_each(|name| search(&mut scan, *name))?;
        }
        for blocks in scan.blocks.values_mut() {
            blocks.sort_by_key(|block| block.start.position);
        }
        Ok(scan)
    }

    fn unless_damaged<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error::Damaged(damage)) => {
                self.damage.push(damage);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Takes in a file's frames. An error for damage says that some are missing.
    fn search_active(&mut self, dir: &Directory, name: Name, manifest: Option<&Manifest>) -> Result<()> {
        let segment = Arc::new(dir.open_unchecked(name, Open::Read)?);
        let listed =
            manifest.and_then(|manifest| manifest.active.iter().find(|file| file.number == name.number()));
        let durable = match listed.and_then(|file| file.frozen) {
            Some(frozen) => frozen,
            None => {
                let revision =
                    manifest.map(|_| dir.revisions()).transpose()?.map(|revisions| revisions.manifest);
                Bounds::read(dir, revision, &segment)?.durable()
            }
        };

        let len = segment.len()?;
        let mut frames = FrameReader::new(&segment, len);
        let mut end = FIRST_FRAME_OFFSET;
        while let Some((offset, frame)) = next_frame(&mut frames, end)? {
            self.take_remains(&segment, end..offset)?;
            self.take_blocks(&segment, active::place(frame.table, frame.body_offset));
            end = frame.end;
        }
        let is_reported = self.take_remains(&segment, end..len)?;
        if !is_reported && (end < durable || len < FIRST_FRAME_OFFSET) {
            return Err(segment.damage(end.min(len), "acknowledged commits are cut off").into());
        }
        Ok(())
    }

    fn search_sealed(
        &mut self,
        dir: &Directory,
        name: Name,
        manifest: Option<(&Manifest, Format)>,
    ) -> Result<()> {
        let segment = Arc::new(dir.open_unchecked(name, Open::Read)?);
        let mut frames = FrameReader::new(&segment, segment.len()?);
        let mut end = 0;
        while let Some((_, frame)) = next_frame(&mut frames, end)? {
            self.take_blocks(&segment, frame.table);
            end = frame.end;
        }
        // Only reading it in the usual way shows whether a page was missed.
        if let Some((manifest, format)) = manifest
            && let Some(listed) = manifest.sealed.iter().find(|file| file.number == name.number())
        {
            for entry in
                Arc::new(Sealed::open(dir.open_unchecked(name, Open::Read)?, *listed, format)?).entries()
            {
                entry?;
            }
        }
        Ok(())
    }

    /// Looks at bytes between the frames of an active segment. Unless they are zeros, it reports them and says so.
    fn take_remains(&mut self, segment: &Arc<Segment>, range: Range<u64>) -> Result<bool> {
        let bytes = segment.read_up_to(range.start, range.end.saturating_sub(range.start))?;
        if frame::all_zero(&bytes) {
            return Ok(false);
        }
        self.damage.push(segment.damage(range.start, "a commit is unreadable"));
        // Whatever can be read without the key is none of an encrypted store's.
        if segment.cipher.is_plain() {
            self.take_loose_lines(&bytes);
        } else {
            self.take_by_spares(segment, range)?;
        }
        Ok(true)
    }

    fn take_by_spares(&mut self, segment: &Arc<Segment>, Range { mut start, end }: Range<u64>) -> Result<()> {
        let mut frames = FrameReader::new(segment, end);
        while let Some(frame) = self.unless_damaged(frames.by_spare(start))?.flatten() {
            self.take_blocks(segment, active::place(frame.table, frame.body_offset));
            start = frame.end;
        }
        Ok(())
    }

    fn take_loose_lines(&mut self, bytes: &[u8]) {
        for event in bytes.split(|byte| *byte == b'\n').filter_map(aside::event_in) {
            self.loose_lines
                .entry(event.conversation_id().clone())
                .or_default()
                .push(event.as_json().to_owned());
        }
    }

    fn take_blocks(&mut self, segment: &Arc<Segment>, entries: Vec<Entry>) {
        for entry in entries {
            let found = self.blocks.entry(entry.conversation.clone()).or_default();
            for (start, block) in entry.chained_blocks().filter(|(_, block)| !block.is_gap()) {
                // A sealed segment lists each block twice.
                let mut latest = found.iter().rev().take_while(|other| other.end.position > start.position);
                if latest.any(|other| other.start == start && Arc::ptr_eq(&other.segment, segment)) {
                    continue;
                }
                found.push(FoundBlock {
                    origin: entry.origin.clone(),
                    marks: entry.marks,
                    start,
                    end: block.end,
                    commit: block.last_stamp.commit,
                    segment: segment.clone(),
                    block: block.clone(),
                });
            }
        }
    }
}

/// The first frame from an offset on whose table lists entries, and where it begins.
fn next_frame(frames: &mut FrameReader<'_>, mut from: u64) -> Result<Option<(u64, Frame<Vec<Entry>>)>> {
    while let Some(offset) = frames.find(from)? {
        match frames.at(offset) {
            Ok(Some(frame)) => return Ok(Some((offset, frame))),
            Ok(None) | Err(Error::Damaged(_)) => from = offset + 1,
            Err(error) => return Err(error),
        }
    }
    Ok(None)
}

/// The store that the first sound header of a segment names.
fn store_in_headers(fs: &dyn Fs, dir: &Path, names: &BTreeSet<Name>) -> Result<Option<StoreId>> {
    for name in names {
        let path = dir.join(name.to_string());
        let header =
            fs.open(&path, Open::Read).and_then(|file| file.read_up_to(0, HEADER_BYTES)).at(&path)?;
        if let Some(store) = name.store_in(&header) {
            return Ok(Some(store));
        }
    }
    Ok(None)
}
