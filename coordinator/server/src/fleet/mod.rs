//! What makes several machines one fleet: the authority that certifies them, and failover.

mod authority;
pub(crate) mod failover;

use agb_model::AgentName;
use tonic::Status;

pub(crate) use self::authority::{Authority, CertificateTerms};
use crate::ServerContext;

/// Returns what this machine is called: the name in its settings, or else its host name if that is
/// a valid name for an agent.
pub(crate) async fn local_name(server: &ServerContext) -> Result<Option<AgentName>, Status> {
    let configured = server.queries.settings().await?.agent.name;
    Ok(configured.or_else(|| agb_process::host_name()?.parse().ok()))
}
