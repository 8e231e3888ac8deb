//! The page's files, which are inside the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[("/", include_str!("../../page/index.html")), $((concat!("/", $name), include_str!(concat!("../../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "api.js",
    "app.js",
    "charts.js",
    "components.js",
    "decisions.js",
    "diff.js",
    "dom.js",
    "drafts.js",
    "enums.js",
    "evidence.js",
    "format.js",
    "gestures.js",
    "graph.js",
    "health.js",
    "highlight.js",
    "icon.svg",
    "inbox.js",
    "item.js",
    "keys.js",
    "live.js",
    "machines.js",
    "overview.js",
    "patch.js",
    "pictures.js",
    "quota.js",
    "review.css",
    "route.js",
    "runs.js",
    "scans.js",
    "sitting.js",
    "store.js",
    "style.css",
    "text.js",
    "ticket.js",
    "tickets.js",
];

pub(super) fn has(path: &str) -> bool {
    FILES.iter().any(|(known, _)| *known == path)
}

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, text)| {
        let kind = match path.rsplit_once('.') {
            Some((_, "css")) => "text/css; charset=utf-8",
            Some((_, "js")) => "text/javascript; charset=utf-8",
            Some((_, "svg")) => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
