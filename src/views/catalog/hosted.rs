//! The catalog of a log that keeps the rows itself. Stale ones are made again as a list passes them.

use super::rows::label_hash;
use crate::error::{Error, Result};
use crate::event::ConversationId;
use crate::log::{Candidate, Commit, Listings, bytes};
use crate::projection::{Projection, Summary};
use crate::views::{Listing, Query, Views};

const MOST_ROWS_PER_QUERY: usize = 512;

pub(super) struct Hosted<'a> {
    pub table: &'a dyn Listings,
    pub views: &'a Views,
}

fn stored(candidate: &Candidate) -> Option<Listing> {
    let (version, json): (u32, Vec<u8>) = bytes::decode(bytes::checked(candidate.row.as_ref()?)?)?;
    let listing: Listing = serde_json::from_slice(&json).ok().filter(|_| version == Summary::VERSION)?;
    Some(Listing { commit: candidate.tip.stamp.commit, ..listing })
}

impl Hosted<'_> {
    /// Gives pages of candidates to `visit`, until it has had enough.
    fn walk(&self, query: &Query, mut visit: impl FnMut(Vec<Candidate>) -> Result<bool>) -> Result<()> {
        let labels = Vec::from_iter(query.labels.iter().map(|(key, value)| label_hash(key, value)));
        let (mut below, mut count) =
            (query.below()?, query.limit.unwrap_or(usize::MAX).clamp(1, MOST_ROWS_PER_QUERY));
        loop {
            let page = self.table.candidates(&labels, below, count)?;
            let next: Option<Commit> = page.get(count - 1).map(|last| last.tip.stamp.commit);
            match (visit(page)?, next) {
                (true, Some(next)) => (below, count) = (next, (count * 2).min(MOST_ROWS_PER_QUERY)),
                _ => return Ok(()),
            }
        }
    }

    pub fn list(&self, query: &Query) -> Result<Vec<Listing>> {
        let (mut listings, limit) = (Vec::new(), query.limit.unwrap_or(usize::MAX));
        self.walk(query, |page| {
            listings.extend(query.select(self.current(page)?.into_iter().map(Ok::<_, Error>))?);
            Ok(listings.len() < limit)
        })?;
        listings.truncate(limit);
        Ok(listings)
    }

    fn current(&self, page: Vec<Candidate>) -> Result<Vec<Listing>> {
        let (mut listings, mut made) = (Vec::new(), Vec::new());
        for candidate in page {
            if let Some(listing) = stored(&candidate) {
                listings.push(listing);
                continue;
            }
            let listing = match self.views.listing(&candidate.conversation, candidate.tip.clone()) {
                Err(Error::Erased(_)) => continue,
                listing => listing?,
            };
            let json = serde_json::to_vec(&listing).unwrap_or_default();
            let row = Some(bytes::with_crc(bytes::encode(&(Summary::VERSION, json))));
            made.push((
                Candidate { row, ..candidate },
                listing.labels.iter().map(|it| label_hash(it.0, it.1)).collect(),
            ));
            listings.push(listing);
        }
        if !made.is_empty() && !self.views.read_only {
            let _ = self.table.keep(&made);
        }
        Ok(listings)
    }

    pub fn rebuild(&self) -> Result<()> {
        self.table.forget()?;
        self.walk(&Query::new(), |page| self.current(page).map(|_| true))
    }

    pub fn false_rows(&self) -> Result<Vec<ConversationId>> {
        let mut false_rows = Vec::new();
        self.walk(&Query::new(), |page| {
            for (listing, candidate) in page.into_iter().filter_map(|it| Some((stored(&it)?, it))) {
                let is_its_own = (&listing.conversation_id, listing.position)
                    == (&candidate.conversation, candidate.tip.end.position);
                false_rows.extend(
                    (!is_its_own || !self.views.is_true(&listing)?).then_some(candidate.conversation),
                );
            }
            Ok(true)
        })?;
        Ok(false_rows)
    }
}
