//! The dashboard: a page, its API and the metrics, on one HTTP port.
//!
//! The API is the operator service under other names, so the page can know and do nothing that
//! `agbctl` cannot. The page's own files are in `coordinator/server/page`.

mod api;
mod guard;
mod live;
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

use self::guard::Token;
use crate::driver::Background;
use crate::listener::Listening;
use crate::{Host, ServerContext, listener};

/// Well within the 256 files that macOS lets a process open.
const MAX_CONNECTIONS: usize = 64;
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Presence {
    /// `None` until it has tried to listen.
    place: watch::Sender<Option<Listening>>,
    token: watch::Sender<Option<Token>>,
}

pub(crate) async fn serve(server: Arc<ServerContext>) -> Result<Infallible> {
    let listen = async |wanted| {
        let Err(error) = listen(&server, wanted).await;
        server.dashboard.place.send_replace(Some(Listening::Failed(format!("{error:#}"))));
        Err(error)
    };
    listener::follow_setting(
        &server,
        Background::Dashboard,
        |it: &Coordinator| it.dashboard,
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
    let place = server.dashboard.place.subscribe().wait_for(Option::is_some).await?.clone();
    let mut address = match place.unwrap_or_default() {
        Listening::At(address) => address,
        Listening::Failed(problem) => bail!("the dashboard is off: {problem}"),
        Listening::Off => bail!("the dashboard is off; remove `dashboard = \"off\"` from agb.toml"),
    };
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    if wants_new_token {
        server.dashboard.token.send_replace(Some(Token::create(&server.home)?));
    }
    let token = server.dashboard.token.borrow().clone().context("the dashboard has no token")?.0;
    Ok(v1::DashboardAccess { url: format!("http://{address}/?token={token}"), token })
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
    let Presence { place, token } = &server.dashboard;
    let Some(listener) = listener else {
        place.send_replace(Some(Listening::Off));
        server.set_problem(Background::Dashboard, None).await;
        return std::future::pending().await;
    };
    token.send_replace(Some(Token::open(&server.home)?));
    place.send_replace(Some(Listening::At(listener.local_addr()?)));
    server.set_problem(Background::Dashboard, None).await;
    tracing::info!("the dashboard is on {}; `agbctl dashboard` opens it", listener.local_addr()?);

    let routes = guard::protect(server, page::routes().merge(api::routes(server)));
    let (mut connections, mut token) = (JoinSet::new(), token.subscribe());
    loop {
        tokio::select! {
            // A stream that was opened with the old one would go on otherwise.
            _ = token.changed() => connections.abort_all(),
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                let (stream, routes) = (TokioIo::new(accepted?.0), TowerToHyperService::new(routes.clone()));
                let mut http = http1::Builder::new();
                http.timer(TokioTimer::new()).header_read_timeout(REQUEST_PATIENCE);
                connections.spawn(http.serve_connection(stream, routes));
            }
        }
    }
}

async fn bind(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("could not listen on {address}"))
}
