//! The length of a sound or a video, from its container.

use memchr::memmem;

/// The headers that are searched for lie within this much of a file's start.
const HEADER_BYTES: usize = 4096;

/// It may be any number, since a file may state anything.
pub(super) fn seconds(file: &[u8]) -> Option<f64> {
    match file {
        [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'A', b'V', b'E', ..] => wav(file),
        [b'f', b'L', b'a', b'C', ..] => flac(file),
        [b'O', b'g', b'g', b'S', ..] => ogg(file),
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => mp4(file),
        [0x1A, 0x45, 0xDF, 0xA3, ..] => webm(file),
        _ => mp3(file),
    }
}

fn bytes_at<const N: usize>(file: &[u8], offset: usize) -> Option<[u8; N]> {
    file.get(offset..)?.first_chunk().copied()
}

fn find_header(file: &[u8], mark: &[u8]) -> Option<usize> {
    memmem::find(&file[..file.len().min(HEADER_BYTES)], mark)
}

fn wav(file: &[u8]) -> Option<f64> {
    let bytes_in_a_second = u32::from_le_bytes(bytes_at(file, find_header(file, b"fmt ")? + 16)?);
    Some(file.len() as f64 / f64::from(bytes_in_a_second))
}

fn flac(file: &[u8]) -> Option<f64> {
    // 20 bits of sample rate, 8 of other things, and 36 that count the samples.
    let fields = u64::from_be_bytes(bytes_at(file, 18)?);
    Some((fields & ((1 << 36) - 1)) as f64 / (fields >> 44) as f64)
}

/// The last page counts the samples so far.
fn ogg(file: &[u8]) -> Option<f64> {
    let rate = match find_header(file, b"\x01vorbis") {
        Some(header) => u32::from_le_bytes(bytes_at(file, header + 12)?),
        None => find_header(file, b"OpusHead").and(Some(48_000))?,
    };
    let samples = u64::from_le_bytes(bytes_at(file, memmem::rfind(file, b"OggS\0")? + 6)?);
    Some(samples as f64 / f64::from(rate))
}

fn mp4(file: &[u8]) -> Option<f64> {
    // The header of a file in fragments covers only the first.
    if memmem::find(file, b"\0\0\0\x10mfhd").is_some() {
        return None;
    }
    let word = |offset| bytes_at(file, offset).map(u32::from_be_bytes).map(f64::from);
    // The header's size and version are part of the mark, so that the media's bytes hardly ever match it.
    if let Some(header) = memmem::find(file, b"\0\0\0\x6Cmvhd\0") {
        return Some(word(header + 24)? / word(header + 20)?);
    }
    let header = memmem::find(file, b"\0\0\0\x78mvhd\x01")?;
    Some(u64::from_be_bytes(bytes_at(file, header + 32)?) as f64 / word(header + 28)?)
}

/// Its duration is a float of eight bytes or of four, and WebM's unit is the millisecond.
fn webm(file: &[u8]) -> Option<f64> {
    let millis = match find_header(file, b"\x44\x89\x88") {
        Some(element) => f64::from_be_bytes(bytes_at(file, element + 3)?),
        None => f32::from_be_bytes(bytes_at(file, find_header(file, b"\x44\x89\x84")? + 3)?).into(),
    };
    Some(millis / 1000.0)
}

/// Each frame has a bit rate of its own, so they are added up. What follows the last counts at the lowest rate.
fn mp3(file: &[u8]) -> Option<f64> {
    const FEWEST_BYTES_IN_A_SECOND: f64 = 1000.0;
    let mut offset = match file {
        [b'I', b'D', b'3', _, _, _, size @ ..] => {
            10 + size.iter().take(4).fold(0, |sum, byte| sum << 7 | usize::from(byte & 0x7F))
        }
        _ => 0,
    };
    let mut seconds = 0.0;
    while let Some((frame_bytes, frame_seconds)) = bytes_at(file, offset).and_then(mp3_frame) {
        offset += frame_bytes;
        seconds += frame_seconds;
    }
    (seconds > 0.0).then(|| seconds + file.len().saturating_sub(offset) as f64 / FEWEST_BYTES_IN_A_SECOND)
}

/// The bytes and the seconds of the frame that has this header.
fn mp3_frame([sync, version, rates]: [u8; 3]) -> Option<(usize, f64)> {
    const MPEG_1_KBITS: [usize; 14] = [32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320];
    const MPEG_2_KBITS: [usize; 14] = [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160];
    let (kbits, samples, divisor) = match (sync, version & 0xFE) {
        (0xFF, 0xFA) => (MPEG_1_KBITS, 1152, 1),
        (0xFF, 0xF2) => (MPEG_2_KBITS, 576, 2),
        (0xFF, 0xE2) => (MPEG_2_KBITS, 576, 4),
        _ => return None,
    };
    let kbits = kbits.get(usize::from(rates >> 4).checked_sub(1)?)?;
    let sample_rate = [44_100, 48_000, 32_000].get(usize::from(rates >> 2 & 3))? / divisor;
    let padding = usize::from(rates >> 1 & 1);
    Some((samples * kbits * 125 / sample_rate + padding, samples as f64 / sample_rate as f64))
}
