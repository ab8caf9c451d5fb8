//! A provider's history, read through the message index.

use super::handle::Conversation;
use crate::context::{Context, ContextOptions, Excerpt, Weight, Window, estimator, fit};
use crate::error::Result;
use crate::event::{Position, Refusal};
use crate::json::Json;
use crate::message::Provider;
use crate::projection::{Message, Selection};
use crate::store::mode::Mode;
use crate::views::build;

impl<M: Mode> Conversation<M> {
    /// A history that is ready to send, with its repairs. It reads the events of its own messages only.
    ///
    /// ```
    /// use chatledger::{ContextOptions, Provider};
    ///
    /// # let dir = tempfile::tempdir()?;
    /// let chat = chatledger::Store::open(dir.path())?.conversation("support-42")?;
    /// chat.user("Hello")?;
    /// chat.user("Where is my order?")?;
    /// assert_eq!(chat.context(Provider::Anthropic)?.messages.len(), 2);
    /// let recent = chat.context(ContextOptions::new(Provider::OpenAi).last(1))?;
    /// assert_eq!(serde_json::to_string(&recent)?, r#"{"messages":[{"role":"user","content":"Where is my order?"}]}"#);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn context(&self, options: impl Into<ContextOptions>) -> M::Answer<Context> {
        let options = options.into();
        self.context_weighed_by(options, estimator(options))
    }

    /// Like [`context`](Self::context), with your own tokenizer for [`max_tokens`](ContextOptions::max_tokens).
    ///
    /// `count` is given the system prompt and single messages, in the provider's format, and sees each text once.
    pub fn context_counted_by(
        &self,
        options: impl Into<ContextOptions>,
        mut count: impl FnMut(&Json) -> usize + Send + 'static,
    ) -> M::Answer<Context> {
        self.context_weighed_by(options.into(), move |json| Weight {
            tokens: count(json),
            has_unseen_file: false,
        })
    }

    fn context_weighed_by(
        &self,
        options: ContextOptions,
        count: impl FnMut(&Json) -> Weight + Send + 'static,
    ) -> M::Answer<Context> {
        self.run(move |mut chat| {
            if !options.provider.is_target() {
                let reason = format!(
                    "no model takes the format `{}`; read the transcript as UI messages",
                    options.provider
                );
                return Err(Refusal::invalid(reason).into());
            }
            if options.host.is_some() && options.provider != Provider::OpenAiCompatible {
                let reason =
                    format!("a host goes with `openai-compatible`, and not with `{}`", options.provider);
                return Err(Refusal::invalid(reason).in_field("host").into());
            }
            // A budget takes several reads, which must all see the same events.
            fit(options, count, |options| {
                let (excerpt, seen) = chat.read_window(options)?;
                chat = chat.at(seen.min(chat.horizon()));
                Ok(excerpt)
            })
        })
    }
}

impl Conversation {
    /// The history, and where the conversation ended when it was read.
    fn read_window(&self, options: ContextOptions) -> Result<(Excerpt<Message>, Position)> {
        let ((selection, window), mut history) = self.with_outline(|outline| {
            let window = Window::choose(&outline.router, &outline.past()?, options).ok()?;
            Some((outline.select(&window.slots()), window))
        })?;
        let mut messages = build(Selection::of_landmarks(window.landmarks()), &mut history)?;
        messages.extend(build(selection, &mut history)?);
        let first_own = history.tip.base().plus(1);
        let window = window.masked_by(history.tip.marks.redaction.max(first_own));
        Ok((Excerpt { window, messages }, history.end()))
    }
}
