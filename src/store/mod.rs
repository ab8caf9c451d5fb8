//! The public handles, and all that takes both the log and the views.
//!
//! Each row uses only those above it.
//!
//! | Module | Holds |
//! |---|---|
//! | `options`, `pending`, `mode`, `place`, `reading` | How a store is opened, and how its calls answer |
//! | `engine/` | Committing, and the threads of an open store |
//! | `conversation/` | Reading, editing, forking and following one conversation |
//! | `handle`, `scoping` | The [`Store`], and narrowing it to a scope |
//! | `choice` | Which conversations a removal or an export means |
//! | `changes/` | The feed of all conversations |
//! | `record/` | Recording runs and streams |
//! | `remove/` | Deleting, erasing and redacting |
//! | `upkeep/`, `search` | Jobs on the whole store |
//! | `open`, `connect` | Putting the parts together, on disk or in PostgreSQL |

mod changes;
mod choice;
#[cfg(feature = "postgres")]
mod connect;
mod conversation;
mod engine;
mod handle;
mod mode;
mod open;
mod options;
mod pending;
mod place;
#[cfg(feature = "tokio")]
mod reading;
mod record;
mod remove;
mod scoping;
#[cfg(feature = "search")]
mod search;
mod upkeep;

pub(crate) use changes::RawChange;
pub use changes::{Change, Changes, Watch};
pub(crate) use choice::Choice;
pub use conversation::Conversation;
pub use conversation::calls::{Call, CallRef, OpenCall};
pub use conversation::follow::Follow;
pub use conversation::items::{Item, Items};
pub(crate) use conversation::records::Runs;
pub use conversation::state::{State, StateEntry};
pub use conversation::transcript::Pages;
pub use engine::commit::{Expect, OnRefusal};
pub use handle::Store;
#[cfg(feature = "tokio")]
pub use mode::Async;
pub use mode::{Blocking, Mode};
pub use options::Options;
pub use pending::Pending;
pub use record::{LiveReply, OpenRun, Run, StreamRecorder, StreamedCall, StreamedReply};
pub use remove::{Erasure, Expiry, Redact, RedactionReport};
pub use upkeep::{Anchor, Audit, ConversationSize, Problem, Proof, Report, Stats, SyncReport};
