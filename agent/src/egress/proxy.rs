//! An HTTP proxy for one job. It tunnels TLS unread, and goes by the host that is asked for.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use agb_model::Host;
use anyhow::Result;
use http_body_util::Either;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Visits;
use super::upstream::Upstream;

const MAX_CONNECTIONS: usize = 512;
const MAX_VISITS: usize = 256;
/// The pause after a failure to accept a connection, such as for lack of descriptors.
const PAUSE: Duration = Duration::from_millis(100);

type Body = Either<Incoming, String>;

/// It and all its connections end when this is dropped.
pub(super) struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    /// `None` allows every host.
    allowed: Option<Vec<Host>>,
    upstream: Upstream,
    visits: Mutex<Visits>,
    stop: CancellationToken,
}

impl Proxy {
    pub(super) async fn start(allowed: Option<Vec<Host>>, upstream: Upstream) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let stop = CancellationToken::new();
        let shared = Shared { allowed, upstream, visits: Mutex::default(), stop: stop.clone() };
        let shared = Arc::new(shared);
        shared.spawn(shared.clone().accept(listener));
        Ok(Self { address, shared, _stop: stop.drop_guard() })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.address
    }

    pub(super) fn visits(&self) -> Visits {
        std::mem::take(&mut self.shared.visits.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Shared {
    fn spawn(&self, work: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(work));
    }

    async fn accept(self: Arc<Self>, listener: TcpListener) {
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = room.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((client, _)) => self.spawn(self.clone().serve(client, Arc::new(permit))),
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }

    async fn serve(self: Arc<Self>, client: TcpStream, permit: Arc<OwnedSemaphorePermit>) {
        _ = client.set_nodelay(true);
        let answer = service_fn(move |request| {
            let shared = self.clone();
            let permit = permit.clone();
            async move { Ok::<_, Infallible>(shared.answer(request, permit).await) }
        });
        let mut server = http1::Builder::new();
        server.half_close(true).preserve_header_case(true);
        // The client sees for itself that its connection has failed.
        _ = server.serve_connection(TokioIo::new(client), answer).with_upgrades().await;
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Response<Body> {
        let Some(host) = host_of(&request) else {
            return plain(StatusCode::BAD_REQUEST, "this is a proxy: name a host".to_owned());
        };
        if !self.admit(&host) {
            let text =
                format!("agb's sandbox refused {host}, which is not in the project's `hosts`");
            return plain(StatusCode::FORBIDDEN, text);
        }
        let answer = match *request.method() {
            Method::CONNECT => self.tunnel(request, &host, permit).await,
            _ => self.upstream.send(request).await.map(|response| response.map(Either::Left)),
        };
        answer.unwrap_or_else(|error| {
            plain(StatusCode::BAD_GATEWAY, format!("could not reach {host}: {error:#}"))
        })
    }

    fn admit(&self, host: &Host) -> bool {
        let is_allowed =
            self.allowed.as_ref().is_none_or(|all| all.iter().any(|allowed| allowed.covers(host)));
        let mut visits = self.visits.lock().unwrap_or_else(PoisonError::into_inner);
        let list = if is_allowed { &mut visits.allowed } else { &mut visits.refused };
        if list.len() < MAX_VISITS {
            list.insert(host.clone());
        }
        is_allowed
    }

    async fn tunnel(
        &self,
        request: Request<Incoming>,
        host: &Host,
        permit: Arc<OwnedSemaphorePermit>,
    ) -> Result<Response<Body>> {
        let mut server = self.upstream.connect(host).await?;
        self.spawn(async move {
            let _permit = permit;
            if let Ok(client) = hyper::upgrade::on(request).await {
                _ = tokio::io::copy_bidirectional(&mut TokioIo::new(client), &mut server).await;
            }
        });
        Ok(Response::new(Either::Right(String::new())))
    }
}

fn host_of(request: &Request<Incoming>) -> Option<Host> {
    let uri = request.uri();
    let usual_port = if uri.scheme_str() == Some("http") { 80 } else { 443 };
    let name = uri.host().filter(|name| !name.contains('*'))?;
    format!("{name}:{}", uri.port_u16().unwrap_or(usual_port)).parse().ok()
}

fn plain(status: StatusCode, text: String) -> Response<Body> {
    let mut response = Response::new(Either::Right(text + "\n"));
    *response.status_mut() = status;
    response
}
