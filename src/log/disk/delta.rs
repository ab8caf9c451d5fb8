//! What has committed since a moment.
//!
//! Commits show in the order of their numbers, so a moment is the last one's number. But after a restore the same
//! numbers name other lines. So the moment also has a *witness*: what that commit wrote, and when.
//!
//! ```text
//! commit      8     9     10 | 11
//! then        a     b     c  |          the moment is 10, and its witness is c's head
//! restored    a     b     d  | c        d took number 10, and a reader who went on from there would miss it
//! ```
//!
//! Two histories that share a commit share all before it. Once the witness has been deleted or erased, its head is gone.
//! But a log that comes from `backup` knows which commits it has made itself. One that comes from a snapshot of the file
//! system has commits with early numbers and late times, as far as sealing has left their stamps.

use std::sync::Arc;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::entry::Entry;
use super::index::Index;
use super::merge::{Located, Merge, Source};
use super::reader::Reader;
use super::sealed::Sealed;
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{Changed, Commit, Delta, DeltaQuery, Link, Moment, Stamp, Tip, bytes};

/// Where a witness has lost its head, so many commits before it are searched for a stamp that is too late.
const COMMITS_SEARCHED: u64 = 1024;

/// The last commit to the conversations with some prefix.
#[derive(Encode, Decode)]
struct Witness {
    stamp: Stamp,
    /// See [`Manifest::tag_of`](super::manifest::Manifest::tag_of).
    tag: [u8; 4],
    /// How its conversation's ID goes on after the prefix. The whole ID may not fit.
    id_start: String,
    id_hash: [u8; 8],
    position: Position,
    head_hash: [u8; 8],
}

impl Witness {
    const ID_START_BYTES: usize = 20;

    /// Whether a stamp of these entries shows that the commits up to its own are not the ones that it saw.
    fn is_contradicted_by(&self, entries: &[Located]) -> bool {
        let is_own = id_hash(&entries[0].entry.conversation) == self.id_hash;
        let blocks = entries.iter().flat_map(|located| &located.entry.blocks);
        blocks.flat_map(|block| [block.first_stamp, block.last_stamp]).any(|stamp| {
            if stamp.commit == self.stamp.commit {
                !is_own || stamp != self.stamp
            } else {
                stamp.commit < self.stamp.commit && stamp.recorded_at > self.stamp.recorded_at
            }
        })
    }
}

/// The moment at which a commit was the last to the conversations with a prefix. It brought one of them to `end`.
pub(super) fn moment_of(
    reader: &Reader,
    prefix: &str,
    conversation: &ConversationId,
    end: Link,
    stamp: Stamp,
) -> Moment {
    let rest = &conversation.as_str()[prefix.len()..];
    Moment(bytes::encode(&Some(Witness {
        stamp,
        tag: reader.index().manifest.tag_of(stamp.commit),
        id_start: rest[..rest.floor_char_boundary(Witness::ID_START_BYTES)].to_owned(),
        id_hash: id_hash(conversation),
        position: end.position,
        head_hash: head_hash(end),
    })))
}

fn id_hash(conversation: &ConversationId) -> [u8; 8] {
    xxh3_64(conversation.as_str().as_bytes()).to_le_bytes()
}

fn head_hash(link: Link) -> [u8; 8] {
    xxh3_64(&link.head.to_bytes()).to_le_bytes()
}

/// As [`Log::delta`](crate::log::Log::delta), as of the last refresh.
pub(super) fn delta(reader: &Reader, query: &DeltaQuery<'_>) -> Result<Delta> {
    let witness = query.since.and_then(|moment| bytes::decode::<Option<Witness>>(&moment.0)?);
    let since = witness.map_or(Commit::default(), |witness| witness.stamp.commit);

    let index = reader.index();
    let written = written_since(&index, query.prefix, query.from, since);
    let newest_active = index.active.iter().rev().find_map(|active| active.last_written(query.prefix));
    let mut newest = newest_active.and_then(|entry| Some((entry.conversation.clone(), entry.tip()?)));
    let mut sealed = index.sealed.clone();
    drop(index);

    let mut changed = Vec::new();
    for entries in written.take(query.limit) {
        let entries = entries?;
        let last = &entries[entries.len() - 1].entry;
        let Some(tip) = last.tip() else { unreachable!("it has a block after the commit") };
        let known = if query.since.is_some() { entries[0].entry.start.position } else { Position::ZERO };
        changed.push(Changed { conversation: last.conversation.clone(), tip, known });
    }
    while newest.is_none()
        && let Some(segment) = sealed.pop()
    {
        newest = last_written(&segment, query.prefix)?;
    }
    let now = match newest {
        Some((conversation, tip)) => moment_of(reader, query.prefix, &conversation, tip.end, tip.stamp),
        None => Moment(bytes::encode(&None::<Witness>)),
    };
    Ok(Delta { changed, now })
}

