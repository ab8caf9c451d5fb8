//! Whether conversations have changed or gone. A page polls these, so they read no event unless there is news.

use serde::{Deserialize, Serialize};

use crate::api::{ApiError, Operation, Workload};
use crate::log::{History, Link, Tip};
use crate::{Body, ConversationId, Head, Position, Store, Timestamp};

/// The last position after which earlier ones read differently: a deletion or a redaction.
pub(super) fn epoch(tip: &Tip) -> Position {
    tip.marks.floor.max(tip.marks.redaction)
}

/// Whether a conversation is there, and how far it has come.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Standing {
    conversation_id: ConversationId,
    /// Where the page last saw it end.
    position: Option<u64>,
    head: Option<Head>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "state", rename_all = "lowercase", rename_all_fields = "camelCase")]
pub enum Presence {
    Absent,
    Live {
        first: Position,
        position: Position,
        head: Head,
        epoch: Position,
        /// Whether its chain does not pass through what the page saw, though no removal explains that.
        is_replaced: bool,
    },
    Deleted(Tombstone),
    Erased(Tombstone),
}

#[derive(Debug, Serialize)]
pub struct Tombstone {
    position: Position,
    head: Head,
    time: Timestamp,
    reason: Option<String>,
    by: Option<String>,
}

impl Operation for Standing {
    type Output = Presence;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Presence, ApiError> {
        let chat = store.conversation(&self.conversation_id)?;
        let history = store.scoped(|engine| History::open(&engine.log, chat.whole_id()))?;
        let Some(mut history) = history else { return Ok(Presence::Absent) };
        let tip = history.tip.clone();
        let Link { position, head } = tip.end;
        if tip.is_live() {
            let seen =
                self.position.zip(self.head).map(|(position, head)| Link { position: position.into(), head });
            let is_replaced = match seen.filter(|seen| seen.position > tip.floor()) {
                Some(seen) => !history.contains(seen).map_err(chat.own_error())?,
                None => false,
            };
            return Ok(Presence::Live {
                first: tip.floor().next(),
                position,
                head,
                epoch: epoch(&tip),
                is_replaced,
            });
        }
        let tombstone = |reason, by| Tombstone { position, head, time: tip.stamp.recorded_at, reason, by };
        Ok(match history.record(position, position).map_err(chat.own_error())?.event.body() {
            Body::Erased(erased) => Presence::Erased(tombstone(erased.reason.clone(), erased.by.clone())),
            Body::Deleted(deleted) => Presence::Deleted(tombstone(None, deleted.by.clone())),
            _ => return Err(ApiError::internal("a conversation with no events ends in no tombstone")),
        })
    }
}

/// The last positions of some conversations. Each removal moves one, so the list learns at once that it must change.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ListEnds {
    #[serde(rename = "id")]
    ids: Vec<ConversationId>,
}

impl Operation for ListEnds {
    type Output = Vec<Position>;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<Vec<Position>, ApiError> {
        let ids = store.whole_ids(&self.ids)?;
        let ends = store.scoped(|engine| engine.log.ends(&Vec::from_iter(&ids)))?;
        Ok(ends.into_iter().map(|end| end.position).collect())
    }
}
