//! Reading a conversation's records in pages, for a loop or for a projection that is written in another language.

use serde::Deserialize;

use crate::api::error::ApiError;
use crate::views::Pass;
use crate::{Conversation, ConversationId, Json, Store};

/// A page ends with the first record that takes it beyond this.
const PAGE_BYTES: usize = 256 << 10;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ReplayRequest {
    conversation_id: ConversationId,
    at: Option<u64>,
    after: Option<u64>,
    projection: Option<ProjectionName>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ProjectionName {
    name: String,
    version: u32,
}

/// One pass over a conversation's records. The caller folds them, so the store never calls into its language:
///
/// 1. Begin with [`take_checkpoint`](Self::take_checkpoint), or with the initial state if there is none.
/// 2. Apply each [`next_page`](Self::next_page).
/// 3. If it [`wants_checkpoint`](Self::wants_checkpoint), [`save`](Self::save) the state.
pub struct Replay {
    chat: Conversation,
    pass: Pass,
}

impl Replay {
    /// Begins `{conversationId, at?}` with either `after` a position, or a `projection: {name, version}`.
    pub fn new(store: &Store, request: &str) -> Result<Self, ApiError> {
        let request: ReplayRequest = serde_json::from_str(request).map_err(ApiError::bad_request)?;
        let chat = store.conversation(&request.conversation_id)?.at(request.at.unwrap_or(u64::MAX));
        let pass = match (request.projection, request.after) {
            (Some(_), Some(_)) => {
                return Err(ApiError::bad_request("give `after` or `projection`, not both"));
            }
            (Some(ProjectionName { name, .. }), None) if name.starts_with("chatledger.") => {
                return Err(ApiError::bad_request(
                    "names that start with `chatledger.` are the built-in views'",
                ));
            }
            (Some(ProjectionName { name, version }), None) => chat.pass_of_projection(&name, version)?,
            (None, after) => chat.pass_after(after.unwrap_or(0).into())?,
        };
        Ok(Self { chat, pass })
    }

    /// The projection's state before the first page, if it has a checkpoint.
    pub fn take_checkpoint(&mut self) -> Option<String> {
        self.pass.checkpoint.take()
    }

    /// An array of `{position, event}`, or `None` at the end.
    pub fn next_page(&mut self) -> Result<Option<String>, ApiError> {
        let mut page = String::new();
        while page.len() < PAGE_BYTES
            && let Some((position, line)) =
                self.pass.next_line(&self.chat.scope).map_err(self.chat.own_error())?
        {
            page.push(if page.is_empty() { '[' } else { ',' });
            page.extend([r#"{"position":"#, &position.get().to_string(), r#","event":"#, &line, "}"]);
        }
        Ok((!page.is_empty()).then(|| page + "]"))
    }

    /// The same page as stored lines, each ended by a newline, for a language that would round their numbers.
    pub fn next_lines(&mut self) -> Result<Option<String>, ApiError> {
        let mut page = String::new();
        while page.len() < PAGE_BYTES
            && let Some((_, line)) = self.pass.next_line(&self.chat.scope).map_err(self.chat.own_error())?
        {
            page.extend([&line, "\n"]);
        }
        Ok((!page.is_empty()).then_some(page))
    }

    /// Whether the pass is over, and was long enough for a checkpoint to pay.
    pub fn wants_checkpoint(&self) -> bool {
        self.pass.wants_checkpoint()
    }

    /// Checkpoints the state after the last page, if that is wanted. A failure to write it is only a warning.
    pub fn save(&mut self, state: &str) -> Result<(), ApiError> {
        let state = Json::parse(state).map_err(ApiError::bad_request)?;
        Ok(self.chat.save_pass(&mut self.pass, &state)?)
    }
}
