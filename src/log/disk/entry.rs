//! What the tables of frames say: which lines of a conversation lie where.

use std::ops::Range;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};

use crate::event::{ConversationId, Position, Timestamp};
use crate::log::block::Codec;
use crate::log::{Commit, Link, Marks, Origin, Stamp, StoreId, Tip, bytes, migrate};

/// A stretch of one conversation's chain within one segment.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Entry {
    pub conversation: ConversationId,
    pub origin: Origin,
    /// As of the last of these lines.
    pub marks: Marks,
    /// See [`Tip::quiet_since`].
    pub quiet_since: Option<Timestamp>,
    /// See [`Tip::copied_from`].
    pub copied_from: Option<StoreId>,
    /// For the tombstone of an erased fork, its parent, which may have kept lines for it alone.
    pub former_parent: Option<ConversationId>,
    /// The size of all the conversation's own lines since it was last deleted, up to the last of these.
    pub line_bytes: u64,
    /// What the first block is chained to.
    pub start: Link,
    pub blocks: Vec<Block>,
}

/// Lines that are stored, checked and read as one. A *gap* is a block whose lines are gone, and which only says where
/// the chain goes on.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Block {
    pub end: Link,
    pub first_stamp: Stamp,
    pub last_stamp: Stamp,
    pub codec: Codec,
    /// The size of the lines, with their newlines.
    pub text_bytes: u64,
    pub body: Extent,
    /// The long strings that were taken out of the lines, in order.
    pub blobs: Vec<Blob>,
}

/// A long string, compressed and stored once for all of a conversation's blocks in a segment.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct Blob {
    pub sha256: [u8; 32],
    pub text_bytes: u64,
    pub body: Extent,
}

/// Some bytes of a segment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub(super) struct Extent {
    pub offset: u64,
    pub len: u64,
    pub crc: u32,
}

impl Extent {
    pub fn of(bytes: &[u8], offset: u64) -> Self {
        Self { offset, len: bytes.len() as u64, crc: bytes::crc(bytes) }
    }
}

impl Block {
    pub fn gap(end: Link, stamp: Stamp) -> Self {
        Self {
            end,
            first_stamp: stamp,
            last_stamp: stamp,
            codec: Codec::Gap,
            text_bytes: 0,
            body: Extent::default(),
            blobs: Vec::new(),
        }
    }

    pub fn is_gap(&self) -> bool {
        self.codec == Codec::Gap
    }

    /// The room that it takes. A blob is counted for each block that shares it.
    pub fn stored_bytes(&self) -> u64 {
        self.blobs.iter().fold(self.body.len, |sum, blob| sum.saturating_add(blob.body.len))
    }
}

impl Entry {
    pub fn end(&self) -> Link {
        self.blocks.last().map_or(self.start, |block| block.end)
    }

    pub fn last_commit(&self) -> Commit {
        self.blocks.last().map_or(Commit::default(), |block| block.last_stamp.commit)
    }

    pub fn tip(&self) -> Option<Tip> {
        let last = self.blocks.last()?;
        Some(Tip {
            end: last.end,
            origin: self.origin.clone(),
            marks: self.marks,
            stamp: last.last_stamp,
            quiet_since: self.quiet_since,
            copied_from: self.copied_from,
            line_bytes: self.line_bytes,
        })
    }

    /// The conversation that it was forked from, even if it has been erased since.
    pub fn parent(&self) -> Option<&ConversationId> {
        match &self.origin {
            Origin::Fork { parent, .. } => Some(parent),
            Origin::Root | Origin::Erased => self.former_parent.as_ref(),
        }
    }

    /// The last commit of the block that has its last tombstone or record of a redaction, or 0 if it has none.
    pub fn last_removal(&self) -> Commit {
        if self.origin == Origin::Erased {
            return self.last_commit();
        }
        let position = self.marks.floor.max(self.marks.redaction);
        let block = self.blocks.get(self.blocks.partition_point(|block| block.end.position < position));
        block.filter(|_| position > self.start.position).map_or(Commit::default(), |it| it.last_stamp.commit)
    }

