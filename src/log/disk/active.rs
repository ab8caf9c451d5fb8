//! An active segment: one frame for each sync, and how to find the end of them.
//!
//! ```text
//! 0     header
//! 512   the closing watermark
//! 4096  frames, then zeros
//! ```
//!
//! A frame is written only once all before it are durable, so only the last can be torn. At the first offset that holds
//! no whole frame, the first row that fits decides:
//!
//! | The offset is                                     | There follows            | Verdict                      |
//! |---------------------------------------------------|--------------------------|------------------------------|
//! | below a watermark, or below the frozen length     |                          | damage                       |
//! | below a watermark that came with a copy           | the beginning of a frame | damage                       |
//! |                                                   | a valid header, anywhere | damage                       |
//! |                                                   | nothing but zeros        | a clean end                  |
//! |                                                   | anything else            | a torn write, never answered |

use std::collections::hash_map;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;

use super::entry::Entry;
use super::frame::{self, Frame, FrameReader, HeaderBytes};
use super::segment::Segment;
use super::watermark::Bounds;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::{Commit, Origin};

pub(super) const FIRST_FRAME_OFFSET: u64 = 4096;

/// The durable frames of an active segment.
pub(super) struct Active {
    pub segment: Arc<Segment>,
    pub entries: HashMap<ConversationId, Entry>,
    /// Oldest first, so that finding what is new costs no more than there is of it.
    commits: Vec<CommitTo>,
    /// Those of them that have a tombstone or a record of a redaction.
    removals: Vec<CommitTo>,
    /// The forks that have lines in it, by their parents.
    pub forks: HashMap<ConversationId, Vec<ConversationId>>,
    pub end: End,
}

struct CommitTo {
    commit: Commit,
    conversation: ConversationId,
}

/// Where an active segment's frames end, as far as one process knows.
#[derive(Clone, Copy)]
pub(super) struct End {
    /// Where the next frame goes.
    pub offset: u64,
    pub last_frame: Option<FrameStart>,
    /// Whether a writer is known to have seen the last frame's sync succeed.
    pub is_vouched: bool,
    pub beyond: Beyond,
}

#[derive(Clone, Copy)]
pub(super) struct FrameStart {
    pub offset: u64,
    pub header: HeaderBytes,
}

/// What lies beyond the last frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Beyond {
    /// Nobody has looked. A power loss may have left bytes anywhere, even behind a blank header.
    Unknown,
    /// Zeros, and whatever was written since, from the first byte on.
    Zeros,
    /// The remains of a write that was never acknowledged.
    TornWrite,
}

/// The frames that follow those of an [`Active`].
pub(super) struct Tail {
    pub entries: Vec<Entry>,
    pub end: End,
}

impl Active {
    pub fn new(segment: Arc<Segment>) -> Self {
        Self {
            segment,
            entries: HashMap::default(),
            commits: Vec::new(),
            removals: Vec::new(),
            forks: HashMap::default(),
            end: End::START,
        }
    }

    pub fn extend(&mut self, tail: Tail) {
        assert!(tail.end.offset >= self.end.offset, "a segment's frames are only ever added to");
        self.end = tail.end;
        for entry in tail.entries {
            let commit_to =
                || CommitTo { commit: entry.last_commit(), conversation: entry.conversation.clone() };
            self.commits.push(commit_to());
            if entry.last_removal() > Commit::default() {
                self.removals.push(commit_to());
            }
            match self.entries.entry(entry.conversation.clone()) {
                hash_map::Entry::Occupied(earlier) => earlier.into_mut().extend(entry),
                hash_map::Entry::Vacant(place) => {
                    if let Origin::Fork { parent, .. } = &entry.origin {
                        self.forks.entry(parent.clone()).or_default().push(entry.conversation.clone());
                    }
                    place.insert(entry);
                }
            }
        }
    }

    pub fn last_commit(&self) -> Commit {
        self.commits.last().map_or(Commit::default(), |last| last.commit)
    }

