//! Histories that are trees, and that change: coding agents' sessions, and the conversations of chat products.
//!
//! These are not lists of messages. They grow between imports, a later message can take back earlier ones, and a
//! program may rewrite one in place. So an import does not convert messages one by one. It has three steps:
//!
//! 1. A reader (in `agents/` or `exports/`) builds a [`Session`]: a tree of entries, one for each message, with the
//!    branch that is live.
//! 2. `stored.rs` replays what earlier imports wrote to the conversation: which entries it has, and which it shows.
//! 3. `sync.rs` appends the difference, loading only the entries that it needs. Where the conversation shows another
//!    branch than the live one, it rewinds to where they part.
//!
//! An entry's ID is a hash of its own key and its parent's ID, so it names a message together with all before it. A
//! reply that has gained a block is therefore a new entry, which takes the place of the old by a rewind, and nothing
//! ever conflicts.

mod session;
mod stored;
mod sync;
mod tracker;

pub(super) use self::session::{
    Content, Entry, Key, Loaded, Loader, Session, Speech, excess, hash, text_of, time_in,
};
pub(super) use self::sync::{Synced, sync, sync_with_subagents};
pub(super) use self::tracker::Tracker;
