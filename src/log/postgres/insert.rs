//! Blocks on their way into the tables.

use std::sync::LazyLock;
use std::thread;

use parking_lot::Mutex;

use super::block::{Block, Columns, Stretch};
use super::connection::{Connection, Outcome};
use super::database::Effort;
use super::gather::{FULL_BLOCK_BYTES, Gatherer};
use crate::encryption::Cipher;
use crate::log::block::Level;
use crate::log::{Append, Link, Piece};

macro_rules! insert_into {
    ($table:literal) => {
        concat!(
            "insert into $.",
            $table,
            " ({block})
            select conversation, first, last, coalesce(xid, txid_current()), line_bytes, body
            from unnest($1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[]) b ({block})"
        )
    };
}

pub(super) const INSERT_LOOSE: &str = insert_into!("loose_blocks");
pub(super) const INSERT_PACKED: &str = insert_into!("packed_blocks");

/// A commit of this many bytes is taken for part of a bulk load.
const LEAST_BULK_BYTES: usize = 256 << 10;
/// In a bulk load, an append of this many bytes is packed at once, which spares writing it twice. So is one that
/// starts a conversation, which most likely is all of it.
const LEAST_PACKED_BYTES: usize = 8 << 10;
const MOST_THREADS: usize = 4;

/// The lines of a commit.
pub(super) struct NewBlocks {
    /// One for each append that has lines and is not packed, in their order.
    pub loose: Vec<Block>,
    pub packed: Vec<Block>,
}

impl NewBlocks {
    pub fn of(appends: &[Append], cipher: &Cipher) -> Self {
        let is_bulk = appends.iter().map(|append| append.text().len()).sum::<usize>() >= LEAST_BULK_BYTES;
        let mut loose = Vec::new();
        let mut to_pack = Vec::new();
        for append in appends.iter().filter(|append| !append.is_empty()) {
            if is_bulk && (append.text().len() >= LEAST_PACKED_BYTES || append.expected == Link::default()) {
                to_pack.push(append);
            } else {
                let lines = Stretch { start: append.start, end: append.end(), text: append.text() };
                loose.push(Block::loose(append.conversation.as_str(), &lines, cipher));
            }
        }
        Self { loose, packed: pack_side_by_side(&to_pack, cipher) }
    }

    pub fn effort(&self) -> Effort {
        effort(self.loose.iter().chain(&self.packed))
    }
}

/// Encoding is most of a bulk commit's time, and every other writer waits for it, so a few threads share it.
fn pack_side_by_side(appends: &[&Append], cipher: &Cipher) -> Vec<Block> {
    static THREADS: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(MOST_THREADS));
    if appends.is_empty() {
        return Vec::new();
    }
    let unpacked = Mutex::new(appends.iter());
    let packed = Mutex::new(Vec::new());
    let work = || {
        let mut gatherer = Gatherer::new(Level::Quick, cipher);
        for append in std::iter::from_fn(|| unpacked.lock().next()) {
            let mut start = append.start;
            for Piece { text, end } in append.pieces(FULL_BLOCK_BYTES) {
                gatherer.push(append.conversation.as_str(), Stretch { start, end, text }, None);
                start = end;
            }
        }
        let blocks = gatherer.finish();
        packed.lock().extend(blocks);
    };
    thread::scope(|scope| {
        for _ in 1..appends.len().min(*THREADS) {
            // If there is no thread to be had, this one does its share too.
            let _ = thread::Builder::new().name("chatledger-pack".into()).spawn_scoped(scope, work);
        }
        work();
    });
    packed.into_inner()
}

pub(super) fn effort<'a>(blocks: impl IntoIterator<Item = &'a Block>) -> Effort {
    Effort::Write(blocks.into_iter().map(|block| block.body.len()).sum())
}

/// Runs [`INSERT_LOOSE`] or [`INSERT_PACKED`].
pub(super) async fn insert(connection: &Connection, sql: &'static str, blocks: &[Block]) -> Outcome<()> {
    let Columns { conversations, firsts, lasts, xids, line_bytes, bodies } = Columns::of(blocks);
    connection.query(sql, &[&conversations, &firsts, &lasts, &xids, &line_bytes, &bodies]).await.map(drop)
}
