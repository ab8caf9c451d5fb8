//! The conversations that the last audit found damaged, in the file `damaged`.
//!
//! The catalog reads a conversation once, so it knows nothing of damage that comes later. An audit reads all, and
//! leaves here what it found, for lists to mark. The file holds hashes of IDs and positions, and so no user's text.

use std::collections::BTreeMap;

use xxhash_rust::xxh3::xxh3_64;

use super::directory::Views;
use super::listing::Listing;
use crate::error::Result;
use crate::event::{ConversationId, Position};
use crate::log::Tip;
use crate::log::bytes::FileKind;

const FILE_NAME: &str = "damaged";
const KIND: FileKind = FileKind { magic: *b"CHATLDMG", version: 1 };

/// Where each ended when it was audited, by a hash of its ID.
type Damaged = BTreeMap<u64, Position>;

fn key(conversation: &ConversationId) -> u64 {
    xxh3_64(conversation.as_str().as_bytes())
}

impl Views {
    fn damaged(&self) -> Damaged {
        self.read_file(FILE_NAME).ok().and_then(|bytes| KIND.unwrap(&bytes)).unwrap_or_default()
    }

    /// Takes each conversation that was audited, and whether it is damaged. It writes only if that is news.
    pub fn note_audited<'a>(&self, audited: impl Iterator<Item = (&'a ConversationId, &'a Tip, bool)>) {
        let before = self.damaged();
        let mut damaged = before.clone();
        for (conversation, tip, is_damaged) in audited {
            if is_damaged {
                damaged.insert(key(conversation), tip.end.position);
            } else {
                damaged.remove(&key(conversation));
            }
        }
        if damaged != before {
            // The audit's own report has it all, and may be of a store that cannot be written.
            let _ = self.write_file(FILE_NAME, &KIND.wrap(&damaged));
        }
    }

    pub(super) fn mark_damaged(&self, listings: &mut [Listing]) -> Result<()> {
        let damaged = self.damaged();
        for listing in listings.iter_mut().filter(|listing| listing.damage.is_none()) {
            let id = &listing.conversation_id;
            // A deletion takes the damage with it.
            if let Some(audited) = damaged.get(&key(id))
                && self.log.tip(id)?.is_some_and(|tip| tip.floor() < *audited)
            {
                listing.damage = Some(format!("the last audit found `{id}` damaged"));
            }
        }
        Ok(())
    }
}
