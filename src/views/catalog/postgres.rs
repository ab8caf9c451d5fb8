//! The catalog of a store in PostgreSQL: the table `listings`, which all machines share.
//!
//! A row names the commit that it was made for, and is current exactly while its conversation has that commit, after a
//! failover too. Stale rows are made again as a list passes them.
//!
//! A list must not miss a conversation whose row is stale. The *cursor* spares it a look at each of them. It is a
//! [`Snapshot`], and no conversation whose last commit it sees is stale, so the table's own indexes find all those. It
//! is kept in the row with the empty ID, and so goes if somebody empties the table, and goes back in a failover.

use std::collections::{HashSet, VecDeque};

use bincode::{Decode, Encode};

use super::select::{self, Candidate};
use crate::encryption::{Cipher, Purpose};
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::postgres::{Effort, FUTURE, Postgres, Snapshot, bigint, id_pattern};
use crate::log::{Commit, Log, Tip, bytes};
use crate::projection::{Projection, Summary};
use crate::views::directory::Views;
use crate::views::feed::Reading;
use crate::views::listing::{Listing, Query, Rank};

const MOST_ROWS_PER_QUERY: usize = 512;
/// A list looks at each of so many conversations that the cursor has not seen, which is cheaper than moving it.
const MOST_UNSEEN: usize = 64;
/// A list also makes this many rows that it has no use for, since the cursor cannot pass them otherwise.
const ROWS_MADE_AHEAD: usize = 64;

/// A row holds text, so it goes in the transaction that removes any from its conversation.
pub(super) const WITHDRAWAL: &str = "delete from $.listings where conversation = any($1)";

const CURSOR: &str = "select {snapshot}, (select listing from $.listings where conversation = '') as cursor";
const MOVE_CURSOR: &str = "
    insert into $.listings (conversation, labels, listing, active_at, commit) values ('', '{}', $1, 0, 0)
    on conflict (conversation) do update set listing = excluded.listing";

/// The conversations that have no current row.
fn stale(cursor: &Snapshot) -> String {
    format!(
        "$.conversations c where not erased and position > floor and {}
          and not exists (select from $.listings l where l.conversation = c.id and l.commit = c.commit)",
        cursor.changed()
    )
}

/// Up to `$1` conversations whose IDs are like `$7`, by falling rank: those below `($2, $3)` that have no current row, at
/// their ceilings, and those below `($4, $5)` that have one with the labels `$6`.
fn candidates(cursor: &Snapshot) -> String {
    format!(
        "(select * from (
            select {{tip}}, null::bytea as listing,
                (extract(epoch from coalesce(c.quiet_since, c.committed_at)) * 1000)::bigint as active_at
            from {} and c.id like $7
        ) s where (active_at, commit) < ($2, $3) order by active_at desc, commit desc limit $1)
        union all
        (select {{tip}}, l.listing, l.active_at
         from $.listings l join $.conversations c on c.id = l.conversation and c.commit = l.commit
         where not erased and position > floor and (l.active_at, l.commit) < ($4, $5)
           and ($6 = '{{}}' or l.labels @> $6) and l.conversation like $7
         order by l.active_at desc, l.commit desc limit $1)
        order by active_at desc, commit desc limit $1",
        stale(cursor)
    )
}

/// A conversation that is being written, or whose head has changed, is passed over. The lock keeps a row from coming
/// in behind the removal of its text.
const KEEP: &str = "
    insert into $.listings (conversation, labels, listing, active_at, commit)
    select g.id, g.labels::bigint[], g.listing, g.active_at, c.commit
    from unnest($1::text[], $2::bytea[], $3::text[], $4::bytea[], $5::bigint[]) g (id, head, labels, listing, active_at)
    join $.conversations c on c.id = g.id and c.head = g.head
    order by c.id for share of c skip locked
    on conflict (conversation) do update
    set labels = excluded.labels, listing = excluded.listing, active_at = excluded.active_at, commit = excluded.commit";

const DROP_CURSOR: &str = "delete from $.listings where conversation = ''";

/// Makes the rows after the ID `$1` unreadable, a few at a time, since a removal has to wait for its row. The labels
/// stay, so that other lists find each row until it is made again. It gives the last ID that it came to.
const FORGET: &str = "
    with page as (select conversation from $.listings where conversation > $1 order by conversation limit 512),
    forgotten as (update $.listings set listing = '' where conversation in (select conversation from page))
    select max(conversation) from page";

pub(super) struct SharedTable<'a> {
    log: &'a Postgres,
    views: &'a Views,
    /// All of one list goes by the same keys, so that after a rekey the table admits nothing of it.
    cipher: Cipher,
}

struct Row {
    conversation: ConversationId,
    tip: Tip,
    /// Its rank, or with no current row its ceiling.
    rank: Rank,
    /// `None` if it is stale, unreadable, or of another version.
    listing: Option<Listing>,
}

