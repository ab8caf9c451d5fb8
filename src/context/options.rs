//! Which history to make.

use crate::event::words;
use crate::message::{Host, Provider};

words! {
    /// What becomes of a model's thinking in a history for the provider that made it.
    #[derive(Default)]
    pub enum Thinking {
        /// Each block stays while its signature holds.
        #[default]
        Keep = "keep",
        /// None stays, as is needed after a change of model, system prompt or tools.
        Drop = "drop",
    }
}

/// Which history to make. A [`Provider`] converts into the options for a whole one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct ContextOptions {
    pub(crate) provider: Provider,
    pub(crate) host: Option<Host>,
    pub(super) last: Option<usize>,
    pub(super) max_tokens: Option<usize>,
    pub(super) thinking: Thinking,
}

impl ContextOptions {
    /// The whole history, in a provider's format.
    pub fn new(provider: Provider) -> Self {
        Self { provider, host: None, last: None, max_tokens: None, thinking: Thinking::Keep }
    }

    /// Only the last `count` transcript messages, with the system prompt, the last compaction, and the user
    /// message that began the first of their turns.
    pub fn last(self, count: usize) -> Self {
        Self { last: Some(count), ..self }
    }

    /// At most so many tokens: the system prompt, the last compaction, and the latest turns that fit.
    ///
    /// Once the history outgrows the budget, its start jumps ahead by up to half of that and then stays, so that a
    /// provider's prompt cache holds for many turns. If the last turn alone does not fit, it is shortened, its oldest
    /// results first. System and user messages never are, so compare [`Context::tokens`](super::Context::tokens) with
    /// the budget to learn whether those alone are too long.
    ///
    /// Tokens are estimated, a little on the high side, and a file counts by its pages or its length.
    /// [`Conversation::context_counted_by`](crate::Conversation::context_counted_by) takes a real counter.
    pub fn max_tokens(self, budget: usize) -> Self {
        Self { max_tokens: Some(budget), ..self }
    }

    /// Meets that host's own rules too. It is only for [`Provider::OpenAiCompatible`]: a conversation refuses it with
    /// any other.
    pub fn host(self, host: Host) -> Self {
        Self { host: Some(host), ..self }
    }

    /// Keeps or drops thinking.
    pub fn thinking(self, thinking: Thinking) -> Self {
        Self { thinking, ..self }
    }
}

impl From<Provider> for ContextOptions {
    fn from(provider: Provider) -> Self {
        Self::new(provider)
    }
}
