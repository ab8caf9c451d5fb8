//! Messages in other programs' formats, and the one neutral form in which the rest of the crate sees them.
//!
//! ```text
//!                 Format::read                      context/                Target::write
//! a message's JSON ----------> ParsedMessage ... windows and pairs ... Turns -----------> a request's history
//! ```
//!
//! Each format has a folder, which implements `Format`: how to recognize it, read it, count its usage, assemble
//! its stream and write it. [`Provider`] lists the formats, and no other code tells one from another. To add a
//! format, add its folder and its name there.
//!
//! Two rules hold for all of them:
//!
//! - **Take generously.** What a real server or SDK produced is read, even off its specification. A reader may
//!   become more lenient and never stricter, since stored events must stay valid.
//! - **Give back what was accepted.** The neutral form keeps the JSON that each part came from. A writer sends that
//!   for a message of its own format, and changes it only where there is evidence of a refusal.

mod ai_sdk;
mod anthropic;
mod approval;
mod assembler;
mod assembly;
mod cache_markers;
mod content;
mod file;
mod format;
mod gemini;
mod growing;
mod limits;
mod lost_fields;
mod neutral;
mod openai;
mod piece;
mod provider;
mod repairs;
mod response;
mod responses;
mod target;
mod unread_streams;
mod usage;

pub use approval::{Approval, ApprovalStatus};
pub(crate) use assembler::{Ending, LastMessage, Update, WholeCall, WholeResult, made_up_id};
pub(crate) use assembly::{Assembled, Assembly, END_OF_STREAM};
pub(crate) use cache_markers::without_cache_markers;
pub use file::{Attachment, ToolOutput};
pub(crate) use limits::{FileSize, RequestLimits};
pub(crate) use neutral::{Block, BlockKind, Call, CallResult, Input, Note, ParsedMessage, Placement, Role};
pub use openai::Host;
pub(crate) use piece::{is_blank, keep_addresses};
pub use provider::Provider;
pub use repairs::RepairKind;
pub(crate) use repairs::{Provenance, RepairNote, Repairs};
pub(crate) use target::{Answer, NameRule, RecordedServerCall, Target, ThinkingState, Turn, WrittenHistory};
#[cfg(feature = "tokio")]
pub(crate) use unread_streams::refusal_of_unread_stream;
pub use usage::Tokens;
pub(crate) use usage::{Amount, numeral};
