//! What can be said: identifiers, time, JSON text, and one file for each family of events.

mod agent_run;
mod body;
mod chain;
mod content;
mod evidence;
mod facts;
mod family_key;
mod id;
mod json;
mod message;
mod note;
mod redaction;
mod refusal;
mod session;
mod timestamp;
mod tool_execution;
mod words;
mod wrapper;

pub use agent_run::{AgentRun, Decision, Intervention, RunFact, RunOutcome};
pub use body::Body;
pub use chain::{Head, Position};
pub use content::{Content, ContentFact};
pub use evidence::{ActionBinding, ActionDigest, Evidence, EvidenceKind, EvidenceSchema};
pub use family_key::FamilyKey;
pub use id::{ConversationId, EventId, MessageId, RunId, ToolCallId, Uuid};
pub(crate) use json::{Doc, Node, Object, Read, Type};
pub use json::{Json, Text};
pub use message::{Provider, ProviderMessage};
pub use note::{Custom, Erased, Fork, Meta, Rewind};
pub use redaction::{Redaction, RedactionCategory};
pub use refusal::{Refusal, RefusalCode};
pub use session::SessionEvent;
pub use timestamp::Timestamp;
pub use tool_execution::{ReceiptState, ToolEffect, ToolExecution, ToolReceipt, ToolStage};
pub(crate) use words::words;
pub use wrapper::{Event, Record};
