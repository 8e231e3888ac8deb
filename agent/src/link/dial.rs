//! Connects to the coordinator, through the home's socket or over TCP with a certificate that is
//! kept in date.

use std::sync::atomic::Ordering;
use std::time::Duration;

use agb_model::{Address, MemberRole};
use agb_proto::remote::{IdleTimeout, Membership};
use agb_proto::v1::agent_service_client::AgentServiceClient;
use anyhow::{Context, Result};
use tonic::transport::Channel;

use crate::AgentContext;

pub(crate) type Client = AgentServiceClient<Channel>;

/// The monotonic clock stands still in sleep, so the wall clock is read again this often.
const RENEWAL_PAUSE: Duration = Duration::from_mins(1);

/// Opens a new connection for the caller alone, so that no heartbeat queues behind a transfer.
pub(crate) async fn dial(agent: &AgentContext, idle_timeout: IdleTimeout) -> Result<Client> {
    let channel = match own_membership(agent)? {
        // A primary that was replaced and does not know it might always answer first, so a random
        // address is tried.
        Some(membership) if agent.has_met_stale_primary.swap(false, Ordering::Relaxed) => {
            membership
                .connect_to(fastrand::choice(membership.all_addresses()).as_slice(), idle_timeout)
                .await?
        }
        Some(membership) => membership.connect(idle_timeout).await?,
        None => agb_proto::local::connect(&agent.home).await.context("no coordinator answers")?,
    };
    Ok(Client::new(channel).max_decoding_message_size(agb_proto::MAX_AGENT_MESSAGE_BYTES))
}

/// Returns the membership to connect with, or `None` for the home's own coordinator. The agent of a
/// standby's home serves the primary, with the standby's certificate.
fn own_membership(agent: &AgentContext) -> Result<Option<Membership>> {
    match agent.is_enrolled {
        true => membership(agent).map(Some),
        false if Membership::standby_mark(&agent.home).exists() => {
            Membership::load(&agent.home, MemberRole::Standby)
        }
        false => Ok(None),
    }
}

pub(crate) fn learn_addresses(agent: &AgentContext, coordinators: Vec<Address>) {
    if agent.is_enrolled {
        let learnt =
            membership(agent).and_then(|membership| membership.learn(&agent.home, coordinators));
        agent.set_problem(
            "addresses",
            learnt.err().map(|error| format!("it may not find a standby: {error:#}")),
        );
    }
}

pub(crate) async fn keep_certified(agent: &AgentContext) -> ! {
    if !agent.is_enrolled {
        std::future::pending::<()>().await;
    }
    loop {
        _ = agent.is_linked.subscribe().wait_for(|is_linked| *is_linked).await;
        let renewed = renew_if_due(agent).await;
        let problem = renewed
            .as_ref()
            .err()
            .map(|error| format!("could not renew its certificate: {error:#}"));
        agent.set_problem("renewal", problem);
        let beat = agent.briefing.borrow().heartbeat_interval().max(Duration::from_millis(100));
        tokio::time::sleep(renewed.unwrap_or(beat).min(RENEWAL_PAUSE)).await;
    }
}

/// Renews the certificate if that is due, and returns the time until the next renewal.
async fn renew_if_due(agent: &AgentContext) -> Result<Duration> {
    let current = membership(agent)?;
    if current.renewal_due_in().is_zero() {
        current.renew(&agent.home, current.connect(IdleTimeout::default()).await?).await?;
    }
    Ok(membership(agent)?.renewal_due_in())
}

fn membership(agent: &AgentContext) -> Result<Membership> {
    Membership::load(&agent.home, MemberRole::Agent)?.context("this agent's membership is gone")
}
