//! A conversation's index: what appending needs to know, and where each event and message is.
//!
//! An index cuts the conversation's positions into *chunks*. The newest is in memory, and the others are in files:
//!
//! ```text
//! positions   1 ........................ 40,000 ..... 50,000 .. 52,000
//!             |          file            |   file     | memory |
//! ```
//!
//! For its positions, a chunk has the hashes or times of the event IDs, the ops by which messages of the transcript are
//! found, the spans of the family keys, and the changes to the application's keys. A file also has the state of the
//! rules at its end, so the index can be restored at the end of any file, which a fork needs. The checkpoint only lists
//! the files, with their checksums.
//!
//! Writing a checkpoint turns the chunk in memory into a file. Older files are merged like the digits of a counter,
//! so there are few, and the bytes written for them grow about linearly with the log. Between checkpoints a file may
//! exist only as bytes in memory, which the indexes of many forks then share.
//!
//! Files may vanish at any moment: another process has merged them, or somebody has deleted `views/`. A read then
//! gives [`IndexError::LostChunk`], and the index is loaded again with less trust in what is stored.

mod build;
mod cache;
mod chunk;
mod chunk_file;
mod highest;
mod id_times;
mod index;
mod key_pages;
mod key_reader;
mod keys;
mod message_pages;
mod messages;
mod part;
mod span;
mod tail;
mod verify;

pub(crate) use build::build;
pub(crate) use cache::{IndexCache, IndexGuard};
pub(crate) use index::{ConversationIndex, IndexError};
pub(crate) use keys::{KeyRange, SetKey};
pub(crate) use part::PartSource;
pub(crate) use span::{FamilySpan, FamilySpans};
pub(crate) use tail::{PageQuery, Tail, Tails};
