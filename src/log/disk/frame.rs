//! Frames: checksummed tables that can be found again from their bytes alone.
//!
//! ```text
//! 0   FF 43 4C 46   mark; FF never occurs in a line
//! 4   u32           length of the table
//! 8   u64           length of the body
//! 16  u32           CRC-32 of the table
//! 20  u32           CRC-32 of the segment's header (less its CRC), the frame's offset as a u64, and bytes 0 to 19
//! 24  table, body
//! ```
//!
//! The last checksum binds a frame to its store, file and place, so stale or misdirected bytes never pass. In an
//! encrypted store the table is encrypted for that same place, and the checksums are of the stored bytes.
//!
//! A block cannot be decrypted without its table. So an encrypted commit's body ends in a *spare* copy of the frame's
//! header and table, which only `salvage` reads.

use std::borrow::Cow;

use bincode::{Decode, Encode};

use super::segment::Segment;
use crate::encryption::Purpose;
use crate::error::Result;
use crate::log::bytes;

const MARK: [u8; 4] = *b"\xFFCLF";
pub(super) const HEADER_BYTES: usize = 24;

/// A frame's first bytes. They hold the checksum of its table, so they tell it from any other frame in its place.
pub(super) type HeaderBytes = [u8; HEADER_BYTES];

/// A frame at `offset` with these blocks, if any, as its body. It also gives where the body begins in the file.
pub(super) fn build(
    segment: &Segment,
    offset: u64,
    table: &impl Encode,
    blocks: &[Cow<'_, [u8]>],
) -> (Vec<u8>, u64) {
    let table = segment.cipher.encrypt(Purpose::Table, (&segment.header, offset), bytes::encode(table));
    let head_bytes = HEADER_BYTES + table.len();
    let spare_bytes = if segment.cipher.is_plain() || blocks.is_empty() { 0 } else { head_bytes };
    let body_bytes = blocks.iter().map(|block| block.len()).sum::<usize>() + spare_bytes;
    assert!(u32::try_from(table.len()).is_ok(), "a table of {} bytes", table.len());
    let mut frame = Vec::with_capacity(head_bytes + body_bytes);
    frame.extend(MARK);
    frame.extend((table.len() as u32).to_le_bytes());
    frame.extend((body_bytes as u64).to_le_bytes());
    frame.extend(bytes::crc(&table).to_le_bytes());
    frame.extend(header_crc(segment, offset, &frame).to_le_bytes());
    frame.extend_from_slice(&table);
    blocks.iter().for_each(|block| frame.extend_from_slice(block));
    frame.extend_from_within(..spare_bytes);
    (frame, offset + head_bytes as u64)
}

fn header_crc(segment: &Segment, offset: u64, fields: &[u8]) -> u32 {
    // Bytes that end in their own CRC all have the same CRC, which would bind the frame to nothing.
    bytes::crc(&[&segment.header[..segment.header.len() - 4], &offset.to_le_bytes(), fields].concat())
}

struct Header {
    bytes: HeaderBytes,
    table_bytes: u32,
    body_bytes: u64,
    table_crc: u32,
}

impl Header {
    fn parse(segment: &Segment, offset: u64, bytes: &[u8]) -> Option<Self> {
        let bytes: &HeaderBytes = bytes.first_chunk()?;
        let (table_bytes, rest) = bytes.strip_prefix(&MARK)?.split_first_chunk()?;
        let (body_bytes, rest) = rest.split_first_chunk()?;
        let (table_crc, rest) = rest.split_first_chunk()?;
        if u32::from_le_bytes(*rest.first_chunk()?) != header_crc(segment, offset, &bytes[..HEADER_BYTES - 4])
        {
            return None;
        }
        Some(Self {
            bytes: *bytes,
            table_bytes: u32::from_le_bytes(*table_bytes),
            body_bytes: u64::from_le_bytes(*body_bytes),
            table_crc: u32::from_le_bytes(*table_crc),
        })
    }
}

pub(super) struct Frame<T> {
    pub header: HeaderBytes,
    pub table: T,
    pub body_offset: u64,
    pub end: u64,
}

/// Reads a segment's frames through a buffer. It never writes.
pub(super) struct FrameReader<'a> {
    segment: &'a Segment,
    /// Where the file ends, or the part of it that may be read.
    limit: u64,
    buffer: Vec<u8>,
    buffer_offset: u64,
    /// Grows while reads follow each other closely. Where frames are large, their bodies are skipped unread.
    read_ahead: usize,
}

impl<'a> FrameReader<'a> {
    const LEAST_READ_AHEAD: usize = 8 << 10;
    const MOST_READ_AHEAD: usize = 64 << 10;

