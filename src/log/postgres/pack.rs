//! Packing: joining a conversation's loose blocks into long ones, which the codecs make small.
//!
//! It changes no line and no conversation's row, so writers, followers and the feed take no notice of it.
//! [`rewrite`](super::rewrite) says what keeps it apart from a removal, and [`packer`](super::packer) when it runs.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::database::{Database, Effort, Statements};
use super::gather::{FULL_BLOCK_BYTES, Gatherer};
use super::rewrite::{self, Ranges, Taken};
use super::rows::{self, bigint};
use crate::encryption::Cipher;
use crate::error::Result;
use crate::event::Position;
use crate::log::block::Level;
use crate::log::{Progress, Wait};

/// One transaction takes about this much at most, so that it soon lets removals go on.
const BATCH_BYTES: u64 = 4 << 20;
/// In the background it takes far less. While a transaction is open the server can clear no old version of a
/// conversation's row away, so busy writers fill its page, and then each of their commits has to update the indexes.
pub(super) const BRIEF_BATCH_BYTES: u64 = 256 << 10;
const BATCH_RANGES: usize = 256;

/// The loose lines of each conversation, and whether they are ripe: enough for a block that compresses well, or the
/// last for a while. Lines that belong to no conversation are left for `verify`.
macro_rules! survey {
    () => {
        "select b.*, b.line_bytes >= 32768 or c.committed_at < now() - interval '30 seconds' as is_ripe from (
            select conversation, min(first) as first, max(last) as last, sum(line_bytes)::bigint as line_bytes
            from $.loose_blocks group by conversation
        ) b, lateral (select committed_at from $.conversations where id = b.conversation offset 0) c"
    };
}

const SURVEY: &str = survey!();
const FIRST_RIPE: &str = concat!("select * from (", survey!(), ") s where is_ripe limit $1");

/// A short packed block just before the loose ones is taken too. Otherwise a slow chat would have one for each message.
const TAKE_LOOSE: &str = "
    with short as (
        delete from $.packed_blocks b using {ranges}
        where b.conversation = any($1) and b.conversation = r.conversation and b.last = r.first - 1 and line_bytes < 32768
        returning b.*
    ), loose as (
        delete from $.loose_blocks b using {ranges}
        where b.conversation = any($1) and b.conversation = r.conversation and b.last between r.first and r.last
        returning b.*
    )
    select {block} from short union all select {block} from loose";

/// `$3` packed blocks after the key `($1, $2)`, without their bodies.
const PACKED_PAGE: &str = "
    select conversation, first, last, line_bytes from $.packed_blocks
    where (conversation, last) > ($1, $2) order by conversation, last limit $3";

/// The same of both tables, for blocks that begin with another key's number than `$4`.
const UNDER_OLDER_KEYS: &str = "
    select conversation, first, last, line_bytes from (select * from $.packed_blocks union all select * from $.loose_blocks) b
    where (conversation, last) > ($1, $2) and substring(body for 1) not in ('', $4)
      and first between 0 and last and line_bytes >= 0 and exists (select from $.conversations where id = b.conversation)
    order by conversation, last limit $3";

const TRY_TO_BE_THE_PACKER: &str = "select where pg_try_advisory_xact_lock(hashtext('chatledger packs $.'))";
const BE_THE_PACKER: &str = "select pg_advisory_xact_lock(hashtext('chatledger packs $.'))";
const KEEP_REMOVALS_OUT: &str = "select id from $.conversations where id = any($1) for key share skip locked";

/// Some blocks of one conversation that are to be joined.
pub(super) struct Run {
    conversation: String,
    lines: RangeInclusive<Position>,
    pub line_bytes: u64,
}

impl Run {
    fn from_row(row: &tokio_postgres::Row) -> Option<Self> {
        Some(Self {
            conversation: row.try_get("conversation").ok()?,
            lines: rows::number(row, "first")?.into()..=rows::number(row, "last")?.into(),
            // It only sizes the batches. The limit keeps a row that was tampered with from making sums overflow.
            line_bytes: rows::number(row, "line_bytes")?.min(1 << 36),
        })
    }

