//! Listing conversations, and choosing them by ID or by label.

use std::fmt;

use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::error::ApiError;
use super::operation::{Operation, Workload};
use crate::event::{ConversationId, Timestamp};
use crate::projection::Status;
use crate::store::Choice;
use crate::store::Store;
use crate::views::{Listing, Query};

/// Labels that must all match. In JSON they are an object, and in a query string each is `KEY=VALUE`.
///
/// It is not a map, in which the second of two values for one key would hide the first and so widen the choice.
#[derive(Clone, Debug, Default)]
pub struct Labels(pub Vec<(String, String)>);

impl Labels {
    pub(crate) fn query(&self) -> Query {
        let mut query = Query::new();
        for (key, value) in &self.0 {
            query = query.label(key, value);
        }
        query
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Labels {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object of labels")
    }

    fn visit_str<E: de::Error>(mut self, label: &str) -> Result<Self, E> {
        let (key, value) = label.split_once('=').ok_or_else(|| E::custom("it must be KEY=VALUE"))?;
        self.0.push((key.into(), value.into()));
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut labels: A) -> Result<Self, A::Error> {
        while let Some(label) = labels.next_element::<String>()? {
            self = self.visit_str(&label)?;
        }
        // No label at all would choose every conversation, which an empty list does not say.
        if self.0.is_empty() {
            return Err(de::Error::invalid_length(0, &self));
        }
        Ok(self)
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(label) = map.next_entry()? {
            self.0.push(label);
        }
        Ok(self)
    }
}

/// The conversations that are named, else those that have the labels, else all, erased ones too.
pub(super) fn choose_conversations(
    store: &Store,
    ids: Vec<ConversationId>,
    labels: &Labels,
) -> Result<Vec<ConversationId>, ApiError> {
    match choice(&ids, labels)? {
        Choice::Named([]) => Ok(store.conversation_ids()?),
        Choice::Named(_) => Ok(ids),
        Choice::Listed(query) => Ok(store.list(&query)?.into_iter().map(|row| row.conversation_id).collect()),
    }
}

pub(super) fn choice<'a>(ids: &'a [ConversationId], labels: &Labels) -> Result<Choice<'a>, ApiError> {
    match (ids.is_empty(), labels.0.is_empty()) {
        (_, true) => Ok(Choice::Named(ids)),
        (true, false) => Ok(Choice::Listed(labels.query())),
        (false, false) => Err(ApiError::bad_request("give `ids` or `where`, not both")),
    }
}

/// A page of conversations, last active first. A damaged one is marked, and hides no other.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct List {
    /// At most this many. The default is all.
    pub limit: Option<usize>,
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// Only those with these labels.
    #[serde(rename = "where")]
    pub labels: Labels,
    /// Only those that have none of these labels.
    pub without: Vec<String>,
    /// Only those with this status.
    pub status: Option<String>,
    /// Only those last active at this time or later. It is in RFC 3339, or a date, which begins at midnight UTC.
    pub since: Option<String>,
    /// Only those last active before this time.
    pub until: Option<String>,
}

fn time(name: &str, text: &str) -> Result<Timestamp, ApiError> {
    let time = Timestamp::parse_rfc3339(text).or_else(|| Timestamp::parse(format!("{text}T00:00:00.000Z")));
    time.ok_or_else(|| {
        ApiError::bad_request(format!(
            "`{name}` must be like 2026-03-01, or like 2026-03-01T09:30:00Z with its offset from UTC"
        ))
    })
}

/// What [`List`] gives.
#[derive(Debug, Serialize)]
pub struct ListPage {
    /// The rows.
    pub conversations: Vec<Listing>,
    /// The cursor of the next page, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Operation for List {
    type Output = ListPage;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<ListPage, ApiError> {
        let limit = self.limit.unwrap_or(usize::MAX);
        // One row more than was asked for shows whether there is a next page.
        let mut query = self.labels.query().mark_damaged().limit(limit.saturating_add(1));
        if let Some(cursor) = self.cursor {
            query = query.after(cursor);
        }
        query = self.without.into_iter().fold(query, Query::without);
        if let Some(status) = self.status {
            let unknown =
                || ApiError::bad_request(format!("`status` must be one of {}", Status::WORDS.join(", ")));
            query = query.status(Status::from_word(&status).ok_or_else(unknown)?);
        }
        if let Some(since) = self.since {
            query = query.since(time("since", &since)?);
        }
        if let Some(until) = self.until {
            query = query.until(time("until", &until)?);
        }
        let mut conversations = store.list(&query)?;
        let mut next = None;
        if conversations.len() > limit {
            conversations.truncate(limit);
            next = conversations.last().map(Listing::cursor);
        }
        Ok(ListPage { conversations, next })
    }
}
