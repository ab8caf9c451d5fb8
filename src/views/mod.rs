//! Disposable state, under `views/`: checkpoints, each conversation's index, and the catalog.
//!
//! All of it is checksummed and tied to the log's chain. What is missing, damaged or stale is made again from the
//! log, so deleting the directory at any moment changes no answer, and failing to write to it fails no call.

mod catalog;
mod checkpoint;
mod conversation;
mod damaged;
mod directory;
pub(crate) mod feed;
mod listing;
mod memo;
mod pass;
mod projections;
mod purge;
mod rekeying;
#[cfg(feature = "search")]
mod search;
mod search_files;
mod snapshots;
mod store_wide;

pub(crate) use self::catalog::CatalogHome;
pub(crate) use self::conversation::{
    ConversationIndex, FamilySpan, FamilySpans, IndexCache, IndexError, IndexGuard, KeyRange, PageQuery,
    PartSource, SetKey, Tail, Tails, build,
};
pub(crate) use self::directory::Views;
pub use self::feed::ResetReason;
pub use self::listing::{Listing, Query};
pub(crate) use self::pass::Pass;
pub(crate) use self::purge::Purge;
pub(crate) use self::rekeying::drop_views_of_older_keys;
#[cfg(feature = "search")]
pub use self::search::{Hit, Search};
#[cfg(feature = "cli")]
pub(crate) use self::search::{Spot, Spotter};
pub(crate) use self::snapshots::Snapshots;
pub(crate) use self::store_wide::StoreWideViews;
