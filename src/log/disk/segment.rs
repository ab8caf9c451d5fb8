//! One file of the log: its name, its header, and checked reads from it.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use bincode::{Decode, Encode};

use super::entry::{Block, Extent};
use crate::encryption::{Cipher, Purpose};
use crate::error::{At, Damage, Error, Result};
use crate::event::ConversationId;
use crate::fs::{File, Fs, Open, Revision, unless};
use crate::log::bytes::{self, FileKind};
use crate::log::{Lines, Link, StoreId, block};

const ACTIVE: FileKind = FileKind { magic: *b"CHATLACT", version: 1 };
const SEALED: FileKind = FileKind { magic: *b"CHATLSEA", version: 1 };

/// The first bytes of a segment, which tie it to its store and its name.
#[derive(Encode, Decode)]
struct Header {
    store: StoreId,
    /// As bytes, so that every header has the same size.
    number: [u8; 8],
}

/// Active and sealed segments are numbered apart. A number that a manifest has listed is never used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Name {
    Sealed(u64),
    Active(u64),
}

impl Name {
    pub fn parse(file_name: &str) -> Option<Self> {
        match file_name.split_once('.')? {
            (number, "active") => number.parse().ok().map(Self::Active),
            (number, "sealed") => number.parse().ok().map(Self::Sealed),
            _ => None,
        }
    }

    pub fn number(self) -> u64 {
        match self {
            Self::Active(number) | Self::Sealed(number) => number,
        }
    }

    fn kind(self) -> FileKind {
        match self {
            Self::Active(_) => ACTIVE,
            Self::Sealed(_) => SEALED,
        }
    }

    pub fn header(self, store: StoreId) -> Vec<u8> {
        self.kind().wrap(&Header { store, number: self.number().to_le_bytes() })
    }

    /// The store that a file's header names, if the header is whole.
    pub fn store_in(self, header: &[u8]) -> Option<StoreId> {
        self.kind().unwrap::<Header>(header).map(|header| header.store)
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Active(number) => write!(formatter, "{number:08}.active"),
            Self::Sealed(number) => write!(formatter, "{number:08}.sealed"),
        }
    }
}

pub(super) const HEADER_BYTES: u64 = 40;

/// A segment whose file is open. It stays readable after another process has removed it.
pub(super) struct Segment {
    pub name: Name,
    pub path: PathBuf,
    pub file: Box<dyn File>,
    /// What the file must begin with.
    pub header: Vec<u8>,
    /// Both as of when it was opened.
    pub cipher: Cipher,
    pub revision: Revision,
    /// Stands for it in caches. Its name would not do: a restored log may have other bytes under the same name.
    pub cache_key: u64,
}

impl Segment {
    pub fn open(
        fs: &dyn Fs,
        dir: &Path,
        store: StoreId,
        cipher: Cipher,
        name: Name,
        mode: Open,
    ) -> Result<Self> {
        static NEXT_CACHE_KEY: AtomicU64 = AtomicU64::new(0);
        let path = dir.join(name.to_string());
        let Some(file) = unless(ErrorKind::NotFound, fs.open(&path, mode)).at(&path)? else {
            return Err(Damage::new(&path, 0, "the file is missing").into());
        };
        let revision = file.revision().at(&path)?;
        let cache_key = NEXT_CACHE_KEY.fetch_add(1, Ordering::Relaxed);
        Ok(Self { name, path, file, header: name.header(store), cipher, revision, cache_key })
    }

    pub fn check_header(&self) -> Result<()> {
        if self.read_up_to(0, HEADER_BYTES)? != self.header {
            return Err(self.damage(0, "its header is not that of this segment of this store").into());
        }
        Ok(())
    }

    pub fn damage(&self, offset: u64, reason: impl Into<String>) -> Damage {
        Damage::new(&self.path, offset, reason)
    }

    pub fn len(&self) -> Result<u64> {
        self.file.len().at(&self.path)
    }

    pub fn read_up_to(&self, offset: u64, len: u64) -> Result<Vec<u8>> {
        self.file.read_up_to(offset, len).at(&self.path)
    }

    /// The bytes of an extent as they are, whether or not they match its checksum.
    pub fn read_raw(&self, extent: Extent) -> Result<Vec<u8>> {
        // A false length must get no memory, but asking for the file's is a system call that small reads can spare.
        const SURELY_AFFORDABLE_BYTES: u64 = 1 << 20;
        if extent.len <= SURELY_AFFORDABLE_BYTES || extent.len <= self.len()? {
            let bytes = self.read_up_to(extent.offset, extent.len)?;
            if bytes.len() as u64 == extent.len {
                return Ok(bytes);
            }
        }
        Err(self.damage(extent.offset, "the file ends inside a block").into())
    }

    pub fn read_checked(&self, extent: Extent) -> Result<Vec<u8>> {
        let bytes = self.read_raw(extent)?;
        if bytes::crc(&bytes) != extent.crc {
            return Err(self.damage(extent.offset, "a block does not match its checksum").into());
        }
        Ok(bytes)
    }

    fn read_unit(&self, extent: Extent, purpose: Purpose, place: impl Encode) -> Result<Vec<u8>> {
        let bytes = self.cipher.decrypt(purpose, place, self.read_checked(extent)?);
        Ok(bytes.ok_or_else(|| self.damage(extent.offset, "a block is not authentic"))?.into_owned())
    }

    /// A block's lines, as text.
    pub fn text(&self, conversation: &ConversationId, block: &Block) -> Result<Vec<u8>> {
        match self.decode(block) {
            Err(Error::Damaged(damage)) => Err(damage.of(conversation).into()),
            text => text,
        }
    }

    fn decode(&self, block: &Block) -> Result<Vec<u8>> {
        let undecodable = || self.damage(block.body.offset, "a block cannot be decoded");
        let mut blobs = Vec::new();
        for blob in &block.blobs {
            let stored = self.read_unit(blob.body, Purpose::Blob, blob.sha256)?;
            blobs.push(block::decompress(&stored, blob.text_bytes).ok_or_else(undecodable)?);
        }
        let body = self.read_unit(block.body, Purpose::Block, block.end)?;
        Ok(block::decode(block.codec, body, &blobs, block.text_bytes).ok_or_else(undecodable)?)
    }

    /// The lines of consecutive blocks, the first of which is chained to `start`.
    pub fn lines(&self, conversation: &ConversationId, start: Link, blocks: &[Block]) -> Result<Lines> {
        let mut text = self.text(conversation, &blocks[0])?;
        for block in &blocks[1..] {
            text.extend(self.text(conversation, block)?);
        }
        Lines::new(start, blocks[blocks.len() - 1].end, text).ok_or_else(|| {
            let damage = self.damage(blocks[0].body.offset, "a block does not hold the lines that it should");
            damage.of(conversation).into()
        })
    }
}
