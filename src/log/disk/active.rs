//! An active segment: one frame for each group commit, and how to find the end of them.
//!
//! ```text
//! 0     header
//! 512   watermark: an offset below which all is durable, written when a writer closes the store
//! 4096  frames, then zeros
//! ```
//!
//! A frame is written only once all before it are durable. So at the first offset that holds no whole frame:
//!
//! | Below the watermark or the frozen length | A valid header follows | Only zeros follow | Verdict   |
//! |------------------------------------------|------------------------|-------------------|-----------|
//! | yes                                      |                        |                   | damage    |
//! | no                                       | yes                    |                   | damage    |
//! | no                                       | no                     | yes               | clean end |
//! | no                                       | no                     | no                | torn tail |

use std::collections::hash_map;
use std::sync::Arc;

use foldhash::HashMap;

use super::entry::Entry;
use super::frame::{self, Frame, Frames};
use super::segment::Segment;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::Commit;
use crate::log::bytes;

pub(super) const WATERMARK_OFFSET: u64 = 512;
pub(super) const FIRST_FRAME_OFFSET: u64 = 4096;

pub(super) fn watermark(offset: u64) -> Vec<u8> {
    bytes::with_crc(offset.to_le_bytes().into())
}

/// The watermark, or 0 if there is none or it was torn.
pub(super) fn read_watermark(segment: &Segment) -> Result<u64> {
    let bytes = segment.read_up_to(WATERMARK_OFFSET, 12)?;
    Ok(bytes::checked(&bytes).and_then(|offset| offset.try_into().ok()).map_or(0, u64::from_le_bytes))
}

/// The durable frames of an active segment, by conversation.
pub(super) struct Active {
    pub segment: Arc<Segment>,
    pub entries: HashMap<ConversationId, Entry>,
    pub last_commit: Commit,
    /// Where the next frame goes.
    pub end: u64,
    /// Whether the remains of an unacknowledged write lie beyond `end`.
    pub torn: bool,
}

/// Frames that follow those of an [`Active`].
pub(super) struct Tail {
    pub entries: Vec<Entry>,
    pub end: u64,
    pub torn: bool,
    /// Whether the last frame may have been written and never synced.
    pub unvouched: bool,
}

impl Active {
    pub fn new(segment: Arc<Segment>) -> Self {
        let entries = HashMap::default();
        Self { segment, entries, last_commit: Commit::default(), end: FIRST_FRAME_OFFSET, torn: false }
    }

    pub fn extend(&mut self, tail: Tail) {
        (self.end, self.torn) = (tail.end, tail.torn);
        for entry in tail.entries {
            self.last_commit = entry.blocks.last().map_or(self.last_commit, |block| block.last_stamp.commit);
            match self.entries.entry(entry.conversation.clone()) {
                hash_map::Entry::Occupied(earlier) => earlier.into_mut().extend(entry),
                hash_map::Entry::Vacant(place) => drop(place.insert(entry)),
            }
        }
    }
}

/// Whether nothing was written at `end`. It needs no lock, since a frame is written from its first byte on.
pub(super) fn ends_at(segment: &Segment, end: u64) -> Result<bool> {
    Ok(segment.read_up_to(end, frame::HEADER_BYTES as u64)?.iter().all(|byte| *byte == 0))
}

/// In a frame's table, offsets count from its body. This makes them count from the start of the file.
pub(super) fn place(mut entries: Vec<Entry>, body_offset: u64) -> Vec<Entry> {
    for block in entries.iter_mut().flat_map(|entry| &mut entry.blocks) {
        block.body.offset = block.body.offset.saturating_add(body_offset);
    }
    entries
}

/// Reads the frames from `from` on. The caller holds the lock, so that none is being written.
///
/// `frozen` is the length that the manifest gives. Only a `thorough` scan looks beyond a blank header,
/// where nothing but a power loss can have left bytes.
pub(super) fn scan(segment: &Segment, from: u64, frozen: Option<u64>, thorough: bool) -> Result<Tail> {
    let vouched = frozen.map_or_else(|| read_watermark(segment), Ok)?;
    let len = segment.len()?;
    let mut frames = Frames::new(segment, frozen.map_or(len, |frozen| frozen.min(len)));
    let (mut entries, mut end, mut last) = (Vec::new(), from, None);
    while let Some(Frame { table, body_offset, end: next }) = frames.at(end)? {
        last = Some((end, entries.len()));
        entries.extend(place(table, body_offset));
        end = next;
    }
    // The bodies of earlier frames were durable. They are checked when read, so that their damage stays local.
    let mut unvouched = false;
    if let Some((start, count)) = last.filter(|_| end > vouched) {
        unvouched = are_whole(segment, &entries[count..])?;
        if !unvouched {
            entries.truncate(count);
            end = start;
        }
    }
    if end < vouched || len < FIRST_FRAME_OFFSET {
        return Err(segment.damage(end.min(len), "acknowledged commits are unreadable or cut off").into());
    }
    let torn = !frames.is_blank(end, if thorough { len } else { end + frame::HEADER_BYTES as u64 })?;
    if torn && frames.find(end + 1)?.is_some() {
        return Err(segment.damage(end, "a commit is unreadable, and later ones follow it").into());
    }
    Ok(Tail { entries, end, torn, unvouched })
}

fn are_whole(segment: &Segment, entries: &[Entry]) -> Result<bool> {
    for entry in entries {
        for block in &entry.blocks {
            match segment.text(&entry.conversation, block) {
                Err(Error::Damaged(_)) => return Ok(false),
                text => text?,
            };
        }
    }
    Ok(true)
}
