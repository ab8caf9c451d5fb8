//! The routes. Each is an operation of the library's `api` module, read from the path and the parameters.
//!
//! `docs/openapi.yaml` describes those under `/v1`, and `tests/web/openapi.test.js` compares it with the router below.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use chatledger::api::{self, ApiError, Operation, ParsedEvents, Right, Workload};
use chatledger::{ConversationId, Event, Position, viewer};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use super::app::{App, PathId, Server};
use super::body::Share;
use super::error::{HttpError, HttpResult};
use super::params::{Params, refuse_parameters_in};
use super::{assets, streams};

const DEFAULT_PAGE: usize = 100;
/// Parsing more than this would hold up a runtime worker.
const SMALL_BODY_BYTES: usize = 32 << 10;

pub(super) fn router(server: Arc<Server>) -> Router {
    let conversation = |rest| format!("/v1/conversations/{{id}}{rest}");
    Router::new()
        .route("/v1/events", post(append))
        .route("/v1/changes", get(streams::changes))
        .route("/v1/verify", get(verify).post(verify_against))
        .route("/v1/verify-proof", post(verify_proof))
        .route("/v1/search", get(on_store::<api::SearchMessages>))
        .route("/v1/export", get(streams::export))
        .route("/v1/tickets", post(ticket))
        .route("/v1/erase", post(erase_many))
        .route("/v1/expire", post(expire))
        .route("/v1/redact", post(redact))
        .route("/v1/conversations", get(list))
        .route(&conversation(""), get(on_conversation::<api::Describe>).delete(erase))
        .route(&conversation("/delete"), post(delete))
        .route(&conversation("/fork"), post(fork))
        .route(&conversation("/add"), post(with_body::<api::AddMessage>))
        .route(&conversation("/cancel"), post(with_body::<api::Cancel>))
        .route(&conversation("/recover"), post(recover))
        .route(&conversation("/transcript"), get(transcript))
        .route(&conversation("/timeline"), get(on_conversation::<api::ReadTimeline>))
        .route(&conversation("/context"), get(on_conversation::<api::ReadContext>))
        .route(&conversation("/explain"), get(on_conversation::<api::Explain>))
        .route(&conversation("/prove"), get(prove))
        .route(&conversation("/items"), get(items))
        .route(&conversation("/pop"), post(pop))
        .route(&conversation("/rewind"), post(with_body::<api::RewindMessages>))
        .route(&conversation("/hide"), post(with_body::<api::HideMessage>))
        .route(&conversation("/replace"), post(with_body::<api::Replace>))
        .route(&conversation("/summarize"), post(with_body::<api::Summarize>))
        .route(&conversation("/calls"), get(calls))
        .route(&conversation("/request-approval"), post(with_body::<api::RequestApproval>))
        .route(&conversation("/approve"), post(with_body::<api::Approve>))
        .route(&conversation("/deny"), post(with_body::<api::Deny>))
        .route(&conversation("/answer"), post(with_body::<api::AnswerCall>))
        .route(&conversation("/state"), get(state).post(with_body::<api::SetState>))
        .route(&conversation("/events"), get(streams::events))
        .route(&conversation("/stream"), get(streams::turn))
        // These change with the viewer's page, and are no part of the API.
        .route("/viewer/private/ends", get(on_store::<viewer::ListEnds>))
        .route("/viewer/private/events", get(on_store::<viewer::ListEvents>))
        .route("/viewer/private/find", get(on_store::<viewer::Find>))
        .route("/viewer/private/hits", get(on_store::<viewer::FindMessages>))
        .route("/viewer/private/locate", get(on_store::<viewer::Locate>))
        .route("/viewer/private/models", get(on_store::<viewer::ListModels>))
        .route("/viewer/private/relatives", get(on_store::<viewer::Relatives>))
        .route("/viewer/private/request", get(on_store::<viewer::ShowRequest>))
        .route("/viewer/private/standing", get(on_store::<viewer::Standing>))
        .route("/viewer/private/starter", get(on_store::<viewer::FindStarter>))
        .route("/viewer/private/text", get(on_store::<viewer::ReadText>))
        .route("/viewer/private/window", get(on_store::<viewer::ShowSections>))
        .merge(assets::routes())
        .fallback(async || HttpError::new(StatusCode::NOT_FOUND, "not_found", "there is no such route"))
        .method_not_allowed_fallback(async || {
            let message = "this route takes another method";
            HttpError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message)
        })
        .with_state(server)
}

async fn answer<O: Operation>(app: &App, request: O) -> HttpResult {
    answer_as(app, request, |output| Json(output).into_response()).await
}

/// Answers with an object of one member, which unlike a bare list or value can get others in a later release.
async fn answer_under<O: Operation>(app: &App, name: &'static str, request: O) -> HttpResult {
    answer_as(app, request, move |output| Json(BTreeMap::from([(name, output)])).into_response()).await
}

