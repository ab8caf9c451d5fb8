//! The routes that answer bit by bit: a conversation's records, its turn in progress and the feed as server-sent events,
//! and an export as lines.

use std::future::ready;
use std::time::Duration;

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use chatledger::ai_sdk::{self, UiStream};
use chatledger::api::handles::{ChangeLine, ReadChanges};
use chatledger::api::{self, ApiError, Operation, Right, Workload};
use chatledger::{Body, Conversation, Record};
use futures_util::{Stream, StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::app::{App, PathId};
use super::error::{HttpError, HttpResult};
use super::params::Params;
use super::spool::FREE_BYTES;
use super::sse::{Batch, next_items, respond};

const PAUSE_AFTER_FAILURE: Duration = Duration::from_millis(250);
const UNREADABLE: &str = "the conversation cannot be read";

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

    let batches = records(&chat, after, last).map(|records| match records {
        Ok(records) => records.iter().fold(Batch::default(), |batch, record| {
            batch.with(Some(&record.position.to_string()), record.event.as_json())
        }),
        Err(error) => Batch::of_error(&error),
    });
    if follows {
        return Ok(respond(batches.take_until(app.stopped())));
    }
    // A client cannot tell a history that was cut short from a whole one, so this gets the grace of any request.
    Ok(respond(batches))
}

/// The feed of all conversations. Only a cursor's event has an ID, so an `EventSource` resumes behind the last one.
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
            return Ok(respond(stream::iter([Batch::of_error(&error)])));
        }
        lines => lines?.into_stream(),
    };
    let batches = stream::unfold(Some(lines), move |lines| async move {
        let mut lines = lines?;
        loop {
            match next_items(&mut lines).await? {
                Ok(changes) => {
                    let add =
                        |batch: Batch, ChangeLine { json, cursor }| batch.with(cursor.as_deref(), &json);
                    return Some((changes.into_iter().fold(Batch::default(), add), Some(lines)));
                }
                Err(error) if follow && error.is_retryable() => tokio::time::sleep(PAUSE_AFTER_FAILURE).await,
                Err(error) => return Some((Batch::of_error(&error.into()), None)),
            }
        }
    });
    if follow {
        return Ok(respond(batches.take_until(app.stopped())));
    }
    Ok(respond(batches))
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
    let Some((turn, so_far)) = resume(&app, chat.clone()).await? else {
        return Ok(StatusCode::NO_CONTENT.into_response());
    };
    let position = turn.position().get();
    // A turn holds its text. So a large one is let go, and read again once the client has taken that text.
    let kept = (so_far.len() <= FREE_BYTES).then_some(turn);
    let rest = stream::once(async move {
        let turn = match kept {
            Some(turn) => Some(turn),
            None => resume(&app, chat.at(position)).await.ok().flatten().map(|(turn, _)| turn),
        };
        let Some(turn) = turn else {
            let error = json!({"type": "error", "errorText": UNREADABLE});
            return stream::iter([Batch::of_data([error.to_string()])]).boxed();
        };
        rest_of_turn(turn, records(&chat, position, u64::MAX).take_until(app.stopped())).boxed()
    });
    let done = Batch::of_data(["[DONE]".to_owned()]);
    let batches = stream::iter([so_far]).chain(rest.flatten()).chain(stream::iter([done]));
    Ok(([("x-vercel-ai-ui-message-stream", "v1")], respond(batches)).into_response())
}

/// The turn in progress, and its chunks so far.
async fn resume(app: &App, chat: Conversation) -> HttpResult<Option<(Box<dyn UiStream>, Batch)>> {
    app.blocking(Workload::Read, move || {
        let Some(mut turn) = ai_sdk::resume(&chat)? else { return Ok(None) };
        let so_far = Batch::of_data(turn.take_chunks());
        Ok(Some((turn, so_far)))
    })
    .await
}

fn rest_of_turn(
    turn: Box<dyn UiStream>,
    records: impl Stream<Item = HttpResult<Vec<Record>>>,
) -> impl Stream<Item = Batch> {
    let batches = stream::unfold((turn, Box::pin(records)), async |(mut turn, mut records)| {
        if turn.has_ended() {
            return None;
        }
        match records.next().await {
            Some(Ok(records)) => {
                for record in records {
                    if !turn.has_ended() {
                        turn.push(&record);
                    }
                }
            }
            Some(Err(_)) => turn.fail(UNREADABLE),
            // The client takes a stream that simply ends for a finished reply.
            None => turn.fail("the server is stopping, or the token has expired; resume the stream"),
        }
        Some((Batch::of_data(turn.take_chunks()), (turn, records)))
    });
    // Records that give no chunk must not put the next keep-alive off.
    batches.filter(|batch| ready(batch.len() > 0))
}

/// The records after one position, up to another. Storage that is out of reach is waited for; damage ends the stream.
fn records(
    chat: &Conversation,
    after: u64,
    last: u64,
) -> impl Stream<Item = HttpResult<Vec<Record>>> + use<> {
    let follower = (after < last).then(|| chat.to_async().follow(after));
    stream::unfold(follower, move |follower| async move {
        let mut follower = follower?;
        loop {
            match next_items(&mut follower).await? {
                Ok(mut records) => {
                    let end = records.iter().position(|record| record.position.get() >= last);
                    records.truncate(end.map_or(usize::MAX, |end| end + 1));
                    return Some((Ok(records), end.is_none().then_some(follower)));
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
    static THREADS: Semaphore = Semaphore::const_new(4);
    let store = app.store(api::Export::NEEDS)?;
    let export: api::Export = params.in_query()?;
    let noting = app.clone();
    let begin = move || {
        let (ids, lines) = export.begin(&store)?;
        noting.note(&ids);
        Ok(lines)
    };
    let lines = app.blocking(api::Export::WORKLOAD, begin).await?;
    let chunks = stream::try_unfold(lines, async |mut lines| {
        let _thread = THREADS.acquire().await.map_err(ApiError::internal)?;
        let read = move || {
            let mut chunk = String::new();
            // Lines that were read ahead would stay in memory for as long as the client stalls.
            while (chunk.len() < CHUNK_BYTES || lines.size_hint().0 > 0)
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
