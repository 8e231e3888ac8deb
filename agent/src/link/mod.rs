//! The session with the coordinator, which is opened again whenever it ends.

pub(crate) mod dial;
mod heartbeat;
pub(crate) mod transfer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use agb_model::{AdHocId, Fence, FromAgent, Hello, Outcome, Progress, TaskId, ToAgent};
use agb_proto::remote::Patience;
use agb_proto::v1::session_request::Message;
use agb_proto::v1::{LogChunk, SessionRequest};
use anyhow::{Context, Result, anyhow};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Status};

use self::dial::{dial, learn_addresses};
use crate::fault::Fault;
use crate::task::ad_hoc;
use crate::task::assignment::Assignment;
use crate::task::table::Roster;
use crate::{Site, provider};

pub(crate) type Uplink = mpsc::Sender<SessionRequest>;

/// The coordinator will never take this agent again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Dismissed(String);

/// How long a silent coordinator is waited for before its lease period is known.
const FIRST_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
const LOG_CHUNK_BYTES: u64 = 64 << 10;

/// Keeps a session open. It returns only if the agent has been revoked.
pub(crate) async fn stay_connected(site: &Arc<Site>, roster: &Roster) -> anyhow::Error {
    let (mut pause, mut last_complaint) = (FIRST_PAUSE, String::new());
    let instance = fastrand::u64(..);
    loop {
        let Err(error) = attend(site, roster, instance).await;
        if site.is_linked.send_if_modified(std::mem::take) {
            (pause, last_complaint) = (FIRST_PAUSE, String::new());
        }
        if error.is::<Dismissed>() {
            return error;
        }
        let cause = error.chain().skip(1).last().map(|cause| format!(": {cause}"));
        let complaint = format!("{error}{}", cause.unwrap_or_default());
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

async fn attend(
    site: &Arc<Site>,
    roster: &Roster,
    instance: u64,
) -> Result<std::convert::Infallible> {
    let lease_ttl = Some(site.briefing.borrow().lease_ttl).filter(|ttl| !ttl.is_zero());
    let mut client = dial(site, Patience(lease_ttl.unwrap_or(FIRST_PATIENCE))).await?;

    let (uplink, outgoing) = mpsc::channel(16);
    let (name, version) = (site.name.clone(), agb_proto::VERSION.to_owned());
    uplink
        .send(
            Hello { name, version, instance, tasks: roster.ids(), offers: roster.offers() }.into(),
        )
        .await?;
    let incoming = client.session(ReceiverStream::new(outgoing)).await;
    let mut incoming =
        incoming.map_err(|status| in_words(&status, "the coordinator refused"))?.into_inner();

    let errands = roster.stop_signal().drop_guard();
    let (relays, ad_hoc_tasks) = Default::default();
    let mut session = Session { site, roster, uplink, relays, beat: None, errands, ad_hoc_tasks };
    loop {
        let response =
            incoming.message().await.map_err(|it| in_words(&it, "lost the coordinator"))?;
        // A message that this version does not know is empty here, and is ignored.
        if let Some(message) = response.context("the coordinator hung up")?.message {
            session.obey(message.try_into()?)?;
        }
    }
}

fn in_words(status: &Status, what: &'static str) -> anyhow::Error {
    match status.code() {
        Code::PermissionDenied => Dismissed(status.message().to_owned()).into(),
        _ => anyhow!("{}", status.message()).context(what),
    }
}

/// One connection. Dropping it ends all that writes to it.
struct Session<'a> {
    site: &'a Arc<Site>,
    roster: &'a Roster,
    uplink: Uplink,
    relays: BTreeMap<TaskId, AbortOnDropHandle<Result<()>>>,
    beat: Option<AbortOnDropHandle<Result<()>>>,
    errands: DropGuard,
    /// The stop signal of each ad-hoc task. A task that has ended has cancelled its own.
    ad_hoc_tasks: BTreeMap<AdHocId, CancellationToken>,
}

impl Session<'_> {
    fn obey(&mut self, message: ToAgent) -> Result<()> {
        match message {
            ToAgent::Welcome { term, fences } => {
                self.site.enter(term)?;
                fences.keys().try_for_each(|task| self.roster.carry_over(*task, term))?;
                tracing::info!("connected to the coordinator as {}", self.site.name);
                self.site.is_linked.send_replace(true);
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
                learn_addresses(self.site, briefing.coordinators.clone());
                self.site.briefing.send_replace(briefing);
                let beat = heartbeat::beat(self.site.clone(), self.uplink.clone());
                self.beat = Some(AbortOnDropHandle::new(tokio::spawn(beat)));
            }
            ToAgent::Grant { fence, task } => {
                self.site.enter(fence.term())?;
                let id = task.id;
                match self.roster.start(*task).context("could not take on a task") {
                    Ok(assignment) => self.relay(assignment, fence),
                    // The failure is reported, since a task that is dropped silently would count
                    // against the ticket as a lost lease.
                    Err(error) => {
                        let outcome =
                            Outcome::Failed { failure: Fault::from(error).0, rescued: None };
                        let declined = FromAgent::Finished {
                            task: id,
                            fence,
                            progress: Progress::default(),
                            outcome,
                        };
                        self.uplink.try_send(declined.into())?;
                    }
                }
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
            ToAgent::Probe { callee, time_limit } => self.run_errand(async move |site, stop| {
                let reading = provider::probe(&site, &callee, time_limit, &stop).await;
                let reading = reading.map_err(|error| format!("{error:#}"));
                FromAgent::Probed { provider: callee.provider.name, reading }
            }),
            ToAgent::AdHocTask { id, ad_hoc } => {
                let stop = self.errands.token().child_token();
                self.ad_hoc_tasks.retain(|_, stop| !stop.is_cancelled());
                self.ad_hoc_tasks.insert(id, stop.clone());
                self.run_errand(async move |site, _| {
                    let result = ad_hoc::perform(&site, id, *ad_hoc, &stop).await;
                    stop.cancel();
                    FromAgent::AdHocDone { id, result }
                });
            }
            ToAgent::CallOff(id) => {
                self.ad_hoc_tasks.remove(&id).iter().for_each(|stop| stop.cancel())
            }
        }
        Ok(())
    }

    /// Starts work that has no lease, and sends its answer. It is stopped with the session, and
    /// then sends nothing.
    fn run_errand<F>(&self, errand: impl FnOnce(Arc<Site>, CancellationToken) -> F)
    where
        F: Future<Output = FromAgent> + Send + 'static,
    {
        let (stop, uplink) = (self.errands.token().child_token(), self.uplink.downgrade());
        let errand = errand(self.site.clone(), stop.clone());
        self.roster.track(async move {
            let answer = errand.await;
            if let Some(uplink) = uplink.upgrade().filter(|_| !stop.is_cancelled()) {
                _ = stop.run_until_cancelled(uplink.send(answer.into())).await;
            }
        });
    }

    fn relay(&mut self, assignment: Arc<Assignment>, fence: Fence) {
        let id = assignment.id;
        let relay = tokio::spawn(relay(assignment, fence, self.uplink.clone()));
        self.relays.insert(id, AbortOnDropHandle::new(relay));
    }
}

/// Sends the coordinator a task's log and progress so far, and then each change. The outcome goes
/// last.
async fn relay(assignment: Arc<Assignment>, fence: Fence, uplink: Uplink) -> Result<()> {
    let (task, mut reports) = (assignment.id, assignment.reports());
    // A reading from before this connection would pass for a new one.
    let (mut offset, mut revision, mut readings) = (0, 0, reports.borrow().readings);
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
        if let Some((provider, reading)) = report.reading.filter(|_| report.readings > readings) {
            readings = report.readings;
            uplink.send(FromAgent::Overheard { provider, reading }.into()).await?;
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
