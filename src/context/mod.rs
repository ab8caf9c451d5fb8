//! A transcript as a provider's message history, with the repairs that it took.
//!
//! 1. The [window](window) chooses messages by their kinds alone, so that a store reads no others.
//! 2. They are cut into [drafts](draft) in the neutral form: one for each message, or for each call of the model in a
//!    reply.
//! 3. Drafts are [shortened](shorten) if a budget needs that, and brought within the provider's own [limits].
//! 4. [Pairing](pairing) gives each call a legal ID and puts one result behind it, which every provider needs.
//! 5. The format's own writer, in `message/`, makes JSON of the turns that this gives.
//! 6. What was written is [compared](compare) with what was given, so that no change can go unreported.
//!
//! Here is a log in Chat Completions' format on its way to Anthropic, with a window of three messages:
//!
//! ```text
//! log                    transcript          window       Anthropic's history           repair
//! 1 system               system              prompt       system
//! 2 user "Hi"            user
//! 3 user "Book it"       user                question     user "Book it"
//! 4 call "a:1"           reply, answered     newest       assistant: tool_use a_1_9f..  4 renamed
//! 5 user "Hello?"        user                newest       user: tool_result a_1_9f..    6 moved-result
//! 6 result of "a:1"                                       user "Hello?"
//! 7 call "b"             reply, open         newest       assistant: tool_use b
//!                                                         user: tool_result, an error   7 unanswered-call
//! ```
//!
//! A [budget](budget) of tokens is met by making a few such histories, and [weighing](scale) them.
//!
//! What is sent for a message depends on what precedes it and hardly on what follows, so that the earlier part of a
//! history stays the same as the log grows. Prompt caches and signed thinking rely on that.

mod budget;
mod compare;
mod draft;
mod estimate;
mod files;
mod history;
mod limits;
mod long_turn;
mod names;
mod options;
mod originals;
mod pairing;
mod repair;
mod scale;
mod shorten;
mod window;

pub(crate) use self::budget::fit;
pub(crate) use self::estimate::{Weight, estimator};
pub use self::history::Context;
pub(crate) use self::history::Excerpt;
pub use self::options::{ContextOptions, Thinking};
pub(crate) use self::pairing::UNKNOWN_OUTCOME;
pub use self::repair::{PendingCall, Repair};
pub(crate) use self::window::Window;
