//! How a command reaches the coordinator of its home.
//!
//! A home that is enrolled as an operator uses the coordinator that it has joined. Otherwise one
//! that is running is used. If there is none, whoever takes the coordinator's lock stands in
//! for it: as its [`host`] for a command that has work, or for the length of a [`visit`].

mod host;
pub(crate) mod visit;

use std::time::Duration;

use agb_model::MemberRole;
use agb_proto::remote::{Membership, Patience};
use agb_proto::v1::GetStatusRequest;
use agb_proto::v1::operator_service_client::OperatorServiceClient;
use anyhow::{Result, bail};
use tokio::time::Instant;
use tonic::transport::Channel;
use tonic::{Code, Status};

use self::host::Embedded;
use crate::home::{Home, Lock, Role};
use crate::interrupts::Interrupts;
use crate::run::ORPHANED;

pub(crate) type Client = OperatorServiceClient<Channel>;

const RETRY_PAUSE: Duration = Duration::from_millis(25);
/// How long a coordinator may take to start or to stop.
const PATIENCE: Duration = Duration::from_secs(30);

/// A coordinator that takes work.
pub(crate) struct Fleet {
    pub(crate) client: Client,
    home: Home,
    kind: Kind,
    orphan_reason: &'static str,
}

enum Kind {
    Standing,
    /// Another command hosts it.
    Guest,
    Hosted(Box<Embedded>),
}

/// The coordinator that this home has joined does not answer.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(crate) struct Unreachable(anyhow::Error);

enum Found {
    Running(Client),
    Nobody(Lock),
}

impl Fleet {
    /// If this command has to host, the runs that a dead coordinator left stop for `orphan_reason`.
    pub(crate) async fn engage(home: &Home, orphan_reason: &'static str) -> Result<Self> {
        let deadline = Instant::now() + PATIENCE;
        let (client, kind) = loop {
            match find(home).await? {
                Found::Nobody(lock) => {
                    let embedded = Box::new(Embedded::start(home, lock, orphan_reason).await?);
                    break (
                        client(agb_proto::local::connect(home.path()).await?),
                        Kind::Hosted(embedded),
                    );
                }
                Found::Running(mut client) => {
                    match client.get_status(GetStatusRequest::brief()).await {
                        Ok(status) => {
                            let is_embedded =
                                status.into_inner().coordinator.is_some_and(|it| it.embedded);
                            break (client, if is_embedded { Kind::Guest } else { Kind::Standing });
                        }
                        Err(status) if is_passing(&status) && Instant::now() < deadline => {
                            pause().await
                        }
                        Err(status) => return Err(status.into()),
                    }
                }
            }
        };
        Ok(Self { client, home: home.clone(), kind, orphan_reason })
    }

    /// Does something that needs agents and starts no run. An interrupt calls it off.
    pub(crate) async fn consult<T>(
        home: &Home,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut interrupts = Interrupts::listen()?;
        let mut fleet = interrupts.unless(Self::engage(home, ORPHANED)).await?;
        let done = interrupts.unless(work(&mut fleet)).await;
        let left = fleet.leave(&mut interrupts).await;
        done.and_then(|done| left.map(|()| done))
    }

    /// Makes a call that is safe to repeat, until a coordinator answers it.
    pub(crate) async fn call<T>(
        &mut self,
        call: impl AsyncFn(&mut Self) -> Result<T, Status>,
    ) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match call(self).await {
                Err(status) if is_passing(&status) && Instant::now() < deadline => {
                    self.reconnect().await?
                }
                answer => return Ok(answer?),
            }
        }
    }

    /// Gets ready to try again. A host that has gone is replaced, but a daemon is left to come back.
    pub(crate) async fn reconnect(&mut self) -> Result<()> {
        pause().await;
        match self.kind {
            Kind::Guest => *self = Self::engage(&self.home, self.orphan_reason).await?,
            // The channel dials again by itself.
            Kind::Standing | Kind::Hosted(_) => {}
        }
        Ok(())
    }

    pub(crate) fn is_standing(&self) -> bool {
        matches!(self.kind, Kind::Standing)
    }

    /// Whether a run goes on when this process has ended.
    pub(crate) fn outlives_command(&self) -> bool {
        !matches!(self.kind, Kind::Hosted(_))
    }

    /// The leases that were live when this command began to host the coordinator.
    pub(crate) fn inherited_leases(&self) -> usize {
        match &self.kind {
            Kind::Hosted(embedded) => embedded.inherited_leases,
            Kind::Standing | Kind::Guest => 0,
        }
    }

    /// Leaves nothing running that this command started.
    pub(crate) async fn leave(self, interrupts: &mut Interrupts) -> Result<()> {
        drop(self.client);
        match self.kind {
            Kind::Hosted(embedded) => embedded.close(interrupts).await,
            Kind::Standing | Kind::Guest => Ok(()),
        }
    }
}

/// Whether a call failed for want of a coordinator, and was not refused by one.
pub(crate) fn is_passing(status: &Status) -> bool {
    status.code() == Code::Unavailable || std::error::Error::source(status).is_some()
}

async fn find(home: &Home) -> Result<Found> {
    if let Some(membership) = home.membership(MemberRole::Operator)? {
        return Ok(Found::Running(reach(home, &membership).await?));
    }
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        if let Ok(channel) = agb_proto::local::connect(home.path()).await {
            return Ok(Found::Running(client(channel)));
        }
        if let Some(lock) = home.try_lock(Role::Coordinator)? {
            return Ok(Found::Nobody(lock));
        }
        pause().await;
    }
    bail!("a process holds {}/coordinator.lock and does not answer; end it", home.path().display())
}

async fn reach(home: &Home, membership: &Membership) -> Result<Client, Unreachable> {
    let channel = membership.connect(Patience(PATIENCE)).await.map_err(Unreachable)?;
    if membership.renewal_due_in().is_zero()
        && let Err(error) = membership.renew(home.path(), channel.clone()).await
    {
        tracing::warn!("could not renew this machine's certificate: {error:#}");
    }
    Ok(client(channel))
}

fn client(channel: Channel) -> Client {
    Client::new(channel).max_decoding_message_size(agb_proto::MAX_OPERATOR_MESSAGE_BYTES)
}

async fn pause() {
    tokio::time::sleep(RETRY_PAUSE).await;
}
