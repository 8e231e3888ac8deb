//! The TCP listener. It follows `coordinator.listen`, and keeps trying an address that it cannot get.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use agb_model::Address;
use agb_proto::remote::PublicKey;
use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::{ACCEPT_PAUSE, Caller, Connection, ConnectionQueue};
use crate::ServerContext;
use crate::fleet::Authority;

const BIND_PAUSE: Duration = Duration::from_secs(1);
/// How long a handshake may take, and then how long anyone but a member may stay.
const STRANGER_PATIENCE: Duration = Duration::from_secs(10);
/// Well within the 256 files that macOS lets a process open.
const MAX_HANDSHAKES: usize = 64;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) enum Listening {
    #[default]
    Off,
    At(SocketAddr),
    Failed(String),
}

/// The addresses at which a listener on `bound` is likely to be reached.
pub(crate) fn advertised(bound: SocketAddr) -> Vec<Address> {
    let addresses = match bound.ip().is_unspecified() {
        true => agb_process::host_addresses()
            .iter()
            .map(|it| format!("{it}:{}", bound.port()))
            .collect(),
        false => vec![bound.to_string()],
    };
    addresses.iter().filter_map(|address| address.parse().ok()).collect()
}

pub(crate) async fn admit_members(server: Arc<ServerContext>, queue: ConnectionQueue) {
    let mut wanted = server.own_settings.subscribe();
    loop {
        let address = wanted.borrow_and_update().listen;
        server.listening.send_replace(Listening::Off);
        let listen = async {
            let Some(address) = address else { return std::future::pending().await };
            loop {
                let Err(error) = listen(&server, address, &queue).await;
                server.listening.send_replace(Listening::Failed(format!("{error:#}")));
                sleep(BIND_PAUSE).await;
            }
        };
        tokio::select! {
            () = async { _ = wanted.wait_for(|it| it.listen != address).await } => {}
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
        let greeting = greet(server.clone(), authority.clone(), acceptor.clone(), stream);
        let queue = queue.clone();
        handshakes.spawn(async move {
            match timeout(STRANGER_PATIENCE, greeting).await.context("it took too long").flatten() {
                Ok(connection) => _ = queue.send(connection).await,
                Err(error) => tracing::debug!("no handshake with {peer}: {error:#}"),
            }
        });
    }
}

async fn greet(
    server: Arc<ServerContext>,
    authority: Arc<Authority>,
    acceptor: TlsAcceptor,
    stream: TcpStream,
) -> Result<Connection> {
    stream.set_nodelay(true)?;
    let stream = acceptor.accept(stream).await?;
    let certificates = stream.get_ref().1.peer_certificates();
    let certificate = certificates.and_then(<[_]>::first).context("it gave no certificate")?;
    let (key, is_vouched_for) = (PublicKey::of(certificate), authority.vouches_for(certificate));

    // Subscribed first, so that no revocation falls between the look and the watch.
    let mut revocations = server.revocations.subscribe();
    let driver = server.driver.clone();
    let look = move || {
        let driver = driver.clone();
        async move { driver.read(move |state| state.core.member(&key?.id()).cloned()).await }
    };
    let caller = match (look().await?.zip(key), is_vouched_for) {
        (Some((member, key)), true) => {
            let revoked = async move {
                while revocations.changed().await.is_ok() && matches!(look().await, Ok(Some(_))) {}
            };
            return Ok(Connection::new(stream, Caller::Member { member, key }, revoked));
        }
        (Some(_), false) => Caller::Expired,
        (None, true) => Caller::Revoked,
        (None, false) => Caller::Stranger(key),
    };
    Ok(Connection::new(stream, caller, sleep(STRANGER_PATIENCE)))
}
