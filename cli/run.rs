//! A run in the foreground: handing it to a fleet, following it, and reporting on it.

use std::time::Duration;

use agb_proto::v1::{
    Admission, CancelRequest, RunReport, SubmitIssuesRequest, SubmitPlanRequest, WatchRunRequest,
};
use anyhow::{Result, bail};
use tonic::Status;

use crate::fleet::{Fleet, is_passing};
use crate::home::Home;
use crate::interrupts::{Interrupt, Interrupts};
use crate::output::{self, Format};
use crate::program::Verdict;
use crate::progress::Progress;
use crate::report::summary;

/// Why a run was stopped by a new host. A command that was following it starts it again.
pub(crate) const ORPHANED: &str = "its coordinator ended";
/// How long an interrupted command waits to learn whether its run has started.
const ADMISSION_PATIENCE: Duration = Duration::from_secs(2);

/// What any run may be told about the fleet.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub(crate) struct Terms {
    /// Take N as each machine's count of other people's coding CLIs, and do not measure it
    #[arg(long, value_name = "N")]
    pub(crate) processes: Option<u32>,
    /// How long to wait for quota before the run stops [default: 6h, or `pipeline.quota_timeout`]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    quota_timeout: Option<Duration>,
}

impl Terms {
    pub(crate) fn quota_timeout_ms(&self) -> Option<u64> {
        self.quota_timeout.map(agb_proto::millis)
    }
}

pub(crate) enum Order {
    Plan(SubmitPlanRequest),
    Issues(SubmitIssuesRequest),
}

impl Order {
    pub(crate) async fn run_and_report(&self, home: &Home, format: Format) -> Result<Verdict> {
        let mut interrupts = Interrupts::listen()?;
        let mut fleet = interrupts.unless(Fleet::engage(home, ORPHANED)).await?;
        // The report comes before leaving, since a host may have to stay on.
        let verdict = self.see_through(&mut fleet, &mut interrupts).await.and_then(|report| {
            format.for_reader().print(&report, summary)?;
            Ok(Verdict::good_if(report.failed.is_empty() && report.stopped.is_none()))
        });
        let left = fleet.leave(&mut interrupts).await;
        verdict.and_then(|verdict| left.map(|()| verdict))
    }

    pub(crate) async fn see_through(
        &self,
        fleet: &mut Fleet,
        interrupts: &mut Interrupts,
    ) -> Result<RunReport> {
        loop {
            let (admission, interrupt) = self.submit(fleet, interrupts).await?;
            admission.warnings.iter().for_each(output::warn);
            admission.notices.iter().for_each(output::say);
            let mut run =
                Followed { id: admission.run_id, progress: Progress::new(), is_stopping: false };
            let report = run.follow(fleet, interrupts, interrupt).await?;
            if run.is_stopping || report.stopped.as_deref() != Some(ORPHANED) {
                return Ok(report);
            }
        }
    }

    async fn submit(
        &self,
        fleet: &mut Fleet,
        interrupts: &mut Interrupts,
    ) -> Result<(Admission, Option<Interrupt>)> {
        let mut submit = std::pin::pin!(fleet.call(async |fleet| match self {
            Self::Plan(plan) => fleet.client.submit_plan(plan.clone()).await,
            Self::Issues(issues) => fleet.client.submit_issues(issues.clone()).await,
        }));
        let interrupt = tokio::select! {
            admission = &mut submit => return Ok((admission?.into_inner(), None)),
            interrupt = interrupts.next() => interrupt,
        };
        match tokio::time::timeout(ADMISSION_PATIENCE, submit).await {
            Ok(admission) => Ok((admission?.into_inner(), Some(interrupt))),
            Err(_) => bail!("interrupted"),
        }
    }
}

/// Follows runs to their ends, one after another. An interrupt stops them all.
pub(crate) async fn follow_all(
    runs: impl Iterator<Item = String>,
    fleet: &mut Fleet,
    interrupts: &mut Interrupts,
) -> Result<()> {
    let mut is_stopping = false;
    for id in runs {
        let mut run = Followed { id, progress: Progress::new(), is_stopping };
        let report = run.follow(fleet, interrupts, None).await?;
        if let Some(reason) = report.stopped {
            run.progress.say(format_args!("run {} has stopped: {reason}", run.id));
        }
        is_stopping = run.is_stopping;
    }
    Ok(())
}

struct Followed {
    id: String,
    progress: Progress,
    is_stopping: bool,
}

impl Followed {
    async fn follow(
        &mut self,
        fleet: &mut Fleet,
        interrupts: &mut Interrupts,
        mut interrupt: Option<Interrupt>,
    ) -> Result<RunReport> {
        loop {
            let id = &self.id;
            match interrupt {
                None => {}
                Some(Interrupt::Terminate) if fleet.outlives_command() => {
                    bail!("terminated; the run goes on, and `agbctl cancel {id}` stops it")
                }
                Some(_) if self.is_stopping => {
                    bail!("interrupted again; run {id} may not have stopped yet")
                }
                Some(_) => {
                    self.progress.say("stopping the run");
                    self.is_stopping = true;
                }
            }
            tokio::select! {
                report = self.await_report(fleet) => return report,
                next = interrupts.next() => interrupt = Some(next),
            }
        }
    }

    async fn await_report(&mut self, fleet: &mut Fleet) -> Result<RunReport> {
        loop {
            match self.watch(fleet).await {
                Err(status) if is_passing(&status) => {
                    self.progress.lose_link();
                    fleet.reconnect().await?;
                }
                report => return Ok(report?),
            }
        }
    }

    async fn watch(&mut self, fleet: &mut Fleet) -> Result<RunReport, Status> {
        if self.is_stopping {
            fleet
                .client
                .cancel(CancelRequest { target: self.id.clone(), reason: "interrupted".to_owned() })
                .await?;
        }
        let mut updates =
            fleet.client.watch_run(WatchRunRequest { run_id: self.id.clone() }).await?.into_inner();
        let mut is_first = true;
        while let Some(mut update) = updates.message().await? {
            if std::mem::take(&mut is_first) {
                self.progress.drop_shown(&mut update);
            }
            self.progress.show(&update);
            match update.report {
                Some(RunReport { stopped: Some(why), .. })
                    if update.never_started && !self.is_stopping =>
                {
                    return Err(Status::failed_precondition(why));
                }
                Some(report) => return Ok(report),
                None => {}
            }
        }
        Err(Status::unavailable("the coordinator hung up"))
    }
}
