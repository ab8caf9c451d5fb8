//! zstd, for blocks, lanes and blobs alike.

use std::cell::RefCell;
use std::io::{self, Read, Write};

/// zstd's levels. On prose, the quick one takes half the time and a few percent more room.
#[derive(Clone, Copy)]
pub(in crate::log) enum Level {
    Quick = 1,
    Usual = 3,
}

pub(super) type Compressor = zstd::bulk::Compressor<'static>;
type Decompressor = zstd::bulk::Decompressor<'static>;

pub(super) fn compressor(level: Level) -> io::Result<Compressor> {
    Compressor::new(level as i32)
}

/// A frame that may refer to any text in `dictionary`.
pub(super) fn compress_with(dictionary: &[u8], bytes: &[u8]) -> io::Result<Vec<u8>> {
    let mut zstd = zstd::stream::Encoder::with_ref_prefix(Vec::new(), Level::Usual as i32, dictionary)?;
    zstd.set_pledged_src_size(Some(bytes.len() as u64))?;
    zstd.write_all(bytes)?;
    zstd.finish()
}

/// Like [`decompress`], for such a frame.
pub(super) fn decompress_with(dictionary: &[u8], stored: &[u8], len: u64) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(plausible(stored, len)?);
    let zstd = zstd::stream::Decoder::with_ref_prefix(stored, dictionary).ok()?;
    zstd.take(len + 1).read_to_end(&mut bytes).ok()?;
    (bytes.len() as u64 == len).then_some(bytes)
}

/// No zstd frame expands further than this allows, so a larger claim is false, and gets no memory.
fn plausible(stored: &[u8], len: u64) -> Option<usize> {
    const MOST_EXPANSION: u64 = 1 << 15;
    usize::try_from(len).ok().filter(|_| len / MOST_EXPANSION <= stored.len() as u64)
}

/// The bytes of a zstd frame, if there are exactly `len` of them.
pub(crate) fn decompress(stored: &[u8], len: u64) -> Option<Vec<u8>> {
    thread_local!(static DECOMPRESSOR: RefCell<Decompressor> = RefCell::default());
    let len = plausible(stored, len)?;
    let bytes = match DECOMPRESSOR.try_with(|zstd| zstd.borrow_mut().decompress(stored, len)) {
        Ok(bytes) => bytes,
        // The thread's own context is gone if a store is closed while its thread ends.
        Err(_) => Decompressor::default().decompress(stored, len),
    };
    bytes.ok().filter(|bytes| bytes.len() == len)
}
