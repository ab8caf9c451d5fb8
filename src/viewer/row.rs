//! What the list shows of a conversation, and where that belongs among the others.

use serde::Serialize;

use super::excerpt::short;
use crate::log::{Origin, Tip};
use crate::{ConversationId, Listing, Result, Store};

const MOST_LABELS: usize = 32;

#[derive(Clone, Debug, Serialize)]
pub(super) struct Row {
    #[serde(flatten)]
    pub listing: Listing,
    pub parent: Option<Parent>,
}

/// The conversation that another came from. It may be gone.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Parent {
    pub id: ConversationId,
    /// Otherwise the label `parent` names it, as that of a subagent does.
    pub is_forked: bool,
}

impl Row {
    pub fn new(store: &Store, mut listing: Listing) -> Result<Self> {
        // A fork inherits the label, which then names its parent's parent.
        let whole_id = store.scope.whole(&listing.conversation_id)?;
        let tip = store.scoped(|engine| engine.log.tip(&whole_id))?;
        let forked = tip.and_then(|tip| store.scope.relative(forked_from(&tip)?));
        let labelled = || Some(Parent { id: listing.labels.get("parent")?.parse().ok()?, is_forked: false });
        let parent = forked.map(|id| Parent { id, is_forked: true }).or_else(labelled);

        listing.labels.remove("title");
        let mut others = 0..MOST_LABELS;
        let is_placed = |key: &str| ["directory", "project", "source"].contains(&key);
        listing.labels.retain(|key, _| is_placed(key) || others.next().is_some());
        for text in listing.labels.values_mut().chain(&mut listing.title) {
            text.truncate(short(text).len());
        }
        Ok(Self { listing, parent })
    }

    /// `None` unless the conversation has events to show.
    pub fn of(store: &Store, id: &ConversationId) -> Result<Option<Self>> {
        // What was typed, or stands in a label, may be too long for an ID of the scope.
        if store.scope.whole(id).is_err() {
            return Ok(None);
        }
        store.listing(id)?.map(|listing| Self::new(store, listing)).transpose()
    }

    pub fn id(&self) -> &ConversationId {
        &self.listing.conversation_id
    }
}

/// A fork that was deleted and used again no longer shows anything of its parent.
pub(super) fn forked_from(tip: &Tip) -> Option<&ConversationId> {
    match &tip.origin {
        Origin::Fork { parent, position } if tip.is_live() && tip.marks.floor <= *position => Some(parent),
        _ => None,
    }
}