async fn answer_as<O: Operation>(
    app: &App,
    request: O,
    respond: impl FnOnce(O::Output) -> Response + Send + 'static,
) -> HttpResult {
    let (store, noting) = (app.store(O::NEEDS)?, app.clone());
    // The answer is serialized on the blocking thread too, since it may be large.
    app.blocking(O::WORKLOAD, move || {
        let output = request.run(&store)?;
        noting.note(O::removed_from(&output));
        let position = O::position(&output).map(|position| [("chatledger-position", position.get())]);
        Ok((position, respond(output)).into_response())
    })
    .await
}

/// Reads a request from the body. The caller keeps the share while the request takes the body's place in memory.
async fn from_body<O: Operation>(app: &App, params: Params, body: Body) -> HttpResult<(O, Share<'_>)> {
    // No large body is read for a caller who would be refused anyway.
    app.store(O::NEEDS)?;
    let (json, share) = app.bodies.read(body, app.limits.body_bytes, app.limits.time).await?;
    let request = app.blocking(Workload::Read, move || Ok(params.in_body(&json)?)).await?;
    Ok((request, share))
}

/// Reads a request from the query string of a route that could have had a body.
async fn from_query<T: DeserializeOwned>(app: &App, params: Params, body: Body) -> HttpResult<T> {
    let (json, _share) = app.bodies.read(body, SMALL_BODY_BYTES, app.limits.time).await?;
    refuse_parameters_in(&json)?;
    Ok(params.in_query()?)
}

fn about(PathId(id): PathId, params: Params) -> Params {
    params.with("conversationId", id.as_str())
}

async fn on_store<O: Operation>(app: App, params: Params) -> HttpResult {
    answer(&app, params.in_query::<O>()?).await
}

async fn on_conversation<O: Operation>(app: App, id: PathId, params: Params) -> HttpResult {
    answer(&app, about(id, params).ignoring_unknown().in_query::<O>()?).await
}

async fn with_body<O: Operation>(app: App, id: PathId, params: Params, body: Body) -> HttpResult {
    let (request, _share) = from_body::<O>(&app, about(id, params), body).await?;
    answer(&app, request).await
}

async fn transcript(app: App, PathId(conversation_id): PathId, params: Params) -> HttpResult {
    #[derive(Deserialize)]
    struct TranscriptQuery {
        at: Option<u64>,
        last: Option<usize>,
        before: Option<u64>,
        #[serde(default)]
        positions: bool,
        r#as: Option<PublicShape>,
    }

    /// The operation's other shape is for the Node package alone.
    #[derive(Deserialize)]
    #[serde(rename_all = "lowercase")]
    enum PublicShape {
        Ui,
    }

    let TranscriptQuery { at, last, before, positions, r#as } = params.ignoring_unknown().in_query()?;
    let shape = r#as.map(|PublicShape::Ui| api::TranscriptShape::Ui);
    answer(&app, api::ReadTranscript { conversation_id, at, last, before, positions, shape }).await
}

async fn items(app: App, id: PathId, params: Params) -> HttpResult {
    answer_under(
        &app,
        "items",
        about(id, params).with("positions", true).ignoring_unknown().in_query::<api::ReadItems>()?,
    )
    .await
}

async fn pop(app: App, id: PathId, params: Params, body: Body) -> HttpResult {
    let (request, _share) =
        from_body::<api::PopItem>(&app, about(id, params).with("positions", true), body).await?;
    answer_under(&app, "item", request).await
}

async fn calls(app: App, id: PathId, params: Params) -> HttpResult {
    answer_under(&app, "calls", about(id, params).ignoring_unknown().in_query::<api::ReadCalls>()?).await
}

async fn state(app: App, id: PathId, params: Params) -> HttpResult {
    answer_under(&app, "entries", about(id, params).ignoring_unknown().in_query::<api::ReadState>()?).await
}

async fn verify(app: App, params: Params) -> HttpResult {
    #[derive(Deserialize)]
    struct VerifyQuery {
        #[serde(default)]
        views: bool,
    }

    let VerifyQuery { views } = params.in_query()?;
    answer(&app, api::Verify { views, ..Default::default() }).await
}

async fn verify_against(app: App, params: Params, body: Body) -> HttpResult {
    let (request, _share) = from_body::<api::Verify>(&app, params, body).await?;
    answer(&app, request).await
}

async fn prove(app: App, id: PathId, params: Params) -> HttpResult {
    answer(&app, about(id, params).in_query::<api::Prove>()?).await
}

async fn verify_proof(app: App, params: Params, body: Body) -> HttpResult {
    let (request, _share) = from_body::<api::VerifyProof>(&app, params, body).await?;
    answer_under(&app, "records", request).await
}

async fn list(app: App, params: Params) -> HttpResult {
    let mut request: api::List = params.in_query()?;
    if *request.limit.get_or_insert(DEFAULT_PAGE) == 0 {
        return Err(ApiError::bad_request("the parameter `limit` must be at least 1").into());
    }
    answer(&app, request).await
}

async fn fork(app: App, id: PathId, params: Params, body: Body) -> HttpResult {
    let request: api::ForkConversation = from_query(&app, about(id, params), body).await?;
    app.note(std::slice::from_ref(&request.to));
    answer(&app, request).await
}

async fn recover(app: App, PathId(id): PathId, params: Params, body: Body) -> HttpResult {
    let params = params.with("ids", json!([id])).with("idleMs", json!(null));
    let (request, _share) = from_body::<api::Recover>(&app, params, body).await?;
    answer(&app, request).await
}

async fn erase(app: App, PathId(id): PathId, params: Params, body: Body) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct EraseQuery {
        #[serde(default)]
        with_forks: bool,
        reason: Option<String>,
        by: Option<String>,
    }

    let EraseQuery { with_forks, reason, by } = from_query(&app, params, body).await?;
    answer(&app, api::Erase { ids: vec![id], with_forks, reason, by, ..Default::default() }).await
}

