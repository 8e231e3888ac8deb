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
    "dom.js",
    "enums.js",
    "evidence.js",
    "format.js",
    "gestures.js",
    "icon.svg",
    "machines.js",
    "needs.js",
    "overview.js",
    "pictures.js",
    "quota.js",
    "runs.js",
    "scans.js",
    "style.css",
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
