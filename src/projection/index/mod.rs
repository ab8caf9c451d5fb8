//! Which events lie behind which message, worked out without their text.
//!
//! ```text
//! event -> cues -> Roll (the list of messages) -> Router (adds calls) -> effects on numbered messages
//! ```
//!
//! The summary needs the roll alone. The transcript applies each effect at once. An [`Outline`] only notes
//! the effects, so that a page can be built later from its own events.

mod cue;
mod outline;
mod roll;
mod router;

pub(crate) use cue::{Cue, Cues, Role};
pub(crate) use outline::{Outline, Selection};
pub(crate) use roll::{Change, Roll, Slot};
pub(crate) use router::{Effect, Router};

#[cfg(test)]
mod tests;
