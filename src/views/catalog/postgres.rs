//! The catalog of a store in PostgreSQL: the table `listings`, which all machines share.
//!
//! A row names the commit that it was made for, and is current exactly while its conversation has that commit, after a
//! failover too. Stale rows are made again as a list passes them.
//!
//! A list must not miss a conversation whose row is stale. The *cursor* spares it a look at each of them: up to that
//! commit none is stale, so the table's own indexes find all. It is the row with the empty ID, and so goes if somebody
//! empties the table.

use std::collections::{HashSet, VecDeque};

use super::select::{self, Candidate};
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::postgres::{Effort, Postgres, bigint};
use crate::log::{Commit, Tip, bytes};
use crate::projection::{Projection, Summary};
use crate::views::directory::Views;
use crate::views::feed::Reading;
use crate::views::listing::{Listing, Query, Rank};

const MOST_ROWS_PER_QUERY: usize = 512;
/// A list looks at each conversation that these have written, which is cheaper than moving the cursor.
const MOST_UNLISTED_COMMITS: u64 = 64;
/// A list also makes this many rows that it has no use for, since the cursor cannot pass them otherwise.
const ROWS_MADE_AHEAD: i64 = 64;

/// The conversations that have no current row.
macro_rules! stale {
    () => {
        "$.conversations c where not erased and position > floor
          and c.commit > (select coalesce(max(commit), 0) from $.listings where conversation = '')
          and not exists (select from $.listings l where l.conversation = c.id and l.commit = c.commit)"
    };
}

