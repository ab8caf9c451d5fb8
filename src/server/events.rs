//! A conversation's records as server-sent events.

use std::convert::Infallible;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use chatledger::{Body, Conversation, Error, Record};
use futures_util::{Stream, StreamExt, stream};

use super::App;
use super::problem::{Problem, Reply};
use super::request::{Chat, Params, blocking};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

pub(super) async fn stream(
    State(app): State<App>,
    Chat(chat): Chat,
    params: Params,
    headers: HeaderMap,
) -> Reply {
    let malformed = || Problem::bad_request("Last-Event-ID must be a position");
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty());
    let resumed = resumed.map(|id| id.to_str().ok().and_then(|id| id.parse().ok()).ok_or_else(malformed));
    let after: u64 = resumed.transpose()?.or(params.get("after")?).unwrap_or(0);
    let (follows, at) = (params.flag("follow", true)?, params.get("at")?.unwrap_or(u64::MAX));
    let reader = chat.clone();
    let (end, is_erased) = blocking(move || {
        let end = reader.position()?;
        // Unless it is to be followed, a conversation with no events is not found here.
        let last = if follows && end.get() == 0 { None } else { reader.event_at(end)? };
        Ok((end.get(), last.is_some_and(|last| matches!(last.event.body(), Body::Erased(_)))))
    })
    .await?;
    // This is what makes a browser's EventSource stop.
    if is_erased && after >= end {
        return Ok(StatusCode::NO_CONTENT.into_response());
    }
    let last = if follows { at } else { at.min(end) };
    let frame = |record: Result<Record, Problem>| match record {
        Ok(record) => Event::default().id(record.position.to_string()).data(record.event.as_json()),
        Err(problem) => {
            Event::default().event("error").data(serde_json::json!({"error": problem}).to_string())
        }
    };
    Ok(respond(app, records(&chat, after, last).map(frame)).into_response())
}

/// The records after one position, up to another. Storage that is out of reach is waited for; damage ends it.
pub(super) fn records(
    chat: &Conversation,
    after: u64,
    last: u64,
) -> impl Stream<Item = Reply<Record>> + use<> {
    stream::unfold((after < last).then(|| chat.to_async().follow(after)), move |follow| async move {
        let mut follow = follow?;
        loop {
            match follow.next().await? {
                Ok(record) => {
                    let goes_on = record.position.get() < last;
                    return Some((Ok(record), goes_on.then_some(follow)));
                }
                Err(Error::Io { .. } | Error::Busy(_)) => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                Err(error) => return Some((Err(error.into()), None)),
            }
        }
    })
}

/// A stream that proxies pass on at once, and that ends when the server stops.
pub(super) fn respond(mut app: App, frames: impl Stream<Item = Event> + Send + 'static) -> impl IntoResponse {
    let frames = frames.take_until(async move { app.running.changed().await });
    (
        [("x-accel-buffering", "no")],
        Sse::new(frames.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()),
    )
}
