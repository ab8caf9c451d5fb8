//! How a block's lines are stored. Every codec gives back the very same bytes.
//!
//! First, long strings are taken out and an `FF` byte is left for each, so that an image that a conversation
//! repeats is stored once. What remains is stored as columns, or else with plain zstd. If its lines are versions
//! of one another, it is stored with zstd against the pieces that they [repeat](repeats).

mod blobs;
mod columns;
mod compression;
mod lanes;
mod repeats;
mod shape;

use std::borrow::Cow;
use std::io;

use bincode::{Decode, Encode};

use self::blobs::WithoutBlobs;
use self::columns::Lanes;
use self::compression::Compressor;
pub(in crate::log) use self::compression::Level;
pub(crate) use self::compression::decompress;
use crate::encryption::Purpose;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(in crate::log) enum Codec {
    Plain,
    Zstd,
    Columns,
    /// There are no lines, since they were deleted.
    Gap,
    /// The number of the first blobs that are a dictionary, and a zstd frame.
    Dictionary,
}

impl Codec {
    /// What a body in this codec is encrypted as.
    pub fn purpose(self) -> Purpose {
        if self == Self::Plain { Purpose::PaddedBlock } else { Purpose::Block }
    }
}

pub(in crate::log) struct Encoded<'a> {
    pub codec: Codec,
    pub body: Vec<u8>,
    pub blobs: Vec<Cow<'a, [u8]>>,
}

pub(in crate::log) struct Encoder {
    zstd: Compressor,
    /// At this ratio columns have paid off, and zstd is not tried.
    good_ratio: usize,
}

impl Encoder {
    pub fn new(level: Level) -> io::Result<Self> {
        let good_ratio = match level {
            Level::Quick => 3,
            Level::Usual => 6,
        };
        Ok(Self { zstd: compression::compressor(level)?, good_ratio })
    }

    pub fn compress(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.zstd.compress(bytes)
    }

    /// Columns are used only if they decode to the same bytes, so that no fault of theirs can cost evidence.
    pub fn encode<'a>(&mut self, text: &'a str) -> io::Result<Encoded<'a>> {
        const FEWEST_LINES_FOR_COLUMNS: usize = 4;
        let WithoutBlobs { rest, blobs } = blobs::take_out(text.as_bytes());
        let blobs = Vec::from_iter(blobs.into_iter().map(Cow::Borrowed));
        let pieces = repeats::recurring_pieces(&rest);
        if !pieces.is_empty() {
            let frame = compression::compress_with(&pieces.concat(), &rest)?;
            let body = [&(pieces.len() as u32).to_le_bytes()[..], &frame].concat();
            let blobs = pieces.into_iter().map(|piece| piece.to_vec().into()).chain(blobs).collect();
            return Ok(Encoded { codec: Codec::Dictionary, body, blobs });
        }
        let mut columns = None;
        if memchr::memchr_iter(b'\n', &rest).nth(FEWEST_LINES_FOR_COLUMNS - 1).is_some() {
            let lanes = Lanes::of(&rest);
            if lanes.text(rest.len()).is_some_and(|decoded| decoded == *rest) {
                columns = Some(lanes.compress(&mut self.zstd)?);
            }
        }
        if let Some(body) = columns.take_if(|body| body.len() * self.good_ratio <= rest.len()) {
            return Ok(Encoded { codec: Codec::Columns, body, blobs });
        }
        let compressed = self.zstd.compress(&rest)?;
        Ok(match columns {
            Some(body) if body.len() < compressed.len() => Encoded { codec: Codec::Columns, body, blobs },
            _ => Encoded { codec: Codec::Zstd, body: compressed, blobs },
        })
    }
}

/// Whether a block that is full had better take further lines. Each block of a message's versions lists all of its
/// pieces, so those blocks are made few. A read of one line decodes its whole block, which sets the limit.
pub(in crate::log) fn gains_by_growing(text: &str) -> bool {
    const LARGEST_BYTES: usize = 4 << 20;
    /// Only its end is looked at, since this is asked again for each line.
    const END_BYTES: usize = 512 << 10;
    text.len() < LARGEST_BYTES
        && repeats::has_versions(&text.as_bytes()[text.len().saturating_sub(END_BYTES)..])
}

/// A block's text, or `None` if the stored bytes do not make `text_bytes` of it.
pub(in crate::log) fn decode(
    codec: Codec,
    body: Vec<u8>,
    blobs: &[Vec<u8>],
    text_bytes: u64,
) -> Option<Vec<u8>> {
    let (dictionary, blobs) = match codec {
        Codec::Dictionary => blobs.split_at_checked(u32::from_le_bytes(*body.first_chunk()?) as usize)?,
        _ => (&[][..], blobs),
    };
    let blob_bytes: u64 = blobs.iter().map(|blob| blob.len() as u64).sum();
    let rest_bytes = text_bytes.checked_add(blobs.len() as u64)?.checked_sub(blob_bytes)?;
    let rest = match codec {
        Codec::Plain => body,
        Codec::Zstd => decompress(&body, rest_bytes)?,
        Codec::Columns => columns::decode(&body, usize::try_from(rest_bytes).ok()?)?,
        Codec::Dictionary => compression::decompress_with(&dictionary.concat(), &body[4..], rest_bytes)?,
        Codec::Gap => return None,
    };
    let text = if blobs.is_empty() { rest } else { blobs::put_back(&rest, blobs) };
    (text.len() as u64 == text_bytes).then_some(text)
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes) + "\n";
    let mut encoder = Encoder::new(Level::Usual).unwrap();
    let body = Lanes::of(text.as_bytes()).compress(&mut encoder.zstd).unwrap();
    assert_eq!(columns::decode(&body, text.len()).as_deref(), Some(text.as_bytes()));
    let Encoded { codec, body, blobs } = encoder.encode(&text).unwrap();
    let blobs = Vec::from_iter(blobs.into_iter().map(Vec::from));
    assert_eq!(decode(codec, body, &blobs, text.len() as u64).as_deref(), Some(text.as_bytes()));
    for codec in [Codec::Zstd, Codec::Columns, Codec::Dictionary] {
        decode(codec, bytes.to_vec(), &[], 1 << 16);
    }
}

#[cfg(test)]
mod tests;
