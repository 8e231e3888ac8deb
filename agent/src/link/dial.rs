//! Connects to the coordinator, through the home's socket or over TCP with a certificate that is
//! kept in date.

use std::sync::atomic::Ordering;
use std::time::Duration;

use agb_model::{Address, MemberRole};
use agb_proto::remote::{Membership, Patience};
use agb_proto::v1::agent_service_client::AgentServiceClient;
use anyhow::{Context, Result};
use tonic::transport::Channel;

use crate::Site;

pub(crate) type Client = AgentServiceClient<Channel>;

/// The monotonic clock stands still in sleep, so the wall clock is read again this often.
const RENEWAL_PAUSE: Duration = Duration::from_mins(1);

/// Opens a new connection for the caller alone, so that no heartbeat queues behind a transfer.
pub(crate) async fn dial(site: &Site, patience: Patience) -> Result<Client> {
    let channel = match own_membership(site)? {
        // A primary that was replaced and does not know it might always answer first, so a random
        // address is tried.
        Some(it) if site.has_met_stale.swap(false, Ordering::Relaxed) => {
            it.connect_to(fastrand::choice(it.all_addresses()).as_slice(), patience).await?
        }
        Some(membership) => membership.connect(patience).await?,
        None => agb_proto::local::connect(&site.home).await.context("no coordinator answers")?,
    };
    Ok(Client::new(channel).max_decoding_message_size(agb_proto::MAX_AGENT_MESSAGE_BYTES))
}

/// Returns the membership to connect with, or `None` for the home's own coordinator. The agent of a
/// standby's home serves the primary, with the standby's certificate.
fn own_membership(site: &Site) -> Result<Option<Membership>> {
    match site.is_enrolled {
        true => membership(site).map(Some),
        false if Membership::standby_mark(&site.home).exists() => {
            Membership::load(&site.home, MemberRole::Standby)
        }
        false => Ok(None),
    }
}

pub(crate) fn learn_addresses(site: &Site, coordinators: Vec<Address>) {
    if site.is_enrolled {
        let learnt = membership(site).and_then(|it| it.learn(&site.home, coordinators));
        site.set_problem(
            "addresses",
            learnt.err().map(|it| format!("it may not find a standby: {it:#}")),
        );
    }
}

pub(crate) async fn keep_certified(site: &Site) -> ! {
    if !site.is_enrolled {
        std::future::pending::<()>().await;
    }
    loop {
        _ = site.is_linked.subscribe().wait_for(|is_linked| *is_linked).await;
        let renewed = renew_if_due(site).await;
        let problem =
            renewed.as_ref().err().map(|it| format!("could not renew its certificate: {it:#}"));
        site.set_problem("renewal", problem);
        let beat = site.briefing.borrow().heartbeat_interval().max(Duration::from_millis(100));
        tokio::time::sleep(renewed.unwrap_or(beat).min(RENEWAL_PAUSE)).await;
    }
}

/// Renews the certificate if that is due, and returns the time until the next renewal.
async fn renew_if_due(site: &Site) -> Result<Duration> {
    let current = membership(site)?;
    if current.renewal_due_in().is_zero() {
        current.renew(&site.home, current.connect(Patience::default()).await?).await?;
    }
    Ok(membership(site)?.renewal_due_in())
}

fn membership(site: &Site) -> Result<Membership> {
    Membership::load(&site.home, MemberRole::Agent)?.context("this agent's membership is gone")
}