    /// Whether all its commits came within a second.
    pub fn was_filled_at_once(&self) -> bool {
        let stamps = || self.entries.values().flat_map(|entry| &entry.blocks).map(|block| block.last_stamp);
        let first = stamps().min_by_key(|stamp| stamp.commit);
        let last = stamps().max_by_key(|stamp| stamp.commit);
        first.zip(last).is_some_and(|(first, last)| first.age(last.recorded_at) < Duration::from_secs(1))
    }

    pub fn last_removal(&self) -> Commit {
        self.removals.last().map_or(Commit::default(), |last| last.commit)
    }

    /// The entry that was written last, of those whose IDs have a prefix.
    pub fn last_written(&self, prefix: &str) -> Option<&Entry> {
        let last = self.commits.iter().rfind(|it| it.conversation.as_str().starts_with(prefix))?;
        self.entries.get(&last.conversation)
    }

    /// The conversations with a tombstone or a record of a redaction after a commit.
    pub fn removed_since(&self, since: Commit) -> impl Iterator<Item = &ConversationId> {
        self.removals.iter().filter(move |it| it.commit > since).map(|it| &it.conversation)
    }

    /// The entries of the conversations that were written after a commit, in no order.
    pub fn written_since(&self, since: Commit) -> Vec<&Entry> {
        let newer = &self.commits[self.commits.partition_point(|it| it.commit <= since)..];
        if newer.len() >= self.entries.len() {
            return self.entries.values().filter(|entry| entry.last_commit() > since).collect();
        }
        let mut entries = Vec::new();
        for CommitTo { commit, conversation } in newer {
            let entry = &self.entries[conversation];
            if entry.last_commit() == *commit {
                entries.push(entry);
            }
        }
        entries
    }
}

/// How a segment's file compares with what is known of it.
#[derive(PartialEq, Eq)]
pub(super) enum Change {
    None,
    /// There are bytes beyond the last frame.
    Grown,
    /// The last frame is gone or is another: the file was cut back, or overwritten with a copy.
    Rewritten,
}

impl End {
    pub const START: Self =
        Self { offset: FIRST_FRAME_OFFSET, last_frame: None, is_vouched: true, beyond: Beyond::Unknown };

    /// It needs no lock, since a frame is written from its first byte on.
    pub fn compare_with(&self, segment: &Segment) -> Result<Change> {
        let read = |buffer: &mut [u8], offset| {
            segment.file.read_at(buffer, offset).map_err(|cause| Error::io(&segment.path, cause))
        };
        if let Some(last) = self.last_frame {
            let mut header = [0; frame::HEADER_BYTES];
            read(&mut header, last.offset)?;
            if header != last.header {
                return Ok(Change::Rewritten);
            }
        }
        // One byte before the end is read too, to see that the file still reaches there.
        let mut around = [0; 1 + frame::HEADER_BYTES];
        if read(&mut around, self.offset - 1)? == 0 {
            return Ok(Change::Rewritten);
        }
        let is_clean = self.beyond == Beyond::Zeros && frame::all_zero(&around[1..]);
        Ok(if is_clean { Change::None } else { Change::Grown })
    }

    /// Whether only zeros lie beyond the last frame.
    pub fn is_clean(&self, segment: &Segment) -> Result<bool> {
        let limit = match self.beyond {
            Beyond::Zeros => self.offset + frame::HEADER_BYTES as u64,
            Beyond::Unknown | Beyond::TornWrite => segment.len()?,
        };
        FrameReader::new(segment, limit).is_blank(self.offset, limit)
    }
}

/// In a frame's table, offsets count from its body. This makes them count from the start of the file.
pub(super) fn place(mut entries: Vec<Entry>, body_offset: u64) -> Vec<Entry> {
    for block in entries.iter_mut().flat_map(|entry| &mut entry.blocks) {
        block.body.offset = block.body.offset.saturating_add(body_offset);
    }
    entries
}

