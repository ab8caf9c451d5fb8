//! opencode 2, converted into the `session.next.*` events of version 1, which say the same in other words.
//!
//! Version 2 keeps no event log. So a session comes either as a live capture, with its deltas (`live.rs`), or as its
//! finished messages in an export or the database (`messages.rs`). Both give a message the ID that opencode gave it,
//! which is how `stored.rs` keeps an import and a capture from repeating each other.

mod live;
mod messages;
mod shapes;
mod stored;

pub(in crate::import) use self::live::Live;
pub(super) use self::messages::convert;
pub(in crate::import) use self::stored::only_new;
pub(crate) use self::stored::submit_with_forks;
