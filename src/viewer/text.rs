//! The rest of a text of which the page has an excerpt.

use serde::Deserialize;

use super::block::ShownMessage;
use super::excerpt::TextAddress;
use super::request;
use super::sections::{Around, Sections};
use crate::api::{ApiError, ErrorKind, Operation, Workload};
use crate::{Conversation, ConversationId, Store};

/// A part of a text, or all of it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ReadText {
    conversation_id: ConversationId,
    at: u64,
    source: String,
    /// In bytes, as is `to`. Both are rounded down to whole characters, so neighbouring parts fit together.
    #[serde(default)]
    from: usize,
    to: Option<usize>,
}

impl Operation for ReadText {
    type Output = String;
    const WORKLOAD: Workload = Workload::Read;

    fn run(self, store: &Store) -> Result<String, ApiError> {
        let whole = whole(&store.conversation(&self.conversation_id)?.at(self.at), &self.source)?;
        let to = whole.floor_char_boundary(self.to.unwrap_or(usize::MAX));
        Ok(whole[whole.floor_char_boundary(self.from.min(to))..to].to_owned())
    }
}

fn whole(chat: &Conversation, source: &str) -> Result<String, ApiError> {
    let gone = || ApiError::new(ErrorKind::NotFound, "not_found", "that text is no longer there");
    read(chat, &source.parse()?)?.ok_or_else(gone)
}

fn read(chat: &Conversation, source: &TextAddress) -> Result<Option<String>, ApiError> {
    match source {
        TextAddress::Message { position, .. } => {
            let message = Sections::of(chat, Around::only(*position))?.read(0, |_| ())?;
            let Some(message) = &message else { return Ok(None) };
            let shown = ShownMessage::of(message, false);
            let excerpt = shown.excerpts().into_iter().find(|excerpt| excerpt.source == *source);
            Ok(excerpt.map(|excerpt| excerpt.whole.to_string()))
        }
        TextAddress::Event(position) => {
            Ok(chat.event_at(*position)?.map(|record| record.event.as_json().into()))
        }
        TextAddress::Request { provider, index } => {
            let provider = provider.parse().map_err(ApiError::bad_request)?;
            let item = request::items(&chat.context(provider)?, provider)?.into_iter().nth(*index);
            Ok(item.map(|item| item.json.whole.into_owned()))
        }
    }
}
