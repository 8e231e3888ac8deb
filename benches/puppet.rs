//! An agent that does no work, on a real gRPC stream of its own.

use std::path::PathBuf;

use agb_model::{
    AgentName, Bytes, Cause, Failure, Fence, FromAgent, Headroom, Hello, Machine, Outcome,
    Progress, Reading, Task, ToAgent,
};
use agb_proto::v1::agent_service_client::AgentServiceClient;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

pub(crate) fn hello(name: AgentName) -> Hello {
    let (tasks, offers) = Default::default();
    Hello { name, version: agb_proto::VERSION.to_owned(), instance: 1, tasks, offers }
}

pub(crate) fn heartbeat(slots: u32) -> FromAgent {
    let plenty = Some(Bytes::from_gb(100.0));
    let headroom = Headroom {
        disk_free: plenty,
        memory_total: plenty,
        memory_available: plenty,
        coding_processes: Some(0),
        ..Headroom::default()
    };
    let programs = ["builder".to_owned()].into();
    let machine = Machine { slots: Some(slots), programs, headroom, ..Machine::default() };
    FromAgent::Heartbeat(machine.into())
}

/// Returns a verdict that settles a ticket and needs no commit.
pub(crate) fn failure(task: &Task, fence: Fence) -> FromAgent {
    let failure = Failure::new(Cause::GateFailed, "the gate test failed");
    let progress = Progress { revision: 1, calls_asked: 1, calls_ended: 1, ..Progress::default() };
    let outcome = Outcome::Failed { failure, rescued: None };
    FromAgent::Finished { task: task.id, fence, progress, outcome }
}

/// Serves the coordinator of `home` until it goes away. `watch` sees each message, and for a grant
/// it returns whether to settle the ticket.
pub(crate) async fn serve(
    home: PathBuf,
    name: String,
    slots: u32,
    mut watch: impl FnMut(&ToAgent) -> bool,
) {
    let mut client = AgentServiceClient::new(agb_proto::local::connect(&home).await.unwrap());
    let (uplink, outgoing) = mpsc::unbounded_channel();
    uplink.send(hello(name.parse().unwrap()).into()).unwrap();
    let session = client.session(UnboundedReceiverStream::new(outgoing)).await;
    let mut incoming = session.unwrap().into_inner();
    while let Ok(Some(response)) = incoming.message().await {
        let message = ToAgent::try_from(response.message.unwrap()).unwrap();
        let answer = match (watch(&message), message) {
            (true, ToAgent::Grant { fence, task }) => failure(&task, fence),
            (_, ToAgent::Probe { callee, .. }) => FromAgent::Probed {
                provider: callee.provider.name,
                reading: Ok(Reading::Unmetered),
            },
            (_, ToAgent::Briefing(briefing)) => {
                let uplink = uplink.clone();
                tokio::spawn(async move {
                    while uplink.send(heartbeat(slots).into()).is_ok() {
                        tokio::time::sleep(briefing.heartbeat_interval()).await;
                    }
                });
                continue;
            }
            _ => continue,
        };
        _ = uplink.send(answer.into());
    }
}
