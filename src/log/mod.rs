//! The evidence: ordered, hash-chained lines for each conversation, on disk or in PostgreSQL.
//!
//! The log knows no event family and no view, and never calls back into the store. All that it has to provide for
//! writing is *compare-and-append*: add these lines if the conversation's chain still ends at this position and this
//! head. That one condition makes threads, processes and machines safe. The head is part of it because a log can go
//! back, after a failover or a restore, and then a position alone names no history.

mod append;
mod block;
pub(crate) mod bytes;
mod cache;
mod chain;
mod delta;
pub(crate) mod disk;
mod history;
mod interface;
mod lines;
mod migrate;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
mod retention;
#[cfg(target_arch = "x86_64")]
mod sha256_lanes;

pub(crate) use append::{Append, Piece};
pub(crate) use block::decompress;
#[cfg(fuzzing)]
pub(crate) use block::fuzz as fuzz_codecs;
pub(crate) use cache::{ByBytes, Cache, Weighted};
pub(crate) use chain::{Commit, Digest, Link, Marks, Origin, Stamp, StoreId, Tip};
pub(crate) use delta::{Changed, Delta, DeltaQuery, Moment};
pub(crate) use history::History;
pub(crate) use interface::{
    Changes, Conflict, Log, Progress, Removals, Substitute, Substitutes, Tips, Transaction, Visit, Wait,
    Warn, Watch,
};
pub(crate) use lines::Lines;
pub(crate) use retention::{Need, Retention, needs, orphaned_forks, unshown_lines};