/// What all pages of one list have in common.
struct Filter {
    sql: String,
    labels: Vec<i64>,
    /// A pattern for `like`.
    ids: String,
    end: Rank,
}

impl<'a> SharedTable<'a> {
    pub fn new(log: &'a Postgres, views: &'a Views) -> Self {
        Self { log, views, cipher: log.cipher() }
    }

    /// The column `listing` of the row with this ID.
    fn encode(&self, id: &str, value: &impl Encode) -> Vec<u8> {
        self.cipher.encrypt(Purpose::Listing, id, bytes::with_crc(bytes::encode(value))).into_owned()
    }

    fn decode<T: Decode<()>>(&self, id: &str, stored: &[u8]) -> Option<T> {
        bytes::decode(bytes::checked(&self.cipher.decrypt(Purpose::Listing, id, stored)?)?)
    }

    fn decode_listing(
        &self,
        conversation: &ConversationId,
        stored: &[u8],
        commit: Commit,
    ) -> Option<Listing> {
        let (version, json): (u32, Vec<u8>) = self.decode(conversation.as_str(), stored)?;
        if version == Summary::VERSION { select::from_json(&json, commit) } else { None }
    }

    /// An item of the column `labels`.
    fn stored_hash(&self, hash: u64) -> i64 {
        self.cipher.conceal(hash.into()) as i64
    }

    pub fn list(&self, query: &Query) -> Result<Vec<Listing>> {
        let listings = self.list_by_these_keys(query);
        // The hashes of an earlier key find no row.
        if self.log.has_other_keys_than(&self.cipher)? {
            Self::new(self.log, self.views).list(query)
        } else {
            listings
        }
    }

    fn list_by_these_keys(&self, query: &Query) -> Result<Vec<Listing>> {
        let cursor = self.cursor()?;
        let candidates = self.rows(query, &cursor)?.map(|row| {
            let Row { conversation, tip, rank, listing } = row?;
            Ok(listing.map_or(Candidate::Stale(conversation, tip, rank), Candidate::Stored))
        });
        let mut made = Vec::new();
        let listings = select::select(self.views, query, candidates, |listing, tip| {
            made.push((listing.clone(), tip.clone()));
            if made.len() == MOST_ROWS_PER_QUERY {
                self.keep(&std::mem::take(&mut made));
            }
        });
        self.keep(&made);
        // A scope finds its stale rows by their IDs, and must not pay for making those of others.
        if !self.views.read_only
            && query.scope.is_whole_store()
            && let Err(error) = self.advance(&cursor)
        {
            (self.views.warn)(&format!(
                "the catalog's cursor could not be moved, so lists are slower: {error}"
            ));
        }
        listings
    }

    /// One that is missing, or that came with a dump of another table, sees nothing.
    fn cursor(&self) -> Result<Snapshot> {
        let rows = self.log.query(Effort::Small, CURSOR, &[])?;
        let cursor = rows.first().and_then(|row| {
            let stored: Snapshot = self.decode("", row.try_get("cursor").ok()?)?;
            Snapshot::from_row(row)?.is_of_the_same_table(&stored).then_some(stored)
        });
        Ok(cursor.unwrap_or_default())
    }

    /// If the cursor is far behind, moves it up to the first transaction that has a stale conversation.
    fn advance(&self, cursor: &Snapshot) -> Result<()> {
        let query = |sql: String| self.log.query_unprepared(Effort::Bulk, &sql, &[]);
        let unseen = cursor.changed();
        if query(format!("select from $.conversations c where {unseen} offset {MOST_UNSEEN} limit 1"))?
            .is_empty()
        {
            return Ok(());
        }
        let stale = stale(cursor);
        let mut made = Vec::new();
        for row in
            query(format!("select {{tip}} from {stale} order by c.xid_ceiling limit {ROWS_MADE_AHEAD}"))?
        {
            let (conversation, tip) = self.log.tip_of(&row)?;
            if let Reading::Read(listing) = select::make_row(self.views, &conversation, &tip)? {
                made.push((listing, tip));
            }
        }
        self.keep(&made);

        // A foreign ID that lies in the future is not taken for a change, so only a cursor that sees nothing finds it.
        let first_stale =
            format!("select min(case when c.xid < {FUTURE} then c.xid else 0 end) from {stale}");
        for row in query(format!("select {{snapshot}}, ({first_stale}) as first_stale"))? {
            let Some(mut next) = Snapshot::from_row(&row) else { continue };
            if let Ok(xid) = row.try_get::<_, i64>("first_stale") {
                next.stop_before(xid.try_into().unwrap_or_default());
            }
            self.log.query(Effort::Small, MOVE_CURSOR, &[&self.encode("", &next).as_slice()])?;
        }
        Ok(())
    }

