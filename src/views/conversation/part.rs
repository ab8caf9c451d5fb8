//! The parts of a chunk's file, each with its own checksum.

use bincode::{Decode, Encode};

use crate::log::{self, Wait, bytes};
use crate::views::directory::Views;

/// A chunk's file is gone, or fails a checksum.
pub(crate) struct LostChunk;

/// Where a read gets parts from. If it may not wait, one that is not in memory is as good as lost.
#[derive(Clone, Copy)]
pub(crate) struct PartSource<'a> {
    pub views: &'a Views,
    pub wait: Wait,
}

impl<'a> From<&'a Views> for PartSource<'a> {
    fn from(views: &'a Views) -> Self {
        Self { views, wait: Wait::Yes }
    }
}

/// Some bytes of a chunk's file.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub(super) struct FilePart {
    pub offset: u32,
    pub len: u32,
    pub crc: u32,
}

impl FilePart {
    /// In the table each takes the same room, so that a page's is found by its number.
    pub const BYTES: usize = 12;

    pub fn append(file: &mut Vec<u8>, bytes: &[u8]) -> Self {
        let part = Self { offset: file.len() as u32, len: bytes.len() as u32, crc: bytes::crc(bytes) };
        file.extend(bytes);
        part
    }

    pub fn to_bytes(self) -> Vec<u8> {
        [self.offset, self.len, self.crc].map(u32::to_le_bytes).concat()
    }

    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Self {
        let field = |number: usize| u32::from_le_bytes(bytes.as_chunks().0[number]);
        Self { offset: field(0), len: field(1), crc: field(2) }
    }

    pub fn within(self, file: &[u8]) -> Result<&[u8], LostChunk> {
        let bytes = file.get(self.offset as usize..).and_then(|rest| rest.get(..self.len as usize));
        bytes.filter(|bytes| bytes::crc(bytes) == self.crc).ok_or(LostChunk)
    }
}

pub(super) fn compress(value: &impl Encode) -> Vec<u8> {
    match zstd::bulk::compress(&bytes::encode(value), 1) {
        Ok(compressed) => compressed,
        Err(error) => unreachable!("compressing into a buffer of the worst-case size failed: {error}"),
    }
}

pub(super) fn decompress<T: Decode<()>>(compressed: &[u8]) -> Result<T, LostChunk> {
    let len = zstd::zstd_safe::get_frame_content_size(compressed).ok().flatten().ok_or(LostChunk)?;
    log::decompress(compressed, len).and_then(|bytes| bytes::decode(&bytes)).ok_or(LostChunk)
}
