//! The viewer's files, which are built in. They hold no data, so they need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::App;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("viewer/index.html")),
    ("/viewer/style.css", "text/css; charset=utf-8", include_str!("viewer/style.css")),
    ("/viewer/icon.svg", "image/svg+xml", include_str!("viewer/icon.svg")),
    ("/viewer/main.js", SCRIPT, include_str!("viewer/main.js")),
    ("/viewer/api.js", SCRIPT, include_str!("viewer/api.js")),
    ("/viewer/dom.js", SCRIPT, include_str!("viewer/dom.js")),
    ("/viewer/chat.js", SCRIPT, include_str!("viewer/chat.js")),
    ("/viewer/message.js", SCRIPT, include_str!("viewer/message.js")),
    ("/viewer/evidence.js", SCRIPT, include_str!("viewer/evidence.js")),
];

pub(super) fn routes() -> Router<App> {
    FILES.into_iter().fold(Router::new(), |router, (path, content_type, text)| {
        router.route(path, get(([(CONTENT_TYPE, content_type)], text)))
    })
}

pub(super) fn serves(path: &str) -> bool {
    FILES.iter().any(|(served, ..)| *served == path)
}
