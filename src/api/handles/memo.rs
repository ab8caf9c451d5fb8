//! A conversation's memo: bytes that an adapter has made of it, which the store keeps among its views.

use serde::Deserialize;

use crate::api::error::ApiError;
use crate::{Conversation, ConversationId, Store};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct MemoRequest {
    conversation_id: ConversationId,
    at: u64,
    version: u32,
}

/// The memo of one conversation as of one position.
pub struct Memo {
    chat: Conversation,
    version: u32,
}

impl Memo {
    /// Takes `{conversationId, at, version}`. A memo of another version is ignored.
    pub fn new(store: &Store, request: &str) -> Result<Self, ApiError> {
        let request: MemoRequest = serde_json::from_str(request).map_err(ApiError::bad_request)?;
        Ok(Self {
            chat: store.conversation(&request.conversation_id)?.at(request.at),
            version: request.version,
        })
    }

    /// The position at which it was made, and its bytes. Nothing has been deleted or redacted since.
    pub fn read(&self) -> Result<Option<(u64, Vec<u8>)>, ApiError> {
        Ok(self.chat.memo(self.version)?.map(|(position, bytes)| (position.get(), bytes)))
    }

    /// Keeps these bytes, unless the conversation has been deleted or redacted since the position.
    pub fn write(&self, bytes: Vec<u8>) -> Result<(), ApiError> {
        Ok(self.chat.keep_memo(self.version, bytes)?)
    }
}
