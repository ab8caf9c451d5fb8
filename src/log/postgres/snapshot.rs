//! Which transactions had committed at some time, and how to find the conversations that others have written since.
//!
//! Commits show out of order, so no single number can say what has been seen. The server's snapshot can: all
//! transactions below some ID, but for those that were still running.
//!
//! ```text
//! transaction   11   12   13   14   15 | 16   17
//! seen           x    .    x    x    x |  .    .        next = 16, pending = [12]
//! ```
//!
//! A conversation's row has the ID of the transaction that last wrote it. An index on that would have to be updated by
//! every commit. So the index is on a *ceiling*, which is at most [`MOST_HEADROOM`] above the ID, and is moved only when
//! an ID outgrows it.
//!
//! IDs mean something only in the cluster that gave them, while a dump carries them to another. So a snapshot names
//! its table, and is of no use for a copy. A copy's rows keep their foreign IDs. Those that lie in the future are not
//! taken for changes, until the cluster reaches them, and then they are repeated once.

use bincode::{Decode, Encode};
use tokio_postgres::Row;

use super::rows::{self, bigint};

pub(super) const MOST_HEADROOM: u64 = 2048;

/// The first ID that the cluster has not yet used, as far as this statement can tell.
pub(crate) const FUTURE: &str = "txid_snapshot_xmax(txid_current_snapshot())";

/// The columns that [`Snapshot::from_row`] reads, for the snapshot of the statement that they are in.
///
/// A standby does not tell which transactions are running, so there all from the oldest on count as unseen. A
/// subscriber keeps getting foreign IDs, so there all do.
pub(super) const SNAPSHOT: &str = "
    hashtext((select system_identifier from pg_control_system()) || ' ' || '$.conversations'::regclass::oid) as table_hash,
    case
        when exists (select from pg_subscription_rel where srrelid = '$.conversations'::regclass) then 0
        when pg_is_in_recovery() then txid_snapshot_xmin(txid_current_snapshot())
        else txid_snapshot_xmax(txid_current_snapshot())
    end as next,
    array(select txid_snapshot_xip(txid_current_snapshot()) order by 1 limit 17) as pending";
const MOST_PENDING: usize = 16;

/// It may call unseen what was seen, which repeats a change, and never the other way round.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Snapshot {
    table_hash: i32,
    /// No transaction from this one on is seen. With 0 nothing is, not even rows with foreign IDs.
    next: u64,
    /// How far below `next` each lies that is not seen either, the lowest ID first.
    pending: Vec<u64>,
}

impl Snapshot {
    /// Reads the columns that `{snapshot}` selects.
    pub fn from_row(row: &Row) -> Option<Self> {
        let next = rows::number(row, "next")?;
        let running = row.try_get::<_, Vec<i64>>("pending").ok()?;
        let pending = running.into_iter().filter_map(|xid| next.checked_sub(xid.try_into().ok()?));
        let pending = pending.filter(|distance| *distance > 0).collect();
        let mut snapshot = Self { table_hash: row.try_get("table_hash").ok()?, next, pending };
        if snapshot.pending.len() > MOST_PENDING {
            snapshot.shorten();
        }
        Some(snapshot)
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    fn pending(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.pending.iter().map(|distance| self.next.saturating_sub(*distance))
    }

    /// Makes it see no transaction from `xid` on.
    pub fn stop_before(&mut self, xid: u64) {
        let next = self.next.min(xid);
        self.pending =
            self.pending().filter(|pending| *pending < next).map(|pending| next - pending).collect();
        self.next = next;
    }

    /// Makes it take less room, by seeing nothing from its last pending transaction on. `false` means that it has none.
    pub fn shorten(&mut self) -> bool {
        let last = self.pending().next_back();
        last.inspect(|xid| self.stop_before(*xid)).is_some()
    }

    pub fn is_of_the_same_table(&self, other: &Self) -> bool {
        self.table_hash == other.table_hash
    }

    /// SQL that is true of the rows of `$.conversations c` whose last commit it does not see. The numbers are spelled
    /// out, so that the planner can tell a few changes from many.
    pub fn changed(&self) -> String {
        if self.next == 0 {
            return "true".into();
        }
        let next = bigint(self.next);
        let mut sql = format!(
            "(c.xid_ceiling between {next} and {FUTURE} + {MOST_HEADROOM} and c.xid >= {next} and c.xid < {FUTURE}"
        );
        for xid in self.pending() {
            let (xid, ceiling) = (bigint(xid), bigint(xid.saturating_add(MOST_HEADROOM)));
            sql += &format!(" or c.xid_ceiling between {xid} and {ceiling} and c.xid = {xid}");
        }
        sql + ")"
    }

    /// SQL that is true of the blocks that it sees.
    pub fn sees_block(&self) -> String {
        let others = String::from_iter(self.pending().map(|xid| format!(" and xid <> {}", bigint(xid))));
        format!("xid < {}{others}", bigint(self.next))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_dropped_to_save_room_becomes_unseen() {
        let mut snapshot = Snapshot { table_hash: 0, next: 20, pending: vec![8, 5, 1] };
        assert_eq!(snapshot.sees_block(), "xid < 20 and xid <> 12 and xid <> 15 and xid <> 19");
        snapshot.stop_before(17);
        assert_eq!(snapshot.sees_block(), "xid < 17 and xid <> 12 and xid <> 15");
        assert!(snapshot.shorten());
        assert_eq!(snapshot.sees_block(), "xid < 15 and xid <> 12");
        assert!(snapshot.shorten() && !snapshot.shorten());
        assert_eq!(snapshot.sees_block(), "xid < 12");
    }
}
