//! Replacing blocks with others, which is how lines are packed, freed and masked.
//!
//! Each is one transaction that takes blocks out of the tables, and puts what is to stay of them into `packed_blocks`.
//! So a reader sees the old blocks or the new ones, and a kill leaves the old. The conversation's row keeps two such
//! transactions apart, through the server's modes of locking it:
//!
//! | Who | Locks it | And so excludes |
//! |---|---|---|
//! | A writer | `for no key update` | other writers, and removal |
//! | Packing | `for key share` | removal only. There is one packer at a time. |
//! | Removal | `for update` | everybody |
//!
//! Without that, a packer could put back lines that a removal had just looked for.

use std::ops::RangeInclusive;

use tokio_postgres::Row;

use super::block::Block;
use super::database::{Effort, Statements};
use super::insert::{self, INSERT_PACKED};
use super::rows::bigint;
use crate::encryption::Cipher;
use crate::error::Result;
use crate::event::Position;

/// Deletes the blocks that have any line in the ranges. `bound` lets the index stop at the last of them.
macro_rules! take_from {
    ($table:literal) => {
        concat!(
            "delete from $.",
            $table,
            " b using (
                select *, (select min(last) from $.",
            $table,
            " where conversation = r.conversation and last >= r.last) as bound from {ranges} offset 0
            ) r
            where b.conversation = any($1) and b.conversation = r.conversation
              and b.last between r.first and coalesce(r.bound, r.last) and b.first <= r.last
            returning b.*"
        )
    };
}

const TAKE: &str = concat!(
    "with packed as (",
    take_from!("packed_blocks"),
    "), loose as (",
    take_from!("loose_blocks"),
    ") select {block} from packed union all select {block} from loose"
);

/// Ranges of conversations' lines, as the three arrays that `{ranges}` reads.
#[derive(Default)]
pub(super) struct Ranges {
    conversations: Vec<String>,
    firsts: Vec<i64>,
    lasts: Vec<i64>,
}

impl Ranges {
    pub fn push(&mut self, conversation: &str, range: &RangeInclusive<Position>) {
        self.conversations.push(conversation.to_owned());
        self.firsts.push(bigint(range.start().get()));
        self.lasts.push(bigint(range.end().get()));
    }

    pub fn is_empty(&self) -> bool {
        self.conversations.is_empty()
    }

    pub fn query(&self, statements: Statements<'_>, effort: Effort, sql: &'static str) -> Result<Vec<Row>> {
        statements.query(effort, sql, &[&self.conversations, &self.firsts, &self.lasts])
    }

    /// Takes out every block that has a line in them.
    pub fn take(&self, statements: Statements<'_>, effort: Effort) -> Result<Taken> {
        Taken::of(statements, self.query(statements, effort, TAKE)?)
    }
}

/// Blocks that a transaction has deleted.
pub(super) struct Taken {
    /// In the order of their conversations and positions.
    pub blocks: Vec<Block>,
    /// It is read after them. With older keys, a sound block would look damaged, and might be dropped.
    pub cipher: Cipher,
}

impl Taken {
    pub fn of(statements: Statements<'_>, rows: Vec<Row>) -> Result<Self> {
        let blocks: Option<Vec<_>> = rows.into_iter().map(|row| Block::from_row(&row)).collect();
        let mut blocks = blocks.ok_or_else(|| statements.database.damaged_blocks("a row is malformed"))?;
        blocks.sort_by(|one, other| (&one.conversation, one.first).cmp(&(&other.conversation, other.first)));
        Ok(Self { blocks, cipher: statements.current_cipher()? })
    }
}

pub(super) fn put(statements: Statements<'_>, blocks: &[Block]) -> Result<()> {
    if blocks.is_empty() {
        return Ok(());
    }
    statements.run(insert::effort(blocks), insert::insert(statements.connection, INSERT_PACKED, blocks))
}
