//! A row of `loose_blocks` or `packed_blocks`. Lines become a body here and nowhere else, and only here come back.
//!
//! ```text
//! header | the codec's bytes | each blob, as a zstd frame | CRC-32
//! ```
//!
//! The header has the heads at both ends, so a block can be read and checked without its neighbours. The checksum also
//! covers the row's conversation and positions, so a body that was moved to another row is damage too. In an
//! encrypted store all of that is one unit, for the same place.

use bincode::{Decode, Encode};
use tokio_postgres::Row;

use super::rows::{self, bigint};
use crate::encryption::{Cipher, Purpose};
use crate::event::{Head, Position};
use crate::log::block::{self, Codec, Encoded, Encoder, Level};
use crate::log::{Link, bytes};

/// Shorter text is stored as it is in a loose block, where compressing it would only delay the commit. Its
/// row still fits in a page.
const LEAST_COMPRESSED_BYTES: usize = 7 << 10;

/// Consecutive lines of one conversation, each with its newline.
pub(super) struct Stretch<Text = String> {
    pub start: Link,
    pub end: Link,
    pub text: Text,
}

pub(super) struct Block {
    /// It is plain text, since a row that was tampered with is carried along as it is.
    pub conversation: String,
    pub first: Position,
    pub last: Position,
    /// The transaction that committed its last line. `None` is the one that inserts it.
    pub xid: Option<i64>,
    /// In an encrypted store it is rounded up, as the body is.
    pub line_bytes: u64,
    pub body: Vec<u8>,
}

#[derive(Encode, Decode)]
struct Header {
    start: Head,
    end: Head,
    codec: Codec,
    line_bytes: u64,
    blobs: Vec<BlobSize>,
}

#[derive(Encode, Decode)]
struct BlobSize {
    stored_bytes: u64,
    bytes: u64,
}

impl Block {
    pub fn loose(conversation: &str, stretch: &Stretch<&str>, cipher: &Cipher) -> Self {
        let level = (stretch.text.len() >= LEAST_COMPRESSED_BYTES).then_some(Level::Quick);
        Self::encode(conversation, stretch, None, level, cipher)
    }

    /// With no level, or if zstd gets no memory, the text is stored as it is.
    pub fn encode(
        conversation: &str,
        stretch: &Stretch<&str>,
        xid: Option<i64>,
        level: Option<Level>,
        cipher: &Cipher,
    ) -> Self {
        let &Stretch { start, end, text } = stretch;
        let line_bytes = text.len() as u64;
        let compressed = level.and_then(|level| compress(text, level).ok());
        let (codec, blobs, stored) = match compressed {
            Some((codec, blobs, ref stored)) => (codec, blobs, stored.as_slice()),
            None => (Codec::Plain, Vec::new(), text.as_bytes()),
        };
        let header = bytes::encode(&Header { start: start.head, end: end.head, codec, line_bytes, blobs });
        let mut block = Self {
            conversation: conversation.to_owned(),
            first: start.position.next(),
            last: end.position,
            xid,
            line_bytes: cipher.padded_bytes(line_bytes),
            body: Vec::with_capacity(header.len() + stored.len() + size_of::<u32>()),
        };
        block.body.extend_from_slice(&header);
        block.body.extend_from_slice(stored);
        block.body.extend(block.checksum(&block.body).to_le_bytes());
        let body = std::mem::take(&mut block.body);
        block.body = cipher.encrypt(codec.purpose(), block.place(), body).into_owned();
        block
    }

    /// `None` if it is damaged.
    pub fn decode(&self, cipher: &Cipher) -> Option<Stretch> {
        let body = cipher.decrypt(Purpose::Block, self.place(), self.body.as_slice())?;
        let (mut rest, checksum) = body.split_last_chunk()?;
        if self.checksum(rest) != u32::from_le_bytes(*checksum) {
            return None;
        }
        let header: Header = bytes::decode_first(&mut rest)?;
        let mut blobs = Vec::new();
        for size in header.blobs.iter().rev() {
            let stored;
            (rest, stored) = rest.split_at(rest.len().checked_sub(size.stored_bytes.try_into().ok()?)?);
            blobs.push(block::decompress(stored, size.bytes)?);
        }
        blobs.reverse();
        let text = block::decode(header.codec, rest.to_vec(), &blobs, header.line_bytes)?;
        Some(Stretch {
            start: Link { position: self.first.previous(), head: header.start },
            end: Link { position: self.last, head: header.end },
            text: String::from_utf8(text).ok()?,
        })
    }