    pub fn new(segment: &'a Segment, limit: u64) -> Self {
        Self { segment, limit, buffer: Vec::new(), buffer_offset: 0, read_ahead: Self::LEAST_READ_AHEAD }
    }

    /// `wanted` bytes or more, unless the limit comes first.
    fn bytes(&mut self, offset: u64, wanted: usize) -> Result<&[u8]> {
        let left = usize::try_from(self.limit.saturating_sub(offset)).unwrap_or(usize::MAX);
        let buffer_end = self.buffer_offset + self.buffer.len() as u64;
        if offset < self.buffer_offset || offset + wanted.min(left) as u64 > buffer_end {
            let is_near =
                !self.buffer.is_empty() && offset.abs_diff(buffer_end) < Self::LEAST_READ_AHEAD as u64;
            self.read_ahead = if is_near {
                (self.read_ahead * 2).min(Self::MOST_READ_AHEAD)
            } else {
                Self::LEAST_READ_AHEAD
            };
            self.buffer = self.segment.read_up_to(offset, wanted.max(self.read_ahead).min(left) as u64)?;
            self.buffer_offset = offset;
        }
        Ok(&self.buffer[(offset - self.buffer_offset) as usize..])
    }

    /// The frame at `offset`, if its header and table are whole and its body lies within the limit.
    ///
    /// No crash leaves a whole table that cannot be decrypted, so that is an error and never a torn write.
    pub fn at<T: Decode<()>>(&mut self, offset: u64) -> Result<Option<Frame<T>>> {
        self.read(offset, offset)
    }

    /// The frame at `offset` as its spare tells of it, if that is whole.
    pub fn by_spare<T: Decode<()>>(&mut self, offset: u64) -> Result<Option<Frame<T>>> {
        let spare = self.find_header(offset + 1, |_| offset)?;
        spare.map_or(Ok(None), |head| self.read(offset, head))
    }

    /// The frame at `offset`, by the header and the table that lie at `head`.
    fn read<T: Decode<()>>(&mut self, offset: u64, head: u64) -> Result<Option<Frame<T>>> {
        let Some(header) = Header::parse(self.segment, offset, self.bytes(head, HEADER_BYTES)?) else {
            return Ok(None);
        };
        let table_offset = head + HEADER_BYTES as u64;
        let body_offset = offset + HEADER_BYTES as u64 + u64::from(header.table_bytes);
        let end = body_offset.saturating_add(header.body_bytes);
        if end > self.limit {
            return Ok(None);
        }
        let table_bytes = header.table_bytes as usize;
        let segment = self.segment;
        let Some(table) = self.bytes(table_offset, table_bytes)?.get(..table_bytes) else { return Ok(None) };
        if bytes::crc(table) != header.table_crc {
            return Ok(None);
        }
        let Some(table) = segment.cipher.decrypt(Purpose::Table, (&segment.header, offset), table) else {
            return Err(segment.damage(offset, "a frame is not authentic").into());
        };
        Ok(bytes::decode(&table).map(|table| Frame { header: header.bytes, table, body_offset, end }))
    }

    /// The first offset from `from` on with a valid frame header.
    pub fn find(&mut self, from: u64) -> Result<Option<u64>> {
        self.find_header(from, |offset| offset)
    }

    /// `frame_of` gives the offset of the frame whose header is wanted at some offset.
    fn find_header(&mut self, mut from: u64, frame_of: impl Fn(u64) -> u64) -> Result<Option<u64>> {
        let segment = self.segment;
        loop {
            let bytes = self.bytes(from, HEADER_BYTES)?;
            let Some(last_start) = bytes.len().checked_sub(HEADER_BYTES) else { return Ok(None) };
            for start in memchr::memchr_iter(MARK[0], &bytes[..=last_start]) {
                let offset = from + start as u64;
                if Header::parse(segment, frame_of(offset), &bytes[start..]).is_some() {
                    return Ok(Some(offset));
                }
            }
            from += last_start as u64 + 1;
        }
    }

    /// Whether all bytes from `from` to `to`, or to the limit, are zero.
    pub fn is_blank(&mut self, mut from: u64, to: u64) -> Result<bool> {
        while from < to {
            let bytes = self.bytes(from, 1)?;
            let bytes = &bytes[..(bytes.len() as u64).min(to - from) as usize];
            if bytes.is_empty() {
                break;
            }
            if !all_zero(bytes) {
                return Ok(false);
            }
            from += bytes.len() as u64;
        }
        Ok(true)
    }
}

/// It has no early exit, so that it compiles to vector instructions.
pub(super) fn all_zero(bytes: &[u8]) -> bool {
    bytes.iter().fold(0, |any, byte| any | byte) == 0
}
