//! The HTTP API, live streams and the viewer. It is part of the binary, and uses the library's public API only.

mod events;
mod guard;
mod problem;
mod request;
mod routes;
pub mod shapes;
mod ui;
mod viewer;

use std::io;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::{get, post};
use chatledger::Store;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

pub use self::guard::Guard;
use self::problem::Problem;
pub use self::request::Limits;

/// How long requests that are under way get to finish, once the server is told to stop.
const GRACE: Duration = Duration::from_secs(10);
/// Reads wait for the disk on these threads, and queue beyond.
const MOST_READERS: usize = 32;

#[derive(Clone)]
struct App {
    store: Store,
    /// Closed when the server stops, which ends every stream.
    running: watch::Receiver<()>,
}

/// Serves until SIGINT or SIGTERM, and calls `ready` once those are caught.
pub fn run(
    listener: std::net::TcpListener,
    store: Store,
    guard: Guard,
    limits: Limits,
    ready: impl FnOnce(),
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .max_blocking_threads(MOST_READERS)
        .enable_all()
        .build()?;
    let (stop, running) = watch::channel(());
    let router = router(App { store: store.clone(), running }, guard, limits);
    listener.set_nonblocking(true)?;
    let served = runtime.block_on(async {
        let (listener, connections) = (TcpListener::from_std(listener)?, GracefulShutdown::new());
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        ready();
        tokio::select! {
            _ = accept(listener, router, &connections, limits) => {}
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
        drop(stop);
        let _ = tokio::time::timeout(GRACE, connections.shutdown()).await;
        Ok(())
    });
    runtime.shutdown_timeout(GRACE);
    served
}

async fn accept(listener: TcpListener, router: Router, connections: &GracefulShutdown, limits: Limits) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(limits.time);
    loop {
        // Accepting fails while descriptors are used up, and works again when connections have closed.
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let service = TowerToHyperService::new(router.clone());
        tokio::spawn(connections.watch(http.serve_connection(TokioIo::new(socket), service)));
    }
}

fn router(app: App, guard: Guard, limits: Limits) -> Router {
    let conversation = |rest| format!("/v1/conversations/{{id}}{rest}");
    Router::new()
        .route("/v1/events", post(routes::append))
        .route("/v1/conversations", get(routes::list))
        .route(&conversation(""), get(routes::describe).delete(routes::erase))
        .route(&conversation("/fork"), post(routes::fork))
        .route(&conversation("/recover"), post(routes::recover))
        .route(&conversation("/transcript"), get(routes::transcript))
        .route(&conversation("/timeline"), get(routes::timeline))
        .route(&conversation("/context"), get(routes::context))
        .route(&conversation("/explain"), get(routes::explain))
        .route(&conversation("/events"), get(events::stream))
        .route(&conversation("/stream"), get(ui::stream))
        .layer(from_fn_with_state(limits, request::limit))
        // It takes as long as the log is.
        .route("/v1/verify", get(routes::verify))
        .merge(viewer::routes())
        .fallback(async || Problem::new(StatusCode::NOT_FOUND, "not_found", "there is no such route"))
        .method_not_allowed_fallback(async || {
            Problem::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "this route takes another method",
            )
        })
        .layer(axum::extract::DefaultBodyLimit::disable())
        .layer(from_fn_with_state(std::sync::Arc::new(guard), guard::check))
        .with_state(app)
}
