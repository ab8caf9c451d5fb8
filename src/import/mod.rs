//! Files of events, and other programs' histories, as events.
//!
//! There are two ways in. [`Import`] turns one input into events and touches no store. `Store::import`, in `files/`,
//! takes files and folders, finds their formats and stores them. It also reads the coding agents' files and the
//! chat products' exports, which cannot be converted without knowing what the store holds.
//!
//! | Here | Job |
//! |---|---|
//! | `values.rs`, `scan.rs` | Cut a stream into JSON values, however it was saved. |
//! | `events.rs`, `histories.rs`, `anchors.rs`, `chunks.rs`, `opencode/` | Make something of those values. |
//! | `agents/`, `exports/` | Read Claude Code's and Codex's files, and ChatGPT's and claude.ai's exports, into trees. |
//! | `sessions/` | Brings a conversation up to date with such a tree. |
//! | `mirror.rs` | Does that again and again for the lines that Claude's Agent SDK saves. |
//! | `foreign.rs` | Names the formats that are not read. |
//! | `emit.rs` | Writes the `session` events that several of them convert into. |
//! | `writer.rs`, `report.rs`, `omissions.rs`, `progress.rs` | Commit an import's events, and count what becomes of them. |

mod agents;
mod anchors;
mod chunks;
mod emit;
mod events;
mod exports;
mod files;
mod foreign;
mod histories;
mod mirror;
mod omissions;
mod opencode;
mod place;
mod progress;
mod reader;
mod report;
mod scan;
mod sessions;
mod source;
mod values;
mod writer;

pub(crate) use self::chunks::read_chunks;
pub(crate) use self::events::read_batch;
pub use self::files::{ImportFormat, ImportOptions};
pub(crate) use self::mirror::show_claude_code;
pub(crate) use self::opencode::v2::submit_with_forks;
pub use self::place::Place;
pub use self::reader::Import;
pub use self::report::ImportReport;
