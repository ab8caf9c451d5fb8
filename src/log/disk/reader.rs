//! Reading, and catching up with what other processes wrote. It may sync a file, and never repairs one.
//!
//! Before a read, the index must cover all that any process was acknowledged, and nothing short of durable. A refresh
//! tries these in turn:
//!
//! 1. **Nothing is new.** The manifest and the directory have their old revisions, and the open segment ends where it
//!    did. This is four small system calls, and the usual case.
//! 2. **The watermark settles it.** Frames below the watermark are durable and never change, so they are read with no
//!    lock. That is all there is if only zeros follow, or if the writer at work keeps the watermark up to date. So a
//!    writer that is stopped in the middle of a commit holds up no reader.
//! 3. **Under the write lock,** shared. Frames beyond the watermark come from a writer that died before it could vouch
//!    for them, or that could not write the watermark. They count, once this process has synced them itself.
//! 4. **Past a stalled writer.** The holder of the lock has no watermark while it replaces the manifest, or if the file
//!    is unwritable. If the lock does not come soon, the reader does step 3 without it. What it then takes is whole
//!    and synced, so it is durable whatever that writer does next, short of cutting it off after a failed sync.
//!
//! Between two refreshes, an [amendment](super::amend) may wipe what the index leads to. So a read that meets damage
//! catches up, and believes the damage only if the manifest has not changed.
//!
//! The files may also have been replaced from outside, by a restore. So whatever is known of a segment is kept only
//! while its name leads to the same file, with the same last frame. Anything else is read again from the start.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::active::{Active, Beyond, Change, End, Tail};
use super::directory::{Directory, Revisions, WRITE_LOCK};
use super::entry::Entry;
use super::index::{Index, Loaded};
use super::manifest::{ActiveFile, Format, Found, Manifest, SealedFile};
use super::merge::Located;
use super::sealed::{CacheKey, PageCache, Sealed};
use super::segment::{Name, Segment};
use super::settings::Settings;
use super::watermark::{self, Bounds};
use crate::error::{At, Damage, Error, Result};
use crate::event::{ConversationId, Position};
use crate::fs::{Access, Open, unless};
use crate::log::{Cache, Commit, Lines, Origin, Tip, Visit};

/// A writer that holds the lock for longer than this is taken to be stalled.
const STALL: Duration = Duration::from_millis(500);

pub(super) struct Reader {
    pub dir: Directory,
    pub settings: Settings,
    index: RwLock<Index>,
    pub pages: PageCache,
    blocks: Cache<CacheKey, Arc<Lines>>,
    /// Is held by the one thread that is loading into the index. It never waits for another process.
    loading: Mutex<()>,
    /// While this process holds the write lock, its writer alone changes the index, and keeps it current.
    is_writing: AtomicBool,
}

/// How far to read the open segment.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Watermark,
    LastFrame,
}

#[derive(PartialEq, Eq)]
enum Load {
    Done,
    /// Acknowledged frames may lie beyond the watermark. The index is as it was.
    Unsettled,
}

/// An active segment, and its frames that the index lacks.
struct Update {
    segment: Arc<Segment>,
    tail: Tail,
}

impl Reader {
    pub fn new(dir: Directory, settings: Settings) -> Self {
        Self {
            index: RwLock::new(Index::empty(dir.store)),
            pages: Cache::new(settings.cache_bytes / 2),
            blocks: Cache::new(settings.cache_bytes / 2),
            loading: Mutex::new(()),
            is_writing: AtomicBool::new(false),
            dir,
            settings,
        }
    }

