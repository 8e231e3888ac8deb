//! The gRPC services. They convert at the edge, and leave every decision to the core.

mod agent;
mod operator;
mod source;
mod streams;

use std::sync::Arc;

use agb_proto::v1::agent_service_server::AgentServiceServer;
use agb_proto::v1::operator_service_server::OperatorServiceServer;
use anyhow::Result;
use tokio::net::UnixStream;
use tokio_stream::Stream;
use tonic::Status;
use tonic::transport::Server;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower_http::trace::TraceLayer;

use self::agent::Agents;
use self::operator::Operators;
use crate::Fleet;

/// Calls beyond this wait their turn. A stream counts only until it has started.
const MAX_CALLS_AT_ONCE: usize = 256;

pub(crate) async fn serve(
    fleet: Arc<Fleet>,
    incoming: impl Stream<Item = std::io::Result<UnixStream>>,
) {
    if let Err(error) = try_serve(fleet, incoming).await {
        tracing::error!("the coordinator has stopped listening: {error:#}");
    }
}

async fn try_serve(
    fleet: Arc<Fleet>,
    incoming: impl Stream<Item = std::io::Result<UnixStream>>,
) -> Result<()> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<AgentServiceServer<Agents>>().await;
    health.set_serving::<OperatorServiceServer<Operators>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(agb_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let agents = AgentServiceServer::new(Agents(fleet.clone()));
    let operators = OperatorServiceServer::new(Operators(fleet.clone()));
    let server = Server::builder()
        // A refusal is an answer, and its caller reports it.
        .layer(TraceLayer::new_for_grpc().on_failure(()))
        .layer(GlobalConcurrencyLimitLayer::new(MAX_CALLS_AT_ONCE))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?)
        .add_service(agents.max_decoding_message_size(agb_proto::MAX_AGENT_MESSAGE_BYTES))
        .add_service(operators.max_decoding_message_size(agb_proto::MAX_OPERATOR_MESSAGE_BYTES));
    Ok(server.serve_with_incoming_shutdown(incoming, fleet.stopping.cancelled()).await?)
}

/// An error as a caller gets it. One that is no status already will not pass by waiting.
fn refusal(error: impl Into<anyhow::Error>) -> Status {
    error
        .into()
        .downcast()
        .unwrap_or_else(|error| Status::failed_precondition(format!("{error:#}")))
}
