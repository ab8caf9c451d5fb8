//! A chunk of an index in a file, whose parts are read one by one as they are needed.
//!
//! ```text
//! pages of IDs | table of the pages | times of IDs | message index | spans | changes to keys | state of the rules
//! ```
//!
//! The file has no header. The index's checkpoint holds a [`ChunkFile`], which says where each part lies and gives
//! its checksum, and the table does the same for the pages.
//!
//! An event ID that its time cannot find has an entry: the number `hash << offset_bits | offset`, where the offset is
//! that of its position in the chunk. The entries are sorted, and cut into pages by what lies above their low 40 bits.
//! So a page's number stands for those high bits, and an entry takes 5 bytes however long the chunk is.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_128;

use super::chunk::{ChunkContents, IdEntry, IdHash};
use super::highest::HighestIds;
use super::id_times::{IdClock, IdTime, IdTimes};
use super::key_pages::KeyPage;
use super::message_pages::MessageParts;
use super::part::{FilePart, LostChunk, PartSource, compress, decompress};
use super::span::FamilySpan;
use crate::event::{ConversationId, Event, Position};
use crate::fs::Open;
use crate::lifecycle::Rules;
use crate::log::{Link, Wait, bytes};
use crate::masking::MaskedLines;
use crate::projection::{OpenMessages, Overview};
use crate::views::directory::Views;

const ENTRY_BYTES: usize = 5;
const ENTRY_BITS: u32 = 8 * ENTRY_BYTES as u32;

/// What the events up to some position leave behind for judging the next.
#[derive(Clone, Default, PartialEq, Encode, Decode)]
pub(super) struct AppendState {
    pub rules: Rules,
    pub highest_ids: HighestIds,
    pub id_clock: IdClock,
    /// The last event that may have hidden a message, or 0.
    pub last_hiding: Position,
    pub masked: MaskedLines,
}