    /// About what it takes in memory.
    pub fn weight(&self) -> usize {
        size_of::<Self>() + 64 + size_of_val(self.blocks.as_slice())
    }

    /// The bytes of its blocks and blobs.
    pub fn extents(&self) -> impl Iterator<Item = Range<u64>> {
        let of_block =
            |block: &Block| Vec::from_iter(block.blobs.iter().map(|blob| blob.body).chain([block.body]));
        let extents = self.blocks.iter().filter(|block| !block.is_gap()).flat_map(of_block);
        extents.map(|extent| extent.offset..extent.offset.saturating_add(extent.len))
    }

    /// The same conversation as of the same tip, with other blocks.
    pub fn with_blocks(&self, start: Link, blocks: Vec<Block>) -> Self {
        Self {
            conversation: self.conversation.clone(),
            origin: self.origin.clone(),
            marks: self.marks,
            quiet_since: self.quiet_since,
            copied_from: self.copied_from,
            former_parent: self.former_parent.clone(),
            line_bytes: self.line_bytes,
            start,
            blocks,
        }
    }

    /// Each block, after the link that it is chained to.
    pub fn chained_blocks(&self) -> impl Iterator<Item = (Link, &Block)> {
        let starts = std::iter::once(self.start).chain(self.blocks.iter().map(|block| block.end));
        starts.zip(&self.blocks)
    }

    /// Continues with the entry that follows. The tombstone of an erasure takes the place of all before it.
    pub fn extend(&mut self, later: Entry) {
        if later.origin == Origin::Erased {
            *self = later;
            return;
        }
        self.marks = later.marks;
        self.quiet_since = later.quiet_since;
        self.copied_from = later.copied_from;
        self.line_bytes = later.line_bytes;
        self.blocks.extend(later.blocks);
    }

    /// The block that holds `first`, with further plain ones up to `last` while they are small.
    pub fn slice(&self, first: Position, last: Position) -> Entry {
        const ENOUGH_BYTES: u64 = 256 << 10;
        let from = self.blocks.partition_point(|block| block.end.position < first);
        let mut blocks = Vec::new();
        let mut bytes = 0u64;
        for block in &self.blocks[from..] {
            if block.is_gap() && !blocks.is_empty() {
                break;
            }
            blocks.push(block.clone());
            bytes = bytes.saturating_add(block.text_bytes);
            if block.codec != Codec::Plain || block.end.position >= last || bytes >= ENOUGH_BYTES {
                break;
            }
        }
        let start = from.checked_sub(1).map_or(self.start, |before| self.blocks[before].end);
        self.with_blocks(start, blocks)
    }
}

/// Follows the conversation, where earlier formats have a lower number. So an entry can be read with no manifest.
const LAYOUT: u32 = 4;

impl Encode for Entry {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        let Self {
            conversation,
            origin,
            marks,
            quiet_since,
            copied_from,
            former_parent,
            line_bytes,
            start,
            blocks,
        } = self;
        (
            conversation,
            LAYOUT,
            marks,
            origin,
            former_parent,
            quiet_since,
            copied_from,
            line_bytes,
            start,
            blocks,
        )
            .encode(encoder)
    }
}

impl<Context> Decode<Context> for Entry {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let (conversation, layout) = Decode::decode(decoder)?;
        let ((marks, origin), former_parent, quiet_since, copied_from) = match layout {
            LAYOUT => Decode::decode(decoder)?,
            earlier => (migrate::disk::marks_and_origin(earlier, decoder)?, None, None, None),
        };
        let (line_bytes, start, blocks) = Decode::decode(decoder)?;
        Ok(Self {
            conversation,
            origin,
            marks,
            quiet_since,
            copied_from,
            former_parent,
            line_bytes,
            start,
            blocks,
        })
    }
}