    /// Cuts it into parts that each fit a batch, if its lines are of even length.
    fn parts(self) -> impl Iterator<Item = Self> {
        let (first, last) = (self.lines.start().get(), self.lines.end().get());
        let lines = last.saturating_sub(first) + 1;
        let count = self.line_bytes.div_ceil(BATCH_BYTES).clamp(1, lines);
        let step = lines.div_ceil(count);
        (first..=last).step_by(step as usize).map(move |first| Self {
            conversation: self.conversation.clone(),
            lines: first.into()..=last.min(first + step - 1).into(),
            line_bytes: self.line_bytes / count,
        })
    }
}

/// What is loose.
#[derive(Default)]
pub(super) struct Survey {
    pub ripe: Vec<Run>,
    pub unripe: Vec<Run>,
}

pub(super) fn survey(database: &Database, effort: Effort) -> Result<Survey> {
    let mut survey = Survey::default();
    for row in database.query(effort, SURVEY, &[])? {
        let runs =
            if matches!(row.try_get("is_ripe"), Ok(true)) { &mut survey.ripe } else { &mut survey.unripe };
        runs.extend(Run::from_row(&row).into_iter().flat_map(Run::parts));
    }
    Ok(survey)
}

/// Packs one batch of what is ripe. It takes no longer for there being much more.
pub(super) fn pack_first_ripe(database: &Database) -> Result<()> {
    let rows = database.query(Effort::Small, FIRST_RIPE, &[&bigint(BATCH_RANGES as u64)])?;
    let ripe = Vec::from_iter(rows.iter().filter_map(Run::from_row).flat_map(Run::parts));
    if let Some(batch) = batches(&ripe, BATCH_BYTES).next() {
        pack(database, batch, Wait::No)?;
    }
    Ok(())
}

pub(super) fn line_bytes(runs: &[Run]) -> u64 {
    runs.iter().map(|run| run.line_bytes).sum()
}

/// What one transaction takes at a time.
pub(super) fn batches(mut runs: &[Run], enough_bytes: u64) -> impl Iterator<Item = &[Run]> {
    std::iter::from_fn(move || {
        let mut count = 0;
        let mut bytes = 0;
        while count < runs.len().min(BATCH_RANGES) && bytes < enough_bytes {
            bytes += runs[count].line_bytes;
            count += 1;
        }
        runs.split_off(..count).filter(|batch| !batch.is_empty())
    })
}

/// Packs a batch of loose blocks. `false` means that another process is packing, and that it has done nothing.
pub(super) fn pack(database: &Database, batch: &[Run], wait: Wait) -> Result<bool> {
    join(database, batch, wait, |statements, ranges, effort| {
        Taken::of(statements, ranges.query(statements, effort, TAKE_LOOSE)?)
    })
}

