//! What a file costs in tokens. Providers charge for its pages or its seconds, and not for its bytes.
//!
//! Each price is at or above that of the dearest provider. Nothing here trusts a file to be well formed.

mod pdf;
mod recording;

use std::cell::RefCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashMap;
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

/// About what the providers charge for a large image. No file counts less, and one that cannot be measured counts so.
pub(super) const TOKENS_IN_A_FILE: usize = 1600;
/// Anthropic charges for an image of each page, and for its text too.
const TOKENS_IN_A_PAGE: usize = 4000;
/// Gemini's prices. That of a video includes its sound.
const TOKENS_IN_A_SECOND_OF_SOUND: f64 = 32.0;
const TOKENS_IN_A_SECOND_OF_VIDEO: f64 = 300.0;
/// For a recording that does not state its length: 16 and 200 kbit/s, which few go below.
const FEWEST_BYTES_IN_A_SECOND_OF_SOUND: f64 = 2000.0;
const FEWEST_BYTES_IN_A_SECOND_OF_VIDEO: f64 = 25_000.0;
/// For a file of text, which is often a table of numbers.
const FEWEST_BYTES_IN_A_TOKEN: usize = 2;
/// More than any provider takes in one request.
const MOST_MEASURED_FILES: usize = 4096;

thread_local! {
    /// The tokens of the files that were measured lately, by a hash of each. Fitting a budget weighs a file dozens of
    /// times, and so does the next turn. It is a thread's own so that a `fork()` finds no lock held.
    static MEASURED: RefCell<HashMap<u128, Option<usize>>> = RefCell::default();
}

/// `content` is base64, a `data:` URL, which has its own media type, or an address. `None` if the price depends on
/// a length that it does not show.
pub(super) fn tokens_in_file(mime: &str, content: &str) -> Option<usize> {
    let inline = content.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let (mime, base64) = inline.unwrap_or((mime, content));
    if mime.starts_with("image/") {
        return Some(TOKENS_IN_A_FILE);
    }
    let hash = xxh3_128_with_seed(base64.as_bytes(), xxh3_64(mime.as_bytes()));
    MEASURED.with_borrow_mut(|measured| {
        if measured.len() == MOST_MEASURED_FILES {
            measured.clear();
        }
        let measure = || Some(tokens_in_bytes(mime, &decode(base64)?)?.max(TOKENS_IN_A_FILE));
        *measured.entry(hash).or_insert_with(measure)
    })
}

fn tokens_in_bytes(mime: &str, bytes: &[u8]) -> Option<usize> {
    if mime == "application/pdf" || bytes.starts_with(b"%PDF-") {
        return Some(pdf::pages(bytes).saturating_mul(TOKENS_IN_A_PAGE));
    }
    let (price, fewest_bytes) = if mime.starts_with("video/") {
        (TOKENS_IN_A_SECOND_OF_VIDEO, FEWEST_BYTES_IN_A_SECOND_OF_VIDEO)
    } else if mime.starts_with("audio/") {
        (TOKENS_IN_A_SECOND_OF_SOUND, FEWEST_BYTES_IN_A_SECOND_OF_SOUND)
    } else {
        return str::from_utf8(bytes).ok().map(|text| text.len() / FEWEST_BYTES_IN_A_TOKEN);
    };
    // A recorder that streams leaves a length of zero, or a vast one. No real second takes less than a byte.
    let size = bytes.len() as f64;
    let stated = recording::seconds(bytes).filter(|seconds| *seconds > 0.0 && *seconds <= size);
    Some((stated.unwrap_or(size / fewest_bytes) * price).ceil() as usize)
}

/// Takes either alphabet, and line breaks. The last two bytes may be lost. An address gives `None`, by its colon,
/// and so does nothing at all.
fn decode(base64: &str) -> Option<Vec<u8>> {
    let mut digits = Vec::from_iter(base64.bytes().filter_map(|digit| match digit {
        b'-' => Some(b'+'),
        b'_' => Some(b'/'),
        b'=' | b'\r' | b'\n' => None,
        _ => Some(digit),
    }));
    digits.truncate(digits.len() / 4 * 4);
    BASE64_STANDARD.decode(digits).ok().filter(|bytes| !bytes.is_empty())
}
