//! The routes that answer with JSON.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use chatledger::{
    Context, ContextOptions, Conversation, ConversationId, Erasure, Event, Expect, Import, PendingCall,
    Query, Repair,
};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;

use super::problem::{Problem, Reply};
use super::request::{Chat, Params, blocking};
use super::shapes::{NamedTimeline, Placed};
use super::{App, ui};

const DEFAULT_PAGE: usize = 100;
/// Reading more than this would hold up a runtime worker.
const SMALL_BODY_BYTES: usize = 32 << 10;

fn ok(value: impl Serialize) -> Reply {
    Ok(Json(value).into_response())
}

pub(super) async fn append(State(app): State<App>, params: Params, body: Bytes) -> Reply {
    let expect = params.get("expect")?.map_or(Expect::Any, Expect::Position);
    let events =
        if body.len() <= SMALL_BODY_BYTES { events(&body) } else { blocking(move || events(&body)).await }?;
    let receipts = match events.first() {
        Some(first) => {
            app.store.conversation(first.conversation_id())?.to_async().append_batch(events, expect).await?
        }
        None => Vec::new(),
    };
    ok(json!({"receipts": receipts}))
}

fn events(body: &[u8]) -> Reply<Vec<Event>> {
    if body.trim_ascii().is_empty() {
        return Err(Problem::new(StatusCode::BAD_REQUEST, "invalid_event", "the body is empty"));
    }
    let at = |index, error| {
        let mut problem = Problem::from(error);
        problem.index = Some(index);
        problem
    };
    Import::events(body)
        .flatten()
        .enumerate()
        .map(|(index, (_, event))| event.map_err(|it| at(index, it)))
        .collect()
}

pub(super) async fn list(State(app): State<App>, params: Params) -> Reply {
    let limit = params.get("limit")?.map_or(DEFAULT_PAGE, std::num::NonZeroUsize::get);
    let mut query = params.all("cursor").fold(Query::new().limit(limit.saturating_add(1)), Query::after);
    for pair in params.all("where") {
        let (key, value) =
            pair.split_once('=').ok_or_else(|| Problem::bad_request("`where` must be KEY=VALUE"))?;
        query = query.label(key, value);
    }
    blocking(move || {
        let mut listings = app.store.list(&query)?;
        let has_more = listings.drain(limit.min(listings.len())..).count() > 0;
        let mut page = json!({"conversations": listings});
        listings.last().filter(|_| has_more).into_iter().for_each(|last| page["next"] = last.cursor().into());
        ok(page)
    })
    .await
}

/// Reads a view as of one position, which a header gives, so that a client can follow from there.
async fn view(chat: Conversation, params: Params, read: fn(&Conversation, &Params) -> Reply) -> Reply {
    blocking(move || {
        let position = chat.at(params.get("at")?.unwrap_or(u64::MAX)).position()?;
        Ok(([("chatledger-position", position.get())], read(&chat.at(position), &params)?).into_response())
    })
    .await
}

pub(super) async fn describe(Chat(chat): Chat, params: Params) -> Reply {
    view(chat, params, |chat, _| {
        let (summary, anchor) = (chat.summary()?, chat.anchor()?);
        ok(json!({
            "conversationId": chat.id(), "position": anchor.position, "head": anchor.head,
            "status": summary.status, "labels": summary.labels, "title": summary.title(),
            "messages": summary.message_count(), "tokens": summary.tokens, "cost": summary.cost,
            "openRuns": chat.open_runs()?,
        }))
    })
    .await
}

pub(super) async fn transcript(Chat(chat): Chat, params: Params) -> Reply {
    view(chat, params, |chat, params| {
        let pages = chat.transcript().before(params.get("before")?.unwrap_or(u64::MAX));
        let messages = params.get("last")?.map_or_else(|| pages.all(), |count| pages.last(count))?;
        match params.all("as").last() {
            None => ok(Placed::all(&messages, params.flag("positions", false)?)),
            Some("ui") => ui::messages(chat, messages),
            Some(_) => Err(Problem::bad_request("the parameter `as` must be ui")),
        }
    })
    .await
}

pub(super) async fn timeline(Chat(chat): Chat, params: Params) -> Reply {
    view(chat, params, |chat, _| ok(NamedTimeline { conversation_id: chat.id(), timeline: chat.timeline()? }))
        .await
}

pub(super) async fn context(Chat(chat): Chat, params: Params) -> Reply {
    #[derive(Serialize)]
    struct Explained<'a> {
        #[serde(flatten)]
        context: &'a Context,
        repairs: &'a [Repair],
        pending: &'a [PendingCall],
    }
    view(chat, params, |chat, params| {
        let options =
            ContextOptions::new(params.need("for")?).thinking(params.get("thinking")?.unwrap_or_default());
        let context = &chat.context(params.get("last")?.into_iter().fold(options, ContextOptions::last))?;
        if params.flag("explain", false)? {
            return ok(Explained { context, repairs: &context.repairs, pending: &context.pending });
        }
        ok(context)
    })
    .await
}

pub(super) async fn explain(Chat(chat): Chat, params: Params) -> Reply {
    view(chat, params, |chat, params| {
        let missing = || Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no message with that ID");
        ok(json!({"positions": chat.explain(&params.need::<String>("message")?)?.ok_or_else(missing)?}))
    })
    .await
}

pub(super) async fn fork(Chat(chat): Chat, params: Params) -> Reply {
    let (id, at) = (params.need::<ConversationId>("to")?, params.get("at")?.unwrap_or(u64::MAX));
    blocking(move || ok(chat.at(at).fork(id)?.anchor()?)).await
}

pub(super) async fn recover(Chat(chat): Chat) -> Reply {
    blocking(move || {
        let closed =
            chat.recover()?.into_iter().map(|run| json!({"conversationId": chat.id(), "runId": run}));
        ok(json!({"closed": Vec::from_iter(closed)}))
    })
    .await
}

pub(super) async fn erase(State(app): State<App>, Chat(chat): Chat, params: Params) -> Reply {
    let erasure = params
        .all("reason")
        .fold(Erasure::new().with_forks(params.flag("withForks", false)?), Erasure::reason);
    blocking(move || ok(json!({"erased": app.store.erase(&[chat.id().clone()], &erasure)?}))).await
}

pub(super) async fn verify(State(app): State<App>) -> Reply<Response> {
    static ONE_AT_A_TIME: Semaphore = Semaphore::const_new(1);
    let turn = ONE_AT_A_TIME.acquire().await;
    blocking(move || {
        let _turn = turn;
        ok(app.store.audit().verify()?)
    })
    .await
}
