//! The current connection of each agent. Messages from an earlier connection are ignored.

use std::collections::BTreeMap;

use agb_model::{AgentName, Hello, ToAgent};
use agb_proto::v1::SessionResponse;
use tokio::sync::mpsc;
use tonic::Status;

/// It is boxed, since even an idle channel keeps room for dozens.
type Outgoing = Box<Result<SessionResponse, Status>>;

/// The channel to one agent. Dropping it ends the agent's stream.
pub(crate) type Downlink = mpsc::Sender<Outgoing>;

/// Identifies one connection, without keeping it open.
pub(crate) type Session = mpsc::WeakSender<Outgoing>;

#[derive(Default)]
pub(super) struct Sessions(BTreeMap<AgentName, OpenSession>);

struct OpenSession {
    downlink: Downlink,
    /// The number that tells one process of the agent from another.
    instance: u64,
}

/// An agent has left so many messages unread that no more can be queued for it.
pub(super) struct NotReading;

impl Sessions {
    /// Makes `downlink` the agent's current connection, unless another process has its name.
    pub(super) fn open(&mut self, hello: &Hello, downlink: Downlink) -> Result<(), Status> {
        let name = &hello.name;
        // Without this, a copy of a home would cost the original its leases each time it connected.
        if self.0.get(name).is_some_and(|open| open.instance != hello.instance) {
            return Err(Status::already_exists(format!("another agent is connected as {name}")));
        }
        self.0.insert(name.clone(), OpenSession { downlink, instance: hello.instance });
        Ok(())
    }

    pub(super) fn close(&mut self, agent: &AgentName) {
        self.0.remove(agent);
    }

    pub(super) fn is_current(&self, agent: &AgentName, session: &Session) -> bool {
        let Some(downlink) = session.upgrade() else { return false };
        self.0.get(agent).is_some_and(|open| open.downlink.same_channel(&downlink))
    }

    /// Queues a message for an agent. The message is dropped if the agent is not connected.
    pub(super) fn send(&self, agent: &AgentName, message: ToAgent) -> Result<(), NotReading> {
        let Some(open) = self.0.get(agent) else { return Ok(()) };
        open.downlink.try_send(Box::new(Ok(message.into()))).map_err(|_| NotReading)
    }
}
