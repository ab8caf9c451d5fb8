//! One conversation's index: bringing it up to the log, reading it, and writing its checkpoint.

use std::io::ErrorKind;
use std::ops::RangeInclusive;
use std::sync::{Arc, Weak};

use memchr::memchr;
use memchr::memmem::Finder;

use super::chunk::{Chunk, IdHash};
use super::chunk_file::{AppendState, ChunkFile};
use super::highest::HighestIds;
use super::id_times::IdTime;
use super::keys::{KeyRange, SetKey};
use super::messages;
use super::part::{LostChunk, PartSource};
use super::span::FamilySpans;
use super::tail::Tail;
use crate::error::{At, Error, Result};
use crate::event::{ConversationId, Event, EventId, Position, Record};
use crate::fs::unless;
use crate::lifecycle::Rules;
use crate::log::{Append, History, Link, Marks, Origin, Tip, bytes};
use crate::masking::MaskedLines;
use crate::projection::{OpenMessages, Outline, Overview};
use crate::views::checkpoint::{self, Age, Checkpoint};
use crate::views::directory::Views;
use crate::views::snapshots::{Restored, View};

pub(super) const VIEW: View = View { name: "chatledger.index", version: 8 };
/// Files are merged once they are together this many times as long as the oldest of them.
const MERGE_WIDTH: u64 = 4;
const LONGEST_MERGED_CHUNK: u64 = 1 << 20;
const LONGEST_COPIED_CHUNK: u64 = if cfg!(test) { 4 } else { 64 };
/// While events keep coming, checkpoints are this many times further apart than at the least.
const BUSY_FACTOR: u64 = 16;

pub(crate) enum IndexError {
    /// Call [`ConversationIndex::unload`], bring it up to the log, and try again.
    LostChunk,
    Other(Error),
}

impl From<LostChunk> for IndexError {
    fn from(_: LostChunk) -> Self {
        Self::LostChunk
    }
}

impl From<Error> for IndexError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

#[derive(Clone)]
pub(crate) struct ConversationIndex {
    pub conversation: ConversationId,
    /// Whether it has been up to the log's end. It may have fallen behind since, which a commit finds out.
    pub is_loaded: bool,
    /// How far it has come, and what the log says of the conversation there.
    pub end: Link,
    pub origin: Origin,
    pub marks: Marks,
    line_bytes: u64,
    state: AppendState,
    files: Vec<ChunkFile>,
    /// The highest IDs in those. The recorder's rise only from one millisecond to the next, and get past these.
    highest_in_files: HighestIds,
    newest: Chunk,
    /// The size of the lines since the last try at a checkpoint.
    unsaved_bytes: u64,
    trust: Trust,
    /// It leads nowhere until a read has kept an event there, so appending alone pays nothing for it.
    tail: Weak<Tail>,
}

/// How much of `views/` an index uses. Each lost chunk takes it one step down, so that a read ends with an answer.
#[derive(Clone, Copy, PartialEq)]
enum Trust {
    Everything,
    /// Another process may have merged the files, and its checkpoint says so.
    Checkpoints,
    /// Only what this index has written itself.
    OwnFiles,
    /// It stays in memory, whole.
    Nothing,
}

impl ConversationIndex {
    /// The index of a conversation that has not been looked at. [`catch_up`](Self::catch_up) loads it.
    pub fn new(conversation: &ConversationId) -> Self {
        Self {
            conversation: conversation.clone(),
            is_loaded: false,
            end: Link::default(),
            origin: Origin::Root,
            marks: Marks::default(),
            line_bytes: 0,
            state: AppendState::default(),
            files: Vec::new(),
            highest_in_files: HighestIds::default(),
            newest: Chunk::default(),
            unsaved_bytes: 0,
            trust: Trust::Everything,
            tail: Weak::new(),
        }
    }

    /// An index that knows where the conversation ends, and none of its events. That is enough for a tombstone,
    /// and for the record that closes a redaction.
    pub fn blank(conversation: &ConversationId, tip: &Tip) -> Self {
        let mut index = Self { newest: Chunk::after(tip.end.position), ..Self::new(conversation) };
        index.reach(tip);
        index
    }

    pub fn rules(&self) -> &Rules {
        &self.state.rules
    }

    pub fn masked(&self) -> &MaskedLines {
        &self.state.masked
    }

    /// For the committer, which applies events before they are durable, and takes them back if they never are.
    pub fn rules_mut(&mut self) -> &mut Rules {
        &mut self.state.rules
    }

    /// The position of the last event that may have hidden a message, or 0.
    pub fn last_hiding(&self) -> Position {
        self.state.last_hiding
    }

