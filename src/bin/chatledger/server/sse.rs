//! Server-sent events, in batches.
//!
//! A source reads ahead. If its events went out one by one, a client that stopped at a small one would leave a large
//! one behind it in memory. So all that was read ahead goes out as one part of the body, which can be
//! [spooled](super::spool).

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};

use super::error::HttpError;

/// Proxies close a connection that stays silent for long.
const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const COMMENT: &str = ":\n\n";

/// Some events, as they are sent.
#[derive(Default)]
pub(super) struct Batch(String);

impl Batch {
    pub fn of_data(data: impl IntoIterator<Item = String>) -> Self {
        data.into_iter().fold(Self::default(), |batch, data| batch.with(None, &data))
    }

    pub fn of_error(error: &HttpError) -> Self {
        Self("event: error\n".to_owned()).with(None, &serde_json::json!(error).to_string())
    }

    /// Adds an event.
    pub fn with(mut self, id: Option<&str>, data: &str) -> Self {
        if let Some(id) = id {
            self.0.extend(["id: ", id, "\n"]);
        }
        // A line break would end the field, and let the rest pass for other fields.
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', data.as_bytes()).chain([data.len()]) {
            self.0.extend(["data: ", &data[start..end], "\n"]);
            start = end + 1;
        }
        self.0.push('\n');
        self
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// Waits for the next item, and takes with it those that the source has read ahead.
pub(super) async fn next_items<T, E>(
    source: &mut (impl Stream<Item = Result<T, E>> + Unpin),
) -> Option<Result<Vec<T>, E>> {
    let first = source.next().await?;
    let (read_ahead, _) = source.size_hint();
    Some(stream::iter([first]).chain(source.take(read_ahead)).try_collect().await)
}

pub(super) fn respond(batches: impl Stream<Item = Batch> + Send + 'static) -> Response {
    let parts = stream::unfold(Box::pin(batches), async |mut batches| {
        let part = match tokio::time::timeout(LONGEST_SILENCE, batches.next()).await {
            Ok(batch) => batch?.0,
            Err(_) => COMMENT.to_owned(),
        };
        Some((Ok::<_, Infallible>(part), batches))
    });
    // Without the last header nginx gathers events before it passes them on.
    let headers =
        [("content-type", "text/event-stream"), ("cache-control", "no-cache"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(parts)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_break_stays_within_the_data() {
        let batch = Batch::of_data(["{}".to_owned()]).with(Some("7"), "[1,\rid: 8\n]");
        assert_eq!(batch.0, "data: {}\n\nid: 7\ndata: [1,\ndata: id: 8\ndata: ]\n\n");
    }
}
