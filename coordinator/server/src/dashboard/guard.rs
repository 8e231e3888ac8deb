//! Who may use the dashboard.
//!
//! A browser sends a cookie to every port of a host, and whichever site asks it to. So the cookie
//! opens only the page's own files, which makes a reload work. The page keeps the token, and sends
//! it in a header that no other site can have a browser add.

use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;

use agb_model::text::digest;
use anyhow::{Context, Result, anyhow};
use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::{self, HeaderName};
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use ring::rand::SystemRandom;
use subtle::ConstantTimeEq;

use super::page;
use crate::ServerContext;

const TOKEN_FILE: &str = "coordinator/dashboard-token";
/// This is the longest lifetime that browsers allow a cookie.
const COOKIE_SECONDS: u32 = 400 * 24 * 3600;
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; \
         media-src blob:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
         require-trusted-types-for 'script'",
    ),
    (header::CACHE_CONTROL, "no-store"),
    (header::REFERRER_POLICY, "same-origin"),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
];

/// The dashboard's password. It is not `Debug`, since it is a secret.
#[derive(Clone)]
pub(super) struct Token(pub(super) String);

impl Token {
    /// Reads the saved token, or makes one. It survives restarts, so that open pages keep working.
    pub(super) fn open(home: &Path) -> Result<Self> {
        let kept = std::fs::read_to_string(home.join(TOKEN_FILE)).unwrap_or_default();
        if kept.trim().is_empty() { Self::create(home) } else { Ok(Self(kept.trim().to_owned())) }
    }

    pub(super) fn create(home: &Path) -> Result<Self> {
        let random = ring::rand::generate::<[u8; 24]>(&SystemRandom::new());
        let token = hex::encode(random.map_err(|_| anyhow!("there is no randomness"))?.expose());
        let path = home.join(TOKEN_FILE);
        agb_proto::remote::write_private(&path, token.as_bytes())
            .with_context(|| format!("could not write {}", path.display()))?;
        Ok(Self(token))
    }

    fn matches(&self, given: &str) -> bool {
        self.0.as_bytes().ct_eq(given.as_bytes()).into()
    }

    /// Derives the cookie from the token. Even its name depends on the token, since two dashboards
    /// on one host share their cookies.
    fn cookie(&self) -> String {
        let hash = digest(&["page", &self.0]);
        format!("agb-{}={}", &hash[..8], &hash[8..])
    }
}

pub(super) fn protect(server: &Arc<ServerContext>, routes: Router) -> Router {
    let routes = routes.fallback(async || StatusCode::NOT_FOUND);
    let health =
        get(async |State(server): State<Arc<ServerContext>>| match server.driver.ping().await {
            Ok(()) => (StatusCode::OK, "ok\n"),
            Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "the store cannot be used\n"),
        });
    routes
        .layer(from_fn_with_state(server.clone(), authorize))
        .route("/healthz", health.with_state(server.clone()))
}

async fn authorize(
    State(server): State<Arc<ServerContext>>,
    request: Request,
    next: Next,
) -> Response {
    let mut response = match check(&server, &request) {
        Ok(cookie) => (cookie.map(|value| [(header::SET_COOKIE, value)]), next.run(request).await)
            .into_response(),
        Err(refusal) => refusal.into_response(),
    };
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, header::HeaderValue::from_static(value))));
    response
}

/// Decides whether a request is allowed, and returns the cookie to set, if any.
fn check(
    server: &ServerContext,
    request: &Request,
) -> Result<Option<String>, (StatusCode, &'static str)> {
    let text = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
    let host = text(header::HOST).unwrap_or_default();
    if !is_own_name(server, host) {
        let why = "The dashboard does not answer to this name. Add it to `dashboard_hosts` under [coordinator].\n";
        return Err((StatusCode::FORBIDDEN, why));
    }
    let is_reading = [Method::GET, Method::HEAD].contains(request.method());
    let origin = text(header::ORIGIN).map(|origin| origin.split_once("://").unwrap_or_default().1);
    // A proxy may rewrite the host, so the browser's `Sec-Fetch-Site` header counts first.
    let is_cross_site = match text(HeaderName::from_static("sec-fetch-site")) {
        Some(site) => site != "same-origin",
        None => origin.is_some_and(|origin| origin != host),
    };
    if !is_reading && is_cross_site {
        return Err((StatusCode::FORBIDDEN, "Another site may not act on the dashboard.\n"));
    }

    let unknown = (
        StatusCode::UNAUTHORIZED,
        "Open the address that `agbctl dashboard --print-url` prints.\n",
    );
    let token = server.dashboard.token.borrow().clone().ok_or(unknown)?;
    let bearer = text(header::AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
    let mut query =
        url::form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes());
    let is_in_address =
        is_reading && query.any(|(key, value)| key == "token" && token.matches(&value));
    let cookie = Token(token.cookie());
    let mut cookies = text(header::COOKIE).unwrap_or_default().split(';');
    let is_for_page = page::has(request.uri().path());
    if is_in_address && is_for_page {
        Ok(Some(format!("{}; HttpOnly; SameSite=Lax; Max-Age={COOKIE_SECONDS}", cookie.0)))
    } else if is_in_address
        || bearer.is_some_and(|given| token.matches(given))
        || (is_for_page && cookies.any(|given| cookie.matches(given.trim())))
    {
        Ok(None)
    } else {
        Err(unknown)
    }
}

/// Whether the dashboard answers to `host`. Refusing other names defeats DNS rebinding.
fn is_own_name(server: &ServerContext, host: &str) -> bool {
    let Ok(authority) = host.parse::<Authority>() else { return false };
    let is_named = |name: &str| name.eq_ignore_ascii_case(authority.host());
    let settings = server.own_settings.borrow();
    authority.host().trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
        || is_named("localhost")
        || settings.dashboard_hosts.iter().any(|name| is_named(name))
        || settings.dashboard_url.iter().filter_map(|given| given.0.host_str()).any(is_named)
}
