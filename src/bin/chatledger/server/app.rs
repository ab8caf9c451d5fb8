//! What all requests share: the limits, and the threads that may wait for the disk. And what each gets of the store.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::extract::{FromRequestParts, Path};
use axum::http::StatusCode;
use axum::http::request::Parts;
use chatledger::api::{ApiError, Right, Workload};
use chatledger::{ConversationId, Event, Store};
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};

use super::access_log::Visit;
use super::body::BodyBudget;
use super::error::{HttpError, HttpResult};
use super::guard::Guard;
use super::params::{conversation_in_path, in_query};
use super::token::Grant;

/// Reads always have this many threads, since each slower kind of work is held to a number of its own.
const READ_THREADS: usize = 32;
/// An answer takes a few times its size while it is made, and many clients may want the same large one at once.
const READ_THREADS_OF_A_CONVERSATION: usize = 4;
const WRITE_THREADS: usize = 8;
const SCOPED_SCAN_THREADS: usize = 8;
pub(super) const BLOCKING_THREADS: usize = READ_THREADS + WRITE_THREADS + SCOPED_SCAN_THREADS + 2;

#[derive(Clone, Copy)]
pub struct Limits {
    pub body_bytes: usize,
    /// For the head to arrive, for the body to arrive, for the answer to begin, and for the client to take more of it.
    pub time: Duration,
}

pub(super) struct Server {
    store: Store,
    pub guard: Arc<Guard>,
    pub limits: Limits,
    pub bodies: BodyBudget,
    /// Closed when the server stops.
    running: watch::Receiver<()>,
    /// By whole ID, for the conversations that are being read.
    reads: Mutex<HashMap<String, Weak<Semaphore>>>,
    writes: Arc<Semaphore>,
    /// One each. A second audit would only slow the first, and the store does one piece of maintenance at a time.
    scans: Arc<Semaphore>,
    maintenance: Arc<Semaphore>,
    /// A scan of a scope is short, and must not wait behind one of the whole store.
    scoped_scans: Arc<Semaphore>,
}

impl Server {
    pub fn new(store: Store, guard: Arc<Guard>, limits: Limits, running: watch::Receiver<()>) -> Arc<Self> {
        Arc::new(Self {
            store,
            guard,
            limits,
            bodies: BodyBudget::new(),
            running,
            reads: Mutex::default(),
            writes: Arc::new(Semaphore::new(WRITE_THREADS)),
            scans: Arc::new(Semaphore::new(1)),
            maintenance: Arc::new(Semaphore::new(1)),
            scoped_scans: Arc::new(Semaphore::new(SCOPED_SCAN_THREADS)),
        })
    }

    fn read_threads(&self, whole_id: &str) -> Arc<Semaphore> {
        let mut reads = self.reads.lock();
        if let Some(threads) = reads.get(whole_id).and_then(Weak::upgrade) {
            return threads;
        }
        // Sweeping only when it is full takes a constant time for each read, on average.
        if reads.len() == reads.capacity() {
            reads.retain(|_, threads| threads.strong_count() > 0);
        }
        let threads = Arc::new(Semaphore::new(READ_THREADS_OF_A_CONVERSATION));
        reads.insert(whole_id.to_owned(), Arc::downgrade(&threads));
        threads
    }
}

/// The server as one request may use it.
#[derive(Clone)]
pub(super) struct App {
    server: Arc<Server>,
    pub grant: Arc<Grant>,
    /// The grant's scope. A route gets it only by saying which rights it needs.
    store: Store,
    /// The whole ID of the conversation that the address names.
    conversation: Option<String>,
    visit: Option<Arc<Visit>>,
}

impl std::ops::Deref for App {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.server
    }
}

