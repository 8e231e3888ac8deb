//! A port that answers gRPC health checks and nothing else. Kubernetes' probes cannot use TLS.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::net::TcpListener;
use tokio_stream::wrappers::TcpListenerStream;
use tonic::transport::Server;
use tonic_health::ServingStatus;

use crate::driver::Background;
use crate::{ServerContext, listener};

const PAUSE: Duration = Duration::from_secs(1);
/// A driver that takes longer than this to answer is stuck.
const PING_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) async fn serve(server: Arc<ServerContext>) -> Result<Infallible> {
    listener::follow_setting(
        &server,
        Background::Health,
        |settings| settings.health,
        |address| listen(&server, address),
    )
    .await
}

async fn listen(server: &ServerContext, address: Option<SocketAddr>) -> Result<Infallible> {
    let Some(address) = address else {
        server.set_problem(Background::Health, None).await;
        return std::future::pending().await;
    };
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| format!("could not listen on {address}"))?;
    server.set_problem(Background::Health, None).await;
    let (reporter, service) = tonic_health::server::health_reporter();
    let keep_current = async {
        loop {
            let status = match tokio::time::timeout(PING_TIMEOUT, server.driver.ping()).await {
                Ok(Ok(())) => ServingStatus::Serving,
                _ => ServingStatus::NotServing,
            };
            reporter.set_service_status("", status).await;
            tokio::time::sleep(PAUSE).await;
        }
    };
    let mut grpc = Server::builder();
    tokio::select! {
        never = keep_current => never,
        ended = grpc.add_service(service).serve_with_incoming(TcpListenerStream::new(listener)) => {
            ended?;
            bail!("it has stopped listening")
        }
    }
}
