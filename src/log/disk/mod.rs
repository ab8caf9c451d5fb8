//! The log in a directory, which several processes may share. `docs/format.md` gives the bytes.
//!
//! ```text
//!  commits ──▶ open segment ──freeze──▶ frozen segment ──seal──▶ sealed segments ──merge──▶ fewer, larger ones
//!              ╰──── active: frames, as they came ────╯          ╰─── sorted by conversation, compressed ───╯
//! ```
//!
//! A *frame* holds one sync's worth of lines, for any number of conversations. The *manifest* lists the segments that
//! make up the log, and is replaced by a rename, so every change of shape is atomic. Bytes that the manifest leads
//! to never change: what is to go is first left out of a new segment or an amendment, and only then destroyed.
//!
//! | Module | Holds the protocol for |
//! |---|---|
//! | [`writer`] | committing, and replacing the manifest |
//! | [`reader`] | catching up with other processes, mostly with no lock |
//! | [`watermark`] | telling all processes how far the open segment is durable |
//! | [`active`] | telling a torn write from damage |
//! | [`delta`] | telling what has committed since a moment, and whether the log was restored meanwhile |
//! | [`maintenance`] | sealing, merging and migrating |
//! | [`freeing`], [`amend`] | taking out what was erased, deleted or redacted |
//! | [`keys`] | changing an encrypted store's keys |
//!
//! A thread takes locks in this order: `maintenance.lock`, the writer's state, `write.lock`, the reader's `loading`,
//! the index, a cache.

mod active;
mod amend;
mod aside;
mod backup;
mod delta;
mod directory;
mod entry;
mod frame;
mod freeing;
mod index;
mod job;
mod keys;
mod layout;
mod log;
mod maintenance;
mod manifest;
mod merge;
mod packer;
mod reader;
mod removal;
mod rewrite;
mod salvage_scan;
mod sealed;
mod sealer;
mod segment;
mod settings;
mod survey;
mod transaction;
mod watch;
mod watermark;
mod writer;

pub(crate) use self::aside::AsideFile;
pub(crate) use self::log::Disk;
pub(crate) use self::salvage_scan::{FoundBlock, SalvageScan};
pub(crate) use self::settings::Settings;
