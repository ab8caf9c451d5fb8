//! The routes that answer bit by bit: a conversation's records, its turn in progress and the feed as server-sent events,
//! and an export as lines.

use std::convert::Infallible;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::response::sse::{Event, KeepAlive, Sse};
use chatledger::api::handles::{ChangeLine, ReadChanges};
use chatledger::api::{self, ApiError, Operation, Right, Workload};
use chatledger::{Body, Conversation, Record, ai_sdk};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;

use super::app::{App, PathId};
use super::error::{HttpError, HttpResult};
use super::params::Params;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);

#[derive(Deserialize)]
struct EventsQuery {
    after: Option<u64>,
    at: Option<u64>,
    follow: Option<bool>,
}

/// Where a conversation stands when a stream begins.
struct StreamStart {
    position: u64,
    is_tombstone: bool,
}

pub(super) async fn events(app: App, PathId(id): PathId, params: Params, headers: HeaderMap) -> HttpResult {
    let query: EventsQuery = params.ignoring_unknown().in_query()?;
    let after = last_event_id(&headers)?.or(query.after).unwrap_or(0);
    let follows = query.follow.unwrap_or(true);
    let mut last = query.at.unwrap_or(u64::MAX);
    let chat = app.store(&[Right::Read])?.conversation(id)?;

    let reader = chat.clone();
    match app.blocking(Workload::Read, move || find_end(&reader, follows)).await {
        // This status is what makes a browser's EventSource stop.
        Ok(end) if end.is_tombstone && after >= end.position => {
            return Ok(StatusCode::NO_CONTENT.into_response());
        }
        Ok(end) if !follows => last = last.min(end.position),
        Ok(_) => {}
        // It would stop for good at a 503 too, so a follower gets its stream and waits there.
        Err(error) if follows && error.is_temporary() => {}
        Err(error) => return Err(error),
    }

    let frames = records(&chat, after, last).map(|record| match record {
        Ok(record) => Event::default().id(record.position.to_string()).data(record.event.as_json()),
        Err(error) => error_frame(&error),
    });
    if follows {
        return Ok(respond(frames.take_until(app.stopped())).into_response());
    }
    // A client cannot tell a history that was cut short from a whole one, so this gets the grace of any request.
    Ok(respond(frames).into_response())
}

fn error_frame(error: &HttpError) -> Event {
    Event::default().event("error").data(serde_json::json!(error).to_string())
}

/// The feed of all conversations. Only a cursor's frame has an ID, so an `EventSource` resumes behind the last one.
pub(super) async fn changes(app: App, params: Params, headers: HeaderMap) -> HttpResult {
    #[derive(Deserialize)]
    struct ChangesQuery {
        after: Option<String>,
        follow: Option<bool>,
    }

    let ChangesQuery { after, follow } = params.ignoring_unknown().in_query()?;
    let resumed = headers.get("last-event-id").filter(|id| !id.is_empty());
    let after = resumed.map(|id| String::from_utf8_lossy(id.as_bytes()).into_owned()).or(after);
    let follow = follow.unwrap_or(true);
    let request = ReadChanges { after, follow };
    let store = app.store(&[Right::Read])?;
    let lines = match app.blocking(Workload::Read, move || Ok(request.lines(&store)?)).await {
        // An `EventSource` would stop for good at a 503, and connects again after a stream that ends.
        Err(error) if follow && error.is_temporary() => {
            return Ok(respond(stream::iter([error_frame(&error)])).into_response());
        }
        lines => lines?.into_stream(),
    };
    let frames = stream::unfold(Some(lines), move |lines| async move {
        let mut lines = lines?;
        loop {
            let frame = match lines.next().await? {
                Ok(ChangeLine { json, cursor: None }) => Event::default().data(json),
                Ok(ChangeLine { json, cursor: Some(cursor) }) => Event::default().id(cursor).data(json),
                Err(error) if follow && error.is_retryable() => {
                    tokio::time::sleep(PAUSE_AFTER_FAILURE).await;
                    continue;
                }
                Err(error) => return Some((error_frame(&error.into()), None)),
            };
            return Some((frame, Some(lines)));
        }
    });
    if follow {
        return Ok(respond(frames.take_until(app.stopped())).into_response());
    }
    Ok(respond(frames).into_response())
}

