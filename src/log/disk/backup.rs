//! A consistent copy of a live log.
//!
//! Open files outlive their removal, and only an [amendment](super::amend) changes a segment below its known end. So
//! the copy holds a shared lock on each sealed segment, which keeps amendments off it, and holds up nobody.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::directory::Directory;
use super::job::Job;
use super::keys::keep_spare;
use super::layout;
use super::manifest::{Backup, Format, Manifest};
use super::reader::Reader;
use super::removal::Removal;
use super::rewrite::Rewrite;
use super::segment::Segment;
use crate::encryption::Cipher;
use crate::error::{At, Error, Result};
use crate::fs::{Access, LockFile, Open, unless};
use crate::log::Commit;

const STEP_BYTES: u64 = 1 << 20;

/// The log as of one moment.
struct Snapshot {
    manifest: Manifest,
    last_commit: Commit,
    cipher: Cipher,
    prefixes: Vec<Prefix>,
    _locks: Vec<Box<dyn LockFile>>,
}

/// The part of a segment that is to be copied.
struct Prefix {
    segment: Arc<Segment>,
    len: u64,
}

pub(super) fn copy(reader: &Reader, target: &Path, patience: Duration) -> Result<()> {
    reader.refresh()?;
    let fs = &reader.dir.fs;
    let copy = Directory::new(
        fs.clone(),
        layout::make_room_for_copy(target, &reader.settings)?,
        reader.dir.store,
        reader.dir.cipher(),
    );
    let index = reader.index();
    let (mut manifest, last_commit) = if index.format == Format::Earlier {
        // Only one format is written, so the copy is migrated as it is made.
        let (mut job, mut manifest) = (Job::migrate(&index), index.manifest.clone());
        drop(index);
        let segment = copy.open_unchecked(job.target(), Open::Create)?;
        let written = job.write(&segment, &Rewrite::awaited(&Removal::default(), &reader.settings.warn))?;
        job.apply(&mut manifest, written);
        (manifest, written.last_commit)
    } else {
        drop(index);
        let snapshot = Snapshot::take(reader, patience)?;
        copy_prefixes(reader, &snapshot.prefixes, &copy)?;
        copy.set_cipher(snapshot.cipher);
        (snapshot.manifest, snapshot.last_commit)
    };
    let [.., a, b, c, d] = uuid::Uuid::now_v7().into_bytes();
    manifest.backups.push(Backup { last_commit, tag: [a, b, c, d] });
    keep_spare(&**fs, &copy.path, copy.store, &copy.cipher())?;
    // The manifest goes last, so that an interrupted copy reads as damaged and never as a shorter history.
    copy.sync()?;
    manifest.replace(&**fs, &copy.path, &copy.cipher())?;
    copy.sync()
}

impl Snapshot {
    fn take(reader: &Reader, patience: Duration) -> Result<Self> {
        let start = Instant::now();
        loop {
            if let Some(snapshot) = Self::try_to_take(reader)? {
                return Ok(snapshot);
            }
            if start.elapsed() >= patience {
                return Err(Error::Busy(format!("a removal in {}", reader.dir.path.display())));
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    /// `None` if a sealed segment is being amended, or has changed before it could be locked.
    fn try_to_take(reader: &Reader) -> Result<Option<Self>> {
        let sealed = reader.index().sealed.clone();
        let mut locks = Vec::new();
        for path in sealed.iter().map(|sealed| &sealed.segment.path) {
            if let Some(lock) =
                unless(ErrorKind::NotFound, reader.dir.fs.open_lock(path, Access::Shared)).at(path)?
                && lock.try_lock(Access::Shared).at(path)?
            {
                locks.push(lock);
            }
        }
        reader.refresh()?;
        let index = reader.index();
        if locks.len() < sealed.len() || !index.manifest.sealed.iter().eq(sealed.iter().map(|it| &it.listed))
        {
            return Ok(None);
        }
        if index.format == Format::Earlier {
            return Err(reader.dir.replaced());
        }

        let mut manifest = index.manifest.clone();
        let mut prefixes = Vec::new();
        for sealed in &index.sealed {
            prefixes.push(Prefix { segment: sealed.segment.clone(), len: sealed.listed.bytes });
        }
        for (listed, active) in manifest.active.iter_mut().zip(&index.active) {
            // A frozen length vouches for every frame, and voids any watermark that the copy is later put beside.
            listed.frozen = Some(active.end.offset);
            prefixes.push(Prefix { segment: active.segment.clone(), len: active.end.offset });
        }
        let cipher =
            index.loaded.as_ref().map(|loaded| loaded.cipher.clone()).ok_or_else(|| reader.dir.replaced())?;
        Ok(Some(Self { manifest, cipher, last_commit: index.last_commit(), prefixes, _locks: locks }))
    }
}

fn copy_prefixes(reader: &Reader, prefixes: &[Prefix], target: &Directory) -> Result<()> {
    let total = prefixes.iter().map(|prefix| prefix.len).sum();
    let mut done = 0;
    for &Prefix { ref segment, len } in prefixes {
        let path = target.path.join(segment.name.to_string());
        let copy = target.fs.open(&path, Open::Create).at(&path)?;
        for offset in (0..len).step_by(STEP_BYTES as usize) {
            let wanted = STEP_BYTES.min(len - offset);
            let bytes = segment.read_up_to(offset, wanted)?;
            if (bytes.len() as u64) < wanted {
                return Err(segment.damage(offset, format!("the file should have {len} bytes")).into());
            }
            copy.write_at(&bytes, offset).at(&path)?;
            done += wanted;
            (reader.settings.progress)(done, total);
        }
        copy.sync().at(&path)?;
    }
    Ok(())
}
