//! The access log: a line of JSON for each request, with who asked, for what, and about which conversations.
//!
//! Of a request's own text only the IDs of conversations go into it. So it has the route and not the path, and nothing
//! of the query, the headers or the body, any of which may hold content or a token.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use chatledger::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use super::account::Peer;
use super::error::ErrorCode;
use super::token::{Credential, Grant};

pub struct AccessLog {
    out: Mutex<Box<dyn Write + Send>>,
    is_failing: AtomicBool,
}

impl AccessLog {
    /// Adds to a file that only its owner can read. `-` is stdout.
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let out: Box<dyn Write + Send> = if path == Path::new("-") {
            Box::new(io::stdout())
        } else {
            Box::new(options.append(true).create(true).open(path)?)
        };
        Ok(Self { out: Mutex::new(out), is_failing: AtomicBool::new(false) })
    }

    fn write(&self, entry: &Entry) {
        // One write for each line, so that servers which share the file do not mix theirs.
        let line = serde_json::to_string(entry).map_err(io::Error::from);
        let written = line.and_then(|line| self.out.lock().write_all((line + "\n").as_bytes()));
        let was_failing = self.is_failing.swap(written.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (written, was_failing) {
            tracing::error!("requests are missing from the access log: {error}");
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    time: Timestamp,
    peer: Option<SocketAddr>,
    credential: Option<Credential>,
    sub: Option<String>,
    scope: Option<String>,
    method: &'static str,
    route: Option<String>,
    /// By their whole IDs.
    conversations: Vec<String>,
    /// `None` if the client left before the answer, though a write may still have been made.
    status: Option<u16>,
    code: Option<&'static str>,
    milliseconds: f64,
}

/// One request's line, to which each step adds what it learns. It is written when the last of them is done.
pub(super) struct Visit {
    log: Arc<AccessLog>,
    began_at: Instant,
    entry: Mutex<Entry>,
}

impl Visit {
    pub fn by(&self, grant: &Grant) {
        let mut entry = self.entry.lock();
        entry.credential = Some(grant.credential);
        entry.sub.clone_from(&grant.subject);
        entry.scope.clone_from(&grant.scope);
    }

    pub fn about(&self, whole_ids: impl Iterator<Item = String>) {
        self.entry.lock().conversations.extend(whole_ids);
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        let entry = self.entry.get_mut();
        entry.conversations.sort_unstable();
        entry.conversations.dedup();
        entry.milliseconds = self.began_at.elapsed().as_micros() as f64 / 1000.0;
        self.log.write(entry);
    }
}

pub(super) async fn logged(State(log): State<Arc<AccessLog>>, mut request: Request, next: Next) -> Response {
    let entry = Entry {
        time: Timestamp::now(),
        peer: request.extensions().get::<Arc<Peer>>().map(|peer| peer.address),
        credential: None,
        sub: None,
        scope: None,
        method: name_of(request.method()),
        route: request.extensions().get::<MatchedPath>().map(|route| route.as_str().to_owned()),
        conversations: Vec::new(),
        status: None,
        code: None,
        milliseconds: 0.0,
    };
    let visit = Arc::new(Visit { log, began_at: Instant::now(), entry: Mutex::new(entry) });
    request.extensions_mut().insert(visit.clone());
    let response = next.run(request).await;
    let mut entry = visit.entry.lock();
    entry.status = Some(response.status().as_u16());
    entry.code = response.extensions().get::<ErrorCode>().map(|code| code.0);
    response
}

/// A client may send any word as the method.
fn name_of(method: &Method) -> &'static str {
    let known = ["GET", "POST", "DELETE", "HEAD", "OPTIONS", "PUT", "PATCH"];
    known.into_iter().find(|name| method == name).unwrap_or("OTHER")
}