    fn place(&self) -> (&str, Position, Position) {
        (&self.conversation, self.first, self.last)
    }

    fn checksum(&self, content: &[u8]) -> u32 {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(self.conversation.as_bytes());
        hasher.update(&self.first.get().to_le_bytes());
        hasher.update(&self.last.get().to_le_bytes());
        hasher.update(content);
        hasher.finalize()
    }

    /// Reads the columns that `{block}` selects. A negative number is left for the checksum to find.
    pub fn from_row(row: &Row) -> Option<Self> {
        let number = |column| rows::number(row, column).unwrap_or_default();
        Some(Self {
            conversation: row.try_get("conversation").ok()?,
            first: number("first").into(),
            last: number("last").into(),
            xid: Some(row.try_get("xid").ok()?),
            line_bytes: number("line_bytes"),
            body: row.try_get("body").ok()?,
        })
    }
}

fn compress(text: &str, level: Level) -> std::io::Result<(Codec, Vec<BlobSize>, Vec<u8>)> {
    let mut encoder = Encoder::new(level)?;
    let Encoded { codec, mut body, blobs } = encoder.encode(text)?;
    let mut sizes = Vec::new();
    for blob in blobs {
        let stored = encoder.compress(&blob)?;
        sizes.push(BlobSize { stored_bytes: stored.len() as u64, bytes: blob.len() as u64 });
        body.extend(stored);
    }
    Ok((codec, sizes, body))
}

/// Blocks as the arrays that a statement takes, in the order of `{block}`.
pub(super) struct Columns<'a> {
    pub conversations: Vec<&'a str>,
    pub firsts: Vec<i64>,
    pub lasts: Vec<i64>,
    pub xids: Vec<Option<i64>>,
    pub line_bytes: Vec<i64>,
    pub bodies: Vec<&'a [u8]>,
}

impl<'a> Columns<'a> {
    pub fn of(blocks: &'a [Block]) -> Self {
        Self {
            conversations: rows::column(blocks, |it| it.conversation.as_str()),
            firsts: rows::column(blocks, |it| bigint(it.first.get())),
            lasts: rows::column(blocks, |it| bigint(it.last.get())),
            xids: rows::column(blocks, |it| it.xid),
            line_bytes: rows::column(blocks, |it| bigint(it.line_bytes)),
            bodies: rows::column(blocks, |it| it.body.as_slice()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stretch(text: &str) -> Stretch<&str> {
        let start = Link::default().after("before");
        Stretch { start, end: text.lines().fold(start, Link::after), text }
    }

    fn loose(stretch: &Stretch<&str>) -> Block {
        Block::loose("c", stretch, &Cipher::default())
    }

    #[test]
    fn each_kind_of_text_comes_back_with_both_its_links() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut word = |len| String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(len));
        let deltas = String::from_iter((0..600).map(|number| format!("{{\"sequence\":{number}}}\n")));
        let images = format!("[\"{}\",\"{}\"]\n", word(40_000), word(50_000));
        for text in ["{}\n", &deltas, &images] {
            let written = stretch(text);
            let read = loose(&written).decode(&Cipher::default()).unwrap();
            assert_eq!((read.start, read.end, read.text.as_str()), (written.start, written.end, text));
        }
        assert!(loose(&stretch(&deltas)).body.len() < deltas.len() / 10);
    }

    #[test]
    fn a_body_that_is_changed_cut_or_moved_is_damage() {
        let block = || loose(&stretch("{\"text\":\"Hi\"}\n"));
        for offset in 0..block().body.len() {
            let [mut changed, mut cut] = [block(), block()];
            changed.body[offset] ^= 1;
            cut.body.truncate(offset);
            assert!(changed.decode(&Cipher::default()).is_none() && cut.decode(&Cipher::default()).is_none());
        }
        assert!(Block { conversation: "d".into(), ..block() }.decode(&Cipher::default()).is_none());
        assert!(Block { first: 3.into(), last: 3.into(), ..block() }.decode(&Cipher::default()).is_none());
    }
}
