//! The webhook. A request that is signed with the secret wakes the scans, and that is all: nothing
//! in it is read, so a forged, lost or repeated one changes nothing but their timing.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agb_core::{Input, Scope, Trigger};
use agb_model::settings::Coordinator;
use anyhow::{Context, Result};
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use ring::hmac;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::driver::Background;
use crate::project::token;
use crate::{ServerContext, listener};

/// This is GitHub's header, and Gitea sends it too.
const SIGNATURE: &str = "x-hub-signature-256";
const MAX_BODY_BYTES: usize = 5 << 20;
const MAX_CONNECTIONS: usize = 32;
/// GitHub gives up on a delivery after this time.
const TIME_LIMIT: Duration = Duration::from_secs(10);

/// The webhook's address, and the name of the variable that holds its secret.
type Setting = Option<(SocketAddr, String)>;

pub(crate) async fn serve(server: Arc<ServerContext>) -> Result<Infallible> {
    let setting = |settings: &Coordinator| {
        Some((settings.webhook?, settings.webhook_secret_env().to_owned()))
    };
    listener::follow_setting(&server, Background::Webhook, setting, |wanted| {
        listen(&server, wanted)
    })
    .await
}

async fn listen(server: &Arc<ServerContext>, setting: Setting) -> Result<Infallible> {
    let clear_problem = || server.set_problem(Background::Webhook, None);
    let Some((address, variable)) = setting else {
        clear_problem().await;
        return std::future::pending().await;
    };
    let secret = token::variable(&variable)
        .with_context(|| format!("the coordinator's environment does not set {variable}"))?;
    let key = hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes());
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("could not listen on {address}"))?;
    tracing::info!("the webhook listens on {}", listener.local_addr()?);
    clear_problem().await;

    let mut connections = JoinSet::new();
    loop {
        if connections.len() == MAX_CONNECTIONS {
            connections.join_next().await;
        }
        let stream = TokioIo::new(listener.accept().await?.0);
        let server = server.clone();
        let key = key.clone();
        connections.spawn(async move {
            let answer = service_fn(async |request| {
                Response::builder().status(handle(&server, &key, request).await).body(String::new())
            });
            let exchange = http1::Builder::new().keep_alive(false).serve_connection(stream, answer);
            _ = timeout(TIME_LIMIT, exchange).await;
        });
    }
}

async fn handle(server: &ServerContext, key: &hmac::Key, request: Request<Incoming>) -> StatusCode {
    let (head, body) = request.into_parts();
    if head.method != Method::POST {
        return StatusCode::METHOD_NOT_ALLOWED;
    }
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return StatusCode::PAYLOAD_TOO_LARGE;
    }
    let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
        return StatusCode::PAYLOAD_TOO_LARGE;
    };
    let signature = head.headers.get(SIGNATURE).and_then(|header| header.to_str().ok());
    let signature = signature.and_then(|header| hex::decode(header.strip_prefix("sha256=")?).ok());
    if signature.is_none_or(|signature| hmac::verify(key, &body.to_bytes(), &signature).is_err()) {
        return StatusCode::UNAUTHORIZED;
    }
    let scan_all = Input::RequestScans { trigger: Trigger::Webhook, scope: Scope::All };
    match server.driver.change(scan_all).await {
        Ok(_) => StatusCode::ACCEPTED,
        Err(_) => StatusCode::SERVICE_UNAVAILABLE,
    }
}
