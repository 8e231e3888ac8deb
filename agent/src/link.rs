//! The session with the coordinator, and the next one when that ends.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{Fence, FromAgent, Hello, TaskId, ToAgent};
use agb_proto::v1::agent_service_client::AgentServiceClient;
use agb_proto::v1::session_request::Message;
use agb_proto::v1::{LogChunk, SessionRequest};
use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::AbortOnDropHandle;
use tonic::transport::Channel;

use crate::assignment::Assignment;
use crate::roster::Roster;
use crate::{Site, heartbeat};

pub(crate) type Client = AgentServiceClient<Channel>;
pub(crate) type Uplink = mpsc::Sender<SessionRequest>;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LOG_CHUNK_BYTES: u64 = 64 << 10;

pub(crate) async fn stay_connected(site: &Arc<Site>, roster: &Roster) {
    let (mut pause, mut last_complaint) = (FIRST_PAUSE, String::new());
    loop {
        let Err(error) = attend(site, roster).await;
        if site.link.send_replace(None).is_some() {
            (pause, last_complaint) = (FIRST_PAUSE, String::new());
        }
        let complaint = format!("{error}: {}", error.root_cause());
        if complaint != last_complaint {
            tracing::info!("{complaint}; trying again until it answers");
            last_complaint = complaint;
        }
        // Spread out, so that a fleet does not come back all at once.
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        // Several tries must fit in the grace that a restarted coordinator gives.
        let beat = site.briefing.borrow().heartbeat_interval();
        pause =
            (pause * 2).min(if beat.is_zero() { LONGEST_PAUSE } else { beat.min(LONGEST_PAUSE) });
    }
}

async fn attend(site: &Arc<Site>, roster: &Roster) -> Result<std::convert::Infallible> {
    let channel = agb_proto::local::connect(&site.home).await;
    let mut client = Client::new(channel.context("no coordinator answers")?)
        .max_decoding_message_size(agb_proto::MAX_AGENT_MESSAGE_BYTES);

    let (uplink, outgoing) = mpsc::channel(16);
    let (name, version) = (site.name.clone(), agb_proto::VERSION.to_owned());
    uplink.send(Hello { name, version, tasks: roster.ids() }.into()).await?;
    let incoming = client.session(ReceiverStream::new(outgoing)).await;
    let mut incoming =
        incoming.map_err(|status| in_words(&status, "the coordinator refused"))?.into_inner();

    let mut session = Session { site, roster, client, uplink, relays: BTreeMap::new(), beat: None };
    loop {
        let response =
            incoming.message().await.map_err(|it| in_words(&it, "lost the coordinator"))?;
        // A newer coordinator may say things that this agent can do without.
        if let Some(message) = response.context("the coordinator hung up")?.message {
            session.obey(message.try_into()?)?;
        }
    }
}

fn in_words(status: &tonic::Status, what: &'static str) -> anyhow::Error {
    anyhow!("{}", status.message()).context(what)
}

/// One connection. Dropping it ends all that writes to it.
struct Session<'a> {
    site: &'a Arc<Site>,
    roster: &'a Roster,
    client: Client,
    uplink: Uplink,
    relays: BTreeMap<TaskId, AbortOnDropHandle<Result<()>>>,
    beat: Option<AbortOnDropHandle<Result<()>>>,
}

impl Session<'_> {
    fn obey(&mut self, message: ToAgent) -> Result<()> {
        match message {
            ToAgent::Welcome { fences } => {
                tracing::info!("connected to the coordinator as {}", self.site.name);
                self.site.link.send_replace(Some(self.client.clone()));
                for assignment in self.roster.ids().into_iter().filter_map(|id| self.roster.get(id))
                {
                    let fence = fences.get(&assignment.id).copied();
                    if fence.is_none() {
                        assignment.stop.cancel();
                    }
                    self.relay(assignment, fence.unwrap_or_default());
                }
            }
            ToAgent::Briefing(briefing) => {
                self.site.briefing.send_replace(briefing);
                let beat = heartbeat::beat(self.site.clone(), self.uplink.clone());
                self.beat = Some(AbortOnDropHandle::new(tokio::spawn(beat)));
            }
            ToAgent::Grant { fence, task } => {
                let assignment = self.roster.start(*task).context("could not take on a task")?;
                self.relay(assignment, fence);
            }
            ToAgent::Permit { task, permit } => {
                if let Some(assignment) = self.roster.get(task) {
                    assignment.take_permit(permit);
                }
            }
            ToAgent::Revoke(task) => {
                if let Some(assignment) = self.roster.get(task) {
                    assignment.stop.cancel();
                }
            }
            ToAgent::Acknowledge(task) => {
                self.relays.remove(&task);
                self.roster.forget(task);
            }
        }
        Ok(())
    }

    fn relay(&mut self, assignment: Arc<Assignment>, fence: Fence) {
        let id = assignment.id;
        let relay = tokio::spawn(relay(assignment, fence, self.uplink.clone()));
        self.relays.insert(id, AbortOnDropHandle::new(relay));
    }
}

/// Tells the coordinator a task's whole story, and then each change to it. The outcome goes last.
async fn relay(assignment: Arc<Assignment>, fence: Fence, uplink: Uplink) -> Result<()> {
    let (task, mut reports) = (assignment.id, assignment.reports());
    let (mut offset, mut revision) = (0, 0);
    loop {
        let report = reports.borrow_and_update().clone();
        while offset < report.log_bytes {
            let length = (report.log_bytes - offset).min(LOG_CHUNK_BYTES);
            // A log that cannot be read must not hold up the result.
            if let Ok(data) = assignment.read_log(offset, length as usize) {
                uplink.send(Message::Log(LogChunk { task: task.0, offset, data }).into()).await?;
            }
            offset += length;
        }
        let progress = report.progress;
        if let Some(outcome) = report.outcome {
            return Ok(uplink
                .send(FromAgent::Finished { task, fence, progress, outcome }.into())
                .await?);
        }
        if progress.revision > revision {
            revision = progress.revision;
            uplink.send(FromAgent::Progress { task, fence, progress }.into()).await?;
        }
        reports.changed().await?;
    }
}
