//! What handlers take from a request, and the limits that it must keep.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use chatledger::Conversation;
use futures_util::StreamExt;
use tokio::time::timeout;

use super::App;
use super::problem::{Problem, Reply};

#[derive(Clone, Copy)]
pub struct Limits {
    pub body_bytes: usize,
    /// For the head to arrive, for the body to arrive, and for the answer to begin.
    pub time: Duration,
}

pub(super) async fn limit(State(limits): State<Limits>, request: Request, next: Next) -> Reply {
    let (parts, body) = request.into_parts();
    let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "timed_out", "the body did not arrive in time");
    let body = timeout(limits.time, whole(body, limits.body_bytes)).await.map_err(late)??;
    let code = if parts.method.is_safe() { "timed_out" } else { "outcome_unknown" };
    let slow = |_| {
        Problem::new(StatusCode::SERVICE_UNAVAILABLE, code, "the store did not answer in time; ask again")
    };
    timeout(limits.time, next.run(Request::from_parts(parts, body.into()))).await.map_err(slow)
}

async fn whole(body: Body, most_bytes: usize) -> Reply<Vec<u8>> {
    let (announced, mut chunks, mut bytes) = (body.size_hint().lower(), body.into_data_stream(), Vec::new());
    while announced.max(bytes.len() as u64) <= most_bytes as u64 {
        let Some(chunk) = chunks.next().await else { return Ok(bytes) };
        bytes.extend_from_slice(&chunk.map_err(Problem::bad_request)?);
    }
    let message = format!("the body is over the limit of {most_bytes} bytes");
    Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message))
}

/// Does work that may wait for the disk, off the runtime's workers.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Reply<T> + Send + 'static,
) -> Reply<T> {
    let failed = |error| Problem::new(StatusCode::INTERNAL_SERVER_ERROR, "internal_error", error);
    tokio::task::spawn_blocking(work).await.map_err(failed)?
}

/// The query string.
pub(super) struct Params(Vec<(String, String)>);

impl Params {
    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(key, _)| key == name).map(|(_, value)| value.as_str())
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Reply<Option<T>> {
        let value = self.all(name).last().map(str::parse).transpose();
        value.map_err(|error| Problem::bad_request(format!("the parameter `{name}` is malformed: {error}")))
    }

    pub fn need<T: FromStr<Err: Display>>(&self, name: &str) -> Reply<T> {
        self.get(name)?.ok_or_else(|| Problem::bad_request(format!("the parameter `{name}` is missing")))
    }

    pub fn flag(&self, name: &str, default: bool) -> Reply<bool> {
        match self.all(name).last() {
            None => Ok(default),
            Some("" | "1" | "true") => Ok(true),
            Some("0" | "false") => Ok(false),
            Some(_) => Err(Problem::bad_request(format!("the parameter `{name}` must be true or false"))),
        }
    }
}

impl FromRequestParts<App> for Params {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &App) -> Reply<Self> {
        Ok(Self(
            form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        ))
    }
}

/// The conversation that the path names.
pub(super) struct Chat(pub Conversation);

impl FromRequestParts<App> for Chat {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Reply<Self> {
        let Path(id) = Path::<String>::from_request_parts(parts, app).await.map_err(Problem::bad_request)?;
        Ok(Self(app.store.conversation(id)?))
    }
}