impl AppendState {
    /// Takes in all of an event but what the rules make of it, which the committer applies earlier.
    pub fn note(&mut self, position: Position, event: &Event) {
        self.highest_ids.raise(event.id());
        self.masked.note(position, event);
        if event.body().may_hide() {
            self.last_hiding = position;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub(super) struct ChunkFile {
    /// Whose directory holds it. A fork starts out with the files of its ancestors.
    pub owner: ConversationId,
    /// The position that its first follows.
    pub after: Position,
    pub end: Link,
    table: FilePart,
    times: FilePart,
    pub messages: MessageParts,
    spans: FilePart,
    /// A list of [`KeyPage`]s.
    pub key_pages: FilePart,
    state: FilePart,
    /// Its bytes, until a checkpoint writes them. Copies of an index share them.
    pub unwritten: Option<Arc<[u8]>>,
}

/// How an entry is packed, for a chunk of some length.
#[derive(Clone, Copy)]
struct Packing {
    offset_bits: u32,
}

impl Packing {
    fn for_len(len: u64) -> Self {
        Self { offset_bits: len.min(1 << u32::BITS).next_power_of_two().trailing_zeros() }
    }

    fn pages(self) -> u64 {
        1 << (IdHash::BITS + self.offset_bits).saturating_sub(ENTRY_BITS)
    }

    fn pack(self, IdEntry { id, offset }: IdEntry) -> u64 {
        u64::from(id.0) << self.offset_bits | u64::from(offset)
    }

    fn unpack(self, page: u64, bytes: &[u8; ENTRY_BYTES]) -> IdEntry {
        let mut low = [0; 8];
        low[..ENTRY_BYTES].copy_from_slice(bytes);
        let packed = page << ENTRY_BITS | u64::from_le_bytes(low);
        IdEntry {
            id: IdHash((packed >> self.offset_bits) as u32),
            offset: (packed & ((1 << self.offset_bits) - 1)) as u32,
        }
    }
}

impl ChunkFile {
    /// `state` is an encoded [`AppendState`], as of `end`.
    pub fn encode(
        owner: &ConversationId,
        after: Position,
        end: Link,
        parts: &ChunkContents,
        state: &[u8],
        overview: &Overview,
        open: &OpenMessages,
    ) -> Self {
        let packing = Packing::for_len(end.position.since(after));
        let mut entries = Vec::from_iter(parts.entries.iter().map(|entry| packing.pack(*entry)));
        entries.sort_unstable();

        let mut bytes = Vec::new();
        let mut table = Vec::new();
        let mut entries = entries.into_iter().peekable();
        for number in 0..packing.pages() {
            let mut page = Vec::new();
            while let Some(entry) = entries.next_if(|entry| entry >> ENTRY_BITS == number) {
                page.extend(&entry.to_le_bytes()[..ENTRY_BYTES]);
            }
            table.extend(FilePart::append(&mut bytes, &page).to_bytes());
        }
        assert!(entries.next().is_none(), "every entry has a page");
        Self {
            owner: owner.clone(),
            after,
            end,
            table: FilePart::append(&mut bytes, &table),
            times: FilePart::append(&mut bytes, &parts.times.to_bytes()),
            messages: MessageParts::append(&mut bytes, &parts.ops, overview, open),
            spans: FilePart::append(&mut bytes, &compress(&parts.spans)),
            key_pages: KeyPage::append_all(&mut bytes, &parts.keys),
            state: FilePart::append(&mut bytes, state),
            unwritten: Some(bytes.into()),
        }
    }

    /// One file in the place of several that follow each other.
    pub fn merge(views: &Views, owner: &ConversationId, files: &[Self]) -> Result<Self, LostChunk> {
        let [first, .., last] = files else { unreachable!("a merge takes two files or more") };
        let mut merged = ChunkContents::default();
        let mut end = first.after;
        for file in files {
            if file.after != end {
                return Err(LostChunk);
            }
            let shift = end.since(first.after) as u32;
            for IdEntry { id, offset } in file.entries(views)? {
                merged.entries.push(IdEntry { id, offset: offset + shift });
            }
            merged.times.append(end.next(), &file.times(views)?);
            merged.ops.append(file.ops(views)?);
            merged.spans.extend(file.spans(views)?);
            merged.keys.extend(file.key_changes(views)?);
            end = file.end.position;
        }
        let state = last.read(views, last.state)?;
        Ok(Self::encode(
            owner,
            first.after,
            last.end,
            &merged,
            &state,
            &last.overview(views.into())?,
            &last.open_messages(views)?,
        ))
    }

    pub fn len(&self) -> u64 {
        self.end.position.since(self.after)
    }

    pub fn state_bytes(&self) -> u64 {
        self.state.len.into()
    }

    pub fn name(&self) -> String {
        format!("{}-{}.chunk", self.after, self.end.position)
    }

    fn path(&self, views: &Views) -> PathBuf {
        views.dir_of(&self.owner).join(self.name())
    }

    pub fn read(&self, views: &Views, part: FilePart) -> Result<Vec<u8>, LostChunk> {
        if let Some(bytes) = &self.unwritten {
            return part.within(bytes).map(Vec::from);
        }
        let read = || {
            let file = views.fs.open(&self.path(views), Open::Read)?;
            file.read_up_to(part.offset.into(), u64::from(part.len).min(file.len()?))
        };
        match read() {
            Ok(bytes) if bytes.len() == part.len as usize && bytes::crc(&bytes) == part.crc => Ok(bytes),
            _ => Err(LostChunk),
        }
    }

    pub fn read_cached(&self, source: PartSource<'_>, part: FilePart) -> Result<Arc<[u8]>, LostChunk> {
        let PartSource { views, wait } = source;
        let key = xxh3_128(&bytes::encode(&(self.after, self.end, part)));
        views.parts.get_or(key, || match wait {
            Wait::Yes => Ok((self.read(views, part)?.into(), part.len as usize + 128)),
            Wait::No => Err(LostChunk),
        })
    }

    pub fn state(&self, views: &Views) -> Result<AppendState, LostChunk> {
        bytes::decode(&self.read(views, self.state)?).ok_or(LostChunk)
    }

    pub fn spans(&self, views: &Views) -> Result<Vec<FamilySpan>, LostChunk> {
        decompress(&self.read(views, self.spans)?)
    }

    /// The positions whose entries have this hash. It reads one page.
    pub fn find(&self, views: &Views, id: IdHash) -> Result<Vec<Position>, LostChunk> {
        let packing = Packing::for_len(self.len());
        let number = packing.pack(IdEntry { id, offset: 0 }) >> ENTRY_BITS;
        let table = self.read_cached(views.into(), self.table)?;
        let part = table.as_chunks().0.get(number as usize).ok_or(LostChunk)?;
        let page = self.read_cached(views.into(), FilePart::from_bytes(part))?;

        let entries = page.as_chunks().0;
        let first = entries.partition_point(|bytes| packing.unpack(number, bytes).id < id);
        let entries = entries[first..].iter().map(|bytes| packing.unpack(number, bytes));
        Ok(entries.take_while(|entry| entry.id == id).map(|entry| entry.position(self.after)).collect())
    }

    /// The positions among which an ID with this time is, if it is here and has no entry.
    pub fn find_by_time(
        &self,
        views: &Views,
        time: IdTime,
    ) -> Result<Option<RangeInclusive<Position>>, LostChunk> {
        let times = self.read_cached(views.into(), self.times)?;
        Ok(IdTimes::find(&times, self.after.next()..=self.end.position, time))
    }

    pub fn times(&self, views: &Views) -> Result<IdTimes, LostChunk> {
        Ok(IdTimes::from_bytes(&self.read(views, self.times)?))
    }

    /// All entries, by hash.
    pub fn entries(&self, views: &Views) -> Result<Vec<IdEntry>, LostChunk> {
        let file = match &self.unwritten {
            Some(bytes) => bytes.to_vec(),
            None => views.fs.read(&self.path(views)).map_err(|_| LostChunk)?,
        };
        let packing = Packing::for_len(self.len());
        let mut entries = Vec::new();
        for (part, number) in self.table.within(&file)?.as_chunks().0.iter().zip(0..) {
            let page = FilePart::from_bytes(part).within(&file)?.as_chunks().0;
            entries.extend(page.iter().map(|bytes| packing.unpack(number, bytes)));
        }
        let are_within = entries.iter().all(|entry| u64::from(entry.offset) < self.len());
        if are_within { Ok(entries) } else { Err(LostChunk) }
    }
}
