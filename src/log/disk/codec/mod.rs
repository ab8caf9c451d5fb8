//! How a block's lines are stored. Every codec gives back the very same bytes.
//!
//! First, long strings are taken out and an `FF` byte is left for each, so that an image that a conversation
//! repeats is stored once. What remains is stored as columns, or else with plain zstd.

mod columns;
mod lanes;
mod shape;

use std::borrow::Cow;
use std::cell::RefCell;
use std::io;

use bincode::{Decode, Encode};

/// Stands for a blob. No UTF-8 text has this byte.
const BLOB_MARK: u8 = 0xFF;
const LEAST_BLOB_BYTES: usize = 32 << 10;
const ZSTD_LEVEL: i32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(super) enum Codec {
    Plain,
    Zstd,
    Columns,
}

pub(super) struct Encoded<'a> {
    pub codec: Codec,
    pub body: Vec<u8>,
    pub blobs: Vec<&'a [u8]>,
}

pub(super) struct Encoder {
    zstd: zstd::bulk::Compressor<'static>,
}

impl Encoder {
    pub fn new() -> io::Result<Self> {
        Ok(Self { zstd: zstd::bulk::Compressor::new(ZSTD_LEVEL)? })
    }

    pub fn deflate(&mut self, bytes: &[u8]) -> io::Result<Vec<u8>> {
        self.zstd.compress(bytes)
    }

    /// Columns are used only if they decode to the same bytes, so that no fault of theirs can cost evidence.
    pub fn encode<'a>(&mut self, text: &'a str) -> io::Result<Encoded<'a>> {
        const FEWEST_LINES_FOR_COLUMNS: usize = 4;
        /// At this ratio columns have clearly paid off, and zstd is not tried.
        const GOOD_RATIO: usize = 6;
        let (rest, blobs) = take_blobs(text.as_bytes());
        let columns = match memchr::memchr_iter(b'\n', &rest).nth(FEWEST_LINES_FOR_COLUMNS - 1) {
            Some(_) => Some(columns::encode(&rest, self)?),
            None => None,
        };
        let columns =
            columns.filter(|body| columns::decode(body, rest.len()).is_some_and(|back| back == *rest));
        let (codec, body) = match columns {
            Some(body) if body.len() * GOOD_RATIO <= rest.len() => (Codec::Columns, body),
            columns => {
                let plain = self.deflate(&rest)?;
                columns
                    .filter(|body| body.len() < plain.len())
                    .map_or((Codec::Zstd, plain), |it| (Codec::Columns, it))
            }
        };
        Ok(Encoded { codec, body, blobs })
    }
}

/// A block's text, or `None` if the stored bytes do not make `text_bytes` of it.
pub(super) fn decode(codec: Codec, body: Vec<u8>, blobs: &[Vec<u8>], text_bytes: u64) -> Option<Vec<u8>> {
    let blob_bytes: u64 = blobs.iter().map(|blob| blob.len() as u64).sum();
    let rest_bytes = text_bytes.checked_add(blobs.len() as u64)?.checked_sub(blob_bytes)?;
    let rest = match codec {
        Codec::Plain => body,
        Codec::Zstd => inflate(&body, rest_bytes)?,
        Codec::Columns => columns::decode(&body, usize::try_from(rest_bytes).ok()?)?,
    };
    let text = if blobs.is_empty() { rest } else { put_blobs(&rest, blobs) };
    (text.len() as u64 == text_bytes).then_some(text)
}

/// Undoes [`Encoder::deflate`], if that gives exactly `len` bytes.
pub(super) fn inflate(stored: &[u8], len: u64) -> Option<Vec<u8>> {
    /// No zstd frame expands further, so a larger claim is false, and gets no memory.
    const MOST_EXPANSION: u64 = 1 << 15;
    let capacity = usize::try_from(len).ok().filter(|_| len / MOST_EXPANSION <= stored.len() as u64)?;
    thread_local!(static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default());
    let inflate =
        |zstd: &RefCell<zstd::bulk::Decompressor<'_>>| zstd.borrow_mut().decompress(stored, capacity);
    // The thread's own context is gone if a store is closed while its thread ends.
    let bytes = ZSTD.try_with(inflate).unwrap_or_else(|_| inflate(&RefCell::default()));
    bytes.ok().filter(|bytes| bytes.len() == capacity)
}

fn take_blobs(text: &[u8]) -> (Cow<'_, [u8]>, Vec<&[u8]>) {
    let (mut rest, mut blobs, mut kept, mut line_start) = (Vec::new(), Vec::new(), 0, 0);
    for line_end in memchr::memchr_iter(b'\n', text) {
        let mut at = std::mem::replace(&mut line_start, line_end + 1);
        while line_end - at >= LEAST_BLOB_BYTES
            && let Some(start) = memchr::memchr(b'"', &text[at..line_end]).map(|quote| at + quote + 1)
            && let Some(len) = shape::string_len(&text[start..line_end])
        {
            at = start + len + 1;
            if len >= LEAST_BLOB_BYTES {
                rest.extend(&text[kept..start]);
                rest.push(BLOB_MARK);
                blobs.push(&text[start..start + len]);
                kept = start + len;
            }
        }
    }
    if blobs.is_empty() {
        return (Cow::Borrowed(text), blobs);
    }
    rest.extend(&text[kept..]);
    (Cow::Owned(rest), blobs)
}

fn put_blobs(rest: &[u8], blobs: &[Vec<u8>]) -> Vec<u8> {
    let mut blobs = blobs.iter();
    let pieces = rest.split(|byte| *byte == BLOB_MARK);
    pieces.flat_map(|piece| [piece, blobs.next().map_or(&[], Vec::as_slice)]).collect::<Vec<_>>().concat()
}

#[cfg(fuzzing)]
pub(crate) fn fuzz(bytes: &[u8]) {
    let (text, mut encoder) = (String::from_utf8_lossy(bytes) + "\n", Encoder::new().unwrap());
    let body = columns::encode(text.as_bytes(), &mut encoder).unwrap();
    assert_eq!(columns::decode(&body, text.len()).as_deref(), Some(text.as_bytes()));
    let Encoded { codec, body, blobs } = encoder.encode(&text).unwrap();
    let blobs = Vec::from_iter(blobs.into_iter().map(Vec::from));
    assert_eq!(decode(codec, body, &blobs, text.len() as u64).as_deref(), Some(text.as_bytes()));
    for codec in [Codec::Zstd, Codec::Columns] {
        decode(codec, bytes.to_vec(), &[], 1 << 16);
    }
}

#[cfg(test)]
mod tests;
