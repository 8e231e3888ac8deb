//! How a command reaches the coordinator of its home.
//!
//! A home that is enrolled as an operator uses the coordinator that it has joined. Any other home
//! uses the one that is running there. If none is, the command takes the coordinator's lock and
//! starts one in its own process: an [`embedded`] coordinator and agent if it has work to run, or
//! just the store for the length of a single [`request`].

mod embedded;
mod request;
mod retry;

use agb_model::MemberRole;
use agb_proto::remote::{IdleTimeout, Membership};
use agb_proto::v1::GetStatusRequest;
use agb_proto::v1::operator_service_client::OperatorServiceClient;
use agb_server::ORPHANED;
use anyhow::{Result, anyhow};
use tonic::Status;
use tonic::transport::Channel;

use self::embedded::Embedded;
pub(crate) use self::request::{
    StreamEnd, brief_status, call_coordinator, read_stream, wait_for_change,
};
pub(crate) use self::retry::is_transient;
use self::retry::{AttemptError, RETRY_PAUSE, TIMEOUT, retry};
use crate::home::{Home, Lock, Role};
use crate::interrupts::Interrupts;

pub(crate) type Client = OperatorServiceClient<Channel>;

/// A connection to a coordinator that can run work.
pub(crate) struct Connection {
    pub(crate) client: Client,
    home: Home,
    host: Host,
    orphan_reason: &'static str,
}

/// The process in which the coordinator runs.
enum Host {
    Daemon,
    OtherCommand,
    ThisCommand(Box<Embedded>),
}

/// The coordinator that this home has joined does not answer.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub(crate) struct Unreachable(anyhow::Error);

enum Found {
    Running(Client),
    /// No coordinator is running, and this process now holds the lock to be one.
    NotRunning(Lock),
}

impl Connection {
    /// Connects to the home's coordinator, and embeds one if none is running.
    pub(crate) async fn open(home: &Home) -> Result<Self> {
        Self::open_with_orphan_reason(home, ORPHANED).await
    }

    /// An embedded coordinator stops the runs that a dead one left, and gives `orphan_reason`.
    pub(crate) async fn open_with_orphan_reason(
        home: &Home,
        orphan_reason: &'static str,
    ) -> Result<Self> {
        let connect = async |_: &mut ()| match find(home).await? {
            Found::NotRunning(lock) => {
                let embedded = Embedded::start(home, lock, orphan_reason).await?;
                let channel = agb_proto::local::connect(home.path()).await;
                let client = client(channel.map_err(anyhow::Error::from)?);
                Ok((client, Host::ThisCommand(Box::new(embedded))))
            }
            Found::Running(mut client) => {
                let status = client.get_status(GetStatusRequest::brief()).await?.into_inner();
                let is_embedded = status.coordinator.is_some_and(|view| view.embedded);
                Ok((client, if is_embedded { Host::OtherCommand } else { Host::Daemon }))
            }
        };
        let (client, host) = retry(&mut (), connect).await?;
        Ok(Self { client, home: home.clone(), host, orphan_reason })
    }

    /// Opens a connection for `work`, and closes it afterwards. An interrupt cancels the work, so
    /// the work must not start a run.
    pub(crate) async fn scoped<T>(
        home: &Home,
        work: impl AsyncFnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut interrupts = Interrupts::listen()?;
        let mut connection = interrupts.cancellable(Self::open(home)).await?;
        let result = interrupts.cancellable(work(&mut connection)).await;
        connection.close_after(result, &mut interrupts).await
    }

    /// Makes a call that is safe to repeat, until a coordinator answers it.
    pub(crate) async fn call<T>(
        &mut self,
        call: impl AsyncFn(&mut Self) -> Result<T, Status>,
    ) -> Result<T> {
        let has_tried = std::cell::Cell::new(false);
        let attempt = async |connection: &mut Self| {
            if has_tried.replace(true) {
                connection.replace_lost_host().await?;
            }
            Ok(call(connection).await?)
        };
        retry(self, attempt).await
    }

    /// Waits a moment after a stream has broken, and gets ready to open it again.
    pub(crate) async fn reconnect(&mut self) -> Result<()> {
        tokio::time::sleep(RETRY_PAUSE).await;
        self.replace_lost_host().await
    }

    async fn replace_lost_host(&mut self) -> Result<()> {
        match self.host {
            // The other command may have ended for good.
            Host::OtherCommand => {
                *self = Self::open_with_orphan_reason(&self.home, self.orphan_reason).await?;
            }
            // A daemon is expected to come back, and the channel dials again by itself.
            Host::Daemon | Host::ThisCommand(_) => {}
        }
        Ok(())
    }

    pub(crate) fn is_to_daemon(&self) -> bool {
        matches!(self.host, Host::Daemon)
    }

    /// Whether a run goes on when this process has ended.
    pub(crate) fn outlives_command(&self) -> bool {
        !matches!(self.host, Host::ThisCommand(_))
    }

    /// Counts the leases that were live when this command began to host the coordinator.
    pub(crate) fn inherited_leases(&self) -> usize {
        match &self.host {
            Host::ThisCommand(embedded) => embedded.inherited_leases,
            Host::Daemon | Host::OtherCommand => 0,
        }
    }

    /// Closes the connection, and stops the coordinator and agent if this command started them.
    pub(crate) async fn close(self, interrupts: &mut Interrupts) -> Result<()> {
        drop(self.client);
        match self.host {
            Host::ThisCommand(embedded) => embedded.close(interrupts).await,
            Host::Daemon | Host::OtherCommand => Ok(()),
        }
    }

    /// Closes the connection and returns `result`. An error in `result` hides one from closing.
    pub(crate) async fn close_after<T>(
        self,
        result: Result<T>,
        interrupts: &mut Interrupts,
    ) -> Result<T> {
        let closed = self.close(interrupts).await;
        let value = result?;
        closed?;
        Ok(value)
    }
}

async fn find(home: &Home) -> Result<Found> {
    if let Some(membership) = home.membership(MemberRole::Operator)? {
        return Ok(Found::Running(connect_remotely(home, &membership).await?));
    }
    let attempt = async |_: &mut ()| {
        if let Ok(channel) = agb_proto::local::connect(home.path()).await {
            return Ok(Found::Running(client(channel)));
        }
        // A coordinator that is starting or stopping has the lock and no socket.
        home.try_lock(Role::Coordinator)?.map(Found::NotRunning).ok_or_else(|| {
            AttemptError::Transient(anyhow!(
                "a process holds {}/coordinator.lock and does not answer; end it",
                home.path().display()
            ))
        })
    };
    retry(&mut (), attempt).await
}

async fn connect_remotely(home: &Home, membership: &Membership) -> Result<Client, Unreachable> {
    let channel = membership.connect(IdleTimeout(TIMEOUT)).await.map_err(Unreachable)?;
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
