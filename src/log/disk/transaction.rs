//! Compare-and-append, under the one write lock that all conversations share.

use std::borrow::Cow;

use super::entry::{Block, Entry, Extent};
use super::survey;
use super::writer::WriteGuard;
use crate::encryption::Cipher;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Timestamp};
use crate::log::block::Codec;
use crate::log::{Append, Commit, Conflict, Link, Origin, Piece, Stamp, Tip, Transaction, orphaned_forks};

/// A large append is cut into blocks of this size, so that one of its lines can be read without all the others.
const PLAIN_BLOCK_BYTES: usize = 128 << 10;

/// The fields are dropped in order, so the lock is free by the time that maintenance starts.
pub(super) struct DiskTransaction<'a> {
    guard: WriteGuard<'a>,
    maintenance: MaintenanceTrigger<'a>,
    has_failed: bool,
}

struct MaintenanceTrigger<'a> {
    is_due: bool,
    start: Box<dyn Fn() + 'a>,
}

impl Drop for MaintenanceTrigger<'_> {
    fn drop(&mut self) {
        if self.is_due {
            (self.start)();
        }
    }
}

/// An append that has lines, and has passed the comparison.
struct Addition<'a> {
    append: &'a Append,
    /// Where its entry starts. That is before the append's own start if a restored tombstone skips some lines.
    start: Link,
    line_bytes: u64,
    former_parent: Option<ConversationId>,
    quiet_since: Option<Timestamp>,
}

impl<'a> Addition<'a> {
    fn new(append: &'a Append, tip: Option<Tip>) -> Self {
        let floor = append.marks.floor;
        let as_old_as_before =
            tip.as_ref().filter(|tip| append.is_quiet && tip.is_live()).map(Tip::activity_stored_at);
        let quiet_since = append.activity_stored_at.or(as_old_as_before);
        let mut addition =
            Self { append, start: append.start, line_bytes: 0, former_parent: None, quiet_since };
        match tip {
            Some(Tip { origin: Origin::Fork { parent, .. }, .. }) if append.origin == Origin::Erased => {
                addition.former_parent = Some(parent);
            }
            Some(tip) if append.origin != Origin::Erased => {
                let skips_hidden_lines =
                    tip.end.position < append.start.position && append.start.position < floor;
                assert!(append.start == tip.end || skips_hidden_lines, "lines must continue their chain");
                addition.start = tip.end;
                addition.line_bytes = tip.line_bytes;
            }
            _ => {}
        }
        if floor > append.start.position {
            let visible = append.pieces(1).filter(|line| line.end.position > floor);
            addition.line_bytes = visible.map(|line| line.text.len() as u64).sum();
        } else {
            addition.line_bytes += append.text().len() as u64;
        }
        addition
    }
}

impl<'a> DiskTransaction<'a> {
    /// `start_maintenance` is called after the transaction, if that has left work for it.
    pub fn new(guard: WriteGuard<'a>, start_maintenance: impl Fn() + 'a) -> Self {
        let maintenance = MaintenanceTrigger { is_due: false, start: Box::new(start_maintenance) };
        Self { guard, maintenance, has_failed: false }
    }

    fn refuse_to_orphan_forks(&self, appends: &[Append]) -> Result<()> {
        // A tombstone that is restored from an export starts its chain, and so has no lines to erase.
        let erasures = appends
            .iter()
            .filter(|it| it.origin == Origin::Erased && it.expected != Link::default() && !it.is_empty());
        let family = survey::family(self.guard.reader, erasures.map(|it| it.conversation.clone()))?;
        let orphans = orphaned_forks(appends, &family);
        if orphans.is_empty() { Ok(()) } else { Err(Error::HasForks(orphans)) }
    }

    fn make_room(&mut self) -> Result<()> {
        match self.guard.end() {
            Some(end) if end.offset < self.guard.reader.settings.segment_bytes => Ok(()),
            Some(_) => {
                self.maintenance.is_due = true;
                self.guard.roll_over()
            }
            None => self.guard.roll_over(),
        }
    }

    fn compare_and_append(&mut self, appends: &[Append]) -> Result<Vec<Conflict>> {
        let mut conflicts = Vec::new();
        let mut additions = Vec::new();
        for append in appends {
            let tip = self.guard.reader.tip(&append.conversation)?;
            if tip.as_ref().map(|tip| tip.end).unwrap_or_default() != append.expected {
                conflicts.push(Conflict::Moved(append.conversation.clone()));
            } else if !append.is_empty() {
                additions.push(Addition::new(append, tip));
            }
        }
        if !conflicts.is_empty() || additions.is_empty() {
            return Ok(conflicts);
        }

        if appends.iter().any(|append| append.origin == Origin::Erased) {
            self.refuse_to_orphan_forks(appends)?;
        }
        self.make_room()?;
        let last_commit = self.guard.reader.index().last_commit();
        let (table, bodies) = frame(additions, last_commit, &self.guard.reader.dir.cipher());
        self.guard.commit(table, &bodies)?;
        Ok(Vec::new())
    }
}

impl Transaction for DiskTransaction<'_> {
    fn append(&mut self, appends: &[Append]) -> Result<Vec<Conflict>> {
        if self.has_failed {
            self.guard.recover()?;
        }
        let outcome = self.compare_and_append(appends);
        self.has_failed = outcome.is_err();
        outcome
    }
}

/// The table of a frame that holds these additions, and the bodies of its blocks.
fn frame<'a>(
    additions: Vec<Addition<'a>>,
    last_commit: Commit,
    cipher: &Cipher,
) -> (Vec<Entry>, Vec<Cow<'a, [u8]>>) {
    let recorded_at = Timestamp::now();
    let mut entries = Vec::with_capacity(additions.len());
    let mut bodies = Vec::with_capacity(additions.len());
    let mut offset = 0;
    for (commit, Addition { append, start, line_bytes, former_parent, quiet_since }) in
        (last_commit.0 + 1..).zip(additions)
    {
        let stamp = Stamp { commit: Commit(commit), recorded_at };
        let mut blocks = Vec::with_capacity(1);
        if start != append.start {
            blocks.push(Block::gap(append.start, stamp));
        }
        for Piece { text, end } in append.pieces(PLAIN_BLOCK_BYTES) {
            let stored = cipher.encrypt(Codec::Plain.purpose(), end, text.as_bytes());
            let body = Extent::of(&stored, offset);
            bodies.push(stored);
            offset += body.len;
            blocks.push(Block {
                end,
                first_stamp: stamp,
                last_stamp: stamp,
                codec: Codec::Plain,
                text_bytes: text.len() as u64,
                body,
                blobs: Vec::new(),
            });
        }
        entries.push(Entry {
            conversation: append.conversation.clone(),
            origin: append.origin.clone(),
            marks: append.marks,
            quiet_since,
            copied_from: append.copied_from,
            former_parent,
            line_bytes,
            start,
            blocks,
        });
    }
    (entries, bodies)
}
