//! The dashboard: a page, its API and the metrics, on one HTTP port.
//!
//! The API is the operator service under other names, so the page can know and do nothing that
//! `agbctl` cannot. The page's own files are in `coordinator/server/page`.

mod api;
mod guard;
mod live;
mod markup;
mod page;

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use agb_model::settings::{Coordinator, Dashboard};
use agb_proto::v1;
use anyhow::{Context, Result, bail};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use url::Url;

use self::guard::Token;
use crate::driver::Background;
use crate::{Host, ServerContext, listener};

/// This stays well within the 256 files that macOS lets a process open.
const MAX_CONNECTIONS: usize = 64;
const HEADER_TIMEOUT: Duration = Duration::from_secs(10);
const GOODBYE_TIMEOUT: Duration = Duration::from_secs(2);

/// What came of the dashboard's latest attempt to listen.
#[derive(Clone, Default)]
enum Listener {
    #[default]
    Off,
    At(SocketAddr),
    Failed(String),
}

/// Where the dashboard listens, and the token that opens it.
#[derive(Default)]
pub(crate) struct Presence {
    /// This is `None` until the dashboard has tried to listen.
    listening: watch::Sender<Option<Listener>>,
    token: watch::Sender<Option<Token>>,
    /// Each open page has a receiver of this.
    is_stopping: watch::Sender<bool>,
}

impl Presence {
    /// Sends each open page the final state, and waits a moment for that.
    pub(crate) async fn say_goodbye(&self) {
        self.is_stopping.send_replace(true);
        _ = tokio::time::timeout(GOODBYE_TIMEOUT, self.is_stopping.closed()).await;
    }
}

/// The page's address for a link in a notification. It has no token, which the browser keeps.
pub(crate) struct Address {
    pub(crate) url: Url,
    /// Whether another device can open it, and still can when the present run is over.
    pub(crate) is_lasting: bool,
}

pub(crate) async fn address(server: &ServerContext) -> Option<Address> {
    let mut listening = server.dashboard.listening.subscribe();
    let listener = listening.wait_for(Option::is_some).await.ok()?.clone();
    let Some(Listener::At(bound)) = listener else { return None };
    let settings = server.own_settings.borrow();
    let name = settings.dashboard_hosts.first().filter(|_| !bound.ip().is_loopback());
    let url = match (&settings.dashboard_url, name) {
        (Some(given), _) => given.0.clone(),
        (None, Some(name)) => format!("http://{name}:{}/", bound.port()).parse().ok()?,
        (None, None) => format!("http://{}/", local_if_unspecified(bound)).parse().ok()?,
    };
    let is_reachable = settings.dashboard_url.is_some()
        || name.is_some()
        || !local_if_unspecified(bound).ip().is_loopback();
    Some(Address { url, is_lasting: is_reachable && server.host == Host::Daemon })
}

fn local_if_unspecified(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    address
}

pub(crate) async fn serve(server: Arc<ServerContext>) -> Result<Infallible> {
    let listen = async |wanted| {
        let Err(error) = listen(&server, wanted).await;
        server.dashboard.listening.send_replace(Some(Listener::Failed(format!("{error:#}"))));
        Err(error)
    };
    listener::follow_setting(
        &server,
        Background::Dashboard,
        |settings: &Coordinator| settings.dashboard,
        listen,
    )
    .await
}

pub(crate) async fn access(
    server: &ServerContext,
    wants_new_token: bool,
) -> Result<v1::DashboardAccess> {
    if server.host == Host::Nobody {
        bail!(
            "no coordinator is running, so there is no dashboard; start `agb-coordinator`, or a run"
        );
    }
    let listening = server.dashboard.listening.subscribe().wait_for(Option::is_some).await?.clone();
    let address = match listening.unwrap_or_default() {
        Listener::At(address) => local_if_unspecified(address),
        Listener::Failed(problem) => bail!("the dashboard is off: {problem}"),
        Listener::Off => bail!("the dashboard is off; remove `dashboard = \"off\"` from agb.toml"),
    };
    if wants_new_token {
        server.dashboard.token.send_replace(Some(Token::create(&server.home)?));
    }
    let token = server.dashboard.token.borrow().clone().context("the dashboard has no token")?.0;
    let given =
        server.own_settings.borrow().dashboard_url.as_ref().map(|given| given.0.to_string());
    let page = given.unwrap_or_else(|| format!("http://{address}/"));
    Ok(v1::DashboardAccess { url: format!("{page}?token={token}"), token })
}

async fn listen(server: &Arc<ServerContext>, wanted: Dashboard) -> Result<Infallible> {
    let listener = match wanted {
        Dashboard::At(address) => Some(bind(address).await?),
        Dashboard::Usual => Some(match bind(Dashboard::USUAL).await {
            Ok(listener) => listener,
            Err(_) => bind(SocketAddr::new(Dashboard::USUAL.ip(), 0)).await?,
        }),
        Dashboard::Off => None,
    };
    let Presence { listening, token, .. } = &server.dashboard;
    let Some(listener) = listener else {
        listening.send_replace(Some(Listener::Off));
        server.set_problem(Background::Dashboard, None).await;
        return std::future::pending().await;
    };
    token.send_replace(Some(Token::open(&server.home)?));
    listening.send_replace(Some(Listener::At(listener.local_addr()?)));
    server.set_problem(Background::Dashboard, None).await;
    tracing::info!("the dashboard is on {}; `agbctl dashboard` opens it", listener.local_addr()?);

    let routes = guard::protect(server, page::routes().merge(api::routes(server)));
    let mut connections = JoinSet::new();
    let mut token = token.subscribe();
    loop {
        tokio::select! {
            // Otherwise a stream that was opened with the old token would go on.
            _ = token.changed() => connections.abort_all(),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let stream = TokioIo::new(accepted?.0);
                let routes = TowerToHyperService::new(routes.clone());
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
                connections.spawn(http.serve_connection(stream, routes));
            }
        }
    }
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("could not listen on {address}"))
}
