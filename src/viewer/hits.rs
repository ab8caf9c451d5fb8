//! The messages that a search finds, each with the row of its conversation.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::row::Row;
use super::wanted::{Typed, Wanted};
use crate::api::{ApiError, Operation, SearchMessages, Workload};
use crate::{Hit, Position, Search, Store};

/// It takes the parameters of [`Find`](super::Find).
#[derive(Debug, Deserialize)]
#[serde(transparent)]
pub struct FindMessages(Wanted);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownHit {
    conversation: Row,
    /// A title has none.
    message: Option<Position>,
    /// Every second piece is a match.
    snippet: Vec<String>,
}

impl Operation for FindMessages {
    type Output = Vec<ShownHit>;
    const WORKLOAD: Workload = SearchMessages::WORKLOAD;

    fn run(self, store: &Store) -> Result<Vec<ShownHit>, ApiError> {
        let Self(wanted) = self;
        let typed = Typed::of(store, &wanted.q)?;
        let search = Search { conversations: wanted.query(&typed)?, ..Search::new(typed.text()) };
        let mut rows = HashMap::new();
        let mut shown = Vec::new();
        for hit in store.search(&search.limit(wanted.limit))? {
            let id = &hit.conversation_id;
            if !rows.contains_key(id) {
                rows.insert(id.clone(), Row::of(store, id)?);
            }
            // It may have gone since the search.
            if let Some(conversation) = rows[id].clone() {
                let message = (!hit.in_title).then_some(hit.position);
                shown.push(ShownHit { conversation, message, snippet: pieces(&hit) });
            }
        }
        Ok(shown)
    }
}

fn pieces(Hit { snippet, highlights, .. }: &Hit) -> Vec<String> {
    let inner = highlights.iter().flat_map(|range| [range.start, range.end]);
    let cuts = Vec::from_iter([0].into_iter().chain(inner).chain([snippet.len()]));
    cuts.windows(2).map(|pair| snippet[pair[0]..pair[1]].to_owned()).collect()
}
