//! The rows of `list`, in a table. An append marks its conversation's row as stale, so no cursor is needed.

use super::{Postgres, TIP, bigint};
use crate::error::Result;
use crate::log::{Candidate, Commit, Listings};

impl Listings for Postgres {
    fn candidates(&self, labels: &[u64], below: Commit, limit: usize) -> Result<Vec<Candidate>> {
        let filter = if labels.is_empty() { "$3::bigint[] is not null" } else { "l.labels @> $3" };
        let query = format!(
            "(select {TIP}, null as listing from $.conversations c
              where not erased and not listed and commit < $1 order by commit desc limit $2)
            union all
            (select {TIP}, l.listing from $.conversations c join $.listings l on l.conversation = c.id
              where not erased and listed and commit < $1 and {filter} order by commit desc limit $2)
            order by commit desc limit $2"
        );
        let labels = Vec::from_iter(labels.iter().map(|hash| hash.cast_signed()));
        let rows = self.database.rows(&query, &[&bigint(below.0), &bigint(limit as u64), &labels])?;
        let candidate = |row| {
            self.tip_of(row).map(|(conversation, tip)| Candidate {
                conversation,
                tip,
                row: row.try_get(9).ok(),
            })
        };
        rows.iter().map(candidate).collect()
    }

    /// A conversation that is locked or has moved on, by an erasure too, is passed over.
    fn keep(&self, rows: &[(Candidate, Vec<u64>)]) -> Result<()> {
        const QUERY: &str = "
            with given as (select * from unnest($1::text[], $2::bigint[], $3::text[], $4::bytea[]) g (id, position, labels, listing)),
            current as (
                select g.* from given g join $.conversations c on c.id = g.id and c.position = g.position
                for update of c skip locked
            ),
            marked as (update $.conversations set listed = true where id in (select id from current))
            insert into $.listings select id, labels::bigint[], listing from current
            on conflict (conversation) do update set labels = excluded.labels, listing = excluded.listing";
        let array = |hashes: &[u64]| {
            format!(
                "{{{}}}",
                Vec::from_iter(hashes.iter().map(|hash| hash.cast_signed().to_string())).join(",")
            )
        };
        let ids = Vec::from_iter(rows.iter().map(|(it, _)| it.conversation.as_str()));
        let positions = Vec::from_iter(rows.iter().map(|(it, _)| bigint(it.tip.end.position.get())));
        let labels = Vec::from_iter(rows.iter().map(|(_, hashes)| array(hashes)));
        let listings = Vec::from_iter(rows.iter().map(|(it, _)| it.row.as_deref()));
        self.database.rows(QUERY, &[&ids, &positions, &labels, &listings]).map(drop)
    }

    /// In the order in which writers lock.
    fn forget(&self) -> Result<()> {
        const QUERY: &str = "
            update $.conversations set listed = false
            where id in (select id from $.conversations where listed order by id for update)";
        self.database.rows(QUERY, &[]).map(drop)
    }
}
