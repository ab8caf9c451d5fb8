//! Checkpoint files: the state of one view of one conversation, at one link of its chain.
//!
//! A checkpoint is used only if the history that is being read passes through its link, so one that is stale, or of a
//! log that was since put back, is never believed. Nothing here is synced: a torn file fails its checksum.
//!
//! Checkpoints may hold text, which an erasure or a redaction must be able to remove for good. So a writer takes a
//! lock and then looks at the tip again, and the remover takes that lock after its tombstone or record is in the log.
//! Either the writer sees the removal and writes nothing, or the remover finds the file.

use std::any::Any;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::directory::Views;
use super::snapshots::{Restored, View};
use crate::error::{At, Error, Result};
use crate::event::{ConversationId, Position};
use crate::fs::lock::Held;
use crate::fs::{Open, unless};
use crate::log::bytes::FileKind;
use crate::log::{History, Link, StoreId};

const KIND: FileKind = FileKind { magic: *b"CHATLCHK", version: 1 };
pub(super) const SUFFIX: &str = ".checkpoint";
const LOCK: &str = "checkpoints";
/// Rises with each release that understands more events. An earlier one passes over those, so its states are wrong.
const READER_LEVEL: u32 = 2;

#[derive(Encode, Decode)]
pub(super) struct Checkpoint {
    store: StoreId,
    reader_level: u32,
    name: String,
    version: u32,
    pub at: Link,
    pub state: Vec<u8>,
}

/// Which of a view's two checkpoints. The earlier one serves reads and forks that end a little before the latest.
#[derive(Clone, Copy, Debug)]
pub(super) enum Age {
    Latest,
    Earlier,
}

/// The right to write one conversation's checkpoints.
pub(super) struct CheckpointWriter<'a> {
    views: &'a Views,
    pub dir: PathBuf,
    _held: Held,
}

fn path(dir: &Path, view: View, age: Age) -> PathBuf {
    let infix = match age {
        Age::Latest => "",
        Age::Earlier => ".earlier",
    };
    dir.join(format!("{:016x}{infix}{SUFFIX}", xxh3_64(view.name.as_bytes())))
}

impl Views {
    fn read_checkpoint(&self, path: &Path) -> Option<Checkpoint> {
        let checkpoint: Checkpoint = KIND.unwrap(&self.fs.read(path).ok()?)?;
        (checkpoint.store == self.log.id() && checkpoint.reader_level == READER_LEVEL).then_some(checkpoint)
    }

    /// A conversation's own checkpoint of a view, whether or not it matches the log.
    pub(super) fn checkpoint(
        &self,
        conversation: &ConversationId,
        view: View,
        age: Age,
    ) -> Option<Checkpoint> {
        let checkpoint = self.read_checkpoint(&path(&self.dir_of(conversation), view, age))?;
        (checkpoint.name == view.name && checkpoint.version == view.version).then_some(checkpoint)
    }

    /// The newest state of a view, at or before `last`, from which a replay of the history can go on.
    ///
    /// It looks among the conversation's own snapshots and checkpoints, and then among its ancestors'. `read` turns
    /// a checkpoint into the newest state that it offers up to a position.
    pub(super) fn restore<T: Any + Clone>(
        &self,
        history: &mut History,
        view: View,
        last: Position,
        read: impl Fn(Checkpoint, Position) -> Option<Restored<T>>,
    ) -> Result<Option<Restored<T>>> {
        let mut oldest = history.floor().next().max(history.tip.marks.redaction);
        // Starting at the end gives a fork's own checkpoint a chance, even for a position that it inherits.
        let mut position = history.end();
        while position >= oldest && last >= oldest {
            let owner = history.owner(position)?.clone();
            oldest = oldest.max(owner.marks.redaction);
            let usable = oldest..=last.min(owner.last);

            let mut candidates = Vec::from_iter(self.snapshots.get(view, &owner.conversation, *usable.end()));
            for age in [Age::Latest, Age::Earlier] {
                let Some(checkpoint) = self.checkpoint(&owner.conversation, view, age) else { break };
                let is_own = owner.conversation == history.conversation;
                if is_own && self.drop_if_ahead(history, view, age, checkpoint.at)? {
                    continue;
                }
                if let Some(restored) = read(checkpoint, *usable.end()) {
                    candidates.push(restored);
                    break;
                }
            }
            candidates.sort_by_key(|candidate| candidate.at.position);
            for candidate in candidates.into_iter().rev() {
                if usable.contains(&candidate.at.position) && history.contains(candidate.at)? {
                    return Ok(Some(candidate));
                }
            }
            position = owner.base;
        }
        Ok(None)
    }

