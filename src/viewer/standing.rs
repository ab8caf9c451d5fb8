//! Where a conversation stands: in its chain, and among other conversations.

use serde::{Deserialize, Serialize};

use crate::api::{ApiError, Operation, Workload};
use crate::log::{Origin, Tip};
use crate::{Body, ConversationId, Head, Position, Query, Store, Timestamp};

const MOST_RELATIVES: usize = 200;

/// The last position after which earlier ones read differently: a deletion or a redaction.
pub(super) fn epoch(tip: &Tip) -> Position {
    tip.marks.floor.max(tip.marks.redaction)
}

/// Whether a conversation is there, and how far it has come. It reads no event of a living one, so a page can poll it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Standing {
    conversation_id: ConversationId,
}

#[derive(Debug, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Presence {
    Absent,
    Live { first: Position, position: Position, head: Head, epoch: Position },
    Deleted { position: Position, head: Head, time: Timestamp },
    Erased { position: Position, head: Head, time: Timestamp, reason: Option<String> },
}

impl Operation for Standing {
    type Output = Presence;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Presence, ApiError> {
        let chat = store.conversation(&self.conversation_id)?;
        let Some(tip) = store.scoped(|engine| engine.log.tip(chat.whole_id()))? else {
            return Ok(Presence::Absent);
        };
        let position = tip.end.position;
        let head = tip.end.head;
        let time = tip.stamp.recorded_at;
        if tip.is_live() {
            return Ok(Presence::Live { first: tip.floor().next(), position, head, epoch: epoch(&tip) });
        }
        if !tip.is_erased() {
            return Ok(Presence::Deleted { position, head, time });
        }
        let reason = chat.event_at(position)?.and_then(|tombstone| match tombstone.event.body() {
            Body::Erased(erased) => erased.reason.clone(),
            _ => None,
        });
        Ok(Presence::Erased { position, head, time, reason })
    }
}

/// The conversations that came from one: its forks, and those whose `parent` label names it.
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
            if row.damage.is_none() && !is_listed {
                relatives.push(Relative {
                    conversation_id: row.conversation_id,
                    title: row.title,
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
        if let Origin::Fork { parent, position } = &tip.origin
            && *parent == of
            && tip.is_live()
            // A fork that was deleted and used again no longer shows anything of its parent.
            && tip.marks.floor <= *position
        {
            store.scope.shorten(&mut conversation_id);
            // A fork has its parent's title unless it was given one, so its ID tells more.
            forks.push(Relative { conversation_id, title: None, forked_at: Some(*position) });
        }
    }
    Ok(forks)
}
