//! Taking text out of the tables: the lines that tombstones have made needless, and those that a redaction replaces.

use std::collections::{BTreeMap, HashSet};
use std::ops::RangeInclusive;

use tokio_postgres::Row;

use super::block::{Block, Stretch};
use super::database::{Database, Effort, Statements};
use super::gather::Gatherer;
use super::rewrite::{self, Ranges, Taken};
use super::rows;
use crate::encryption::Cipher;
use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::block::Level;
use crate::log::{Retention, Substitute, Substitutes, Tips, Wait};

/// The [family](crate::log::Log::family) of the conversations `$1`. Rows that are only there to be locked are left out.
pub(super) const FAMILY: &str = "
    with recursive ancestors as (
        select id, parent, true as counts from $.conversations c where id = any($1)
        union select c.id, c.parent, c.floor > c.base from $.conversations c join ancestors a on c.id = a.parent
    ), family as (
        select id from ancestors where counts
        union select c.id from $.conversations c join family f on c.parent = f.id
    )
    select {tip} from $.conversations c where id = any(array(select id from family)) and position > 0";

const TRY_LOCK: &str = "select id from $.conversations where id = any($1) for update skip locked";
const LOCK: &str = "select id from $.conversations where id = any($1) for update";

const WITH_DELETED_LINES: &str = "
    select id from $.conversations c where floor > 0 and floor > least(
        (select first from $.packed_blocks where conversation = c.id order by last limit 1),
        (select first from $.loose_blocks where conversation = c.id order by last limit 1)
    )";
/// For each conversation that still has lines in the ranges, the size of their blocks.
const WEIGH: &str = "
    select r.conversation, sum(b.bytes)::bigint as bytes from {ranges}, lateral (
        select octet_length(body) as bytes from $.packed_blocks
        where conversation = r.conversation and last >= r.first and first <= r.last
        union all select octet_length(body) from $.loose_blocks
        where conversation = r.conversation and last >= r.first and first <= r.last
        offset 0
    ) b group by r.conversation";
/// Deletes the blocks that lie wholly in the ranges.
const DISCARD: &str = "
    with packed as (
        delete from $.packed_blocks b using {ranges}
        where b.conversation = any($1) and b.conversation = r.conversation
          and b.last between r.first and r.last and b.first >= r.first
    )
    delete from $.loose_blocks b using {ranges}
    where b.conversation = any($1) and b.conversation = r.conversation
      and b.last between r.first and r.last and b.first >= r.first";

/// Each of these may bring a block into memory.
const MOST_RANGES_AT_ONCE: usize = 64;

pub(super) fn tips_of(database: &Database, rows: &[Row]) -> Result<Tips> {
    rows.iter().map(|row| database.tip_of(row)).collect()
}

pub(super) fn family(database: &Database, conversations: &[&str]) -> Result<Tips> {
    tips_of(database, &database.query(Effort::Bulk, FAMILY, &[&conversations.to_vec()])?)
}

/// Locks those of the conversations that nobody else is writing or packing, and gives them.
pub(super) fn try_lock(
    statements: Statements<'_>,
    conversations: Vec<&str>,
) -> Result<HashSet<ConversationId>> {
    let locked = statements.query(Effort::Bulk, TRY_LOCK, &[&conversations])?;
    Ok(locked.iter().filter_map(|row| rows::conversation(row, "id")).collect())
}