    /// About what it takes in memory.
    ///
    /// The state of the rules counts for `most_state_bytes` at most. A checkpoint cannot make that smaller, so two
    /// conversations with very many open runs would otherwise push each other out of the cache at every append.
    pub(super) fn weight(&self, most_state_bytes: usize) -> usize {
        let state_bytes = 2 * self.state_bytes() as usize + 512 * self.rules().open_runs().len();
        2048 + self.newest.weight() + self.unwritten_bytes() + state_bytes.min(most_state_bytes)
    }

    fn unwritten_bytes(&self) -> usize {
        self.files.iter().flat_map(|file| &file.unwritten).map(|bytes| bytes.len()).sum()
    }

    fn state_bytes(&self) -> u64 {
        self.files.last().map_or(0, ChunkFile::state_bytes)
    }

    /// Forgets everything after a lost chunk, and trusts less when it is next loaded.
    pub fn unload(&mut self) {
        let trust = match self.trust {
            Trust::Everything => Trust::Checkpoints,
            Trust::Checkpoints => Trust::OwnFiles,
            Trust::OwnFiles => Trust::Nothing,
            Trust::Nothing => unreachable!("an index with no files has lost one"),
        };
        *self = Self { trust, ..Self::new(&self.conversation) };
    }

    /// To be called when it has served, so that losses that are far apart do not add up.
    pub fn restore_trust(&mut self) {
        self.trust = Trust::Everything;
    }

    /// Brings the index to the end of the log, however long that takes.
    pub fn catch_up(&mut self, views: &Views) -> Result<()> {
        loop {
            let Some(history) = History::open(&views.log, &self.conversation)? else {
                *self = Self { is_loaded: true, ..Self::new(&self.conversation) };
                return Ok(());
            };
            let floor = history.floor();
            match self.advance(views, history) {
                // It was erased or deleted in the middle of the replay.
                Err(Error::Erased(_) | Error::NotFound(_))
                    if views.log.tip(&self.conversation)?.is_some_and(|tip| tip.floor() > floor) => {}
                advanced => return advanced,
            }
        }
    }

    /// Brings the index to the end of the log if the new lines fit a budget, and says whether they did.
    /// It touches no file of the views.
    pub fn catch_up_within(&mut self, views: &Views, budget_bytes: &mut u64) -> Result<bool> {
        let Some(mut history) = History::open(&views.log, &self.conversation)? else { return Ok(false) };
        let behind_bytes = history.tip.line_bytes.saturating_sub(self.line_bytes);
        if behind_bytes > *budget_bytes || !self.can_go_on_with(&mut history)? {
            return Ok(false);
        }
        *budget_bytes -= behind_bytes;
        let last = history.end();
        while self.newest.last() < last {
            if let Err(error) = self.replay_next(views, &mut history) {
                *self = Self::new(&self.conversation);
                return Err(error);
            }
        }
        self.reach(&history.tip);
        Ok(true)
    }

    /// Whether the history only adds lines to what the index has taken in.
    fn can_go_on_with(&self, history: &mut History) -> Result<bool> {
        Ok(history.tip.origin == self.origin
            && history.tip.marks == self.marks
            && history.contains(self.end)?)
    }

    /// Brings the index to the end of a history. After an error it is as new.
    pub fn advance(&mut self, views: &Views, mut history: History) -> Result<()> {
        loop {
            match self.replay(views, &mut history) {
                Ok(()) => return Ok(()),
                Err(IndexError::LostChunk) => self.unload(),
                Err(IndexError::Other(error)) => {
                    *self = Self::new(&self.conversation);
                    return Err(error);
                }
            }
        }
    }

    fn replay(&mut self, views: &Views, history: &mut History) -> Result<(), IndexError> {
        let starts_over = !self.is_loaded || !self.can_go_on_with(history)?;
        if starts_over {
            self.restore(views, history, history.end())?;
        }
        while self.newest.last() < history.end() {
            self.replay_next(views, history)?;
            let position = self.newest.last();
            if position <= history.tip.base() && position == history.owner(position)?.last {
                self.leave_snapshot(views, history)?;
            }
            if self.is_due(views) {
                self.end = history.link_at(position)?;
                self.try_save(views)?;
            }
        }
        self.reach(&history.tip);
        // Whoever had to replay much spares the next process the same.
        if starts_over && self.is_worth_saving(views) {
            self.try_save(views)?;
        }
        Ok(())
    }

