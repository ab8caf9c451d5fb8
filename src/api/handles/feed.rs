//! The feed of all conversations, as lines of JSON.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::api::error::ApiError;
use crate::store::RawChange;
use crate::{Blocking, Change, Changes, Error, Mode, Store};

const PAGE_LINES: usize = 1024;

/// Reads what has happened to all conversations.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ReadChanges {
    /// The cursor to go on from. The default is the start.
    pub after: Option<String>,
    /// Whether to wait for more, and never end.
    pub follow: bool,
}

/// A [`Change`] in its serialized form.
#[derive(Debug)]
pub struct ChangeLine {
    /// The change.
    pub json: String,
    /// If it is a cursor, that.
    pub cursor: Option<String>,
}

impl ChangeLine {
    fn of(change: RawChange<'_>) -> Self {
        let RawChange::Record { conversation, position, line } = change else {
            let change = Change::from(change);
            let json = serde_json::to_string(&change).unwrap_or_default();
            return Self {
                json,
                cursor: if let Change::Cursor { cursor } = change { Some(cursor) } else { None },
            };
        };
        // Records are nearly all of a feed, so they are pieced together with one allocation and no parsing.
        let id = conversation.as_str();
        let id = if id.contains(['"', '\\']) { &json!(id).to_string() } else { id };
        let quote = if id.starts_with('"') { "" } else { "\"" };
        let mut digits = itoa::Buffer::new();
        let position = digits.format(position.get());
        let start = r#"{"type":"record","conversationId":"#;
        let pieces = [start, quote, id, quote, r#","position":"#, position, r#","event":"#, line, "}"];
        Self { json: pieces.concat(), cursor: None }
    }
}

impl ReadChanges {
    /// The changes.
    pub fn lines(&self, store: &Store) -> Result<Changes<ChangeLine>, ApiError> {
        let changes = store.changes_as(self.after.as_deref(), ChangeLine::of)?;
        Ok(if self.follow { changes.follow() } else { changes })
    }
}

/// The changes in pages, each a JSON array. There is none after the last cursor of a feed that does not follow.
#[derive(Debug)]
pub struct Feed<M: Mode = Blocking> {
    lines: Changes<ChangeLine, M>,
    /// What went wrong after the last page had begun.
    deferred: Option<Error>,
}

impl<M: Mode> Feed<M> {
    /// The lines that `next` has at hand. A page ends at a cursor, so that its reader can save that at once.
    fn gather(
        &mut self,
        mut next: impl FnMut(&mut Changes<ChangeLine, M>) -> Option<Result<ChangeLine, Error>>,
    ) -> Result<Vec<String>, ApiError> {
        let mut page = Vec::new();
        while page.len() < PAGE_LINES && self.deferred.is_none() {
            match next(&mut self.lines) {
                Some(Ok(ChangeLine { json, cursor })) => {
                    page.push(json);
                    if cursor.is_some() {
                        break;
                    }
                }
                Some(Err(error)) => self.deferred = Some(error),
                None => break,
            }
        }
        self.deferred.take_if(|_| page.is_empty()).map_or(Ok(page), |error| Err(error.into()))
    }

    fn as_json(&self, page: &[String]) -> Option<String> {
        (!page.is_empty() || !self.lines.has_ended()).then(|| format!("[{}]", page.join(",")))
    }
}

impl Feed {
    /// Reads `{after?, follow?}`.
    pub fn new(store: &Store, request: &str) -> Result<Self, ApiError> {
        let request: ReadChanges = serde_json::from_str(request).map_err(ApiError::bad_request)?;
        Ok(Self { lines: request.lines(store)?, deferred: None })
    }

    /// The next page, which is empty if nothing came in time.
    pub fn next_page_within(&mut self, mut timeout: Duration) -> Result<Option<String>, ApiError> {
        // Only the first line is waited for.
        let page = self.gather(|lines| lines.next_timeout(std::mem::take(&mut timeout)))?;
        Ok(self.as_json(&page))
    }

    /// The same with no thread to wait on. It must be awaited inside a tokio runtime.
    #[cfg(feature = "tokio")]
    pub fn awaited(self) -> Feed<crate::Async> {
        Feed { lines: self.lines.into_stream(), deferred: self.deferred }
    }
}

#[cfg(feature = "tokio")]
impl Feed<crate::Async> {
    /// The next page. Nothing is lost if the future is dropped.
    pub async fn next_page(&mut self) -> Result<Option<String>, ApiError> {
        use std::task::Poll;

        use futures_core::Stream;
        std::future::poll_fn(|context| {
            let page = self.gather(|lines| match std::pin::Pin::new(lines).poll_next(context) {
                Poll::Ready(line) => line,
                Poll::Pending => None,
            })?;
            if page.is_empty() && !self.lines.has_ended() {
                Poll::Pending
            } else {
                Poll::Ready(Ok(self.as_json(&page)))
            }
        })
        .await
    }
}
