//! opencode 2, converted into the `session.next.*` events of version 1, which say the same in other words.
//!
//! Version 2 keeps no event log. So a session comes either as a live capture, with its deltas (`live.rs`), or as its
//! finished messages in an export or the database (`messages.rs`). Both give a message the ID that opencode gave it,
//! by which `merge.rs` fits an import to what is stored, and `stored.rs` a capture.

mod held;
mod live;
mod merge;
mod messages;
mod shapes;
mod stored;

pub(in crate::import) use self::live::Live;
pub(in crate::import) use self::merge::merge;
pub(super) use self::messages::convert;
pub(crate) use self::stored::submit_with_forks;
