//! What a conversation's records add up to: its transcript, its timeline and its summary.
//!
//! The transcript is the hard one, since events and messages do not match one to one. A streamed reply is hundreds of
//! events, a tool's result belongs to a message far back, and a rewind hides what came before it. `routing` works out
//! which events lie behind which message, and two things drive it:
//!
//! ```text
//!                    +--> transcript   applies each effect at once, and so has every message
//! events -> routing -+
//!                    +--> outline      only notes where each effect came from, so that a store can
//!                                      build a few messages of a long conversation from their own events
//! ```
//!
//! Both build a message with the same code, in `transcript`. A summary needs to know only which messages there are.

mod activity;
mod fold;
mod outline;
mod requests;
mod routing;
mod spending;
mod summary;
mod timeline;
mod transcript;

pub(crate) use self::activity::{INTERRUPTED, is_activity};
pub use fold::Projection;
pub(crate) use outline::{
    CompactionMark, ItemPage, Landmark, Last, MessageOps, NeedsEarlierOps, OpenMessages, Outline, Overview,
    Past, Selection,
};
pub use requests::{Request, Requests};
pub(crate) use routing::{ResultPlace, Router, Slot, SlotKind};
pub use summary::Summary;
pub(crate) use summary::Totals;
pub(crate) use timeline::Projector;
pub use timeline::{ConversationEvent, ConversationEventKind, Status, Timeline};
pub use transcript::{
    Message, MessageKind, Part, Passage, Reply, Times, ToolState, ToolStatus, ToolUse, Transcript,
};
pub(crate) use transcript::{Original, ResultSource, Round};
