//! The viewer's files, which are built in. They hold no data, so they need no token.

use std::sync::Arc;

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

use super::app::Server;

struct Asset {
    path: &'static str,
    content_type: &'static str,
    text: &'static str,
}

/// A file of the folder `viewer/`, which is served under the same name.
macro_rules! built_in {
    ($name:literal) => {
        built_in!($name, "text/javascript; charset=utf-8")
    };
    ($name:literal, $content_type:literal) => {
        Asset {
            path: concat!("/viewer/", $name),
            content_type: $content_type,
            text: include_str!(concat!("viewer/", $name)),
        }
    };
}

const FILES: &[Asset] = &[
    Asset { path: "/", content_type: "text/html; charset=utf-8", text: include_str!("viewer/index.html") },
    built_in!("icon.svg", "image/svg+xml"),
    built_in!("style.css", "text/css; charset=utf-8"),
    built_in!("vendor/LICENSES.txt", "text/plain; charset=utf-8"),
    built_in!("vendor/libraries.js"),
    built_in!("address.js"),
    built_in!("api.js"),
    built_in!("controls.js"),
    built_in!("conversation.js"),
    built_in!("file.js"),
    built_in!("grammar.js"),
    built_in!("header.js"),
    built_in!("highlights.js"),
    built_in!("json.js"),
    built_in!("keys.js"),
    built_in!("loading.js"),
    built_in!("main.js"),
    built_in!("markdown.js"),
    built_in!("marks.js"),
    built_in!("message.js"),
    built_in!("panels.js"),
    built_in!("position.js"),
    built_in!("scrolling.js"),
    built_in!("search.js"),
    built_in!("sidebar.js"),
    built_in!("text.js"),
    built_in!("tool.js"),
    built_in!("transcript.js"),
    built_in!("verify.js"),
    built_in!("window.js"),
    built_in!("words.js"),
];

pub(super) fn routes() -> Router<Arc<Server>> {
    let mut router = Router::new();
    for file in FILES {
        router = router.route(file.path, get(([(CONTENT_TYPE, file.content_type)], file.text)));
    }
    router
}

pub(super) fn serves(path: &str) -> bool {
    FILES.iter().any(|file| file.path == path)
}
