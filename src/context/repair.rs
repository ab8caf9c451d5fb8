//! What a history tells its user besides its messages.

use std::fmt;

use serde::Serialize;

use crate::event::{Position, RunId, words};

words! {
    /// A way in which a history departs from the log.
    pub enum RepairKind {
        /// A call has no result, so an error says that its outcome is unknown.
        UnansweredCall = "unanswered-call",
        /// A result has no open call, and is left out.
        OrphanedResult = "orphaned-result",
        /// A result came after later messages, and now follows its call.
        MovedResult = "moved-result",
        /// A call's ID is illegal or repeated, or its tool's name is illegal.
        Renamed = "renamed",
        /// A call's input is no JSON object, and is wrapped as `{"input": ...}`.
        WrappedInput = "wrapped-input",
        /// Thinking is unsigned or no longer valid, or the provider takes none.
        DroppedThinking = "dropped-thinking",
        /// Blank text, or a message with nothing in it, is left out.
        DroppedEmpty = "dropped-empty",
        /// The provider would refuse a file, a block or a cache marker, which is left out.
        Unsupported = "unsupported",
        /// A system message that is not at the start is sent as the user's.
        SystemAsUser = "system-as-user",
        /// A placeholder stands in for the user turn that must come first.
        Placeholder = "placeholder",
    }
}

/// One thing that was changed to make a history valid. The log stays as it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Repair {
    /// What was done.
    pub kind: RepairKind,
    /// The evidence: the position of the call, the result or the start of the message.
    pub position: Position,
    /// The same in words. IDs and names in it are quoted, with control characters escaped.
    pub message: String,
}

impl fmt::Display for Repair {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "position {}: {}", self.position, self.message)
    }
}

/// A call that has no result while its run, or its opencode step, is still open.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PendingCall {
    /// Its ID in the log, which a result must name.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its run. An opencode step has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_id: Option<RunId>,
    /// The position that made the call.
    pub position: Position,
}

impl fmt::Display for PendingCall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            formatter,
            "position {}: call {:?} of {:?} is still pending",
            self.position, self.id, self.name
        )
    }
}