/// What can be kept of a torn write at an offset. Of an encrypted one that is the lines of its whole blocks: the rest
/// cannot be read, and so no later removal could tell what it holds.
pub(super) fn remains(segment: &Segment, offset: u64) -> Result<Vec<u8>> {
    let len = segment.len()?;
    if segment.cipher.is_plain() {
        let mut torn = segment.read_up_to(offset, len.saturating_sub(offset))?;
        torn.truncate(torn.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1));
        return Ok(torn);
    }
    let Some(frame) = FrameReader::new(segment, len).at(offset)? else { return Ok(Vec::new()) };
    let mut lines = Vec::new();
    for entry in place(frame.table, frame.body_offset) {
        lines
            .extend(entry.blocks.iter().flat_map(|block| segment.text(&entry.conversation, block)).flatten());
    }
    Ok(lines)
}

impl Tail {
    pub fn after(end: End) -> Self {
        Self { entries: Vec::new(), end }
    }

    fn push(&mut self, frame: Frame<Vec<Entry>>) {
        self.entries.extend(place(frame.table, frame.body_offset));
        self.end.last_frame = Some(FrameStart { offset: self.end.offset, header: frame.header });
        self.end.offset = frame.end;
    }

    /// Reads on up to an offset below which all is known to be durable. Those bytes never change, so it needs no lock.
    ///
    /// Bodies are not looked at. They are checked when they are read, so that their damage stays local.
    pub fn read_durable(&mut self, segment: &Segment, durable: u64) -> Result<()> {
        let len = segment.len()?;
        let mut frames = FrameReader::new(segment, durable.min(len));
        while self.end.offset < durable
            && let Some(frame) = frames.at(self.end.offset)?
        {
            self.push(frame);
            self.end.is_vouched = true;
        }
        if self.end.offset < durable || len < FIRST_FRAME_OFFSET {
            return Err(self.cut_off(segment, len));
        }
        Ok(())
    }

    /// Reads on beyond the watermarks, as far as there are whole frames, and judges what follows them.
    ///
    /// If a frame is being written meanwhile, the verdict may be wrong. The frames that it gives are whole all the same.
    pub fn read_rest(&mut self, segment: &Segment, bounds: Bounds) -> Result<()> {
        let len = segment.len()?;
        let mut frames = FrameReader::new(segment, len);
        let mut next = frames.at::<Vec<Entry>>(self.end.offset)?;
        while let Some(frame) = next {
            next = frames.at(frame.end)?;
            if next.is_none() && !has_whole_body(segment, &frame)? {
                break;
            }
            self.push(frame);
            self.end.is_vouched = false;
        }

        let offset = self.end.offset;
        if self.end.is_clean(segment)? {
            self.end.beyond = Beyond::Zeros;
            return Ok(());
        }
        if offset < bounds.copied && !frames.is_blank(offset, offset + frame::HEADER_BYTES as u64)? {
            return Err(self.cut_off(segment, len));
        }
        if frames.find(offset + 1)?.is_some() {
            return Err(segment.damage(offset, "a commit is unreadable, and later ones follow it").into());
        }
        self.end.beyond = Beyond::TornWrite;
        Ok(())
    }

    fn cut_off(&self, segment: &Segment, len: u64) -> Error {
        segment.damage(self.end.offset.min(len), "acknowledged commits are unreadable or cut off").into()
    }
}

/// It goes by the checksums alone, so that a block which is whole and not authentic is kept, and found to be damage.
fn has_whole_body(segment: &Segment, frame: &Frame<Vec<Entry>>) -> Result<bool> {
    for entry in place(frame.table.clone(), frame.body_offset) {
        for block in entry.blocks.iter().filter(|block| !block.is_gap()) {
            match segment.read_checked(block.body) {
                Ok(_) => {}
                Err(Error::Damaged(_)) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
    }
    Ok(true)
}
