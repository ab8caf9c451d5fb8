//! The handle on one conversation, with a file for each thing that is done to it.
//!
//! | To | Files |
//! |---|---|
//! | Append | `handle.rs`, and `checked.rs` for an event that depends on what is stored |
//! | Read | `transcript.rs`, `context.rs`, `items.rs`, `records.rs`, `pass.rs`, `follow.rs` |
//! | Edit | `edit.rs`, `fork.rs` |
//! | Keep calls and state | `calls.rs`, `state.rs` |
//! | Remember what was read | `chosen.rs`, `memo.rs` |

pub(super) mod calls;
pub(super) mod checked;
mod chosen;
mod context;
mod edit;
pub(super) mod follow;
mod fork;
mod handle;
pub(super) mod items;
mod memo;
mod pass;
pub(super) mod records;
pub(super) mod state;
pub(super) mod transcript;

pub use self::handle::Conversation;
pub(super) use self::handle::{Extent, or_nothing};
