//! [`Log`] for a directory: opening and closing it, and running its maintenance.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::active::Beyond;
use super::aside::{self, AsideFile};
use super::directory::Directory;
use super::maintenance::Maintenance;
use super::manifest::{Format, Found, Manifest};
use super::reader::Reader;
use super::settings::Settings;
use super::survey::{self, Survey};
use super::transaction::DiskTransaction;
use super::watch::Poll;
use super::watermark::Bounds;
use super::writer::Writer;
use super::{backup, delta, layout};
use crate::encryption::{Cipher, EncryptionKey};
use crate::error::{At, Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{
    Commit, Delta, DeltaQuery, Lines, Link, Log, Moment, Removals, Stamp, StoreId, Substitutes, Tip, Tips,
    Transaction, Visit, Wait, Watch,
};

/// Maintenance takes far longer than a commit, so its lock is waited for this many times longer.
const MAINTENANCE_PATIENCE: u32 = 20;

pub(crate) struct Disk {
    writer: Arc<Writer>,
    maintainer: Mutex<Option<JoinHandle<()>>>,
}

impl Disk {
    pub fn open(root: &Path, settings: Settings) -> Result<Arc<Self>> {
        let fs = settings.fs.clone();
        if !layout::holds_log(&*fs, root)? {
            if !settings.create || settings.read_only {
                return Err(Error::NoStore(root.display().to_string()));
            }
            layout::create(root, &settings)?;
        }
        let path = layout::log_dir(root);
        let Found { manifest, cipher, .. } =
            Manifest::read(&*Manifest::open(&*fs, &path)?, &path, &settings.keys)?;
        let reader = Reader::new(Directory::new(fs, path, manifest.store, cipher), settings);
        reader.refresh()?;
        let is_to_migrate = reader.index().format == Format::Earlier && !reader.settings.read_only;
        let disk = Self { writer: Arc::new(Writer::new(reader)), maintainer: Mutex::default() };
        // On a disk that is full or read-only, it can still be read. Each write then tries again.
        if is_to_migrate && let Err(error) = disk.maintenance(Wait::Yes) {
            (disk.reader().settings.warn)(&format!(
                "the store is in an earlier format, and cannot be migrated: {error}"
            ));
        }
        Ok(Arc::new(disk))
    }

    /// Opens a log that must not exist yet.
    pub fn create(root: &Path, settings: Settings) -> Result<Arc<Self>> {
        layout::make_room_for_copy(root, &settings)?;
        Self::open(root, Settings { create: true, read_only: false, ..settings })
    }

    pub fn aside_file(&self, name: &str) -> AsideFile<'_> {
        AsideFile::new(&self.reader().dir, name)
    }

    fn reader(&self) -> &Reader {
        &self.writer.reader
    }

    fn patience(&self) -> Duration {
        self.reader().settings.lock_timeout.saturating_mul(MAINTENANCE_PATIENCE)
    }

    fn maintenance(&self, wait: Wait) -> Result<Maintenance<'_>> {
        Maintenance::begin(&self.writer, if wait == Wait::Yes { self.patience() } else { Duration::ZERO })
    }

    /// After a failure, the next full segment or the closing of the store brings another try.
    fn start_maintenance(&self) {
        let settings = &self.reader().settings;
        let writer = self.writer.clone();
        let work = move || {
            if let Err(error) = tidy(&writer) {
                (writer.reader.settings.warn)(&format!("a segment stays unsealed for now: {error}"));
            }
        };
        if !settings.seal_in_background {
            return work();
        }
        let mut maintainer = self.maintainer.lock();
        if maintainer.as_ref().is_none_or(JoinHandle::is_finished) {
            self.join(maintainer.take());
            match thread::Builder::new().name("chatledger-seal".into()).spawn(work) {
                Ok(thread) => *maintainer = Some(thread),
                Err(error) => {
                    (settings.warn)(&format!("no thread could be started to seal a segment: {error}"))
                }
            }
        }
    }

    fn join(&self, maintainer: Option<JoinHandle<()>>) {
        if maintainer.is_some_and(|thread| thread.join().is_err()) {
            (self.reader().settings.warn)("the thread that seals segments has panicked");
        }
    }
}