fn last_event_id(headers: &HeaderMap) -> Result<Option<u64>, ApiError> {
    let Some(id) = headers.get("last-event-id").filter(|id| !id.is_empty()) else { return Ok(None) };
    match id.to_str().ok().and_then(|id| id.parse().ok()) {
        Some(position) => Ok(Some(position)),
        None => Err(ApiError::bad_request("Last-Event-ID must be a position")),
    }
}

fn find_end(chat: &Conversation, follows: bool) -> HttpResult<StreamStart> {
    let position = chat.position()?.get();
    // A follower may come before the first event. For any other reader, such a conversation is not found.
    if follows && position == 0 {
        return Ok(StreamStart { position, is_tombstone: false });
    }
    let is_tombstone =
        chat.event_at(position)?.is_some_and(|last| matches!(last.event.body(), Body::Erased(_)));
    Ok(StreamStart { position, is_tombstone })
}

/// The AI SDK's stream of the turn in progress.
pub(super) async fn turn(app: App, PathId(id): PathId) -> HttpResult {
    let chat = app.store(&[Right::Read])?.conversation(id)?;
    let reader = chat.clone();
    let Some(mut turn) = app.blocking(Workload::Read, move || Ok(ai_sdk::resume(&reader)?)).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let so_far = turn.take_chunks();
    let records = Box::pin(records(&chat, turn.position().get(), u64::MAX).take_until(app.stopped()));
    let live = stream::unfold((turn, records), async |(mut turn, mut records)| {
        if turn.has_ended() {
            return None;
        }
        match records.next().await {
            Some(Ok(record)) => turn.push(&record),
            Some(Err(_)) => turn.fail("the conversation cannot be read"),
            // The client takes a stream that simply ends for a finished reply.
            None => turn.fail("the server is stopping, or the token has expired; resume the stream"),
        }
        Some((stream::iter(turn.take_chunks()), (turn, records)))
    });
    let chunks = stream::iter(so_far).chain(live.flatten()).chain(stream::iter(["[DONE]".to_owned()]));
    let frames = chunks.map(|chunk| Event::default().data(chunk));
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], respond(frames)).into_response())
}

/// The records after one position, up to another. Storage that is out of reach is waited for; damage ends the stream.
fn records(chat: &Conversation, after: u64, last: u64) -> impl Stream<Item = HttpResult<Record>> + use<> {
    let follower = (after < last).then(|| chat.to_async().follow(after));
    stream::unfold(follower, move |follower| async move {
        let mut follower = follower?;
        loop {
            match follower.next().await? {
                Ok(record) => {
                    let goes_on = record.position.get() < last;
                    return Some((Ok(record), goes_on.then_some(follower)));
                }
                Err(error) if error.is_retryable() => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                Err(error) => return Some((Err(HttpError::from(error)), None)),
            }
        }
    })
}

/// An error midway breaks the connection off, so that no client takes a part of an export for the whole.
pub(super) async fn export(app: App, params: Params) -> HttpResult {
    const CHUNK_BYTES: usize = 256 << 10;
    let store = app.store(api::Export::NEEDS)?;
    let api::Export { ids, labels } = params.in_query()?;
    let noting = app.clone();
    let begin = move || {
        let ids = api::choose_conversations(&store, ids, &labels)?;
        noting.note(&ids);
        Ok(store.export(&ids)?)
    };
    let lines = app.blocking(api::Export::WORKLOAD, begin).await?;
    let chunks = stream::try_unfold(lines, async |mut lines| {
        let read = move || {
            let mut chunk = String::new();
            while chunk.len() < CHUNK_BYTES
                && let Some(line) = lines.next().transpose()?
            {
                chunk.extend([&line, "\n"]);
            }
            Ok::<_, ApiError>((!chunk.is_empty()).then_some((chunk, lines)))
        };
        tokio::task::spawn_blocking(read).await.map_err(ApiError::internal)?
    });
    Ok(([(CONTENT_TYPE, "application/jsonl")], axum::body::Body::from_stream(chunks)).into_response())
}

fn respond(frames: impl Stream<Item = Event> + Send + 'static) -> impl IntoResponse {
    let events = Sse::new(frames.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default());
    // Without this header nginx gathers frames before it passes them on.
    ([("x-accel-buffering", "no")], events)
}
