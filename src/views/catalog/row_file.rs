//! The file that holds the catalog's rows, in the order of their commits.
//!
//! ```text
//! header, entry, entry, ...         each framed as:  length (u32), bincode, CRC-32, the length again
//! ```
//!
//! A conversation's later entry supersedes its earlier ones. Any prefix of the file is an earlier state of the
//! catalog, so entries are never synced, and a reader takes those before the first bad frame. The second
//! length lets it go backwards from the end too. An entry that has been [wiped](RowFile::wipe) keeps its size, with
//! zeros after its bincode.

use std::cell::RefCell;
use std::io;
use std::path::Path;

use bincode::{Decode, Encode};

use crate::fs::{File, Open};
use crate::log::{Link, StoreId, bytes};
use crate::projection::{Projection, Summary};
use crate::views::directory::Views;
use crate::views::feed::{Fault, Seen};
use crate::views::listing::Rank;

const VERSION: u32 = 4;
const LENGTH_BYTES: u64 = size_of::<u32>() as u64;
/// The two lengths and the checksum.
const FRAMING_BYTES: u64 = 3 * LENGTH_BYTES;
/// The rows of a list mostly lie side by side, so one read around the first serves them all.
const WINDOW_BYTES: u64 = 16 << 10;

#[derive(PartialEq, Encode, Decode)]
struct Header {
    version: u32,
    summary_version: u32,
    store: StoreId,
    generation: u128,
}

#[derive(Encode, Decode)]
pub(super) struct Entry {
    pub seen: Seen,
    pub rank: Rank,
    /// The highest rank of all entries before it, which spares a list of the latest from reading them. It is set as
    /// the entry is [appended](RowFile::append).
    pub highest_before: Rank,
    pub row: Row,
}

impl Entry {
    /// With no text and no hash of it. Its encoding is no longer than before.
    fn wiped(mut self) -> Self {
        self.seen.end = Link { position: self.seen.end.position, ..Link::default() };
        Self { row: Row::Gone, ..self }
    }

    fn highest_so_far(&self) -> Rank {
        if matches!(self.row, Row::Gone) { self.highest_before } else { self.highest_before.max(self.rank) }
    }
}

#[derive(Encode, Decode)]
pub(super) enum Row {
    Listing {
        label_hashes: Vec<u64>,
        json: Vec<u8>,
    },
    /// The conversation was damaged. Each list that passes it tries again.
    Unreadable,
    /// It was erased or deleted.
    Gone,
}

/// Where an entry's frame lies.
#[derive(Clone, Copy, Encode, Decode)]
pub(super) struct Extent {
    pub offset: u64,
    pub bytes: u64,
}

impl Extent {
    pub fn end(self) -> u64 {
        self.offset + self.bytes
    }
}

/// Some of the file's bytes, from an offset on.
#[derive(Default)]
struct Window {
    offset: u64,
    bytes: Vec<u8>,
}

pub(super) struct RowFile {
    file: Box<dyn File>,
    /// Tells this file from every other that has had its name, and from itself before a wipe.
    pub generation: u128,
    /// Where the first entry begins.
    pub start: u64,
    pub len: u64,
    window: RefCell<Window>,
}

fn header(views: &Views, generation: u128) -> Header {
    Header { version: VERSION, summary_version: Summary::VERSION, store: views.log.id(), generation }
}

fn push_frame(frames: &mut Vec<u8>, encoded: Vec<u8>) -> io::Result<()> {
    let body = bytes::with_crc(encoded);
    let length = u32::try_from(body.len()).map_err(io::Error::other)?.to_le_bytes();
    frames.extend(length);
    frames.extend(body);
    frames.extend(length);
    Ok(())
}

impl RowFile {
    pub fn create(views: &Views, path: &Path) -> io::Result<Self> {
        let file = views.fs.open(path, Open::Create)?;
        let mut rows = Self { file, generation: 0, start: 0, len: 0, window: RefCell::default() };
        rows.start = rows.write_new_header(views)?;
        rows.len = rows.start;
        Ok(rows)
    }

    /// After this no index fits the file. It gives the header's size, which is always the same.
    fn write_new_header(&mut self, views: &Views) -> io::Result<u64> {
        self.generation = uuid::Uuid::now_v7().as_u128();
        let mut frame = Vec::new();
        push_frame(&mut frame, bytes::encode(&header(views, self.generation)))?;
        self.file.write_at(&frame, 0)?;
        Ok(frame.len() as u64)
    }

    /// `None` if there is none, or it is of another store or release.
    pub fn open(views: &Views, path: &Path, mode: Open) -> io::Result<Option<Self>> {
        let Some(file) = crate::fs::unless(io::ErrorKind::NotFound, views.fs.open(path, mode))? else {
            return Ok(None);
        };
        let unread = Self { len: file.len()?, file, generation: 0, start: 0, window: RefCell::default() };
        Ok(match unread.frame_at::<Header>(0)? {
            Some((found, extent)) if found == header(views, found.generation) => {
                Some(Self { generation: found.generation, start: extent.end(), ..unread })
            }
            _ => None,
        })
    }