/// Does some work in a transaction that has one conversation to itself.
fn with_lock<T>(
    database: &Database,
    conversation: &ConversationId,
    wait: Wait,
    work: impl FnOnce(Statements<'_>) -> Result<T>,
) -> Result<T> {
    database.in_transaction(|statements| {
        let lock = if wait == Wait::Yes { LOCK } else { TRY_LOCK };
        if statements.query(Effort::Bulk, lock, &[&vec![conversation.as_str()]])?.is_empty() {
            return Err(Error::Busy(format!("the conversation `{conversation}`")));
        }
        work(statements)
    })
}

/// For some conversations, the ranges of lines that nobody needs.
#[derive(Default)]
pub(super) struct Needless(pub BTreeMap<ConversationId, Vec<RangeInclusive<Position>>>);

impl Needless {
    /// The gaps between the ranges that a [`FAMILY`] must keep.
    pub fn in_family(family: &Tips) -> Self {
        let mut needless = Self::default();
        for (conversation, kept) in Retention::of(family).deleted() {
            let mut covered = Position::ZERO;
            for range in kept {
                if range.start().previous() > covered {
                    let gap = covered.next()..=range.start().previous();
                    needless.0.entry(conversation.clone()).or_default().push(gap);
                }
                covered = covered.max(*range.end());
            }
        }
        needless
    }

    /// A deletion frees its lines at once. But of two forks that are deleted at the same moment, each sees the other
    /// still alive, and neither waits for an ancestor that is locked. This finds what those have left.
    fn in_store(database: &Database) -> Result<Self> {
        let rows = database.query(Effort::Bulk, WITH_DELETED_LINES, &[])?;
        let ids = Vec::from_iter(rows.iter().filter_map(|row| row.try_get::<_, &str>("id").ok()));
        if ids.is_empty() {
            return Ok(Self::default());
        }
        Ok(Self::in_family(&family(database, &ids)?))
    }

    /// The conversations that still have such lines, with the size of the blocks that those are in.
    fn weigh(&self, database: &Database) -> Result<Vec<(ConversationId, u64)>> {
        let ranges = ranges_of(&self.0);
        if ranges.is_empty() {
            return Ok(Vec::new());
        }
        let connection = database.connection()?;
        let weights = ranges.query(database.on(&connection), Effort::Bulk, WEIGH)?;
        let weight = |row| rows::conversation(row, "conversation").zip(rows::number(row, "bytes"));
        Ok(weights.iter().filter_map(weight).collect())
    }

    /// Deletes the lines. The transaction must have locked their conversations.
    pub fn free(&self, statements: Statements<'_>) -> Result<()> {
        let conversations = Vec::from_iter(&self.0);
        if !conversations.is_empty() {
            ranges_of(&self.0).query(statements, Effort::Bulk, DISCARD)?;
        }
        // What is left of them lies in blocks that also have lines which are needed.
        for some in conversations.chunks(MOST_RANGES_AT_ONCE) {
            let Taken { blocks, cipher } = ranges_of(some.iter().copied()).take(statements, Effort::Bulk)?;
            let mut kept = Gatherer::new(Level::Usual, &cipher);
            for block in blocks {
                let gaps =
                    some.iter().find(|(id, _)| id.as_str() == block.conversation).map(|(_, gaps)| gaps);
                // Of a damaged block nothing is kept, since no line can be read from it or taken out of it.
                each_line(&block, &cipher, |line| {
                    if !gaps.is_some_and(|gaps| gaps.iter().any(|gap| gap.contains(&line.end.position))) {
                        kept.push(&block.conversation, line, block.xid);
                    }
                });
            }
            rewrite::put(statements, &kept.finish())?;
        }
        Ok(())
    }
}

fn ranges_of<'a>(
    conversations: impl IntoIterator<Item = (&'a ConversationId, &'a Vec<RangeInclusive<Position>>)>,
) -> Ranges {
    let mut ranges = Ranges::default();
    for (conversation, gaps) in conversations {
        gaps.iter().for_each(|gap| ranges.push(conversation.as_str(), gap));
    }
    ranges
}

/// Visits a block's lines, each with its links. It gives `false` and visits none if they do not lead to the block's end.
fn each_line(block: &Block, cipher: &Cipher, visit: impl FnMut(Stretch<&str>)) -> bool {
    let Some(Stretch { start, end, text }) = block.decode(cipher) else { return false };
    let mut link = start;
    let lines = Vec::from_iter(text.split_inclusive('\n').map(|text| {
        let start = link;
        link = link.after(text.trim_end_matches('\n'));
        Stretch { start, end: link, text }
    }));
    if link == end {
        lines.into_iter().for_each(visit);
    }
    link == end
}

pub(super) fn reclaim(database: &Database, wait: Wait) -> Result<()> {
    let mut needless = Needless::in_store(database)?;
    for (conversation, _) in needless.weigh(database)? {
        let one = Needless(needless.0.remove_entry(&conversation).into_iter().collect());
        with_lock(database, &conversation, wait, |statements| one.free(statements))?;
    }
    Ok(())
}

pub(super) fn reclaimable_bytes(database: &Database) -> Result<u64> {
    Ok(Needless::in_store(database)?.weigh(database)?.iter().map(|(_, bytes)| bytes).sum())
}

/// It takes a transaction for every few lines. A crash between them is mended by doing all again.
pub(super) fn substitute(database: &Database, substitutes: &Substitutes, wait: Wait) -> Result<()> {
    for (conversation, lines) in substitutes {
        let mut positions = lines.keys().copied().peekable();
        while positions.peek().is_some() {
            let mut ranges = Ranges::default();
            for position in positions.by_ref().take(MOST_RANGES_AT_ONCE) {
                ranges.push(conversation.as_str(), &(position..=position));
            }
            let reached = with_lock(database, conversation, wait, |it| replace_lines(it, &ranges, lines))?;
            // All the lines of a block are replaced when it is first taken.
            while positions.next_if(|position| *position <= reached).is_some() {}
        }
    }
    Ok(())
}

/// Replaces lines in the blocks that have the ranges, and gives the position at which the last of those ends.
fn replace_lines(
    statements: Statements<'_>,
    ranges: &Ranges,
    substitutes: &BTreeMap<Position, Substitute>,
) -> Result<Position> {
    let Taken { blocks, cipher } = ranges.take(statements, Effort::Bulk)?;
    let mut masked = Gatherer::new(Level::Usual, &cipher);
    for block in &blocks {
        let is_sound = each_line(block, &cipher, |line| match substitutes.get(&line.end.position) {
            Some(substitute) if line.text.strip_suffix('\n') == Some(&substitute.original) => {
                let text = format!("{}\n", substitute.line);
                masked.push(
                    &block.conversation,
                    Stretch { start: line.start, end: line.end, text: &text },
                    block.xid,
                );
            }
            _ => masked.push(&block.conversation, line, block.xid),
        });
        if !is_sound {
            let reason = format!("the block at position {} is damaged, and cannot be masked", block.first);
            let conversation = block.conversation.parse().ok();
            return Err(Damage { conversation, ..statements.database.damaged_blocks(reason) }.into());
        }
    }
    rewrite::put(statements, &masked.finish())?;
    Ok(blocks.last().map_or(Position::ZERO, |block| block.last))
}
