//! The HTTP API, live streams and the viewer.
//!
//! A request passes the [guard](guard), which finds what its [token](token) grants. Its [route](routes) reads an operation of the
//! library's `api` module from the path and the [parameters](params), and the [app](app) runs that on a thread that
//! may wait for the disk. Appends are the exception: they await the store's committer, and so take no thread. What a client
//! has not read yet of a large answer may be [spooled](spool).

mod access_log;
mod account;
#[cfg(all(target_os = "linux", target_env = "gnu"))]
mod allocator;
mod app;
mod assets;
mod body;
mod error;
mod guard;
mod params;
mod routes;
mod spool;
mod sse;
mod streams;
mod token;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::middleware::{from_fn_with_state, map_response_with_state};
use chatledger::Store;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::signal;
use tokio::sync::watch;
use tokio_io_timeout::TimeoutStream;

pub use self::access_log::AccessLog;
use self::account::Peer;
pub use self::app::Limits;
use self::app::Server;
pub use self::guard::{AccessPolicy, Guard};
use self::spool::AnswerBudget;

/// How long requests that are under way get to finish, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(50);

/// Serves until SIGINT or SIGTERM (on Windows, Ctrl+C or Ctrl+Break), and calls `ready` once those are caught.
pub fn run(
    listener: std::net::TcpListener,
    store: Store,
    guard: Guard,
    access_log: Option<AccessLog>,
    limits: Limits,
    ready: impl FnOnce(),
) -> io::Result<()> {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    allocator::fix_thresholds();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.max_blocking_threads(app::BLOCKING_THREADS).enable_all().build()?;
    let (stop_streams, running) = watch::channel(());
    let guard = Arc::new(guard);
    let mut router = guard.clone().around(routes::router(Server::new(store, guard, limits, running)));
    router = router.layer(map_response_with_state(AnswerBudget::new(), spool::within_budget));
    if let Some(log) = access_log {
        router = router.layer(from_fn_with_state(Arc::new(log), access_log::logged));
    }
    listener.set_nonblocking(true)?;
    let served = runtime.block_on(async {
        let listener = TcpListener::from_std(listener)?;
        let connections = GracefulShutdown::new();
        let (mut interrupt, mut terminate) = cfg_select! {
            windows => (signal::windows::ctrl_c()?, signal::windows::ctrl_break()?),
            _ => (
                signal::unix::signal(signal::unix::SignalKind::interrupt())?,
                signal::unix::signal(signal::unix::SignalKind::terminate())?,
            ),
        };
        ready();
        tokio::select! {
            _ = accept(listener, router, &connections, limits.time) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        drop(stop_streams);
        if tokio::time::timeout(GRACE, connections.shutdown()).await.is_err() {
            tracing::warn!("some requests were still under way {GRACE:?} after the signal, and are cut off");
        }
        Ok(())
    });
    runtime.shutdown_timeout(GRACE);
    served
}

async fn accept(listener: TcpListener, router: Router, connections: &GracefulShutdown, timeout: Duration) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(timeout);
    let mut is_failing = false;
    loop {
        let (socket, address) = match listener.accept().await {
            Ok(accepted) => accepted,
            // This happens while descriptors are used up, and passes when connections have closed.
            Err(error) => {
                if !is_failing {
                    tracing::warn!("cannot accept connections: {error}");
                }
                is_failing = true;
                tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
                continue;
            }
        };
        is_failing = false;
        // These fail only for a connection that is already gone.
        let Ok(peer) = socket.local_addr().map(|server| Peer::new(address, server)) else { continue };
        let _ = socket.set_nodelay(true);
        // A client that stops reading would otherwise keep its unsent answer for ever.
        let mut socket = TimeoutStream::new(socket);
        socket.set_write_timeout(Some(timeout));
        let routes = TowerToHyperService::new(router.clone());
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(peer.clone());
            routes.call(request)
        });
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(Box::pin(socket)), service)));
    }
}
