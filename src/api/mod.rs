//! Each operation on a store as JSON in and JSON out, for the front ends: the command line, the HTTP server, and
//! packages for other languages. They hold no logic of their own, so they cannot drift apart.
//!
//! An operation is a request type that deserializes and implements [`Operation`]. A front end in Rust builds the
//! request and runs it. Any other passes its name and its JSON to [`call`]:
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! let store = chatledger::Store::open(dir.path())?;
//! store.conversation("support-42")?.user("Hello")?;
//!
//! let answer = chatledger::api::call(&store, "context", r#"{"conversationId": "support-42", "for": "openai"}"#)?;
//! assert_eq!(answer.json, r#"{"messages":[{"role":"user","content":"Hello"}]}"#);
//! let error = chatledger::api::call(&store, "timeline", r#"{"conversationId": "nobody"}"#).unwrap_err();
//! assert_eq!(error.code, "not_found");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! To add an operation, write its request beside its kin and give it a line in the table below. Its route is then
//! one line of the server's router.
//!
//! This module is private to the project's own front ends, and may change in any release. What they show of it does not:
//! the routes in `docs/openapi.yaml`, the command's JSON, and the packages' methods.

mod append;
mod calls;
mod conversation;
mod copies;
mod edit;
mod error;
mod evidence;
mod graph;
pub mod handles;
mod listing;
mod operation;
mod piped;
mod removal;
mod replies;
mod sdk_context;
#[cfg(feature = "search")]
mod search;
mod state;
mod upkeep;
mod views;

pub use self::append::{AppendEvents, ImportFiles, ParsedEvents, Receipts, Restore, restore, submit};
pub use self::calls::{AnswerCall, Approve, Deny, ReadCalls, RequestApproval, Verdict};
use self::conversation::{DeleteAt, LastPosition, RecordFacts, ShowClaudeCode, SummarizeContext};
pub use self::copies::SyncTo;
#[cfg(feature = "tables")]
pub use self::copies::UpdateTables;
pub use self::edit::{HideMessage, PopItem, ReadItems, Replace, RewindMessages, ShownItem, Summarize};
pub use self::error::{ApiError, ErrorKind};
pub use self::evidence::{Anchors, Export, Prove, ReadLog, Verified, Verify, VerifyProof, verify_proof};
pub use self::listing::{Labels, List, ListPage};
pub use self::operation::{AsOf, Operation, Right, Workload};
pub use self::piped::{Recorded, record_piped};
pub use self::removal::{Delete, DeletedIds, Expire, RedactSecrets};
pub use self::replies::{AddMessage, AskedRuns, Cancel};
#[cfg(feature = "search")]
pub use self::search::{Hits, SearchMessages};
pub use self::state::{ReadState, SetState};
pub use self::upkeep::{
    Backup, ClosedRun, Compact, Copied, Erase, ErasedIds, ForkConversation, ReadStats, Rebuild, Recover,
    Recovered, Rekey,
};
pub use self::views::{
    Describe, Description, Explain, Explanation, Messages, NamedTimeline, ProviderHistory, ReadContext,
    ReadTimeline, ReadTranscript, TranscriptShape,
};
use crate::event::Position;
use crate::store::Store;

/// What [`call`] gives.
#[derive(Debug)]
pub struct Response {
    /// The operation's output.
    pub json: String,
    /// For a view, the position that it was read at, from which a client can follow.
    pub position: Option<Position>,
}

type Run = fn(&Store, &str) -> Result<Response, ApiError>;

const OPERATIONS: &[(&str, Run)] = &[
    ("add", run::<AddMessage>),
    ("anchor", run::<Anchors>),
    ("answer", run::<AnswerCall>),
    ("append", run::<AppendEvents>),
    ("approve", run::<Approve>),
    ("backup", run::<Backup>),
    ("calls", run::<ReadCalls>),
    ("cancel", run::<Cancel>),
    ("compact", run::<Compact>),
    ("context", run::<ReadContext>),
    ("delete", run::<Delete>),
    ("delete-at", run::<DeleteAt>),
    ("deny", run::<Deny>),
    ("describe", run::<Describe>),
    ("edit-list", run::<graph::EditList>),
    ("erase", run::<Erase>),
    ("expire", run::<Expire>),
    ("explain", run::<Explain>),
    ("export", run::<Export>),
    ("follow-list", run::<graph::FollowList>),
    ("fork", run::<ForkConversation>),
    ("free-state", run::<state::FreeState>),
    ("hide", run::<HideMessage>),
    ("import", run::<ImportFiles>),
    ("items", run::<ReadItems>),
    ("list", run::<List>),
    ("log", run::<ReadLog>),
    ("note", run::<RecordFacts>),
    ("pool", run::<graph::ReadPool>),
    ("pop", run::<PopItem>),
    ("position", run::<LastPosition>),
    ("prove", run::<Prove>),
    ("rebuild", run::<Rebuild>),
    ("recover", run::<Recover>),
    ("redact", run::<RedactSecrets>),
    ("rekey", run::<Rekey>),
    ("restore", run::<Restore>),
    ("replace", run::<Replace>),
    ("request-approval", run::<RequestApproval>),
    ("rewind", run::<RewindMessages>),
    #[cfg(feature = "search")]
    ("search", run::<SearchMessages>),
    ("sdk-context", run::<sdk_context::ReadSdkContext>),
    ("set-state", run::<SetState>),
    ("show-claude-code", run::<ShowClaudeCode>),
    ("state", run::<ReadState>),
    ("stats", run::<ReadStats>),
    ("summarize", run::<SummarizeContext>),
    ("sync", run::<SyncTo>),
    #[cfg(feature = "tables")]
    ("tables", run::<UpdateTables>),
    ("timeline", run::<ReadTimeline>),
    ("transcript", run::<ReadTranscript>),
    ("verify", run::<Verify>),
];

/// The names that [`call`] takes. The test of scopes goes through them all.
pub fn operations() -> impl Iterator<Item = &'static str> {
    OPERATIONS.iter().map(|(name, _)| *name)
}

/// Runs the operation with this name on a request in JSON. It blocks until the operation is done.
pub fn call(store: &Store, name: &str, request: &str) -> Result<Response, ApiError> {
    match OPERATIONS.iter().find(|(known, _)| *known == name) {
        Some((_, run)) => run(store, request),
        None => Err(ApiError::bad_request(format!("there is no operation `{name}`"))),
    }
}

/// What [`call`] would give, if that is in memory and known to be current. It never waits, so an event loop may try
/// it first, and spare the way to another thread and back.
pub fn call_at_hand(store: &Store, name: &str, request: &str) -> Option<Response> {
    if !matches!(name, "items" | "position" | "state") {
        return None;
    }
    call(&store.at_hand()?, name, request).ok()
}

fn run<O: Operation>(store: &Store, request: &str) -> Result<Response, ApiError> {
    let request: O = serde_json::from_str(request).map_err(ApiError::bad_request)?;
    let output = request.run(store)?;
    let json = serde_json::to_string(&output).map_err(ApiError::internal)?;
    Ok(Response { json, position: O::position(&output) })
}
