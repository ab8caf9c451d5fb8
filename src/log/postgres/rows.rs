//! Reading the tables' rows. Anybody with rights on a table can change one, so a row is input, and may be damaged.

use std::path::Path;

use tokio_postgres::Row;

use super::database::Database;
use crate::error::{Damage, Result};
use crate::event::{ConversationId, Head, Timestamp};
use crate::log::{Commit, Link, Marks, Origin, Stamp, StoreId, Tip};

/// The columns of `$.conversations c` that make up a tip.
pub(super) const TIP: &str =
    "c.id, c.position, c.head, c.parent, c.base, c.erased, c.commit, c.line_bytes, c.floor, c.redaction,
    c.is_redacting, c.copied_from, (extract(epoch from c.committed_at) * 1000)::bigint as recorded_at,
    (extract(epoch from c.quiet_since) * 1000)::bigint as quiet_since";

/// The columns of both tables of blocks.
pub(super) const BLOCK: &str = "conversation, first, last, xid, line_bytes, body";

/// The first three parameters, which are [`Ranges`](super::rewrite::Ranges), as the table `r`.
pub(super) const RANGES: &str =
    "unnest($1::text[], $2::bigint[], $3::bigint[]) r (conversation, first, last)";

/// No stored number comes near the limit, but an open end of a range is given as `u64::MAX`.
pub(crate) fn bigint(number: u64) -> i64 {
    i64::try_from(number).unwrap_or(i64::MAX)
}

/// One value of each item, as the array that a statement takes.
pub(super) fn column<'a, I, T>(items: &'a [I], value: impl Fn(&'a I) -> T) -> Vec<T> {
    items.iter().map(value).collect()
}

pub(super) fn number(row: &Row, column: &str) -> Option<u64> {
    u64::try_from(row.try_get::<_, i64>(column).ok()?).ok()
}

pub(super) fn head(row: &Row, column: &str) -> Option<Head> {
    Some(Head::from_bytes(row.try_get::<_, &[u8]>(column).ok()?.try_into().ok()?))
}

pub(super) fn conversation(row: &Row, column: &str) -> Option<ConversationId> {
    row.try_get::<_, &str>(column).ok()?.parse().ok()
}

fn tip(row: &Row) -> Option<Tip> {
    let origin = if row.try_get("erased").ok()? {
        Origin::Erased
    } else if row.try_get::<_, Option<&str>>("parent").ok()?.is_some() {
        Origin::Fork { parent: conversation(row, "parent")?, position: number(row, "base")?.into() }
    } else {
        Origin::Root
    };
    Some(Tip {
        end: Link { position: number(row, "position")?.into(), head: head(row, "head")? },
        origin,
        marks: Marks {
            floor: number(row, "floor")?.into(),
            redaction: number(row, "redaction")?.into(),
            is_redacting: row.try_get("is_redacting").ok()?,
        },
        stamp: Stamp {
            commit: Commit(number(row, "commit")?),
            recorded_at: Timestamp::from_millis(row.try_get("recorded_at").ok()?)?,
        },
        quiet_since: match row.try_get("quiet_since").ok()? {
            Some(millis) => Some(Timestamp::from_millis(millis)?),
            None => None,
        },
        copied_from: match row.try_get::<_, Option<&[u8]>>("copied_from").ok()? {
            Some(id) => Some(StoreId(id.try_into().ok()?)),
            None => None,
        },
        line_bytes: number(row, "line_bytes")?,
    })
}

impl Database {
    /// Reads the columns that `{tip}` selects.
    pub fn tip_of(&self, row: &Row) -> Result<(ConversationId, Tip)> {
        match (conversation(row, "id"), tip(row)) {
            (Some(id), Some(tip)) => Ok((id, tip)),
            (id, _) => Err(self.malformed_row(id).into()),
        }
    }

    pub fn malformed_row(&self, conversation: Option<ConversationId>) -> Damage {
        Damage { conversation, ..self.damage("the table `conversations`", "a row is malformed") }
    }

    pub fn damaged_blocks(&self, reason: impl Into<String>) -> Damage {
        self.damage("the tables of blocks", reason)
    }

    fn damage(&self, tables: &str, reason: impl Into<String>) -> Damage {
        Damage::new(Path::new(&format!("{tables} of {}", self.place)), None, reason)
    }
}
