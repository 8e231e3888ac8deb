//! The TCP listener. It follows `coordinator.listen`, and keeps trying an address that it cannot get.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agb_model::Address;
use agb_proto::remote::PublicKey;
use anyhow::{Context, Result};
use backon::{ConstantBuilder, Retryable};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::{ACCEPT_PAUSE, Caller, Connection, ConnectionQueue};
use crate::ServerContext;
use crate::fleet::Authority;

const BIND_PAUSE: Duration = Duration::from_secs(1);
/// How long a handshake may take, and then how long anyone but a member may stay.
const STRANGER_TIMEOUT: Duration = Duration::from_secs(10);
/// This is well within the 256 files that macOS lets a process open.
const MAX_HANDSHAKES: usize = 64;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Listening {
    #[default]
    Off,
    At(SocketAddr),
    Failed {
        address: SocketAddr,
        problem: String,
    },
}

/// Returns the addresses at which a listener on `bound` is likely to be reached.
pub(crate) fn advertised(bound: SocketAddr) -> Vec<Address> {
    let addresses = if bound.ip().is_unspecified() {
        let hosts = agb_process::host_addresses();
        hosts.iter().map(|host| format!("{host}:{}", bound.port())).collect()
    } else {
        vec![bound.to_string()]
    };
    addresses.iter().filter_map(|address| address.parse().ok()).collect()
}

pub(crate) async fn accept_tcp(server: Arc<ServerContext>, queue: ConnectionQueue) {
    let mut wanted = server.own_settings.subscribe();
    loop {
        let address = wanted.borrow_and_update().listen;
        server.listening.send_replace(Listening::Off);
        let listen = async {
            let Some(address) = address else { return std::future::pending().await };
            let pauses = ConstantBuilder::new().with_delay(BIND_PAUSE).without_max_times();
            let show_failure = |error: &anyhow::Error, _| {
                server
                    .listening
                    .send_replace(Listening::Failed { address, problem: format!("{error:#}") });
            };
            _ = (|| listen(&server, address, &queue)).retry(pauses).notify(show_failure).await;
        };
        tokio::select! {
            () = async { _ = wanted.wait_for(|settings| settings.listen != address).await } => {}
            () = listen => {}
        }
    }
}

async fn listen(
    server: &Arc<ServerContext>,
    address: SocketAddr,
    queue: &ConnectionQueue,
) -> Result<std::convert::Infallible> {
    let authority = server.authority().await?;
    let acceptor = TlsAcceptor::from(Arc::new(authority.server_config()?));
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("could not listen on {address}"))?;
    tracing::info!("listening on {}", listener.local_addr()?);
    server.listening.send_replace(Listening::At(listener.local_addr()?));

    let mut handshakes = JoinSet::new();
    loop {
        while handshakes.try_join_next().is_some() {}
        if handshakes.len() >= MAX_HANDSHAKES {
            handshakes.join_next().await;
        }
        let Ok((stream, peer)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let connecting = handshake(server.clone(), authority.clone(), acceptor.clone(), stream);
        let queue = queue.clone();
        handshakes.spawn(async move {
            match timeout(STRANGER_TIMEOUT, connecting).await.context("it took too long").flatten()
            {
                Ok(connection) => _ = queue.send(connection).await,
                Err(error) => tracing::debug!("no handshake with {peer}: {error:#}"),
            }
        });
    }
}

/// Completes the TLS handshake and identifies the caller. A member is cut off when it is revoked,
/// and anyone else after a short time.
async fn handshake(
    server: Arc<ServerContext>,
    authority: Arc<Authority>,
    acceptor: TlsAcceptor,
    stream: TcpStream,
) -> Result<Connection> {
    stream.set_nodelay(true)?;
    let stream = acceptor.accept(stream).await?;
    let certificates = stream.get_ref().1.peer_certificates();
    let certificate = certificates.and_then(<[_]>::first).context("it gave no certificate")?;
    let key = PublicKey::of(certificate);
    let is_verified = authority.verifies(certificate);

    // This subscribes before the member is looked up, so that no revocation is missed in between.
    let mut revocations = server.revocations.subscribe();
    let queries = server.queries.clone();
    let find_member = move || {
        let queries = queries.clone();
        async move { queries.member(key.map(|key| key.id())).await }
    };
    let caller = match (find_member().await?.zip(key), is_verified) {
        (Some((member, key)), true) => {
            let until_revoked = async move {
                while revocations.changed().await.is_ok()
                    && matches!(find_member().await, Ok(Some(_)))
                {}
            };
            return Ok(Connection::new(stream, Caller::Member { member, key }, until_revoked));
        }
        (Some(_), false) => Caller::Expired,
        (None, true) => Caller::Revoked,
        (None, false) => Caller::Stranger(key),
    };
    Ok(Connection::new(stream, caller, sleep(STRANGER_TIMEOUT)))
}