impl FromRequestParts<Arc<Server>> for App {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, server: &Arc<Server>) -> HttpResult<Self> {
        let grant = parts.extensions.get::<Arc<Grant>>().cloned();
        let grant = grant.ok_or_else(|| ApiError::internal("the request has not passed the guard"))?;
        let store = match &grant.scope {
            Some(scope) => server.store.scope(scope.split('/')).map_err(|_| {
                HttpError::unauthorized(
                    "the token's scope must be like `acme/ann`, with no empty segment, `.` or `..`",
                )
            })?,
            None => server.store.clone(),
        };
        let is_the_viewers = parts.uri.path().starts_with("/viewer/");
        let id = if is_the_viewers { in_query(parts, "conversationId") } else { conversation_in_path(parts) };
        let id = id.and_then(|id| id.parse::<ConversationId>().ok());
        let conversation = id.as_ref().map(|id| format!("{}{id}", store.prefix()));
        let app = Self {
            server: server.clone(),
            grant,
            store,
            conversation,
            visit: parts.extensions.get().cloned(),
        };
        app.note(id.as_slice());
        Ok(app)
    }
}

impl App {
    /// The caller's store or scope, if it has these rights.
    pub fn store(&self, needs: &[Right]) -> HttpResult<Store> {
        let lacking = match needs.iter().find(|right| !self.grant.rights.contains(right)) {
            None => return Ok(self.store.clone()),
            Some(Right::Read) => "a token that can `read`",
            Some(Right::Write) => "a token that can `write`",
            Some(Right::Remove) => "a token that can `remove`",
            Some(Right::Administer) => "the server's own token",
        };
        Err(HttpError::forbidden(format!("this needs {lacking}")))
    }

    /// Tells the access log which conversations the request is about.
    pub fn note(&self, ids: &[ConversationId]) {
        if let Some(visit) = &self.visit {
            visit.about(ids.iter().map(|id| format!("{}{id}", self.store.prefix())));
        }
    }

    /// The same for the conversation of an event.
    pub fn note_event(&self, event: &Event) {
        if let Some(visit) = &self.visit {
            visit.about(std::iter::once(event.conversation_id().to_string()));
        }
    }

    /// Completes when the server is told to stop, or the caller's token expires. A stream must end then.
    pub fn stopped(&self) -> impl Future<Output = ()> + use<> {
        let (mut running, expired) = (self.running.clone(), self.grant.expired());
        async move {
            tokio::select! {
                // Nothing is ever sent, so this ends only when the sender is dropped.
                _ = running.changed() => {}
                () = expired => {}
            }
        }
    }

    /// Does work that may wait for the disk on a thread of its own, within the time limit.
    pub async fn blocking<T: Send + 'static>(
        &self,
        workload: Workload,
        work: impl FnOnce() -> HttpResult<T> + Send + 'static,
    ) -> HttpResult<T> {
        let threads = match workload {
            Workload::Read => self.conversation.as_deref().map(|id| self.read_threads(id)),
            Workload::Scan if self.grant.scope.is_some() => Some(self.scoped_scans.clone()),
            Workload::Scan => Some(self.scans.clone()),
            Workload::Write => Some(self.writes.clone()),
            Workload::Maintenance => Some(self.maintenance.clone()),
        };
        let queue_and_work = async move {
            let permit = match threads {
                Some(threads) => Some(threads.acquire_owned().await.map_err(ApiError::internal)?),
                None => None,
            };
            let task = tokio::task::spawn_blocking(move || {
                // The thread keeps the permit, since it goes on after its request has timed out.
                let _permit = permit;
                work()
            });
            task.await.map_err(ApiError::internal)?
        };
        self.in_time(workload, queue_and_work).await
    }

    /// Gives up on an answer that does not begin within the time limit.
    pub async fn in_time<T>(
        &self,
        workload: Workload,
        answer: impl Future<Output = HttpResult<T>>,
    ) -> HttpResult<T> {
        let code = match workload {
            // It takes as long as the log is.
            Workload::Scan => return answer.await,
            Workload::Read => "timed_out",
            Workload::Write | Workload::Maintenance => "outcome_unknown",
        };
        tokio::time::timeout(self.limits.time, answer).await.unwrap_or_else(|_| {
            let message = "the store did not answer in time; ask again";
            Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, code, message))
        })
    }
}

/// The conversation that the path names.
pub(super) struct PathId(pub ConversationId);

impl<S: Send + Sync> FromRequestParts<S> for PathId {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> HttpResult<Self> {
        let Path(id) =
            Path::<String>::from_request_parts(parts, state).await.map_err(ApiError::bad_request)?;
        Ok(Self(id.parse().map_err(ApiError::from)?))
    }
}
