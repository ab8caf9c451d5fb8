//! The list: the conversations that fit what was typed, or else all, each subagent and fork under its session.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::row::Row;
use super::wanted::{Typed, Wanted};
use crate::api::{ApiError, Operation, Workload};
use crate::{ConversationId, Listing, Query, Result, Store};

/// How many rows are taken from the catalog at a time while words are looked for.
const SCAN_ROWS: usize = 2000;
/// A page ends early if its sessions have this many subagents and forks for each row that was asked for.
const MOST_MEMBERS_PER_ROW: usize = 20;

/// Conversations, last active first, but for the one whose ID was typed. A damaged one is among them, and says so.
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct Find(Wanted);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FoundConversations {
    conversations: Vec<Family>,
    has_more: bool,
    /// How the search was understood.
    #[serde(flatten)]
    typed: Typed,
}

/// A row, with those of its descendants that were active since the last row of the page was.
#[derive(Debug, Serialize)]
struct Family {
    #[serde(flatten)]
    head: Row,
    members: Vec<Row>,
}

impl Operation for Find {
    type Output = FoundConversations;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<FoundConversations, ApiError> {
        let Self(wanted) = self;
        let typed = Typed::of(store, &wanted.q)?;
        let query = wanted.query(&typed)?;
        let (conversations, has_more) = if wanted.is_everything() {
            families(store, query, wanted.limit)?
        } else {
            matches(store, query, &typed, &wanted)?
        };
        Ok(FoundConversations { conversations, has_more, typed })
    }
}

/// The answer to a query, fetched `page_size` rows at a time.
fn listings(store: &Store, query: Query, page_size: usize) -> impl Iterator<Item = Result<Listing>> {
    let mut next = Some(query.limit(page_size));
    let pages = std::iter::from_fn(move || {
        let query = next.take()?;
        let page = store.list(&query);
        if let Ok(page) = &page {
            next = page.last().filter(|_| page.len() == page_size).map(|last| query.after(last.cursor()));
        }
        Some(page)
    });
    pages.flat_map(|page| match page {
        Ok(page) => page.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error)],
    })
}

/// Each word must be part of the ID, the title or a label, in any case.
fn matches(store: &Store, query: Query, typed: &Typed, wanted: &Wanted) -> Result<(Vec<Family>, bool)> {
    let words = typed.text().to_lowercase().replace('"', " ");
    let words = Vec::from_iter(words.split_whitespace().map(|word| word.trim_end_matches('*')));
    let exact = wanted.q.trim().parse().map_or(Ok(None), |id| Row::of(store, &id))?;
    let exact_id = exact.as_ref().map(|row| row.id().clone());
    let mut rows = Vec::from_iter(exact);
    // One row more than was asked for shows whether there are more.
    let page_size = if words.is_empty() { wanted.limit.saturating_add(1) } else { SCAN_ROWS };
    let mut has_more = false;
    for listing in listings(store, query, page_size) {
        let listing = listing?;
        if has_all(&listing, &words) && exact_id.as_ref() != Some(&listing.conversation_id) {
            has_more = rows.len() >= wanted.limit;
            if has_more {
                break;
            }
            rows.push(Row::new(store, listing)?);
        }
    }
    Ok((rows.into_iter().map(|head| Family { head, members: Vec::new() }).collect(), has_more))
}

fn has_all(row: &Listing, words: &[&str]) -> bool {
    let mut text = format!("{}\n{}", row.conversation_id, row.title.as_deref().unwrap_or_default());
    for (key, value) in &row.labels {
        text.extend(["\n", key, "=", value]);
    }
    let text = text.to_lowercase();
    words.iter().all(|word| text.contains(word))
}

/// A family ranks by the last activity of any of its members.
fn families(store: &Store, query: Query, limit: usize) -> Result<(Vec<Family>, bool)> {
    let mut families = Vec::<Family>::new();
    let mut numbers = HashMap::new();
    for (count, listing) in listings(store, query, limit.saturating_add(1)).enumerate() {
        let row = Row::new(store, listing?)?;
        let number = family_of(store, &row, &mut numbers, &mut families)?;
        if number >= limit || count / MOST_MEMBERS_PER_ROW >= limit {
            families.truncate(limit);
            return Ok((families, true));
        }
        if families[number].head.id() != row.id() {
            families[number].members.push(row);
        }
    }
    Ok((families, false))
}

/// The number of the family whose head is a row's earliest ancestor that is still there. It adds one that is new.
fn family_of(
    store: &Store,
    row: &Row,
    numbers: &mut HashMap<ConversationId, usize>,
    families: &mut Vec<Family>,
) -> Result<usize> {
    let mut passed = HashSet::new();
    let mut head = row.clone();
    let number = loop {
        if let Some(number) = numbers.get(head.id()) {
            break *number;
        }
        passed.insert(head.id().clone());
        // Labels can lead in a circle.
        let parent = head.parent.as_ref().map(|parent| &parent.id).filter(|id| !passed.contains(*id));
        if let Some(number) = parent.and_then(|id| numbers.get(id)) {
            break *number;
        }
        match parent.map_or(Ok(None), |id| Row::of(store, id))? {
            Some(parent) => head = parent,
            None => {
                families.push(Family { head, members: Vec::new() });
                break families.len() - 1;
            }
        }
    };
    numbers.extend(passed.into_iter().map(|id| (id, number)));
    Ok(number)
}