    /// Reports and removes a conversation's checkpoint if the log does not have its link, and says whether it did.
    fn drop_if_ahead(&self, history: &mut History, view: View, age: Age, at: Link) -> Result<bool> {
        // The history may be older than the checkpoint, so it is the log that has the last word.
        if history.contains(at)? || self.is_in_the_log(&history.conversation, at)? {
            return Ok(false);
        }
        self.report_ahead(&format!("the checkpoint `{}` of `{}`", view.name, history.conversation));
        if !self.read_only {
            let path = path(&self.dir_of(&history.conversation), view, age);
            self.report_unwritten(unless(ErrorKind::NotFound, self.fs.remove(&path)).map(drop).at(&path));
        }
        Ok(true)
    }

    /// The names of a conversation's checkpoints, users' too, that are sound but not of this log.
    pub fn stray_checkpoints(&self, conversation: &ConversationId) -> Result<Vec<String>> {
        let dir = self.dir_of(conversation);
        let mut stray = Vec::new();
        // A directory that cannot be listed holds nothing that would be used.
        for name in self.fs.list(&dir).into_iter().flatten() {
            if name.ends_with(SUFFIX)
                && let Some(checkpoint) = self.read_checkpoint(&dir.join(name))
                && !self.is_in_the_log(conversation, checkpoint.at)?
            {
                stray.push(checkpoint.name);
            }
        }
        stray.sort();
        stray.dedup();
        Ok(stray)
    }

    /// Gets ready to checkpoint states from position `at` on. `None` means that it is not to be done just now.
    pub(super) fn checkpoint_writer(
        &self,
        conversation: &ConversationId,
        at: Position,
    ) -> Result<Option<CheckpointWriter<'_>>> {
        const TIMEOUT: Duration = Duration::from_millis(100);
        if self.read_only {
            return Ok(None);
        }
        let held = match self.lock(LOCK, TIMEOUT) {
            Err(Error::Busy(_)) => return Ok(None),
            held => held?,
        };
        let Some(tip) = self.log.tip(conversation)? else { return Ok(None) };
        if !tip.is_live() || tip.marks.is_redacting || at <= tip.marks.floor || at < tip.marks.redaction {
            return Ok(None);
        }
        let dir = self.dir_of(conversation);
        for dir in [&self.checkpoints_dir(), &dir] {
            unless(ErrorKind::AlreadyExists, self.fs.create_dir(dir)).at(dir)?;
        }
        Ok(Some(CheckpointWriter { views: self, dir, _held: held }))
    }

    /// No call fails for a checkpoint, but its owner should learn why reads stay slow.
    pub(super) fn report_unwritten(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            (self.warn)(&format!("a checkpoint could not be written: {error}"));
        }
    }

    /// Durably removes the checkpoints of these conversations.
    pub fn remove_checkpoints<'a>(&self, of: impl IntoIterator<Item = &'a ConversationId>) -> Result<()> {
        self.remove_durably(of.into_iter().map(|conversation| self.dir_of(conversation)))
    }

    pub fn remove_all_checkpoints(&self) -> Result<()> {
        self.remove_durably([self.checkpoints_dir()])
    }

    fn remove_durably(&self, dirs: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let _held = self.lock(LOCK, self.lock_timeout)?;
        for dir in dirs {
            unless(ErrorKind::NotFound, self.fs.remove(&dir)).at(&dir)?;
        }
        self.clear_caches();
        let all = self.checkpoints_dir();
        unless(ErrorKind::NotFound, self.fs.sync_dir(&all)).at(&all)?;
        self.fs.sync_dir(&self.dir).at(&self.dir)
    }
}

impl CheckpointWriter<'_> {
    /// Puts a file in place by a rename, so that a reader sees the old one or the new one.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> Result<()> {
        let fs = &self.views.fs;
        let temporary = self.dir.join("new");
        let written = fs.open(&temporary, Open::Create).and_then(|file| file.write_at(bytes, 0));
        let placed = written.and_then(|()| fs.rename(&temporary, path));
        if placed.is_err() {
            // A full disk gets its space back. The error to report is the first.
            let _ = fs.remove(&temporary);
        }
        placed.at(path)
    }

    pub fn save(&self, view: View, age: Age, at: Link, state: Vec<u8>) -> Result<()> {
        let checkpoint = Checkpoint {
            store: self.views.log.id(),
            reader_level: READER_LEVEL,
            name: view.name.to_owned(),
            version: view.version,
            at,
            state,
        };
        self.write(&path(&self.dir, view, age), &KIND.wrap(&checkpoint))
    }

    /// Makes the latest checkpoint, if there is one, the earlier one.
    pub fn demote(&self, view: View) -> Result<()> {
        let latest = path(&self.dir, view, Age::Latest);
        let renamed = self.views.fs.rename(&latest, &path(&self.dir, view, Age::Earlier));
        unless(ErrorKind::NotFound, renamed).map(drop).at(&latest)
    }
}
