//! A conversation's tokens and cost, by model. They add up to its totals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::excerpt::short;
use crate::api::{ApiError, Operation, Workload};
use crate::message::Amount;
use crate::{ConversationId, Projection, Record, Requests, Store, Tokens};

/// Any further ones count as unnamed.
const MOST_MODELS: usize = 64;

/// What each model took, up to a position.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ListModels {
    conversation_id: ConversationId,
    at: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Spent {
    /// It is empty for the requests that name none.
    model: String,
    tokens: Tokens,
    cost: f64,
}

impl Operation for ListModels {
    type Output = Vec<Spent>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Vec<Spent>, ApiError> {
        let mut by_model: ByModel = store.conversation(&self.conversation_id)?.at(self.at).project()?;
        by_model.settle_last();
        Ok(by_model.models.into_iter().map(|(model, (tokens, cost))| Spent { model, tokens, cost }).collect())
    }
}

#[derive(Default, Serialize, Deserialize)]
struct ByModel {
    requests: Requests,
    models: BTreeMap<String, (Tokens, f64)>,
    /// The last request is not among those yet, since a correction may take its place.
    last: Option<Spent>,
}

impl ByModel {
    fn settle_last(&mut self) {
        let Some(last) = self.last.take() else { return };
        let has_room = self.models.len() < MOST_MODELS || self.models.contains_key(&last.model);
        let (tokens, cost) =
            self.models.entry(if has_room { last.model } else { String::new() }).or_default();
        *tokens += last.tokens;
        *cost = Amount::sum(*cost, last.cost);
    }
}

impl Projection for ByModel {
    const NAME: &str = "chatledger.models";
    const VERSION: u32 = Requests::VERSION;

    fn apply(&mut self, record: &Record) {
        let Some(request) = self.requests.count(record) else { return };
        if request.corrects.is_none() {
            self.settle_last();
        }
        let model = short(request.model.as_deref().unwrap_or_default()).to_owned();
        self.last = Some(Spent { model, tokens: request.tokens, cost: request.cost.unwrap_or_default() });
    }
}
