//! All that knows the layout of an earlier format.
//!
//! A release writes one format. It migrates a store when it first opens it for writing, and earlier releases refuse the
//! store from then on. No line changes, so every head stays.
//!
//! | Log | An earlier format is | The migration | Is made atomic by |
//! |---|---|---|---|
//! | On disk | read through the decoders in [`disk`] | packs all segments into one, as a merge does | the manifest's rename |
//! | In PostgreSQL | not read | shuts earlier releases out, and copies the lines into blocks | dropping the old table, after the copy |

pub(super) mod disk;
#[cfg(feature = "postgres")]
pub(super) mod postgres;

/// The format that this release writes.
pub(super) const FORMAT: u32 = 3;
