//! The gRPC services. They convert at the edge, and leave every decision to the core.

mod agent;
mod diffs;
mod enrolment;
mod handover;
pub(crate) mod health;
mod large_files;
mod operator;
mod reports;
mod scans;
mod source;
mod standby;
mod streams;

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use agb_model::MemberRole;
use agb_proto::v1::agent_service_server::AgentServiceServer;
use agb_proto::v1::enrolment_service_server::EnrolmentServiceServer;
use agb_proto::v1::operator_service_server::OperatorServiceServer;
use agb_proto::v1::standby_service_server::StandbyServiceServer;
use anyhow::Result;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic::transport::Server;
use tower::Layer;
use tower::limit::GlobalConcurrencyLimitLayer;
use tower_http::trace::TraceLayer;

use self::agent::Agents;
use self::enrolment::Enrolments;
pub(crate) use self::operator::Operators;
use self::standby::Standbys;
pub(crate) use self::streams::StreamSender;
use crate::ServerContext;
use crate::listener::{Caller, Connection};

/// Calls beyond this wait their turn. A stream counts only until it has started.
const MAX_CALLS_AT_ONCE: usize = 256;
/// Anyone can call the enrolment service, so its messages must be small.
const MAX_ENROLMENT_BYTES: usize = 4 << 10;
/// A connection whose other end has vanished is closed after twice this time.
const PING_PAUSE: Duration = Duration::from_mins(1);

pub(crate) async fn serve(server: Arc<ServerContext>, connections: mpsc::Receiver<Connection>) {
    if let Err(error) = try_serve(server, connections).await {
        tracing::error!("the coordinator has stopped listening: {error:#}");
    }
}

async fn try_serve(
    server: Arc<ServerContext>,
    connections: mpsc::Receiver<Connection>,
) -> Result<()> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<AgentServiceServer<Agents>>().await;
    health.set_serving::<OperatorServiceServer<Operators>>().await;
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(agb_proto::DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let agents = AgentServiceServer::new(Agents(server.clone()))
        .max_decoding_message_size(agb_proto::MAX_AGENT_MESSAGE_BYTES);
    let operators = OperatorServiceServer::new(Operators(server.clone()))
        .max_decoding_message_size(agb_proto::MAX_OPERATOR_MESSAGE_BYTES);
    let enrolments = EnrolmentServiceServer::new(Enrolments(server.clone()))
        .max_decoding_message_size(MAX_ENROLMENT_BYTES);
    let grpc = Server::builder()
        .http2_keepalive_interval(Some(PING_PAUSE))
        .http2_keepalive_timeout(Some(PING_PAUSE))
        // A refused call is not logged here, because its caller reports it.
        .layer(TraceLayer::new_for_grpc().on_failure(()))
        .layer(GlobalConcurrencyLimitLayer::new(MAX_CALLS_AT_ONCE))
        .add_service(Caller::guard(None).layer(health_service))
        .add_service(Caller::guard(None).layer(reflection().build_v1()?))
        .add_service(Caller::guard(None).layer(reflection().build_v1alpha()?))
        .add_service(Caller::guard(Some(MemberRole::Agent)).layer(agents))
        .add_service(Caller::guard(Some(MemberRole::Operator)).layer(operators))
        .add_service(
            Caller::guard(Some(MemberRole::Standby))
                .layer(StandbyServiceServer::new(Standbys(server.clone()))),
        )
        .add_service(enrolments);
    // The server would stop if this stream ended.
    let incoming =
        ReceiverStream::new(connections).chain(tokio_stream::pending()).map(Ok::<_, Infallible>);
    Ok(grpc.serve_with_incoming_shutdown(incoming, server.stopping.cancelled()).await?)
}

/// Converts an error for a gRPC caller. An error that is not a status already becomes
/// `FAILED_PRECONDITION`, which tells the caller that retrying will not help.
pub(crate) fn to_status(error: impl Into<anyhow::Error>) -> Status {
    error
        .into()
        .downcast()
        .unwrap_or_else(|error| Status::failed_precondition(format!("{error:#}")))
}
