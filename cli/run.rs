//! A run in the foreground: submitting it, following it, and reporting on it.

use std::time::Duration;

use agb_proto::v1::{
    Admission, CancelRequest, RunReport, SubmitIssuesRequest, SubmitPlanRequest, WatchRunRequest,
};
use anyhow::{Result, bail};
use tonic::Status;

use crate::connection::{Connection, is_transient};
use crate::home::Home;
use crate::interrupts::{Interrupt, Interrupts};
use crate::output::{self, Format};
use crate::program::Exit;
use crate::progress::Progress;
use crate::report::summary;

/// How long an interrupted command waits to learn whether its run has started.
const ADMISSION_TIMEOUT: Duration = Duration::from_secs(2);

/// The options that every kind of run has.
#[derive(Debug, Clone, Copy, Default, clap::Args)]
pub(crate) struct RunOptions {
    /// Take N as each machine's count of other people's coding CLIs, and do not measure it
    #[arg(long, value_name = "N")]
    pub(crate) processes: Option<u32>,
    /// How long to wait for quota before the run stops [default: 6h, or `pipeline.quota_timeout`]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    quota_timeout: Option<Duration>,
}

impl RunOptions {
    pub(crate) fn quota_timeout_ms(&self) -> Option<u64> {
        self.quota_timeout.map(agb_proto::millis)
    }
}

pub(crate) enum RunRequest {
    Plan(SubmitPlanRequest),
    Issues(SubmitIssuesRequest),
}

impl RunRequest {
    pub(crate) async fn run_and_report(&self, home: &Home, format: Format) -> Result<Exit> {
        let mut interrupts = Interrupts::listen()?;
        let mut connection = interrupts.cancellable(Connection::open(home)).await?;
        // The report is printed first, since closing may have to wait for other commands' runs.
        let verdict = self.run_to_end(&mut connection, &mut interrupts).await.and_then(|report| {
            format.or_json_if_piped().print(&report, summary)?;
            Ok(Exit::success_if(report.failed.is_empty() && report.stopped.is_none()))
        });
        connection.close_after(verdict, &mut interrupts).await
    }

    pub(crate) async fn run_to_end(
        &self,
        connection: &mut Connection,
        interrupts: &mut Interrupts,
    ) -> Result<RunReport> {
        loop {
            let (admission, interrupt) = self.submit(connection, interrupts).await?;
            admission.warnings.iter().for_each(output::warn);
            admission.notices.iter().for_each(output::say);
            let mut run = RunFollower::new(admission.run_id, false);
            let report = run.follow(connection, interrupts, interrupt).await?;
            // A run that stopped only because its coordinator ended is submitted again.
            if run.is_stopping || !run.is_orphaned {
                return Ok(report);
            }
        }
    }

    async fn submit(
        &self,
        connection: &mut Connection,
        interrupts: &mut Interrupts,
    ) -> Result<(Admission, Option<Interrupt>)> {
        let mut submit = std::pin::pin!(connection.call(async |connection| match self {
            Self::Plan(plan) => connection.client.submit_plan(plan.clone()).await,
            Self::Issues(issues) => connection.client.submit_issues(issues.clone()).await,
        }));
        let interrupt = tokio::select! {
            admission = &mut submit => return Ok((admission?.into_inner(), None)),
            interrupt = interrupts.next() => interrupt,
        };
        match tokio::time::timeout(ADMISSION_TIMEOUT, submit).await {
            Ok(admission) => Ok((admission?.into_inner(), Some(interrupt))),
            Err(_) => bail!("interrupted"),
        }
    }
}

/// Follows runs to their ends, one after another. An interrupt stops them all.
pub(crate) async fn follow_all(
    runs: impl Iterator<Item = String>,
    connection: &mut Connection,
    interrupts: &mut Interrupts,
) -> Result<()> {
    let mut is_stopping = false;
    for id in runs {
        let mut run = RunFollower::new(id, is_stopping);
        let report = run.follow(connection, interrupts, None).await?;
        if let Some(reason) = report.stopped {
            run.progress.say(format_args!("run {} has stopped: {reason}", run.id));
        }
        is_stopping = run.is_stopping;
    }
    Ok(())
}

struct RunFollower {
    id: String,
    progress: Progress,
    is_stopping: bool,
    is_orphaned: bool,
}

impl RunFollower {
    fn new(id: String, is_stopping: bool) -> Self {
        Self { id, progress: Progress::new(), is_stopping, is_orphaned: false }
    }

    async fn follow(
        &mut self,
        connection: &mut Connection,
        interrupts: &mut Interrupts,
        mut interrupt: Option<Interrupt>,
    ) -> Result<RunReport> {
        loop {
            let id = &self.id;
            match interrupt {
                None => {}
                Some(Interrupt::Terminate) if connection.outlives_command() => {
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
                report = self.await_report(connection) => return report,
                next = interrupts.next() => interrupt = Some(next),
            }
        }
    }

    async fn await_report(&mut self, connection: &mut Connection) -> Result<RunReport> {
        loop {
            match self.watch(connection).await {
                Err(status) if is_transient(&status) => {
                    self.progress.report_lost_connection();
                    connection.reconnect().await?;
                }
                report => return Ok(report?),
            }
        }
    }

    async fn watch(&mut self, connection: &mut Connection) -> Result<RunReport, Status> {
        if self.is_stopping {
            connection
                .client
                .cancel(CancelRequest { target: self.id.clone(), reason: "interrupted".to_owned() })
                .await?;
        }
        let mut updates = connection
            .client
            .watch_run(WatchRunRequest { run_id: self.id.clone() })
            .await?
            .into_inner();
        let mut is_first = true;
        while let Some(mut update) = updates.message().await? {
            if std::mem::take(&mut is_first) {
                self.progress.drop_shown(&mut update);
            }
            self.progress.show(&update);
            self.is_orphaned = update.run.is_some_and(|run| run.orphaned);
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
