//! The one way in which headers and checkpoints become bytes, and come back.

use bincode::{Decode, Encode};

/// The format of every file. A file with a higher number is not touched.
pub(crate) const FORMAT_VERSION: u32 = 1;
/// Without a limit, a bad length would abort the process.
const MOST_DECODED_BYTES: usize = 256 << 20;

pub(crate) type Magic = [u8; 8];

pub(crate) fn encode(value: &impl Encode) -> Vec<u8> {
    // Writing to memory fails only for types that are not used here.
    bincode::encode_to_vec(value, bincode::config::standard()).unwrap_or_default()
}

/// `None` unless the bytes are exactly one value.
pub(crate) fn decode<T: Decode<()>>(bytes: &[u8]) -> Option<T> {
    let config = bincode::config::standard().with_limit::<MOST_DECODED_BYTES>();
    let (value, used) = bincode::decode_from_slice(bytes, config).ok()?;
    (used == bytes.len()).then_some(value)
}

/// CRC-32. A fuzzer could not get past it, so for one it is always the same.
pub(crate) fn crc(bytes: &[u8]) -> u32 {
    if cfg!(fuzzing) { 1 } else { crc32fast::hash(bytes) }
}

/// The bytes, and then their CRC-32.
pub(crate) fn with_crc(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.extend(crc(&bytes).to_le_bytes());
    bytes
}

pub(crate) fn checked(bytes: &[u8]) -> Option<&[u8]> {
    let (body, stored) = bytes.split_last_chunk()?;
    (crc(body) == u32::from_le_bytes(*stored)).then_some(body)
}

/// A small file, or the start of a large one: magic number, format version, value, CRC-32.
pub(crate) fn wrap(magic: &Magic, value: &impl Encode) -> Vec<u8> {
    with_crc([magic.as_slice(), &FORMAT_VERSION.to_le_bytes(), &encode(value)].concat())
}

pub(crate) fn unwrap<T: Decode<()>>(magic: &Magic, bytes: &[u8]) -> Option<T> {
    decode(checked(bytes)?.strip_prefix(magic)?.strip_prefix(&FORMAT_VERSION.to_le_bytes())?)
}

/// The format version that a file of this kind claims.
pub(crate) fn version(magic: &Magic, bytes: &[u8]) -> Option<u32> {
    bytes.strip_prefix(magic)?.first_chunk().copied().map(u32::from_le_bytes)
}
