//! An embedded, event-sourced store for AI conversations.
//!
//! chatledger stores the conversations of a chat application or an agent, and gives each one back as a request that is
//! ready to send to a model. Each write adds an *event* to the end of a conversation, and returns once the event would
//! survive a power loss. Only streamed text does not wait for the disk. Everything that you read is computed from the
//! events: the *transcript* for people, the *context* for a model, and any *projection* of your own.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! use chatledger::{Provider, Redaction, Store};
//! use serde_json::json;
//!
//! let chat = Store::open(dir.path())?.conversation("support-42")?;
//! chat.user("Where is my order?")?;
//! let run = chat.start_run("support-agent", "1.0.0")?;
//! let reply = run.message()?;
//! reply.text("Let me look.")?;
//! reply.tool_call("call_1", "find_order", json!({"id": 7}), Redaction::NotRequired)?;
//!
//! // Suppose that the process dies here, before the tool has a result. The next process closes the run.
//! chat.recover()?;
//! // The provider would refuse an unanswered call, so the context says that the call's outcome is unknown.
//! let context = chat.context(Provider::Anthropic)?;
//! assert_eq!((context.messages.len(), context.repairs.len()), (3, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The guides are in the package's `docs` folder. Start with `rust.md`; `concepts.md` defines each term.
//!
//! | To | Start at |
//! |---|---|
//! | Open a store | [`Store::open`], [`Options`] |
//! | Keep users apart | [`Store::scope`] |
//! | Store a message | [`Conversation::user`], [`Conversation::add`], [`Conversation::record`] |
//! | Get the next request to a model | [`Conversation::context`] |
//! | Show or list conversations | [`Conversation::transcript`], [`Conversation::follow`], [`Store::list`] |
//! | Record a provider's stream | [`Conversation::record_stream`], [`Run::stream`], [`StreamRecorder`] |
//! | Record a run by hand | [`Conversation::start_run`], [`Run`], [`LiveReply`] |
//! | Go on after a crash | [`Conversation::open_runs`], [`Conversation::resume_run`], [`Conversation::recover`] |
//! | Keep a framework's session | [`Conversation::items`], [`Conversation::pop`], [`Conversation::state`] |
//! | Approve or answer a call later | [`Conversation::open_calls`], [`Conversation::call`] |
//! | Edit, regenerate or branch | [`Conversation::rewind`], [`Conversation::replace`], [`Conversation::summarize`], [`Conversation::fork`] |
//! | Add events that were made elsewhere | [`Event`] and its [vocabulary](event), [`Store::append`], [`Conversation::append_batch`], [`Import`] |
//! | Bring in other programs' histories | [`Store::import`] |
//! | Compute a view of your own | [`Projection`], [`Conversation::project`] |
//! | Feed a warehouse or an index, or keep a copy | [`Store::changes`], [`Store::sync`], [`Watch`] |
//! | Remove a conversation or a secret | [`Store::delete`], [`Store::expire`], [`Store::erase`], [`Store::redact`] |
//! | Verify or back up a store | [`Audit`], [`Store::backup`] |
//! | Test events with no store | [`Lifecycle`], [`Transcript`], [`Context::of`] |
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `tokio` | Reads and writes that you await, and following as a `Stream`: `Conversation::to_async` |
//! | `postgres` | The same store in PostgreSQL: `Options::connect` |
//! | `search` | Finding messages by their words: `Store::search` |
//! | `tables` | The store as SQL tables, in a SQLite file: `Store::tables` |
//! | `encryption` | Stores that are encrypted at rest: [`Options::key`] |
//! | `opencode` | Importing opencode's SQLite database |
//! | `zip` | Importing the exports of ChatGPT and claude.ai without unpacking them |
//! | `cli` (default) | The `chatledger` binary, and all of the above |
//!
//! A library should depend on this one with `default-features = false`.

#![cfg_attr(
    not(test),
    warn(
        clippy::unwrap_used,
        clippy::expect_used,
        clippy::panic,
        clippy::print_stdout,
        clippy::print_stderr
    )
)]

#[doc(hidden)]
pub mod ai_sdk;
#[doc(hidden)]
pub mod api;
mod context;
mod encryption;
mod error;
pub mod event;
mod fs;
mod graph;
mod import;
mod json;
mod lifecycle;
mod log;
mod masking;
mod message;
mod monitor;
mod projection;
mod scope;
#[cfg(any(test, fuzzing))]
mod simulation;
mod store;
#[cfg(feature = "tables")]
mod tables;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod viewer;
mod views;

pub use context::{Context, ContextOptions, PendingCall, Repair, Thinking};
pub use encryption::EncryptionKey;
pub use error::{CursorFault, Damage, Doubt, Error, Result};
#[doc(inline)]
pub use event::{ConversationId, Event, EventId, Position, ProviderMessage, Record, Refusal, RefusalCode};
// These are documented in their module, so that the front page shows what a newcomer needs.
#[doc(hidden)]
pub use event::*;
pub use import::{Import, ImportFormat, ImportOptions, ImportReport, Place};
pub use json::{Json, Text};
pub use lifecycle::{Lifecycle, Outcome, Receipt};
pub use message::{Approval, ApprovalStatus, Attachment, Host, Provider, RepairKind, Tokens, ToolOutput};
pub use projection::{
    ConversationEvent, ConversationEventKind, Message, MessageKind, Part, Passage, Projection, Reply,
    Request, Requests, Status, Summary, Timeline, Times, ToolState, ToolStatus, ToolUse, Transcript,
};
#[cfg(fuzzing)]
pub use simulation::fuzz;
#[cfg(feature = "tokio")]
pub use store::Async;
pub use store::{
    Anchor, Audit, Blocking, Call, CallRef, Change, Changes, Conversation, ConversationSize, Erasure, Expect,
    Expiry, Follow, Item, Items, LiveReply, Mode, OnRefusal, OpenCall, OpenRun, Options, Pages, Pending,
    Problem, Proof, Redact, RedactionReport, Report, Run, State, StateEntry, Stats, Store, SyncReport, Watch,
};
pub use store::{StreamRecorder, StreamedCall, StreamedReply};
#[cfg(feature = "tables")]
pub use tables::TablesReport;
#[cfg(feature = "search")]
pub use views::{Hit, Search};
pub use views::{Listing, Query, ResetReason};

/// The programs in the manual are tests too.
///
/// The README's program makes a store in the current directory, so it is run here, from an empty one. A test in
/// `tests/suite/manual.rs` keeps the README equal to the file that is included.
///
/// ```
/// mod readme {
///     include!(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/examples/chat.rs"));
///     pub fn run() {
///         main().unwrap();
///     }
/// }
/// let dir = tempfile::tempdir().unwrap();
/// std::env::set_current_dir(&dir).unwrap();
/// readme::run();
/// let chat = chatledger::Store::open("history").unwrap().conversation("support-42").unwrap();
/// assert_eq!(chat.transcript().all().unwrap().len(), 3);
/// ```
#[cfg(all(doctest, feature = "cli"))]
#[doc = include_str!("../docs/events.md")]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