/// Up to `$1` conversations by falling rank: those below `($2, $3)` that have no current row, at their ceilings, and
/// those below `($4, $5)` that have one which meets the condition.
macro_rules! candidates {
    ($condition:literal) => {
        concat!(
            "(select * from (
                select {tip}, null::bytea as listing,
                    (extract(epoch from coalesce(c.quiet_since, c.committed_at)) * 1000)::bigint as active_at
                from ",
            stale!(),
            ") s where (active_at, commit) < ($2, $3) order by active_at desc, commit desc limit $1)
            union all
            (select {tip}, l.listing, l.active_at
             from $.listings l join $.conversations c on c.id = l.conversation and c.commit = l.commit
             where not erased and position > floor and (l.active_at, l.commit) < ($4, $5) ",
            $condition,
            " order by l.active_at desc, l.commit desc limit $1)
            order by active_at desc, commit desc limit $1"
        )
    };
}

const CANDIDATES: &str = candidates!("");
const LABELLED_CANDIDATES: &str = candidates!("and l.labels @> $6");
const FIRST_STALE: &str = concat!("select {tip} from ", stale!(), " order by c.commit limit $1");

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

/// The last commit that shows, if the cursor is more than `$1` behind it.
const FAR_AHEAD: &str = "
    select max(commit) from $.conversations where not erased and position > floor
    having max(commit) > $1 + (select coalesce(max(commit), 0) from $.listings where conversation = '')";

/// Moves the cursor up to the first stale row, or else to `$1`.
const ADVANCE: &str = concat!(
    "insert into $.listings as old (conversation, labels, listing, active_at, commit)
    select '', '{}', '', 0, least($1, (select c.commit - 1 from ",
    stale!(),
    " order by c.commit limit 1))
    on conflict (conversation) do update set commit = greatest(old.commit, excluded.commit)"
);

const DROP_CURSOR: &str = "delete from $.listings where conversation = ''";

/// Makes the rows after the ID `$1` unreadable, a few at a time, since a removal has to wait for its row. The labels
/// stay, so that other lists find each row until it is made again. It gives the last ID that it came to.
const FORGET: &str = "
    with page as (select conversation from $.listings where conversation > $1 order by conversation limit 512),
    forgotten as (update $.listings set listing = '' where conversation in (select conversation from page))
    select max(conversation) from page";

pub(super) struct SharedTable<'a> {
    pub log: &'a Postgres,
    pub views: &'a Views,
}

struct Row {
    conversation: ConversationId,
    tip: Tip,
    /// Its rank, or with no current row its ceiling.
    rank: Rank,
    /// `None` if it is stale, unreadable, or of another version.
    listing: Option<Listing>,
}

fn encode(listing: &Listing) -> Vec<u8> {
    bytes::with_crc(bytes::encode(&(Summary::VERSION, select::to_json(listing))))
}

fn decode(stored: &[u8], commit: Commit) -> Option<Listing> {
    let (version, json): (u32, Vec<u8>) = bytes::decode(bytes::checked(stored)?)?;
    if version == Summary::VERSION { select::from_json(&json, commit) } else { None }
}

impl SharedTable<'_> {
    pub fn list(&self, query: &Query) -> Result<Vec<Listing>> {
        let candidates = self.rows(query)?.map(|row| {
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
        if !self.views.read_only
            && let Err(error) = self.advance_cursor()
        {
            (self.views.warn)(&format!(
                "the catalog's cursor could not be moved, so lists are slower: {error}"
            ));
        }
        listings
    }

    /// Commits become visible out of order, so the cursor passes only numbers whose transactions have ended.
    fn advance_cursor(&self) -> Result<()> {
        let ahead = self.log.query(Effort::Small, FAR_AHEAD, &[&bigint(MOST_UNLISTED_COMMITS)])?;
        if let Some(Ok(last)) = ahead.first().map(|row| row.try_get::<_, i64>(0))
            && self.log.await_commits()?
        {
            let mut made = Vec::new();
            for row in self.log.query(Effort::Bulk, FIRST_STALE, &[&ROWS_MADE_AHEAD])? {
                let (conversation, tip) = self.log.tip_of(&row)?;
                if let Reading::Read(listing) = select::make_row(self.views, &conversation, &tip)? {
                    made.push((listing, tip));
                }
            }
            self.keep(&made);
            self.log.query(Effort::Bulk, ADVANCE, &[&last])?;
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
        for row in self.rows(&Query::new())? {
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
    fn rows(&self, query: &Query) -> Result<impl Iterator<Item = Result<Row>>> {
        let labels = Vec::from_iter(select::wanted_hashes(query).into_iter().map(u64::cast_signed));
        let end = query.ranks()?.end;
        // One more shows that no other outranks a row that had to be made.
        let mut count = query.limit.unwrap_or(usize::MAX).min(MOST_ROWS_PER_QUERY - 1) + 1;
        let mut next_below = Some(Rank::HIGHEST);
        let mut page = VecDeque::new();
        let rows = std::iter::from_fn(move || {
            if page.is_empty() {
                page = match self.page(&labels, next_below.take()?, end, count) {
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
    fn page(&self, labels: &[i64], below: Rank, end: Rank, count: usize) -> Result<VecDeque<Row>> {
        let [(stale_millis, stale_commit), (millis, commit)] =
            [below, below.min(end)].map(|rank| (rank.millis, bigint(rank.commit.0)));
        let count = bigint(count as u64);
        let found = if labels.is_empty() {
            self.log.query(
                Effort::Small,
                CANDIDATES,
                &[&count, &stale_millis, &stale_commit, &millis, &commit],
            )?
        } else {
            self.log.query(
                Effort::Small,
                LABELLED_CANDIDATES,
                &[&count, &stale_millis, &stale_commit, &millis, &commit, &labels],
            )?
        };
        let mut page = VecDeque::new();
        for row in found {
            let (conversation, tip) = self.log.tip_of(&row)?;
            let ceiling = Rank::ceiling(&tip);
            let rank = row.try_get("active_at").map_or(ceiling, |millis| Rank { millis, ..ceiling });
            let listing = row.try_get("listing").ok().and_then(|stored| decode(stored, tip.stamp.commit));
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
            let hashes = select::label_hashes(listing).into_iter().map(|hash| hash.cast_signed().to_string());
            labels.push(format!("{{{}}}", Vec::from_iter(hashes).join(",")));
            listings.push(encode(listing));
            times.push(listing.rank.millis);
        }
        if let Err(error) = self.log.query(Effort::Small, KEEP, &[&ids, &heads, &labels, &listings, &times]) {
            (self.views.warn)(&format!(
                "rows of the catalog could not be stored, so lists are slower: {error}"
            ));
        }
    }
}
