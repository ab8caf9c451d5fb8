//! The message index, by which a store builds a few messages of a long conversation from their own events.
//!
//! The index is the conversation's [`MessageOps`]. A reader routes only the newest of them, into an [`Outline`], and
//! takes more only if that does not answer its question. Two things let it do without the older ops:
//!
//! - The store can tell whether an older op introduced a key. If none did, an op that refers to the key does the
//!   same as it would in a full replay. If one may have, the outline starts afresh behind that op's event.
//! - An [`Overview`], saved with the index, has the little that is wanted from the far past: how many messages
//!   there are, and where the system prompt, the title and the last compaction are.
//!
//! A [`Selection`] then names the positions to read, and builds the chosen messages from those records.
//!
//! Say that a reader wants the last two messages, and is first given the ops from position 900 on:
//!
//! ```text
//! position   900        901           902         903       904..950     951
//! op         Write(a)   HideFrom(x)   Write(b)    Open(c)   Delta(c)     Settle(k)
//! ```
//!
//! At 901 the router does not know `x`. If the store says that no earlier op introduced it, the rewind did nothing.
//! Otherwise it may have hidden `a`, and the outline starts afresh at 902. Either way it has `b` and `c`, and the
//! reader reads positions 902 to 950. The result at 951 finds no call here, so it belongs to no message on this page.
//! A reader that wanted three messages could be told `None`, and would try again with twice as many ops.

mod deltas;
mod open_calls;
mod ops;
mod overview;
mod queries;
mod selection;
mod stretch;
mod versions;

pub(crate) use open_calls::OpenMessages;
pub(crate) use ops::MessageOps;
pub(crate) use overview::{CompactionMark, Landmark, Last, NeedsEarlierOps, Overview, Past};
pub(crate) use queries::ItemPage;
pub(crate) use selection::Selection;
pub(crate) use stretch::Outline;

#[cfg(test)]
mod tests;
