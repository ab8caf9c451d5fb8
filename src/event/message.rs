//! The `message` family: one whole message in a provider's format.

use super::{Json, MessageId, Node, Object, Read, Refusal, RunId, words};

words! {
    /// A model provider's message format.
    pub enum Provider {
        /// Chat Completions.
        OpenAi = "openai",
        /// Messages.
        Anthropic = "anthropic",
    }
}

/// One whole message, as a provider takes or gives it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ProviderMessage {
    /// The format of `message`.
    pub format: Provider,
    /// The message, with its `role` and `content`.
    pub message: Json,
    /// With `message_id`, names the streamed message whose place this one takes.
    pub run_id: Option<RunId>,
    /// Its ID in the transcript. The default is the event's ID.
    pub message_id: Option<MessageId>,
    /// The model that wrote it.
    pub model: Option<String>,
    /// The provider's `usage` object.
    pub usage: Option<Json>,
    /// Why the model stopped.
    pub finish: Option<String>,
}

impl ProviderMessage {
    /// A message with none of the optional fields.
    pub fn new(format: Provider, message: Json) -> Self {
        Self { format, message, run_id: None, message_id: None, model: None, usage: None, finish: None }
    }

    /// A user's plain text.
    pub fn user(text: &str) -> Self {
        Self::plain("user", text)
    }

    /// A system prompt in plain text.
    pub fn system(text: &str) -> Self {
        Self::plain("system", text)
    }

    fn plain(role: &str, text: &str) -> Self {
        Self::new(Provider::OpenAi, Object::new().put("role", role).put("content", text).into_json())
    }

    pub(super) fn write(&self, event: Object) -> Object {
        event
            .put("format", self.format)
            .put("message", &self.message)
            .put_some("runId", self.run_id)
            .put_some("messageId", self.message_id.as_ref())
            .put_some("model", self.model.as_ref())
            .put_some("usage", self.usage.as_ref())
            .put_some("finish", self.finish.as_ref())
    }
}

impl Read for ProviderMessage {
    fn read(event: Node<'_>) -> Result<Self, Refusal> {
        Ok(Self {
            format: event.field("format")?,
            message: event.field("message")?,
            run_id: event.optional("runId")?,
            message_id: event.optional("messageId")?,
            model: event.optional("model")?,
            usage: event.optional("usage")?,
            finish: event.optional("finish")?,
        })
    }
}