fn tidy(writer: &Writer) -> Result<()> {
    match Maintenance::begin(writer, Duration::ZERO) {
        // Another thread or process is at it.
        Err(Error::Busy(_)) => Ok(()),
        maintenance => maintenance?.tidy(),
    }
}

impl Log for Disk {
    fn id(&self) -> StoreId {
        self.reader().dir.store
    }

    fn cipher(&self) -> Cipher {
        self.reader().dir.cipher()
    }

    fn rekey(&self, key: &EncryptionKey) -> Result<()> {
        self.maintenance(Wait::Yes)?.rekey(key)
    }

    fn reopen(&self) -> Result<Arc<dyn Log>> {
        let Reader { dir, settings, .. } = self.reader();
        Ok(Self::open(dir.root(), Settings { read_only: true, ..settings.clone() })?)
    }

    fn tip(&self, conversation: &ConversationId) -> Result<Option<Tip>> {
        self.reader().refresh()?;
        self.reader().tip(conversation)
    }

    fn tip_at_hand(&self, conversation: &ConversationId) -> Option<Tip> {
        self.reader().tip_at_hand(conversation)
    }

    fn ends(&self, conversations: &[&ConversationId]) -> Result<Vec<Link>> {
        self.reader().refresh()?;
        conversations
            .iter()
            .map(|id| Ok(self.reader().tip(id)?.map(|tip| tip.end).unwrap_or_default()))
            .collect()
    }

    fn read(&self, conversation: &ConversationId, first: Position, last: Position) -> Result<Arc<Lines>> {
        self.reader().lines(conversation, first, last)
    }

    fn scan(&self, visit: Visit<'_>) -> Result<()> {
        let mut newest = Commit::default();
        self.reader().refresh()?;
        self.reader().scan(Commit::default(), &mut |found| {
            visit(found.inspect(|(_, tip)| newest = newest.max(tip.stamp.commit)))
        })?;
        // That may have left out a conversation that was erased meanwhile. Its tombstone is newer than all it has shown.
        self.reader().refresh()?;
        self.reader().scan(newest, &mut |found| match found {
            Ok((conversation, tip)) if tip.is_erased() => visit(Ok((conversation, tip))),
            // The first pass has told of the damage.
            Ok(_) | Err(Error::Damaged(_)) => Ok(()),
            Err(error) => Err(error),
        })
    }

    fn delta(&self, query: &DeltaQuery<'_>) -> Result<Delta> {
        self.reader().refresh()?;
        delta::delta(self.reader(), query)
    }

    fn has_passed(&self, prefix: &str, moment: &Moment) -> Result<bool> {
        self.reader().refresh()?;
        delta::has_passed(self.reader(), prefix, moment)
    }

    fn moment_of(&self, conversation: &ConversationId, end: Link, stamp: Stamp) -> Option<Moment> {
        Some(delta::moment_of(self.reader(), "", conversation, end, stamp))
    }