    pub fn index(&self) -> RwLockReadGuard<'_, Index> {
        self.index.read()
    }

    /// A conversation's tip, as of the last refresh.
    pub fn tip(&self, conversation: &ConversationId) -> Result<Option<Tip>> {
        self.newest(conversation, Entry::tip)
    }

    /// The present tip of a conversation that was written lately, if nothing is new. To see that, it looks at two names
    /// and at the end of the open segment, which every read and commit keeps in the system's cache.
    pub fn tip_at_hand(&self, conversation: &ConversationId) -> Option<Tip> {
        let is_writing = self.is_writing.load(Ordering::Acquire);
        let index = self.index.try_read()?;
        let tip = index.active.iter().rev().find_map(|active| active.entries.get(conversation)?.tip())?;
        (is_writing || index.is_current(self.dir.revisions().ok()?).ok()?).then_some(tip)
    }

    /// The conversation that another was forked from, even if that one has been erased since.
    pub fn parent(&self, conversation: &ConversationId) -> Result<Option<ConversationId>> {
        Ok(self.newest(conversation, |entry| Some(entry.parent().cloned()))?.flatten())
    }

    /// A conversation's own forks, in no order. Some may come twice, and some may have been erased.
    pub fn forks(&self, parent: &ConversationId) -> Result<Vec<ConversationId>> {
        let index = self.index();
        let mut forks =
            Vec::from_iter(index.active.iter().filter_map(|it| it.forks.get(parent)).flatten().cloned());
        for sealed in &index.sealed {
            forks.extend(sealed.forks_of(parent)?);
        }
        Ok(forks)
    }

    fn newest<T>(
        &self,
        conversation: &ConversationId,
        read: impl Fn(&Entry) -> Option<T>,
    ) -> Result<Option<T>> {
        self.past_amendments(|index| index.find(conversation, &self.pages, |_, entry| read(entry)))
    }

    /// Reads again for as long as it meets damage that an amendment may explain.
    fn past_amendments<T>(&self, read: impl Fn(RwLockReadGuard<'_, Index>) -> Result<T>) -> Result<T> {
        loop {
            let index = self.index();
            let generation = index.generation;
            let result = read(index);
            if !matches!(result, Err(Error::Damaged(_))) {
                return result;
            }
            self.refresh()?;
            if self.index().generation == generation {
                return result;
            }
        }
    }

    /// Visits the conversations that were written after a commit, as of the last refresh. One that is erased during
    /// the scan may be left out.
    pub fn scan(&self, since: Commit, visit: Visit<'_>) -> Result<()> {
        let conversations = self.index().tips_since(since);
        for entries in conversations {
            match entries {
                Ok(mut entries) => {
                    if let Some(Located { entry, .. }) = entries.pop()
                        && let Some(tip) = entry.tip()
                        && tip.stamp.commit > since
                    {
                        visit(Ok((entry.conversation, tip)))?;
                    }
                }
                Err(error) => visit(Err(error))?,
            }
        }
        Ok(())
    }

    /// As [`Log::read`](crate::log::Log::read).
    pub fn lines(
        &self,
        conversation: &ConversationId,
        first: Position,
        last: Position,
    ) -> Result<Arc<Lines>> {
        self.past_amendments(|index| {
            let found = index.find(conversation, &self.pages, |segment, entry| {
                // A tombstone ends the search, since it voids all before it.
                let is_last_to_search = entry.start.position < first || entry.origin == Origin::Erased;
                is_last_to_search
                    .then(|| Located { segment: segment.clone(), entry: entry.slice(first, last) })
            })?;
            drop(index);
            self.lines_in(found, conversation, first)
        })
    }

    fn lines_in(
        &self,
        found: Option<Located>,
        conversation: &ConversationId,
        first: Position,
    ) -> Result<Arc<Lines>> {
        let Some(Located { segment, entry }) = found else { return Err(self.no_line(conversation, first)?) };
        if entry.start.position >= first {
            return Err(Error::Erased(conversation.clone()));
        }
        let read = || segment.lines(conversation, entry.start, &entry.blocks);
        let block = match entry.blocks.as_slice() {
            [] => return Err(self.no_line(conversation, first)?),
            [block] if block.is_gap() => return Err(Error::NotFound(conversation.clone())),
            [block] => block,
            // Several blocks are read together only if they are plain, and so as cheap to read again as to keep.
            _ => return read().map(Arc::new),
        };
        self.blocks.get_or(CacheKey::new(&segment, block.body.offset), || {
            const OVERHEAD_BYTES: usize = 256;
            let lines = read()?;
            let weight = lines.bytes() + OVERHEAD_BYTES;
            Ok((Arc::new(lines), weight))
        })
    }

    /// The error for a position that no entry covers.
    fn no_line(&self, conversation: &ConversationId, position: Position) -> Result<Error> {
        // A conversation that was restored from an export may begin with the tombstone of a deletion.
        if self.tip(conversation)?.is_some_and(|tip| position < tip.marks.floor) {
            return Ok(Error::NotFound(conversation.clone()));
        }
        let damage = Damage::new(&self.dir.path, None, format!("no segment holds position {position}"));
        Ok(damage.of(conversation).into())
    }

    /// Makes the index cover all that was acknowledged before this call.
    pub fn refresh(&self) -> Result<()> {
        if self.is_writing.load(Ordering::Acquire) || self.is_current(self.dir.revisions()?)? {
            return Ok(());
        }
        match self.load_for_reading(Reach::Watermark) {
            Ok(Load::Done) => return Ok(()),
            // With no lock, a segment may seem to be missing only because the manifest has just been replaced.
            Ok(Load::Unsettled) | Err(Error::Damaged(_)) => {}
            Err(error) => return Err(error),
        }

        let lock = self.dir.lock(WRITE_LOCK);
        let _held = match lock.take(Access::Shared, self.settings.lock_timeout.min(STALL)) {
            Err(Error::Busy(_)) => match self.load_for_reading(Reach::LastFrame) {
                // The writer may have woken up, so only the lock can show that the damage is real.
                Err(Error::Damaged(_)) => lock.take(Access::Shared, self.settings.lock_timeout)?,
                loaded => return loaded.map(drop),
            },
            held => held?,
        };
        self.load_for_reading(Reach::LastFrame).map(drop)
    }

    fn is_current(&self, revisions: Revisions) -> Result<bool> {
        self.index().is_current(revisions)
    }

    fn load_for_reading(&self, reach: Reach) -> Result<Load> {
        let _loading = self.loading.lock();
        // The writer sets this while it holds `loading`, so the answer stands until this load is over. What looked
        // like news may well have been that writer's own frame.
        if self.is_writing.load(Ordering::Acquire) {
            return Ok(Load::Done);
        }
        self.load(self.dir.revisions()?, reach)
    }

    /// Brings the index up to date for the holder of the write lock, and leaves it to that writer until
    /// [`end_writing`](Self::end_writing).
    pub fn begin_writing(&self, revisions: Revisions) -> Result<()> {
        let _loading = self.loading.lock();
        if !self.is_current(revisions)? {
            self.load(revisions, Reach::LastFrame)?;
        }
        self.is_writing.store(true, Ordering::Release);
        Ok(())
    }

    pub fn end_writing(&self) {
        self.is_writing.store(false, Ordering::Release);
    }

    /// Takes in what this process's writer has made durable in the open segment.
    pub fn extend_open_segment(&self, tail: Tail) {
        match self.index.write().open_segment_mut() {
            Some(open) => open.extend(tail),
            None => unreachable!("frames are added only to an open segment"),
        }
    }

    /// The caller holds `loading`, and took `revisions` after it began to catch up.
    fn load(&self, revisions: Revisions, reach: Reach) -> Result<Load> {
        let index = self.index();
        let open = index
            .open_segment()
            .map(|open| Update { segment: open.segment.clone(), tail: Tail::after(open.end) });
        let has_same_files = index.revisions() == Some(revisions);
        drop(index);

        if !has_same_files {
            return self.load_files(revisions, reach);
        }
        let Some(mut open) = open else { return Ok(Load::Done) };
        if open.tail.end.compare_with(&open.segment)? == Change::Rewritten {
            return self.load_files(revisions, reach);
        }
        let load = self.read_open_segment(&mut open, revisions, reach)?;
        if load == Load::Done {
            self.extend_open_segment(open.tail);
        }
        Ok(load)
    }

    /// Reads the manifest, and all that it lists and the index lacks.
    fn load_files(&self, mut revisions: Revisions, reach: Reach) -> Result<Load> {
        let manifest_file = Manifest::open(&*self.dir.fs, &self.dir.path)?;
        // With no lock, it may already be a later manifest than the one that was looked at.
        revisions.manifest = manifest_file.revision().at(&self.dir.path)?;
        let Found { manifest, format, cipher } =
            Manifest::read(&*manifest_file, &self.dir.path, &self.settings.keys)?;
        if manifest.store != self.dir.store {
            return Err(Error::unusable(&self.dir.path, "another store has taken its place; open it again"));
        }
        self.dir.set_cipher(cipher.clone());

        let sealed =
            manifest.sealed.iter().map(|listed| self.open_sealed(*listed, format)).collect::<Result<_>>()?;
        let mut updates = Vec::new();
        for listed in &manifest.active {
            let mut update = self.open_active(*listed)?;
            if let Some(frozen) = listed.frozen {
                update.tail.read_durable(&update.segment, frozen)?;
            } else if self.read_open_segment(&mut update, revisions, reach)? == Load::Unsettled {
                return Ok(Load::Unsettled);
            }
            updates.push(update);
        }
        self.install(
            manifest,
            format,
            Loaded { revisions, cipher, _manifest_file: manifest_file },
            sealed,
            updates,
        );
        Ok(Load::Done)
    }

    fn open_sealed(&self, listed: SealedFile, format: Format) -> Result<Arc<Sealed>> {
        let known = self.index().sealed.iter().find(|sealed| sealed.listed == listed).cloned();
        if let Some(known) = known {
            let path = &known.segment.path;
            if unless(ErrorKind::NotFound, self.dir.fs.revision(path)).at(path)?
                == Some(known.segment.revision)
            {
                return Ok(known);
            }
        }
        let segment = self.dir.open_segment(Name::Sealed(listed.number), Open::Read)?;
        Ok(Arc::new(Sealed::open(segment, listed, format)?))
    }

    /// An empty update, from where the index's knowledge of the segment ends.
    fn open_active(&self, listed: ActiveFile) -> Result<Update> {
        let name = Name::Active(listed.number);
        let index = self.index();
        if let Some(Active { segment, end, .. }) =
            index.active.iter().find(|active| active.segment.name == name)
            && listed.frozen.is_none_or(|frozen| end.offset <= frozen)
            && self.dir.fs.leads_to(&segment.path, segment.revision.id).at(&segment.path)?
            && end.compare_with(segment)? != Change::Rewritten
        {
            return Ok(Update { segment: segment.clone(), tail: Tail::after(*end) });
        }
        drop(index);
        Ok(Update {
            segment: Arc::new(self.dir.open_segment(name, Open::Read)?),
            tail: Tail::after(End::START),
        })
    }

    fn read_open_segment(&self, update: &mut Update, revisions: Revisions, reach: Reach) -> Result<Load> {
        let Update { segment, tail } = update;
        let read_bounds = || Bounds::read(&self.dir, Some(revisions.manifest), segment);
        let bounds = read_bounds()?;
        tail.read_durable(segment, bounds.durable())?;

        if reach == Reach::LastFrame {
            let known_end = tail.end.offset;
            tail.read_rest(segment, bounds)?;
            if tail.end.offset > known_end {
                sync_for_dead_writer(segment)?;
            }
            return Ok(Load::Done);
        }
        if tail.end.is_clean(segment)? {
            tail.end.beyond = Beyond::Zeros;
            return Ok(Load::Done);
        }
        // A watermark was the true end at some moment of this call if its writer was seen at work before it was read,
        // or if it has moved meanwhile.
        let is_kept_current = watermark::is_kept_current(&self.dir)?;
        let now = read_bounds()?.current;
        if now == 0 || (!is_kept_current && now == bounds.current) {
            return Ok(Load::Unsettled);
        }
        tail.read_durable(segment, now)?;
        Ok(Load::Done)
    }

    fn install(
        &self,
        manifest: Manifest,
        format: Format,
        loaded: Loaded,
        sealed: Vec<Arc<Sealed>>,
        updates: Vec<Update>,
    ) {
        let mut index = self.index.write();
        let last_commit = index.last_commit();
        let has_moved =
            index.revisions().is_some_and(|old| old.directory.id != loaded.revisions.directory.id);

        let mut old_active = std::mem::take(&mut index.active);
        for Update { segment, tail } in updates {
            let mut active = match old_active.iter().position(|old| Arc::ptr_eq(&old.segment, &segment)) {
                Some(place) => old_active.remove(place),
                None => Active::new(segment),
            };
            active.extend(tail);
            index.active.push(active);
        }
        let has_lost_segments = !old_active.is_empty()
            || index.sealed.iter().any(|old| !sealed.iter().any(|kept| Arc::ptr_eq(old, kept)));
        if has_lost_segments {
            // Nothing would find these again, and they may hold erased text.
            self.pages.clear();
            self.blocks.clear();
        }
        if has_lost_segments || index.manifest != manifest {
            index.generation += 1;
        }
        index.manifest = manifest;
        index.format = format;
        index.loaded = Some(loaded);
        index.sealed = sealed;

        let lost_commits = last_commit.0.saturating_sub(index.last_commit().0);
        drop(index);
        if has_moved || lost_commits > 0 {
            (self.settings.warn)(&format!(
                "{} was replaced while it was open, and is {lost_commits} commits shorter; going on with what is there",
                self.dir.path.display()
            ));
        }
    }
}

/// The writer of the last frame may have died before its sync.
fn sync_for_dead_writer(segment: &Segment) -> Result<()> {
    match segment.file.sync() {
        // A read-only file system has nothing to sync.
        Err(error) if matches!(error.kind(), ErrorKind::ReadOnlyFilesystem | ErrorKind::InvalidInput) => {
            Ok(())
        }
        synced => synced.at(&segment.path),
    }
}
