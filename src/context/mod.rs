//! A transcript as a provider's message history, with the repairs that it took.
//!
//! The window chooses messages by their keys alone, so that a store reads no others. They are cut into turns,
//! and one writer for each provider renders the turns. A turn's rendering depends only on what precedes it.

mod anthropic;
mod cache;
mod mender;
mod openai;
mod piece;
mod repair;
mod turn;
mod window;

use serde::Serialize;

use self::mender::Mender;
pub use self::repair::{PendingCall, Repair, RepairKind};
pub(crate) use self::window::Window;
use crate::event::{Json, Provider, words};
use crate::projection::{Message, Transcript};

words! {
    /// What becomes of a model's thinking in an Anthropic history. An OpenAI history has no place for it.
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
    provider: Provider,
    last: Option<usize>,
    thinking: Thinking,
}

impl ContextOptions {
    /// The whole history, in a provider's format.
    pub fn new(provider: Provider) -> Self {
        Self { provider, last: None, thinking: Thinking::Keep }
    }

    /// Only the last `count` transcript messages, with the system prompt, the last compaction, and the user
    /// message that began the first of their turns.
    pub fn last(self, count: usize) -> Self {
        Self { last: Some(count), ..self }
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

/// A history that is ready to send. Making one cannot fail, and writes nothing.
///
/// It serializes, with `serde_json` only, as `{"system"?, "messages"}`: the part of a request that it fills.
///
/// ```
/// use chatledger::{Context, Event, Json, Projection, Provider, ProviderMessage, Record, RepairKind, Transcript};
///
/// let call = Json::parse(r#"{"role": "assistant", "tool_calls": [
///     {"id": "call_1", "type": "function", "function": {"name": "book", "arguments": "{}"}}
/// ]}"#)?;
/// let mut transcript = Transcript::default();
/// for (position, message) in [(1, ProviderMessage::user("Book it")), (2, ProviderMessage::new(Provider::OpenAi, call))] {
///     transcript.apply(&Record::new(position, Event::new(&"c".parse()?, message)?));
/// }
/// let context = Context::of(&transcript, Provider::Anthropic);
/// assert_eq!(context.messages.len(), 3);
/// assert_eq!(context.repairs[0].kind, RepairKind::UnansweredCall);
/// # Ok::<(), chatledger::Refusal>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Context {
    /// Anthropic's system prompt: a string or text blocks. OpenAI's is among the messages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system: Option<Json>,
    /// The messages, in the provider's format.
    pub messages: Vec<Json>,
    /// Where the history departs from the log, in the order of the evidence.
    #[serde(skip)]
    pub repairs: Vec<Repair>,
    /// Calls of open runs that may yet get a result. Until they do, the history says that the outcome is unknown.
    #[serde(skip)]
    pub pending: Vec<PendingCall>,
    /// Whether the last message is the assistant's. Anthropic takes that as a prefill, which newer models refuse.
    #[serde(skip)]
    pub ends_with_reply: bool,
}

impl Context {
    /// The history of a transcript.
    pub fn of(transcript: &Transcript, options: impl Into<ContextOptions>) -> Self {
        let window = Window::choose(&transcript.router, options.into());
        let messages: Vec<_> = window.slots.iter().filter_map(|slot| transcript.message(*slot)).collect();
        window.render(&messages)
    }
}

impl Window {
    /// The history, given the messages of its slots.
    pub fn render(&self, messages: &[&Message]) -> Context {
        let (turns, mut mender) = (turn::turns(self, messages), Mender::default());
        for orphan in &self.orphans {
            mender.note(
                RepairKind::OrphanedResult,
                *orphan,
                "a result answers no open call, and is left out",
            );
        }
        let (system, messages, ends_with_reply) = match self.options.provider {
            Provider::OpenAi => openai::write(&turns, &mut mender),
            Provider::Anthropic => anthropic::write(&turns, self.options.thinking, &mut mender),
        };
        let Mender { mut repairs, pending, .. } = mender;
        repairs.sort_by_key(|repair| repair.position);
        Context { system, messages, repairs, pending, ends_with_reply }
    }
}

/// The system prompt, the messages, and whether the last is the assistant's.
type History = (Option<Json>, Vec<Json>, bool);