async fn erase_many(app: App, params: Params, body: Body) -> HttpResult {
    let (request, _share) = from_body::<api::Erase>(&app, params, body).await?;
    answer(&app, request).await
}

async fn ticket(app: App, params: Params, body: Body) -> HttpResult {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct TicketRequest {
        conversation_id: Option<ConversationId>,
    }

    app.store(&[Right::Read])?;
    let (json, _share) = app.bodies.read(body, SMALL_BODY_BYTES, app.limits.time).await?;
    let TicketRequest { conversation_id } = params.in_body(&json)?;
    app.note(conversation_id.as_slice());
    Ok(Json(app.guard.token.ticket(&app.grant, conversation_id)?).into_response())
}

async fn delete(app: App, PathId(id): PathId, params: Params, body: Body) -> HttpResult {
    let params = params.with("ids", json!([id])).with("where", json!({}));
    let (request, _share) = from_body::<api::Delete>(&app, params, body).await?;
    answer(&app, request).await
}

async fn expire(app: App, params: Params, body: Body) -> HttpResult {
    let (request, _share) = from_body::<api::Expire>(&app, params, body).await?;
    answer(&app, request).await
}

async fn redact(app: App, params: Params, body: Body) -> HttpResult {
    let (request, _share) = from_body::<api::RedactSecrets>(&app, params.holding_secrets(), body).await?;
    answer(&app, request).await
}

async fn append(app: App, params: Params, body: Body) -> HttpResult {
    #[derive(Deserialize)]
    struct AppendQuery {
        /// As an `Option<u64>`, an empty value would read as no guard at all.
        expect: Option<Position>,
        #[serde(default)]
        restore: bool,
    }

    let AppendQuery { expect, restore } = params.in_query()?;
    let store = app.store(if restore { api::Restore::NEEDS } else { api::AppendEvents::NEEDS })?;
    // The share is kept to the end, since the events take the body's place in memory until they are committed.
    let (json, _share) = app.bodies.read(body, app.limits.body_bytes, app.limits.time).await?;
    if restore {
        if expect.is_some() {
            return Err(ApiError::bad_request("a restore spans conversations, and takes no `expect`").into());
        }
        let receipts = app.blocking(Workload::Maintenance, move || Ok(api::restore(&store, &json)?)).await?;
        app.note(&receipts.conversations());
        return Ok(Json(receipts).into_response());
    }
    let expect = expect.map(Position::get);
    let batch = if json.len() <= SMALL_BODY_BYTES {
        ParsedEvents::parse(&store, &json)?
    } else {
        let store = store.clone();
        app.blocking(Workload::Read, move || Ok(ParsedEvents::parse(&store, &json)?)).await?
    };
    batch.events().iter().take(1).for_each(|event| app.note_event(event));
    let is_in_anothers_name = |event| actor(event).is_some_and(|by| Some(by) != app.grant.subject.as_ref());
    if app.grant.fixes_the_name() && batch.events().iter().any(is_in_anothers_name) {
        return Err(HttpError::forbidden("an event's `by` must be the token's `sub`"));
    }
    let receipts = app.in_time(Workload::Write, async { Ok(batch.append(&store, expect).await?) }).await?;
    Ok(Json(receipts).into_response())
}

/// Who an event says has decided on a call, or has asked a run to stop.
fn actor(event: &Event) -> Option<&String> {
    match event.body() {
        chatledger::Body::Call(call) => call.by.as_ref(),
        chatledger::Body::AgentRun(run) => run.by.as_ref(),
        _ => None,
    }
}
