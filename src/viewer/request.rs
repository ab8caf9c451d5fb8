//! What a model would be sent: a provider's history, cut into items so that a page can show a few at a time.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::excerpt::{DATA_BYTES, TextAddress, TextStart, gist, short};
use super::sections::{Around, Sections};
use crate::api::{ApiError, Operation, Workload};
use crate::json::{Doc, Type};
use crate::{Context, Conversation, ConversationId, PendingCall, Position, Provider, RepairKind, Store};

const PAGE: usize = 100;
const MOST_REMARKS: usize = 1000;

/// A page of a provider's history, with its repairs.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ShowRequest {
    conversation_id: ConversationId,
    at: u64,
    #[serde(rename = "for")]
    provider: Provider,
    #[serde(default)]
    page: usize,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownRequest {
    providers: Vec<Provider>,
    /// Of all items.
    count: usize,
    bytes: usize,
    /// The last one, if a later one was asked for.
    page: usize,
    page_size: usize,
    items: Vec<RequestRow>,
    repair_count: usize,
    pending_count: usize,
    /// The last repairs and pending calls, if there are very many.
    remarks: Vec<Remark>,
}

/// A repair, or a call that is pending.
#[derive(Debug, Serialize)]
struct Remark {
    kind: &'static str,
    text: String,
    /// That of its evidence.
    position: Position,
    /// Where the section begins that it is about.
    message: Position,
}

/// A message of the history, or a member such as `system`.
#[derive(Debug, Serialize)]
pub(super) struct RequestRow {
    name: String,
    gist: Option<String>,
    pub json: TextStart<'static>,
}

impl Operation for ShowRequest {
    type Output = ShownRequest;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<ShownRequest, ApiError> {
        let chat = store.conversation(&self.conversation_id)?.at(self.at);
        let context = chat.context(self.provider)?;
        let items = items(&context, self.provider)?;
        let page = self.page.min(items.len().saturating_sub(1) / PAGE);
        Ok(ShownRequest {
            providers: Provider::all().filter(|provider| provider.is_target()).collect(),
            count: items.len(),
            bytes: items.iter().map(|item| item.json.whole.len()).sum(),
            page,
            page_size: PAGE,
            items: items.into_iter().skip(page * PAGE).take(PAGE).collect(),
            repair_count: context.repairs.len(),
            pending_count: context.pending.len(),
            remarks: remarks(&chat, &context)?,
        })
    }
}

fn remarks(chat: &Conversation, context: &Context) -> Result<Vec<Remark>, ApiError> {
    let remark = |kind, text, position| Remark { kind, text, position, message: position };
    let repairs = context.repairs.iter().map(|it| remark(it.kind.as_str(), it.message.clone(), it.position));
    let pending = context.pending.iter().map(|PendingCall { name, position, .. }| {
        remark("pending", format!("the call of {:?} has no final result yet", short(name)), *position)
    });
    let mut remarks = Vec::from_iter(repairs.chain(pending));
    remarks.drain(..remarks.len().saturating_sub(MOST_REMARKS));
    if remarks.is_empty() {
        return Ok(remarks);
    }

    // A call or a result lies in a later section than its reply's if somebody wrote in between.
    let sections = Sections::of(chat, Around::ALL)?.list;
    let positions = BTreeSet::from_iter(remarks.iter().map(|remark| remark.position));
    let mut first_owners = HashMap::new();
    for section in &sections {
        for position in section.own.iter().flat_map(|range| positions.range(range.clone())) {
            first_owners.entry(*position).or_insert(section.start);
        }
    }
    for remark in &mut remarks {
        let holder = sections[..sections.partition_point(|it| it.start <= remark.position)].last();
        let holder = holder.map_or(remark.position, |section| section.start);
        // A user's message may bring a result along, and then belongs to both.
        let is_about_holder = holder == remark.position && remark.kind != RepairKind::MovedResult.as_str();
        let owner = first_owners.get(&remark.position).filter(|_| !is_about_holder);
        remark.message = owner.copied().unwrap_or(holder);
    }
    Ok(remarks)
}

/// Providers name their members differently, so this goes by the JSON: an array gives an item for each element.
pub(super) fn items(context: &Context, provider: Provider) -> Result<Vec<RequestRow>, ApiError> {
    let json = serde_json::to_string(context).map_err(ApiError::internal)?;
    let doc = Doc::parse_stored(&json).map_err(|_| ApiError::internal("the history is nested too deeply"))?;
    let mut items = Vec::new();
    for (key, member) in doc.root().members() {
        let values = if member.ty() == Type::Array { member.items().collect() } else { vec![member] };
        for value in values {
            let name = value.get("role").unwrap_or(key).as_str().unwrap_or_default();
            let source = TextAddress::Request { provider: provider.as_str().into(), index: items.len() };
            let json = TextStart { source, whole: value.raw().to_owned().into(), most_bytes: DATA_BYTES };
            items.push(RequestRow { name: short(&name).into(), gist: gist(value), json });
        }
    }
    Ok(items)
}
