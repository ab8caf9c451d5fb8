//! What has changed in a whole store, and what must be forgotten.
//!
//! Everything that spans the store learns that here: the catalog, search, `sync`, `changes`, and through that
//! `tables`. The feed only names conversations, each with its tip and with how much of it the consumer has. The consumer
//! reads the lines itself.
//!
//! A consumer that is far behind gets them in [batches](Batch), in the order of their IDs, while writers go on. Its
//! [`Cursor`] then has two moments:
//!
//! ```text
//! ID          a   b   c   d | e   f | g   h   i
//! cursor      as of `front` | as of `since`
//! batch           b           e   f                 the next few, and those before them that have changed again
//! cursor      as of now             | as of `since`
//! ```
//!
//! So the consumer never holds anything that is newer than its cursor. That matters once the log has gone back, after
//! a restore or a failover: if it still has all that the cursor saw, it has all that the consumer holds. Otherwise the
//! cursor is refused, since nobody can name the conversations that the log has lost.

mod batch;
mod cursor;
mod meter;
mod view;

pub(crate) use self::batch::Batch;
pub use self::batch::ResetReason;
pub(crate) use self::cursor::Cursor;
pub(crate) use self::meter::Meter;
pub(super) use self::view::{Fault, Reading, Seen, covers, read_one, since};
