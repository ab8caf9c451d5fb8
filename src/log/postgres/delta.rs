//! What has committed since a [`Moment`], which here is a [snapshot](super::snapshot) with *witnesses*.
//!
//! After a failover, or a restore of the cluster's files, the server gives the IDs of lost transactions to new ones.
//! What is lost is always the end of the order of commits. So a moment names the conversations of the last few
//! transactions that it saw, with their heads, and holds only while the log still has those. Its snapshot ends just
//! after the newest of them, since no ID up to that one can be given again.

use bincode::{Decode, Encode};
use tokio_postgres::Row;

use super::database::{Database, Effort};
use super::read;
use super::rows::{self, bigint};
use super::snapshot::{FUTURE, MOST_HEADROOM, Snapshot};
use crate::error::{Error, Result};
use crate::event::{ConversationId, Position};
use crate::log::{Changed, Delta, DeltaQuery, Link, Moment, Tip, bytes};

/// The server does not say in which order transactions have committed, so one witness would not be enough.
const MOST_WITNESSES: usize = 3;

/// The conversations that have one of the hashes, and the present snapshot.
const WITNESSES: &str = "
    select s.*, {tip}, hashtext(c.id) as hash
    from (select {snapshot}) s left join $.conversations c on hashtext(c.id) = any($1) and c.position > 0";

#[derive(Default, Encode, Decode)]
struct Seen {
    snapshot: Snapshot,
    witnesses: Vec<Witness>,
}

#[derive(Clone, Copy, Encode, Decode)]
struct Witness {
    /// The server's hash of the conversation's ID.
    hash: i32,
    position: Position,
    /// How the head there begins.
    head: [u8; 4],
}

impl Seen {
    fn of(moment: &Moment) -> Option<Self> {
        bytes::decode(Some(&moment.0).filter(|bytes| bytes.len() <= Moment::MOST_BYTES)?)
    }

    fn into_moment(mut self) -> Moment {
        while bytes::encode(&self).len() > Moment::MOST_BYTES {
            assert!(self.snapshot.shorten(), "the witnesses alone do not fit in a moment");
        }
        Moment(bytes::encode(&self))
    }
}

fn start_of_head(link: Link) -> [u8; 4] {
    let [a, b, c, d, ..] = link.head.to_bytes();
    [a, b, c, d]
}

/// The pattern for `like` that matches the IDs with a prefix. The planner turns it into a range of the key.
pub(crate) fn id_pattern(prefix: &str) -> String {
    prefix.replace('\\', r"\\").replace('%', r"\%").replace('_', r"\_") + "%"
}

/// One statement gives the snapshot, a page of what has changed, and the witnesses among all that has.
///
/// Those are the newest transaction, one that committed late if there is any, and then the next newest. A row is at
/// most the headroom away from its place in the index, and commits share that, so the newest are among the first few
/// thousand there.
fn delta_sql(since: &Snapshot) -> String {
    let changed = format!("c.id like $1 and c.position > 0 and {}", since.changed());
    let known = |table| {
        let seen = since.sees_block();
        format!(
            "(select last from $.{table} where conversation = c.id and {seen} order by last desc limit 1)"
        )
    };
    let known = match since.next() {
        0 => "0::bigint".to_owned(),
        _ => format!("greatest({}, {}, 0)", known("loose_blocks"), known("packed_blocks")),
    };
    format!(
        "select s.*, {{tip}}, c.xid, c.known, hashtext(c.id) as hash from (select {{snapshot}}) s left join (
            select c.*, {known} as known
            from (select * from $.conversations c where {changed} and c.id >= $2 order by id limit $3) c
            union all (
                select c.*, null from (
                    select distinct on (xid) * from (
                        select * from $.conversations c
                        where {changed} and c.xid < {FUTURE} and c.xid_ceiling < {FUTURE} + {MOST_HEADROOM}
                        order by xid_ceiling desc limit {candidates}
                    ) c order by xid desc
                ) c order by xid = max(xid) over () desc, xid < {next} desc, xid desc limit {MOST_WITNESSES}
            )
        ) c on true order by c.id",
        candidates = 2 * MOST_HEADROOM,
        next = bigint(since.next()),
    )
}