    /// Keeps a copy of the index at the end of what it inherits from one ancestor, for that ancestor's other heirs.
    fn leave_snapshot(&mut self, views: &Views, history: &mut History) -> Result<(), IndexError> {
        let position = self.newest.last();
        self.end = history.link_at(position)?;
        // A copy shares the files and not the newest chunk, so that is kept short.
        let mut new_bytes = 0;
        if position.since(self.newest.after) > LONGEST_COPIED_CHUNK {
            let written = self.files.iter().rposition(|file| file.unwritten.is_none());
            self.end_chunk(views, written.map_or(0, |last| last + 1))?;
            new_bytes = self.unwritten_bytes();
        }
        let bytes = self.weight(usize::MAX) - self.unwritten_bytes() + new_bytes;
        // Whoever goes on from the copy has not replayed these lines, and need not write a checkpoint for them.
        let state = Self { unsaved_bytes: 0, tail: Weak::new(), ..self.clone() };
        let snapshot = Restored { at: self.end, state };
        views.snapshots.put(VIEW, &history.owner(position)?.conversation, snapshot, bytes);
        Ok(())
    }

    /// Starts again from the newest stored state that the history passes through up to `last`, or else from nothing.
    pub(super) fn restore(&mut self, views: &Views, history: &mut History, last: Position) -> Result<()> {
        let conversation = self.conversation.clone();
        let read = |checkpoint: Checkpoint, last: Position| {
            let mut files: Vec<ChunkFile> = bytes::decode(&checkpoint.state)?;
            files.retain(|file| file.end.position <= last);
            let end = files.last()?.end;
            let state = files.last()?.state(views).ok()?;
            let index = Self {
                end,
                highest_in_files: state.highest_ids.clone(),
                state,
                files,
                newest: Chunk::after(end.position),
                ..Self::new(&conversation)
            };
            Some(Restored { at: end, state: index })
        };
        if self.trust != Trust::Everything {
            // They list the same files.
            views.snapshots.clear();
        }
        let restored = match self.trust {
            Trust::Everything | Trust::Checkpoints => views.restore(history, VIEW, last, read)?,
            Trust::OwnFiles | Trust::Nothing => None,
        };
        let index = match restored {
            Some(restored) => restored.state,
            None => Self { newest: Chunk::after(history.floor()), ..Self::new(&conversation) },
        };
        *self = Self { conversation, trust: self.trust, ..index };
        Ok(())
    }

    /// `end` lags behind meanwhile, since a head costs a hash of the line.
    fn replay_next(&mut self, views: &Views, history: &mut History) -> Result<()> {
        let Record { event, .. } = history.record(self.newest.last().next(), history.end())?;
        self.state.rules.apply(event.body());
        self.note(views, &event);
        Ok(())
    }

    fn note(&mut self, views: &Views, event: &Event) {
        self.state.note(self.newest.last().next(), event);
        self.newest.push(IdHash::of(views.log.id(), event.id()), &mut self.state.id_clock, event);
        self.unsaved_bytes += event.as_json().len() as u64;
        if let Some(tail) = self.tail.upgrade() {
            views.tails.keep(&tail, self.newest.last(), event);
        }
    }

    /// There is none during a redaction, whose lines change with nothing in the tip to show it.
    pub fn tail(&mut self) -> Option<Arc<Tail>> {
        if self.marks.is_redacting {
            return None;
        }
        let tail = self.tail.upgrade().unwrap_or_else(|| Tail::new(&self.conversation));
        self.tail = Arc::downgrade(&tail);
        Some(tail)
    }

    /// Whether it has taken in all that the log has.
    pub(super) fn has_reached(&self, tip: &Tip) -> bool {
        self.is_loaded && (self.end, &self.origin, self.marks) == (tip.end, &tip.origin, tip.marks)
    }

    fn reach(&mut self, tip: &Tip) {
        assert_eq!(self.newest.last(), tip.end.position);
        self.is_loaded = true;
        self.end = tip.end;
        self.origin = tip.origin.clone();
        self.marks = tip.marks;
        self.line_bytes = tip.line_bytes;
    }