/// A conversation that is locked for a removal is passed over.
fn join(
    database: &Database,
    batch: &[Run],
    wait: Wait,
    take: impl FnOnce(Statements<'_>, &Ranges, Effort) -> Result<Taken>,
) -> Result<bool> {
    database.in_transaction(|statements| {
        let claim = if wait == Wait::Yes { BE_THE_PACKER } else { TRY_TO_BE_THE_PACKER };
        if statements.query(Effort::Small, claim, &[])?.is_empty() {
            return Ok(false);
        }
        let ids = rows::column(batch, |run| run.conversation.as_str());
        let locked = statements.query(Effort::Small, KEEP_REMOVALS_OUT, &[&ids])?;
        let locked = HashSet::<&str>::from_iter(locked.iter().flat_map(|row| row.try_get("id")));
        let mut ranges = Ranges::default();
        for run in batch.iter().filter(|run| locked.contains(run.conversation.as_str())) {
            ranges.push(&run.conversation, &run.lines);
        }
        let Taken { blocks, cipher } = take(statements, &ranges, Effort::Write(BATCH_BYTES as usize))?;
        let mut gatherer = Gatherer::new(Level::Usual, &cipher);
        for block in blocks {
            gatherer.push_block(block);
        }
        rewrite::put(statements, &gatherer.finish())?;
        Ok(true)
    })
}

/// Packs all that is loose, and then joins the packed blocks that are not full.
pub(super) fn compact(database: &Database, progress: &Progress) -> Result<()> {
    let Survey { ripe: mut loose, unripe } = survey(database, Effort::Bulk)?;
    loose.extend(unripe);
    let short = short_runs(database)?;
    // What is packed now will be short, and is counted for both steps.
    let total = 2 * line_bytes(&loose) + line_bytes(&short);
    let mut done = 0;
    let mut report = |batch| {
        done += line_bytes(batch);
        progress(done.min(total), total);
    };
    for batch in batches(&loose, BATCH_BYTES) {
        pack(database, batch, Wait::Yes)?;
        report(batch);
    }
    let short = if loose.is_empty() { short } else { short_runs(database)? };
    for batch in batches(&short, BATCH_BYTES) {
        join(database, batch, Wait::Yes, |statements, ranges, effort| ranges.take(statements, effort))?;
        report(batch);
    }
    Ok(())
}

/// Encrypts again each block that is under an older key than the newest of `cipher`. On return there is none, or else
/// the store has had a further rekey.
pub(super) fn renew(database: &Database, cipher: &Cipher) -> Result<()> {
    let Some(number) = cipher.without_older_keys().and_then(|newest| newest.key_number()) else {
        return Ok(());
    };
    let start = (String::new(), i64::MIN);
    let mut after = start.clone();
    while !database.has_other_keys_than(cipher)? {
        let limit = bigint(BATCH_RANGES as u64);
        let page = database.query(
            Effort::Bulk,
            UNDER_OLDER_KEYS,
            &[&after.0, &after.1, &limit, &[number].as_slice()],
        )?;
        let runs = Vec::from_iter(page.iter().filter_map(Run::from_row));
        for batch in batches(&runs, BATCH_BYTES) {
            join(database, batch, Wait::Yes, |statements, ranges, effort| ranges.take(statements, effort))?;
        }
        after = match runs.last() {
            Some(last) => (last.conversation.clone(), bigint(last.lines.end().get())),
            None if after == start => break,
            // A conversation may have been passed over, so only one look at all of them can tell.
            None => start.clone(),
        };
    }
    Ok(())
}

/// The runs of two or more packed blocks that are not full.
fn short_runs(database: &Database) -> Result<Vec<Run>> {
    const PAGE_ROWS: usize = 8192;
    let mut runs = Vec::new();
    // The run that the next block may continue, and how many blocks it has.
    let mut open: Option<(Run, usize)> = None;
    let mut after = (String::new(), i64::MIN);
    loop {
        let page =
            database.query(Effort::Small, PACKED_PAGE, &[&after.0, &after.1, &bigint(PAGE_ROWS as u64)])?;
        let blocks = page.iter().filter_map(Run::from_row);
        for block in blocks.filter(|block| block.line_bytes < FULL_BLOCK_BYTES as u64) {
            match &mut open {
                Some((run, count))
                    if run.conversation == block.conversation
                        && run.lines.end().next() == *block.lines.start()
                        && run.line_bytes < BATCH_BYTES =>
                {
                    run.lines = *run.lines.start()..=*block.lines.end();
                    run.line_bytes += block.line_bytes;
                    *count += 1;
                }
                _ => runs.extend(open.replace((block, 1)).and_then(worth_joining)),
            }
        }
        let Some(last) = page.get(PAGE_ROWS - 1) else { break };
        let key = last.try_get("conversation").ok().zip(last.try_get("last").ok());
        after = key.ok_or_else(|| database.damaged_blocks("a row is malformed"))?;
    }
    runs.extend(open.and_then(worth_joining));
    Ok(runs)
}

fn worth_joining((run, blocks): (Run, usize)) -> Option<Run> {
    (blocks > 1).then_some(run)
}

/// Makes the room of the loose blocks that were packed free for new ones. Autovacuum comes only once a minute, in which
/// a busy store writes as much as it takes when it is packed.
///
/// Only the table's owner may do it. The file is not shortened, since that would lock the writers out.
pub(super) fn vacuum_loose(database: &Database) -> Result<()> {
    vacuum(database, Effort::Small, "vacuum (skip_locked, truncate false) $.loose_blocks")
}

pub(super) fn vacuum_all(database: &Database) -> Result<()> {
    vacuum(database, Effort::Bulk, "vacuum (skip_locked) $.loose_blocks, $.packed_blocks")
}

fn vacuum(database: &Database, effort: Effort, sql: &str) -> Result<()> {
    const IF_OWNER: &str =
        "select from pg_class where oid = '$.loose_blocks'::regclass and pg_has_role(relowner, 'usage')";
    if database.query(Effort::Small, IF_OWNER, &[])?.is_empty() {
        return Ok(());
    }
    let connection = database.connection()?;
    database.on(&connection).run(effort, connection.script(sql))
}