    /// `None` at the end of the file, and at a frame that is torn or damaged.
    pub fn entry_at(&self, offset: u64) -> io::Result<Option<(Entry, Extent)>> {
        self.frame_at(offset)
    }

    /// The entry that ends at an offset. `None` if its frame is torn or damaged.
    pub fn entry_before(&self, end: u64) -> io::Result<Option<(Entry, Extent)>> {
        let Some(bytes) = self.frame_bytes(end.saturating_sub(LENGTH_BYTES))? else { return Ok(None) };
        let Some(offset) = end.checked_sub(bytes) else { return Ok(None) };
        let extent = Extent { offset, bytes };
        Ok(self.decode(extent)?.map(|entry| (entry, extent)))
    }

    /// An entry that was sound when it was indexed.
    pub fn entry(&self, extent: Extent) -> Result<Entry, Fault> {
        self.decode(extent)?.ok_or_else(|| Fault::view("a row fails its checksum"))
    }

    fn frame_at<T: Decode<()>>(&self, offset: u64) -> io::Result<Option<(T, Extent)>> {
        let Some(bytes) = self.frame_bytes(offset)? else { return Ok(None) };
        let extent = Extent { offset, bytes };
        Ok(self.decode(extent)?.map(|value| (value, extent)))
    }

    /// The size of the frame that has one of its lengths at an offset.
    fn frame_bytes(&self, offset: u64) -> io::Result<Option<u64>> {
        let length =
            self.with_bytes(Extent { offset, bytes: LENGTH_BYTES }, |it| it.first_chunk().copied())?;
        Ok(length.map(|length| u64::from(u32::from_le_bytes(length)) + 2 * LENGTH_BYTES))
    }

    fn decode<T: Decode<()>>(&self, extent: Extent) -> io::Result<Option<T>> {
        self.with_bytes(extent, |frame| {
            let (length, rest) = frame.split_first_chunk::<{ LENGTH_BYTES as usize }>()?;
            bytes::decode_first(&mut bytes::checked(rest.strip_suffix(length)?)?)
        })
    }

    fn with_bytes<T>(&self, extent: Extent, read: impl FnOnce(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
        if extent.end() > self.len {
            return Ok(None);
        }
        let mut window = self.window.borrow_mut();
        if extent.offset < window.offset || extent.end() > window.offset + window.bytes.len() as u64 {
            let offset = extent.offset.saturating_sub(WINDOW_BYTES / 2);
            let end = self.len.min(extent.end() + WINDOW_BYTES / 2);
            *window = Window { offset, bytes: self.file.read_up_to(offset, end - offset)? };
        }
        let start = (extent.offset - window.offset) as usize;
        Ok(window.bytes.get(start..start + extent.bytes as usize).and_then(read))
    }

    pub fn append(&mut self, entries: Vec<Entry>) -> io::Result<()> {
        let mut highest = Rank::LOWEST;
        if self.len > self.start {
            highest = self.entry_before(self.len)?.map_or(Rank::HIGHEST, |(last, _)| last.highest_so_far());
        }
        let mut frames = Vec::new();
        for entry in entries {
            let entry = Entry { highest_before: highest, ..entry };
            push_frame(&mut frames, bytes::encode(&entry))?;
            highest = entry.highest_so_far();
        }
        self.file.write_at(&frames, self.len)?;
        self.len += frames.len() as u64;
        Ok(())
    }

    /// Durably turns the entries that are withdrawn, superseded ones too, into entries that tell nothing. It writes
    /// no others, and cuts off what follows a bad frame.
    pub fn wipe(&mut self, views: &Views, is_withdrawn: impl Fn(&Seen) -> bool) -> Result<(), Fault> {
        self.write_new_header(views)?;
        let mut offset = self.start;
        // An entry begins with its `Seen`, and the rest need not be decoded.
        while let Some((seen, extent)) = self.frame_at::<Seen>(offset)? {
            if is_withdrawn(&seen) {
                let mut encoded = bytes::encode(&self.entry(extent)?.wiped());
                let room = extent.bytes - FRAMING_BYTES;
                encoded.resize(room as usize, 0);
                let mut frame = Vec::new();
                push_frame(&mut frame, encoded)?;
                self.file.write_at(&frame, offset)?;
            }
            offset = extent.end();
        }
        self.truncate(offset)?;
        Ok(self.sync()?)
    }

    pub fn truncate(&mut self, len: u64) -> io::Result<()> {
        self.window.take();
        self.len = len;
        self.file.set_len(len)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync()
    }
}