    /// Takes in events that this process has just made durable, and that the rules have applied already.
    pub fn extend<'e>(&mut self, views: &Views, append: &Append, events: impl Iterator<Item = &'e Event>) {
        assert_eq!(self.end, append.start, "the lines are chained to what the index has seen");
        for event in events {
            self.note(views, event);
        }
        self.end = append.end();
        self.line_bytes += append.text().len() as u64;
        assert_eq!(self.newest.last(), self.end.position);
    }

    /// The record with this ID, if there is one. `history` is opened on first need, and kept for the next call.
    pub fn find(
        &mut self,
        views: &Views,
        history: &mut Option<History>,
        id: &EventId,
    ) -> Result<Option<Record>, IndexError> {
        if self.state.highest_ids.are_below(id) {
            return Ok(None);
        }
        let hash = IdHash::of(views.log.id(), id);
        let alone = |position| position..=position;
        let mut candidates = Vec::from_iter(self.newest.find(hash).into_iter().map(alone));
        let mut files = self.files.iter().rev().take_while(|_| !self.highest_in_files.are_below(id));
        loop {
            for positions in candidates {
                if history.is_none() {
                    *history = History::open(&views.log, &self.conversation)?;
                }
                if let Some(history) = history
                    && let Some(record) = find_among(history, positions, id)?
                {
                    return Ok(Some(record));
                }
            }
            let Some(file) = files.next() else { return Ok(None) };
            candidates = file.find(views, hash)?.into_iter().map(alone).collect();
            if let Some(time) = IdTime::of(id) {
                candidates.extend(file.find_by_time(views, time)?);
            }
        }
    }

    pub fn spans(&self, views: &Views) -> Result<FamilySpans, IndexError> {
        let mut spans = Vec::new();
        for file in &self.files {
            spans.extend(file.spans(views)?);
        }
        spans.extend(&self.newest.parts.spans);
        Ok(FamilySpans::new(spans))
    }

    /// The last `count` keys of a range that had a value at position `at`.
    pub fn last_keys(
        &self,
        source: PartSource<'_>,
        range: &KeyRange,
        count: usize,
        at: Position,
    ) -> Result<Vec<SetKey>, IndexError> {
        let mut readers = Vec::new();
        for file in self.files.iter().filter(|file| file.after < at) {
            readers.push(file.key_reader(source)?);
        }
        range.last(count, at, |bound| {
            let mut last = self.newest.parts.keys.last_before(bound);
            for reader in &mut readers {
                last = last.max(reader.last_before(bound)?);
            }
            Ok(last.cloned())
        })
    }

    /// Offers outlines of ever more of the conversation up to position `at`, until `choose` has an answer, as it
    /// must for a whole one.
    pub fn with_outline<T>(
        &self,
        views: &Views,
        at: Position,
        choose: impl FnMut(&Outline) -> Option<T>,
    ) -> Result<T, IndexError> {
        const USUAL_MESSAGES: usize = if cfg!(test) { 3 } else { 48 };
        self.with_outline_of_last(USUAL_MESSAGES, views.into(), at, choose)
    }

    /// The same for a caller who knows about how many messages it needs.
    pub fn with_outline_of_last<T>(
        &self,
        messages: usize,
        source: PartSource<'_>,
        at: Position,
        choose: impl FnMut(&Outline) -> Option<T>,
    ) -> Result<T, IndexError> {
        Ok(messages::with_outline(source, &self.files, &self.newest.parts.ops, at, messages, choose)?)
    }

    /// The messages that have an open call at position `at`.
    pub fn open_messages(&self, views: &Views, at: Position) -> Result<OpenMessages, IndexError> {
        let earlier = match self.files.iter().rfind(|file| file.end.position <= at) {
            Some(file) => file.open_messages(views)?,
            None => OpenMessages::default(),
        };
        self.with_outline(views, at, |outline| outline.open_messages(&earlier))
    }

    /// The overview of the messages at the end of a history, for a caller that has no index at hand.
    pub fn overview_of(views: &Views, history: &History) -> Result<Overview> {
        Self::read_once(views, history, |index| index.with_outline(views, history.end(), Outline::overview))
    }

    /// The messages with open calls at a position, likewise.
    pub fn open_messages_of(views: &Views, history: &History, at: Position) -> Result<OpenMessages> {
        Self::read_once(views, history, |index| index.open_messages(views, at))
    }

    fn read_once<T>(
        views: &Views,
        history: &History,
        read: impl Fn(&Self) -> Result<T, IndexError>,
    ) -> Result<T> {
        let mut index = Self::new(&history.conversation);
        loop {
            index.advance(views, history.clone())?;
            match read(&index) {
                Ok(answer) => return Ok(answer),
                Err(IndexError::LostChunk) => index.unload(),
                Err(IndexError::Other(error)) => return Err(error),
            }
        }
    }

    /// Whether an index that stays in use should be checkpointed now.
    pub fn is_due(&self, views: &Views) -> bool {
        self.unsaved_bytes >= views.checkpoint_bytes.saturating_mul(BUSY_FACTOR).max(self.state_bytes())
    }

    /// Whether an index that is about to be dropped should be checkpointed first.
    pub fn is_worth_saving(&self, views: &Views) -> bool {
        self.unsaved_bytes >= views.checkpoint_bytes.max(self.state_bytes())
    }

    /// Writes the checkpoint. If an earlier file turns out to be lost, that takes a replay.
    pub fn save(&mut self, views: &Views) {
        if self.try_save(views).is_err() {
            self.unload();
            views.report_unwritten(self.catch_up(views));
        }
    }

    /// Any other failure is reported, and the index stays whole in memory.
    fn try_save(&mut self, views: &Views) -> Result<(), LostChunk> {
        self.unsaved_bytes = 0;
        let is_saved = self.newest.last() == self.newest.after && self.unwritten_bytes() == 0;
        if self.trust == Trust::Nothing || is_saved {
            return Ok(());
        }
        match self.write_checkpoint(views) {
            Ok(()) => {}
            Err(IndexError::LostChunk) => return Err(LostChunk),
            Err(IndexError::Other(error)) => views.report_unwritten(Err(error)),
        }
        Ok(())
    }

    fn write_checkpoint(&mut self, views: &Views) -> Result<(), IndexError> {
        let Some(writer) = views.checkpoint_writer(&self.conversation, self.end.position)? else {
            return Ok(());
        };
        let names = views.fs.list(&writer.dir).at(&writer.dir)?;
        let is_own = |file: &&ChunkFile| file.owner == self.conversation && file.unwritten.is_none();
        if self.files.iter().filter(is_own).any(|file| !names.contains(&file.name())) {
            return Err(IndexError::LostChunk);
        }
        if self.newest.last() > self.newest.after {
            self.end_chunk(views, 0)?;
        }
        for file in &mut self.files {
            if let Some(bytes) = &file.unwritten {
                writer.write(&writer.dir.join(file.name()), bytes)?;
                file.owner = self.conversation.clone();
                file.unwritten = None;
            }
        }
        writer.save(VIEW, Age::Latest, self.end, bytes::encode(&self.files))?;

        for name in names {
            if !name.ends_with(checkpoint::SUFFIX) && self.files.iter().all(|file| file.name() != name) {
                let path = writer.dir.join(name);
                unless(ErrorKind::NotFound, views.fs.remove(&path)).at(&path)?;
            }
        }
        Ok(())
    }

    /// Turns the newest chunk into a file that is yet to be written. Files from the number `oldest` on may be merged.
    fn end_chunk(&mut self, views: &Views, oldest: usize) -> Result<(), IndexError> {
        assert_eq!(self.newest.last(), self.end.position);
        let overview = self.with_outline(views, self.end.position, Outline::overview)?;
        let open = self.open_messages(views, self.end.position)?;
        // The newest chunk is left out of the merge, so a fork near the end finds a file that ends just before it.
        if let Some(first) = first_to_merge(&self.files[oldest..]).map(|number| oldest + number) {
            let merged = ChunkFile::merge(views, &self.conversation, &self.files[first..])?;
            self.files.splice(first.., [merged]);
        }
        let Chunk { after, parts, .. } = &self.newest;
        let state = bytes::encode(&self.state);
        self.files.push(ChunkFile::encode(
            &self.conversation,
            *after,
            self.end,
            parts,
            &state,
            &overview,
            &open,
        ));
        self.highest_in_files = self.state.highest_ids.clone();
        self.newest = Chunk::after(self.end.position);
        Ok(())
    }
}

/// The oldest file that is short beside itself and all later ones together.
fn first_to_merge(files: &[ChunkFile]) -> Option<usize> {
    let (last, earlier) = files.split_last()?;
    earlier.iter().position(|file| {
        let merged_len = last.end.position.since(file.after);
        merged_len <= LONGEST_MERGED_CHUNK && file.len().saturating_mul(MERGE_WIDTH) <= merged_len
    })
}

/// The record with an ID, if it is at one of some positions.
fn find_among(
    history: &mut History,
    positions: RangeInclusive<Position>,
    id: &EventId,
) -> Result<Option<Record>> {
    // If the log has lost positions since, the index is stale, and a commit that rests on it fails.
    let first = history.floor().next().max(*positions.start());
    let last = history.end().min(*positions.end());
    let plainly = Finder::new(id.as_str());
    for position in (first.get()..=last.get()).map(Position::from) {
        let line = history.line(position, last)?.as_bytes();
        // Only an escape could spell the ID otherwise. This spares nearly all other lines their parsing.
        if plainly.find(line).is_some() || memchr(b'\\', line).is_some() {
            let record = history.record(position, last)?;
            if record.event.id() == id {
                return Ok(Some(record));
            }
        }
    }
    Ok(None)
}