/// As [`Log::has_passed`](crate::log::Log::has_passed), as of the last refresh.
pub(super) fn has_passed(reader: &Reader, prefix: &str, moment: &Moment) -> Result<bool> {
    let witness = match bytes::decode::<Option<Witness>>(&moment.0) {
        Some(Some(witness)) => witness,
        // With no witness, nothing had committed.
        decoded => return Ok(decoded.is_some()),
    };
    if reader.index().manifest.tag_of(witness.stamp.commit) != witness.tag {
        return Ok(false);
    }
    let before = Commit(witness.stamp.commit.0.saturating_sub(1));
    let Some(entries) = find(reader, &format!("{prefix}{}", witness.id_start), witness.id_hash, before)?
    else {
        return Ok(false);
    };
    let last = &entries[entries.len() - 1].entry;
    let Some(tip) = last.tip() else { unreachable!("it has a block after the commit") };
    if tip.end.position < witness.position || witness.is_contradicted_by(&entries) {
        return Ok(false);
    }

    if let Some(link) = link_at(reader, &last.conversation, &tip, witness.position)? {
        // A copy may have got the same lines again, but later. Lines that were freed have lost their stamps.
        let first = &entries[0].entry.blocks[0];
        let is_as_old = first.first_stamp.commit <= witness.stamp.commit || first.is_gap() || tip.is_erased();
        return Ok(is_as_old && head_hash(link) == witness.head_hash);
    }
    let searched = Commit(before.0.saturating_sub(COMMITS_SEARCHED));
    let written = written_since(&reader.index(), prefix, "", searched);
    for entries in written {
        if witness.is_contradicted_by(&entries?) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The entries after a commit of the conversation whose ID has this start and this hash.
fn find(reader: &Reader, start: &str, hash: [u8; 8], since: Commit) -> Result<Option<Vec<Located>>> {
    loop {
        let index = reader.index();
        let (generation, mut written) = (index.generation, written_since(&index, start, "", since));
        drop(index);
        let found =
            written.find(|it| it.as_ref().map_or(true, |it| id_hash(&it[0].entry.conversation) == hash));
        if found.is_some() {
            return found.transpose();
        }
        // An erasure may have taken it out of its page just now. Its tombstone is then in a later segment.
        reader.refresh()?;
        if reader.index().generation == generation {
            return Ok(None);
        }
    }
}

/// `None` if the line after the position cannot be read any more.
fn link_at(
    reader: &Reader,
    conversation: &ConversationId,
    tip: &Tip,
    position: Position,
) -> Result<Option<Link>> {
    if position == tip.end.position {
        return Ok(Some(tip.end));
    }
    match reader.lines(conversation, position.next(), position.next()) {
        Ok(lines) => Ok(Some(lines.link_at(position))),
        Err(Error::NotFound(_) | Error::Erased(_) | Error::Damaged(_)) => Ok(None),
        Err(error) => Err(error),
    }
}

/// For each conversation with a prefix, from an ID on, its blocks that end after a commit.
fn written_since(index: &Index, prefix: &str, from: &str, since: Commit) -> Merge {
    let (prefix, from) = (prefix.to_owned(), from.max(prefix).to_owned());
    let mut sources = Vec::new();
    for sealed in index.sealed.iter().filter(|sealed| sealed.listed.last_commit > since) {
        let has_news = |number: &usize| sealed.contents.pages[*number].last_commit > since;
        let pages = Vec::from_iter(sealed.pages_under(&prefix, &from).filter(has_news));
        let (prefix, from) = (prefix.clone(), from.clone());
        let entries = sealed.clone().entries_of(pages).filter_map(move |entry| {
            entry.map(|entry| blocks_since(&entry, &prefix, &from, since)).transpose()
        });
        sources.push(Source::new(&sealed.segment, entries));
    }
    for active in &index.active {
        let entries = active.written_since(since).into_iter();
        let entries = entries.filter_map(|entry| blocks_since(entry, &prefix, &from, since));
        sources.push(Source::unsorted(&active.segment, entries.collect()));
    }
    Merge { sources }
}

fn blocks_since(entry: &Entry, prefix: &str, from: &str, since: Commit) -> Option<Entry> {
    let id = entry.conversation.as_str();
    if !id.starts_with(prefix) || id < from {
        return None;
    }
    let older = entry.blocks.partition_point(|block| block.last_stamp.commit <= since);
    let start = entry.blocks[..older].last().map_or(entry.start, |block| block.end);
    (older < entry.blocks.len()).then(|| entry.with_blocks(start, entry.blocks[older..].to_vec()))
}

/// The conversation with a prefix that was written last in a segment. It reads only pages that could have a later one.
fn last_written(sealed: &Arc<Sealed>, prefix: &str) -> Result<Option<(ConversationId, Tip)>> {
    let last_commit = |number: usize| sealed.contents.pages[number].last_commit;
    let mut pages = Vec::from_iter(sealed.pages_under(prefix, prefix));
    pages.sort_unstable_by_key(|number| last_commit(*number));
    let mut newest = None;
    let mut commit = Commit::default();
    while let Some(number) = pages.pop().filter(|number| last_commit(*number) > commit) {
        for entry in sealed.clone().entries_of([number]) {
            let entry = entry?;
            if entry.conversation.as_str().starts_with(prefix) && entry.last_commit() > commit {
                commit = entry.last_commit();
                newest = entry.tip().map(|tip| (entry.conversation, tip));
            }
        }
    }
    Ok(newest)
}