    fn transaction(&self) -> Result<Box<dyn Transaction + '_>> {
        loop {
            let guard = self.writer.lock()?;
            if self.reader().index().format == Format::Present {
                return Ok(Box::new(DiskTransaction::new(guard, || self.start_maintenance())));
            }
            // The migration has failed before, or a backup in an earlier format has been put back.
            drop(guard);
            self.maintenance(Wait::Yes)?;
        }
    }

    fn watch(&self) -> Result<Box<dyn Watch + '_>> {
        Ok(Box::new(Poll::start(self.reader())?))
    }

    fn family(&self, conversations: &[ConversationId]) -> Result<Tips> {
        self.reader().refresh()?;
        survey::family(self.reader(), conversations.iter().cloned())
    }

    fn removals(&self, _: u64) -> Result<Option<Removals>> {
        let reader = self.reader();
        reader.refresh()?;
        if !reader.index().has_unfinished_removal() {
            return Ok(None);
        }
        let through = reader.index().last_commit();
        let mut tips = Tips::new();
        for conversation in survey::unfinished_removals(reader)? {
            tips.extend(reader.tip(&conversation)?.map(|tip| (conversation, tip)));
        }
        Ok(Some(Removals { tips, through, fingerprint: 0 }))
    }

    fn reclaim(&self, purged: Commit, wait: Wait) -> Result<()> {
        self.maintenance(wait)?.reclaim(purged)
    }

    fn substitute(&self, substitutes: &Substitutes, wait: Wait) -> Result<()> {
        self.maintenance(wait)?.substitute(substitutes)
    }

    fn mask_set_aside(&self, find: &dyn Fn(&[u8]) -> Vec<Range<usize>>) -> Result<u64> {
        self.maintenance(Wait::Yes)?.mask_set_aside(find)
    }

    fn set_aside_lines(&self) -> Result<Vec<String>> {
        self.reader().refresh()?;
        aside::lines(&self.reader().dir)
    }

    fn reclaimable_bytes(&self) -> Result<u64> {
        self.reader().refresh()?;
        let dead_bytes: u64 = self.reader().index().manifest.sealed.iter().map(|file| file.dead_bytes).sum();
        Ok(dead_bytes.saturating_add(Survey::of(self.reader())?.bytes))
    }

    fn compact(&self, purged: Commit) -> Result<()> {
        self.maintenance(Wait::Yes)?.compact(purged)
    }

    fn backup(&self, target: &Path) -> Result<()> {
        backup::copy(self.reader(), target, self.patience())
    }

    fn stored_bytes(&self) -> Result<u64> {
        let dir = &self.reader().dir;
        dir.fs.size(&dir.path).at(&dir.path)
    }

    fn notes(&self) -> Result<Vec<String>> {
        let reader = self.reader();
        reader.refresh()?;
        let mut notes = Vec::new();
        for name in aside::names(&reader.dir)? {
            notes.push(format!("{} holds bytes that were set aside", reader.dir.path.join(name).display()));
        }
        let index = reader.index();
        if let Some(open) = index.open_segment() {
            let path = open.segment.path.display();
            let end = open.end.offset;
            if open.end.beyond == Beyond::TornWrite {
                notes.push(format!(
                    "{path} ends in an interrupted write at byte {end}; the next append removes it"
                ));
            }
            let manifest = index.revisions().map(|revisions| revisions.manifest);
            let Bounds { copied, .. } = Bounds::read(&reader.dir, manifest, &open.segment)?;
            // A watermark may also be foreign because the manifest has changed since the refresh.
            if end < copied && Some(reader.dir.revisions()?.manifest) == manifest {
                notes.push(format!(
                    "{path} is a copy that ends at byte {end}, and its original went on to byte {copied} or further"
                ));
            }
        }
        if index.format == Format::Earlier {
            notes.push("the store is in an earlier format; the first opening for writing migrates it".into());
        } else if index.has_unfinished_removal() {
            notes.push("a removal is not finished, so its text may still be in the files".into());
        }
        Ok(notes)
    }

    fn sync_watermark(&self) -> Result<()> {
        let dir = &self.reader().dir;
        dir.watermark_syncer.sync_if_due(dir)
    }

    fn close(&self) -> Result<()> {
        let maintainer = self.maintainer.lock().take();
        self.join(maintainer);
        if !self.writer.has_committed() {
            return Ok(());
        }
        let mut guard = self.writer.lock()?;
        // Every process that opens the store scans the open segment, so a writer does not leave a large one.
        if guard.end().is_some_and(|end| end.offset >= self.reader().settings.segment_bytes / 16) {
            guard.freeze()?;
        } else {
            guard.write_closing_watermark()?;
        }
        drop(guard);
        let has_frozen_segments = self.reader().index().manifest.frozen_count() > 0;
        if has_frozen_segments { tidy(&self.writer) } else { Ok(()) }
    }
}
