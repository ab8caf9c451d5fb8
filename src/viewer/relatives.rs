//! The conversations that came from one, and the calls that started them.

use serde::{Deserialize, Serialize};

use super::excerpt::short;
use super::row::forked_from;
use crate::api::{ApiError, Operation, Workload};
use crate::{ConversationId, Listing, Message, MessageKind, Part, Position, Query, Store, ToolUse};

const MOST_RELATIVES: usize = 200;
/// A shorter ID may stand in an output by chance.
const SHORTEST_MENTION: usize = 7;
const MESSAGES_PER_READ: usize = 200;

/// A conversation's forks, and those whose `parent` label names it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Relatives {
    conversation_id: ConversationId,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Relative {
    conversation_id: ConversationId,
    title: Option<String>,
    /// For a fork, the last position that the two share.
    forked_at: Option<Position>,
    mentions: Mentions,
}

/// By which texts to know the call that started a subagent. The log does not say which it was, but its result names
/// the subagent, or its description has become the subagent's title.
#[derive(Debug, Default, Serialize)]
struct Mentions {
    input: Option<String>,
    output: Option<String>,
}

impl Mentions {
    fn of(subagent: &Listing) -> Self {
        let id = subagent.conversation_id.as_str();
        // Claude Code's results name a subagent by a part of its ID.
        let name = id.strip_prefix("agent-").and_then(|rest| rest.split('-').next()).unwrap_or(id);
        let title = subagent.title.as_deref().filter(|title| short(title) == *title);
        Self {
            input: title.map(|title| format!(r#""description":{}"#, serde_json::Value::from(title))),
            output: (name.len() >= SHORTEST_MENTION).then(|| name.to_owned()),
        }
    }

    fn are_in(&self, message: &Message) -> bool {
        let MessageKind::Assistant(reply) = &message.kind else { return false };
        reply.content.iter().filter_map(Part::tool).any(|ToolUse { state, .. }| {
            self.input.as_ref().is_some_and(|text| state.input.as_str().contains(text))
                || self.output.as_ref().is_some_and(|text| state.output_text().contains(text))
        })
    }
}

impl Operation for Relatives {
    type Output = Vec<Relative>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Vec<Relative>, ApiError> {
        let mut relatives = living_forks(store, &self.conversation_id)?;
        relatives.truncate(MOST_RELATIVES);
        let children = Query::new().label("parent", self.conversation_id.as_str()).mark_damaged();
        for row in store.list(&children.limit(MOST_RELATIVES))?.into_iter().rev() {
            let is_listed = relatives.iter().any(|fork| fork.conversation_id == row.conversation_id);
            // One that cannot be read matches every label.
            if row.labels.contains_key("parent") && !is_listed {
                relatives.push(Relative {
                    mentions: Mentions::of(&row),
                    title: row.title.as_deref().map(|title| short(title).to_owned()),
                    conversation_id: row.conversation_id,
                    forked_at: None,
                });
            }
        }
        Ok(relatives)
    }
}

/// It looks at the tip of every conversation.
fn living_forks(store: &Store, of: &ConversationId) -> crate::Result<Vec<Relative>> {
    let mut forks = Vec::new();
    let of = store.scope.whole(of)?;
    let mut tips = Vec::from_iter(store.scoped(|engine| engine.log.census(&store.scope, Err))?);
    tips.sort_unstable_by_key(|(_, tip)| tip.stamp.commit);
    for (mut conversation_id, tip) in tips {
        if forked_from(&tip) == Some(&of) {
            store.scope.shorten(&mut conversation_id);
            // A fork has its parent's title unless it was given one, so its ID tells more.
            let (title, mentions) = Default::default();
            forks.push(Relative { conversation_id, title, forked_at: Some(tip.base()), mentions });
        }
    }
    Ok(forks)
}

/// The last message of a subagent's parent with a call that seems to have started it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct FindStarter {
    conversation_id: ConversationId,
}

impl Operation for FindStarter {
    type Output = Option<Position>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Option<Position>, ApiError> {
        let Some(subagent) = store.listing(&self.conversation_id)? else { return Ok(None) };
        let Some(parent) = subagent.labels.get("parent") else { return Ok(None) };
        let (parent, mentions) = (store.conversation(parent)?, Mentions::of(&subagent));
        let mut before = Position::MAX;
        loop {
            let page = parent.transcript().before(before).last(MESSAGES_PER_READ)?;
            match (page.iter().rfind(|message| mentions.are_in(message)), page.first()) {
                (Some(starter), _) => return Ok(Some(starter.position)),
                (None, Some(first)) => before = first.position,
                (None, None) => return Ok(None),
            }
        }
    }
}
