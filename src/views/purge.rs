//! Taking what was erased, deleted or redacted out of this machine's views.
//!
//! A log that machines share cannot know what each has purged, so the views remember that themselves, in the file
//! `removals`. If it is lost, all is purged again.

use std::collections::{HashMap, HashSet};
use std::io::ErrorKind;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::conversation::IndexCache;
use super::directory::Views;
use super::store_wide::StoreWideViews;
use crate::error::{At, Error, Result};
use crate::event::{ConversationId, Position};
use crate::fs::unless;
use crate::log::bytes::FileKind;
use crate::log::{History, Link, Removals, Tip};

const FILE_NAME: &str = "removals";
const KIND: FileKind = FileKind { magic: *b"CHATLREM", version: 1 };

#[derive(Default, Encode, Decode)]
struct Memory {
    /// That of the log's removals.
    fingerprint: u64,
    /// Where each conversation ended when it was last purged, by a hash of its ID.
    ends: HashMap<u64, Link>,
}

/// The log's unfinished removals, and those of them that the views have not seen.
pub(crate) struct Purge {
    pub removals: Removals,
    pub due: HashSet<ConversationId>,
    /// Whether an erasure or a redaction is among those. Only deletions may wait.
    pub is_urgent: bool,
}

fn key(conversation: &ConversationId) -> u64 {
    xxh3_64(conversation.as_str().as_bytes())
}

impl Purge {
    /// `None` if nothing is left to do, in the views or in the log.
    pub fn plan(views: &Views) -> Result<Option<Self>> {
        let memory: Memory =
            views.read_file(FILE_NAME).ok().and_then(|it| KIND.unwrap(&it)).unwrap_or_default();
        let Some(removals) = views.log.removals(memory.fingerprint)? else { return Ok(None) };
        let mut due = HashSet::new();
        let mut is_urgent = false;
        for (conversation, tip) in &removals.tips {
            let purged = match memory.ends.get(&key(conversation)) {
                Some(end) if has_passed(views, conversation, tip, *end)? => end.position,
                _ => Position::ZERO,
            };
            if tip.last_removal().max(tip.marks.floor) > purged {
                due.insert(conversation.clone());
                is_urgent |= tip.last_removal() > purged;
            }
        }
        Ok(Some(Self { removals, due, is_urgent }))
    }

    /// It is durable on return. Other conversations keep their checkpoints.
    pub fn run(&self, views: &Views, indexes: &IndexCache, store_wide: &StoreWideViews) -> Result<()> {
        if self.due.is_empty() {
            return Ok(());
        }
        self.due.iter().for_each(|conversation| indexes.forget(conversation));
        views.clear_caches();
        // Whoever makes the directory from now on looks at the log afterwards, and so sees the removals.
        if unless(ErrorKind::NotFound, views.fs.revision(&views.dir)).at(&views.dir)?.is_none() {
            return Ok(());
        }
        views.remove_checkpoints(&self.due)?;
        store_wide.scrub(&self.removals.tips)
    }

    /// To be called once the log has done its part too, since the same removals are not planned again.
    pub fn remember(self, views: &Views) {
        let ends =
            self.removals.tips.iter().map(|(conversation, tip)| (key(conversation), tip.end)).collect();
        let memory = Memory { fingerprint: self.removals.fingerprint, ends };
        // Without it, the next purge only takes longer.
        let _ = views.write_file(FILE_NAME, &KIND.wrap(&memory));
    }
}

/// Whether the chain still passes through a link. After a restore, the same position may have another removal.
fn has_passed(views: &Views, conversation: &ConversationId, tip: &Tip, link: Link) -> Result<bool> {
    match History::at_tip(&views.log, conversation, tip.clone()).contains(link) {
        Err(Error::Damaged(_) | Error::Erased(_) | Error::NotFound(_)) => Ok(false),
        passed => passed,
    }
}
