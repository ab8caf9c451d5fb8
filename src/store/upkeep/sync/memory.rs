//! How far the last sync came. It lies among the copy's views, and without it the next sync compares every end.

use std::collections::BTreeSet;

use bincode::{Decode, Encode};
use xxhash_rust::xxh3::xxh3_64;

use super::Pair;
use crate::error::Result;
use crate::event::ConversationId;
use crate::log::StoreId;
use crate::log::bytes::FileKind;
use crate::views::feed::Cursor;

const KIND: FileKind = FileKind { magic: *b"CHATLSYN", version: 1 };

/// As of the two cursors, the copy has each of the source's conversations, unless that has diverged.
#[derive(Clone, PartialEq, Eq, Encode, Decode)]
pub(super) struct Memory {
    dest_id: StoreId,
    pub source: Cursor,
    pub dest: Cursor,
    pub diverged: BTreeSet<ConversationId>,
}

fn file_name(pair: Pair<'_>) -> String {
    format!("sync-{}-{:016x}", pair.source.log.id(), xxh3_64(pair.scope.prefix().as_bytes()))
}

impl Memory {
    pub fn new(pair: Pair<'_>) -> Result<Self> {
        Ok(Self {
            dest_id: pair.dest.log.id(),
            source: Cursor::default(),
            dest: Cursor::at_end(&*pair.dest.log, pair.scope.prefix())?,
            diverged: BTreeSet::new(),
        })
    }

    pub fn recall(pair: Pair<'_>) -> Option<Self> {
        let memory: Self = KIND.unwrap(&pair.dest.views.read_file(&file_name(pair)).ok()?)?;
        (memory.dest_id == pair.dest.log.id()).then_some(memory)
    }

    pub fn keep(&self, pair: Pair<'_>) {
        // Without it, the next sync only takes longer.
        let _ = pair.dest.views.write_file(&file_name(pair), &KIND.wrap(self));
    }
}
