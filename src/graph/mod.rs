//! Keeps a transcript in step with a list of messages that a framework rewrites, in both directions.
//!
//! The list is what the model gets, and graphs trim and summarize it. The transcript is what was said. So a checkpoint's
//! list is compared with its parent's, and each kind of change has its own effect:
//!
//! ```text
//! parent's list   new list       the change            the transcript
//! q1 a1           q1 a1 q2       a message is added    gets q2
//! q1 a1 q2        a1 q2          it is trimmed         keeps q1
//! q1 a1 q2        summary q2     it is summarized      keeps all, and gets a compaction
//! q1 a1 q2        q1 a1          its end is undone     hides q2
//! q1 a1 q2        q1 A1 q2       a message is edited   hides a1 and q2, and gets A1 and q2
//! ```
//!
//! A parent that is not the latest checkpoint first hides what came after it.
//!
//! The framework's own messages are its adapter's business, which stores each once under a *number*; see `pools.rs`.
//! A list is its numbers, and the adapter is asked to describe only those that a comparison needs. The state's key
//! `graph/shown` has the number for each item of the transcript. It is written behind the items, so whatever changes them
//! later is somebody else's edit, which `edits.rs` carries into the list. `follow.rs` goes the other way.
//!
//! Nothing here writes. The adapter stores the events with its checkpoint, if the conversation has not moved on.

mod edits;
mod follow;
mod numbers;
mod pools;

pub(crate) use self::edits::Edited;
pub(crate) use self::follow::{Change, Outcome};
pub(crate) use self::numbers::Numbers;
pub(crate) use self::pools::Pooled;
use crate::error::Result;
use crate::event::Position;
use crate::json::Doc;
use crate::store::{Conversation, Item};
use crate::views::KeyRange;

const SHOWN: &str = "graph/shown";
/// In the place of a number, for an item that is in no list, such as a compaction.
const UNLISTED: i64 = -1;
/// How the ID begins of a message that an adapter shows until its framework saves it. All here passes over those.
const DRAFT_PREFIX: &str = "draft_";

/// One thread's transcript, for one read or one write.
pub(crate) struct Mirror<'a> {
    chat: &'a Conversation,
    shown: Vec<i64>,
    /// Where the two were last brought into step, or 0.
    position: Position,
}

impl<'a> Mirror<'a> {
    pub fn read(chat: &'a Conversation) -> Result<Self> {
        let mut mirror = Self { chat, shown: Vec::new(), position: Position::ZERO };
        if chat.position()? > Position::ZERO
            && let Some(entry) = chat.state_entries(&KeyRange::only(SHOWN), 1)?.pop()
        {
            mirror.shown = Numbers::of(&entry.value)?.0;
            mirror.position = entry.position;
        }
        Ok(mirror)
    }
}

/// The last items that are no drafts.
fn last_saved_items(chat: &Conversation, count: usize) -> Result<Vec<Item>> {
    let mut asked = count;
    loop {
        let mut items = chat.items().last(asked)?;
        let has_all = items.len() < asked;
        items.retain(|item| !is_draft(item));
        if has_all || items.len() >= count {
            return Ok(items.split_off(items.len().saturating_sub(count)));
        }
        asked = asked.saturating_mul(2);
    }
}

fn is_draft(item: &Item) -> bool {
    let has_its_id = |doc: Doc<'_>| doc.root().text("id").is_some_and(|id| id.starts_with(DRAFT_PREFIX));
    item.format == "draft"
        || item.format == "transcript" && Doc::parse_stored(item.value.as_str()).is_ok_and(has_its_id)
}
