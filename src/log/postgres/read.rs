//! Reading lines from both tables of blocks.

use std::sync::Arc;

use super::block::{Block, Stretch};
use super::database::{Database, Effort};
use super::rows::{self, bigint};
use crate::encryption::Cipher;
use crate::error::{Damage, Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::Lines;

/// Retries come in runs, and each would otherwise cost a query.
const FEWEST_LINES: u64 = 32;
const MOST_LINES: u64 = 2048;

/// The blocks with the lines from `$2` to `$3`, as far as they begin within the first 512 KiB. One statement sees one
/// state of the tables. So it misses no block that is being packed, and can tell lines that were erased or deleted
/// from lines that are missing.
const BLOCKS: &str = "
    select c.erased and $2 <= c.base as is_erased, $2 < c.floor as is_deleted, b.*
    from $.conversations c left join (
        select *, sum(line_bytes) over (order by first) - line_bytes as before from (
            (select {block} from $.packed_blocks where conversation = $1 and last >= $2 order by last limit 32)
            union all
            (select {block} from $.loose_blocks where conversation = $1 and last >= $2 order by last limit $3::bigint - $2 + 1)
        ) b where first <= $3
    ) b on b.before < 524288
    where c.id = $1 order by b.first";

/// The first block of each conversation that its row does not account for, or that overlaps another.
const STRAY_BLOCKS: &str = "
    select b.conversation, min(b.first) as first from (
        select *, lag(last) over (partition by conversation order by last) as previous from (
            select conversation, first, last from $.packed_blocks
            union all select conversation, first, last from $.loose_blocks
        ) b
    ) b left join $.conversations c on c.id = b.conversation
    where c.id is null or b.last > c.position or b.first <= c.base or b.first <= b.previous
    group by b.conversation order by b.conversation";

pub(super) fn lines(
    database: &Database,
    conversation: &ConversationId,
    first: Position,
    last: Position,
) -> Result<Arc<Lines>> {
    loop {
        let cipher = database.cipher();
        match read(database, &cipher, conversation, first, last) {
            Err(Error::Damaged(_)) if database.has_other_keys_than(&cipher)? => {}
            lines => return lines,
        }
    }
}

fn read(
    database: &Database,
    cipher: &Cipher,
    conversation: &ConversationId,
    first: Position,
    last: Position,
) -> Result<Arc<Lines>> {
    let last = last.clamp(first.plus(FEWEST_LINES), first.plus(MOST_LINES));
    let rows = database.query(
        Effort::Small,
        BLOCKS,
        &[&conversation.as_str(), &bigint(first.get()), &bigint(last.get())],
    )?;
    let damaged = || {
        let reason = format!("the block with position {first} is missing, or does not match its checksum");
        Error::from(database.damaged_blocks(reason).of(conversation))
    };
    let Some(first_row) = rows.first() else { return Err(damaged()) };
    if matches!(first_row.try_get("is_erased"), Ok(true)) {
        return Err(Error::Erased(conversation.clone()));
    }
    let mut blocks = rows.iter().map_while(Block::from_row);
    let Some(first_block) = blocks.next().filter(|block| block.first <= first) else {
        let is_deleted = matches!(first_row.try_get("is_deleted"), Ok(true));
        return Err(if is_deleted { Error::NotFound(conversation.clone()) } else { damaged() });
    };

    // The sound blocks before a bad one are given. The read that begins at the bad one reports it.
    let Stretch { start, mut end, mut text } = first_block.decode(cipher).ok_or_else(damaged)?;
    for next in blocks.map_while(|block| block.decode(cipher)) {
        if next.start != end {
            break;
        }
        text.push_str(&next.text);
        end = next.end;
    }
    Lines::new(start, end, text.into_bytes()).map(Arc::new).ok_or_else(damaged)
}

pub(super) fn stray_lines(database: &Database) -> Result<Vec<Damage>> {
    let mut found = Vec::new();
    for row in database.query(Effort::Bulk, STRAY_BLOCKS, &[])? {
        let place = rows::number(&row, "first").map(|it| format!(" at position {it}")).unwrap_or_default();
        let reason = format!("no row of `conversations` accounts for the block{place}");
        let conversation = rows::conversation(&row, "conversation");
        found.push(Damage { conversation, ..database.damaged_blocks(reason) });
    }
    Ok(found)
}
