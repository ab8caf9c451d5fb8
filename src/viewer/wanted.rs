//! What the search box and the filters beside it ask for.

use serde::{Deserialize, Serialize};

use crate::api::ApiError;
use crate::{Query, Status, Store, Timestamp};

/// Each costs a look into the catalog. Any further ones are words.
const MOST_LABELS: usize = 16;

/// The parameters of both halves of a search: conversations, and messages.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Wanted {
    /// As it was typed.
    #[serde(default)]
    pub q: String,
    status: Option<String>,
    /// In milliseconds, since only the browser knows when the reader's day begins.
    since: Option<i64>,
    until: Option<i64>,
    pub limit: usize,
}

/// What was typed, with the labels taken out.
#[derive(Debug, Default, Serialize)]
pub(super) struct Typed {
    /// Each as it was typed.
    pub labels: Vec<String>,
    /// The other words and phrases, with their quotes.
    pub terms: Vec<String>,
    #[serde(skip)]
    query: Query,
}

impl Wanted {
    pub fn is_everything(&self) -> bool {
        self.q.trim().is_empty() && self.status.is_none() && self.since.is_none() && self.until.is_none()
    }

    /// The conversations that pass the filters and have the labels.
    pub fn query(&self, typed: &Typed) -> Result<Query, ApiError> {
        let time =
            |millis| Timestamp::from_millis(millis).ok_or_else(|| ApiError::bad_request("no such day"));
        let mut query = typed.query.clone().mark_damaged();
        if let Some(status) = &self.status {
            query = query
                .status(Status::from_word(status).ok_or_else(|| ApiError::bad_request("no such status"))?);
        }
        if let Some(since) = self.since {
            query = query.since(time(since)?);
        }
        if let Some(until) = self.until {
            query = query.until(time(until)?);
        }
        Ok(query)
    }
}

impl Typed {
    /// `DEBUG=true` looks just like `user=ann`, so a term is a label only if some conversation has that label.
    pub fn of(store: &Store, text: &str) -> crate::Result<Self> {
        let mut typed = Self::default();
        let mut lookups = 0..MOST_LABELS;
        for term in terms(text) {
            if let Some((key, value)) = term.split_once('=').filter(|_| !term.starts_with('"'))
                && lookups.next().is_some()
                && is_a_label(store, key, unquoted(value))?
            {
                typed.query = typed.query.label(key, unquoted(value));
                typed.labels.push(term.to_owned());
            } else {
                typed.terms.push(term.to_owned());
            }
        }
        Ok(typed)
    }

    pub fn text(&self) -> String {
        self.terms.join(" ")
    }
}

fn is_a_label(store: &Store, key: &str, value: &str) -> crate::Result<bool> {
    let mut query = Query::new().label(key, value).mark_damaged().limit(1);
    // One that cannot be read matches every label.
    while let Some(row) = store.list(&query)?.pop() {
        if row.labels.contains_key(key) {
            return Ok(true);
        }
        query = query.after(row.cursor());
    }
    Ok(false)
}

/// Cuts at white space, except between quotes.
fn terms(text: &str) -> impl Iterator<Item = &str> {
    let mut is_quoted = false;
    let is_gap = move |character: char| {
        is_quoted ^= character == '"';
        character.is_whitespace() && !is_quoted
    };
    text.split(is_gap).filter(|term| !term.is_empty())
}

fn unquoted(value: &str) -> &str {
    value.strip_prefix('"').map_or(value, |rest| rest.strip_suffix('"').unwrap_or(rest))
}