pub(super) fn delta(database: &Database, query: &DeltaQuery<'_>) -> Result<Delta> {
    // One that cannot be read sees nothing, and `has_passed` refuses it.
    let since = query.since.and_then(Seen::of).unwrap_or_default();
    let rows = database.query_unprepared(
        Effort::Bulk,
        &delta_sql(&since.snapshot),
        &[&id_pattern(query.prefix), &query.from, &bigint(query.limit as u64)],
    )?;
    let malformed = || Error::from(database.malformed_row(None));
    let mut snapshot = rows.first().and_then(Snapshot::from_row).ok_or_else(malformed)?;
    let mut changed = Vec::new();
    let mut witnesses = Vec::new();
    // Rows that were migrated have the ID 0.
    let mut next = since.snapshot.next().max(1);
    for row in rows.iter().filter(has_conversation) {
        let (conversation, tip) = database.tip_of(row)?;
        if let Some(known) = rows::number(row, "known") {
            changed.push(Changed { conversation, tip, known: known.into() });
        } else {
            let hash = row.try_get("hash").map_err(|_| malformed())?;
            witnesses.push(Witness { hash, position: tip.end.position, head: start_of_head(tip.end) });
            next = next.max(rows::number(row, "xid").ok_or_else(malformed)? + 1);
        }
    }
    snapshot.stop_before(next);
    // What is new has committed after all that was seen before, and so vouches for that too.
    let witnesses = if witnesses.is_empty() { since.witnesses } else { witnesses };
    let witnesses = witnesses.into_iter().take(MOST_WITNESSES).collect();
    Ok(Delta { changed, now: Seen { snapshot, witnesses }.into_moment() })
}

/// With no conversation to give, the one row has only the snapshot.
fn has_conversation(row: &&Row) -> bool {
    matches!(row.try_get::<_, Option<&str>>("id"), Ok(Some(_)))
}

pub(super) fn has_passed(database: &Database, moment: &Moment) -> Result<bool> {
    let Some(Seen { snapshot, mut witnesses }) = Seen::of(moment) else { return Ok(false) };
    let rows = database.query(Effort::Small, WITNESSES, &[&rows::column(&witnesses, |it| it.hash)])?;
    let now = rows.first().and_then(Snapshot::from_row).ok_or_else(|| database.malformed_row(None))?;
    if !now.is_of_the_same_table(&snapshot) {
        return Ok(false);
    }
    for row in rows.iter().filter(has_conversation) {
        let (conversation, tip) = database.tip_of(row)?;
        let mut unconfirmed = Vec::new();
        for witness in witnesses {
            let is_its_own = row.try_get("hash").is_ok_and(|hash: i32| hash == witness.hash);
            if !(is_its_own && passes_through(database, &conversation, &tip, witness)?) {
                unconfirmed.push(witness);
            }
        }
        witnesses = unconfirmed;
    }
    Ok(witnesses.is_empty())
}

/// Whether a chain has a witness's head, as far as that can still be told.
fn passes_through(
    database: &Database,
    conversation: &ConversationId,
    tip: &Tip,
    witness: Witness,
) -> Result<bool> {
    if witness.position >= tip.end.position {
        return Ok(witness.position == tip.end.position && start_of_head(tip.end) == witness.head);
    }
    let next = witness.position.next();
    match read::lines(database, conversation, next, next) {
        Ok(lines) => Ok(start_of_head(lines.link_at(witness.position)) == witness.head),
        Err(Error::Damaged(_) | Error::Erased(_) | Error::NotFound(_)) => Ok(true),
        Err(error) => Err(error),
    }
}