    pub fn rebuild(&self) -> Result<()> {
        self.log.query(Effort::Small, DROP_CURSOR, &[])?;
        let mut after = String::new();
        while let Some(row) = self.log.query(Effort::Bulk, FORGET, &[&after])?.first()
            && let Ok(last) = row.try_get(0)
        {
            after = last;
        }
        self.list(&Query::new()).map(drop)
    }

    pub fn false_rows(&self) -> Result<Vec<ConversationId>> {
        let mut false_rows = Vec::new();
        for row in self.rows(&Query::new(), &self.cursor()?)? {
            let Row { conversation, tip, rank, listing: Some(listing) } = row? else { continue };
            let is_its_own = listing.conversation_id == conversation
                && listing.position == tip.end.position
                && listing.rank == rank;
            if !is_its_own || !select::is_true(self.views, &listing)? {
                false_rows.push(conversation);
            }
        }
        Ok(false_rows)
    }

    /// By falling rank. The first page is as long as the query's limit, and each further one twice the last.
    fn rows(&self, query: &Query, cursor: &Snapshot) -> Result<impl Iterator<Item = Result<Row>>> {
        let filter = Filter {
            sql: candidates(cursor),
            labels: select::wanted_hashes(query).into_iter().map(|hash| self.stored_hash(hash)).collect(),
            ids: id_pattern(query.scope.prefix()),
            end: query.ranks()?.end,
        };
        // One more shows that no other outranks a row that had to be made.
        let mut count = query.limit.unwrap_or(usize::MAX).min(MOST_ROWS_PER_QUERY - 1) + 1;
        let mut next_below = Some(Rank::HIGHEST);
        let mut page = VecDeque::new();
        let rows = std::iter::from_fn(move || {
            if page.is_empty() {
                page = match self.page(&filter, next_below.take()?, count) {
                    Ok(page) => page,
                    Err(error) => return Some(Err(error)),
                };
                next_below = page.get(count - 1).map(|last| last.rank);
                count = (count * 2).min(MOST_ROWS_PER_QUERY);
            }
            page.pop_front().map(Ok)
        });
        // Once a row is made, a later page has the conversation again, at its true rank.
        let mut seen = HashSet::new();
        Ok(rows.filter(move |row| row.as_ref().map_or(true, |row| seen.insert(row.conversation.clone()))))
    }

    /// A stale conversation may turn out to rank below the query's `end`, so only current rows are held to that.
    fn page(&self, filter: &Filter, below: Rank, count: usize) -> Result<VecDeque<Row>> {
        let [(stale_millis, stale_commit), (millis, commit)] =
            [below, below.min(filter.end)].map(|rank| (rank.millis, bigint(rank.commit.0)));
        let count = bigint(count as u64);
        let found = self.log.query_unprepared(
            Effort::Small,
            &filter.sql,
            &[&count, &stale_millis, &stale_commit, &millis, &commit, &filter.labels, &filter.ids],
        )?;
        let mut page = VecDeque::new();
        for row in found {
            let (conversation, tip) = self.log.tip_of(&row)?;
            let ceiling = Rank::ceiling(&tip);
            let rank = row.try_get("active_at").map_or(ceiling, |millis| Rank { millis, ..ceiling });
            let listing = row
                .try_get("listing")
                .ok()
                .and_then(|stored| self.decode_listing(&conversation, stored, tip.stamp.commit));
            page.push_back(Row { conversation, tip, rank, listing });
        }
        Ok(page)
    }

    /// Stores rows for the next list. The present one has its answer whether or not that works.
    fn keep(&self, made: &[(Listing, Tip)]) {
        if made.is_empty() || self.views.read_only {
            return;
        }
        let mut ids = Vec::new();
        let mut heads = Vec::new();
        let mut labels = Vec::new();
        let mut listings = Vec::new();
        let mut times = Vec::new();
        for (listing, tip) in made {
            ids.push(listing.conversation_id.as_str());
            heads.push(tip.end.head.to_bytes().to_vec());
            // An array of arrays must be rectangular, so each travels as its text.
            let hashes =
                select::label_hashes(listing).into_iter().map(|hash| self.stored_hash(hash).to_string());
            labels.push(format!("{{{}}}", Vec::from_iter(hashes).join(",")));
            listings.push(
                self.encode(listing.conversation_id.as_str(), &(Summary::VERSION, select::to_json(listing))),
            );
            times.push(listing.rank.millis);
        }
        if let Err(error) = self.log.query(Effort::Small, KEEP, &[&ids, &heads, &labels, &listings, &times]) {
            (self.views.warn)(&format!(
                "rows of the catalog could not be stored, so lists are slower: {error}"
            ));
        }
    }
}
